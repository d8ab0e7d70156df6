"""Read predictions as the class that each picks, for accuracy and its relatives."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple

from lossmith.engine.graph import Node, where
from lossmith.errors import InputError
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Column, is_number
from lossmith.inputs.labels import (
    MOST_CLASSES,
    SAMPLE,
    Labels,
    check_class_count,
    check_negatives,
    class_indices,
    find,
    find_each,
    in_order,
    listed,
)

_STRAYS = 2  # predicted classes beyond those of a yes or no, before they are taken for scores


class Rest(Enum):
    """The class that a probability is not for, whose label a batch may never show."""

    NEGATIVE = "the negative class"

    def __repr__(self) -> str:
        return self.value


@dataclass(frozen=True)
class OneClass:
    """In place of an average: one of the values that ``average=None`` gives."""

    label: Hashable
    name: str  # in a report


class OnScale(float):
    """A threshold that was found among the scores, and so is on their scale whatever that is.

    Any other between 0 and 1 is taken for a probability, which catches a forgotten ``raw=True``.
    """


def logit_of(threshold: float) -> float:
    t = threshold
    return math.log(t / (1 - t)) if 0 < t < 1 else math.copysign(math.inf, t - 0.5)


class Seen(NamedTuple):
    """The labels that show whether input is for two classes, which one batch alone may not."""

    negatives: frozenset[Hashable] = frozenset()  # those taken for the negative class
    true: frozenset[Any] = frozenset()  # a few of those that predicted labels were set against
    predicted: frozenset[Any] = frozenset()

    def merge(self, other: Seen, pos_label: Hashable) -> Seen:
        both = Seen(*(a | b for a, b in zip(self, other, strict=True)))
        check_negatives(both.negatives, pos_label, "The truth")
        return both

    def check_are_labels(self, pos_label: Hashable) -> None:
        """Against a yes or no, whole numbers that are more than a stray class or two are scores."""
        strays = [label for label in self.predicted - self.true if is_number(label)]
        is_yes_or_no = len(self.true) == 2 and (
            pos_label is not None or self.true in ({0, 1}, {-1, 1}, {1, 2})
        )
        if is_yes_or_no and strays and max(map(abs, strays)) > max(map(abs, self.true)) + _STRAYS:
            raise InputError(
                f"The truth has only the classes {listed(in_order(self.true))}, so predictions "
                f"such as {listed(in_order(strays))} look like scores. Give a threshold= on their "
                "scale, or probabilities. If they are classes, list them all with labels=."
            )


def predicted_labels(
    batch: Batch, pos_label: Hashable, labels: Labels | None, *, are_some: bool = False
) -> tuple[Labels, list[Column], Seen] | None:
    """The classes, and each column as positions in them. None if the predictions are scores.

    Text and whole numbers are labels. The exception is 0 and 1 against two classes that are
    called something else: those are probabilities that happen to be certain. If the `labels`
    `are_some` of the classes, the others follow them.
    """
    if batch.truth.width or not all(map(_is_whole, batch.predictions)):
        return None
    truth = batch.truth.categorised(check_class_count)
    predictions = [c.categorised() for c in batch.predictions]  # which may yet prove to be scores
    true_labels = truth.labels or ()
    predicted = tuple({label for column in predictions for label in column.labels or ()})
    if any(isinstance(label, float) for label in predicted):
        return None
    check_class_count(max(len(true_labels), len(predicted), len(labels or ())))
    places = find_each(predicted, true_labels)
    is_new = [label for label, place in zip(predicted, places, strict=True) if place is None]
    check_class_count(len(true_labels) + len(is_new))
    is_binary = len(true_labels) <= 2 and (pos_label is not None or set(true_labels) <= {-1, 1})
    if is_new and is_binary and set(predicted) <= {0, 1} and labels is None:
        return None
    are_floats = any(column.has_floats for column in batch.predictions)
    if (
        are_floats
        and is_binary
        and set(predicted) <= {0, 1}
        and labels is None
        and pos_label is not None
        and find(pos_label, [1]) is None
    ):
        raise InputError(
            f"The predictions are all 0 or 1, and could be labels or the probability of "
            f"pos_label={pos_label!r}. If they are labels, say so with labels={list(true_labels)}; "
            "if not, give a column for each class."
        )
    is_fraction = [isinstance(label, float) for label in true_labels]
    if any(is_fraction):
        raise batch.label_error(truth, is_fraction, "with a label that is not a whole number", "")
    if len({isinstance(label, str) for label in (*true_labels, *is_new)}) > 1 and is_new:
        raise InputError(
            f"{truth.name} has the labels {listed(true_labels)}, but the predictions have "
            f"{listed(is_new)}. Predicted labels must be of the same kind. For probabilities, say "
            "which class they are for with pos_label=."
        )
    classes = labels or in_order({*true_labels, *is_new})
    if labels and are_some:
        seen = in_order({*true_labels, *is_new})
        classes += tuple(
            x for x, at in zip(seen, find_each(seen, labels), strict=True) if at is None
        )
    columns = [class_indices(batch, classes, c) for c in (truth, *predictions)]
    if labels or not all(map(is_number, true_labels)):
        return classes, columns, Seen()
    few = frozenset(predicted if len(true_labels) <= 2 else ())
    return classes, columns, Seen(true=frozenset(true_labels[:3]), predicted=few)


def is_code(x: Node) -> Node:
    """Whether a whole number can stand for its own class."""
    return (x >= 0) & (x < MOST_CLASSES)


def doubts_about_labels(y: Node, p: Node) -> tuple[list[Node], Callable[..., list[Node]]]:
    """Maxima to find, and what they must show for whole numbers to be their own codes."""

    def settled(true: Node, predicted: Node, negative: Node) -> list[Node]:
        are_codes = is_code(true) & is_code(predicted) & is_code(-negative)
        return [are_codes, (predicted <= 1 + _STRAYS) | (true > 2)]

    return [y, p, -where(y < p, y, p)], settled


def _is_whole(column: Column) -> bool:
    if column.width or not column.has_floats:
        return not column.width
    sample = column.values[:: len(column.values) // SAMPLE + 1]
    return not (sample * 1.0 % 1 > 0).any()
