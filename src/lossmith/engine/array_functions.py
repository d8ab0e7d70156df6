"""The NumPy functions and array methods, other than ufuncs, that a formula may use."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np

from lossmith.engine.aggregates import ONE_ROW, Aggregate, refuse
from lossmith.engine.graph import Node, apply, row_max, row_sum, times, where
from lossmith.engine.operands import Traced, mask, number
from lossmith.engine.operations import OPERATIONS
from lossmith.errors import FormulaError

NO_COLUMNS = (
    "A formula sees one row, so it cannot take p[:, 0] or the like. For several predicted "
    'parameters, write @ls.objective(outputs={"mean": "identity", "sd": "log"}) above '
    "`def f(y, mean, sd)`. For a column for each class, declare multiclass=True and write "
    "np.sum(y * p, axis=-1) for the true class's. To pick rows, use a mask or np.where."
)


class Positions:
    """Where a mask holds, as ``np.where(mask)[0]`` gives it. It is good only as an index."""

    def __init__(self, holds: Traced) -> None:
        self.holds = holds


def _where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None and not condition.node.width:
        return (Positions(condition.astype(bool)),)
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


def _full_like(a: Traced, fill_value: Any, dtype: Any = None, **_: Any) -> Node:
    if dtype is not None and np.dtype(dtype).kind == "b":
        return mask(bool(fill_value))
    return number(fill_value) + times(0, number(a)) if a.node.width else number(fill_value)


def reduced(how: str, a: Traced, axis: int | None = None, **options: Any) -> Node | Aggregate:
    """Across the columns of a row, or over all the rows."""
    x = number(a)
    if any(options[name] is not None for name in options.keys() - {"dtype", "keepdims"}):
        refuse()
    if a.among is not None:
        x = where(a.among, x, 0) if how == "sum" and axis is None else refuse()
    if x.width:
        x = row_max(x) if how == "max" else row_sum(x) if how == "sum" else row_sum(x) / x.width
        if axis in (-1, 1):
            return x
    if how == "max" or axis not in ((None,) if a.node.width else (None, 0, -1)):
        refuse()
    return Aggregate(x, int(how == "sum"))


def _reshape(a: Traced, *shape: Any, **_: Any) -> Traced:
    """One number a row stays that, flat or as a column."""
    rows, *columns = shape[0] if shape and isinstance(shape[0], tuple | list) else shape or [-1]
    is_same = columns == [a.node.width] if a.node.width else columns in ([], [1])
    if not (is_same and (isinstance(rows, Aggregate) or rows == -1)):
        raise FormulaError(NO_COLUMNS)
    return a


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": _where,
    "select": _select,
    "clip": _clip,
    "full_like": _full_like,
    "zeros_like": lambda a, *args, **options: _full_like(a, 0, *args, **options),
    "empty_like": lambda a, *args, **options: _full_like(a, 0, *args, **options),
    "ones_like": lambda a, *args, **options: _full_like(a, 1, *args, **options),
    **{how: partial(reduced, how) for how in ("sum", "max", "mean")},
    "average": partial(reduced, "mean"),
    "reshape": _reshape,
    "ravel": lambda a: _reshape(a),
    "flatten": lambda a: _reshape(a).node,
    "copy": lambda a, *_, **__: a.node,
    "astype": lambda a, dtype, **_: a.astype(dtype),
    **dict.fromkeys(("squeeze", "atleast_1d", "to_numpy"), lambda a, *_, **__: a),
    "shape": lambda a: a.shape,
    "size": lambda a: a.size,
    "ndim": lambda a: a.ndim,
}

_REDUCTIONS = frozenset(
    {"median", "std", "var", "min", "amin", "amax", "prod", "dot", "norm", "any", "all", "sort"}
    | {"nanmean", "nansum", "quantile", "percentile", "cumsum", "matmul", "count_nonzero"}
)


def unsupported(name: str) -> NoReturn:
    if name in _REDUCTIONS:
        raise FormulaError(f"`{name}` combines rows. {ONE_ROW}")
    if name == "get_label":
        raise FormulaError(
            "A formula takes the truth and the prediction, and returns the loss, not a gradient "
            "and a Hessian: `def f(y, p): return (y - p) ** 2`. lossmith derives those."
        )
    numpy = " ".join(op.numpy for op in OPERATIONS.values()).split()
    scipy = " ".join(op.scipy for op in OPERATIONS.values()).split()
    raise FormulaError(
        f"`{name}` cannot be used in a formula. Write it with NumPy's where, select, clip, "
        f"{', '.join(numpy)}; or scipy.special's {', '.join(scipy)}. For a function that only "
        "evaluates, use @ls.metric."
    )
