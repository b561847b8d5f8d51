// Recursive descent, loosest first:
//
//   choice   = operands ["if" operands "else" choice]
//   operands = signed {[operator] signed}
//   signed   = {"-" | "+"} atom [superscript] ["^" signed]
//   atom     = number | name | function arguments | "(" choice ")" | "|" choice "|" | "[" choice {"," choice} "]"
#include "cli/expression.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/reader.h"

enum { LEVEL_OR = 1, LEVEL_AND, LEVEL_COMPARISON, LEVEL_SUM, LEVEL_PRODUCT };

typedef struct {
  const char *symbol, *function;
  int level;
} infix;

static const infix INFIXES[] = {
    {"*", "mul", LEVEL_PRODUCT},    {"/", "div", LEVEL_PRODUCT},       {"+", "add", LEVEL_SUM},
    {"-", "sub", LEVEL_SUM},        {"<", "lt", LEVEL_COMPARISON},     {"<=", "le", LEVEL_COMPARISON},
    {">", "gt", LEVEL_COMPARISON},  {">=", "ge", LEVEL_COMPARISON},    {"==", "eq", LEVEL_COMPARISON},
    {"!=", "ne", LEVEL_COMPARISON}, {"and", "logical_and", LEVEL_AND}, {"or", "logical_or", LEVEL_OR},
};
static const infix SIDE_BY_SIDE = {"", "mul", LEVEL_PRODUCT};

static tg_tensor read_choice(reader *r);
static tg_tensor read_signed(reader *r);
static tg_tensor read_atom(reader *r);

static token advance(reader *r) {
  r->last = r->next;
  r->next = token_after(r->last);
  return r->last;
}

static bool take(reader *r, const char *symbol) {
  const bool found = is_symbol(r->next, symbol);
  if (found) advance(r);
  return found;
}

// Puts an error on the tape down to a token.
static tg_tensor checked(reader *r, token at, tg_tensor value) {
  if (tg_tape_status(r->tape) != TG_OK) complain(r, at, "%s", tg_tape_error(r->tape));
  tg_tape_clear_error(r->tape);
  return r->failed ? TG_NONE : value;
}

static tg_tensor apply(reader *r, token at, const char *function, const tg_tensor *arguments, int count) {
  return r->failed ? TG_NONE : checked(r, at, call_function(function, arguments, count));
}

static tg_tensor number(reader *r, token at, double value) {
  return checked(r, at, tg_full(r->tape, TG_F64, TG_NO_DIMS, value));
}

// Every way that reading calls itself goes through here.
static tg_tensor nested(reader *r, tg_tensor (*read)(reader *)) {
  if (r->depth == MOST_NESTING)
    return complain(r, r->last, "this is nested more than %d deep, which is the limit", MOST_NESTING);
  r->depth++;
  const tg_tensor value = read(r);
  r->depth--;
  return value;
}

static tg_tensor read_inside(reader *r, token opening) {
  const bool inside_bars = r->inside_bars;
  r->inside_bars = is_symbol(opening, "|");
  const tg_tensor value = nested(r, read_choice);
  r->inside_bars = inside_bars;
  return value;
}

static void read_closing(reader *r, token opening, const char *closing) {
  if (take(r, closing)) return;
  if (r->next.kind == TOKEN_END) complain(r, opening, "this is never closed; add %s", closing);
  complain_after_value(r, *closing == ')' ? "\")\"" : *closing == ']' ? "\",\" or \"]\"" : "\"|\"");
}

// The operator that comes next, or null.
static const infix *next_infix(const reader *r) {
  for (size_t i = 0; i < sizeof INFIXES / sizeof *INFIXES; i++) {
    if (is_symbol(r->next, INFIXES[i].symbol)) return &INFIXES[i];
  }
  const bool starts_assignment = !r->given && is_symbol(token_after(r->next), "=");
  const bool starts_factor = (r->next.kind == TOKEN_NAME && !starts_assignment) || is_symbol(r->next, "(") ||
                             is_symbol(r->next, "√") || (is_symbol(r->next, "|") && !r->inside_bars);
  return starts_factor ? &SIDE_BY_SIDE : NULL;
}

