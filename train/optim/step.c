// One step of any optimiser: check every gradient, and only then change anything.
#include "engine/dtype.h"
#include "engine/parallel.h"
#include "train/optim/optimizer.h"

typedef struct {
  tg_optimizer *optimizer;
  gradient_task task;
  const void *argument;
} gradient_pass;

static void run_tile(void *context, int64_t index, int thread) {
  (void)thread;
  const gradient_pass *pass = context;
  parameter_tile *tile = &pass->optimizer->tiles[index];
  const variable *of = tile->param->variable;
  const tg_dtype dtype = real_type(of->node->dtype);
  if (of->grad) pass->task(pass->optimizer, tile, element_at(of->grad, dtype, tile->first), dtype, pass->argument);
}

void tgi_each_gradient_tile(tg_optimizer *optimizer, double nanoseconds_an_element, gradient_task task,
                            const void *argument) {
  int64_t elements = 0;
  for (const optimized *param = optimizer->params; param < optimizer->params + optimizer->param_count; param++)
    elements += param->variable->grad ? numel_of(param->variable->node) : 0;
  if (!elements) return;
  const int threads = tgi_threads_for(optimizer->tile_count, nanoseconds_an_element * (double)elements);
  tgi_parallel(threads, optimizer->tile_count, run_tile, &(gradient_pass){optimizer, task, argument});
}

update_call tgi_update_call(const tg_optimizer *optimizer, const optimized *param, int64_t first, int64_t count) {
  const node *n = param->variable->node;
  const tg_dtype dtype = real_type(n->dtype);
  update_call k = {.value = element_at(param->master ? param->master : data_of(n), dtype, first),
                   .grad = element_at(param->variable->grad, dtype, first),
                   .count = count,
                   .rate = optimizer->learning_rate,
                   .factors = param->factors};
  for (int i = 0; i < MAX_MOMENTS; i++) k.moments[i] = element_at(param->moments[i], dtype, first);
  return k;
}

static void update_tile(const tg_optimizer *optimizer, parameter_tile *tile, void *grad, tg_dtype dtype,
                        const void *unused) {
  (void)grad, (void)unused;
  const optimized *param = tile->param;
  const node *n = param->variable->node;
  const update_call k = tgi_update_call(optimizer, param, tile->first, tile->count);
  optimizer->rule->update(optimizer->tape, dtype, &optimizer->settings, &k);
  if (param->master) tgi_convert(element_at(data_of(n), n->dtype, tile->first), n->dtype, k.value, dtype, tile->count);
}

static void prepare_factors(tg_optimizer *optimizer) {
  const optimized *previous = NULL;
  for (optimized *param = optimizer->params; param < optimizer->params + optimizer->param_count; param++) {
    if (!param->variable->grad) continue;
    if (previous && previous->steps == param->steps) {
      param->factors[0] = previous->factors[0];
      param->factors[1] = previous->factors[1];
    } else {
      optimizer->rule->prepare(&optimizer->settings, param->steps + 1, param->factors);
    }
    previous = param;
  }
}

// Cannot fail.
static void take_step(tg_tape *tape, tg_optimizer *optimizer) {
  tgi_each_gradient_tile(optimizer, optimizer->rule->nanoseconds, update_tile, NULL);
  optimizer->steps++;
  for (optimized *param = optimizer->params; param < optimizer->params + optimizer->param_count; param++) {
    if (!has_sum(param->variable)) continue;
    if (param->variable->rows) tgi_step_by_rows(optimizer, param);
    param->steps++;
    note_overwrite(tape, param->variable);
    param->master_written = param->variable->written;
    tgi_clear_grad(tape, param->variable);
  }
}

static void step_now(tg_tape *tape, resident *subject, double argument) {
  (void)argument;
  tg_optimizer *optimizer = (tg_optimizer *)subject;
  if (!tgi_ready_optimizer(tape, optimizer)) return;
  for (const optimized *param = optimizer->params; param < optimizer->params + optimizer->param_count; param++) {
    if (param->variable->rows && !tgi_can_step_by_rows(optimizer, param)) tgi_whole_sum(tape, param->variable);
  }
  if (failed(tape)) return;
  if (optimizer->rule->prepare) prepare_factors(optimizer);
  if (tgi_check_step(optimizer)) take_step(tape, optimizer);
}

static void visit_changes(resident *subject, memory_visitor visit, void *context) {
  tg_optimizer *optimizer = (tg_optimizer *)subject;
  if (!tgi_ready_optimizer(optimizer->tape, optimizer)) return;
  visit(context, &optimizer->steps, sizeof optimizer->steps);
  visit(context, optimizer->memory, optimizer->bytes);
  for (int64_t i = 0; i < optimizer->param_count; i++) {
    variable *of = optimizer->params[i].variable;
    visit(context, data_of(of->node), (size_t)numel_of(of->node) * size_of(of->node->dtype));
    visit(context, &of->written, sizeof of->written);
  }
}

static void zero_grad_now(tg_tape *tape, resident *subject, double argument) {
  (void)argument;
  tg_optimizer *optimizer = (tg_optimizer *)subject;
  if (!tgi_ready_optimizer(tape, optimizer)) return;
  for (int64_t i = 0; i < optimizer->param_count; i++) tgi_clear_grad(tape, optimizer->params[i].variable);
}

const deferred_call tgi_step_call = {step_now, visit_changes, tgi_record_step};
const deferred_call tgi_optimizer_zero_grad_call = {zero_grad_now, .record = tgi_record_zero_grad};

// Both calls use up the sums. A trace follows that, to know which values a step makes stale.
static void use_sums(tg_tape *tape, tg_optimizer *optimizer, const deferred_call *call) {
  if (failed(tape)) return;
  if (!is_deferred(tape, call, &optimizer->resident, 0)) call->run(tape, &optimizer->resident, 0);
  for (int64_t i = 0; tape->modes.trace && i < optimizer->param_count; i++) {
    if (!node_of(tape, optimizer->params[i].handle)) return;
    variable *of = optimizer->params[i].variable;
    if (of->has_traced_sum && call == &tgi_step_call) note_overwrite(tape, of);
    if (call == &tgi_step_call) of->stepped_at = tape->count;
    of->has_traced_sum = false;
  }
}

tg_status tg_step(tg_optimizer *optimizer) {
  tg_tape *tape = tape_of_optimizer(optimizer);
  ENTER(tape);
  use_sums(tape, optimizer, &tgi_step_call);
  return status_of(tape);
}

void tg_optimizer_zero_grad(tg_optimizer *optimizer) {
  tg_tape *tape = tape_of_optimizer(optimizer);
  ENTER(tape);
  use_sums(tape, optimizer, &tgi_optimizer_zero_grad_call);
}
