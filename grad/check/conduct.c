#include "grad/check/conduct.h"

#include <inttypes.h>

enum { FEWEST_REPEATS = 8, MOST_REPEATS = 128, REPEAT_WORK = 1 << 21 };

// The kernel's results are numbered as its inputs are, and the output is -1.
static const guarded *result_of(const harness *h, int i) { return i < 0 ? &h->output : &h->grads[i]; }

typedef struct {
  harness *harness;
  tg_tape *tape;
  tg_dtype dtype;
  int count;
  void *upstream;
  void **first;      // [-1 .. count): the results of the first call
  bool *is_erratic;  // [count]
} conduct;

static void *new_array(const conduct *c, int64_t count) { return tgi_working_room(c->tape, count, size_of(c->dtype)); }

static void *random_array(const conduct *c, int64_t count) {
  double *values = tgi_working_room(c->tape, count, sizeof *values);
  void *array = new_array(c, count);
  if (!values || !array) return NULL;
  tgi_draw_signed(c->harness->check, values, count, 1.125);
  tgi_convert(array, c->dtype, values, TG_F64, count);
  return array;
}

static double mean_size(const void *array, tg_dtype dtype, int64_t count) {
  double mean = 0;
  for (int64_t k = 0; k < count; k++) {
    const double size = fabs(tgi_read(array, dtype, k));
    if (isfinite(size)) mean += size / (double)count;
  }
  return mean;
}

typedef struct {
  int64_t count, first;
  double got, expected;  // at the first
} mismatch;

static void add_mismatch(mismatch *m, int64_t k, double got, double expected) {
  if (!m->count++) *m = (mismatch){1, k, got, expected};
}

static bool are_near(double a, double b, double slack) {
  return a == b || fabs(a - b) <= slack || (isnan(a) && isnan(b));
}

static void report(const harness *h, int i, const mismatch *m, const char *fault) {
  tg_check_report r = tgi_kernel_fault(h, i);
  r.failed = m->count;
  r.analytic = m->got;
  r.numeric = m->expected;
  APPEND(r.message, "in %" PRId64 " of %" PRId64 " elements, %s %s;", m->count, result_of(h, i)->count,
         i < 0 ? "the output" : "the gradient", fault);
  tgi_say_place(h, &r, i, m->first);
  APPEND(r.message, " got %.7g, expected %.7g", m->got, m->expected);
  tgi_add_findings(h->check, &r);
}

// ---- The same call again ----

static void call(const conduct *c, const void *const *inputs, const void *upstream) {
  tgi_kernel_forward(c->harness, inputs);
  tgi_kernel_backward(c->harness, upstream, NULL);
}

// Threads may sum in any order, so the last digits are let off.
static mismatch compare_with_first(const conduct *c, int i) {
  const guarded *now = result_of(c->harness, i);
  mismatch m = {0};
  if (memcmp(now->data, c->first[i], (size_t)now->count * size_of(c->dtype)) == 0) return m;
  const double mean = mean_size(c->first[i], c->dtype, now->count);
  const double share = (is_half(c->dtype) ? 4 : 256) * tgi_limits_of(c->dtype).epsilon;
  for (int64_t k = 0; k < now->count; k++) {
    const double got = tgi_read(now->data, c->dtype, k), first = tgi_read(c->first[i], c->dtype, k);
    if (!are_near(got, first, isfinite(first) ? share * (fabs(first) + mean) : 0)) add_mismatch(&m, k, got, first);
  }
  return m;
}

// Whether one more call changes an element that has changed, as it does if something piles up.
static bool keeps_changing(const conduct *c, int i, const mismatch *m) {
  double last = m->got, change = m->got - m->expected;
  for (int round = 0; round < 3; round++) {
    call(c, c->harness->kernel->inputs, c->upstream);
    const double got = tgi_read(result_of(c->harness, i)->data, c->dtype, m->first);
    if (!((got - last) * change > 0)) return false;
    last = got;
  }
  return true;
}

// Calls the kernel again, and reports the results that have changed. `cause` is null if nothing else has.
static bool repeats(const conduct *c, const char *cause) {
  call(c, c->harness->kernel->inputs, c->upstream);
  for (int i = -1; i < c->count; i++) {
    if (i >= 0 && (c->is_erratic[i] || !has_gradient(c->harness->kernel, i))) continue;
    const mismatch m = compare_with_first(c, i);
    if (!m.count) continue;
    const char *unprovoked = keeps_changing(c, i, &m)
                                 ? "drifts further with each identical call: scratch memory is never cleared"
                                 : "differs between two identical calls, as after a race or a read of stale memory";
    report(c->harness, i, &m, cause ? cause : unprovoked);
    if (i < 0) return false;
    c->is_erratic[i] = true;
  }
  return true;
}

static void call_on_other_values(const conduct *c) {
  const tg_kernel *kernel = c->harness->kernel;
  TEMPORARY_NODES(c->tape);
  const void **inputs = tgi_working_room(c->tape, c->count, sizeof *inputs);
  for (int i = 0; inputs && i < c->count; i++) {
    const int64_t size = c->harness->inputs[i].count;
    void *scaled = has_gradient(kernel, i) ? new_array(c, size) : NULL;
    for (int64_t k = 0; scaled && k < size; k++) {
      tgi_write(scaled, c->dtype, k, 1.125 * tgi_read(kernel->inputs[i], c->dtype, k));
    }
    inputs[i] = scaled ? scaled : kernel->inputs[i];
  }
  const void *upstream = random_array(c, kernel->output_size);
  if (upstream) call(c, inputs, upstream);
}

