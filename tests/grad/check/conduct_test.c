// The faults that hand-written kernels really have, each with its own diagnosis, and right twins that must not fail.
#include "engine/dtype.h"
#include "tapegrad/criterion.h"
#include "tests/support/expect.h"

TAPE_SUITE(conduct);

#define UNUSED __attribute__((unused))
#define FOR(i, n) for (int(i) = 0; (i) < (n); (i)++)
#define FORWARD(name) static void name(const void *const *in, void *out, UNUSED void *context)
#define BACKWARD(name) \
  static void name(UNUSED const void *const *in, UNUSED const void *up, void *const *grads, UNUSED void *context)
#define X ((float *)in[0])
#define Y ((float *)out)
#define DY ((float *)up)
#define DX ((float *)grads[0])

enum { PASSES = 1 << TG_CHECK_PASSED, FAILS = 1 << TG_CHECK_FAILED, UNSURE = 1 << TG_CHECK_INCONCLUSIVE };
enum { N = 1000, ROW = 10, LONG = 65536, WORDS = 50257 };

static float saved[N];
static int calls;
static bool faulty;

// Checks an f32 kernel of one input on normal numbers. The verdict must be among those allowed.
static tg_check_report expect(int allowed, const char *words, tg_kernel kernel, int64_t size, double spread) {
  memset(saved, 0, sizeof saved);
  const void *x = tg_data(tg_normal(t, TG_F32, TG_DIMS(size), 0, spread));
  kernel.dtype = TG_F32, kernel.input_count = 1, kernel.inputs = &x, kernel.input_sizes = &size;
  const tg_check_report r = tg_check_kernel(&kernel, TG_CHECK_DEFAULTS);
  cr_expect(allowed >> r.verdict & 1 && strstr(r.message, words), "for \"%s\": %s: %s", words,
            tg_verdict_name(r.verdict), r.message);
  return r;
}
#define KERNEL(outputs, ...) ((tg_kernel){.output_size = (outputs), __VA_ARGS__})
#define EXPECT_FAULT(words, ...) expect(FAILS, words, KERNEL(N, __VA_ARGS__), N, 1)

// ---- No false alarm ----

FORWARD(softmax) {
  FOR(r, N / ROW) {
    float sum = 0, *p = saved + r * ROW;
    FOR(i, ROW) sum += p[i] = expf(X[r * ROW + i]);
    FOR(i, ROW) Y[r * ROW + i] = p[i] /= sum;
  }
}
BACKWARD(softmax_from_saved) {
  FOR(r, N / ROW) {
    float dot = 0, *p = saved + r * ROW;
    FOR(i, ROW) dot += DY[r * ROW + i] * p[i];
    FOR(i, ROW) DX[r * ROW + i] += p[i] * (DY[r * ROW + i] - dot);
    FOR(i, ROW) p[i] = 0;  // it may use up what was saved, too
  }
}

static const float *last_output;
FORWARD(exponential) {
  FOR(i, N) Y[i] = expf(X[i]);
  last_output = Y;
}
BACKWARD(exponential_from_output) { FOR(i, N) DX[i] += DY[i] * last_output[i]; }

Test(conduct, lets_backward_read_what_forward_saved) {
  expect(PASSES, "", KERNEL(N, softmax, softmax_from_saved, .accumulates = true), N, 4);
  expect(PASSES, "", KERNEL(N, exponential, exponential_from_output, .accumulates = true), N, 1);
}

static float to_bf16(float value) {
  uint16_t bits;
  tgi_write(&bits, TG_BF16, 0, value);
  return (float)tgi_read(&bits, TG_BF16, 0);
}

FORWARD(rounded_tanh) { FOR(i, N) Y[i] = to_bf16(tanhf(to_bf16(X[i]))); }
BACKWARD(rounded_tanh_back) { FOR(i, N) DX[i] += faulty ? 0 : to_bf16(DY[i] * (1 - powf(tanhf(to_bf16(X[i])), 2))); }
static void exact_tanh(const double *const *in, double *out, UNUSED void *context) {
  FOR(i, N) out[i] = tanh(in[0][i]);
}

Test(conduct, measures_the_noise_of_a_forward_that_rounds_to_bf16) {
  expect(PASSES | UNSURE, "", KERNEL(N, rounded_tanh, rounded_tanh_back), N, 1);
  expect(PASSES, "", KERNEL(N, rounded_tanh, rounded_tanh_back, .reference = exact_tanh), N, 1);
  faulty = true;
  EXPECT_FAULT("the gradient is missing", rounded_tanh, rounded_tanh_back);
}

