// How much noisier than its type a subject is: it may round to a narrower one, sum many terms, or iterate to a
// tolerance.
//
// The subject runs at evenly spaced points on a line. Sixth differences of its results cancel what is smooth, and leave
// noise and kinks. As the points close up, a kink fades with their spacing, and noise stays.
#pragma once

#include "grad/check/subject.h"

// Sets s->noise from what shows close to the base point.
void tgi_measure_noise(subject *s);

// An iteration is smooth for as long as it takes the same number of rounds, though its slope is not the solution's.
// This looks far along some inputs for the small jump where that number changes. True if it finds one no larger than
// `most`, relatively, and has raised s->noise to it.
bool tgi_find_jump(subject *s, input_range range, double most);
