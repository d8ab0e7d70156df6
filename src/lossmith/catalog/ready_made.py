"""Means of scores that were computed elsewhere. They take no truth."""

from lossmith.catalog.registry import register
from lossmith.formula.statistics import Value
from lossmith.formula.tasks import READY_MADE
from lossmith.inputs.domains import REAL
from lossmith.measures.objective import RowMean


@register(
    RowMean,
    task=READY_MADE,
    job="ready-made scores",
    equation="mean s",
    advice="Each row already has a score, such as a judge's mark, a pass or fail, or BLEU.",
    best="higher",
    range=REAL,
    train_with="use a loss of the truth and the predictions, such as mse or log_loss",
)
def mean_score(score: Value) -> Value:
    """The mean of a number for each row, of which more is better.

    >>> ls.mean_score([1, 0, 1, 1])
    0.75
    """
    return score


@register(
    RowMean,
    task=READY_MADE,
    job="ready-made scores",
    equation="mean s",
    advice="Each row already has a loss, such as a latency, a word error rate or a cost.",
    range=REAL,
    train_with="use a loss of the truth and the predictions, such as mse or log_loss",
)
def mean_loss(loss: Value) -> Value:
    """The mean of a number for each row, of which less is better.

    >>> ls.mean_loss([2.5, 1.5])
    2.0
    """
    return loss
