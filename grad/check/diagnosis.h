// Fails a check, and says in words what kind of fault it found.
#pragma once

#include "grad/check/judge.h"

// Element k is confirmed to be wrong. Others are examined, to find the pattern and the worst of them.
void tgi_report_element(trial *t, int64_t k, comparison fault);
// The input is confirmed to be wrong along a direction, though no element can be resolved. k is its largest.
void tgi_report_whole(trial *t, int64_t k, comparison fault);
