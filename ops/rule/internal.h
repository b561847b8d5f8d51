// Internal elementwise operations. Each names a slope, or a part of one, whose textbook formula would lose digits.
#pragma once

#include "tapegrad/engine.h"

tg_tensor tgi_sech2(tg_tensor x);             // 1 / cosh^2 x
tg_tensor tgi_one_minus_square(tg_tensor x);  // 1 - x^2
tg_tensor tgi_normal_cdf(tg_tensor x);        // Phi(x)
tg_tensor tgi_normal_pdf(tg_tensor x);        // phi(x)
tg_tensor tgi_gelu_slope(tg_tensor x);        // gelu'(x)
tg_tensor tgi_gelu_cubic(tg_tensor x);        // sqrt(2 / pi) (x + 0.044715 x^3)
tg_tensor tgi_gelu_tanh_slope(tg_tensor x);   // gelu_tanh'(x)
tg_tensor tgi_mish_slope(tg_tensor x);        // mish'(x)

tg_tensor tgi_polygamma(tg_tensor x, tg_tensor n);        // the nth derivative of digamma; n is a whole constant
tg_tensor tgi_pow_slope_a(tg_tensor a, tg_tensor b);      // b a^(b - 1)
tg_tensor tgi_pow_slope_b(tg_tensor a, tg_tensor b);      // a^b ln a
tg_tensor tgi_hypot_slope(tg_tensor a, tg_tensor b);      // a / hypot(a, b)
tg_tensor tgi_atan2_slope(tg_tensor a, tg_tensor b);      // b / (a^2 + b^2)
tg_tensor tgi_logaddexp_slope(tg_tensor a, tg_tensor b);  // sigmoid(a - b)
tg_tensor tgi_exp_quotient(tg_tensor a, tg_tensor b);     // e^(a / b); b is a constant
