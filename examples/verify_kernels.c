// A Criterion suite for hand-written kernels, to copy for your own. The tape only makes the random inputs.
//
//   cc -O2 verify_kernels.c $(pkg-config --cflags --libs tapegrad criterion) -lm && ./a.out > reports.jsonl
#include <math.h>
#include <string.h>
#include <tapegrad.h>
#include <tapegrad/criterion.h>

#define FOR(i, count) for (int(i) = 0; (i) < (count); (i)++)

static tg_tape *tape;
static void make_tape(void) { tape = tg_tape_new(); }
static void free_tape(void) { tg_tape_free(tape); }
TestSuite(kernels, .init = make_tape, .fini = free_tape);

// Checks a kernel on normal numbers of its shapes, and prints the report as a line of JSON.
static tg_check_report check(const char *name, tg_kernel kernel) {
  const void *inputs[8];
  FOR(i, kernel.input_count) inputs[i] = tg_data(tg_normal(tape, kernel.dtype, kernel.input_shapes[i], 0, 1));
  kernel.inputs = inputs;
  const tg_check_report report = tg_check_kernel(&kernel, TG_CHECK_DEFAULTS);
  tg_write_report(&report, name, stdout);
  return report;
}

// ---- Causal attention in f32, whose backward reads the weights that its forward saved ----

enum { HEADS = 2, LENGTH = 64, DEPTH = 32 };
typedef float head[LENGTH][DEPTH];
typedef float square[LENGTH][LENGTH];

static float dot(const float *a, const float *b) {
  float sum = 0;
  FOR(d, DEPTH) sum += a[d] * b[d];
  return sum;
}

static void add_scaled(float *restrict to, float factor, const float *from) { FOR(d, DEPTH) to[d] += factor * from[d]; }

static void attention_forward(const void *const *inputs, void *output, void *context) {
  const head *q = inputs[0], *k = inputs[1], *v = inputs[2];
  head *y = output;
  square *weights = context;
  FOR(h, HEADS) FOR(i, LENGTH) {
    float *w = weights[h][i], most = -INFINITY, sum = 0;
    FOR(j, i + 1) most = fmaxf(most, w[j] = dot(q[h][i], k[h][j]) / sqrtf(DEPTH));
    FOR(j, i + 1) sum += w[j] = expf(w[j] - most);
    FOR(j, i + 1) add_scaled(y[h][i], w[j] /= sum, v[h][j]);
  }
}

static void attention_backward(const void *const *inputs, const void *output_grad, void *const *grads, void *context) {
  const head *q = inputs[0], *k = inputs[1], *v = inputs[2], *dy = output_grad;
  head *dq = grads[0], *dk = grads[1], *dv = grads[2];
  square *weights = context;
  FOR(h, HEADS) FOR(i, LENGTH) {
    const float *w = weights[h][i];
    float dw[LENGTH], mean = 0;
    FOR(j, i + 1) mean += w[j] * (dw[j] = dot(dy[h][i], v[h][j]));
    FOR(j, i + 1) {
      const float dscore = w[j] * (dw[j] - mean) / sqrtf(DEPTH);
      add_scaled(dq[h][i], dscore, k[h][j]);
      add_scaled(dk[h][j], dscore, q[h][i]);
      add_scaled(dv[h][j], w[j], dy[h][i]);
    }
  }
}

Test(kernels, attention) {
  static square weights[HEADS];
  const tg_dims shape = TG_DIMS(HEADS, LENGTH, DEPTH);
  const tg_kernel kernel = {.dtype = TG_F32,
                            .input_count = 3,
                            .input_names = (const char *[]){"q", "k", "v"},
                            .input_shapes = (tg_dims[]){shape, shape, shape},
                            .output_size = HEADS * LENGTH * DEPTH,
                            .forward = attention_forward,
                            .backward = attention_backward,
                            .context = weights,
                            .accumulates = true};
  tg_expect_passed(check("attention", kernel));
}

// ---- Layer normalisation in f32, which saves each row's statistics ----

enum { ROWS = 32, WIDTH = 768 };
typedef float row[WIDTH];
typedef struct {
  float mean[ROWS], scale[ROWS];
} statistics;

static void layer_norm_forward(const void *const *inputs, void *output, void *context) {
  const row *x = inputs[0];
  const float *gain = inputs[1], *bias = inputs[2];
  row *y = output;
  statistics *saved = context;
  FOR(r, ROWS) {
    float mean = 0, variance = 0;
    FOR(c, WIDTH) mean += x[r][c] / WIDTH;
    FOR(c, WIDTH) variance += (x[r][c] - mean) * (x[r][c] - mean) / WIDTH;
    saved->mean[r] = mean;
    saved->scale[r] = 1 / sqrtf(variance + 1e-5F);
    FOR(c, WIDTH) y[r][c] = (x[r][c] - mean) * saved->scale[r] * gain[c] + bias[c];
  }
}

