"""Stand-ins for arrays that record what a NumPy formula does to them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lossmith.engine.aggregates import ONE_ROW, ROWS, Aggregate
from lossmith.engine.array_functions import FUNCTIONS, NO_COLUMNS, Positions, reduced, unsupported
from lossmith.engine.graph import Node, apply, walk, where
from lossmith.engine.operands import Traced, as_column, mask, node_of, number, picked_by
from lossmith.engine.operations import OPERATIONS
from lossmith.errors import FormulaError

__all__ = ["Tracer", "check_size", "mask", "number", "special"]

MOST_OPERATIONS = 2000
DEEPEST = 500

_TOO_LARGE = "For a function that only evaluates, use @ls.metric, which has no limit."


def check_size(formula: Node) -> None:
    if sum(bool(n.args) and n.op != "in_range" for n in walk([formula])) > MOST_OPERATIONS:
        raise FormulaError(f"A formula can have up to {MOST_OPERATIONS:,} operations. {_TOO_LARGE}")


def _shallow(node: Node) -> Node:
    """Checked at each step, so that a loop that never ends is stopped too."""
    if node.depth > DEEPEST and node.op != "in_range":
        raise FormulaError(f"A formula can be up to {DEEPEST} operations deep. {_TOO_LARGE}")
    return node


def _traced(operation: Callable[..., Node]) -> Callable[..., Any]:
    return lambda *args: Tracer(operation(*map(number, args)), picked_by(args))


# Every operation by its name, as a function of tracers and numbers. It needs no SciPy.
special = SimpleNamespace(**{name: _traced(op) for name, op in OPERATIONS.items()})

UFUNCS = {name: op for op in OPERATIONS.values() for name in f"{op.numpy} {op.scipy}".split()}

_LOGIC: dict[str, Callable[..., Node]] = {
    "and": Node.__and__,
    "or": Node.__or__,
    "xor": lambda a, b: (a | b) & ~(a & b),
    "not": Node.__invert__,
}

# What NumPy makes of these when all their arguments are masks.
_ON_MASKS = {
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "invert": "not",
    "multiply": "and",
    "add": "or",
}


def _call(name: str, *args: Any, **kwargs: Any) -> Any:
    if name not in FUNCTIONS:
        unsupported(name)
    among, result = picked_by([*args, *kwargs.values()]), FUNCTIONS[name](*args, **kwargs)
    return Tracer(result, among) if isinstance(result, Node) else result


class Tracer(Traced, NDArrayOperatorsMixin):
    """One row's value while a formula is being traced."""

    __pandas_priority__ = 5000  # so that a Series leaves the operation, and the error, to us

    def __init__(self, node: Node, among: Node | None = None) -> None:
        self.node, self.among = _shallow(node), among

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Tracer:
        name: str = ufunc.__name__
        (target,) = options.pop("out", (None,))
        if method != "__call__":
            raise FormulaError(f"`{name}.{method}` combines rows. {ONE_ROW}")
        if options:
            raise FormulaError(
                f"Call `{name}` without {', '.join(options)}=. Choose between values with np.where."
            )
        if name.startswith("logical_"):
            node = _LOGIC[name.removeprefix("logical_")](*map(mask, inputs))
        elif name in _ON_MASKS and all(node_of(x).is_mask for x in inputs):
            node = _LOGIC[_ON_MASKS[name]](*map(mask, inputs))
        elif name in UFUNCS:
            node = UFUNCS[name](*map(number, inputs))
        elif name in _ON_MASKS:
            raise FormulaError("&, | and ~ take comparisons in brackets: (y > 0) & (p < y).")
        else:
            unsupported(name)
        among = picked_by([*inputs, target])
        if isinstance(target, Tracer):  # `x += 1` changes x under all its names, as in NumPy
            target.node = _shallow(node)
            return target
        return Tracer(node, among)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _call(func.__name__, *args, **kwargs)

    @property
    def shape(self) -> tuple[Any, ...]:
        if self.among is not None:
            return (reduced("sum", Tracer(self.among)),)
        return (ROWS, self.node.width) if self.node.width else (ROWS,)

    @property
    def size(self) -> Any:
        return reduce(Aggregate.__mul__, self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(bool if self.node.is_mask else float)

    @property
    def values(self) -> Tracer:
        return self

    def astype(self, dtype: Any, **_: Any) -> Tracer:
        kind, x = np.dtype(dtype).kind, number(self)
        if kind in "iu" and not self.node.is_mask:
            x = apply("sign", x) * apply("floor", abs(x))
        elif kind not in "bfiu":
            unsupported(f"astype({np.dtype(dtype)})")
        return Tracer(mask(self) if kind == "b" else x, self.among)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in FUNCTIONS:
            unsupported(name)
        return partial(_call, name, self)

    def _picked(self, index: Any) -> Node | None:
        """The mask that an index stands for, or None if it takes every row."""
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        first = first.holds if isinstance(first, Positions) else first
        if isinstance(first, Traced) and first.node.is_mask and not rest:
            picked_by([self, first])
            return first.node
        takes_all = first is ... or (isinstance(first, slice) and first == slice(None))
        if not takes_all or any(x is not None for x in rest):
            raise FormulaError(NO_COLUMNS)
        return None

    def _narrowed(self, picked: Node | None) -> Node | None:
        return picked & self.among if picked and self.among else picked or self.among

    def __getitem__(self, index: Any) -> Tracer:
        picked = self._picked(index)
        return Tracer(self.node, self._narrowed(picked)) if picked else self

    def __setitem__(self, index: Any, value: Any) -> None:
        picked = self._picked(index)
        picked_by([Tracer(self.node, self._narrowed(picked)), value])
        if self.node.is_mask:
            new = (picked & mask(value)) | (~picked & self.node) if picked else mask(value)
        else:
            new = where(picked, number(value), self.node) if picked else number(value)
        self.node = _shallow(new)

    def __bool__(self) -> NoReturn:
        raise FormulaError(
            "A formula cannot use Python's `if`, `and`, `or`, `min` or `max` on y or p, because "
            "the answer differs from row to row. Write np.where(y > p, a, b) for `a if y > p else "
            "b`, (a > 0) & (b > 0) for `and`, and np.maximum(a, b) for `max`."
        )

    def __float__(self) -> NoReturn:
        raise FormulaError(
            "A formula cannot turn y or p into a Python number. Write np.log(p) for math.log(p)."
        )

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise FormulaError(
            "y and p cannot go into a real array or index one, as they do in np.max([a, b]) or in "
            f"another module's np.asarray. Write np.maximum(a, b) for the first. {as_column()}"
        )

    def __len__(self) -> NoReturn:
        raise FormulaError(ONE_ROW)

    __iter__ = __len__
    __int__ = __round__ = __float__
