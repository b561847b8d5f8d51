#include "grad/explain/notes.h"

#include <inttypes.h>
#include <math.h>

#include "engine/label.h"

// The element of x that an elementwise y reads at `index`.
static int64_t index_in(const node *x, const node *y, int64_t index) {
  const tg_dims position = tgi_position(shape_of(y), index), strides = tgi_broadcast_strides(shape_of(x), shape_of(y));
  int64_t result = 0;
  for (int axis = 0; axis < position.count; axis++) result += position.at[axis] * strides.at[axis];
  return result;
}

static double element(const node *n, int64_t index) { return tgi_read(data_of(n), n->dtype, index); }

// ---- 0 times inf ----

// Those that came out one way, and the first of them.
typedef struct {
  int64_t count;
  double adjoint, slope;
} zero_products;

static bool is_ordinary(double value) { return value != 0 && isfinite(value); }

static void find_zero_products(tg_tape *tape, const passed_share *p, zero_products *as_zero, zero_products *as_nan) {
  const node *y = p->y, *x = y->in[p->input];
  int64_t at = 0;
  while (at < numel_of(y) && is_ordinary(tgi_read(p->grad, real_type(y->dtype), at))) at++;
  TEMPORARY_NODES(tape);
  const node *slope = at < numel_of(y) ? tgi_record_slope(tape, y, p->input) : NULL;
  for (; slope && at < numel_of(y); at++) {
    const double a = tgi_read(p->grad, real_type(y->dtype), at);
    if (is_ordinary(a)) continue;
    const double b = element(slope, index_in(slope, y, at));
    if (a == 0 ? isfinite(b) : b != 0) continue;
    zero_products *kind = isnan(tgi_read(p->share, real_type(x->dtype), index_in(x, y, at))) ? as_nan : as_zero;
    if (!kind->count++) *kind = (zero_products){1, a, b};
  }
}

static const char *say_product(words *w, const node *y, const zero_products *found, const char *outcome) {
  const char *where =
      numel_of(y) == 1 ? "" : tgi_say(w, " in %" PRId64 " of %" PRId64 " elements", found->count, numel_of(y));
  return tgi_say(w, "%s * %s %s%s", tgi_say_number(w, found->adjoint), tgi_say_number(w, found->slope), outcome, where);
}

const char *tgi_zero_note(const vocabulary *v, const passed_share *passed, bool in_words) {
  words *w = v->words;
  const node *y = passed->y;
  zero_products as_zero = {0}, as_nan = {0};
  if (y->op->elementwise) find_zero_products(w->tape, passed, &as_zero, &as_nan);
  if (!as_zero.count && !as_nan.count) return NULL;
  if (!in_words) return "";
  const char *name = v->name_of(v->context, y), *note = NULL;
  if (as_zero.count) {
    const bool is_unused = as_zero.adjoint == 0;
    note = tgi_say(w, "%s, since %s does not depend on %s anywhere near this point",
                   say_product(w, y, &as_zero, "counts as 0"), is_unused ? "the result" : name,
                   is_unused ? name : v->name_of(v->context, y->in[passed->input]));
  }
  if (!as_nan.count) return note;
  return tgi_say_lines(w, note,
                       tgi_say(w, "%s: the %s only happens to be 0 here, so the chain rule cannot tell the derivative",
                               say_product(w, y, &as_nan, "is nan"), as_nan.adjoint == 0 ? "adjoint" : "slope"));
}

// A sweep that is recorded with care drops what does not count by a choice on a constant mask.
static const char *dropped_note(const vocabulary *v, const node *y) {
  const node *mask = y->in[0], *x = y->in[1];
  for (int64_t i = 0; !mask->op && i < numel_of(y); i++) {
    const double value = element(x, index_in(x, y, i));
    if (isfinite(value) || element(mask, index_in(mask, y, i)) != 0) continue;
    return tgi_say(v->words, "the result does not depend on the %s in %s, so it is dropped",
                   tgi_say_number(v->words, value), v->name_of(v->context, x));
  }
  return NULL;
}

