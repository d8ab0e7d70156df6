"""How each kind of metric reads a batch: as numbers, class scores, decisions, or as it is."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lossmith.engine.graph import Node, equal, is_column, where
from lossmith.errors import InputError
from lossmith.formula.links import top_column
from lossmith.inputs import labels as naming
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Column
from lossmith.inputs.decisions import Rest, predicted_labels
from lossmith.inputs.labels import Coding, Labels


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


@dataclass(frozen=True)
class Reader:
    """Its fields are a metric's reading options. Metrics with equal readers share their arrays."""

    pos_label: Hashable = None
    labels: Labels | None = None

    def read(self, batch: Batch) -> Reading:
        raise NotImplementedError

    def decode(self, x: Node, form: Form, shape: Shape) -> Node:
        """What formulas see of an array."""
        if form.coding in ("zero_one", "signed"):
            return where(equal(x, 1), 1, 0)
        if form.coding == "index" and shape.width:
            return where(is_column(x, shape.width), 1, 0)
        return x


class Numbers(Reader):
    """The truth and the predictions have one shape."""

    def read(self, batch: Batch) -> Reading:
        columns = [batch.numbers(column) for column in (batch.truth, *batch.predictions)]
        _check_alike(columns)
        width = batch.truth.width
        return Reading(Shape(width), (Form("plain", width),) * len(columns), columns)


class AsGiven(Reader):
    """Numbers or labels, in any number of columns."""

    def read(self, batch: Batch) -> Reading:
        given = [batch.truth, *batch.predictions]
        given = [c.categorised() if c.is_categorical else c for c in given]
        columns = [c if c.labels is None else c.recoded(range(len(c.labels)), int) for c in given]
        forms = tuple(Form("plain", column.width) for column in columns)
        return Reading(Shape(), forms, columns, labels=[column.labels for column in given])


class ClassScores(Reader):
    """The positive class's score, or a score for each class."""

    def read(self, batch: Batch) -> Reading:
        fix = "Give probabilities or scores here, not predicted labels."
        predictions = [batch.numbers(column, fix) for column in batch.predictions]
        truth, width = batch.truth, predictions[0].width
        _check_widths([truth, *predictions] if truth.width else predictions)
        forms = (Form("plain", width),) * len(predictions)
        if not width:
            truth, coding, negatives = naming.binary_truth(batch, self.pos_label, self.labels)
            return Reading(Shape(), (Form(coding), *forms), [truth, *predictions], negatives)
        found = [naming.column_classes(batch, column, self.labels) for column in predictions]
        pairs = zip(predictions, found, strict=True)
        ordered = [naming.in_class_order(*pair, found[0]) for pair in pairs]
        if truth.width:
            _check_alike([truth, *ordered])
            naming.check_same_order(truth.name, truth.headers, "labels=", self.labels)
            truth, form = batch.numbers(truth), forms[0]
        else:
            truth, form = naming.class_indices(batch, found[0]), Form("index", classes=width)
        naming.check_pos_label(self.pos_label, found[0])
        return Reading(Shape(width, found[0]), (form, *forms), [truth, *ordered])


@dataclass(frozen=True)
class Decisions(ClassScores):
    """Formulas see the position of the true class, and of the predicted one."""

    threshold: float = 0.5
    raw: bool = False

    def read(self, batch: Batch) -> Reading:
        count = 1 + len(batch.predictions)
        if not self.raw and (found := predicted_labels(batch, self.pos_label, self.labels)):
            return Reading(Shape(), (Form("code"),) * count, found[1], (), [found[0]] * count)
        scores = super().read(batch)
        truth, width = scores.forms[0], scores.shape.width
        pick = Form("top", width) if width else Form("above")
        positive = 1 if self.pos_label is None else self.pos_label
        return scores._replace(
            shape=Shape(),
            forms=(pick if truth.width else truth, *[pick] * (count - 1)),
            labels=[scores.shape.classes or (Rest.NEGATIVE, positive)] * count,
        )

    def decode(self, x: Node, form: Form, shape: Shape) -> Node:
        if form.coding == "above":
            t = self.threshold
            logit = math.log(t / (1 - t)) if 0 < t < 1 else math.copysign(math.inf, t - 0.5)
            return where(x > (logit if self.raw else t), 1, 0)
        return top_column(x) if form.coding == "top" else super().decode(x, form, shape)


def _check_widths(columns: Sequence[Column]) -> None:
    first = columns[0]
    for column in columns[1:]:
        if column.width != first.width:
            raise InputError(
                f"{first.name} and {column.name} must have the same number of columns, but have "
                f"{first.width or 1} and {column.width or 1}. Nothing is broadcast."
            )


def _check_alike(columns: Sequence[Column]) -> None:
    _check_widths(columns)
    named = [(column.name, column.headers) for column in columns if column.headers]
    for other in named[1:]:
        naming.check_same_order(*named[0], *other)
