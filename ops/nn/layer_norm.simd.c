// Layer norm and RMS norm, over the last axis: y = z weight + bias, where z = (x - mean) / sqrt(variance + eps).
// RMS norm is not centred: it takes the mean as 0.
#include "ops/nn/normalization.h"

enum { TILE_ROWS = 32 };

typedef struct {
  bool centred;
  double eps;
  moments *saved;  // [rows], if there will be a gradient
} layer_capture;

typedef struct {
  const node *y;
  int64_t rows, length;
  moments *of_rows;
  const void *grad;
  gradient into;
  void *weight_sums, *bias_sums;  // [tiles, length]: each tile's part of those gradients; null if neither is wanted
} layer_job;

#if IN_KERNELS

INLINE vec weighted(vec x, const real *weight, int64_t i, int64_t left) {
  return weight ? x * v_load_part(weight + i, left) : x;
}

KERNEL(layer_norm_tiles)(const void *job, int64_t first, int64_t end) {
  const layer_job *j = job;
  const layer_capture c = *(const layer_capture *)capture_of(j->y);
  const real *x = data_of(j->y->in[NORM_X]), *weight = data_of(j->y->in[NORM_WEIGHT]),
             *bias = data_of(j->y->in[NORM_BIAS]);
  const int64_t length = j->length;
  for (int64_t tile = first; tile < end; tile++) {
    const int64_t top = tile * TILE_ROWS, bottom = smaller(top + TILE_ROWS, j->rows);
    // Two loops, so that no row waits for its own square root.
    for (int64_t row = top; row < bottom; row++)
      j->of_rows[row] = row_moments(x + row * length, length, c.centred, c.eps);
    for (int64_t row = top; row < bottom; row++) {
      const lane_moments m = in_lanes(&j->of_rows[row]);
      real *y = (real *)data_of(j->y) + row * length;
      FOR_EACH_VECTOR(length, {
        const vec scaled = weighted(standardised(x + row * length + i, left, m), weight, i, left);
        v_store_part(y + i, bias ? scaled + v_load_part(bias + i, left) : scaled, left);
      });
    }
  }
}

// With h = grad weight:  dx = (h - mean h - z mean(h z)) / sqrt(variance + eps),  dweight = sum grad z
KERNEL(layer_norm_gradient_tiles)(const void *job, int64_t first, int64_t end) {
  const layer_job j = *(const layer_job *)job;
  const layer_capture c = *(const layer_capture *)capture_of(j.y);
  const real *x = data_of(j.y->in[NORM_X]), *weight = data_of(j.y->in[NORM_WEIGHT]), *grad = j.grad;
  const int64_t length = j.length;
  const double share = 1 / (double)length;
  for (int64_t tile = first; tile < end; tile++) {
    const int64_t top = tile * TILE_ROWS, bottom = smaller(top + TILE_ROWS, j.rows);
    real *weight_sums = j.weight_sums ? (real *)j.weight_sums + tile * length : NULL;
    real *bias_sums = j.weight_sums ? (real *)j.bias_sums + tile * length : NULL;
    real mean_h[TILE_ROWS], mean_hz[TILE_ROWS];
    for (int64_t row = top; row < bottom; row++) {
      const lane_moments m = in_lanes(&j.of_rows[row]);
      row_sum h_sum = {0}, hz_sum = {0};
      FOR_EACH_VECTOR(length, {
        const vec z = standardised(x + row * length + i, left, m), g = v_load_part(grad + row * length + i, left);
        const vec h = weighted(g, weight, i, left);
        add_terms(&h_sum, h, i);
        add_terms(&hz_sum, h * z, i);
        if (weight_sums) {
          v_put_part(weight_sums + i, g * z, left, true);
          v_put_part(bias_sums + i, g, left, true);
        }
      });
      mean_h[row - top] = c.centred ? total_of(h_sum) * share : 0;
      mean_hz[row - top] = total_of(hz_sum) * share;
    }
    for (int64_t row = top; j.into.data && row < bottom; row++) {
      const lane_moments m = in_lanes(&j.of_rows[row]);
      const vec level = v_splat(mean_h[row - top]), tilt = v_splat(mean_hz[row - top]);
      real *to = (real *)j.into.data + row * length;
      FOR_EACH_VECTOR(length, {
        const vec h = weighted(v_load_part(grad + row * length + i, left), weight, i, left);
        v_put_part(to + i, normalized_gradient(h, standardised(x + row * length + i, left, m), level, tilt, m), left,
                   j.into.add);
      });
    }
  }
}

#else

