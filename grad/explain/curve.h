// A function or a derivative as a line to draw: with gaps at its jumps, and a scale that its poles do not set.
#pragma once

#include "grad/explain/study.h"

typedef struct {
  double *x, *y;  // y is not finite at a gap
  int64_t count;
  double low, high;  // the values worth showing; both 0 if none is finite
} curve;

// at[k] is derivative k over the study's range. Only those from `first` to `last` are filled.
typedef struct {
  tg_tape *tape;
  curve at[MOST_ORDER + 1];
} curves;

// False if the tape fails. Either way the caller frees them.
bool tgi_trace_curves(study *s, int first, int last, curves *c);
void tgi_free_curves(curves *c);
