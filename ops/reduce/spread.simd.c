// var, std and norm. All three come from a row's sum of squared deviations, which norm measures from 0.
#include "ops/reduce/bundles.h"
#include "ops/reduce/moments.h"

typedef struct {
  reduction over;
  int16_t centred, rooted;
  int32_t correction;
} spread_capture;

// What the squares are divided by.
static double divisor_of(const spread_capture *c, int64_t length) {
  return c->centred ? (double)larger(length - c->correction, 0) : 1;
}

#if IN_KERNELS

// As in `moments`, for each row of a bundle.
typedef struct {
  vec scale, centre, residual, squares;
} row_spread;

// Two plain passes over rows that each have a lane.
INLINE row_spread plain_spread(bundle b, bool centred) {
  lane_sum all = {0}, gaps = {0}, squares = {0};
  if (centred) EACH_IN(b, { add_lanes(&all, AT(b.x)); });
  const vec centre = row_totals(b, all) / (real)b.length;
  EACH_IN(b, {
    const vec gap = AT(b.x) - centre;
    if (centred) add_lanes(&gaps, gap);
    add_lanes(&squares, gap * gap);
  });
  const vec total = row_totals(b, gaps), residual = total / (real)b.length;
  return (row_spread){v_number(1), centre, residual, row_totals(b, squares) - total * residual};
}

// A long row, and any that those passes leave in doubt, gets the care of moments_of.
static row_spread spread_of(const bundle *b, bool centred) {
  if (!b->across) {
    const moments m = row_moments(b->x, b->length, centred, 0);
    return (row_spread){v_number(m.scale), v_number(m.centre), v_number(m.residual), v_number(m.squares)};
  }
  row_spread s = plain_spread(*b, centred);
  const vec least = (s.residual * s.residual + SMALLEST_SQUARE) * (real)b->length;
  const mask is_in_doubt = ~(v_ge(s.squares, least) & v_le(s.squares, v_number(REAL_MAX))) & v_first_lanes(b->rows);
  if (!v_any(is_in_doubt)) return s;
  for (int lane = 0; lane < LANES; lane++) {
    if (!is_in_doubt[lane]) continue;
    const moments m = moments_of(b->x + (b->length ? lane : 0), (group_shape){b->length, b->step, 1}, centred, 0);
    s.scale[lane] = m.scale, s.centre[lane] = m.centre, s.residual[lane] = m.residual, s.squares[lane] = m.squares;
  }
  return s;
}

BUNDLE_KERNEL(spread_rows) {
  const spread_capture *c = b.capture;
  const row_spread s = spread_of(&b, c->centred);
  const vec scaled = s.squares / (real)divisor_of(c, b.length);
  return (c->rooted ? v_sqrt(scaled) : scaled / s.scale) / s.scale;
}

// With d = x - mean, the slope is 2 d / divisor, or d / sqrt(divisor sum d^2) for the root. That is 0 if every d is.
BUNDLE_KERNEL(spread_gradient_rows) {
  const spread_capture *c = b.capture;
  const row_spread s = spread_of(&b, c->centred);
  const double divisor = divisor_of(c, b.length);
  const vec root = v_where(v_eq(s.squares, v_number(0)), v_number(1), v_sqrt(s.squares));
  const vec slope = c->rooted ? (real)(1 / sqrt(divisor)) / root : (real)(2 / divisor) / s.scale;
  EACH_IN(b, { PUT(b.row_grad * ((v_fma(AT(b.x), s.scale, -s.centre) - s.residual) * slope)); });
  return NO_RESULT;
}

#else

#include <math.h>

#include "ops/core/c_rows.h"
#include "ops/core/run.h"
#include "ops/reduce/moments_c.h"

KERNEL_TABLE(spread_rows, const void *, int64_t, int64_t);
KERNEL_TABLE(spread_gradient_rows, const void *, int64_t, int64_t);

static void spread_forward(tg_tape *tape, node *y) {
  tgi_bundles_forward(tape, y, ONE_FOR_A_ROW, DISPATCH(spread_rows, tape, y->dtype));
}

static void spread_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  tgi_bundles_backward(tape, y, ONE_FOR_A_ROW, grad, into[0], DISPATCH(spread_gradient_rows, tape, y->dtype));
}

// z / sqrt(sum z^2). Where z is all zero it is 0, and its own slope is NaN.
static tg_tensor direction_of(tg_tensor z, const tg_dims *axes) {
  return tgi_div_or_zero(z, tg_sqrt(tg_sum_over(tg_square(z), *axes, true)));
}

