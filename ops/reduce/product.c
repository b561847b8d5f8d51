// prod and cumprod. Nothing is divided, so zeros need no special case, at any order.
//
// Every derivative is one of two operations, whose own derivatives are again those two:
//   product(x, v1 .. vk)              the product's derivative along the directions v1 to vk; with none, the product
//   product_gradient(x, g, v1 .. vk)  the gradient of sum(g * product(x, v1 .. vk)) with respect to x
// Both multiply the factors x + e1 v1 + .. + ek vk, where each e^2 = 0, and read off the coefficient of e1 .. ek.
// Such a number is a jet: 2^k coefficients, one for each subset of the e.
#include "ops/reduce/product.h"

#include "ops/core/rows.h"
#include "ops/core/run.h"
#include "ops/reduce/unbounded.h"

enum { MAX_DIRECTIONS = 10, MAX_INPUTS = MAX_DIRECTIONS + 2 };

typedef struct {
  reduction over;
  int64_t running;  // cumprod
} product_capture;

// The arrays of one operation, row by row.
typedef struct {
  tg_dtype dtype;
  bool running;
  row_layout rows;
  int directions, subsets;
  const void *x, *g, *v[MAX_DIRECTIONS];
  gradient to;
} product_job;

static inline unbounded element_of(const product_job *j, const void *array, int64_t at) {
  return unbounded_of(real_at(array, j->dtype, at), 0);
}

static void start_jet(const product_job *j, unbounded *jet, unbounded value) {
  for (int subset = 0; subset < j->subsets; subset++) jet[subset] = subset ? NO_TERMS : value;
}

// to = from times the factor at `at`. They may be one jet.
static inline void multiply_jet(const product_job *j, int64_t at, const unbounded *from, unbounded *to) {
  for (int subset = j->subsets - 1; subset >= 0; subset--) {
    unbounded sum = add_product(NO_TERMS, from[subset], element_of(j, j->x, at));
    for (int i = 0; i < j->directions; i++) {
      if (subset >> i & 1) sum = add_product(sum, from[subset - (1 << i)], element_of(j, j->v[i], at));
    }
    to[subset] = sum;
  }
}

// With no directions. The fraction has extra digits, so that it does not drift.
static void value_row(const product_job *j, int64_t row) {
  long double fraction = 1;
  int64_t exponent = 0;
  for (int64_t at = row * j->rows.length; at < (row + 1) * j->rows.length; at++) {
    const unbounded factor = element_of(j, j->x, at);
    int shift = 0;
    fraction *= factor.fraction;
    if (needs_rescaling((double)fraction)) fraction = frexpl(fraction, &shift);
    exponent += factor.exponent + shift;
    if (j->running) put_real(j->to, j->dtype, at, unbounded_value((unbounded){(double)fraction, exponent}));
  }
  if (!j->running) put_real(j->to, j->dtype, row, unbounded_value((unbounded){(double)fraction, exponent}));
}

static void derivative_row(const product_job *j, int64_t row, unbounded *jet) {
  start_jet(j, jet, (unbounded){1});
  for (int64_t at = row * j->rows.length; at < (row + 1) * j->rows.length; at++) {
    multiply_jet(j, at, jet, jet);
    if (j->running) put_real(j->to, j->dtype, at, unbounded_value(jet[j->subsets - 1]));
  }
  if (!j->running) put_real(j->to, j->dtype, row, unbounded_value(jet[j->subsets - 1]));
}

// dx[i] = before[i] after[i]: the product of the factors before i, and after[i] = g[i] + factor[i + 1] after[i + 1].
static void gradient_row(const product_job *j, int64_t row, unbounded *jets) {
  const int64_t length = j->rows.length, start = row * length, subsets = j->subsets;
  unbounded *after = jets, *before = jets + subsets;
  start_jet(j, before, (unbounded){1});
  for (int64_t i = 1; i < length; i++) multiply_jet(j, start + i - 1, &before[(i - 1) * subsets], &before[i * subsets]);
  start_jet(j, after, j->running ? NO_TERMS : element_of(j, j->g, row));
  for (int64_t i = length - 1; i >= 0; i--) {
    if (j->running) *after = add_product(*after, (unbounded){1}, element_of(j, j->g, start + i));
    unbounded sum = NO_TERMS;
    for (int s = 0; s < subsets; s++) sum = add_product(sum, before[i * subsets + s], after[subsets - 1 - s]);
    put_real(j->to, j->dtype, start + i, unbounded_value(sum));
    multiply_jet(j, start + i, after, after);
  }
}

static bool check_directions(tg_tape *tape, bool is_gradient, int inputs) {
  if (inputs - (is_gradient ? 2 : 1) <= MAX_DIRECTIONS) return true;
  tgi_fail(tape, TG_ERROR_ARGUMENT, "a product has derivatives up to order %d", MAX_DIRECTIONS + 1);
  return false;
}

// Runs product, or product_gradient, on arrays in the order of its inputs, with y's shapes and capture.
static void multiply_out(tg_tape *tape, const node *y, bool is_gradient, const void *const *in, int count,
                         gradient into) {
  const product_capture *c = capture_of(y);
  const int first_direction = is_gradient ? 2 : 1;
  const bool fills_rows = is_gradient || c->running;
  if (!check_directions(tape, is_gradient, count) || (fills_rows && numel_of(y->in[0]) == 0)) return;
  product_job j = {.dtype = y->dtype, .running = c->running};
  tgi_plan_rows(&j.rows, shape_of(y->in[0]), c->over.chosen);
  j.x = tgi_read_rows(tape, &j.rows, j.dtype, in[0]);
  if (is_gradient) j.g = c->running ? tgi_read_rows(tape, &j.rows, j.dtype, in[1]) : in[1];
  for (int i = first_direction; i < count; i++) j.v[j.directions++] = tgi_read_rows(tape, &j.rows, j.dtype, in[i]);
  j.subsets = 1 << j.directions;
  j.to = fills_rows ? tgi_open_rows(tape, &j.rows, j.dtype, into) : into;
  unbounded *jets = tgi_scratch(tape, is_gradient ? j.rows.length + 1 : 1, (size_t)j.subsets * sizeof *jets);
  if (failed(tape)) return;
  for (int64_t row = 0; row < j.rows.count; row++) {
    if (is_gradient) {
      gradient_row(&j, row, jets);
    } else if (j.directions) {
      derivative_row(&j, row, jets);
    } else {
      value_row(&j, row);
    }
  }
  tgi_close_rows(tape, &j.rows, j.dtype, j.to, into);
}

