// Reading a file from start to end, through gzip if it is compressed.
// A function that returns false has failed the tape, and does nothing on a tape that has failed.
#pragma once

#include <zlib.h>

#include "engine/call.h"

typedef struct {
  tg_tape *tape;
  const char *path;
  int descriptor;
  int64_t size;      // of the file on disk
  int64_t position;  // in it; the reader of a plain file may move this

  unsigned char *compressed;  // a buffer, or null for a plain file
  z_stream zip;
  bool between_members;  // a gzip file is one or more members, each with its checksum
} reader;

// Whatever it returns, the reader must be closed.
bool tgi_open_reader(reader *in, tg_tape *tape, const char *path, bool may_be_gzip);
void tgi_close_reader(reader *in);

// Makes "<path>: <message>" the tape's TG_ERROR_FILE, unless it has an error. Returns false.
bool tgi_refuse_file(const reader *in, const char *format, ...) __attribute__((format(printf, 2, 3), cold));

// Refuses a file that is plainly of another kind, such as an .npz archive, and says which. `wanted` is "an NPY file".
bool tgi_check_kind(const reader *in, const char *wanted);

// Returns how many bytes it read: fewer than asked only at the end of the file, or on an error.
size_t tgi_read_some(reader *in, void *to, size_t bytes);
// `what` names the part of the file, for the message if it is cut short.
bool tgi_read_exactly(reader *in, void *to, size_t bytes, const char *what);
// To be called before allocating: whether the rest of the file is long enough to hold what it declares.
bool tgi_check_room(const reader *in, uint64_t bytes, const char *what);
// Whether nothing is left. This also verifies the checksum of a gzip file.
bool tgi_check_end(reader *in);

// What a public reader returns. If the tape has failed, this frees the nodes made since it had `before` of them.
tg_tensor tgi_result_of_reading(tg_tape *tape, const node *result, uint32_t before);

// For messages: a text from a file, cut short and with its control characters replaced.
typedef struct {
  char text[128];
} shown_text;
shown_text tgi_shown_text(const char *text);
#define SHOWN(string) (tgi_shown_text(string).text)

// For messages: what errno means.
