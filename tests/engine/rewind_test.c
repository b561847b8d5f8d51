// Carrying tensors across a rewind.
#include "tests/support/expect.h"

TAPE_SUITE(rewind_keeping);

Test(rewind_keeping, a_loop_carries_its_state_in_bounded_memory) {
  const tg_tensor rate = tg_scalar_variable(t, 0.5);
  const tg_mark mark = tg_tape_mark(t);
  tg_tensor state[] = {tg_zeros(t, TG_F64, TG_DIMS(1000), NULL), tg_full(t, TG_I64, TG_NO_DIMS, 0)};
  size_t memory = 0;
  for (int step = 0; step < 200; step++) {
    state[0] = tg_add_scalar(tg_mul(state[0], rate), 1);
    state[1] = tg_add(state[1], tg_full(t, TG_I64, TG_NO_DIMS, 1));
    tg_zero_grad(t);
    tg_backward(tg_mean(state[0]));
    tg_tape_rewind_keeping(t, mark, state, 2);
    if (step == 3) memory = tg_tape_memory(t);
  }
  cr_expect_eq(tg_tape_memory(t), memory);
  cr_expect_eq(node_count(), mark.index + 3);
  EXPECT_VALUES(tg_min(state[0]), 2);
  EXPECT_VALUES(state[1], 200);
  EXPECT_CLOSE(tg_grad(rate), 1e-15, 2);  // the state before the last step; through all steps it would be 4
}

Test(rewind_keeping, values_types_and_shapes_stay_in_any_order) {
  const tg_tensor before = VECTOR(TG_F32, 7, 8);
  const tg_mark mark = tg_tape_mark(t);
  const tg_tensor table = TENSOR(TG_BF16, TG_DIMS(2, 2), 1, 2, 3, 4), row = tg_select(table, 0, 1);
  const tg_tensor empty = tg_zeros(t, TG_U8, TG_DIMS(0, 3), NULL), number = tg_neg(tg_scalar_variable(t, 5));
  tg_tensor kept[] = {number, TG_NONE, row, empty, table, before, row};
  tg_tape_rewind_keeping(t, mark, kept, 7);
  EXPECT_VALUES(kept[0], -5);
  cr_expect_null(kept[1].tape);
  EXPECT_VALUES(kept[2], 3, 4);
  EXPECT_SHAPE(kept[3], TG_DIMS(0, 3));
  EXPECT_SAME(kept[4], TENSOR(TG_BF16, TG_DIMS(2, 2), 1, 2, 3, 4), 0);
  EXPECT_VALUES(kept[5], 7, 8);
  EXPECT_VALUES(kept[6], 3, 4);
  EXPECT_VALUES(before, 7, 8);
  cr_expect(tg_dtype_of(kept[2]) == TG_BF16 && tg_dtype_of(kept[3]) == TG_U8);
  EXPECT_ERROR(tg_backward(kept[0]), TG_ERROR_ARGUMENT, "constant");
}

Test(rewind_keeping, a_kept_tensor_does_not_follow_its_variable) {
  const tg_tensor x = tg_variable_from(VECTOR(TG_F32, 1, 2));
  const tg_mark mark = tg_tape_mark(t);
  tg_tensor view = tg_reshape(x, TG_DIMS(2, 1));
  tg_tape_rewind_keeping(t, mark, &view, 1);
  tg_assign(x, VECTOR(TG_F32, 3, 4));
  EXPECT_VALUES(view, 1, 2);
}

Test(rewind_keeping, is_what_the_error_for_a_stale_tensor_advises) {
  const tg_mark mark = tg_tape_mark(t);
  const tg_tensor old = tg_full(t, TG_F32, TG_DIMS(2), 3);
  tg_tensor kept = old;
  tg_tape_rewind_keeping(t, mark, &kept, 1);
  cr_assert_eq(kept.index, old.index);
  EXPECT_ERROR(tg_neg(old), TG_ERROR_STALE, "tg_tape_rewind_keeping");
  tg_tape_rewind(t, mark);
  EXPECT_ERROR(tg_neg(kept), TG_ERROR_STALE, "tg_tape_rewind_keeping");
}

Test(rewind_keeping, a_bad_argument_rewinds_nothing) {
  const tg_mark mark = tg_tape_mark(t);
  const tg_tensor stale = VECTOR(TG_F32, 0);
  tg_tape_rewind(t, mark);
  tg_tensor list[] = {VECTOR(TG_F32, 1), stale};
  const tg_tensor other = VECTOR(TG_F32, 2);
  EXPECT_ERROR(tg_tape_rewind_keeping(t, mark, list, 2), TG_ERROR_STALE, "rewind_keeping: tensor");
  EXPECT_ERROR(tg_tape_rewind_keeping(t, mark, NULL, 1), TG_ERROR_ARGUMENT, "list of 1");
  EXPECT_ERROR(tg_tape_rewind_keeping(t, mark, list, -1), TG_ERROR_ARGUMENT, "list of -1");
  EXPECT_ERROR(tg_tape_rewind_keeping(t, (tg_mark){0}, list, 1), TG_ERROR_STALE, "mark");
  EXPECT_VALUES(tg_add(list[0], other), 3);
  tg_tape_rewind_keeping(NULL, mark, list, 1);
  tg_tape_rewind_keeping(t, mark, NULL, 0);
  cr_expect_eq(node_count(), mark.index + 1);
}

Test(rewind_keeping, works_on_a_tape_that_has_failed) {
  const tg_mark mark = tg_tape_mark(t);
  tg_tensor state[] = {VECTOR(TG_F32, 1, 2), tg_add(VECTOR(TG_F32, 1, 2), VECTOR(TG_F32, 1, 2, 3))};
  tg_tape_rewind_keeping(t, mark, state, 2);
  EXPECT_ERROR(0, TG_ERROR_SHAPE, "add: ");
  EXPECT_VALUES(state[0], 1, 2);
  EXPECT_ERROR(tg_neg(state[1]), TG_ERROR_ARGUMENT, "a call that failed");
}

// Keeping a tensor twice, or one from before the mark, takes more room than the rewind frees.
Test(rewind_keeping, at_the_memory_limit_nothing_is_lost) {
  enum { COUNT = 50000 };
  int refused = 0, kept = 0;
  for (size_t spare = 0; spare < 4000000; spare += 150001) {
    tg_tape *tape = tg_tape_new();
    tg_tape_on_error(tape, NULL, NULL);
    const tg_tensor before = tg_full(tape, TG_F32, TG_DIMS(COUNT), 1);
    const tg_mark mark = tg_tape_mark(tape);
    const tg_tensor after = tg_full(tape, TG_F32, TG_DIMS(COUNT), 2);
    tg_tensor list[] = {before, before, after, after};
    tg_tape_set_memory_limit(tape, tg_tape_memory(tape) + spare);
    tg_tape_rewind_keeping(tape, mark, list, 4);
    ++*(tg_tape_status(tape) == TG_ERROR_MEMORY ? &refused : &kept);
    tg_tape_clear_error(tape);
    tg_tape_set_memory_limit(tape, 0);
    for (int i = 0; i < 4; i++)
      cr_expect_eq(tg_item(tg_mean(list[i])), 1 + (i > 1), "%zu spare: %s", spare, tg_tape_error(tape));
    tg_tape_free(tape);
  }
  cr_expect(refused && kept);
}
