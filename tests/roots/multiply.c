// Multiplies 1,024 x 1,024 matrices in both types, with a[i][k] = i and b[k][j] = j % 16, so that c[i][j] is exactly
// 1024 i (j % 16).
#include <tapegrad.h>

enum { N = 1024 };

int main(void) {
  static double a[N * N], b[N * N];
  for (int row = 0; row < N; row++) {
    for (int column = 0; column < N; column++) a[row * N + column] = row, b[row * N + column] = column % 16;
  }
  tg_tape *tape = tg_tape_new();
  const tg_tensor left = tg_borrow(tape, TG_F64, TG_DIMS(N, N), a), right = tg_borrow(tape, TG_F64, TG_DIMS(N, N), b);
  const tg_dtype types[] = {TG_F32, TG_F64};
  int correct = 0;
  for (int type = 0; type < 2; type++) {
    const double *c = tg_data_f64(tg_cast(tg_matmul(tg_cast(left, types[type]), tg_cast(right, types[type])), TG_F64));
    for (int i = 0; c && i < N * N; i++) correct += c[i] == N * a[i] * b[i];
  }
  tg_tape_free(tape);
  printf("%d of %d elements are right\n", correct, 2 * N * N);
  return correct != 2 * N * N;
}
