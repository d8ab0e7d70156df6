"""The graph's operations on vectors, with elementary functions of our own.

libm takes one number at a time, which is about five times slower. These are polynomials over a
float's bits, good to 2 ulp. `log1p_ratio` and `log_cosh_series` are good to 5, and `power` to about
``|y log x|``. No lane's result depends on what the other lanes hold.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce

from lossmith.engine.backends.ir import BITS, Value
from lossmith.engine.backends.precisions import PRECISIONS

LN2 = math.log(2)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule, lowest power first."""
    highest, *others = reversed(coefficients)
    return reduce(lambda total, c: total.fma(x, c), others, x.like(highest))


def _series(x: Value, coefficients: Sequence[float]) -> Value:
    """The same for a small x, on the even and the odd powers side by side to halve the wait."""
    square = x * x
    return polynomial(square, coefficients[1::2]).fma(x, polynomial(square, coefficients[::2]))


def libm(x: Value, name: str) -> Value:
    """A function of the C library, lane by lane."""
    wide = x.to_real("double")
    if not x.lanes:
        return x.code.call_c("double", name, wide).to_real(x.element)
    results = ([x.code.call_c("double", name, y) for y in r.scalars()] for r in wide.registers())
    return wide.with_parts(Value.of(each, x.lanes).parts[0] for each in results).to_real(x.element)


def _usually(holds: Value, quick: Value, careful: Callable[[], Value]) -> Value:
    """The quick result where the mask holds. The careful code runs only if some lane needs it."""
    with quick.code.when(~holds.all(), quick, rarely=True) as result:
        result[0] = holds.select(quick, careful())
    return result[0]


def _split_exp(x: Value) -> tuple[Value, Value, Value]:
    """k, r and t such that e^x = 2^k (1 + r + t), where r is exact and t is small."""
    p = PRECISIONS[x.element]
    k = x.fma(1 / LN2, p.rounder) - p.rounder
    exact, rest = k.fma(-p.ln2_high, x), k * -p.ln2_low
    r = exact + rest
    return k, exact, (r * r).fma(_series(r, p.exp_tail), rest)


def _two_to_the(k: Value) -> Value:
    p = PRECISIONS[k.element]
    return ((k + (p.rounder + p.bias)).bits() << p.fraction).from_bits()


def _is_avx512(x: Value) -> bool:
    return x.lanes * BITS[x.element] == 512


def _avx512(instruction: str, x: Value) -> str:
    return f"llvm.x86.avx512.{instruction}.p{'d' if x.element == 'double' else 's'}.512"


def _scaled(x: Value, k: Value, *, is_in_range: bool = False) -> Value:
    """``x · 2^k``, even if 2^k alone is out of range."""
    code, p = x.code, PRECISIONS[x.element]
    if _is_avx512(x):
        name = _avx512("mask.scalef", x)
        rest = [f"{x.type} poison", f"i{x.lanes} -1", "i32 4"]  # every lane, rounded as usual
        pairs = zip(x.registers(), k.registers(), strict=True)
        return x.with_parts(code.call(x.type, name, [a.typed, b.typed, *rest]) for a, b in pairs)
    if is_in_range:
        return x * _two_to_the(k)

    def in_two_steps() -> Value:
        half = k.fma(0.5, p.rounder) - p.rounder
        return x * _two_to_the(half) * _two_to_the(k - half)

    return _usually(abs(k) < p.ordinary, x * _two_to_the(k), in_two_steps)


def exp(x: Value) -> Value:
    p = PRECISIONS[x.element]
    x = x.at_least(p.exp_range[0]).at_most(p.exp_range[1])
    if _is_avx512(x):
        return _exp_by_table(x)
    k = x.fma(1 / LN2, p.rounder) - p.rounder
    r = k.fma(-p.ln2_low, k.fma(-p.ln2_high, x))
    return _scaled((r * r).fma(_series(r, p.exp_tail), r) + 1.0, k)


