// Drawing classes: their frequencies, edges and errors.
#include <float.h>

#include "tests/support/expect.h"

TAPE_SUITE(multinomial);

enum { DRAWS = 20000 };

// Within five standard deviations.
static void expect_share(tg_tensor hits, double chance) {
  cr_expect_float_eq(tg_item(tg_sum(hits)), DRAWS * chance, 5 * sqrt(DRAWS * chance * (1 - chance)) + 1e-9);
}

Test(multinomial, draws_follow_the_weights_at_any_scale) {
  const double scales[] = {1, DBL_MAX / 4, 1e-310};
  for (int i = 0; i < 3; i++) {
    const tg_tensor weights = VECTOR(TG_F64, 0, 4, 1, 0, 2, 3, 0);
    const tg_tensor drawn = tg_multinomial(tg_mul_scalar(weights, scales[i]), DRAWS, true);
    for (int j = 0; j < 7; j++) expect_share(tg_eq_scalar(drawn, j), value_at(weights, j) / 10);
  }
}

Test(multinomial, without_replacement_each_draw_is_among_the_rest) {
  const tg_tensor weights = VECTOR(TG_U8, 5, 0, 3, 2),
                  drawn = tg_multinomial(tg_tile(weights, TG_DIMS(DRAWS, 1)), 2, false);
  for (int a = 0; a < 4; a++) {
    for (int b = 0; b < 4; b++) {
      const double chance = a == b ? 0 : value_at(weights, a) / 10 * value_at(weights, b) / (10 - value_at(weights, a));
      expect_share(tg_all_over(tg_eq(drawn, VECTOR(TG_I64, a, b)), TG_DIMS(1), false), chance);
    }
  }
  EXPECT_VALUES(tg_multinomial(VECTOR(TG_F64, 1e-320, DBL_MAX, 0, 1), 3, false), 1, 3, 0);
}

Test(multinomial, a_seed_repeats_the_draws) {
  const tg_tensor weights = tg_full(t, TG_BF16, TG_DIMS(1000), 1);
  tg_tape_seed(t, 3);
  const tg_tensor first = tg_multinomial(weights, 9, true);
  cr_expect_gt(tg_item(tg_sum(tg_ne(first, tg_multinomial(weights, 9, true)))), 5);
  tg_tape_seed(t, 3);
  EXPECT_SAME(tg_multinomial(weights, 9, true), first, 0);
}

Test(multinomial, edges_and_errors) {
  EXPECT_VALUES(tg_multinomial(VECTOR(TG_F32, 7), 2, true), 0, 0);
  EXPECT_SHAPE(tg_multinomial(tg_zeros(t, TG_F32, TG_DIMS(0, 3), NULL), 2, false), TG_DIMS(0, 2));
  EXPECT_ERROR(tg_multinomial(TENSOR(TG_F32, TG_DIMS(2, 2), 1, 1, -1, 1), 1, true), TG_ERROR_ARGUMENT,
               "at [1, 0] is -1");
  EXPECT_ERROR(tg_multinomial(VECTOR(TG_F32, 1, NAN), 1, true), TG_ERROR_ARGUMENT, "nan");
  EXPECT_ERROR(tg_multinomial(VECTOR(TG_F32, 1, INFINITY), 1, true), TG_ERROR_ARGUMENT, "inf");
  EXPECT_ERROR(tg_multinomial(VECTOR(TG_F32, 0, 0), 1, true), TG_ERROR_ARGUMENT, "0 weights above 0");
  EXPECT_ERROR(tg_multinomial(VECTOR(TG_F32, 0, 1), 2, false), TG_ERROR_ARGUMENT, "need 2");
  EXPECT_ERROR(tg_multinomial(VECTOR(TG_F32, 1, 1), 3, false), TG_ERROR_ARGUMENT, "3 of 2 classes");
  EXPECT_ERROR(tg_multinomial(tg_zeros(t, TG_F32, TG_NO_DIMS, NULL), 1, true), TG_ERROR_SHAPE, "[..., classes]");
}
