// Linear algebra. Each case first adds a large diagonal to its random matrix, so that the problem is well conditioned.
#include "ops/linalg/cofactors.h"
#include "tests/ops/cases/case.h"

enum { LARGEST = 12, WEIGHT = 16 };

// EXCHANGING is the other diagonal, which makes elimination exchange rows. RISING is 1, 2, 3..., to part eigenvalues.
typedef enum { LEVEL, EXCHANGING, RISING } diagonal;

static tg_tensor shifted(tg_tensor a, diagonal kind) {
  const tg_dims shape = tg_shape(a);
  const int64_t n = shape.count ? shape.at[shape.count - 1] : 1;
  tg_tensor added = tg_eye(a.tape, TG_I64, n, n);
  if (kind == EXCHANGING) added = tg_flip(added, TG_DIMS(0));
  if (kind == RISING) added = tg_mul(added, tg_arange(a.tape, TG_I64, 1, (double)n + 1, 1));
  return tg_add(a, tg_cast(tg_mul_scalar(added, WEIGHT), real_type(tg_dtype_of(a))));
}

#define SHIFTED(added) "(x[0] + (16 * " added ").to(torch.promote_types(x[0].dtype, torch.float32)))"
#define EYE "torch.eye(x[0].shape[-1])"
#define T_LEVEL SHIFTED(EYE)
#define T_EXCHANGING SHIFTED(EYE ".flip(0)")
#define T_RISING SHIFTED(EYE " * torch.arange(1, x[0].shape[-1] + 1)")
#define SYMMETRIC(a) "(" a " + " a ".mT) / 2"

// ---- Plain matrices ----

typedef struct {
  int n;
  long double at[LARGEST][LARGEST];
} square;

// The matrix of a batch of rank 1, or the only one.
static square matrix_of(const plain *in, int64_t index, diagonal kind) {
  square a = {(int)in->shape.at[in->shape.count - 1]};
  const double *values = in->values + index * a.n * a.n % in->numel;
  for (int i = 0; i < a.n; i++) {
    for (int j = 0; j < a.n; j++) a.at[i][j] = values[i * a.n + j];
    a.at[i][kind == EXCHANGING ? a.n - 1 - i : i] += WEIGHT * (kind == RISING ? i + 1 : 1);
  }
  return a;
}

static square symmetric(square a) {
  for (int i = 0; i < a.n; i++) {
    for (int j = 0; j < i; j++) a.at[i][j] = a.at[j][i] = (a.at[i][j] + a.at[j][i]) / 2;
  }
  return a;
}

// Turns rows i and j of a by an angle with this cosine and sine; or its columns.
static void rotate(square *a, int i, int j, long double cosine, long double sine, bool columns) {
  for (int k = 0; k < a->n; k++) {
    long double *p = columns ? &a->at[k][i] : &a->at[i][k], *q = columns ? &a->at[k][j] : &a->at[j][k];
    const long double turned = cosine * *p + sine * *q;
    *q = cosine * *q - sine * *p;
    *p = turned;
  }
}

// By rotations to a triangle.
static long double determinant(square a) {
  long double volume = 1;
  for (int i = 0; i < a.n; i++) {
    for (int j = i + 1; j < a.n; j++) {
      const long double length = hypotl(a.at[i][i], a.at[j][i]);
      if (length > 0) rotate(&a, i, j, a.at[i][i] / length, a.at[j][i] / length, false);
    }
    volume *= a.at[i][i];
  }
  return volume;
}

// Cramer's rule for x[row], where b's elements are `stride` apart.
static long double unknown(square a, const double *b, int64_t stride, int64_t row) {
  const long double whole = determinant(a);
  for (int i = 0; i < a.n; i++) a.at[i][row] = b[i * stride];
  return determinant(a) / whole;
}

// ---- Systems ----

