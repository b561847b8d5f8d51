#include "grad/explain/formula.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/label.h"
#include "grad/explain/notation.h"
#include "grad/replay.h"
#include "ops/linalg/matmul.h"
#include "ops/rule/rule.h"

enum { MOST_VISITS = 600, MOST_FACTORS = 12, MOST_ARGUMENTS = 6, LONGEST_GRADIENT = 64 };

// One formula being written.
typedef struct {
  const vocabulary *vocabulary;
  words *words;
  uint32_t first_new;   // the rule made the nodes from here on
  const node *opened;   // an older node to write out as well: exp's slope is exp(x), not v1
  const node *adjoint;  // the rule's stand-in for the adjoint, if it goes by name
  const char *adjoint_name;
  const operation *differentiated;
  int visits;  // bounds the work and the depth, since a user's rule can be of any size
  bool gave_up;
} writer;

static term write_node(writer *f, const node *n);

// A user's operation may bear the name of one of ours.
bool tgi_is_operation(const node *n, const char *name) {
  return n->op && !runs_user_code(n->op) && strcmp(n->op->name, name) == 0;
}

static bool is(const node *n, const char *name) { return tgi_is_operation(n, name); }
bool tgi_is_unspoken(const node *n) { return is_absent(n) || is(n, "draw"); }
static bool is_open(const writer *f, const node *n) { return n->op && (n->index >= f->first_new || n == f->opened); }
static double number_in(const node *n) { return tgi_read(data_of(n), n->dtype, 0); }

static bool may_visit(writer *f) {
  if (++f->visits > MOST_VISITS) f->gave_up = true;
  return !f->gave_up;
}

bool tgi_is_plain_number(const tg_tape *tape, const node *n) {
  if (is(n, "cast") && !n->in[0]->op && !tgi_label_of(tape, n)) n = n->in[0];
  return !n->op && !variable_of(n) && !is_absent(n) && shape_of(n)->count == 0 && !tgi_label_of(tape, n);
}

// Whether n is a plain number, or was worked out from plain numbers by the rule.
static bool is_number(writer *f, const node *n) {
  if (n == f->adjoint || !may_visit(f)) return false;
  if (!is_open(f, n)) return tgi_is_plain_number(f->words->tape, n);
  for (int i = 0; i < n->input_count; i++) {
    if (!is_number(f, n->in[i])) return false;
  }
  return shape_of(n)->count == 0;
}

static bool equals(writer *f, const node *n, double value) { return is_number(f, n) && number_in(n) == value; }

// An internal operation computes a slope without losing digits, but is shown in the textbook's form.
static bool has_textbook_form(const node *n) { return n->op->elementwise && n->op->elementwise->textbook; }

static const node *textbook_form(tg_tape *tape, const node *n) {
  tg_tensor formula;
  n->op->elementwise->textbook(&(recording_call){tape, n, .result = &formula});
  const node *plain = node_of(tape, formula);
  return plain ? plain : n->in[0];
}

static bool only_moves(const node *n) {
  return is(n, "cast") || is(n, "reshape") || (is(n, "broadcast_to") && numel_of(n) == numel_of(n->in[0]));
}

// Steps over what a reader does not need: casts, reshapes, a power of 1, and choices that plain numbers have decided.
static const node *essence(writer *f, const node *n) {
  while (is_open(f, n) && may_visit(f)) {
    if (only_moves(n) || (is(n, "pow") && equals(f, n->in[1], 1)) ||
        (is(n, "ne") && equals(f, n->in[1], 0) && essence(f, n->in[0])->dtype == TG_BOOL)) {
      n = n->in[0];
    } else if (is(n, "where") && is_number(f, n->in[0])) {
      n = n->in[number_in(n->in[0]) != 0 ? 1 : 2];
    } else if (has_textbook_form(n)) {
      n = textbook_form(f->words->tape, n);
    } else {
      break;
    }
  }
  return n;
}

static term write_number(words *w, double value) {
  return (term){tgi_say_number(w, value), value < 0 ? BINDS_NEGATIVE : BINDS_ATOM};
}

// ---- Products, gathered into one fraction ----

typedef struct {
  term base;
  int power;
  enum { STANDS_FIRST, STANDS_IN_ORDER, STANDS_LAST, STANDINGS } stands;  // sqrt(pi) x ln 10
} factor;

typedef struct {
  double above, below;  // the numbers
  factor factors[MOST_FACTORS];
  int count;
} product;

static void put_factor(writer *f, product *p, factor next) {
  for (int i = 0; i < p->count; i++) {
    if (strcmp(p->factors[i].base.text, next.base.text) != 0 || (p->factors[i].power > 0) != (next.power > 0)) continue;
    p->factors[i].power += next.power;
    return;
  }
  if (p->count == MOST_FACTORS) f->gave_up = true;
  if (!f->gave_up) p->factors[p->count++] = next;
}