static void layer_norm_backward(const void *const *inputs, const void *output_grad, void *const *grads, void *context) {
  const row *x = inputs[0], *dy = output_grad;
  const float *gain = inputs[1];
  row *dx = grads[0];
  float *dgain = grads[1], *dbias = grads[2];
  const statistics *saved = context;
  FOR(r, ROWS) {
    float z[WIDTH], mean = 0, along_z = 0;
    FOR(c, WIDTH) {
      z[c] = (x[r][c] - saved->mean[r]) * saved->scale[r];
      mean += dy[r][c] * gain[c] / WIDTH;
      along_z += dy[r][c] * gain[c] * z[c] / WIDTH;
    }
    FOR(c, WIDTH) {
      dx[r][c] += saved->scale[r] * (dy[r][c] * gain[c] - mean - z[c] * along_z);
      dgain[c] += dy[r][c] * z[c];
      dbias[c] += dy[r][c];
    }
  }
}

Test(kernels, layer_norm) {
  statistics saved;
  const tg_kernel kernel = {.dtype = TG_F32,
                            .input_count = 3,
                            .input_names = (const char *[]){"x", "gain", "bias"},
                            .input_shapes = (tg_dims[]){TG_DIMS(ROWS, WIDTH), TG_DIMS(WIDTH), TG_DIMS(WIDTH)},
                            .output_size = ROWS * WIDTH,
                            .forward = layer_norm_forward,
                            .backward = layer_norm_backward,
                            .context = &saved,
                            .accumulates = true};
  tg_expect_passed(check("layer_norm", kernel));
}

// ---- SwiGLU in bf16: y = gate * sigmoid(gate) * up. With so few digits it needs a reference in f64. ----

enum { HIDDEN = 1365, COUNT = 15 * HIDDEN };
typedef uint16_t bf16;

static float from_bf16(bf16 x) {
  float value;
  memcpy(&value, &(uint32_t){(uint32_t)x << 16}, sizeof value);
  return value;
}

static bf16 to_bf16(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return (bf16)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static void swiglu_forward(const void *const *inputs, void *output, void *context) {
  (void)context;
  const bf16 *gate = inputs[0], *up = inputs[1];
  bf16 *y = output;
  FOR(i, COUNT) y[i] = to_bf16(from_bf16(gate[i]) / (1 + expf(-from_bf16(gate[i]))) * from_bf16(up[i]));
}

static void swiglu_reference(const double *const *inputs, double *y, void *context) {
  (void)context;
  FOR(i, COUNT) y[i] = inputs[0][i] / (1 + exp(-inputs[0][i])) * inputs[1][i];
}

static void swiglu_backward(const void *const *inputs, const void *output_grad, void *const *grads, void *context) {
  const bf16 *gate = inputs[0], *up = inputs[1], *dy = output_grad;
  bf16 *dgate = grads[0], *dup = grads[1];
  FOR(i, *(const int *)context) {
    const float x = from_bf16(gate[i]), sigmoid = 1 / (1 + expf(-x)), g = from_bf16(dy[i]);
    dgate[i] = to_bf16(g * from_bf16(up[i]) * sigmoid * (1 + x * (1 - sigmoid)));
    dup[i] = to_bf16(g * x * sigmoid);
  }
}

static tg_check_report check_swiglu(const char *name, int backward_count) {
  const tg_dims shape = TG_DIMS(COUNT / HIDDEN, HIDDEN);
  return check(name, (tg_kernel){.dtype = TG_BF16,
                                 .input_count = 2,
                                 .input_names = (const char *[]){"gate", "up"},
                                 .input_shapes = (tg_dims[]){shape, shape},
                                 .output_size = COUNT,
                                 .forward = swiglu_forward,
                                 .backward = swiglu_backward,
                                 .reference = swiglu_reference,
                                 .context = &backward_count});
}

Test(kernels, swiglu) { tg_expect_passed(check_swiglu("swiglu", COUNT)); }

// What a failure looks like: backward takes eight elements at a time, and forgets those left over.
Test(kernels, swiglu_with_no_tail) {
  tg_expect_verdict(TG_CHECK_FAILED, check_swiglu("swiglu with no tail", COUNT / 8 * 8));
}
