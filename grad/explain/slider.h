// The page for a range: the whole story at each position of its slider, so that the page itself computes nothing.
#pragma once

#include "grad/explain/story.h"

// Writes nothing if the tape fails.
void tgi_write_slider_page(study *of, FILE *out);
