#include "train/io/stored_array.h"

#include <string.h>

#include "engine/operation.h"

const stored_type tgi_stored_types[STORED_TYPES] = {
    {"BOOL", "b1", 0, 1, false, TG_BOOL},  {"U8", "u1", 0x08, 1, true, TG_U8},    {"I8", "i1", 0x09, 1, false, TG_I8},
    {"I32", "i4", 0x0C, 4, false, TG_I32}, {"I64", "i8", 0, 8, false, TG_I64},    {"F16", "f2", 0, 2, false, TG_F16},
    {"BF16", NULL, 0, 2, false, TG_BF16},  {"F32", "f4", 0x0D, 4, false, TG_F32}, {"F64", "f8", 0x0E, 8, false, TG_F64},
    {"I16", "i2", 0x0B, 2, false, TG_I32}, {"U16", "u2", 0, 2, true, TG_I32},     {"U32", "u4", 0, 4, true, TG_I64},
    {"U64", "u8", 0, 8, true, TG_I64},
};

bool tgi_count_stored(const reader *in, const tg_dims *shape, int64_t *count) {
  int64_t product = 1;
  for (int i = 0; i < shape->count; i++) {
    if (shape->at[i] < 0) return tgi_refuse_file(in, "it declares a negative size, in shape %s", SHAPE_TEXT(shape));
    if (__builtin_mul_overflow(product, larger(shape->at[i], 1), &product) || product > MAX_ELEMENTS) {
      return tgi_refuse_file(in, "it declares shape %s; a tensor has at most 2^56 elements", SHAPE_TEXT(shape));
    }
  }
  *count = tgi_span(shape, 0, shape->count);
  return true;
}

static void reverse_each(unsigned char *bytes, size_t size, int64_t count) {
  for (int64_t i = 0; i < count; i++, bytes += size) {
    for (size_t low = 0, high = size - 1; low < high; low++, high--) {
      const unsigned char kept = bytes[low];
      bytes[low] = bytes[high];
      bytes[high] = kept;
    }
  }
}

// Doubles the width of each integer in place, so from the last to the first.
static void widen_each(unsigned char *bytes, const stored_type *type, int64_t count) {
  const size_t size = type->bytes;
  for (int64_t i = count - 1; i >= 0; i--) {
    unsigned char *wide = memmove(bytes + 2 * size * i, bytes + size * i, size);
    memset(wide + size, !type->is_unsigned && wide[size - 1] >> 7 ? 0xFF : 0, size);
  }
}

bool tgi_read_elements(reader *in, const stored_type *type, bool big_endian, void *to, int64_t count) {
  unsigned char *bytes = to;
  if (!tgi_read_exactly(in, to, (size_t)count * type->bytes, "the data")) return false;
  if (big_endian && type->bytes > 1) reverse_each(bytes, type->bytes, count);
  if (type->bytes < size_of(type->dtype)) widen_each(bytes, type, count);
  for (int64_t i = 0; type->dtype == TG_BOOL && i < count; i++) bytes[i] = bytes[i] != 0;
  for (int64_t i = 0; type->is_unsigned && type->bytes == 8 && i < count; i++) {
    if (((const int64_t *)to)[i] < 0) return tgi_refuse_file(in, "a u64 element is 2^63 or more, too large for i64");
  }
  return true;
}

node *tgi_read_array(reader *in, const stored_type *type, bool big_endian, const tg_dims *shape) {
  int64_t count = 0;
  if (!tgi_count_stored(in, shape, &count) || !tgi_check_room(in, (uint64_t)count * type->bytes, "the data")) {
    return NULL;
  }
  node *array = tgi_new_constant(in->tape, type->dtype, shape);
  return array && tgi_read_elements(in, type, big_endian, data_of(array), count) ? array : NULL;
}

tg_tensor tgi_read_array_file(tg_tape *tape, const char *path, const node *(*parse)(reader *in)) {
  if (failed(tape)) return invalid(tape);
  const uint32_t before = tape->count;
  reader in;
  const node *array = tgi_open_reader(&in, tape, path, true) ? parse(&in) : NULL;
  if (array) tgi_check_end(&in);
  tgi_close_reader(&in);
  return tgi_result_of_reading(tape, array, before);
}
