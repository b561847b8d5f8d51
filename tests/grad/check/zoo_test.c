// Hand-written kernels, right and with planted faults, in three types and at five sizes: no false alarm, no false pass.
//
// By default each kernel gets a few of the combinations. ROUNDS=n in the environment tries them all, with n seeds, and
// CASE=name narrows that to one kernel. GAP=n tries one in n, and VERBOSE=1 prints each report.
#include <tgmath.h>
#include <time.h>

#include "engine/dtype.h"
#include "tests/support/expect.h"

TAPE_SUITE(zoo);

typedef enum { NONE, ONE, THREE, ROW, COLUMN, SQUARE, ALIKE } extent;

#define UNUSED __attribute__((unused))
#undef EACH
#define EACH(i, n) for (int(i) = 0; (i) < (n); (i)++)
#define N (R * C)
#define FORWARD_OF(name) \
  static void NAME(name##_forward)(const real *a, UNUSED const real *b, real *y, UNUSED real *saved, int R, int C)
#define BACKWARD(name)                                                                                \
  static void NAME(name##_backward)(UNUSED const real *a, UNUSED const real *b, UNUSED const real *y, \
                                    UNUSED real *saved, const real *dy, real *da, UNUSED real *db, int R, int C)
#define POINTWISE(name, value, slope)       \
  FORWARD(name, NONE, ALIKE) {              \
    EACH(i, N) {                            \
      const real x = a[i];                  \
      y[i] = value;                         \
    }                                       \
  }                                         \
  BACKWARD(name) {                          \
    EACH(i, N) {                            \
      UNUSED const real x = a[i], v = y[i]; \
      da[i] += dy[i] * (slope);             \
    }                                       \
  }
#define MEAN_LOSS(name, value, slope) \
  FORWARD(name, NONE, ONE) {          \
    EACH(i, N) {                      \
      const real d = a[i];            \
      y[0] += (value);                \
    }                                 \
    y[0] /= N;                        \
  }                                   \
  BACKWARD(name) {                    \
    EACH(i, N) {                      \
      const real d = a[i];            \
      da[i] += dy[0] * (slope) / N;   \
    }                                 \
  }
#define DOT                                                        \
  static real NAME(dot)(const real *a, const real *b, int count) { \
    real sum = 0;                                                  \
    EACH(i, count) sum += a[i] * b[i];                             \
    return sum;                                                    \
  }

typedef struct {
  const char *name;
  extent second, output;
  void (*forward32)(const float *, const float *, float *, float *, int, int);
  void (*backward32)(const float *, const float *, const float *, float *, const float *, float *, float *, int, int);
  void (*forward64)(const double *, const double *, double *, double *, int, int);
  void (*backward64)(const double *, const double *, const double *, double *, const double *, double *, double *, int,
                     int);
} animal;

static animal zoo[64];
static int zoo_size;

#define real float
#define NAME(name) name##32
#define FORWARD(name, second, output) FORWARD_OF(name)
DOT
#include "tests/grad/check/zoo.h"
#undef real
#undef NAME
#undef FORWARD

#define real double
#define NAME(name) name##64
#define FORWARD(name, second, output)                                                                              \
  FORWARD_OF(name);                                                                                                \
  BACKWARD(name);                                                                                                  \
  __attribute__((constructor)) static void add_##name(void) {                                                      \
    zoo[zoo_size++] =                                                                                              \
        (animal){#name, second, output, name##_forward32, name##_backward32, name##_forward64, name##_backward64}; \
  }                                                                                                                \
  FORWARD_OF(name)
    DOT
#include "tests/grad/check/zoo.h"  // NOLINT(readability-duplicate-include): for the other type

    // ---- One of them as a tg_kernel. In bf16 it computes in f32, and rounds what it stores. ----

    typedef enum {
      RIGHT,
      ONE_ZERO,
      ONE_DOUBLED,
      NO_TAIL,
      SCALED,
      HALF_DROPPED,
      FAULT_COUNT
    } fault;
static const char *const FAULTS[] = {"right", "one zero", "one doubled", "no tail", "scaled", "half dropped"};

typedef struct {
  const animal *of;
  tg_dtype dtype;
  int rows, columns;
  int64_t sizes[2], outputs;
  void *in[2], *y, *saved, *dy, *grads[2];  // in the type that it computes in
  double *wide_saved;
  fault planted;
  int input;   // that has the fault
  int64_t at;  // an element of it whose gradient matters
} exhibit;

static void forward(const void *const *in, void *output, void *context) {
  const exhibit *e = context;
  const tg_dtype own = real_type(e->dtype);
  EACH(i, 2) tgi_convert(e->in[i], own, in[i && e->of->second], e->dtype, e->sizes[i]);
  tgi_fill(e->y, own, e->outputs, 0);
  if (own == TG_F32) e->of->forward32(e->in[0], e->in[1], e->y, e->saved, e->rows, e->columns);
  if (own == TG_F64) e->of->forward64(e->in[0], e->in[1], e->y, e->saved, e->rows, e->columns);
  tgi_convert(output, e->dtype, e->y, own, e->outputs);
}

static void reference(const double *const *in, double *output, void *context) {
  const exhibit *e = context;
  e->of->forward64(in[0], in[e->of->second != NONE], output, e->wide_saved, e->rows, e->columns);
}

static void scale(const exhibit *e, int64_t first, int64_t end, int64_t step, double factor) {
  const tg_dtype own = real_type(e->dtype);
  void *grad = e->grads[e->input];
  for (int64_t k = first; k < end; k += step) tgi_write(grad, own, k, factor * tgi_read(grad, own, k));
}

static void backward(UNUSED const void *const *in, const void *upstream, void *const *grads, void *context) {
  const exhibit *e = context;
  const tg_dtype own = real_type(e->dtype);
  tgi_convert(e->dy, own, upstream, e->dtype, e->outputs);
  EACH(i, 2) tgi_fill(e->grads[i], own, e->sizes[i], 0);
  const int R = e->rows, C = e->columns;
  if (own == TG_F32) e->of->backward32(e->in[0], e->in[1], e->y, e->saved, e->dy, e->grads[0], e->grads[1], R, C);
  if (own == TG_F64) e->of->backward64(e->in[0], e->in[1], e->y, e->saved, e->dy, e->grads[0], e->grads[1], R, C);
  const int64_t size = e->sizes[e->input];
  if (e->planted == ONE_ZERO || e->planted == ONE_DOUBLED)
    scale(e, e->at, e->at + 1, 1, 2 * (e->planted == ONE_DOUBLED));
  if (e->planted == NO_TAIL) scale(e, e->at, size, 1, 0);
  if (e->planted == SCALED) scale(e, 0, size, 1, e->dtype == TG_BF16 ? 2 : 1.1);
  if (e->planted == HALF_DROPPED) scale(e, e->at % 2, size, 2, 0);
  EACH(i, 1 + (e->of->second != NONE)) tgi_convert(grads[i], e->dtype, e->grads[i], own, e->sizes[i]);
}

static void *room(int64_t count) {
  void *data;
  tg_zeros(t, TG_F64, TG_DIMS(count + 1), &data);
  return data;
}

static int draw(int64_t count) { return (int)tg_item(tg_uniform(t, TG_I64, TG_NO_DIMS, 0, (double)count)); }

// In bf16, numbers often tie or lie on a kink, where any gradient may be claimed.
static bool is_on_a_kink(const exhibit *e, int64_t k) {
  if (k >= e->sizes[0]) return false;
  const tg_dtype own = real_type(e->dtype);
  const double x = tgi_read(e->in[0], own, k);
  bool is_tied = e->of->second == ALIKE && x == tgi_read(e->in[1], own, k);
  EACH(c, e->columns * (e->of->output == COLUMN))
  is_tied |= c != k % e->columns && x == tgi_read(e->in[0], own, k - k % e->columns + c);
  return is_tied || 2 * x == round(2 * x);
}

// Going back from a random element, or from the last, the first with a quarter of the mean gradient or more.
static int64_t choose_element(exhibit *e, const tg_kernel *kernel, bool from_last) {
  forward(kernel->inputs, room(e->outputs), e);
  backward(NULL, tg_data(tg_normal(t, e->dtype, TG_DIMS(e->outputs), 0, 1)),
           (void *[]){room(e->sizes[0]), room(e->sizes[1])}, e);
  const int64_t size = e->sizes[e->input];
  const tg_tensor sizes =
      tg_abs(tg_cast(tg_constant(t, real_type(e->dtype), TG_DIMS(size), e->grads[e->input]), TG_F64));
  const double mean = tg_item(tg_mean(sizes)), *each = tg_data_f64(sizes);
  int64_t k = from_last ? size - 1 : draw(size);
  for (int64_t left = size; left && (each[k] < mean / 4 || is_on_a_kink(e, k)); left--) k = (k + size - 1) % size;
  return k;
}

static tg_check_report check(const animal *of, tg_dtype dtype, const int *shape, bool has_reference, fault planted,
                             uint64_t seed) {
  const tg_mark start = tg_tape_mark(t);
  tg_tape_seed(t, seed);
  const int R = shape[0], C = shape[1];
  const int64_t extents[] = {[ONE] = 1, [THREE] = 3, [ROW] = C, [COLUMN] = R, [SQUARE] = C * C, [ALIKE] = N};
  exhibit e = {of, dtype, R, C, {N, extents[of->second]}, extents[of->output]};
  e.y = room(e.outputs), e.dy = room(e.outputs), e.saved = room(N), e.wide_saved = room(N);
  const void *inputs[2];
  EACH(i, 2) {
    e.in[i] = room(e.sizes[i]), e.grads[i] = room(e.sizes[i]);
    inputs[i] = tg_data(tg_normal(t, dtype, TG_DIMS(e.sizes[i]), 0, 1));
  }
  const int count = 1 + (of->second != NONE);
  const tg_kernel kernel = {
      dtype, count, inputs, e.sizes, e.outputs, forward, backward, &e, .reference = has_reference ? reference : NULL};
  e.input = draw(count);
  e.at = choose_element(&e, &kernel, planted == NO_TAIL);
  e.planted = planted;
  const tg_check_report report = tg_check_kernel(&kernel, (tg_check_options){.seed = seed});
  cr_expect(report.verdict != TG_CHECK_FAILED || report.input == e.input, "%s: %s", of->name, report.message);
  tg_tape_rewind(t, start);
  return report;
}

// ---- The trials ----

enum { SIZE_COUNT = 5, FIRST_LARGE = 3 };
static const int SHAPES[SIZE_COUNT][2] = {{2, 5}, {10, 23}, {128, 32}, {1024, 48}, {25000, 40}};
static const tg_dtype TYPES[] = {TG_F64, TG_F32, TG_BF16};

static int verdicts[2][TG_CHECK_INCONCLUSIVE + 1];  // of right kernels and of faulty ones

static void try_kernel(const animal *of, tg_dtype dtype, int size, bool has_reference, fault planted, uint64_t seed) {
  const clock_t start = clock();
  const tg_check_report r = check(of, dtype, SHAPES[size], has_reference, planted, seed);
  const bool must_pass = dtype != TG_BF16 && (size < FIRST_LARGE || has_reference);
  const bool is_good = planted     ? r.verdict == TG_CHECK_FAILED || r.verdict == TG_CHECK_INCONCLUSIVE
                       : must_pass ? r.verdict == TG_CHECK_PASSED
                                   : r.verdict == TG_CHECK_PASSED || r.verdict == TG_CHECK_INCONCLUSIVE;
  char what[200];
  snprintf(what, sizeof what, "%s, %s, %d elements%s, %s, seed %d, %.2f s: %s", of->name, tg_dtype_name(dtype),
           SHAPES[size][0] * SHAPES[size][1], has_reference ? ", reference" : "", FAULTS[planted], (int)seed,
           (double)(clock() - start) / CLOCKS_PER_SEC, tg_verdict_name(r.verdict));
  cr_expect(is_good, "%s: %s", what, r.message);
  if (getenv("VERBOSE")) printf("%s: %s\n", what, r.message);
  verdicts[planted != RIGHT][r.verdict]++;
}

static int from_environment(const char *name, int otherwise) {
  const char *text = getenv(name);
  return text ? (int)strtol(text, NULL, 10) : otherwise;
}

// Tries one in every `gap` of the combinations at this size, from `first` on, right and with one fault.
static void try_size(int size, int gap, int first) {
  cr_assert_geq(zoo_size, 40);
  const int rounds = from_environment("ROUNDS", 0);
  gap = from_environment("GAP", rounds ? 1 : gap);
  const char *only = getenv("CASE");
  int combination = 0;
  for (int seed = 0; seed < (rounds ? rounds : 1); seed++) {
    for (const animal *of = zoo; of < zoo + zoo_size; of++) {
      if (only && strcmp(only, of->name) != 0) continue;
      EACH(setting, 5) {  // each type, and the narrow ones with a reference
        if (combination++ % gap != first % gap) continue;
        const tg_dtype dtype = TYPES[setting < 3 ? setting : setting - 2];
        const uint64_t own_seed = (uint64_t)(1000 * seed + 5 * (of - zoo) + setting);
        try_kernel(of, dtype, size, setting >= 3, RIGHT, own_seed);
        for (fault planted = RIGHT + 1; planted < FAULT_COUNT; planted++) {
          if (size && (int)planted != 1 + (seed + setting + (int)(of - zoo)) % (FAULT_COUNT - 1)) continue;
          try_kernel(of, dtype, size, setting >= 3, planted, own_seed);
        }
      }
    }
  }
  const int *right = verdicts[0], *faulty = verdicts[1];
  printf("%d kernels of %d elements. Right: %d passed, %d inconclusive. Faulty: %d failed, %d inconclusive.\n",
         zoo_size, SHAPES[size][0] * SHAPES[size][1], right[TG_CHECK_PASSED], right[TG_CHECK_INCONCLUSIVE],
         faulty[TG_CHECK_FAILED], faulty[TG_CHECK_INCONCLUSIVE]);
  if (size < FIRST_LARGE && !only) cr_expect_gt(faulty[TG_CHECK_FAILED], 2 * faulty[TG_CHECK_INCONCLUSIVE]);
}

Test(zoo, of_ten_elements) { try_size(0, 1, 0); }
Test(zoo, of_hundreds) { try_size(1, 4, 0); }
Test(zoo, of_4096) { try_size(2, 23, 1); }
Test(zoo, of_tens_of_thousands) { try_size(3, 105, 3); }
Test(zoo, of_a_million) { try_size(4, 1000, 16 * 5 + 3); }  // an f32 mean square, with a reference
