// y = x weight^T + bias, for x [..., in], weight [out, in] and bias [out].
#include <inttypes.h>

#include "ops/core/run.h"
#include "ops/linalg/gemm.h"
#include "ops/linalg/matmul.h"
#include "ops/linalg/product_c.h"

enum { X, WEIGHT, BIAS };

typedef struct {
  int64_t rows, in, out;
} linear_sizes;

static linear_sizes sizes_of(const node *y) {
  const tg_dims *x = shape_of(y->in[X]), *weight = shape_of(y->in[WEIGHT]);
  return (linear_sizes){tgi_span(x, 0, x->count - 1), weight->at[1], weight->at[0]};
}

static bool check_shapes(tg_tape *tape, const tg_dims *x, const tg_dims *weight, const node *bias) {
  if (x->count == 0 || weight->count != 2 || x->at[x->count - 1] != weight->at[1]) {
    const bool is_transposed = x->count && weight->count == 2 && x->at[x->count - 1] == weight->at[0];
    tgi_fail(tape, TG_ERROR_SHAPE, "x %s and weight %s must be [..., in] and [out, in]%s", SHAPE_TEXT(x),
             SHAPE_TEXT(weight), is_transposed ? "; transpose the weight?" : "");
  } else if (!is_absent(bias) && (shape_of(bias)->count != 1 || numel_of(bias) != weight->at[0])) {
    tgi_fail(tape, TG_ERROR_SHAPE, "weight %s needs a bias of [%" PRId64 "], not %s", SHAPE_TEXT(weight), weight->at[0],
             SHAPE_TEXT(shape_of(bias)));
  }
  return !failed(tape);
}

static void linear_shape(tg_tape *tape, node *y) {
  const node *x = y->in[X], *weight = y->in[WEIGHT];
  if (!check_shapes(tape, shape_of(x), shape_of(weight), y->in[BIAS])) return;
  tg_dims shape = *shape_of(x);
  shape.at[shape.count - 1] = shape_of(weight)->at[0];
  tgi_give_value(tape, y, type_of_product(y), &shape);
}

static matrix operand(const node *y, int input, const linear_sizes *s) {
  return stored_as(y->in[input]->dtype, row_major(data_of(y->in[input]), s->in));
}

static void linear_forward(tg_tape *tape, node *y) {
  const linear_sizes s = sizes_of(y);
  const matrix x = operand(y, X, &s), weight = operand(y, WEIGHT, &s);
  tgi_multiply(tape, y->dtype,
               &(product){s.rows, s.out, s.in, x, transposed(weight), data_of(y), s.out, data_of(y->in[BIAS])});
}

// dx = grad weight, dweight = grad^T x, and dbias is the sum of grad's rows.
static void linear_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  const linear_sizes s = sizes_of(y);
  const matrix g = row_major(grad, s.out), x = operand(y, X, &s), weight = operand(y, WEIGHT, &s);
  tgi_unbroadcast(tape, grad, shape_of(y), 1, y->in[BIAS], into[BIAS]);
  if (into[WEIGHT].data) {
    tgi_multiply(tape, y->dtype,
                 &(product){s.out, s.in, s.rows, transposed(g), x, into[WEIGHT].data, s.in, .add = into[WEIGHT].add});
  }
  if (into[X].data) {
    tgi_multiply(tape, y->dtype, &(product){s.rows, s.in, s.out, g, weight, into[X].data, s.in, .add = into[X].add});
  }
}

static tg_tensor linear_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  const tg_dtype dtype = y->in[input]->dtype;
  if (input == X) return tg_cast(tg_matmul(grad, input_of(tape, y, WEIGHT)), dtype);
  if (input == BIAS) return tgi_sum_to(grad, shape_of(y->in[BIAS]));
  const linear_sizes s = sizes_of(y);
  const tg_tensor x = tgi_in_shape(input_of(tape, y, X), TG_DIMS(s.rows, s.in));
  return tg_cast(tgi_matmul_transposed(tgi_in_shape(grad, TG_DIMS(s.rows, s.out)), x, true, false), dtype);
}

static void linear_c(c_writer *w, const node *y) {
  const linear_sizes s = sizes_of(y);
  const c_size rows = {"ROWS", s.rows}, in = {"INPUTS", s.in}, out = {"OUTPUTS", s.out};
  C_INPUTS(w, "x", "weight", "bias");
  C_SIZES(w, rows, in, out);
  tgi_c(w, "for (int i = 0; i < ROWS; i++) {\nfor (int j = 0; j < OUTPUTS; j++) y[i * OUTPUTS + j] = %s;\n}\n",
        is_absent(y->in[BIAS]) ? "0" : "bias[j]");
  const c_matrix x = {"x", NULL, "INPUTS", "1", is_half(y->in[X]->dtype)};
  const c_matrix weight = {"weight", NULL, "INPUTS", "1", is_half(y->in[WEIGHT]->dtype)};
  tgi_c_product(w, y->dtype, (c_product){rows, out, in, x, c_transposed(weight), c_rows("y", NULL, "OUTPUTS")});
}

OPERATION(linear_op) = {.name = "linear",
                        .factors = INPUT(X) | INPUT(WEIGHT),
                        .shape = linear_shape,
                        .forward = linear_forward,
                        .backward = linear_backward,
                        .reads = INPUT(X) | INPUT(WEIGHT),
                        .recorded = linear_recorded,
                        .write_c = linear_c,
                        .optional = 1 << BIAS};

tg_tensor tg_linear(tg_tensor x, tg_tensor weight, tg_tensor bias) {
  tg_tape *tape = TAPE_OF(x, weight, bias);
  ENTER(tape);
  return tgi_run_product(tape, &linear_op, (const tg_tensor[]){x, weight, bias}, 3, NULL);
}
