// Right operations raise no false alarm, whatever they are composed into: kinks, ties, overflow and NaN included.
#include "engine/tape.h"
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

static tg_tensor draw_graph(tg_dtype dtype) {
  const tg_dims shape = TG_DIMS(1 + draw(4), 1 + draw(11));
  tg_tensor made[LEAVES + MOST_STEPS];
  int count = 0;
  while (count < LEAVES) made[count++] = tg_variable_from(draw_leaf(dtype, shape));
  tg_tensor total = made[0];
  for (const int end = LEAVES + 2 + draw(MOST_STEPS - 1); count < end; count++) {
    tg_tensor in[MAX_CASE_INPUTS];
    for (int i = 0; i < MAX_CASE_INPUTS; i++) in[i] = made[draw(count)];
    if (draw(4) == 0) in[1] = tg_select(in[1], 0, 0);  // to broadcast
    const tg_tensor y = draw(3) ? run_case(t, draw_elementwise(), in) : draw_structured(in[0], in[2]);
    made[count] = tg_broadcast_to(tg_cast(y, dtype), shape);
    total = tg_add(total, made[count]);
  }
  return total;
}

static void check_graphs(uint64_t first, int count, int order) {
  int inconclusive = 0;
  int64_t checked = 0, kinks = 0;
  const tg_mark start = tg_tape_mark(t);
  for (uint64_t seed = first; seed < first + count; seed++) {
    tg_tape_seed(t, seed);
    const tg_check_report r =
        tg_check_tape(draw_graph(seed % 2 ? TG_F64 : TG_F32), (tg_check_options){.order = order, .seed = seed});
    cr_expect(r.verdict == TG_CHECK_PASSED || r.verdict == TG_CHECK_INCONCLUSIVE, "graph %d: %s", (int)seed, r.message);
    if (r.verdict == TG_CHECK_INCONCLUSIVE) printf("graph %d: %s\n", (int)seed, r.message);
    inconclusive += r.verdict == TG_CHECK_INCONCLUSIVE;
    checked += r.checked;
    kinks += r.kinks;
    tg_tape_rewind(t, start);
  }
  printf("%d graphs at order %d: %d inconclusive; %lld elements checked, %lld at kinks\n", count, order, inconclusive,
         (long long)checked, (long long)kinks);
  cr_expect_lt(inconclusive * 100, count);
  cr_expect_gt(kinks, count);
  cr_expect_gt(checked, kinks);
}

Test(random_graphs, raise_no_false_alarm) { check_graphs(0, getenv("GRAPHS") ? atoi(getenv("GRAPHS")) : GRAPHS, 1); }
Test(random_graphs, raise_none_at_order_2) { check_graphs(GRAPHS, GRAPHS / 4, 2); }
