"""Classification losses. Each formula takes a row with a column for each class.

One prediction a row is read as the two columns ``(1 - p, p)``, or ``(0, score)`` for a margin.
"""

import math
from typing import Any

import numpy as np

from lossmith.catalog.registry import alias, register
from lossmith.engine.graph import per_column
from lossmith.engine.tracing import Tracer
from lossmith.errors import InputError
from lossmith.formula import class_tasks
from lossmith.formula.links import LOGIT
from lossmith.formula.statistics import Value, xlogy
from lossmith.inputs.domains import NON_NEGATIVE, REAL, UNIT, Domain, Interval
from lossmith.measures.objective import Objective, RowMean

PROBABILITIES: dict[str, Any] = {
    "task": class_tasks.CLASSIFICATION,
    "class_columns": "always",
    "link": LOGIT,
    "domain": Domain(UNIT, UNIT),
}
MARGINS = {"task": class_tasks.MARGIN, "class_columns": "always", "domain": Domain(UNIT, REAL)}


@register(
    Objective,
    equation="mean -Σ y·ln p, over the classes",
    advice="The probabilities themselves must be right. Minimising it is maximum likelihood.",
    aliases=(
        *("logloss", "mlogloss", "multi_logloss"),
        *("categorical_crossentropy", "sparse_categorical_crossentropy"),
    ),
    allowed={"eps": Interval(0, 0.5, includes_low=True), "label_smoothing": UNIT},
    best_constant=lambda eps, label_smoothing: None if eps or label_smoothing else "mean",
    assumes=lambda eps, label_smoothing: None if eps or label_smoothing else "categorical",
    **PROBABILITIES,
)
def log_loss(y: Value, p: Value, *, eps: float = 0.0, label_smoothing: float = 0.0) -> Value:
    """Log loss: the cross-entropy of the predicted probabilities, in nats.

    A certain, wrong prediction costs ``inf``, unless ``eps`` clips it to ``[eps, 1 - eps]``.
    ``label_smoothing`` spreads that share of each target evenly over the classes. The names
    ``binary_crossentropy`` and ``binary_logloss`` stand for it with ``multilabel=True``.

    >>> round(ls.log_loss([1, 0], [0.8, 0.4]), 4)
    0.367
    >>> round(ls.log_loss(["b"], [[0.2, 0.5, 0.3]], labels=["a", "b", "c"]), 4)
    0.6931
    """
    target = y * (1 - label_smoothing) + label_smoothing / y.shape[-1]
    return -np.sum(xlogy(target, np.clip(p, eps, 1 - eps) if eps else p), axis=-1)


for _name in ("binary_crossentropy", "binary_logloss"):  # which must never select the softmax
    alias(_name, log_loss.with_params(multilabel=True))


@register(
    RowMean,
    equation="exp(log loss)",
    advice="To read log loss as a number of equally likely choices, as for a language model.",
    range=Interval(1, math.inf, includes_low=True),
    of_mean=lambda cost, y, p: np.exp(cost),
    train_with="use log_loss, which is its logarithm",
    **PROBABILITIES,
)
def perplexity(y: Value, p: Value) -> Value:
    """The exponential of the log loss.

    >>> round(ls.perplexity([2], [[0.5, 0.25, 0.25]]), 9)
    4.0
    """
    return log_loss.definition.formula(y, p)


@register(
    Objective,
    equation="mean -Σ y·(1 - p)^gamma·ln p, over the classes",
    advice="Easy rows swamp a rare class. Its probabilities are not calibrated.",
    allowed={"gamma": NON_NEGATIVE, "alpha": UNIT},
    **PROBABILITIES,
)
def focal(y: Value, p: Value, *, gamma: float = 2.0, alpha: float | None = None) -> Value:
    """Log loss that discounts the rows a model already gets right.

    For two classes, ``alpha`` weights the positive one and ``1 - alpha`` the other.

    >>> round(ls.focal([1], [0.5], gamma=2), 4)
    0.1733
    """
    if alpha is not None:
        if y.shape[-1] > 2:
            raise InputError("alpha of focal is for two classes. For more, use sample_weight.")
        y = y * Tracer(per_column([1 - alpha, alpha]))
    return -np.sum(xlogy(y * (1 - p) ** gamma, p), axis=-1)


@register(
    Objective,
    equation="mean (y - p)²; for three or more classes, summed over them",
    advice="As for log_loss, but bounded, so that one confident mistake cannot dominate.",
    aliases=("brier_score_loss", "brier_score"),
    range=Interval(0, 2, includes_low=True, includes_high=True),
    best_constant="mean",
    **PROBABILITIES | {"class_columns": "as given"},
)
def brier(y: Value, p: Value) -> Value:
    """Brier score: the squared error of the probabilities.

    >>> ls.brier([1, 0], [0.5, 0.0])
    0.125
    """
    if not y.node.width:
        return (y - p) ** 2
    error = np.where(y > 0.5, (y - 1) + (1 - p), y - p)  # 1 - p is exact for a logit
    return np.sum(error**2, axis=-1) / (2 if y.shape[-1] == 2 else 1)


def _margin(y: Value, score: Value) -> Value:
    """By how much the true class's score beats the best of the others."""
    return np.sum(y * score, axis=-1) - np.max(np.where(y > 0, -np.inf, score), axis=-1)


@register(
    Objective,
    equation="mean max(0, 1 - y·score), y being ±1",
    advice="Only the decision matters, not a probability. It is the loss of an SVM.",
    aliases=("hinge_loss",),
    **MARGINS,
)
def hinge(y: Value, score: Value) -> Value:
    """Hinge loss. With a score for each class, it is Crammer and Singer's.

    >>> ls.hinge([1, -1], [2.0, 0.5])
    0.75
    """
    return np.maximum(0, 1 - _margin(y, score))


@register(
    Objective,
    equation="mean max(0, 1 - y·score)², y being ±1",
    advice="As for hinge, but smooth, and harder on rows far on the wrong side.",
    **MARGINS,
)
def squared_hinge(y: Value, score: Value) -> Value:
    """The square of the hinge loss.

    >>> ls.squared_hinge([1, -1], [2.0, 1.0])
    2.0
    """
    return hinge.definition.formula(y, score) ** 2
