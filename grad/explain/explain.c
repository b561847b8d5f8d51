#include "tapegrad/explain.h"

#include <errno.h>
#include <string.h>

#include "engine/label.h"
#include "grad/explain/formula.h"
#include "grad/explain/story.h"
#include "ops/rule/rule.h"

static const node *subject(tg_tensor y, const FILE *out) {
  if (!out) tgi_fail(y.tape, TG_ERROR_ARGUMENT, "the stream is null");
  return node_of(y.tape, y);
}

static void check_written(tg_tape *tape, FILE *out) {
  if (fflush(out) != 0 || ferror(out)) tgi_fail(tape, TG_ERROR_FILE, "cannot write: %s", strerror(errno));
}

tg_status tg_explain(tg_tensor y, tg_explain_format format, FILE *out) {
  static void (*const WRITERS[])(const story *, FILE *) = {
      [TG_EXPLAIN_TEXT] = tgi_write_text, [TG_EXPLAIN_DOT] = tgi_write_dot, [TG_EXPLAIN_HTML] = tgi_write_html};
  tg_tape *tape = y.tape;
  ENTER(tape);
  if ((unsigned)format > TG_EXPLAIN_HTML) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "format %d is not TG_EXPLAIN_TEXT, TG_EXPLAIN_DOT or TG_EXPLAIN_HTML", format);
  }
  const node *n = subject(y, out);
  if (!n) return status_of(tape);
  KEEP_MODES_AND_RANDOM(tape);
  tape->modes.trapping = false;  // an infinite slope is something to show
  tape->modes.replaying = true;  // a user's closure assigns nothing
  AT_EXIT(tgi_free_story) story s;
  if (tgi_tell_story(tape, n, &s)) {
    WRITERS[format](&s, out);
    check_written(tape, out);
  }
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
  ENTER(tape);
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
