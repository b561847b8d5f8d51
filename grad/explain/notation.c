#include "grad/explain/notation.h"

#include <string.h>

// In a pattern, $1 to $3 are the operands. Each is put in parentheses if it binds less tightly than `needs`.
typedef struct {
  const char *name, *pattern;
  binding binds, needs[3];
} notation;

static const notation NOTATIONS[] = {
    {"where", "$2 if $1 else $3", BINDS_CHOICE, {BINDS_LOGIC, BINDS_LOGIC, BINDS_CHOICE}},
    {"logical_and", "$1 and $2", BINDS_LOGIC, {BINDS_COMPARISON, BINDS_COMPARISON}},
    {"logical_or", "$1 or $2", BINDS_LOGIC, {BINDS_COMPARISON, BINDS_COMPARISON}},
    {"eq", "$1 == $2", BINDS_COMPARISON, {BINDS_SUM, BINDS_SUM}},
    {"ne", "$1 != $2", BINDS_COMPARISON, {BINDS_SUM, BINDS_SUM}},
    {"lt", "$1 < $2", BINDS_COMPARISON, {BINDS_SUM, BINDS_SUM}},
    {"le", "$1 <= $2", BINDS_COMPARISON, {BINDS_SUM, BINDS_SUM}},
    {"gt", "$1 > $2", BINDS_COMPARISON, {BINDS_SUM, BINDS_SUM}},
    {"ge", "$1 >= $2", BINDS_COMPARISON, {BINDS_SUM, BINDS_SUM}},
    {"add", "$1 + $2", BINDS_SUM, {BINDS_SUM, BINDS_PRODUCT}},
    {"sub", "$1 - $2", BINDS_SUM, {BINDS_SUM, BINDS_PRODUCT}},
    {"neg", "-$1", BINDS_NEGATIVE, {BINDS_PRODUCT}},
    {"mul", "$1 * $2", BINDS_PRODUCT, {BINDS_PRODUCT, BINDS_FUNCTION}},
    {"mul_or_zero", "$1 * $2", BINDS_PRODUCT, {BINDS_PRODUCT, BINDS_FUNCTION}},
    {"div", "$1/$2", BINDS_PRODUCT, {BINDS_PRODUCT, BINDS_FUNCTION}},
    {"div_or_zero", "$1/$2", BINDS_PRODUCT, {BINDS_PRODUCT, BINDS_FUNCTION}},
    {"pow", "$1^$2", BINDS_POWER, {BINDS_ATOM, BINDS_ATOM}},
    {"square", "$1^2", BINDS_POWER, {BINDS_ATOM}},

    // Internal operations, which no textbook knows by name.
    {"sech2", "sech($1)^2", BINDS_POWER},
};

const char *tgi_enclose(words *w, term x, binding least) {
  return x.binds < least ? tgi_say(w, "(%s)", x.text) : x.text;
}

term tgi_write_name(const char *name) {
  const bool is_logarithm = strncmp(name, "ln ", 3) == 0 && !name[3 + strspn(name + 3, "0123456789.")];
  if (is_logarithm) return (term){name, BINDS_FUNCTION};
  binding binds = BINDS_ATOM;
  int depth = 0;
  for (const char *at = name; *at; at++) {
    depth += (*at == '(') - (*at == ')');
    if (depth == 0 && strchr("+- <>=", *at)) return (term){name, BINDS_COMPARISON};
    if (depth == 0 && strchr("*/^", *at)) binds = BINDS_PRODUCT;
  }
  return (term){name, binds};
}

term tgi_write_call(words *w, const char *name, const term *operands, int count) {
  const char *list = "";
  for (int i = 0; i < count; i++) list = tgi_say(w, "%s%s%s", list, i ? ", " : "", operands[i].text);
  return (term){tgi_say(w, "%s(%s)", name, list), BINDS_ATOM};
}

static term fill_in(words *w, const notation *form, const term *operands) {
  const char *text = "", *rest = form->pattern;
  for (const char *slot; (slot = strchr(rest, '$')); rest = slot + 2) {
    const int i = slot[1] - '1';
    text = tgi_say(w, "%s%.*s%s", text, (int)(slot - rest), rest, tgi_enclose(w, operands[i], form->needs[i]));
  }
  return (term){tgi_say(w, "%s%s", text, rest), form->binds};
}

term tgi_write_operation(words *w, const char *name, const term *operands, int count) {
  if (strcmp(name, "add") == 0 && operands[1].binds == BINDS_NEGATIVE && *operands[1].text) {
    return tgi_write_operation(w, "sub", (term[]){operands[0], {operands[1].text + 1, BINDS_PRODUCT}}, 2);
  }
  for (size_t i = 0; i < sizeof NOTATIONS / sizeof *NOTATIONS; i++) {
    if (strcmp(NOTATIONS[i].name, name) == 0) return fill_in(w, &NOTATIONS[i], operands);
  }
  return tgi_write_call(w, name, operands, count);
}
