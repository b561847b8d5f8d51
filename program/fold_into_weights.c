// Folds what is added to each of a layer's channels into its bias, and what multiplies it into its weights too.
// That takes in a batch norm with fixed statistics, which is (y - mean) factor + bias.
#include <string.h>

#include "engine/elementwise.h"
#include "ops/core/registry.h"
#include "program/passes.h"

enum { WEIGHT = 1, BIAS = 2 };

static bool is_called(const plan_step *s, const char *name) { return s->op && strcmp(s->op->name, name) == 0; }

static operand *input_of_step(const plan_step *s, int index) {
  EACH_OPERAND(o, s) {
    if (o->role == AS_INPUT && o->index == index) return o;
  }
  return NULL;
}

// The layer whose result y is, if `user` alone reads that, and `vector` has one element for each of its channels.
static plan_step *layer_before(const plan_step *user, const operand *y, const operand *vector) {
  plan_step *layer = y->buffer->writer;
  if (!is_temporary(y->buffer) || y->buffer->reads != 1 || !is_whole(y) || !layer || layer->kind != FORWARD_STEP ||
      layer->effects != user->effects)
    return NULL;
  const bool is_linear = is_called(layer, "linear");
  if (!is_linear && !is_called(layer, "conv1d") && !is_called(layer, "conv2d")) return NULL;
  EACH_OPERAND(o, layer) {
    if (o->role == AS_SAVED) return NULL;  // its closure needs what the weights were
  }
  const tg_dims *weight = shape_of(layer->node->in[WEIGHT]), *shape = layer->shape;
  if (!numel_of(layer->node->in[WEIGHT]) || input_of_step(layer, WEIGHT)->dtype != y->dtype ||
      vector->dtype != y->dtype || (!is_linear && shape->count != weight->count))
    return NULL;
  const axis_split split = tgi_split_at(shape, is_linear ? shape->count - 1 : 1);
  layout by_channel = {TG_DIMS(split.outer, split.size, split.inner), TG_DIMS(0, 1, 0)};
  tgi_simplify_layout(&by_channel);
  operand expected = *vector;
  expected.layout = &by_channel;
  return tgi_same_elements(vector, &expected) ? layer : NULL;
}

// Puts  x = name(x, other)  before *link, in a new buffer, and returns the link after it.
static plan_step **apply_before(plan *p, plan_step **link, const char *name, operand *x, const operand *other) {
  plan_step *s = tgi_plan_take(p, 1, sizeof *s + 3 * sizeof(operand));
  tg_dims *shape = tgi_plan_take(p, 1, sizeof *shape);
  buffer *result = tgi_new_buffer(p, IN_ARENA, bytes_of(x));
  if (!result) return link;
  *shape = TG_DIMS(x->count);
  *s = **link;
  s->next = *link;
  s->op = tgi_find_operation(name);
  s->shape = shape;
  s->operands = (operand *)(s + 1);
  s->operand_count = other ? 3 : 2;
  s->operands[0] = (operand){result, 0, x->count, .dtype = x->dtype, AS_RESULT, .writes = true};
  s->operands[1] = *x;
  if (other) s->operands[2] = *other;
  for (int i = 1; i < s->operand_count; i++) s->operands[i].index = i - 1;
  x->buffer = result;
  x->offset = 0;
  *link = s;
  return &s->next;
}

// A scaled weight can overflow where the scaled result would not. tg_run then calls the function; C refuses.
static plan_step **check_before(plan *p, plan_step **link, const operand *x) {
  plan_step *s = tgi_plan_take(p, 1, sizeof *s + sizeof *x);
  if (!s) return link;
  *s = (plan_step){*link,
                   CHECK_STEP,
                   1,
                   memcpy(s + 1, x, sizeof *x),
                   .call = (*link)->call,
                   .effects = (*link)->effects,
                   .draws = (*link)->draws};
  *link = s;
  return &s->next;
}

// Gives a layer that has none a bias.
static operand *add_bias(plan *p, plan_step *layer, operand bias) {
  operand *operands = tgi_plan_take(p, layer->operand_count + 1, sizeof *operands);
  struct {
    node own;
    node_body body;
    tg_dims shape;
  } *made = tgi_plan_take(p, 1, sizeof *made);
  if (!made) return NULL;
  made->shape = TG_DIMS(bias.count);
  made->body = (node_body){.shape = &made->shape, .numel = bias.count};
  made->own = (node){.body = &made->body, .index = layer->node->index, .dtype = bias.dtype, .has_body = true};
  layer->node->in[BIAS] = &made->own;
  layer->operands = memcpy(operands, layer->operands, (size_t)layer->operand_count * sizeof *operands);
  bias.index = BIAS;
  operands[layer->operand_count] = bias;
  return &operands[layer->operand_count++];
}

// The layer takes the place of *link. Where it was, a step is left that writes nothing, to be dropped.
static void fold(plan *p, plan_step **link, plan_step *layer, operand vector) {
  plan_step *user = *link;
  operand *weight = input_of_step(layer, WEIGHT), *bias = input_of_step(layer, BIAS);
  const int64_t channels = shape_of(layer->node->in[WEIGHT])->at[0];
  if (is_called(user, "mul")) {
    vector.count = weight->count;
    tgi_set_layout(p, &vector, (layout){TG_DIMS(channels, weight->count / channels), TG_DIMS(1, 0)});
    link = apply_before(p, link, "mul", weight, &vector);
    link = check_before(p, link, weight);
  }
  vector.count = channels;
  vector.layout = NULL;
  if (bias) {
    apply_before(p, link, user->op->name, bias, &vector);
  } else if (!is_called(user, "mul") && (bias = add_bias(p, layer, vector)) && is_called(user, "sub")) {
    apply_before(p, link, "neg", bias, NULL);
  }
  plan_step moved = *layer;
  moved.operands[0] = user->operands[0];
  moved.next = user->next;
  moved.draws = user->draws;
  *user = moved;
  user->operands->buffer->writer = user;
  *layer = (plan_step){.next = layer->next, .kind = COPY_STEP};
}

void tgi_fold_into_weights(plan *p) {
  tgi_count_uses(p);
  for (plan_step **link = &p->steps; *link && !failed(p->tape); link = &(*link)->next) {
    const plan_step *s = *link;
    if (s->kind != RULE_STEP || s->wanted != THE_VALUE) continue;
    const bool scales = is_called(s, "mul"), commutes = scales || is_called(s, "add");
    for (int side = 0; side < (commutes ? 2 : is_called(s, "sub")); side++) {
      plan_step *layer = layer_before(s, &s->operands[1 + side], &s->operands[2 - side]);
      if (!layer || (scales && input_of_step(layer, WEIGHT)->count > s->operands->count)) continue;
      fold(p, link, layer, s->operands[2 - side]);
      break;
    }
  }
}
