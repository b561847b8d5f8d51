// NPY: a magic string, a version, the length of a header, the header as a Python dictionary, and the elements.
#include <inttypes.h>
#include <string.h>

#include "engine/dtype.h"
#include "engine/shape.h"
#include "engine/support/writer.h"
#include "tapegrad/files.h"
#include "tapegrad/shapes.h"
#include "train/io/stored_array.h"

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof MAGIC - 1, LARGEST_HEADER = 10000, HEADER_ALIGNMENT = 64 };  // the last two as in NumPy

// ---- The header: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } ----

typedef struct {
  char type[32];
  bool fortran_order;
  tg_dims shape;
} npy_header;

// Moves past white space, and past `word` if that comes next.
static bool take(const char **at, const char *word) {
  *at += strspn(*at, " \t\r\n");
  if (strncmp(*at, word, strlen(word)) != 0) return false;
  *at += strlen(word);
  return true;
}

static bool take_string(const char **at, char *text, size_t room) {
  if (!take(at, "'") && !take(at, "\"")) return false;
  const char *end = strchr(*at, (*at)[-1]);
  if (!end) return false;
  snprintf(text, room, "%.*s", (int)(end - *at), *at);
  *at = end + 1;
  return true;
}

static bool take_shape(const reader *in, const char **at, tg_dims *shape) {
  if (!take(at, "(")) return false;
  while (!take(at, ")")) {
    if (shape->count == TG_MAX_RANK) return tgi_refuse_file(in, "it has more than %d axes", TG_MAX_RANK);
    const size_t digits = strspn(*at, "0123456789");
    if (digits == 0 || digits > 18) return false;
    int64_t *size = &shape->at[shape->count++];
    for (size_t i = 0; i < digits; i++) *size = 10 * *size + (*(*at)++ - '0');
    take(at, "L");  // Python 2's long integers
    if (!take(at, ",")) return take(at, ")");
  }
  return true;
}

static bool parse_header(const reader *in, const char *at, npy_header *header) {
  enum { TYPE = 1, ORDER = 2, SHAPE = 4 };
  unsigned seen = 0;
  if (!take(&at, "{")) return false;
  for (int i = 0; i < 3; i++) {
    char key[32];
    if (!take_string(&at, key, sizeof key) || !take(&at, ":")) return false;
    if (strcmp(key, "descr") == 0) {
      if (take(&at, "[")) return tgi_refuse_file(in, "it holds records with named fields; save one plain array");
      if (take_string(&at, header->type, sizeof header->type)) seen |= TYPE;
    } else if (strcmp(key, "fortran_order") == 0) {
      header->fortran_order = take(&at, "True");
      if (header->fortran_order || take(&at, "False")) seen |= ORDER;
    } else if (strcmp(key, "shape") == 0 && take_shape(in, &at, &header->shape)) {
      seen |= SHAPE;
    }
    take(&at, ",");
  }
  return seen == (TYPE | ORDER | SHAPE) && take(&at, "}") && take(&at, "") && !*at;
}

static bool read_header(reader *in, npy_header *header) {
  unsigned char start[MAGIC_BYTES + 2] = {0};
  const size_t there = tgi_read_some(in, start, MAGIC_BYTES);
  if (memcmp(start, MAGIC, there) != 0) {
    return tgi_check_kind(in, "an NPY file") &&
           tgi_refuse_file(in, "not an NPY file: it does not start with \\x93NUMPY");
  }
  if (!tgi_read_exactly(in, start + MAGIC_BYTES, 2, "the version")) return false;
  const int major = start[MAGIC_BYTES], minor = start[MAGIC_BYTES + 1];
  if (major < 1 || major > 3 || minor) {
    return tgi_refuse_file(in, "it is NPY version %d.%d; 1.0, 2.0 and 3.0 can be read", major, minor);
  }
  uint32_t length = 0;
  if (!tgi_read_exactly(in, &length, major == 1 ? 2 : 4, "the header's length")) return false;
  if (length > LARGEST_HEADER) {
    return tgi_refuse_file(in, "its header is %" PRIu32 " bytes long; the limit is %d", length, LARGEST_HEADER);
  }
  char text[LARGEST_HEADER + 1] = {0};
  if (!tgi_read_exactly(in, text, length, "the header")) return false;
  if (parse_header(in, text, header)) return true;
  return tgi_refuse_file(in, "its header is not a dictionary of descr, fortran_order and shape: %s", SHOWN(text));
}

// ---- Reading ----