static tg_tensor solve(tg_tensor a, tg_tensor b) { return tg_solve(shifted(a, EXCHANGING), b); }
static tg_tensor solve_lower(tg_tensor a, tg_tensor b) { return tg_solve_triangular(shifted(a, LEVEL), b, false); }
static tg_tensor solve_upper(tg_tensor a, tg_tensor b) { return tg_solve_triangular(shifted(a, LEVEL), b, true); }
static tg_tensor inverse(tg_tensor a) { return tg_inverse(shifted(a, EXCHANGING)); }

// For a [m, n, n] and b [l, 1, n, k].
static long double solution_of(square a, const plain *b, const int64_t *at) {
  const int64_t k = b->shape.at[3];
  return unknown(a, b->values + at[0] * a.n * k + at[3], k, at[2]);
}

static square triangle_of(square a, bool upper) {
  for (int i = 0; i < a.n; i++) {
    for (int j = 0; j < i; j++) *(upper ? &a.at[i][j] : &a.at[j][i]) = 0;
  }
  return a;
}

static long double solution(const plain *in, const int64_t *at) {
  return solution_of(matrix_of(in, at[1], EXCHANGING), &in[1], at);
}
static long double lower_solution(const plain *in, const int64_t *at) {
  return solution_of(triangle_of(matrix_of(in, at[1], LEVEL), false), &in[1], at);
}
static long double upper_vector(const plain *in, const int64_t *at) {
  return unknown(triangle_of(matrix_of(in, 0, LEVEL), true), in[1].values, 1, at[0]);
}
static long double solved_vector(const plain *in, const int64_t *at) {
  return unknown(matrix_of(in, 0, EXCHANGING), in[1].values, 1, at[0]);
}
static long double inverse_element(const plain *in, const int64_t *at) {
  double unit[LARGEST] = {0};
  unit[at[2]] = 1;
  return unknown(matrix_of(in, at[0], EXCHANGING), unit, 1, at[1]);
}

static tg_tensor cholesky(tg_tensor a) { return tg_cholesky(shifted(a, LEVEL)); }
static long double factor_element(const plain *in, const int64_t *at) {
  square l = symmetric(matrix_of(in, at[0], LEVEL));
  for (int i = 0; i < l.n; i++) {
    for (int j = 0; j <= i; j++) {
      for (int k = 0; k < j; k++) l.at[i][j] -= l.at[i][k] * l.at[j][k];
      l.at[i][j] = i == j ? sqrtl(l.at[i][i]) : l.at[i][j] / l.at[j][j];
    }
  }
  return at[2] > at[1] ? 0 : l.at[at[1]][at[2]];
}

// ---- Determinants ----

static tg_tensor det(tg_tensor a) { return tg_det(shifted(a, EXCHANGING)); }
static tg_tensor logabsdet(tg_tensor a) { return tg_logabsdet(shifted(a, EXCHANGING)); }
static long double det_of(const plain *in, const int64_t *at) { return determinant(matrix_of(in, at[0], EXCHANGING)); }
static long double log_of_det(const plain *in, const int64_t *at) { return logl(fabsl(det_of(in, at))); }

static tg_tensor cofactors_along(const tg_tensor *in) { return tgi_cofactors(in->tape, in, 2); }
// det is linear in each row. So one row becomes a unit vector, and each other in turn the direction's.
static long double cofactor_slope(const plain *in, const int64_t *at) {
  long double sum = 0;
  square a = {(int)in->shape.at[1]};
  for (int row = 0; row < a.n; row++) {
    for (int i = 0; i < a.n; i++) {
      for (int j = 0; j < a.n; j++) a.at[i][j] = i == at[1] ? j == at[2] : AT(in[i == row], at[0], i, j);
    }
    if (row != at[1]) sum += determinant(a);
  }
  return sum;
}

// ---- Eigensystems ----

static tg_tensor eigenvalues(tg_tensor a) { return tg_eigh(shifted(a, RISING), NULL); }
static tg_tensor eigenvectors(tg_tensor a) {
  tg_tensor vectors;
  tg_eigh(shifted(a, RISING), &vectors);
  return vectors;
}

