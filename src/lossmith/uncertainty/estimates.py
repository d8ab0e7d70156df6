"""A state's scores, with their intervals, in each of its segments."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lossmith.engine.graph import Node
from lossmith.inputs.columns import Array
from lossmith.scoring.state import State
from lossmith.uncertainty import intervals
from lossmith.uncertainty.compiled import interval_kernel
from lossmith.uncertainty.intervals import FEWEST, Error
from lossmith.uncertainty.linearised import summarised
from lossmith.uncertainty.means import MeanEstimates
from lossmith.uncertainty.series import FEWEST_PERIODS
from lossmith.uncertainty.summarised import Summarised


class Estimates(MeanEstimates):
    """Results are arrays with a place for each of `keys`, and NaN where there is none."""

    def __init__(self, state: State, *, may_be_stacked: bool = False) -> None:
        self.state, self.scheme = state, state.scheme
        self.may_be_stacked = may_be_stacked  # the periods are only the rows' places
        self.time_ordered = state.scheme.request.units == "periods"
        self.is_clustered = state.cells.cluster is not None
        # Without clusters, the cells are the segments already.
        self._own = state.by_segment() if self.is_clustered else state
        self.keys, self.counts = state.cells.keys, self._own.totals.counted
        self.scores = self._own.scores()
        self.values = values = np.empty((len(self.scores), len(self.keys)))  # type: ignore[assignment]
        for t, score in enumerate(self.scores):
            values[t] = score.values
        if not self.counts.all():
            values[:, self.counts == 0] = np.nan
        self._ends: dict[float, dict[int, Array]] = {}

    def interval(self, target: int, level: float) -> tuple[Array, Array]:
        low, high = self._interval(target, level)
        if self.scheme.targets[target].metric.task.has_truth or not np.isnan(low).any():
            return low, high
        # Scores that are all 0 or all 1 are a proportion, if no row elsewhere has another value.
        (mean,), share = self.slopes(target), self.values[target]
        error = self._error_of(mean)
        is_sure = (share * (1 - share) == 0) & ~(error.size > 1e-15)
        if not np.all(is_sure | self.are_binary(mean) | (self.counts == 0)):
            return low, high
        ends = self.bounded(target, *self._wilson(share, error._replace(size=0 * share), level))
        return np.where(is_sure, ends[0].clip(0), low), np.where(is_sure, ends[1].clip(0, 1), high)

    def _interval(self, target: int, level: float) -> tuple[Array, Array]:
        if not self.scheme.smooth[target]:
            found = self.summarised[target]
            if found:
                return self.bounded(target, *found.interval(level))
            return (np.full(len(self.keys), np.nan),) * 2
        if level not in self._ends:
            kernel, totals = interval_kernel(self.scheme, level), self._own.totals
            if kernel is None:
                return self.of_smooth(target, level)
            critical = intervals.critical(level, self.freedom)
            self._ends[level] = kernel(
                [*totals.moments, *totals.sums], np.asarray(self.values), critical
            )
        low, high = self._ends[level][target]
        return low, high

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

    def _wilson(self, share: Array, error: Error, level: float) -> tuple[Any, Any]:
        if not self.is_clustered:
            return super()._wilson(share, error, level)
        # Clusters count as the number of independent rows that would give the same variance.
        worth = np.where(error.size > 0, share * (1 - share) / error.size**2, error.freedom + 1)
        return intervals.wilson(share, np.minimum(worth, self.counts), level, error.freedom)

    def _rows_behind(self, statistic: Node) -> Any:
        if not self.is_clustered:
            return super()._rows_behind(statistic)
        moments, error = self.scheme.moments, self._error_of(statistic)
        at = moments.variables.index(statistic.args[0])
        variance = moments.offset_and_variance(at, self.moments.__getitem__)[1]
        if statistic.op == "variance":
            variance = 2 * variance**2  # of a normal variable's square
        return np.clip(variance / error.size**2, error.freedom + 1, self.counts)

    @cached_property
    def summarised(self) -> list[Summarised | None]:
        """For each target, what its value was made from, if that was a summary."""
        recipes = self.scheme.recipes
        return [
            summarised(self.state, self._own, recipes[at[0]], score.outcome, values)
            if score.outcome
            else None
            for at, score, values in zip(
                self.scheme.outcomes, self.scores, self.values, strict=True
            )
        ]

    @cached_property
    def segments(self) -> State:
        """With one cell for each segment, and arrays for totals."""
        return self._own if self.is_clustered else self.state.by_segment()

    @cached_property
    def moments(self) -> Sequence[Any]:  # type: ignore[override]
        return self._own.totals.moments

    @cached_property
    def statistics(self) -> dict[Node, Any]:  # type: ignore[override]
        return self.scheme.statistic_values(self.segments.known())

    def _in_cells(self, x: Any) -> Any:
        return np.atleast_1d(x)[..., self.state.cells.segment]

    @cached_property
    def central_sums(self) -> list[Any]:
        cells, centres = self.state.totals, self.segments.totals.centres
        own = [c - self._in_cells(x) for c, x in zip(cells.centres, centres, strict=True)]
        return self.scheme.moments.moved(
            cells.moments, own, list(map(self._in_cells, self._offsets))
        )

    def error(self, slopes: Mapping[Node, Any], *, skewed: bool) -> Error:
        if self.is_clustered:
            error = self._of_parts(np.atleast_2d(self.parts(slopes)).sum(0))
            return error if skewed else error._replace(skew=0.0)
        size, freedom, skew = super().error(slopes, skewed=skewed)
        if np.ndim(size) > 1:
            # Moments across outputs are not kept, so their errors are taken to move together.
            size, skew = size.sum(0), np.nan_to_num((size * skew).sum(0) / size.sum(0))
        return Error(size, np.atleast_1d(freedom), skew)

    def _of_parts(self, parts: Array) -> Error:
        places, weight, size = self.state.cells.segment, self.state.totals.weight, len(self.keys)
        if not self.time_ordered:
            return Error.of_clusters(parts, weight, places, size)
        return Error.of_series(parts[weight > 0], places[weight > 0], size, self.may_be_stacked)
