// The slope of log10(x) at x = 2, which is 1 / (2 ln 10).
#include <tapegrad.h>

int main(void) {
  tg_tape *tape = tg_tape_new();
  tg_tensor x = tg_scalar_variable(tape, 2);
  tg_backward(tg_log10(x));
  printf("slope: %.6f\n", tg_item(tg_grad(x)));
  tg_tape_free(tape);
}
