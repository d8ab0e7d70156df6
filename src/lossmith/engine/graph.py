"""The expression graph that every formula is traced to.

A node stands for one number a row or, if it has a ``width``, for one number in each column of a
row. Nodes are interned, so equal expressions are the same object and shared work is done once.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial, reduce
from operator import attrgetter
from typing import Any

MASK_OPS = frozenset({"lt", "le", "eq", "ne", "and", "or", "not", "is_column", "leads"})
ROW_REDUCTIONS = frozenset({"row_sum", "row_max"})


class Node:
    """An immutable operation on other nodes. Build one with `apply` or an operator."""

    __slots__ = ("__weakref__", "args", "depth", "op", "value", "varies", "width")
    __match_args__ = ("op", "args", "value")

    op: str
    args: tuple[Node, ...]
    value: Any  # a constant's number, an input's name, or whatever else the operation needs
    width: int  # 0 unless the node has columns
    varies: bool  # whether it differs from row to row
    depth: int  # the operations on the longest path down to a leaf

    @property
    def is_mask(self) -> bool:
        return self.op in MASK_OPS or (self.op == "const" and isinstance(self.value, bool))

    def with_args(self, args: Iterable[Node]) -> Node:
        """The same operation on other arguments."""
        others = tuple(args) if self.args else ()
        return self if others == self.args else apply(self.op, *others, value=self.value)

    def __reduce__(self) -> tuple[Any, ...]:
        return _intern, (self.op, self.args, self.value, self.width)

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(repr, self.args))})" if self.args else str(self.value)

    def __add__(self, other: Operand) -> Node:
        return apply("add", self, other)

    def __radd__(self, other: float) -> Node:
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> Node:
        return apply("sub", self, other)

    def __rsub__(self, other: float) -> Node:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> Node:
        return apply("mul", self, other)

    def __rmul__(self, other: float) -> Node:
        return apply("mul", other, self)

    def __truediv__(self, other: Operand) -> Node:
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> Node:
        return apply("div", other, self)

    def __pow__(self, other: Operand) -> Node:
        return apply("pow", self, other)

    def __neg__(self) -> Node:
        return apply("neg", self)

    def __abs__(self) -> Node:
        return apply("abs", self)

    def __lt__(self, other: Operand) -> Node:
        return apply("lt", self, other)

    def __le__(self, other: Operand) -> Node:
        return apply("le", self, other)

    def __gt__(self, other: Operand) -> Node:
        return apply("lt", other, self)

    def __ge__(self, other: Operand) -> Node:
        return apply("le", other, self)

    def __and__(self, other: Node) -> Node:
        return apply("and", self, other)

    def __or__(self, other: Node) -> Node:
        return apply("or", self, other)

    def __invert__(self) -> Node:
        return apply("not", self)


Operand = Node | float

_width, _varies, _depth = map(attrgetter, ("width", "varies", "depth"))

_nodes: weakref.WeakValueDictionary[Hashable, Node] = weakref.WeakValueDictionary()
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def _intern(op: str, args: tuple[Node, ...], value: Any, width: int) -> Node:
    # By their text, True differs from 1.0 and NaN equals itself.
    key = (op, args, repr(value) if op == "const" else value, width)
    with _lock:
        node = _nodes.get(key)
        if node is None:
            node = _nodes[key] = Node()
            node.op, node.args, node.value, node.width = op, args, value, width
            node.varies = op == "input" or any(map(_varies, args))
            node.depth = max(map(_depth, args), default=-1) + 1
    return node


def apply(op: str, *operands: Operand, value: Any = None) -> Node:
    """The node for an operation. Plain numbers become constants."""
    args = tuple([x if isinstance(x, Node) else constant(x) for x in operands])
    width = 0 if op in ROW_REDUCTIONS else max(map(_width, args), default=0)
    return _intern(op, args, value, width)


def constant(number: float) -> Node:
    return _intern("const", (), number if isinstance(number, bool) else float(number) + 0.0, 0)


def source(name: str, width: int = 0) -> Node:
    """An input array."""
    return _intern("input", (), name, width)


def parameter(name: str, width: int = 0) -> Node:
    """A number, or one for each column, that is the same in all rows and given at run time."""
    return _intern("parameter", (), name, width)


def per_column(numbers: Iterable[float]) -> Node:
    """A constant for each column."""
    values = tuple(map(float, numbers))
    return _intern("per_column", (), values, len(values))


def is_column(index: Node, width: int) -> Node:
    """A mask that holds in just one column of each row: the one that `index` counts to."""
    return apply("is_column", index, per_column(range(width)))


def where(condition: Node, then: Operand, otherwise: Operand) -> Node:
    return apply("where", condition, then, otherwise)


def equal(a: Operand, b: Operand) -> Node:
    return apply("eq", a, b)


def times(a: Operand, b: Operand) -> Node:
    """A product that is 0 when either factor is, even if the other is infinite or NaN."""
    return apply("times", a, b)


def over(a: Operand, b: Operand) -> Node:
    """A quotient in a derivative: 0 when `a` is, and NaN when `b` has overflowed."""
    return apply("over", a, b)


def leads(a: Operand, b: Operand) -> Node:
    """``a > b``, to choose between two forms of one smooth function. It marks no kink."""
    return apply("leads", a, b)


def polynomial(x: Node, coefficients: Iterable[float]) -> Node:
    """The lowest power comes first."""
    return apply("polynomial", x, value=tuple(map(float, coefficients)))


def row_sum(x: Node, width: int = 0) -> Node:
    """The sum over a row's columns. Give their number if `x` may be the same in all of them."""
    return apply("row_sum", x, value=width or x.width)


