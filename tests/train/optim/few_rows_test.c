// A gradient that touches few rows of a large table stays that small, and gives what the whole one would.
#include "tests/support/expect.h"
#include "tests/support/scratch_file.h"

TAPE_SUITE(few_rows);

enum { ROWS = 4000, WIDTH = 12 };

// A reshape in between keeps the gradient whole.
static void add_gradient(tg_tensor table, bool is_whole, int step, bool also_dense) {
  const tg_tensor from = is_whole ? tg_reshape(table, tg_shape(table)) : table;
  const tg_tensor first = tg_embedding(TENSOR(TG_I64, TG_DIMS(2, 2), 7, 3999, 7, step), from);
  const tg_tensor second = tg_index_select(from, 0, VECTOR(TG_I32, 0, 7));
  const tg_tensor loss = tg_sum(tg_sin(tg_mul(first, second)));
  tg_backward(also_dense ? tg_add(loss, tg_mean(tg_square(table))) : loss);
}

static tg_optimizer *optimizer_of_kind(int kind, const tg_tensor *table) {
  if (kind < 3) return tg_sgd(t, (tg_sgd_options){0.1, kind == 1 ? 0.9 : 0, kind == 2 ? 0.1 : 0, false, table, 1});
  return kind == 3 ? tg_adamw(t, (tg_adamw_options){0.1, 0.9, 0.99, 1e-8, 0, table, 1})
                   : tg_rmsprop(t, (tg_rmsprop_options){0.1, 0.9, 1e-8, .params = table, .param_count = 1});
}

Test(few_rows, every_optimiser_takes_the_same_steps) {
  for (int kind = 0; kind < 5; kind++) {
    const tg_tensor initial = tg_normal(t, kind == 4 ? TG_F64 : TG_F32, TG_DIMS(ROWS, WIDTH), 0, 1);
    const tg_tensor tables[] = {tg_variable_from(initial), tg_variable_from(initial)};
    for (int side = 0; side < 2; side++) {
      tg_optimizer *optimizer = optimizer_of_kind(kind, &tables[side]);
      for (int step = 0; step < 5; step++) {
        add_gradient(tables[side], side, step, step == 1);
        add_gradient(tables[side], side, step + 5, step == 2);
        cr_expect(tg_has_grad(tables[side]));
        if (step == 3) tg_clip_grad_norm(optimizer, 0.5);
        tg_step(optimizer);
        cr_expect(!tg_has_grad(tables[side]));
      }
      tg_optimizer_free(optimizer);
      add_gradient(tables[side], side, 9, false);
    }
    EXPECT_SAME(tables[0], tables[1], 1e-6);
    EXPECT_SAME(tg_grad(tables[0]), tg_grad(tables[1]), 1e-5);
  }
}

Test(few_rows, plain_descent_needs_no_room_for_the_table) {
  const tg_tensor table = tg_variable(t, TG_F32, TG_DIMS(100 * ROWS, WIDTH), NULL);
  tg_optimizer *optimizer = optimizer_of_kind(0, &table);
  const size_t before = tg_tape_peak_memory(t);
  tg_backward(tg_sum(tg_embedding(VECTOR(TG_I64, 5, 9, 5), table)));
  tg_step(optimizer);
  cr_expect_lt(tg_tape_peak_memory(t) - before, before / 4);
  EXPECT_CLOSE(tg_slice(tg_select(table, 1, 0), 0, 4, 10, 1), 1e-7, 0, -0.2, 0, 0, 0, -0.1);
  tg_optimizer_free(optimizer);
}

Test(few_rows, a_row_that_is_not_finite_stops_the_step) {
  const tg_tensor table = tg_param("table", tg_zeros(t, TG_F32, TG_DIMS(ROWS, WIDTH), NULL));
  tg_optimizer *optimizer = optimizer_of_kind(0, &table);
  tg_backward(tg_sum(tg_sqrt(tg_embedding(VECTOR(TG_I64, 17), table))));
  EXPECT_ERROR(tg_step(optimizer), TG_ERROR_NOT_FINITE, "is inf at [17, 0]");
  tg_optimizer_free(optimizer);
}

Test(few_rows, a_checkpoint_keeps_them_and_a_long_sum_stays_bounded) {
  const tg_tensor table = tg_param("table", tg_zeros(t, TG_F32, TG_DIMS(64, 2), NULL)), row = VECTOR(TG_I64, 3);
  const tg_mark mark = tg_tape_mark(t);
  size_t memory = 0;
  for (int i = 0; i < 2000; i++) {
    tg_backward(tg_sum(tg_embedding(row, table)));
    tg_tape_rewind(t, mark);
    if (i == 1) tg_save_training(t, NULL, 0, scratch_path("run"));
    if (i == 1) tg_zero_grad(t);
    if (i == 100) memory = tg_tape_memory(t);
  }
  cr_expect_eq(tg_tape_memory(t), memory);
  EXPECT_VALUES(tg_select(tg_grad(table), 0, 3), 1998, 1998);
  tg_load_training(t, NULL, 0, scratch_path("run"));
  EXPECT_VALUES(tg_select(tg_grad(table), 0, 3), 2, 2);
}
