// Parsing JSON in a way that survives running out of memory.
#pragma once

#include <jansson.h>

#include "train/io/reader.h"

// The value of a file's JSON header, in which the last of two equal keys counts. C strings cannot hold NUL, so that
// becomes U+FFFD, in `text` too. Null, with the tape failed, on error.
json_t *tgi_parse_json(const reader *in, char *text, size_t length);