static tg_tensor spread_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const spread_capture *c = capture_of(y);
  if (numel_of(y->in[input]) == 0) return zeros_like(tape, y->in[input]);
  const double divisor = divisor_of(c, tgi_row_length(y));
  if (c->centred && tgi_row_length(y) == 1 && divisor > 0) return zeros_like(tape, y->in[input]);  // y is always 0
  const standard_form form = tgi_standard_form(tape, input_of(tape, y, input), &c->over.axes, c->centred, 0);
  grad = tgi_keeping_dims(y, grad);
  if (c->rooted) return tg_mul(tg_div_scalar(grad, sqrt(divisor)), direction_of(form.deviations, &c->over.axes));
  return tg_mul(grad, tg_mul(form.deviations, tg_mul_scalar(form.unit, 2 / divisor)));
}

static void spread_c(c_writer *w, const node *y) {
  const spread_capture *c = capture_of(y);
  C_INPUTS(w, "x");
  tgi_c_define_moments(w);
  tgi_c_number(w, "weight", (double)tgi_row_length(y) / divisor_of(c, tgi_row_length(y)));
  tgi_c_open_rows(w, y, false);
  tgi_c(w, "const $moments m = $moments_of(x_row, 1, 0, LENGTH, %d, 0);\n", c->centred);
  tgi_c(w, c->rooted ? "y[r] = sqrt$f(m.variance * weight) / m.scale;\n"
                     : "y[r] = m.variance * weight / m.scale / m.scale;\n");
  tgi_c_close_rows(w, y, false);
}

#define SPREAD                                                                                                        \
  .shape = tgi_shape_reduced, .forward = spread_forward, .write_c = spread_c, .capture_size = sizeof(spread_capture), \
  .backward = spread_backward, .reads = INPUT(0), .recorded = spread_recorded

OPERATION(var_op) = {.name = "var", SPREAD};
OPERATION(std_op) = {.name = "std", SPREAD};
OPERATION(norm_op) = {.name = "norm", SPREAD};

tg_tensor tg_var_over(tg_tensor x, tg_dims axes, bool keep_dims, int correction) {
  ENTER(x.tape);
  return tgi_run(x.tape, &var_op, &x, 1, &(spread_capture){{axes, keep_dims}, true, false, correction});
}

tg_tensor tg_var(tg_tensor x, int correction) {
  ENTER(x.tape);
  return tg_var_over(x, TG_NO_DIMS, false, correction);
}

tg_tensor tg_std_over(tg_tensor x, tg_dims axes, bool keep_dims, int correction) {
  ENTER(x.tape);
  return tgi_run(x.tape, &std_op, &x, 1, &(spread_capture){{axes, keep_dims}, true, true, correction});
}

tg_tensor tg_std(tg_tensor x, int correction) {
  ENTER(x.tape);
  return tg_std_over(x, TG_NO_DIMS, false, correction);
}

tg_tensor tg_norm_over(tg_tensor x, tg_dims axes, bool keep_dims) {
  ENTER(x.tape);
  return tgi_run(x.tape, &norm_op, &x, 1, &(spread_capture){{axes, keep_dims}, .rooted = true});
}

tg_tensor tg_norm(tg_tensor x) {
  ENTER(x.tape);
  return tg_norm_over(x, TG_NO_DIMS, false);
}

tg_tensor tg_normalize(tg_tensor x, int axis, double eps) {
  tg_tape *tape = x.tape;
  ENTER(tape);
  const node *n = node_of(tape, x);
  if (!n) return invalid(tape);
  if (!(eps >= 0 && isfinite(eps))) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "eps is %g; use a finite number that is not negative, such as 1e-12", eps);
  }
  const tg_dtype dtype = real_type(n->dtype);
  x = tg_cast(x, dtype);
  // A row whose length overflows still has a direction.
  const tg_tensor overflows = tg_isinf(tg_norm_over(tg_detach(x), TG_DIMS(axis), true));
  x = tg_mul(x, tg_masked_fill(tg_full(tape, dtype, tg_shape(overflows), 1), overflows, 0x1p-32));
  return tg_cast(tg_div(x, tg_clamp(tg_norm_over(x, TG_DIMS(axis), true), eps, INFINITY)), float_result(n->dtype));
}

#endif
