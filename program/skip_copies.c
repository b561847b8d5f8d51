// Lets steps take slices, transposes, broadcasts and concatenations by stride, so that the copies go unused.
#include "program/passes.h"

static bool is_plain_copy(const plan_step *s) {
  return s && s->kind == COPY_STEP && s->operands[0].dtype == s->operands[1].dtype && !s->operands[0].adds;
}

// A copy takes any order at one cost. Other maps go by blocks, so each of their rows must lie together, or repeat.
static bool suits(const plan_step *s, const operand *o, const layout *order) {
  if (is_contiguous(order) || is_plain_copy(s)) return true;
  return is_map(s) && (inner_stride(order) == 1 || (inner_stride(order) == 0 && !o->writes));
}

static bool has_common_axes(const plan_step *s, const operand *changed, const layout *order) {
  tg_dims axes = TG_DIMS(changed->count);
  bool fits = tgi_refine_axes(&axes, order);
  EACH_OPERAND(o, s) fits = fits && (o == changed || !o->layout || tgi_refine_axes(&axes, o->layout));
  return fits;
}

// o is in a buffer whose elements are those of `other`, in order. Works out the same elements in that one.
static bool follow(const plan_step *s, const operand *o, const operand *other, layout *order, int64_t *offset) {
  *order = layout_of(o);
  *offset = o->offset;
  tgi_simplify_layout(order);
  if (o->dtype != other->dtype || o->count == 0) return false;
  if (other->layout && !tgi_compose_layouts(order, offset, other->layout)) return false;
  *offset += other->offset;
  return is_contiguous(order) || (suits(s, o, order) && has_common_axes(s, o, order));
}

static void redirect(plan *p, const plan_step *s, operand *o, const operand *other) {
  layout order;
  int64_t offset;
  if (!follow(s, o, other, &order, &offset)) return;
  o->buffer = other->buffer;
  o->offset = offset;
  tgi_set_layout(p, o, order);
}

// A step with an effect keeps its copy, which may be of the very variable that it overwrites.
void tgi_read_through(plan *p) {
  tgi_count_uses(p);
  EACH_STEP(s, p->steps) EACH_OPERAND(o, s) {
    const plan_step *copy = o->buffer->writer;
    if (o->writes || !is_temporary(o->buffer) || !is_plain_copy(copy) || !is_whole(&copy->operands[0])) continue;
    const operand *source = &copy->operands[1];
    if (!source->buffer->variable || (copy->effects == s->effects && !has_effect(s))) redirect(p, s, o, source);
  }
}

// ---- Writing ----

// Where the elements of a copy's source go, in the source's order. False unless the copy is all that reads them.
static bool find_destination(const plan_step *copy, operand *to, layout *order) {
  const operand *from = &copy->operands[1];
  *to = copy->operands[0];
  if (!is_temporary(from->buffer) || !is_temporary(to->buffer) || from->buffer->reads != 1 ||
      bytes_of(from) != from->buffer->bytes)
    return false;
  if (!from->layout) return true;
  *order = *from->layout;
  if (to->layout || !tgi_invert_layout(order)) return false;
  to->layout = order;
  return true;
}

void tgi_write_through(plan *p) {
  enum { BLOCKED = 1 };
  SCOPED const plan_step **copy_from = tgi_pool_take_zeroed(p->tape, p->buffer_count, sizeof(plan_step *));
  if (!copy_from) return;
  tgi_count_uses(p);
  operand to;
  layout to_order, order;
  int64_t offset;
  EACH_STEP(s, p->steps) {
    if (is_plain_copy(s) && find_destination(s, &to, &to_order)) copy_from[s->operands[1].buffer->id] = s;
  }
  // All of a buffer's writers must be able to, and a copy that goes must not be one of them.
  EACH_STEP(s, p->steps) EACH_OPERAND(o, s) {
    const plan_step *copy = o->writes ? copy_from[o->buffer->id] : NULL;
    if (!copy) continue;
    find_destination(copy, &to, &to_order);
    const bool goes_too = is_plain_copy(s) && copy_from[s->operands[1].buffer->id] && !s->operands[1].buffer->mark;
    if (goes_too || s->kind == SUM_STEP || !follow(s, o, &to, &order, &offset)) o->buffer->mark = BLOCKED;
  }
  for (plan_step **link = &p->steps, *s; (s = *link);) {
    const buffer *source = is_plain_copy(s) ? s->operands[1].buffer : NULL;
    if (source && copy_from[source->id] && !source->mark) {
      *link = s->next;
      continue;
    }
    EACH_OPERAND(o, s) {
      if (!o->writes || !copy_from[o->buffer->id] || o->buffer->mark) continue;
      find_destination(copy_from[o->buffer->id], &to, &to_order);
      redirect(p, s, o, &to);
    }
    link = &s->next;
  }
}