// ---- No false pass ----

FORWARD(mean_square) {
  double sum = 0;
  FOR(i, LONG) sum += X[i] * X[i];
  Y[0] = (float)(sum / LONG);
}
BACKWARD(mean_square_back) { FOR(i, LONG) DX[i] += faulty && i / 4 == 5000 ? 0 : DY[0] * 2 * X[i] / LONG; }
static void exact_mean_square(const double *const *in, double *out, UNUSED void *context) {
  FOR(i, LONG) out[0] += in[0][i] * in[0][i] / LONG;
}

Test(conduct, does_not_pass_a_long_mean_that_skips_four_elements) {
  expect(PASSES | UNSURE, "", KERNEL(1, mean_square, mean_square_back), LONG, 1);
  expect(PASSES, "65536 elements", KERNEL(1, mean_square, mean_square_back, .reference = exact_mean_square), LONG, 1);
  faulty = true;
  expect(FAILS | UNSURE, "", KERNEL(1, mean_square, mean_square_back), LONG, 1);
  expect(FAILS, "at [2000", KERNEL(1, mean_square, mean_square_back, .reference = exact_mean_square), LONG, 1);
}

static double log_sum(const float *x) {
  double sum = 0;
  FOR(i, WORDS) sum += expf(x[i]);
  return log(sum);
}
FORWARD(cross_entropy) { FOR(r, 2) Y[r] = (float)(log_sum(X + r * WORDS) - X[r * WORDS + 7]); }
BACKWARD(cross_entropy_back) {
  FOR(r, 2) {
    const double total = log_sum(X + r * WORDS);
    FOR(i, WORDS) {
      const double p = exp(X[r * WORDS + i] - total);
      DX[r * WORDS + i] += (float)(DY[r] * ((faulty && p < 1e-4 ? 0 : p) - (i == 7)));
    }
  }
}

Test(conduct, fails_a_cross_entropy_that_drops_its_small_gradients) {
  const tg_check_report r = expect(UNSURE, "check a smaller size, or give the kernel a `reference`",
                                   KERNEL(2, cross_entropy, cross_entropy_back), 2 * WORDS, 2);
  cr_expect(r.unresolved > 0 && r.unresolved + r.checked + r.kinks == 2 * WORDS, "%s", r.message);
  faulty = true;
  expect(FAILS, "the gradient is missing", KERNEL(2, cross_entropy, cross_entropy_back), 2 * WORDS, 2);
}

// ---- Faults that no formula shows ----

FORWARD(sine) { FOR(i, N) Y[i] = sinf(X[i]); }
BACKWARD(sine_back) { FOR(i, N) DX[i] += DY[i] * cosf(X[i]); }

BACKWARD(keeps_scratch) { FOR(i, N) DX[i] += saved[i] += DY[i] * cosf(X[i]); }
BACKWARD(sometimes_skips) {
  calls++;
  FOR(i, N) DX[i] += calls % 40 || i / 100 != 1 ? DY[i] * cosf(X[i]) : 0;
}
BACKWARD(sums_in_any_order) {
  calls++;
  FOR(i, N) DX[i] += DY[i] * cosf(X[i]) * (1 + (float)(calls % 3) * 0x1p-23F);
}
FORWARD(keeps_its_maximum) {
  FOR(i, N) saved[0] = fmaxf(saved[0], X[i]);
  FOR(i, N) Y[i] = sinf(X[i]) + saved[0];
}
FORWARD(reads_past_the_end) { FOR(i, N) Y[i] = sinf(X[i]) + (i == N - 1 ? X[N] : 0); }

Test(conduct, fails_a_result_that_cannot_be_repeated) {
  EXPECT_FAULT("the gradient drifts further with each identical call: scratch", sine, keeps_scratch);
  EXPECT_FAULT("in 100 of 1000 elements, the gradient differs between two identical calls", sine, sometimes_skips);
  EXPECT_FAULT("the output depends on the call before: scratch", keeps_its_maximum, sine_back);
  EXPECT_FAULT("something is read out of bounds; at [999]", reads_past_the_end, sine_back);
  expect(PASSES, "", KERNEL(N, sine, sums_in_any_order), N, 1);
}

