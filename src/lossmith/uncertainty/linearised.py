"""Intervals and tests by the delta method, for summaries whose values are not shares."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from lossmith.engine.graph import Node
from lossmith.inputs.columns import Array
from lossmith.scoring.state import State
from lossmith.summaries.linear import Estimate, Linear
from lossmith.summaries.outcomes import Influence, Outcome
from lossmith.summaries.sorting import by_cell
from lossmith.uncertainty import intervals
from lossmith.uncertainty.bootstrap import digests_of
from lossmith.uncertainty.intervals import Error
from lossmith.uncertainty.summarised import Summarised

# Each of two halves is scored by a fit to the other, so their errors may move together. A
# difference needs no such allowance, since the other model's bias is counted against it.
_CROSSED = np.sqrt(2)


def summarised(
    state: State, segments: State, node: Node, outcome: Outcome, values: Array
) -> Summarised:
    kind = Linearised if isinstance(outcome.basis, Linear) else Summarised
    return kind(state, segments, node, outcome, values)


class Linearised(Summarised):
    """A value that was fitted to its own rows errs high, and its held-out twin errs low. Each then
    gives the end of the interval that it errs towards.
    """

    def __init__(
        self, state: State, segments: State, node: Node, outcome: Outcome, values: Array
    ) -> None:
        super().__init__(state, segments, node, outcome, values)
        assert isinstance(outcome.basis, Linear)
        self.linear, reason = outcome.basis, outcome.basis.withheld
        if (
            outcome.values.ndim > 1
            and (np.abs(outcome.values.mean(axis=0) / values - 1) > 1e-9).any()
        ):
            reason = "its outputs have unequal weights"
        if reason:
            self.withheld.append((np.ones(len(values), bool), reason))
        self._has_none = bool(reason) or self.summary.is_empty

    @cached_property
    def influence(self) -> Influence | None:
        return (
            None if self._has_none or self.linear.held_out else Influence(self._high.slopes, True)
        )

    @cached_property
    def _high(self) -> Estimate:
        return Estimate(self.values, self.linear.slopes())

    @cached_property
    def _low(self) -> Estimate:
        return self.linear.held_out(self._half()) if self.linear.held_out else self._high

    def interval(self, level: float) -> tuple[Any, Any]:
        if self._has_none:
            return np.nan * self.values, np.nan * self.values
        below, above = self._arms(self._high.slopes, level)
        if self.linear.held_out:
            low = self._low.values - _CROSSED * self._arms(self._low.slopes, level)[0]
            return np.where(low == low, low, -np.inf), self.values + above
        return self._within_limits(-below), self._within_limits(above)

    def difference(self, baseline: Summarised, level: float) -> Array:
        assert isinstance(baseline, Linearised)
        if self._has_none or baseline._has_none:
            return np.full((3, len(self.values)), np.nan)

        def between(mine: Estimate, theirs: Estimate) -> Array:
            error = self._skewed(mine.slopes - theirs.slopes)
            if (a := self.linear.own_slopes) and (b := baseline.linear.own_slopes):
                # A large row is in the divisor too, where it would hide its luck.
                own = self._skewed(a() - b())
                error = own._replace(size=np.maximum(own.size, error.size))
            return np.array(intervals.paired(mine.values - theirs.values, error, level))

        if not self.linear.held_out:
            return between(self._high, baseline._high)
        low, _, of_low = between(self._low, baseline._high)
        _, high, of_high = between(self._high, baseline._low)
        change = self.values - baseline.values
        is_above, is_below = self._low.values > baseline.values, self.values < baseline._low.values
        p = np.select([is_above & (change > 0), is_below & (change < 0)], [of_low, of_high], 1)
        return np.array([np.minimum(low, change), np.maximum(high, change), p + 0 * (low + high)])

    def _arms(self, slopes: Array, level: float) -> list[Any]:
        error = self._skewed(slopes)
        tail = np.clip(error.unit_skew - 2, 0, 1) * error.tail()
        tails = [np.where(side * error.skew > 0, tail, 0) for side in (-1, 1)]
        return intervals.arms(error, level, intervals.critical(level, error.freedom), tails, False)

    def _skewed(self, slopes: Array) -> Error:
        """With no more freedom than the few largest parts leave (Satterthwaite)."""
        size, freedom, _ = self._error(Influence(slopes, True))
        parts = self.summary.weights * slopes / self.summary.each(size)
        add: Any = self.summary.sum
        if self.time_ordered:
            return Error(size, freedom)
        if self.cells.cluster is not None:
            parts = np.bincount(self.units, parts, len(self.cells.segment))

            def add(x: Array) -> Array:
                return np.bincount(self.cells.segment, x, len(size))

        squares = parts * parts
        spread, cubes, fourths = add(squares), add(squares * parts), add(squares * squares)
        freedom = np.minimum(freedom, np.nan_to_num(2 * spread**2 / fourths, nan=np.inf))
        return Error(size, freedom, np.nan_to_num(cubes / spread**1.5))

    def _within_limits(self, arm: Array) -> Array:
        """An end, taken on the scale of the log odds, or of the log distance from one limit. The
        arm towards a limit stays as it is, since the skew has been allowed for.
        """
        (low, high), value = self.linear.limits, self.values
        under, over = 1 / (value - low), 1 / (high - value)
        growth = np.expm1(arm * (under + over))
        curved = growth / (under + over * (1 + growth))
        is_inside = (under + over > 0) & (under >= 0) & (over >= 0)
        return value + np.where(is_inside & (np.abs(curved) > np.abs(arm)), curved, arm)

    def _half(self) -> Array:
        """Half of each segment's rows, clusters or span of time, whatever their order."""
        whole, segment = self.summary.whole, self.cells.segment
        if self.cells.cluster is not None:
            counts = np.bincount(segment)
            places = np.arange(len(segment)) - (counts.cumsum() - counts)[segment]
            is_first = places < counts[segment] / 2 if self.time_ordered else places % 2 == 0
            return is_first[self.units]  # type: ignore[no-any-return]
        digests = digests_of(whole.arrays)
        order = digests.argsort() if whole.weights is None else np.lexsort([whole.weights, digests])
        cells = None if whole.cells is None else whole.cells[order]
        order, spans = by_cell(order, cells, self.summary.size)
        draws, half = np.random.default_rng(0).random(len(order)) < 0.5, np.empty(len(order), bool)
        half[order] = draws[np.arange(len(order)) - spans.each(spans.starts)]
        return half
