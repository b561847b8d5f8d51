// Polynomials, lowest power first. Written by tools/fit_polynomials.py: change that, not this.
#pragma once

#include "engine/simd/dispatch.h"

#define ROOT_RADIUS 0.25

// The slope at root + d, over d, for |d| <= ROOT_RADIUS
static const real GELU_NEAR_ROOT[] = {4.31493992314046892e-01,  3.88284982990551975e-01,  -1.81996763986710872e-02,
                                      -1.14008233297221706e-01, -1.47715221482442663e-02, 1.94216798381883909e-02,
                                      4.53922837911308486e-03,  -2.23953806802228888e-03, -7.44826837734796653e-04,
                                      1.86339744247353734e-04,  8.61594418266232065e-05,  -1.12143392791083357e-05,
                                      -7.74768991916072865e-06, 4.32423505607310089e-07,  5.62027996141057132e-07};
#define GELU_ROOT (-0.7517915246935645)

// The slope at root + d, over d, for |d| <= ROOT_RADIUS
static const real GELU_TANH_NEAR_ROOT[] = {4.30400091024858489e-01,  3.87518446135788897e-01,  -1.57828535218480295e-02,
                                           -1.13944483080957032e-01, -1.66193283430517182e-02, 1.96823094594958531e-02,
                                           5.26105925477609541e-03,  -2.42273182015152700e-03, -9.27442011896404219e-04,
                                           2.63926632648019523e-04,  1.24251841999887213e-04,  -3.49349938216619499e-05,
                                           -1.59417285671065188e-05, 5.69121741497693952e-06,  2.33496619411203457e-06};
#define GELU_TANH_ROOT (-0.7524614220710163)

#if REAL_BITS == 32

#define MILLS_CENTRE 3
#define LAST_NORMAL_TAIL 15

// (e^r - 1 - r) / r^2, for |r| <= ln(2) / 2
static const real EXP[] = {5.000000000e-01F, 1.666657627e-01F, 4.166655242e-02F, 8.363232948e-03F, 1.392625039e-03F};

// (cosh r - 1) / r^2, in r^2
static const real COSH[] = {5.000000000e-01F, 4.166646302e-02F, 1.393373124e-03F};

// (sinh r - r) / r^3, in r^2
static const real SINH[] = {1.666666716e-01F, 8.333310485e-03F, 1.989107986e-04F};

// (ln(1 + f) - f) / f^2, for 1 + f from sqrt(1/2) to sqrt(2)
static const real LOG[] = {-4.999999702e-01F, 3.333333135e-01F,  -2.500078082e-01F, 2.000123411e-01F, -1.662664562e-01F,
                           1.420485526e-01F,  -1.312755495e-01F, 1.272267252e-01F,  -7.673641294e-02F};

// (sin r - r) / r^3, in r^2, for |r| <= pi / 4
static const real SIN[] = {-1.666666716e-01F, 8.333331905e-03F, -1.984003902e-04F, 2.724378191e-06F};

// (cos r - 1 + r^2 / 2) / r^4, in r^2
static const real COS[] = {4.166666418e-02F, -1.388827921e-03F, 2.454287096e-05F};

// Three floats that add up to pi / 2
#define HALF_PI_HIGH (1.570796371e+00F)
#define HALF_PI_MIDDLE (-4.371138829e-08F)
#define HALF_PI_LOW (-1.715124510e-15F)

// Phi(-a) e^(a^2 / 2) / (1 - u), in u = a / (a + MILLS_CENTRE)
static const real NORMAL_TAIL[] = {5.000000000e-01F,  -6.968268156e-01F, 3.563400209e-01F,
                                   6.920468807e-02F,  -8.844815940e-02F, -3.032200597e-02F,
                                   -1.239786670e-02F, 6.060294434e-02F,  -2.520761639e-02F};

// gelu'(-a) e^(a^2 / 2) / (a + GELU_ROOT), in u
static const real GELU_TAIL[] = {-6.650779843e-01F, 5.299603343e-01F,  -3.481032848e-01F,
                                 4.592036083e-02F,  5.340794846e-02F,  6.255428889e-04F,
                                 -1.650697738e-02F, -4.363422748e-03F, 5.216835067e-03F};

#endif