BACKWARD(overwrites_upstream) { FOR(i, N) DX[i] += DY[i] *= cosf(X[i]); }
BACKWARD(overwrites_input) { FOR(i, N) DX[i] += DY[i] * (X[i] = cosf(X[i])); }
BACKWARD(writes_past_the_end) { sine_back(in, up, grads, context), DX[N] = 1; }
BACKWARD(runs_one_too_far) { FOR(i, N + 1) DX[i] += DY[i] * cosf(X[i]); }
BACKWARD(clears_before_the_start) { sine_back(in, up, grads, context), DX[-2] = 0; }
FORWARD(clears_a_whole_vector) { memset(Y, 0, (N + 8) * sizeof(float)), sine(in, out, context); }
FORWARD(works_in_place) { sine(in, out, context), X[5] = Y[5]; }

Test(conduct, fails_a_write_that_does_not_belong) {
  EXPECT_FAULT("backward writes to the upstream gradient", sine, overwrites_upstream);
  EXPECT_FAULT("input 0: backward writes to this input", sine, overwrites_input);
  EXPECT_FAULT("forward writes to this input, which it may only read, first at [5]", works_in_place, sine_back);
  EXPECT_FAULT("outside its gradient, past the end, at flat index 1000", sine, writes_past_the_end);
  EXPECT_FAULT("past the end", sine, runs_one_too_far);
  EXPECT_FAULT("before the start, at flat index -2", sine, clears_before_the_start);
  EXPECT_FAULT("forward writes outside the output", clears_a_whole_vector, sine_back);
}

BACKWARD(stores) { FOR(i, N) DX[i] = DY[i] * cosf(X[i]); }
BACKWARD(stores_its_tail) { FOR(i, N) DX[i] = (i < N - 3 ? DX[i] : 0) + DY[i] * cosf(X[i]); }
BACKWARD(scales_the_sum) { FOR(i, N) DX[i] = (DX[i] + DY[i]) * cosf(X[i]); }

Test(conduct, holds_a_kernel_to_its_promise_to_accumulate) {
  expect(PASSES, "", KERNEL(N, sine, stores), N, 1);
  EXPECT_FAULT("`=` where `accumulates` promises `+=`", sine, stores, .accumulates = true);
  EXPECT_FAULT("in 3 of 1000 elements", sine, stores_its_tail, .accumulates = true);
  EXPECT_FAULT("changes what was there", sine, scales_the_sum, .accumulates = true);
}

BACKWARD(clamps_upstream) { FOR(i, N) DX[i] += fmaxf(-10, fminf(10, DY[i])) * cosf(X[i]); }
BACKWARD(saturates_as_f16) { FOR(i, N) DX[i] += fmaxf(-65504, fminf(65504, DY[i] * cosf(X[i]))); }
BACKWARD(skips_tiny_upstream) { FOR(i, N) DX[i] += fabsf(DY[i]) < 1e-10F ? 0 : DY[i] * cosf(X[i]); }
BACKWARD(ignores_upstream) { FOR(i, N) DX[i] += cosf(X[i]); }

Test(conduct, fails_a_gradient_that_is_not_linear_in_the_upstream_one) {
  EXPECT_FAULT("not linear in the upstream gradient when that is large", sine, clamps_upstream);
  EXPECT_FAULT("when that is large", sine, saturates_as_f16);
  EXPECT_FAULT("when that is tiny", sine, skips_tiny_upstream);
  EXPECT_FAULT("the upstream gradient is ignored", sine, ignores_upstream);
}

Test(conduct, fails_a_forward_that_is_not_its_reference) {
  EXPECT_FAULT("the output is not the reference's", sine, sine_back, .reference = exact_tanh);
}

// ---- Several inputs, in any float type: y[r, c] = x[r, c] * weight[r, c] * mask[c] + bias[c] ----

enum { ROWS = 5, COLUMNS = 20, COUNT = ROWS * COLUMNS };

#define AT(array, k) tgi_read(array, *(const tg_dtype *)context, k)
#define ADD(array, k, term) tgi_write(array, *(const tg_dtype *)context, k, AT(array, k) + (term))

FORWARD(masked) {
  FOR(k, COUNT) ADD(out, k, AT(in[0], k) * AT(in[1], k) * AT(in[2], k % COLUMNS) + AT(in[3], k % COLUMNS));
}
BACKWARD(masked_back) {
  FOR(k, COUNT) {
    const double g = AT(up, k) * AT(in[2], k % COLUMNS);
    ADD(grads[0], k, g * AT(in[1], k));
    ADD(grads[1], k, g * AT(in[0], k) * (faulty && k == 3 * COLUMNS + 17 ? -1 : 1));
    ADD(grads[3], k % COLUMNS, AT(up, k) * (faulty ? 2 : 1));
  }
}
static void exact_masked(const double *const *in, double *out, UNUSED void *context) {
  masked((const void *[]){in[0], in[1], in[2], in[3]}, out, &(tg_dtype){TG_F64});
}

