#include "grad/recorded.h"

#include "engine/label.h"
#include "engine/trace.h"
#include "engine/trap.h"
#include "engine/variable.h"
#include "engine/walk.h"
#include "ops/core/run.h"

// Definitions nest only a few deep.
void tgi_step_by_definition(tg_tape *tape, const node *y, tg_tensor grad, const bool *wanted, tg_tensor *results,
                            tensor_step inner_step) {
  const int count = y->input_count;
  const uint32_t boundary = tape->count;
  SCOPED tg_tensor *in = tgi_pool_take(tape, count, sizeof *in);
  SCOPED node **targets = tgi_pool_take(tape, count, sizeof(node *));
  for (int i = 0; i < count && !failed(tape); i++) {
    // With an alias each, inputs that are one tensor still get separate gradients.
    in[i] = wanted[i] ? tgi_alias(input_of(tape, y, i)) : input_of(tape, y, i);
    targets[i] = wanted[i] ? node_of(tape, in[i]) : node_at(tape, 0);
  }
  const node *plain = failed(tape) ? NULL : node_of(tape, y->op->definition(tape, y, in));
  AT_EXIT(close_route) route way = {0};
  if (!plain || !tgi_plan_route(tape, &way, plain, targets, count, boundary)) return;
  if (tape->modes.trace) {
    tgi_sweep_once(tape, &way, plain, grad, targets, count, results, inner_step);
  } else {
    tgi_recorded_sweep(tape, &way, plain, grad, &(seed_origin){y, .all_count = true}, targets, count, results);
  }
}

bool tgi_recorded_step(tg_tape *tape, const node *y, tg_tensor grad, const bool *wanted, tg_tensor *results) {
  for (int i = 0; i < y->input_count; i++) results[i] = TG_NONE;
  if (failed(tape) || !check_fresh(tape, y)) return false;
  KEEP_MODES(tape);
  tape->modes.trapping = false;  // a slope may be infinite on the way to a finite gradient
  if (y->op->recorded) {
    for (int i = 0; i < y->input_count; i++) {
      if (wanted[i]) results[i] = y->op->recorded(tape, y, i, grad);
    }
  } else if (y->op->definition) {
    tgi_step_by_definition(tape, y, grad, wanted, results, tgi_recorded_step);
  } else {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "%s cannot be differentiated again", tgi_describe(tape, y).text);
  }
  return !failed(tape);
}

static bool are_finite(tg_tape *tape, const tg_tensor *tensors, int count) {
  TEMPORARY_NODES(tape);
  for (int i = 0; i < count; i++) {
    if (is_none(tensors[i])) continue;
    const node *x = node_of(tape, tg_cast(tensors[i], real_type(tg_dtype_of(tensors[i]))));
    if (x && !tgi_all_finite(tape, x->dtype, data_of(x), numel_of(x))) return false;
  }
  return true;
}

typedef struct {
  tg_tensor sum;          // dL/d node so far, or TG_NONE
  uint32_t first_picker;  // of the nodes that pick a part of it, whose shares are still to be added; or 0
  uint32_t next_picker;   // if it is such a node itself
} recorded_adjoint;

typedef struct {
  tg_tape *tape;
  dependence *needs;
  tensor_step step;
  node_table adjoints;
} recorded_sweep;

static recorded_adjoint *reach_recorded(const recorded_sweep *s, uint32_t index) {
  mark_node(&s->adjoints, index, true);
  return (recorded_adjoint *)s->adjoints.entries + index;
}

static void add_share(const recorded_sweep *s, const node *x, tg_tensor share) {
  tg_tensor *sum = &reach_recorded(s, x->index)->sum;
  *sum = is_none(*sum) ? share : tg_add(*sum, share);
}

// Each share of a picker would be as large as x. So they wait, and those of one kind are then recorded together.
static void add_pickers(const recorded_sweep *s, const node *x) {
  tg_tape *tape = s->tape;
  uint32_t *first = &reach_recorded(s, x->index)->first_picker;
  int most = 0;
  for (uint32_t index = *first; index; index = reach_recorded(s, index)->next_picker) most++;
  SCOPED const node **pickers = most ? tgi_pool_take(tape, most, sizeof(node *)) : NULL;
  SCOPED tg_tensor *grads = most ? tgi_pool_take(tape, most, sizeof *grads) : NULL;
  while (*first && pickers && grads && !failed(tape)) {
    const operation *kind = node_at(tape, *first)->op;
    int count = 0;
    for (uint32_t *link = first; *link;) {
      recorded_adjoint *picker = reach_recorded(s, *link);
      if (node_at(tape, *link)->op->recorded_together != kind->recorded_together) {
        link = &picker->next_picker;
        continue;
      }
      pickers[count] = node_at(tape, *link);
      grads[count++] = picker->sum;
      *link = picker->next_picker;
    }
    add_share(s, x,
              count == 1 ? kind->recorded(tape, pickers[0], 0, grads[0])
                         : kind->recorded_together(tape, pickers, grads, count));
  }
}

