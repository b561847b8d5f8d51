// Random compositions at zeros, poles and underflow. A first or second derivative that is finite must be the limit of
// those nearby, which MPFR finds by differences. FORMULAS in the environment asks for another number of them.
#include <stdio.h>
// MPFR declares more if that comes first.
#include <mpfr.h>

#include "tests/support/both_sweeps.h"

TAPE_SUITE(limits);

enum { MOST_STEPS = 5, PRECISION = 1800 };

// ---- Operations, on the tape and exactly ----

#define N MPFR_RNDN
#define EXACT(name, ...)                                                                 \
  static int exact_##name(mpfr_ptr y, mpfr_srcptr a, mpfr_srcptr b, mpfr_rnd_t unused) { \
    return (void)b, (void)unused, __VA_ARGS__;                                           \
  }
#define PAIR tg_stack((const tg_tensor[]){a, b}, 2, 0)
#define ON_TAPE(name, expression) \
  static tg_tensor name(tg_tensor a, tg_tensor b) { return (void)b, expression; }
#define OPERATION(name, expression, ...) ON_TAPE(name##_on_tape, expression) EXACT(name, __VA_ARGS__)

OPERATION(root, tg_sqrt(a), mpfr_sqrt(y, a, N))
OPERATION(square, tg_square(a), mpfr_sqr(y, a, N))
OPERATION(reciprocal, tg_reciprocal(a), mpfr_ui_div(y, 1, a, N))
OPERATION(rsqrt, tg_rsqrt(a), mpfr_rec_sqrt(y, a, N))
OPERATION(three_halves, tg_pow_scalar(a, 1.5), mpfr_sqrt(y, a, N), mpfr_mul(y, y, a, N))
OPERATION(exp, tg_exp(a), mpfr_exp(y, a, N))
OPERATION(expm1, tg_expm1(a), mpfr_expm1(y, a, N))
OPERATION(log, tg_log(a), mpfr_log(y, a, N))
OPERATION(log1p, tg_log1p(a), mpfr_log1p(y, a, N))
OPERATION(cos, tg_cos(a), mpfr_cos(y, a, N))
OPERATION(acos, tg_acos(a), mpfr_acos(y, a, N))
OPERATION(atan, tg_atan(a), mpfr_atan(y, a, N))
OPERATION(tanh, tg_tanh(a), mpfr_tanh(y, a, N))
OPERATION(sigmoid, tg_sigmoid(a), mpfr_neg(y, a, N), mpfr_exp(y, y, N), mpfr_add_ui(y, y, 1, N),
          mpfr_ui_div(y, 1, y, N))
OPERATION(softplus, tg_softplus(a), mpfr_exp(y, a, N), mpfr_log1p(y, y, N))
OPERATION(silu, tg_silu(a), exact_sigmoid(y, a, a, N), mpfr_mul(y, y, a, N))
OPERATION(less_one, tg_sub_scalar(a, 1), mpfr_sub_ui(y, a, 1, N))
OPERATION(neg, tg_neg(a), mpfr_neg(y, a, N))
OPERATION(times_zero, tg_mul_scalar(a, 0), mpfr_mul_ui(y, a, 0, N))
OPERATION(relu, tg_relu(a), mpfr_set(y, a, N), mpfr_sgn(a) < 0 ? mpfr_set_ui(y, 0, N) : 0)
OPERATION(dot, tg_matmul(PAIR, tg_flip(PAIR, TG_DIMS(0))), mpfr_mul(y, a, b, N), mpfr_mul_ui(y, y, 2, N))
OPERATION(prod, tg_prod(PAIR), mpfr_mul(y, a, b, N))
OPERATION(norm, tg_norm(PAIR), mpfr_hypot(y, a, b, N))
OPERATION(max, tg_max(PAIR), mpfr_nan_p(a) || mpfr_nan_p(b) ? mpfr_add(y, a, b, N) : mpfr_max(y, a, b, N))
OPERATION(mse, tg_mse_loss(a, b), mpfr_sub(y, a, b, N), mpfr_sqr(y, y, N))
OPERATION(var, tg_var(PAIR, 0), exact_mse(y, a, b, N), mpfr_div_ui(y, y, 4, N))
OPERATION(softmax, tg_select(tg_softmax(PAIR, 0), 0, 0), mpfr_sub(y, a, b, N), exact_sigmoid(y, y, y, N))
OPERATION(log_softmax, tg_select(tg_log_softmax(PAIR, 0), 0, 0), mpfr_sub(y, b, a, N), exact_softplus(y, y, y, N),
          mpfr_neg(y, y, N))
