// Replaces the $words of c_writer.h, and writes each helper at its first use.
#include <string.h>

#include "engine/elementwise.h"
#include "ops/core/c_module.h"
#include "ops/core/registry.h"

typedef struct c_helper {
  struct c_helper *next;
  const char *name;
  const char *text[2];  // in f32 and in f64
  bool is_written[2];
} c_helper;

static c_helper *known_helper(const c_module *m, const char *name) {
  c_helper *each = m->known;
  while (each && strcmp(each->name, name) != 0) each = each->next;
  return each;
}

bool tgi_c_is_defined(const c_module *m, const char *name) { return known_helper(m, name) != NULL; }

static c_helper *new_helper(c_module *m, const char *name, const char *in_f32, const char *in_f64) {
  c_helper *made = tgi_c_take(m, sizeof *made);
  if (!made) return NULL;
  *made = (c_helper){m->known, name, {in_f32, in_f64}};
  return m->known = made;
}

void tgi_c_define(c_writer *w, const char *name, const char *text) {
  if (known_helper(w->module, name)) return;
  text = tgi_c_format(w->module, "%s", text);
  new_helper(w->module, tgi_c_format(w->module, "%s", name), text, text);
}

const char *tgi_c_of_rule(const operation *op, tg_dtype dtype) {
  const struct elementwise *rule = op->elementwise;
  if (dtype == TG_I64) return rule->integer_c;
  return dtype == TG_F32 && rule->f32_c ? rule->f32_c : rule->c;
}

const char *tgi_c_rule_helper(c_module *m, const operation *op, tg_dtype dtype, const char *name) {
  const struct elementwise *rule = op->elementwise;
  const char *type = dtype == TG_I64 ? "int64_t" : "$real", *body = tgi_c_of_rule(op, dtype);
  SCOPED_TEXT(head, m->tape);
  for (int i = 0; i < rule->arity; i++)
    tgi_put(&head, "%s%s %s", i ? ", " : "", has_bit(op->unpromoted, i) ? "int" : type, rule_parameter(rule->arity, i));
  return tgi_c_format(
      m, strchr(body, ';') ? "static inline %s $%s(%s) {\n%s}\n" : "static inline %s $%s(%s) { return %s; }\n",
      rule->gives_bool ? "int" : type, name, text_of(&head), body);
}

static c_helper *find_helper(c_module *m, const char *name) {
  c_helper *known = known_helper(m, name);
  if (known) return known;
  name = tgi_c_format(m, "%s", name);
  const char *common = tgi_common_c_helper(name);
  if (common) return new_helper(m, name, common, common);
  const operation *op = tgi_find_operation(name);
  if (op && op->elementwise && op->elementwise->c)
    return new_helper(m, name, tgi_c_rule_helper(m, op, TG_F32, name), tgi_c_rule_helper(m, op, TG_F64, name));
  tgi_fail(m->tape, TG_ERROR_ARGUMENT, "an operation's C uses $%s, which is not defined", name);
  return NULL;
}

static void put_helper_name(c_text *to, c_module *m, tg_dtype real, const char *name) {
  c_helper *helper = find_helper(m, name);
  if (!helper) return;
  const bool is_typed = strstr(helper->text[0], "$real") != NULL, is_f64 = is_typed && real == TG_F64;
  tgi_put(to, "%s%s", name, !is_typed ? "" : is_f64 ? "_f64" : "_f32");
  if (helper->is_written[is_f64]) return;
  helper->is_written[is_f64] = true;
  const char *code = tgi_c_expanded(m, is_f64 ? TG_F64 : TG_F32, NULL, helper->text[is_f64]);
  tgi_put(&m->helpers, "\n");
  tgi_put_indented(&m->helpers, code, 0);
}

// The type of the array whose name starts `text`.
static tg_dtype type_at(c_module *m, const c_array *arrays, const char *text) {
  const size_t length = tgi_word_length(text);
  for (const c_array *each = arrays; each; each = each->next) {
    if (strlen(each->name) == length && strncmp(each->name, text, length) == 0) return each->dtype;
  }
  tgi_fail(m->tape, TG_ERROR_ARGUMENT, "an operation's C asks for the type of %.*s, which is no array", (int)length,
           text);
  return TG_F32;
}

// Up to the parenthesis that closes the one before `text`.
static int argument_length(const char *text) {
  int length = 0;
  for (int depth = 1; text[length] && (depth += (text[length] == '(') - (text[length] == ')'));) length++;
  return length;
}

static bool put_word_of_argument(c_text *to, c_module *m, tg_dtype real, const c_array *arrays, const char *word,
                                 const char *argument) {
  const int length = argument_length(argument), first = (int)strcspn(argument, ",");
  if (strcmp(word, "type") == 0) {
    tgi_put(to, "%s", tgi_c_type(type_at(m, arrays, argument)));
  } else if (strcmp(word, "widen") == 0) {
    const char *element = tgi_c_expanded(m, real, arrays, tgi_c_format(m, "%.*s", length, argument));
    tgi_put(to, "%s", tgi_c_converted(&(c_writer){m}, element, type_at(m, arrays, argument), real));
  } else if (strcmp(word, "either") == 0) {
    tgi_put(to, "%.*s", real == TG_F32 ? first : length - first - 2, argument + (real == TG_F32 ? 0 : first + 2));
  } else {
    return false;
  }
  return true;
}

static void put_plain_word(c_text *to, c_module *m, tg_dtype real, const char *word) {
  static const char *const ERRORS[][2] = {
      {"bad_index", "BAD_INDEX"}, {"bad_value", "BAD_VALUE"}, {"not_finite", "NOT_FINITE"}};
  for (size_t i = 0; i < sizeof ERRORS / sizeof *ERRORS; i++) {
    if (strcmp(word, ERRORS[i][0]) != 0) continue;
    tgi_put(to, "%s_%s", m->name, ERRORS[i][1]);
    return;
  }
  if (strcmp(word, "real") == 0) {
    tgi_put(to, "%s", tgi_c_type(real));
  } else if (strcmp(word, "f") == 0) {
    tgi_put_bytes(to, "f", real == TG_F32);
  } else {
    put_helper_name(to, m, real, word);
  }
}

const char *tgi_c_expanded(c_module *m, tg_dtype real, const c_array *arrays, const char *code) {
  if (!strchr(code, '$')) return code;
  SCOPED_TEXT(text, m->tape);
  for (const char *mark; (mark = strchr(code, '$')) && !failed(m->tape);) {
    tgi_put_bytes(&text, code, (size_t)(mark - code));
    char word[96];
    const size_t length = tgi_word_length(mark + 1);
    snprintf(word, sizeof word, "%.*s", (int)length, mark + 1);
    code = mark + 1 + length;
    if (*code == '(' && put_word_of_argument(&text, m, real, arrays, word, code + 1)) {
      code += argument_length(code + 1) + 2;
    } else {
      put_plain_word(&text, m, real, word);
    }
  }
  return tgi_c_format(m, "%s%s", text_of(&text), code);
}
