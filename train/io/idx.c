// IDX: two zero bytes, the element type, the rank, a u32 for each size, and the elements. All are big-endian.
#include "tapegrad/files.h"
#include "train/io/stored_array.h"

static const stored_type *read_header(reader *in, tg_dims *shape) {
  unsigned char magic[4];
  if (!tgi_read_exactly(in, magic, sizeof magic, "the IDX header")) return NULL;
  const stored_type *type = NULL;
  for (int i = 0; i < STORED_TYPES; i++) {
    if (magic[2] && tgi_stored_types[i].idx == magic[2]) type = &tgi_stored_types[i];
  }
  if (magic[0] || magic[1] || !type) {
    tgi_check_kind(in, "an IDX file");
    tgi_refuse_file(in, "not an IDX file: it starts with the bytes %02x %02x %02x, not 00 00 and an element type",
                    magic[0], magic[1], magic[2]);
    return NULL;
  }
  if (magic[3] > TG_MAX_RANK) {
    tgi_refuse_file(in, "it declares %d axes; a tensor has at most %d", magic[3], TG_MAX_RANK);
    return NULL;
  }
  uint32_t sizes[TG_MAX_RANK];
  if (!tgi_read_exactly(in, sizes, magic[3] * sizeof *sizes, "the shape")) return NULL;
  for (shape->count = 0; shape->count < magic[3]; shape->count++) {
    shape->at[shape->count] = __builtin_bswap32(sizes[shape->count]);
  }
  return type;
}

static const node *parse_idx(reader *in) {
  tg_dims shape = {0};
  const stored_type *type = read_header(in, &shape);
  return type ? tgi_read_array(in, type, true, &shape) : NULL;
}

tg_tensor tg_read_idx(tg_tape *tape, const char *path) {
  ENTER_UNTRACED(tape);
  return tgi_read_array_file(tape, path, parse_idx);
}
