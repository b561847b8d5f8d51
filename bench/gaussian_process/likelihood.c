// likelihood POINTS f32|f64
//
// Prints the least microseconds of processor time for a Gaussian process's negative log-likelihood and its gradient,
// then that value, and then its slopes in the logarithms of the kernel's length, its variance and the noise's variance.
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tapegrad.h"

enum { LENGTH, SIGNAL, NOISE, PARAMS, LEAST_STEPS = 5 };

static tg_tensor surprise(const tg_tensor *logs, tg_tensor squared_distances, tg_tensor y, tg_tensor identity) {
  const tg_tensor rate = tg_mul_scalar(tg_exp(tg_mul_scalar(logs[LENGTH], -2)), -0.5);
  const tg_tensor kernel = tg_mul(tg_exp(logs[SIGNAL]), tg_exp(tg_mul(squared_distances, rate)));
  const tg_tensor l = tg_cholesky(tg_add(kernel, tg_mul(tg_exp(logs[NOISE]), identity)));
  const tg_tensor white = tg_solve_triangular(l, y, false);
  return tg_add(tg_mul_scalar(tg_sum(tg_square(white)), 0.5), tg_sum(tg_log(tg_diagonal(l, 0, 0, 1))));
}

int main(int argc, char **argv) {
  if (argc != 3) return fputs("usage: likelihood POINTS f32|f64\n", stderr), 2;
  const int64_t n = strtol(argv[1], NULL, 10);
  const tg_dtype dtype = strcmp(argv[2], "f32") == 0 ? TG_F32 : TG_F64;
  tg_tape *tape = tg_tape_new();
  const tg_tensor x = tg_linspace(tape, dtype, 0, 5, n), y = tg_sin(tg_square(x)), identity = tg_eye(tape, dtype, n, n);
  const tg_tensor squared_distances = tg_square(tg_sub(tg_unsqueeze(x, 1), x));
  tg_tensor logs[PARAMS];
  for (int i = 0; i < PARAMS; i++) logs[i] = tg_variable_from(tg_full(tape, dtype, TG_NO_DIMS, i == NOISE ? -2 : 0));

  const tg_mark start = tg_tape_mark(tape);
  tg_tensor loss = TG_NONE;
  clock_t least = 0;
  for (int step = 0; step < LEAST_STEPS || clock() < CLOCKS_PER_SEC / 2; step++) {
    const clock_t before = clock();
    tg_tape_rewind(tape, start);
    tg_zero_grad(tape);
    tg_backward(loss = surprise(logs, squared_distances, y, identity));
    const clock_t taken = clock() - before;
    if (step == 0 || taken < least) least = taken;
  }
  printf("%.0f %.17g", 1e6 * (double)least / CLOCKS_PER_SEC, tg_item(loss));
  for (int i = 0; i < PARAMS; i++) printf(" %.17g", tg_item(tg_grad(logs[i])));
  putchar('\n');
  const tg_status status = tg_tape_status(tape);
  tg_tape_free(tape);
  return status != TG_OK;
}
