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
  return node_of(t, tg_cast(tg_uniform(t, TG_I8, TG_DIMS(count), -3, 4), dtype));
}

static matrix laid_out(const node *x, int64_t rows, int64_t columns, int layout) {
  const matrix choices[] = {{x->data, columns + 1, 1}, {x->data, 1, rows + 1}, {x->data, 2 * columns, 2}};
  return choices[layout];
}

static void check_product(tg_dtype dtype, int64_t m, int64_t n, int64_t k, int variant) {
  const tg_mark mark = tg_tape_mark(t);
  const int64_t c_stride = n + variant % 5 / 3;
  const node *c = whole_numbers(dtype, m * c_stride), *before = node_of(t, tg_variable_from(handle_of(t, c)));
  const product p = {m,
                     n,
                     k,
                     laid_out(whole_numbers(dtype, 2 * (m + 1) * (k + 1)), m, k, variant % 3),
                     laid_out(whole_numbers(dtype, 2 * (k + 1) * (n + 1)), k, n, variant / 3 % 3),
                     c->data,
                     c_stride,
                     variant / 9 % 2 ? whole_numbers(dtype, n)->data : NULL,
                     variant / 18 % 2};
  tgi_multiply(t, dtype, &p);
  int wrong = 0;
  for (int64_t at = 0; at<c->numel; at += c->numel> 3000 ? 97 : 1) {
    const int64_t i = at / c_stride, j = at % c_stride;
    double sum = j == n || p.add ? tgi_read(before->data, dtype, at) : 0;
    if (j < n && p.bias) sum += tgi_read(p.bias, dtype, j);
    for (int64_t l = 0; j < n && l < k; l++) {
      sum += tgi_read(p.a.data, dtype, i * p.a.row_stride + l * p.a.column_stride) *
             tgi_read(p.b.data, dtype, l * p.b.row_stride + j * p.b.column_stride);
    }
    wrong += tgi_read(c->data, dtype, at) != sum;
  }
  cr_expect_eq(wrong, 0, "%d x %d x %d, variant %d, %s, %s", (int)m, (int)n, (int)k, variant, tg_dtype_name(dtype),
               tg_tape_instruction_set(t));
  tg_tape_rewind(t, mark);
}

Test(gemm, every_edge_and_layout) {
  static const int SIZES[] = {0, 1, 1, 2, 3, 5, 6, 7, 8, 9, 14, 16, 17, 24, 33, 70, 301};
  FOR_EACH_ISA {
    for (int trial = 0; trial < 720; trial++) {
      const int64_t *pick = tg_data_i64(tg_uniform(t, TG_I64, TG_DIMS(3), 0, (double)sizeof SIZES / sizeof *SIZES));
      check_product(trial / 36 % 2 ? TG_F32 : TG_F64, SIZES[pick[0]], SIZES[pick[1]], SIZES[pick[2]], trial);
    }
  }
}

Test(gemm, large_and_long) {
  check_product(TG_F32, 530, 513, 517, 3 + 9);
  check_product(TG_F64, 513, 515, 512, 1 + 18);
  check_product(TG_F32, 1, 1, 5000, 3);
}

Test(gemm, transposition) {
  FOR_EACH_ISA {
    for (int64_t rows = 1; rows < 80; rows += 13) {
      for (tg_dtype dtype = TG_F32; dtype <= TG_F64; dtype++) {
        const int64_t columns = 85 - rows;
        const node *from = whole_numbers(dtype, rows * columns), *to = whole_numbers(dtype, rows * columns);
        tgi_transpose(t, dtype, to->data, rows, from->data, columns, rows, columns);
        int wrong = 0;
        for (int64_t i = 0; i < to->numel; i++)
          wrong += tgi_read(to->data, dtype, i) != tgi_read(from->data, dtype, i % rows * columns + i / rows);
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

// The sanitizers do not see inside BLIS, so x ends where a page that cannot be read begins.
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
