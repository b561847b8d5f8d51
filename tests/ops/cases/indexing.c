// Indexing, ordering and patterns.
#include "tests/ops/cases/case.h"

#define BELOW(size) .kind = INDICES, .below = (size)

static tg_tensor select_rows(tg_tensor x, tg_tensor indices) { return tg_index_select(x, -2, indices); }
static long double rows(const plain *in, const int64_t *at) { return AT(in[0], at[0], AT(in[1], at[1]), at[2]); }
static tg_tensor select_columns(tg_tensor x, tg_tensor indices) { return tg_index_select(x, 1, indices); }
static long double columns(const plain *in, const int64_t *at) { return AT(in[0], at[0], AT(in[1], at[1])); }

static tg_tensor index_add(const tg_tensor *in) { return tg_index_add(in[0], 1, in[1], in[2]); }
static long double with_rows_added(const plain *in, const int64_t *at) {
  long double sum = element_of(in, at);
  for (int64_t i = 0; i < in[1].numel; i++) sum += AT(in[1], i) == at[1] ? AT(in[2], at[0], i, at[2]) : 0;
  return sum;
}

static long double embedded(const plain *in, const int64_t *at) { return AT(in[1], AT(in[0], at[0], at[1]), at[2]); }

static tg_tensor gather(tg_tensor x, tg_tensor indices) { return tg_gather(x, 1, indices); }
static long double gathered(const plain *in, const int64_t *at) {
  return AT(in[0], at[0], element_of(&in[1], at), at[2]);
}

static tg_tensor scatter_add(const tg_tensor *in) { return tg_scatter_add(in[0], 1, in[1], in[2]); }
static long double scattered(const plain *in, const int64_t *at) {
  long double sum = element_of(in, at);
  for (int64_t i = 0; i < in[1].shape.at[1]; i++) {
    if (AT(in[1], at[0], i, at[2]) == at[1]) sum += AT(in[2], at[0], i, at[2]);
  }
  return sum;
}

static tg_tensor one_hot(tg_tensor indices) { return tg_one_hot(indices, 5); }
static long double is_hot(const plain *in, const int64_t *at) { return AT(in[0], at[0], at[1]) == at[2]; }

// Along axis 1, the position that has at[1] others before it in order. A sign of -1 descends.
static int64_t position_in_order(const plain *x, const int64_t *at, int sign) {
  for (int64_t i = 0; i < x->shape.at[1]; i++) {
    int64_t before = 0;
    for (int64_t j = 0; j < x->shape.at[1]; j++) {
      const long double lead = sign * (AT(*x, at[0], i, at[2]) - AT(*x, at[0], j, at[2]));
      before += lead > 0 || (lead == 0 && j < i);
    }
    if (before == at[1]) return i;
  }
  return -1;
}
static long double rising_positions(const plain *in, const int64_t *at) { return position_in_order(in, at, 1); }
static long double falling_positions(const plain *in, const int64_t *at) { return position_in_order(in, at, -1); }
static long double rising(const plain *in, const int64_t *at) {
  return AT(in[0], at[0], position_in_order(in, at, 1), at[2]);
}
static long double falling(const plain *in, const int64_t *at) {
  return AT(in[0], at[0], position_in_order(in, at, -1), at[2]);
}

static tg_tensor argsort_up(tg_tensor x) { return tg_argsort(x, 1, false); }
static tg_tensor sort_up(tg_tensor x) { return tg_sort(x, 1, false, NULL); }
static tg_tensor sort_down(tg_tensor x) { return tg_sort(x, -1, true, NULL); }
static tg_tensor sort_down_indices(tg_tensor x) {
  tg_tensor indices;
  tg_sort(x, 1, true, &indices);
  return indices;
}
static tg_tensor three_largest(tg_tensor x) { return tg_topk(x, 3, 1, true, NULL); }
static tg_tensor two_smallest_indices(tg_tensor x) {
  tg_tensor indices;
  tg_topk(x, 2, 1, false, &indices);
  return indices;
}

// A pattern takes its type and size from the input.
static tg_tensor arange(tg_tensor x) { return tg_arange(x.tape, tg_dtype_of(x), 2, (double)tg_numel(x) * 3, 3); }
static long double counted(const plain *in, const int64_t *at) { return (void)in, 2 + 3 * at[0]; }
static tg_tensor linspace(tg_tensor x) { return tg_linspace(x.tape, tg_dtype_of(x), 1, 9, tg_numel(x)); }
static long double spaced(const plain *in, const int64_t *at) { return 1 + 8.0L * at[0] / (in->numel - 1); }
static tg_tensor eye(tg_tensor x) { return tg_eye(x.tape, tg_dtype_of(x), tg_shape(x).at[0], tg_shape(x).at[1]); }
static long double on_diagonal(const plain *in, const int64_t *at) { return (void)in, at[0] == at[1]; }

// Random tensors, made certain: tests/engine/random_test.c looks at their distributions.
static tg_tensor uniform(tg_tensor x) { return tg_floor(tg_uniform(x.tape, TG_F64, tg_shape(x), 3, 4)); }
static tg_tensor normal(tg_tensor x) { return tg_normal(x.tape, TG_F64, tg_shape(x), 3, 0); }
static long double three(const plain *in, const int64_t *at) { return (void)in, (void)at, 3; }
static tg_tensor randperm(tg_tensor x) { return tg_sort(tg_randperm(x.tape, tg_numel(x)), 0, false, NULL); }
static long double place(const plain *in, const int64_t *at) { return (void)in, at[0]; }

