"""Expressions that several formulas share, written to keep their digits."""

import numpy as np

from lossmith.engine.graph import apply
from lossmith.engine.tracing import Tracer, number
from lossmith.formula.statistics import Value, refined


def log1p_ratio(excess: Value, base: Value) -> Value:
    """``ln(1 + excess / base)``, for a ratio of 0 or more that may be too large for a float."""
    ratio = excess / base
    value = np.where(ratio < np.inf, np.log1p(ratio), np.log(excess) - np.log(base))
    return Tracer(
        apply("native", number(value), apply("log1p_ratio", number(excess), number(base)))
    )


def relative_entropy(p: Value, q: Value) -> Value:
    """``p ln(p / q) - p + q``, which is never negative, to full precision when p is near q."""
    plain = np.where(p > 0, p * (np.log(p) - np.log(q)), 0) - p + q
    is_near, value = near_relative_entropy(p, q)
    accurate = np.where(is_near, value, plain)
    quick = apply("native", number(accurate), apply("relative_entropy", number(p), number(q)))
    return refined(refined(plain, accurate), Tracer(quick), unless_raw=True)


def near_relative_entropy(p: Value, q: Value) -> tuple[Value, Value]:
    """Where p is near q, and the relative entropy there."""
    # ln(p / q) is 2 atanh(r). Its first term cancels -p + q, and the rest is a short series.
    r = (p - q) / (p + q)
    series: Value = 0.0
    for n in range(17, 1, -2):
        series = (series + 1 / n) * r**2
    return np.abs(r) < 0.1, r * (p - q + 2 * p * series)
