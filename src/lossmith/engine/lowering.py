"""Spell the graph's richer operations with the few that every back end has.

Derivatives are taken before this step, so these forms need only give exact values.
"""

import math
from collections.abc import Iterable

from lossmith.engine.graph import ONE, ZERO, Node, apply, row_sum, transform, where

_LARGEST_UNROLLED_POWER = 16


def lower(roots: Iterable[Node]) -> list[Node]:
    return transform(roots, _lower)


def without_natives(roots: Iterable[Node], *, by_kernel: bool) -> list[Node]:
    """A "native" node has a form for arrays, and one operation that kernels do faster."""
    return transform(roots, lambda node: node.args[by_kernel] if node.op == "native" else None)


def _lower(node: Node) -> Node | None:
    match node.op, node.args:
        case "refined", (_, accurate):
            return accurate
        case "times", (a, b):
            return where(apply("ne", a, 0) & apply("ne", b, 0), a * b, 0)
        case "max" | "min", (Node("const") as limit, x) if x.op != "const":
            return apply(node.op, x, limit)  # which is one instruction, NaN and all
        case "sign", (x,):
            return where(x > 0, 1, where(x < 0, -1, x))
        case "abs", (Node("neg", (x,)),):  # so that both signs of a logit share one exponential
            return abs(x)
        case "expit", (x,):
            return where(x > 0, 1, _decay(x)) * (1 / (1 + _decay(x)))
        case "softplus", (x,):
            return apply("max", x, 0) + apply("log1p", _decay(x))
        case "tanh", (x,):
            m = apply("expm1", -2 * abs(x))
            return where(x < 0, m, -m) / (2 + m)
        case "cosh", (x,):
            root = apply("exp", 0.5 * abs(x))  # exp(x) itself overflows before cosh does
            return 0.5 * root * root + 0.5 / (root * root)
        case "log_cosh", (x,):
            m = apply("expm1", apply("min", abs(x), 20))
            value = where(abs(x) > 20, abs(x) - math.log(2), apply("log1p", m * m / (2 + 2 * m)))
            return apply("native", value, apply("log_cosh_series", x))
        case "where", (m, Node("log", (x,)), Node("log1p", (y,))):  # one logarithm, not two
            return apply("log_sum", where(m, 0, 1), where(m, x, y))
        case "hyperbola", (x,):  # sqrt(1 + x²) - 1
            return where(abs(x) < 1e150, x * x / (1 + apply("sqrt", 1 + x * x)), abs(x))
        case "softsign", (x,):  # its slope
            return x / (1 + apply("hyperbola", x))
        case "pow", (x, Node("const", _, power)):
            return _power(x, power)
        case "row_sum", (Node("where", (Node("is_column") as one, Node("log", (x,)), rest)),) if (
            rest is ZERO
        ):
            return apply("log", row_sum(where(one, x, 0)))  # one logarithm a row
    return None


def _decay(x: Node) -> Node:
    return apply("exp", -abs(x))


def _power(x: Node, power: float) -> Node | None:
    """Whole and half powers need only products and a square root."""
    if not abs(power) <= _LARGEST_UNROLLED_POWER or power % 0.5:
        return None
    if power < 0:
        return 1 / x**-power
    if power <= 1:
        return {0: ONE, 0.5: apply("sqrt", x), 1: x}[power]
    if power % 2:
        return x ** (power - power % 2 or 1) * x ** (power % 2 if power > 2 else 0.5)
    half = x ** (power / 2)
    return half * half
