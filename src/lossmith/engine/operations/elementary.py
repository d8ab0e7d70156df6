"""Arithmetic, comparisons, exponentials and logarithms."""

import math
from typing import Any

from lossmith.engine.graph import ONE, ZERO, Node, Operand, apply, leads, over, times, where
from lossmith.engine.operations.table import Operation


def _quotient_slopes(f: Node, a: Node, b: Node) -> tuple[Node, Node]:
    """If `a` has overflowed, nothing is known of the quotient."""
    return over(1, b), over(where(abs(a) < math.inf, -f, math.nan), b)


def _power_slopes(f: Node, a: Node, b: Node) -> tuple[Node, Node]:
    in_b = times(f, log(a))
    if b.op != "const" or b.value >= 1:
        return times(b, a ** (b - 1)), in_b
    return over(b * f, a) if b.value < 0 else over(b, a ** (1 - b)), in_b


def _beyond(x: Node, far: Node, factor: Operand, value: Node) -> tuple[Node, Node]:
    """A value that is ``factor · exp(x)`` where a mask holds."""
    return where(far, factor, value), where(far, x, 0)


# Primitives, which every back end has. The slopes at kinks are in `derivatives`.
Operation("add", lambda f, a, b: (1, 1), numpy="add")
Operation("sub", lambda f, a, b: (1, -1), numpy="subtract")
Operation("mul", lambda f, a, b: (b, a), numpy="multiply")
Operation("div", _quotient_slopes, numpy="divide")
Operation("neg", lambda f, x: (-1,), numpy="negative")
Operation("pow", _power_slopes, numpy="power float_power")
Operation("abs", numpy="absolute fabs")
maximum = Operation("max", numpy="maximum")
minimum = Operation("min", numpy="minimum")
Operation("lt", numpy="less")
Operation("le", numpy="less_equal")
Operation("eq", numpy="equal")
Operation("ne", numpy="not_equal")
floor = Operation("floor", lambda f, x: (0,))
sqrt = Operation("sqrt", lambda f, x: (over(0.5, f),), numpy="sqrt")
exp = Operation("exp", lambda f, x: (f,), numpy="exp", factored=lambda x: (ONE, x))
expm1: Operation = Operation(
    "expm1",
    lambda f, x: (exp(x),),
    numpy="expm1",
    slope_at_zero=1,
    factored=lambda x: _beyond(x, leads(x, 0), -expm1(-x), expm1(x)),
)
log: Operation = Operation("log", lambda f, x: (over(1, x),), numpy="log")
log1p = Operation("log1p", lambda f, x: (over(1, 1 + x),), numpy="log1p", slope_at_zero=1)


def _decay(x: Node) -> Node:
    return exp(-abs(x))


def _tanh(x: Node) -> Node:
    m = expm1(-2 * abs(x))
    return where(x < 0, m, -m) / (2 + m)


def _cosh(x: Node) -> Node:
    root = exp(0.5 * abs(x))  # exp(x) itself overflows before cosh does
    return 0.5 * root * root + 0.5 / (root * root)


def _factored_cosh(x: Node) -> tuple[Node, Node]:
    far, size = leads(abs(x), 1), where(leads(x, 0), x, -x)
    return _beyond(size, far, 0.5 + 0.5 * exp(-2 * size), apply("cosh", x))


def _finite(xp: Any, x: Any) -> Any:
    largest = xp.finfo(x.dtype).max
    return xp.clip(x, -largest, largest)


def _logaddexp(a: Node, b: Node) -> Node:
    if ZERO in (a, b):
        return softplus(b if a is ZERO else a)
    return where(leads(a, b), a + softplus(b - a), b + softplus(a - b))


Operation(
    "times",
    lambda f, a, b: (b, a),
    lambda a, b: where(apply("ne", a, 0) & apply("ne", b, 0), a * b, 0),
)
Operation(
    "over",
    lambda f, a, b: (over(1, b), over(-f, b)),
    lambda a, b: where(apply("ne", a, 0), a * (1 / b + (b - b)), 0),
)
Operation("leads", spelling=lambda a, b: a > b)
Operation("sign", lambda f, x: (0,), lambda x: where(x > 0, 1, where(x < 0, -1, x)), numpy="sign")
expit: Operation = Operation(
    "expit",
    lambda f, x: (f * expit(-x),),
    lambda x: where(x > 0, 1, _decay(x)) * (1 / (1 + _decay(x))),
    scipy="expit",
    own={"torch": "sigmoid"},
    factored=lambda x: _beyond(x, leads(0, x), expit(-x), expit(x)),
)
softplus: Operation = Operation(
    "softplus",
    lambda f, x: (expit(x),),
    lambda x: maximum(x, 0) + log1p(_decay(x)),
    own={"torch": lambda torch, x: torch.nn.functional.softplus(x, threshold=40)},
    factored=lambda x: _beyond(x, leads(-20, x), 1 - 0.5 * exp(x), softplus(x)),
)
tanh = Operation(
    "tanh", lambda f, x: (4 * expit(2 * x) * expit(-2 * x),), _tanh, numpy="tanh", slope_at_zero=1
)
Operation(
    "cosh",
    lambda f, x: (0.5 * (expm1(x) - expm1(-x)),),
    _cosh,
    numpy="cosh",
    factored=_factored_cosh,
)

# max(x, 0), where a negative x is a code for 0. So there is no kink.
floored = Operation("floored", lambda f, x: (where(x < 0, 0, 1),), lambda x: maximum(x, 0))

# Only `shortening` and the like make these, for frameworks, once all derivatives are taken.
Operation("clip", own=dict.fromkeys(("torch", "jax.numpy"), "clip"))
Operation("finite", own=dict.fromkeys(("torch", "jax.numpy"), _finite))
Operation(  # the sign, which is 0 for NaN
    "side", spelling=lambda x: where(x > 0, 1, where(x < 0, -1, 0)), own={"torch": "sign"}
)
Operation("nan_to_zero", own={"torch": lambda torch, x: x.nan_to_num(0, math.inf, -math.inf)})

Operation("gt", plain=lambda a, b: a > b, numpy="greater")
Operation("ge", plain=lambda a, b: a >= b, numpy="greater_equal")
Operation("positive", plain=lambda x: x, numpy="positive")
Operation("square", plain=lambda x: x**2, numpy="square")
Operation("reciprocal", plain=lambda x: 1 / x, numpy="reciprocal")
Operation("log2", plain=lambda x: log(x) / math.log(2), numpy="log2")
Operation("log10", plain=lambda x: log(x) / math.log(10), numpy="log10")
Operation("logaddexp", plain=_logaddexp, numpy="logaddexp")
Operation("log_expit", plain=lambda x: -softplus(-x), scipy="log_expit")
Operation("xlogy", plain=lambda x, y: times(x, log(y)), scipy="xlogy")
Operation("xlog1py", plain=lambda x, y: times(x, log1p(y)), scipy="xlog1py")
