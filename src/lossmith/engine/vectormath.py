"""The graph's operations on vectors, with elementary functions of our own.

libm takes one number at a time, which is about five times slower. These are polynomials over a
float's bits, good to 2 ulp. `log1p_ratio` and `log_cosh_series` are good to 5, and `power` to about
``|y log x|``.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce

from lossmith.engine.lanes import FLOATS, MASK, NUMBERS, Vector, operation

LN2_HIGH = float.fromhex("0x1.62e42feep-1")  # short, so its product with an exponent is exact
LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, and leaves that in the low bits
ONE_BITS = 1023 << 52
ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
ORDINARY = 1000  # the largest exponent, of either sign, that the quick logarithm takes

# Chebyshev fits (mpmath.chebyfit), lowest power first.
# (2 atanh(s) - 2s) / s³ as a polynomial in s², for |s| up to 3 - 2√2.
ATANH_TAIL = [
    0.666666666666667,
    0.39999999999899505,
    0.28571428625975487,
    0.2222221113479508,
    0.18182889125261723,
    0.15331721600556042,
    0.14616449685043406,
]
# The same for |s| up to 0.2012.
WIDER_ATANH_TAIL = [
    0.6666666666666666,
    0.40000000000008523,
    0.2857142856701462,
    0.2222222309164114,
    0.18181734246400322,
    0.1538900212516573,
    0.13207080082069364,
    0.13629110721861268,
]
# (e^r - 1 - r) / r², for |r| up to ln(2) / 2.
EXP_TAIL = [
    0.5,
    0.1666666666666667,
    0.04166666666666667,
    0.008333333333326141,
    0.0013888888888883752,
    0.00019841269874800493,
    2.4801587325533363e-05,
    2.7557255425746435e-06,
    2.7557273661348637e-07,
    2.510520637395701e-08,
    2.0914679376583935e-09,
]
# log(cosh x) / x² as a polynomial in x², for |x| up to 1.
SMALL_LOG_COSH = [
    0.5,
    -0.08333333333333108,
    0.022222222222053067,
    -0.0067460317410084555,
    0.0021869487752007918,
    -0.0007386022204321077,
    0.0002565759865330968,
    -9.097002146219214e-05,
    3.271939287579791e-05,
    -1.1823332233363504e-05,
    4.187437739149353e-06,
    -1.3729456929291544e-06,
    3.7585381118136593e-07,
    -7.274045244955428e-08,
    7.149426687319922e-09,
]
# log(1 + t) / t, for t from 0 to e⁻².
SMALL_LOG1P = [
    0.9999999999999998,
    -0.4999999999997064,
    0.33333333326155973,
    -0.24999999317471858,
    0.19999966926057436,
    -0.16665741715456067,
    0.1426985100581723,
    -0.12329492125821995,
    0.09975904168655293,
    -0.05558425103486282,
]

operation(NUMBERS, "op_add")(Vector.__add__)
operation(NUMBERS, "op_sub")(Vector.__sub__)
operation(NUMBERS, "op_mul")(Vector.__mul__)
operation(NUMBERS, "op_div")(Vector.__truediv__)
operation(NUMBERS, "op_neg")(Vector.__neg__)
operation(NUMBERS, "op_abs")(Vector.__abs__)
operation(NUMBERS, "op_where")(Vector.select)
operation(NUMBERS, "op_sqrt")(lambda x: x.call("sqrt"))
operation(NUMBERS, "op_max")(lambda a, b: ((a < b) | b.compare("!=", b)).select(b, a))
operation(NUMBERS, "op_min")(lambda a, b: ((a > b) | b.compare("!=", b)).select(b, a))
operation(MASK, "op_lt")(Vector.__lt__)
operation(MASK, "op_le")(lambda a, b: a.compare("<=", b))
operation(MASK, "op_eq")(lambda a, b: a.compare("==", b))
operation(MASK, "op_ne")(lambda a, b: a.compare("!=", b))
operation(MASK, "op_is_column")(lambda a, b: a.compare("==", b))
operation(MASK, "op_and")(Vector.__and__)
operation(MASK, "op_or")(Vector.__or__)
operation(MASK, "op_not")(lambda mask: mask.emit("not_", mask))


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Horner's rule on the even and the odd powers side by side, which halves the wait."""
    square = x * x
    even, odd = (
        reduce(lambda total, c: total.fma(square, c), part[-2::-1], x.like(part[-1]))
        for part in (coefficients[::2], coefficients[1::2])
    )
    return odd.fma(x, even)