static bool at_power(const reader *r) { return is_symbol(r->next, "^") || r->next.kind == TOKEN_SUPERSCRIPT; }

// ---- Atoms ----

static tg_tensor read_vector(reader *r, token opening) {
  tg_tensor *parts = NULL;
  int count = 0, room = 0;
  const int names_before = r->names_read;
  do {
    if (count == room) {
      room = 2 * room + 8;
      tg_tensor *more = realloc(parts, (size_t)room * sizeof *parts);
      if (!more) complain(r, opening, "out of memory");
      if (!more) break;
      parts = more;
    }
    parts[count++] = tg_cast(read_inside(r, opening), TG_F64);
  } while (take(r, ",") && !is_symbol(r->next, "]"));
  if (r->next.kind == TOKEN_NUMBER) complain(r, r->next, "put a comma between the elements, as in [1, 2, 3]");
  read_closing(r, opening, "]");
  tg_tensor vector = r->failed ? TG_NONE : tg_stack(parts, count, 0);
  free(parts);
  if (!r->failed && r->names_read == names_before)
    vector = tg_constant(r->tape, TG_F64, tg_shape(vector), tg_data(vector));
  return checked(r, opening, vector);
}

// "ln 10" and "sin x" need no parentheses, but people differ on what "sin 2x" means.
static tg_tensor read_bare_argument(reader *r, token name, const tg_elementwise_info *function) {
  const bool is_plain =
      r->next.kind == TOKEN_NUMBER || r->next.kind == TOKEN_NAME || (is_symbol(r->next, "|") && !r->inside_bars);
  if (at_power(r)) return complain(r, r->next, "put the power after the argument, as in %s(x)^2", function->name);
  const tg_tensor argument = is_plain && function->inputs == 1 ? nested(r, read_atom) : TG_NONE;
  const bool another_call = r->next.kind == TOKEN_NAME && find_function(&r->functions, r->next);
  if (!argument.tape || at_power(r) || (next_infix(r) == &SIDE_BY_SIDE && !another_call)) {
    return complain(r, name, "put what %s applies to in parentheses, as in %s(...)", function->name, function->name);
  }
  return apply(r, name, function->name, &argument, 1);
}

static tg_tensor read_call(reader *r, token name, const tg_elementwise_info *function) {
  if (!take(r, "(")) return read_bare_argument(r, name, function);
  const token opening = r->last;
  tg_tensor arguments[MOST_ARGUMENTS];
  int count = 0;
  do {
    const tg_tensor argument = read_inside(r, opening);
    if (count < MOST_ARGUMENTS) arguments[count] = argument;
    count++;
  } while (take(r, ","));
  read_closing(r, opening, ")");
  if (count == function->inputs) return apply(r, name, function->name, arguments, count);
  const char *advice = strcmp(function->name, "log") == 0   ? "for another base b, write log(x)/log(b)"
                       : strcmp(function->name, "sum") == 0 ? "put them in brackets, as in sum([x, y])"
                                                            : "`tapegrad ops` shows them";
  return complain(r, name, "%s takes %d argument%s, not %d; %s", function->name, function->inputs,
                  function->inputs == 1 ? "" : "s", count, advice);
}

static tg_tensor named_constant(reader *r, token at, tg_tensor *made, const char *name, double value) {
  if (!made->tape) *made = checked(r, at, tg_label(number(r, at, value), name));
  return *made;
}

static tg_tensor read_name(reader *r, token name) {
  const tg_elementwise_info *function = find_function(&r->functions, name);
  assignment *given = find_given(r, name);
  if (function && (!given || is_symbol(r->next, "("))) return read_call(r, name, function);
  if (given) {
    given->used = true;
    r->names_read++;
    return given->value;
  }
  if (is_word(name, "pi") || is_word(name, "π")) return named_constant(r, name, &r->pi, "pi", M_PI);
  if (is_word(name, "e")) return named_constant(r, name, &r->e, "e", M_E);
  if (is_word(name, "inf") || is_word(name, "infinity")) return number(r, name, INFINITY);
  return is_word(name, "nan") ? number(r, name, NAN) : complain_of_name(r, name);
}

