// softmax, log_softmax and logsumexp. Write p for the softmax and g for the result's gradient.
// Where one p is near 1, the textbook gradients cancel, so each treats that leading element apart.
#include "ops/reduce/bundles.h"

// At most one element of a row has a p above this.
#define LEADING 0.75

#if IN_KERNELS

// sum e^(x - shift) = 1 + rest. The 1 is kept apart, since a confident row's loss and gradient are all in `rest`.
typedef struct {
  vec peak, shift, rest;  // the first two are the same, unless the row is all -inf: then shift is 0 and rest is -1
  mask is_masked_out;
} row_powers;

// With `stores`, each e^(x - shift) goes to b.to.
INLINE row_powers powers_of(bundle b, bool stores) {
  const vec peak = row_peaks(b, 1);
  const mask is_masked_out = v_eq(peak, v_number(-INFINITY));
  const vec shift = v_zero_where(is_masked_out, peak);
  lane_sum below = {0};
  mask peaks = {0};
  EACH_IN(b, {
    const vec gap = v_pad(AT(b.x) - shift, left, -1), power = v_pad(v_decay(gap), left, 0);
    const mask is_peak = v_eq(gap, v_number(0));
    add_lanes(&below, v_zero_where(is_peak, power));
    peaks -= is_peak;
    if (stores) v_store_part(b.to + i, power, left);
  });
  const vec other_peaks = sum_in_rows(b, __builtin_convertvector(peaks, vec)) - 1;
  return (row_powers){peak, shift, row_totals(b, below) + other_peaks, is_masked_out};
}

// What turns e^(x - shift) into a probability, and what turns x - shift into its logarithm.
INLINE vec inverse_total(row_powers e) { return v_zero_where(e.is_masked_out, 1 / (1 + e.rest)); }
INLINE vec log_total(row_powers e) { return v_log1p(v_zero_where(e.is_masked_out, e.rest)); }

INLINE mask leads(vec p) { return v_gt(p, v_number(LEADING)); }

// p = e^x / sum e^x
BUNDLE_KERNEL(softmax_rows) {
  const vec normaliser = inverse_total(powers_of(b, true));
  EACH_IN(b, { v_store_part(b.to + i, AT(b.to) * normaliser, left); });
  return NO_RESULT;
}

// dx = p (g - sum p g). Since sum p = 1, the leading element's g can be taken from every g first.
BUNDLE_KERNEL(softmax_gradient_rows) {
  vec leading = {0};
  EACH_IN(b, { leading += v_zero_where(~leads(AT(b.y)), AT(b.grad)); });
  const vec pivot = sum_in_rows(b, leading);
  lane_sum weighted = {0};
  EACH_IN(b, { add_lanes(&weighted, (AT(b.grad) - pivot) * AT(b.y)); });
  const vec mean = row_totals(b, weighted);
  EACH_IN(b, { PUT((AT(b.grad) - pivot - mean) * AT(b.y)); });
  return NO_RESULT;
}

// ln p = -((peak - x) + ln(1 + rest))
BUNDLE_KERNEL(log_softmax_rows) {
  const row_powers e = powers_of(b, false);
  const vec excess = log_total(e);
  EACH_IN(b, { v_store_part(b.to + i, -((e.shift - AT(b.x)) + excess), left); });
  return NO_RESULT;
}

// dx = g - p sum g. For the leading element that is g (the others' sum of p) - p (the others' sum of g).
BUNDLE_KERNEL(log_softmax_gradient_rows) {
  lane_sum p_sum = {0}, g_sum = {0};
  vec leading_p = {0}, leading_g = {0};
  EACH_IN(b, {
    const vec p = v_pad(v_decay(AT(b.y)), left, 0), g = AT(b.grad);
    add_lanes(&p_sum, v_zero_where(leads(p), p));
    add_lanes(&g_sum, v_zero_where(leads(p), g));
    leading_p += v_zero_where(~leads(p), p);
    leading_g += v_zero_where(~leads(p), g);
  });
  const vec other_p = row_totals(b, p_sum), other_g = row_totals(b, g_sum);
  const vec all_g = other_g + sum_in_rows(b, leading_g);
  const vec live = v_zero_where(v_eq(other_p + sum_in_rows(b, leading_p), v_number(0)), v_number(1));
  EACH_IN(b, {
    const vec p = v_decay(AT(b.y));
    PUT(AT(b.grad) * v_where(leads(p), other_p, live) - v_where(leads(p), other_g, all_g) * p);
  });
  return NO_RESULT;
}

