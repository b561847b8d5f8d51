// Replacing some elements with a constant. They get no gradient.
#include <string.h>

#include "engine/walk.h"
#include "ops/core/axes.h"
#include "ops/core/c_writer.h"

typedef struct {
  int64_t diagonal, upper;
} triangle;

// Stores or adds the triangle of each matrix, in y's shape. Storing puts zeros in the rest.
static void copy_triangle(const tg_tape *tape, const node *y, tg_dtype dtype, void *to, const void *from, bool add) {
  const triangle *kept = capture_of(y);
  const int64_t rows = shape_of(y)->at[shape_of(y)->count - 2], columns = shape_of(y)->at[shape_of(y)->count - 1];
  const int64_t diagonal = larger(-rows, smaller(kept->diagonal, columns));
  if (!add) memset(to, 0, (size_t)numel_of(y) * size_of(dtype));
  for (int64_t start = 0, row = 0; start < numel_of(y); start += columns, row = row + 1 < rows ? row + 1 : 0) {
    const int64_t edge = larger(0, smaller(row + diagonal + !kept->upper, columns));
    const int64_t first = start + (kept->upper ? edge : 0), count = kept->upper ? columns - edge : edge;
    tgi_store(tape, dtype, element_at(to, dtype, first), element_at(from, dtype, first), count, add);
  }
}

static void triangle_shape(tg_tape *tape, node *y) {
  const node *x = y->in[0];
  if (shape_of(x)->count < 2) {
    tgi_fail(tape, TG_ERROR_SHAPE, "%s is not [..., rows, columns]", SHAPE_TEXT(shape_of(x)));
  } else {
    tgi_give_value(tape, y, x->dtype, shape_of(x));
  }
}

static void triangle_forward(tg_tape *tape, node *y) {
  copy_triangle(tape, y, y->dtype, data_of(y), data_of(y->in[0]), false);
}

static void triangle_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  copy_triangle(tape, y, real_type(y->dtype), into[0].data, grad, into[0].add);
}

static tg_tensor triangle_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  (void)tape, (void)input;
  const triangle *kept = capture_of(y);
  return kept->upper ? tg_triu(grad, kept->diagonal) : tg_tril(grad, kept->diagonal);
}

static void triangle_c(c_writer *w, const node *y) {
  const triangle *kept = capture_of(y);
  const int64_t rows = shape_of(y)->at[shape_of(y)->count - 2], columns = shape_of(y)->at[shape_of(y)->count - 1];
  C_INPUTS(w, "x");
  C_SIZES(w, {"ALL_ROWS", numel_of(y) / columns}, {"ROWS", rows}, {"COLUMNS", columns},
          {"DIAGONAL", larger(-rows, smaller(kept->diagonal, columns))});
  tgi_c(w,
        "for (int i = 0; i < ALL_ROWS; i++) {\n"
        "for (int j = 0; j < COLUMNS; j++) y[i * COLUMNS + j] = j - i %% ROWS %s DIAGONAL ? x[i * COLUMNS + j] : 0;\n"
        "}\n",
        kept->upper ? ">=" : "<=");
}

#define KEEPS_TRIANGLE(op_name)                                                                                        \
  {                                                                                                                    \
    .name = (op_name), .shape = triangle_shape, .forward = triangle_forward, .write_c = triangle_c,                    \
    .capture_size = sizeof(triangle), .backward = triangle_backward, .recorded = triangle_recorded, .types = TAKES_ANY \
  }
OPERATION(tril_op) = KEEPS_TRIANGLE("tril");
OPERATION(triu_op) = KEEPS_TRIANGLE("triu");

tg_tensor tg_tril(tg_tensor x, int64_t diagonal) {
  ENTER(x.tape);
  return tgi_record(x.tape, &tril_op, &x, 1, &(triangle){diagonal, false});
}

tg_tensor tg_triu(tg_tensor x, int64_t diagonal) {
  ENTER(x.tape);
  return tgi_record(x.tape, &triu_op, &x, 1, &(triangle){diagonal, true});
}

tg_tensor tg_masked_fill(tg_tensor x, tg_tensor mask, double value) {
  tg_tape *tape = TAPE_OF(x, mask);
  ENTER(tape);
  const node *n = node_of(tape, x);
  if (!n || !node_of(tape, mask)) return invalid(tape);
  // A float may overflow: -1e9 stands for -inf in attention masks, and is that in f16.
  if (!is_float(n->dtype) && !tgi_check_fill(tape, n->dtype, value)) return invalid(tape);
  return tg_where(mask, tgi_number(tape, n->dtype, value), x);
}
