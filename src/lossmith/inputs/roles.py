"""The parts that a user's arrays play in a score."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np

from lossmith.errors import InputError
from lossmith.inputs.columns import Column, as_column, as_labels, is_number
from lossmith.inputs.periods import as_periods

T = TypeVar("T")
U = TypeVar("U")

Role = Literal["truth", "prediction", "weight", "label", "time", "column"]


@dataclass
class Roles(Generic[T]):
    """Something for each part: an argument, the name of a table's column, or its values."""

    truth: T
    predictions: Sequence[T]  # of each model
    weight: T | None = None
    by: Sequence[T] = ()  # the labels that sort the rows into segments
    cluster: T | None = None  # rows that share one of these may be correlated
    is_timed: bool = False  # the clusters are periods, whose neighbours may be correlated too
    per: T | None = None  # the units within which the rows are scored
    columns: Mapping[str, T] = field(default_factory=dict)  # further inputs of the formulas
    is_steady: bool = False  # the arrays stay as they are until the score is done, so need no copy

    def map(self, change: Callable[[Role, T], U]) -> Roles[U]:
        return Roles(
            change("truth", self.truth),
            [change("prediction", x) for x in self.predictions],
            None if self.weight is None else change("weight", self.weight),
            [change("label", x) for x in self.by],
            None
            if self.cluster is None
            else change("time" if self.is_timed else "label", self.cluster),
            self.is_timed,
            None if self.per is None else change("label", self.per),
            {name: change("column", x) for name, x in self.columns.items()},
            self.is_steady,
        )

    def beside(self) -> Iterator[T]:
        """All but the truth and the predictions."""
        given = self.weight, *self.by, self.cluster, self.per, *self.columns.values()
        return (x for x in given if x is not None)


class Argument(NamedTuple):
    name: str  # what messages call it
    data: Any


def arguments(
    truth: Argument,
    predictions: Sequence[Argument],
    *,
    sample_weight: Any = None,
    by: Any = None,
    cluster: Any = None,
    time: Any = None,
    per: Any = None,
    columns: Mapping[str, Any] | None = None,
) -> Roles[Argument]:
    """The roles of a call's arguments."""
    if cluster is not None and time is not None:
        raise InputError("Give cluster= or time=, not both.")
    if columns is not None and not isinstance(columns, Mapping):
        raise InputError('columns= must be a dict by name, as in {"price": prices}.')

    def optional(name: str, data: Any) -> Argument | None:
        return None if data is None else Argument(name, data)

    return Roles(
        truth,
        predictions,
        optional("sample_weight", sample_weight),
        [Argument("by", x) for x in ([by] if _is_by_cell(by, truth, predictions) else several(by))],
        optional("cluster", cluster) or optional("time", time),
        time is not None,
        optional("per", per),
        {name: Argument(name, x) for name, x in (columns or {}).items()},
    )


def read(role: Role, argument: Argument) -> Column:
    name, data = argument
    if role == "column" and (is_number(data) or isinstance(data, np.bool_)):
        return Column(name, np.array(data, float))  # the same in every row
    if role in ("truth", "prediction"):
        return as_column(data, name, keeps_bits=True)
    return (as_labels if role == "label" else as_periods if role == "time" else as_column)(
        data, name
    )


def _is_by_cell(by: Any, truth: Argument, predictions: Sequence[Argument]) -> bool:
    """Beside input of three or more axes, an array with the truth's first two labels its cells."""
    if not (isinstance(by, np.ndarray) and by.ndim == 2):
        return False
    shapes = [tuple(getattr(x.data, "shape", ())) for x in (truth, *predictions)]
    return by.shape == shapes[0][:2] and max(map(len, shapes)) > 2


def headers_of(frame: Any) -> list[Any]:
    """The names in a frame or a mapping. The type is asked, as pandas makes columns attributes."""
    is_arrow = hasattr(type(frame), "column_names")
    return list(frame.column_names if is_arrow else getattr(frame, "columns", frame))


def several(by: Any) -> Sequence[Any]:
    """One column, or several as a list, a dict, a frame or a 2-D array."""
    if by is None:
        return []
    if isinstance(by, Mapping):
        return list(by.values())
    if hasattr(by, "columns"):
        return [by[name] for name in headers_of(by)]
    if isinstance(by, np.ndarray) and by.ndim == 2:
        return list(by.T)
    first = by[0] if isinstance(by, list | tuple) and by else ""
    if hasattr(first, "__len__") and not isinstance(first, str | tuple):
        return by  # type: ignore[no-any-return]
    return [by]
