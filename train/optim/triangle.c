#include "train/optim/triangle.h"

#include <math.h>

// Each Givens rotation clears one element of the row.
void tgi_add_row(triangle t, double *row) {
  for (int64_t i = 0; i < t.n; i++) {
    if (row[i] == 0) continue;
    double *own = row_of(t, i), length = sqrt(own[i] * own[i] + row[i] * row[i]);
    if (length < 1e-150) length = hypot(own[i], row[i]);
    const double cosine = own[i] / length, sine = row[i] / length;
    own[i] = length;
    for (int64_t j = i + 1; j <= t.n; j++) {
      const double above = own[j];
      own[j] = cosine * above + sine * row[j];
      row[j] = cosine * row[j] - sine * above;
    }
  }
}

void tgi_solve_triangle(triangle t, double *v) {
  for (int64_t i = t.n - 1; i >= 0; i--) {
    const double *row = row_of(t, i);
    for (int64_t j = i + 1; j < t.n; j++) v[i] -= row[j] * v[j];
    v[i] /= row[i];
  }
}
