"""How each kind of metric reads a batch: as numbers, class scores, decisions, or as it is."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from lossmith.errors import InputError
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Column
from lossmith.inputs.decisions import Rest, predicted_labels
from lossmith.inputs.labels import (
    Coding,
    Labels,
    binary_truth,
    check_pos_label,
    check_same_order,
    class_indices,
    column_classes,
    in_class_order,
)

Kind = Literal["numbers", "classes", "decisions", "any"]


class Shape(NamedTuple):
    """What formulas see, which must stay the same in every batch of one score."""

    width: int = 0
    classes: Labels | None = None


class Form(NamedTuple):
    """How one array holds what formulas see. This may change from batch to batch."""

    coding: Coding
    width: int = 0
    classes: int = 0  # how many an index counts through


class Reading(NamedTuple):
    """A batch as a reader sees it. The truth comes first, then each model's predictions."""

    shape: Shape
    forms: tuple[Form, ...]
    columns: Sequence[Column]
    negatives: Labels = ()  # the labels that were taken for the negative class
    labels: Sequence[Labels | None] = ()  # what the codes that formulas see stand for


class Reader(NamedTuple):
    """Metrics with equal readers share their input arrays."""

    kind: Kind
    pos_label: Hashable = None
    labels: Labels | None = None
    threshold: float = 0.5
    raw: bool = False

    def read(self, batch: Batch) -> Reading:
        if self.kind == "numbers":
            return _read_numbers(batch)
        if self.kind == "any":
            return _read_as_it_is(batch)
        return self._read_classes(batch) if self.kind == "classes" else self._read_decisions(batch)

    def _read_classes(self, batch: Batch) -> Reading:
        fix = "Give probabilities or scores here, not predicted labels."
        predictions = [batch.numbers(column, fix) for column in batch.predictions]
        _check_widths(predictions)
        width = predictions[0].width
        forms = (Form("plain", width),) * len(predictions)
        if not (batch.truth.width or width):
            truth, coding, negatives = binary_truth(batch, self.pos_label, self.labels)
            return Reading(Shape(), (Form(coding), *forms), [truth, *predictions], negatives)
        if batch.truth.width:
            _check_widths([batch.truth, predictions[0]])
        found = [column_classes(batch, column, self.labels) for column in predictions]
        ordered = [in_class_order(*pair, found[0]) for pair in zip(predictions, found, strict=True)]
        if batch.truth.width:
            _check_headers([batch.truth, *ordered])
            check_same_order(batch.truth.name, batch.truth.headers, "labels=", self.labels)
            truth, form = batch.numbers(batch.truth), forms[0]
        else:
            truth, form = class_indices(batch, found[0]), Form("index", classes=width)
        check_pos_label(self.pos_label, found[0])
        return Reading(Shape(width, found[0]), (form, *forms), [truth, *ordered])

    def _read_decisions(self, batch: Batch) -> Reading:
        """Formulas see the position of the true class and of the predicted one."""
        count = 1 + len(batch.predictions)
        if not self.raw and (found := predicted_labels(batch, self.pos_label, self.labels)):
            return Reading(Shape(), (Form("code"),) * count, found[1], (), [found[0]] * count)
        scores = self._read_classes(batch)
        truth, width = scores.forms[0], scores.shape.width
        pick = Form("top", width) if width else Form("above")
        positive = 1 if self.pos_label is None else self.pos_label
        return scores._replace(
            shape=Shape(),
            forms=(pick if truth.width else truth, *[pick] * (count - 1)),
            labels=[scores.shape.classes or (Rest.NEGATIVE, positive)] * count,
        )


def _read_numbers(batch: Batch) -> Reading:
    columns = [batch.truth, *batch.predictions]
    for position, column in enumerate(columns):
        if column.labels is not None:
            columns[position] = batch.numbers(column)
        if column.values.ndim == 2:
            _check_widths(columns)
            _check_headers(columns)
    return Reading(*_plain(batch.truth.width, len(columns)), columns)


@lru_cache(maxsize=64)
def _plain(width: int, columns: int) -> tuple[Shape, tuple[Form, ...]]:
    return Shape(width), (Form("plain", width),) * columns


def _read_as_it_is(batch: Batch) -> Reading:
    given = [batch.truth, *batch.predictions]
    given = [c.categorised() if c.is_categorical else c for c in given]
    columns = [c if c.labels is None else c.recoded(range(len(c.labels)), int) for c in given]
    forms = tuple(Form("plain", column.width) for column in columns)
    return Reading(Shape(), forms, columns, labels=[column.labels for column in given])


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
    for other in named[1:]:
        check_same_order(*named[0], *other)
