// Batch norm's kernels, for x [samples, channels, plane].
#pragma once

#include "ops/nn/normalization.h"

// The rows of a batch's statistics, [STATISTICS, channels]. The variance is unbiased; the rest are as in `moments`.
enum { STAT_MEAN, STAT_VARIANCE, STAT_SCALE, STAT_CENTRE, STAT_RESIDUAL, STAT_FACTOR, STATISTICS };

typedef struct {
  int64_t samples, channels, plane;
  int64_t block;  // how many channels make one item of the job
  double eps;
  const void *x, *weight, *bias, *grad;
  void *statistics;
  bool measures;               // the statistics are still to be found
  gradient into[NORM_INPUTS];  // the first is also where a result goes
} batch_job;

// Planes smaller than this go several channels at a time, in blocks of at most BLOCK_COLUMNS elements a sample.
enum { SMALLEST_LONE_PLANE = 48, BLOCK_COLUMNS = 256 };

// As constants.
tg_tensor tgi_batch_statistics(tg_tensor x, double eps);
