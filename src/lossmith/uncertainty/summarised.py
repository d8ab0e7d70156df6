"""Intervals and tests for the metrics that are made from a summary of the rows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from lossmith.engine.graph import Node, source
from lossmith.engine.program import Program
from lossmith.inputs.columns import Array
from lossmith.scoring.state import State
from lossmith.summaries.confusion import Confusion
from lossmith.summaries.counts import Counted
from lossmith.summaries.outcomes import Basis, Influence, Outcome, Terms
from lossmith.summaries.rows import Sample, columns_of, kish
from lossmith.summaries.sorting import changes, rows_by_cell
from lossmith.summaries.tags import Tags
from lossmith.summaries.tally import Tally
from lossmith.uncertainty import intervals, scarcity, shares
from lossmith.uncertainty.bootstrap import Replicates, Resampled, bootstrap
from lossmith.uncertainty.intervals import FEWEST, Error

_PART = source("x")
_POWERS = Program([_PART, abs(_PART), _PART**2, (_PART**2) ** 2])


class Summarised:
    """One metric of one model. Results are arrays with a place for each segment."""

    def __init__(
        self, state: State, segments: State, node: Node, outcome: Outcome, values: Array
    ) -> None:
        self.cells, self.time_ordered = state.cells, state.scheme.request.units == "periods"
        self.recipe, self.basis, self.values = node.value, outcome.basis, values
        self.bounds = outcome.bounds
        self.summary, self._in_cells = segments.summary_for(node), state.summary_for(node)
        self.withheld: list[tuple[Array, str]] = []  # masks of segments, each with its reason

    def interval(self, level: float) -> tuple[Any, Any]:
        if self.basis:
            return self._of_share(self.basis, level)
        if isinstance(self.summary, Tally):
            return self._of_median(self.summary, level)
        found = np.full((2, len(self.values)), np.nan)
        for k, replicates in self._bootstraps([self], self.values):
            # No resample goes beyond a maximum, and the bootstrap says nothing of such a value.
            if replicates.surrounds_value:
                found[:, k] = replicates.interval(level)
        return found[0], found[1]

    def difference(self, baseline: Summarised, level: float) -> Array:
        """The interval of this value less the other, and the p-value of their being equal."""
        change, mine, theirs = self.values - baseline.values, self.influence, baseline.influence
        found, is_rough = np.full((3, len(change)), np.nan), np.ones(len(change), bool)
        if mine and theirs:
            both = Influence(mine.slopes - theirs.slopes, mine.rests_on | theirs.rests_on)
            if self.basis:
                return self._between_shares(baseline, both, level)
            found = np.array(intervals.paired(change, self._error(both), level))
            is_rough = np.isnan(self.summary.sum(both.slopes))
        for k, replicates in self._bootstraps([self, baseline], np.where(is_rough, change, np.nan)):
            found[:, k] = *replicates.interval(level), replicates.p_value()
        return found

    @cached_property
    def influence(self) -> Influence | None:
        """NaN in a segment whose value is no smooth function of the rows' weights."""
        if isinstance(self.summary, Tally):
            slopes = [_median_slopes(tally) for tally in self.summary.columns or [self.summary]]
            return Influence(np.mean(slopes, axis=0), True)
        return self.basis.influence() if self.basis else None

    @property
    def parts(self) -> Array | None:
        """What each row adds to the error of its segment's value."""
        return self.summary.weighted(self.influence.slopes) if self.influence else None

    @cached_property
    def units(self) -> Array:
        """Each row's place among the state's cells: its cluster or period, if there are any."""
        return self._in_cells.whole.all_cells()

    def _are_enough(self, rows: Array) -> Array:
        are_enough = rows > FEWEST - 1e-9
        self.withheld.append((rows <= FEWEST - 1e-9, f"it rests on fewer than {FEWEST} rows"))
        return are_enough

    def _error(self, influence: Influence) -> Error:
        summary, size = self.summary, len(self.values)
        rows = summary.effective(influence.rests_on)
        rows = np.where(self._are_enough(rows), rows, np.nan)
        parts = summary.weighted(influence.slopes)
        if self.basis:
            unit = np.ones(1)
        else:  # in which their squares stay in range
            unit = np.fmax(summary.sum(np.abs(parts)), np.finfo(float).tiny)
            parts = parts / summary.each(unit)
        if self.cells.cluster is None:
            return Error(np.sqrt(self._differences(parts).squares) * unit, rows - 1)
        segment, stakes = self.cells.segment, summary.weights * influence.rests_on
        parts, stakes, counts = (
            np.bincount(self.units, x, len(segment)) for x in (parts, stakes, None)
        )
        if self.time_ordered:
            error = Error.of_series(parts[counts > 0], segment[counts > 0], size)
        else:
            squares, *spread = (
                np.bincount(segment, x, size) for x in (parts**2, stakes, stakes**2)
            )
            error = Error.of(squares, 0, kish(*spread))
        return Error(error.size * unit, np.where(rows > 0, error.freedom, np.nan))

    @cached_property
    def _spread(self) -> tuple[Array, Array, Any, Terms | None]:
        """A share's variance, the effective units it rests on, their freedom, and its terms."""
        assert self.basis
        (variance, rows), terms = self.basis.spread(), self.basis.terms()
        if self.cells.cluster is None or not self.influence:
            return variance, rows, np.inf, terms
        size, freedom, _ = self._error(self.influence)
        if terms and not self.summary.is_empty:
            inflation, weights = np.fmax(size**2 / variance, 1), self.summary.weights
            terms = scarcity.in_clusters(terms, inflation, self.units, weights, freedom + 1)
        return size**2, np.minimum(rows, freedom + 1), freedom, terms

    def _of_share(self, basis: Basis, level: float) -> tuple[Any, Any]:
        variance, rows, freedom, terms = self._spread
        values, z, (least, most) = self.values, intervals.critical(level, freedom), self.bounds
        half, span = z * np.sqrt(variance), most - least
        ends: Any
        if isinstance(basis, Counted) and terms and not basis.is_share:
            ends = shares.of_any_formula(basis, terms, values, variance, level, freedom)
        elif span == np.inf:
            ends = values + np.array([-half, half]) * np.where(half > 0, 1, np.nan)
        else:
            share = (values - least) / span
            ends = shares.interval(basis, share, variance / span**2, rows, level, freedom)
            ends = least + span * np.array(ends)
            if terms and not (isinstance(basis, Counted) and basis.is_single):  # which is Wilson's
                ends = scarcity.widened(ends, values, half, terms, level)
        if terms and terms.arms:
            arms = terms.arms(z * np.sqrt(np.fmax(variance / basis.spread()[0], 1)))
            down, up = (np.bincount(terms.cells, terms.shares * x, len(values)) for x in arms)
            ends = np.fmin(ends[0], values - down), np.fmax(ends[1], values + up)
        return tuple(np.where(self._are_enough(rows), ends, np.nan))

    def _between_shares(self, baseline: Summarised, both: Influence, level: float) -> Array:
        change, error = self.values - baseline.values, self._error(both)
        terms = [x for x in (self._spread[3], baseline._spread[3]) if x]
        if isinstance(self.summary, Confusion | Tags):
            found = self._differences(self._swaps(baseline))
            least = scarcity.swap_test(found)
        else:
            found = self._differences(self.summary.weighted(both.slopes))
            least = scarcity.few_units_test(change, found)
            more = scarcity.between_classes(terms[0], terms[1], len(change)) if terms else 0
            for x in terms:
                more = more + np.bincount(x.cells, x.shares**2 * x.roughness, len(change))
            error = error._replace(size=np.sqrt(error.size**2 + more))
        p = np.maximum(intervals.paired(change, error, level)[2], least)
        differs = columns_of(self.summary.whole.arrays[1] != baseline.summary.whole.arrays[1])
        ends = scarcity.around(change, error, p, found, terms, level)
        if isinstance(self.basis, Counted) and self.bounds[1] == np.inf:
            ends = self._lopsided(baseline, ends, error.size, level)
        return np.array(
            [*np.multiply(ends, self.summary.sum(np.logical_or.reduce(differs)) > 0), p]
        )

    def _lopsided(self, baseline: Summarised, ends: Any, error: Array, level: float) -> Any:
        """A ratio with few rows beneath it has one long arm, which a difference inherits.

        The two values' own arms add as their errors do (Zou and Donner, 2008). An end that is
        beyond 0 stays there, as the test says.
        """
        (a, b), change = (x._spread[0] for x in (self, baseline)), self.values - baseline.values
        together = np.nan_to_num((a + b - error**2) / np.sqrt(a * b)).clip(-2, 2)
        mine, theirs = (np.abs(x.interval(level) - x.values) for x in (self, baseline))
        down, up = np.sqrt(mine**2 + theirs[::-1] ** 2 - together * mine * theirs[::-1])
        low, high = np.fmin(ends[0], change - down), np.fmax(ends[1], change + up)
        return np.where(ends[0] > 0, ends[0], low), np.where(ends[1] < 0, ends[1], high)

    def _swaps(self, baseline: Summarised) -> Array:
        """What each row adds to the difference, at the two models' pooled counts.

        Swapping a row's two predictions changes only its sign, so a sign test of them is exact.
        """
        size = self.summary.size
        pooled = self.summary.merged(baseline.summary, np.tile(np.arange(size), 2), size)
        slopes = self.recipe.finish(pooled, *self.recipe.options).basis.influence().slopes
        mine, theirs = (2 * slopes * pooled.weights).reshape(2, -1)
        return np.asarray(mine - theirs)

    def _differences(self, parts: Array) -> scarcity.UnitSums:
        cells, size = self.summary.whole.cells, self.summary.size
        if self.cells.cluster is not None:
            cells = self.cells.segment
            parts = np.bincount(self.units, parts, len(cells))
        if cells is None:
            return scarcity.UnitSums(*np.reshape(_POWERS({"x": parts}, len(parts)), (4, 1)))
        return scarcity.UnitSums(*_POWERS.by_group({"x": parts}, cells, size))

    def _of_median(self, summary: Tally, level: float) -> tuple[Any, Any]:
        """Order statistics, as many ranks from the middle as a sign test allows (Woodruff, 1952).

        The ends are averaged over the outputs, as if their errors moved together.
        """
        ends = []
        for tally in summary.columns or [summary]:
            rows, freedom = summary.effective(), np.inf
            if self.cells.cluster is not None:
                size, freedom, _ = self._error(Influence(_sides(tally), True))
                rows = np.minimum(rows, 0.25 / size**2)
            rank = np.floor((rows + 1 - intervals.critical(level, freedom) * np.sqrt(rows)) / 2)
            tail = np.where(rank >= 1, (rank - 0.5) / rows, 0.5)
            ends.append(np.where(rank >= 1, [tally.quantile(x) for x in (tail, 1 - tail)], np.nan))
        return tuple(np.mean(ends, axis=0))

    def _bootstraps(
        self, models: list[Summarised], values: Array
    ) -> Iterator[tuple[int, Replicates]]:
        """For each segment that has a finite value, and a valid bootstrap."""
        wanted, cluster = np.flatnonzero(np.isfinite(values)), self.cells.cluster
        parts = rows_by_cell(self.summary) if len(wanted) else []
        for k in wanted.tolist():
            resampled = [model._resampled(parts[k]) for model in models]
            clusters = None if cluster is None else cluster[self.units[parts[k]]]
            found = bootstrap(resampled, values[k], clusters, self.time_ordered)
            if isinstance(found, str):
                self.withheld.append((np.arange(len(values)) == k, found))
            else:
                yield k, found

    def _resampled(self, rows: Array) -> Resampled:
        recipe, sample = self.recipe, self.summary.whole.take(rows)

        def score(arrays: Any, weights: Array | None) -> float:
            summary = recipe.kind.of(Sample(arrays, weights))
            return float(recipe.finish(summary, *recipe.options).values.mean())

        return Resampled(sample.arrays, sample.weights, score)


def _sides(tally: Tally) -> Array:
    """Each row's influence on the share of the weight that lies above the median."""
    above, total = tally.whole.arrays[0] > tally.each(tally.quantile(0.5)), tally.sum(tally.weights)
    return np.asarray(above - tally.each(tally.sum(above * tally.weights) / total)) / tally.each(
        total
    )


def _median_slopes(tally: Tally) -> Array:
    rows, (values, spans, _) = tally.effective(), tally.ordered
    reach = np.minimum(rows ** (-1 / 3), 0.4)  # Hall and Sheather's (1988) bandwidth
    low, high = tally.quantile(0.5 - reach), tally.quantile(0.5 + reach)
    is_new = changes(values)
    is_new[spans.starts[spans.lengths > 0]] = True
    near = spans.sum(is_new & (spans.each(low) <= values) & (values <= spans.each(high)))
    # Among errors that take few values, the median moves in steps as large as its own error.
    sparsity = np.where(near < 2 * reach * np.sqrt(rows) * 5, np.nan, (high - low) / (2 * reach))
    return np.asarray(_sides(tally) * tally.each(sparsity))