OPERATION(logsumexp, tg_logsumexp(PAIR), exact_log_softmax(y, a, b, N), mpfr_sub(y, a, y, N))
OPERATION(xlogy, tg_xlogy(a, b), mpfr_log(y, b, N), mpfr_mul(y, y, a, N))
OPERATION(branch, tg_where(tg_gt_scalar(a, 0.25), b, a),
          mpfr_set(y, !mpfr_nan_p(a) && mpfr_cmp_d(a, 0.25) > 0 ? b : a, N))

// Kinks and jumps, where a slope is a convention.
static bool at_zero(double a, double b) { return (void)b, a == 0; }
static bool at_origin(double a, double b) { return a == 0 && b == 0; }
static bool at_threshold(double a, double b) { return (void)b, a == 0.25 || isinf(a); }
static bool at_tie(double a, double b) { return a == b; }
static bool at_edge_of_power(double a, double b) { return at_origin(a, b) || a < 0; }
static bool at_edge_of_angle(double a, double b) { return a == 0 && b <= 0; }

typedef struct {
  const char *name;
  tg_tensor (*on_tape)(tg_tensor a, tg_tensor b);
  int (*exact)(mpfr_ptr y, mpfr_srcptr a, mpfr_srcptr b, mpfr_rnd_t rounding);
  bool (*has_kink)(double a, double b);
} operation;