static bool is_product(const node *n) { return is(n, "mul") || is(n, "mul_or_zero"); }
static bool is_quotient(const node *n) { return is(n, "div") || is(n, "div_or_zero"); }
static bool has_factors(const writer *f, const node *n) {
  return is_open(f, n) && (is_product(n) || is_quotient(n) || is(n, "neg") || is(n, "reciprocal"));
}

// A named constant such as "1/ln 10" may have a number above the line and its name below.
static void put_constant(writer *f, product *p, const char *name, int power) {
  char *end;
  const long number = strtol(name, &end, 10);
  const bool is_fraction = end > name && *end == '/';
  if (is_fraction) *(power > 0 ? &p->above : &p->below) *= (double)number;
  const term base = tgi_write_name(tgi_say_label(f->words, is_fraction ? end + 1 : name));
  put_factor(f, p,
             (factor){base, is_fraction ? -power : power, base.binds == BINDS_FUNCTION ? STANDS_LAST : STANDS_FIRST});
}

// Multiplies p by n to the given power, 1 or -1.
static void gather(writer *f, product *p, const node *n, int power) {
  n = essence(f, n);
  if (!may_visit(f) || (is_open(f, n) && is(n, "pow") && equals(f, n->in[1], 0))) return;
  const char *constant = n->index >= f->first_new && !n->op ? tgi_label_of(f->words->tape, n) : NULL;
  if (has_factors(f, n)) {
    if (is(n, "neg")) p->above = -p->above;
    gather(f, p, n->in[0], is(n, "reciprocal") ? -power : power);
    if (n->input_count == 2) gather(f, p, n->in[1], is_quotient(n) ? -power : power);
  } else if (is(n, "log") && is_number(f, n) && number_in(n->in[0]) > 1) {
    put_constant(f, p, tgi_say(f->words, "ln %s", tgi_say_number(f->words, number_in(n->in[0]))), power);
  } else if (is_number(f, n)) {
    *(power > 0 ? &p->above : &p->below) *= number_in(n);
  } else if (constant) {
    put_constant(f, p, constant, power);
  } else {
    put_factor(f, p, (factor){write_node(f, n), power, STANDS_IN_ORDER});
  }
}

// One side of the fraction. A number in front and a logarithm behind need no `*`: "2 x ln 10".
static term write_side(words *w, const product *p, double number, int side) {
  term line = write_number(w, number);
  bool only_number = true;
  for (unsigned stands = STANDS_FIRST; stands < STANDINGS; stands++) {
    for (const factor *each = p->factors; each < p->factors + p->count; each++) {
      const int power = each->power * side;
      if (power <= 0 || each->stands != stands) continue;
      const term next =
          power == 1 ? each->base : tgi_write_operation(w, "pow", (term[]){each->base, write_number(w, power)}, 2);
      if (only_number && number == 1) {
        line = next;
      } else {
        const char *text = tgi_enclose(w, next, BINDS_FUNCTION);
        const bool side_by_side = (only_number || stands == STANDS_LAST) && !strchr("0123456789", *text);
        line = (term){tgi_say(w, "%s%s%s", tgi_enclose(w, line, BINDS_PRODUCT), side_by_side ? " " : " * ", text),
                      BINDS_PRODUCT};
      }
      only_number = false;
    }
  }
  return line;
}

static bool is_small_whole(double value) { return value == floor(value) && value >= 1 && value <= 16; }

static term write_product(writer *f, const node *n) {
  product p = {.above = 1, .below = 1};
  gather(f, &p, n, 1);
  const bool negative = (p.above < 0) != (p.below < 0);
  double above = fabs(p.above), below = fabs(p.below);
  if (above == 0 && below != 0) return write_number(f->words, 0);
  if (below != 0 && is_small_whole(above / below)) {
    above /= below;
    below = 1;
  } else if (p.count && is_small_whole(below / above)) {  // x/2 rather than 0.5 x
    below /= above;
    above = 1;
  }
  term result = write_side(f->words, &p, above, 1);
  const term divisor = write_side(f->words, &p, below, -1);
  if (strcmp(divisor.text, "1") != 0) result = tgi_write_operation(f->words, "div", (term[]){result, divisor}, 2);
  return negative ? tgi_write_operation(f->words, "neg", &result, 1) : result;
}

// ---- Any node ----

static const char *shown_name(const writer *f, const node *n) {
  if (is(n, "cast")) return tg_dtype_name(n->dtype);
  if (is(n, "permute") && shape_of(n)->count == 2 && ((const tg_dims *)capture_of(n))->at[0] == 1) return "transpose";
  return tgi_say_label(f->words, n->op->name);
}

