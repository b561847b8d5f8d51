// Steps at the ends of the range, against the textbook formulas in MPFR, where nothing overflows or cancels.
#include <float.h>
#include <mpfr.h>

#include "tests/support/expect.h"

TAPE_SUITE(range);

enum { ELEMENTS = 37, STEPS = 12, BITS = 512 };
static const double RATE = 0.01;

typedef struct {
  bool adam, centered;
  double beta1, beta2, eps, momentum;  // beta2 is RMSprop's alpha
} recipe;

static tg_optimizer *optimizer_for(recipe r, const tg_tensor *p) {
  return r.adam ? tg_adamw(t, (tg_adamw_options){RATE, r.beta1, r.beta2, r.eps, 0, p, 1})
                : tg_rmsprop(t, (tg_rmsprop_options){RATE, r.beta2, r.eps, 0, r.momentum, r.centered, p, 1});
}

// x = beta x + (1 - beta) term
static void blend(mpfr_t x, double beta, const mpfr_t term) {
  MPFR_DECL_INIT(fresh, BITS);
  mpfr_mul_d(fresh, term, 1 - beta, MPFR_RNDN);
  mpfr_mul_d(x, x, beta, MPFR_RNDN);
  mpfr_add(x, x, fresh, MPFR_RNDN);
}

// Where the gradients take a parameter from 0, and the length of its path.
static double exact_end(recipe r, const double *gradients, int steps, double *path) {
  mpfr_t g, m, v, x;
  mpfr_inits2(BITS, g, m, v, x, (mpfr_ptr)NULL);
  mpfr_set_zero(m, 1), mpfr_set_zero(v, 1);
  double p = 0, buffer = 0;
  *path = 0;
  for (int i = 0; i < steps; i++) {
    mpfr_set_d(g, gradients[i], MPFR_RNDN);
    mpfr_sqr(x, g, MPFR_RNDN);
    blend(m, r.adam ? r.beta1 : r.beta2, g);
    blend(v, r.beta2, x);
    mpfr_sqr(x, m, MPFR_RNDN);
    mpfr_mul_si(x, x, r.centered, MPFR_RNDN);
    mpfr_sub(x, v, x, MPFR_RNDN);
    if (r.adam) mpfr_div_d(x, x, 1 - pow(r.beta2, i + 1), MPFR_RNDN);
    if (r.adam) mpfr_div_d(g, m, 1 - pow(r.beta1, i + 1), MPFR_RNDN);
    mpfr_sqrt(x, x, MPFR_RNDN);
    mpfr_add_d(x, x, r.eps, MPFR_RNDN);
    mpfr_div(x, g, x, MPFR_RNDN);
    buffer = r.momentum * buffer + mpfr_get_d(x, MPFR_RNDN);
    p -= RATE * buffer;
    *path += RATE * fabs(buffer);
  }
  mpfr_clears(g, m, v, x, (mpfr_ptr)NULL);
  return p;
}

// Each element has gradients of its own size, from the least that the type holds to the largest. With `leaps`, the
// sizes move from one element to another at each step.
static void draw_gradients(tg_dtype dtype, bool leaps, double gradients[ELEMENTS][STEPS]) {
  const int least = dtype == TG_F32 ? -149 : -1074, most = dtype == TG_F32 ? 128 : 1024;
  const tg_tensor fractions = tg_uniform(t, dtype, TG_DIMS((int64_t)ELEMENTS * STEPS), -0.99, 0.99);
  for (int i = 0; i < ELEMENTS * STEPS; i++) {
    const int element = i / STEPS, step = i % STEPS, place = (element + 7 * leaps * step) % ELEMENTS;
    const double g = ldexp(value_at(fractions, i), least + 2 + (most - least - 2) * place / (ELEMENTS - 1));
    gradients[element][step] = step == 5 ? 0 : dtype == TG_F32 ? (float)g : g;
  }
}

static void expect_exact_steps(recipe r, tg_dtype dtype, bool leaps) {
  double gradients[ELEMENTS][STEPS], ends[ELEMENTS], paths[ELEMENTS];
  draw_gradients(dtype, leaps, gradients);
  for (int i = 0; i < ELEMENTS; i++) ends[i] = exact_end(r, gradients[i], STEPS, &paths[i]);
  const tg_tensor all = tg_constant(t, TG_F64, TG_DIMS(ELEMENTS, STEPS), gradients);
  // Steps that a subnormal mean makes beside an ordinary eps are too small to count.
  const double floor = dtype == TG_F32 ? FLT_MIN / fmin(1, fmax(r.eps, 1e-18)) : DBL_MIN / fmin(1, fmax(r.eps, 1e-200));
  FOR_EACH_ISA {
    const tg_tensor p = tg_variable(t, dtype, TG_DIMS(ELEMENTS), NULL);
    tg_optimizer *optimizer = optimizer_for(r, &p);
    for (int step = 0; step < STEPS; step++) tg_set_grad(p, tg_select(all, 1, step)), tg_step(optimizer);
    tg_optimizer_free(optimizer);
    cr_assert_eq(tg_tape_status(t), TG_OK, "%s", tg_tape_error(t));
    for (int i = 0; i < ELEMENTS; i++) {
      cr_assert(fabs(value_at(p, i) - ends[i]) <= (dtype == TG_F32 ? 2e-6 : 1e-12) * paths[i] + floor,
                "%s, beta2 %g, eps %g, first gradient %g: %.9g, not %.9g", tg_dtype_name(dtype), r.beta2, r.eps,
                gradients[i][0], value_at(p, i), ends[i]);
    }
  }
}

