// Replacing a file all at once: write a temporary one beside it, sync that, rename it and sync the folder.
#pragma once

#include <limits.h>

#include "engine/call.h"

typedef struct {
  tg_tape *tape;
  const char *path;
  int descriptor;  // of the temporary file, or -1
  char target[PATH_MAX], temporary[PATH_MAX];
} writer;

typedef struct {
  char text[128];
} errno_text;
errno_text tgi_errno_text(void);

// These fail the tape on error, and write nothing more once it has failed.
void tgi_begin_file(writer *out, tg_tape *tape, const char *path);
void tgi_write_bytes(writer *out, const void *data, size_t bytes);
// Must follow tgi_begin_file. On a tape that has failed, it removes the temporary file and leaves the old one.
// Of several, none replaces its old one until all are written.
void tgi_finish_files(writer *files, int count);
static inline void tgi_finish_file(writer *out) { tgi_finish_files(out, 1); }

// Runs `save` as if the tape had no error, and returns the status that it ends with. An earlier error stays the tape's.
tg_status tgi_save_despite_error(tg_tape *tape, void (*save)(tg_tape *tape, const void *what, const char *path),
                                 const void *what, const char *path);
