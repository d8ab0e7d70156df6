"""What generated kernels call: elementary functions that the compiler can vectorise.

A call into libm keeps a loop scalar, which is about five times slower. These versions are
branch-free polynomials over a float's bits, good to 2 ulp (`pow` to ``|y log x|`` ulp).
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])
f64, i64 = types.float64, types.int64

LN2_HIGH = float.fromhex("0x1.62e42feep-1")  # short, so its product with an exponent is exact
LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
LOG2_E = 1 / math.log(2)
SMALLEST_NORMAL = 2.0**-1022
# Adding this rounds to a whole number and leaves it in the low bits. It converts between floats
# and 64-bit integers without the instructions for that, which only AVX-512 has.
ROUNDER = 1.5 * 2.0**52
ROUNDER_BITS = 0x4338000000000000
ONE_BITS = 0x3FF0000000000000
ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


def _instruction(signature: Any, emit: Callable[..., Any]) -> Callable[..., Any]:
    """A function that is a few LLVM instructions."""
    typed = signature, lambda context, builder, _, args: emit(builder, *args)
    typers = [lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed]
    return cast(Callable[..., Any], intrinsic(typers[len(signature.args) - 1]))


def _inlined(function: F) -> F:
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(F, njit(forceinline=True, error_model="numpy", **options)(function))


def _fma(builder: Any, *args: Any) -> Any:
    double = ir.DoubleType()
    kind = ir.FunctionType(double, [double] * 3)
    return builder.call(builder.module.declare_intrinsic("llvm.fmuladd", [double], kind), args)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    flags = ("nnan", "nsz")
    return builder.select(builder.fcmp_ordered(">", a, b, flags=flags), a, b, flags=flags)


def _polynomial(coefficients: list[float]) -> Callable[[float], float]:
    def horner(builder: Any, x: Any) -> Any:
        total = x.type(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = _fma(builder, total, x, x.type(coefficient))
        return total

    return _instruction(f64(f64), horner)


_bits = _instruction(i64(f64), lambda builder, x: builder.bitcast(x, ir.IntType(64)))
_float = _instruction(f64(i64), lambda builder, x: builder.bitcast(x, ir.DoubleType()))
_exponent_field = _instruction(i64(i64), lambda builder, x: builder.lshr(x, x.type(52)))
fma = _instruction(f64(f64, f64, f64), _fma)
where = _instruction(f64(types.boolean, f64, f64), lambda builder, *args: builder.select(*args))
# Only these two may be reordered across rows. Blanket fastmath would also remove checks for NaN.
add_up = _instruction(f64(f64, f64), lambda builder, a, b: builder.fadd(a, b, flags=("reassoc",)))
keep_largest = _instruction(f64(f64, f64), _larger)

_exp_tail = _polynomial([1 / math.factorial(n) for n in range(2, 14)])  # (e^r - 1 - r) / r²
_atanh_tail = _polynomial([2 / n for n in range(3, 23, 2)])  # (2 atanh(s) - 2s) / s³, in s²


@_inlined
def maximum(a: float, b: float) -> Any:
    return where((a > b) | (a != a), a, b)


@_inlined
def minimum(a: float, b: float) -> Any:
    return where((a < b) | (a != a), a, b)


@_inlined
def _split_exp(x: float, lowest: float) -> tuple[float, float, float]:
    """k, r and t such that e^x = 2^k (1 + r + t), where t is small beside r."""
    x = where(x < lowest, lowest, where(x > 710.0, 710.0, x))
    k = fma(x, LOG2_E, ROUNDER) - ROUNDER
    high = fma(k, -LN2_HIGH, x)
    r = fma(k, -LN2_LOW, high)
    return k, high, fma(r * r, _exp_tail(r), -LN2_LOW * k)


@_inlined
def exp(x: float) -> Any:
    k, r, t = _split_exp(x, -746.0)
    # Two factors, since 2^k alone can be out of range where the result is not.
    half = fma(k, 0.5, ROUNDER)
    rest = k - (half - ROUNDER) + ROUNDER
    return (1.0 + (r + t)) * _float((_bits(half) + 1023) << 52) * _float((_bits(rest) + 1023) << 52)


@_inlined
def expm1(x: float) -> Any:
    k, r, t = _split_exp(x, -40.0)
    half = _float((_bits(k + ROUNDER) + 1022) << 52)  # 2^(k-1)
    return where(k == 0.0, r + t, 2.0 * fma(half, t, fma(half, r, half - 0.5)))


@_inlined
def _log_of_sum(x: float, small: float, shift: float) -> Any:
    """log(x + small) - shift · log 2, for a normal x and a `small` below its last digit."""
    biased = _exponent_field(_bits(x) + (ONE_BITS - ROOT_HALF_BITS))
    k = _float(biased + ROUNDER_BITS) - (ROUNDER + 1023.0) - shift
    m = _float(_bits(x) - (biased << 52) + ONE_BITS)  # x / 2^k, within a factor √2 of 1
    f = fma(small, where(k < 64.0, _float((2046 - biased) << 52), 0.0), m - 1.0)
    s = f / (2.0 + f)
    half_square = 0.5 * f * f
    tail = fma(s, fma(s * s, _atanh_tail(s * s), half_square), k * LN2_LOW)
    result = fma(k, LN2_HIGH, f - (half_square - tail))
    edge = where(x == 0.0, -math.inf, where(x > 0.0, x, math.nan))
    return where((x > 0.0) & (x < math.inf), result, edge)


@_inlined
def log(x: float) -> Any:
    tiny = x < SMALLEST_NORMAL
    return _log_of_sum(where(tiny, x * 2.0**54, x), 0.0, where(tiny, 54.0, 0.0))


@_inlined
def log1p(x: float) -> Any:
    rounded = 1.0 + x
    return _log_of_sum(rounded, x - (rounded - 1.0), 0.0)


@_inlined
def power(x: float, y: float) -> Any:
    size = exp(y * log(abs(x)))
    whole = abs(y) + 2.0**52
    odd = where((_bits(whole) & 1) == 1, -size, size)
    signed = where(x < 0.0, where(whole - 2.0**52 == abs(y), odd, math.nan), size)
    return where((y == 0.0) | (x == 1.0), 1.0, signed)
