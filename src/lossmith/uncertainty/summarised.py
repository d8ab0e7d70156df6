"""Intervals and tests for the metrics that are made from a summary of the rows."""

from typing import Any, NamedTuple

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.summaries.kinds import (
    Influence,
    Kept,
    Outcome,
    Recipe,
    Rows,
    Sample,
    Share,
    Values,
    columns_of,
    effective_rows,
)
from lossmith.summaries.tally import Tally
from lossmith.uncertainty import intervals
from lossmith.uncertainty.bootstrap import Resampled, bootstrap
from lossmith.uncertainty.intervals import FEWEST, Error

_NONE = np.nan, np.nan


class Scored(NamedTuple):
    """One metric of one model in one segment, whose value is finite."""

    recipe: Recipe
    summary: Any
    outcome: Outcome
    rows: Rows | None  # kept only for a comparison, and for clusters

    @property
    def value(self) -> float:
        return float(np.mean(self.outcome.value))

    @property
    def clusters(self) -> Array | None:
        samples = self.rows.samples if self.rows else ()
        found = [sample.clusters for sample in samples if sample.clusters is not None]
        return np.concatenate(found) if found else None


def interval(scored: Scored, level: float, time_ordered: bool) -> tuple[Any, Any]:
    if scored.outcome.share:
        return _of_share(scored, scored.outcome.share, level, time_ordered)
    if isinstance(scored.summary, Values):
        return _of_median(scored, level, time_ordered)
    if isinstance(scored.summary, Kept):
        found = bootstrap([_resampled(scored)], scored.value, scored.clusters, time_ordered)
        # No resample goes beyond a maximum, and the bootstrap says nothing of such a value.
        return found.interval(level) if found and found.surrounds_value else _NONE
    return _NONE


def difference(
    model: Scored, baseline: Scored, level: float, time_ordered: bool
) -> tuple[float, float, float]:
    """The interval of the one's value less the other's, and the p-value of their being equal."""
    change, mine, theirs = model.value - baseline.value, _influence(model), _influence(baseline)
    if mine and theirs:
        both = Influence(mine.slopes - theirs.slopes, mine.rests_on | theirs.rests_on)
        return intervals.paired(change, _error(model, both, time_ordered), level)
    models = [_resampled(model), _resampled(baseline)]
    found = bootstrap(models, change, model.clusters, time_ordered)
    return (*found.interval(level), found.p_value()) if found else (*_NONE, np.nan)


def _of_share(scored: Scored, share: Share, level: float, time_ordered: bool) -> tuple[Any, Any]:
    from scipy.special import expit, logit

    value, (variance, trials), freedom = scored.value, share.spread(), np.inf
    if scored.rows and scored.clusters is not None:
        error = _error(scored, share.influence(scored.rows), time_ordered)
        variance, freedom, trials = (
            error.size**2,
            error.freedom,
            np.minimum(trials, error.freedom + 1),
        )
    if not trials > FEWEST - 1e-9:
        return _NONE
    if share.scale == "jaccard":
        value, variance = value / (2 - value), variance * 4 / (2 - value) ** 4
    # At 0 or 1 the rows show no spread, but so many trials without an exception still bound it.
    if value * (1 - value) < 1e-12:
        ends = intervals.wilson(value, trials, level, freedom)
    elif not variance > 1e-24:  # all that is left is rounding
        return _NONE
    elif share.scale == "logit":
        half = intervals.critical(level, freedom) * np.sqrt(variance) / (value * (1 - value))
        ends = expit(logit(value) - half), expit(logit(value) + half)
    else:
        ends = intervals.wilson(value, value * (1 - value) / variance, level, freedom)
    low, high = (2 * x / (1 + x) if share.scale == "jaccard" else x for x in ends)
    return low, high


def _of_median(scored: Scored, level: float, time_ordered: bool) -> tuple[Any, Any]:
    """Order statistics, as many ranks from the middle as a sign test allows (Woodruff, 1952).

    The ends are averaged over the outputs, as if their errors moved together.
    """
    ends = []
    for k, tally in enumerate(scored.summary.tallies):
        rows, freedom = effective_rows(tally.weights, tally.norms), np.inf
        if scored.rows and scored.clusters is not None:
            sample = scored.rows.joined()
            sides = _sides(sample, k, tally)
            error = _error(scored, Influence(sides, np.ones(len(sides), bool)), time_ordered)
            rows, freedom = min(rows, 0.25 / error.size**2), error.freedom
        rank = np.floor((rows + 1 - intervals.critical(level, freedom) * np.sqrt(rows)) / 2)
        if not rank >= 1:
            return _NONE
        tail = (rank - 0.5) / rows
        ends.append((tally.quantile(tail), tally.quantile(1 - tail)))
    low, high = np.mean(ends, axis=0)
    return low, high


def _sides(sample: Sample, column: int, tally: Tally) -> Array:
    """Each row's influence on the share of the weight that lies above the median."""
    above = columns_of(sample.arrays[0])[column] > tally.quantile(0.5)
    return np.asarray((above - np.average(above, weights=sample.weights)) / tally.weights.sum())


def _influence(scored: Scored) -> Influence | None:
    """None if the value is no smooth function of the rows' weights."""
    assert scored.rows
    if scored.outcome.share:
        return scored.outcome.share.influence(scored.rows)
    if not isinstance(scored.summary, Values):
        return None
    sample, slopes = scored.rows.joined(), []
    for k, tally in enumerate(scored.summary.tallies):
        rows = effective_rows(tally.weights, tally.norms)
        reach = min(rows ** (-1 / 3), 0.4)  # Hall and Sheather's (1988) bandwidth
        low, high = tally.quantile(0.5 - reach), tally.quantile(0.5 + reach)
        near = np.count_nonzero((low <= tally.values) & (tally.values <= high))
        # Among errors that take few values, the median moves in steps as large as its own error.
        if near < 2 * reach * np.sqrt(rows) * 5:
            return None
        slopes.append(_sides(sample, k, tally) * (high - low) / (2 * reach))
    return Influence(np.mean(slopes, axis=0), np.ones(len(slopes[0]), bool))


def _error(scored: Scored, influence: Influence, time_ordered: bool) -> Error:
    assert scored.rows
    weights, clusters = scored.rows.weights(), scored.clusters
    parts, stakes = weights * influence.slopes, weights * influence.rests_on
    rows = effective_rows(stakes)
    if not rows > FEWEST - 1e-9:
        return Error(np.nan, np.nan)
    unit = np.abs(parts).max() or 1  # in which their squares stay in range
    parts = parts / unit
    if clusters is None:
        error = Error(np.sqrt(parts @ parts), rows - 1)
    elif time_ordered:
        error = Error.of_series(np.bincount(np.unique(clusters, return_inverse=True)[1], parts))
    else:
        places = np.unique(clusters, return_inverse=True)[1]
        parts = np.bincount(places, parts)
        error = Error.of(parts @ parts, 0, effective_rows(np.bincount(places, stakes)))
    return error._replace(size=error.size * unit)


def _resampled(scored: Scored) -> Resampled:
    def finish(summary: Any) -> float:
        return float(np.mean(scored.recipe.finish(summary, *scored.recipe.options).value))

    if isinstance(scored.summary, Kept):
        y, p, weights = scored.summary.arrays()
        return Resampled([y, p], weights, lambda x, w: finish(Kept(((x[0], x[1], w),))))
    assert scored.rows
    sample = scored.rows.joined()
    return Resampled(
        sample.arrays,
        sample.weights,
        lambda x, w: finish(scored.recipe.kind.collect(Sample(x, w, sample.labels))),
    )
