"""How each kind of metric reads a batch: as numbers, as classes or as distributions."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

from lossmith.core.batch import Batch
from lossmith.core.columns import Column
from lossmith.core.labels import (
    Coding,
    Labels,
    binary_truth,
    class_indices,
    column_classes,
    in_class_order,
    listed,
)
from lossmith.errors import InputError


class Shape(NamedTuple):
    """What must stay the same in every batch of one score."""

    width: int = 0
    classes: Labels | None = None


class Reading(NamedTuple):
    """A batch as a reader sees it."""

    shape: Shape
    coding: Coding
    columns: Sequence[Column]  # the truth, then each model's predictions
    negatives: Labels = ()  # the labels that were taken for the negative class


class Reader(NamedTuple):
    """Metrics with equal readers share their input arrays."""

    kind: Literal["numbers", "classes"]
    pos_label: Hashable = None
    labels: Labels | None = None

    def read(self, batch: Batch) -> Reading:
        if self.kind == "numbers":
            return _read_numbers(batch)
        fix = "This metric needs probabilities or scores, not predicted labels."
        predictions = [batch.numbers(column, fix) for column in batch.predictions]
        _check_widths(predictions)
        first = predictions[0]
        if not (batch.truth.width or first.width):
            truth, coding, negatives = binary_truth(batch, self.pos_label)
            return Reading(Shape(), coding, [truth, *predictions], negatives)
        if batch.truth.width:
            _check_widths([batch.truth, first])
        found = [column_classes(batch, column, self.labels) for column in predictions]
        shape = Shape(first.width, found[0])
        ordered = [in_class_order(*pair, found[0]) for pair in zip(predictions, found, strict=True)]
        if not batch.truth.width:
            return Reading(shape, "index", [class_indices(batch, found[0]), *ordered])
        _check_headers([batch.truth, *ordered])
        return Reading(shape, "plain", [batch.numbers(batch.truth), *ordered])


def _read_numbers(batch: Batch) -> Reading:
    columns = [batch.truth, *batch.predictions]
    for position, column in enumerate(columns):
        if column.labels is not None:
            columns[position] = batch.numbers(column)
        if column.values.ndim == 2:
            _check_widths(columns)
            _check_headers(columns)
    return Reading(Shape(batch.truth.width), "plain", columns)


def _check_widths(columns: Sequence[Column]) -> None:
    first = columns[0]
    for column in columns[1:]:
        if column.width != first.width:
            raise InputError(
                f"{first.name} and {column.name} must have the same number of columns, but have "
                f"{first.width or 1} and {column.width or 1}. Nothing is broadcast."
            )


def _check_headers(columns: Sequence[Column]) -> None:
    named = [(column.name, column.headers) for column in columns if column.headers]
    for name, headers in named[1:]:
        if headers != named[0][1] and set(headers) == set(named[0][1]):
            raise InputError(
                f"{named[0][0]} and {name} have the same columns in another order: "
                f"{listed(named[0][1])} and {listed(headers)}. Put them in one order."
            )
