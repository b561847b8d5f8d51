// What a kernel must do whatever its formula: give the same result for the same call, and add where it says that it
// does.
#pragma once

#include "grad/check/harness.h"

// Reports what it finds, and sets `is_erratic` for each input whose gradient cannot be repeated. False if the output
// cannot, so that there is nothing to take differences of.
bool tgi_check_conduct(harness *h, bool *is_erratic);

// Reports an output that is not the reference's. False if there is one.
bool tgi_check_reference(const harness *h, const subject *s);
