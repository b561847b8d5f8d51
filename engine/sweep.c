#include "engine/sweep.h"

#include "engine/step.h"
#include "engine/variable.h"

bool tgi_run_sweep(sweep *s, const node *y, const void *seed) {
  tg_tape *tape = s->tape;
  if (!is_wanted(s->way, y)) return !failed(tape);
  s->targets = tgi_pool_take(tape, y->index, sizeof *s->targets);
  if (!s->targets || !tgi_open_table(tape, &s->adjoints, y->index, sizeof(adjoint))) return false;
  tgi_start_adjoint(s, y, seed);

  // Inputs come before their results, so by the time the loop gets to a node, its adjoint is complete.
  const route way = *s->way;  // copies, which no closure can change
  const node_table adjoints = s->adjoints;
  for (uint32_t index = y->index; index && !failed(tape); index = marked_before(&adjoints, index)) {
    const node *n = node_at(tape, index);
    if (is_target(&way, n)) s->targets[s->target_count++] = index;
    if (passes_on(&way, n) && check_fresh(tape, n)) step(s, &way, &adjoints, n);
  }
  s->is_finished = !failed(tape);
  return s->is_finished;
}

void tgi_close_sweep(sweep *s) {
  if (s->is_finished) {
    for (uint32_t i = 0; i < s->target_count; i++) drop_adjoint(s, node_at(s->tape, s->targets[i]));
  } else if (s->adjoints.count) {
    for (uint32_t i = s->adjoints.count - 1; i; i = marked_before(&s->adjoints, i))
      drop_adjoint(s, node_at(s->tape, i));
  }
  if (s->rows) tgi_free_row_sums(s->tape, *s->rows);
  if (s->rows) *s->rows = NULL;
  tgi_pool_give(s->tape, s->targets);
  tgi_close_table(&s->adjoints);
  *s = (sweep){s->tape, s->way, s->observer, s->rows};
}
