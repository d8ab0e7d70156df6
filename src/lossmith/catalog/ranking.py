"""Metrics of how well scores put the positive rows above the negative ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lossmith.catalog.averaging import reasons
from lossmith.catalog.registry import register
from lossmith.engine.tracing import Tracer
from lossmith.formula import tasks
from lossmith.formula.links import LOGIT
from lossmith.formula.statistics import Value, summary
from lossmith.inputs.columns import Array
from lossmith.inputs.domains import REAL, UNIT, Domain
from lossmith.inputs.labels import Labels
from lossmith.measures.metric import Metric
from lossmith.summaries.outcomes import Influence, Outcome, Terms, spread_of
from lossmith.summaries.ranks import Ranks, Slopes, Steps
from lossmith.summaries.rows import columns_of, kish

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
    return summary(Ranks, _over_classes, (y, _unsquashed(score)), _area, average, _classes)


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
    return summary(
        Ranks, _over_classes, (y, _unsquashed(score)), _mean_precision, average, _classes
    )


def _unsquashed(score: Value) -> Value:
    """Rank by the logit or log probability where that is known: probabilities round to 0 and 1."""
    return Tracer(score.node.args[0]) if score.node.op in ("expit", "exp") else score


class _OfClass(NamedTuple):
    values: Array
    slopes: Callable[[], tuple[Slopes, Slopes]]  # for a negative row, and for a positive one
    biases: Callable[[], Any] = float
    reach: float = 1


def _area(steps: Steps) -> _OfClass:
    spans, (negative, positive), (negatives, positives) = steps.spans, steps.weights, steps.totals

    def passed(side: Array, *, backwards: bool = False) -> Array:
        found = spans.running(side, backwards=backwards)
        return found if steps.firsts is None else found - side / 2

    below = passed(negative)
    area = np.minimum(spans.sum_of(np.multiply, [below, positive]) / negatives / positives, 1)

    def slopes() -> tuple[Slopes, Slopes]:
        """DeLong's components, scaled so that their squares sum to his variance."""
        rows = _effective_rows(steps)
        down, up = np.sqrt(rows / np.maximum(rows - 1, rows / 2)) / negatives / positives
        above = passed(positive, backwards=True)
        return Slopes(above, area * positives, down), Slopes(below, area * negatives, up)

    return _OfClass(area, slopes, reach=0.5)  # a row that a model is blind to ranks at random


def _mean_precision(steps: Steps) -> _OfClass:
    spans, (negative, positive), (_, positives) = steps.spans, steps.weights, steps.totals
    # Summed from the top, where a few rows decide the precision.
    flagged = spans.running(negative + positive, backwards=True)
    precisions = spans.running(positive, backwards=True) / flagged
    value = np.minimum(spans.sum_of(np.multiply, [precisions, positive]) / positives, 1)

    def slopes() -> tuple[Slopes, Slopes]:
        """A row moves the precision at each threshold that it passes. A positive adds its own."""
        pull = positive / flagged
        losses = spans.running(pull * precisions)
        gains = spans.running(pull * (1 - precisions)) + precisions
        return Slopes(losses, 0 * value, -1 / positives), Slopes(gains, value, 1 / positives)

    def biases() -> Array:
        """Each positive row counts towards its own precision."""
        return spans.sum(steps.squares[1] * (1 - precisions) / flagged) / positives

    return _OfClass(value, slopes, biases)


def _squared_gap(x: Array, weight: Array, centre: Array) -> Any:
    return (x - centre) ** 2 * weight


def _effective_rows(steps: Steps) -> Array:
    """Of the negatives and of the positives."""
    if steps.squares is steps.weights:
        return np.array(steps.totals)
    return kish(np.array(steps.totals), np.array([steps.spans.sum(x) for x in steps.squares]))


def _over_classes(
    ranks: Ranks, score: Callable[[Steps], _OfClass], average: str | None, classes: Labels | None
) -> Outcome:
    each = [score(steps) for steps in ranks.steps]
    values = np.array([x.values for x in each])
    support = np.array([steps.totals[1] for steps in ranks.steps])
    weights = support if average == "weighted" and classes else np.ones(values.shape)
    lacking = np.isnan(values) & (weights > 0)
    has_several = np.count_nonzero(support, axis=0) > 1
    undefined = [(lacking.any(axis=0) & ~has_several, "only one class is in y_true")]
    if classes:
        absent, cells = np.nonzero(lacking & has_several)
        undefined += reasons(
            cells, absent, ranks.size, lambda k: f"class {classes[k]!r} is not in y_true"
        )
    if average is None:
        return Outcome(values, undefined)
    mean = np.where(weights > 0, values * weights, 0).sum(axis=0) / weights.sum(axis=0)
    return Outcome(
        mean, undefined, _MeanOverClasses(ranks, each, mean, weights, weights is support)
    )


@dataclass(frozen=True)
class _MeanOverClasses:
    """The delta method for a mean of the classes' values."""

    ranks: Ranks
    each: list[_OfClass]
    mean: Array
    weights: Array
    by_support: bool  # the weights are the classes' own, and so vary with the rows

    def spread(self) -> tuple[Array, Array]:
        if len(self.each) > 1:
            return spread_of(self.ranks, self.influence())
        return self._variances[0], self._rows[0]

    def terms(self) -> Terms:
        counts = self.weights > 0
        biases = np.zeros(counts.shape)
        if len(self.each) > 1:  # one class's is small beside its spread
            biases += [np.atleast_1d(found.biases()) for found in self.each]
        values, shares = [found.values for found in self.each], self.weights / self.weights.sum(0)
        fields = shares, values, self._variances, self._rows, biases
        a, b, c, d, e = (np.asarray(x)[counts] for x in fields)

        def members() -> tuple[Array, Array]:
            column, row = np.nonzero(columns_of(self.ranks.whole.arrays[0]))
            places = counts.cumsum().reshape(counts.shape) - 1
            return places[column, self.ranks.whole.all_cells()[row]], row

        return Terms(np.nonzero(counts)[1], a, b, c, d, e, members, self.each[0].reach)

    @cached_property
    def _variances(self) -> Array:
        def variance(steps: Steps, found: _OfClass) -> Any:
            return sum(
                scale**2 * steps.spans.sum_of(_squared_gap, [x, w], centre)
                for (x, centre, scale), w in zip(found.slopes(), steps.squares, strict=True)
            )

        return np.array(list(map(variance, self.ranks.steps, self.each)))

    @cached_property
    def _rows(self) -> Array:
        return np.array([_effective_rows(steps).min(axis=0) for steps in self.ranks.steps])

    def _of_rows(self, column: int) -> Array:
        return self.ranks.of_rows(column, *self.each[column].slopes())

    def influence(self) -> Influence:
        ranks, total = self.ranks, self.weights.sum(axis=0)
        truths = columns_of(ranks.whole.arrays[0])
        if len(truths) == 1:
            negatives, positives = _effective_rows(ranks.steps[0])
            slopes = self._of_rows(0)
            return Influence(slopes, truths[0] == ranks.each(positives < negatives))
        slopes = np.zeros(ranks.whole.length)
        for k, (found, weight) in enumerate(zip(self.each, self.weights, strict=True)):
            own = self._of_rows(k) * ranks.each(weight / total)
            if self.by_support:
                own += truths[k] * ranks.each((found.values - self.mean) / total)
            slopes += np.where(ranks.each(weight > 0), own, 0)
        return Influence(slopes, True)
