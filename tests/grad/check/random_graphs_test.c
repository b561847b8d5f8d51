// Right operations raise no false alarm, whatever they are composed into: kinks, ties, overflow and NaN included.
#include "ops/core/registry.h"
#include "tests/ops/cases/case.h"
#include "tests/support/expect.h"

TAPE_SUITE(random_graphs);

enum { GRAPHS = 1000, MOST_STEPS = 8, LEAVES = 3 };

static int draw(int count) { return (int)tg_item(tg_uniform(t, TG_I64, TG_NO_DIMS, 0, count)); }

// Ordinary numbers; whole ones, for zeros, ties and poles; or ones of any size from 1e-12 to 1e12.
static tg_tensor draw_leaf(tg_dtype dtype, tg_dims shape) {
  const tg_tensor x = tg_normal(t, dtype, shape, 0, 1.5);
  const int kind = draw(8);
  if (kind < 2) return tg_round(x);
  if (kind == 2) return tg_mul(x, tg_exp(tg_uniform(t, dtype, shape, -27, 27)));
  return kind == 3 ? tg_mul_scalar(x, 20) : x;
}

// Any case whose inputs are all floats of any shape: these are the elementwise operations.
static const op_case *draw_elementwise(void) {
  for (;;) {
    const op_case *c = case_at(draw(case_count()));
    bool fits = c->of_one || c->of_each;
    for (int i = 0; i < MAX_CASE_INPUTS && c->inputs[i].shape; i++) {
      fits = fits && *c->inputs[i].shape == '*' && c->inputs[i].kind == FLOATS;
    }
    if (fits) return c;
  }
}

// An operation on matrices, whose result broadcasts to their shape.
static tg_tensor draw_structured(tg_tensor a, tg_tensor b) {
  const tg_dims last = TG_DIMS(-1);
  switch (draw(18)) {
    case 0:
      return tg_softmax(a, -1);
    case 1:
      return tg_log_softmax(a, 0);
    case 2:
      return tg_max_over(a, last, true);
    case 3:
      return tg_min_over(a, TG_DIMS(0), true);
    case 4:
      return tg_prod_over(a, last, true);
    case 5:
      return tg_norm_over(a, last, true);
    case 6:
      return tg_logsumexp_over(a, last, true);
    case 7:
      return tg_std_over(a, last, true, 0);
    case 8:
      return tg_cumsum(a, 0);
    case 9:
      return tg_cumprod(a, -1);
    case 10:
      return tg_layer_norm(a, TG_NONE, tg_select(b, 0, 0), 1e-5);
    case 11:
      return tg_dropout(a, 0.3, true);
    case 12:
      return tg_matmul(a, tg_matmul(tg_transpose(b, 0, 1), b));
    case 13:
      return tg_attention(a, b, b, (tg_attention_options){.causal = true});
    case 14:
      return tg_cross_entropy(a, tg_argmax(b, -1));
    case 15:
      return tg_l1_loss(a, b);
    case 16:
      return tg_cast(tg_cast(a, draw(2) ? TG_BF16 : TG_F16), tg_dtype_of(a));
    default:
      return tg_where(tg_gt(a, b), a, tg_relu(b));
  }
}

// The same graph for the same random stream, whatever the leaves hold.
static tg_tensor graph_of(const tg_tensor *leaves, const void *captured) {
  (void)captured;
  const tg_dims shape = tg_shape(leaves[0]);
  tg_tensor made[LEAVES + MOST_STEPS], total = leaves[0];
  memcpy(made, leaves, LEAVES * sizeof *leaves);
  for (int count = LEAVES, end = LEAVES + 2 + draw(MOST_STEPS - 1); count < end; count++) {
    tg_tensor in[MAX_CASE_INPUTS];
    for (int i = 0; i < MAX_CASE_INPUTS; i++) in[i] = made[draw(count)];
    if (draw(4) == 0) in[1] = tg_select(in[1], 0, 0);  // to broadcast
    const tg_tensor y = draw(3) ? run_case(t, draw_elementwise(), in) : draw_structured(in[0], in[2]);
    made[count] = tg_broadcast_to(tg_cast(y, tg_dtype_of(leaves[0])), shape);
    total = tg_add(total, made[count]);
  }
  return total;
}

typedef struct {
  int count, inconclusive;
  long long checked, kinks;
} totals;