def _exp_by_table(x: Value) -> Value:
    """Two registers hold 2^(j / n), so k goes in n-ths and the polynomial is half as long."""
    code, p, n = x.code, PRECISIONS[x.element], 2 * x.lanes
    shifted = x.fma(1 / LN2, p.rounder / n)
    k = shifted - p.rounder / n
    r = k.fma(-p.ln2_low, k.fma(-p.ln2_high, x))
    low, high = x.with_parts(["", ""]).listing(2 ** (j / n) for j in range(n)).registers()
    step = x.with_parts(
        code.call(x.type, _avx512("vpermi2var", x), [low.typed, j.typed, high.typed])
        for j in shifted.bits().registers()
    )
    return _scaled((step * r).fma(polynomial(r, p.short_expm1), step), k)  # which rounds k down


def expm1(x: Value) -> Value:
    k, r, t = _split_exp(x.at_least(-40.0).at_most(PRECISIONS[x.element].exp_range[1]))
    half = _two_to_the(k - 1.0)
    return k.equals(0.0).select(r + t, half.fma(t, half.fma(r, half - 0.5)) * 2.0)


def _quick_log(a: Value, x: Value, shift: Value | None = None) -> Value:
    p = PRECISIONS[x.element]
    exponent = ((a + x).bits() - p.root_half) & -(1 << p.fraction)
    scale = (exponent.like(p.bias << p.fraction) - exponent).from_bits()
    f = x.fma(scale, a.fma(scale, -1.0))  # (a + x) / 2^k - 1, without rounding a + x
    s = f / (f + 2.0)  # log(1 + f) = 2 atanh(s)
    z = s * s
    log_of_mantissa = s.fma(z.fma(_series(z, p.atanh_tail), -f), f)
    return _plus_log(log_of_mantissa, exponent, shift)


def _plus_log(x: Value, exponent: Value, shift: Value | None = None) -> Value:
    """``x + (k + shift) ln 2``, given k in the bits of an exponent, with a sign and no bias."""
    unit = 2.0 ** PRECISIONS[x.element].fraction
    if x.element == "double" and not _is_avx512(x):  # AVX2 converts 64 bits one lane at a time
        exponent, unit = exponent.binary("lshr", 32).cast("trunc", "i32"), unit / 2**32
    k = exponent.cast("sitofp", x.element)
    return (k if shift is None else shift.fma(unit, k)).fma(LN2 / unit, x)


def log_sum(a: Value, x: Value) -> Value:
    """``log(a + x)``, where each a is 0 or 1."""
    total = a + x

    def careful() -> Value:
        shift = (total < 1.0).select(x.like(-100.0), 100.0)
        result = _quick_log(a, x * _two_to_the(-shift), shift)
        edge = total.equals(0.0).select(-math.inf, (total > 0.0).select(total, math.nan))
        return ((total > 0.0) & (total < math.inf)).select(result, edge)

    return _usually(_is_ordinary(total), _quick_log(a, x), careful)


def log(x: Value) -> Value:
    return log_sum(x.like(0.0), x)


def log1p(x: Value) -> Value:
    return log_sum(x.like(1.0), x)


def log_cosh_series(x: Value) -> Value:
    """``log(cosh x)`` is ``log1p(cosh x - 1)`` near 0, and ``|x| - ln 2 + log1p(e^-2|x|)`` beyond.

    The exponential is a cosh and a sinh, so both sides share their polynomials.
    """
    p, size = PRECISIONS[x.element], abs(x)
    is_near, power = size < 0.75, size.at_most(40.0) * -2.0
    k = power.fma(1 / LN2, p.rounder) - p.rounder
    r = is_near.select(size, k.fma(-LN2, power))
    square = r * r
    even = square * polynomial(square, p.cosh_tail)
    decay = _scaled(r.fma(polynomial(square, p.sinh), even) + 1.0, k, is_in_range=True)
    t = is_near.select(even, decay)
    s = t / (t + 2.0)  # log(1 + t) = 2 atanh(s)
    return s.fma(_series(s * s, [2.0, *p.atanh_tail]), is_near.select(0.0, size - LN2))