// Each of NumPy's codes, and then the other names that it reads for that type on a 64-bit system.
static const char *const SPELLINGS[] = {
    " b1 ? bool bool_ ",
    " i1 b int8 byte ",
    " u1 B uint8 ubyte ",
    " i2 h int16 short ",
    " u2 H uint16 ushort ",
    " i4 i int32 intc ",
    " u4 I uint32 uintc ",
    " i8 l q n p int64 int int_ long longlong intp ",
    " u8 L Q N P uint64 uint ulong ulonglong uintp ",
    " f2 e float16 half ",
    " f4 f float32 single ",
    " f8 d float64 float double ",
};

static const stored_type *type_named(const reader *in, const char *name) {
  char word[40];
  snprintf(word, sizeof word, " %.32s ", name + (*name && strchr("<>|=", *name)));
  for (size_t i = 0; i < sizeof SPELLINGS / sizeof *SPELLINGS && !strchr(name, ' '); i++) {
    for (const stored_type *type = tgi_stored_types; type < tgi_stored_types + STORED_TYPES; type++) {
      if (type->numpy && strncmp(type->numpy, SPELLINGS[i] + 1, 2) == 0 && strstr(SPELLINGS[i], word)) return type;
    }
  }
  tgi_refuse_file(in, "its elements are '%s', not bools, integers or real floats of up to 64 bits; convert with astype",
                  SHOWN(name));
  return NULL;
}

static const node *parse_npy(reader *in) {
  npy_header header = {0};
  const stored_type *type = read_header(in, &header) ? type_named(in, header.type) : NULL;
  if (!type) return NULL;
  const bool big_endian = header.type[0] == '>';
  const int rank = header.shape.count;
  if (!header.fortran_order || rank < 2) return tgi_read_array(in, type, big_endian, &header.shape);

  // Fortran order is C order with the axes reversed.
  tg_dims axes = {.count = rank}, reversed = {.count = rank};
  for (int i = 0; i < rank; i++) {
    axes.at[i] = rank - 1 - i;
    reversed.at[i] = header.shape.at[rank - 1 - i];
  }
  const node *stored = tgi_read_array(in, type, big_endian, &reversed);
  return stored ? node_of(in->tape, tg_permute(handle_of(in->tape, stored), axes)) : NULL;
}

tg_tensor tg_read_npy(tg_tape *tape, const char *path) {
  ENTER_UNTRACED(tape);
  return tgi_read_array_file(tape, path, parse_npy);
}

// ---- Writing ----

static void write_header(writer *out, const stored_type *type, const tg_dims *shape) {
  const dims_text sizes = tgi_dims_text(shape);  // in square brackets
  char text[sizeof sizes + 128 + HEADER_ALIGNMENT];
  int length = snprintf(text, sizeof text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (%.*s%s), }",
                        type->bytes == 1 ? '|' : '<', type->numpy, (int)strlen(sizes.text) - 2, sizes.text + 1,
                        shape->count == 1 ? "," : "");
  while ((MAGIC_BYTES + 4 + length + 1) % HEADER_ALIGNMENT) text[length++] = ' ';
  text[length++] = '\n';
  const unsigned char version_and_length[] = {1, 0, length & 0xFF, length >> 8};
  tgi_write_bytes(out, MAGIC, MAGIC_BYTES);
  tgi_write_bytes(out, version_and_length, sizeof version_and_length);
  tgi_write_bytes(out, text, (size_t)length);
}

static void write_as_f32(writer *out, const node *x) {
  enum { PART = 4096 };
  float part[PART];
  for (int64_t done = 0; done < numel_of(x); done += PART) {
    const int64_t count = smaller(PART, numel_of(x) - done);
    tgi_convert(part, TG_F32, element_at(data_of(x), x->dtype, done), x->dtype, count);
    tgi_write_bytes(out, part, (size_t)count * sizeof *part);
  }
}

static void write_npy(tg_tape *tape, const void *tensor, const char *path) {
  const node *x = node_of(tape, *(const tg_tensor *)tensor);
  if (!x) return;
  writer out;
  tgi_begin_file(&out, tape, path);
  if (x->dtype == TG_BF16) {
    write_header(&out, &tgi_stored_types[TG_F32], shape_of(x));
    write_as_f32(&out, x);
  } else {
    write_header(&out, &tgi_stored_types[x->dtype], shape_of(x));
    tgi_write_bytes(&out, data_of(x), (size_t)numel_of(x) * size_of(x->dtype));
  }
  tgi_finish_file(&out);
}

tg_status tg_write_npy(tg_tensor x, const char *path) {
  ENTER_UNTRACED(x.tape);
  return tgi_save_despite_error(x.tape, write_npy, &x, path);
}
