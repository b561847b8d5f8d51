#include "grad/check/subject.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "grad/replay.h"
#include "ops/core/run.h"
#include "tapegrad/derivatives.h"

float_limits tgi_limits_of(tg_dtype dtype) {
  if (dtype == TG_F16) return (float_limits){0x1p-10, 0x1p-14, 65504};
  if (dtype == TG_F64) return (float_limits){DBL_EPSILON, DBL_MIN, DBL_MAX};
  return (float_limits){dtype == TG_BF16 ? 0x1p-7 : FLT_EPSILON, FLT_MIN, FLT_MAX};
}

place_text tgi_subject_name(const subject *s) {
  const subject *root = root_of(s);
  if (!root->name) return tgi_place_of(s->check->tape, root->node);
  place_text place = {""};
  APPEND(place.text, "%s", root->name);
  return place;
}

void tgi_doubt_order(const subject *s) {
  check *c = s->check;
  SAY_ONCE(c->doubt, "%.120s has no derivative of order %d: %.350s", tgi_subject_name(s).text, s->order,
           tgi_cause(c->tape));
  if (s->order <= c->order_reached) c->order_reached = s->order - 1;
}

// ---- Running ----

// The gradients of all the lower subject's inputs, end to end in one vector.
static tg_tensor run_gradient(const subject *s, const tg_tensor *in, bool wide) {
  tg_tape *tape = s->check->tape;
  const subject *lower = s->lower;
  tg_tensor *xs = tgi_working_room(tape, 2 * (int64_t)lower->count, sizeof *xs);
  if (!xs) return invalid(tape);
  tg_tensor *gradients = xs + lower->count;
  int count = 0;
  for (int i = 0; i < lower->count; i++) {
    if (given_input(lower, i)->needs_grad) xs[count++] = in[i];
  }
  tg_vjp(tgi_run_subject(lower, in, wide), in[lower->count], xs, count, gradients);
  if (count == 1) return gradients[0];
  for (int i = 0; i < count; i++) gradients[i] = tg_reshape(gradients[i], TG_DIMS(tg_numel(gradients[i])));
  return tg_concat(gradients, count, 0);
}

tg_tensor tgi_run_subject(const subject *s, const tg_tensor *in, bool wide) {
  tg_tape *tape = s->check->tape;
  if (failed(tape)) return invalid(tape);
  if (s->lower) return run_gradient(s, in, wide);
  tape->random = s->check->before.random;
  if (s->function) {
    tg_tensor y;
    {
      USER_CODE(tape, NULL);
      y = s->function(in, s->captured);
    }
    return is_none(y) ? tgi_fail(tape, TG_ERROR_ARGUMENT, "the function returned TG_NONE") : y;
  }
  if (wide && s->reference) return tgi_record(tape, s->reference, in, s->count, capture_of(s->node));
  const operation *op = s->node->op;
  const bool is_cast = !runs_user_code(op) && strcmp(op->name, "cast") == 0;  // which must not round what was widened
  return wide && is_cast ? tgi_record(tape, op, in, 1, &(tg_dtype){TG_F64}) : tgi_replay(tape, s->node, in);
}

tg_tensor tgi_from_doubles(tg_tape *tape, tg_dtype dtype, const tg_dims *shape, const double *values) {
  const node *n = tgi_new_constant(tape, dtype, shape);
  if (!n) return invalid(tape);
  tgi_convert(data_of(n), dtype, values, TG_F64, numel_of(n));
  return handle_of(tape, n);
}

tg_tensor tgi_variable_like(tg_tape *tape, const node *x, const double *values) {
  if (x->dtype == TG_F64) return tg_variable(tape, TG_F64, *shape_of(x), values);
  return tg_variable_from(tgi_from_doubles(tape, x->dtype, shape_of(x), values));
}

int64_t tgi_read_inputs(const subject *s, input_range range, double *values) {
  int64_t count = 0;
  for (int i = range.first; i < range.end; i++) {
    const node *x = given_input(s, i);
    if (!x->needs_grad) continue;
    if (values) tgi_convert(values + count, TG_F64, data_of(x), x->dtype, numel_of(x));
    count += numel_of(x);
  }
  return count;
}

bool tgi_evaluate(const subject *s, input_range range, const double *values, double *result) {
  tg_tape *tape = s->check->tape;
  const uint32_t start = tape->count;
  memcpy(s->moved, s->wide ? s->wide : s->given, (size_t)s->count * sizeof *s->moved);
  for (int i = range.first; i < range.end; i++) {
    const node *x = node_at(tape, s->moved[i].index);
    if (!x->needs_grad) continue;
    s->moved[i] = tgi_variable_like(tape, x, values);
    values += numel_of(x);
  }
  const node *y = node_of(tape, tgi_run_subject(s, s->moved, s->wide != NULL));
  const bool fits = y && tgi_same_shape(shape_of(y), shape_of(node_at(tape, s->base.index)));
  if (fits) tgi_convert(result, TG_F64, data_of(y), y->dtype, numel_of(y));
  tgi_forgive(tape);
  tgi_truncate(tape, start);
  return fits;
}

// ---- Setting up ----

static bool start_subject(subject *s, int count) {
  s->count = count;
  s->given = tgi_working_room(s->check->tape, 2 * (int64_t)count, sizeof *s->given);
  s->moved = s->given ? s->given + count : NULL;
  return s->given != NULL;
}

static tg_tensor copy_of(tg_tape *tape, const node *x, tg_dtype dtype, bool is_variable) {
  if (!is_variable && dtype == x->dtype) return handle_of(tape, x);
  const tg_tensor copy =
      is_variable ? tg_variable(tape, dtype, *shape_of(x), NULL) : tg_zeros(tape, dtype, *shape_of(x), NULL);
  if (!failed(tape)) tgi_convert(data_of(node_at(tape, copy.index)), dtype, data_of(x), x->dtype, numel_of(x));
  return copy;
}

