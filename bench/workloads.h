// The benchmark workloads. peers/models.py and peers/scalar_adolc.cpp have the same ones, from the same numbers.
#pragma once

#include "bench/model.h"

// Either a model to train, or a sum over neighbouring f64 scalars to differentiate.
typedef struct {
  const char *name;
  tg_tensor (*loss)(model *self);
  enum { ADAM, SGD } optimizer;  // Adam with its defaults, or SGD at a rate of 0.01
  tg_tensor (*term)(tg_tensor x, tg_tensor next);
} workload;

// Ends with one that has no name.
extern const workload WORKLOADS[];
