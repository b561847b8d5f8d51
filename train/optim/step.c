// One step of any optimiser: check every gradient, and only then change anything.
#include "engine/dtype.h"
#include "engine/parallel.h"
#include "train/optim/optimizer.h"

typedef struct {
  tg_optimizer *optimizer;
  gradient_task task;
  double argument;
} gradient_pass;

static void run_tile(void *context, int64_t index, int thread) {
  (void)thread;
  const gradient_pass *pass = context;
  parameter_tile *tile = &pass->optimizer->tiles[index];
  const variable *of = tile->param->variable;
  const tg_dtype dtype = real_type(of->node->dtype);
  tile->result = 0;
  if (of->grad) pass->task(pass->optimizer, tile, element_at(of->grad, dtype, tile->first), dtype, pass->argument);
}

void tgi_each_gradient_tile(tg_optimizer *optimizer, double nanoseconds_an_element, gradient_task task,
                            double argument) {
  const int threads = tgi_threads_for(optimizer->tile_count, nanoseconds_an_element * (double)optimizer->elements);
  tgi_parallel(threads, optimizer->tile_count, run_tile, &(gradient_pass){optimizer, task, argument});
}

static void update_tile(const tg_optimizer *optimizer, parameter_tile *tile, void *grad, tg_dtype dtype, double rate) {
  const optimized *param = tile->param;
  const node *n = param->variable->node;
  update_call k = {.value = element_at(param->master ? param->master : n->data, dtype, tile->first),
                   .grad = grad,
                   .count = tile->count,
                   .rate = rate,
                   .factors = param->factors};
  for (int i = 0; i < MAX_MOMENTS; i++) k.moments[i] = element_at(param->moments[i], dtype, tile->first);
  optimizer->rule.update(optimizer->tape, dtype, &optimizer->rule.settings, &k);
  if (param->master) tgi_convert(element_at(n->data, n->dtype, tile->first), n->dtype, k.value, dtype, tile->count);
}

// A count from a file may be anything.
static void count_step(int64_t *steps) { *steps = *steps < 0 ? 1 : *steps + (*steps < INT64_MAX); }

static void count_steps(tg_optimizer *optimizer) {
  const update_rule *rule = &optimizer->rule;
  const optimized *previous = NULL;
  count_step(&optimizer->steps);
  for (optimized *param = optimizer->params; param < optimizer->params + optimizer->param_count; param++) {
    if (!param->variable->grad) continue;
    count_step(&param->steps);
    if (previous && previous->steps == param->steps) {
      param->factors[0] = previous->factors[0];
      param->factors[1] = previous->factors[1];
    } else if (rule->prepare) {
      rule->prepare(&rule->settings, param->steps, param->factors);
    }
    previous = param;
  }
}

tg_status tg_step(tg_optimizer *optimizer) {
  tg_tape *tape = tape_of_optimizer(optimizer);
  ENTER(tape);
  if (!tape || !tgi_ready_optimizer(tape, optimizer) || !tgi_check_gradients(optimizer)) return status_of(tape);
  count_steps(optimizer);
  tgi_each_gradient_tile(optimizer, optimizer->rule.nanoseconds, update_tile, optimizer->learning_rate);
  for (optimized *param = optimizer->params; param < optimizer->params + optimizer->param_count; param++) {
    if (!param->variable->grad) continue;
    note_overwrite(tape, param->variable);
    param->master_written = param->variable->written;
    tgi_clear_grad(tape, param->variable);
  }
  return TG_OK;
}
