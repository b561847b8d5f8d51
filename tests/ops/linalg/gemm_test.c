// Matrix products at sizes that cross every tile, panel and method.
#include "ops/linalg/gemm.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/operation.h"
#include "tests/support/expect.h"

TAPE_SUITE(gemm);

// Small whole numbers, so that every sum is exact in any order.
static node *whole_numbers(tg_dtype dtype, int64_t count) {
  static uint32_t state;
  void *data;
  const tg_tensor x = tg_zeros(t, TG_F32, TG_DIMS(count), &data);
  for (int64_t i = 0; i < count; i++) {
    state = state * 1664525 + 1013904223;
    ((float *)data)[i] = (float)(state >> 29) - 3;
  }
  return node_of(t, tg_cast(x, dtype));
}

static matrix laid_out(const node *x, int64_t rows, int64_t columns, int layout) {
  const matrix choices[] = {{data_of(x), columns + 1, 1}, {data_of(x), 1, rows + 1}, {data_of(x), 2 * columns, 2}};
  return stored_as(x->dtype, choices[is_half(x->dtype) ? layout % 2 : layout]);
}

static double element(const matrix *x, tg_dtype dtype, int64_t i, int64_t j) {
  return tgi_read(x->data, type_of_elements(x, dtype), i * x->row_stride + j * x->column_stride);
}

// The variant's digits choose the layouts, the bias, whether to add and to negate, and the operands' types.
static void check_product(tg_dtype dtype, int64_t m, int64_t n, int64_t k, int variant) {
  const tg_dtype a_types[] = {dtype, dtype, TG_F16, dtype, TG_BF16},
                 b_types[] = {dtype, TG_F16, dtype, TG_BF16, TG_BF16};
  const tg_mark mark = tg_tape_mark(t);
  const int64_t c_stride = n + variant % 5 / 3;
  const node *c = whole_numbers(dtype, m * c_stride), *before = node_of(t, tg_variable_from(handle_of(t, c)));
  const product p = {m,
                     n,
                     k,
                     laid_out(whole_numbers(a_types[variant / 72 % 5], 2 * (m + 1) * (k + 1)), m, k, variant % 3),
                     laid_out(whole_numbers(b_types[variant / 72 % 5], 2 * (k + 1) * (n + 1)), k, n, variant / 3 % 3),
                     data_of(c),
                     c_stride,
                     variant / 9 % 2 ? data_of(whole_numbers(dtype, n)) : NULL,
                     variant / 18 % 2,
                     variant % 7 < 2};
  tgi_multiply(t, dtype, &p);
  int wrong = 0;
  const int64_t step = numel_of(c) * k < 100000 ? 1 : numel_of(c) < 1000 ? 7 : 97;
  for (int64_t at = numel_of(c) - 1; at >= 0; at -= step) {
    const int64_t i = at / c_stride, j = at % c_stride;
    const double start = j == n || p.add ? tgi_read(data_of(before), dtype, at) : 0;
    double sum = j < n && p.bias ? tgi_read(p.bias, dtype, j) : 0;
    for (int64_t l = 0; j < n && l < k; l++) sum += element(&p.a, dtype, i, l) * element(&p.b, dtype, l, j);
    wrong += tgi_read(data_of(c), dtype, at) != (p.negate ? start - sum : start + sum);
  }
  cr_expect_eq(wrong, 0, "%d x %d x %d, variant %d, %s, %s", (int)m, (int)n, (int)k, variant, tg_dtype_name(dtype),
               tg_tape_instruction_set(t));
  tg_tape_rewind(t, mark);
}

Test(gemm, every_edge_and_layout) {
  static const int SIZES[] = {0, 1, 1, 2, 3, 5, 6, 7, 8, 9, 14, 16, 17, 24, 33, 70, 301};
  FOR_EACH_ISA {
    for (int trial = 0; trial < 1080; trial++) {
      const int64_t *pick = tg_data_i64(tg_uniform(t, TG_I64, TG_DIMS(3), 0, (double)sizeof SIZES / sizeof *SIZES));
      check_product(trial / 36 % 2 ? TG_F32 : TG_F64, SIZES[pick[0]], SIZES[pick[1]], SIZES[pick[2]], trial);
    }
  }
}

