#include "program/plan.h"

#include <string.h>

plan *tgi_new_plan(tg_tape *tape) {
  arena memory = {0};
  plan *p = tgi_arena_take(tape, &memory, sizeof *p);
  if (p) *p = (plan){.tape = tape, .memory = memory};
  return p;
}

void tgi_free_plan(plan *p) {
  if (!p) return;
  arena memory = p->memory;
  tgi_free_arena(p->tape, &memory);
}

void *tgi_plan_take(plan *p, int64_t count, size_t size) {
  void *room = failed(p->tape) ? NULL : tgi_arena_take(p->tape, &p->memory, (size_t)count * size);
  return room ? memset(room, 0, (size_t)count * size) : NULL;
}

buffer *tgi_new_buffer(plan *p, buffer_home home, size_t bytes) {
  buffer *b = tgi_plan_take(p, 1, sizeof *b);
  if (!b) return NULL;
  *b = (buffer){.next = p->buffers, .id = p->buffer_count++, .home = home, .bytes = bytes};
  return p->buffers = b;
}

void tgi_set_layout(plan *p, operand *o, layout order) {
  tgi_simplify_layout(&order);
  layout *copy = is_contiguous(&order) ? NULL : tgi_plan_take(p, 1, sizeof *copy);
  if (copy) *copy = order;
  o->layout = copy;
}

bool tgi_same_elements(const operand *a, const operand *b) {
  if (a->buffer != b->buffer || a->offset != b->offset || a->count != b->count || a->dtype != b->dtype) return false;
  if (!a->layout || !b->layout) return a->layout == b->layout;
  return tgi_same_shape(&a->layout->sizes, &b->layout->sizes) &&
         tgi_same_shape(&a->layout->strides, &b->layout->strides);
}

void tgi_count_uses(plan *p) {
  EACH_BUFFER(b, p) {
    b->writer = NULL;
    b->reads = b->writes = b->first_use = b->last_use = b->mark = 0;
  }
  uint32_t position = 0;
  EACH_STEP(s, p->steps) {
    s->position = ++position;
    EACH_MEMBER(m, s) EACH_OPERAND(o, m) {
      buffer *b = o->buffer;
      if (o->writes) b->writer = m;
      b->writes += o->writes;
      b->reads += !o->writes;
      if (!b->first_use) b->first_use = position;
      b->last_use = position;
    }
  }
}
