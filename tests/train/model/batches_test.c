#include "tests/support/expect.h"

TAPE_SUITE(batches);

Test(batches, each_epoch_visits_every_sample_once_in_a_new_order) {
  const int64_t counts[] = {1, 2, 7, 256, 257, 5000};
  for (int c = 0; c < 6; c++) {
    const tg_batches batches = {counts[c], 6, 1};
    const int64_t steps = tg_batches_per_epoch(batches);
    static int visits[5000];
    memset(visits, 0, sizeof visits);
    for (int64_t step = 0; step < 3 * steps; step++) {
      const tg_tensor rows = tg_batch_indices(t, batches, step);
      for (int64_t i = 0; i < tg_numel(rows); i++) cr_assert_eq(visits[tg_data_i64(rows)[i]]++, step / steps);
    }
    for (int64_t i = 0; i < counts[c]; i++) cr_assert_eq(visits[i], 3);
  }
  const tg_tensor first = tg_batch_indices(t, (tg_batches){100, 100, 1}, 0);
  EXPECT_SAME(tg_batch_indices(t, (tg_batches){100, 100, 1}, 0), first, 0);
  cr_expect_lt(tg_item(tg_sum(tg_eq(tg_batch_indices(t, (tg_batches){100, 100, 1}, 1), first))), 8);
  cr_expect_lt(tg_item(tg_sum(tg_eq(tg_batch_indices(t, (tg_batches){100, 100, 2}, 0), first))), 8);
}

Test(batches, all_orders_of_four_samples_are_equally_likely) {
  enum { EACH = 200 };
  int seen[256] = {0};
  for (int epoch = 0; epoch < 24 * EACH; epoch++) {
    const int64_t *order = tg_data_i64(tg_batch_indices(t, (tg_batches){4, 4}, epoch));
    seen[order[0] << 6 | order[1] << 4 | order[2] << 2 | order[3]]++;
  }
  double chi_squared = -24 * EACH;
  for (int i = 0; i < 256; i++) chi_squared += (double)seen[i] * seen[i] / EACH;
  cr_expect_lt(chi_squared, 49.7);  // the 99.9% point for 23 degrees of freedom
}

Test(batches, options_and_shards) {
  EXPECT_VALUES(tg_batch_indices(t, (tg_batches){5, 3, .in_order = true}, 1), 3, 4);
  EXPECT_VALUES(tg_batch_indices(t, (tg_batches){5, 3, .in_order = true, .drop_last = true}, 1), 0, 1, 2);
  for (int step = 0; step < 2; step++) {  // 7 samples and then 2, among 3 shards
    const int64_t *whole = tg_data_i64(tg_batch_indices(t, (tg_batches){9, 7}, step));
    for (int shard = 0; shard < 3; shard++) {
      const tg_tensor part = tg_batch_indices(t, (tg_batches){9, 7, .shard = shard, .shards = 3}, step);
      cr_assert_eq(tg_numel(part), step ? shard < 2 : 2 + (shard == 0));
      for (int64_t i = 0; i < tg_numel(part); i++) cr_expect_eq(tg_data_i64(part)[i], *whole++);
    }
  }
  cr_expect_lt(tg_item(tg_batch_indices(t, (tg_batches){1LL << 56, 1}, INT64_MAX)), 0x1p56);
  EXPECT_ERROR(tg_batch_indices(t, (tg_batches){0, 1}, 0), TG_ERROR_ARGUMENT, "count");
  EXPECT_ERROR(tg_batch_indices(t, (tg_batches){1, 0}, 0), TG_ERROR_ARGUMENT, "batch size");
  EXPECT_ERROR(tg_batch_indices(t, (tg_batches){1, 2, .drop_last = true}, 0), TG_ERROR_ARGUMENT, "no batch");
  EXPECT_ERROR(tg_batch_indices(t, (tg_batches){1, 1, .shard = 2, .shards = 2}, 0), TG_ERROR_ARGUMENT, "shard");
  EXPECT_ERROR(tg_batch_indices(t, (tg_batches){1, 1}, -1), TG_ERROR_ARGUMENT, "negative");
}

Test(batches, schedules_follow_their_formulas) {
  cr_expect(tg_warmup_schedule(0, 4) == 0.25 && tg_warmup_schedule(3, 4) == 1 && tg_warmup_schedule(9, 0) == 1);
  cr_expect(tg_cosine_schedule(0, 6, 0) == 1 && tg_cosine_schedule(6, 6, 0) == 0 &&
            tg_cosine_schedule(7, 6, 0.1) == 0.1);
  cr_expect_float_eq(tg_cosine_schedule(2, 6, 0.2), 0.2 + 0.8 * 0.75, 1e-15);
  cr_expect(tg_step_schedule(2, 3, 0.5) == 1 && tg_step_schedule(3, 3, 0.5) == 0.5 &&
            tg_step_schedule(8, 3, 0.5) == 0.25);
  cr_expect(isnan(tg_warmup_schedule(-1, 1)) && isnan(tg_cosine_schedule(0, -1, 0)) &&
            isnan(tg_step_schedule(1, 0, 1)));
}
