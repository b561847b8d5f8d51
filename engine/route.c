#include "engine/route.h"

#include "engine/label.h"

const route tgi_to_every_variable;

static bool has_wanted_input(const route *way, const node *y) {
  for (int i = 0; i < y->input_count; i++) {
    if (is_wanted(way, y->in[i])) return true;
  }
  return false;
}

bool tgi_plan_route(tg_tape *tape, route *way, const node *y, node *const *targets, int count, uint32_t boundary) {
  *way = (route){0};
  if (!tgi_open_table(tape, &way->marks, y->index, sizeof(uint32_t))) return false;
  const node_table *marks = &way->marks;
  uint32_t first_target = y->index;
  for (int i = 0; i < count; i++) {
    if (is_absent(targets[i]) || targets[i]->index > y->index) continue;
    mark_node(marks, targets[i]->index, ROUTE_TARGET);
    if (targets[i]->index < first_target) first_target = targets[i]->index;
  }

  // Down from y through all that it depends on, leaving in each entry the index of the node before.
  uint32_t *came_from = marks->entries, last = 0;
  mark_node(marks, y->index, ROUTE_SEEN);
  for (uint32_t index = y->index; index > first_target && index >= boundary; index = marked_before(marks, index)) {
    const node *n = node_at(tape, index);
    if (!(marks_of(marks, index) & ROUTE_SEEN) || !is_differentiable(n)) continue;
    for (int i = 0; i < n->input_count; i++) mark_node(marks, n->in[i]->index, ROUTE_SEEN);
    came_from[index] = last;
    last = index;
  }

  // And up again, keeping what depends on a target.
  for (uint32_t index = last; index; index = came_from[index]) {
    const node *n = node_at(tape, index);
    if (!has_wanted_input(way, n)) continue;
    if (n->needs_grad) mark_node(marks, index, ROUTE_PASSES_ON);
    if (!n->needs_grad && !way->unrecorded) way->unrecorded = n;
  }
  return true;
}

bool tgi_check_recorded(tg_tape *tape, const route *way) {
  if (!way->unrecorded) return true;
  tgi_fail(tape, TG_ERROR_ARGUMENT,
           "the result depends on %s, which was computed from the variable while recording was off; compute it with "
           "recording on, or make it a constant with tg_detach",
           tgi_describe(tape, way->unrecorded).text);
  return false;
}