Test(gemm, large_and_long) {
  check_product(TG_F32, 530, 513, 517, 3 + 9);
  check_product(TG_F64, 513, 515, 512, 1 + 18);
  check_product(TG_F32, 1, 1, 5000, 3);
  FOR_EACH_ISA {
    check_product(TG_F32, 275, 257, 1023, 0);  // a's rows are 4 KiB apart
    for (int variant = 0; variant < 360; variant += 31) {
      check_product(TG_F32, 3, 1100, 270, variant);
      check_product(TG_F32, 19, 1 + variant % 20, 8300, variant);
    }
  }
  check_product(TG_F32, 290, 3, 8200, 9 + 18);
  check_product(TG_F32, 2, 1060, 8200, 9);
}

// Added one after another in f32, these terms would be wrong in the third digit, and their blocks in the fifth.
Test(gemm, long_sums_do_not_drift) {
  enum { TERMS = 1 << 20 };
  const int64_t sizes[][2] = {{1, 1}, {5, 5}, {1, 17}};
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
    const tg_mark mark = tg_tape_mark(t);
    const tg_tensor y = tg_matmul(tg_full(t, TG_F32, TG_DIMS(sizes[i][0], TERMS), 0.1),
                                  tg_full(t, TG_F32, TG_DIMS(TERMS, sizes[i][1]), 1));
    cr_expect_float_eq(value_at(y, tg_numel(y) - 1) / (TERMS * (double)0.1F), 1, 4e-6);
    tg_tape_rewind(t, mark);
  }
}

Test(gemm, no_room_is_an_ordinary_error) {
  const node *a = whole_numbers(TG_F32, 512 * 512), *c = whole_numbers(TG_F32, 512 * 512);
  const matrix square = row_major(data_of(a), 512);
  tg_tape_set_memory_limit(t, 1);
  tgi_multiply(t, TG_F32, &(product){512, 512, 512, transposed(square), square, data_of(c), 512});
  cr_expect_eq(tg_tape_status(t), TG_ERROR_MEMORY);
  tg_tape_clear_error(t);
}

Test(gemm, batches_of_small_matrices_broadcast) {
  const tg_tensor a = tg_variable_from(tg_round(tg_uniform(t, TG_F32, TG_DIMS(40, 1, 3, 4), -3, 3)));
  const tg_tensor b = tg_variable_from(tg_round(tg_uniform(t, TG_F32, TG_DIMS(50, 4, 2), -3, 3)));
  const tg_tensor y = tg_matmul(a, b);
  const tg_tensor by_sums = tg_sum_over(tg_mul(tg_unsqueeze(a, 4), tg_unsqueeze(b, 1)), TG_DIMS(3), false);
  EXPECT_SAME(y, by_sums, 0);
  tg_backward(tg_sum(tg_square(y)));
  EXPECT_SAME(tg_grad(a), tg_derivative(tg_sum(tg_square(by_sums)), a), 0);
  EXPECT_SAME(tg_grad(b), tg_derivative(tg_sum(tg_square(by_sums)), b), 0);
}

// Whole numbers keep every product exact, so only the last rounding counts.
Test(gemm, weights_in_16_bits_are_not_copied) {
  enum { IN = 1024, OUT = 512 };
  for (tg_dtype half = TG_F16; half <= TG_BF16; half++) {
    const tg_tensor w = tg_variable_from(tg_reshape(handle_of(t, whole_numbers(half, IN * OUT)), TG_DIMS(OUT, IN)));
    for (int trial = 0; trial < 4; trial++) {
      const tg_dtype dtype = trial % 2 ? half : TG_F32;
      const int rows = trial / 2 ? 1 : 19;
      const tg_tensor x =
          tg_variable_from(tg_reshape(handle_of(t, whole_numbers(dtype, rows * IN)), TG_DIMS(rows, IN)));
      const size_t before = t->memory.values.position;
      const tg_tensor y = tg_linear(x, w, TG_NONE), z = tg_matmul(y, w);
      cr_expect_lt(t->memory.values.position - before, sizeof(float) * IN * OUT);
      const tg_tensor wide = tg_cast(w, TG_F32), exact = tg_cast(tg_linear(tg_cast(x, TG_F32), wide, TG_NONE), dtype);
      EXPECT_SAME(y, exact, 0);
      EXPECT_SAME(z, tg_cast(tg_matmul(tg_cast(exact, TG_F32), wide), dtype), 0);
      tg_zero_grad(t);
      tg_backward(tg_sum(y));
      EXPECT_SAME(tg_cast(tg_grad(x), dtype), tg_derivative(tg_sum(exact), x), 0);
      EXPECT_SAME(tg_derivative(tg_sum(y), w), tg_derivative(tg_sum(exact), w), 0);
    }
  }
}

