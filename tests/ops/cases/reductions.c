#include "tests/ops/cases/case.h"

static long double total(const plain *in, const int64_t *at) {
  (void)at;
  long double sum = 0;
  for (int64_t i = 0; i < in[0].numel; i++) sum += in[0].values[i];
  return sum;
}

static tg_tensor sum_middle(tg_tensor x) { return tg_sum_over(x, TG_DIMS(1), true); }
static long double middle_total(const plain *in, const int64_t *at) {
  long double sum = 0;
  for (int64_t i = 0; i < in[0].shape.at[1]; i++) sum += AT(in[0], at[0], i, at[2]);
  return sum;
}

static const op_case reduction_cases[] = {
    {"sum", {{"*"}}, tg_sum, .element = total, "", "x[0].sum()"},
    {"sum_over", {{"a b A"}}, sum_middle, .element = middle_total, "a 1 A", "x[0].sum(1, keepdim=True)"},
};
CASES(reduction_cases)
