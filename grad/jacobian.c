// Forward mode, Jacobians and Hessians, all from vector-Jacobian products.
//
// The VJP with cotangent u is J^T u, which is linear in u. So its own VJP with respect to u, along v, is J v.
#include <math.h>

#include "engine/sweep.h"
#include "grad/replay.h"
#include "grad/vjp.h"
#include "ops/core/run.h"
#include "tapegrad/derivatives.h"

// Records J^T u for each x. u is a leaf that needs a gradient without being a variable, until the caller says not.
static node *record_transpose(tg_tape *tape, const node *y, const tg_tensor *xs, int count, tg_tensor *results) {
  node *u = node_of(tape, zeros_like(tape, y));
  if (!u) return NULL;
  u->needs_grad = true;
  const bool recording = tg_tape_set_recording(tape, true);
  tg_vjp(handle_of(tape, y), handle_of(tape, u), xs, count, results);
  tape->recording = recording;
  return u;
}

static tg_tensor vjp_of_one(tg_tensor y, tg_tensor cotangent, tg_tensor x) {
  tg_tensor result = invalid(x.tape);
  tg_vjp(y, cotangent, &x, 1, &result);
  return result;
}

// At u = 0 the zero rule hides an infinite slope from the trap. So if a forward-mode result, with an equal part for
// each element of y, is not finite, a reverse sweep from those elements lets the trap find the operation.
static void trap_forward_mode(tg_tape *tape, const node *y, const tg_tensor *xs, int count, tg_tensor result) {
  const node *found = tape->trapping ? node_of(tape, result) : NULL;
  const uint32_t boundary = tape->count;
  tg_tensor cotangent = TG_NONE;
  void *seed = NULL;
  for (int64_t i = 0; found && i < found->numel && !failed(tape); i++) {
    if (isfinite(tgi_read(found->data, found->dtype, i))) continue;
    if (!seed) cotangent = tg_zeros(tape, y->dtype, *y->shape, &seed);
    if (seed) tgi_write(seed, y->dtype, i / (found->numel / y->numel), 1);
  }
  for (int i = 0; seed && i < count; i++) vjp_of_one(handle_of(tape, y), cotangent, xs[i]);
  tgi_truncate(tape, boundary);
}

// With recording off the result is a constant, and nothing that led to it is needed.
static tg_tensor tidy(tg_tape *tape, uint32_t boundary, tg_tensor result) {
  return tape->recording ? result : tgi_keep_only(tape, boundary, result);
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
  tg_tensor *parts = tgi_pool_take(tape, count, sizeof *parts);
  node *u = parts ? record_transpose(tape, n, xs, count, parts) : NULL;
  tg_tensor result = invalid(tape);
  if (u) {
    const bool recording = tg_tape_set_recording(tape, true);
    tg_tensor dot = tgi_number(tape, TG_F64, 0);
    for (int i = 0; i < count; i++)
      dot = tg_add(dot, tg_sum(tgi_chain(parts[i], tg_cast(tangents[i], tg_dtype_of(xs[i])))));
    tape->recording = recording;
    result = tg_derivative(dot, handle_of(tape, u));
    u->needs_grad = false;
    trap_forward_mode(tape, n, xs, count, result);
  }
  tgi_pool_give(tape, parts);
  return tidy(tape, boundary, failed(tape) ? invalid(tape) : result);
}

// Row i is the gradient of y's element i: [y's elements, x's elements].
static tg_tensor stack_rows(tg_tape *tape, const node *y, const node *x) {
  tg_tensor *rows = tgi_pool_take(tape, y->numel, sizeof *rows);
  if (!rows) return invalid(tape);
  for (int64_t i = 0; i < y->numel && !failed(tape); i++) {
    const uint32_t boundary = tape->count;
    void *seed;
    const tg_tensor one_hot = tg_zeros(tape, y->dtype, *y->shape, &seed);
    if (seed) tgi_write(seed, y->dtype, i, 1);
    rows[i] =
        tidy(tape, boundary, tg_reshape(vjp_of_one(handle_of(tape, y), one_hot, handle_of(tape, x)), TG_DIMS(-1)));
  }
  const tg_tensor result = failed(tape) ? invalid(tape) : tg_stack(rows, (int)y->numel, 0);
  tgi_pool_give(tape, rows);
  return result;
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
  if (of->shape->count + by->shape->count > TG_MAX_RANK) {
    return tgi_fail(tape, TG_ERROR_SHAPE, "%s by %s needs more than %d axes; flatten one of them",
                    SHAPE_TEXT(of->shape), SHAPE_TEXT(by->shape), TG_MAX_RANK);
  }
  tg_dims shape = *of->shape;
  for (int i = 0; i < by->shape->count; i++) shape.at[shape.count++] = by->shape->at[i];
  // Making room for the result first refuses one that is too large before any sweep runs.
  const uint32_t boundary = tape->count;
  const node *room = tgi_new_constant(tape, by->dtype, &shape);
  if (!room || room->numel == 0) return room ? handle_of(tape, room) : invalid(tape);
  tgi_truncate(tape, boundary);
  tg_tensor result = by->numel < of->numel ? stack_columns(tape, of, x) : TG_NONE;
  if (is_none(result)) result = stack_rows(tape, of, by);
  return tidy(tape, boundary, tg_reshape(result, shape));
}

static tg_tensor recorded_derivative(tg_tape *tape, tg_tensor y, tg_tensor x) {
  const bool recording = tg_tape_set_recording(tape, true);
  const tg_tensor slope = tg_derivative(y, x);
  tape->recording = recording;
  return slope;
}

tg_tensor tg_hessian(tg_tensor y, tg_tensor x) {
  tg_tape *tape = TAPE_OF(y, x);
  ENTER(tape);
  if (failed(tape)) return invalid(tape);
  const uint32_t boundary = tape->count;
  return tidy(tape, boundary, tg_jacobian(recorded_derivative(tape, y, x), x));
}

tg_tensor tg_hvp(tg_tensor y, tg_tensor x, tg_tensor v) {
  tg_tape *tape = TAPE_OF(y, x, v);
  ENTER(tape);
  const node *by = tgi_differentiable(tape, x);
  if (!by || !tgi_check_direction(tape, by, v, "vector")) return invalid(tape);
  const uint32_t boundary = tape->count;
  return tidy(tape, boundary, vjp_of_one(recorded_derivative(tape, y, x), v, x));
}