Test(gemm, transposition) {
  FOR_EACH_ISA {
    for (int64_t rows = 1; rows < 80; rows += 13) {
      for (tg_dtype dtype = TG_F32; dtype <= TG_F64; dtype++) {
        const int64_t columns = 85 - rows;
        const node *from = whole_numbers(dtype, rows * columns), *to = whole_numbers(dtype, rows * columns);
        tgi_transpose(t, dtype, data_of(to), rows, data_of(from), columns, rows, columns);
        int wrong = 0;
        for (int64_t i = 0; i < numel_of(to); i++)
          wrong += tgi_read(data_of(to), dtype, i) != tgi_read(data_of(from), dtype, i % rows * columns + i / rows);
        cr_expect_eq(wrong, 0);
      }
    }
  }
}

Test(gemm, empty_products_and_their_gradients) {
  const tg_tensor a = tg_variable(t, TG_F32, TG_DIMS(2, 0), NULL), b = tg_variable(t, TG_F32, TG_DIMS(0, 2), NULL);
  EXPECT_VALUES(tg_matmul(a, b), 0, 0, 0, 0);
  EXPECT_VALUES(tg_linear(a, a, VECTOR(TG_F32, 1, 2)), 1, 2, 1, 2);
  const tg_tensor w = tg_variable_from(tg_full(t, TG_F32, TG_DIMS(2, 1), 1)),
                  batch = tg_variable(t, TG_F32, TG_DIMS(0, 1, 3), NULL);
  const tg_tensor loss = tg_add(tg_sum(tg_matmul(b, w)), tg_sum(tg_matmul(w, batch)));
  tg_backward(loss);
  EXPECT_VALUES(tg_grad(w), 0, 0);
  EXPECT_VALUES(tg_derivative(loss, w), 0, 0);
}

Test(gemm, wrong_shapes) {
  const tg_tensor x = tg_zeros(t, TG_F32, TG_DIMS(4, 3), NULL), w = tg_zeros(t, TG_F32, TG_DIMS(3, 5), NULL);
  EXPECT_ERROR(tg_matmul(x, tg_sum(x)), TG_ERROR_SHAPE, "rank 0");
  EXPECT_ERROR(tg_matmul(tg_broadcast_to(x, TG_DIMS(2, 4, 3)), tg_broadcast_to(w, TG_DIMS(3, 3, 5))), TG_ERROR_SHAPE,
               "broadcast");
  EXPECT_ERROR(tg_linear(x, w, TG_NONE), TG_ERROR_SHAPE, "transpose the weight?");
  EXPECT_ERROR(tg_linear(x, x, VECTOR(TG_F32, 1, 2, 3)), TG_ERROR_SHAPE, "bias of [4], not [3]");
}

// x ends where a page that cannot be read begins.
Test(gemm, a_thin_last_tile_reads_nothing_past_its_matrix) {
  enum { ROWS = 513, IN = 513, OUT = 512 };
  const size_t page = (size_t)sysconf(_SC_PAGESIZE), bytes = (sizeof(float) * ROWS * IN / page + 1) * page;
  char *memory = aligned_alloc(page, bytes + page);
  cr_assert(memory && mprotect(memory + bytes, page, PROT_NONE) == 0);
  float *x = (float *)(memory + bytes) - ROWS * IN;
  for (int i = 0; i < ROWS * IN; i++) x[i] = 2;
  const tg_tensor weight = tg_full(t, TG_F32, TG_DIMS(OUT, IN), 3);
  EXPECT_SAME(tg_linear(tg_borrow(t, TG_F32, TG_DIMS(ROWS, IN), x), weight, TG_NONE),
              tg_full(t, TG_F32, TG_DIMS(ROWS, OUT), 6 * IN), 0);
  mprotect(memory + bytes, page, PROT_READ | PROT_WRITE);
  free(memory);
}
