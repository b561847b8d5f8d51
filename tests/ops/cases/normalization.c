#include "ops/nn/batch_norm.h"
#include "tests/ops/cases/case.h"

static const double EPS = 0.01;

// Element `index` of x, normalised among the elements that `set_of` numbers as it does.
static long double normalized(const plain *x, int64_t index, int64_t (*set_of)(const plain *, int64_t), bool centred) {
  const int64_t set = set_of(x, index);
  long double count = 0, sum = 0, squares = 0;
  for (int64_t i = 0; i < x->numel; i++) {
    if (set_of(x, i) != set) continue;
    count++;
    sum += x->values[i];
    squares += (long double)x->values[i] * x->values[i];
  }
  const long double mean = centred ? sum / count : 0;
  return (x->values[index] - mean) / sqrtl(squares / count - mean * mean + EPS);
}

static int64_t index_of(const plain *x, const int64_t *at) {
  int64_t index = 0;
  for (int axis = 0; axis < x->shape.count; axis++) index = index * x->shape.at[axis] + at[axis];
  return index;
}

// The weight is input 1 and the bias input 2, if the case has them.
static long double affine(const plain *in, long double z, int64_t place) {
  return z * (in[1].values ? in[1].values[place] : 1) + (in[2].values ? in[2].values[place] : 0);
}

static int64_t row_of(const plain *x, int64_t i) { return i / x->shape.at[x->shape.count - 1]; }
static int64_t half_sample_of(const plain *x, int64_t i) { return i / (x->numel / x->shape.at[0] / 2); }
static int64_t channel_of(const plain *x, int64_t i) {
  return i / (x->numel / x->shape.at[0] / x->shape.at[1]) % x->shape.at[1];
}

static tg_tensor layer_norm(const tg_tensor *in) { return tg_layer_norm(in[0], in[1], in[2], EPS); }
static tg_tensor bare_layer_norm(tg_tensor x) { return tg_layer_norm(x, TG_NONE, TG_NONE, EPS); }
static long double by_layer(const plain *in, const int64_t *at) {
  return affine(in, normalized(in, index_of(in, at), row_of, true), at[in->shape.count - 1]);
}

static tg_tensor rms_norm(tg_tensor x, tg_tensor weight) { return tg_rms_norm(x, weight, EPS); }
static long double by_rms(const plain *in, const int64_t *at) {
  return affine(in, normalized(in, index_of(in, at), row_of, false), at[in->shape.count - 1]);
}

static tg_tensor group_norm(const tg_tensor *in) { return tg_group_norm(in[0], 2, in[1], in[2], EPS); }
static tg_tensor bare_group_norm(tg_tensor x) { return tg_group_norm(x, 2, TG_NONE, TG_NONE, EPS); }
static long double by_group(const plain *in, const int64_t *at) {
  return affine(in, normalized(in, index_of(in, at), half_sample_of, true), at[1]);
}

static tg_tensor batch_norm(const tg_tensor *in) {
  return tg_batch_norm(in[0], TG_NONE, TG_NONE, in[1], in[2], true, 0.1, EPS);
}
static long double by_batch(const plain *in, const int64_t *at) {
  return affine(in, normalized(in, index_of(in, at), channel_of, true), at[1]);
}

static tg_tensor statistics(tg_tensor x) { return tg_slice(tgi_batch_statistics(x, EPS), 0, 0, STAT_VARIANCE + 1, 1); }
static long double statistic(const plain *x, const int64_t *at) {
  const long double count = (long double)x->numel / x->shape.at[1];
  long double sum = 0, squares = 0;
  for (int64_t i = 0; i < x->numel; i++) sum += channel_of(x, i) == at[1] ? x->values[i] : 0;
  for (int64_t i = 0; i < x->numel; i++) squares += channel_of(x, i) == at[1] ? powl(x->values[i] - sum / count, 2) : 0;
  return at[0] == 0 ? sum / count : squares / (count - 1);
}

