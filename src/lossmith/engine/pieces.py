"""A graph as a framework's own operations, for that framework to differentiate.

Frameworks agree about what is linear, about sums and maxima across a row, and about the
log-softmax, so those are left to them. They disagree about kinks, and let NaN through from a branch
that was not taken. So each stretch of the graph in between is a `Piece`, with our derivatives.

Here the columns lie along any one axis, on which an array without columns has a length of 1.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from operator import and_
from typing import Any

from lossmith.engine.algebra import simplify
from lossmith.engine.backends.arrays import ArrayFunction, compile_graph
from lossmith.engine.derivatives import slope
from lossmith.engine.graph import (
    ROW_REDUCTIONS,
    TRUE,
    ZERO,
    Node,
    apply,
    equal,
    row_sum,
    source,
    substitute,
    transform,
    walk,
    where,
)
from lossmith.engine.lowering import in_column
from lossmith.engine.operations.table import Form
from lossmith.engine.shortening import bounds_where, shortened


class Piece:
    """A function of one framework's arrays, cell by cell. Its slopes are pieces too.

    They are those of `smooth`, which differs from the value only at kinks: a first derivative is
    midway there, and a second is the one on the right.
    """

    def __init__(
        self, value: Node, smooth: Node, inputs: Sequence[Node], shorten: Form, order: int = 0
    ) -> None:
        self.value, self.smooth, self.inputs = value, smooth, inputs
        self.shorten, self.order = shorten, order
        self._slopes: dict[int, Piece | None] = {}
        self._functions: dict[tuple[Piece, ...], ArrayFunction] = {}

    def __call__(self, xp: Any, number: Any, arrays: Sequence[Any], *others: Piece) -> list[Any]:
        """Its value and some of its slopes, which share work. `number` makes a constant."""
        if others not in self._functions:
            # A framework multiplies slopes, and has no product in which 0 beats infinity.
            roots = [self.shorten(x.value, is_finite=x.order > 0) for x in (self, *others)]
            self._functions[others] = compile_graph(roots, xp)
        values = {node.value: x for node, x in zip(self.inputs, arrays, strict=True)}
        result, *slopes = self._functions[others](values | {"number": number})
        if any(x.shape != result.shape or x is result for x in arrays):
            # A slope may depend on only some of the arrays.
            result = xp.broadcast_to(result, xp.broadcast_shapes(*(x.shape for x in arrays)))
        return [result, *slopes]

    def slope(self, position: int) -> Piece | None:
        """None stands for 0."""
        if position not in self._slopes:
            x = self.inputs[position]
            on_the_right = slope(self.smooth, x, midway=False)
            value = on_the_right if self.order else slope(self.smooth, x)
            piece = Piece(value, on_the_right, self.inputs, self.shorten, self.order + 1)
            self._slopes[position] = None if value is on_the_right is ZERO else piece
        return self._slopes[position]


def in_pieces(
    roots: Iterable[Node],
    natives: Mapping[Node, tuple[str, Node]],
    like: Node,
    rules: Iterable[Node],
    *,
    is_eager: bool,
) -> list[Node]:
    """The roots without widths. The `natives` are leaves that stand for an operation on a graph.

    Besides those and the usual ones, the operations are ``piece``, ``row_sum``, ``row_max`` and
    ``column`` for a fixed index. One that varies becomes the ``nearest`` column's whole number,
    for ``pick`` and ``look_up``, or as a ``real`` number again. That, and ``listed`` for a constant
    in each column, take the leaf `like` for its type. Pieces need be right only where the masks
    in `rules` hold. The operation ``taint`` is passed on, for the caller to supply.
    """
    done: dict[Node, Node] = {}

    def whole(root: Node) -> Node:
        if root not in done:
            done[root] = end(root) if _is_end(root) else between(root)
        return done[root]

    def end(node: Node) -> Node:
        if node in natives:
            op, argument = natives[node]
            return apply(op, whole(simplify([argument])[0]))
        if node.op == "taint":
            return node.with_args(map(whole, node.args))
        if node.op == "per_column":
            return apply("listed", whole(like), value=node.value)
        if node.op == "pick":
            (index,), x = node.args, node.value
            if index.op == "const":
                return apply("column", whole(x), value=int(index.value))
            return apply("pick" if x.varies else "look_up", whole(x), nearest(index))
        if node.op == "nearest":
            return apply("real", nearest(node), whole(like))
        return apply(node.op, whole(node.args[0])) if node.args else source(node.value)

    def nearest(node: Node) -> Node:
        return node.with_args(map(whole, node.args))

    def between(root: Node) -> Node:
        ends = [node for node in walk([root], stop=_is_end) if _is_end(node)]
        if not ends or _is_linear(root):
            return substitute([root], {node: whole(node) for node in ends})[0]
        inputs = [source(f"x{j}") for j in range(len(ends))]
        (value,) = substitute([root], dict(zip(ends, inputs, strict=True)))
        known = {x: bounds[node] for node, x in zip(ends, inputs, strict=True) if node in bounds}
        shorten = partial(shortened, known=known, is_eager=is_eager)
        return apply("piece", *map(whole, ends), value=Piece(value, value, inputs, shorten))

    def shorter(node: Node) -> Node | None:
        match node:
            case Node("row_sum", (Node("sub", (x, k)),)) if k in natives and x.width > k.width:
                return row_sum(x) - k * x.width  # or its gradient would be a sum over the row too
        return _gathered(node)

    bounds = bounds_where(simplify(transform([reduce(and_, rules, TRUE)], shorter))[0])
    return [whole(root) for root in simplify(transform(roots, shorter))]


def _is_end(node: Node) -> bool:
    return node.op in _ENDS or not (node.args or node.op == "const")


def _is_linear(root: Node) -> bool:
    """With finite, constant factors, and whatever masks choose between its parts."""
    for node in walk([root], stop=lambda node: node.is_mask or _is_end(node)):
        if node.op in ("mul", "div"):
            factors = [x.value for x in node.args[node.op == "div" :] if x.op == "const"]
            if not any(map(math.isfinite, factors)):
                return False
        elif not (node.is_mask or _is_end(node) or node.op in _LINEAR):
            return False
    return True


_ENDS = frozenset({*ROW_REDUCTIONS, "pick", "nearest", "taint"})
_LINEAR = frozenset({"const", "add", "sub", "neg", "where"})


def _gathered(node: Node) -> Node | None:
    """A sum over a one-hot row, even a smoothed one, reads a column and needs no such row.

    An index that is no column's reads another, so the caller must refuse or mask that row.
    """
    match node:
        case Node("row_sum", (Node("where", (Node("is_column", (index, _)) as one, x, rest)),)) if (
            rest is ZERO and not index.width
        ):
            if index.op == "const":
                return in_column(x, index) if index.value in range(one.width) else ZERO
            nearest = apply("nearest", index, value=one.width)
            return in_column(x, nearest) if x.width else where(equal(nearest, index), x, 0)
        case Node("row_sum", (Node("mul" | "times" as op, (Node("where", (one, a, b)), x)),)) if (
            one.op == "is_column" and not (a.width or b.width)
        ):
            rest = apply(op, b, row_sum(x, one.width))
            return simplify([apply(op, a - b, row_sum(where(one, x, 0))) + rest])[0]
    return None