#define OWN(name, ...) \
  { #name, name##_on_tape, exact_##name, __VA_ARGS__ }
static const operation OPERATIONS[] = {OWN(root),
                                       OWN(root),
                                       OWN(root),
                                       OWN(square),
                                       OWN(reciprocal),
                                       OWN(rsqrt),
                                       OWN(three_halves),
                                       OWN(exp),
                                       OWN(exp),
                                       OWN(expm1),
                                       OWN(log),
                                       OWN(log),
                                       OWN(log1p),
                                       OWN(cos),
                                       OWN(acos),
                                       OWN(atan),
                                       OWN(tanh),
                                       OWN(sigmoid),
                                       OWN(softplus),
                                       OWN(silu),
                                       OWN(less_one),
                                       OWN(neg),
                                       OWN(times_zero),
                                       OWN(relu, at_zero),
                                       OWN(dot),
                                       OWN(prod),
                                       OWN(norm, at_origin),
                                       OWN(max, at_tie),
                                       OWN(mse),
                                       OWN(var),
                                       OWN(softmax),
                                       OWN(log_softmax),
                                       OWN(logsumexp),
                                       OWN(xlogy),
                                       OWN(branch, at_threshold),
                                       {"add", tg_add, mpfr_add},
                                       {"sub", tg_sub, mpfr_sub},
                                       {"mul", tg_mul, mpfr_mul},
                                       {"div", tg_div, mpfr_div},
                                       {"pow", tg_pow, mpfr_pow, at_edge_of_power},
                                       {"hypot", tg_hypot, mpfr_hypot, at_origin},
                                       {"atan2", tg_atan2, mpfr_atan2, at_edge_of_angle},
                                       {"maximum", tg_maximum, exact_max, at_tie},
                                       {"logaddexp", tg_logaddexp, exact_logsumexp}};

// ---- Formulas: value 0 is x, and each step takes the value before it and any earlier one ----

typedef struct {
  double point;
  int count;
  struct {
    const operation *op;
    int a, b;
  } steps[MOST_STEPS];
} formula;

static int draw(int below) { return (int)tg_item(tg_uniform(t, TG_I64, TG_NO_DIMS, 0, below)); }

static formula draw_formula(void) {
  static const double POINTS[] = {0, 0, 0, 0, 1, 1, -1, 750, -750};
  formula f = {POINTS[draw(sizeof POINTS / sizeof *POINTS)]};
  f.count = 2 + draw(MOST_STEPS - 1);
  for (int i = 0; i < f.count; i++) {
    const int other = draw(i + 1), is_first = draw(4);
    f.steps[i].op = &OPERATIONS[draw(sizeof OPERATIONS / sizeof *OPERATIONS)];
    f.steps[i].a = is_first ? i : other;
    f.steps[i].b = is_first ? other : i;
  }
  return f;
}

static const char *text_of(const formula *f) {
  static char text[256];
  int used = snprintf(text, sizeof text, "v0 = %g", f->point);
  for (int i = 0; i < f->count; i++) {
    used += snprintf(text + used, sizeof text - (size_t)used, "; v%d = %s(v%d, v%d)", i + 1, f->steps[i].op->name,
                     f->steps[i].a, f->steps[i].b);
  }
  return text;
}

static tg_tensor record(const formula *f, tg_tensor *values) {
  values[0] = tg_scalar_variable(t, f->point);
  for (int i = 0; i < f->count; i++)
    values[i + 1] = f->steps[i].op->on_tape(values[f->steps[i].a], values[f->steps[i].b]);
  return values[f->count];
}

static mpfr_t exact_values[MOST_STEPS + 1];

// At the point plus offset + step.
static mpfr_ptr evaluate(const formula *f, double offset, double step) {
  mpfr_set_d(exact_values[0], f->point, N);
  mpfr_add_d(exact_values[0], exact_values[0], offset, N);
  mpfr_add_d(exact_values[0], exact_values[0], step, N);
  for (int i = 0; i < f->count; i++) {
    f->steps[i].op->exact(exact_values[i + 1], exact_values[f->steps[i].a], exact_values[f->steps[i].b], N);
  }
  return exact_values[f->count];
}

// Whether the tape's values are on no kink, and are the exact ones but for rounding, underflow and overflow.
static bool is_fair(const formula *f, const tg_tensor *values) {
  evaluate(f, 0, 0);
  for (int i = 0; i < f->count; i++) {
    const double got = tg_item(values[i + 1]), right = mpfr_get_d(exact_values[i + 1], N);
    if (!isnan(right) && got != right && !(fabs(got - right) <= 1e-13 * fmin(fabs(right), 1e4))) return false;
    const operation *op = f->steps[i].op;
    if (op->has_kink && op->has_kink(tg_item(values[f->steps[i].a]), tg_item(values[f->steps[i].b]))) return false;
  }
  return !isnan(tg_item(values[f->count]));
}

// slopes[order - 1] at the point plus `offset`: NaN where the function is not finite.
static void differentiate(const formula *f, double offset, double *slopes) {
  const double step = ldexp(fabs(offset), -40);
  mpfr_t above, below;
  mpfr_inits(above, below, (mpfr_ptr)0);
  mpfr_set(above, evaluate(f, offset, step), N);
  mpfr_set(below, evaluate(f, offset, -step), N);
  mpfr_ptr middle = evaluate(f, offset, 0);
  const bool is_defined = mpfr_number_p(above) && mpfr_number_p(below) && mpfr_number_p(middle);
  mpfr_sub(above, above, middle, N), mpfr_sub(below, below, middle, N);
  mpfr_sub(middle, above, below, N), mpfr_div_d(middle, middle, 2 * step, N);
  slopes[0] = is_defined ? mpfr_get_d(middle, N) : NAN;
  mpfr_add(middle, above, below, N), mpfr_div_d(middle, middle, step * step, N);
  slopes[1] = is_defined ? mpfr_get_d(middle, N) : NAN;
  mpfr_clears(above, below, (mpfr_ptr)0);
}

// The slopes on each side of the point, near it and much nearer.
typedef struct {
  double near[2][2], nearer[2][2];  // [side][order - 1]
} approach;

// A logarithm comes to its limit slowly, so it is enough to be clearly on the way.
static bool is_limit(const approach *to, int order, double slope, int *sides) {
  bool agrees = true;
  for (int side = 0; side < 2; side++) {
    const double miss = fabs(to->nearer[side][order] - slope), earlier_miss = fabs(to->near[side][order] - slope);
    if (isnan(miss) || isnan(earlier_miss)) continue;
    ++*sides;
    agrees &= miss <= 1e-6 * fmax(1, fabs(slope)) || (miss < 0.75 * earlier_miss && miss < 0.1);
  }
  return agrees;
}

static bool meets_an_edge(const formula *f, const tg_tensor *values) {
  for (int i = 1; i <= f->count; i++) {
    if (!isnormal(tg_item(values[i]))) return true;
  }
  return false;
}

static int formula_count(void) {
  const char *asked = getenv("FORMULAS");
  return asked ? (int)strtol(asked, NULL, 10) : 1500;
}

Test(limits, no_finite_slope_differs_from_the_limit) {
  mpfr_set_default_prec(PRECISION);
  mpfr_set_emax(4 * PRECISION);  // the cosine of a larger number takes long
  for (int i = 0; i <= MOST_STEPS; i++) mpfr_init(exact_values[i]);
  const tg_mark start = tg_tape_mark(t);
  int compared = 0, undetermined = 0;
  for (int trial = 0; trial < formula_count(); trial++, tg_tape_rewind(t, start)) {
    const formula f = draw_formula();
    tg_tensor values[MOST_STEPS + 1];
    const tg_tensor y = record(&f, values), x = values[0], one = tg_full(t, TG_F64, TG_NO_DIMS, 1);
    if (!meets_an_edge(&f, values) || !is_fair(&f, values)) continue;
    const tg_tensor slope = tg_derivative(y, x), forward = tg_jvp(y, &x, &one, 1);
    const tg_tensor found[2][3] = {
        {gradient_by(false, y, TG_NONE, x), slope, forward},
        {gradient_by(false, slope, TG_NONE, x), tg_derivative(slope, x), tg_jvp(forward, &x, &one, 1)}};
    cr_assert_eq(tg_tape_status(t), TG_OK, "%s: %s", text_of(&f), tg_tape_error(t));
    approach to;
    bool has_approach = false;
    for (int i = 0; i < 6; i++) {
      const double got = tg_item(found[i / 3][i % 3]);
      undetermined += !isfinite(got);
      if (!isfinite(got)) continue;
      for (int side = 0; side < 2 && !has_approach; side++) {
        differentiate(&f, side ? -0x1p-60 : 0x1p-60, to.near[side]);
        differentiate(&f, side ? -0x1p-120 : 0x1p-120, to.nearer[side]);
      }
      has_approach = true;
      cr_expect(is_limit(&to, i / 3, got, &compared), "%s: order %d, way %d gives %g; beside it are %g and %g",
                text_of(&f), i / 3 + 1, i % 3, got, to.nearer[1][i / 3], to.nearer[0][i / 3]);
    }
  }
  cr_expect(compared > formula_count() && undetermined > formula_count() / 4, "%d and %d", compared, undetermined);
  for (int i = 0; i <= MOST_STEPS; i++) mpfr_clear(exact_values[i]);
  mpfr_free_cache();
}

// x^3 at any of the points, beside a formula that is hidden in one of four ways.
Test(limits, no_hidden_formula_spoils_a_slope) {
  const tg_mark start = tg_tape_mark(t);
  for (int trial = 0; trial < formula_count(); trial++, tg_tape_rewind(t, start)) {
    const formula f = draw_formula();
    tg_tensor values[MOST_STEPS + 1];
    const tg_tensor a = record(&f, values), x = values[0], b = tg_mul(x, tg_square(x));
    const tg_tensor y =
        trial % 4 == 0   ? tg_where(tg_full(t, TG_BOOL, TG_NO_DIMS, 0), a, b)
        : trial % 4 == 1 ? tg_select(tg_neg(tg_neg(PAIR)), 0, 1)
        : trial % 4 == 2 ? tg_sum(tg_masked_fill(PAIR, VECTOR(TG_BOOL, 1, 0), 0))
                         : tg_sum(tg_gather(tg_matmul(tg_unsqueeze(PAIR, 1), VECTOR(TG_F64, 1)), 0, VECTOR(TG_I64, 1)));
    const tg_tensor slope = tg_derivative(y, x), one = tg_full(t, TG_F64, TG_NO_DIMS, 1);
    const tg_tensor found[] = {gradient_by(false, y, TG_NONE, x),
                               slope,
                               tg_jvp(y, &x, &one, 1),
                               gradient_by(false, slope, TG_NONE, x),
                               tg_derivative(slope, x),
                               tg_jvp(slope, &x, &one, 1)};
    for (int i = 0; i < 6; i++) {
      cr_expect_eq(tg_item(found[i]), i < 3 ? 3 * f.point * f.point : 6 * f.point,
                   "%s, hidden by %d: way %d gives %g %s", text_of(&f), trial % 4, i, tg_item(found[i]),
                   tg_tape_error(t));
    }
  }
}
