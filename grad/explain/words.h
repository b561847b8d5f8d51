// The pieces of text that an explanation is made of.
#pragma once

#include "engine/operation.h"

// Owns strings until tgi_free_words. When memory runs out, the tape fails and every function here returns "".
typedef struct {
  tg_tape *tape;
  struct phrase *newest;
} words;
void tgi_free_words(words *w);

const char *tgi_say(words *w, const char *format, ...) __attribute__((format(printf, 2, 3)));
// One text above another. Either may be null, and so is the result if both are.
const char *tgi_say_lines(words *w, const char *first, const char *second);

// Six significant digits, with one spelling for zero and one for NaN.
const char *tgi_say_number(words *w, double value);
// A shape that cannot be taken for a value: "one number", "a vector of 3", "a 4×2 matrix".
const char *tgi_say_shape(words *w, const tg_dims *shape);
// Up to six elements in full, as "[1, 2, 3]", and more as "64×10 f32 matrix: mean 0.5, from -1 to 2".
const char *tgi_say_tensor(words *w, const void *data, tg_dtype dtype, const tg_dims *shape);
// A user's text, cut to fit on a line, with its control characters spelled out.
const char *tgi_say_label(words *w, const char *text);

enum { MOST_ELEMENTS_IN_FULL = 6 };
