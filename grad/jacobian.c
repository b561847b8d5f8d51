// Forward mode, Jacobians and Hessians, all from vector-Jacobian products.
//
// The VJP with cotangent u is J^T u, which is linear in u. So its own VJP with respect to u, along v, is J v.
#include <math.h>

#include "engine/rewind.h"
#include "grad/backward.h"
#include "grad/replay.h"
#include "grad/vjp.h"
#include "ops/core/run.h"
#include "tapegrad/derivatives.h"

// Records J^T u for each x. u is a leaf that needs a gradient without being a variable, until the caller says not.
static node *record_transpose(tg_tape *tape, const node *y, const tg_tensor *xs, int count, tg_tensor *results) {
  node *u = node_of(tape, zeros_like(tape, y));
  if (!u) return NULL;
  u->needs_grad = true;
  KEEP_MODES(tape);
  tape->modes.recording = true;
  tape->modes.trapping = false;  // u is 0, which an infinite slope turns into a NaN that no result sees
  tg_vjp(handle_of(tape, y), handle_of(tape, u), xs, count, results);
  return u;
}

static tg_tensor vjp_of_one(tg_tensor y, tg_tensor cotangent, tg_tensor x) {
  tg_tensor result = invalid(x.tape);
  tg_vjp(y, cotangent, &x, 1, &result);
  return result;
}

// The trap does not watch J^T u. So if a forward-mode result, with an equal part for
// each element of y, is not finite, a reverse sweep from those elements lets the trap find the operation.
static void trap_forward_mode(tg_tape *tape, const node *y, const tg_tensor *xs, int count, tg_tensor result) {
  const node *found = tape->modes.trapping ? node_of(tape, result) : NULL;
  const uint32_t boundary = tape->count;
  tg_tensor cotangent = TG_NONE;
  void *seed = NULL;
  for (int64_t i = 0; found && i < numel_of(found) && !failed(tape); i++) {
    if (isfinite(tgi_read(data_of(found), found->dtype, i))) continue;
    if (!seed) cotangent = tg_zeros(tape, y->dtype, *shape_of(y), &seed);
    if (seed) tgi_write(seed, y->dtype, i / (numel_of(found) / numel_of(y)), 1);
  }
  for (int i = 0; seed && i < count; i++) vjp_of_one(handle_of(tape, y), cotangent, xs[i]);
  tgi_truncate(tape, boundary);
}

// With recording off the result is a constant, and nothing that led to it is needed.
static tg_tensor tidy(tg_tape *tape, uint32_t boundary, tg_tensor result) {
  if (!tape->modes.recording) tgi_truncate_keeping(tape, boundary, &result, 1);
  return failed(tape) ? invalid(tape) : result;
}

// The same for a result that goes to the user, who might differentiate it.
static tg_tensor hand_over(tg_tape *tape, uint32_t boundary, tg_tensor result, const tg_tensor *sources, int count) {
  result = tidy(tape, boundary, result);
  return tape->modes.recording ? result : tgi_unrecorded(result, sources, count);
}

// The sum of each part times its tangent.
static tg_tensor recorded_dot(tg_tape *tape, const tg_tensor *parts, const tg_tensor *tangents, int count) {
  KEEP_MODES(tape);
  tape->modes.recording = true;
  tape->modes.trapping = false;
  tg_tensor dot = tgi_number(tape, TG_F64, 0);
  for (int i = 0; i < count; i++)
    dot = tg_add(dot, tg_sum(tg_mul(parts[i], tg_cast(tangents[i], tg_dtype_of(parts[i])))));
  return dot;
}

tg_tensor tg_jvp(tg_tensor y, const tg_tensor *xs, const tg_tensor *tangents, int count) {
  tg_tape *tape = y.tape || !xs ? y.tape : tape_among(xs, count);
  ENTER(tape);
  const node *n = node_of(tape, y);
  if (!n || !tgi_check_float(tape, n)) return invalid(tape);
  if (count < 0 || (count && (!xs || !tangents)))
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "it needs %d tensors and as many tangents", count);
  for (int i = 0; i < count; i++) {
    const node *x = tgi_differentiable(tape, xs[i]);
    if (!x || !tgi_check_direction(tape, x, tangents[i], "tangent")) return invalid(tape);
  }
  const uint32_t boundary = tape->count;
  SCOPED tg_tensor *parts = tgi_pool_take(tape, count + 1, sizeof *parts);
  node *u = parts ? record_transpose(tape, n, xs, count, parts) : NULL;
  if (!u) return invalid(tape);
  const tg_tensor result = tg_derivative(recorded_dot(tape, parts, tangents, count), handle_of(tape, u));
  u->needs_grad = false;
  trap_forward_mode(tape, n, xs, count, result);
  for (int i = 0; i <= count; i++) parts[i] = i < count ? tangents[i] : y;
  return hand_over(tape, boundary, result, parts, count + 1);
}

