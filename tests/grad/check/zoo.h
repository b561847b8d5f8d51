// Kernels as people write them by hand, over `real`. The test includes this once for float and once for double.
//
// a is [R, C]. Forward sets y, and backward adds to da and db. It may read y, and `saved`, which has room for [R, C].

// clang-format off
POINTWISE(sine, sin(x), cos(x))
POINTWISE(exponential, exp(x), v)
POINTWISE(tanh_from_result, tanh(x), 1 - v * v)
POINTWISE(sigmoid, 1 / (1 + exp(-x)), v * (1 - v))
POINTWISE(silu, x / (1 + exp(-x)), (1 + x / (1 + exp(x))) / (1 + exp(-x)))
POINTWISE(gelu, x * (1 + erf(x * (real)M_SQRT1_2)) / 2,
          (1 + erf(x * (real)M_SQRT1_2)) / 2 + x * exp(-x * x / 2) * (real)(M_2_SQRTPI * M_SQRT1_2 / 2))
POINTWISE(softplus, log1p(exp(x)), 1 - exp(-v))
POINTWISE(relu, fmax(x, (real)0), x > 0)
POINTWISE(leaky_relu, x > 0 ? x : x / 8, x > 0 ? 1 : (real)0.125)
POINTWISE(elu, x > 0 ? x : exp(x) - 1, x > 0 ? 1 : v + 1)
POINTWISE(hard_tanh, fmin(fmax(x, (real)-1), (real)1), fabs(x) < 1)
POINTWISE(hard_shrink, fabs(x) > (real)0.5 ? x : 0, fabs(x) > (real)0.5)
POINTWISE(logarithm, log(fabs(x)), 1 / x)
POINTWISE(root, sqrt(fabs(x)), 1 / (2 * copysign(v, x)))
POINTWISE(bell, exp(-x * x), -2 * x * v)
POINTWISE(tiny_cube, x * x * x * (real)1e-4, 3 * x * x * (real)1e-4)

MEAN_LOSS(mean_square, d * d, 2 * d)
MEAN_LOSS(mean_absolute, fabs(d), (d > 0) - (d < 0))
MEAN_LOSS(huber, fabs(d) < 1 ? d * d / 2 : fabs(d) - (real)0.5, fmin(fmax(d, (real)-1), (real)1))
MEAN_LOSS(log_cosh, log(cosh(d)), tanh(d))
MEAN_LOSS(logistic, log1p(exp(-d)), -1 / (1 + exp(d)))

FORWARD(product, ALIKE, ALIKE) { EACH(i, N) y[i] = a[i] * b[i]; }
BACKWARD(product) { EACH(i, N) da[i] += dy[i] * b[i], db[i] += dy[i] * a[i]; }

FORWARD(swiglu, ALIKE, ALIKE) { EACH(i, N) y[i] = a[i] * b[i] * (saved[i] = 1 / (1 + exp(-a[i]))); }
BACKWARD(swiglu) {
  EACH(i, N) da[i] += dy[i] * b[i] * saved[i] * (1 + a[i] * (1 - saved[i])), db[i] += dy[i] * a[i] * saved[i];
}

FORWARD(maximum, ALIKE, ALIKE) { EACH(i, N) y[i] = fmax(a[i], b[i]); }
BACKWARD(maximum) { EACH(i, N) (a[i] >= b[i] ? da : db)[i] += dy[i]; }

FORWARD(bias_tanh, ROW, ALIKE) { EACH(i, N) y[i] = tanh(a[i] + b[i % C]); }
BACKWARD(bias_tanh) {
  EACH(i, N) { const real g = dy[i] * (1 - y[i] * y[i]); da[i] += g, db[i % C] += g; }
}

FORWARD(matvec, ROW, COLUMN) { EACH(i, N) y[i / C] += a[i] * b[i % C]; }
BACKWARD(matvec) { EACH(i, N) da[i] += dy[i / C] * b[i % C], db[i % C] += dy[i / C] * a[i]; }

FORWARD(matmul, SQUARE, ALIKE) { EACH(r, R) EACH(k, C) EACH(c, C) y[r * C + c] += a[r * C + k] * b[k * C + c]; }
BACKWARD(matmul) {
  EACH(r, R) EACH(k, C) EACH(c, C) {
    da[r * C + k] += dy[r * C + c] * b[k * C + c];
    db[k * C + c] += dy[r * C + c] * a[r * C + k];
  }
}

