#include "engine/trap.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "engine/label.h"
#include "engine/operation.h"

enum { MOST_INPUTS_SHOWN = 3 };

// A result is to blame if it is worse than everything it was made from.
typedef enum { FINITE, INFINITE, NOT_A_NUMBER } badness;

static badness badness_of(double x) { return isnan(x) ? NOT_A_NUMBER : isinf(x) ? INFINITE : FINITE; }
static badness worse(badness a, badness b) { return a > b ? a : b; }
static const char *spelled(double x) { return isnan(x) ? "NaN" : x > 0 ? "inf" : "-inf"; }

static badness worst_in(array x, int64_t count) {
  badness worst = FINITE;
  for (int64_t i = 0; is_float(x.dtype) && i < count; i++)
    worst = worse(worst, badness_of(tgi_read(x.data, x.dtype, i)));
  return worst;
}

// The element of x that an elementwise y reads at `index`.
static int64_t broadcast_index(const node *x, const node *y, int64_t index) {
  const tg_dims position = tgi_position(shape_of(y), index), strides = tgi_broadcast_strides(shape_of(x), shape_of(y));
  int64_t result = 0;
  for (int axis = 0; axis < position.count; axis++) result += position.at[axis] * strides.at[axis];
  return result;
}

static double operand_at(const node *y, int input, int64_t index) {
  const node *x = y->in[input];
  return tgi_read(data_of(x), x->dtype, broadcast_index(x, y, index));
}

// The worst that went into element `index` of y, or into all of y if `index` is -1. `grad` may be null.
static badness worst_source(const node *y, array grad, int64_t index) {
  badness worst = FINITE;
  if (grad.data) worst = index < 0 ? worst_in(grad, numel_of(y)) : badness_of(tgi_read(grad.data, grad.dtype, index));
  for (int i = 0; i < y->input_count; i++) {
    worst = worse(worst,
                  index < 0 ? worst_in(array_of(y->in[i]), numel_of(y->in[i])) : badness_of(operand_at(y, i, index)));
  }
  return worst;
}

// The first element of `result` that is to blame, or -1.
static int64_t find_culprit(const node *y, array grad, array result, int64_t count, bool by_element) {
  if (worst_in(result, count) == FINITE) return -1;
  const badness overall = by_element ? FINITE : worst_source(y, grad, -1);
  for (int64_t i = 0; i < count; i++) {
    const badness own = badness_of(tgi_read(result.data, result.dtype, i));
    if (own != FINITE && own > (by_element ? worst_source(y, grad, i) : overall)) return i;
  }
  return -1;
}

typedef struct {
  char text[MESSAGE_BYTES / 2];
} phrase;

__attribute__((format(printf, 2, 3))) static void append(phrase *to, const char *format, ...) {
  const size_t used = strlen(to->text);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(to->text + used, sizeof to->text - used, format, arguments);
  va_end(arguments);
}

// The inputs' elements at `index`, or their ranges if it is -1.
static phrase describe_inputs(const tg_tape *tape, const node *y, int64_t index) {
  phrase result = {""};
  for (int i = 0; i < y->input_count && i < MOST_INPUTS_SHOWN; i++) {
    const node *x = y->in[i];
    if (is_absent(x)) continue;
    append(&result, "%s%s", i ? " and " : "", tgi_describe(tape, x).text);
    if (index >= 0) {
      append(&result, " = %g", operand_at(y, i, index));
      continue;
    }
    double low = INFINITY, high = -INFINITY;
    for (int64_t at = 0; at < numel_of(x); at++) {
      low = fmin(low, tgi_read(data_of(x), x->dtype, at));
      high = fmax(high, tgi_read(data_of(x), x->dtype, at));
    }
    append(&result, numel_of(x) ? " in [%g, %g]" : ", which is empty", low, high);
  }
  return result;
}

// " at [1, 2]", or nothing for a scalar.
static phrase position_text(const node *x, int64_t index) {
  const tg_dims position = tgi_position(shape_of(x), index);
  phrase result = {""};
  if (position.count) append(&result, " at %s", SHAPE_TEXT(&position));
  return result;
}

void tgi_trap_value(tg_tape *tape, const node *y) {
  // An operation that only moves elements gives an infinity when it is asked to, as in a mask.
  const bool same_type = y->input_count && y->dtype == y->in[0]->dtype;
  if (y->op->types == TAKES_ANY && same_type) return;
  const bool by_element = y->op->elementwise != NULL;
  const int64_t at = find_culprit(y, (array){0}, array_of(y), numel_of(y), by_element);
  if (at < 0) return;
  tgi_fail(tape, TG_ERROR_NOT_FINITE, "%s gave %s%s, from %s", y->op->name, spelled(tgi_read(data_of(y), y->dtype, at)),
           position_text(y, at).text, describe_inputs(tape, y, by_element ? at : -1).text);
}

void tgi_trap_gradient(tg_tape *tape, const node *y, int input, array grad, array passed) {
  const node *x = y->in[input];
  const bool by_element = y->op->elementwise && numel_of(x) == numel_of(y);
  const int64_t at = find_culprit(y, grad, passed, numel_of(x), by_element);
  if (at < 0) return;
  phrase sources = describe_inputs(tape, y, by_element ? at : -1);
  if (by_element) append(&sources, " and an upstream gradient of %g", tgi_read(grad.data, grad.dtype, at));
  tgi_fail(tape, TG_ERROR_NOT_FINITE, "the gradient of %s gave %s%s for input %d, from %s", tgi_describe(tape, y).text,
           spelled(tgi_read(passed.data, passed.dtype, at)), position_text(x, at).text, input, sources.text);
}

static void trap_sum(tg_tape *tape, const node *x, array a, array b) {
  for (int64_t i = 0; i < numel_of(x); i++) {
    const double first = tgi_read(a.data, a.dtype, i), second = tgi_read(b.data, b.dtype, i);
    const double sum = a.dtype == TG_F32 ? (float)first + (float)second : first + second;
    if (badness_of(sum) <= worse(badness_of(first), badness_of(second))) continue;
    tgi_fail(tape, TG_ERROR_NOT_FINITE, "the gradients %g and %g of %s add up to %s%s", first, second,
             tgi_describe(tape, x).text, spelled(sum), position_text(x, i).text);
    return;
  }
}

static void trap_share(observer *self, const sweep *s, const node *y, int input, const void *grad, const void *share) {
  (void)self;
  const node *x = y->in[input];
  const array passed = {share, real_type(x->dtype)}, earlier = {adjoint_of(s, x), passed.dtype};
  tgi_trap_gradient(s->tape, y, input, (array){grad, real_type(y->dtype)}, passed);
  if (earlier.data) trap_sum(s->tape, x, earlier, passed);
}

observer tgi_trap_observer(observer *next) { return (observer){.adding = trap_share, .next = next}; }

void tg_tape_trap_non_finite(tg_tape *tape, bool on) {
  if (!tape) return;
  tape->modes.trapping = on;
}
