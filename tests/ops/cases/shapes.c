#include "tests/ops/cases/case.h"

static tg_tensor reshape(tg_tensor x) { return tg_reshape(x, TG_DIMS(-1, 2)); }
static long double reshaped(const plain *in, const int64_t *at) { return in[0].values[2 * at[0] + at[1]]; }

static tg_tensor broadcast_to(tg_tensor x) { return tg_broadcast_to(x, TG_DIMS(2, -1, 3, -1)); }
static long double repeated(const plain *in, const int64_t *at) { return AT(in[0], at[1], 0, at[3]); }

static tg_tensor permute(tg_tensor x) { return tg_permute(x, TG_DIMS(-1, 0, 1)); }
static long double permuted(const plain *in, const int64_t *at) { return AT(in[0], at[1], at[2], at[0]); }

static tg_tensor transpose(tg_tensor x) { return tg_transpose(x, 0, -2); }
static long double transposed(const plain *in, const int64_t *at) { return AT(in[0], at[1], at[0], at[2]); }

static const op_case shape_cases[] = {
    {"reshape", {{"2 A"}}, reshape, .element = reshaped, "A 2", "x[0].reshape(-1, 2)"},
    {"broadcast_to", {{"a 1 A"}}, broadcast_to, .element = repeated, "2 a 3 A", "x[0].expand(2, -1, 3, -1)"},
    {"permute", {{"a b A"}}, permute, .element = permuted, "A a b", "x[0].permute(-1, 0, 1)"},
    {"transpose", {{"a b A"}}, transpose, .element = transposed, "b a A", "x[0].transpose(0, -2)"},
};
CASES(shape_cases)
