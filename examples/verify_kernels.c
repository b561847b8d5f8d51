// A verification suite for hand-written f32 kernels, which use no tape. One of them has a planted fault, and the
// program succeeds only if the checker fails that one and passes the rest.
#include <math.h>
#include <tapegrad.h>

enum { ROWS = 5, COLUMNS = 23, COUNT = ROWS * COLUMNS, UNROLL = 4 };

// ---- y = matrix * x ----

static void matvec_forward(const void *const *inputs, void *output, void *context) {
  (void)context;
  const float *matrix = inputs[0], *x = inputs[1];
  float *y = output;
  for (int i = 0; i < COUNT; i++) y[i / COLUMNS] += matrix[i] * x[i % COLUMNS];
}

static void matvec_backward(const void *const *inputs, const void *output_grad, void *const *grads, void *context) {
  (void)context;
  const float *matrix = inputs[0], *x = inputs[1], *dy = output_grad;
  float *dmatrix = grads[0], *dx = grads[1];
  for (int i = 0; i < COUNT; i++) {
    dmatrix[i] += dy[i / COLUMNS] * x[i % COLUMNS];
    dx[i % COLUMNS] += dy[i / COLUMNS] * matrix[i];
  }
}

// ---- y = x / sqrt(mean(x^2) + eps) * gain, along each row ----

static float inverse_rms(const float *row) {
  float sum = 0;
  for (int c = 0; c < COLUMNS; c++) sum += row[c] * row[c];
  return 1 / sqrtf(sum / COLUMNS + 1e-5F);
}

static void rms_norm_forward(const void *const *inputs, void *output, void *context) {
  (void)context;
  const float *x = inputs[0], *gain = inputs[1];
  float *y = output;
  for (int r = 0; r < ROWS; r++, x += COLUMNS, y += COLUMNS) {
    const float scale = inverse_rms(x);
    for (int c = 0; c < COLUMNS; c++) y[c] = x[c] * scale * gain[c];
  }
}

static void rms_norm_backward(const void *const *inputs, const void *output_grad, void *const *grads, void *context) {
  (void)context;
  const float *x = inputs[0], *gain = inputs[1], *dy = output_grad;
  float *dx = grads[0], *dgain = grads[1];
  for (int r = 0; r < ROWS; r++, x += COLUMNS, dy += COLUMNS, dx += COLUMNS) {
    const float scale = inverse_rms(x);
    float along_x = 0;
    for (int c = 0; c < COLUMNS; c++) along_x += dy[c] * gain[c] * x[c] / COLUMNS;
    for (int c = 0; c < COLUMNS; c++) {
      dx[c] += scale * (dy[c] * gain[c] - x[c] * scale * scale * along_x);
      dgain[c] += dy[c] * x[c] * scale;
    }
  }
}

// ---- y = max(x, 0), which has a kink ----

static void relu_forward(const void *const *inputs, void *output, void *context) {
  (void)context;
  const float *x = inputs[0];
  float *y = output;
  for (int i = 0; i < COUNT; i++) y[i] = fmaxf(x[i], 0);
}

static void relu_backward(const void *const *inputs, const void *output_grad, void *const *grads, void *context) {
  (void)context;
  const float *x = inputs[0], *dy = output_grad;
  float *dx = grads[0];
  for (int i = 0; i < COUNT; i++) dx[i] += x[i] > 0 ? dy[i] : 0;
}

// ---- y = x * sigmoid(x) ----

static float sigmoid(float x) { return 1 / (1 + expf(-x)); }

static void silu_forward(const void *const *inputs, void *output, void *context) {
  (void)context;
  const float *x = inputs[0];
  float *y = output;
  for (int i = 0; i < COUNT; i++) y[i] = x[i] * sigmoid(x[i]);
}

// The planted fault: the loop is unrolled, and nothing handles the elements left over.
static void silu_backward(const void *const *inputs, const void *output_grad, void *const *grads, void *context) {
  (void)context;
  const float *x = inputs[0], *dy = output_grad;
  float *dx = grads[0];
  for (int start = 0; start + UNROLL <= COUNT; start += UNROLL) {
    for (int i = start; i < start + UNROLL; i++) dx[i] += dy[i] * sigmoid(x[i]) * (1 + x[i] * sigmoid(-x[i]));
  }
}

int main(void) {
  float matrix[COUNT], vector[COLUMNS];
  for (int i = 0; i < COUNT; i++) matrix[i] = 2 * sinf((float)(i * i));  // the first is 0, right on relu's kink
  for (int i = 0; i < COLUMNS; i++) vector[i] = cosf((float)(i * i));
  const void *inputs[] = {matrix, vector};
  const int64_t sizes[] = {COUNT, COLUMNS};

  const struct {
    const char *name;
    tg_kernel kernel;
    tg_verdict expected;
  } suite[] = {
      {"matvec", {TG_F32, 2, inputs, sizes, ROWS, matvec_forward, matvec_backward}, TG_CHECK_PASSED},
      {"rms_norm", {TG_F32, 2, inputs, sizes, COUNT, rms_norm_forward, rms_norm_backward}, TG_CHECK_PASSED},
      {"relu", {TG_F32, 1, inputs, sizes, COUNT, relu_forward, relu_backward}, TG_CHECK_PASSED},
      {"silu", {TG_F32, 1, inputs, sizes, COUNT, silu_forward, silu_backward}, TG_CHECK_FAILED},
  };
  int surprises = 0;
  for (size_t i = 0; i < sizeof suite / sizeof *suite; i++) {
    const tg_check_report report = tg_check_kernel(&suite[i].kernel, (tg_check_options){0});
    printf("%-8s  %s  %s\n", suite[i].name, tg_verdict_name(report.verdict), report.message);
    surprises += report.verdict != suite[i].expected;
  }
  puts(surprises ? "Some verdict was not the expected one." : "The planted fault was found, and no other.");
  return surprises != 0;
}
