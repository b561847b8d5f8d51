// softmax, log_softmax and logsumexp. Write p for the softmax and g for the result's gradient.
// Where one p is near 1, the textbook gradients cancel, so each treats that leading element apart.
#include "engine/simd/dispatch.h"
#include "ops/core/rows.h"

// At most one element of a row has a p above this.
#define LEADING 0.75

#if IN_KERNELS

#include "ops/core/row_words.h"

// p = e^x / sum e^x
KERNEL(softmax_rows)(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  const int64_t length = j->length;
  for (int64_t row = first; row < end; row++) {
    real *y = (real *)j->to.data + row * length;
    const real normaliser = normaliser_of(row_exponentials((const real *)j->from + row * length, length, y));
    FOR_EACH_VECTOR(length, { v_store_part(y + i, v_load_part(y + i, left) * normaliser, left); });
  }
}

// A masked element's p is 0 for every x near by, so an infinite slope there, such as entropy's, counts for nothing.
INLINE vec unmasked_gradient(const real *g, const real *x, int64_t count) {
  const vec given = v_load_part(g, count);
  return v_zero_where(v_eq(v_load_part(x, count), v_number(-INFINITY)) & v_is_infinite(given), given);
}

// dx = p (g - sum p g). Since sum p = 1, the leading element's g can be taken from every g first.
KERNEL(softmax_gradient_rows)(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  const int64_t length = j->length;
  for (int64_t row = first; row < end; row++) {
    const real *x = (const real *)j->from + row * length, *p = (const real *)j->result + row * length;
    const real *g = (const real *)j->grad + row * length;
    real *to = (real *)j->to.data + row * length;
    vec leading = {0};
    FOR_EACH_VECTOR(length, {
      leading += v_zero_where(~v_gt(v_load_part(p + i, left), v_number(LEADING)), v_load_part(g + i, left));
    });
    const real pivot = v_sum_lanes(leading);
    row_sum weighted = {0};
    FOR_EACH_VECTOR(length, {
      add_terms(&weighted, (unmasked_gradient(g + i, x + i, left) - pivot) * v_load_part(p + i, left), i);
    });
    const real mean = total_of(weighted);
    FOR_EACH_VECTOR(length, {
      v_put_part(to + i, (unmasked_gradient(g + i, x + i, left) - pivot - mean) * v_load_part(p + i, left), left,
                 j->to.add);
    });
  }
}

// ln p = -((peak - x) + ln(1 + rest))
KERNEL(log_softmax_rows)(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  const int64_t length = j->length;
  for (int64_t row = first; row < end; row++) {
    const real *x = (const real *)j->from + row * length;
    real *y = (real *)j->to.data + row * length;
    const exponentials e = row_exponentials(x, length, NULL);
    const real log_total = is_masked_out(e) ? 0 : log1p(e.rest);
    FOR_EACH_VECTOR(length, { v_store_part(y + i, -((e.shift - v_load_part(x + i, left)) + log_total), left); });
  }
}

// dx = g - p sum g. For the leading element that is g (the others' sum of p) - p (the others' sum of g).
KERNEL(log_softmax_gradient_rows)(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  const int64_t length = j->length;
  for (int64_t row = first; row < end; row++) {
    const real *y = (const real *)j->result + row * length, *grad = (const real *)j->grad + row * length;
    real *to = (real *)j->to.data + row * length;
    row_sum p_sum = {0}, g_sum = {0};
    vec leading_g = {0};
    mask is_live = {0};
    FOR_EACH_VECTOR(length, {
      const vec p = v_pad(v_decay(v_load_part(y + i, left)), left, 0), g = v_load_part(grad + i, left);
      const mask leads = v_gt(p, v_number(LEADING));
      add_terms(&p_sum, v_zero_where(leads, p), i);
      add_terms(&g_sum, v_zero_where(leads, g), i);
      leading_g += v_zero_where(~leads, g);
      is_live |= v_ne(p, v_number(0));
    });
    const vec other_p = v_number(total_of(p_sum)), other_g = v_number(total_of(g_sum));
    const vec all_g = other_g + v_sum_lanes(leading_g), live = v_number(v_any(is_live));
    FOR_EACH_VECTOR(length, {
      const vec p = v_decay(v_load_part(y + i, left)), g = v_load_part(grad + i, left);
      const mask leads = v_gt(p, v_number(LEADING));
      const vec dx = g * v_where(leads, other_p, live) - v_where(leads, other_g, all_g) * p;
      v_put_part(to + i, dx, left, j->to.add);
    });
  }
}

