#include "grad/check/subject.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "grad/recorded.h"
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

static tg_tensor variable_like(tg_tape *tape, const node *x, const double *values) {
  if (x->dtype == TG_F64) return tg_variable(tape, TG_F64, *shape_of(x), values);
  return tg_variable_from(tgi_from_doubles(tape, x->dtype, shape_of(x), values));
}

bool tgi_evaluate(const subject *s, int input, const double *values, double *result) {
  tg_tape *tape = s->check->tape;
  const uint32_t start = tape->count;
  memcpy(s->moved, s->wide ? s->wide : s->given, (size_t)s->count * sizeof *s->moved);
  s->moved[input] = variable_like(tape, node_at(tape, s->moved[input].index), values);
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
static tg_dtype narrowest_type(const tg_tape *tape, uint32_t first, bool *can_widen) {
  tg_dtype narrowest = TG_F64;
  for (uint32_t index = first; index < tape->count; index++) {
    const node *y = node_at(tape, index);
    if (y->op && y->op->user && y->op->user->own_type_only && !is_block(y->op)) *can_widen = false;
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
    bool unused;
    s->wide = wide;
    s->base = handle_of(tape, y);
    s->base_type = narrowest_type(tape, first, &unused);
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
  s->given_type = s->base_type = narrowest_type(tape, first, &can_widen);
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
  if (can_widen && s->given_type != TG_F64) widen(s);
  return !failed(tape);
}

bool tgi_node_subject(subject *s, check *c, const node *y, const char *name) {
  *s = (subject){.check = c, .node = y, .name = name, .order = 1};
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
  s->given[lower->count] = variable_like(c->tape, y, upstream);
  if (finish_subject(s) || !failed(c->tape)) return goes_on(c);
  tgi_doubt_order(s);
  tgi_forgive(c->tape);
  return false;
}

// ---- Claims ----

bool tgi_has_way(const subject *s, claim_way how) {
  if (is_wide(how) && !s->wide) return false;
  if (s->node && !s->node->op->recorded && !s->node->op->definition) return how == STORED;
  if (!s->node) return how != ADDED && how != IN_PLACE;
  return how != IN_PLACE || s->node->op->in_place;
}

// Calls y's closure as a sweep would. Buffers that it must fill start as NaN, so that a gap shows.
static void call_closure(check *c, const node *y, claim_way how, int input, const double *upstream, double *claim) {
  tg_tape *tape = c->tape;
  const node *x = y->in[input];
  const tg_dtype dtype = real_type(x->dtype);
  const node *grad = node_of(tape, tgi_from_doubles(tape, real_type(y->dtype), shape_of(y), upstream));
  gradient *into = tgi_working_room(tape, y->input_count, sizeof *into);
  // Sweeps ask for any subset of the gradients. The stored way asks for all, and the others now for all and now for
  // one. A user's closure gives one at a time anyway, and asking for just that one puts an error down to its input.
  const bool alone = runs_user_code(y->op) || (how != STORED && c->draws.counter % 2);
  for (int i = 0; into && i < y->input_count; i++) {
    if (i != input && (alone || !y->in[i]->needs_grad)) continue;
    const node *buffer = tgi_new_constant(tape, real_type(y->in[i]->dtype), shape_of(y->in[i]));
    if (buffer) tgi_fill(data_of(buffer), buffer->dtype, numel_of(buffer), NAN);
    if (buffer) into[i] = (gradient){data_of(buffer), how == ADDED};
  }
  double *earlier = tgi_working_room(tape, how == ADDED ? numel_of(x) : 0, sizeof *earlier);
  if (!grad || !into || !earlier) return;
  if (how == IN_PLACE && numel_of(x) == numel_of(y) && dtype == grad->dtype) into[input].data = data_of(grad);
  if (how == ADDED) {  // what is there already is of the gradient's size, so that taking it off again loses nothing
    for (int64_t k = 0; k < numel_of(x); k++)
      earlier[k] = isfinite(claim[k]) && claim[k] != 0 ? -claim[k] / 2 : 0x1p-10;
    tgi_convert(into[input].data, dtype, earlier, TG_F64, numel_of(x));
    tgi_convert(earlier, TG_F64, into[input].data, dtype, numel_of(x));
  }
  y->op->backward(tape, y, data_of(grad), into);
  tgi_arena_rewind(&tape->memory.scratch, 0);
  tgi_convert(claim, TG_F64, into[input].data, dtype, numel_of(x));
  for (int64_t k = 0; how == ADDED && k < numel_of(x); k++) claim[k] -= earlier[k];
}

static tg_tensor call_rule(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  bool *wanted = tgi_working_room(tape, y->input_count, sizeof *wanted);
  tg_tensor *results = tgi_working_room(tape, y->input_count, sizeof *results);
  if (!wanted || !results) return invalid(tape);
  wanted[input] = true;
  tgi_recorded_step(tape, y, grad, wanted, results);
  return is_none(results[input]) ? zeros_like(tape, y->in[input]) : results[input];
}

static tg_tensor call_sweep(tg_tape *tape, const node *y, tg_tensor x, tg_tensor grad, bool recorded) {
  tg_tensor result;
  tape->modes.recording = recorded;
  tg_vjp(handle_of(tape, y), grad, &x, 1, &result);
  tape->modes.recording = true;
  return result;
}

static tg_tensor shake(check *c, const node *x, double epsilon) {
  double *values = tgi_working_room(c->tape, numel_of(x), sizeof *values);
  if (!values) return invalid(c->tape);
  tgi_draw_signed(c, values, numel_of(x), epsilon);
  for (int64_t k = 0; k < numel_of(x); k++) values[k] = tgi_read(data_of(x), x->dtype, k) * (1 + values[k]);
  return variable_like(c->tape, x, values);
}

// The node whose closures make the claim. Where it can, that is the user's own, with whatever it saved at the time.
static const node *claimant(const subject *s, bool wide, bool shaken) {
  tg_tape *tape = s->check->tape;
  memcpy(s->moved, wide ? s->wide : s->given, (size_t)s->count * sizeof *s->moved);
  if (!shaken) return wide ? node_of(tape, s->base) : s->node ? s->node : node_of(tape, s->seen);
  for (int i = 0; i < s->count; i++) {
    const node *x = node_at(tape, s->moved[i].index);
    if (x->needs_grad) s->moved[i] = shake(s->check, x, tgi_limits_of(wide ? s->base_type : s->given_type).epsilon);
  }
  return node_of(tape, tgi_run_subject(s, s->moved, wide));
}

bool tgi_claim(const subject *s, claim_way how, int input, const double *upstream, bool shaken, double *claim) {
  tg_tape *tape = s->check->tape;
  const uint32_t start = tape->count;
  const node *y = claimant(s, is_wide(how), shaken), *x = given_input(s, input);
  if (y && numel_of(y) != numel_of(node_at(tape, s->seen.index)))
    tgi_fail(tape, TG_ERROR_SHAPE, "its shape has changed");
  if (y && s->node && !is_recorded(how)) {
    call_closure(s->check, y, how, input, upstream, claim);
  } else if (y) {
    const tg_tensor grad = tgi_from_doubles(tape, y->dtype, shape_of(y), upstream);
    const node *found = node_of(
        tape, s->node ? call_rule(tape, y, input, grad) : call_sweep(tape, y, s->moved[input], grad, is_recorded(how)));
    if (found && !tgi_same_shape(shape_of(found), shape_of(x))) {
      tgi_fail(tape, TG_ERROR_SHAPE, "the gradient has shape %s, but the input has %s", SHAPE_TEXT(shape_of(found)),
               SHAPE_TEXT(shape_of(x)));
    }
    if (found && !failed(tape)) tgi_convert(claim, TG_F64, data_of(found), found->dtype, numel_of(found));
  }
  tgi_truncate(tape, start);
  return !failed(tape);
}
