// Arrays as files hold them: of more types than a tensor has, and in either byte order.
#pragma once

#include "train/io/reader.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are written to little-endian files as they are");

typedef struct {
  const char *safetensors, *numpy;  // its names; null where the format lacks it
  unsigned char idx;                // likewise, 0
  unsigned char bytes;
  bool is_unsigned;
  tg_dtype dtype;  // what it is read as, which may be wider
} stored_type;

// The first nine are the tg_dtypes, in order.
enum { STORED_TYPES = 13 };
extern const stored_type tgi_stored_types[STORED_TYPES];

// Counts the elements of a shape that a file declares. False, with TG_ERROR_FILE, if a tensor cannot have it.
bool tgi_count_stored(const reader *in, const tg_dims *shape, int64_t *count);

// Reads `count` elements into an array of type->dtype.
bool tgi_read_elements(reader *in, const stored_type *type, bool big_endian, void *to, int64_t count);

// Reads an array into a new constant, having checked that the file is long enough. Null on error.
node *tgi_read_array(reader *in, const stored_type *type, bool big_endian, const tg_dims *shape);

// The whole of a function such as tg_read_idx. On error it leaves no tensor on the tape.
tg_tensor tgi_read_array_file(tg_tape *tape, const char *path, const node *(*parse)(reader *in));
