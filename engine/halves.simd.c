#include "engine/halves.h"

#include "engine/isa.h"

#if IN_KERNELS

#include "engine/simd/half.h"

INLINE void widen(real *to, const uint16_t *from, const tg_dtype type, int64_t count) {
  int64_t i = 0;
  for (; i + LANES <= count; i += LANES) v_store(to + i, v_load_halves(from + i, type, LANES));
  if (i < count) v_store_part(to + i, v_load_halves(from + i, type, count - i), count - i);
}

KERNEL(widen_halves)(void *to, const void *from, tg_dtype type, int64_t count) {
  if (type == TG_F16) {
    widen(to, from, TG_F16, count);
  } else {
    widen(to, from, TG_BF16, count);
  }
}

KERNEL(round_to_halves)(void *to, const void *from, tg_dtype type, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES)
    v_store_halves((uint16_t *)to + i, type, v_load_part((const real *)from + i, count - i), count - i);
}

#else

KERNEL_TABLE(widen_halves, void *, const void *, tg_dtype, int64_t);
KERNEL_TABLE(round_to_halves, void *, const void *, tg_dtype, int64_t);

void tgi_widen_halves(void *to, tg_dtype to_type, const void *from, tg_dtype from_type, int64_t count) {
  widen_halves[tgi_best_isa()][to_type == TG_F64](to, from, from_type, count);
}

void tgi_round_to_halves(void *to, tg_dtype to_type, const void *from, tg_dtype from_type, int64_t count) {
  round_to_halves[tgi_best_isa()][from_type == TG_F64](to, from, to_type, count);
}

#endif
