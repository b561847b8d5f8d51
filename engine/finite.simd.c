// Looking for NaN and infinities.
#include "engine/simd/dispatch.h"

#if IN_KERNELS

// 0 x is NaN just for those.
KERNEL(probe_finite)(const void *data, int64_t count, bool *is_finite) {
  const real *x = data;
  const vec zero = v_number(0);
  mask bad = {0};
  int64_t i = 0;
  for (; i + 2 * LANES <= count; i += 2 * LANES)
    bad |= v_ne(v_fma(zero, v_load(x + i), zero * v_load(x + i + LANES)), zero);
  for (; i < count; i += LANES) bad |= v_ne(zero * v_load_part(x + i, count - i), zero);
  *is_finite = !v_any(bad);
}

#else

#include <stdatomic.h>

#include "engine/dtype.h"
#include "engine/parallel.h"
#include "engine/tape.h"
#include "engine/walk.h"

KERNEL_TABLE(probe_finite, const void *, int64_t, bool *);

enum { TILE = 16384 };
static const double NANOSECONDS_AN_ELEMENT = 0.06;

typedef struct {
  const tg_tape *tape;
  tg_dtype dtype;
  const void *data;
  int64_t count;
  atomic_bool is_finite;
} probe;

static void probe_tile(void *context, int64_t tile, int thread) {
  (void)thread;
  probe *p = context;
  bool is_finite;
  const void *first = element_at(p->data, p->dtype, tile * TILE);
  DISPATCH(probe_finite, p->tape, p->dtype)(first, smaller(TILE, p->count - tile * TILE), &is_finite);
  if (!is_finite) p->is_finite = false;
}

bool tgi_all_finite(const tg_tape *tape, tg_dtype dtype, const void *data, int64_t count) {
  probe p = {tape, dtype, data, count, true};
  const int64_t tiles = ceil_div(count, TILE);
  tgi_parallel(tgi_threads_for(tiles, (double)count * NANOSECONDS_AN_ELEMENT), tiles, probe_tile, &p);
  return p.is_finite;
}

#endif