static void take_step(const recorded_sweep *s, const node *y, tg_tensor grad) {
  tg_tape *tape = s->tape;
  const bool has_closure =  // which adds just its part
      s->step != tgi_recorded_step && !tape->modes.trace->exporting && !y->op->read_window;
  if (y->op->recorded_together && !has_closure && check_fresh(tape, y)) {
    recorded_adjoint *whole = reach_recorded(s, y->in[0]->index);
    reach_recorded(s, y->index)->next_picker = whole->first_picker;
    whole->first_picker = y->index;
    return;
  }
  SCOPED bool *wanted = tgi_pool_take(tape, y->input_count, sizeof *wanted);
  SCOPED tg_tensor *shares = tgi_pool_take(tape, y->input_count, sizeof *shares);
  for (int i = 0; wanted && i < y->input_count; i++) wanted[i] = is_wanted(s->needs->way, y->in[i]);
  if (!wanted || !shares || !s->step(tape, y, grad, wanted, shares)) return;
  if (s->needs->care != CARE_NONE && !are_finite(tape, shares, y->input_count)) {
    tgi_mend_step(s->needs, tgi_recorded_step, y, grad, wanted, shares);
  }
  for (int i = 0; i < y->input_count && !failed(tape); i++) {
    if (is_none(shares[i])) continue;
    if (tape->modes.trapping && !tape->modes.trace) {
      tgi_trap_gradient(tape, y, i, array_of(node_at(tape, grad.index)), array_of(node_at(tape, shares[i].index)));
    }
    add_share(s, y->in[i], shares[i]);
  }
}

static void close_sweep(recorded_sweep *s) { tgi_close_table(&s->adjoints); }

static void run(dependence *needs, tensor_step step, tg_tensor seed, node *const *targets, int count,
                tg_tensor *results) {
  tg_tape *tape = needs->tape;
  AT_EXIT(close_sweep) recorded_sweep s = {tape, needs, step};
  if (!tgi_open_table(tape, &s.adjoints, needs->root->index, sizeof(recorded_adjoint))) return;
  add_share(&s, needs->root, seed);
  for (uint32_t index = needs->root->index; index && !failed(tape); index = marked_before(&s.adjoints, index)) {
    const node *n = node_at(tape, index);
    add_pickers(&s, n);
    if (passes_on(needs->way, n)) take_step(&s, n, reach_recorded(&s, index)->sum);
  }
  for (int i = 0; i < count; i++) {
    results[i] = marks_of(&s.adjoints, targets[i]->index) ? reach_recorded(&s, targets[i]->index)->sum : TG_NONE;
  }
}

void tgi_sweep_once(tg_tape *tape, const route *way, const node *y, tg_tensor seed, node *const *targets, int count,
                    tg_tensor *results, tensor_step step) {
  for (int i = 0; i < count; i++) results[i] = TG_NONE;
  if (!failed(tape)) run(&(dependence){tape, way, y}, step, seed, targets, count, results);
}

bool tgi_recorded_sweep(tg_tape *tape, const route *way, const node *y, tg_tensor seed, const seed_origin *origin,
                        node *const *targets, int count, tg_tensor *results) {
  const node *given = node_of(tape, seed);
  if (!given) return false;
  if (tape->modes.trace) {
    tgi_sweep_once(tape, way, y, seed, targets, count, results, tgi_recorded_step);
    tape->modes.trace->swept(tape->modes.trace, results, count);
    return !failed(tape);
  }
  AT_EXIT(tgi_close_dependence) dependence d = tgi_new_dependence(tape, way, y, data_of(given), given->dtype, origin);
  KEEP_MODES(tape);
  tape->modes.dependence = &d;
  if (tape->modes.trapping) d.care = CARE_FOR_STEADY;
  for (const uint32_t start = tape->count;; tgi_truncate(tape, start)) {
    run(&d, tgi_recorded_step, seed, targets, count, results);
    if (failed(tape) || d.outer || are_finite(tape, results, count) || !tgi_take_more_care(&d)) return !failed(tape);
  }
}
