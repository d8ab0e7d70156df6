"""Metrics of the class that a model picks. Their formulas see classes as positions."""

import numpy as np

from lossmith.catalog.counting import decisions
from lossmith.catalog.registry import register
from lossmith.formula import class_tasks
from lossmith.formula.definition import COUNTING_NUMBERS
from lossmith.formula.statistics import Value, by_column
from lossmith.measures.objective import RowMean


@register(
    RowMean,
    equation="mean [predicted class = true class]",
    advice="All mistakes cost the same, and no class is rare.",
    aliases=("accuracy_score", "binary_accuracy", "categorical_accuracy", "acc"),
    across_tags=lambda hits: np.sum(1 - hits, axis=-1) == 0,
    **decisions(),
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
    RowMean,
    equation="mean [predicted class ≠ true class]",
    advice="As accuracy, where the mistakes are so few that they are the number to read.",
    aliases=("error_rate",),
    across_tags=lambda misses: np.sum(misses, axis=-1) > 0,
    **decisions(best="lower"),
)
def zero_one_loss(y: Value, p: Value, *, threshold: float = 0.5) -> Value:
    """The share of rows whose predicted class is wrong, or that have any tag wrong.

    >>> ls.zero_one_loss([1, 0, 1, 1], [0.9, 0.2, 0.4, 0.7])
    0.25
    """
    return y != p


@register(
    RowMean,
    equation="mean over rows and tags of [predicted ≠ true]",
    advice="Rows have several tags, and each wrong tag costs the same.",
    **decisions(best="lower"),
)
def hamming_loss(y: Value, p: Value, *, threshold: float = 0.5) -> Value:
    """The share of all the tags that are wrong. With one class a row, it is the zero-one loss.

    >>> ls.hamming_loss([[1, 0], [1, 1]], [[1, 0], [0, 1]], multilabel=True)
    0.25
    """
    return y != p


@register(
    RowMean,
    equation="mean [the true class is among the k highest scores]",
    advice="There are many classes, and a short list of them is of use.",
    aliases=("top_k_accuracy_score", "top_k_categorical_accuracy"),
    **decisions(
        task=class_tasks.SHORTLIST,
        needs="probabilities",
        allowed={"k": COUNTING_NUMBERS},
        train_with="use log_loss",
    ),
)
def top_k_accuracy(y: Value, score: Value, *, k: int = 2) -> Value:
    """The share of rows whose true class is among the k that score highest.

    Of columns that tie, the later ones come first, as in scikit-learn.

    >>> ls.top_k_accuracy([0, 2], [[0.3, 0.5, 0.2], [0.6, 0.3, 0.1]])
    0.5
    """
    if score.ndim == 1:
        return (y == np.where(score > 0.5, 1, 0)) | (k > 1)
    score, place = class_tasks.unsquashed(score), by_column(range(score.shape[-1]))
    own, own_place = (
        np.sum(np.where(y == 1, x, 0), axis=-1, keepdims=True) for x in (score, place)
    )
    return np.sum((score > own) | ((score == own) & (place > own_place)), axis=-1) < k
