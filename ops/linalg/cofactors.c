// With complete pivoting, a's rows and columns can be ordered so that a = L D U, where L and U are unit triangles with
// no element above 1, and all that is singular about a lies in the diagonal D. So det(a + e) = ±det(D + L^-1 e U^-1),
// and the derivatives of det at a diagonal matrix are sums of products, with no division. All of it is done in f64.
#include "ops/linalg/cofactors.h"

#include <string.h>

#include "ops/core/run.h"
#include "ops/linalg/elimination.h"

typedef struct {
  int64_t n;
  int k;
  double *ldu;              // [n, n]
  int64_t *rows, *columns;  // [n]: a's, in their new order
  wide_product product;     // of the sign and of D's elements, zeros aside
  int64_t zeros;

  double *directions;          // [k, n, n]: each L^-1 e U^-1
  int64_t *chosen, *permuted;  // [k + 1]: a row and a column for each direction, and last for the result
  double *result, *spare;      // [n, n]
} expansion;

#define SWAP(a, b)                \
  do {                            \
    const __typeof__(a) held = a; \
    (a) = b;                      \
    (b) = held;                   \
  } while (0)

// Brings the largest element of the rest to [j, j].
static void choose_pivot(expansion *x, int64_t j) {
  const int64_t n = x->n;
  double *a = x->ldu, largest = 0;
  int64_t row = j, column = j;
  for (int64_t r = j; r < n; r++) {
    for (int64_t c = j; c < n; c++) {
      if (fabs(a[r * n + c]) > largest) largest = fabs(a[r * n + c]), row = r, column = c;
    }
  }
  for (int64_t i = 0; i < n; i++) SWAP(a[j * n + i], a[row * n + i]);
  for (int64_t i = 0; i < n; i++) SWAP(a[i * n + j], a[i * n + column]);
  SWAP(x->rows[j], x->rows[row]);
  SWAP(x->columns[j], x->columns[column]);
  if ((row == j) != (column == j)) x->product.fraction = -x->product.fraction;
}

static void factor(tg_tape *tape, expansion *x) {
  const int64_t n = x->n;
  x->product = (wide_product){1};
  x->zeros = 0;
  for (int64_t i = 0; i < n; i++) x->rows[i] = x->columns[i] = i;
  for (int64_t j = 0; j < n; j++) {
    choose_pivot(x, j);
    double *corner = x->ldu + j * n + j;
    const double pivot = *corner == 0 ? 1 : *corner;  // after a pivot of 0, all is 0
    const int64_t rest = n - 1 - j;
    x->zeros += *corner == 0;
    x->product = times_factor(x->product, pivot);
    if (rest == 0) return;
    for (int64_t i = 1; i <= rest; i++) corner[i * n] /= pivot;
    tgi_multiply(tape, TG_F64,
                 &(product){rest, rest, 1, row_major(corner + n, n), row_major(corner + 1, n), corner + n + 1, n,
                            .add = true, .negate = true});
    for (int64_t i = 1; i <= rest; i++) corner[i] /= pivot;
  }
}

// m = L^-1 m U^-1, or L^-T m U^-T.
static void divide_both_sides(tg_tape *tape, const expansion *x, double *m, bool is_transposed) {
  const int64_t n = x->n;
  const matrix factors = row_major(x->ldu, n), turned = transposed(factors);
  tgi_substitute(tape, TG_F64, (triangle){is_transposed ? turned : factors, is_transposed, true}, m, n, n, n);
  tgi_transpose(tape, TG_F64, x->spare, n, m, n, n, n);
  tgi_substitute(tape, TG_F64, (triangle){is_transposed ? factors : turned, is_transposed, true}, x->spare, n, n, n);
  tgi_transpose(tape, TG_F64, m, n, x->spare, n, n, n);
}

// Leibniz's formula in the chosen rows: gives each direction from `slot` on, and then the result, one of their columns.
static void add_permutations(const expansion *x, int slot, double term) {
  const int64_t n = x->n, row = x->chosen[slot];
  if (slot == x->k) {
    x->result[row * n + x->permuted[slot]] += term;
    return;
  }
  for (int other = slot; other <= x->k; other++) {
    SWAP(x->permuted[slot], x->permuted[other]);
    add_permutations(x, slot + 1,
                     (other == slot ? term : -term) * x->directions[(slot * n + row) * n + x->permuted[slot]]);
    SWAP(x->permuted[slot], x->permuted[other]);
  }
}

// Gives each slot a row of its own. `rest` is the product of D in the other rows, of which `zeros` are left out.
static void add_choices(const expansion *x, int slot, wide_product rest, int64_t zeros) {
  if (zeros > x->k + 1 - slot) return;
  if (slot > x->k) {
    add_permutations(x, 0, value_of_product(rest));
    return;
  }
  for (int64_t row = 0; row < x->n; row++) {
    bool is_taken = false;
    for (int earlier = 0; earlier < slot; earlier++) is_taken |= x->chosen[earlier] == row;
    if (is_taken) continue;
    x->chosen[slot] = x->permuted[slot] = row;
    const double d = x->ldu[row * x->n + row];
    const wide_product own = times_factor((wide_product){1}, d == 0 ? 1 : d);
    add_choices(x, slot + 1, (wide_product){rest.fraction / own.fraction, rest.exponent - own.exponent},
                zeros - (d == 0));
  }
}

