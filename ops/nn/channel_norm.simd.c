// Batch norm and group norm, of x [batch, channels, ...]: y = z weight + bias, with one weight and bias a channel and
// z = (x - mean) / sqrt(variance + eps). A plane is one channel of one sample. Batch norm takes the mean and variance
// of a channel's planes; group norm takes those of neighbouring planes of one sample.
#include "ops/nn/normalization.h"

typedef struct {
  int64_t groups;  // of channels, for group norm; 0 for batch norm
  double eps;
  moments *saved;  // one for each set of planes, if there will be a gradient
} channel_capture;

// Set s has planes s * set_step + p * plane_step, for p below `planes`.
typedef struct {
  const node *y;
  int64_t samples, channels, plane_size;
  int64_t sets, planes, set_step, plane_step;
  moments *of_sets;
  const void *x, *grad;
  gradient to;
  void *weight_sums, *bias_sums;  // [samples, channels]: each plane's part of those gradients
} channel_job;

#if IN_KERNELS

INLINE real of_plane(const channel_job *j, int input, int64_t plane, real otherwise) {
  const real *vector = data_of(j->y->in[input]);
  return vector ? vector[plane % j->channels] : otherwise;
}

KERNEL(channel_norm_sets)(const void *job, int64_t first, int64_t end) {
  const channel_job *j = job;
  const channel_capture *c = capture_of(j->y);
  const int64_t size = j->plane_size;
  const group_shape set_shape =
      j->plane_step == 1 ? (group_shape){1, 0, j->planes * size} : (group_shape){j->planes, j->plane_step * size, size};
  for (int64_t set = first; set < end; set++) {
    j->of_sets[set] = moments_of((const real *)j->x + set * j->set_step * size, set_shape, true, c->eps);
    const lane_moments m = in_lanes(&j->of_sets[set]);
    for (int64_t p = 0, plane = set * j->set_step; j->to.data && p < j->planes; p++, plane += j->plane_step) {
      const vec weight = v_splat(of_plane(j, NORM_WEIGHT, plane, 1)), bias = v_splat(of_plane(j, NORM_BIAS, plane, 0));
      const real *x = (const real *)j->x + plane * size;
      real *y = (real *)j->to.data + plane * size;
      FOR_EACH_VECTOR(size, { v_store_part(y + i, v_fma(standardised(x + i, left, m), weight, bias), left); });
    }
  }
}

// With h = grad weight:  dx = (h - mean h - z mean(h z)) / sqrt(variance + eps),  dweight = sum grad z
KERNEL(channel_norm_gradient_sets)(const void *job, int64_t first, int64_t end) {
  const channel_job *j = job;
  const int64_t size = j->plane_size;
  const bool add = j->to.add;
  for (int64_t set = first; set < end; set++) {
    const lane_moments m = in_lanes(&j->of_sets[set]);
    compensated h_sum = {0}, hz_sum = {0};
    for (int64_t p = 0, plane = set * j->set_step; p < j->planes; p++, plane += j->plane_step) {
      const real *x = (const real *)j->x + plane * size, *grad = (const real *)j->grad + plane * size;
      row_sum g_sum = {0}, gz_sum = {0};
      FOR_EACH_VECTOR(size, {
        const vec g = v_load_part(grad + i, left);
        add_terms(&g_sum, g, i);
        add_terms(&gz_sum, g * standardised(x + i, left, m), i);
      });
      const double g_total = total_of(g_sum), gz_total = total_of(gz_sum), weight = of_plane(j, NORM_WEIGHT, plane, 1);
      ((real *)j->bias_sums)[plane] = g_total;
      ((real *)j->weight_sums)[plane] = gz_total;
      add_compensated(&h_sum, weight * g_total);
      add_compensated(&hz_sum, weight * gz_total);
    }
    const double count = (double)(j->planes * size);
    const vec level = v_number(compensated_value(h_sum) / count), tilt = v_number(compensated_value(hz_sum) / count);
    for (int64_t p = 0, plane = set * j->set_step; j->to.data && p < j->planes; p++, plane += j->plane_step) {
      const real *x = (const real *)j->x + plane * size, *grad = (const real *)j->grad + plane * size;
      const real weight = of_plane(j, NORM_WEIGHT, plane, 1);
      real *to = (real *)j->to.data + plane * size;
      FOR_EACH_VECTOR(size, {
        const vec h = v_load_part(grad + i, left) * weight;
        v_put_part(to + i, normalized_gradient(h, standardised(x + i, left, m), level, tilt, m), left, add);
      });
    }
  }
}

#else

#include <inttypes.h>
#include <math.h>

#include "engine/label.h"
#include "engine/variable.h"
#include "ops/nn/loss.h"

KERNEL_TABLE(channel_norm_sets, const void *, int64_t, int64_t);
KERNEL_TABLE(channel_norm_gradient_sets, const void *, int64_t, int64_t);

