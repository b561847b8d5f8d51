// The cost of a sweep follows what the loss depends on, and that of a name does not grow with their number.
// What must not be visited is taken away for the time being, so a visit crashes.
#include "engine/sweep.h"
#include "engine/variable.h"
#include "tests/support/both_sweeps.h"

TAPE_SUITE(growth);

enum { UNRELATED = 100000 };

static void record_unrelated(tg_tensor from) {
  for (int i = 0; i < UNRELATED; i++) tg_neg(from);
}

Test(growth, no_sweep_visits_the_nodes_that_the_loss_does_not_depend_on) {
  const tg_tensor x = VARIABLE(TG_F64, 0, 4), one = VECTOR(TG_F64, 0, 1);
  record_unrelated(tg_scalar_variable(t, 1));
  const tg_tensor root = tg_sqrt(x);
  record_unrelated(tg_sum(root));
  const tg_tensor loss = tg_select(root, 0, 1);  // its sweeps are mended too

  const uint32_t chunk_count = loss.index / CHUNK_NODES - 1;
  node **chunks = memcpy(malloc(chunk_count * sizeof(node *)), t->chunks, chunk_count * sizeof(node *));
  for (uint32_t i = 1; i < chunk_count; i++) t->chunks[i] = i == root.index / CHUNK_NODES ? chunks[i] : NULL;
  const tg_mark mark = tg_tape_mark(t);
  tg_backward(loss);
  EXPECT_VALUES(tg_grad(x), 0, 0.25);
  EXPECT_GRADIENT(loss, TG_NONE, x, 0, 0, 0.25);
  EXPECT_VALUES(tg_jvp(loss, &x, &one, 1), 0.25);
  EXPECT_VALUES(tg_hessian(loss, x), 0, 0, 0, -1.0 / 32);
  tg_tape_rewind(t, mark);
  memcpy(t->chunks, chunks, chunk_count * sizeof(node *));
  free(chunks);
}

static int pages_cleared(const node_table *table) {
  int count = 0;
  for (uint32_t page = 0; page * PAGE_NODES < table->count; page++) count += table->is_page_ready[page];
  return count;
}

Test(growth, a_sweep_clears_only_the_pages_that_it_uses) {
  const tg_tensor x = tg_scalar_variable(t, 3);
  record_unrelated(x);
  const node *y = node_of(t, tg_square(x));
  node *target = node_of(t, x);
  route way;
  sweep s = {t, &way};
  cr_assert(tgi_plan_route(t, &way, y, &target, 1, 0) && tgi_run_sweep(&s, y, &(double){1}));
  cr_expect_eq(*(double *)adjoint_of(&s, target), 6);
  cr_expect_eq(pages_cleared(&way.marks), 2);
  cr_expect_eq(pages_cleared(&s.adjoints), 2);
  tgi_close_sweep(&s);
  close_route(&way);
}

Test(growth, a_name_is_compared_with_few_others) {
  enum { NAMES = 20000 };
  const tg_mark mark = tg_tape_mark(t);
  const tg_tensor value = VECTOR(TG_F32, 1, 2);
  char name[32];
  for (int i = 0; i < NAMES; i++) {
    snprintf(name, sizeof name, "layers.%d.weight", i);
    tg_param(name, value);
  }
  int comparisons = 0;
  for (const variable *each = t->variables; each; each = each->older) {
    for (const name_entry *entry = (const name_entry *)each->name - 1; entry; entry = entry->next) comparisons++;
  }
  cr_expect(comparisons >= NAMES && comparisons < 2 * NAMES, "%d", comparisons);

  variable *all = t->variables;
  t->variables = NULL;
  cr_expect_str_eq(tg_param_name(tg_find_param(t, "layers.77.weight")), "layers.77.weight");
  EXPECT_ERROR(tg_param("layers.78.weight", value), TG_ERROR_ARGUMENT, "layers.78.weight");
  t->variables = all;
  tg_tape_rewind(t, mark);
  EXPECT_VALUES(tg_param("layers.78.weight", VECTOR(TG_F32, 5)), 5);
}
