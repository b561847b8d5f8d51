// An optimiser's life: making it, keeping it in step with its tape, and freeing it.
#include "train/optim/optimizer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/dtype.h"
#include "engine/shape.h"

enum { TILE_ELEMENTS = 8192, OWN_STATE = 2, MOST_STATE_A_PARAM = MAX_MOMENTS + 2 };

// Claims the next part of the optimiser's block. Before the block exists this only counts bytes, and gives null.
static void *claim(tg_optimizer *optimizer, int64_t count, size_t element_size) {
  void *part = optimizer->memory ? (char *)optimizer->memory + optimizer->bytes : NULL;
  optimizer->bytes += (size_t)ceil_div(count * (int64_t)element_size, CACHE_LINE) * CACHE_LINE;
  return part;
}

static void list_state(tg_optimizer *optimizer, state_array array) {
  if (optimizer->state) optimizer->state[optimizer->state_count++] = array;
}

static void *claim_array(tg_optimizer *optimizer, const optimized *param, const char *name) {
  const node *n = param->variable->node;
  void *data = claim(optimizer, numel_of(n), size_of(real_type(n->dtype)));
  list_state(optimizer, (state_array){param, name, real_type(n->dtype), *shape_of(n), data});
  return data;
}

static void lay_out_param(tg_optimizer *optimizer, optimized *param, variable *of) {
  const node *n = of->node;
  // No write has the last epoch, so the master copy starts out of date.
  *param = (optimized){.handle = handle_of(optimizer->tape, n), .variable = of, .master_written = UINT64_MAX};
  list_state(optimizer, (state_array){param, "step", TG_I64, TG_NO_DIMS, &param->steps});
  for (int i = 0; i < MAX_MOMENTS; i++) {
    if (optimizer->moment_names[i]) param->moments[i] = claim_array(optimizer, param, optimizer->moment_names[i]);
  }
  if (n->dtype != real_type(n->dtype)) param->master = claim_array(optimizer, param, "master");
  for (int64_t first = 0; optimizer->tiles && first < numel_of(n); first += TILE_ELEMENTS) {
    optimizer->tiles[optimizer->tile_count++] =
        (parameter_tile){param, first, smaller(TILE_ELEMENTS, numel_of(n) - first)};
  }
}

// Runs twice: to measure the block, and to fill it.
static void lay_out(tg_optimizer *optimizer, variable *const *variables) {
  const int64_t count = optimizer->param_count;
  optimizer->bytes = 0;
  optimizer->params = claim(optimizer, count, sizeof(optimized));
  optimizer->state = claim(optimizer, OWN_STATE + MOST_STATE_A_PARAM * count, sizeof(state_array));
  optimizer->tiles = claim(optimizer, count + optimizer->elements / TILE_ELEMENTS, sizeof(parameter_tile));
  list_state(optimizer, (state_array){NULL, "learning_rate", TG_F64, TG_NO_DIMS, &optimizer->learning_rate});
  list_state(optimizer, (state_array){NULL, "step", TG_I64, TG_NO_DIMS, &optimizer->steps});
  for (int64_t i = 0; i < count; i++) {
    optimized unused;
    lay_out_param(optimizer, optimizer->params ? &optimizer->params[i] : &unused, variables[i]);
  }
}

// Gives the optimiser a new block. If memory runs out, it has none.
static bool allocate_state(tg_optimizer *optimizer, variable *const *variables) {
  for (int i = 0; i < MAX_MOMENTS; i++)
    optimizer->moment_names[i] = optimizer->rule->moment_name(&optimizer->settings, i);
  optimizer->memory = NULL;
  optimizer->state_count = optimizer->tile_count = 0;
  lay_out(optimizer, variables);
  optimizer->memory = tgi_allocate(optimizer->tape, optimizer->bytes);
  if (!optimizer->memory) return false;
  memset(optimizer->memory, 0, optimizer->bytes);
  lay_out(optimizer, variables);
  return true;
}

// The tape is going. What remains is a shell for tg_optimizer_free.
static void evict(resident *self) {
  tg_optimizer *optimizer = (tg_optimizer *)self;
  tgi_release(optimizer->tape, optimizer->memory, optimizer->bytes);
  optimizer->tape = NULL;
}

