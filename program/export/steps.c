// One commented function for each step, and the functions that call them in order. Steps with the same text, as in an
// unrolled loop, share one.
#include <string.h>

#include "engine/elementwise.h"
#include "engine/source.h"
#include "program/export/export.h"
#include "program/passes.h"

// A compiler's time for a function, and the stack that it gives it, grow faster than its length.
enum { CALLS_IN_PART = 48, MOST_LISTED = 12, MOST_NAMED = 4 };

typedef struct {
  exporter *exporter;
  c_text parts, calls;  // the finished parts, and the calls of the one that is open
  int count;            // of those
  bool may_fail;
} step_list;

// ---- Comments ----

static void put_operations(c_text *to, const plan_step *s) {
  int count = 0;
  EACH_MEMBER(m, s) {
    const bool is_gradient = m->kind == RULE_STEP && m->wanted != THE_VALUE;
    if (count < MOST_LISTED) tgi_put(to, "%s%s%s", count ? ", " : "", tgi_step_name(m), is_gradient ? "'" : "");
    if (count++ == MOST_LISTED) tgi_put(to, " and more");
  }
}

static void put_names(exporter *e, c_text *to, const plan_step *s) {
  const char *named[MOST_NAMED];
  int count = 0;
  EACH_MEMBER(m, s) EACH_OPERAND(o, m) {
    const char *name = o->buffer->home == IN_EXPORT && count ? NULL : o->buffer->name;
    for (int i = 0; name && i < count; i++) name = strcmp(named[i], name) == 0 ? NULL : name;
    if (!name || count == MOST_NAMED || (o->buffer->home == IN_EXPORT && s->kind != FORWARD_STEP)) continue;
    tgi_put(to, "%s%s", count ? ", " : ", with ", tgi_quoted(e, name));
    named[count++] = name;
  }
}

static void put_shapes(c_text *to, const plan_step *s) {
  if (s->kind == FORWARD_STEP && !s->op->has_effect && s->op->forward) {
    for (int i = 0; i < s->node->input_count; i++) {
      const node *x = s->node->in[i];
      if (!is_absent(x)) tgi_put(to, "%s%s %s", i ? ", " : "", tg_dtype_name(x->dtype), SHAPE_TEXT(shape_of(x)));
    }
    tgi_put(to, " -> ");
  }
  const plan_step *last = s;
  EACH_MEMBER(m, s) last = m;
  const node *checked = s->kind == FORWARD_STEP && !s->op->forward ? s->node->in[0] : NULL;
  tgi_put(to, "%s %s", tg_dtype_name(checked ? checked->dtype : last->operands->dtype),
          SHAPE_TEXT(checked ? shape_of(checked) : last->shape));
}

static void put_comment(exporter *e, c_text *to, const plan_step *s) {
  if (s->kind == CHECK_STEP) {
    tgi_put(to, "// Refuses a gradient or a scaled weight that is not finite.\n");
    return;
  }
  tgi_put(to, "// ");
  put_operations(to, s);
  put_names(e, to, s);
  tgi_put(to, "\n// ");
  put_shapes(to, s);
  const source_line line = tgi_source_line((s->kind == FUSED_STEP ? s->members : s)->call.caller);
  if (*line.text) tgi_put(to, ", from %s", tgi_quoted(e, line.text));
  tgi_put(to, "\n");
}

// ---- Functions ----

static const char *function_for(exporter *e, const plan_step *s, const c_writer *w) {
  typedef struct {
    const char *text, *name;
  } function;
  SCOPED_TEXT(text, e->tape);
  put_comment(e, &text, s);
  const int comment = (int)text.length;
  tgi_put_c_function(&text, w);
  const uint64_t key = tgi_mix_bytes(FUNCTION_KEY, text_of(&text), text.length);
  function *f = tgi_look_up(&e->known, key);
  if (f && strcmp(f->text, text_of(&text)) == 0) return f->name;
  const char *kind = tgi_step_name(s->kind == FUSED_STEP ? s->members : s);
  const function made = {tgi_c_format(&e->module, "%s", text_of(&text)),
                         tgi_c_format(&e->module, "%s_%d", kind, ++e->function_count)};
  if (!(f = tgi_c_take(&e->module, sizeof *f))) return "";
  *f = made;
  tgi_enter(&e->known, key, f);
  tgi_put(&e->functions, "\n%.*sSTEP %s %s%s", comment, f->text, tgi_c_may_fail(w) ? "int" : "void", f->name,
          f->text + comment);
  return f->name;
}

