// Sweeps, while a function is traced. They are recorded sweeps whose steps are the operations' fast closures.
#include "engine/elementwise.h"
#include "engine/variable.h"
#include "grad/recorded.h"
#include "grad/replay.h"
#include "ops/reduce/sum.h"
#include "ops/rule/rule.h"
#include "program/tracer.h"

static tg_tensor tensor_for(tracer *t, const operand *written, const tg_dims *shape) {
  return written ? tgi_tensor_for(t, (traced_value){written->buffer}, written->dtype, shape) : invalid(t->tape);
}

static int count_saved(const plan_step *maker) {
  int count = 0;
  for (int i = 0; maker && i < maker->operand_count; i++) count += maker->operands[i].role == AS_SAVED;
  return count;
}

static void add_saved_reads(plan_step *s, const plan_step *maker) {
  for (int i = 0; s && maker && i < maker->operand_count; i++) {
    if (maker->operands[i].role != AS_SAVED) continue;
    s->operands[s->operand_count] = maker->operands[i];
    s->operands[s->operand_count++].writes = false;
  }
}

// What a rule reads for one input's gradient is what it uses when it is recorded.
static unsigned rule_reads(tracer *t, const node *y, int input) {
  const uint64_t key = mixed((uintptr_t)y->op, (uint64_t)input);
  unsigned *reads = tgi_look_up(&t->known, key);
  if (reads) return *reads;
  reads = tgi_plan_take(t->plan, 1, sizeof *reads);
  if (!reads) return 0;
  t->is_muted = true;
  *reads = tgi_rule_reads(t->tape, y, input);
  t->is_muted = false;
  tgi_enter(&t->known, key, reads);
  return *reads;
}

// In y's shape.
static tg_tensor rule_gradient(tracer *t, const node *y, const plan_step *maker, int input, const node *grad) {
  const unsigned reads = count_saved(maker) ? 0 : rule_reads(t, y, input);
  plan_step *s = tgi_new_step(t, RULE_STEP, y, y->input_count + 4);
  const operand *into = tgi_add_written(t, s, y->dtype, numel_of(y), AS_INTO, input);
  if (!tgi_add_read(t, s, grad, AS_GRAD, 0)) return invalid(t->tape);
  s->wanted = input;
  for (int i = 0; i < y->input_count; i++) {
    if (has_bit(reads, i)) tgi_add_broadcast(t, s, y->in[i], i, shape_of(y), y->dtype);
  }
  if (reads & RESULT) tgi_add_read(t, s, y, AS_RESULT, 0);
  add_saved_reads(s, maker);
  tgi_append_step(t, s);
  return tensor_for(t, into, shape_of(y));
}

static void closure_step(tracer *t, const node *y, const plan_step *maker, const node *grad, const bool *wanted,
                         tg_tensor *shares) {
  const unsigned reads = y->op->elementwise ? ALL_INPUTS | RESULT : y->op->reads;
  const bool by_rows = t->feeds_sums && wanted[0] && has_few_rows(y);
  plan_step *s = tgi_new_step(t, by_rows ? ROWS_STEP : CLOSURE_STEP, y, 2 + 2 * y->input_count + count_saved(maker));
  if (!tgi_add_read(t, s, grad, AS_GRAD, 0)) return;
  if (by_rows && tgi_add_read(t, s, y->in[0], AS_VARIABLE, 0)) variable_of(y->in[0])->has_traced_sum = true;
  s->node = tgi_private_node(t, y);
  if (reads & RESULT) tgi_add_read(t, s, y, AS_RESULT, 0);
  add_saved_reads(s, maker);
  for (int i = 0; i < y->input_count; i++) {
    const node *x = y->in[i];
    if (has_bit(reads, i) && !is_absent(x)) tgi_add_read(t, s, x, AS_INPUT, i);
    if (!wanted[i] || by_rows) continue;
    shares[i] = tensor_for(t, tgi_add_written(t, s, real_type(x->dtype), numel_of(x), AS_INTO, i), shape_of(x));
  }
  tgi_append_step(t, s);
}

// Whether y's recorded gradient is made of views and maps, which cost less than a closure, since they can be fused.
static bool records_maps(const node *y) {
  unsigned chosen;
  double divisor;
  const bool keeps_all = y->op->read_window && numel_of(y) >= numel_of(y->in[0]);
  return y->dtype >= TG_F32 && y->op->recorded &&
         (!y->op->forward || keeps_all || y->op->written_window || tgi_is_sum(y, &chosen, &divisor));
}

// Whether a tg_step has overwritten what y read depends on the gradients that the run starts with. An input may be any
// optimiser's parameter.
static bool may_be_stale(const tracer *t, const node *y) {
  for (int i = 0; i < y->input_count; i++) {
    const variable *of = variable_of(y->in[i]);
    if (of && y->index < (of->node->index < t->boundary ? of->stepped_at : t->stepped_at)) return true;
  }
  return false;
}

