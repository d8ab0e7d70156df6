"""Metrics of how well scores put the positive rows above the negative ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lossmith.catalog.averaging import averaged
from lossmith.catalog.registry import register
from lossmith.engine.tracing import Tracer
from lossmith.formula import tasks
from lossmith.formula.links import LOGIT
from lossmith.formula.statistics import Value, summary
from lossmith.inputs.columns import Array
from lossmith.inputs.domains import REAL, UNIT, Domain
from lossmith.inputs.labels import Labels
from lossmith.measures.metric import Metric
from lossmith.summaries.kinds import (
    Influence,
    Outcome,
    Ranks,
    Rows,
    Share,
    columns_of,
    effective_rows,
)
from lossmith.summaries.tally import Tally

# From a class's tallies and value: the value's derivatives by the weights of a negative row at
# each of some scores, and of a positive row at each of some others.
Slopes = Callable[[Tally, Tally, float, Array, Array], tuple[Array, Array]]

RANKING: dict[str, Any] = {
    "task": tasks.RANKING,
    "class_columns": "as given",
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

    return _for_each_class(area, _area_slopes, ranks, average, classes)


def _area_slopes(
    negative: Tally, positive: Tally, area: float, at_negatives: Array, at_positives: Array
) -> tuple[Array, Array]:
    """DeLong's components, scaled so that their squares sum to his variance."""

    def component(own: Tally, other: Tally, points: Array, centre: float) -> Array:
        below, tied = weight_below(other, points)
        rows = np.float64(effective_rows(own.weights, own.norms))
        scale = np.sqrt(rows / (rows - 1)) / own.weights.sum()
        return np.asarray(((below + tied / 2) / other.weights.sum() - centre) * scale)

    return (
        -component(negative, positive, at_negatives, 1 - area),
        component(positive, negative, at_positives, area),
    )


def _mean_precision(ranks: Ranks, average: str | None, classes: Labels | None) -> Outcome:
    def mean_precision(negative: Tally, positive: Tally) -> Any:
        hits, flagged = _hits_and_flagged(negative, positive)
        return _mean(hits / flagged, positive)

    return _for_each_class(mean_precision, _precision_slopes, ranks, average, classes)


def _hits_and_flagged(negative: Tally, positive: Tally) -> tuple[Array, Array]:
    """The weight of the positive rows, and of all rows, at or above each positive score."""
    hits = positive.weights[::-1].cumsum()[::-1]
    # Summed from the top, where a few rows decide the precision.
    from_the_top = np.concatenate([negative.weights[::-1].cumsum()[::-1], [0]])
    return hits, hits + from_the_top[negative.values.searchsorted(positive.values)]


def _precision_slopes(
    negative: Tally, positive: Tally, value: float, at_negatives: Array, at_positives: Array
) -> tuple[Array, Array]:
    """A row moves the precision at every threshold that it passes, and a positive adds its own."""
    hits, flagged = _hits_and_flagged(negative, positive)
    precisions, reach = hits / flagged, positive.weights / flagged
    losses = np.concatenate([[0], np.cumsum(reach * precisions)])
    gains = np.cumsum(reach * (1 - precisions)) + precisions - value
    return (
        -losses[positive.values.searchsorted(at_negatives, "right")] / hits[0],
        gains[positive.values.searchsorted(at_positives)] / hits[0],
    )


def _mean(values: Array, tally: Tally) -> Any:
    return min((values * tally.weights).sum() / tally.weights.sum(), 1.0)


def _for_each_class(
    score: Callable[[Tally, Tally], Any],
    slopes: Slopes,
    ranks: Ranks,
    average: str | None,
    classes: Labels | None,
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

    mean = _MeanOverClasses(slopes, ranks, values, weights, weights is support)
    share = Share("logit", mean.spread, mean.influence)
    return averaged(values, None if average is None else weights, why, share)


@dataclass(frozen=True)
class _MeanOverClasses:
    """The delta method for a mean of the classes' values."""

    slopes: Slopes
    ranks: Ranks
    values: Array
    weights: Array
    by_support: bool  # the weights are the classes' own, and so vary with the rows

    def spread(self) -> tuple[float, float]:
        if len(self.values) > 1:
            weights = self.ranks.rows.weights()
            slopes, rests_on = self.influence(self.ranks.rows)
            return np.square(slopes * weights).sum(), effective_rows(weights[rests_on])
        ((negative, positive),) = self.ranks.classes
        sides = self.slopes(negative, positive, self.values[0], negative.values, positive.values)
        squares = (
            np.square(x * t.norms).sum() for x, t in zip(sides, self.ranks.tallies, strict=True)
        )
        return sum(squares), self._scarcest()[0]

    def influence(self, rows: Rows) -> Influence:
        truths, scores = map(columns_of, rows.joined().arrays)
        total, shares = np.zeros(scores.shape[1]), self.weights / self.weights.sum()
        mean = np.nansum(self.values * shares)
        for k in np.flatnonzero(shares):
            order = scores[k].argsort()  # a search for sorted points stays in the cache
            is_positive = truths[k][order] == 1
            negatives, positives = order[~is_positive], order[is_positive]
            down, up = self.slopes(
                *self.ranks.classes[k], self.values[k], scores[k][negatives], scores[k][positives]
            )
            total[negatives] += shares[k] * down
            total[positives] += shares[k] * up
            if self.by_support:
                total[positives] += (self.values[k] - mean) / self.weights.sum()
        if self.by_support:  # a rare class then counts for little
            return Influence(total, np.ones(len(total), bool))
        column, side = divmod(self._scarcest()[1], 2)
        return Influence(total, truths[column] == side)

    def _scarcest(self) -> tuple[float, int]:
        """The effective rows of the tally that has fewest, and its position."""
        return min(
            (effective_rows(t.weights, t.norms), k) for k, t in enumerate(self.ranks.tallies)
        )
