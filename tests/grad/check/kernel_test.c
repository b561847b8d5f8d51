// tg_check_kernel: code that runs only in its own type, so that f32 differences must be honest about their error.
#include "engine/call.h"
#include "tapegrad/criterion.h"
#include "tests/ops/cases/case.h"
#include "tests/support/expect.h"

TAPE_SUITE(check_kernel);

#define EXPECT_WORDS(report, words) cr_expect(strstr((report).message, words), "%s", (report).message)

// What the kernels below are told: their size, and which faults to have.
typedef struct {
  int64_t count, forward_count, backward_count;
  float factor;
} setting;

static setting right(int64_t count) { return (setting){count, count, count, 1}; }

// y = x * tanh(w)
static void gate_forward(const void *const *in, void *output, void *context) {
  const float *x = in[0], *w = in[1];
  for (int64_t i = 0; i < ((const setting *)context)->forward_count; i++) ((float *)output)[i] = x[i] * tanhf(w[i]);
}

static void gate_backward(const void *const *in, const void *grad, void *const *into, void *context) {
  const setting *s = context;
  const float *x = in[0], *w = in[1], *g = grad;
  for (int64_t i = 0; i < s->backward_count; i++) {
    const float y = tanhf(w[i]);
    ((float *)into[0])[i] += g[i] * y;
    ((float *)into[1])[i] += g[i] * x[i] * (1 - y * y) * s->factor;
  }
}

// The mean squared difference, summed plainly in f32.
static void loss_forward(const void *const *in, void *output, void *context) {
  const setting *s = context;
  const float *x = in[0], *w = in[1];
  float sum = 0;
  for (int64_t i = 0; i < s->forward_count; i++) sum += (x[i] - w[i]) * (x[i] - w[i]);
  *(float *)output = sum / (float)s->count;
}

static void loss_backward(const void *const *in, const void *grad, void *const *into, void *context) {
  const setting *s = context;
  const float *x = in[0], *w = in[1], scale = 2 * *(const float *)grad / (float)s->count * s->factor;
  for (int64_t i = 0; i < s->backward_count; i++) {
    ((float *)into[0])[i] = scale * (x[i] - w[i]);
    ((float *)into[1])[i] = scale * (w[i] - x[i]);
  }
}

static tg_check_report check(bool is_loss, setting s, double spread, tg_check_options options) {
  const void *inputs[2];
  for (int i = 0; i < 2; i++) inputs[i] = tg_data(tg_normal(t, TG_F32, TG_DIMS(s.count), 0, spread));
  const tg_kernel kernel = {TG_F32,
                            2,
                            inputs,
                            (int64_t[]){s.count, s.count},
                            is_loss ? 1 : s.count,
                            is_loss ? loss_forward : gate_forward,
                            is_loss ? loss_backward : gate_backward,
                            &s};
  return tg_check_kernel(&kernel, options);
}

Test(check_kernel, passes_right_kernels_of_any_size_even_when_saturated) {
  static const int64_t SIZES[] = {1, 3, 37, 1003, 17021};
  for (int i = 0; i < 5; i++) {
    const tg_check_report r = check(false, right(SIZES[i]), 1, TG_CHECK_DEFAULTS);
    tg_expect_passed(r);
    cr_expect(r.checked > 1.9 * (double)SIZES[i], "%s", r.message);
    tg_expect_passed(check(true, right(SIZES[i]), 1, TG_CHECK_DEFAULTS));
    cr_expect_neq(check(false, right(SIZES[i]), 10, TG_CHECK_DEFAULTS).verdict, TG_CHECK_FAILED);
  }
}

Test(check_kernel, finds_a_dropped_tail_at_its_flat_index) {
  static const int64_t SIZES[] = {9, 37, 1003, 20001};
  for (int i = 0; i < 4; i++) {
    const int64_t count = SIZES[i], whole = count / 8 * 8;
    const tg_check_report r = check(false, (setting){count, count, whole, 1}, 1, TG_CHECK_DEFAULTS);
    char words[64];
    snprintf(words, sizeof words, "from flat index %d;", (int)whole);
    tg_expect_verdict(TG_CHECK_FAILED, r);
    cr_expect(r.position.count == 1 && r.position.at[0] >= whole && r.failed == 2 * (count - whole), "%s", r.message);
    EXPECT_WORDS(r, "the gradient is missing");
    EXPECT_WORDS(r, words);
    const tg_check_report forward = check(false, (setting){count, whole, count, 1}, 1, TG_CHECK_DEFAULTS);
    EXPECT_WORDS(forward, "should be zero");
    EXPECT_WORDS(forward, words);
  }
  for (int64_t whole = 200; whole <= 2000; whole *= 10) {
    const tg_check_report r = check(true, (setting){whole + 1, whole + 1, whole, 1}, 1, TG_CHECK_DEFAULTS);
    cr_expect(r.verdict == TG_CHECK_FAILED && r.position.at[0] == whole, "%s", r.message);
  }
  cr_expect_neq(check(true, (setting){20001, 20001, 20000, 1}, 1, TG_CHECK_DEFAULTS).verdict, TG_CHECK_PASSED);
}

Test(check_kernel, finds_a_factor_of_1_001_in_f32) {
  const tg_check_report r = check(false, (setting){1003, 1003, 1003, 1.001F}, 1, TG_CHECK_DEFAULTS);
  cr_expect(r.verdict == TG_CHECK_FAILED && r.input == 1, "%s", r.message);
  EXPECT_WORDS(r, "1.001 times too large");
  tg_expect_passed(
      check(false, (setting){1003, 1003, 1003, 1.001F}, 1, (tg_check_options){.relative_tolerance = 0.01}));
}

