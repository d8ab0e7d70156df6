"""The mean errors within bins, and their size."""

from __future__ import annotations

import numpy as np

from lossmith.errors import InputError
from lossmith.inputs.columns import Array
from lossmith.summaries.linear import Estimate, Linear, mean_of
from lossmith.summaries.outcomes import Outcome
from lossmith.summaries.rows import Rows
from lossmith.summaries.spans import Spans

_NO_INTERVAL = "the largest of several gaps is decided by the bin with the fewest rows"


class _Bins:
    """Those of all the cells. If most would be empty, only those that have rows."""

    def __init__(self, rows: Rows, count: int) -> None:
        (self.errors, bins), cells = rows.whole.arrays, rows.whole.cells
        self.rows, self.places = rows, bins.astype(np.intp)
        if cells is not None:
            self.places += cells.astype(np.intp) * count
        edges = np.arange(rows.size + 1) * count
        if edges[-1] > 4 * len(bins) + count:
            used, self.places = np.unique(self.places, return_inverse=True)
            edges = used.searchsorted(edges)
        self.spans = Spans(edges)
        self.weights = None if rows.whole.weights is None else rows.weights
        sizes = self._sum(self.weights)
        self.shares = sizes / self.spans.each(self.spans.sum(sizes))

    def _sum(self, x: Array | None) -> Array:
        return np.bincount(self.places, x, self.spans.edges[-1])

    def gaps(self, weights: Array | None) -> Array:
        sizes = self._sum(weights)
        sums = self._sum(self.errors if weights is None else self.errors * weights)
        return np.where(sizes > 0, sums / sizes, 0)

    def size(self, gaps: Array, norm: str) -> Array:
        if norm == "max":
            return np.take(self.spans.sort(np.abs(gaps)), self.spans.edges[1:] - 1)
        power = 1 if norm == "l1" else 2
        return self.spans.sum(self.shares * np.abs(gaps) ** power) ** (1 / power)

    def along(self, gaps: Array, norm: str) -> Array:
        """Each row's error in the direction of some gaps. Their own give the largest mean."""
        unit = np.abs(gaps) if norm == "l1" else self.spans.each(self.size(gaps, norm))
        return np.where(unit > 0, gaps / unit, 0)[self.places] * self.errors


def gap_in_bins(rows: Rows, count: int, norm: str) -> Outcome:
    """Of rows that hold an error and its bin."""
    if rows.is_empty:
        return Outcome(np.full(rows.size, np.nan))
    if rows.whole.arrays[0].ndim > 1:
        raise InputError(
            "calibration_error takes one tag at a time. Give one column, or flatten the truth and "
            "the predictions to pool all the tags."
        )
    bins = _Bins(rows, count)
    gaps = bins.gaps(bins.weights)

    def held_out(half: Array) -> Estimate:
        first, second = (bins.along(bins.gaps(rows.weights * x), norm) for x in (~half, half))
        return mean_of(rows, np.where(half, first, second))

    basis = Linear(
        rows,
        lambda: mean_of(rows, bins.along(gaps, norm)).slopes,
        held_out=held_out,
        withheld=_NO_INTERVAL * (norm == "max"),
    )
    return Outcome(bins.size(gaps, norm), (), basis)
