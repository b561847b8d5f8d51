#include "ops/linalg/subscripts.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "engine/handle.h"

static const char ALPHABET[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

typedef struct {
  tg_tape *tape;
  const char *text, *at;
  contraction *read;
  label_set seen, repeated;
} parser;

static __attribute__((format(printf, 3, 4))) bool refuse(const parser *p, tg_status status, const char *fault, ...) {
  enum { MOST_SHOWN = 60 };
  char text[300];
  va_list arguments;
  va_start(arguments, fault);
  vsnprintf(text, sizeof text, fault, arguments);
  va_end(arguments);
  int shown = 0;
  while (shown < MOST_SHOWN && p->text[shown] >= ' ' && p->text[shown] <= '~') shown++;
  tgi_fail(p->tape, status, "\"%.*s%s\": %s", shown, p->text, p->text[shown] ? "…" : "", text);
  return false;
}

static bool skip(parser *p, const char *token) {
  p->at += strspn(p->at, " ");
  const bool found = strncmp(p->at, token, strlen(token)) == 0;
  if (found) p->at += strlen(token);
  return found;
}

// Reads up to the next "," or "->", or the end. `dots` gets the number of letters before "...", or -1 if there is none.
static bool read_letters(parser *p, label_list *list, int *dots) {
  *list = (label_list){0};
  for (*dots = -1;; p->at++) {
    if (*dots < 0 && skip(p, "...")) *dots = list->count;
    p->at += strspn(p->at, " ");
    if (!*p->at || *p->at == ',' || strncmp(p->at, "->", 2) == 0) return true;
    const char *letter = strchr(ALPHABET, *p->at);
    if (!letter) {
      return refuse(p, TG_ERROR_ARGUMENT, "character %td is not a letter, a comma, \"->\" or a tensor's one \"...\"",
                    p->at - p->text);
    }
    if (list->count == TG_MAX_RANK) return refuse(p, TG_ERROR_SHAPE, "a tensor has at most %d axes", TG_MAX_RANK);
    list->at[list->count++] = (uint8_t)(letter - ALPHABET);
  }
}

// The axes of "..." line up from the right, as in broadcasting.
static void expand_dots(label_list *list, int dots, int axes) {
  if (axes == 0) return;
  memmove(list->at + dots + axes, list->at + dots, (size_t)(list->count - dots));
  for (int i = 0; i < axes; i++) list->at[dots + i] = (uint8_t)(LABELS - axes + i);
  list->count += axes;
}

static bool note_sizes(parser *p, int operand, const tg_dims *shape) {
  const label_list *list = &p->read->operands[operand];
  for (int axis = 0; axis < list->count; axis++) {
    const int label = list->at[axis];
    const int64_t own = shape->at[axis],
                  first = shape->at[(const uint8_t *)memchr(list->at, label, TG_MAX_RANK) - list->at];
    int64_t *size = &p->read->sizes[label];
    if (!(p->seen & only(label)) || *size == 1) *size = own;
    if (own != first || (own != *size && own != 1)) {
      return refuse(p, TG_ERROR_SHAPE, "%.*s has size %" PRId64 " in operand %d, %s, but %" PRId64 " before",
                    label < LETTERS ? 1 : 16, label < LETTERS ? ALPHABET + label : "an axis of \"...\"", own, operand,
                    SHAPE_TEXT(shape), own != first ? first : *size);
    }
    p->repeated |= p->seen & only(label);
    p->seen |= only(label);
  }
  return true;
}

static bool read_operand(parser *p, int operand, const tg_dims *shape) {
  label_list *list = &p->read->operands[operand];
  int dots;
  if (!read_letters(p, list, &dots)) return false;
  if (dots < 0 ? list->count != shape->count : list->count > shape->count) {
    return refuse(p, TG_ERROR_SHAPE, "operand %d is %s, but has %d letter%s", operand, SHAPE_TEXT(shape), list->count,
                  list->count == 1 ? "" : "s");
  }
  expand_dots(list, dots, shape->count - list->count);
  return note_sizes(p, operand, shape);
}

static bool check_result(const parser *p, const label_list *list) {
  if (*p->at) return refuse(p, TG_ERROR_ARGUMENT, "there is more after the result's letters");
  label_set taken = 0;
  for (int i = 0; i < list->count; taken |= only(list->at[i++])) {
    if (only(list->at[i]) & p->seen & ~taken) continue;
    return refuse(p, TG_ERROR_ARGUMENT, "the result has %c%s", ALPHABET[list->at[i]],
                  only(list->at[i]) & taken ? " twice" : ", which no operand has");
  }
  return true;
}

// With no "->", the result has "..." and then the letters that appear once, in order.
static bool read_result(parser *p) {
  label_list *list = &p->read->result;
  int dots = 0;
  label_set implied = 0;
  *list = (label_list){0};
  if (!skip(p, "->")) {
    implied = p->seen & ~p->repeated & (only(LETTERS) - 1);
  } else if (!read_letters(p, list, &dots) || !check_result(p, list)) {
    return false;
  }
  const int axes = dots < 0 ? 0 : __builtin_popcountll(p->seen >> LETTERS);
  if (list->count + __builtin_popcountll(implied) + axes > TG_MAX_RANK)
    return refuse(p, TG_ERROR_SHAPE, "the result would have more than %d axes", TG_MAX_RANK);
  for (; implied; implied &= implied - 1) list->at[list->count++] = (uint8_t)__builtin_ctzll(implied);
  expand_dots(list, dots, axes);
  return true;
}

bool tgi_read_subscripts(tg_tape *tape, const char *text, const tg_tensor *operands, int count, contraction *read) {
  parser p = {tape, text ? text : "", text, read};
  if (!text) return refuse(&p, TG_ERROR_ARGUMENT, "the subscripts are null");
  if (count > MOST_OPERANDS)
    return refuse(&p, TG_ERROR_ARGUMENT, "%d operands are more than the limit of %d", count, MOST_OPERANDS);
  size_t listed = 1;
  for (const char *at = text; *at && *at != '>'; at++) listed += *at == ',';
  if (listed != (size_t)count)
    return refuse(&p, TG_ERROR_ARGUMENT, "the count is %d, but the subscripts are for %zu", count, listed);
  for (int i = 0; i < count; i++) {
    const node *x = node_of(tape, operands[i]);
    if (!x || (i && !skip(&p, ",")) || !read_operand(&p, i, shape_of(x))) return false;
  }
  return read_result(&p);
}
