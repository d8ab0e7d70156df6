"""How a batch with classes is read: as scores, or as the decisions that follow from them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from lossmith.engine.graph import Node, equal, row_sum, source, where
from lossmith.errors import InputError
from lossmith.formula.links import top_column
from lossmith.formula.readers import Form, Guess, Reader, Reading, Shape, check_alike, check_widths
from lossmith.inputs import labels as naming
from lossmith.inputs import rules
from lossmith.inputs.axes import Axes, class_axes
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Column
from lossmith.inputs.decisions import Rest, Seen, logit_of, predicted_labels
from lossmith.inputs.labels import Labels


@dataclass(frozen=True)
class ClassScores(Reader):
    """The positive class's score, a score for each class, or one for each tag of several."""

    raw: bool = False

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
        is_unsaid = len(truth.shape) > 2 and self.class_axis is None and not self.multilabel
        if is_unsaid and (truth.values.sum(-1) > 1.5).any():
            raise InputError(
                f"{truth.name} has shape {truth.shape}, and is not one class along its last axis. "
                f"If the classes are on another, give class_axis=. {self.to_pool_cells}"
            )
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
        widths = [column.width for column in (batch.truth, *batch.predictions)]
        if self.multilabel and not (self.raw or widths[0]) and set(widths[1:]) == {2}:
            return self._one_tag(batch)
        if self.multilabel and self.labels:
            batch = _with_tags(batch, self.labels)
        predictions = [batch.numbers(column, fix) for column in batch.predictions]
        truth, width = batch.truth, predictions[0].width
        check_widths([truth, *predictions] if truth.width or self.multilabel else predictions)
        forms = (Form("plain", width),) * len(predictions)
        if not width or self.multilabel:
            check_alike([truth, *predictions])
            tags = self._tags([truth, *predictions]) if width else None
            labels = None if self.multilabel else self.labels
            truth, coding, negatives = naming.binary_truth(batch, self.pos_label, labels)
            forms, seen = (Form(coding, width), *forms), Seen(frozenset(negatives))
            return Reading(Shape(width, tags), forms, [truth, *predictions], seen)
        found = [naming.column_classes(batch, column, self.labels) for column in predictions]
        pairs = zip(predictions, found, strict=True)
        ordered = [naming.in_class_order(*pair, found[0]) for pair in pairs]
        if truth.width:
            check_alike([truth, *ordered])
            naming.check_same_order(truth.name, truth.headers, "labels=", self.labels)
            truth, form = batch.numbers(truth), forms[0]
        else:
            truth, form = naming.class_indices(batch, found[0]), Form("index", classes=width)
        naming.check_pos_label(self.pos_label, found[0])
        return Reading(Shape(width, found[0]), (form, *forms), [truth, *ordered])

    def _one_tag(self, batch: Batch) -> Reading:
        """A single yes or no may come with the probabilities of both, as from `predict_proba`."""
        truth, *pairs = ClassScores(self.pos_label, self.labels).read(batch).columns
        p, seconds = source("p", 2), []
        rule, is_missing = rules.sums_to_one(p, has_classes=False), ~equal(row_sum(p), row_sum(p))
        for pair in pairs:
            rules.raise_first_failure([rule], is_missing, batch, {"p": pair})
            values = pair.values[:, 1] + 0 * pair.values[:, 0]  # missing if either is
            seconds.append(replace(pair, values=values, headers=None))
        forms = Form("zero_one"), *[Form("plain")] * len(pairs)
        return Reading(Shape(), forms, [truth, *seconds])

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
    check_alike(columns)
    if not batch.truth.width and batch.shape:
        raise InputError("labels= cannot pick tags where each cell is a row. Leave it out.")
    own = next((c.headers for c in columns if c.headers), range(batch.truth.width))
    places: Any = naming.find_each(labels, own)
    if None in places or places == list(range(len(own))):
        return batch
    places, headers = (places, labels) if len(places) > 1 else (places[0], None)
    truth, *predictions = (replace(c, values=c.values[:, places], headers=headers) for c in columns)
    return replace(batch, truth=truth, predictions=predictions)