static void end_part(step_list *list) {
  exporter *e = list->exporter;
  const char *calls = text_of(&list->calls);
  if (!list->count) return;
  const int number = ++e->part_count;
  tgi_put(&list->parts, "\nSTEP int steps_%d(%s_state *state", number, e->module.name);
  tgi_put(&e->calls, "  %s = steps_%d(state", number == 1 ? "int error" : "if (!error) error", number);
  for (int i = 0; i < e->plan->input_count; i++) {
    if (!tgi_find_word(calls, calls, tgi_c_format(&e->module, "input%d", i))) continue;
    tgi_put(&list->parts, ", %s", tgi_c_input_parameter(e, i));
    tgi_put(&e->calls, ", input%d", i);
  }
  tgi_put(&list->parts, ") {\n%s%s%s  return 0;\n}\n", list->may_fail ? "  int error;\n" : "",
          tgi_find_word(calls, calls, "state") ? "" : "  (void)state;\n", calls);
  tgi_put(&e->calls, ");\n");
  list->calls.length = list->count = 0;
  list->may_fail = false;
}

// A buffer's mark says that its change has been noted.
static void note_change(exporter *e, const operand *o, uint32_t position) {
  buffer *b = o->buffer;
  change *made = b->home == IN_ARENA || b->mark ? NULL : tgi_c_take(&e->module, sizeof *made);
  if (!made) return;
  *made = (change){e->changes, {b, 0, (int64_t)(b->bytes / size_of(o->dtype)), .dtype = o->dtype}, position};
  e->changes = made;
  b->mark = true;
}

static void add_call(step_list *list, const plan_step *s, const c_writer *w) {
  exporter *e = list->exporter;
  if (w->refusal)
    tgi_refuse_step(e->tape, s->kind == FUSED_STEP ? s->members : s,
                    tgi_c_format(&e->module, "has no C %s", w->refusal));
  const bool may_fail = tgi_c_may_fail(w);
  size_t line_start = list->calls.length;
  tgi_put(&list->calls, "  %s%s(", may_fail ? "if ((error = " : "", function_for(e, s, w));
  int count = 0;
  for (const c_array *each = w->arrays; each; each = each->next) {
    if (!each->is_used) continue;
    tgi_put_item(&list->calls, &line_start, !count++, each->source ? tgi_c_address(e, each->source) : "state->random");
    if (each->is_written && each->source) note_change(e, each->source, s->position);
  }
  tgi_put(&list->calls, may_fail ? ")) != 0) return error;\n" : ");\n");
  if (may_fail) e->last_failure = s->position;
  list->may_fail |= may_fail;
  if (++list->count == CALLS_IN_PART) end_part(list);
}

static void add_check(step_list *list, const plan_step *s, const operand *grad) {
  c_writer *w = grad->count ? tgi_new_c_writer(&list->exporter->module, grad->dtype) : NULL;
  if (!w) return;
  tgi_c_array(w, "grad", grad->dtype, false, grad);
  C_SIZES(w, {"COUNT", grad->count});
  tgi_c(w, "if (!isfinite($largest_size(grad, COUNT))) return $not_finite;\n");
  tgi_end_c_body(w);
  add_call(list, s, w);
}

static void add_maps(step_list *list, const plan_step *s) {
  c_writer *w = tgi_new_c_writer(&list->exporter->module, TG_F32);
  if (!w) return;
  tgi_write_maps(w, s);
  tgi_end_c_body(w);
  add_call(list, s, w);
}

void tgi_write_steps(exporter *e) {
  step_list list = {e, {e->tape}, {e->tape}};
  for (const plan_step *s = e->plan->steps; s && !failed(e->tape); s = s->next) {
    if (s->kind == CHECK_STEP) {
      EACH_OPERAND(o, s) add_check(&list, s, o);
    } else if (s->kind == FORWARD_STEP) {
      add_call(&list, s, tgi_writer_of_operation(e, s));
    } else if (s->kind == OUTPUT_STEP) {
      tgi_enter(&e->known, mixed(OUTPUT_KEY, (uint64_t)s->wanted), s);
    } else {
      add_maps(&list, s);
    }
  }
  end_part(&list);
  tgi_put(&e->functions, "%s%s", e->part_count ? "\n// ---- Their order ----\n" : "", text_of(&list.parts));
  close_text(&list.parts);
  close_text(&list.calls);
}

const plan_step *tgi_output_step(exporter *e, int index) {
  return tgi_look_up(&e->known, mixed(OUTPUT_KEY, (uint64_t)index));
}
