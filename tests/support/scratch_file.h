// Files for a test to read and write, in a folder of its own under Bazel's temporary one.
#pragma once

#include <stddef.h>

typedef struct {
  unsigned char *at;  // malloc'd, with a zero after the last byte
  size_t count;
} file_bytes;

// The folder, and the path of `name` in it. A path stays valid for the next seven calls.
const char *scratch_folder(void);
const char *scratch_path(const char *name);

// Each writes a scratch file and returns its path.
const char *scratch_file(const char *name, const void *bytes, size_t count);
const char *scratch_gzip(const char *name, const void *bytes, size_t count);
// A string literal as bytes and their count; it may hold zeros.
#define BYTES(literal) literal, sizeof(literal) - 1

file_bytes bytes_of_file(const char *path);
