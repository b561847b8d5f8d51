// The benchmark workloads. peers/workloads.py has the same ones, from the same numbers.
#pragma once

#include "tapegrad.h"

// Widths and batches are multiplied by these, and then `odd` is added to most sizes.
typedef struct {
  double width;
  int batch, odd;
} scale;

enum { MAX_PARAMS = 32 };

typedef struct model model;
struct model {
  tg_tensor (*loss)(const model *self);
  bool adam;  // otherwise SGD at a rate of 0.01
  tg_tensor p[MAX_PARAMS], x, y;
  int param_count;
};

// False if there is no such model.
bool make_model(tg_tape *tape, const char *name, scale by, model *result);

// Records and differentiates the Rosenbrock function of `count` scalars, using x as room. Returns its value.
double rosenbrock(tg_tape *tape, tg_tensor *x, int count, double *gradient_sum);
