"""Rows that are scored together, and the wording of what is wrong with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lossmith.engine.program import to_host
from lossmith.errors import InputError, count_of
from lossmith.inputs.columns import Array, Column, is_number


@dataclass(slots=True)
class Batch:
    """The truth, each model's predictions and the weights, for the same rows."""

    truth: Column
    predictions: Sequence[Column]
    weight: Column | None = None
    locate: Callable[[int], str] = "row {}".format
    by: Sequence[Column] = ()  # the labels that sort the rows into segments
    cluster: Column | None = None  # rows that share one of these may be correlated
    is_timed: bool = False  # the clusters are periods, whose numbers sort as time does
    is_unusual: bool = False  # a sample of the rows has proved to be no guide to the rest

    def __post_init__(self) -> None:
        rows, indexed = len(self.truth.values), self.truth
        for column in (*self.predictions, self.weight, *self.by, self.cluster):
            if column is None:
                continue
            if len(column.values) != rows:
                raise InputError(
                    f"{self.truth.name} and {column.name} have unequal lengths: "
                    f"{count_of(rows)} and {count_of(len(column.values))}."
                )
            if column.index is not None:
                if indexed.index is None:
                    indexed = column
                elif _is_reordered(indexed.index, column.index):
                    raise InputError(
                        f"The pandas indexes of {indexed.name} and {column.name} differ: they hold "
                        "the same labels in another order. Align them with .reindex(), or pair "
                        "the rows by position with .to_numpy()."
                    )
        if self.weight:
            if self.weight.width:
                shape = self.weight.values.shape
                raise InputError(f"{self.weight.name} must be one number a row, not shape {shape}.")
            self.weight = self.numbers(self.weight)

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
        cells = to_host(column.values[first])[()]
        if bad.ndim == 2 and column.width:
            cells = cells[bad[first].argmax()]
        shown = repr((*column.labels, None)[cells]) if column.labels else _show(cells)
        return InputError(
            f"{column.name} has {self.describe(rows, problem)} ({shown}). {fix}".rstrip()
        )

    def describe(self, rows: Array, problem: str) -> str:
        count, first = int(np.count_nonzero(rows)), self.locate(int(rows.argmax()))
        return f"{count_of(count)} {problem}; the first is {first}"


def _show(cells: Any) -> str:
    return np.array2string(cells, separator=", ", threshold=8) if cells.ndim else str(cells)


def _is_reordered(a: Any, b: Any) -> bool:
    if a is b or a.equals(b) or a.nlevels != b.nlevels:
        return False
    return bool(a.isin(b).all() and b.isin(a).all())