// Integers wrap around.
static void integer_rows(const void *job, int64_t first, int64_t end) {
  const row_job *j = job;
  const bool running = ((const product_capture *)capture_of(j->y))->running;
  uint64_t *y = j->to.data;
  for (int64_t row = first; row < end; row++) {
    uint64_t product = 1;
    for (int64_t at = row * j->length; at < (row + 1) * j->length; at++) {
      product *= (uint64_t)integer_at(j, at);
      if (running) y[at] = product;
    }
    if (!running) y[row] = product;
  }
}

static bool is_gradient_node(const node *y) { return y->op->internal; }

static bool is_running(const node *y) { return ((const product_capture *)capture_of(y))->running; }

static void product_shape(tg_tape *tape, node *y) {
  if (!check_directions(tape, is_gradient_node(y), y->input_count)) return;
  (is_running(y) || is_gradient_node(y) ? tgi_shape_mapped : tgi_shape_reduced)(tape, y);
}

static void product_forward(tg_tape *tape, node *y) {
  if (!is_float(y->dtype)) {
    (is_running(y) ? tgi_map_rows : tgi_reduce_rows)(tape, y, integer_rows);
    return;
  }
  const void *in[MAX_INPUTS + 1] = {0};
  for (int i = 0; i < y->input_count; i++) in[i] = data_of(y->in[i]);
  multiply_out(tape, y, is_gradient_node(y), in, y->input_count, (gradient){data_of(y), false});
}

// The operation that gives the gradient of one of y's inputs. y is linear in each input but x, so that input leaves the
// list, and y's own gradient joins it: as g if there is none yet, and otherwise as one more direction.
enum { THE_GRAD = -1 };
typedef struct {
  bool is_gradient;
  int count, inputs[MAX_INPUTS + 1];  // each is one of y's, or THE_GRAD
} derivative;

static derivative derivative_of(const node *y, int input) {
  derivative d = {.is_gradient = !(is_gradient_node(y) && input == 1), .count = 1};
  if (!is_gradient_node(y)) d.inputs[d.count++] = THE_GRAD;
  for (int i = 1; i < y->input_count; i++) {
    if (i != input) d.inputs[d.count++] = i;
  }
  if (is_gradient_node(y)) d.inputs[d.count++] = THE_GRAD;
  return d;
}

static void product_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  for (int input = 0; input < y->input_count; input++) {
    if (!into[input].data) continue;
    const derivative d = derivative_of(y, input);
    const void *in[MAX_INPUTS + 1] = {0};
    for (int i = 0; i < d.count; i++) in[i] = d.inputs[i] == THE_GRAD ? grad : data_of(y->in[d.inputs[i]]);
    multiply_out(tape, y, d.is_gradient, in, d.count, into[input]);
  }
}

static void product_c(c_writer *w, const node *y) { tgi_running_product_c(w, y, is_gradient_node(y), is_running(y)); }

static tg_tensor product_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad);

#define PRODUCT                                                                                                      \
  .shape = product_shape, .forward = product_forward, .write_c = product_c, .capture_size = sizeof(product_capture), \
  .backward = product_backward, .reads = ALL_INPUTS, .recorded = product_recorded, .types = TAKES_NUMBERS,           \
  .factors = ALL_INPUTS, .own_result_type = true

OPERATION(prod_op) = {.name = "prod", PRODUCT};
OPERATION(cumprod_op) = {.name = "cumprod", PRODUCT};
OPERATION(product_gradient_op) = {.name = "product_gradient", PRODUCT, .internal = true};

static tg_tensor product_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const derivative d = derivative_of(y, input);
  tg_tensor in[MAX_INPUTS + 1];
  for (int i = 0; i < d.count; i++) in[i] = d.inputs[i] == THE_GRAD ? grad : input_of(tape, y, d.inputs[i]);
  const operation *product = is_running(y) ? &cumprod_op : &prod_op;
  return tgi_record(tape, d.is_gradient ? &product_gradient_op : product, in, d.count, capture_of(y));
}

tg_tensor tgi_product_gradient(tg_tensor x, tg_tensor g, tg_tensor v, int axis) {
  return tgi_run(x.tape, &product_gradient_op, (const tg_tensor[]){x, g, v}, 3,
                 &(product_capture){{TG_DIMS(axis)}, true});
}

tg_tensor tg_prod_over(tg_tensor x, tg_dims axes, bool keep_dims) {
  ENTER(x.tape);
  return tgi_run_as_stored(&prod_op, x, &(product_capture){{axes, keep_dims}});
}

tg_tensor tg_prod(tg_tensor x) {
  ENTER(x.tape);
  return tg_prod_over(x, TG_NO_DIMS, false);
}

tg_tensor tg_cumprod(tg_tensor x, int axis) {
  ENTER(x.tape);
  return tgi_run_as_stored(&cumprod_op, x, &(product_capture){{TG_DIMS(axis)}, true});
}
