#include "engine/random.h"

#include "tests/support/expect.h"

TAPE_SUITE(random);

enum { DRAWS = 100000 };

// The published known-answer vector of Philox4x32-10 for a zero counter and key.
Test(random, the_generator_is_philox) {
  uint32_t words[4];
  tgi_random_words((random_stream){0}, 0, 1, words);
  cr_expect_arr_eq(words, ((const uint32_t[]){0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}), sizeof words);
}

Test(random, a_seed_repeats_and_rewinding_does_not) {
  tg_tape_seed(t, 7);
  const tg_mark mark = tg_tape_mark(t);
  const double first = tg_item(tg_normal(t, TG_F64, TG_NO_DIMS, 0, 1));
  tg_tape_rewind(t, mark);
  cr_expect_neq(tg_item(tg_normal(t, TG_F64, TG_NO_DIMS, 0, 1)), first);
  tg_tape_seed(t, 7);
  cr_expect_eq(tg_item(tg_normal(t, TG_F64, TG_NO_DIMS, 0, 1)), first);
}

// The share of x below each of some points, within five standard errors.
static void expect_distribution(tg_tensor x, double point, double share) {
  cr_expect_float_eq(tg_item(tg_sum(tg_lt_scalar(x, point))) / DRAWS, share, 5 * sqrt(share * (1 - share) / DRAWS));
}

Test(random, distributions) {
  const tg_tensor normal = tg_normal(t, TG_F32, TG_DIMS(DRAWS), 3, 2),
                  uniform = tg_uniform(t, TG_F64, TG_DIMS(DRAWS), -1, 3);
  for (int z = -3; z <= 3; z++) expect_distribution(normal, 3 + 2 * z, erfc(-z / sqrt(2)) / 2);
  for (int i = 0; i <= 4; i++) expect_distribution(uniform, i - 1, i / 4.0);
  const tg_tensor dice = tg_uniform(t, TG_I8, TG_DIMS(DRAWS), 1, 7);
  for (int i = 0; i <= 6; i++) expect_distribution(dice, i + 1, i / 6.0);
  expect_distribution(tg_uniform(t, TG_BF16, TG_DIMS(DRAWS), 0, 1), 1, 1);  // rounding never reaches the open end
}

Test(random, rounding_stays_in_the_range_and_favours_neither_end) {
  expect_distribution(tg_cast(tg_uniform(t, TG_BF16, TG_DIMS(DRAWS), 0, 1), TG_F64), 1e-4, 1e-4);
  const tg_tensor narrow = tg_uniform(t, TG_BF16, TG_DIMS(DRAWS), 0.7, 0.71);  // it has 180/256 and 181/256
  EXPECT_VALUES(tg_min(narrow), 180.0 / 256);
  EXPECT_VALUES(tg_max(narrow), 181.0 / 256);
  EXPECT_VALUES(tg_max(tg_uniform(t, TG_F64, TG_DIMS(100), 1, nextafter(1, 2))), 1);
  EXPECT_VALUES(tg_uniform(t, TG_F32, TG_DIMS(2), 0.1, 0.1), 0.1F, 0.1F);
  EXPECT_ERROR(tg_uniform(t, TG_BF16, TG_DIMS(2), 1001, 1003), TG_ERROR_ARGUMENT, "empty in bf16");
}

Test(random, every_permutation_is_equally_likely) {
  enum { TRIALS = 6000 };
  int counts[27] = {0};
  for (int i = 0; i < TRIALS; i++) {
    const int64_t *order = tg_data_i64(tg_randperm(t, 3));
    counts[order[0] * 9 + order[1] * 3 + order[2]]++;
  }
  const int permutations[] = {5, 7, 11, 15, 19, 21};
  int total = 0;
  for (int i = 0; i < 6; i++) {
    cr_expect_lt(abs(counts[permutations[i]] - TRIALS / 6), 150);
    total += counts[permutations[i]];
  }
  cr_expect_eq(total, TRIALS);
}

Test(random, bad_ranges_are_refused) {
  EXPECT_ERROR(tg_uniform(t, TG_F32, TG_DIMS(2), 1, 0), TG_ERROR_ARGUMENT, "empty");
  EXPECT_ERROR(tg_uniform(t, TG_F16, TG_DIMS(2), 0, 1e5), TG_ERROR_ARGUMENT, "f16");
  EXPECT_ERROR(tg_uniform(t, TG_U8, TG_DIMS(2), 0, 257), TG_ERROR_ARGUMENT, "u8");
  EXPECT_ERROR(tg_normal(t, TG_I32, TG_DIMS(2), 0, 1), TG_ERROR_DTYPE, "i32");
  EXPECT_ERROR(tg_normal(t, TG_F32, TG_DIMS(2), 0, -1), TG_ERROR_ARGUMENT, "std");
  EXPECT_ERROR(tg_randperm(t, -1), TG_ERROR_SHAPE, "negative");
  EXPECT_SHAPE(tg_uniform(t, TG_U8, TG_DIMS(2), 0, 256), TG_DIMS(2));
}
