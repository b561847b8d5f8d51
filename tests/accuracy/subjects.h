// The operations whose accuracy is measured, each with its value as a formula in MPFR.
#pragma once

#include "tapegrad.h"
#include "tests/accuracy/exact.h"

typedef struct {
  const char *name;  // in the registry

  // One of these runs it. An operation that takes a plain number is a unary one, with that number fixed.
  tg_tensor (*unary)(tg_tensor x);
  tg_tensor (*binary)(tg_tensor a, tg_tensor b);

  exact_function exact;
  bool (*has_no_slope)(const double *x);  // at a joint; null if there is none
  bool conditioned;                       // its error may add the change that 2 ULP in an input would make
} subject;

int subject_count(void);
const subject *subject_at(int index);
// Null if there is none.
const subject *find_subject(const char *name);
