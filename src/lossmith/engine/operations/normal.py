"""The error function and the normal distribution, with full precision in both tails."""

import math

from lossmith.engine.graph import ONE, Node, polynomial, times, where
from lossmith.engine.operations.coefficients import ERF, EXCESS, MILLS
from lossmith.engine.operations.elementary import exp, expm1, floor, log, log1p, minimum
from lossmith.engine.operations.table import Operation

_PEAK = 1 / math.sqrt(2 * math.pi)
_ROOT_2 = math.sqrt(2)


def _on_half_line(a: Node, coefficients: tuple[float, ...]) -> Node:
    shrink = 1 / (a + 5)
    return shrink * polynomial(1 - 10 * shrink, coefficients)


def _tail_ratio(a: Node) -> Node:
    """``exp(a² / 2)`` times the probability beyond a, for a of 0 or more."""
    return where(a < 1e-9, 0.5 - _PEAK * a, _PEAK * _on_half_line(a, MILLS))  # exactly ½ at 0


def _bell(x: Node, rate: float) -> Node:
    """``exp(-rate x²)``. The exponential would magnify the rounding of x², so that is split."""
    a = minimum(abs(x), 40)
    short = floor(a * 2.0**20) * 2.0**-20  # whose square is exact
    rest = polynomial(rate * (short - a) * (short + a), (1, 1, 1 / 2, 1 / 6))
    return exp(-rate * (short * short)) * rest


def _tail(x: Node) -> Node:
    return _bell(x, 0.5) * _tail_ratio(abs(x))


def _erf(x: Node) -> Node:
    a = minimum(abs(x), 6)
    negative = expm1(-a * polynomial(a, ERF))
    return where(x < 0, negative, -negative)


def _erfc(x: Node) -> Node:
    tail = _bell(x, 1) * (2 * _tail_ratio(_ROOT_2 * abs(x)))
    return where(x < 0, 2 - tail, tail)


def _log_ndtr(x: Node) -> Node:
    return where(x < 0, log(_tail_ratio(abs(x))), log1p(-_tail(x))) - where(x < 0, 0.5 * x * x, 0)


_gauss: Operation = Operation("gauss", lambda f, x: (times(-2 * x, f),), lambda x: _bell(x, 1))
Operation(
    "erf",
    lambda f, x: (2 / math.sqrt(math.pi) * _gauss(x),),
    _erf,
    scipy="erf",
    slope_at_zero=2 / math.sqrt(math.pi),
    own={"torch": "erf"},
)
erfc = Operation(
    "erfc",
    lambda f, x: (-2 / math.sqrt(math.pi) * _gauss(x),),
    _erfc,
    scipy="erfc",
    own={"torch": "erfc"},
    factored=lambda x: (2 * ONE, log_ndtr(-_ROOT_2 * x)),
)
normal_pdf = Operation("normal_pdf", lambda f, x: (times(-x, f),), lambda x: _PEAK * _bell(x, 0.5))
ndtr = Operation(
    "ndtr",
    lambda f, x: (normal_pdf(x),),
    lambda x: where(x < 0, _tail(x), 1 - _tail(x)),
    scipy="ndtr",
    factored=lambda x: (ONE, log_ndtr(x)),
)
log_ndtr: Operation = Operation("log_ndtr", lambda f, x: (hazard(-x),), _log_ndtr, scipy="log_ndtr")
hazard: Operation = Operation(  # pdf(x) / ndtr(-x)
    "normal_hazard",
    lambda f, x: (f * excess(x),),
    lambda x: where(x < 0, normal_pdf(x) / (1 - _tail(x)), _PEAK / _tail_ratio(abs(x))),
)
excess: Operation = Operation(  # hazard(x) - x, whose two terms cancel for a large x
    "normal_excess",
    lambda f, x: (f * hazard(x) - 1,),
    lambda x: where(x < 0, hazard(x) - x, _on_half_line(abs(x), EXCESS)),
)
