// Running sums. The gradient of one is a running sum from the other end.
#include "ops/core/c_rows.h"
#include "ops/core/compensated.h"
#include "ops/core/rows.h"
#include "ops/core/run.h"

typedef struct {
  reduction over;
  int64_t reversed;
} cumsum_capture;

// A second sum, of shrunk terms, takes over if the first overflows, since later terms may bring it back in range.
static void sum_along(const row_job *j, const void *terms, int64_t row, bool reversed) {
  const tg_dtype dtype = j->y->dtype;
  compensated sum = {0}, shrunk = {0};
  for (int64_t i = 0; i < j->length; i++) {
    const int64_t at = row * j->length + (reversed ? j->length - 1 - i : i);
    const double term = real_at(terms, dtype, at);
    add_compensated(&sum, term);
    if (dtype == TG_F64) add_compensated(&shrunk, term * SHRINK);
    const bool overflowed = dtype == TG_F64 && !isfinite(sum.sum);
    put_real(j->to, dtype, at, overflowed ? compensated_value(shrunk) / SHRINK : compensated_value(sum));
  }
}

static bool is_reversed(const row_job *j) { return ((const cumsum_capture *)capture_of(j->y))->reversed; }

static void float_rows(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  for (int64_t row = first; row < end; row++) sum_along(j, j->from, row, is_reversed(j));
}

static void gradient_rows(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  for (int64_t row = first; row < end; row++) sum_along(j, j->grad, row, !is_reversed(j));
}

// Integers wrap around.
static void integer_rows(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  uint64_t *y = j->to.data;
  for (int64_t start = first * j->length; start < end * j->length; start += j->length) {
    for (int64_t i = 0; i < j->length; i++)
      y[start + i] = (uint64_t)integer_at(j, start + i) + (i ? y[start + i - 1] : 0);
  }
}

static void cumsum_forward(tg_tape *tape, node *y) {
  tgi_map_rows(tape, y, is_float(y->in[0]->dtype) ? float_rows : integer_rows);
}

static void cumsum_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  tgi_map_rows_backward(tape, y, grad, into[0], gradient_rows);
}

static tg_tensor cumsum_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)input;
  const cumsum_capture *c = capture_of(y);
  return tgi_record(tape, y->op, &grad, 1, &(cumsum_capture){c->over, !c->reversed});
}

static void cumsum_c(c_writer *w, const node *y) {
  C_INPUTS(w, "x");
  tgi_c_open_rows(w, y, true);
  tgi_c(w, is_float(y->dtype) ? "$real sum = 0, lost = 0;\n" : "uint64_t sum = 0;\n");
  tgi_c(w, ((const cumsum_capture *)capture_of(y))->reversed ? "for (int i = LENGTH - 1; i >= 0; i--) {\n"
                                                             : "for (int i = 0; i < LENGTH; i++) {\n");
  if (is_float(y->dtype)) {
    tgi_c(w, "$add_to(&sum, &lost, x_row[i]);\ny_row[i] = $settled(sum, lost);\n}\n");
  } else {
    tgi_c(w, "sum += (uint64_t)%s;\ny_row[i] = (int64_t)sum;\n}\n",
          tgi_c_converted(w, "x_row[i]", y->in[0]->dtype, TG_I64));
  }
  tgi_c_close_rows(w, y, true);
}

OPERATION(cumsum_op) = {.name = "cumsum",
                        .shape = tgi_shape_mapped,
                        .forward = cumsum_forward,
                        .write_c = cumsum_c,
                        .capture_size = sizeof(cumsum_capture),
                        .backward = cumsum_backward,
                        .recorded = cumsum_recorded,
                        .types = TAKES_NUMBERS,
                        .own_result_type = true};

tg_tensor tg_cumsum(tg_tensor x, int axis) {
  ENTER(x.tape);
  return tgi_run_as_stored(&cumsum_op, x, &(cumsum_capture){{TG_DIMS(axis)}});
}
