"""Classification losses. Each formula takes a row with a column for each class.

One prediction a row is read as the two columns ``(1 - p, p)``, or ``(0, score)`` for a margin.
"""

import numpy as np

from lossmith.catalog.registry import register
from lossmith.core.domains import REAL, UNIT, Domain, Interval
from lossmith.core.formulas import Value, xlogy
from lossmith.core.links import LOGIT
from lossmith.core.objective import Objective

PROBABILITIES = {
    "task": "classification",
    "multiclass": True,
    "link": LOGIT,
    "domain": Domain(UNIT, UNIT),
}
MARGINS = {"task": "margin", "multiclass": True, "domain": Domain(UNIT, REAL)}


@register(
    Objective,
    equation="mean -Σ y·ln p, over the classes",
    advice="The probabilities themselves must be right. Minimising it is maximum likelihood.",
    aliases=(
        *("logloss", "mlogloss", "binary_logloss", "multi_logloss"),
        *("binary_crossentropy", "categorical_crossentropy", "sparse_categorical_crossentropy"),
    ),
    allowed={"eps": Interval(0, 0.5, includes_low=True)},
    **PROBABILITIES,
)
def log_loss(y: Value, p: Value, *, eps: float = 0.0) -> Value:
    """Log loss: the cross-entropy of the predicted probabilities, in nats.

    A certain, wrong prediction costs ``inf``, unless ``eps`` clips it to ``[eps, 1 - eps]``.

    >>> round(ls.log_loss([1, 0], [0.8, 0.4]), 4)
    0.367
    >>> round(ls.log_loss(["b"], [[0.2, 0.5, 0.3]], labels=["a", "b", "c"]), 4)
    0.6931
    """
    return -np.sum(xlogy(y, np.clip(p, eps, 1 - eps) if eps else p), axis=-1)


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