enum { CHANNEL_AXIS = 1, SMALLEST_FAST_PLANE = 16 };

// For a y that is not empty. Batch norm copies small planes together, so that each channel is one large plane.
static channel_job plan_job(tg_tape *tape, const node *y, row_layout *copied) {
  const channel_capture *c = capture_of(y);
  const int64_t groups = c->groups;
  const tg_dims *shape = shape_of(y->in[NORM_X]);
  channel_job j = {y, shape->at[0], shape->at[CHANNEL_AXIS], tgi_span(shape, 2, shape->count), .of_sets = c->saved};
  copied->in_order = true;
  if (!groups && j.plane_size < SMALLEST_FAST_PLANE) {
    tgi_plan_rows(copied, shape, ~(1U << CHANNEL_AXIS));
    j.plane_size *= j.samples;
    j.samples = 1;
  }
  j.sets = groups ? j.samples * groups : j.channels;
  j.planes = groups ? j.channels / groups : j.samples;
  j.set_step = groups ? j.planes : 1;
  j.plane_step = groups ? 1 : j.channels;
  if (!j.of_sets) j.of_sets = tgi_scratch(tape, j.sets, sizeof *j.of_sets);
  j.x = tgi_read_rows(tape, copied, y->dtype, data_of(y->in[NORM_X]));
  return j;
}

static void run_job(tg_tape *tape, range_kernel kernel, channel_job *j, const row_layout *copied, gradient into) {
  j->to = tgi_open_rows(tape, copied, j->y->dtype, into);
  if (failed(tape)) return;
  tgi_share(kernel, j, j->sets, 20 + (double)j->planes * (5 + 0.25 * (double)j->plane_size));
  tgi_close_rows(tape, copied, j->y->dtype, j->to, into);
}

static void channel_shape(tg_tape *tape, node *y) {
  channel_capture *c = capture_of(y);
  c->saved = NULL;
  if (!tgi_start_norm(tape, y, CHANNEL_AXIS, c->eps) || numel_of(y) == 0 || !y->needs_grad) return;
  const int64_t sets = c->groups ? shape_of(y)->at[0] * c->groups : shape_of(y)->at[CHANNEL_AXIS];
  tgi_give_saved(tape, y, (void *)&c->saved, sets, sizeof *c->saved);
}

static void channel_forward(tg_tape *tape, node *y) {
  if (numel_of(y) == 0) return;
  row_layout copied;
  channel_job job = plan_job(tape, y, &copied);
  run_job(tape, DISPATCH(channel_norm_sets, tape, y->dtype), &job, &copied, (gradient){data_of(y), false});
}

static void channel_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  if (numel_of(y) == 0) {
    for (int i = 0; i < NORM_INPUTS; i++) tgi_ready_to_add(into[i], y->in[i]);
    return;
  }
  row_layout copied;
  channel_job job = plan_job(tape, y, &copied);
  job.grad = tgi_read_rows(tape, &copied, y->dtype, grad);
  job.weight_sums = tgi_scratch(tape, job.samples * job.channels, size_of(y->dtype));
  job.bias_sums = tgi_scratch(tape, job.samples * job.channels, size_of(y->dtype));
  run_job(tape, DISPATCH(channel_norm_gradient_sets, tape, y->dtype), &job, &copied, into[NORM_X]);
  if (failed(tape)) return;
  const tg_dims sums = TG_DIMS(job.samples, job.channels);
  tgi_unbroadcast(tape, job.weight_sums, &sums, 1, y->in[NORM_WEIGHT], into[NORM_WEIGHT]);
  tgi_unbroadcast(tape, job.bias_sums, &sums, 1, y->in[NORM_BIAS], into[NORM_BIAS]);
}

static tg_tensor channel_definition(tg_tape *tape, const node *y, const tg_tensor *in) {
  const channel_capture *c = capture_of(y);
  const int64_t sets = c->groups ? c->groups : shape_of(y)->at[CHANNEL_AXIS];
  const int64_t rest = numel_of(y) ? numel_of(y) / shape_of(y)->at[0] / sets : 0;
  const tg_tensor x = tg_reshape(in[NORM_X], TG_DIMS(shape_of(y)->at[0], sets, rest));
  const tg_tensor z = tgi_normalized(tape, x, c->groups ? TG_DIMS(2) : TG_DIMS(0, 2), true, c->eps);
  return tgi_affine(tg_reshape(z, *shape_of(y)), in[NORM_WEIGHT], in[NORM_BIAS], CHANNEL_AXIS);
}

#define OVER_PLANES                                                                                                 \
  .shape = channel_shape, .reads = NORM_READS, .forward = channel_forward, .capture_size = sizeof(channel_capture), \
  .backward = channel_backward, .definition = channel_definition, .optional = NORM_OPTIONAL, .in_place = true

