// Many picks from one tensor: sums over repeated indices do not drift, and recorded gradients cost what the parts do.
#include "tests/support/both_sweeps.h"

TAPE_SUITE(many_picks);

// ---- Repeated indices. A plain f32 sum of this many tenths is off by 1 part in 1,000. ----

enum { REPEATS = 100003 };

static void expect_tenths(tg_tensor sums, tg_dtype dtype) {
  const double tenth = dtype == TG_F32 ? 0.1F : 0.1;
  EXPECT_SAME(sums, tg_full(t, dtype, tg_shape(sums), tenth * REPEATS), dtype == TG_F32 ? 5e-7 : 1e-15);
}

Test(many_picks, sums_of_rows_do_not_drift) {
  const tg_mark mark = tg_tape_mark(t);
  FOR_EACH_REAL(dtype) {
    for (int width = 1; width <= 7; width += 6) {
      const tg_tensor at = tg_full(t, TG_I32, TG_DIMS(REPEATS), 1),
                      rows = tg_full(t, dtype, TG_DIMS(REPEATS, width), 0.1);
      const tg_tensor table = tg_variable(t, dtype, TG_DIMS(2, width), NULL);
      expect_tenths(tg_select(tg_index_add(table, 0, at, rows), 0, 1), dtype);
      for (int recorded = 0; recorded < 2; recorded++) {
        expect_tenths(tg_select(gradient_by(recorded, tg_embedding(at, table), rows, table), 0, 1), dtype);
      }
      tg_tape_rewind(t, mark);
    }
  }
}

Test(many_picks, sums_of_elements_and_of_a_border_do_not_drift) {
  for (tg_dtype dtype = TG_F32; dtype <= TG_F64; dtype++) {
    const tg_tensor at = tg_zeros(t, TG_U8, TG_DIMS(REPEATS), NULL), tenths = tg_full(t, dtype, TG_DIMS(REPEATS), 0.1);
    for (int size = 1; size < 10 * REPEATS; size += 9 * REPEATS) {
      const tg_tensor x = tg_variable(t, dtype, TG_DIMS(size), NULL);
      expect_tenths(tg_select(tg_scatter_add(x, 0, at, tenths), 0, 0), dtype);
      expect_tenths(tg_select(gradient_by(false, tg_gather(x, 0, at), tenths, x), 0, 0), dtype);
    }
    const tg_tensor x = VARIABLE(dtype, 0), padded = tg_pad_with(x, TG_DIMS(REPEATS - 1, 0), TG_PAD_REPLICATE);
    for (int recorded = 0; recorded < 2; recorded++) expect_tenths(gradient_by(recorded, padded, tenths, x), dtype);
  }
}

Test(many_picks, a_long_sum_keeps_an_infinity) {
  FOR_EACH_REAL(dtype) {
    const tg_tensor at = tg_zeros(t, TG_U8, TG_DIMS(100), NULL),
                    terms = tg_pad(VECTOR(dtype, INFINITY), TG_DIMS(20, 79), 1);
    EXPECT_VALUES(tg_index_add(VECTOR(dtype, 1, 2), 0, at, terms), INFINITY, 2);
    EXPECT_VALUES(tg_scatter_add(VECTOR(dtype, 1, 2), 0, at, terms), INFINITY, 2);
  }
}

// Whole numbers, so that the product with one-hot rows is exact.
Test(many_picks, rows_of_any_width_move_as_by_a_product) {
  const tg_mark mark = tg_tape_mark(t);
  FOR_EACH_REAL(dtype) {
    for (int width = 1; width <= 120; width += 1 + width / 6) {
      const int size = width % 2 ? 2 : width % 4 ? 40 : 600;
      const tg_tensor at = tg_uniform(t, TG_I64, TG_DIMS(70), 0, size), hot = tg_cast(tg_one_hot(at, size), dtype);
      const tg_tensor table = tg_variable_from(tg_floor(tg_uniform(t, dtype, TG_DIMS(2, size, width), -9, 9)));
      const tg_tensor rows = tg_variable_from(tg_floor(tg_uniform(t, dtype, TG_DIMS(2, 70, width), -9, 9)));
      const tg_tensor picked = tg_matmul(hot, table), summed = tg_matmul(tg_transpose(hot, 0, 1), rows);
      EXPECT_SAME(tg_index_select(table, 1, at), picked, 0);
      EXPECT_SAME(tg_index_add(table, 1, at, rows), tg_add(table, summed), 0);
      EXPECT_SAME(gradient_by(false, tg_index_select(table, 1, at), rows, table), summed, 0);
      const tg_tensor twice = tg_index_add(tg_index_add(table, 1, at, rows), 1, at, rows);
      EXPECT_SAME(gradient_by(false, twice, table, rows), tg_mul_scalar(picked, 2), 0);
      tg_tape_rewind(t, mark);
    }
  }
}

// ---- Recorded gradients. Pick i is a small part of a matrix. ----

