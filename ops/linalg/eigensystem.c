// Reflections H_j = I - v_j v_j^T, with |v_j|^2 = 2, make a tridiagonal: a = Q T Q^T, for Q = H_0 H_1 ... LAPACK finds
// the eigenvectors Z of T, and those of a are Q Z.
#include "ops/linalg/eigensystem.h"

#include <math.h>

#include "ops/linalg/elimination.h"
#include "ops/linalg/lapack.h"

static double dot(const double *a, const double *b, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; i++) sum += a[i] * b[i];
  return sum;
}

// Divides a by 2^exponent, so that its largest element is near 1 and no square overflows. False unless a is finite.
static bool normalise(double *a, int64_t count, int *exponent) {
  double largest = 0;
  for (int64_t i = 0; i < count; i++) {
    if (!isfinite(a[i])) return false;
    if (fabs(a[i]) > largest) largest = fabs(a[i]);
  }
  frexp(largest, exponent);
  const double halves[2] = {ldexp(1, -*exponent / 2), ldexp(1, *exponent / 2 - *exponent)};
  for (int64_t i = 0; i < count; i++) a[i] = a[i] * halves[0] * halves[1];
  return true;
}

// Overwrites x with the v whose reflection leaves x only a first element, and returns that. v is 0 if none is needed.
static double make_reflection(double *x, int64_t count) {
  const double first = x[0], rest = dot(x + 1, x + 1, count - 1), length = sqrt(first * first + rest);
  const bool is_needed = rest > DBL_MIN / DBL_EPSILON;
  const double scale = is_needed ? 1 / sqrt(length * (length + fabs(first))) : 0;
  x[0] += copysign(length, first);
  for (int64_t i = 0; i < count; i++) x[i] *= scale;
  return is_needed ? -copysign(length, first) : first;
}

// H b H = b - v w^T - w v^T, where w = b v - (v^T b v / 2) v. `rows` has room for v, w and v again.
static void reflect_both_sides(tg_tape *tape, double *b, int64_t stride, int64_t m, const double *v, double *rows) {
  double *w = rows + m;
  tgi_multiply(tape, TG_F64, &(product){m, 1, m, row_major(b, stride), row_major(v, 1), w, 1});
  const double half = dot(v, w, m) / 2;
  for (int64_t i = 0; i < m; i++) {
    w[i] -= half * v[i];
    rows[i] = rows[2 * m + i] = v[i];
  }
  tgi_multiply(
      tape, TG_F64,
      &(product){m, m, 2, transposed(row_major(rows, m)), row_major(w, m), b, stride, .add = true, .negate = true});
}

// Row j of a becomes v_j.
static void make_tridiagonal(tg_tape *tape, double *a, int64_t n, double *diagonal, double *beside) {
  double *rows = tgi_scratch(tape, 3 * n, sizeof *rows);
  for (int64_t j = 0; j < n && !failed(tape); j++) {
    double *row = a + j * n, *v = row + j + 1;
    diagonal[j] = row[j];
    tgi_fill(row, TG_F64, j + 1, 0);
    if (j == n - 1) break;
    beside[j] = make_reflection(v, n - 1 - j);
    if (v[0] != 0) reflect_both_sides(tape, v + n, n, n - 1 - j, v, rows);
  }
}

// z = Q z. A run of reflections, with the rows Y, is I - Y^T S^-1 Y, where S is the unit upper triangle of Y Y^T.
static void reflect_back(tg_tape *tape, const double *reflections, int64_t n, double *z) {
  enum { RUN = 48 };
  const int64_t most = smaller(n, RUN);
  double *s = tgi_scratch(tape, most * (most + n), sizeof *s);
  for (int64_t end = n - 2; end > 0 && !failed(tape); end -= most) {
    const int64_t first = larger(end - most, 0), count = end - first, m = n - first;
    const matrix y = row_major(reflections + first * n + first, n);
    double *w = s + most * most, *rows = z + first * n;
    tgi_multiply(tape, TG_F64, &(product){count, count, m, y, transposed(y), s, count});
    tgi_multiply(tape, TG_F64, &(product){count, n, m, y, row_major(rows, n), w, n});
    tgi_substitute(tape, TG_F64, (triangle){row_major(s, count), true, true}, w, n, count, n);
    tgi_multiply(tape, TG_F64,
                 &(product){m, n, count, transposed(y), row_major(w, n), rows, n, .add = true, .negate = true});
  }
}

// The largest element itself would be a poor guide, since symmetry often makes two of them equal.
static void choose_sign(double *column, int64_t n) {
  double largest = 0;
  for (int64_t i = 0; i < n; i++) {
    if (fabs(column[i * n]) > largest) largest = fabs(column[i * n]);
  }
  int64_t guide = 0;
  while (fabs(column[guide * n]) < 0.9 * largest) guide++;
  if (column[guide * n] > 0) return;
  for (int64_t i = 0; i < n; i++) column[i * n] = 0 - column[i * n];
}

static void decompose(tg_tape *tape, tg_dtype dtype, const void *a, int64_t n, double *values, double *vectors) {
  double *work = tgi_scratch(tape, 2 * n * n + 2 * n, sizeof *work);
  if (!work) return;
  double *spare = work + n * n, *diagonal = spare + n * n, *beside = diagonal + n;
  int exponent;
  tgi_convert(spare, TG_F64, a, dtype, n * n);
  if (!normalise(spare, n * n, &exponent)) {
    tgi_fill(values, TG_F64, n, NAN);
    if (vectors) tgi_fill(vectors, TG_F64, n * n, NAN);
    return;
  }
  tgi_put_part(tape, TG_F64, (gradient){work}, spare, n, SYMMETRIC_PART);
  make_tridiagonal(tape, work, n, diagonal, beside);
  tgi_tridiagonal_eigensystem(tape, n, diagonal, beside, values, vectors ? spare : NULL);
  if (failed(tape)) return;
  for (int64_t i = 0; i < n; i++) values[i] = ldexp(values[i], exponent);
  if (!vectors) return;
  tgi_transpose(tape, TG_F64, vectors, n, spare, n, n, n);
  reflect_back(tape, work, n, vectors);
  for (int64_t j = 0; j < n; j++) choose_sign(vectors + j, n);
}

void tgi_eigensystem(tg_tape *tape, tg_dtype dtype, const void *a, int64_t n, double *values, double *vectors) {
  const size_t scratch_before = tape->memory.scratch.position;
  decompose(tape, dtype, a, n, values, vectors);
  tgi_arena_rewind(&tape->memory.scratch, scratch_before);
}
