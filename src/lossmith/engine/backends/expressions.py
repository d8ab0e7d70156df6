"""Write the code for a graph's nodes."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from lossmith.engine.backends.ir import Function, Value
from lossmith.engine.backends.vectormath import ELEMENTARY, OPERATIONS
from lossmith.engine.graph import Node, walk

_LITERALS = (0.0, 1.0, -1.0, 2.0, 0.5, math.inf, -math.inf)
_MASK_ARGUMENTS = {"and": 2, "or": 2, "not": 1, "where": 1}


class Constants:
    """A table that is passed at run time, so formulas that differ only in numbers share code."""

    def __init__(self) -> None:
        self.numbers: list[float] = []
        self._offsets: dict[Node, int] = {}

    def offset(self, node: Node) -> int:
        if node not in self._offsets:
            self._offsets[node] = 8 * len(self.numbers)
            self.numbers += node.value if node.width else [node.value]
        return self._offsets[node]

    def read(self, table: Value, node: Node, shape: Value) -> Value:
        if node.is_mask or node.value in _LITERALS:
            return shape.like(node.value, "i1" if node.is_mask else "")
        return read_number(table + self.offset(node), shape)


def read_number(place: Value, shape: Value) -> Value:
    return place.load("double", fixed=True).to_real(shape.element).spread(shape)


class Scope:
    """The nodes that have a value at some point of the code.

    `read` gives the values of leaves, of nodes that only the caller can compute, and of those that
    are `stored`. With `shares_code`, elementary functions are called, which compiles sooner.
    """

    def __init__(
        self,
        real: str,
        read: Callable[[Node], Value],
        known: Mapping[Node, Value] | None = None,
        stored: Iterable[Node] = (),
        *,
        shares_code: bool = False,
    ) -> None:
        self.read, self.known, self.stored = read, dict(known or {}), set(stored)
        self.real, self.shares_code = real, shares_code

    def __call__(self, node: Node) -> Value:
        known, stored = self.known, self.stored
        for each in walk([node], stop=lambda x: x in known or x in stored):
            if each not in known:
                is_computed = each.op in OPERATIONS and each not in stored
                known[each] = self._compute(each) if is_computed else self.read(each)
        return known[node]

    def number(self, node: Node) -> Value:
        return self(node).to_real(self.real)

    def fold(self, held: Value, node: Node, is_sum: bool) -> Value:
        """A running sum or maximum, with the node's value taken in."""
        if not is_sum:
            return held.at_least(self.number(node))
        if node.is_mask:
            return self(node).select(held + 1.0, held)
        if node.op == "mul":
            return self.number(node.args[0]).fma(self.number(node.args[1]), held)
        return held + self.number(node)

    def _compute(self, node: Node) -> Value:
        args = [self.known[arg] for arg in node.args]
        # As in NumPy, a truth value can stand for a number, and a number for a truth value.
        masks = _MASK_ARGUMENTS.get(node.op, 0)
        masks = 3 if node.op == "where" and args[1].element == args[2].element == "i1" else masks
        args = [x.to_mask() if j < masks else x.to_real(self.real) for j, x in enumerate(args)]
        extra = [] if node.value is None else [node.value]
        if self.shares_code and node.op in ELEMENTARY:
            return _call_shared(node.op, args, extra)
        return OPERATIONS[node.op](*args, *extra)


def _call_shared(op: str, args: list[Value], extra: list[Any]) -> Value:
    x, code = args[0], args[0].code
    name = ".".join(["shared", op, *extra, x.suffix])
    if name not in code.module.definitions:
        body = Function(code.module)
        own = [Value(body, x.element, x.lanes, [f"%a{j}"]) for j in range(len(args))]
        body.say(f"ret {OPERATIONS[op](*own, *extra).typed}")
        body.define(f"internal {x.type}", name, [x.type] * len(args))
    rows = zip(*(arg.registers() for arg in args), strict=True)
    return x.with_parts(code.call(x.type, name, [y.typed for y in row]) for row in rows)
