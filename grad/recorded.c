#include "grad/recorded.h"

#include "engine/label.h"
#include "engine/trap.h"
#include "engine/variable.h"
#include "ops/core/run.h"

// Records a fused operation again from simpler ones, and sweeps those. Definitions nest only a few deep.
static void step_by_definition(tg_tape *tape, const node *y, tg_tensor grad, const bool *wanted, tg_tensor *results) {
  const int count = y->input_count;
  const uint32_t boundary = tape->count;
  tg_tensor *in = tgi_pool_take(tape, count, sizeof *in);
  node **targets = tgi_pool_take(tape, count, sizeof(node *));
  for (int i = 0; i < count && !failed(tape); i++) {
    // With an alias each, inputs that are one tensor still get separate gradients.
    in[i] = wanted[i] ? tgi_alias(input_of(tape, y, i)) : input_of(tape, y, i);
    targets[i] = wanted[i] ? node_of(tape, in[i]) : node_at(tape, 0);
  }
  const node *plain = failed(tape) ? NULL : node_of(tape, y->op->definition(tape, y, in));
  if (plain) tgi_recorded_sweep(tape, plain, grad, targets, count, boundary, results);
  tgi_pool_give(tape, targets);
  tgi_pool_give(tape, in);
}

bool tgi_recorded_step(tg_tape *tape, const node *y, tg_tensor grad, const bool *wanted, tg_tensor *results) {
  for (int i = 0; i < y->input_count; i++) results[i] = TG_NONE;
  if (failed(tape) || !tgi_check_fresh(tape, y)) return false;
  // A slope may be infinite on the way to a finite gradient, so only the gradients are trapped.
  const bool trapping = tape->trapping;
  tape->trapping = false;
  if (y->op->recorded) {
    for (int i = 0; i < y->input_count; i++) {
      if (wanted[i]) results[i] = y->op->recorded(tape, y, i, grad);
    }
  } else if (y->op->definition) {
    step_by_definition(tape, y, grad, wanted, results);
  } else {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "%s cannot be differentiated again", tgi_describe(tape, y).text);
  }
  tape->trapping = trapping;
  for (int i = 0; trapping && i < y->input_count; i++) {
    const node *upstream = node_of(tape, grad), *passed = is_none(results[i]) ? NULL : node_of(tape, results[i]);
    if (upstream && passed) tgi_trap_gradient(tape, y, i, array_of(upstream), array_of(passed));
  }
  return !failed(tape);
}

// adjoints[i] is dL/d node (way->first + i), or TG_NONE if nothing has reached it.
static void step(tg_tape *tape, const route *way, const node *y, tg_tensor *adjoints) {
  bool *wanted = tgi_pool_take(tape, y->input_count, sizeof *wanted);
  tg_tensor *passed = tgi_pool_take(tape, y->input_count, sizeof *passed);
  for (int i = 0; wanted && i < y->input_count; i++) wanted[i] = role_of(way, y->in[i]) != ROLE_NONE;
  if (wanted && passed && tgi_recorded_step(tape, y, adjoints[y->index - way->first], wanted, passed)) {
    for (int i = 0; i < y->input_count; i++) {
      if (is_none(passed[i])) continue;
      tg_tensor *sum = &adjoints[y->in[i]->index - way->first];
      *sum = is_none(*sum) ? passed[i] : tg_add(*sum, passed[i]);
    }
  }
  tgi_pool_give(tape, passed);
  tgi_pool_give(tape, wanted);
}

bool tgi_recorded_sweep(tg_tape *tape, const node *y, tg_tensor seed, node *const *targets, int count,
                        uint32_t boundary, tg_tensor *results) {
  route way;
  if (!tgi_plan_route(tape, &way, y, targets, count, boundary)) return false;
  tg_tensor *adjoints = tgi_pool_take_zeroed(tape, way.last - way.first + 1, sizeof *adjoints);
  if (adjoints) adjoints[way.last - way.first] = seed;
  for (uint32_t index = way.last; adjoints && index >= way.first && !failed(tape); index--) {
    const node *n = node_at(tape, index);
    if (!is_none(adjoints[index - way.first]) && tgi_leads_on(&way, n)) step(tape, &way, n, adjoints);
  }
  for (int i = 0; adjoints && i < count; i++) {
    results[i] = role_of(&way, targets[i]) ? adjoints[targets[i]->index - way.first] : TG_NONE;
  }
  tgi_pool_give(tape, adjoints);
  tgi_free_route(tape, &way);
  return !failed(tape);
}