// ln sum e^x = peak + ln(1 + rest)
KERNEL(logsumexp_rows)(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  for (int64_t row = first; row < end; row++) {
    const exponentials e = row_exponentials((const real *)j->from + row * j->length, j->length, NULL);
    ((real *)j->to.data)[row] = isfinite(e.peak) ? e.peak + log1p(e.rest) : e.peak;
  }
}

// dx = g p. It is not taken as e^(x - y), since a large y has rounded away the digits that matter.
KERNEL(logsumexp_gradient_rows)(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  const int64_t length = j->length;
  for (int64_t row = first; row < end; row++) {
    const real *x = (const real *)j->from + row * length;
    real *to = (real *)j->to.data + row * length;
    const exponentials e = row_exponentials(x, length, NULL);
    const vec g = v_splat(((const real *)j->grad)[row]), normaliser = v_number(normaliser_of(e));
    FOR_EACH_VECTOR(length, {
      v_put_part(to + i, g * (v_decay(v_load_part(x + i, left) - e.shift) * normaliser), left, j->to.add);
    });
  }
}

#else

#include <math.h>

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

// ---- softmax ----

static void softmax_forward(tg_tape *tape, node *y) {
  tgi_map_rows(tape, y, DISPATCH(softmax_rows, tape, y->in[0]->dtype));
}

static void softmax_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  tgi_map_rows_backward(tape, y, grad, into[0], DISPATCH(softmax_gradient_rows, tape, y->dtype));
}

static tg_tensor softmax_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const tg_tensor p = handle_of(tape, y), zero = tgi_number(tape, y->dtype, 0);
  const tg_tensor is_masked = tg_eq_scalar(input_of(tape, y, input), -INFINITY);
  grad = tg_where(tg_logical_and(is_masked, tg_isinf(grad)), zero, grad);
  const tg_tensor leads = tg_gt(p, tgi_number(tape, y->dtype, LEADING));
  const tg_tensor g = tg_where(leads, zero, tg_sub(grad, row_total(y, tg_where(leads, grad, zero))));
  return tg_mul(tg_sub(g, row_total(y, tg_mul(g, p))), p);
}

OPERATION(softmax_op) = {.name = "softmax",
                         .shape = tgi_shape_mapped,
                         .forward = softmax_forward,
                         .capture_size = sizeof(reduction),
                         .backward = softmax_backward,
                         .reads = INPUT(0) | RESULT,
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
  tgi_map_rows(tape, y, DISPATCH(log_softmax_rows, tape, y->in[0]->dtype));
}

static void log_softmax_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  tgi_map_rows_backward(tape, y, grad, into[0], DISPATCH(log_softmax_gradient_rows, tape, y->dtype));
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

OPERATION(log_softmax_op) = {.name = "log_softmax",
                             .shape = tgi_shape_mapped,
                             .forward = log_softmax_forward,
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
  tgi_reduce_rows(tape, y, DISPATCH(logsumexp_rows, tape, y->dtype));
}

static void logsumexp_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  tgi_reduce_rows_backward(tape, y, grad, into[0], DISPATCH(logsumexp_gradient_rows, tape, y->dtype));
}

static tg_tensor logsumexp_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)input;
  const tg_tensor p = probabilities_behind(tape, y);
  return tg_mul(tgi_keeping_dims(y, grad), p);
}

OPERATION(logsumexp_op) = {.name = "logsumexp",
                           .shape = tgi_shape_reduced,
                           .forward = logsumexp_forward,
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
