"""Spell the graph's richer operations with the few that every back end has.

Derivatives are taken before this step, so these forms need only give exact values.
"""

from collections.abc import Container, Iterable

from lossmith.engine.graph import (
    ONE,
    ZERO,
    Node,
    apply,
    polynomial,
    row_sum,
    transform,
    walk,
    where,
)
from lossmith.engine.operations import OPERATIONS

_LARGEST_UNROLLED_POWER = 16
_LONGEST_CHAIN = 16


def lower(roots: Iterable[Node], back_end: str = "") -> list[Node]:
    """Until a back end is named, operations that any of them has a function for stay whole."""
    return transform(roots, lambda node: _shortcut(node) or _spelt(node, back_end))


def in_column(root: Node, index: Node, counters: Container[Node] = ()) -> Node:
    """A node's value in the column that `index` counts to. Each wide leaf becomes a ``pick``."""
    picked: dict[Node, Node] = {}
    for node in walk([root], stop=lambda node: not node.width):
        if not node.width:
            picked[node] = node
        elif node.args:
            picked[node] = node.with_args(picked[arg] for arg in node.args)
        else:
            picked[node] = index if node in counters else apply("pick", index, value=node)
    return picked[root]


def _spelt(node: Node, back_end: str) -> Node | None:
    operation = OPERATIONS.get(node.op)
    if not (operation and operation.spelling) or (operation.own and not back_end):
        return None
    if back_end not in operation.own:
        return operation.spelling(*node.args)
    own = operation.own[back_end]
    return apply(str(own), *node.args) if back_end == "kernels" and own != node.op else None


def _shortcut(node: Node) -> Node | None:
    match node.op, node.args:
        case "max" | "min", (Node("const") as limit, x) if x.op != "const":
            return apply(node.op, x, limit)  # which is one instruction, NaN and all
        case "abs", (Node("neg", (x,)),):  # so that both signs of a logit share one exponential
            return abs(x)
        case "where", (m, Node("log", (x,)), Node("log1p", (y,))):  # one logarithm, not two
            return apply("log_sum", where(m, 0, 1), where(m, x, y))
        case "polynomial", (x,) if len(node.value) > _LONGEST_CHAIN:  # two halves run side by side
            return polynomial(x * x, node.value[::2]) + x * polynomial(x * x, node.value[1::2])
        case "pow", (x, Node("const", _, power)):
            return _power(x, power)
        case "row_sum", (Node("where", (Node("is_column") as one, Node("log", (x,)), rest)),) if (
            rest is ZERO
        ):
            return apply("log", row_sum(where(one, x, 0)))  # one logarithm a row
    return None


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
