// Computes a repeated value once.
#include <string.h>

#include "program/passes.h"
#include "program/table.h"

static uint64_t mix_dims(uint64_t hash, const tg_dims *dims) {
  return tgi_mix_bytes(hash, dims->at, (size_t)dims->count * sizeof *dims->at);
}

uint64_t tgi_hash_work(const plan_step *s) {
  uint64_t hash = mixed(mixed(s->kind, (uintptr_t)s->op), (uint64_t)s->wanted);
  hash = mix_dims(tgi_mix_bytes(hash, &s->argument, sizeof s->argument), s->shape);
  EACH_OPERAND(o, s) {
    hash = mixed(mixed(hash, (uint64_t)o->offset), (uint64_t)o->count << 8 | o->dtype << 4 | o->role);
    if (o->layout) hash = mix_dims(mix_dims(hash, &o->layout->sizes), &o->layout->strides);
  }
  for (int i = 0; has_node(s) && i < s->node->input_count; i++) hash = mix_dims(hash, shape_of(s->node->in[i]));
  return hash;
}

uint64_t tgi_hash_capture(const plan_step *s) {
  return has_node(s) && capture_of(s->node) ? tgi_mix_bytes(0, capture_of(s->node), s->op->capture_size) : 0;
}

// Its results must be buffers of its own, and depend on its operands alone.
static bool can_merge(const plan_step *s) {
  if (!is_map(s) && (s->kind != FORWARD_STEP || s->op->has_effect)) return false;
  EACH_OPERAND(o, s) {
    if (o->writes && (!is_temporary(o->buffer) || o->buffer->writes > 1)) return false;
  }
  return true;
}

static bool reads_variable(const plan_step *s) {
  bool found = false;
  EACH_OPERAND(o, s) found |= o->buffer->variable != NULL;
  return found;
}

// What tg_recompute runs again stays apart, since the point of that is not to keep it.
static uint64_t key_of(const plan_step *s) {
  uint64_t key = mixed(mixed(tgi_hash_work(s), tgi_hash_capture(s)), s->replay);
  EACH_OPERAND(o, s) key = mixed(key, o->writes ? 0 : o->buffer->id);
  return mixed(key, reads_variable(s) ? s->effects : 0);
}

static bool is_repeat(const plan_step *s, const plan_step *earlier) {
  if (s->kind != earlier->kind || s->op != earlier->op || s->wanted != earlier->wanted || s->shape != earlier->shape ||
      s->operand_count != earlier->operand_count || s->argument != earlier->argument ||
      (s->effects != earlier->effects && reads_variable(s)))
    return false;
  for (int i = 0; i < s->operand_count; i++) {
    operand own = s->operands[i];
    const operand *other = &earlier->operands[i];
    if (own.writes) own.buffer = other->buffer;
    if (own.role != other->role || own.index != other->index || !tgi_same_elements(&own, other)) return false;
  }
  if (!has_node(s)) return true;
  for (int i = 0; i < s->node->input_count; i++) {
    if (shape_of(s->node->in[i]) != shape_of(earlier->node->in[i])) return false;
  }
  return !capture_of(s->node) || memcmp(capture_of(s->node), capture_of(earlier->node), s->op->capture_size) == 0;
}

void tgi_merge_repeats(plan *p) {
  AT_EXIT(close_key_table) key_table seen = {p->tape};
  tgi_count_uses(p);
  for (plan_step **link = &p->steps, *s; (s = *link) && !failed(p->tape);) {
    EACH_OPERAND(o, s) {
      if (o->buffer->same_as) o->buffer = o->buffer->same_as;
    }
    const uint64_t key = can_merge(s) ? key_of(s) : 0;
    const plan_step *earlier = key ? tgi_look_up(&seen, key) : NULL;
    if (earlier && is_repeat(s, earlier)) {
      for (int i = 0; i < s->operand_count; i++) {
        if (s->operands[i].writes) s->operands[i].buffer->same_as = earlier->operands[i].buffer;
      }
      *link = s->next;
      continue;
    }
    if (key) tgi_enter(&seen, key, s);
    link = &s->next;
  }
}
