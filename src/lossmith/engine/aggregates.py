"""Sums and means over the rows, which a formula may use to close and for nothing else."""

from __future__ import annotations

from numbers import Real
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lossmith.engine.graph import ONE, Node, constant
from lossmith.errors import FormulaError

ONE_ROW = (
    "A formula gives the loss of one row, or closes with the plain mean of that: `(y - p) ** 2` or "
    "`np.mean((y - p) ** 2)`. For any other function of whole arrays, use @ls.metric."
)


def refuse(*_: Any, **__: Any) -> NoReturn:
    raise FormulaError(f"This formula makes one row's loss depend on the other rows. {ONE_ROW}")


class Aggregate(NDArrayOperatorsMixin):
    """``n ** degree`` times the mean of `row` over all n rows. A sum has the degree 1.

    Only arithmetic that keeps this form is allowed, so ``np.sum(loss) / len(y)`` is a mean.
    """

    def __init__(self, row: Node, degree: int) -> None:
        self.row, self.degree = row, degree

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        options.pop("out", None)  # as for any number, `total += x` makes a new one
        if options or method != "__call__":
            refuse()
        match ufunc.__name__, [_aggregate(x) for x in inputs]:
            case "negative", [a]:
                return Aggregate(-a.row, a.degree)
            case "add" | "subtract" as name, [a, b] if a.degree == b.degree:
                return Aggregate(a.row + b.row if name == "add" else a.row - b.row, a.degree)
            case "multiply", [a, b] if not (a.row.varies and b.row.varies):
                return Aggregate(a.row * b.row, a.degree + b.degree)
            case "divide", [a, b] if not b.row.varies:
                return Aggregate(a.row / b.row, a.degree - b.degree)
            case "equal" | "not_equal" as name, [a, b] if a is b:  # a check of two lengths
                return name == "equal"
        refuse()

    def item(self) -> Aggregate:
        return self

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse()

    __array_function__ = __bool__ = __float__ = __index__ = __round__ = refuse


def _aggregate(x: Any) -> Aggregate:
    if isinstance(x, np.generic | np.ndarray) and x.ndim == 0:
        x = x.item()
    if isinstance(x, Real):
        return Aggregate(constant(float(x)), 0)
    return x if isinstance(x, Aggregate) else refuse()


ROWS = Aggregate(ONE, 1)  # their number