enum { KINDS = 11 };

static tg_tensor pick(tg_tensor x, int kind, int64_t i) {
  const int64_t n = tg_shape(x).at[0], pair[] = {i, i / 2};
  switch (kind) {
    case 0:
      return tg_select(x, 0, i);
    case 1:
      return tg_select(x, 0, i * 7 % n / 2);
    case 2:
      return tg_slice(x, 0, i, i + 3, 2);
    case 3:
      return tg_slice(x, 0, i, i - 2 > 0 ? i - 2 : 0, -1);
    case 4:
      return tg_index_select(x, 0, tg_constant(t, TG_I64, TG_DIMS(2), pair));
    case 5:
      return tg_embedding(tg_full(t, i % 2 ? TG_I32 : TG_I64, TG_DIMS(2, 1), (double)i), x);
    case 6:
      return tg_gather(x, 0, tg_constant(t, TG_I64, TG_DIMS(1, 2), pair));
    case 7:
      return tg_diagonal(x, -i, 0, 1);
    case 8:
      return tg_pad(x, TG_DIMS(-1, 0, -i, i + 1 - n), 0);
    case 9:
      return i % 2 ? tg_select(x, 0, i) : tg_slice(x, 0, i, i + 1, 1);
    default:
      return pick(x, (int)(i % (KINDS - 1)), i);
  }
}

static tg_tensor sum_of_cubes(tg_tensor x, int kind) {
  tg_tensor sum = tg_sum(tg_square(tg_select(x, 1, 1)));
  for (int64_t i = 0; i < tg_shape(x).at[0]; i++) {
    sum = tg_add(sum, tg_mul_scalar(tg_sum(tg_pow_scalar(pick(x, kind, i), 3)), (double)(i % 5)));
  }
  return sum;
}

// The loss is a cubic, so a central difference of its gradient is exact.
Test(many_picks, recorded_gradients_and_their_own_match_the_closures) {
  for (int kind = 0; kind < KINDS; kind++) {
    for (int n = 3; n <= 40; n += 37) {
      const tg_tensor x = tg_variable_from(tg_normal(t, TG_F64, TG_DIMS(n, n), 0, 1)), y = sum_of_cubes(x, kind);
      const tg_tensor slope = gradient_by(true, y, TG_NONE, x), way = tg_normal(t, TG_F64, TG_DIMS(n, n), 0, 1);
      EXPECT_SAME(slope, gradient_by(false, y, TG_NONE, x), 1e-13);
      const tg_tensor ahead = tg_variable_from(tg_add(x, way)), behind = tg_variable_from(tg_sub(x, way));
      const tg_tensor change = tg_sub(gradient_by(false, sum_of_cubes(ahead, kind), TG_NONE, ahead),
                                      gradient_by(false, sum_of_cubes(behind, kind), TG_NONE, behind));
      EXPECT_SAME_GRADIENT(slope, way, x, tg_mul_scalar(change, 0.5), 1e-12);
    }
  }
}

static tg_tensor cubes_of_a_join(tg_tensor x, bool stacked) {
  const int count = (int)tg_shape(x).at[0];
  tg_tensor *parts = malloc((size_t)count * sizeof *parts);
  tg_split(x, NULL, count, 0, parts);
  for (int i = 0; i < count; i++) parts[i] = stacked ? tg_square(parts[i]) : tg_slice(parts[i], 1, 0, 1 + i % 3, 1);
  const tg_tensor joined = stacked ? tg_stack(parts, count, 1) : tg_concat(parts, count, 1);
  free(parts);
  return tg_sum(tg_pow_scalar(joined, 3));
}

Test(many_picks, parts_of_many_sizes_get_their_own_gradients) {
  const tg_tensor x = tg_variable_from(tg_normal(t, TG_F64, TG_DIMS(101, 3), 0, 1)), y = cubes_of_a_join(x, false);
  EXPECT_SAME(gradient_by(true, y, TG_NONE, x), gradient_by(false, y, TG_NONE, x), 1e-14);
}

static size_t memory_for_second_derivative(int kind, int n) {
  close_tape();
  open_tape();
  const tg_tensor x = tg_variable_from(tg_normal(t, TG_F64, TG_DIMS(n, 8), 0, 1));
  const tg_tensor y = kind < KINDS ? sum_of_cubes(x, kind) : cubes_of_a_join(x, kind == KINDS);
  tg_derivative(tg_sum(tg_square(tg_derivative(y, x))), x);
  return tg_tape_peak_memory(t);
}

// Linear work gives 8, and up to twice that as blocks double. One whole for each pick gives over 50.
Test(many_picks, memory_follows_the_parts) {
  for (int kind = 0; kind < KINDS + 2; kind++) {
    const size_t small = memory_for_second_derivative(kind, 150), large = memory_for_second_derivative(kind, 1200);
    cr_expect_lt(large, 17 * small, "kind %d takes %zu bytes, and then %zu", kind, small, large);
  }
}