// As in the fast sweep, gradients are in real_type.
static bool traced_step(tg_tape *tape, const node *y, tg_tensor grad, const bool *wanted, tg_tensor *shares) {
  tracer *t = tracer_of(tape);
  for (int i = 0; i < y->input_count; i++) shares[i] = TG_NONE;
  const traced_value *value = tgi_value_of(t, y);
  const node *upstream = node_of(tape, grad);
  if (!upstream || !check_fresh(tape, y)) return false;
  if (!t->plan->is_for_export && may_be_stale(t, y))
    t->plan->why_called = "it differentiates through a parameter that a tg_step may have overwritten since";
  if (is_block(y->op)) {
    t->replays++;
    tgi_step_by_definition(tape, y, grad, wanted, shares, traced_step);
  } else if (t->plan->is_for_export && !y->op->recorded && y->op->definition) {
    tgi_step_by_definition(tape, y, grad, wanted, shares, traced_step);
  } else if (y->op->user || records_maps(y) || (t->plan->is_for_export && !tgi_follows_rule(t, y))) {
    tgi_recorded_step(tape, y, tg_cast(grad, y->dtype), wanted, shares);
    for (int i = 0; i < y->input_count; i++) {
      if (!is_none(shares[i])) shares[i] = tg_cast(shares[i], real_type(y->in[i]->dtype));
    }
  } else if (tgi_follows_rule(t, y)) {
    const plan_step *maker = t->plan->is_for_export ? NULL : value->maker;
    for (int i = 0; i < y->input_count; i++) {
      if (!wanted[i]) continue;
      const tg_tensor wide = has_bit(y->op->unit_slopes, i) ? grad : rule_gradient(t, y, maker, i, upstream);
      shares[i] = tgi_sum_to(wide, shape_of(y->in[i]));
    }
  } else {
    closure_step(t, y, value->maker, upstream, wanted, shares);
  }
  return !failed(tape);
}

// ---- Hooks ----

static void swept(trace *self, const tg_tensor *results, int count) {
  tracer *t = (tracer *)self;
  t->plan->differentiates = true;
  plan_step *s = t->is_muted ? NULL : tgi_new_step(t, CHECK_STEP, NULL, count);
  for (int i = 0; s && i < count; i++) {
    const node *x = is_none(results[i]) ? NULL : node_of(t->tape, results[i]);
    if (x) x = node_of(t->tape, tg_cast(results[i], real_type(x->dtype)));
    if (x) tgi_add_read(t, s, x, AS_GRAD, 0);
  }
  if (s) tgi_append_step(t, s);
}

static void record_sweep(tracer *t, const route *way, const node *y, tg_tensor seed, node *const *targets, int count,
                         tg_tensor *results) {
  KEEP_MODES(t->tape);
  t->tape->modes.recording = true;  // for the nodes that a block records again
  t->plan->differentiates = true;
  const bool outer_feeds_sums = t->feeds_sums;
  t->feeds_sums = way == &tgi_to_every_variable && !t->sweeps;
  t->sweeps++;
  tgi_sweep_once(t->tape, way, y, tg_cast(seed, real_type(y->dtype)), targets, count, results, traced_step);
  t->sweeps--;
  t->feeds_sums = outer_feeds_sums;
}

static void sweep_to_constants(trace *self, const route *way, const node *y, tg_tensor seed, node *const *targets,
                               int count, tg_tensor *results) {
  record_sweep((tracer *)self, way, y, seed, targets, count, results);
  swept(self, results, count);
}

// The leaves that the loss is recorded from, newest first, in a pool buffer.
static node **find_leaves(tracer *t, const node *loss, int *count) {
  AT_EXIT(tgi_close_table) node_table reached = {0};
  node **leaves = tgi_pool_take(t->tape, loss->index, sizeof(node *));
  *count = 0;
  if (!leaves || !tgi_open_table(t->tape, &reached, loss->index, 1)) return leaves;
  mark_node(&reached, loss->index, true);
  for (uint32_t index = loss->index; index; index = marked_before(&reached, index)) {
    node *n = node_at(t->tape, index);
    if (!n->needs_grad) continue;
    if (!n->op) leaves[(*count)++] = n;
    for (int i = 0; i < n->input_count; i++) mark_node(&reached, n->in[i]->index, true);
  }
  return leaves;
}

static void add_to_followed_sum(trace *self, variable *to, tg_tensor term) {
  const traced_sum before = self->exporting->sum_of(self, to);
  self->exporting->set_sum(self, to, (traced_sum){is_none(before.value) ? term : tg_add(before.value, term)});
}

static void backward(trace *self, const node *loss) {
  tracer *t = (tracer *)self;
  tg_tape *tape = t->tape;
  TEMPORARY_NODES(tape);
  int count;
  SCOPED node **leaves = find_leaves(t, loss, &count);
  SCOPED tg_tensor *results = tgi_pool_take(tape, count, sizeof *results);
  if (failed(tape)) return;
  // The seed counts as unknown, so that nothing is computed from it now.
  const node *one = node_of(tape, tg_full(tape, real_type(loss->dtype), *shape_of(loss), 1));
  const traced_value *seed = one ? tgi_value_of(t, one) : NULL;
  if (!seed) return;
  record_sweep(t, &tgi_to_every_variable, loss,
               tensor_for(t, &(operand){seed->buffer, .dtype = one->dtype}, shape_of(loss)), leaves, count, results);
  plan_step *s = tgi_new_step(t, SUMS_STEP, NULL, 2 * count);
  for (int i = 0; i < count && !failed(tape); i++) {
    if (is_none(results[i]) || !variable_of(leaves[i])) continue;
    variable_of(leaves[i])->has_traced_sum = true;
    const node *found = node_of(tape, results[i]);
    if (self->exporting) {
      add_to_followed_sum(self, variable_of(leaves[i]), results[i]);
    } else if (found && tgi_add_read(t, s, leaves[i], AS_VARIABLE, 0)) {
      tgi_add_read(t, s, found, AS_GRAD, 0);
    }
  }
  if (!self->exporting) tgi_append_step(t, s);
}

void tgi_set_sweep_hooks(trace *hooks) {
  hooks->backward = backward;
  hooks->sweep = sweep_to_constants;
  hooks->swept = swept;
}
