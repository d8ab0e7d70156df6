"""How each kind of metric reads a batch: as numbers, class scores, decisions, or as it is."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

from lossmith.engine.graph import Node, equal, is_column, where
from lossmith.errors import InputError
from lossmith.formula.links import top_column
from lossmith.inputs import labels as naming
from lossmith.inputs.axes import Axes, class_axes
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Column
from lossmith.inputs.decisions import Rest, Seen, logit_of, predicted_labels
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
        _check_alike(columns)
        width = batch.truth.width
        return Reading(Shape(width), (Form("plain", width),) * len(columns), columns)


class ReadyScores(Numbers):
    """One number a row."""

    def likely(self, truth: int, prediction: int, are_whole: bool) -> list[Guess]:
        return [] if truth else super().likely(truth, prediction, are_whole)

    def read(self, batch: Batch) -> Reading:
        if wide := next((column for column in batch.predictions if column.width), None):
            raise InputError(f"{wide.name} must have one score a row, not {wide.width}.")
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
        _check_widths(predictions)
        width = predictions[0].width
        forms = Form("plain"), *[Form("plain", width)] * len(predictions)
        return Reading(Shape(outputs=width), forms, [batch.numbers(batch.truth), *predictions])

    def in_order(self, column: Column) -> Column:
        names, headers = self.outputs, column.headers or ()
        if column.width and headers != names and set(names) <= set(headers):
            order = [headers.index(name) for name in names]
            values = column.values[:, order if len(order) > 1 else order[0]]
            return replace(column, values=values, headers=names)
        if (column.width or 1) != len(names):
            raise InputError(
                f"{column.name} must have a column for each of the outputs {naming.listed(names)}, "
                f"but has {column.width or 1}."
            )
        naming.check_same_order("The outputs", names, column.name, headers)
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


class ClassScores(Reader):
    """The positive class's score, a score for each class, or one for each tag of several."""

    to_pool_cells = (
        'If each cell is its own yes or no, say multilabel=True, and average="micro" where there '
        "is an average."
    )

    def axes(self, truth: Column, prediction: Column) -> Axes:
        if math.prod(prediction.shape) > math.prod(truth.shape) and not self.multilabel:
            return class_axes(truth.shape, prediction, self.class_axis)
        is_labels = truth.labels or (self.has_labels_in_cells(truth) and truth.values.max() > 1)
        if len(truth.shape) == 1 or (is_labels and not self.multilabel):
            return Axes(truth.shape)
        return Axes.along(truth, self.class_axis)

    def has_labels_in_cells(self, column: Column) -> bool:
        return not self.multilabel and not column.has_floats

    def likely(self, truth: int, prediction: int, are_whole: bool) -> list[Guess]:
        if self.pos_label is not None or self.labels or truth not in (0, prediction):
            return []
        classes, scores = tuple(range(prediction)) or None, Form("plain", prediction)
        if self.multilabel or not prediction:
            truths = [Form("zero_one", truth), Form("signed", truth)] * (truth == prediction)
        else:
            truths = [scores if truth else Form("index", classes=prediction)]
        return [(Shape(prediction, classes), (form, scores)) for form in truths]

    def read(self, batch: Batch) -> Reading:
        fix = "Give probabilities or scores here, not predicted labels."
        if self.multilabel and self.labels:
            batch = _with_tags(batch, self.labels)
        predictions = [batch.numbers(column, fix) for column in batch.predictions]
        truth, width = batch.truth, predictions[0].width
        _check_widths([truth, *predictions] if truth.width or self.multilabel else predictions)
        forms = (Form("plain", width),) * len(predictions)
        if not width or self.multilabel:
            _check_alike([truth, *predictions])
            tags = self._tags([truth, *predictions]) if width else None
            labels = None if self.multilabel else self.labels
            truth, coding, negatives = naming.binary_truth(batch, self.pos_label, labels)
            forms, seen = (Form(coding, width), *forms), Seen(frozenset(negatives))
            return Reading(Shape(width, tags), forms, [truth, *predictions], seen)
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

    def _tags(self, columns: Sequence[Column]) -> Labels:
        headers, width = next((c.headers for c in columns if c.headers), None), columns[0].width
        if self.labels and len(self.labels) != width:
            raise InputError(f"labels= must name the {width} columns of {columns[0].name}.")
        naming.check_same_order("labels=", self.labels, columns[0].name, headers)
        return self.labels or headers or tuple(range(width))


@dataclass(frozen=True)
class Decisions(ClassScores):
    """Formulas see the position of the true class, and of the predicted one."""

    threshold: float = 0.5
    raw: bool = False
    on_scale: bool = False  # whether the threshold is known to be on the scale of the scores
    picks_classes: bool = False  # see `Definition`

    takes_predicted_labels = True

    def likely(self, truth: int, prediction: int, are_whole: bool) -> list[Guess]:
        guesses, is_default = super().likely(truth, prediction, are_whole), self == Decisions()
        if truth or (prediction and self.threshold != Decisions.threshold):
            return []
        if is_default and are_whole and not prediction:
            return [(Shape(), (Form("code"),) * 2)]
        pick = Form("top", prediction) if prediction else Form("above")
        return [(Shape(), (forms[0], pick)) for _, forms in guesses]

    def read(self, batch: Batch) -> Reading:
        count, has_threshold = 1 + len(batch.predictions), self.threshold != Decisions.threshold
        may_be_labels = not (self.raw or self.on_scale or self.multilabel or has_threshold)
        known = self.pos_label, self.labels
        if may_be_labels and (
            found := predicted_labels(batch, *known, are_some=self.picks_classes)
        ):
            classes, columns, seen = found
            return Reading(Shape(), (Form("code"),) * count, columns, seen, [classes] * count)
        scores = super().read(batch)
        truth, width = scores.forms[0], scores.shape.width
        if self.multilabel and width:
            return scores._replace(forms=(truth, *[Form("above", width)] * (count - 1)))
        if width and has_threshold:
            raise InputError("threshold= is for one score a row. Give the positive class's column.")
        pick = Form("top", width) if width else Form("above")
        return scores._replace(
            shape=Shape(),
            forms=(pick if truth.width else truth, *[pick] * (count - 1)),
            labels=[scores.shape.classes or (Rest.NEGATIVE, self.positive)] * count,
        )

    def decode(self, x: Node, form: Form, shape: Shape) -> Node:
        if form.coding == "above":
            t = self.threshold
            if self.raw and not 0 <= t <= 1:
                raise InputError(f"With raw=True, threshold is a probability, not {t!r}.")
            return where(x > (logit_of(t) if self.raw else t), 1, 0)
        return top_column(x) if form.coding == "top" else super().decode(x, form, shape)


def _with_tags(batch: Batch, labels: Labels) -> Batch:
    """With only the columns that the labels pick, if they are among the names or the positions."""
    columns = [batch.truth, *batch.predictions]
    _check_alike(columns)
    if not batch.truth.width and batch.shape:
        raise InputError("labels= cannot pick tags where each cell is a row. Leave it out.")
    own = next((c.headers for c in columns if c.headers), range(batch.truth.width))
    places: Any = naming.find_each(labels, own)
    if None in places or places == list(range(len(own))):
        return batch
    places, headers = (places, labels) if len(places) > 1 else (places[0], None)
    truth, *predictions = (replace(c, values=c.values[:, places], headers=headers) for c in columns)
    return replace(batch, truth=truth, predictions=predictions)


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