static tg_check_report check_masked(tg_dtype dtype, uint64_t constant_inputs, const int64_t *sizes) {
  const tg_dims shapes[] = {TG_DIMS(ROWS, COLUMNS), TG_DIMS(ROWS, COLUMNS), TG_DIMS(COLUMNS), TG_DIMS(COLUMNS)};
  const void *inputs[4];
  FOR(i, 4) inputs[i] = tg_data(tg_uniform(t, dtype, shapes[i], 0.5, 2));
  const tg_kernel kernel = {dtype,
                            4,
                            inputs,
                            sizes,
                            COUNT,
                            masked,
                            masked_back,
                            &dtype,
                            .input_names = (const char *[]){"x", "weight", "mask", "bias"},
                            .input_shapes = shapes,
                            .constant_inputs = constant_inputs,
                            .accumulates = true,
                            .reference = is_half(dtype) ? exact_masked : NULL};
  return tg_check_kernel(&kernel, TG_CHECK_DEFAULTS);
}

Test(conduct, names_every_wrong_input_and_leaves_constant_ones_alone) {
  for (tg_dtype dtype = TG_F16; dtype <= TG_F64; dtype++) {
    faulty = false;
    const tg_check_report right = check_masked(dtype, 1 << 2, NULL);
    tg_expect_passed(right);
    cr_expect(right.checked == 2 * COUNT + COLUMNS && !right.unresolved, "%s", right.message);
    cr_expect(right.resolution > 0 && right.resolution <= (dtype == TG_F64 ? 1e-4 : 0.5), "%s", right.message);
    const tg_check_report forgotten = check_masked(dtype, 0, NULL);
    cr_expect(forgotten.input == 2 && strstr(forgotten.message, "the gradient is missing"), "%s", forgotten.message);
    faulty = true;
    const tg_check_report r = check_masked(dtype, 1 << 2, NULL);
    cr_expect(r.verdict == TG_CHECK_FAILED && r.input == 1 && r.position.at[0] == 3 && r.position.at[1] == 17);
    cr_expect(strstr(r.message, "input 1 (weight): 1 of 100 elements has the wrong sign; at weight[3, 17] got") &&
                  strstr(r.message, "\nthe kernel, input 3 (bias): ") && strstr(r.message, "are 2 times too large"),
              "%s", r.message);
  }
  tg_expect_verdict(TG_CHECK_ERROR, check_masked(TG_F32, 15, NULL));
  tg_expect_verdict(TG_CHECK_ERROR, check_masked(TG_F32, 1 << 4, NULL));
  tg_expect_verdict(TG_CHECK_ERROR, check_masked(TG_F32, 1 << 2, (int64_t[]){COUNT, COUNT, COLUMNS, 1}));
}

// ---- A diagnosis must fit: y = x / sqrt(mean(x^2) + eps) by rows, in f64 ----

static double inverse_rms(const double *row, double eps) {
  double sum = 0;
  FOR(c, ROW) sum += row[c] * row[c];
  return 1 / sqrt(sum / ROW + eps);
}
FORWARD(rms_norm) {
  const double *x = in[0];
  FOR(k, *(const int64_t *)context)((double *)out)[k] = x[k] * inverse_rms(x + k - k % ROW, 1e-5);
}
BACKWARD(rms_norm_without_eps) {
  const double *x = in[0], *dy = up;
  FOR(k, *(const int64_t *)context) {
    const double scale = inverse_rms(x + k - k % ROW, 0);
    double along = 0;
    FOR(c, ROW) along += dy[k - k % ROW + c] * x[k - k % ROW + c] / ROW;
    ((double *)grads[0])[k] = scale * (dy[k] - x[k] * scale * scale * along);
  }
}

Test(conduct, calls_a_lost_eps_neither_transposed_nor_a_factor) {
  for (int64_t size = 70; size <= 100; size += 30) {
    const void *x = tg_data(tg_normal(t, TG_F64, TG_DIMS(size), 0, 1));
    const tg_check_report r = tg_check_kernel(
        &(tg_kernel){TG_F64, 1, &x, &size, size, rms_norm, rms_norm_without_eps, &size}, TG_CHECK_DEFAULTS);
    cr_expect(r.verdict == TG_CHECK_FAILED && strstr(r.message, "are slightly wrong") && strstr(r.message, "lost eps"),
              "%s", r.message);
  }
}
