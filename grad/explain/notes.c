#include "grad/explain/notes.h"

#include <inttypes.h>
#include <math.h>

#include "ops/core/run.h"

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

const char *tgi_limit_note(words *w, const node *y) {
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
