"""How each kind of metric reads a batch: as numbers, as outputs, or as it is."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

from lossmith.engine.graph import Node, equal, is_column, where
from lossmith.errors import InputError
from lossmith.inputs import labels as naming
from lossmith.inputs.axes import Axes, class_axes
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Column
from lossmith.inputs.decisions import Seen
from lossmith.inputs.labels import Coding, Labels
from lossmith.inputs.roles import Role, Roles


class Shape(NamedTuple):
    """What formulas see, which must stay the same in every batch of one score."""

    width: int = 0
    classes: Labels | None = None
    outputs: int = 0  # the predictions' columns, where the truth has none

    def __hash__(self) -> int:
        return hash((self.width, self.outputs))  # the classes may be a whole vocabulary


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
    seen: Seen = Seen()
    labels: Sequence[Labels | None] = ()  # what the codes that formulas see stand for


Guess = tuple[Shape, tuple[Form, ...]]


@dataclass(frozen=True)
class Reader:
    """Its fields are a metric's reading options. Metrics with equal readers share their arrays."""

    pos_label: Hashable = None
    labels: Labels | None = None
    ignore_index: Hashable = None
    class_axis: int | None = None
    multilabel: bool = False

    to_pool_cells: ClassVar[str] = 'To score all the cells as one column, say multioutput="cells".'
    has_fixed_width: ClassVar[bool] = True  # in all the batches of one score
    has_numeric_truth: ClassVar[bool] = False
    takes_predicted_labels: ClassVar[bool] = False
    in_a_table: ClassVar[str] = ""  # why one column of a table will not do for the truth, if so

    @property
    def positive(self) -> Hashable:
        """The class that one score a row is for."""
        return 1 if self.pos_label is None else self.pos_label

    def shaped(self, given: Roles[Column]) -> Roles[Column]:
        """The arguments, with any axis that they leave unsaid."""
        return given

    def axes(self, truth: Column, prediction: Column) -> Axes:
        """Two axes are rows and outputs. With more, each cell of the truth is a row."""
        is_table = max(len(truth.shape), len(prediction.shape)) <= 2
        return Axes(truth.shape[:1] if is_table else truth.shape)

    def has_labels_in_cells(self, column: Column) -> bool:
        """Whether an array is of labels, which cannot be taken for scores along a class axis."""
        return False

    def likely(self, truth: int, prediction: int, are_whole: bool) -> list[Guess]:
        """How plain arrays of these widths would be read, if their values pass that way's rules."""
        return []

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

    has_numeric_truth = True

    def likely(self, truth: int, prediction: int, are_whole: bool) -> list[Guess]:
        return [(Shape(truth), (Form("plain", truth),) * 2)] if truth == prediction else []

    def read(self, batch: Batch) -> Reading:
        columns = [batch.numbers(column) for column in (batch.truth, *batch.predictions)]
        check_alike(columns)
        width = batch.truth.width
        return Reading(Shape(width), (Form("plain", width),) * len(columns), columns)


class ReadyScores(Numbers):
    """One number a row."""

    def likely(self, truth: int, prediction: int, are_whole: bool) -> list[Guess]:
        return [] if truth else super().likely(truth, prediction, are_whole)

    def read(self, batch: Batch) -> Reading:
        if wide := next((column for column in batch.predictions if column.width), None):
            raise InputError(
                f"{wide.name} must have one score a row, not {wide.width}. Give several models as "
                "a dict. Flatten an item's repeated scores, and give the items as cluster=."
            )
        return super().read(batch)


class Distributions(Numbers):
    """A distribution in each row. A flat array is one distribution."""

    to_pool_cells = "Give one value for each distribution."
    in_a_table = "a distribution needs a column for each outcome."

    def shaped(self, given: Roles[Column]) -> Roles[Column]:
        def as_row(role: Role, column: Column) -> Column:
            if role not in ("truth", "prediction") or len(column.shape) > 1:
                return column
            outcomes = None if column.index is None else tuple(column.index)
            headers = column.dims[0].headers if column.dims else outcomes
            return Column(column.name, column.values[None, :], column.labels, headers)

        return given.map(as_row) if len(given.truth.values) else given

    def axes(self, truth: Column, prediction: Column) -> Axes:
        return Axes.along(truth, self.class_axis)

    def likely(self, truth: int, prediction: int, are_whole: bool) -> list[Guess]:
        return super().likely(truth, prediction, are_whole) if truth else []


@dataclass(frozen=True)
class Outputs(Reader):
    """One true value a row, and a prediction of several named numbers."""

    outputs: tuple[str, ...] = ()

    has_numeric_truth = True

    def axes(self, truth: Column, prediction: Column) -> Axes:
        return Axes(truth.shape)

    def likely(self, truth: int, prediction: int, are_whole: bool) -> list[Guess]:
        fits = not truth and prediction == len(self.outputs) > 0
        return [(Shape(outputs=prediction), (Form("plain"), Form("plain", prediction)))] * fits

    def read(self, batch: Batch) -> Reading:
        if batch.truth.width:
            raise InputError(f"{batch.truth.name} must have one value a row.")
        predictions = [self.in_order(batch.numbers(column)) for column in batch.predictions]
        check_widths(predictions)
        width = predictions[0].width
        forms = Form("plain"), *[Form("plain", width)] * len(predictions)
        return Reading(Shape(outputs=width), forms, [batch.numbers(batch.truth), *predictions])

    def in_order(self, column: Column) -> Column:
        column = self._picked(column, "outputs", self.outputs, column.headers or ())
        naming.check_same_order("The outputs", self.outputs, column.name, column.headers or ())
        return column

    def _picked(self, column: Column, what: str, wanted: Sequence[Any], named: Any) -> Column:
        """A column for each that is wanted: by name, if they all have one, or else as they are."""
        if column.width and named != wanted and all(named.count(x) == 1 for x in wanted):
            order = [named.index(x) for x in wanted]
            values = column.values[:, order if len(order) > 1 else order[0]]
            return replace(column, values=values, headers=self.outputs)
        if (column.width or 1) != len(wanted):
            raise InputError(
                f"{column.name} must have a column for each of the {what} {naming.listed(wanted)}, "
                f"but has {column.width or 1}."
            )
        return column


class AsGiven(Reader):
    """Numbers or labels, in any number of columns."""

    takes_predicted_labels = True

    def axes(self, truth: Column, prediction: Column) -> Axes:
        if math.prod(prediction.shape) > math.prod(truth.shape):
            return class_axes(truth.shape, prediction, self.class_axis)
        return super().axes(truth, prediction)

    def read(self, batch: Batch) -> Reading:
        given = [batch.truth, *batch.predictions]
        given = [c.categorised() if c.is_categorical else c for c in given]
        columns = [c if c.labels is None else c.recoded(range(len(c.labels)), int) for c in given]
        forms = tuple(Form("plain", column.width) for column in columns)
        return Reading(Shape(), forms, columns, labels=[column.labels for column in given])


def check_widths(columns: Sequence[Column]) -> None:
    first = columns[0]
    for column in columns[1:]:
        if column.width != first.width:
            raise InputError(
                f"{first.name} and {column.name} must have the same number of columns, but have "
                f"{first.width or 1} and {column.width or 1}. Nothing is broadcast."
            )


def check_alike(columns: Sequence[Column]) -> None:
    check_widths(columns)
    named = [(column.name, column.headers) for column in columns if column.headers]
    for other in named[1:]:
        naming.check_same_order(*named[0], *other)