// ln sum e^x = peak + ln(1 + rest)
BUNDLE_KERNEL(logsumexp_rows) {
  const row_powers e = powers_of(b, false);
  return v_where(v_is_infinite(e.peak), e.peak, e.peak + log_total(e));
}

// dx = g p. It is not taken as e^(x - y), since a large y has rounded away the digits that matter.
BUNDLE_KERNEL(logsumexp_gradient_rows) {
  const row_powers e = powers_of(b, !b.add);
  const vec normaliser = inverse_total(e);
  EACH_IN(b, { PUT(b.row_grad * ((b.add ? v_decay(AT(b.x) - e.shift) : AT(b.to)) * normaliser)); });
  return NO_RESULT;
}

#else

#include "ops/core/c_rows.h"
#include "ops/core/run.h"

KERNEL_TABLE(softmax_rows, const void *, int64_t, int64_t);
KERNEL_TABLE(softmax_gradient_rows, const void *, int64_t, int64_t);
KERNEL_TABLE(log_softmax_rows, const void *, int64_t, int64_t);
KERNEL_TABLE(log_softmax_gradient_rows, const void *, int64_t, int64_t);
KERNEL_TABLE(logsumexp_rows, const void *, int64_t, int64_t);
KERNEL_TABLE(logsumexp_gradient_rows, const void *, int64_t, int64_t);

static tg_tensor row_total(const node *y, tg_tensor terms) {
  return tg_sum_over(terms, ((const reduction *)capture_of(y))->axes, true);
}

// Opens the loop over rows, with `peak` and `shift` as in row_powers.
static void open_rows_c(c_writer *w, const node *y, bool is_mapped) {
  C_INPUTS(w, "x");
  tgi_c_open_rows(w, y, is_mapped);
  tgi_c(w, "const $real peak = $largest(x_row, LENGTH), shift = peak == -($real)INFINITY ? 0 : peak;\n");
}

// Declares `excess`, which is ln(1 + rest).
static void excess_c(c_writer *w, const char *powers) {
  tgi_c(w,
        "int peaks = 0;\n"
        "for (int i = 0; i < LENGTH; i++) {\n"
        "const $real gap = x_row[i] - shift;\n"
        "%s[i] = $choose(gap == 0, 0, $exp(gap));\n"
        "peaks += gap == 0;\n"
        "}\n"
        "const $real excess = peak == -($real)INFINITY ? 0 : log1p$f($sum(%s, LENGTH) + ($real)(peaks - 1));\n",
        powers, powers);
}

// ---- softmax ----

static void softmax_forward(tg_tape *tape, node *y) {
  tgi_bundles_forward(tape, y, ONE_FOR_AN_ELEMENT, DISPATCH(softmax_rows, tape, y->in[0]->dtype));
}

static void softmax_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  tgi_bundles_backward(tape, y, ONE_FOR_AN_ELEMENT, grad, into[0], DISPATCH(softmax_gradient_rows, tape, y->dtype));
}

static tg_tensor softmax_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)input;
  const tg_tensor p = handle_of(tape, y), zero = tgi_number(tape, y->dtype, 0);
  const tg_tensor leads = tg_gt(p, tgi_number(tape, y->dtype, LEADING));
  const tg_tensor g = tg_where(leads, zero, tg_sub(grad, row_total(y, tg_where(leads, grad, zero))));
  return tg_mul(tg_sub(g, row_total(y, tg_mul(g, p))), p);
}

static void softmax_c(c_writer *w, const node *y) {
  open_rows_c(w, y, true);
  tgi_c(w,
        "for (int i = 0; i < LENGTH; i++) y_row[i] = $exp(x_row[i] - shift);\n"
        "const $real share = peak == -($real)INFINITY ? 0 : 1 / $sum(y_row, LENGTH);\n"
        "for (int i = 0; i < LENGTH; i++) y_row[i] *= share;\n");
  tgi_c_close_rows(w, y, true);
}

OPERATION(softmax_op) = {.name = "softmax",
                         .shape = tgi_shape_mapped,
                         .forward = softmax_forward,
                         .write_c = softmax_c,
                         .capture_size = sizeof(reduction),
                         .backward = softmax_backward,
                         .reads = RESULT,
                         .recorded = softmax_recorded,
                         .in_place = true};

