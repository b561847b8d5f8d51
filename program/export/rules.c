// The C of an elementwise rule. A word of the vocabulary states its own. Any other value, and every gradient, is
// recorded on the tape from its one rule, and the nodes are then written down.
#include <string.h>

#include "ops/rule/rule.h"
#include "program/export/export.h"

enum { LONGEST_INLINE = 28 };

tg_dtype tgi_c_rule_type(const tg_dtype *inputs, int count) {
  while (count--) {
    if (is_float(inputs[count])) return real_type(inputs[count]);
  }
  return TG_I64;
}

static const char *parameter_name(const operation *op, int i) {
  return i == GRAD_ARGUMENT ? "grad" : i == RESULT_ARGUMENT ? "y" : rule_parameter(op->elementwise->arity, i);
}

static const char *local_type(tg_dtype dtype) { return dtype == TG_BOOL ? "int" : tgi_c_type(dtype); }

static tg_dtype parameter_type(const operation *op, int i, tg_dtype dtype) {
  return i < MAX_OPERANDS && has_bit(op->unpromoted, i) ? TG_BOOL : dtype;
}

// ---- A rule that is made of others ----

typedef struct {
  c_writer *writer;
  uint32_t first;      // of the nodes
  const char **names;  // of those from there on that have been written
  c_text lines;
  int locals;
} formula;

static const char *name_of(formula *f, const node *n);

static const char *expression_of(formula *f, const node *n) {
  if (tgi_is_cast(n)) return tgi_c_converted(f->writer, name_of(f, n->in[0]), n->in[0]->dtype, n->dtype);
  tg_dtype types[MAX_OPERANDS];
  for (int i = 0; i < n->input_count; i++) types[i] = n->in[i]->dtype;
  const tg_dtype dtype = tgi_c_rule_type(types, n->input_count);
  const char *arguments[RULE_ARGUMENTS] = {0};
  for (int i = 0; i < n->input_count; i++)
    arguments[i] = tgi_c_converted(f->writer, name_of(f, n->in[i]), types[i], parameter_type(n->op, i, dtype));
  return tgi_c_apply_rule(f->writer, n->op, dtype, THE_VALUE, arguments);
}

static const char *name_of(formula *f, const node *n) {
  const char **name = &f->names[n->index - f->first];
  if (*name) return *name;
  if (!n->op) return *name = tgi_c_literal(f->writer, n->dtype, tgi_read(data_of(n), n->dtype, 0));
  const char *expression = expression_of(f, n);
  *name = tgi_c_text(f->writer, "t%d", ++f->locals);
  tgi_put(&f->lines, "const %s %s = %s;\n", local_type(n->dtype), *name, expression);
  return *name;
}

// The body of a function of the rule's parameters.
static const char *recorded_body(c_writer *w, const operation *op, tg_dtype dtype, int wanted) {
  tg_tape *tape = w->module->tape;
  TEMPORARY_NODES(tape);
  tg_tensor given[RULE_ARGUMENTS] = {0}, answer = TG_NONE;
  for (int i = 0; i < op->elementwise->arity; i++) given[i] = tgi_number(tape, parameter_type(op, i, dtype), 1);
  given[GRAD_ARGUMENT] = tgi_number(tape, dtype, 1);
  given[RESULT_ARGUMENT] = tgi_record(tape, op, given, op->elementwise->arity, NULL);
  const node *y = node_of(tape, given[RESULT_ARGUMENT]);
  if (y) op->elementwise->on_tape(&(recording_call){tape, y, wanted, given[GRAD_ARGUMENT], &answer});
  const node *last = y ? node_of(tape, answer) : NULL;
  if (last && wanted == THE_VALUE && last->op == op) tgi_c_refuse(w, tgi_c_text(w, "in %s", tg_dtype_name(dtype)));
  formula f = {w, temporary.count, tgi_c_take(w->module, (tape->count - temporary.count) * sizeof(char *)), {tape}};
  if (!last || !f.names || w->refusal) return "";
  for (int i = 0; i < RULE_ARGUMENTS; i++) {
    if (!is_none(given[i])) f.names[given[i].index - f.first] = parameter_name(op, i);
  }
  const char *value = last->op && !f.names[last->index - f.first] ? expression_of(&f, last) : name_of(&f, last);
  const char *body = tgi_c_text(w, "%sreturn %s;\n", text_of(&f.lines), value);
  close_text(&f.lines);
  return body;
}