static tg_optimizer *allocate_optimizer(tg_optimizer plan, variable *const *variables) {
  tg_tape *tape = plan.tape;
  for (int64_t i = 0; i < plan.param_count; i++) plan.elements += numel_of(variables[i]->node);
  tg_optimizer *optimizer = malloc(sizeof *optimizer);  // not the tape's memory, since it may outlive the tape
  if (!optimizer || !allocate_state(memcpy(optimizer, &plan, sizeof plan), variables)) {
    free(optimizer);
    tgi_fail(tape, TG_ERROR_MEMORY, "out of memory");
    return NULL;
  }
  move_in(tape, &optimizer->resident, evict);
  return optimizer;
}

tg_optimizer *tgi_new_optimizer(tg_tape *tape, const update_rule *rule, const optimizer_settings *settings,
                                double learning_rate, const tg_tensor *params, int count) {
  for (const setting *each = rule->settings; each->name; each++) {
    tgi_check_option(tape, each->name, tgi_read(setting_in(settings, each), each->dtype, 0), each->range);
  }
  if (!tgi_check_option(tape, "learning_rate", learning_rate, ABOVE_ZERO)) return NULL;
  variable **variables = tgi_chosen_variables(tape, params, &count);
  if (!variables) return NULL;
  const tg_optimizer plan = {
      .tape = tape, .rule = rule, .settings = *settings, .learning_rate = learning_rate, .param_count = count};
  tg_optimizer *optimizer = allocate_optimizer(plan, variables);
  tgi_pool_give(tape, variables);
  return optimizer;
}

void tgi_refit_optimizer(tg_optimizer *optimizer) {
  bool fits = true;
  for (int i = 0; i < MAX_MOMENTS; i++) {
    fits &= !optimizer->moment_names[i] == !optimizer->rule->moment_name(&optimizer->settings, i);
  }
  variable **variables = fits ? NULL : tgi_pool_take(optimizer->tape, optimizer->param_count, sizeof(variable *));
  if (!variables) return;
  for (int64_t i = 0; i < optimizer->param_count; i++) variables[i] = optimizer->params[i].variable;
  const tg_optimizer before = *optimizer;
  if (!allocate_state(optimizer, variables)) *optimizer = before;
  tgi_pool_give(optimizer->tape, variables);
}

void tg_optimizer_free(tg_optimizer *optimizer) {
  if (tape_of_optimizer(optimizer)) {
    move_out(optimizer->tape, &optimizer->resident);
  }
  free(optimizer);
}

bool tgi_ready_optimizer(tg_tape *tape, tg_optimizer *optimizer) {
  if (tape_of_optimizer(optimizer) != tape) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "an optimiser is %s", optimizer ? "another tape's" : "null");
    return false;
  }
  if (failed(tape)) return false;
  for (int64_t i = 0; i < optimizer->param_count; i++) {
    optimized *param = &optimizer->params[i];
    const node *n = node_of(tape, param->handle);
    if (!n) return false;
    if (!n->needs_grad)
      tgi_clear_grad(tape, param->variable);  // a file or tg_set_grad can give a frozen one a gradient
    // A trace marks variables as written without changing them.
    if (!param->master || param->master_written == param->variable->written || tape->modes.trace) continue;
    tgi_convert(param->master, TG_F32, data_of(n), n->dtype, numel_of(n));
    param->master_written = param->variable->written;
  }
  return true;
}

void tgi_optimizer_restored(tg_optimizer *optimizer) {
  for (int64_t i = 0; i < optimizer->param_count; i++) {
    optimizer->params[i].master_written = optimizer->params[i].variable->written;
  }
}

void tg_set_learning_rate(tg_optimizer *optimizer, double rate) {
  tg_tape *tape = tape_of_optimizer(optimizer);
  ENTER_UNTRACED(tape);
  if (tape && tgi_check_option(tape, "the rate", rate, AT_LEAST_ZERO)) optimizer->learning_rate = rate;
}

// A trace would keep either number for good.
double tg_learning_rate(const tg_optimizer *optimizer) {
  ENTER_UNTRACED(tape_of_optimizer(optimizer));
  return optimizer ? optimizer->learning_rate : NAN;
}

int64_t tg_step_count(const tg_optimizer *optimizer) {
  ENTER_UNTRACED(tape_of_optimizer(optimizer));
  return optimizer ? optimizer->steps : 0;
}
