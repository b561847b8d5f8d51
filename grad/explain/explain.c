#include "tapegrad/explain.h"

#include <errno.h>
#include <string.h>

#include "engine/label.h"
#include "grad/explain/conclusions.h"
#include "grad/explain/slider.h"
#include "ops/rule/rule.h"

static const node *subject(tg_tensor y, const FILE *out) {
  if (!out) tgi_fail(y.tape, TG_ERROR_ARGUMENT, "the stream is null");
  return node_of(y.tape, y);
}

static void check_written(tg_tape *tape, FILE *out) {
  if (fflush(out) != 0 || ferror(out)) tgi_fail(tape, TG_ERROR_FILE, "cannot write: %s", strerror(errno));
}

static void check_format(tg_tape *tape, tg_explain_format format) {
  if ((unsigned)format <= TG_EXPLAIN_HTML) return;
  tgi_fail(tape, TG_ERROR_ARGUMENT, "format %d is not TG_EXPLAIN_TEXT, TG_EXPLAIN_DOT or TG_EXPLAIN_HTML", format);
}

static void set_modes(tg_tape *tape) {
  tape->modes.trapping = false;  // an infinite slope is something to show
  tape->modes.replaying = true;  // a user's closure assigns nothing
}

static void write_story(const story *s, const char *hint, tg_explain_format format, FILE *out) {
  if (!hint) hint = "For a slider and the function's curve, call tg_explain_function with a range.";
  if (format == TG_EXPLAIN_TEXT) tgi_write_text(s, out);
  if (format == TG_EXPLAIN_DOT) tgi_write_dot(s, out);
  if (format == TG_EXPLAIN_HTML) tgi_write_html(&(page){s, 1, .hint = hint}, out);
}

tg_status tg_explain(tg_tensor y, tg_explain_format format, FILE *out) {
  tg_tape *tape = y.tape;
  ENTER_UNTRACED(tape);
  check_format(tape, format);
  const node *n = subject(y, out);
  if (!n) return status_of(tape);
  KEEP_MODES_AND_RANDOM(tape);
  set_modes(tape);
  AT_EXIT(tgi_free_story) story s = {.words = {tape}};
  if (tgi_tell_story(tape, n, NULL, &s)) write_story(&s, NULL, format, out);
  if (!failed(tape)) check_written(tape, out);
  return tape->status;
}

static void explain_at_one_point(study *of, tg_explain_format format, FILE *out) {
  tg_tape *tape = of->tape;
  const int shown = of->view.order - 1;
  TEMPORARY_NODES(tape);
  AT_EXIT(tgi_free_story) story s = {.words = {tape}};
  if (!tgi_run_study(of, NULL, shown) || !tgi_tell_story(tape, node_at(tape, of->orders[shown].index), of, &s)) return;
  if (shown && format == TG_EXPLAIN_TEXT && !s.problem) tgi_add_own_derivatives(&s, of);
  if (!failed(tape)) write_story(&s, of->view.hint, format, out);
}

tg_status tg_explain_function(tg_tape *tape, tg_function f, const tg_tensor *inputs, int count, const void *captured,
                              tg_view view, tg_explain_format format, FILE *out) {
  ENTER_UNTRACED(tape);
  check_format(tape, format);
  if (!out) tgi_fail(tape, TG_ERROR_ARGUMENT, "the stream is null");
  if (has_slider_range(&view) && format != TG_EXPLAIN_HTML) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "a range gives a slider, so it needs TG_EXPLAIN_HTML");
  }
  if (!view.order) view.order = 1;
  AT_EXIT(tgi_close_study) study of = {tape, f, inputs, count, captured, view};
  if (!tgi_open_study(&of)) return status_of(tape);
  KEEP_MODES_AND_RANDOM(tape);
  set_modes(tape);
  tape->modes.recording = true;
  if (has_slider_range(&view)) {
    tgi_write_slider_page(&of, out);
  } else {
    explain_at_one_point(&of, format, out);
  }
  if (!failed(tape)) check_written(tape, out);
  return tape->status;
}

// ---- Elementwise operations by name ----

static bool is_listed(const operation *op) { return op && op->elementwise && !op->internal; }

int tg_elementwise_list(tg_elementwise_info *list, int room) {
  int count = 0;
  for (int i = 0; i < tgi_operation_count(); i++) {
    const operation *op = tgi_operation_at(i);
    if (!is_listed(op)) continue;
    if (list && count < room) {
      list[count] = (tg_elementwise_info){op->name, op->elementwise->arity, op->elementwise->parameters};
    }
    count++;
  }
  return count;
}

tg_tensor tg_elementwise(const char *name, const tg_tensor *inputs, int count) {
  tg_tape *tape = inputs ? tape_among(inputs, count) : NULL;
  const operation *op = name ? tgi_find_operation(name) : NULL;
  ENTER_AS(tape, is_listed(op) ? op->name : __func__);
  if (!tape) return invalid(tape);
  if (!is_listed(op)) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "\"%.100s\" is not an elementwise operation; see tg_elementwise_list",
                    name ? name : "");
  }
  const int arity = op->elementwise->arity;
  if (count != arity) return tgi_fail(tape, TG_ERROR_ARGUMENT, "it takes %d inputs, not %d", arity, count);
  tg_tensor operands[MAX_OPERANDS];
  for (int i = 0; i < count; i++) {
    const node *x = node_of(tape, inputs[i]);
    if (x && x->needs_grad && i >= arity - op->elementwise->parameters) {
      tgi_fail(tape, TG_ERROR_ARGUMENT, "argument %d must be a constant, but it depends on a variable", i + 1);
    }
    operands[i] = has_bit(op->unpromoted, i) ? tg_cast(inputs[i], TG_BOOL) : inputs[i];
  }
  return tgi_run(tape, op, operands, count, NULL);
}

typedef struct {
  words words;
  const node *y;
} lone_operation;

static const char *name_of_input(void *context, const node *n) {
  lone_operation *lone = context;
  const char *given = tgi_label_of(lone->words.tape, n);
  if (given) return tgi_say_label(&lone->words, given);
  return n == lone->y->in[0] ? "a" : n == lone->y->in[1] ? "b" : "c";
}

tg_status tg_explain_slope(tg_tensor y, int input, FILE *out) {
  tg_tape *tape = y.tape;
  ENTER_UNTRACED(tape);
  const node *n = subject(y, out);
  if (!n) return status_of(tape);
  lone_operation lone = {{tape}, n};
  const bool has_rule = n->op && n->op->elementwise && n->op->backward && is_float(n->dtype);
  const char *formula = has_rule && input >= 0 && input < n->input_count
                            ? tgi_slope_formula(&(vocabulary){&lone.words, name_of_input, &lone}, n, input, false)
                            : NULL;
  if (!formula) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "%s has no elementwise slope for input %d", tgi_describe(tape, n).text, input);
  } else if (!failed(tape)) {
    fputs(formula, out);
    check_written(tape, out);
  }
  tgi_free_words(&lone.words);
  return tape->status;
}
