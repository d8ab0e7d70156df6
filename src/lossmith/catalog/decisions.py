"""Metrics of the class that a model picks. Their formulas see classes as positions."""

from typing import Any

import numpy as np

from lossmith.catalog.averaging import averaged
from lossmith.catalog.registry import register
from lossmith.formula import tasks
from lossmith.formula.links import LOGIT
from lossmith.formula.statistics import Value, summary
from lossmith.inputs.columns import Array
from lossmith.inputs.domains import REAL, UNIT, Domain
from lossmith.measures.metric import Metric
from lossmith.measures.objective import RowMean
from lossmith.summaries.confusion import Confusion

DECISIONS: dict[str, Any] = {
    "task": tasks.DECISION,
    "class_columns": "as given",
    "link": LOGIT,
    "domain": Domain(UNIT, UNIT),
    "best": "higher",
    "range": UNIT,
    "allowed": {"threshold": REAL, "average": ("binary", "macro", "micro", "weighted", None)},
    "train_with": "use log_loss or hinge, and then choose a threshold",
}


@register(
    RowMean,
    equation="mean [predicted class = true class]",
    advice="All mistakes cost the same, and no class is rare.",
    aliases=("accuracy_score", "binary_accuracy", "categorical_accuracy"),
    across_tags=lambda hits: np.sum(1 - hits, axis=-1) == 0,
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
    return summary(
        Confusion, averaged, (y, p), _precision, "is never predicted", average, _pos_label
    )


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
    return summary(Confusion, averaged, (y, p), _recall, "is not in y_true", average, _pos_label)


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
    return summary(Confusion, averaged, (y, p), _f1, "does not occur", average, _pos_label)


def _precision(tp: Array, fp: Array, fn: Array, tn: Array) -> Value:
    return tp / (tp + fp)


def _recall(tp: Array, fp: Array, fn: Array, tn: Array) -> Value:
    return tp / (tp + fn)


def _f1(tp: Array, fp: Array, fn: Array, tn: Array) -> Value:
    return tp / (tp + (fp + fn) / 2)
