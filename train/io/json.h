// Parsing JSON in a way that survives running out of memory.
#pragma once

#include <jansson.h>

#include "train/io/reader.h"

// The value of a file's JSON header, in which no object has a key twice. Null, with the tape failed, on error.
json_t *tgi_parse_json(const reader *in, const char *text, size_t length);
