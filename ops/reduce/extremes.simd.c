// The largest and smallest elements, and their places. NaN counts as both. min is max with sign -1.
#include "engine/simd/dispatch.h"
#include "ops/core/rows.h"

typedef struct {
  reduction over;
  int64_t sign;
} extreme_capture;

static int sign_of(const row_job *j) { return (int)((const extreme_capture *)capture_of(j->y))->sign; }

#if IN_KERNELS

#include "ops/core/row_words.h"

KERNEL(extreme_rows)(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  const real *x = j->from, sign = sign_of(j);
  real *y = j->to.data;
  for (int64_t row = first; row < end; row++) y[row] = sign * row_peak(x + row * j->length, j->length, sign);
}

INLINE mask ties_with(vec x, real extreme) { return v_eq(x, v_splat(extreme)) | v_ne(x, x); }

// The elements that tie for the result share its gradient equally.
KERNEL(extreme_gradient_rows)(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  const int64_t length = j->length;
  for (int64_t row = first; row < end; row++) {
    const real *x = (const real *)j->from + row * length, extreme = ((const real *)j->result)[row];
    real *to = (real *)j->to.data + row * length;
    row_sum ties = {0};
    FOR_EACH_VECTOR(length, {
      const vec ones = v_zero_where(~ties_with(v_load_part(x + i, left), extreme), v_number(1));
      add_terms(&ties, v_pad(ones, left, 0), i);
    });
    const vec share = v_number(((const real *)j->grad)[row] / total_of(ties));
    FOR_EACH_VECTOR(length, {
      v_put_part(to + i, v_zero_where(~ties_with(v_load_part(x + i, left), extreme), share), left, j->to.add);
    });
  }
}

KERNEL(extreme_place_rows)(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  const real sign = sign_of(j);
  for (int64_t row = first; row < end; row++) {
    const real *x = (const real *)j->from + row * j->length, extreme = sign * row_peak(x, j->length, sign);
    int64_t place = 0;
    while (place + LANES < j->length && !v_any(ties_with(v_load(x + place), extreme))) place += LANES;
    while (x[place] != extreme && !isnan(x[place])) place++;
    ((int64_t *)j->to.data)[row] = place;
  }
}

#else

#include "ops/core/run.h"

KERNEL_TABLE(extreme_rows, const void *, int64_t, int64_t);
KERNEL_TABLE(extreme_gradient_rows, const void *, int64_t, int64_t);
KERNEL_TABLE(extreme_place_rows, const void *, int64_t, int64_t);

static int64_t integer_place(const row_job *j, int64_t row) {
  const int64_t *x = (const int64_t *)j->from + row * j->length;
  const bool largest = sign_of(j) > 0;
  int64_t place = 0;
  for (int64_t i = 1; i < j->length; i++) {
    if (largest ? x[i] > x[place] : x[i] < x[place]) place = i;
  }
  return place;
}

static void integer_extreme_rows(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  for (int64_t row = first; row < end; row++) {
    ((int64_t *)j->to.data)[row] = ((const int64_t *)j->from)[row * j->length + integer_place(j, row)];
  }
}

static void integer_place_rows(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  for (int64_t row = first; row < end; row++) ((int64_t *)j->to.data)[row] = integer_place(j, row);
}

static void give_choices(tg_tape *tape, node *y, tg_dtype dtype) {
  if (!tgi_give_reduced(tape, y, dtype) || tgi_row_length(y)) return;
  tgi_fail(tape, TG_ERROR_SHAPE, "a reduced axis of %s is empty, so there is no element to choose",
           SHAPE_TEXT(shape_of(y->in[0])));
}

static void extreme_shape(tg_tape *tape, node *y) { give_choices(tape, y, y->in[0]->dtype); }
static void place_shape(tg_tape *tape, node *y) { give_choices(tape, y, TG_I64); }

static void extreme_forward(tg_tape *tape, node *y) {
  tgi_reduce_rows(tape, y, is_float(y->dtype) ? DISPATCH(extreme_rows, tape, y->dtype) : integer_extreme_rows);
}

static void place_forward(tg_tape *tape, node *y) {
  const tg_dtype dtype = y->in[0]->dtype;
  tgi_reduce_rows(tape, y, is_float(dtype) ? DISPATCH(extreme_place_rows, tape, dtype) : integer_place_rows);
}

static void extreme_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  tgi_reduce_rows_backward(tape, y, grad, into[0], DISPATCH(extreme_gradient_rows, tape, y->dtype));
}

static tg_tensor extreme_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const reduction *c = capture_of(y);
  const tg_tensor x = input_of(tape, y, input), is_extreme = tg_eq(x, tgi_keeping_dims(y, handle_of(tape, y)));
  const tg_tensor ties = tg_logical_or(is_extreme, tg_isnan(x));
  const tg_tensor count = tg_sum_over(tg_cast(ties, y->dtype), c->axes, true);
  return tg_where(ties, tg_div(tgi_keeping_dims(y, grad), count), tgi_number(tape, y->dtype, 0));
}

#define EXTREME                                                                                \
  .shape = extreme_shape, .forward = extreme_forward, .capture_size = sizeof(extreme_capture), \
  .backward = extreme_backward, .reads = INPUT(0) | RESULT, .recorded = extreme_recorded, .types = TAKES_NUMBERS
#define PLACE                                                                                                      \
  .shape = place_shape, .forward = place_forward, .capture_size = sizeof(extreme_capture), .types = TAKES_NUMBERS, \
  .own_result_type = true

OPERATION(max_op) = {.name = "max", EXTREME};
OPERATION(min_op) = {.name = "min", EXTREME};
OPERATION(argmax_op) = {.name = "argmax", PLACE};
OPERATION(argmin_op) = {.name = "argmin", PLACE};

tg_tensor tg_max_over(tg_tensor x, tg_dims axes, bool keep_dims) {
  ENTER(x.tape);
  return tgi_run(x.tape, &max_op, &x, 1, &(extreme_capture){{axes, keep_dims}, 1});
}

tg_tensor tg_max(tg_tensor x) {
  ENTER(x.tape);
  return tg_max_over(x, TG_NO_DIMS, false);
}

tg_tensor tg_min_over(tg_tensor x, tg_dims axes, bool keep_dims) {
  ENTER(x.tape);
  return tgi_run(x.tape, &min_op, &x, 1, &(extreme_capture){{axes, keep_dims}, -1});
}

tg_tensor tg_min(tg_tensor x) {
  ENTER(x.tape);
  return tg_min_over(x, TG_NO_DIMS, false);
}

tg_tensor tg_argmax(tg_tensor x, int axis) {
  ENTER(x.tape);
  return tgi_run(x.tape, &argmax_op, &x, 1, &(extreme_capture){{TG_DIMS(axis)}, 1});
}

tg_tensor tg_argmin(tg_tensor x, int axis) {
  ENTER(x.tape);
  return tgi_run(x.tape, &argmin_op, &x, 1, &(extreme_capture){{TG_DIMS(axis)}, -1});
}

#endif
