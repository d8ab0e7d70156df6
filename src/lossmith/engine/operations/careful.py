"""Expressions whose textbook form loses its digits, each as one operation that keeps them."""

import math

from lossmith.engine.graph import ZERO, Node, equal, where
from lossmith.engine.operations.elementary import expm1, log, log1p, maximum, minimum, sqrt, tanh
from lossmith.engine.operations.table import Operation

# Algebra makes this of an operation on a link: one form for derivatives, and one for values.
refined = Operation("refined", plain=lambda plain, _: plain, spelling=lambda _, accurate: accurate)
# A formula that nobody has checked for overflow. Algebra hands it to `ranges`, link and all.
Operation("in_range", lambda f, x: (1,), lambda x: x)


def _log_cosh(x: Node) -> Node:
    m = expm1(minimum(abs(x), 20))
    return where(abs(x) > 20, abs(x) - math.log(2), log1p(m * m / (2 + 2 * m)))


Operation("log_cosh", lambda f, x: (tanh(x),), _log_cosh, own={"kernels": "log_cosh_series"})
hyperbola: Operation = Operation(  # sqrt(1 + x²) - 1
    "hyperbola",
    lambda f, x: (softsign(x),),
    lambda x: where(abs(x) < 1e150, x * x / (1 + sqrt(1 + x * x)), abs(x)),
)
softsign: Operation = Operation(
    "softsign", lambda f, x: ((1 + hyperbola(x)) ** -3,), lambda x: x / (1 + hyperbola(x))
)

log1p_ratio = Operation(  # ln(1 + a / b), for a ratio of 0 or more that may overflow
    "log1p_ratio",
    plain=lambda a, b: log1p(a / b),
    spelling=lambda a, b: where(a / b < math.inf, log1p(a / b), log(a) - log(b)),
    own={"kernels": "log1p_ratio"},
)


def _squared_log_ratio(a: Node, b: Node, offset: Node) -> Node:
    return (log(offset + a) - log(offset + b)) ** 2


Operation(
    "squared_log_ratio",
    plain=_squared_log_ratio,
    # One logarithm, of a ratio above 1, keeps its digits when a and b are close or tiny.
    spelling=lambda a, b, offset: log1p_ratio(abs(a - b), offset + where(a < b, a, b)) ** 2,
    linked=_squared_log_ratio,
)


def _relative_entropy(p: Node, q: Node) -> Node:
    return where(p > 0, p * (log(p) - log(q)), 0) - p + q


def _near_relative_entropy(p: Node, q: Node) -> tuple[Node, Node]:
    """Where p is near q, and the relative entropy there."""
    # ln(p / q) is 2 atanh(r). Its first term cancels -p + q, and the rest is a short series.
    r, series = (p - q) / (p + q), ZERO
    for n in range(17, 1, -2):
        series = (series + 1 / n) * r**2
    return abs(r) < 0.1, r * (p - q + 2 * p * series)


def _exact_relative_entropy(p: Node, q: Node) -> Node:
    return where(*_near_relative_entropy(p, q), _relative_entropy(p, q))


relative_entropy = Operation(
    "relative_entropy",
    plain=_relative_entropy,
    spelling=_exact_relative_entropy,
    linked=_exact_relative_entropy,
    own={"kernels": "relative_entropy"},
)


def _tweedie(y: Node, p: Node, power: Node) -> Node:
    """Half the deviance, for a constant power other than 0 and 1."""
    if power.value == 2:
        return log(p) - log(y) + y / p - 1
    a, b = 2 - power.value, 1 - power.value
    plain: Node = maximum(y, 0) ** a / (a * b) - where(equal(y, 0), 0, y * p**b / b) + p**a / a
    return plain


def _linked_tweedie(y: Node, p: Node, power: Node) -> Node:
    if power.value == 2:
        is_near, value = _near_relative_entropy(p, y)
        return where(is_near, value / p, _tweedie(y, p, power))
    # The plain terms grow without bound and cancel as the power nears 1 or 2. These do not.
    a, b, t = 2 - power.value, 1 - power.value, log(y / p)
    accurate = p**a * (y / p * expm1(b * t) / b - expm1(a * t) / a)
    return where(abs(t) < 200 / (1 + abs(b)), accurate, _tweedie(y, p, power))


def _quick_tweedie(y: Node, p: Node, power: Node) -> Node:
    if power.value == 1.5:  # the usual power needs no logarithm
        scale = where(p > 1, 0.25, 2.0**100)  # which keeps the one divisor in range
        gap = (y - p) / ((sqrt(y) + sqrt(p)) * (scale * sqrt(p))) * scale  # √(y / p) - 1
        return 2 * (gap * (gap * sqrt(p)))
    return relative_entropy(p, y) / p if power.value == 2 else _linked_tweedie(y, p, power)


Operation("tweedie_divergence", plain=_tweedie, spelling=_quick_tweedie, linked=_linked_tweedie)
