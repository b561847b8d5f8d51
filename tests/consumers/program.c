// What a user's program does, in C11 that is also C++17: the log10 gradient, a check, a step and a file.
#include <math.h>
#include <string.h>
#include <tapegrad.h>

// Internal names stay inside the installed libraries, so this does not clash with the one there.
#ifdef INSTALLED
int tgi_fail(void) { return 0; }
#endif

int main(void) {
  tg_tape *tape = tg_tape_new();
  const tg_tensor x = tg_param("x", tg_full(tape, TG_F64, TG_DIMS(1, 3), 2));
  const tg_tensor y =
      tg_sum_over(tg_log10(tg_linear(x, x, TG_NONE)), TG_NO_DIMS, false);  // log10 of the sum of squares
  tg_check_options options;
  memset(&options, 0, sizeof options);
  const tg_verdict verdict = tg_check_tape(y, options).verdict;
  tg_backward(y);
  const double *slopes = tg_data_f64(tg_grad(x));
  const bool right = slopes && fabs(slopes[2] - 4 / (12 * 2.302585092994046)) < 1e-15;
  tg_optimizer *optimizer = tg_adamw(tape, tg_adamw_defaults());
  tg_step(optimizer);
  const bool saved = tg_save(tape, "model.safetensors") == TG_OK && remove("model.safetensors") == 0;
  tg_optimizer_free(optimizer);
  tg_tape_free(tape);
  return !(right && saved && verdict == TG_CHECK_PASSED && strcmp(tg_version(), TG_VERSION) == 0);
}