static tg_tensor multinomial(tg_tensor weights) {
  return tg_sort(tg_multinomial(weights, tg_shape(weights).at[1], false), 1, false, NULL);
}
static long double column(const plain *in, const int64_t *at) { return (void)in, at[1]; }

static const op_case indexing_cases[] = {
    {"multinomial",
     {{"a A", 1, 2, CONSTANTS}},
     multinomial,
     .element = column,
     "a A",
     "x[0].double().multinomial(x[0].shape[1]).sort().values"},
    {"uniform",
     {{"a A", .kind = INDICES, .below = "2"}},
     uniform,
     .element = three,
     "a A",
     "torch.empty(x[0].shape).double().uniform_(3, 4).floor()"},
    {"normal",
     {{"a A", .kind = INDICES, .below = "2"}},
     normal,
     .element = three,
     "a A",
     "torch.empty(x[0].shape).double().normal_(3, 0)"},
    {"randperm",
     {{"A", .kind = CONSTANTS}},
     randperm,
     .element = place,
     "A",
     "torch.randperm(len(x[0])).sort().values"},
    {"index_select",
     {{"a b A"}, {"c+2", BELOW("b")}},
     .binary = select_rows,
     .element = rows,
     "a c+2 A",
     "x[0].index_select(-2, x[1])"},
    {"index_select",
     {{"a A"}, {"B", BELOW("A")}},
     .binary = select_columns,
     .element = columns,
     "a B",
     "x[0].index_select(1, x[1])"},
    {"index_add",
     {{"a b A"}, {"c+2", BELOW("b")}, {"a c+2 A"}},
     .call = index_add,
     .element = with_rows_added,
     "a b A",
     "x[0].index_add(1, x[1], x[2])"},
    {"index_add",
     {{"a b"}, {"A", BELOW("b")}, {"a A"}},
     .call = index_add,
     .element = with_rows_added,
     "a b",
     "x[0].index_add(1, x[1], x[2])"},
    {"embedding",
     {{"a b", BELOW("c")}, {"c A"}},
     .binary = tg_embedding,
     .element = embedded,
     "a b A",
     "F.embedding(x[0], x[1])"},
    {"gather", {{"a A"}, {"a B", BELOW("A")}}, .binary = gather, .element = gathered, "a B", "x[0].gather(1, x[1])"},
    {"gather",
     {{"a+1 b c+2"}, {"a A c", BELOW("b")}},
     .binary = gather,
     .element = gathered,
     "a A c",
     "x[0].gather(1, x[1])"},
    {"scatter_add",
     {{"a A"}, {"a B", BELOW("A")}, {"a B"}},
     .call = scatter_add,
     .element = scattered,
     "a A",
     "x[0].scatter_add(1, x[1], x[2])"},
    {"scatter_add",
     {{"a+1 b c+2"}, {"a d c", BELOW("b")}, {"a d+1 c+1"}},
     .call = scatter_add,
     .element = scattered,
     "a+1 b c+2",
     "x[0].scatter_add(1, x[1], x[2][:, :-1, :-1])"},
    {"one_hot", {{"a b", BELOW("5")}}, one_hot, .element = is_hot, "a b 5", "F.one_hot(x[0], 5)"},
    {"argsort",
     {{"a A b", .kind = CONSTANTS, .whole = true}},
     argsort_up,
     .element = rising_positions,
     "a A b",
     "x[0].argsort(dim=1, stable=True)"},
    {"sort", {{"a b+3 c"}}, sort_up, .element = rising, "a b+3 c", "x[0].sort(dim=1, stable=True).values"},
    {"sort", {{"a A"}}, sort_down, .element = falling, "a A", "x[0].sort(descending=True, stable=True).values"},
    {"sort",
     {{"a A", .kind = CONSTANTS, .whole = true}},
     sort_down_indices,
     .element = falling_positions,
     "a A",
     "x[0].sort(descending=True, stable=True).indices"},
    {"topk", {{"a A+2 b"}}, three_largest, .element = falling, "a 3 b", "x[0].topk(3, 1).values"},
    {"topk",
     {{"a A+1"}},
     two_smallest_indices,
     .element = rising_positions,
     "a 2",
     "x[0].topk(2, 1, False).indices",
     .no_gradient = true},
    {"arange",
     {{"A", .kind = CONSTANTS}},
     arange,
     .element = counted,
     "A",
     "torch.arange(2, 3 * len(x[0]), 3, dtype=x[0].dtype)"},
    {"linspace",
     {{"A+1", .kind = CONSTANTS}},
     linspace,
     .element = spaced,
     "A+1",
     "torch.linspace(1, 9, len(x[0]), dtype=x[0].dtype)"},
    {"eye",
     {{"a b", .kind = CONSTANTS}},
     eye,
     .element = on_diagonal,
     "a b",
     "torch.eye(*x[0].shape, dtype=x[0].dtype)"},
};
CASES(indexing_cases)