// Jacobi's method. Its angles are small, so the values stay in order and each vector's largest element positive.
static square diagonalised(square a, square *vectors) {
  *vectors = (square){a.n};
  for (int i = 0; i < a.n; i++) vectors->at[i][i] = 1;
  for (int step = 0; step < 5 * a.n * a.n; step++) {
    const int i = step / a.n % a.n, j = step % a.n;
    if (i >= j) continue;
    const long double angle = atanl(2 * a.at[i][j] / (a.at[i][i] - a.at[j][j])) / 2, cosine = cosl(angle),
                      sine = sinl(angle);
    rotate(&a, i, j, cosine, sine, false);
    rotate(&a, i, j, cosine, sine, true);
    rotate(vectors, i, j, cosine, sine, true);
  }
  return a;
}

static long double eigenvalue(const plain *in, const int64_t *at) {
  square vectors;
  return diagonalised(symmetric(matrix_of(in, at[0], RISING)), &vectors).at[at[1]][at[1]];
}

static long double eigenvector_element(const plain *in, const int64_t *at) {
  square vectors;
  diagonalised(symmetric(matrix_of(in, at[0], RISING)), &vectors);
  return vectors.at[at[1]][at[2]];
}

#define SMALL(shape) \
  { shape, -1, 1 }

static const op_case matrix_cases[] = {
    {"solve",
     {{"m n n"}, {"l 1 n k"}},
     .binary = solve,
     .element = solution,
     "l m n k",
     "torch.linalg.solve(" T_EXCHANGING ", x[1])"},
    {"solve",
     {SMALL("n+8 n+8"), {"n+8"}},
     .binary = solve,
     .element = solved_vector,
     "n+8",
     "torch.linalg.solve(" T_EXCHANGING ", x[1])"},
    {"solve_triangular",
     {{"m n n"}, {"l 1 n k"}},
     .binary = solve_lower,
     .element = lower_solution,
     "l m n k",
     "torch.linalg.solve_triangular(" T_LEVEL ", x[1], upper=False)"},
    {"solve_triangular",
     {{"n+8 n+8"}, {"n+8"}},
     .binary = solve_upper,
     .element = upper_vector,
     "n+8",
     "torch.linalg.solve_triangular(" T_LEVEL ", x[1][:, None], upper=True)[:, 0]"},
    {"inverse",
     {{"m n n"}},
     .unary = inverse,
     .element = inverse_element,
     "m n n",
     "torch.linalg.inv(" T_EXCHANGING ")"},
    {"cholesky",
     {{"m n+2 n+2"}},
     .unary = cholesky,
     .element = factor_element,
     "m n+2 n+2",
     "torch.linalg.cholesky(" SYMMETRIC(T_LEVEL) ")"},
    {"det", {{"m n n"}}, .unary = det, .element = det_of, "m", "torch.linalg.det(" T_EXCHANGING ")"},
    {"logabsdet",
     {{"m n n"}},
     .unary = logabsdet,
     .element = log_of_det,
     "m",
     "torch.linalg.slogdet(" T_EXCHANGING ")[1]"},
    {"cofactors",
     {{"m 3 3"}, {"m 3 3"}},
     .call = cofactors_along,
     .element = cofactor_slope,
     "m 3 3",
     "torch.einsum('ikl,jpq,mkp,mlq->mij', *[torch.linalg.cross(torch.eye(3)[:, None], "
     "torch.eye(3)[None]).to(torch.result_type(*x))] * 2, *(y.to(torch.result_type(*x)) for y in x)) * 1.0"},
    {"eigh",
     {{"m n n"}},
     .unary = eigenvalues,
     .element = eigenvalue,
     "m n",
     "torch.linalg.eigvalsh(" SYMMETRIC(T_RISING) ")"},
    {"eigh",
     {{"m n n"}},
     .unary = eigenvectors,
     .element = eigenvector_element,
     "m n n",
     "(v := torch.linalg.eigh(" SYMMETRIC(T_RISING) ")[1]) * v.diagonal(0, -2, -1).sign().detach()[..., None, :]"},
};
CASES(matrix_cases)
