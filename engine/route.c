// Finds the nodes that lie between a result and the tensors whose gradients are wanted.
#include "engine/sweep.h"

bool tgi_leads_on(const route *way, const node *y) {
  if (!y->needs_grad || y->index < way->first_run) return false;
  for (int i = 0; i < y->input_count; i++) {
    if (role_of(way, y->in[i])) return true;
  }
  return false;
}

bool tgi_plan_route(tg_tape *tape, route *way, const node *y, node *const *targets, int count, uint32_t boundary) {
  *way = (route){.first = 1, .last = y->index, .first_run = boundary};
  if (!targets) return true;
  way->first = y->index;
  for (int i = 0; i < count; i++) {
    if (targets[i]->index < way->first && !is_absent(targets[i])) way->first = targets[i]->index;
  }
  way->roles = tgi_pool_take_zeroed(tape, way->last - way->first + 1, sizeof *way->roles);
  if (!way->roles) return false;
  for (int i = 0; i < count; i++) {
    const uint32_t index = targets[i]->index;
    if (index >= way->first && index <= way->last) way->roles[index - way->first] = ROLE_TARGET;
  }
  for (uint32_t index = boundary > way->first ? boundary : way->first; index <= way->last; index++) {
    uint8_t *role = &way->roles[index - way->first];
    if (!*role && tgi_leads_on(way, node_at(tape, index))) *role = ROLE_ON_THE_WAY;
  }
  return true;
}

void tgi_free_route(tg_tape *tape, route *way) {
  tgi_pool_give(tape, way->roles);
  way->roles = NULL;
}
