#include "ops/reduce/bundles.h"

// The arrays are [outer, size, inner], or for a result with one number for a row, [outer, inner].
typedef struct {
  axis_split axis;
  const void *x, *y, *grad;
  gradient to;
  bool maps, is_closure;
  const void *capture;
} bundle_job;

// Threads share rows in groups, so that the bundles are the same for any number of them.
enum { GROUP = 16, ENOUGH_ROWS = 4 };

static bool has_short_rows(axis_split axis) {
  return axis.inner == 1 && axis.size > 0 && axis.size <= SHORT_ROW && axis.outer >= ENOUGH_ROWS;
}

#if IN_KERNELS

#include "engine/simd/transpose.h"

typedef vec bundle_kernel(const bundle *);

KERNEL(rows_to_lanes)(real *to, int64_t to_stride, const real *from, int64_t length, int64_t available) {
  real padded[(SHORT_ROW + 1) * LANES];
  if (available < (length + 1) * LANES) {
    for (int64_t i = 0; i <= length * LANES; i += LANES)
      v_store(padded + i, i < available ? v_load_part(from + i, available - i) : v_number(0));
    from = padded;
  }
  for (int64_t i = 0; i < length; i += LANES) transpose_square(to + i * to_stride, to_stride, from + i, length);
}

// The last square's rows run over into the next. So it goes first, and transpose_square stores its rows in order.
static void lanes_to_rows(real *to, bool add, const real *lanes, int64_t rows, int64_t length) {
  real joined[(SHORT_ROW + 1) * LANES];
  for (int64_t i = (length - 1) / LANES * LANES; i >= 0; i -= LANES)
    transpose_square(joined + i, length, lanes + i * LANES, LANES);
  FOR_EACH_VECTOR(rows * length, { v_put_part(to + i, v_load(joined + i), left, add); });
}

INLINE vec of_rows(const bundle *b, const void *array, int64_t row) {
  return b->across ? v_load_part((const real *)array + row, b->rows) : v_splat(((const real *)array)[row]);
}

// `row` counts the bundle's first row.
INLINE void run_bundle(const bundle_job *j, bundle *b, int64_t row, bundle_kernel *kernel) {
  if (!j->maps && j->y) b->row_y = of_rows(b, j->y, row);
  if (!j->maps && j->grad) b->row_grad = of_rows(b, j->grad, row);
  const vec results = kernel(b);
  if (!j->maps && !j->is_closure) v_store_part((real *)j->to.data + row, results, b->rows);
}

INLINE void point_at(const bundle_job *j, bundle *b, int64_t at) {
  if (j->x) b->x = (const real *)j->x + at;
  if (j->maps && j->y) b->y = (const real *)j->y + at;
  if (j->maps && j->grad) b->grad = (const real *)j->grad + at;
  if (j->maps || j->is_closure) b->to = (real *)j->to.data + at;
}

static void each_long_row(const bundle_job *j, bundle b, int64_t first, int64_t end, bundle_kernel *kernel) {
  b.rows = 1, b.step = LANES, b.whole = b.length / LANES * LANES, b.lanes = b.length % LANES;
  for (int64_t row = first; row < end; row++) {
    point_at(j, &b, row * b.length);
    run_bundle(j, &b, row, kernel);
  }
}

static void each_column(const bundle_job *j, bundle b, int64_t first, int64_t end, bundle_kernel *kernel) {
  const int64_t inner = j->axis.inner, groups = ceil_div(inner, GROUP);
  b.across = true, b.step = inner;
  for (int64_t group = first; group < end; group++) {
    const int64_t outer = group / groups, start = group % groups * GROUP;
    for (int64_t column = start; column < smaller(start + GROUP, inner); column += LANES) {
      b.rows = b.lanes = smaller(LANES, inner - column);
      b.whole = b.lanes == LANES ? b.length * inner : 0;
      point_at(j, &b, b.length ? outer * b.length * inner + column : 0);
      run_bundle(j, &b, outer * inner + column, kernel);
    }
  }
}