static tg_tensor read_atom(reader *r) {
  const token first = r->next;
  if (first.kind == TOKEN_NUMBER && isinf(first.number))
    return complain(r, first, "this is too large; the most is about 1.8e308");
  if (first.kind == TOKEN_NUMBER) return number(r, advance(r), first.number);
  if (first.kind == TOKEN_NAME) return read_name(r, advance(r));
  if (take(r, "[")) return read_vector(r, first);
  if (take(r, "√")) return apply(r, first, "sqrt", (tg_tensor[]){nested(r, read_atom)}, 1);
  if (!take(r, "(") && !take(r, "|")) return complain_of_no_value(r);
  const tg_tensor inner = read_inside(r, first);
  read_closing(r, first, is_symbol(first, "(") ? ")" : "|");
  return is_symbol(first, "(") ? inner : apply(r, first, "abs", &inner, 1);
}

// ---- Operators ----

static tg_tensor read_power(reader *r) {
  const int names_before = r->names_read;
  const tg_tensor base = read_atom(r);
  if (!at_power(r)) return base;
  const bool base_is_fixed = r->names_read == names_before;
  const token sign = advance(r);
  const tg_tensor exponent = sign.kind == TOKEN_SUPERSCRIPT ? number(r, sign, sign.number) : nested(r, read_signed);
  if (base_is_fixed && r->last.kind == TOKEN_NUMBER && next_infix(r) == &SIDE_BY_SIDE &&
      r->next.start == r->last.start + r->last.length) {
    return complain(r, r->next, "is this part of the exponent? Write e^(2x) if so, or e^2 * x if not");
  }
  if (r->e.tape && base.index == r->e.index) return apply(r, sign, "exp", &exponent, 1);
  return apply(r, sign, "pow", (tg_tensor[]){base, exponent}, 2);
}

static tg_tensor read_signed(reader *r) {
  const token sign = r->next;
  if (!take(r, "-") && !take(r, "+")) return read_power(r);
  const token first = r->next;
  const tg_tensor value = nested(r, read_signed);
  if (is_symbol(sign, "+")) return value;
  const bool is_literal = first.kind == TOKEN_NUMBER && r->last.start == first.start;
  return is_literal ? number(r, first, -first.number) : apply(r, sign, "neg", &value, 1);
}

// Reads operands joined by operators of this level or a tighter one.
static tg_tensor read_operands(reader *r, int level) {
  tg_tensor left = read_signed(r);
  for (const infix *before = NULL, *op; (op = next_infix(r)) && op->level >= level; before = op) {
    if (op == &SIDE_BY_SIDE && before && strcmp(before->symbol, "/") == 0) {
      return complain(r, r->next, "is this above or below the line? Write a/(b x) or (a/b) x");
    }
    if (op->level == LEVEL_COMPARISON && before && before->level == LEVEL_COMPARISON) {
      return complain(r, r->next, "comparisons do not chain; write a < x and x < b");
    }
    const token at = op == &SIDE_BY_SIDE ? r->next : advance(r);
    const tg_tensor right = read_operands(r, op->level + 1);
    left = apply(r, at, op->function, (tg_tensor[]){left, right}, 2);
  }
  return left;
}

static tg_tensor read_choice(reader *r) {
  const tg_tensor chosen = read_operands(r, LEVEL_OR);
  const token word = r->next;
  if (!take(r, "if")) return chosen;
  const tg_tensor condition = read_operands(r, LEVEL_OR);
  if (!take(r, "else")) return complain_after_value(r, "\"else\"");
  const tg_tensor otherwise = nested(r, read_choice);
  return apply(r, word, "where", (tg_tensor[]){condition, chosen, otherwise}, 3);
}

