// The two ends of a story: what its tape computes, and which derivatives its sweep has found.
#pragma once

#include "engine/sweep.h"
#include "grad/explain/outline.h"

// For each of these, `of` is as for tgi_tell_story.
void tgi_introduce(const outline *o, const study *of);
// `finished` is null if y is a constant.
void tgi_conclude(const outline *o, const study *of, const sweep *finished);

// Adds each variable's own derivatives, up to the study's order.
void tgi_add_own_derivatives(story *s, const study *of);
