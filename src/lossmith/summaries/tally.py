"""Values with their weights: the exact state behind quantiles."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.summaries.rows import Rows, Sample, columns_of
from lossmith.summaries.sorting import MANY_ROWS, Spans, by_cell, in_order, without_ties

_SAMPLE, _MARGIN = 4096, 0.04  # the margin is five standard errors of a sample's median


class Tally(Rows):
    """Of one array, which is sorted when that is first needed."""

    def _shrunk(self, sample: Sample) -> Sample:
        return without_ties(sample, self.size)

    @cached_property
    def columns(self) -> list[Tally]:
        whole = self.whole
        if whole.arrays[0].ndim == 1:
            return []
        return [Tally.of(whole._replace(arrays=[x]), self.size) for x in columns_of(*whole.arrays)]

    @cached_property
    def ordered(self) -> tuple[Array, Spans, Array | None]:
        """The values by cell and size, and the running sum of any weights."""
        (values,), weights, cells, _ = self.whole
        if weights is None:
            found, spans = by_cell(values, cells, self.size)
            return spans.sort(found.copy() if cells is None else found), spans, None
        order, spans, _ = in_order(values, cells, self.size)
        # A long running sum drifts, but not that of whole numbers.
        weights = self.weights[order] * 2.0**50
        whole = np.rint(weights)
        return values[order], spans, spans.running(whole) + spans.running(weights - whole)

    def quantile(self, level: Any) -> Array:
        """What minimises the pinball loss in each cell: the midpoint, where a whole interval does.

        Each cell may have its own level. For several columns there is a row of results for each.
        """
        if self.columns:
            return np.array([column.quantile(level) for column in self.columns])
        if self.size == 1 and self.whole.length >= MANY_ROWS and "ordered" not in vars(self):
            found = self._near(level)._of_ordered(level)
            if np.isfinite(found).all():
                return found
        return self._of_ordered(level)

    def _of_ordered(self, level: Any) -> Array:
        values, spans, running = self.ordered
        if not len(values):
            return np.full(self.size, np.nan)
        last = spans.edges[1:] - 1
        wanted = level * (spans.lengths if running is None else running[last])

        def reaching(weight: Array) -> Any:
            before = (
                np.ceil(weight) - 1 if running is None else spans.sum(running < spans.each(weight))
            )
            return values[np.minimum(spans.starts + np.fmax(before, 0).astype(np.intp), last)]

        # The slack keeps weights of 0.1 and of 1 in agreement about an exact tie.
        low, high = reaching(wanted * (1 - 1e-14)), reaching(wanted * (1 + 1e-14))
        return np.where(spans.lengths > 0, np.where(low == high, low, low / 2 + high / 2), np.nan)

    def _near(self, level: Any) -> Tally:
        """The rows near a sample's quantile, with the rest lumped at the two infinities."""
        (values,), weights, *_ = whole = self.whole
        sample = Tally.of(whole.take(slice(None, None, len(values) // _SAMPLE)))
        under = values < sample._of_ordered(level - _MARGIN)
        over = values > sample._of_ordered(level + _MARGIN)
        near = whole.take(np.flatnonzero(under == over))
        lumps = [
            np.count_nonzero(m) if weights is None else (weights * m).sum() for m in (under, over)
        ]
        ends = np.r_[-np.inf, near.arrays[0], np.inf]
        return Tally.of(Sample([ends], np.r_[lumps[0], near.all_weights(), lumps[1]]))
