#include "train/checkpoint/checkpoint.h"

#include "engine/dtype.h"
#include "engine/shape.h"
#include "train/io/safetensors.h"
#include "train/optim/optimizer.h"

enum { LONGEST_NAME = 1000, PREFIX_ROOM = 100 };

static void check_name(tg_tape *tape, const char *name) {
  if (strcmp(name, METADATA_KEY) == 0 || is_training_name(name)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the name \"%s\" is reserved in files; choose another", SHOWN(name));
  } else if (strlen(name) > LONGEST_NAME) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the name \"%s\" is longer than %d bytes", SHOWN(name), LONGEST_NAME);
  }
}

bool tgi_check_checkpoint(const checkpoint *whole) {
  tg_tape *tape = whole->tape;
  if (whole->optimizer_count < 0 || whole->optimizer_count > MOST_OPTIMIZERS) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "%d optimisers; give 0 to %d", whole->optimizer_count, MOST_OPTIMIZERS);
  } else if (whole->optimizer_count && !whole->optimizers) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "the list of optimisers is null");
  } else {
    for (int i = 0; i < whole->optimizer_count && tgi_ready_optimizer(tape, whole->optimizers[i]); i++) {
      for (int j = 0; j < i; j++) {
        if (whole->optimizers[j] == whole->optimizers[i])
          tgi_fail(tape, TG_ERROR_ARGUMENT, "an optimiser is listed twice");
      }
    }
  }
  for (const variable *each = failed(tape) ? NULL : tape->variables; each; each = each->older) {
    for (const name_entry *name = names_of(each); name; name = name->tied) check_name(tape, name->text);
  }
  return !failed(tape);
}

optimizer_kinds tgi_optimizer_kinds(const checkpoint *whole) {
  optimizer_kinds kinds = {""};
  char *end = kinds.text;
  for (int i = 0; i < whole->optimizer_count; i++) {
    end += sprintf(end, "%s%.15s", i ? "," : "", whole->optimizers[i]->rule->name);
  }
  return kinds;
}

typedef struct {
  const checkpoint *whole;
  void (*visit)(const checkpoint_part *part, void *context);
  void *context;
} part_walk;

typedef struct {
  char text[PREFIX_ROOM + LONGEST_NAME];
} part_name;

static void visit_part(const part_walk *walk, checkpoint_part part) {
  if (!failed(walk->whole->tape)) walk->visit(&part, walk->context);
}

static void visit_value(const part_walk *walk, const char *name, variable *of, bool name_follows) {
  const node *n = of->node;
  visit_part(walk,
             (checkpoint_part){VALUE_PART, name, n->dtype, shape_of(n), data_of(n), of, .name_follows = name_follows});
}

static void visit_names(const part_walk *walk, variable *of) {
  const char *waiting = NULL;
  for (const name_entry *entry = names_of(of); entry; entry = entry->tied) {
    const char *name = tgi_after_prefix(entry->text, walk->whole->prefix);
    if (!name || !*name) continue;
    if (waiting) visit_value(walk, waiting, of, true);
    waiting = name;
  }
  if (waiting) visit_value(walk, waiting, of, false);
}

static void visit_gradient(const part_walk *walk, const char *name, variable *of) {
  visit_part(walk, (checkpoint_part){GRADIENT_PART, name, real_type(of->node->dtype), shape_of(of->node),
                                     tgi_whole_sum(walk->whole->tape, of), of});
}

static part_name name_in_optimizer(const checkpoint *whole, int number, const char *field, const optimized *param) {
  part_name name;
  const int length = snprintf(name.text, PREFIX_ROOM, TRAINING_PREFIX "%d.%.40s", number, field);
  if (param && param->variable->name) {
    snprintf(name.text + length, sizeof name.text - length, ".%s", param->variable->name);
  } else if (param) {
    snprintf(name.text + length, sizeof name.text - length, "#%td", param - whole->optimizers[number]->params);
  }
  return name;
}

static void visit_settings(const part_walk *walk, int number) {
  const tg_optimizer *optimizer = walk->whole->optimizers[number];
  for (const setting *each = optimizer->rule->settings; each->name; each++) {
    const part_name name = name_in_optimizer(walk->whole, number, each->name, NULL);
    visit_part(walk, (checkpoint_part){SETTING_PART, name.text, each->dtype, &tgi_scalar_shape,
                                       setting_in(&optimizer->settings, each), .range = each->range});
  }
}

static void visit_optimizer(const part_walk *walk, int number) {
  const tg_optimizer *optimizer = walk->whole->optimizers[number];
  for (const optimized *param = optimizer->params; param < optimizer->params + optimizer->param_count; param++) {
    if (param->variable->name) continue;
    visit_value(walk, name_in_optimizer(walk->whole, number, "value", param).text, param->variable, false);
    visit_gradient(walk, name_in_optimizer(walk->whole, number, "grad", param).text, param->variable);
  }
  for (const state_array *state = optimizer->state; state < optimizer->state + optimizer->state_count; state++) {
    const char *field = walk->whole->version_1 ? tgi_field_in_version_1(optimizer, state->name) : state->name;
    if (!field) continue;
    const part_name name = name_in_optimizer(walk->whole, number, field, state->param);
    visit_part(walk, (checkpoint_part){OPTIMIZER_PART, name.text, state->dtype, &state->shape, state->data});
  }
}

void tgi_each_part(const checkpoint *whole, void (*visit)(const checkpoint_part *part, void *context), void *context) {
  const part_walk walk = {whole, visit, context};
  for (variable *each = whole->tape->variables; each; each = each->older) {
    if (!each->name) continue;
    visit_names(&walk, each);
    if (!whole->training || each->is_state) continue;
    part_name name;
    snprintf(name.text, sizeof name.text, TRAINING_PREFIX "grad.%s", each->name);
    visit_gradient(&walk, name.text, each);
  }
  if (!whole->training) return;
  static const tg_dims SEED_AND_COUNTER = {1, {2}};
  visit_part(&walk,
             (checkpoint_part){RANDOM_PART, TRAINING_PREFIX "random", TG_I64, &SEED_AND_COUNTER, &whole->tape->random});
  for (int i = 0; i < whole->optimizer_count; i++) visit_optimizer(&walk, i);
  if (whole->version_1) return;
  visit_part(&walk, (checkpoint_part){RANDOM_PART, TRAINING_PREFIX "mask_seed", TG_I64, &tgi_scalar_shape,
                                      &whole->tape->random.mask_seed});
  for (int i = 0; i < whole->optimizer_count; i++) visit_settings(&walk, i);
}
