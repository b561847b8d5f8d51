// Looks for faults in a subject: element by element if it is small, and otherwise along random directions.
#pragma once

#include "grad/check/subject.h"

// Checks one input at the subject's own order.
void tgi_check_input(const subject *s, int input);
// Checks every input, at every order up to the one asked for.
void tgi_check_subject(const subject *s);
