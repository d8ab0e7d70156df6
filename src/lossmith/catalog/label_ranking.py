"""How well each row's scores rank its true labels above the rest. A tie counts against them."""

from typing import Any

import numpy as np

from lossmith.catalog.registry import register
from lossmith.errors import InputError
from lossmith.formula.queries import RETRIEVAL
from lossmith.formula.statistics import Value, mean, summary
from lossmith.inputs.columns import Array
from lossmith.inputs.domains import FLAG, UNIT, Domain
from lossmith.measures.metric import Metric
from lossmith.summaries.lists import Block, Judged, Lists, over_queries

_LABELS: dict[str, Any] = {
    "task": RETRIEVAL,
    "job": "retrieval",
    "domain": Domain(FLAG),
    "needs": "scores",
    "train_with": "use log_loss with multilabel=True",
}


def _as_high(lists: Lists) -> tuple[Any, Array]:
    """For each label, how many score at least as high, and how many of those are true."""
    higher, tied, found, hits = lists.ties
    return higher + tied, found + hits


def _precision(block: Block) -> Array:
    lists = Lists(block)
    labels, true = _as_high(lists)
    return lists.total(lists.hits * true / labels) / lists.relevant


@register(
    Metric,
    equation="mean over the true labels of the share of true ones among those scored as high",
    advice="Each row has several labels, and the true ones should be offered first.",
    aliases=("label_ranking_average_precision_score", "lrap"),
    best="higher",
    range=UNIT,
    **_LABELS,
)
def label_ranking_average_precision(y: Value, score: Value) -> Value:
    """Average precision within each row of labels. A row with no true label scores 1.

    >>> ls.label_ranking_average_precision([[1, 0, 0], [0, 0, 1]], [[3, 2, 1], [3, 1, 2]])
    0.75
    """
    return summary(Judged, over_queries, (y, score), _precision, 1)


def _wrong_pairs(block: Block) -> Array:
    lists = Lists(block)
    labels, true = _as_high(lists)
    pairs = lists.relevant * (lists.length - lists.relevant)
    return lists.total(lists.hits * (labels - true)) / pairs  # type: ignore[no-any-return]


@register(
    Metric,
    equation="the share of (true, false) pairs of labels in which the false one scores as high",
    advice="As for label_ranking_average_precision, where all places matter alike.",
    range=UNIT,
    **_LABELS,
)
def label_ranking_loss(y: Value, score: Value) -> Value:
    """The share of each row's pairs of labels that are out of order. With no pairs it is 0.

    >>> ls.label_ranking_loss([[1, 0, 0], [0, 0, 1]], [[3, 2, 1], [3, 1, 2]])
    0.25
    """
    return summary(Judged, over_queries, (y, score), _wrong_pairs, 0)


@register(
    Metric,
    equation="the number of labels that score as high as the lowest true one",
    advice="To know how many labels must be offered to include all the true ones.",
    **_LABELS,
)
def coverage_error(y: Value, score: Value) -> Value:
    """How far down each row's ranking of its labels the last true one is.

    >>> ls.coverage_error([[1, 0, 0], [0, 0, 1]], [[3, 2, 1], [3, 1, 2]])
    1.5
    """
    if y.ndim < 2:
        raise InputError(
            "coverage_error needs a column for each label. For intervals, use coverage_gap."
        )
    lowest = -np.max(np.where(y > 0, -score, -np.inf), axis=-1, keepdims=True)
    return mean(np.sum(np.where(score >= lowest, 1, 0), axis=-1))