def _usually(holds: Vector, quick: Callable[[], Vector], careful: Callable[[], Vector]) -> Vector:
    """Branch to the quick code if the mask holds in every lane."""
    builder, results = holds.builder, []
    with builder.if_else(holds.all(), likely=True) as branches:
        for branch, emit in zip(branches, (quick, careful), strict=True):
            with branch:
                results.append((emit().as_variable(), builder.block))
    merged = builder.phi(results[0][0].type)
    for result in results:
        merged.add_incoming(*result)
    return Vector.of(builder, merged)


def _split_exp(x: Vector, lowest: float) -> tuple[Vector, Vector, Vector]:
    """k, r and t such that e^x = 2^k (1 + r + t), where r is exact and t is small."""
    x = (x < lowest).select(lowest, x)
    x = (x > 710.0).select(710.0, x)
    k = x.fma(1 / math.log(2), ROUNDER) - ROUNDER
    exact, rest = k.fma(-LN2_HIGH, x), k * -LN2_LOW
    r = exact + rest
    return k, exact, (r * r).fma(_polynomial(r, EXP_TAIL), rest)


def _two_to_the(k: Vector) -> Vector:
    return ((k + (ROUNDER + 1023)).bits() << 52).from_bits()


@operation(NUMBERS, "op_exp")
def exp(x: Vector) -> Vector:
    k, r, t = _split_exp(x, -746.0)
    mantissa = r + t + 1.0

    def in_two_steps() -> Vector:  # 2^k alone can be out of range where the result is not
        half = k.fma(0.5, ROUNDER) - ROUNDER
        return mantissa * _two_to_the(half) * _two_to_the(k - half)

    return _usually(abs(k) < 1000.0, lambda: mantissa * _two_to_the(k), in_two_steps)


@operation(NUMBERS, "op_expm1")
def expm1(x: Vector) -> Vector:
    k, r, t = _split_exp(x, -40.0)
    half = _two_to_the(k - 1.0)
    return k.compare("==", 0.0).select(r + t, half.fma(t, half.fma(r, half - 0.5)) * 2.0)


def _quick_log(a: Vector, x: Vector, shift: Vector | None = None) -> Vector:
    exponent = ((a + x).bits() - ROOT_HALF_BITS) & -(1 << 52)
    scale = (exponent.like(ONE_BITS) - exponent).from_bits()
    f = x.fma(scale, a.fma(scale, -1.0))  # (a + x) / 2^k - 1, without rounding a + x
    k = x.emit("sitofp", exponent >> 52, FLOATS)
    s = f / (f + 2.0)  # log(1 + f) = 2 atanh(s)
    z = s * s
    log_of_mantissa = s.fma(z.fma(_polynomial(z, ATANH_TAIL), -f), f)
    return (k if shift is None else k + shift).fma(math.log(2), log_of_mantissa)


@operation(NUMBERS, "op_log_sum")
def log_sum(a: Vector, x: Vector) -> Vector:
    """``log(a + x)``, where each a is 0 or 1."""
    total = a + x

    def careful() -> Vector:
        tiny, huge = total < 2.0**-ORDINARY, total > 2.0 ** (ORDINARY - 1)
        scaled = x * tiny.select(2.0**100, huge.select(2.0**-100, 1.0))
        result = _quick_log(a, scaled, tiny.select(-100.0, huge.select(100.0, 0.0)))
        edge = total.compare("==", 0.0).select(-math.inf, (total > 0.0).select(total, math.nan))
        return ((total > 0.0) & (total < math.inf)).select(result, edge)

    return _usually(_is_ordinary(total), lambda: _quick_log(a, x), careful)


