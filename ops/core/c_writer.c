// One function of an export, from its operation's calls to its text.
#include <inttypes.h>
#include <string.h>

#include "ops/core/c_module.h"

typedef struct c_constant {
  struct c_constant *next;
  const char *name;
  bool is_size;
  int64_t size;
  double number;
} c_constant;

typedef struct c_piece {
  struct c_piece *next;
  const char *text;
} c_piece;

void *tgi_c_take(c_module *m, size_t bytes) {
  void *room = failed(m->tape) ? NULL : tgi_arena_take(m->tape, &m->memory, bytes);
  return room ? memset(room, 0, bytes) : NULL;
}

static const char *kept_text(c_module *m, const c_text *text) {
  char *copy = tgi_c_take(m, text->length + 1);
  return copy ? memcpy(copy, text_of(text), text->length) : "";
}

__attribute__((format(printf, 2, 0))) static const char *formatted(c_module *m, const char *format, va_list arguments) {
  SCOPED_TEXT(text, m->tape);
  tgi_put_list(&text, format, arguments);
  return kept_text(m, &text);
}

const char *tgi_c_format(c_module *m, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *text = formatted(m, format, arguments);
  va_end(arguments);
  return text;
}

const char *tgi_c_text(c_writer *w, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *text = formatted(w->module, format, arguments);
  va_end(arguments);
  return text;
}

// ---- What an operation says ----

c_writer *tgi_new_c_writer(c_module *m, tg_dtype real) {
  c_writer *w = tgi_c_take(m, sizeof *w);
  if (w) *w = (c_writer){m, real, .end = &w->pieces, .body = ""};
  return w;
}

c_array *tgi_c_array(c_writer *w, const char *name, tg_dtype dtype, bool is_written, const void *source) {
  c_array **end = &w->arrays;
  while (*end) end = &(*end)->next;
  name = tgi_c_format(w->module, "%s", name);
  *end = tgi_c_take(w->module, sizeof **end);
  if (*end) **end = (c_array){NULL, name, dtype, is_written, .source = source};
  return *end;
}

// The inputs are the arrays with no name yet.
void tgi_c_inputs(c_writer *w, const char *const *names) {
  for (c_array *each = w->arrays; each && *names; each = each->next) {
    if (!*each->name) each->name = tgi_c_format(w->module, "%s", *names++);
  }
}

static c_array *array_called(const c_writer *w, const char *name) {
  c_array *each = w->arrays;
  while (each && strcmp(each->name, name) != 0) each = each->next;
  return each;
}

void tgi_c_overwrites(c_writer *w, const char *input) {
  c_array *array = array_called(w, input);
  if (array) array->is_written = true;
}

void tgi_c_scratch(c_writer *w, const char *name, tg_dtype dtype, int64_t count) {
  c_array *made = tgi_c_array(w, name, dtype, true, NULL);
  if (made) made->scratch = larger(count, 1);
}

static void add_constant(c_writer *w, c_constant value) {
  c_constant **end = &w->constants;
  while (*end && strcmp((*end)->name, value.name) != 0) end = &(*end)->next;
  if (*end) return;
  value.name = tgi_c_format(w->module, "%s", value.name);
  *end = tgi_c_take(w->module, sizeof **end);
  if (*end) **end = value;
}

void tgi_c_sizes(c_writer *w, const c_size *sizes) {
  for (; sizes->name; sizes++) add_constant(w, (c_constant){NULL, sizes->name, true, sizes->value});
}

void tgi_c_number(c_writer *w, const char *name, double value) {
  add_constant(w, (c_constant){.name = name, .number = value});
}

void tgi_c(c_writer *w, const char *format, ...) {
  c_piece *piece = tgi_c_take(w->module, sizeof *piece);
  if (!piece) return;
  va_list arguments;
  va_start(arguments, format);
  piece->text = formatted(w->module, format, arguments);
  va_end(arguments);
  *w->end = piece;
  w->end = &piece->next;
}

void tgi_c_refuse(c_writer *w, const char *when) {
  if (!w->refusal) w->refusal = tgi_c_format(w->module, "%s", when);
}

// ---- Loops and expressions ----

void tgi_c_open_loops(c_writer *w, const tg_dims *sizes) {
  for (int axis = 0, i = 0; axis < sizes->count; axis++) {
    if (sizes->at[axis] == 1) continue;
    tgi_c(w, "for (int i%d = 0; i%d < %" PRId64 "; i%d++) {\n", i, i, sizes->at[axis], i);
    i++;
  }
}

void tgi_c_close_loops(c_writer *w, const tg_dims *sizes) {
  for (int axis = 0; axis < sizes->count; axis++) {
    if (sizes->at[axis] != 1) tgi_c(w, "}\n");
  }
}

static int64_t put_sign(c_text *sum, int64_t term) {
  tgi_put(sum, "%s", term < 0 ? (sum->length ? " - " : "-") : sum->length ? " + " : "");
  return term < 0 ? -term : term;
}

const char *tgi_c_offset(c_writer *w, const tg_dims *sizes, const tg_dims *strides, int64_t first) {
  SCOPED_TEXT(sum, w->module->tape);
  for (int axis = 0, i = 0; axis < sizes->count; i += sizes->at[axis++] != 1) {
    if (sizes->at[axis] == 1 || !strides->at[axis]) continue;
    const int64_t stride = put_sign(&sum, strides->at[axis]);
    tgi_put(&sum, stride == 1 ? "i%d" : "i%d * %" PRId64, i, stride);
  }
  if (first || !sum.length) tgi_put(&sum, "%" PRId64, put_sign(&sum, first));
  return kept_text(w->module, &sum);
}