static tg_tensor evaluate(const tg_tensor *in) {
  return tg_batch_norm(in[0], in[3], in[4], in[1], in[2], false, 0.1, EPS);
}
static long double by_statistics(const plain *in, const int64_t *at) {
  return affine(in, (element_of(in, at) - AT(in[3], at[1])) / sqrtl(AT(in[4], at[1]) + EPS), at[1]);
}

// Whatever the mask, this gives x back only if each y is 0 or x / (1 - p).
static tg_tensor drop_and_restore(tg_tensor x) {
  const tg_tensor y = tg_dropout(x, 0.3, true);
  return tg_where(tg_eq_scalar(y, 0), x, tg_mul_scalar(y, 0.7));
}
static tg_tensor drop_all(tg_tensor x) { return tg_dropout(x, 1, true); }
static tg_tensor drop_none(tg_tensor x) { return tg_dropout(x, 0.3, false); }
static long double itself(long double x) { return x; }
static long double nothing(long double x) { return (void)x, 0; }

static const op_case normalization_cases[] = {
    {"layer_norm",
     {{"a A"}, {"A"}, {"A"}},
     .call = layer_norm,
     .element = by_layer,
     "a A",
     "F.layer_norm(x[0], x[1].shape, x[1], x[2], 0.01)"},
    {"layer_norm",
     {{"2 A a", 1, 3}, {"a"}, {"a"}},
     .call = layer_norm,
     .element = by_layer,
     "2 A a",
     "F.layer_norm(x[0], x[1].shape, x[1], x[2], 0.01)"},
    {"layer_norm", {{"A"}}, bare_layer_norm, .element = by_layer, "A", "F.layer_norm(x[0], x[0].shape, eps=0.01)"},
    {"rms_norm",
     {{"a A"}, {"A"}},
     .binary = rms_norm,
     .element = by_rms,
     "a A",
     "F.rms_norm(x[0], x[1].shape, x[1], 0.01)"},
    {"group_norm",
     {{"2 2b A+1"}, {"2b"}, {"2b"}},
     .call = group_norm,
     .element = by_group,
     "2 2b A+1",
     "F.group_norm(x[0], 2, x[1], x[2], 0.01)"},
    {"group_norm", {{"a 2b+2"}}, bare_group_norm, .element = by_group, "a 2b+2", "F.group_norm(x[0], 2, eps=0.01)"},
    {"batch_norm",
     {{"a+1 b A"}, {"b"}, {"b"}},
     .call = batch_norm,
     .element = by_batch,
     "a+1 b A",
     "F.batch_norm(x[0], None, None, x[1], x[2], True, 0.1, 0.01)"},
    {"batch_norm",
     {{"A+1 b", 1, 3}, {"b"}, {"b"}},
     .call = batch_norm,
     .element = by_batch,
     "A+1 b",
     "F.batch_norm(x[0], None, None, x[1], x[2], True, 0.1, 0.01)"},
    {"batch_norm",
     {{"a b 2 c"}, {"b"}, {"b"}, {"b", .kind = CONSTANTS}, {"b", 0.5, 2, CONSTANTS}},
     .call = evaluate,
     .element = by_statistics,
     "a b 2 c",
     "F.batch_norm(x[0], x[3], x[4], x[1], x[2], False, 0.1, 0.01)"},
    {"batch_statistics",
     {{"a+1 b A", .kind = CONSTANTS}},
     statistics,
     .element = statistic,
     "2 b",
     "torch.stack([x[0].mean((0, 2)), x[0].var((0, 2))])"},
    {"dropout", {{"*"}}, drop_and_restore, .of_one = itself},
    {"dropout", {{"*"}}, drop_all, .of_one = nothing, .torch = "F.dropout(x[0], 1.0, True)"},
    {"dropout", {{"*"}}, drop_none, .of_one = itself, .torch = "F.dropout(x[0], 0.3, False)"},
};
CASES(normalization_cases)
