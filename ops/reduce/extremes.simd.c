// The largest and smallest elements, and their places. NaN counts as both. min is max with sign -1.
#include "ops/reduce/bundles.h"

typedef struct {
  reduction over;
  int64_t sign;
} extreme_capture;

static int sign_of(const void *capture) { return (int)((const extreme_capture *)capture)->sign; }

#if IN_KERNELS

BUNDLE_KERNEL(extreme_rows) {
  const real sign = sign_of(b.capture);
  return sign * row_peaks(b, sign);
}

INLINE mask ties_with(vec x, vec extreme) { return v_eq(x, extreme) | v_ne(x, x); }

// The elements that tie for the result share its gradient equally.
BUNDLE_KERNEL(extreme_gradient_rows) {
  lane_sum ties = {0};
  EACH_IN(b, { add_lanes(&ties, v_pad(v_zero_where(~ties_with(AT(b.x), b.row_y), v_number(1)), left, 0)); });
  const vec share = b.row_grad / row_totals(b, ties);
  EACH_IN(b, { PUT(v_zero_where(~ties_with(AT(b.x), b.row_y), share)); });
  return NO_RESULT;
}

KERNEL(extreme_place_rows)(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  const real sign = sign_of(capture_of(j->y));
  for (int64_t row = first; row < end; row++) {
    const real *x = (const real *)j->from + row * j->length, extreme = sign * row_peak(x, j->length, sign);
    int64_t place = 0;
    while (place + LANES < j->length && !v_any(ties_with(v_load(x + place), v_splat(extreme)))) place += LANES;
    while (x[place] != extreme && !isnan(x[place])) place++;
    ((int64_t *)j->to.data)[row] = place;
  }
}

#else

#include "ops/core/c_rows.h"
#include "ops/core/run.h"

KERNEL_TABLE(extreme_rows, const void *, int64_t, int64_t);
KERNEL_TABLE(extreme_gradient_rows, const void *, int64_t, int64_t);
KERNEL_TABLE(extreme_place_rows, const void *, int64_t, int64_t);

static int64_t integer_place(const row_job *j, int64_t row) {
  const bool largest = sign_of(capture_of(j->y)) > 0;
  int64_t place = 0, extreme = integer_at(j, row * j->length);
  for (int64_t i = 1; i < j->length; i++) {
    const int64_t each = integer_at(j, row * j->length + i);
    if (largest ? each > extreme : each < extreme) place = i, extreme = each;
  }
  return place;
}

static void integer_extreme_rows(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  for (int64_t row = first; row < end; row++) {
    const int64_t extreme = integer_at(j, row * j->length + integer_place(j, row));
    tgi_convert(element_at(j->to.data, j->dtype, row), j->dtype, &extreme, TG_I64, 1);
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
  if (is_float(y->dtype)) {
    tgi_bundles_forward(tape, y, ONE_FOR_A_ROW, DISPATCH(extreme_rows, tape, y->dtype));
  } else {
    tgi_reduce_rows(tape, y, integer_extreme_rows);
  }
}

static void place_forward(tg_tape *tape, node *y) {
  const tg_dtype dtype = y->in[0]->dtype;
  tgi_reduce_rows(tape, y, is_float(dtype) ? DISPATCH(extreme_place_rows, tape, dtype) : integer_place_rows);
}

static void extreme_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  tgi_bundles_backward(tape, y, ONE_FOR_A_ROW, grad, into[0], DISPATCH(extreme_gradient_rows, tape, y->dtype));
}

static tg_tensor extreme_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const reduction *c = capture_of(y);
  const tg_tensor x = input_of(tape, y, input), is_extreme = tg_eq(x, tgi_keeping_dims(y, handle_of(tape, y)));
  const tg_tensor ties = tg_logical_or(is_extreme, tg_isnan(x));
  const tg_tensor count = tg_sum_over(tg_cast(ties, y->dtype), c->axes, true);
  return tg_where(ties, tg_div(tgi_keeping_dims(y, grad), count), tgi_number(tape, y->dtype, 0));
}

static void extreme_c(c_writer *w, const node *y) {
  const bool gives_place = y->op->own_result_type, has_nan = is_float(y->in[0]->dtype);
  const bool is_largest = sign_of(capture_of(y)) > 0;
  C_INPUTS(w, "x");
  tgi_c_open_rows(w, y, false);
  if (has_nan && is_largest && !gives_place) {
    tgi_c(w, "y[r] = $largest(x_row, LENGTH);\n");
  } else {
    tgi_c(w, "int best = 0;\nfor (int i = 1; i < LENGTH%s; i++) {\n", has_nan ? " && !isnan(x_row[best])" : "");
    tgi_c(w, "if (x_row[i] %c x_row[best]%s) best = i;\n}\n", is_largest ? '>' : '<',
          has_nan ? " || isnan(x_row[i])" : "");
    tgi_c(w, "y[r] = %s;\n", gives_place ? "best" : "x_row[best]");
  }
  tgi_c_close_rows(w, y, false);
}

#define EXTREME                                                                                                      \
  .shape = extreme_shape, .forward = extreme_forward, .write_c = extreme_c, .capture_size = sizeof(extreme_capture), \
  .backward = extreme_backward, .reads = INPUT(0) | RESULT, .recorded = extreme_recorded, .types = TAKES_NUMBERS
#define PLACE                                                                                                    \
  .shape = place_shape, .forward = place_forward, .write_c = extreme_c, .capture_size = sizeof(extreme_capture), \
  .types = TAKES_NUMBERS, .own_result_type = true

OPERATION(max_op) = {.name = "max", EXTREME};
OPERATION(min_op) = {.name = "min", EXTREME};
OPERATION(argmax_op) = {.name = "argmax", PLACE};
OPERATION(argmin_op) = {.name = "argmin", PLACE};

tg_tensor tg_max_over(tg_tensor x, tg_dims axes, bool keep_dims) {
  ENTER(x.tape);
  return tgi_run_as_stored(&max_op, x, &(extreme_capture){{axes, keep_dims}, 1});
}

tg_tensor tg_max(tg_tensor x) {
  ENTER(x.tape);
  return tg_max_over(x, TG_NO_DIMS, false);
}

tg_tensor tg_min_over(tg_tensor x, tg_dims axes, bool keep_dims) {
  ENTER(x.tape);
  return tgi_run_as_stored(&min_op, x, &(extreme_capture){{axes, keep_dims}, -1});
}

tg_tensor tg_min(tg_tensor x) {
  ENTER(x.tape);
  return tg_min_over(x, TG_NO_DIMS, false);
}

tg_tensor tg_argmax(tg_tensor x, int axis) {
  ENTER(x.tape);
  return tgi_run_as_stored(&argmax_op, x, &(extreme_capture){{TG_DIMS(axis)}, 1});
}

tg_tensor tg_argmin(tg_tensor x, int axis) {
  ENTER(x.tape);
  return tgi_run_as_stored(&argmin_op, x, &(extreme_capture){{TG_DIMS(axis)}, -1});
}

#endif
