"""Values with their weights: the exact state behind quantiles."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from lossmith.engine.backends.lookups import mapped
from lossmith.inputs.columns import Array
from lossmith.summaries.rows import Rows, Sample, columns_of
from lossmith.summaries.sorting import MANY_ROWS, by_cell, in_order, without_ties
from lossmith.summaries.spans import Spans, in_blocks

_LEAST_SAMPLE = 4096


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
            found, spans = self._by_cell()
            return spans.sort(found), spans, None
        order, spans, _ = in_order(values, cells, self.size)
        # A long running sum drifts, but not that of whole numbers.
        weights = mapped(self.weights, order) * 2.0**50
        whole = np.rint(weights)
        return mapped(values, order), spans, spans.running(whole) + spans.running(weights - whole)

    def _by_cell(self) -> tuple[Array, Spans]:
        """The values by cell, for the caller to reorder. Any that were left partly sorted serve."""
        (values,), _, cells, _ = self.whole
        spare: tuple[Array, Spans] | None = vars(self).pop("_spare", None)
        return spare or by_cell(values.copy() if cells is None else values, cells, self.size)

    def quantile(self, level: Any) -> Array:
        """What minimises the pinball loss in each cell: the midpoint, where a whole interval does.

        Each cell may have its own level. For several columns there is a row of results for each.
        """
        if self.columns:
            return np.array([column.quantile(level) for column in self.columns])
        if self.whole.length < MANY_ROWS or "ordered" in vars(self):
            return self._of(level, *self.ordered)
        if self.size == 1:
            found = self._near(level)
            if np.isfinite(found).all():
                return found
        elif self.whole.weights is None and not np.ndim(level):
            values, spans = self._by_cell()
            found = self._of(level, spans.select(values, level), spans, None)
            self._spare = values, spans
            return found
        return self._of(level, *self.ordered)

    def _of(self, level: Any, values: Array, spans: Spans, running: Array | None) -> Array:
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

    def _near(self, level: Any) -> Array:
        """From the rows near a sample's quantile. It is not finite if the sample misled."""
        (values,), weights, *_ = whole = self.whole
        size = max(_LEAST_SAMPLE, len(values) // 128)
        sample = Tally.of(whole.take(slice(None, None, len(values) // size)))
        margin = 2.5 / size**0.5  # five standard errors of the sample's median
        low, high = (sample._of(level + x, *sample.ordered) for x in (-margin, margin))

        def sift(some: slice) -> tuple[Array, Any, Any]:
            masks = values[some] < low, values[some] > high
            under, over = (
                np.count_nonzero(m) if weights is None else (weights[some] * m).sum() for m in masks
            )
            return np.flatnonzero(masks[0] == masks[1]) + some.start, under, over

        rows, under, over = zip(*in_blocks(sift, len(values)), strict=True)
        near = whole.take(np.concatenate(rows))
        ends = np.r_[-np.inf, near.arrays[0], np.inf]
        if weights is None:  # the two ends stand in for all the rows beyond them
            ends.sort()
            running = np.arange(len(ends)) + sum(under)
            running[-1] = len(values)
            return self._of(level, ends, Spans(np.array([0, len(ends)])), running)
        lumped = Tally.of(Sample([ends], np.r_[np.sum(under), near.all_weights(), np.sum(over)]))
        return self._of(level, *lumped.ordered)
