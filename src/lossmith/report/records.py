"""`Records`: a report's rows, held as columns until someone asks for them as objects."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.inputs.keys import Keys, as_array
from lossmith.report.rows import MISSING, OPTIONAL, Difference, Row

R = TypeVar("R", Row, Difference)


@dataclass(frozen=True, eq=False)
class Records(Generic[R]):
    """A row for each target, which is one metric of one model: overall, then in each segment."""

    kind: type[R]
    keys: Keys  # of the segments, in order
    names: Mapping[str, Sequence[str]]  # fields with a value for each target
    numbers: Mapping[str, Array]  # fields with a line of those for all rows and for each segment

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Records) and self.rows == other.rows

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numbers["n"].shape

    @property
    def fields(self) -> list[str]:
        return list(self.kind.__match_args__)

    @property
    def groups(self) -> list[Any]:
        """For each line."""
        return [None, *groups_of(self.keys)]

    @cached_property
    def rows(self) -> list[R]:
        return list(map(self.kind, *map(self.listed, self.fields)))

    @cached_property
    def overall(self) -> list[R]:
        return self.take(slice(0)).rows

    def take(self, segments: Any) -> Records[R]:
        """The overall rows, and those of some segments."""
        lines = np.append(0, np.arange(1, self.shape[0])[segments])
        numbers = {name: x[lines] for name, x in self.numbers.items()}
        return replace(self, keys=self.keys.take(segments), numbers=numbers)

    def listed(self, field: str) -> list[Any]:
        """One field of every row, as Python values."""
        if field in self.names:
            return list(self.names[field]) * self.shape[0]
        if field == "group":
            return [group for group in self.groups for _ in range(self.shape[1])]
        numbers: list[Any] = self.numbers[field].ravel().tolist()
        return [x if x == x else None for x in numbers] if field in OPTIONAL else numbers

    @staticmethod
    def beside(parts: Sequence[Records[R]], order: Array) -> Records[R]:
        """The targets of several that have the same segments, put in an order."""
        first = parts[0]
        names = {key: [x for part in parts for x in part.names[key]] for key in first.names}
        return replace(
            first,
            names={key: [each[k] for k in order] for key, each in names.items()},
            numbers={k: np.hstack([x.numbers[k] for x in parts])[:, order] for k in first.numbers},
        )


def records_of(rows: Sequence[Row]) -> Records[Row]:
    """From rows in a report's order, whose groups are single labels."""
    overall = [row for row in rows if row.group is None]
    groups = as_array([row.group for row in rows[len(overall) :: len(overall)]])
    kinds = {"value": float, "low": float, "high": float, "n": np.int64}
    return Records(
        Row,
        Keys((groups,)),
        {name: [row[name] for row in overall] for name in ("model", "metric")},
        {
            name: np.array([row[name] for row in rows], kind).reshape(-1, len(overall))
            for name, kind in kinds.items()
        },
    )


def groups_of(keys: Keys) -> list[Any]:
    """As rows show them: a label or, for several columns, a tuple of labels."""
    columns = [[MISSING if x is None else x for x in column.tolist()] for column in keys.columns]
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
