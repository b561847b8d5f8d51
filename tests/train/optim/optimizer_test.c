#include "train/optim/optimizer.h"
#include "engine/parallel.h"

#include "tests/support/expect.h"

TAPE_SUITE(optimizer);

static void give_gradient(tg_tensor x, int step) {
  tg_set_grad(x, tg_sub(tg_mul(tg_mul(x, x), x), tg_full(t, tg_dtype_of(x), TG_NO_DIMS, 0.25 * step)));
}

// Six steps on p = [1, -2, 0.5] and q = 3 with gradient x^3 - step / 4. q has one only in odd steps, and the rate is
// halved before step 4. The expected values, p then q, are PyTorch's in f64.
static void follow(tg_optimizer *(*make)(void), double clip, const double *expected, int64_t count) {
  cr_assert_eq(count, 4);
  FOR_EACH_ISA {
    for (tg_dtype dtype = TG_F32; dtype <= TG_F64; dtype++) {
      const tg_mark start = tg_tape_mark(t);
      const tg_tensor p = tg_param("p", VECTOR(dtype, 1, -2, 0.5)), q = tg_param("q", tg_full(t, dtype, TG_NO_DIMS, 3));
      tg_optimizer *optimizer = make();
      for (int step = 0; step < 6; step++) {
        give_gradient(p, step);
        if (step % 2) give_gradient(q, step);
        if (step == 4) tg_set_learning_rate(optimizer, tg_learning_rate(optimizer) / 2);
        tg_clip_grad_norm(optimizer, clip);
        cr_assert_eq(tg_step(optimizer), TG_OK, "%s", tg_tape_error(t));
      }
      const double tolerance = dtype == TG_F32 ? 2e-6 : 1e-14;
      EXPECT_NO_PROBLEM(compare_values(p, tolerance, expected, 3));
      EXPECT_CLOSE(q, tolerance, expected[3]);
      cr_expect_eq(tg_step_count(optimizer), 6);
      tg_optimizer_free(optimizer);
      tg_tape_rewind(t, start);
    }
  }
}

