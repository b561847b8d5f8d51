// Sums in exported C. The input is read once, in order, so that the loops vectorise whichever axes are summed.
#include "ops/core/c_writer.h"
#include "ops/reduce/sum.h"

enum { FEW_TERMS = 8 };

typedef struct {
  tg_dims loops, x_strides, y_strides;
  int64_t run;  // elements that lie together, and are one term
} sum_order;

// Neighbouring axes that are both summed, or both kept, make one loop.
static sum_order order_of(const tg_dims *shape, unsigned chosen, bool takes_runs) {
  tg_dims sizes = {0}, kept = {0};
  for (int axis = 0, last = -1; axis < shape->count; axis++) {
    if (shape->at[axis] == 1) continue;
    if (has_bit(chosen, axis) != last) sizes.at[sizes.count++] = kept.at[kept.count++] = 1;
    last = has_bit(chosen, axis);
    sizes.at[sizes.count - 1] *= shape->at[axis];
    if (!last) kept.at[kept.count - 1] *= shape->at[axis];
  }
  sum_order order = {sizes, tgi_strides(&sizes), tgi_broadcast_strides(&kept, &sizes), 1};
  if (takes_runs && sizes.count && kept.at[kept.count - 1] == 1) order.run = sizes.at[--order.loops.count];
  return order;
}

void tgi_sum_c(c_writer *w, const node *y) {
  const node *x = y->in[0];
  unsigned chosen;
  double divisor;
  tgi_is_sum(y, &chosen, &divisor);
  const sum_order order = order_of(shape_of(x), chosen, is_float(y->dtype));
  const int64_t terms = numel_of(x) / numel_of(y) / larger(order.run, 1);
  const char *from = tgi_c_offset(w, &order.loops, &order.x_strides, 0);
  const char *to = tgi_c_offset(w, &order.loops, &order.y_strides, 0);
  const char *term = tgi_c_text(w, order.run == 1 ? "x[%s]" : "$sum(x + %s, RUN)", from);
  const char *divided = divisor == 1 ? "" : " / divisor";
  const bool is_direct = terms == 1 && is_float(y->dtype), compensates = terms > FEW_TERMS && is_float(y->dtype);
  C_INPUTS(w, "x");
  C_SIZES(w, {"COUNT", numel_of(y)}, {"RUN", order.run});
  tgi_c_number(w, "divisor", divisor);
  tgi_c_scratch(w, "lost", y->dtype, numel_of(y));
  if (!is_direct) tgi_c(w, "for (int i = 0; i < COUNT; i++) y[i] = %s0;\n", compensates ? "lost[i] = " : "");
  tgi_c_open_loops(w, &order.loops);
  if (!is_float(y->dtype)) {
    tgi_c(w, "y[%s] = (int64_t)((uint64_t)y[%s] + (uint64_t)%s);\n", to, to,
          tgi_c_converted(w, term, x->dtype, TG_I64));
  } else if (compensates) {
    tgi_c(w, "$add_to(&y[%s], &lost[%s], %s);\n", to, to, term);
  } else {
    tgi_c(w, "y[%s] %s= %s%s;\n", to, is_direct ? "" : "+", term, is_direct ? divided : "");
  }
  tgi_c_close_loops(w, &order.loops);
  if (compensates || (!is_direct && divisor != 1))
    tgi_c(w, "for (int i = 0; i < COUNT; i++) y[i] = %s%s;\n", compensates ? "$settled(y[i], lost[i])" : "y[i]",
          divided);
}
