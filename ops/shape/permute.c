// Reordering axes.
#include "engine/walk.h"
#include "ops/core/axes.h"
#include "ops/core/rows.h"
#include "ops/linalg/gemm.h"

// If the last axis moves, the copy is a batch of matrix transpositions. This finds the outer axis that is contiguous in
// the source, or gives -1 if copying row by row is as good.
static int axis_to_transpose(const row_walk *walk, tg_dtype dtype) {
  const int64_t smallest = 32 / (int64_t)size_of(dtype);  // a square of vectors
  if (size_of(dtype) < sizeof(float) || walk->length < smallest) return -1;
  for (int axis = 0; axis < walk->outer_rank; axis++) {
    if (walk->outer_stride[axis][1] == 1 && walk->outer_size[axis] >= smallest) return axis;
  }
  return -1;
}

enum { STRIP = 64 };

typedef struct {
  const tg_tape *tape;
  tg_dtype dtype;  // f32 or f64, which stand for any type of their size
  row_walk walk;   // each of its "rows" is a whole matrix
  int64_t columns, to_stride;
  void *to;
  const void *from;
} transposition;

// An item is a strip of one matrix's columns.
static void transpose_strips(const void *job, int64_t first, int64_t end) {
  const transposition *j = job;
  const int64_t strips = ceil_div(j->columns, STRIP);
  for (int64_t i = first; i < end; i++) {
    int64_t start[MAX_WALKED];
    row_start(&j->walk, i / strips, start);
    const int64_t column = i % strips * STRIP;
    tgi_transpose(j->tape, j->dtype, element_at(j->to, j->dtype, start[0] + column * j->to_stride), j->to_stride,
                  element_at(j->from, j->dtype, start[1] + column), j->walk.step[1], j->walk.length,
                  smaller(STRIP, j->columns - column));
  }
}

static tg_dims permuted_strides(const tg_dims *shape, const tg_dims *axes) {
  const tg_dims own = tgi_strides(shape);
  tg_dims strides = {.count = axes->count};
  for (int i = 0; i < axes->count; i++) strides.at[i] = own.at[axes->at[i]];
  return strides;
}

// Stores or adds `from`, read with its axes reordered, into `to`, which has the reordered shape.
static void copy_permuted(tg_tape *tape, tg_dtype dtype, gradient to, const tg_dims *to_shape, const void *from,
                          const tg_dims *from_shape, const tg_dims *axes) {
  const strided_copy copy = {to.data, from, tgi_strides(to_shape), permuted_strides(from_shape, axes), to.add};
  row_walk walk;
  tgi_plan_walk(&walk, to_shape, (const tg_dims[]){copy.to_strides, copy.from_strides}, 2);
  const int axis = walk.rows ? axis_to_transpose(&walk, dtype) : -1;
  if (axis < 0) {
    tgi_copy_strided(tape, dtype, to_shape, &copy);
    return;
  }
  const int64_t numel = walk.rows * walk.length, columns = walk.outer_size[axis];
  void *transposed_copy = to.add ? tgi_scratch(tape, numel, size_of(dtype)) : to.data;
  if (!transposed_copy) return;
  walk.outer_size[axis] = 1;
  const transposition job = {tape,
                             size_of(dtype) == sizeof(double) ? TG_F64 : TG_F32,
                             walk,
                             columns,
                             walk.outer_stride[axis][0],
                             transposed_copy,
                             from};
  tgi_share(transpose_strips, &job, walk.rows / columns * ceil_div(columns, STRIP),
            0.2 * (double)(walk.length * smaller(columns, STRIP)));
  if (to.add) tgi_store(tape, dtype, to.data, transposed_copy, numel, true);
}

static tg_dims inverse_of(const tg_dims *axes) {
  tg_dims inverse = {.count = axes->count};
  for (int i = 0; i < axes->count; i++) inverse.at[axes->at[i]] = i;
  return inverse;
}

// The capture is the list of axes, made non-negative here.
static void permute_shape(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  tg_dims *axes = capture_of(y), shape = *shape_of(x);
  unsigned chosen;
  if (!tgi_check_axes(tape, shape_of(x), axes, &chosen)) return;
  if (axes->count != shape.count) {
    tgi_fail(tape, TG_ERROR_SHAPE, "axes %s must name each axis of %s once", SHAPE_TEXT(axes), SHAPE_TEXT(shape_of(x)));
    return;
  }
  for (int i = 0; i < shape.count; i++) {
    if (axes->at[i] < 0) axes->at[i] += shape.count;
    shape.at[i] = shape_of(x)->at[axes->at[i]];
  }
  tgi_clear_unused(axes);
  tgi_give_value(tape, y, x->dtype, &shape);
}

static void permute_forward(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  copy_permuted(tape, y->dtype, (gradient){data_of(y), false}, shape_of(y), data_of(x), shape_of(x), capture_of(y));
}

static void permute_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const tg_dims inverse = inverse_of(capture_of(y));
  copy_permuted(tape, real_type(y->dtype), into[0], shape_of(y->in[0]), grad, shape_of(y), &inverse);
}

static tg_tensor permute_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)tape, (void)input;
  return tg_permute(grad, inverse_of(capture_of(y)));
}

static tensor_window permute_window(const node *y) {
  return (tensor_window){*shape_of(y), permuted_strides(shape_of(y->in[0]), capture_of(y)), 0};
}

OPERATION(permute_op) = {.name = "permute",
                         .shape = permute_shape,
                         .forward = permute_forward,
                         .capture_size = sizeof(tg_dims),
                         .backward = permute_backward,
                         .recorded = permute_recorded,
                         .read_window = permute_window,
                         .types = TAKES_ANY};

tg_tensor tg_permute(tg_tensor x, tg_dims axes) {
  ENTER(x.tape);
  return tgi_record(x.tape, &permute_op, &x, 1, &axes);
}

tg_tensor tg_transpose(tg_tensor x, int axis_a, int axis_b) {
  ENTER(x.tape);
  const node *n = tgi_node_along(x, &axis_a);
  if (!n || !tgi_check_axis(x.tape, shape_of(n), &axis_b)) return invalid(x.tape);
  tg_dims axes = {.count = shape_of(n)->count};
  for (int i = 0; i < axes.count; i++) axes.at[i] = i == axis_a ? axis_b : i == axis_b ? axis_a : i;
  return tg_permute(x, axes);
}