#include <string.h>

#include "ops/core/run.h"

KERNEL_TABLE(layer_norm_tiles, const void *, int64_t, int64_t);
KERNEL_TABLE(layer_norm_gradient_tiles, const void *, int64_t, int64_t);

static layer_job job_for(const node *y) {
  const int64_t length = shape_of(y)->at[shape_of(y)->count - 1];
  return (layer_job){y, length ? numel_of(y) / length : 0, length, ((const layer_capture *)capture_of(y))->saved};
}

static void share_tiles(range_kernel kernel, const layer_job *job) {
  tgi_share(kernel, job, ceil_div(job->rows, TILE_ROWS), TILE_ROWS * (5 + 0.25 * (double)job->length));
}

static void layer_shape(tg_tape *tape, node *y) {
  const int rank = shape_of(y->in[NORM_X])->count;
  layer_capture *c = capture_of(y);
  if (rank == 0) tgi_fail(tape, TG_ERROR_SHAPE, "shape [] has no last axis to normalise over");
  if (rank == 0 || !tgi_start_norm(tape, y, rank - 1, c->eps)) return;
  c->saved = NULL;
  if (y->needs_grad) tgi_give_saved(tape, y, (void *)&c->saved, job_for(y).rows, sizeof *c->saved);
}

static void layer_forward(tg_tape *tape, node *y) {
  layer_job job = job_for(y);
  if (!job.of_rows) job.of_rows = tgi_scratch(tape, job.rows, sizeof *job.of_rows);
  if (job.of_rows) share_tiles(DISPATCH(layer_norm_tiles, tape, y->dtype), &job);
}

static void layer_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  layer_job job = job_for(y);
  job.grad = grad;
  job.into = into[NORM_X];
  const tg_dims sums = TG_DIMS(ceil_div(job.rows, TILE_ROWS), job.length);
  if (into[NORM_WEIGHT].data || into[NORM_BIAS].data) {
    const int64_t count = sums.at[0] * sums.at[1];
    job.weight_sums = tgi_scratch(tape, 2 * count, size_of(y->dtype));
    if (!job.weight_sums) return;
    memset(job.weight_sums, 0, 2 * (size_t)count * size_of(y->dtype));
    job.bias_sums = element_at(job.weight_sums, y->dtype, count);
  }
  share_tiles(DISPATCH(layer_norm_gradient_tiles, tape, y->dtype), &job);
  tgi_unbroadcast(tape, job.weight_sums, &sums, 1, y->in[NORM_WEIGHT], into[NORM_WEIGHT]);
  tgi_unbroadcast(tape, job.bias_sums, &sums, 1, y->in[NORM_BIAS], into[NORM_BIAS]);
}

static tg_tensor layer_definition(tg_tape *tape, const node *y, const tg_tensor *in) {
  const layer_capture *c = capture_of(y);
  const tg_tensor z = tgi_normalized(tape, in[NORM_X], TG_DIMS(-1), c->centred, c->eps);
  return tgi_affine(z, in[NORM_WEIGHT], in[NORM_BIAS], shape_of(y)->count - 1);
}

static void layer_c(c_writer *w, const node *y) {
  const layer_capture *c = capture_of(y);
  tgi_layer_norm_c(w, y, c->centred, c->eps);
}

#define OVER_LAST_AXIS                                                                                        \
  .shape = layer_shape, .reads = NORM_READS, .forward = layer_forward, .capture_size = sizeof(layer_capture), \
  .backward = layer_backward, .definition = layer_definition, .write_c = layer_c, .optional = NORM_OPTIONAL,  \
  .in_place = true

OPERATION(layer_norm_op) = {.name = "layer_norm", OVER_LAST_AXIS};
OPERATION(rms_norm_op) = {.name = "rms_norm", OVER_LAST_AXIS};

tg_tensor tg_layer_norm(tg_tensor x, tg_tensor weight, tg_tensor bias, double eps) {
  tg_tape *tape = TAPE_OF(x, weight, bias);
  ENTER(tape);
  return tgi_run(tape, &layer_norm_op, (const tg_tensor[]){x, weight, bias}, NORM_INPUTS, &(layer_capture){true, eps});
}

tg_tensor tg_rms_norm(tg_tensor x, tg_tensor weight, double eps) {
  tg_tape *tape = TAPE_OF(x, weight);
  ENTER(tape);
  return tgi_run(tape, &rms_norm_op, (const tg_tensor[]){x, weight, TG_NONE}, NORM_INPUTS,
                 &(layer_capture){false, eps});
}

#endif
