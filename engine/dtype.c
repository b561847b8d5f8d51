#include "engine/dtype.h"

#include <math.h>
#include <string.h>

#include "engine/halves.h"
#include "engine/tape.h"

const char *tg_dtype_name(tg_dtype dtype) {
  static const char *const NAMES[] = {"bool", "u8", "i8", "i32", "i64", "f16", "bf16", "f32", "f64"};
  return is_dtype(dtype) ? NAMES[dtype] : "unknown";
}

size_t tg_dtype_size(tg_dtype dtype) { return is_dtype(dtype) ? size_of(dtype) : 0; }

bool tgi_check_dtype(tg_tape *tape, tg_dtype dtype) {
  if (!is_dtype(dtype)) tgi_fail(tape, TG_ERROR_DTYPE, "%d is not a tg_dtype", (int)dtype);
  return is_dtype(dtype);
}

tg_dtype tgi_promote_types(tg_dtype a, tg_dtype b) {
  const tg_dtype low = a < b ? a : b, high = a < b ? b : a;
  if (low == TG_U8 && high == TG_I8) return TG_I32;
  if (low == TG_F16 && high == TG_BF16) return TG_F32;
  return high;
}

bool tgi_holds(tg_dtype dtype, double value) {
  if (!is_integer(dtype)) return true;
  const double end = dtype == TG_U8 ? 256 : ldexp(1, 8 * (int)size_of(dtype) - 1);
  return trunc(value) >= (dtype == TG_U8 ? 0 : -end) && value < end;
}

// ---- Conversion, a block at a time, through i64 for integers and through f64 for floats ----

enum { BLOCK = 256 };

#define MAP(to_type, from_type, expression)           \
  for (int64_t i = 0; i < count; i++) {               \
    const from_type x = ((const from_type *)from)[i]; \
    ((to_type *)to)[i] = (to_type)(expression);       \
  }                                                   \
  return

static int64_t saturate(double x) {
  if (isnan(x)) return 0;
  return x >= 0x1p63 ? INT64_MAX : x <= -0x1p63 ? INT64_MIN : (int64_t)x;
}

static inline void widen(void *restrict to, const void *restrict from, tg_dtype dtype, int64_t count) {
  switch (dtype) {
    case TG_BOOL:
      MAP(int64_t, uint8_t, x != 0);
    case TG_U8:
      MAP(int64_t, uint8_t, x);
    case TG_I8:
      MAP(int64_t, int8_t, x);
    case TG_I32:
      MAP(int64_t, int32_t, x);
    case TG_I64:
      MAP(int64_t, int64_t, x);
    case TG_F16:
    case TG_BF16:
      tgi_widen_halves(to, TG_F64, from, dtype, count);
      return;
    case TG_F32:
      MAP(double, float, x);
    case TG_F64:
      MAP(double, double, x);
  }
}

static inline void narrow_integers(void *restrict to, tg_dtype dtype, const void *restrict from, int64_t count) {
  switch (dtype) {
    case TG_BOOL:
      MAP(uint8_t, int64_t, x != 0);
    case TG_U8:
    case TG_I8:
      MAP(uint8_t, int64_t, x);
    case TG_I32:
      MAP(uint32_t, int64_t, x);
    case TG_I64:
      MAP(int64_t, int64_t, x);
    case TG_F16:
    case TG_BF16: {
      double wide[BLOCK];
      for (int64_t i = 0; i < count; i++) wide[i] = (double)((const int64_t *)from)[i];
      tgi_round_to_halves(to, dtype, wide, TG_F64, count);
      return;
    }
    case TG_F32:
      MAP(float, int64_t, x);
    case TG_F64:
      MAP(double, int64_t, x);
  }
}

static inline void narrow_floats(void *restrict to, tg_dtype dtype, const void *restrict from, int64_t count) {
  switch (dtype) {
    case TG_BOOL:
      MAP(uint8_t, double, x != 0);
    case TG_U8:
    case TG_I8:
      MAP(uint8_t, double, saturate(x));
    case TG_I32:
      MAP(uint32_t, double, saturate(x));
    case TG_I64:
      MAP(int64_t, double, saturate(x));
    case TG_F16:
    case TG_BF16:
      tgi_round_to_halves(to, dtype, from, TG_F64, count);
      return;
    case TG_F32:
      MAP(float, double, x);
    case TG_F64:
      MAP(double, double, x);
  }
}

// Images and masks are bytes, and are converted in every training step.
static void bytes_to_f32(void *restrict to, const void *restrict from, int64_t count) { MAP(float, uint8_t, x); }

void tgi_convert(void *to, tg_dtype to_type, const void *from, tg_dtype from_type, int64_t count) {
  if (count == 0 || to == from) return;
  if (to_type == from_type && to_type != TG_BOOL) {
    memcpy(to, from, (size_t)count * size_of(to_type));
    return;
  }
  if (to_type == TG_F32 && from_type == TG_U8) {
    bytes_to_f32(to, from, count);
    return;
  }
  if (is_half(from_type) && to_type >= TG_F32) {
    tgi_widen_halves(to, to_type, from, from_type, count);
    return;
  }
  if (is_half(to_type) && from_type >= TG_F32) {
    tgi_round_to_halves(to, to_type, from, from_type, count);
    return;
  }
  for (int64_t done = 0; done < count; done += BLOCK) {
    const int64_t part = count - done < BLOCK ? count - done : BLOCK;
    if (is_float(from_type)) {
      double wide[BLOCK];
      widen(wide, element_at(from, from_type, done), from_type, part);
      narrow_floats(element_at(to, to_type, done), to_type, wide, part);
    } else {
      int64_t wide[BLOCK];
      widen(wide, element_at(from, from_type, done), from_type, part);
      narrow_integers(element_at(to, to_type, done), to_type, wide, part);
    }
  }
}

double tgi_read(const void *data, tg_dtype dtype, int64_t index) {
  if (dtype == TG_F64) return ((const double *)data)[index];
  if (dtype == TG_F32) return ((const float *)data)[index];
  double value = 0;
  tgi_convert(&value, TG_F64, element_at(data, dtype, index), dtype, 1);
  return value;
}

void tgi_write(void *data, tg_dtype dtype, int64_t index, double value) {
  narrow_floats((char *)data + index * (int64_t)size_of(dtype), dtype, &value, 1);
}

void tgi_fill(void *data, tg_dtype dtype, int64_t count, double value) {
  if (count == 0) return;
  tgi_write(data, dtype, 0, value);
  const size_t bytes = (size_t)count * size_of(dtype);
  for (size_t done = size_of(dtype); done < bytes; done *= 2) {
    memcpy((char *)data + done, data, done < bytes - done ? done : bytes - done);
  }
}
