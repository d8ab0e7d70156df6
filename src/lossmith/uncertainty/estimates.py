"""A state's scores, with their intervals, in each of its segments."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from lossmith.engine.graph import Node, walk
from lossmith.inputs.columns import Array
from lossmith.scoring import influence
from lossmith.scoring.state import State
from lossmith.summaries.moments import Term
from lossmith.uncertainty import intervals
from lossmith.uncertainty.intervals import FEWEST, Error
from lossmith.uncertainty.series import FEWEST_PERIODS, unstacked
from lossmith.uncertainty.summarised import Summarised

_HIDDEN = 0.15  # how much of a tail on one side is allowed for on the other
_SMALLEST, _LARGEST = 1e-100, 1e100  # row losses whose cubes float64 can hold


class Estimates:
    """Results are arrays with a place for each of `keys`, and NaN where there is none."""

    def __init__(self, state: State, *, may_be_stacked: bool = False) -> None:
        self.state, self.scheme = state, state.scheme
        self.may_be_stacked = may_be_stacked  # the periods are only the rows' places
        self.time_ordered = state.scheme.request.units == "periods"
        self.segments = state.by_segment()
        self.keys, self.counts = state.cells.keys, self.segments.totals.counted
        self.scores = self.segments.scores()
        self.values = [np.where(self.counts > 0, np.ravel(s.values), np.nan) for s in self.scores]
        self._of_means: dict[tuple[Node, float, bool], Array] = {}
        self._errors: dict[Node, Error] = {}

    def interval(self, target: int, level: float) -> tuple[Array, Array]:
        value, allowed = self.values[target], self.scheme.targets[target].metric.range
        low, high = self._interval(target, value, level)
        exists = np.isfinite(value) & ~np.isnan(low + high) & (high < np.inf)
        exists &= self.has_moments(target)
        low = np.maximum(np.minimum(low, value), allowed.low)
        high = np.minimum(np.maximum(high, value), allowed.high)
        return np.where(exists, low, np.nan), np.where(exists, high, np.nan)

    def has_moments(self, *targets: int) -> Any:
        """Moments that underflow would show no spread, and so make any difference significant."""
        means = [x for t in targets if (smooth := self.scheme.smooth[t]) for x in smooth.varying]
        size = np.abs(np.vstack([0 * self.counts, *(self.statistics[x] for x in means)])).max(0)
        return (size == 0) | ((size > _SMALLEST) & (size < _LARGEST))

    def reasons(self, target: int) -> Iterator[tuple[Any, str]]:
        """Why an interval or a test may be missing: masks of segments, the most telling first."""
        smooth, found = self.scheme.smooth[target], self.summarised[target]
        if not (smooth or found):  # a maximum, which never has one
            return
        if self.state.cells.cluster is not None:
            few = ~(self._of_parts(self.state.totals.weight).freedom > 0)
            if self.time_ordered:
                yield few, f"there are fewer than {FEWEST_PERIODS} periods"
            yield few, f"there are fewer than {FEWEST} clusters, or one or two outweigh the rest"
        elif smooth:
            few = ~(self.error({smooth.varying[0]: 1.0}, skewed=False).freedom > 0)
            yield few, f"it rests on fewer than {FEWEST} rows"
        yield from found.withheld if found else ()
        yield ~self.has_moments(target), "the losses are too large or too small for float64"
        yield np.True_, "too few rows show how it varies"

    def slopes(self, target: int) -> dict[Node, Any]:
        smooth = self.scheme.smooth[target]
        assert smooth
        return smooth.evaluate(self.statistics)[1]

    def are_binary(self, *means: Node) -> Any:
        """For each segment, whether all the rows of these means are 0 or 1."""
        if all(map(self.scheme.is_proportion, means)):
            return np.True_
        moments, sums = self.scheme.moments, self.segments.totals.moments
        fits, varies = np.True_, np.False_
        for mean in means:
            share, at = self.statistics[mean], moments.variables.index(mean.args[0])
            most, variance = (
                share * (1 - share),
                moments.offset_and_variance(at, sums.__getitem__)[1],
            )
            fits, varies = fits & (np.abs(variance - most) <= 1e-9 * most), varies | (most > 0)
        return fits & varies

    def _interval(self, target: int, value: Array, level: float) -> tuple[Any, Any]:
        smooth = self.scheme.smooth[target]
        if smooth is None:
            found = self.summarised[target]
            return found.interval(level) if found else (np.nan, np.nan)
        mean = smooth.single_mean
        if mean is None:
            below, above = self._arms(target, level)
            return value - below, value + above
        # An interval for the mean carries over to any monotone function of it, such as its root.
        is_loss = self._has_floor(target)
        if (key := (mean, level, is_loss)) not in self._of_means:
            centre, error = self.statistics[mean], self._error_of(mean)
            error = self._floored(error, centre, target)
            sides = np.array([error.skew < 0, error.skew > 0])
            if not is_loss:  # values of either sign, in which a little skew is luck
                sides = np.where(sides, 1, _HIDDEN) * np.clip(error.unit_skew - 2, 0, 1)
            below, above = intervals.arms(error, level, sides * error.tail, one_sided=is_loss)
            ends = np.array([centre - below, centre + above])
            if (is_share := self.are_binary(mean)).any():
                ends = np.where(is_share, self._wilson(centre, error, level), ends)
            self._of_means[key] = ends
        low, high = (smooth.evaluate({mean: x})[0] for x in self._of_means[key])
        return np.where(np.isnan(low) & (high == high), -np.inf, low), high

    def _arms(self, target: int, level: float) -> Array:
        """Of a function of several statistics, each of whose tails lengthens the arm it acts on.

        A tail counts as far as its statistic makes the error. One of the truth alone counts less
        if the losses rise with it and so cancel it, as where errors grow with the amounts.
        """
        slopes, own = self.slopes(target), self.scheme.targets[target]
        error = self.error(slopes, skewed=True)
        tails, pulls = np.zeros((2, 2, len(self.keys)))
        for statistic, slope in slopes.items():
            if statistic.width:
                part = self.error({statistic: slope}, skewed=True)
            else:
                size, freedom, skew = self._error_of(statistic)
                part = Error(size * np.abs(slope), freedom, skew * np.sign(slope))
            ratio = part.size / error.size
            cancelled = 1 if own.prediction in walk([statistic]) else 1 / ratio
            pull = (np.array([-part.skew, part.skew]) > 0) * np.minimum(ratio, cancelled) ** 2
            tails, pulls = np.fmax(tails, pull * part.tail), np.fmax(pulls, pull)
        skew = error.skew * np.where(error.skew < 0, *pulls)
        error = self._floored(error._replace(skew=skew), self.values[target], target)
        one_sided = self._has_floor(target) and self.state.cells.cluster is not None
        tails = np.maximum(tails, _HIDDEN * tails[::-1])
        return intervals.arms(error, level, tails, one_sided=one_sided)

    def _has_floor(self, target: int) -> bool:
        metric = self.scheme.targets[target].metric
        return not metric.greater_is_better and metric.range.low >= 0

    def _floored(self, error: Error, value: Any, target: int) -> Error:
        """The skew of clusters is mostly the luck of the large ones. A loss that cannot fall below
        0 is given at least the skew of a gamma variable with its spread.
        """
        if self.state.cells.cluster is None or not self._has_floor(target):
            return error
        return error._replace(skew=np.fmax(error.skew, np.minimum(2 * error.size / value, 1)))

    def _error_of(self, statistic: Node) -> Error:
        if statistic not in self._errors:
            self._errors[statistic] = self.error({statistic: 1.0}, skewed=True)
        return self._errors[statistic]

    def _wilson(self, share: Array, error: Error, level: float) -> tuple[Any, Any]:
        if self.state.cells.cluster is None:
            totals = self.segments.totals
            effective = totals.weight**2 / totals.moments[self.scheme.moments.slots[Term(2)]]
            return intervals.wilson(share, np.where(error.freedom > 0, effective, np.nan), level)
        # Clusters count as the number of independent rows that would give the same variance.
        worth = np.where(error.size > 0, share * (1 - share) / error.size**2, error.freedom + 1)
        return intervals.wilson(share, np.minimum(worth, self.counts), level, error.freedom)

    @cached_property
    def summarised(self) -> list[Summarised | None]:
        """For each target, what its value was made from, if that was a summary."""
        states, recipes = (self.state, self.segments), self.scheme.recipes
        return [
            Summarised(*states, recipes[at[0]], score.outcome, values) if score.outcome else None
            for at, score, values in zip(
                self.scheme.outcomes, self.scores, self.values, strict=True
            )
        ]

    @cached_property
    def statistics(self) -> dict[Node, Any]:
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

    def parts(self, slopes: Mapping[Node, Any], power: int = 1) -> Any:
        """The sum of (weight · influence) ** power over each cell's rows."""
        moments, places = self.scheme.moments, self.state.cells.segment
        base = influence.polynomial(slopes, moments.variables, self.statistics)
        base = {key: (c / self.segments.totals.weight)[..., places] for key, c in base.items()}
        terms = influence.raised(base, power).items()
        return sum(c * self._sums[moments.slots[Term(power, powers)]] for powers, c in terms)

    def error(self, slopes: Mapping[Node, Any], *, skewed: bool) -> Error:
        """Of a function of the statistics that has these slopes."""
        if self.state.cells.cluster is not None:
            error = self._of_parts(np.atleast_2d(self.parts(slopes)).sum(0))
            return error if skewed else error._replace(skew=0.0)
        slots, places = self.scheme.moments.slots, self.state.cells.segment
        squares, fourths = (self._sums[slots[Term(power)]] for power in (2, 4))
        rows = self.segments.totals.weight[places] ** 2 / squares
        error = Error.of(self.parts(slopes, 2), self.parts(slopes, 3) if skewed else 0, rows)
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

    def _of_parts(self, parts: Array) -> Error:
        places, weight, size = self.state.cells.segment, self.state.totals.weight, len(self.keys)
        if not self.time_ordered:
            return Error.of_clusters(parts, weight, places, size)
        each = np.split(parts[weight > 0], places[weight > 0].searchsorted(np.arange(1, size)))
        errors = [Error.of_series(unstacked(x) if self.may_be_stacked else x) for x in each]
        return Error(*np.array(errors, float).T)
