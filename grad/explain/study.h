// A user's function, to be run at one point after another together with its derivatives.
#pragma once

#include "grad/explain/words.h"
#include "tapegrad/explain.h"

enum { MOST_ORDER = 6 };

typedef struct {
  tg_tape *tape;
  tg_function f;
  const tg_tensor *given;
  int count;
  const void *captured;
  tg_view view;

  // From the latest run, until the caller cuts the tape back.
  tg_tensor *inputs;
  tg_tensor orders[MOST_ORDER + 1];  // f, then its derivatives
} study;

static inline bool has_slider_range(const tg_view *view) { return view->from != 0 || view->to != 0; }

// Checks the fields above `inputs`. False, with the tape failed, if one is bad. Either way the caller closes it.
bool tgi_open_study(study *s);
void tgi_close_study(study *s);

// Records f and its derivatives up to `order`, with the view's input at *x, or as given if x is null.
bool tgi_run_study(study *s, const double *x, int order);
// A derivative of the sum of y's elements.
tg_tensor tgi_next_derivative(tg_tensor y, tg_tensor x);
double tgi_sum_of_elements(const node *n);

const char *tgi_say_input(words *w, const study *s, int input);
// "x = 1, y = 2", without input `except`. Null if that leaves none.
const char *tgi_say_point(words *w, const study *s, int except);
// After a run: f, differentiated `times` by input `first` and then, unless it is -1, once by `last`: "∂³f/∂y∂x²".
// A Σ in front says that the earlier derivatives were summed over that input's elements.
const char *tgi_say_derivative(words *w, const study *s, int first, int times, int last);