#define MATCHES_PYTORCH(name, call, clip, ...)            \
  static tg_optimizer *make_##name(void) { return call; } \
  Test(optimizer, name) { follow(make_##name, clip, DOUBLES(__VA_ARGS__)); }

MATCHES_PYTORCH(sgd, tg_sgd(t, (tg_sgd_options){0.05}), INFINITY, 0.9247491910746248, -0.9788636611499448,
                0.5969482535743048, 1.4220466467058608);
MATCHES_PYTORCH(sgd_decay, tg_sgd(t, (tg_sgd_options){0.05, 0, 0.1}), INFINITY, 0.9068205297943247, -0.9576949236616636,
                0.5852269829093666, 1.4040752208369072);
MATCHES_PYTORCH(momentum, tg_sgd(t, (tg_sgd_options){0.05, 0.9}), INFINITY, 0.7429519965229722, 0.7269013206941773,
                0.6689389804346434, -0.3309227624964867);
MATCHES_PYTORCH(nesterov, tg_sgd(t, (tg_sgd_options){0.05, 0.9, 0.1, true}), INFINITY, 0.7347413911407892,
                0.72537987785617, 0.705013437660751, -1.0131554963391287);
MATCHES_PYTORCH(adam, tg_adamw(t, tg_adamw_defaults()), INFINITY, 0.9955962873945334, -1.9949882665786212,
                0.5012585447836341, 2.9975013330529157);
MATCHES_PYTORCH(adamw, tg_adamw(t, (tg_adamw_options){0.1, 0.8, 0.95, 0.01, 0.1}), INFINITY, 0.7124822333203226,
                -1.4272834509390986, 0.6570314693209587, 2.6799824681235593);
MATCHES_PYTORCH(coupled, tg_adamw(t, (tg_adamw_options){0.1, 0.9, 0.999, 1e-8, 0.5, .coupled_decay = true}), INFINITY,
                0.6134673432650658, -1.5072997968693078, 0.44074550140517593, 2.751151171653279);
MATCHES_PYTORCH(rmsprop, tg_rmsprop(t, tg_rmsprop_defaults()), INFINITY, 0.8964569522667886, -1.6951473709547957,
                0.7178458231219729, 2.8076481077843645);
MATCHES_PYTORCH(centered, tg_rmsprop(t, (tg_rmsprop_options){0.05, 0.9, 0.01, 0.1, 0.5, true}), INFINITY,
                0.7860517915943954, -1.1603739003133824, 0.9520473997583346, 2.542311539270137);
MATCHES_PYTORCH(clipped, tg_sgd(t, (tg_sgd_options){0.05}), 7, 0.9412418964057754, -1.1752319310747206,
                0.5646145522221643, 2.1436488269325227);

static void set_grad_to(tg_tensor x, double value) { tg_set_grad(x, tg_full(t, TG_F64, tg_shape(x), value)); }

Test(optimizer, every_element_of_a_large_parameter_is_updated_alike_on_any_thread_count) {
  const tg_tensor start = tg_normal(t, TG_F32, TG_DIMS(100003), 0, 1), g = tg_normal(t, TG_F32, TG_DIMS(100003), 0, 1);
  tg_tensor p[2];
  double norms[2];
  for (int i = 0; i < 2; i++) {
    tgi_limit_threads(1 + 2 * i);
    p[i] = tg_variable_from(start);
    tg_optimizer *adam = tg_adamw(t, (tg_adamw_options){0.5, 0.9, 0.999, 1e-20, .params = &p[i], .param_count = 1});
    tg_set_grad(p[i], g);
    norms[i] = tg_clip_grad_norm(adam, 1);
    tg_step(adam);
    tg_optimizer_free(adam);
  }
  EXPECT_SAME(p[0], p[1], 0);
  cr_expect_eq(norms[0], norms[1]);
  double squares = 0;
  for (int64_t i = 0; i < tg_numel(g); i++) squares += value_at(g, i) * value_at(g, i);
  cr_expect_float_eq(norms[0], sqrt(squares), 1e-7 * norms[0]);
  EXPECT_SAME(p[0], tg_sub(start, tg_mul_scalar(tg_sign(g), 0.5)), 1e-6);  // Adam's first step is the rate
}

Test(optimizer, a_gradient_that_is_not_finite_changes_nothing) {
  const tg_tensor a = tg_param("a", VECTOR(TG_F32, 1)), b = tg_param("b", tg_full(t, TG_F32, TG_DIMS(3, 2741), 2));
  tg_optimizer *adam = tg_adamw(t, tg_adamw_defaults());
  const double bad[] = {NAN, INFINITY, -INFINITY, NAN};
  const int64_t places[] = {0, 12, 8191, 8222};
  const char *const words[] = {"is nan at [0, 0]", "is inf at [0, 12]", "is -inf at [2, 2709]", "\"b\""};
  FOR_EACH_ISA {
    for (int i = 0; i < 4; i++) {
      void *g;
      const tg_tensor faulty = tg_zeros(t, TG_F32, tg_shape(b), &g);
      ((float *)g)[places[i]] = (float)bad[i];
      set_grad_to(a, 3);
      tg_set_grad(b, faulty);
      cr_expect(!isfinite(tg_clip_grad_norm(adam, 1)));
      tg_clip_grad_value(adam, 5);
      EXPECT_ERROR(tg_step(adam), TG_ERROR_NOT_FINITE, words[i]);
      EXPECT_VALUES(a, 1);
      EXPECT_VALUES(tg_grad(a), 3);
    }
  }
  cr_expect_eq(tg_step_count(adam), 0);
  tg_zero_grad(t);
  set_grad_to(a, -3);
  tg_step(adam);
  EXPECT_CLOSE(a, 1e-7, 1.001);  // a first step, so the moments were untouched
  EXPECT_VALUES(tg_grad(a), 0);
  tg_optimizer_free(adam);
}

Test(optimizer, sixteen_bit_parameters_gather_small_steps_and_follow_assignments) {
  const tg_tensor p = tg_param("p", VECTOR(TG_BF16, 1));
  tg_optimizer *sgd = tg_sgd(t, (tg_sgd_options){1.0 / 1024});
  for (int round = 0; round < 2; round++) {
    for (int step = 0; step < 256; step++) {
      set_grad_to(p, -1);
      tg_step(sgd);
    }
    EXPECT_VALUES(p, round ? 8.25 : 1.25);
    tg_assign(p, VECTOR(TG_F32, 8));
  }
  tg_optimizer_free(sgd);
}

Test(optimizer, moments_never_stay_subnormal_and_steps_never_allocate) {
  const tg_tensor p = tg_param("p", VECTOR(TG_F32, 1)), zero = VECTOR(TG_F32, 0);
  tg_optimizer *adam = tg_adamw(t, (tg_adamw_options){1e-3, 0.5, 0.5, 1e-8});
  set_grad_to(p, 1);
  tg_tape_set_memory_limit(t, tg_tape_memory(t));
  for (int step = 0; step < 200; step++) {
    tg_step(adam);
    for (int i = ROOT; i <= MEAN; i++) cr_assert_neq(fpclassify(*(float *)adam->params[0].moments[i]), FP_SUBNORMAL);
    tg_set_grad(p, zero);
  }
  tg_optimizer_free(adam);
}

Test(optimizer, clipping_is_right_for_huge_and_tiny_gradients) {
  const tg_tensor p = tg_param("p", VECTOR(TG_F32, 0, 0)), q = tg_param("q", VECTOR(TG_F64, 0, 0));
  tg_optimizer *sgd = tg_sgd(t, tg_sgd_defaults());
  cr_expect_eq(tg_clip_grad_norm(sgd, 1), 0);
  tg_set_grad(p, VECTOR(TG_F32, 2.4e38, -3.2e38));
  cr_expect_leq(fabs(tg_clip_grad_norm(sgd, 5e-4) - 4e38), 1e32);
  EXPECT_CLOSE(tg_grad(p), 1e-6, 3e-4, -4e-4);
  tg_clip_grad_value(sgd, 3.5e-4);
  EXPECT_CLOSE(tg_grad(p), 1e-6, 3e-4, -3.5e-4);
  tg_zero_grad(t);
  for (int exponent = -1060; exponent <= 1000; exponent += 515) {
    tg_set_grad(q, VECTOR(TG_F64, ldexp(3, exponent), ldexp(4, exponent)));
    cr_expect_eq(tg_clip_grad_norm(sgd, INFINITY), ldexp(5, exponent));
  }
  EXPECT_ERROR(tg_clip_grad_norm(sgd, -1), TG_ERROR_ARGUMENT, "at least 0");
  EXPECT_ERROR(tg_clip_grad_value(sgd, NAN), TG_ERROR_ARGUMENT, "nan");
  tg_optimizer_free(sgd);
}

Test(optimizer, clipping_holds_where_the_norm_is_tiny_or_past_the_range) {
  const tg_tensor p = tg_param("p", VECTOR(TG_F32, 0, 0)), q = tg_param("q", VECTOR(TG_F64, 0, 0));
  tg_optimizer *sgd = tg_sgd(t, tg_sgd_defaults());
  tg_set_grad(q, VECTOR(TG_F64, 3e-9, 4e-9));
  tg_clip_grad_norm(sgd, 1e-8);
  EXPECT_VALUES(tg_grad(q), 3e-9, 4e-9);
  tg_clip_grad_norm(sgd, 1e-9);
  EXPECT_CLOSE(tg_grad(q), 1e-15, 6e-10, 8e-10);
  tg_set_grad(q, VECTOR(TG_F64, 1.2e308, -1.6e308));
  cr_expect_eq(tg_clip_grad_norm(sgd, 1e-300), INFINITY);
  EXPECT_CLOSE(tg_grad(q), 1e-15, 6e-301, -8e-301);
  tg_set_grad(p, VECTOR(TG_F32, 2.4e38, -3.2e38));
  tg_clip_grad_norm(sgd, 1e-37);
  EXPECT_CLOSE(tg_grad(p), 1e-6, 6e-38, -8e-38);
  tg_optimizer_free(sgd);
}

Test(optimizer, it_clears_its_own_gradients_alone) {
  const tg_tensor own = tg_param("own", VECTOR(TG_F32, 2)), other = tg_param("other", VECTOR(TG_F32, 3));
  tg_optimizer *sgd = tg_sgd(t, (tg_sgd_options){1, .params = &own, .param_count = 1});
  tg_backward(tg_mul(own, other));
  tg_optimizer_zero_grad(sgd);
  cr_expect_not(tg_has_grad(own));
  EXPECT_VALUES(tg_grad(other), 2);
  tg_optimizer_free(sgd);
  tg_optimizer_zero_grad(NULL);
}

Test(optimizer, a_step_makes_old_results_stale_and_a_rewound_parameter_is_refused) {
  const tg_mark start = tg_tape_mark(t);
  const tg_tensor p = tg_param("p", VECTOR(TG_F32, 1));
  tg_param("empty", tg_full(t, TG_F32, TG_DIMS(0, 2), 0));
  tg_optimizer *sgd = tg_sgd(t, tg_sgd_defaults());
  const tg_tensor loss = tg_mul(p, p);
  tg_backward(loss);
  tg_step(sgd);
  EXPECT_ERROR(tg_backward(loss), TG_ERROR_STALE, "overwritten");
  tg_tape_rewind(t, start);
  tg_param("p", VECTOR(TG_F32, 1));
  EXPECT_ERROR(tg_step(sgd), TG_ERROR_STALE, "rewound");
  EXPECT_ERROR(tg_clip_grad_norm(sgd, 1), TG_ERROR_STALE, "rewound");
  tg_optimizer_free(sgd);
}

Test(optimizer, bad_options_are_refused) {
  EXPECT_ERROR(tg_sgd(t, tg_sgd_defaults()), TG_ERROR_ARGUMENT, "no parameters");
  const tg_tensor p = tg_param("p", tg_full(t, TG_F32, TG_DIMS(1 << 16), 0)), twice[] = {p, p}, c = VECTOR(TG_F32, 1);
  EXPECT_ERROR(tg_sgd(t, (tg_sgd_options){0}), TG_ERROR_ARGUMENT, "learning_rate is 0");
  EXPECT_ERROR(tg_sgd(t, (tg_sgd_options){1, NAN}), TG_ERROR_ARGUMENT, "momentum is nan");
  EXPECT_ERROR(tg_sgd(t, (tg_sgd_options){1, .nesterov = true}), TG_ERROR_ARGUMENT, "needs a momentum");
  EXPECT_ERROR(tg_sgd(t, (tg_sgd_options){1, .params = twice, .param_count = 2}), TG_ERROR_ARGUMENT, "twice");
  EXPECT_ERROR(tg_sgd(t, (tg_sgd_options){1, .params = twice}), TG_ERROR_ARGUMENT, "param_count is 0");
  EXPECT_ERROR(tg_sgd(t, (tg_sgd_options){1, .params = &c, .param_count = 1}), TG_ERROR_ARGUMENT, "not a variable");
  EXPECT_ERROR(tg_adamw(t, (tg_adamw_options){1}), TG_ERROR_ARGUMENT, "start from the defaults");
  EXPECT_ERROR(tg_adamw(t, (tg_adamw_options){1, 0.9, 1, 1e-8}), TG_ERROR_ARGUMENT, "beta2 is 1");
  EXPECT_ERROR(tg_rmsprop(t, (tg_rmsprop_options){1, 0.9, 1e-8, -1}), TG_ERROR_ARGUMENT, "weight_decay");
  tg_optimizer *sgd = tg_sgd(t, tg_sgd_defaults());
  EXPECT_ERROR(tg_set_learning_rate(sgd, INFINITY), TG_ERROR_ARGUMENT, "inf");
  cr_expect_eq(tg_learning_rate(sgd), 1e-3);
  tg_optimizer_free(sgd);
  tg_tape_set_memory_limit(t, tg_tape_memory(t));
  EXPECT_ERROR(tg_adamw(t, tg_adamw_defaults()), TG_ERROR_MEMORY, "limit");
  cr_expect_null(tg_sgd(NULL, tg_sgd_defaults()));
  cr_expect_eq(tg_step(NULL), TG_ERROR_ARGUMENT);
}

Test(optimizer, it_and_its_tape_are_freed_in_either_order) {
  tg_tape *tape = tg_tape_new();
  tg_param("p", tg_full(tape, TG_F32, TG_DIMS(100), 0));
  tg_optimizer *first = tg_sgd(tape, tg_sgd_defaults());
  const size_t before = tg_tape_memory(tape);
  tg_optimizer_free(tg_adamw(tape, tg_adamw_defaults()));
  cr_expect_eq(tg_tape_memory(tape), before);
  tg_optimizer *second = tg_adamw(tape, tg_adamw_defaults()), *third = tg_adamw(tape, tg_adamw_defaults());
  tg_optimizer_free(second);
  tg_tape_free(tape);
  cr_expect_eq(tg_step(first), TG_ERROR_ARGUMENT);
  cr_expect(isnan(tg_clip_grad_norm(third, 1)));
  tg_optimizer_free(first);
  tg_optimizer_free(third);
}
