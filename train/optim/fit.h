// What tg_lbfgs and tg_least_squares share: a user's function of some parameters, seen as one vector of doubles.
#pragma once

#include "engine/variable.h"
#include "tapegrad/optimizers.h"

// Declared AT_EXIT(tgi_close_fit), so that an error or an exception gives the parameters their first values back.
typedef struct {
  tg_tape *tape;
  tg_tensor (*function)(void *context);
  void *context;
  int max_iterations;
  double gradient_tolerance;

  random_stream random;  // which every call of the function draws from
  variable **chosen;     // frozen ones included
  node **params;         // the rest
  int chosen_count, count;
  int64_t length;  // of a vector
  double *first;
  const double *outcome;  // the vector to end at, once that is known
  void *work;
  size_t work_bytes;

  int64_t iterations, evaluations;
} fit;

// Checks the first fields, which the caller has set, and fills in the rest. False on error.
bool tgi_open_fit(fit *f, const tg_tensor *params, int count);
// The fit's one block of memory: `count` doubles, of which any number may be asked. Null on error.
double *tgi_fit_memory(fit *f, double count);
void tgi_close_fit(fit *f);

// Gives the parameters the values x, and calls the function. Its nodes stay on the tape. Null on error, which includes
// a result that is no float or is constant; `what` is its name for that message.
const node *tgi_evaluate_fit(fit *f, const double *x, const char *what);

// Whether the fit is over, at a point with this gradient; and if it is, why.
static inline bool is_fit_over(const fit *f, double largest_gradient) {
  return failed(f->tape) || largest_gradient <= f->gradient_tolerance || f->iterations >= f->max_iterations;
}
tg_lbfgs_stop tgi_why_fit_stopped(const fit *f, double largest_gradient);
