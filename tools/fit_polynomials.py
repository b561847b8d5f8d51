"""Prints engine/simd/coefficients.h. Needs mpmath.

    python3 tools/fit_polynomials.py | clang-format --assume-filename=coefficients.h > engine/simd/coefficients.h

Each polynomial interpolates its function at Chebyshev points, which is close to the best fit of its degree.
"""

import struct
from collections.abc import Callable
from typing import Any

import mpmath as mp

Real = Any  # mpmath has no type annotations
Function = Callable[[Real], Real]

mp.mp.dps = 120

MILLS_CENTRE = 3
ROOT_RADIUS = 0.25
LAST_NORMAL_TAIL = 15  # e^(-x^2 / 2) is 0 in f32 from here on


def to_f32(x: Real) -> float:
    return float(struct.unpack("f", struct.pack("f", float(x)))[0])


def fit(function: Function, low: Real, high: Real, count: int) -> list[Real]:
    """Coefficients, lowest power first. The function may have a removable singularity at 0."""
    tiny = mp.mpf(10) ** -30
    return list(reversed(mp.chebyfit(lambda x: function(x if abs(x) > tiny else tiny), [low, high], count)))


def fit_through(first: Real, function: Function, high: Real, count: int) -> list[Real]:
    """A fit from 0 to `high` that is exactly `first` at 0."""
    return [first, *fit(lambda x: (function(x) - first) / x, 0, high, count - 1)]


def print_table(name: str, meaning: str, coefficients: list[Real], f32: bool = True) -> None:
    numbers = ", ".join(f"{to_f32(c):.9e}F" if f32 else f"{float(c):.17e}" for c in coefficients)
    print(f"\n// {meaning}\nstatic const real {name}[] = {{{numbers}}};")


def gelu_slope(x: Real) -> Real:
    return mp.ncdf(x) + x * mp.npdf(x)


def gelu_tanh_slope(x: Real) -> Real:
    return mp.diff(lambda z: z * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (z + mp.mpf("0.044715") * z**3))) / 2, x)


def print_near_root(name: str, slope: Function) -> Real:
    root = mp.findroot(slope, -0.75)
    table = fit(lambda d: slope(root + d) / d, -ROOT_RADIUS, ROOT_RADIUS, 15)
    print_table(f"{name}_NEAR_ROOT", "The slope at root + d, over d, for |d| <= ROOT_RADIUS", table, f32=False)
    print(f"#define {name}_ROOT ({float(root)!r})")
    return root


def print_exponentials() -> None:
    edge = mp.log(2) / 2 * 1.001
    print_table(
        "EXP", "(e^r - 1 - r) / r^2, for |r| <= ln(2) / 2", fit(lambda r: (mp.expm1(r) - r) / r**2, -edge, edge, 5)
    )
    print_table("COSH", "(cosh r - 1) / r^2, in r^2", fit(lambda s: (mp.cosh(mp.sqrt(s)) - 1) / s, 0, edge**2, 3))
    sinh = fit(lambda s: (mp.sinh(mp.sqrt(s)) / mp.sqrt(s) - 1) / s, 0, edge**2, 3)
    print_table("SINH", "(sinh r - r) / r^3, in r^2", sinh)
    log = fit(lambda f: (mp.log1p(f) - f) / f**2, mp.sqrt(0.5) - 1, mp.sqrt(2) - 1, 9)
    print_table("LOG", "(ln(1 + f) - f) / f^2, for 1 + f from sqrt(1/2) to sqrt(2)", log)


def print_sines() -> None:
    edge = (mp.pi / 4 * 1.01) ** 2
    sin = fit(lambda s: (mp.sin(mp.sqrt(s)) / mp.sqrt(s) - 1) / s, 0, edge, 4)
    print_table("SIN", "(sin r - r) / r^3, in r^2, for |r| <= pi / 4", sin)
    cos = fit(lambda s: (mp.cos(mp.sqrt(s)) - 1 + s / 2) / s**2, 0, edge, 3)
    print_table("COS", "(cos r - 1 + r^2 / 2) / r^4, in r^2", cos)
    print("\n// Three floats that add up to pi / 2")
    rest = mp.pi / 2
    for name in ("HIGH", "MIDDLE", "LOW"):
        print(f"#define HALF_PI_{name} ({to_f32(rest):.9e}F)")
        rest -= to_f32(rest)


def print_normal_tails(gelu_root: Real) -> None:
    def scaled(function: Function) -> Function:
        def of_u(u: Real) -> Real:
            a = MILLS_CENTRE * u / (1 - u)
            return function(a) * mp.exp(a**2 / 2)

        return of_u

    high = mp.mpf(LAST_NORMAL_TAIL) / (LAST_NORMAL_TAIL + MILLS_CENTRE)
    cdf = fit_through(mp.mpf(0.5), scaled(lambda a: mp.ncdf(-a) * (1 + a / MILLS_CENTRE)), high, 9)
    print_table("NORMAL_TAIL", "Phi(-a) e^(a^2 / 2) / (1 - u), in u = a / (a + MILLS_CENTRE)", cdf)
    slope = fit_through(0.5 / gelu_root, scaled(lambda a: gelu_slope(-a) / (a + gelu_root)), high, 9)
    print_table("GELU_TAIL", "gelu'(-a) e^(a^2 / 2) / (a + GELU_ROOT), in u", slope)


def main() -> None:
    print("// Polynomials, lowest power first. Written by tools/fit_polynomials.py: change that, not this.")
    print('#pragma once\n\n#include "engine/simd/dispatch.h"\n')
    print(f"#define ROOT_RADIUS {ROOT_RADIUS}")
    gelu_root = print_near_root("GELU", gelu_slope)
    print_near_root("GELU_TANH", gelu_tanh_slope)
    print(f"\n#if REAL_BITS == 32\n\n#define MILLS_CENTRE {MILLS_CENTRE}\n#define LAST_NORMAL_TAIL {LAST_NORMAL_TAIL}")
    print_exponentials()
    print_sines()
    print_normal_tails(gelu_root)
    print("\n#endif")


if __name__ == "__main__":
    main()
