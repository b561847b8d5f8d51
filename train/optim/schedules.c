#include <math.h>

#include "tapegrad/training.h"

double tg_warmup_schedule(int64_t step, int64_t steps) {
  if (step < 0 || steps < 0) return NAN;
  return step < steps ? (double)(step + 1) / (double)steps : 1;
}

// (1 + cos(pi step / steps)) / 2, as a squared sine of what is left, which keeps its digits near the end
double tg_cosine_schedule(int64_t step, int64_t steps, double last) {
  if (step < 0 || steps < 0 || last < 0) return NAN;
  const double root = step < steps ? sin(M_PI_2 * (double)(steps - step) / (double)steps) : 0;
  return last + (1 - last) * root * root;
}

double tg_step_schedule(int64_t step, int64_t period, double gamma) {
  if (step < 0 || period <= 0 || !(gamma >= 0)) return NAN;
  const int64_t periods = step / period;
  return pow(gamma, (double)periods);
}