static void add_report(totals *sum, tg_check_report r, const char *what, int seed) {
  cr_expect(r.verdict == TG_CHECK_PASSED || r.verdict == TG_CHECK_INCONCLUSIVE, "%s %d: %s", what, seed, r.message);
  if (r.verdict == TG_CHECK_INCONCLUSIVE && getenv("VERBOSE")) printf("%s %d: %s\n", what, seed, r.message);
  sum->count++;
  sum->inconclusive += r.verdict == TG_CHECK_INCONCLUSIVE;
  sum->checked += r.checked;
  sum->kinks += r.kinks;
}

static void expect_mostly_conclusive(const totals *sum, const char *what, int percent) {
  printf("%d %s: %d inconclusive; %lld elements checked, %lld at kinks\n", sum->count, what, sum->inconclusive,
         sum->checked, sum->kinks);
  cr_expect_lt(sum->inconclusive * 100, sum->count * percent);
  cr_expect_gt(sum->kinks, sum->count);
  cr_expect_gt(sum->checked, sum->kinks);
}

// ROUNDS=20 in the environment makes each test 20 times as long.
static int rounds(void) {
  const char *text = getenv("ROUNDS");
  return text ? (int)strtol(text, NULL, 10) : 1;
}

static totals check_graphs(int count, int order, bool from_end_to_end) {
  totals sum = {0};
  const tg_mark start = tg_tape_mark(t);
  for (int seed = 0; seed < count * rounds(); seed++) {
    tg_tape_seed(t, seed);
    const int rows = 1 + draw(4), columns = 1 + draw(11);
    tg_tensor leaves[LEAVES];
    for (int i = 0; i < LEAVES; i++) {
      leaves[i] = tg_variable_from(draw_leaf(seed % 2 ? TG_F64 : TG_F32, TG_DIMS(rows, columns)));
    }
    const tg_check_options options = {.order = order, .seed = seed};
    add_report(&sum,
               from_end_to_end ? tg_check_function(graph_of, leaves, LEAVES, NULL, options)
                               : tg_check_tape(graph_of(leaves, NULL), options),
               "graph", seed);
    tg_tape_rewind(t, start);
  }
  return sum;
}

Test(random_graphs, raise_no_false_alarm) {
  const totals sum = check_graphs(GRAPHS, 1, false);
  expect_mostly_conclusive(&sum, "graphs", 1);
}

Test(random_graphs, raise_none_at_order_2) {
  const totals sum = check_graphs(GRAPHS / 4, 2, false);
  expect_mostly_conclusive(&sum, "graphs at order 2", 1);
}

// Here one pole or one 16-bit cast can hide a whole input, so more checks are inconclusive.
Test(random_graphs, raise_none_from_end_to_end) {
  const totals sum = check_graphs(GRAPHS / 10, 1, true);
  expect_mostly_conclusive(&sum, "functions", 25);
}

// Overwrites some of a variable's elements with values that break careless checkers.
static void spoil(tg_tensor x, int kind) {
  static const double VALUES[][4] = {{0, 0, 1, -1}, {INFINITY, -INFINITY, NAN, 0}, {1e30, -1e30, 1e-30, 40}};
  const node *n = node_of(t, x);
  for (int64_t k = 0; k < numel_of(n); k++) {
    if (draw(kind ? 16 : 2) == 0) tgi_write(data_of(n), n->dtype, k, VALUES[kind][draw(4)]);
  }
}

Test(random_graphs, nor_does_any_operation_on_zeros_infinities_and_extremes) {
  totals sum = {0};
  const tg_mark start = tg_tape_mark(t);
  for (int i = 0; i < case_count(); i++) {
    for (int seed = 0; seed < 4 * rounds(); seed++) {
      const sample s = draw_sample(t, case_at(i), seed);
      tg_tensor in[MAX_CASE_INPUTS];
      const operation *op = tgi_find_operation(s.of->function);
      const int types = op && op->internal ? 2 : 5;  // no 16-bit float ever reaches an internal operation
      make_inputs(t, &s, (tg_dtype[]){TG_F32, TG_F64, TG_F32, TG_BF16, TG_F16}[(seed + i) % types], in);
      for (int k = 0; k < s.count; k++) {
        if (s.of->inputs[k].kind == FLOATS) spoil(in[k], seed % 3);
      }
      const node *y = node_of(t, run_case(t, s.of, in));
      if (y && y->op && y->needs_grad && numel_of(y)) {
        add_report(&sum, tg_check_tape(handle_of(t, y), (tg_check_options){0}), s.of->function, seed);
      }
      tg_tape_clear_error(t);  // some operations refuse such values
      tg_tape_rewind(t, start);
    }
  }
  expect_mostly_conclusive(&sum, "spoilt operations", 10);
}
