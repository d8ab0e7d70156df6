"""Stand-ins for arrays that record what a NumPy formula does to them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial, reduce
from numbers import Real
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lossmith.engine.aggregates import ONE_ROW, ROWS, Aggregate, refuse
from lossmith.engine.graph import Node, apply, constant, row_max, row_sum, times, walk, where
from lossmith.engine.operations import OPERATIONS
from lossmith.errors import FormulaError

MOST_OPERATIONS = 2000
DEEPEST = 500

_TOO_LARGE = "For a function that only evaluates, use @ls.metric, which has no limit."
SOME_ROWS = (
    "Rows picked by a mask can only be assigned through the same mask, as in "
    "`loss[y > p] = 3 * error[y > p]`. Or write np.where(y > p, 3 * error, loss)."
)
_NO_COLUMNS = (
    "A formula sees one row, so it cannot take p[:, 0] or the like. For several predicted "
    'parameters, write @ls.objective(outputs={"mean": "identity", "sd": "log"}) above '
    "`def f(y, mean, sd)`. For a column for each class, declare multiclass=True and write "
    "np.sum(y * p, axis=-1) for the true class's. To pick rows, use a mask or np.where."
)


def as_column(name: str = "price") -> str:
    return (
        "A value for each row is a column: write "
        f'@ls.objective(columns=["{name}"]) above `def f(y, p, *, {name})`, and give it with the '
        "data. A weight for each row is sample_weight=."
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
    if sum(bool(n.args) and n.op != "in_range" for n in walk([formula])) > MOST_OPERATIONS:
        raise FormulaError(f"A formula can have up to {MOST_OPERATIONS:,} operations. {_TOO_LARGE}")


def _shallow(node: Node) -> Node:
    """Checked at each step, so that a loop that never ends is stopped too."""
    if node.depth > DEEPEST and node.op != "in_range":
        raise FormulaError(f"A formula can be up to {DEEPEST} operations deep. {_TOO_LARGE}")
    return node


def _node(value: Any) -> Node:
    if isinstance(value, Tracer):
        return value.node
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, Real):
        return constant(value)  # type: ignore[arg-type]
    if isinstance(value, Aggregate):
        refuse()
    if value is None:
        raise FormulaError("A formula must return the loss of the row.")
    raise FormulaError(
        "A formula can use its inputs and single numbers, not a value of type "
        f"{type(value).__name__}. {as_column()}"
    )


def _among(values: Iterable[Any]) -> Node | None:
    """The mask that picked the rows of these operands. It must be the same for all."""
    flat = [x for v in values for x in (v if isinstance(v, list | tuple) else [v])]
    masks = {x.among for x in flat if isinstance(x, Tracer)}
    if len(masks) > 1:
        raise FormulaError(SOME_ROWS)
    return masks.pop() if masks else None


def _traced(operation: Callable[..., Node]) -> Callable[..., Any]:
    return lambda *args: Tracer(operation(*map(number, args)), _among(args))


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


class _Positions:
    """Where a mask holds, as ``np.where(mask)[0]`` gives it. It is good only as an index."""

    def __init__(self, holds: Tracer) -> None:
        self.holds = holds


def _where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None and not condition.node.width:
        return (_Positions(condition.astype(bool)),)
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


def _full_like(a: Tracer, fill_value: Any, dtype: Any = None, **_: Any) -> Node:
    if dtype is not None and np.dtype(dtype).kind == "b":
        return mask(bool(fill_value))
    return number(fill_value) + times(0, number(a)) if a.node.width else number(fill_value)


def _reduce(how: str, a: Tracer, axis: int | None = None, **options: Any) -> Node | Aggregate:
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


def _reshape(a: Tracer, *shape: Any, **_: Any) -> Tracer:
    """One number a row stays that, flat or as a column."""
    rows, *columns = shape[0] if shape and isinstance(shape[0], tuple | list) else shape or [-1]
    is_same = columns == [a.node.width] if a.node.width else columns in ([], [1])
    if not (is_same and (isinstance(rows, Aggregate) or rows == -1)):
        raise FormulaError(_NO_COLUMNS)
    return a


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": _where,
    "select": _select,
    "clip": _clip,
    "full_like": _full_like,
    "zeros_like": lambda a, *args, **options: _full_like(a, 0, *args, **options),
    "empty_like": lambda a, *args, **options: _full_like(a, 0, *args, **options),
    "ones_like": lambda a, *args, **options: _full_like(a, 1, *args, **options),
    **{how: partial(_reduce, how) for how in ("sum", "max", "mean")},
    "average": partial(_reduce, "mean"),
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


def _unsupported(name: str) -> NoReturn:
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


def _call(name: str, *args: Any, **kwargs: Any) -> Any:
    if name not in _FUNCTIONS:
        _unsupported(name)
    among, result = _among([*args, *kwargs.values()]), _FUNCTIONS[name](*args, **kwargs)
    return Tracer(result, among) if isinstance(result, Node) else result


class Tracer(NDArrayOperatorsMixin):
    """One row's value while a formula is being traced. After ``x[mask]``, it is `among` those."""

    __pandas_priority__ = 5000  # so that a Series leaves the operation, and the error, to us

    def __init__(self, node: Node, among: Node | None = None) -> None:
        self.node: Node = _shallow(node)
        self.among = among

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
        elif name in _ON_MASKS and all(_node(x).is_mask for x in inputs):
            node = _LOGIC[_ON_MASKS[name]](*map(mask, inputs))
        elif name in UFUNCS:
            node = UFUNCS[name](*map(number, inputs))
        elif name in _ON_MASKS:
            raise FormulaError("&, | and ~ take comparisons in brackets: (y > 0) & (p < y).")
        else:
            _unsupported(name)
        among = _among([*inputs, target])
        if isinstance(target, Tracer):  # `x += 1` changes x under all its names, as in NumPy
            target.node = _shallow(node)
            return target
        return Tracer(node, among)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _call(func.__name__, *args, **kwargs)

    @property
    def shape(self) -> tuple[Any, ...]:
        if self.among is not None:
            return (_reduce("sum", Tracer(self.among)),)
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
            _unsupported(f"astype({np.dtype(dtype)})")
        return Tracer(mask(self) if kind == "b" else x, self.among)

    def __getattr__(self, name: str) -> Any:
        if name in _FUNCTIONS:
            return partial(_call, name, self)
        if name.startswith("_"):
            raise AttributeError(name)
        _unsupported(name)

    def _picked(self, index: Any) -> Node | None:
        """The mask that an index stands for, or None if it takes every row."""
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        first = first.holds if isinstance(first, _Positions) else first
        if isinstance(first, Tracer) and first.node.is_mask and not rest:
            _among([self, first])
            return first.node
        takes_all = first is ... or (isinstance(first, slice) and first == slice(None))
        if not takes_all or any(x is not None for x in rest):
            raise FormulaError(_NO_COLUMNS)
        return None

    def _narrowed(self, picked: Node | None) -> Node | None:
        return picked & self.among if picked and self.among else picked or self.among

    def __getitem__(self, index: Any) -> Tracer:
        picked = self._picked(index)
        return Tracer(self.node, self._narrowed(picked)) if picked else self

    def __setitem__(self, index: Any, value: Any) -> None:
        picked = self._picked(index)
        _among([Tracer(self.node, self._narrowed(picked)), value])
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