static bool is_repeatable(const conduct *c) {
  int64_t work = 1;
  for (int i = -1; i < c->count; i++) work += result_of(c->harness, i)->count;
  for (int64_t left = larger(FEWEST_REPEATS, smaller(MOST_REPEATS, REPEAT_WORK / work)); left > 0; left--) {
    if (!repeats(c, NULL)) return false;
  }
  call_on_other_values(c);
  if (!repeats(c, "depends on the call before: scratch memory is never cleared")) return false;
  tgi_set_read_guard(c->harness, -1000);
  const bool stays_inside = repeats(c, "depends on memory outside the buffers: something is read out of bounds");
  tgi_set_read_guard(c->harness, 0.71875);
  return stays_inside;
}

// ---- Adding to an earlier gradient ----

static void check_accumulation(const conduct *c) {
  const harness *h = c->harness;
  void **earlier = tgi_working_room(c->tape, c->count, sizeof *earlier);
  for (int i = 0; earlier && i < c->count; i++) {  // of the gradient's size, so that neither swamps the other
    earlier[i] = random_array(c, h->grads[i].count);
    const double mean = mean_size(c->first[i], c->dtype, h->grads[i].count);
    for (int64_t k = 0; earlier[i] && k < h->grads[i].count; k++) {
      const double size = fabs(tgi_read(c->first[i], c->dtype, k)) + (mean > 0 ? mean : 1);
      tgi_write(earlier[i], c->dtype, k, tgi_read(earlier[i], c->dtype, k) * (isfinite(size) ? size : 1));
    }
  }
  if (failed(c->tape)) return;
  tgi_kernel_forward(c->harness, h->kernel->inputs);
  tgi_kernel_backward(c->harness, c->upstream, earlier);
  const float_limits limits = tgi_limits_of(c->dtype);
  for (int i = 0; i < c->count; i++) {
    mismatch m = {0};
    int64_t overwritten = 0;
    for (int64_t k = 0; has_gradient(h->kernel, i) && !c->is_erratic[i] && k < h->grads[i].count; k++) {
      const double own = tgi_read(c->first[i], c->dtype, k), before = tgi_read(earlier[i], c->dtype, k);
      const double got = tgi_read(h->grads[i].data, c->dtype, k);
      const double slack = (is_half(c->dtype) ? 0.5 : 0.01) * fabs(before) + 4 * limits.least * limits.epsilon;
      if (!(fabs(own) + fabs(before) < limits.most) || are_near(got, own + before, slack)) continue;
      add_mismatch(&m, k, got, own + before);
      overwritten += are_near(got, own, slack);
    }
    if (!m.count) continue;
    report(h, i, &m,
           overwritten == m.count ? "overwrites what was there: `=` where `accumulates` promises `+=`"
                                  : "changes what was there, where `accumulates` promises only `+=`");
  }
}

bool tgi_check_conduct(harness *h, bool *is_erratic) {
  const tg_kernel *kernel = h->kernel;
  conduct c = {h, h->check->tape, kernel->dtype, kernel->input_count, .is_erratic = is_erratic};
  TEMPORARY_NODES(c.tape);
  void **first = tgi_working_room(c.tape, (int64_t)c.count + 1, sizeof *first);
  c.upstream = random_array(&c, kernel->output_size);
  if (!first || !c.upstream) return false;
  c.first = first + 1;
  call(&c, kernel->inputs, c.upstream);
  for (int i = -1; i < c.count; i++) {
    const guarded *result = result_of(h, i);
    c.first[i] = new_array(&c, result->count);
    if (!c.first[i]) return false;
    memcpy(c.first[i], result->data, (size_t)result->count * size_of(c.dtype));
  }
  if (!is_repeatable(&c)) return false;
  if (kernel->accumulates) check_accumulation(&c);
  return !failed(c.tape);
}

// ---- The reference ----

bool tgi_check_reference(const harness *h, const subject *s) {
  const node *seen = node_at(h->check->tape, s->seen.index), *exact = node_at(h->check->tape, s->base.index);
  const double share = fmax(is_half(seen->dtype) ? 0.125 : 0.01, h->check->options.relative_tolerance);
  const double mean = mean_size(data_of(exact), exact->dtype, numel_of(exact));
  const float_limits limits = tgi_limits_of(seen->dtype);
  mismatch m = {0};
  for (int64_t j = 0; j < numel_of(exact); j++) {
    const double got = tgi_read(data_of(seen), seen->dtype, j), right = tgi_read(data_of(exact), exact->dtype, j);
    // A result that cancels to nothing, as a mean may, keeps the roundings of its terms.
    const double slack = share * (fabs(right) + mean) + limits.epsilon * 4 + h->check->options.absolute_tolerance;
    if (fabs(right) <= limits.most && !are_near(got, right, slack)) add_mismatch(&m, j, got, right);
  }
  if (m.count) report(h, -1, &m, "is not the reference's");
  return !m.count;
}