static const char *recorded_helper(c_writer *w, const operation *op, tg_dtype dtype, int wanted, const char *name,
                                   const char *const *arguments) {
  const char *body = recorded_body(w, op, dtype, wanted);
  SCOPED_TEXT(head, w->module->tape);
  SCOPED_TEXT(unused, w->module->tape);
  for (int i = 0; i < RULE_ARGUMENTS; i++) {
    if (!arguments[i]) continue;
    tgi_put(&head, "%s%s %s", head.length ? ", " : "", local_type(parameter_type(op, i, dtype)), parameter_name(op, i));
    if (!tgi_find_word(body, body, parameter_name(op, i))) tgi_put(&unused, "(void)%s;\n", parameter_name(op, i));
  }
  return tgi_c_text(w, "static inline %s $%s(%s) {\n%s%s}\n", local_type(op->elementwise->gives_bool ? TG_BOOL : dtype),
                    name, text_of(&head), text_of(&unused), body);
}

// ---- Any rule ----

// A short expression, with the arguments in place of its parameters.
static const char *inlined(c_writer *w, const operation *op, const char *code, const char *const *arguments) {
  SCOPED_TEXT(text, w->module->tape);
  for (size_t length; *code; code += length) {
    length = (size_t)larger((int64_t)tgi_word_length(code), 1);
    const char *argument = NULL;
    for (int i = 0; length == 1 && i < op->elementwise->arity; i++) {
      if (*code == *parameter_name(op, i)) argument = arguments[i];
    }
    if (argument) tgi_put(&text, *argument == '-' ? "(%s)" : "%s", argument);
    if (!argument) tgi_put_bytes(&text, code, length);
  }
  return tgi_c_text(w, "%s", text_of(&text));
}

static const char *helper_for(c_writer *w, const operation *op, tg_dtype dtype, int wanted,
                              const char *const *arguments) {
  const bool is_word = wanted == THE_VALUE && tgi_c_of_rule(op, dtype);
  if (is_word && dtype != TG_I64) return op->name;
  const char *which = wanted == THE_VALUE ? "" : tgi_c_text(w, "_grad_%s", parameter_name(op, wanted));
  const char *name = tgi_c_text(w, "%s%s_%s", op->name, which, tg_dtype_name(dtype));
  if (tgi_c_is_defined(w->module, name)) return name;
  tgi_c_define(
      w, name,
      is_word ? tgi_c_rule_helper(w->module, op, dtype, name) : recorded_helper(w, op, dtype, wanted, name, arguments));
  return name;
}

const char *tgi_c_apply_rule(c_writer *w, const operation *op, tg_dtype dtype, int wanted,
                             const char *const *arguments) {
  const char *own = wanted == THE_VALUE && dtype != TG_I64 ? tgi_c_of_rule(op, dtype) : NULL;
  if (own && strlen(own) <= LONGEST_INLINE)
    return tgi_c_expanded(w->module, dtype, NULL, inlined(w, op, own, arguments));
  SCOPED_TEXT(list, w->module->tape);
  for (int i = 0; i < RULE_ARGUMENTS; i++) {
    if (arguments[i]) tgi_put(&list, "%s%s", list.length ? ", " : "", arguments[i]);
  }
  const char *call = tgi_c_text(w, "$%s(%s)", helper_for(w, op, dtype, wanted, arguments), text_of(&list));
  return tgi_c_expanded(w->module, real_type(dtype), NULL, call);
}
