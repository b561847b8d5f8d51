// The memory limit, and memory that does not grow.
#include "tests/support/expect.h"

TAPE_SUITE(memory);

Test(memory, the_limit_is_an_error_that_leaves_the_tape_usable) {
  const size_t limit = 1 << 20;
  tg_tape_set_memory_limit(t, limit);
  const tg_tensor x = tg_variable_from(tg_full(t, TG_F32, TG_DIMS(1000), 2));
  const tg_mark mark = tg_tape_mark(t);
  EXPECT_ERROR(tg_zeros(t, TG_F64, TG_DIMS(1 << 17), NULL), TG_ERROR_MEMORY, "limit");
  tg_tensor y = x;
  for (int i = 0; i < 1000; i++) y = tg_neg(y);
  EXPECT_ERROR(0, TG_ERROR_MEMORY, "limit");
  tg_tape_rewind(t, mark);
  EXPECT_SHAPE(tg_zeros(t, TG_F32, TG_DIMS(200000), NULL), TG_DIMS(200000));  // what is unused is given up for it
  tg_tape_rewind(t, mark);
  tg_backward(tg_sum(tg_mul(x, x)));
  cr_expect_eq(value_at(tg_grad(x), 999), 4);
  cr_expect_leq(tg_tape_peak_memory(t), limit);
}

Test(memory, impossible_sizes_are_refused) {
  const int64_t big = (int64_t)1 << 40;
  EXPECT_ERROR(tg_zeros(t, TG_F32, TG_DIMS(big, big), NULL), TG_ERROR_SHAPE, "overflows");
  EXPECT_ERROR(tg_zeros(t, TG_F32, TG_DIMS(INT64_MAX), NULL), TG_ERROR_SHAPE, "overflows");
  EXPECT_ERROR(tg_zeros(t, TG_F32, TG_DIMS(big, 0, big), NULL), TG_ERROR_SHAPE, "overflows");
  EXPECT_ERROR(tg_zeros(t, TG_F32, TG_DIMS(2, -1), NULL), TG_ERROR_SHAPE, "negative");
  EXPECT_ERROR(tg_zeros(t, TG_F32, (tg_dims){.count = 9}, NULL), TG_ERROR_SHAPE, "9 axes");
  EXPECT_ERROR(tg_zeros(t, TG_F64, TG_DIMS((int64_t)1 << 55), NULL), TG_ERROR_MEMORY, "out of memory");
  EXPECT_ERROR(tg_broadcast_to(VECTOR(TG_F32, 1), TG_DIMS(big, big)), TG_ERROR_SHAPE, "overflows");
  EXPECT_VALUES(tg_sum(VECTOR(TG_F32, 1, 2)), 3);
}

Test(memory, ten_thousand_training_steps_hold_no_more_than_ten) {
  const tg_tensor weight = tg_param("weight", tg_normal(t, TG_F32, TG_DIMS(8, 4), 0, 0.5));
  const tg_tensor head = tg_param("head", tg_normal(t, TG_F32, TG_DIMS(3, 8), 0, 0.5));
  tg_optimizer *adam = tg_adamw(t, tg_adamw_defaults());
  const tg_mark mark = tg_tape_mark(t);
  size_t after_ten = 0;
  for (int step = 1; step <= 10000; step++) {
    const tg_tensor x = tg_label(tg_normal(t, TG_F32, TG_DIMS(16, 4), 0, 1), "batch");
    const tg_tensor logits = tg_linear(tg_tanh(tg_linear(x, weight, TG_NONE)), head, TG_NONE);
    tg_backward(tg_cross_entropy(logits, tg_uniform(t, TG_I64, TG_DIMS(16), 0, 3)));
    tg_step(adam);
    tg_tape_rewind(t, mark);
    if (step == 10) after_ten = tg_tape_peak_memory(t);
  }
  cr_expect_eq(tg_tape_peak_memory(t), after_ten);
  tg_optimizer_free(adam);
}

Test(memory, steps_of_changing_size_stay_near_the_largest) {
  const tg_mark mark = tg_tape_mark(t);
  enum { LARGEST = 100000, TENSORS = 5 };
  for (int step = 0; step < 300; step++) {
    for (int i = 0; i < TENSORS; i++) {
      const int64_t size = (int64_t)tg_item(tg_uniform(t, TG_I64, TG_NO_DIMS, 1, LARGEST));
      tg_zeros(t, TG_F32, TG_DIMS(size), NULL);
    }
    tg_tape_rewind(t, mark);
  }
  cr_expect_lt(tg_tape_peak_memory(t), 2 * sizeof(float) * TENSORS * LARGEST);
}

Test(memory, large_tensors_take_little_more_than_their_size) {
  enum { COUNT = 12, BYTES = 2100 << 10 };
  for (int i = 0; i < COUNT; i++) tg_zeros(t, TG_U8, TG_DIMS(BYTES), NULL);
  cr_expect_lt(tg_tape_memory(t), 1.4 * COUNT * BYTES);
}
