// Batch norm, of x [batch, channels, ...]: y = z weight + bias, where z = (x - mean) / sqrt(variance + eps), and each
// channel has its own mean, variance, weight and bias. batch_norm_passes.simd.c does the arithmetic.
#include "ops/nn/batch_norm.h"

#include <math.h>
#include <string.h>

#include "engine/label.h"
#include "engine/variable.h"
#include "ops/nn/loss.h"

KERNEL_TABLE(batch_norm_blocks, const void *, int64_t, int64_t);
KERNEL_TABLE(batch_norm_gradient_blocks, const void *, int64_t, int64_t);

typedef struct {
  double eps;
  void *saved;  // the statistics, if there will be a gradient
} batch_capture;

static batch_job job_for(const node *y) {
  const tg_dims *shape = shape_of(y->in[NORM_X]);
  const batch_capture *c = capture_of(y);
  const int64_t plane = tgi_span(shape, 2, shape->count);
  const int64_t together = plane < SMALLEST_LONE_PLANE ? BLOCK_COLUMNS / plane : 1;
  return (batch_job){shape->at[0],           shape->at[CHANNEL_AXIS], plane, together, c->eps,
                     data_of(y->in[NORM_X]), .statistics = c->saved};
}

static void share_blocks(range_kernel kernel, const batch_job *j) {
  const double each_channel = 20 + 0.25 * (double)(j->samples * j->plane);
  tgi_share(kernel, j, ceil_div(j->channels, j->block), (double)smaller(j->block, j->channels) * each_channel);
}

// ---- The statistics of a batch ----

static void statistics_shape(tg_tape *tape, node *y) {
  tgi_give_value(tape, y, y->in[0]->dtype, &TG_DIMS(STATISTICS, shape_of(y->in[0])->at[CHANNEL_AXIS]));
}

static void statistics_forward(tg_tape *tape, node *y) {
  if (numel_of(y->in[0]) == 0) {
    tgi_fill(data_of(y), y->dtype, numel_of(y), NAN);
    return;
  }
  batch_job job = job_for(y);
  job.statistics = data_of(y);
  job.measures = true;
  share_blocks(DISPATCH(batch_norm_blocks, tape, y->dtype), &job);
}

static void statistics_c(c_writer *w, const node *y) {
  tgi_batch_statistics_c(w, y, ((const batch_capture *)capture_of(y))->eps);
}

OPERATION(batch_statistics_op) = {.name = "batch_statistics",
                                  .shape = statistics_shape,
                                  .forward = statistics_forward,
                                  .write_c = statistics_c,
                                  .capture_size = sizeof(batch_capture),
                                  .internal = true};

tg_tensor tgi_batch_statistics(tg_tensor x, double eps) {
  return tgi_run(x.tape, &batch_statistics_op, &x, 1, &(batch_capture){eps});
}

// ---- Training ----

// An optional last input, which only saves a pass. The result never depends on it: it counts only if it holds the
// statistics of this very x, which it does not when a check replays the operation on other inputs.
enum { KNOWN = NORM_INPUTS };

static const void *known_statistics(const node *y) {
  const node *known = y->in[KNOWN];
  return known->op == &batch_statistics_op && known->in[0] == y->in[NORM_X] ? data_of(known) : NULL;
}

static void batch_shape(tg_tape *tape, node *y) {
  batch_capture *c = capture_of(y);
  c->saved = NULL;
  if (!tgi_start_norm(tape, y, CHANNEL_AXIS, c->eps) || numel_of(y) == 0 || !y->needs_grad) return;
  tgi_give_saved(tape, y, (void *)&c->saved, STATISTICS * shape_of(y)->at[CHANNEL_AXIS], size_of(y->dtype));
}

static void batch_forward(tg_tape *tape, node *y) {
  if (numel_of(y) == 0) return;
  batch_job job = job_for(y);
  if (!job.statistics) job.statistics = tgi_scratch(tape, STATISTICS * job.channels, size_of(y->dtype));
  if (!job.statistics) return;
  const void *known = known_statistics(y);
  if (known) memcpy(job.statistics, known, STATISTICS * (size_t)job.channels * size_of(y->dtype));
  job.measures = !known;
  job.weight = data_of(y->in[NORM_WEIGHT]);
  job.bias = data_of(y->in[NORM_BIAS]);
  job.into[NORM_X].data = data_of(y);
  share_blocks(DISPATCH(batch_norm_blocks, tape, y->dtype), &job);
}

static void batch_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  if (numel_of(y) == 0) {
    for (int i = 0; i < NORM_INPUTS; i++) tgi_ready_to_add(into[i], y->in[i]);
    return;
  }
  batch_job job = job_for(y);
  job.weight = data_of(y->in[NORM_WEIGHT]);
  job.grad = grad;
  memcpy(job.into, into, sizeof job.into);
  share_blocks(DISPATCH(batch_norm_gradient_blocks, tape, y->dtype), &job);
  tgi_ready_to_add(into[KNOWN], y->in[KNOWN]);
}

static tg_tensor batch_definition(tg_tape *tape, const node *y, const tg_tensor *in) {
  const tg_dims *shape = shape_of(y);
  const tg_tensor x =
      tg_reshape(in[NORM_X], TG_DIMS(shape->at[0], shape->at[CHANNEL_AXIS], tgi_span(shape, 2, shape->count)));
  const tg_tensor z = tgi_normalized(tape, x, TG_DIMS(0, 2), true, ((const batch_capture *)capture_of(y))->eps);
  return tgi_affine(tg_reshape(z, *shape), in[NORM_WEIGHT], in[NORM_BIAS], CHANNEL_AXIS);
}

