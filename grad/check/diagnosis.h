// Fails a trial, and says in words what kind of fault it found.
#pragma once

#include "grad/check/judge.h"

// Element k is confirmed to be wrong. Others are examined, to find the pattern and the worst of them.
void tgi_report_element(trial *t, int64_t k, comparison fault);
// The elements that t->steps moves are confirmed to be wrong together, though none can be resolved. k is their largest.
void tgi_report_group(trial *t, int64_t k, comparison fault);