static void each_short_row(const bundle_job *j, bundle b, int64_t first, int64_t end, bundle_kernel *kernel) {
  const int64_t length = b.length, last = smaller(end * GROUP, j->axis.outer);
  real lanes[4][SHORT_ROW * LANES] __attribute__((aligned(VECTOR_BYTES)));
  const real *const sources[] = {j->x, j->maps ? j->y : NULL, j->maps ? j->grad : NULL};
  b.across = true, b.step = LANES, b.whole = length * LANES;
  b.x = lanes[0], b.y = lanes[1], b.grad = lanes[2], b.to = lanes[3], b.add = false;
  memset(b.to + (length - 1) / LANES * LANES * LANES, 0, LANES * sizeof(vec));
  for (int64_t row = first * GROUP; row < last; row += LANES) {
    for (int i = 0; i < 3; i++) {
      if (!sources[i]) continue;
      THIS_INSTANCE(rows_to_lanes)(lanes[i], LANES, sources[i] + row * length, length, (last - row) * length);
    }
    b.rows = smaller(LANES, last - row);
    run_bundle(j, &b, row, kernel);
    if (j->maps || j->is_closure) lanes_to_rows((real *)j->to.data + row * length, j->to.add, b.to, b.rows, length);
  }
}

KERNEL(each_bundle)(const void *job, int64_t first, int64_t end, bundle_kernel *kernel) {
  const bundle_job *j = job;
  const bundle b = {.add = j->to.add, .length = j->axis.size, .capture = j->capture};
  if (has_short_rows(j->axis)) {
    each_short_row(j, b, first, end, kernel);
  } else if (j->axis.inner == 1) {
    each_long_row(j, b, first, end, kernel);
  } else {
    each_column(j, b, first, end, kernel);
  }
}

#else

// False if the chosen axes are not neighbours.
static bool split_around(const tg_dims *shape, unsigned chosen, axis_split *axis) {
  *axis = (axis_split){1, 1, 1};
  for (int i = 0; i < shape->count; i++) {
    if (has_bit(chosen, i) && shape->at[i] != 1 && axis->inner != 1) return false;
    *(has_bit(chosen, i) ? &axis->size : axis->size == 1 ? &axis->outer : &axis->inner) *= shape->at[i];
  }
  return true;
}

static void share_bundles(const bundle_job *job, range_kernel kernel) {
  const axis_split axis = job->axis;
  const bool is_grouped = axis.inner != 1 || has_short_rows(axis);
  const int64_t count = axis.inner != 1 ? axis.outer * ceil_div(axis.inner, GROUP)
                        : is_grouped    ? ceil_div(axis.outer, GROUP)
                                        : axis.outer;
  if (count) tgi_share(kernel, job, count, 15 + 0.4 * (double)axis.size * (is_grouped ? GROUP : 1));
}

// Axes that lie apart are first copied together.
static void run_bundles(tg_tape *tape, const node *y, bundle_job job, range_kernel kernel) {
  const tg_dims *shape = shape_of(y->in[0]);
  const unsigned chosen = ((const reduction *)capture_of(y))->chosen;
  const bool fills_rows = job.maps || job.is_closure;
  if (fills_rows && numel_of(y->in[0]) == 0) return;
  job.capture = capture_of(y);
  if (split_around(shape, chosen, &job.axis)) {
    share_bundles(&job, kernel);
    return;
  }
  row_layout rows;
  tgi_plan_rows(&rows, shape, chosen);
  job.axis = (axis_split){rows.count, rows.length, 1};
  const gradient into = job.to;
  if (job.x) job.x = tgi_read_rows(tape, &rows, y->dtype, job.x);
  if (job.maps && job.y) job.y = tgi_read_rows(tape, &rows, y->dtype, job.y);
  if (job.maps && job.grad) job.grad = tgi_read_rows(tape, &rows, y->dtype, job.grad);
  if (fills_rows) job.to = tgi_open_rows(tape, &rows, y->dtype, into);
  if (failed(tape)) return;
  share_bundles(&job, kernel);
  tgi_close_rows(tape, &rows, y->dtype, job.to, into);
}

void tgi_bundles_forward(tg_tape *tape, const node *y, result_kind kind, range_kernel kernel) {
  run_bundles(tape, y, (bundle_job){.x = data_of(y->in[0]), .to = {data_of(y)}, kind == ONE_FOR_AN_ELEMENT}, kernel);
}

void tgi_bundles_backward(tg_tape *tape, const node *y, result_kind kind, const void *grad, gradient into,
                          range_kernel kernel) {
  const void *input = y->op->reads & INPUT(0) ? data_of(y->in[0]) : NULL;
  const void *result = y->op->reads & RESULT ? data_of(y) : NULL;
  run_bundles(tape, y, (bundle_job){.x = input, result, grad, into, kind == ONE_FOR_AN_ELEMENT, true}, kernel);
}

#endif
