#include "ops/core/run.h"

enum { FEW_INPUTS = 8 };

static int kind_of(tg_dtype dtype) { return is_float(dtype) ? 2 : is_integer(dtype); }

static bool is_promoted(const operation *op, const tg_tensor *inputs, int i) {
  return !has_bit(op->unpromoted, i) && !(is_optional(op, i) && is_none(inputs[i]));
}

typedef struct {
  tg_dtype of_rank_0, of_others;
  unsigned seen;  // a bit for each type
} type_tally;

static void count_type(type_tally *tally, const node *x) {
  tg_dtype *group = shape_of(x)->count ? &tally->of_others : &tally->of_rank_0;
  *group = tgi_promote_types(*group, x->dtype);
  tally->seen |= 1U << x->dtype;
}

// As in PyTorch, a rank-0 input counts only if it is of a higher kind (bool, integer, float) than all the others.
static tg_dtype common_type(type_tally tally) {
  return kind_of(tally.of_rank_0) > kind_of(tally.of_others) ? tally.of_rank_0 : tally.of_others;
}

tg_dtype tgi_common_type(const node *y) {
  type_tally tally = {TG_BOOL, TG_BOOL};
  for (int i = 0; i < y->input_count; i++) {
    if (!has_bit(y->op->unpromoted, i)) count_type(&tally, y->in[i]);
  }
  return common_type(tally);
}

static tg_dtype computed_type(type_rule rule, tg_dtype common) {
  if (rule == TAKES_ANY) return common;
  if (is_float(common)) return real_type(common);
  if (rule == TAKES_NUMBERS) return TG_I64;
  return size_of(common) < size_of(TG_F32) ? TG_F32 : TG_F64;  // f32 would round a large integer before it is used
}

// Whether the inputs are all f32, or all f64, which every operation takes as they are.
static bool is_one_real_type(const tg_tape *tape, const tg_tensor *inputs, int count) {
  unsigned seen = 0;
  for (int i = 0; i < count; i++) {
    const node *x = live_node(tape, inputs[i]);
    if (x) seen |= 1U << x->dtype;
  }
  return seen == 1U << TG_F32 || seen == 1U << TG_F64;
}

tg_tensor tgi_run(tg_tape *tape, const operation *op, const tg_tensor *inputs, int count, const void *capture) {
  if (tape && !op->unpromoted && is_one_real_type(tape, inputs, count))
    return tgi_record(tape, op, inputs, count, capture);
  type_tally tally = {TG_BOOL, TG_BOOL};
  for (int i = 0; i < count; i++) {
    const node *x = is_promoted(op, inputs, i) ? node_of(tape, inputs[i]) : NULL;
    if (x) count_type(&tally, x);
  }
  const tg_dtype common = common_type(tally);
  if (failed(tape)) return invalid(tape);
  const tg_dtype result = op->types == TAKES_FLOATS && !is_float(common) ? TG_F32 : common;
  const tg_dtype computed = computed_type(op->types, common);
  // An elementwise rule widens integers itself, a block at a time: to i64, or to the float that they are compared with.
  const bool takes_integers = op->elementwise && (computed == TG_I64 || (op->own_result_type && computed == common));
  if (tally.seen == 1U << computed || (takes_integers && !is_float(common)))
    return tgi_record(tape, op, inputs, count, capture);

  tg_tensor few[FEW_INPUTS];
  tg_tensor *cast = count <= FEW_INPUTS ? few : tgi_pool_take(tape, count, sizeof *cast);
  if (!cast) return invalid(tape);
  // A comparison sees its operands as the common type holds them.
  const bool rounds_first = op->own_result_type && is_float(common);
  for (int i = 0; i < count; i++) {
    const bool stays = !is_promoted(op, inputs, i) || (takes_integers && !is_float(tg_dtype_of(inputs[i])));
    cast[i] = stays ? inputs[i] : tg_cast(rounds_first ? tg_cast(inputs[i], common) : inputs[i], computed);
  }
  const tg_tensor y = tgi_record(tape, op, cast, count, capture);
  if (cast != few) tgi_pool_give(tape, cast);
  const bool keeps_type = op->own_result_type && !is_float(tg_dtype_of(y));
  return keeps_type ? y : tg_cast(y, result);
}

tg_tensor tgi_number(tg_tape *tape, tg_dtype dtype, double value) {
  const node *n = failed(tape) ? NULL : tgi_push_number(tape, dtype);
  if (!n) return invalid(tape);
  tgi_write(data_of(n), dtype, 0, value);
  return handle_of(tape, n);
}