const char *tgi_value_note(const vocabulary *v, const node *y) {
  words *w = v->words;
  if (tgi_is_operation(y, "where") && y->in[1]->op) return dropped_note(v, y);
  const bool is_product = tgi_is_operation(y, "mul_or_zero");
  if (!is_product && !tgi_is_operation(y, "div_or_zero")) return NULL;
  for (int64_t i = 0; i < numel_of(y); i++) {
    if (element(y, i) != 0) continue;
    const double a = element(y->in[0], index_in(y->in[0], y, i)), b = element(y->in[1], index_in(y->in[1], y, i));
    if (!isnan(is_product ? a * b : a / b)) continue;
    return tgi_say(w, "%s %s %s counts as 0, which is the limit of this rule's formula here", tgi_say_number(w, a),
                   is_product ? "*" : "/", tgi_say_number(w, b));
  }
  return NULL;
}

const char *tgi_broadcast_note(const vocabulary *v, const node *y, int input, bool in_reverse) {
  const node *x = y->in[input];
  if (!y->op->elementwise || numel_of(x) == numel_of(y)) return NULL;
  const char *name = v->name_of(v->context, x), *own = tgi_say_shape(v->words, shape_of(x));
  const char *wider = tgi_say_shape(v->words, shape_of(y));
  if (!in_reverse) return tgi_say(v->words, "broadcast: %s is %s, and is repeated to make %s", name, own, wider);
  return tgi_say(v->words, "broadcast: %s was repeated to make %s, so its copies' shares are summed into %s", name,
                 wider, own);
}

// ---- Values that are not finite ----

typedef struct {
  words *words;
  const node *node;
  int64_t index;
} one_element;

static bool is_bad(double value, bool only_nan) { return only_nan ? isnan(value) : !isfinite(value); }

static int64_t find_bad(const node *n, bool only_nan) {
  for (int64_t i = 0; is_float(n->dtype) && i < numel_of(n); i++) {
    if (is_bad(element(n, i), only_nan)) return i;
  }
  return -1;
}

// Moves to an element of an input that is bad already. False if there is none.
static bool step_to_source(one_element *at, bool only_nan) {
  const node *y = at->node;
  const bool is_choice = tgi_is_operation(y, "where");
  for (int i = 0; i < y->input_count; i++) {
    const node *x = y->in[i];
    if (is_choice && i != (element(y->in[0], index_in(y->in[0], y, at->index)) != 0 ? 1 : 2)) continue;
    const int64_t index = y->op->elementwise ? index_in(x, y, at->index) : find_bad(x, only_nan);
    if (index < 0 || !is_bad(element(x, index), only_nan)) continue;
    *at = (one_element){at->words, x, index};
    return true;
  }
  return false;
}

// For a formula with numbers in place of names.
static const char *value_of_input(void *context, const node *x) {
  const one_element *at = context;
  if (at->node->op->elementwise) return tgi_say_number(at->words, element(x, index_in(x, at->node, at->index)));
  return tgi_say_tensor(at->words, data_of(x), x->dtype, shape_of(x));
}

breakdown tgi_find_breakdown(words *w, const node *y) {
  one_element at = {w, y, find_bad(y, true)};
  const bool is_nan = at.index >= 0;
  if (!is_nan) at.index = find_bad(y, false);
  if (at.index < 0) return (breakdown){0};
  while (step_to_source(&at, is_nan)) continue;
  const node *origin = at.node;
  const char *label = tgi_label_of(w->tape, origin), *value = tgi_say_number(w, element(origin, at.index));
  const char *reason = origin->op
                           ? tgi_say(w, "%s is %s", tgi_value_formula(&(vocabulary){w, value_of_input, &at}, origin),
                                     is_nan ? "not a real number" : value)
                           : tgi_say(w, "%s is %s", label ? tgi_say_label(w, label) : "an input", value);
  if (numel_of(origin) > 1) {
    reason = tgi_say(w, "%s, in element %" PRId64 " of %" PRId64, reason, at.index + 1, numel_of(origin));
  }
  return (breakdown){origin, is_nan, reason};
}