Test(range, steps_are_right_for_any_gradient_and_eps) {
  const recipe recipes[] = {
      {true, false, 0.9, 0.999}, {true, false, 0, 0}, {false, false, 0, 0.99}, {false, true, 0, 0.9, .momentum = 0.5}};
  const double epses[] = {DBL_TRUE_MIN, 1e-300, 1e-200, 1e-60, 1e-40, 1e-30, 1e-18, 1e-8, 1, 1e20, 1e40, DBL_MAX};
  const tg_mark start = tg_tape_mark(t);
  for (size_t i = 0; i < sizeof recipes / sizeof *recipes; i++) {
    for (size_t j = 0; j < sizeof epses / sizeof *epses; j++) {
      recipe r = recipes[i];
      r.eps = epses[j];
      for (int variant = 0; variant < 4; variant++) expect_exact_steps(r, variant / 2 ? TG_F64 : TG_F32, variant % 2);
      tg_tape_rewind(t, start);
    }
  }
}

static void expect_steady_end(recipe r, double gradient, int steps, double tolerance) {
  static double gradients[1000];
  for (int i = 0; i < steps; i++) gradients[i] = (float)gradient;
  const tg_tensor p = tg_variable(t, TG_F32, TG_NO_DIMS, NULL), g = tg_full(t, TG_F32, TG_NO_DIMS, gradient);
  tg_optimizer *optimizer = optimizer_for(r, &p);
  for (int i = 0; i < steps; i++) tg_set_grad(p, g), tg_step(optimizer);
  tg_optimizer_free(optimizer);
  double path;
  EXPECT_CLOSE(p, tolerance, exact_end(r, gradients, steps, &path));
}

Test(range, a_steady_gradient_is_followed_at_any_size) {
  expect_steady_end((recipe){true, false, 0.9, 0.999, 1e-8}, 1e21, 100, 1e-5);
  expect_steady_end((recipe){true, false, 0.9, 0.999, 1e-8}, 1e-37, 100, 1e-5);
  expect_steady_end((recipe){true, false, 0.9, 0.999, 1e-30}, 1e-18, 100, 1e-5);
  expect_steady_end((recipe){true, false, 0.9, 0.999, 1e-60}, 1e-44, 100, 1e-5);
  expect_steady_end((recipe){false, false, 0, 0.99, 1e-8}, FLT_MAX, 100, 1e-5);
}

Test(range, centred_rmsprop_keeps_the_variance_of_a_steady_gradient) {
  expect_steady_end((recipe){false, true, 0, 0.9, 1e-8}, 0.7, 200, 1e-5);
  expect_steady_end((recipe){false, true, 0, 0.9, 1e-8}, 0.7, 1000, 1e-5);
  expect_steady_end((recipe){false, true, 0, 0.99, 1e-8, 0.9}, -3e30, 1000, 1e-4);
  expect_steady_end((recipe){false, true, 0, 0.75, 1e-30}, 1.1, 600, 1e-4);
}

Test(range, adam_moves_down_cosh_from_50) {
  const tg_tensor x = tg_param("x", VECTOR(TG_F32, 50));
  tg_optimizer *adam = optimizer_for((recipe){true, false, 0.9, 0.999, 1e-8}, &x);
  tg_backward(tg_cosh(x));
  tg_step(adam);
  EXPECT_CLOSE(x, 1e-7, 49.99);
  tg_optimizer_free(adam);
}

Test(range, a_step_that_would_overflow_changes_nothing) {
  const tg_tensor p = tg_param("p", tg_full(t, TG_F32, TG_DIMS(300), 0));
  const tg_tensor g = tg_mul_scalar(tg_arange(t, TG_F32, 0, 300, 1), 0x1p119);
  tg_optimizer *sgd = tg_sgd(t, (tg_sgd_options){0x1p-119, 0.75});
  tg_set_grad(p, g);
  cr_expect_eq(tg_step(sgd), TG_OK);
  tg_set_grad(p, g);
  EXPECT_ERROR(tg_step(sgd), TG_ERROR_NOT_FINITE, "at [293], and the step would overflow");  // 1.75 x 293 > 2^9
  tg_set_grad(p, tg_neg(g));
  tg_step(sgd);
  EXPECT_SAME(p, tg_mul_scalar(g, -0.75 * 0x1p-119), 0);
  tg_set_learning_rate(sgd, 1e39);
  tg_set_grad(p, p);
  EXPECT_ERROR(tg_step(sgd), TG_ERROR_NOT_FINITE, "would overflow");
  cr_expect_eq(tg_step_count(sgd), 2);
  tg_optimizer_free(sgd);
}
