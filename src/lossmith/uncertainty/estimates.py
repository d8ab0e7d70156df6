"""A state's scores, with their intervals and differences, in each of its segments."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from lossmith.engine.graph import Node
from lossmith.inputs.columns import Array
from lossmith.scoring import influence
from lossmith.scoring.state import State
from lossmith.summaries.moments import Term
from lossmith.uncertainty import intervals
from lossmith.uncertainty.intervals import Error
from lossmith.uncertainty.summarised import Summarised

_ROUNDING = 1e-14
_SMALLEST, _LARGEST = 1e-100, 1e100  # row losses whose cubes float64 can hold


class Estimates:
    """Results are arrays with a place for each of `keys`, and NaN where there is none."""

    def __init__(self, state: State) -> None:
        self.state, self.scheme = state, state.scheme
        self.time_ordered = state.scheme.request.units == "periods"
        self.segments = state.by_segment()
        self.keys, self.counts = state.cells.keys, self.segments.totals.counted
        self.scores = self.segments.scores()
        self.values = [np.where(self.counts > 0, np.ravel(s.values), np.nan) for s in self.scores]
        self._of_means: dict[tuple[Node, float], tuple[Any, Any]] = {}

    def interval(self, target: int, level: float) -> tuple[Array, Array]:
        value, allowed = self.values[target], self.scheme.targets[target].metric.range
        low, high = self._interval(target, value, level)
        exists = np.isfinite(value) & ~np.isnan(low + high) & (high < np.inf)
        exists &= self._has_moments(target)
        low = np.maximum(np.minimum(low, value), allowed.low)
        high = np.minimum(np.maximum(high, value), allowed.high)
        return np.where(exists, low, np.nan), np.where(exists, high, np.nan)

    def _has_moments(self, *targets: int) -> Any:
        """Moments that underflow would show no spread, and so make any difference significant."""
        means = [x for t in targets if (smooth := self.scheme.smooth[t]) for x in smooth.varying]
        size = np.abs(np.vstack([0 * self.counts, *(self._statistics[x] for x in means)])).max(0)
        return (size == 0) | ((size > _SMALLEST) & (size < _LARGEST))

    def _interval(self, target: int, value: Array, level: float) -> tuple[Any, Any]:
        smooth = self.scheme.smooth[target]
        if smooth is None:
            found = self._summarised[target]
            return found.interval(level) if found else (np.nan, np.nan)
        mean = smooth.single_mean
        if mean is None:
            slopes = smooth.evaluate(self._statistics)[1]
            return intervals.hall(value, self._error(slopes, skewed=True), level)
        # An interval for the mean carries over to any monotone function of it, such as its root.
        if (mean, level) not in self._of_means:
            method = self._wilson if self.scheme.is_proportion(mean) else intervals.hall
            error = self._error({mean: 1.0}, skewed=True)
            self._of_means[mean, level] = method(self._statistics[mean], error, level)
        low, high = (smooth.evaluate({mean: x})[0] for x in self._of_means[mean, level])
        return np.where(np.isnan(low) & (high == high), -np.inf, low), high

    def _wilson(self, share: Array, error: Error, level: float) -> tuple[Any, Any]:
        if self.state.cells.cluster is None:
            totals = self.segments.totals
            effective = totals.weight**2 / totals.moments[self.scheme.moments.slots[Term(2)]]
            return intervals.wilson(share, np.where(error.freedom > 0, effective, np.nan), level)
        # Clusters count as the number of independent rows that would give the same variance.
        worth = np.where(error.size > 0, share * (1 - share) / error.size**2, error.freedom + 1)
        return intervals.wilson(share, np.minimum(worth, self.counts), level, error.freedom)

    def difference(self, target: int, baseline: int, level: float) -> tuple[Array, ...]:
        """One target's value less another's, with its interval and p-value."""
        change = self.values[target] - self.values[baseline]
        mine, theirs = self.scheme.smooth[target], self.scheme.smooth[baseline]
        if mine and theirs:
            slopes = influence.difference(
                *(s.evaluate(self._statistics)[1] for s in (mine, theirs))
            )
            found: Any = self._paired(target, change, self._error(slopes, skewed=False), level)
        else:
            a, b = self._summarised[target], self._summarised[baseline]
            found = a.difference(b, level) if a and b else [np.nan] * 3
        exists = np.isfinite(change) & self._has_moments(target, baseline)
        low, high, p = (np.where(exists, x, np.nan) for x in found)
        allowed = self.scheme.targets[target].metric.range
        widest = allowed.high - allowed.low
        return change, low.clip(-widest, widest), high.clip(-widest, widest), p

    def _paired(self, target: int, change: Array, error: Error, level: float) -> Any:
        """Rounding must not tell two models apart, so it is the least that the error can be."""
        size = np.abs(self.values[target]) + self.scheme.targets[target].metric.greater_is_better
        floor = np.where(change == 0, 0, _ROUNDING * size)
        return intervals.paired(change, error._replace(size=np.maximum(error.size, floor)), level)

    @cached_property
    def _summarised(self) -> list[Summarised | None]:
        """For each target, what its value was made from, if that was a summary."""
        states, recipes = (self.state, self.segments), self.scheme.recipes
        return [
            Summarised(*states, recipes[at[0]], score.outcome, values) if score.outcome else None
            for at, score, values in zip(
                self.scheme.outcomes, self.scores, self.values, strict=True
            )
        ]

    @cached_property
    def _statistics(self) -> dict[Node, Any]:
        return self.scheme.statistic_values(self.segments.known())

    @cached_property
    def _sums(self) -> list[Any]:
        """Each cell's moments about the mean of its segment."""
        moments, totals = self.scheme.moments, self.segments.totals
        places, cells = self.state.cells.segment, self.state.totals
        # From the segment's centre, since its mean may need more digits than a float has.
        own = [
            c - centre[..., places] for c, centre in zip(cells.centres, totals.centres, strict=True)
        ]
        means = [
            moments.offset_and_variance(v, totals.moments.__getitem__)[0][..., places]
            for v in range(len(own))
        ]
        return moments.moved(cells.moments, own, means)

    def _error(self, slopes: Mapping[Node, Any], *, skewed: bool) -> Error:
        moments, places, size = self.scheme.moments, self.state.cells.segment, len(self.keys)
        weight = self.segments.totals.weight
        base = influence.polynomial(slopes, moments.variables, self._statistics)
        base = {powers: (c / weight)[..., places] for powers, c in base.items()}

        def total(power: int) -> Any:
            """Of (weight · influence) ** power, over each cell's rows."""
            terms = influence.raised(base, power).items()
            return sum(c * self._sums[moments.slots[Term(power, powers)]] for powers, c in terms)

        if self.state.cells.cluster is None:
            squares, fourths = (self._sums[moments.slots[Term(power)]] for power in (2, 4))
            error = Error.of(total(2), total(3) if skewed else 0, weight[places] ** 2 / squares)
            # The variance rests on the heaviest rows even more than the mean does (Satterthwaite).
            steady = np.maximum(squares * squares / fourths - 1, 2)
            error = error._replace(freedom=np.minimum(error.freedom, steady))
            back = np.argsort(places)
            if np.ndim(error.size) == 1:
                return Error(*(x[back] for x in error))
            sizes, skews = error.size[:, back], error.skew[:, back]
            # Moments across outputs are not kept, so their errors are taken to move together.
            skew = np.nan_to_num((sizes * skews).sum(0) / sizes.sum(0))
            return Error(sizes.sum(0), error.freedom[back], skew)

        parts, shares = np.atleast_2d(total(1)).sum(0), self.state.totals.weight / weight[places]
        if self.time_ordered:
            edges = np.searchsorted(places[shares > 0], np.arange(1, size))
            errors = [Error.of_series(series) for series in np.split(parts[shares > 0], edges)]
            return Error(*np.array(errors, float).T)
        squares, cubes, spread = (
            np.bincount(places, x, size) for x in (parts**2, parts**3, shares**2)
        )
        return Error.of(squares, cubes * skewed, 1 / spread)