OPERATION(group_norm_op) = {.name = "group_norm", OVER_PLANES};
OPERATION(batch_norm_op) = {.name = "batch_norm", OVER_PLANES};

static const node *node_with_channels(tg_tape *tape, tg_tensor x) {
  const node *n = node_of(tape, x);
  if (!n || shape_of(n)->count > CHANNEL_AXIS) return n;
  tgi_fail(tape, TG_ERROR_SHAPE, "x has shape %s, not [batch, channels, ...]", SHAPE_TEXT(shape_of(n)));
  return NULL;
}

tg_tensor tg_group_norm(tg_tensor x, int64_t groups, tg_tensor weight, tg_tensor bias, double eps) {
  tg_tape *tape = TAPE_OF(x, weight, bias);
  ENTER(tape);
  const node *n = node_with_channels(tape, x);
  if (!n) return invalid(tape);
  if (groups < 1) return tgi_fail(tape, TG_ERROR_ARGUMENT, "groups is %" PRId64 "; use 1 or more", groups);
  if (shape_of(n)->at[CHANNEL_AXIS] % groups) {
    return tgi_fail(tape, TG_ERROR_SHAPE, "the channels of %s, on axis 1, do not divide into %" PRId64 " groups",
                    SHAPE_TEXT(shape_of(n)), groups);
  }
  return tgi_run(tape, &group_norm_op, (const tg_tensor[]){x, weight, bias}, NORM_INPUTS,
                 &(channel_capture){groups, eps});
}

// ---- Batch norm's running statistics ----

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

static void statistics_shape(tg_tape *tape, node *y) {
  tgi_give_value(tape, y, y->in[0]->dtype, &TG_DIMS(2, shape_of(y->in[0])->at[CHANNEL_AXIS]));
}

static void statistics_forward(tg_tape *tape, node *y) {
  if (numel_of(y->in[0]) == 0) {
    tgi_fill(data_of(y), y->dtype, numel_of(y), NAN);
    return;
  }
  row_layout copied;
  channel_job job = plan_job(tape, y, &copied);
  if (failed(tape)) return;
  tgi_share(DISPATCH(channel_norm_sets, tape, y->dtype), &job, job.sets, 0.1 * (double)(job.planes * job.plane_size));
  const double count = (double)(job.planes * job.plane_size);
  for (int64_t c = 0; c < job.channels; c++) {
    const moments *m = &job.of_sets[c];
    tgi_write(data_of(y), y->dtype, c, (m->centre + m->residual) / m->scale);
    tgi_write(data_of(y), y->dtype, job.channels + c, m->squares / (count - 1) / m->scale / m->scale);
  }
}

OPERATION(batch_statistics_op) = {.name = "batch_statistics",
                                  .shape = statistics_shape,
                                  .forward = statistics_forward,
                                  .capture_size = sizeof(channel_capture),
                                  .internal = true};

tg_tensor tgi_batch_statistics(tg_tensor x) { return tgi_run(x.tape, &batch_statistics_op, &x, 1, NULL); }

// (1 - momentum) old + momentum next, as a step from the nearer one, so that the two weights sum to exactly 1.
static tg_tensor moved_towards(tg_tensor old, tg_tensor next, double momentum) {
  const tg_tensor gap = tg_sub(next, old);
  return momentum < 0.5 ? tg_add(old, tg_mul_scalar(gap, momentum)) : tg_sub(next, tg_mul_scalar(gap, 1 - momentum));
}

// Moves the mean and the unbiased variance towards the batch's: both or neither.
static void update_statistics(tg_tape *tape, tg_tensor statistics, const tg_tensor running[2], double momentum) {
  TEMPORARY_NODES(tape);
  tg_tensor updated[2];
  for (int i = 0; i < 2; i++) updated[i] = moved_towards(running[i], tg_select(statistics, 0, i), momentum);
  for (int i = 0; i < 2; i++) tg_assign(running[i], updated[i]);
}

tg_tensor tg_batch_norm(tg_tensor x, tg_tensor running_mean, tg_tensor running_var, tg_tensor weight, tg_tensor bias,
                        bool training, double momentum, double eps) {
  tg_tape *tape = TAPE_OF(x, running_mean, running_var, weight, bias);
  ENTER(tape);
  const node *n = node_with_channels(tape, x);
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
  const tg_tensor y =
      tgi_run(tape, &batch_norm_op, (const tg_tensor[]){x, weight, bias}, NORM_INPUTS, &(channel_capture){0, eps});
  const node *result = node_of(tape, y);
  if (result && numel_of(result) && !is_none(running_mean)) {
    const node *norm = result->op == &batch_norm_op ? result : result->in[0];  // or its cast
    update_statistics(tape, tgi_batch_statistics(input_of(tape, norm, NORM_X)), running, momentum);
  }
  return failed(tape) ? invalid(tape) : y;
}

#endif