def _is_ordinary(x: Value, larger: Value | None = None) -> Value:
    """Positive, and far from both ends of the range of floats. So is the `larger`, if given."""
    p = PRECISIONS[x.element]
    if larger is None and _is_avx512(x):  # integers keep off the units that add floats
        return x.bits() - (p.bias - p.ordinary << p.fraction) < 2 * p.ordinary << p.fraction
    limit = 2.0**p.ordinary
    return (x > 1 / limit) & ((larger or x) < limit)


def _brought_near(x: Value, target: Value) -> tuple[Value, Value]:
    """k, in the bits of an exponent, and x · 2^k, which is within a factor 1.5 of the target."""
    unit = 1 << PRECISIONS[x.element].fraction
    exponent = (target.bits() - x.bits() + unit // 2) & -unit
    return exponent, (x.bits() + exponent).from_bits()


def _atanh_tail(s: Value) -> Value:
    """``2 atanh(s) - 2s``, where s is ``(a - b) / (a + b)`` for numbers brought near."""
    square = s * s
    return s * square * _series(square, PRECISIONS[s.element].wider_atanh_tail)


def log1p_ratio(excess: Value, base: Value) -> Value:
    """``log1p(excess / base)`` for a ratio of 0 or more, even one that overflows. One division."""
    a = base + excess
    k, b = _brought_near(base, a)
    s = (excess + (base - b)) / (a + b)

    def careful() -> Value:
        ratio = excess / base
        fits = ratio < math.inf
        top = log_sum(fits.to_real(a.element), fits.select(ratio, excess))
        return fits.select(top, top - log(base))

    quick = _plus_log(s * _series(s * s, [2.0, *PRECISIONS[a.element].wider_atanh_tail]), k)
    return _usually(_is_ordinary(base, a), quick, careful)


def relative_entropy(p: Value, q: Value) -> Value:
    """``p ln(p / q) - p + q``, with one division. Near p = q, its first terms cancel on paper."""
    is_zero = p.equals(0.0)
    a = is_zero.select(q, p)
    k, b = _brought_near(q, a)
    s = (a - b) / (a + b)
    quick = a.fma(_plus_log(_atanh_tail(s), k), s.fma(a - b, q - b))
    is_usual = _is_ordinary(a) & _is_ordinary(q)
    return is_zero.select(q, _usually(is_usual, quick, lambda: a * (log(a) - log(q)) - (a - q)))


def power(x: Value, y: Value) -> Value:
    size = exp(y * log(abs(x)))
    is_whole, is_even = (z.call("floor").equals(z) for z in (y, y * 0.5))
    signed = (x < 0.0).select(is_whole.select(is_even.select(size, -size), math.nan), size)
    return (y.equals(0.0) | x.equals(1.0)).select(1.0, signed)


ELEMENTARY: dict[str, Callable[..., Value]] = {
    "exp": exp,
    "expm1": expm1,
    "log": log,
    "log1p": log1p,
    "log_sum": log_sum,
    "log1p_ratio": log1p_ratio,
    "log_cosh_series": log_cosh_series,
    "relative_entropy": relative_entropy,
    "pow": power,
    "libm": libm,
}
# Each takes a node's arguments and then, if the node has one, its value.
OPERATIONS: dict[str, Callable[..., Value]] = {
    **ELEMENTARY,
    "add": Value.__add__,
    "sub": Value.__sub__,
    "mul": Value.__mul__,
    "div": Value.__truediv__,
    "neg": Value.__neg__,
    "abs": Value.__abs__,
    "sqrt": lambda x: x.call("sqrt"),
    "floor": lambda x: x.call("floor"),
    "polynomial": polynomial,
    "max": lambda a, b: b.equals(b).select(a.at_least(b), b),
    "min": lambda a, b: b.equals(b).select(a.at_most(b), b),
    "where": Value.select,
    "lt": Value.__lt__,
    "le": Value.__le__,
    "eq": Value.equals,
    "ne": Value.differs,
    "is_column": Value.equals,
    "and": Value.__and__,
    "or": Value.__or__,
    "not": Value.__invert__,
}
