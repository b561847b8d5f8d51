// Operands that are broadcast, or of a narrow type, reach a kernel a block at a time.
#include "tests/support/both_sweeps.h"

TAPE_SUITE(staging);

static tg_tensor formula(tg_tensor mask, tg_tensor a, tg_tensor b) {
  return tg_where(mask, tg_sub(a, b), tg_mul(a, b));
}

// Whole numbers, so that sums in any order are exact.
static tg_tensor whole(tg_dtype dtype, tg_dims shape) { return tg_cast(tg_uniform(t, TG_I32, shape, -4, 5), dtype); }

// Bit i of `kept` says whether axis i has its full size.
static tg_dims part_of(tg_dims shape, unsigned kept) {
  for (int i = 0; i < shape.count; i++) shape.at[i] = kept >> i & 1 ? shape.at[i] : 1;
  return shape;
}

Test(staging, a_broadcast_equals_its_copy) {
  const tg_dims shapes[] = {TG_DIMS(601, 5, 3), TG_DIMS(23, 37, 10), TG_DIMS(7, 11, 128), TG_DIMS(3, 3, 1031)};
  FOR_EACH_REAL(dtype) {
    for (unsigned i = 0; i < 4 * 8; i++) {
      const tg_mark start = tg_tape_mark(t);
      const tg_dims shape = shapes[i / 8];
      const tg_tensor a = tg_variable_from(whole(dtype, part_of(shape, i))),
                      b = tg_variable_from(whole(dtype, part_of(shape, ~i | i / 8))),
                      mask = tg_gt_scalar(whole(TG_I8, part_of(shape, 3 * i + 1)), 0), upstream = whole(dtype, shape);
      const tg_tensor y = formula(mask, a, b);
      const tg_tensor copied =
          formula(tg_broadcast_to(mask, shape), tg_broadcast_to(a, shape), tg_broadcast_to(b, shape));
      EXPECT_SAME(y, copied, 0);
      EXPECT_SAME(formula(mask, tg_cast(a, TG_I8), tg_cast(b, TG_I32)), copied, 0);
      EXPECT_SAME(gradient_by(false, y, upstream, a), gradient_by(false, copied, upstream, a), 0);
      EXPECT_SAME(gradient_by(false, y, upstream, b), gradient_by(false, copied, upstream, b), 0);
      tg_tape_rewind(t, start);
    }
  }
}

static tg_tensor largest_sum(tg_tensor x) { return tg_max(tg_add(x, x)); }
static tg_tensor count_above(tg_tensor x) { return tg_sum(tg_gt_scalar(x, 0.5)); }
static tg_tensor chosen(tg_tensor x) { return tg_argmin(tg_where(tg_full(t, TG_BOOL, TG_NO_DIMS, 1), x, x), 0); }
static tg_tensor both(tg_tensor x) { return tg_any(tg_logical_and(x, x)); }
static tg_tensor shifted(tg_tensor x) { return tg_min(tg_maximum(x, tg_max(x))); }

Test(staging, narrow_types_are_never_widened_whole) {
  enum { COUNT = 2000000 };
  const struct {
    tg_tensor (*of)(tg_tensor);
    double of_ones;
  } uses[] = {{count_above, COUNT}, {chosen, 0},  {both, 1},    {shifted, 1},
              {tg_all, 1},          {tg_mean, 1}, {tg_prod, 1}, {largest_sum, 2}};
  const tg_dtype types[] = {TG_U8, TG_I32, TG_BOOL};
  for (int i = 0; i < 3 * 8 - 1; i++) {  // in bool, 1 + 1 is 1
    tg_tape *own = tg_tape_new(), *shared = t;
    t = own;
    const double result = tg_item(uses[i % 8].of(tg_full(own, types[i / 8], TG_DIMS(COUNT), 1)));
    t = shared;
    cr_expect_eq(result, uses[i % 8].of_ones, "use %d of %s", i % 8, tg_dtype_name(types[i / 8]));
    cr_expect_lt(tg_tape_peak_memory(own), 2.9 * COUNT * tg_dtype_size(types[i / 8]), "use %d of %s", i % 8,
                 tg_dtype_name(types[i / 8]));
    tg_tape_free(own);
  }
}
