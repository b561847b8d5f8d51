// Making constants, and reading tensors.
#include <math.h>
#include <string.h>

#include "engine/label.h"
#include "engine/trace.h"

tg_tensor tg_constant(tg_tape *tape, tg_dtype dtype, tg_dims shape, const void *data) {
  ENTER(tape);
  const node *n = tgi_new_constant(tape, dtype, &shape);
  if (!n) return invalid(tape);
  const size_t bytes = (size_t)numel_of(n) * size_of(dtype);
  if (!data) {
    memset(data_of(n), 0, bytes);
  } else {
    tgi_convert(data_of(n), dtype, data, dtype, numel_of(n));
  }
  return handle_of(tape, n);
}

tg_tensor tg_borrow(tg_tape *tape, tg_dtype dtype, tg_dims shape, const void *data) {
  ENTER_UNTRACED(tape);
  int64_t numel;
  if (failed(tape) || !tgi_check_dtype(tape, dtype) || !tgi_check_shape(tape, &shape, &numel)) return invalid(tape);
  if (!data || numel == 0) return tg_constant(tape, dtype, shape, NULL);
  if ((uintptr_t)data % size_of(dtype)) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "the data is not aligned for %s; tg_constant copies from any address",
                    tg_dtype_name(dtype));
  }
  node *n = tgi_push_node(tape, 0);
  if (!n) return invalid(tape);
  const node lender = {.body = &(node_body){(void *)data}, .dtype = dtype, .has_body = true};
  if (tgi_give_view(tape, n, &lender, &shape, 0)) return handle_of(tape, n);
  tgi_truncate(tape, n->index);
  return invalid(tape);
}

tg_tensor tg_zeros(tg_tape *tape, tg_dtype dtype, tg_dims shape, void **data) {
  ENTER(tape);
  const tg_tensor x = tg_constant(tape, dtype, shape, NULL);
  if (data) *data = failed(tape) ? NULL : data_of(node_at(tape, x.index));
  return x;
}

tg_tensor tg_full(tg_tape *tape, tg_dtype dtype, tg_dims shape, double value) {
  ENTER(tape);
  if (is_dtype(dtype) && !tgi_holds(dtype, value)) {
    return tgi_fail(tape, TG_ERROR_ARGUMENT, "%g is outside the range of %s", value, tg_dtype_name(dtype));
  }
  const bool is_number = shape.count == 0 && is_dtype(dtype) && !failed(tape);
  const node *n = is_number ? tgi_push_number(tape, dtype) : tgi_new_constant(tape, dtype, &shape);
  if (!n) return invalid(tape);
  tgi_fill(data_of(n), dtype, numel_of(n), value);
  return handle_of(tape, n);
}

tg_dims tg_shape(tg_tensor x) {
  ENTER(x.tape);
  const node *n = node_of(x.tape, x);
  return n ? *shape_of(n) : TG_NO_DIMS;
}

tg_dtype tg_dtype_of(tg_tensor x) {
  ENTER(x.tape);
  const node *n = node_of(x.tape, x);
  return n ? n->dtype : TG_F32;
}

int64_t tg_numel(tg_tensor x) {
  ENTER(x.tape);
  const node *n = node_of(x.tape, x);
  return n ? numel_of(n) : 0;
}

// What is read leaves the tape's sight, which user operations need to know.
static inline const node *read_raw(tg_tensor x) {
  const node *n = node_of(x.tape, x);
  if (n && x.tape->modes.trace && is_open(n)) {
    tgi_fail(x.tape, TG_ERROR_ARGUMENT,
             "%s depends on an input, a variable or a random draw, so it has no value while a program's function is "
             "traced; make it an output, or choose with tg_where",
             tgi_describe(x.tape, n).text);
    return NULL;
  }
  if (n) x.tape->raw_reads += n->needs_grad;
  return n;
}

double tg_item(tg_tensor x) {
  ENTER(x.tape);
  const node *n = read_raw(x);
  if (n && n->is_scalar && n->dtype == TG_F64) return *(const double *)data_of(n);
  if (n && numel_of(n) == 1) return tgi_read(data_of(n), n->dtype, 0);
  if (n) {
    tgi_fail(x.tape, TG_ERROR_SHAPE, "%s has shape %s, not one element; reduce it, or read it with tg_data",
             tgi_describe(x.tape, n).text, SHAPE_TEXT(shape_of(n)));
  }
  return NAN;
}

const void *tg_data(tg_tensor x) {
  ENTER(x.tape);
  const node *n = read_raw(x);
  return n ? data_of(n) : NULL;
}

static const void *typed_data(tg_tensor x, tg_dtype dtype) {
  const node *n = node_of(x.tape, x);
  if (n && n->dtype != dtype) {
    tgi_fail(x.tape, TG_ERROR_DTYPE, "%s is %s, not %s; convert it with tg_cast", tgi_describe(x.tape, n).text,
             tg_dtype_name(n->dtype), tg_dtype_name(dtype));
  }
  return tg_data(x);
}

const float *tg_data_f32(tg_tensor x) {
  ENTER(x.tape);
  return typed_data(x, TG_F32);
}

const double *tg_data_f64(tg_tensor x) {
  ENTER(x.tape);
  return typed_data(x, TG_F64);
}

const int64_t *tg_data_i64(tg_tensor x) {
  ENTER(x.tape);
  return typed_data(x, TG_I64);
}