// The narrowest type that needs a gradient among the nodes from `first` on and their inputs.
static tg_dtype narrowest_type(const tg_tape *tape, uint32_t first) {
  tg_dtype narrowest = TG_F64;
  for (uint32_t index = first; index < tape->count; index++) {
    const node *y = node_at(tape, index);
    for (int i = -1; i < y->input_count; i++) {
      const node *n = i < 0 ? y : y->in[i];
      if (n->needs_grad && tgi_limits_of(n->dtype).epsilon > tgi_limits_of(narrowest).epsilon) narrowest = n->dtype;
    }
  }
  return narrowest;
}

// Whether two runs gave much the same result: they differ by more than `slack` in at most a quarter of the elements.
static bool is_much_the_same(const node *a, const node *b, double slack) {
  if (!tgi_same_shape(shape_of(a), shape_of(b))) return false;
  int64_t different = 0;
  for (int64_t j = 0; j < numel_of(a); j++) {
    const double x = tgi_read(data_of(a), a->dtype, j), y = tgi_read(data_of(b), b->dtype, j);
    different += fabs(x - y) > slack * fmax(1, fabs(x));
  }
  return different <= numel_of(a) / 4;
}

// Moves the base to f64, unless the subject fails there or computes something else.
static void widen(subject *s) {
  tg_tape *tape = s->check->tape;
  const uint32_t start = tape->count;
  tg_tensor *wide = tgi_working_room(tape, s->count, sizeof *wide);
  for (int i = 0; wide && i < s->count; i++) {
    const node *x = given_input(s, i);
    wide[i] = copy_of(tape, x, is_float(x->dtype) ? TG_F64 : x->dtype, x->needs_grad);
  }
  const uint32_t first = tape->count;
  const node *y = node_of(tape, tgi_run_subject(s, wide, true)), *seen = node_at(tape, s->seen.index);
  const bool is_users = root_of(s)->function && !s->lower;  // which might read f64 data as floats
  if (y && tgi_same_shape(shape_of(y), shape_of(seen)) && (!is_users || is_much_the_same(seen, y, 0.25))) {
    s->wide = wide;
    s->base = handle_of(tape, y);
    s->base_type = narrowest_type(tape, first);
  } else {
    tgi_forgive(tape);
    tgi_truncate(tape, start);
  }
}

static bool finish_subject(subject *s) {
  tg_tape *tape = s->check->tape;
  const uint32_t first = tape->count;
  s->seen = s->base = tgi_run_subject(s, s->given, false);
  const node *y = node_of(tape, s->seen);
  if (!y) return false;
  if (!is_float(y->dtype)) {
    tgi_fail(tape, TG_ERROR_DTYPE, "the result is %s, and only a float has a gradient", tg_dtype_name(y->dtype));
    return false;
  }
  bool can_widen = !s->lower || s->lower->wide;
  for (uint32_t index = first; index < tape->count; index++) {
    const operation *op = node_at(tape, index)->op;
    if (!op || !op->user || is_block(op)) continue;
    s->is_opaque = true;
    can_widen &= !op->user->own_type_only;
  }
  s->given_type = s->base_type = narrowest_type(tape, first);
  for (int i = 0; i < s->count && s->given_type == TG_F64; i++) {  // a function may record nothing at all
    if (given_input(s, i)->needs_grad) s->given_type = s->base_type = given_input(s, i)->dtype;
  }
  if (!s->lower) {
    const node *again = s->function ? node_of(tape, tgi_run_subject(s, s->given, false)) : s->node;
    if (again && !is_much_the_same(y, again, 1e-2)) {
      SAY_ONCE(s->check->doubt, "%.200s gives another result when it is run again", tgi_subject_name(s).text);
      return false;
    }
  }
  if (s->reference || (can_widen && s->given_type != TG_F64)) widen(s);
  return !failed(tape);
}

bool tgi_node_subject(subject *s, check *c, const node *y, const operation *reference) {
  *s = (subject){.check = c, .node = y, .reference = reference, .order = 1};
  if (!start_subject(s, y->input_count)) return false;
  for (int i = 0; i < s->count; i++) s->given[i] = copy_of(c->tape, y->in[i], y->in[i]->dtype, y->in[i]->needs_grad);
  return finish_subject(s);
}

bool tgi_function_subject(subject *s, check *c, tg_function f, const tg_tensor *inputs, int count,
                          const void *captured) {
  *s = (subject){.check = c, .function = f, .captured = captured, .name = "the function", .order = 1};
  if (!start_subject(s, count)) return false;
  for (int i = 0; i < count; i++) {
    const node *x = is_none(inputs[i]) ? NULL : node_of(c->tape, inputs[i]);
    if (x) s->given[i] = copy_of(c->tape, x, x->dtype, is_float(x->dtype));
  }
  return finish_subject(s);
}

bool tgi_higher_subject(subject *s, const subject *lower) {
  check *c = lower->check;
  *s = (subject){.check = c, .lower = lower, .order = lower->order + 1};
  const node *y = node_at(c->tape, lower->seen.index);
  double *upstream = tgi_working_room(c->tape, numel_of(y), sizeof *upstream);
  if (!start_subject(s, lower->count + 1)) return false;
  tgi_draw_signed(c, upstream, numel_of(y), 0.75);
  memcpy(s->given, lower->given, (size_t)lower->count * sizeof *s->given);
  s->given[lower->count] = tgi_variable_like(c->tape, y, upstream);
  if (finish_subject(s) || !failed(c->tape)) return goes_on(c);
  tgi_doubt_order(s);
  tgi_forgive(c->tape);
  return false;
}
