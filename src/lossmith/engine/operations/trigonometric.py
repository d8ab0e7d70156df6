"""Sine, cosine and the inverse tangent."""

import math

from lossmith.engine.graph import Node, apply, leads, over, polynomial, where
from lossmith.engine.operations.coefficients import ARCTAN
from lossmith.engine.operations.table import Operation


def _arctan(x: Node) -> Node:
    t = where(abs(x) > 1, -1 / x, x)
    quarter_turn = where(x > 1, math.pi / 2, where(x < -1, -math.pi / 2, 0))
    return quarter_turn + t * polynomial(t * t, ARCTAN)


def _arctan_slope(f: Node, x: Node) -> tuple[Node]:
    """``1 / (1 + x²)`` as two divisions, so that no square overflows."""
    is_large = leads(abs(x), 1)
    return (over(over(1, where(is_large, x, 1)), where(is_large, x + 1 / x, 1 + x * x)),)


Operation(
    "arctan",
    _arctan_slope,
    _arctan,
    numpy="arctan",
    slope_at_zero=1,
    own=dict.fromkeys(("numpy", "torch", "jax.numpy"), "arctan"),
)
# A large angle must be reduced with a thousand bits of π, which the C library has.
sin: Operation = Operation(
    "sin",
    lambda f, x: (cos(x),),
    lambda x: apply("libm", x, value="sin"),
    numpy="sin",
    slope_at_zero=1,
)
cos: Operation = Operation(
    "cos", lambda f, x: (-sin(x),), lambda x: apply("libm", x, value="cos"), numpy="cos"
)
