"""How near the top the relevant items of each query are.

Items that tie count as the mean over all their orders (McSherry and Najork, 2008). A score of -inf
marks an item that was not retrieved.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from operator import ge, gt
from typing import Any

import numpy as np

from lossmith.catalog.registry import register
from lossmith.engine.graph import Node, source
from lossmith.engine.program import Program
from lossmith.engine.tracing import Tracer
from lossmith.errors import InputError
from lossmith.formula.definition import COUNTING_NUMBERS, Definition
from lossmith.formula.links import columns_in
from lossmith.formula.queries import RETRIEVAL
from lossmith.formula.statistics import Value, mean, summary
from lossmith.inputs.columns import Array
from lossmith.inputs.domains import NON_NEGATIVE, REAL, UNIT, Domain, Interval
from lossmith.inputs.labels import Labels
from lossmith.measures.metric import Metric
from lossmith.summaries.lists import BLOCK, Block, Judged, Lists, over_queries

_MOST_IN_A_KERNEL = 24  # items of a query


class OfQueries(Metric):
    """With ``ties="trec"`` it takes the column `item`, and of tied items the highest is first."""

    _settles_columns = "ties"

    def __init__(self, definition: Definition, params: Mapping[str, Any] | None = None) -> None:
        columns = ("item",) if (params or {}).get("ties") == "trec" else ()
        if "item" in (params or ()) and not columns:
            raise InputError('item= orders the items that tie, so it needs ties="trec".')
        is_same = columns == definition.columns
        super().__init__(definition if is_same else replace(definition, columns=columns), params)

    def trace_formula(self, y: Node, p: Node, classes: Labels | None = None) -> Node:
        if y.width and self.definition.columns:
            raise InputError('ties="trec" needs a row for each item, and the queries as per=.')
        return super().trace_formula(y, p, classes)


_RANKED: dict[str, Any] = {
    "task": RETRIEVAL,
    "best": "higher",
    "range": UNIT,
    "domain": Domain(NON_NEGATIVE, Interval(-math.inf, math.inf, includes_low=True)),
    "needs": "scores",
    "allowed": {
        "k": COUNTING_NUMBERS,
        "ties": ("trec",),
        "gain": ("exponential",),
        "log_base": Interval(1, math.inf),
        "if_empty": (1, "omit"),
        "ignore_ties": (True,),
    },
    "train_with": "use log_loss or mse on the relevance, or a booster's own ranker",
}


def _dcg(block: Block, k: int | None, gain: str, log_base: float | None) -> Array:
    """Without a base, it is divided by that of the best order."""
    count, length = block.scores.shape
    # Each length has its own kernel, which pays for its compiling only if the block is full.
    if count * length >= BLOCK and _is_short(length, gain) and block.tiebreak is None:
        found, best = both = np.empty((2, count))
        _kernel(length, k)({"y": block.relevance, "p": block.scores}, count, list(both))
        found *= math.log2(log_base or 2)
    else:
        lists = Lists(block, k)
        discounts = math.log2(log_base or 2) / np.log2(lists.places + 1)
        gains = lists.shared(lists.retrieved(_gains(lists.relevance, gain)))
        found = best = lists.total(gains, discounts)
        if not log_base:
            best = lists.total(_gains(np.sort(block.relevance)[:, ::-1][:, :k], gain), discounts)
    if not np.isfinite(best).all():
        raise InputError("The gains overflow float64. Use smaller grades of relevance.")
    return found if log_base else np.minimum(found / best, 1)


def _gains(relevance: Array, gain: str) -> Array:
    return relevance if gain == "linear" else np.exp2(relevance, dtype=float) - 1


def _is_short(length: int, gain: str) -> bool:
    return 1 < length <= _MOST_IN_A_KERNEL and gain == "linear"


@lru_cache(maxsize=64)
def _kernel(length: int, k: int | None) -> Program:
    y, p = (Tracer(source(name, length)) for name in "yp")
    return Program(stores=[_dcg_in_a_kernel(y, x, k).node for x in (p, y)])


def _dcg_in_a_kernel(gains: Value, score: Value, k: int | None) -> Value:
    """For short rows, to count the items that outscore each one is quicker than to sort them."""
    others = list(map(Tracer, columns_in(score.node)))
    higher, as_high = (sum(np.where(ahead(x, score), 1, 0) for x in others) for ahead in (gt, ge))
    places = range(min(k or len(others), len(others)))
    own = sum(np.where((higher <= t) & (as_high > t), 1 / math.log2(t + 2), 0) for t in places)
    return np.sum(np.where(score > -np.inf, gains * own / (as_high - higher), 0), axis=-1)


@register(
    OfQueries,
    equation="dcg / the dcg of the best order",
    advice="Items have grades of relevance, and the top of each list matters most. Give each "
    "row's query as per=.",
    aliases=("ndcg_score",),
    **_RANKED,
)
def ndcg(
    y: Value,
    score: Value,
    *,
    k: int | None = None,
    gain: str = "linear",
    if_empty: float | str = 0,
    ignore_ties: bool = False,
    ties: str = "average",
    **item: Value,
) -> Value:
    """Normalised discounted cumulative gain, in the first k places.

    ``gain="exponential"`` takes 2^y - 1 for y. A query with no relevant item scores ``if_empty``.
    With ``ties="trec"``, items of one score are ordered by the column ``item``, descending.
    ``ignore_ties`` is scikit-learn's promise that there are none, and changes nothing.

    >>> round(ls.ndcg([0, 1, 1, 0], [0.9, 0.1, 0.7, 0.2], per=["a", "a", "b", "b"]), 4)
    0.8155
    """
    if _is_short(y.node.width, gain) and if_empty != "omit":
        found, best = _dcg_in_a_kernel(y, score, k), _dcg_in_a_kernel(y, y, k)
        return mean(np.where(best == 0, if_empty, np.minimum(found / best, 1)))
    return summary(Judged, over_queries, (y, score, *item.values()), _dcg, if_empty, k, gain, None)


@register(
    OfQueries,
    equation="Σ y / log₂(place + 1), over the first k places",
    advice="As for ndcg, where queries with more to find should count for more.",
    aliases=("dcg_score",),
    **_RANKED | {"range": REAL, "domain": Domain(REAL, _RANKED["domain"].prediction)},
)
def dcg(
    y: Value,
    score: Value,
    *,
    k: int | None = None,
    gain: str = "linear",
    log_base: float = 2,
    ignore_ties: bool = False,
    ties: str = "average",
    **item: Value,
) -> Value:
    """Discounted cumulative gain. Its options are those of ndcg.

    >>> ls.dcg([[3, 0, 2]], [[0.9, 0.5, 0.1]])
    4.0
    """
    if _is_short(y.node.width, gain):
        return mean(_dcg_in_a_kernel(y, score, k) * math.log2(log_base))
    return summary(Judged, over_queries, (y, score, *item.values()), _dcg, 0, k, gain, log_base)


def _reciprocal_rank(block: Block, k: int | None) -> Array:
    lists = Lists(block, k)
    higher, tied, found, hits = lists.ties
    left = tied - (lists.places - 1 - higher)  # of the tied items, at this place and after it
    chances = np.minimum(hits / left, 1) * (found == 0)  # of a hit, if there has been none
    if np.ndim(tied):
        chances[:, 1:] *= np.cumprod(1 - chances[:, :-1], axis=1)
    return lists.total(chances, 1 / lists.places)


@register(
    OfQueries,
    equation="1 / the place of the first relevant item, or 0 if it is beyond k",
    advice="One right answer is enough, as in a search for a known item.",
    aliases=("mrr", "mean_reciprocal_rank"),
    **_RANKED,
)
def reciprocal_rank(
    y: Value, score: Value, *, k: int | None = None, ties: str = "average", **item: Value
) -> Value:
    """One over the place of the first item whose relevance is above 0.

    >>> ls.reciprocal_rank([0, 1, 1], [0.9, 0.5, 0.1]), ls.reciprocal_rank([0, 1], [0.5, 0.5])
    (0.5, 0.75)
    """
    return summary(Judged, over_queries, (y, score, *item.values()), _reciprocal_rank, 0, k)


def _precision(block: Block, k: int | None) -> Array:
    lists = Lists(block, k)
    return lists.total(lists.shared(lists.hits)) / (k or lists.total(lists.is_retrieved))


@register(
    OfQueries,
    equation="the relevant items in the first k places / k",
    advice="A page shows k items, and each should be relevant.",
    **_RANKED,
)
def precision_at_k(
    y: Value, score: Value, *, k: int | None = None, ties: str = "average", **item: Value
) -> Value:
    """The share of the first k places that hold a relevant item. An empty place holds none.

    >>> ls.precision_at_k([1, 0, 1], [0.9, 0.5, 0.1], k=2)
    0.5
    """
    return summary(Judged, over_queries, (y, score, *item.values()), _precision, 0, k)


def _recall(block: Block, k: int | None) -> Array:
    lists = Lists(block, k)
    return np.minimum(lists.total(lists.shared(lists.hits)) / lists.relevant, 1)


@register(
    OfQueries,
    equation="the relevant items in the first k places / all the relevant items",
    advice="The first k items go on to a later stage, which cannot use what they miss.",
    **_RANKED,
)
def recall_at_k(
    y: Value,
    score: Value,
    *,
    k: int | None = None,
    if_empty: float | str = 0,
    ties: str = "average",
    **item: Value,
) -> Value:
    """The share of the relevant items that are in the first k places.

    >>> ls.recall_at_k([1, 0, 1], [0.9, 0.5, -np.inf], k=10)
    0.5
    """
    return summary(Judged, over_queries, (y, score, *item.values()), _recall, if_empty, k)


def _average_precision(block: Block, k: int | None) -> Array:
    lists = Lists(block, k)
    higher, tied, found, hits = lists.ties
    if np.ndim(tied):  # each tied place above holds its share of the other tied hits
        found = found + (lists.places - 1 - higher) * (hits - 1) / np.maximum(tied - 1, 1)
    total = lists.total(hits / tied * (found + 1), 1 / lists.places)
    return np.minimum(total / lists.relevant, 1)


@register(
    OfQueries,
    equation="Σ the precision at each relevant item in the first k places / all relevant items",
    advice="Items are relevant or not, and all the relevant ones should come first.",
    aliases=("map", "mean_average_precision"),
    **_RANKED,
)
def average_precision_at_k(
    y: Value,
    score: Value,
    *,
    k: int | None = None,
    if_empty: float | str = 0,
    ties: str = "average",
    **item: Value,
) -> Value:
    """Average precision as trec_eval has it. Its mean over the queries is MAP.

    >>> ls.average_precision_at_k([1, 0, 0, 1], [0.9, 0.8, 0.7, 0.6])
    0.75
    """
    return summary(
        Judged, over_queries, (y, score, *item.values()), _average_precision, if_empty, k
    )