FORWARD(dense_relu, SQUARE, ALIKE) { NAME(matmul_forward)(a, b, y, saved, R, C); EACH(i, N) y[i] = fmax(y[i], (real)0); }
BACKWARD(dense_relu) {
  EACH(i, N) saved[i] = y[i] > 0 ? dy[i] : 0;
  NAME(matmul_backward)(a, b, y, NULL, saved, da, db, R, C);
}

FORWARD(convolution, THREE, ALIKE) { EACH(i, N) EACH(k, 3) if (i % C >= k) y[i] += b[k] * a[i - k]; }
BACKWARD(convolution) { EACH(i, N) EACH(k, 3) if (i % C >= k) da[i - k] += dy[i] * b[k], db[k] += dy[i] * a[i - k]; }

FORWARD(transpose, NONE, ALIKE) { EACH(i, N) y[i % C * R + i / C] = a[i]; }
BACKWARD(transpose) { EACH(i, N) da[i] += dy[i % C * R + i / C]; }

FORWARD(gather_rows, NONE, ALIKE) { EACH(i, N) y[i] = a[i / C * (i / C) % R * C + i % C]; }
BACKWARD(gather_rows) { EACH(i, N) da[i / C * (i / C) % R * C + i % C] += dy[i]; }

FORWARD(running_sum, NONE, ALIKE) { EACH(i, N) y[i] = a[i] + (i % C ? y[i - 1] : 0); }
BACKWARD(running_sum) { EACH(r, R) { real sum = 0; for (int c = C; c--;) da[r * C + c] += sum += dy[r * C + c]; } }

FORWARD(recurrence, NONE, ALIKE) { EACH(i, N) y[i] = tanh(a[i] + (i % C ? y[i - 1] / 2 : 0)); }
BACKWARD(recurrence) {
  EACH(r, R) {
    real g = 0;
    for (int i = (r + 1) * C; i-- > r * C;) da[i] += g = (dy[i] + g / 2) * (1 - y[i] * y[i]);
  }
}

FORWARD(rotary, NONE, ALIKE) {
  EACH(i, N / 2) {
    const real s = sin((real)(i % 97)), c = cos((real)(i % 97));
    y[2 * i] = c * a[2 * i] - s * a[2 * i + 1], y[2 * i + 1] = s * a[2 * i] + c * a[2 * i + 1];
  }
}
BACKWARD(rotary) {
  EACH(i, N / 2) {
    const real s = sin((real)(i % 97)), c = cos((real)(i % 97));
    da[2 * i] += c * dy[2 * i] + s * dy[2 * i + 1], da[2 * i + 1] += c * dy[2 * i + 1] - s * dy[2 * i];
  }
}

FORWARD(row_maximum, NONE, COLUMN) {
  EACH(i, N) if (i % C == 0 || a[i] > y[i / C]) y[i / C] = a[i], saved[i / C] = i % C;
}
BACKWARD(row_maximum) { EACH(r, R) da[r * C + (int)saved[r]] += dy[r]; }

FORWARD(row_norm, NONE, COLUMN) { EACH(r, R) y[r] = sqrt(NAME(dot)(a + r * C, a + r * C, C)); }
BACKWARD(row_norm) { EACH(i, N) da[i] += dy[i / C] * a[i] / y[i / C]; }

FORWARD(whole_norm, NONE, ONE) { y[0] = sqrt(NAME(dot)(a, a, N)); }
BACKWARD(whole_norm) { EACH(i, N) da[i] += dy[0] * a[i] / y[0]; }

FORWARD(cosine, ALIKE, COLUMN) {
  EACH(r, R) {
    const real *p = a + r * C, *q = b + r * C;
    y[r] = NAME(dot)(p, q, C) / sqrt((saved[2 * r] = NAME(dot)(p, p, C)) * (saved[2 * r + 1] = NAME(dot)(q, q, C)));
  }
}
BACKWARD(cosine) {
  EACH(i, N) {
    const real aa = saved[i / C * 2], bb = saved[i / C * 2 + 1];
    da[i] += dy[i / C] * (b[i] / sqrt(aa * bb) - y[i / C] * a[i] / aa);
    db[i] += dy[i / C] * (a[i] / sqrt(aa * bb) - y[i / C] * b[i] / bb);
  }
}

FORWARD(softmax, NONE, ALIKE) {
  EACH(r, R) {
    real sum = 0;
    EACH(c, C) sum += saved[r * C + c] = exp(2 * a[r * C + c]);
    EACH(c, C) y[r * C + c] = saved[r * C + c] /= sum;
  }
}
BACKWARD(softmax) {
  EACH(r, R) {
    const real along = NAME(dot)(dy + r * C, saved + r * C, C);
    EACH(c, C) da[r * C + c] += 2 * saved[r * C + c] * (dy[r * C + c] - along);
  }
}

