// A linear least-squares problem |A u - b| in n unknowns, reduced by rotations to |R u - z| with R upper triangular.
// Rows are added one at a time, so its size does not depend on how many there are. Its numbers must be below 1e150.
#pragma once

#include <stdint.h>

typedef struct {
  int64_t n;
  double *at;  // [R z], n by n + 1; all zeros to begin with
} triangle;

static inline double *row_of(triangle t, int64_t i) { return t.at + i * (t.n + 1); }

// Adds a row of [A b], and leaves it spoiled.
void tgi_add_row(triangle t, double *row);
// Replaces v with the u for which R u = v.
void tgi_solve_triangle(triangle t, double *v);
