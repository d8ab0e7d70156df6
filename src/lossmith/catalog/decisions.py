"""Metrics of the class that a model picks. Their formulas see classes as positions."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lossmith.catalog.averaging import averaged
from lossmith.catalog.registry import register
from lossmith.errors import InputError
from lossmith.formula import tasks
from lossmith.formula.links import LOGIT
from lossmith.formula.statistics import Value, summary
from lossmith.inputs.columns import Array
from lossmith.inputs.decisions import Rest
from lossmith.inputs.domains import UNIT, Domain
from lossmith.inputs.labels import check_pos_label, find, listed
from lossmith.measures.metric import Metric
from lossmith.measures.objective import RowMean
from lossmith.summaries.kinds import (
    Confusion,
    Influence,
    Outcome,
    Rows,
    Sample,
    Share,
    effective_rows,
)

DECISIONS: dict[str, Any] = {
    "task": tasks.DECISION,
    "class_columns": "as given",
    "link": LOGIT,
    "domain": Domain(UNIT, UNIT),
    "best": "higher",
    "range": UNIT,
    "allowed": {"threshold": UNIT, "average": ("binary", "macro", "micro", "weighted", None)},
    "train_with": "use log_loss or hinge, and then choose a threshold",
}


@register(
    RowMean,
    equation="mean [predicted class = true class]",
    advice="All mistakes cost the same, and no class is rare.",
    aliases=("accuracy_score", "binary_accuracy", "categorical_accuracy"),
    **DECISIONS,
)
def accuracy(y: Value, p: Value, *, threshold: float = 0.5) -> Value:
    """The share of rows whose predicted class is right.

    The predictions are labels, or probabilities that pick the positive class above
    ``threshold``, or a column for each class, of which the first highest wins.

    >>> ls.accuracy([1, 0, 1, 1], [0.9, 0.2, 0.4, 0.7]), ls.accuracy(["a", "b"], ["a", "c"])
    (0.75, 0.5)
    """
    return y == p


@register(
    Metric,
    equation="true positives / predicted positives",
    advice="A false alarm is the costly mistake.",
    aliases=("precision_score",),
    **DECISIONS,
)
def precision(
    y: Value, p: Value, *, threshold: float = 0.5, average: str | None = "auto", _pos_label: Any
) -> Value:
    """The share of predicted positives that are right.

    ``average="auto"`` gives the positive class's value if there is one, and else ``"macro"``.

    >>> ls.precision([1, 0, 1, 1], [0.9, 0.8, 0.4, 0.1])
    0.5
    """
    return summary(Confusion, _share_of_hits, (y, p), 0.0, average, _pos_label)


@register(
    Metric,
    equation="true positives / actual positives",
    advice="A missed case is the costly mistake.",
    aliases=("recall_score",),
    **DECISIONS,
)
def recall(
    y: Value, p: Value, *, threshold: float = 0.5, average: str | None = "auto", _pos_label: Any
) -> Value:
    """The share of actual positives that are found. The options are those of precision.

    >>> ls.recall([1, 0, 1, 1, 1], [0.9, 0.8, 0.4, 0.1, 0.3])
    0.25
    """
    return summary(Confusion, _share_of_hits, (y, p), 1.0, average, _pos_label)


@register(
    Metric,
    equation="2 · true positives / (predicted positives + actual positives)",
    advice="The positive class is rare, and both kinds of mistake matter.",
    aliases=("f1_score",),
    **DECISIONS,
)
def f1(
    y: Value, p: Value, *, threshold: float = 0.5, average: str | None = "auto", _pos_label: Any
) -> Value:
    """The harmonic mean of precision and recall. The options are those of precision.

    >>> ls.f1([1, 0, 1], [0.9, 0.8, 0.4])
    0.5
    """
    return summary(Confusion, _share_of_hits, (y, p), 0.5, average, _pos_label)


def _share_of_hits(
    confusion: Confusion, mix: float, average: str | None, pos_label: Hashable
) -> Outcome:
    """Hits over a mix of the actual and the predicted rows: 0 is precision, and 1 is recall."""
    classes, place = _classes(confusion, pos_label)
    hits, actual, predicted = counts = np.zeros((3, len(classes)))
    for (truth, prediction), weight in confusion.cells.items():
        t, p = place(truth), place(prediction)
        actual[t] += weight
        predicted[p] += weight
        hits[t] += weight * (t == p)

    positive = _positive(classes, average, pos_label)
    counted_as = np.arange(len(classes))
    if positive is not None:
        chosen = np.arange(len(classes)) == find(positive, classes)
        classes, (hits, actual, predicted) = [positive], counts[:, chosen].sum(1, keepdims=True)
        counted_as = np.where(chosen, 0, -1)
    elif average == "micro":
        classes, (hits, actual, predicted) = [None], counts.sum(1, keepdims=True)
        counted_as = np.zeros_like(counted_as)
    missing = {0.0: "is never predicted", 1.0: "is not in y_true"}.get(mix, "does not occur")
    sizes = mix * actual + (1 - mix) * predicted
    values = hits / sizes
    occurs: Array = actual + predicted > 0
    weights = np.ones(1) if len(classes) == 1 else actual if average == "weighted" else occurs
    mean = _MeanShare(
        confusion, place, counted_as, mix, values, sizes, weights, average == "weighted"
    )
    # One class's F1 is no proportion, but it rises with one: hits over hits and mistakes.
    is_jaccard = positive is not None and 0 < mix < 1
    share = Share("jaccard" if is_jaccard else "proportion", mean.spread, mean.influence)
    return averaged(
        values,
        None if average is None else weights,
        lambda k: f"class {classes[k]!r} {missing}",
        share,
    )


@dataclass(frozen=True)
class _MeanShare:
    """The delta method for a mean of shares of hits."""

    confusion: Confusion
    place: Callable[[Hashable], int]
    counted_as: Array  # for each class, the position of the share that it is part of, or -1
    mix: float
    values: Array
    sizes: Array  # the shares' denominators
    weights: Array
    by_support: bool  # the weights are the classes' own, and so vary with the rows

    def spread(self) -> tuple[float, float]:
        cells = self.confusion.cells
        pairs = np.array([list(map(self.place, pair)) for pair in cells])
        weights, norms = np.array([(w, self.confusion.norms[pair]) for pair, w in cells.items()]).T
        slopes, used = self._of_pairs(*pairs.T)
        return np.square(slopes * norms).sum(), effective_rows(weights[used], norms[used])

    def influence(self, rows: Rows) -> Influence:
        def pairs(sample: Sample) -> Array:
            places = np.array([self.place(label) for label in sample.labels[0] or ()])
            return places[np.array(sample.arrays, np.intp)]

        return self._of_pairs(*np.hstack([pairs(sample) for sample in rows.samples]))

    def _of_pairs(self, truth: Array, prediction: Array) -> Influence:
        counts, total = self.weights > 0, self.weights.sum()
        # The last place is for the classes that are part of no share.
        values, gains = (
            np.append(np.where(counts, x, 0), 0)
            for x in (self.values, self.weights / total / self.sizes)
        )
        t, p, mix = self.counted_as[truth], self.counted_as[prediction], self.mix
        slopes = gains[t] * ((truth == prediction) - mix * values[t])
        slopes -= gains[p] * (1 - mix) * values[p]
        if self.by_support:
            slopes += (values[t] - values[:-1] @ (self.weights / total)) / total
        return Influence(slopes, mix * (t >= 0) + (1 - mix) * (p >= 0) > 0)


def _classes(
    confusion: Confusion, pos_label: Hashable
) -> tuple[list[Hashable], Callable[[Hashable], int]]:
    """The classes, and the position of a label among them."""
    classes = list(confusion.classes)
    if Rest.NEGATIVE not in classes:
        return classes, {label: k for k, label in enumerate(classes)}.__getitem__
    positive = 1 if pos_label is None else pos_label
    places = {x: int(x is not Rest.NEGATIVE and find(x, [positive]) is not None) for x in classes}
    return [Rest.NEGATIVE, positive], places.__getitem__


def _positive(classes: list[Hashable], average: str | None, pos_label: Hashable) -> Hashable:
    """The one class to report on, if that is what was asked for."""
    if average not in ("auto", "binary"):
        return None
    if pos_label is not None:
        if len(classes) > 1:
            check_pos_label(pos_label, tuple(classes))
        return pos_label
    if any(set(classes) <= {1, negative} for negative in (0, -1, Rest.NEGATIVE)):
        return 1
    if average == "binary" or len(classes) <= 2:
        raise InputError(
            f"The classes are {listed(classes)}. Say which is the positive one, as in "
            f"pos_label={classes[-1]!r}, or average over them, as in 'f1(average=macro)'."
        )
    return None