Test(check_kernel, finds_a_fault_in_a_sum_that_no_element_can_show) {
  const tg_check_report r = check(true, (setting){20000, 20000, 20000, 1.1F}, 1, TG_CHECK_DEFAULTS);
  tg_expect_verdict(TG_CHECK_FAILED, r);
  EXPECT_WORDS(r, "times too large");
}

static void offset_forward(const void *const *in, void *output, void *context) {
  (void)context;
  *(float *)output = 1e7F + sinf(*(const float *)in[0]);
}

static void offset_backward(const void *const *in, const void *grad, void *const *into, void *context) {
  (void)context;
  *(float *)into[0] = *(const float *)grad * cosf(*(const float *)in[0]);
}

Test(check_kernel, says_when_f32_cannot_tell) {
  const tg_kernel kernel = {TG_F32,         1, (const void *[]){&(float){1}}, &(int64_t){1}, 1, offset_forward,
                            offset_backward};
  tg_expect_verdict(TG_CHECK_INCONCLUSIVE, tg_check_kernel(&kernel, TG_CHECK_DEFAULTS));
}

Test(check_kernel, refuses_what_it_cannot_check) {
  const tg_kernel good = {TG_F32, 1, (const void *[]){&(float){1}}, &(int64_t){1}, 1, offset_forward, offset_backward};
  tg_kernel bad[] = {good, good, good, good, good, good, good};
  bad[0].dtype = TG_I32;
  bad[1].backward = NULL;
  bad[2].input_count = 0;
  bad[3].inputs = (const void *[]){NULL};
  bad[4].input_sizes = &(int64_t){-1};
  bad[5].output_size = INT64_MAX;
  bad[6].input_sizes = NULL;
  for (int i = 0; i < 7; i++) tg_expect_verdict(TG_CHECK_ERROR, tg_check_kernel(&bad[i], TG_CHECK_DEFAULTS));
  tg_expect_verdict(TG_CHECK_ERROR, tg_check_kernel(NULL, TG_CHECK_DEFAULTS));
  tg_expect_verdict(TG_CHECK_ERROR, tg_check_kernel(&good, (tg_check_options){.order = 2}));
  tg_expect_verdict(TG_CHECK_ERROR, check(false, right(0), 1, TG_CHECK_DEFAULTS));
}

// ---- Every operation of the library, as an opaque kernel of its first input ----

typedef struct {
  sample s;
  tg_dtype dtype;
  double factor;
} wrapped;

static tg_tensor run_wrapped(const wrapped *w, const void *values, tg_tensor *x) {
  tg_tensor in[MAX_CASE_INPUTS];
  make_inputs(t, &w->s, w->dtype, in);
  *x = in[0] = tg_variable(t, w->dtype, w->s.in[0].shape, values);
  return tg_cast(run_case(t, w->s.of, in), w->dtype);
}

static void copy_out(void *to, tg_tensor x) {
  if (tg_data(x)) memcpy(to, tg_data(x), (size_t)tg_numel(x) * tg_dtype_size(tg_dtype_of(x)));
}

static void wrapped_forward(const void *const *in, void *output, void *context) {
  const tg_mark start = tg_tape_mark(t);
  tg_tensor x;
  copy_out(output, run_wrapped(context, in[0], &x));
  tg_tape_rewind(t, start);
}

static void wrapped_backward(const void *const *in, const void *grad, void *const *into, void *context) {
  const wrapped *w = context;
  const tg_mark start = tg_tape_mark(t);
  tg_tensor x;
  const tg_tensor y = run_wrapped(w, in[0], &x);
  tg_backward(tg_sum(tg_mul(y, tg_constant(t, w->dtype, tg_shape(y), grad))));
  copy_out(into[0], tg_mul_scalar(tg_grad(x), w->factor));
  tg_tape_rewind(t, start);
}

Test(check_kernel, passes_every_operation_and_fails_nearly_all_at_1_001) {
  int faulty = 0, caught = 0;
  const tg_mark start = tg_tape_mark(t);
  for (int i = 0; i < case_count(); i++) {
    tg_tape_rewind(t, start);
    wrapped w = {draw_sample(t, case_at(i), 4), i % 4 ? TG_F32 : TG_F64, 1};
    if (!w.s.count || w.s.of->inputs[0].kind != FLOATS || w.s.of->rounds) continue;
    const void *values = tg_data(make_input(t, &w.s, 0, w.dtype));
    tg_tensor x;
    const tg_tensor y = run_wrapped(&w, values, &x);
    if (!node_of(t, y)->needs_grad) continue;
    const tg_kernel kernel = {w.dtype,          1, &values, &w.s.in[0].numel, tg_numel(y), wrapped_forward,
                              wrapped_backward, &w};
    const tg_check_report r = tg_check_kernel(&kernel, TG_CHECK_DEFAULTS);
    cr_expect(r.verdict == TG_CHECK_PASSED || (w.s.of->inputs[0].whole && r.verdict == TG_CHECK_INCONCLUSIVE), "%s: %s",
              w.s.of->function, r.message);
    w.factor = 1.001;
    faulty++;
    caught += tg_check_kernel(&kernel, TG_CHECK_DEFAULTS).verdict == TG_CHECK_FAILED;
  }
  printf("%d of %d kernels failed with a factor of 1.001\n", caught, faulty);
  cr_expect_gt(caught, faulty * 9 / 10);  // some have a gradient of zero, which no factor changes
}