// Row i is the gradient of y's element i: [y's elements, x's elements].
static tg_tensor stack_rows(tg_tape *tape, const node *y, const node *x) {
  SCOPED tg_tensor *rows = tgi_pool_take(tape, numel_of(y), sizeof *rows);
  if (!rows) return invalid(tape);
  for (int64_t i = 0; i < numel_of(y) && !failed(tape); i++) {
    const uint32_t boundary = tape->count;
    void *seed;
    const tg_tensor one_hot = tg_zeros(tape, y->dtype, *shape_of(y), &seed);
    if (seed) tgi_write(seed, y->dtype, i, 1);
    rows[i] =
        tidy(tape, boundary, tg_reshape(vjp_of_one(handle_of(tape, y), one_hot, handle_of(tape, x)), TG_DIMS(-1)));
  }
  return failed(tape) ? invalid(tape) : tg_stack(rows, (int)numel_of(y), 0);
}

static bool has_raw_gradient(const tg_tape *tape, uint32_t boundary) {
  for (uint32_t index = boundary; index < tape->count; index++) {
    if (tgi_is_raw_gradient(node_at(tape, index))) return true;
  }
  return false;
}

// The rows of J^T, transposed. TG_NONE if a user's closure on the way rules out forward mode.
static tg_tensor stack_columns(tg_tape *tape, const node *y, tg_tensor x) {
  const uint32_t boundary = tape->count;
  tg_tensor product = invalid(tape);
  node *u = record_transpose(tape, y, &x, 1, &product);
  const node *transposed = node_of(tape, product);
  if (!u || !transposed || has_raw_gradient(tape, boundary)) {
    tgi_truncate(tape, boundary);
    return failed(tape) ? invalid(tape) : TG_NONE;
  }
  const tg_tensor columns = stack_rows(tape, transposed, u);
  u->needs_grad = false;
  const tg_tensor result = tg_cast(tg_transpose(columns, 0, 1), transposed->dtype);
  trap_forward_mode(tape, y, &x, 1, result);
  return failed(tape) ? invalid(tape) : result;
}

tg_tensor tg_jacobian(tg_tensor y, tg_tensor x) {
  tg_tape *tape = TAPE_OF(y, x);
  ENTER(tape);
  const node *of = node_of(tape, y), *by = tgi_differentiable(tape, x);
  if (!of || !by || !tgi_check_float(tape, of)) return invalid(tape);
  if (shape_of(of)->count + shape_of(by)->count > TG_MAX_RANK) {
    return tgi_fail(tape, TG_ERROR_SHAPE, "%s by %s needs more than %d axes; flatten one of them",
                    SHAPE_TEXT(shape_of(of)), SHAPE_TEXT(shape_of(by)), TG_MAX_RANK);
  }
  tg_dims shape = *shape_of(of);
  for (int i = 0; i < shape_of(by)->count; i++) shape.at[shape.count++] = shape_of(by)->at[i];
  // Making room for the result first refuses one that is too large before any sweep runs.
  const uint32_t boundary = tape->count;
  const node *room = tgi_new_constant(tape, by->dtype, &shape);
  if (!room || numel_of(room) == 0) return room ? handle_of(tape, room) : invalid(tape);
  tgi_truncate(tape, boundary);
  tg_tensor result = numel_of(by) < numel_of(of) ? stack_columns(tape, of, x) : TG_NONE;
  if (is_none(result)) result = stack_rows(tape, of, by);
  return hand_over(tape, boundary, tg_reshape(result, shape), &y, 1);
}

static tg_tensor recorded_derivative(tg_tape *tape, tg_tensor y, tg_tensor x) {
  KEEP_MODES(tape);
  tape->modes.recording = true;
  return tg_derivative(y, x);
}

tg_tensor tg_hessian(tg_tensor y, tg_tensor x) {
  tg_tape *tape = TAPE_OF(y, x);
  ENTER(tape);
  if (failed(tape)) return invalid(tape);
  const uint32_t boundary = tape->count;
  return hand_over(tape, boundary, tg_jacobian(recorded_derivative(tape, y, x), x), &y, 1);
}

tg_tensor tg_hvp(tg_tensor y, tg_tensor x, tg_tensor v) {
  tg_tape *tape = TAPE_OF(y, x, v);
  ENTER(tape);
  const node *by = tgi_differentiable(tape, x);
  if (!by || !tgi_check_direction(tape, by, v, "vector")) return invalid(tape);
  const uint32_t boundary = tape->count;
  return hand_over(tape, boundary, vjp_of_one(recorded_derivative(tape, y, x), v, x), (const tg_tensor[]){y, v}, 2);
}
