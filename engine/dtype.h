// Element types: their kinds, promotion and conversion.
#pragma once

#include "tapegrad/engine.h"

static inline bool is_dtype(tg_dtype dtype) { return (unsigned)dtype <= TG_F64; }
static inline bool is_float(tg_dtype dtype) { return dtype >= TG_F16; }
static inline bool is_half(tg_dtype dtype) { return dtype == TG_F16 || dtype == TG_BF16; }
static inline bool is_integer(tg_dtype dtype) { return dtype != TG_BOOL && !is_float(dtype); }

// The type that float arithmetic on `dtype` is done in, and that its gradients are summed in.
static inline tg_dtype real_type(tg_dtype dtype) { return dtype == TG_F64 ? TG_F64 : TG_F32; }

static inline size_t size_of(tg_dtype dtype) {
  static const uint8_t SIZES[] = {[TG_BOOL] = 1, [TG_U8] = 1,   [TG_I8] = 1,  [TG_I32] = 4, [TG_I64] = 8,
                                  [TG_F16] = 2,  [TG_BF16] = 2, [TG_F32] = 4, [TG_F64] = 8};
  return SIZES[dtype];
}

// The address of element `index`. Null stays null, for optional arrays.
static inline void *element_at(const void *data, tg_dtype dtype, int64_t index) {
  return data ? (char *)data + index * (int64_t)size_of(dtype) : NULL;
}

// False, with the tape failed, for a value that is not a tg_dtype.
bool tgi_check_dtype(tg_tape *tape, tg_dtype dtype);

// The smallest type that holds both, as in PyTorch. u8 with i8 gives i32, since there is no i16.
tg_dtype tgi_promote_types(tg_dtype a, tg_dtype b);

// Whether an integer type holds `value` once its fraction is dropped. Float types and bool take any value.
bool tgi_holds(tg_dtype dtype, double value);

// Converts as tg_cast describes. The arrays are the same or do not overlap.
void tgi_convert(void *to, tg_dtype to_type, const void *from, tg_dtype from_type, int64_t count);

double tgi_read(const void *data, tg_dtype dtype, int64_t index);
void tgi_write(void *data, tg_dtype dtype, int64_t index, double value);
void tgi_fill(void *data, tg_dtype dtype, int64_t count, double value);
