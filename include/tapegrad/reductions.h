// Reductions, and other operations along an axis. The plain forms reduce everything, to rank 0. The *_over forms reduce
// the listed axes, which stay with size 1 if keep_dims is set; an empty list means every axis. An axis out of range or
// listed twice is TG_ERROR_SHAPE. No result drifts with the number of elements, or overflows before its true value
// does.
#pragma once

#include "tapegrad/engine.h"

TG_BEGIN_DECLARATIONS

// ---- Sums and products ----

// The sum, 0 if there are no elements. Integers and bool give i64.
tg_tensor tg_sum(tg_tensor x);
// The sum over some axes.
tg_tensor tg_sum_over(tg_tensor x, tg_dims axes, bool keep_dims);
// The mean, NaN if there are no elements.
tg_tensor tg_mean(tg_tensor x);
// The mean over some axes.
tg_tensor tg_mean_over(tg_tensor x, tg_dims axes, bool keep_dims);
// The product, 1 if there are no elements. Integers and bool give i64. Its derivatives, up to order 11, are right at
// zeros too.
tg_tensor tg_prod(tg_tensor x);
// The product over some axes.
tg_tensor tg_prod_over(tg_tensor x, tg_dims axes, bool keep_dims);
// The running sum along an axis, in x's shape. Integers and bool give i64.
tg_tensor tg_cumsum(tg_tensor x, int axis);
// The running product along an axis, in x's shape, with types and derivatives as for tg_prod.
tg_tensor tg_cumprod(tg_tensor x, int axis);

// ---- Spread. A large mean costs no digits. ----

// sum (x - mean)^2 / max(n - correction, 0). A correction of 1, PyTorch's default, makes it unbiased.
tg_tensor tg_var(tg_tensor x, int correction);
// The variance over some axes.
tg_tensor tg_var_over(tg_tensor x, tg_dims axes, bool keep_dims, int correction);
// The square root of tg_var. Where it is 0, its gradient is 0 and its second derivative NaN.
tg_tensor tg_std(tg_tensor x, int correction);
// The standard deviation over some axes.
tg_tensor tg_std_over(tg_tensor x, tg_dims axes, bool keep_dims, int correction);
// sqrt(sum x^2). Where it is 0, its gradient is 0 and its second derivative NaN.
tg_tensor tg_norm(tg_tensor x);
// That norm over some axes.
tg_tensor tg_norm_over(tg_tensor x, tg_dims axes, bool keep_dims);
// x / max(norm, eps), for the norm along an axis. PyTorch's default eps is 1e-12; one that is negative or not finite is
// TG_ERROR_ARGUMENT.
tg_tensor tg_normalize(tg_tensor x, int axis, double eps);

// ---- Extremes, of any type. NaN is both the largest and the smallest. Reducing an empty axis is TG_ERROR_SHAPE. ----

// The largest element. Elements that tie share the gradient equally.
tg_tensor tg_max(tg_tensor x);
// The largest element over some axes.
tg_tensor tg_max_over(tg_tensor x, tg_dims axes, bool keep_dims);
// The smallest element. Elements that tie share the gradient equally.
tg_tensor tg_min(tg_tensor x);
// The smallest element over some axes.
tg_tensor tg_min_over(tg_tensor x, tg_dims axes, bool keep_dims);
// The place of the first largest element along an axis: i64, in x's shape without that axis.
tg_tensor tg_argmax(tg_tensor x, int axis);
// The place of the first smallest element along an axis: i64, in x's shape without that axis.
tg_tensor tg_argmin(tg_tensor x, int axis);

// ---- Truth. An element of any type is true unless it is zero, and the result is bool. ----

// Whether some element is true.
tg_tensor tg_any(tg_tensor x);
// Whether some element is true, over some axes.
tg_tensor tg_any_over(tg_tensor x, tg_dims axes, bool keep_dims);
// Whether no element is false.
tg_tensor tg_all(tg_tensor x);
// Whether no element is false, over some axes.
tg_tensor tg_all_over(tg_tensor x, tg_dims axes, bool keep_dims);

// ---- Exponentials. A row that is all -inf gets a zero gradient; one with +inf or NaN gets NaN. ----

// ln sum e^x: -inf if every element is -inf, or there are none.
tg_tensor tg_logsumexp(tg_tensor x);
// ln sum e^x over some axes.
tg_tensor tg_logsumexp_over(tg_tensor x, tg_dims axes, bool keep_dims);
// The running tg_logsumexp along an axis, in x's shape.
tg_tensor tg_logcumsumexp(tg_tensor x, int axis);
// e^x / sum e^x along an axis, in x's shape. A row that is all -inf gives zeros, and one with +inf or NaN gives NaN.
tg_tensor tg_softmax(tg_tensor x, int axis);
// The logarithm of tg_softmax, accurate where that is tiny or near 1.
tg_tensor tg_log_softmax(tg_tensor x, int axis);

TG_END_DECLARATIONS
