// Newton's method on Rosenbrock's function, with the gradient and the Hessian taken from the tape.
#include <math.h>
#include <tapegrad.h>

enum { MOST_STEPS = 50 };

// f(x, y) = (1 - x)^2 + 100 (y - x^2)^2, which is least at (1, 1), at the end of a long curved valley.
static tg_tensor rosenbrock(tg_tensor point) {
  const tg_tensor x = tg_select(point, 0, 0), y = tg_select(point, 0, 1);
  return tg_add(tg_square(tg_scalar_sub(1, x)), tg_mul_scalar(tg_square(tg_sub(y, tg_square(x))), 100));
}

int main(void) {
  tg_tape *tape = tg_tape_new();
  const tg_mark start = tg_tape_mark(tape);
  double at[2] = {-1.2, 1}, slope = INFINITY;
  printf("step %12s %12s %10s %10s\n", "x", "y", "f", "|gradient|");
  for (int step = 0; step < MOST_STEPS; step++) {
    tg_tape_rewind(tape, start);
    const tg_tensor point = tg_variable(tape, TG_F64, TG_DIMS(2), at), f = rosenbrock(point);
    const double *g = tg_data_f64(tg_derivative(f, point)), *h = tg_data_f64(tg_hessian(f, point));
    if (!g || !h) break;
    slope = hypot(g[0], g[1]);
    printf("%4d %12.8f %12.8f %10.2e %10.2e\n", step, at[0], at[1], tg_item(f), slope);
    if (slope < 1e-12) break;

    // Go to the bottom of the parabola that fits here: solve H d = g, and take d away.
    const double determinant = h[0] * h[3] - h[1] * h[2];
    at[0] -= (h[3] * g[0] - h[1] * g[1]) / determinant;
    at[1] -= (h[0] * g[1] - h[2] * g[0]) / determinant;
  }
  tg_tape_free(tape);
  if (!(slope < 1e-12)) return 1;
  printf("minimum at (%.10f, %.10f)\n", at[0], at[1]);
  return 0;
}
