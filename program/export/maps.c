// A map, or several that are fused, as one loop. What passes only between them is in local variables, and a buffer's
// mark is the number of its latest one.
#include "engine/elementwise.h"
#include "program/blocks.h"
#include "program/export/export.h"

typedef struct {
  c_writer *writer;
  tg_dims axes;
  uint32_t locals;
  int arrays[2];  // how many are read, and written
} map_loop;

// A result that lies over an input is the same parameter, since each is `restrict`.
static const c_array *array_for(map_loop *loop, const operand *o) {
  for (const c_array *each = loop->writer->arrays; each; each = each->next) {
    if (tgi_is_same_place(each->source, o)) return each;
  }
  const char *name = tgi_c_text(loop->writer, "%s%d", o->writes ? "out" : "in", loop->arrays[o->writes]++);
  return tgi_c_array(loop->writer, name, o->dtype, o->writes, o);
}

static const char *element_of(map_loop *loop, const operand *o) {
  if (o->buffer->home == IN_BLOCKS) return tgi_c_text(loop->writer, "v%u", o->buffer->mark);
  const c_array *array = array_for(loop, o);
  const layout order = layout_of(o);
  const tg_dims strides = tgi_strides_along(&order, &loop->axes);
  return array ? tgi_c_text(loop->writer, "%s[%s]", array->name, tgi_c_offset(loop->writer, &loop->axes, &strides, 0))
               : "";
}

static const char *value_of(map_loop *loop, const operand *o, tg_dtype dtype) {
  const char *number = tgi_c_same_everywhere(loop->writer, o, dtype);
  return number ? number : tgi_c_converted(loop->writer, element_of(loop, o), o->dtype, dtype);
}

static const char *rule_of(map_loop *loop, const plan_step *s) {
  tg_dtype types[MAX_OPERANDS] = {0};
  EACH_OPERAND(o, s) {
    if (o->role == AS_INPUT) types[o->index] = o->dtype;
  }
  const tg_dtype result = s->operands->dtype,
                 dtype = s->wanted == THE_VALUE ? tgi_c_rule_type(types, MAX_OPERANDS) : result;
  const char *arguments[RULE_ARGUMENTS] = {0};
  EACH_OPERAND(o, s) {
    if (o->writes) continue;
    const int place = o->role == AS_INPUT ? o->index : o->role == AS_GRAD ? GRAD_ARGUMENT : RESULT_ARGUMENT;
    arguments[place] = value_of(loop, o, o->role == AS_INPUT && has_bit(s->op->unpromoted, place) ? TG_BOOL : dtype);
  }
  const char *value = tgi_c_apply_rule(loop->writer, s->op, dtype, s->wanted, arguments);
  return s->op->elementwise->gives_bool ? value : tgi_c_converted(loop->writer, value, dtype, result);
}

static void write_member(map_loop *loop, const plan_step *s) {
  const operand *to = s->operands;
  const char *value = s->kind == RULE_STEP ? rule_of(loop, s) : value_of(loop, &s->operands[1], to->dtype);
  if (to->buffer->home != IN_BLOCKS) {
    tgi_c(loop->writer, "%s %s= %s;\n", element_of(loop, to), to->adds ? "+" : "", value);
    return;
  }
  if (to->adds) value = tgi_c_text(loop->writer, "%s + %s", element_of(loop, to), value);
  to->buffer->mark = ++loop->locals;
  tgi_c(loop->writer, "const %s %s = %s;\n", to->dtype == TG_BOOL ? "int" : tgi_c_type(to->dtype), element_of(loop, to),
        value);
  if (!to->buffer->reads) tgi_c(loop->writer, "(void)%s;\n", element_of(loop, to));
}

void tgi_write_maps(c_writer *w, const plan_step *s) {
  map_loop loop = {w, TG_DIMS((s->kind == FUSED_STEP ? s->members : s)->operands->count)};
  EACH_MEMBER(m, s) {
    tgi_refine_axes(&loop.axes, &(layout){tgi_axes_of(m)});
    if (m->operands->buffer->home != IN_BLOCKS) array_for(&loop, m->operands);
  }
  tgi_c_open_loops(w, &loop.axes);
  EACH_MEMBER(m, s) write_member(&loop, m);
  tgi_c_close_loops(w, &loop.axes);
}