FORWARD(log_sum_exp, NONE, COLUMN) { EACH(i, N) y[i / C] += exp(a[i]); EACH(r, R) y[r] = log(y[r]); }
BACKWARD(log_sum_exp) { EACH(i, N) da[i] += dy[i / C] * exp(a[i] - y[i / C]); }

FORWARD(cross_entropy, NONE, ONE) {
  NAME(softmax_forward)(a, b, saved, saved, R, C);
  EACH(r, R) y[0] -= log(saved[r * C + r % C]) / R;
}
BACKWARD(cross_entropy) { EACH(i, N) da[i] += 2 * dy[0] * (saved[i] - (i % C == i / C % C)) / R; }

FORWARD(rms_norm, ROW, ALIKE) {
  EACH(r, R) saved[r] = 1 / sqrt(NAME(dot)(a + r * C, a + r * C, C) / C + (real)1e-5);
  EACH(i, N) y[i] = a[i] * saved[i / C] * b[i % C];
}
BACKWARD(rms_norm) {
  EACH(r, R) {
    real along = 0;
    EACH(c, C) along += dy[r * C + c] * b[c] * a[r * C + c] * saved[r] * saved[r] / C;
    EACH(c, C) da[r * C + c] += saved[r] * (dy[r * C + c] * b[c] - a[r * C + c] * along);
    EACH(c, C) db[c] += dy[r * C + c] * a[r * C + c] * saved[r];
  }
}

// Of `count` elements that are `step` apart.
static void NAME(standardise)(const real *a, real *y, real *inverse, int count, int step) {
  real mean = 0, variance = 0;
  EACH(i, count) mean += a[i * step] / count;
  EACH(i, count) variance += (a[i * step] - mean) * (a[i * step] - mean) / count;
  *inverse = 1 / sqrt(variance + (real)0.01);
  EACH(i, count) y[i * step] = (a[i * step] - mean) * *inverse;
}
static void NAME(unstandardise)(const real *y, const real *dy, real *da, real inverse, int count, int step) {
  real mean = 0, along = 0;
  EACH(i, count) mean += dy[i * step] / count, along += dy[i * step] * y[i * step] / count;
  EACH(i, count) da[i * step] += inverse * (dy[i * step] - mean - y[i * step] * along);
}

FORWARD(layer_norm, NONE, ALIKE) { EACH(r, R) NAME(standardise)(a + r * C, y + r * C, saved + r, C, 1); }
BACKWARD(layer_norm) { EACH(r, R) NAME(unstandardise)(y + r * C, dy + r * C, da + r * C, saved[r], C, 1); }

FORWARD(batch_norm, NONE, ALIKE) { EACH(c, C) NAME(standardise)(a + c, y + c, saved + c, R, C); }
BACKWARD(batch_norm) { EACH(c, C) NAME(unstandardise)(y + c, dy + c, da + c, saved[c], R, C); }

// The solvers stop at 1e-6, and their gradients are those of the exact solutions.
FORWARD(fixed_point, NONE, ALIKE) {
  EACH(i, N) for (real last = 9; fabs(y[i] - last) > (real)1e-6;) last = y[i], y[i] = tanh(a[i] + last / 2);
}
BACKWARD(fixed_point) { EACH(i, N) da[i] += dy[i] * (1 - y[i] * y[i]) / (1 - (1 - y[i] * y[i]) / 2); }

FORWARD(all_to_one_tolerance, NONE, ALIKE) {
  for (int round = 0, is_done = 0; round < 100 && !is_done; round++) {
    is_done = 1;
    EACH(i, N) { const real next = a[i] + sin(y[i]) / 2; is_done &= fabs(next - y[i]) < (real)1e-6; y[i] = next; }
  }
}
BACKWARD(all_to_one_tolerance) { EACH(i, N) da[i] += dy[i] / (1 - cos(y[i]) / 2); }

FORWARD(bisection, NONE, ALIKE) {
  EACH(i, N) EACH(round, 23) y[i] += (real)(y[i] * (y[i] * y[i] + 1) > a[i] ? -8 : 8) / (1 << round);
}
BACKWARD(bisection) { EACH(i, N) da[i] += dy[i] / (3 * y[i] * y[i] + 1); }
// clang-format on