static void batch_c(c_writer *w, const node *y) { tgi_batch_norm_c(w, y, ((const batch_capture *)capture_of(y))->eps); }

OPERATION(batch_norm_op) = {.name = "batch_norm",
                            .shape = batch_shape,
                            .forward = batch_forward,
                            .capture_size = sizeof(batch_capture),
                            .backward = batch_backward,
                            .reads = NORM_READS,
                            .definition = batch_definition,
                            .write_c = batch_c,
                            .optional = NORM_OPTIONAL | INPUT(KNOWN),
                            .unpromoted = INPUT(KNOWN),
                            .in_place = true};

// ---- Running statistics ----

// Checks that a tensor, unless it is left out, has one element a channel, and widens *common to hold its type.
static const node *channel_vector(tg_tape *tape, const char *name, tg_tensor vector, const node *x, tg_dtype *common) {
  const node *n = is_none(vector) ? NULL : node_of(tape, vector);
  if (!n || !tgi_check_along(tape, name, n, x, CHANNEL_AXIS)) return NULL;
  *common = tgi_promote_types(*common, n->dtype);
  return n;
}

static void check_statistic(tg_tape *tape, const char *name, tg_tensor statistic, const node *x, bool training) {
  tg_dtype dtype = TG_BOOL;
  const node *n = channel_vector(tape, name, statistic, x, &dtype);
  if (n && !is_float(dtype)) tgi_fail(tape, TG_ERROR_DTYPE, "%s is %s, not a float type", name, tg_dtype_name(dtype));
  if (n && training && !owns_variable(n)) {
    tgi_fail(tape, TG_ERROR_ARGUMENT, "training updates %s, but %s is not a state; make it with tg_state", name,
             tgi_describe(tape, n).text);
  }
}

// Evaluation: (x - mean) (weight / sqrt(variance + eps)) + bias. The statistics' types do not count in the result's.
static tg_tensor with_statistics(tg_tape *tape, tg_tensor x, const tg_tensor running[2], tg_tensor weight,
                                 tg_tensor bias, double eps) {
  const node *n = node_of(tape, x);
  tg_dtype common = n->dtype;
  channel_vector(tape, "weight", weight, n, &common);
  channel_vector(tape, "bias", bias, n, &common);
  const tg_dtype computed = real_type(common);
  tg_tensor factor = tg_rsqrt(tg_add_scalar(tg_cast(running[1], computed), eps));
  if (!is_none(weight)) factor = tg_mul(factor, weight);
  const tg_tensor gaps = tg_sub(x, tgi_laid_along(tg_cast(running[0], computed), x, CHANNEL_AXIS));
  return tg_cast(tgi_affine(gaps, factor, bias, CHANNEL_AXIS), float_result(common));
}

// (1 - momentum) old + momentum next, as a step from the nearer one, so that the two weights sum to exactly 1.
static tg_tensor moved_towards(tg_tensor old, tg_tensor next, double momentum) {
  const tg_tensor gap = tg_sub(next, old);
  return momentum < 0.5 ? tg_add(old, tg_mul_scalar(gap, momentum)) : tg_sub(next, tg_mul_scalar(gap, 1 - momentum));
}

// Moves the mean and the unbiased variance towards the batch's: both or neither.
static void update_statistics(tg_tape *tape, tg_tensor statistics, const tg_tensor running[2], double momentum) {
  TEMPORARY_NODES(tape);
  tg_tensor updated[2];
  for (int i = 0; i < 2; i++) updated[i] = moved_towards(running[i], tg_select(statistics, 0, STAT_MEAN + i), momentum);
  for (int i = 0; i < 2; i++) tg_assign(running[i], updated[i]);
}

tg_tensor tg_batch_norm(tg_tensor x, tg_tensor running_mean, tg_tensor running_var, tg_tensor weight, tg_tensor bias,
                        bool training, double momentum, double eps) {
  tg_tape *tape = TAPE_OF(x, running_mean, running_var, weight, bias);
  ENTER(tape);
  const node *n = tgi_node_with_channels(tape, x);
  if (!n || !tgi_check_eps(tape, eps)) return invalid(tape);
  if (!(momentum >= 0 && momentum <= 1)) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "momentum is %g; use 0 to 1, such as 0.1", momentum);
  }
  if (is_none(running_mean) != is_none(running_var) || (is_none(running_mean) && !training)) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT,
                    "give both running_mean and running_var; only training can do without both");
  }
  check_statistic(tape, "running_mean", running_mean, n, training);
  check_statistic(tape, "running_var", running_var, n, training);
  if (failed(tape)) return invalid(tape);
  const tg_tensor running[] = {running_mean, running_var};
  if (!training) return with_statistics(tape, x, running, weight, bias, eps);
  if (numel_of(n) && numel_of(n) == shape_of(n)->at[CHANNEL_AXIS]) {
    return tgi_fail(tape, TG_ERROR_SHAPE, "%s has one value a channel, and so no variance; train on a larger batch",
                    SHAPE_TEXT(shape_of(n)));
  }
  const bool updates = numel_of(n) && !is_none(running_mean);
  const tg_tensor statistics = updates ? tgi_batch_statistics(tg_cast(x, real_type(n->dtype)), eps) : TG_NONE;
  const tg_tensor y =
      tgi_run(tape, &batch_norm_op, (const tg_tensor[]){x, weight, bias, statistics}, KNOWN + 1, &(batch_capture){eps});
  if (updates) update_statistics(tape, statistics, running, momentum);
  return failed(tape) ? invalid(tape) : y;
}