static term write_operand(writer *f, const node *n, int input) {
  const term operand = write_node(f, n->in[input]);
  return is(n, "matmul") && tgi_reads_transposed(n, input) ? tgi_write_call(f->words, "transpose", &operand, 1)
                                                           : operand;
}

static term write_operation(writer *f, const node *n) {
  term operands[MOST_ARGUMENTS];
  int count = 0;
  for (int i = 0; i < n->input_count && count < MOST_ARGUMENTS; i++) {
    if (!tgi_is_unspoken(n->in[i])) operands[count++] = write_operand(f, n, i);
  }
  if (n->input_count > MOST_ARGUMENTS && count == MOST_ARGUMENTS) operands[count - 1] = (term){"...", BINDS_ATOM};
  const char *name = shown_name(f, n);
  return n->op->elementwise ? tgi_write_operation(f->words, name, operands, count)
                            : tgi_write_call(f->words, name, operands, count);
}

// The gradient of cumsum is a cumsum too, but with options that its name does not show.
static bool speaks_for_itself(const writer *f, const node *n) {
  if (n->op->elementwise || is(n, "matmul") || is(n, "permute")) return true;
  return !n->op->internal && !is(n, "raw_gradient") && n->op != f->differentiated;
}

static term write_node(writer *f, const node *n) {
  n = essence(f, n);
  if (n == f->adjoint) return (term){f->adjoint_name, BINDS_ATOM};
  if (has_factors(f, n)) return write_product(f, n);
  if (!n->op && n->dtype == TG_BOOL && is_number(f, n)) return (term){number_in(n) != 0 ? "true" : "false", BINDS_ATOM};
  if (is_number(f, n)) return write_number(f->words, number_in(n));
  if (n->index < f->first_new && n != f->opened)
    return tgi_write_name(f->vocabulary->name_of(f->vocabulary->context, n));
  if (n->op && !f->gave_up && speaks_for_itself(f, n)) return write_operation(f, n);
  const char *constant = tgi_label_of(f->words->tape, n);
  if (!constant) f->gave_up = true;  // or else the rule computed it from raw data
  return tgi_write_name(constant ? tgi_say_label(f->words, constant) : "?");
}

static writer start(const vocabulary *v) { return (writer){v, v->words, .first_new = v->words->tape->count}; }

const char *tgi_value_formula(const vocabulary *v, const node *y) {
  writer f = start(v);
  f.opened = has_textbook_form(y) ? y : NULL;
  const term formula = f.opened ? write_node(&f, y) : write_operation(&f, y);
  tgi_truncate(v->words->tape, f.first_new);
  return formula.text;
}

const node *tgi_record_slope(tg_tape *tape, const node *y, int input) {
  tg_tensor slope = TG_NONE;
  const tg_tensor one = tgi_number(tape, y->dtype, 1);
  if (!failed(tape)) y->op->elementwise->on_tape(&(recording_call){tape, y, input, one, &slope});
  return is_none(slope) ? NULL : node_of(tape, slope);
}

const char *tgi_slope_formula(const vocabulary *v, const node *y, int input, bool as_factor) {
  writer f = start(v);
  f.opened = y;
  const node *slope = tgi_record_slope(v->words->tape, y, input);
  term formula = slope ? write_node(&f, slope) : (term){NULL};
  if (f.gave_up)
    formula = (term){tgi_say(v->words, "%s'(%s)", y->op->name, v->name_of(v->context, y->in[input])), BINDS_ATOM};
  tgi_truncate(v->words->tape, f.first_new);
  return slope && as_factor ? tgi_enclose(v->words, formula, BINDS_PRODUCT) : formula.text;
}

const char *tgi_gradient_formula(const vocabulary *v, const node *y, int input, const char *adjoint_name) {
  tg_tape *tape = v->words->tape;
  writer f = start(v);
  f.adjoint_name = adjoint_name;
  f.differentiated = y->op;
  f.adjoint = y->op->recorded ? node_of(tape, tg_full(tape, y->dtype, *shape_of(y), 1)) : NULL;
  const tg_tensor passed = f.adjoint ? y->op->recorded(tape, y, input, handle_of(tape, f.adjoint)) : TG_NONE;
  const node *result = is_none(passed) ? NULL : node_of(tape, passed);
  const char *formula = result ? write_node(&f, result).text : NULL;
  tgi_truncate(tape, f.first_new);
  if (formula && !f.gave_up && strlen(formula) <= LONGEST_GRADIENT && strstr(formula, adjoint_name)) {
    const bool only_reshaped =
        strcmp(formula, adjoint_name) == 0 && !tgi_same_shape(shape_of(y), shape_of(y->in[input]));
    return only_reshaped ? tgi_say(v->words, "reshape(%s)", formula) : formula;
  }
  return tgi_say(v->words, "%s_backward(%s)", shown_name(&f, y), adjoint_name);
}