def row_max(x: Node) -> Node:
    return apply("row_max", x, value=x.width)


def walk(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """Every node under the roots, once, arguments first. A `stop` node counts as a leaf."""
    order: dict[Node, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if node in order:
            continue
        if ready or (stop and stop(node)):
            order[node] = None
        else:
            stack.append((node, True))
            stack += [(arg, False) for arg in reversed(node.args) if arg not in order]
    return list(order)


def transform(roots: Iterable[Node], rule: Callable[[Node], Node | None]) -> list[Node]:
    """Rewrite from the leaves up until `rule` has nothing more to replace."""
    done: dict[Node, Node] = {}

    def settle(root: Node) -> Node:
        for node in walk([root], stop=done.__contains__):
            if node not in done:
                rebuilt = node.with_args(map(done.__getitem__, node.args))
                replacement = rule(rebuilt)
                result = rebuilt if replacement is None else settle(replacement)
                done[node] = done[result] = result
        return done[root]

    return [settle(root) for root in roots]


def substitute(roots: Iterable[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    """The roots with some of their nodes replaced, all at once."""
    roots = list(roots)
    done = dict(replacements)
    for node in walk(roots, stop=replacements.__contains__):
        if node not in done:
            done[node] = node.with_args(map(done.__getitem__, node.args))
    return [done[root] for root in roots]


def unroll(root: Node, columns: Mapping[Node, Sequence[Node]]) -> Node:
    """Write out sums and maxima across a row, given each column of the wide inputs."""
    cells = dict(columns)
    done: dict[Node, Node] = {}
    for node in walk([root], stop=columns.__contains__):
        if node.op in ROW_REDUCTIONS:
            op = "add" if node.op == "row_sum" else "max"
            done[node] = reduce(partial(apply, op), cells[node.args[0]])
        elif not node.width:
            done[node] = node.with_args(done[arg] for arg in node.args)
        elif node.op == "per_column":
            cells[node] = [constant(number) for number in node.value]
        elif node not in cells:
            cells[node] = [
                node.with_args(cells[arg][k] if arg.width else done[arg] for arg in node.args)
                for k in range(node.width)
            ]
    return done[root]


ZERO, ONE = constant(0.0), constant(1.0)
TRUE, FALSE = constant(True), constant(False)
