"""Metrics of how well scores put the positive rows above the negative ones."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lossmith.catalog.averaging import averaged
from lossmith.catalog.registry import register
from lossmith.core.columns import Array
from lossmith.core.domains import REAL, UNIT, Domain
from lossmith.core.formulas import Value, summary
from lossmith.core.labels import Labels
from lossmith.core.links import LOGIT
from lossmith.core.metric import Metric
from lossmith.core.summaries import Outcome, Ranks, Tally
from lossmith.engine.tracing import Tracer

RANKING: dict[str, Any] = {
    "task": "ranking",
    "columns": "as given",
    "link": LOGIT,
    "domain": Domain(UNIT, REAL),
    "best": "higher",
    "range": UNIT,
    "allowed": {"average": ("weighted", None)},
    "train_with": "use log_loss, whose probabilities also rank best",
}


@register(
    Metric,
    equation="P(a positive row outscores a negative one), a tie counting half",
    advice="The order of the scores matters, and no threshold is chosen yet.",
    aliases=("roc_auc_score",),
    **RANKING,
)
def roc_auc(y: Value, score: Value, *, average: str | None = "macro", _classes: Any) -> Value:
    """The area under the ROC curve. With a column for each class, each is set against the rest.

    >>> ls.roc_auc([0, 0, 1, 1], [0.1, 0.4, 0.4, 0.8])
    0.875
    """
    return summary(Ranks, _area_under_roc, (y, _unsquashed(score)), average, _classes)


@register(
    Metric,
    equation="Σ precision · gain in recall, over the thresholds",
    advice="The positive class is rare, and the top of the ranking is what gets used.",
    aliases=("average_precision_score",),
    **RANKING,
)
def average_precision(
    y: Value, score: Value, *, average: str | None = "macro", _classes: Any
) -> Value:
    """The mean precision at the positive rows, without interpolation. Tied rows share theirs.

    >>> ls.average_precision([1, 0, 0, 1], [0.9, 0.8, 0.7, 0.6])
    0.75
    """
    return summary(Ranks, _mean_precision, (y, _unsquashed(score)), average, _classes)


def _unsquashed(score: Value) -> Value:
    """Rank by the logit or log probability where that is known: probabilities round to 0 and 1."""
    return Tracer(score.node.args[0]) if score.node.op in ("expit", "exp") else score


def weight_below(tally: Tally, points: Array) -> tuple[Array, Array]:
    """The tally's weight below each point, and its weight at each."""
    at = tally.values.searchsorted(points)
    below = np.concatenate([[0], tally.weights.cumsum()])[at]
    is_tied = tally.values.take(at, mode="clip") == points
    return below, np.where(
        is_tied, tally.weights.take(at, mode="clip"), 0
    ) if is_tied.any() else np.zeros(1)


def _area_under_roc(ranks: Ranks, average: str | None, classes: Labels | None) -> Outcome:
    def area(negative: Tally, positive: Tally) -> Any:
        if not len(negative.values):
            return np.nan
        below, tied = weight_below(negative, positive.values)
        return _mean((below + tied / 2) / negative.weights.sum(), positive)

    return _for_each_class(area, ranks, average, classes)


def _mean_precision(ranks: Ranks, average: str | None, classes: Labels | None) -> Outcome:
    def mean_precision(negative: Tally, positive: Tally) -> Any:
        hits = positive.weights[::-1].cumsum()[::-1]
        # Summed from the top, where a few rows decide the precision.
        from_the_top = np.concatenate([negative.weights[::-1].cumsum()[::-1], [0]])
        false_alarms = from_the_top[negative.values.searchsorted(positive.values)]
        return _mean(hits / (hits + false_alarms), positive)

    return _for_each_class(mean_precision, ranks, average, classes)


def _mean(values: Array, tally: Tally) -> Any:
    return min((values * tally.weights).sum() / tally.weights.sum(), 1.0)


def _for_each_class(
    score: Callable[[Tally, Tally], Any], ranks: Ranks, average: str | None, classes: Labels | None
) -> Outcome:
    values = np.array([score(*pair) if len(pair[1].values) else np.nan for pair in ranks.classes])
    support = np.array([positive.weights.sum() for _, positive in ranks.classes])
    weights = support if average == "weighted" and classes else np.ones(len(values))

    def why(k: int) -> str:
        is_absent = classes and np.count_nonzero(support) > 1
        return (
            f"class {classes[k]!r} is not in y_true"
            if classes and is_absent
            else "only one class is in y_true"
        )

    return averaged(values, None if average is None else weights, why)