// ---- Whole texts ----

static void start(reader *r, tg_tape *tape, const char *text, assignments *given, mistake *problem) {
  *r = (reader){tape, text, .last = {.start = text, .symbol = ""}, .given = given, .problem = problem};
  if (strnlen(text, MOST_TEXT_BYTES + 1) > MOST_TEXT_BYTES) {
    complain(r, (token){.start = text + MOST_TEXT_BYTES}, "this is longer than %d bytes, which is the limit",
             MOST_TEXT_BYTES);
    return;
  }
  r->next = read_token(text);
  list_functions(&r->functions);
}

static void copy_name(reader *r, token name, char *to) {
  if (name.length > MOST_NAME_BYTES) complain(r, name, "a name may have up to %d bytes", MOST_NAME_BYTES);
  snprintf(to, MOST_NAME_BYTES + 1, "%.*s", name.length, name.start);
}

static void read_assignment(reader *r, assignments *given) {
  const token name = advance(r);
  if (name.kind != TOKEN_NAME || !take(r, "=")) {
    complain(r, name,
             "expected a value such as x=2 here; if this is part of the expression, put all of that in quotes");
  }
  if (given->count == MOST_ASSIGNMENTS) complain(r, name, "there may be up to %d values", MOST_ASSIGNMENTS);
  if (r->failed) return;
  assignment made = {0};
  copy_name(r, name, made.name);
  for (int i = 0; i < given->count; i++) {
    if (strcmp(given->at[i].name, made.name) == 0) complain(r, name, "%s has a value already; give it once", made.name);
  }
  made.value = checked(r, name, tg_cast(read_choice(r), TG_F64));
  if (take(r, "..")) made.end = checked(r, name, tg_cast(read_choice(r), TG_F64));
  given->at[given->count++] = made;
}

bool read_assignments(tg_tape *tape, const char *text, assignments *given, mistake *problem) {
  reader r;
  start(&r, tape, text, NULL, problem);
  given->count = 0;
  while (r.next.kind != TOKEN_END) {
    read_assignment(&r, given);
    if (is_symbol(r.next, ",") && token_after(r.next).kind != TOKEN_NUMBER) advance(&r);
    if (r.next.kind != TOKEN_END && r.next.kind != TOKEN_NAME) complain_after_value(&r, NULL);
  }
  return !r.failed;
}

// Steps over "y =" or "f(x, y) =", and gives the y or f.
static void read_heading(reader *r, char *name) {
  token at = token_after(r->next);
  if (is_symbol(at, "(")) {
    do at = token_after(at);
    while (at.kind == TOKEN_NAME || is_symbol(at, ","));
    if (!is_symbol(at, ")")) return;
    at = token_after(at);
  }
  if (r->next.kind != TOKEN_NAME || !is_symbol(at, "=") || find_function(&r->functions, r->next)) return;
  copy_name(r, r->next, name);
  if (r->failed) return;
  r->next = at;
  advance(r);
}

bool read_result_name(const char *text, char name[MOST_NAME_BYTES + 1]) {
  reader r;
  mistake problem;
  start(&r, NULL, text, NULL, &problem);
  *name = '\0';
  read_heading(&r, name);
  return *name != '\0';
}

bool read_expression(tg_tape *tape, const char *text, assignments *given, tg_tensor *result, mistake *problem) {
  reader r;
  start(&r, tape, text, given, problem);
  char name[MOST_NAME_BYTES + 1] = "";
  if (!r.failed) read_heading(&r, name);
  const token first = r.next;
  tg_tensor value = tg_cast(read_choice(&r), TG_F64);
  if (r.next.kind != TOKEN_END) complain_after_value(&r, NULL);
  bool is_given = false;  // and so has a name of its own
  for (int i = 0; i < given->count; i++) is_given |= value.index == given->at[i].value.index;
  if (*name && !is_given) value = tg_label(value, name);
  *result = checked(&r, first, value);
  return !r.failed;
}
