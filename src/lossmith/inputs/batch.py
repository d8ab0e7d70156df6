"""Rows that are scored together, and the wording of what is wrong with them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from lossmith.engine.program import to_host
from lossmith.errors import InputError, count_of
from lossmith.inputs.columns import Array, Column, is_number
from lossmith.inputs.roles import Roles

Locate = Callable[[int], str]  # from a row's position to the words for it


@dataclass
class Batch(Roles[Column]):
    """Each role's column, for the same rows."""

    locate: Locate = "row {}".format
    shape: tuple[int, ...] = ()  # in which the rows were given, if they were laid out anew
    across: int = -1  # and the axis that their columns then stood on
    ignored: Column | None = None  # marks rows that are neither scored nor checked
    labels: Mapping[str, Any] = field(default_factory=dict)  # of columns that hold their positions
    is_unusual: bool = False  # a sample of the rows has proved to be no guide to the rest

    def __post_init__(self) -> None:
        rows, columns = len(self), [self.truth, *self.predictions, *self.beside()]
        for column in columns:
            if len(column.values) != rows:
                raise InputError(
                    f"{self.truth.name} and {column.name} have unequal lengths: "
                    f"{count_of(rows)} and {count_of(len(column.values))}."
                )
        check_paired(columns)
        for column in self.beside():
            if column.values.ndim > 1:
                raise InputError(
                    f"{column.name} must be one value a row, not shape {column.shape}."
                )
        self.weight = self.weight and self.numbers(self.weight)
        if self.columns:
            self.columns = {name: self.numbers(column) for name, column in self.columns.items()}

    def __len__(self) -> int:
        return len(self.truth.values)

    def numbers(self, column: Column, fix: str = "") -> Column:
        """The column as numbers, which text is not."""
        if column.labels is None:
            return column
        is_text = [not is_number(label) for label in column.labels]
        if any(is_text):
            raise self.label_error(column, is_text, "with text where a number is needed", fix)
        return column.recoded([float(label) for label in column.labels])  # type: ignore[arg-type]

    def label_error(self, column: Column, is_bad: list[bool], problem: str, fix: str) -> InputError:
        """The error for the rows that hold some of a column's labels."""
        return self.error(column, np.array([*is_bad, False])[column.values], problem, fix)

    def error(self, column: Column, bad: Array, problem: str, fix: str = "") -> InputError:
        """The error for the rows that a mask marks."""
        rows = np.logical_or.reduce(bad, axis=1) if bad.ndim == 2 else bad
        first = int(rows.argmax())
        cells = to_host(column.values[first : first + 1])[0]
        if bad.ndim == 2 and column.width:
            cells = cells[bad[first].argmax()]
        shown = repr((*column.labels, None)[cells]) if column.labels else _show(cells)
        return InputError(
            f"{column.name} has {self.describe(rows, problem)} ({shown}). {fix}".rstrip()
        )

    def describe(self, rows: Array, problem: str) -> str:
        count, first = int(np.count_nonzero(rows)), self.locate(int(rows.argmax()))
        return f"{count_of(count)} {problem}; the first is {first}"


def check_paired(columns: Sequence[Column]) -> None:
    """Values pair by position, so their own labels must not say otherwise."""
    indexed = [column for column in columns if column.index is not None]
    for other in indexed[1:]:
        if _is_reordered(indexed[0].index, other.index):
            raise InputError(
                f"The pandas indexes of {indexed[0].name} and {other.name} differ: they hold the "
                "same labels in another order. Align them with .reindex(), or pair the rows by "
                "position with .to_numpy()."
            )
    for named in (column for column in columns if column.dims and indexed):
        coordinates = named.dims[0].index
        if coordinates is not None and _is_reordered(indexed[0].index, coordinates):
            raise InputError(
                f"The pandas index of {indexed[0].name} and the xarray coordinates of {named.name} "
                "hold the same labels in another order. Align them with .reindex(), or pair the "
                "rows by position with .to_numpy()."
            )
    for a, b in combinations([column for column in columns if column.dims], 2):
        for mine, theirs in zip(a.dims, b.dims, strict=False):
            has_indexes = mine.index is not None and theirs.index is not None
            if mine.name != theirs.name or (has_indexes and not mine.index.equals(theirs.index)):
                raise InputError(
                    f"The xarray dimensions {mine.name!r} of {a.name} and {theirs.name!r} of "
                    f"{b.name} differ, in name or in coordinates. Align them with .transpose() "
                    "and xarray.align(), or pair the values by position with .to_numpy()."
                )


def _show(cells: Any) -> str:
    return np.array2string(cells, separator=", ", threshold=8) if cells.ndim else str(cells)


def _is_reordered(a: Any, b: Any) -> bool:
    if a is b or a.equals(b) or a.nlevels != b.nlevels:
        return False
    return bool(a.isin(b).all() and b.isin(a).all())
