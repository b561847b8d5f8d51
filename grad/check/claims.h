// The ways in which a subject's gradient is computed.
#pragma once

#include "grad/check/subject.h"

// The first two run on the inputs widened to f64, where the least fault in a formula shows. The rest run as given.
typedef enum { WIDE_STORED, WIDE_RECORDED, STORED, ADDED, IN_PLACE, RECORDED, WAY_COUNT } claim_way;
static inline bool is_wide(claim_way how) { return how < STORED; }
static inline bool is_recorded(claim_way how) { return how == WIDE_RECORDED || how == RECORDED; }

bool tgi_has_way(const subject *s, claim_way how);

// The gradient of sum(result * upstream) for some inputs, computed in one way. With `shaken`, the inputs are first
// moved by a few roundings. For ADDED, `claim` holds the stored gradient on entry. False, with the tape failed, on an
// error.
bool tgi_claim(const subject *s, claim_way how, input_range range, const double *upstream, bool shaken, double *claim);
