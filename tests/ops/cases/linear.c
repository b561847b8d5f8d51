#include "tests/ops/cases/case.h"

static long double dot(const plain *in, const int64_t *at) {
  (void)at;
  long double sum = 0;
  for (int64_t k = 0; k < in[0].numel; k++) sum += AT(in[0], k) * AT(in[1], k);
  return sum;
}

// Any ranks, by NumPy's rules.
static long double matrix_product(const plain *in, const int64_t *at) {
  const tg_dims *a = &in[0].shape, *b = &in[1].shape;
  const int batch_rank = (a->count > b->count ? a->count : b->count) - 2;
  int64_t at_a[TG_MAX_RANK] = {0}, at_b[TG_MAX_RANK] = {0};
  for (int i = 0; i < a->count - 2; i++) at_a[i] = at[batch_rank - (a->count - 2) + i] % a->at[i];
  for (int i = 0; i < b->count - 2; i++) at_b[i] = at[batch_rank - (b->count - 2) + i] % b->at[i];
  if (a->count > 1) at_a[a->count - 2] = at[batch_rank];
  if (b->count > 1) at_b[b->count - 1] = at[batch_rank + (a->count > 1)];
  long double sum = 0;
  for (int64_t k = 0; k < a->at[a->count - 1]; k++) {
    at_a[a->count - 1] = at_b[b->count > 1 ? b->count - 2 : 0] = k;
    sum += element_of(&in[0], at_a) * element_of(&in[1], at_b);
  }
  return sum;
}

static tg_tensor linear(const tg_tensor *in) { return tg_linear(in[0], in[1], in[2]); }
static long double affine(const plain *in, const int64_t *at) {
  long double sum = AT(in[2], at[2]);
  for (int64_t k = 0; k < in[1].shape.at[1]; k++) sum += AT(in[0], at[0], at[1], k) * AT(in[1], at[2], k);
  return sum;
}

static tg_tensor unbiased(tg_tensor x, tg_tensor weight) { return tg_linear(x, weight, TG_NONE); }
static long double weighted(const plain *in, const int64_t *at) {
  long double sum = 0;
  for (int64_t k = 0; k < in[0].numel; k++) sum += AT(in[0], k) * AT(in[1], at[0], k);
  return sum;
}

static tg_tensor bilinear(const tg_tensor *in) { return tg_einsum("...i,oji,...j->o...", in, 3); }
static long double bilinear_form(const plain *in, const int64_t *at) {
  long double sum = 0;
  for (int64_t i = 0; i < in[1].shape.at[2]; i++) {
    for (int64_t j = 0; j < in[1].shape.at[1]; j++)
      sum += AT(in[0], at[1], 0, i) * AT(in[1], at[0], j, i) * AT(in[2], at[2], j);
  }
  return sum;
}

static tg_tensor by_diagonal(const tg_tensor *in) { return tg_einsum("kik,jk", in, 2); }
static long double diagonal_product(const plain *in, const int64_t *at) {
  long double sum = 0;
  for (int64_t k = 0; k < in[0].shape.at[0]; k++) sum += AT(in[0], k, at[0], k) * AT(in[1], at[1], k);
  return sum;
}

// These need no transposed copy.
static tg_tensor turned_left(tg_tensor a, tg_tensor b) { return tg_einsum("bki,bkj->bij", (tg_tensor[]){a, b}, 2); }
static tg_tensor turned_both(tg_tensor a, tg_tensor b) { return tg_einsum("bki,bjk->bij", (tg_tensor[]){a, b}, 2); }
static long double turned_product(const plain *in, const int64_t *at, bool turns_b) {
  long double sum = 0;
  for (int64_t k = 0; k < in[0].shape.at[1]; k++)
    sum += AT(in[0], at[0], k, at[1]) * (turns_b ? AT(in[1], at[0], at[2], k) : AT(in[1], at[0], k, at[2]));
  return sum;
}
static long double left_turned(const plain *in, const int64_t *at) { return turned_product(in, at, false); }
static long double both_turned(const plain *in, const int64_t *at) { return turned_product(in, at, true); }

#define MATMUL(left, right, result) \
  { "matmul", {{left}, {right}}, .binary = tg_matmul, .element = matrix_product, result, "x[0] @ x[1]" }

static const op_case linear_cases[] = {
    {"matmul", {{"K"}, {"K"}}, .binary = tg_matmul, .element = dot, "", "x[0] @ x[1]"},
    MATMUL("M k", "k N", "M N"),
    MATMUL("m K", "K n", "m n"),
    MATMUL("K", "a K n", "a n"),
    MATMUL("a m K", "K", "a m"),
    MATMUL("a b m k", "k N", "a b m N"),
    MATMUL("a 1 m k", "b k N", "a b m N"),
    MATMUL("m k", "a k n", "a m n"),
    {"linear", {{"a b K"}, {"n K"}, {"n"}}, .call = linear, .element = affine, "a b n", "F.linear(*x)"},
    {"linear", {{"a M k"}, {"N k"}, {"N"}}, .call = linear, .element = affine, "a M N", "F.linear(*x)"},
    {"linear", {{"K"}, {"n K"}}, .binary = unbiased, .element = weighted, "n", "F.linear(*x)"},
    {"einsum",
     {{"a 1 i"}, {"o j i"}, {"b j"}},
     .call = bilinear,
     .element = bilinear_form,
     "o a b",
     "torch.einsum('...i,oji,...j->o...', *x)"},
    {"einsum",
     {{"k i k"}, {"j k"}},
     .call = by_diagonal,
     .element = diagonal_product,
     "i j",
     "torch.einsum('kik,jk', *x)"},
    {"einsum", {{"b k i"}, {"b k j"}}, .binary = turned_left, .element = left_turned, "b i j", "x[0].mT @ x[1]"},
    {"einsum", {{"b k i"}, {"b j k"}}, .binary = turned_both, .element = both_turned, "b i j", "x[0].mT @ x[1].mT"},
};
CASES(linear_cases)