// For the matrices that start at element `at`. The result is left in x->spare.
static void expand(tg_tape *tape, expansion *x, const node *a, const void *const *directions, int64_t at,
                   double scale) {
  const int64_t n = x->n;
  tgi_convert(x->ldu, TG_F64, element_at(data_of(a), a->dtype, at), a->dtype, n * n);
  bool is_finite = true;
  for (int64_t i = 0; i < n * n; i++) is_finite &= isfinite(x->ldu[i]) != 0;
  factor(tape, x);
  for (int slot = 0; slot < x->k; slot++) {
    double *e = x->directions + slot * n * n;
    for (int64_t i = 0; i < n; i++) {
      for (int64_t j = 0; j < n; j++)
        e[i * n + j] = tgi_read(directions[slot], a->dtype, at + x->rows[i] * n + x->columns[j]);
    }
    divide_both_sides(tape, x, e, false);
  }
  tgi_fill(x->result, TG_F64, n * n, is_finite || x->k + 1 >= n ? 0 : NAN);
  if (x->k < n) add_choices(x, 0, x->product, x->zeros);
  divide_both_sides(tape, x, x->result, true);
  for (int64_t i = 0; i < n; i++) {
    for (int64_t j = 0; j < n; j++) x->spare[x->rows[i] * n + x->columns[j]] = scale * x->result[i * n + j];
  }
}

void tgi_put_cofactors(tg_tape *tape, const node *a, const void *const *directions, int k, const void *scales,
                       gradient into) {
  const int64_t n = order_of(a);
  if (numel_of(a) == 0) return;
  double *squares = tgi_scratch(tape, n * n, (size_t)(k + 3) * sizeof *squares);
  int64_t *lists = tgi_scratch(tape, 2 * (n + k + 1), sizeof *lists);
  if (!squares || !lists) return;
  expansion x = {n,
                 k,
                 squares,
                 lists,
                 lists + n,
                 .directions = squares + 3 * n * n,
                 .chosen = lists + 2 * n,
                 .permuted = lists + 2 * n + k + 1,
                 .result = squares + n * n,
                 .spare = squares + 2 * n * n};
  for (int64_t i = 0, count = matrices_in(a); i < count && !failed(tape); i++) {
    expand(tape, &x, a, directions, i * n * n, scales ? tgi_read(scales, a->dtype, i) : 1);
    tgi_convert(x.result, a->dtype, x.spare, TG_F64, n * n);
    tgi_put_part(tape, a->dtype, gradient_from(into, a->dtype, i * n * n), x.result, n, WHOLE_MATRIX);
  }
}

// ---- The operation. Its gradient in a has `grad` as one more direction, and that in a direction has `grad` instead.
// ----

static void cofactors_shape(tg_tape *tape, node *y) { tgi_give_value(tape, y, y->in[0]->dtype, shape_of(y->in[0])); }

static const void **directions_of(tg_tape *tape, const node *y) {
  const void **directions = tgi_scratch(tape, y->input_count, sizeof *directions);
  for (int i = 1; directions && i < y->input_count; i++) directions[i - 1] = data_of(y->in[i]);
  return directions;
}

static void cofactors_forward(tg_tape *tape, node *y) {
  const void **directions = directions_of(tape, y);
  if (directions) tgi_put_cofactors(tape, y->in[0], directions, y->input_count - 1, NULL, (gradient){data_of(y)});
}

static void cofactors_backward(tg_tape *tape, const node *y, const void *grad, const gradient *into) {
  for (int i = 0, k = y->input_count - 1; i <= k; i++) {
    const void **directions = into[i].data ? directions_of(tape, y) : NULL;
    if (!directions) continue;
    directions[i ? i - 1 : k] = grad;
    tgi_put_cofactors(tape, y->in[0], directions, i ? k : k + 1, NULL, into[i]);
  }
}

static tg_tensor cofactors_recorded(tg_tape *tape, const node *y, int input, tg_tensor grad) {
  SCOPED tg_tensor *in = tgi_pool_take(tape, y->input_count + 1, sizeof *in);
  if (!in) return invalid(tape);
  for (int i = 0; i < y->input_count; i++) in[i] = input_of(tape, y, i);
  in[input ? input : y->input_count] = grad;
  return tgi_cofactors(tape, in, y->input_count + !input);
}

OPERATION(cofactors_op) = {.name = "cofactors",
                           .shape = cofactors_shape,
                           .forward = cofactors_forward,
                           .backward = cofactors_backward,
                           .reads = ALL_INPUTS,
                           .recorded = cofactors_recorded,
                           .internal = true};

tg_tensor tgi_cofactors(tg_tape *tape, const tg_tensor *matrices, int count) {
  return tgi_run(tape, &cofactors_op, matrices, count, NULL);
}