@operation(NUMBERS, "op_log")
def log(x: Vector) -> Vector:
    return log_sum(x.like(0.0), x)


@operation(NUMBERS, "op_log1p")
def log1p(x: Vector) -> Vector:
    return log_sum(x.like(1.0), x)


@operation(NUMBERS, "op_log_cosh_series")
def log_cosh_series(x: Vector) -> Vector:
    """``log(cosh x)``. From `expm1` and `log1p` it is one long chain, with two divisions."""
    size = abs(x)
    k, r, rest = _split_exp(size * -2.0, -80.0)
    scale = _two_to_the(k)
    t = scale.fma(r + rest, scale)
    far = t.fma(_polynomial(t, SMALL_LOG1P), size - math.log(2))
    return (size < 1.0).select(x * x * _polynomial(x * x, SMALL_LOG_COSH), far)


def _is_ordinary(x: Vector) -> Vector:
    """Positive, and far from both ends of the range of floats."""
    return x.bits() - (ONE_BITS - (ORDINARY << 52)) < 2 * ORDINARY << 52


def _brought_near(x: Vector, target: Vector) -> tuple[Vector, Vector]:
    """k and x · 2^k, which is within a factor 1.5 of the target. Both must be ordinary."""
    exponent = (target.bits() - x.bits() + (1 << 51)) & -(1 << 52)
    return x.emit("sitofp", exponent >> 52, FLOATS), (x.bits() + exponent).from_bits()


def _atanh_tail(s: Vector) -> Vector:
    """``2 atanh(s) - 2s``, where s is ``(a - b) / (a + b)`` for numbers brought near."""
    return s * (s * s) * _polynomial(s * s, WIDER_ATANH_TAIL)


@operation(NUMBERS, "op_log1p_ratio")
def log1p_ratio(excess: Vector, base: Vector) -> Vector:
    """``log1p(excess / base)`` for a ratio of 0 or more, even one that overflows. One division."""
    a = base + excess

    def quick() -> Vector:
        k, b = _brought_near(base, a)
        s = (excess + (base - b)) / (a + b)
        return k.fma(math.log(2), s.fma(2.0, _atanh_tail(s)))

    def careful() -> Vector:
        ratio = excess / base
        return (ratio < math.inf).select(log1p(ratio), log(excess) - log(base))

    return _usually(_is_ordinary(a) & _is_ordinary(base), quick, careful)


@operation(NUMBERS, "op_relative_entropy")
def relative_entropy(p: Vector, q: Vector) -> Vector:
    """``p ln(p / q) - p + q``, with one division. Near p = q, its first terms cancel on paper."""
    is_zero = p.compare("==", 0.0)
    a = is_zero.select(q, p)

    def quick() -> Vector:
        k, b = _brought_near(q, a)
        s = (a - b) / (a + b)
        return a.fma(k.fma(math.log(2), _atanh_tail(s)), s.fma(a - b, q - b))

    def careful() -> Vector:
        return a * (log(a) - log(q)) - (a - q)

    return is_zero.select(q, _usually(_is_ordinary(a) & _is_ordinary(q), quick, careful))


@operation(NUMBERS, "op_pow")
def power(x: Vector, y: Vector) -> Vector:
    size = exp(y * log(abs(x)))
    is_whole, is_even = (z.call("floor").compare("==", z) for z in (y, y * 0.5))
    signed = (x < 0.0).select(is_whole.select(is_even.select(size, -size), math.nan), size)
    return (y.compare("==", 0.0) | x.compare("==", 1.0)).select(1.0, signed)
