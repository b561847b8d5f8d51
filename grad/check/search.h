// Looks for faults in a subject, and works on until any that matters would have been found.
#pragma once

#include "grad/check/subject.h"

// Sees what was found of some inputs before it goes into the report, and may change it.
typedef struct {
  void (*review)(const subject *s, input_range range, tg_check_report *found, const void *context);
  const void *context;
} reviewer;

// Checks every input, at every order up to the one asked for. The reviewer may be null.
void tgi_check_subject(subject *s, const reviewer *by);
