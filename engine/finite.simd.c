// The largest size in an array, and whether it has a NaN or an infinity.
#include "engine/simd/dispatch.h"

#if IN_KERNELS

// 0 x is NaN just for those.
KERNEL(probe_sizes)(const void *data, int64_t count, double *largest) {
  enum { WAYS = 4 };
  const real *x = data;
  const vec zero = v_number(0);
  vec most[WAYS] = {0}, bad[WAYS] = {0};
  int64_t i = 0;
  for (; i + WAYS * LANES <= count; i += WAYS * LANES) {
#pragma GCC unroll 4
    for (int way = 0; way < WAYS; way++) {
      const vec each = v_load(x + i + way * LANES);
      most[way] = v_max(v_abs(each), most[way]);
      bad[way] = v_fma(zero, each, bad[way]);
    }
  }
  vec all_most = v_max(v_max(most[0], most[1]), v_max(most[2], most[3])), all_bad = bad[0] + bad[1] + bad[2] + bad[3];
  for (; i < count; i += LANES) {
    const vec each = v_load_part(x + i, count - i);
    all_most = v_max(v_abs(each), all_most);
    all_bad = v_fma(zero, each, all_bad);
  }
  *largest = v_any(v_ne(all_bad, zero)) ? NAN : v_max_lanes(all_most);
}

#else

#include <math.h>
#include <stdatomic.h>

#include "engine/dtype.h"
#include "engine/parallel.h"
#include "engine/tape.h"
#include "engine/walk.h"

KERNEL_TABLE(probe_sizes, const void *, int64_t, double *);

enum { TILE = 16384 };
static const double NANOSECONDS_AN_ELEMENT = 0.06;

typedef struct {
  const tg_tape *tape;
  tg_dtype dtype;
  const void *data;
  int64_t count;
  _Atomic double largest;
} probe;

static void probe_tile(void *context, int64_t tile, int thread) {
  (void)thread;
  probe *p = context;
  double own, seen = p->largest;
  const void *first = element_at(p->data, p->dtype, tile * TILE);
  DISPATCH(probe_sizes, p->tape, p->dtype)(first, smaller(TILE, p->count - tile * TILE), &own);
  while (!isnan(seen) && !(own <= seen) && !atomic_compare_exchange_weak(&p->largest, &seen, own)) continue;
}

double tgi_largest_size(const tg_tape *tape, tg_dtype dtype, const void *data, int64_t count) {
  if (count <= TILE) {
    double largest;
    DISPATCH(probe_sizes, tape, dtype)(data, count, &largest);
    return largest;
  }
  probe p = {tape, dtype, data, count, 0};
  const int64_t tiles = ceil_div(count, TILE);
  tgi_parallel(tgi_threads_for(tiles, (double)count * NANOSECONDS_AN_ELEMENT), tiles, probe_tile, &p);
  return p.largest;
}

#endif
