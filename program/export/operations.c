// The C of steps that are no maps. An operation writes it before buffers have places, since it may ask for scratch.
#include <string.h>

#include "engine/source.h"
#include "program/export/export.h"
#include "program/passes.h"

void tgi_refuse_step(tg_tape *tape, const plan_step *s, const char *reason) {
  const source_line line = tgi_source_line(s->call.caller);
  tgi_fail(tape, TG_ERROR_ARGUMENT, "%s, in %s%s%s, %s", tgi_step_name(s), s->call.name ? s->call.name : "the function",
           *line.text ? " at " : "", line.text, reason);
}

static tg_dtype real_of(const node *y) {
  if (is_float(y->dtype)) return real_type(y->dtype);
  for (int i = 0; i < y->input_count; i++) {
    if (!is_absent(y->in[i]) && is_float(y->in[i]->dtype)) return real_type(y->in[i]->dtype);
  }
  return TG_F32;
}

// tg_assign belongs to the engine, which writes no C.
static void assignment_c(c_writer *w, const node *y) {
  C_INPUTS(w, "unused", "x");
  C_SIZES(w, {"COUNT", numel_of(y)});
  const char *element = tgi_c_element(w, "x", "i");
  tgi_c(w, "for (int i = 0; i < COUNT; i++) y[i] = %s;\n", tgi_c_converted(w, element, y->in[1]->dtype, y->dtype));
}

static const operand *input_of_step(const plan_step *s, int index) {
  EACH_OPERAND(o, s) {
    if (o->role == AS_INPUT && o->index == index) return o;
  }
  return NULL;
}

// An array with no source is the random stream, or else scratch.
static void give_arrays(c_writer *w, const plan_step *s) {
  for (int i = 0; i < s->node->input_count; i++) {
    const operand *o = input_of_step(s, i);
    c_array *array = tgi_c_array(w, "", s->node->in[i]->dtype, false, o);
    if (array && o) array->everywhere = tgi_c_same_everywhere(w, o, o->dtype);
  }
  tgi_c_array(w, "y", s->node->dtype, true, s->operands);
  if (s->node->input_count) return;
  tgi_c_array(w, "random", TG_I64, false, NULL);
  C_SIZES(w, {"EARLIER_DRAWS", (int64_t)s->draws});
}

// The scratch takes the place of what the step would have saved.
static void give_scratch(plan *p, const c_writer *w, plan_step *s) {
  int count = s->operand_count;
  for (const c_array *each = w->arrays; each; each = each->next) count++;
  operand *operands = tgi_plan_take(p, count, sizeof *operands), *next = operands;
  if (!operands) return;
  EACH_OPERAND(o, s) {
    if (o->role != AS_SAVED) *next++ = *o;
  }
  for (c_array *each = w->arrays; each; each = each->next) {
    buffer *b = each->scratch && each->is_used
                    ? tgi_new_buffer(p, IN_ARENA, (size_t)each->scratch * size_of(each->dtype))
                    : NULL;
    if (!b) continue;
    if (each->scratch > INT32_MAX / 2) tgi_refuse_step(p->tape, s, "needs scratch of 2^30 elements or more");
    *next = (operand){b, 0, each->scratch, .dtype = each->dtype, AS_SAVED, .writes = true};
    each->source = next++;
  }
  s->operands = operands;
  s->operand_count = (int)(next - operands);
}

static bool does_nothing(const plan_step *s) {
  const bool copies_itself =
      overwrites_variable(s) && s->operand_count == 3 && s->operands[2].buffer == s->operands->buffer;
  return copies_itself || !numel_of(s->node);
}

static void prepare(exporter *e, plan_step *s) {
  void (*write_c)(c_writer *, const node *) = s->op->write_c;
  if (!write_c && overwrites_variable(s)) write_c = assignment_c;
  c_writer *w = tgi_new_c_writer(&e->module, real_of(s->node));
  if (!write_c) tgi_refuse_step(e->tape, s, "has no C; call it outside the function, or on constants alone");
  if (!write_c || !w) return;
  give_arrays(w, s);
  write_c(w, s->node);
  tgi_end_c_body(w);
  give_scratch(e->plan, w, s);
  tgi_enter(&e->known, mixed(WRITER_KEY, (uintptr_t)s), w);
}

void tgi_prepare_operations(exporter *e) {
  for (plan_step **link = &e->plan->steps, *s; (s = *link) && !failed(e->tape);) {
    if (s->kind == FORWARD_STEP && does_nothing(s)) {
      *link = s->next;
      continue;
    }
    if (s->kind == FORWARD_STEP) prepare(e, s);
    link = &s->next;
  }
}

c_writer *tgi_writer_of_operation(exporter *e, const plan_step *s) {
  return tgi_look_up(&e->known, mixed(WRITER_KEY, (uintptr_t)s));
}
