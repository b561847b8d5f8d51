// Operations along axes see their input as rows: the chosen axes go last, and the others count the rows.
#pragma once

#include "engine/operation.h"

// The capture of an operation along axes, or its start. Captures are compared as bytes, so what follows has no padding.
typedef struct {
  tg_dims axes;
  bool keep_dims;
  unsigned chosen;  // set with the shape: bit i is set if axis i is among `axes`
} reduction;

// What a row kernel works on. Rows follow one another, and a reduction has one result a row.
typedef struct {
  int64_t length;
  tg_dtype dtype;    // the input's
  const void *from;  // the input; a closure has none
  const void *grad;
  gradient to;  // the result, or the input's gradient
  const node *y;
} row_job;

// Does items [first, end) of a job. No item's result may depend on how the items are shared out.
typedef void (*range_kernel)(const void *job, int64_t first, int64_t end);
// Shares `count` items, of about `nanoseconds` each, among threads.
void tgi_share(range_kernel kernel, const void *job, int64_t count, double nanoseconds);

// ---- Shapes, forward functions and closures, for a capture that starts with a `reduction` ----

// Checks the axes, and gives y the reduced shape. False if the tape has failed.
bool tgi_give_reduced(tg_tape *tape, node *y, tg_dtype dtype);
// The same in the type of a sum: the input's, or i64 for integers and bool.
void tgi_shape_reduced(tg_tape *tape, node *y);
// Checks the axes, and gives y its input's shape, in that type too.
void tgi_shape_mapped(tg_tape *tape, node *y);
// One number from each row.
void tgi_reduce_rows(tg_tape *tape, const node *y, range_kernel kernel);
// A row from each row.
void tgi_map_rows(tg_tape *tape, const node *y, range_kernel kernel);
void tgi_map_rows_backward(tg_tape *tape, const node *y, const void *grad, gradient into, range_kernel kernel);

// As tgi_run for one input, except that integers and bool are not widened first. Kernels read them with integer_at.
tg_tensor tgi_run_as_stored(const operation *op, tg_tensor x, const void *capture);

static inline int64_t integer_at(const row_job *j, int64_t i) {
  return j->dtype == TG_I64   ? ((const int64_t *)j->from)[i]
         : j->dtype == TG_I32 ? ((const int32_t *)j->from)[i]
         : j->dtype == TG_I8  ? ((const int8_t *)j->from)[i]
         : j->dtype == TG_U8  ? ((const uint8_t *)j->from)[i]
                              : ((const uint8_t *)j->from)[i] != 0;
}

// How many elements each result comes from.
int64_t tgi_row_length(const node *y);
// A tensor in a reduction's shape, with the reduced axes put back so that it broadcasts against the input.
tg_tensor tgi_keeping_dims(const node *y, tg_tensor reduced);

// ---- The parts of those ----

typedef struct {
  int64_t count, length;
  bool in_order;           // the elements already lie row by row
  tg_dims shape, strides;  // otherwise: the tensor's sizes and strides, with the chosen axes last
} row_layout;

void tgi_plan_rows(row_layout *rows, const tg_dims *shape, unsigned chosen);
// `data` row by row: itself, or a copy in scratch memory. Null if memory ran out.
const void *tgi_read_rows(tg_tape *tape, const row_layout *rows, tg_dtype dtype, const void *data);
// Where to put rows that are meant for `into`. tgi_close_rows then moves them there, unless they are there already.
gradient tgi_open_rows(tg_tape *tape, const row_layout *rows, tg_dtype dtype, gradient into);
void tgi_close_rows(tg_tape *tape, const row_layout *rows, tg_dtype dtype, gradient opened, gradient into);

// One element of an f32 or f64 array, for code that is not written in vectors.
static inline double real_at(const void *data, tg_dtype dtype, int64_t i) {
  return dtype == TG_F64 ? ((const double *)data)[i] : ((const float *)data)[i];
}

static inline void put_real(gradient to, tg_dtype dtype, int64_t i, double value) {
  if (to.add) value += real_at(to.data, dtype, i);
  if (dtype == TG_F64) {
    ((double *)to.data)[i] = value;
  } else {
    ((float *)to.data)[i] = (float)value;
  }
}
