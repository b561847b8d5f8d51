// The careful path of ops/reduce/moments.h, and its recorded form.
#include "ops/reduce/moments.h"

typedef struct {
  int64_t length;
  const void *x;
  bool centred;
  double eps;
  moments *results;
} moments_job;

#if IN_KERNELS

// Each step takes the centre to the mean as last measured. Once it is the nearest number to the mean, no element is
// nearer, so is_near_centre holds.
static void recentre(const real *x, group_shape g, bool centred, moments *m) {
  enum { MOST_STEPS = 3 };
  const double count = (double)(g.segments * g.length);
  for (int step = 0; step < MOST_STEPS && centred && isfinite(m->squares) && !is_near_centre(m, count); step++) {
    m->centre = (real)(m->centre + m->residual);
    measure(x, g, true, m);
  }
  if (m->squares < 0) m->squares = 0;  // they underflowed, but the residual did not
}

KERNEL(refine_moments)(const real *x, group_shape g, bool centred, double eps, moments *m) {
  recentre(x, g, centred, m);
  if (is_in_range(m, (double)(g.segments * g.length), eps)) return;
  double largest = sqrt(eps);
  for (int64_t segment = 0; segment < g.segments; segment++) {
    const real *run = x + segment * g.stride;
    largest = fmax(largest, fmax(row_peak(run, g.length, 1), row_peak(run, g.length, -1)));
  }
  if (largest == 0 || !isfinite(largest)) return;
  *m = (moments){.scale = fmin(fmax(ldexp(1, -ilogb(largest)), REAL_MIN), 1 / REAL_MIN)};
  measure(x, g, centred, m);
  recentre(x, g, centred, m);
  // Equal elements leave only eps, which a small scale would take out of range.
  if (m->squares == 0 && m->residual == 0) *m = (moments){.scale = 1, .centre = m->centre / m->scale};
}

KERNEL(moments_rows)(const void *job, int64_t first, int64_t end) {
  const moments_job *j = job;
  for (int64_t row = first; row < end; row++) {
    j->results[row] = row_moments((const real *)j->x + row * j->length, j->length, j->centred, j->eps);
  }
}

#else

#include <math.h>

#include "ops/core/run.h"

KERNEL_TABLE(moments_rows, const void *, int64_t, int64_t);

enum { SCALE, CENTRE, FACTOR, UNIT, EPS, CONSTANTS };

// Fills the constants, one element for each row of x. They count as constants since any values would give the same
// function of x.
static void fill_constants(tg_tape *tape, const node *x, unsigned chosen, bool centred, double eps, node **constants) {
  row_layout rows;
  tgi_plan_rows(&rows, shape_of(x), chosen);
  const moments_job job = {rows.length, tgi_read_rows(tape, &rows, x->dtype, data_of(x)), centred, eps,
                           tgi_scratch(tape, rows.count, sizeof(moments))};
  if (failed(tape)) return;
  tgi_share(DISPATCH(moments_rows, tape, x->dtype), &job, rows.count, 20 + 0.2 * (double)rows.length);
  for (int64_t row = 0; row < rows.count; row++) {
    const moments *m = &job.results[row];
    const double factor = isfinite(m->factor) && m->factor > 0 ? m->factor : 1;
    const double root_eps = sqrt(eps) * m->scale * factor;
    const double values[CONSTANTS] = {m->scale, m->centre, factor, 1 / factor / m->scale, root_eps * root_eps};
    for (int i = 0; i < CONSTANTS; i++) tgi_write(data_of(constants[i]), x->dtype, row, values[i]);
  }
}

standard_form tgi_standard_form(tg_tape *tape, tg_tensor x, const tg_dims *axes, bool centred, double eps) {
  const standard_form none = {invalid(tape), invalid(tape), invalid(tape)};
  const node *n = node_of(tape, x);
  unsigned chosen;
  if (!n || !tgi_check_axes(tape, shape_of(n), axes, &chosen)) return none;
  const tg_dims shape = tgi_reduced_shape(shape_of(n), chosen, true);
  node *constants[CONSTANTS];
  for (int i = 0; i < CONSTANTS; i++) constants[i] = tgi_new_constant(tape, n->dtype, &shape);
  if (!failed(tape)) fill_constants(tape, n, chosen, centred, eps, constants);
  tgi_arena_rewind(&tape->memory.scratch, 0);
  if (failed(tape)) return none;
  tg_tensor gaps = tg_mul(x, handle_of(tape, constants[SCALE]));
  if (centred) {
    gaps = tg_sub(gaps, handle_of(tape, constants[CENTRE]));
    gaps = tg_sub(gaps, tg_mean_over(gaps, *axes, true));
  }
  return (standard_form){tg_mul(gaps, handle_of(tape, constants[FACTOR])), handle_of(tape, constants[UNIT]),
                         handle_of(tape, constants[EPS])};
}

#endif
