// Group norm, of x [batch, channels, ...]: y = z weight + bias, with one weight and bias a channel and
// z = (x - mean) / sqrt(variance + eps). A plane is one channel of one sample, and the mean and variance are those of a
// set of neighbouring planes.
#include "ops/nn/normalization.h"

typedef struct {
  int64_t groups;
  double eps;
  moments *saved;  // one for each set of planes, if there will be a gradient
} group_capture;

typedef struct {
  const node *y;
  int64_t samples, channels, plane_size;
  int64_t sets, planes;  // in all, and in a set
  moments *of_sets;
  const void *x, *grad;
  gradient to;
  void *weight_sums, *bias_sums;  // [samples, channels]: each plane's part of those gradients
} group_job;

#if IN_KERNELS

INLINE real of_plane(const group_job *j, int input, int64_t plane, real otherwise) {
  const real *vector = data_of(j->y->in[input]);
  return vector ? vector[plane % j->channels] : otherwise;
}

KERNEL(group_norm_sets)(const void *job, int64_t first, int64_t end) {
  const group_job *j = job;
  const group_capture *c = capture_of(j->y);
  const int64_t size = j->plane_size;
  for (int64_t set = first; set < end; set++) {
    j->of_sets[set] = row_moments((const real *)j->x + set * j->planes * size, j->planes * size, true, c->eps);
    const lane_moments m = in_lanes(&j->of_sets[set]);
    for (int64_t plane = set * j->planes; plane < (set + 1) * j->planes; plane++) {
      const vec weight = v_splat(of_plane(j, NORM_WEIGHT, plane, 1)), bias = v_splat(of_plane(j, NORM_BIAS, plane, 0));
      const real *x = (const real *)j->x + plane * size;
      real *y = (real *)j->to.data + plane * size;
      FOR_EACH_VECTOR(size, { v_store_part(y + i, v_fma(standardised(x + i, left, m), weight, bias), left); });
    }
  }
}

// With h = grad weight:  dx = (h - mean h - z mean(h z)) / sqrt(variance + eps),  dweight = sum grad z
KERNEL(group_norm_gradient_sets)(const void *job, int64_t first, int64_t end) {
  const group_job *j = job;
  const int64_t size = j->plane_size;
  const bool add = j->to.add;
  for (int64_t set = first; set < end; set++) {
    const lane_moments m = in_lanes(&j->of_sets[set]);
    compensated h_sum = {0}, hz_sum = {0};
    for (int64_t plane = set * j->planes; plane < (set + 1) * j->planes; plane++) {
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
    for (int64_t plane = set * j->planes; j->to.data && plane < (set + 1) * j->planes; plane++) {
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

#include "ops/core/run.h"

KERNEL_TABLE(group_norm_sets, const void *, int64_t, int64_t);
KERNEL_TABLE(group_norm_gradient_sets, const void *, int64_t, int64_t);

// For a y that is not empty.
static group_job job_for(const node *y) {
  const group_capture *c = capture_of(y);
  const tg_dims *shape = shape_of(y);
  const int64_t samples = shape->at[0], channels = shape->at[CHANNEL_AXIS];
  return (group_job){y,
                     samples,
                     channels,
                     tgi_span(shape, 2, shape->count),
                     samples * c->groups,
                     channels / c->groups,
                     c->saved,
                     data_of(y->in[NORM_X])};
}

static void run_job(const tg_tape *tape, range_kernel kernel, group_job *j, gradient into) {
  j->to = into;
  if (!failed(tape)) tgi_share(kernel, j, j->sets, 20 + (double)j->planes * (5 + 0.25 * (double)j->plane_size));
}

static void group_norm_shape(tg_tape *tape, node *y) {
  group_capture *c = capture_of(y);
  c->saved = NULL;
  if (!tgi_start_norm(tape, y, CHANNEL_AXIS, c->eps) || numel_of(y) == 0 || !y->needs_grad) return;
  tgi_give_saved(tape, y, (void *)&c->saved, job_for(y).sets, sizeof *c->saved);
}

static void group_forward(tg_tape *tape, node *y) {
  if (numel_of(y) == 0) return;
  group_job job = job_for(y);
  if (!job.of_sets) job.of_sets = tgi_scratch(tape, job.sets, sizeof *job.of_sets);
  run_job(tape, DISPATCH(group_norm_sets, tape, y->dtype), &job, (gradient){data_of(y), false});
}

static void group_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  if (numel_of(y) == 0) {
    for (int i = 0; i < NORM_INPUTS; i++) tgi_ready_to_add(into[i], y->in[i]);
    return;
  }
  group_job job = job_for(y);
  job.grad = grad;
  job.weight_sums = tgi_scratch(tape, job.samples * job.channels, size_of(y->dtype));
  job.bias_sums = tgi_scratch(tape, job.samples * job.channels, size_of(y->dtype));
  run_job(tape, DISPATCH(group_norm_gradient_sets, tape, y->dtype), &job, into[NORM_X]);
  if (failed(tape)) return;
  const tg_dims sums = TG_DIMS(job.samples, job.channels);
  tgi_unbroadcast(tape, job.weight_sums, &sums, 1, y->in[NORM_WEIGHT], into[NORM_WEIGHT]);
  tgi_unbroadcast(tape, job.bias_sums, &sums, 1, y->in[NORM_BIAS], into[NORM_BIAS]);
}

static tg_tensor group_definition(tg_tape *tape, const node *y, const tg_tensor *in) {
  const group_capture *c = capture_of(y);
  const int64_t sets = c->groups;
  const int64_t rest = numel_of(y) ? numel_of(y) / shape_of(y)->at[0] / sets : 0;
  const tg_tensor x = tg_reshape(in[NORM_X], TG_DIMS(shape_of(y)->at[0], sets, rest));
  const tg_tensor z = tgi_normalized(tape, x, TG_DIMS(2), true, c->eps);
  return tgi_affine(tg_reshape(z, *shape_of(y)), in[NORM_WEIGHT], in[NORM_BIAS], CHANNEL_AXIS);
}

static void group_c(c_writer *w, const node *y) {
  const group_capture *c = capture_of(y);
  tgi_group_norm_c(w, y, c->groups, c->eps);
}

OPERATION(group_norm_op) = {.name = "group_norm",
                            .shape = group_norm_shape,
                            .forward = group_forward,
                            .capture_size = sizeof(group_capture),
                            .backward = group_backward,
                            .reads = NORM_READS,
                            .definition = group_definition,
                            .write_c = group_c,
                            .optional = NORM_OPTIONAL,
                            .in_place = true};

tg_tensor tg_group_norm(tg_tensor x, int64_t groups, tg_tensor weight, tg_tensor bias, double eps) {
  tg_tape *tape = TAPE_OF(x, weight, bias);
  ENTER(tape);
  const node *n = tgi_node_with_channels(tape, x);
  if (!n) return invalid(tape);
  if (groups < 1) return tgi_fail(tape, TG_ERROR_ARGUMENT, "groups is %" PRId64 "; use 1 or more", groups);
  if (shape_of(n)->at[CHANNEL_AXIS] % groups) {
    return tgi_fail(tape, TG_ERROR_SHAPE, "the channels of %s, on axis 1, do not divide into %" PRId64 " groups",
                    SHAPE_TEXT(shape_of(n)), groups);
  }
  return tgi_run(tape, &group_norm_op, (const tg_tensor[]){x, weight, bias}, NORM_INPUTS,
                 &(group_capture){groups, eps});
}

#endif