tg_tensor tg_softmax(tg_tensor x, int axis) {
  ENTER(x.tape);
  return tgi_run(x.tape, &softmax_op, &x, 1, &(reduction){TG_DIMS(axis)});
}

// The softmax of y's input over y's axes.
static tg_tensor probabilities_behind(tg_tape *tape, const node *y) {
  const tg_tensor x = input_of(tape, y, 0);
  return tgi_record(tape, &softmax_op, &x, 1, capture_of(y));
}

// ---- log_softmax ----

static void log_softmax_forward(tg_tape *tape, node *y) {
  tgi_bundles_forward(tape, y, ONE_FOR_AN_ELEMENT, DISPATCH(log_softmax_rows, tape, y->in[0]->dtype));
}

static void log_softmax_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  tgi_bundles_backward(tape, y, ONE_FOR_AN_ELEMENT, grad, into[0], DISPATCH(log_softmax_gradient_rows, tape, y->dtype));
}

static tg_tensor log_softmax_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)input;
  const tg_tensor p = probabilities_behind(tape, y), zero = tgi_number(tape, y->dtype, 0);
  const tg_tensor leads = tg_gt(p, tgi_number(tape, y->dtype, LEADING));
  const tg_tensor live = tg_cast(tg_ne(row_total(y, p), zero), y->dtype);
  const tg_tensor other_p = row_total(y, tg_where(leads, zero, p));
  const tg_tensor other_g = row_total(y, tg_where(leads, zero, grad));
  const tg_tensor own = tg_mul(grad, tg_where(leads, other_p, live));
  return tg_sub(own, tg_mul(tg_where(leads, other_g, row_total(y, grad)), p));
}

static void log_softmax_c(c_writer *w, const node *y) {
  open_rows_c(w, y, true);
  excess_c(w, "y_row");
  tgi_c(w, "for (int i = 0; i < LENGTH; i++) y_row[i] = -((shift - x_row[i]) + excess);\n");
  tgi_c_close_rows(w, y, true);
}

OPERATION(log_softmax_op) = {.name = "log_softmax",
                             .shape = tgi_shape_mapped,
                             .forward = log_softmax_forward,
                             .write_c = log_softmax_c,
                             .capture_size = sizeof(reduction),
                             .backward = log_softmax_backward,
                             .reads = RESULT,
                             .recorded = log_softmax_recorded,
                             .in_place = true};

tg_tensor tg_log_softmax(tg_tensor x, int axis) {
  ENTER(x.tape);
  return tgi_run(x.tape, &log_softmax_op, &x, 1, &(reduction){TG_DIMS(axis)});
}

// ---- logsumexp ----

static void logsumexp_forward(tg_tape *tape, node *y) {
  tgi_bundles_forward(tape, y, ONE_FOR_A_ROW, DISPATCH(logsumexp_rows, tape, y->dtype));
}

static void logsumexp_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  tgi_bundles_backward(tape, y, ONE_FOR_A_ROW, grad, into[0], DISPATCH(logsumexp_gradient_rows, tape, y->dtype));
}

static tg_tensor logsumexp_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)input;
  const tg_tensor p = probabilities_behind(tape, y);
  return tg_mul(tgi_keeping_dims(y, grad), p);
}

static void logsumexp_c(c_writer *w, const node *y) {
  tgi_c_scratch(w, "powers", y->dtype, tgi_row_length(y));
  open_rows_c(w, y, false);
  excess_c(w, "powers");
  tgi_c(w, "y[r] = isinf(peak) ? peak : peak + excess;\n");
  tgi_c_close_rows(w, y, false);
}

OPERATION(logsumexp_op) = {.name = "logsumexp",
                           .shape = tgi_shape_reduced,
                           .forward = logsumexp_forward,
                           .write_c = logsumexp_c,
                           .capture_size = sizeof(reduction),
                           .backward = logsumexp_backward,
                           .reads = INPUT(0),
                           .recorded = logsumexp_recorded};

tg_tensor tg_logsumexp_over(tg_tensor x, tg_dims axes, bool keep_dims) {
  ENTER(x.tape);
  return tgi_run(x.tape, &logsumexp_op, &x, 1, &(reduction){axes, keep_dims});
}

tg_tensor tg_logsumexp(tg_tensor x) {
  ENTER(x.tape);
  return tg_logsumexp_over(x, TG_NO_DIMS, false);
}

#endif
