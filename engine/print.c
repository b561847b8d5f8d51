// Printing a tensor, in NumPy's layout.
#include <inttypes.h>
#include <math.h>

#include "engine/label.h"
#include "engine/operation.h"

enum { MOST_PRINTED_WHOLE = 1000, EDGE = 3 };

static void print_element(const node *x, int64_t index, FILE *out) {
  if (x->dtype == TG_I64) {
    fprintf(out, "%" PRId64, ((const int64_t *)data_of(x))[index]);
    return;
  }
  const double value = tgi_read(data_of(x), x->dtype, index);
  if (x->dtype == TG_BOOL) {
    fputs(value != 0 ? "true" : "false", out);
  } else if (isnan(value)) {
    fputs("nan", out);  // printf would show its sign, which differs between processors
  } else {
    fprintf(out, is_float(x->dtype) ? "%.6g" : "%.0f", value);
  }
}

static void print_separator(const node *x, int axis, FILE *out) {
  if (axis + 1 == shape_of(x)->count) {
    fputs(", ", out);
  } else {
    fprintf(out, ",%s%*s", axis + 2 == shape_of(x)->count ? "\n" : "\n\n", axis + 1, "");
  }
}

// `slice` counts the sub-tensors whose first axis is `axis`. The depth is at most TG_MAX_RANK.
static void print_slice(const node *x, int axis, int64_t slice, FILE *out) {
  if (axis == shape_of(x)->count) {
    print_element(x, slice, out);
    return;
  }
  const int64_t size = shape_of(x)->at[axis];
  fputc('[', out);
  for (int64_t i = 0; i < size; i++) {
    if (i) print_separator(x, axis, out);
    if (i == EDGE && size > 2 * (int64_t)EDGE && numel_of(x) > MOST_PRINTED_WHOLE) {
      fputs("...", out);
      print_separator(x, axis, out);
      i = size - EDGE;
    }
    print_slice(x, axis + 1, slice * size + i, out);
  }
  fputc(']', out);
}

void tg_print(tg_tensor x, FILE *out) {
  ENTER_UNTRACED(x.tape);
  if (!out) tgi_fail(x.tape, TG_ERROR_ARGUMENT, "the stream is null");
  const node *n = node_of(x.tape, x);
  if (!n) return;
  const char *name = tgi_label_of(x.tape, n);
  if (name) fprintf(out, "%s: ", name);
  fprintf(out, "%s %s%c", tg_dtype_name(n->dtype), SHAPE_TEXT(shape_of(n)),
          shape_of(n)->count > 1 && numel_of(n) ? '\n' : ' ');
  if (numel_of(n)) {
    print_slice(n, 0, 0, out);
  } else {
    fputs("[]", out);
  }
  fputc('\n', out);
}
