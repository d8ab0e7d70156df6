"""Stand-ins for arrays that record what a NumPy formula does to them."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from numbers import Real
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lossmith.engine.graph import (
    ONE,
    ZERO,
    Node,
    apply,
    constant,
    row_max,
    row_sum,
    walk,
    where,
)
from lossmith.engine.operations import OPERATIONS
from lossmith.errors import FormulaError

MOST_OPERATIONS = 2000
DEEPEST = 500

_TOO_LARGE = "For a function that only evaluates, use @ls.metric, which has no limit."
_ONE_ROW = (
    "A formula gives the loss of one row, and lossmith takes the mean: write `(y - p) ** 2`, not "
    "`np.mean((y - p) ** 2)`. For a function of whole arrays, use @ls.metric."
)


def number(value: Any) -> Node:
    """The node for a tracer or a plain number. A mask counts as 0 or 1."""
    node = _node(value)
    return where(node, 1, 0) if node.is_mask else node


def mask(value: Any) -> Node:
    """The node for a condition. A number holds unless it is 0."""
    node = _node(value)
    return node if node.is_mask else apply("ne", node, 0)


def check_size(formula: Node) -> None:
    if sum(bool(node.args) for node in walk([formula])) > MOST_OPERATIONS:
        raise FormulaError(f"A formula can have up to {MOST_OPERATIONS:,} operations. {_TOO_LARGE}")


def _shallow(node: Node) -> Node:
    """Checked at each step, so that a loop that never ends is stopped too."""
    if node.depth > DEEPEST:
        raise FormulaError(f"A formula can be up to {DEEPEST} operations deep. {_TOO_LARGE}")
    return node


def _node(value: Any) -> Node:
    if isinstance(value, Tracer):
        return value.node
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, Real):
        return constant(value)  # type: ignore[arg-type]
    if value is None:
        raise FormulaError("A formula must return the loss of the row.")
    raise FormulaError(
        f"A formula can use y, p and single numbers, not a value of type {type(value).__name__}. "
        "Give a weight for each row as sample_weight=."
    )


def _traced(operation: Callable[..., Node]) -> Callable[..., Any]:
    return lambda *args: Tracer(operation(*map(number, args)))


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


def _where(condition: Any, x: Any = None, y: Any = None) -> Node:
    if x is None or y is None:
        raise FormulaError("np.where needs both branches: np.where(y > p, 3.0, 1.0).")
    return where(mask(condition), number(x), number(y))


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Node:
    cases = reversed(list(zip(condlist, choicelist, strict=True)))
    return reduce(
        lambda rest, case: where(mask(case[0]), number(case[1]), rest), cases, number(default)
    )


def _clip(a: Any, a_min: Any = None, a_max: Any = None, **limits: Any) -> Node:
    low, high = limits.get("min", a_min), limits.get("max", a_max)
    node = number(a) if low is None else apply("max", number(a), number(low))
    return node if high is None else apply("min", node, number(high))


def _across_columns(reduction: Callable[[Node], Node]) -> Callable[..., Node]:
    def traced(a: Any, axis: int | None = None, **_: Any) -> Node:
        if axis not in (-1, 1) or not number(a).width:
            raise FormulaError(_ONE_ROW)
        return reduction(number(a))

    return traced


_FUNCTIONS: dict[str, Callable[..., Node]] = {
    "where": _where,
    "select": _select,
    "clip": _clip,
    "zeros_like": lambda a, **_: ZERO,
    "ones_like": lambda a, **_: ONE,
    "full_like": lambda a, fill_value, **_: number(fill_value),
    "sum": _across_columns(row_sum),
    "max": _across_columns(row_max),
    "mean": _across_columns(lambda x: row_sum(x) / x.width),
}

_REDUCTIONS = frozenset(
    {"average", "median", "std", "var", "min", "amin", "amax", "prod", "dot", "norm", "any", "all"}
    | {
        "size",
        "nanmean",
        "nansum",
        "quantile",
        "percentile",
        "cumsum",
        "sort",
        "matmul",
        "count_nonzero",
    }
)


def _unsupported(name: str) -> NoReturn:
    if name in _REDUCTIONS:
        raise FormulaError(f"`{name}` combines rows. {_ONE_ROW}")
    numpy = " ".join(op.numpy for op in OPERATIONS.values()).split()
    scipy = " ".join(op.scipy for op in OPERATIONS.values()).split()
    raise FormulaError(
        f"`{name}` cannot be used in a formula. Write it with NumPy's where, select, clip, "
        f"{', '.join(numpy)}; or scipy.special's {', '.join(scipy)}. For a function that only "
        "evaluates, use @ls.metric."
    )


class Tracer(NDArrayOperatorsMixin):
    """One row's value while a formula is being traced."""

    def __init__(self, node: Node) -> None:
        self.node = _shallow(node)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Tracer:
        name: str = ufunc.__name__
        (target,) = options.pop("out", (None,))
        if method != "__call__":
            raise FormulaError(f"`{name}.{method}` combines rows. {_ONE_ROW}")
        if options:
            raise FormulaError(
                f"Call `{name}` without {', '.join(options)}=. Choose between values with np.where."
            )
        if name.startswith("logical_"):
            node = _LOGIC[name.removeprefix("logical_")](*map(mask, inputs))
        elif name in _ON_MASKS and all(_node(x).is_mask for x in inputs):
            node = _LOGIC[_ON_MASKS[name]](*map(mask, inputs))
        elif name in UFUNCS:
            node = UFUNCS[name](*map(number, inputs))
        elif name in _ON_MASKS:
            raise FormulaError("&, | and ~ take comparisons in brackets: (y > 0) & (p < y).")
        else:
            _unsupported(name)
        if isinstance(target, Tracer):  # `x += 1` changes x under all its names, as in NumPy
            target.node = _shallow(node)
            return target
        return Tracer(node)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Tracer:
        if func.__name__ not in _FUNCTIONS:
            _unsupported(func.__name__)
        return Tracer(_FUNCTIONS[func.__name__](*args, **kwargs))

    @property
    def shape(self) -> tuple[int]:
        """The number of columns of a row that has them."""
        if not self.node.width:
            raise FormulaError(_ONE_ROW)
        return (self.node.width,)

    def astype(self, dtype: Any) -> Tracer:
        kind = np.dtype(dtype).kind
        if kind not in "bf" and not self.node.is_mask:
            _unsupported(f"astype({np.dtype(dtype)})")
        return Tracer(mask(self) if kind == "b" else number(self))

    def copy(self) -> Tracer:
        return Tracer(self.node)

    def __getattr__(self, name: str) -> Any:
        if name in _FUNCTIONS:
            return lambda *args, **kwargs: Tracer(_FUNCTIONS[name](self, *args, **kwargs))
        if name.startswith("_"):
            raise AttributeError(name)
        _unsupported(name)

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
            "A formula cannot turn y or p into an array, and need not: they are already float64. "
            "Leave out np.asarray, and write np.maximum(a, b) for np.max([a, b])."
        )

    def __getitem__(self, index: Any, *value: Any) -> NoReturn:
        raise FormulaError(
            "A formula sees one row, so it cannot index. Write np.where(y > p, 3 * loss, loss) for "
            "`loss[y > p] *= 3`."
        )

    def __len__(self) -> NoReturn:
        raise FormulaError(_ONE_ROW)

    __setitem__ = __getitem__
    __iter__ = __len__
    __int__ = __round__ = __float__
