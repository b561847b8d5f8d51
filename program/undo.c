#include "program/undo.h"

#include <string.h>

#include "engine/variable.h"
#include "tapegrad/derivatives.h"

typedef struct kept_part {
  struct kept_part *next;
  void *place;  // the memory; or for a sum, its variable
  void *copy;
  size_t bytes;
} kept_part;

static void keep(tg_tape *tape, kept_part **list, void *place, const void *memory, size_t bytes) {
  kept_part *part = failed(tape) ? NULL : tgi_pool_take(tape, 1, sizeof *part);
  if (!part) return;
  *part = (kept_part){*list, place, tgi_pool_take(tape, 1, bytes), bytes};
  *list = part;
  if (part->copy) memcpy(part->copy, memory, bytes);
}

static void keep_memory(void *context, void *memory, size_t bytes) {
  undo_log *log = context;
  keep(log->tape, &log->parts, memory, memory, bytes);
}

static void keep_sums(undo_log *log) {
  log->has_sums = true;
  for (variable *each = log->tape->variables; each; each = each->older) {
    const size_t bytes = (size_t)numel_of(each->node) * size_of(real_type(each->node->dtype));
    if (tgi_whole_sum(log->tape, each)) keep(log->tape, &log->sums, each, each->grad, bytes);
  }
}

// A variable that the function made needs no undoing. A buffer's mark says that it has been kept.
void tgi_keep_for_undo(undo_log *log, const plan *p) {
  const struct bound_plan *bound = p->bound;
  for (int64_t i = 0; i < bound->reversible_count; i++) {
    if (overwrites_variable(bound->reversible[i])) bound->reversible[i]->operands->buffer->mark = false;
  }
  for (int64_t i = 0; i < bound->reversible_count; i++) {
    const plan_step *s = bound->reversible[i];
    if (!overwrites_variable(s)) {
      if (!log->has_sums) keep_sums(log);
      if (s->kind == CALL_STEP && s->deferred->visit_changes) s->deferred->visit_changes(s->subject, keep_memory, log);
      continue;
    }
    buffer *b = s->operands->buffer;
    if (b->home == IN_ARENA || b->mark++) continue;
    keep_memory(log, b->data, b->bytes);
    keep_memory(log, &b->variable->written, sizeof b->variable->written);
  }
}

void tgi_undo(undo_log *log) {
  for (const kept_part *each = log->parts; each; each = each->next) memcpy(each->place, each->copy, each->bytes);
  if (log->has_sums) tg_zero_grad(log->tape);
  for (kept_part *each = log->sums; each; each = each->next) {
    tgi_add_grad(log->tape, each->place, each->copy);
    each->copy = NULL;
  }
}

static void free_parts(tg_tape *tape, kept_part *list) {
  while (list) {
    kept_part *part = list;
    list = part->next;
    tgi_pool_give(tape, part->copy);
    tgi_pool_give(tape, part);
  }
}

void tgi_close_undo(undo_log *log) {
  free_parts(log->tape, log->parts);
  free_parts(log->tape, log->sums);
}