const char *tgi_c_counted_offset(c_writer *w, const char *index, const tg_dims *sizes, const tg_dims *strides,
                                 int first, int end) {
  SCOPED_TEXT(sum, w->module->tape);
  for (int axis = first, next; axis < end; axis = next) {
    for (next = axis + 1; next < end && strides->at[next - 1] == strides->at[next] * sizes->at[next];) next++;
    const int64_t size = tgi_span(sizes, axis, next), inner = tgi_span(sizes, next, end),
                  stride = strides->at[next - 1];
    if (size <= 1 || !stride) continue;
    tgi_put(&sum, "%s%s", sum.length ? " + " : "", index);
    if (inner > 1) tgi_put(&sum, " / %" PRId64, inner);
    if (tgi_span(sizes, first, axis) > 1) tgi_put(&sum, " %% %" PRId64, size);
    if (stride > 1) tgi_put(&sum, " * %" PRId64, stride);
  }
  return sum.length ? kept_text(w->module, &sum) : "0";
}

const char *tgi_c_element(c_writer *w, const char *input, const char *index) {
  const c_array *array = array_called(w, input);
  return array && array->everywhere ? array->everywhere : tgi_c_text(w, "%s[%s]", input, index);
}

const char *tgi_c_literal(c_writer *w, tg_dtype dtype, double value) {
  number_slot element;
  tgi_write(&element, dtype, 0, value);
  SCOPED_TEXT(text, w->module->tape);
  tgi_put_element(&text, dtype, &element, false);
  return kept_text(w->module, &text);
}

static const char *applied(c_module *m, tg_dtype real, const char *helper, const char *argument) {
  return tgi_c_format(m, "%s(%s)", tgi_c_expanded(m, real, NULL, helper), argument);
}

// The expression is a name, an element, a call or a cast of one.
const char *tgi_c_converted(c_writer *w, const char *expression, tg_dtype from, tg_dtype to) {
  c_module *m = w->module;
  if (from == to) return expression;
  if (is_half(from))
    return tgi_c_converted(w, applied(m, TG_F32, from == TG_F16 ? "$from_f16" : "$from_bf16", expression), TG_F32, to);
  if (is_half(to)) {
    const char *single =
        from == TG_F64 ? applied(m, from, "$rounded_to_odd", expression) : tgi_c_converted(w, expression, from, TG_F32);
    return applied(m, TG_F32, to == TG_F16 ? "$to_f16" : "$to_bf16", single);
  }
  if (to == TG_BOOL || from == TG_BOOL) return tgi_c_format(m, "(%s)(%s != 0)", tgi_c_type(to), expression);
  if (is_float(from) && !is_float(to))
    return tgi_c_converted(w, applied(m, from, "$to_integer", expression), TG_I64, to);
  return tgi_c_format(m, "(%s)%s", tgi_c_type(to), expression);
}

// ---- The function ----

static bool uses(const c_writer *w, const char *name) { return *name && tgi_find_word(w->body, w->body, name); }

void tgi_end_c_body(c_writer *w) {
  SCOPED_TEXT(body, w->module->tape);
  for (const c_piece *each = w->pieces; each; each = each->next) tgi_put(&body, "%s", each->text);
  w->body = kept_text(w->module, &body);
  for (c_array *each = w->arrays; each; each = each->next) each->is_used = uses(w, each->name);
  for (const c_constant *each = w->constants; each; each = each->next) {
    if ((each->size > INT32_MAX || each->size < -INT32_MAX) && uses(w, each->name))
      tgi_c_refuse(w, "with a size of 2^31 or more");
  }
}

bool tgi_c_may_fail(const c_writer *w) {
  return strstr(w->body, "$bad_index") || strstr(w->body, "$bad_value") || strstr(w->body, "$not_finite");
}

static void put_constants(c_text *to, const c_writer *w, bool sizes) {
  size_t line_start = to->length;
  int count = 0;
  for (const c_constant *each = w->constants; each; each = each->next) {
    if (each->is_size != sizes || !uses(w, each->name)) continue;
    if (!count) tgi_put(to, sizes ? "  enum { " : "  const %s ", tgi_c_type(w->real));
    const char *value = sizes ? tgi_c_format(w->module, "%" PRId64, each->size)
                              : tgi_c_literal(&(c_writer){w->module}, w->real, each->number);
    tgi_put_item(to, &line_start, !count++, tgi_c_format(w->module, "%s = %s", each->name, value));
  }
  if (count) tgi_put(to, sizes ? " };\n" : ";\n");
}

void tgi_put_c_function(c_text *to, const c_writer *w) {
  size_t line_start = to->length - 24;  // its name comes first
  int count = 0;
  tgi_put(to, "(");
  for (const c_array *each = w->arrays; each; each = each->next) {
    if (!each->is_used) continue;
    tgi_put_item(to, &line_start, !count++,
                 tgi_c_format(w->module, "%s%s *restrict %s", each->is_written ? "" : "const ", tgi_c_type(each->dtype),
                              each->name));
  }
  tgi_put(to, "%s) {\n", count ? "" : "void");
  put_constants(to, w, true);
  put_constants(to, w, false);
  tgi_put_indented(to, tgi_c_expanded(w->module, w->real, w->arrays, w->body), 1);
  tgi_put(to, "%s}\n", tgi_c_may_fail(w) ? "  return 0;\n" : "");
}
