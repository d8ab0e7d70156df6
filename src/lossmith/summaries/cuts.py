"""The confusion counts at every threshold, from ranks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lossmith.engine.backends.lookups import mapped
from lossmith.inputs.columns import Array
from lossmith.summaries.ranks import Ranks
from lossmith.summaries.sorting import by_cell, in_order
from lossmith.summaries.spans import Spans


class Cuts(NamedTuple):
    """Each cell's thresholds, rising, and some numbers at each. A score above one is flagged."""

    spans: Spans
    thresholds: Array
    columns: Sequence[Array]

    @classmethod
    def of(cls, ranks: Ranks) -> Cuts:
        """The tp, fp, fn and tn at -inf and at each score, in the units of `Ranks.weights`."""
        steps, scores = ranks.steps[0], ranks.whole.arrays[1]
        starts, ends, running = steps.spans.starts, steps.spans.edges[1:], steps.spans.running
        spans = Spans(steps.spans.edges + np.arange(ranks.size + 1))
        tn, fn = (_padded(running(x), starts) for x in steps.weights)
        if ranks.whole.weights is None:
            fp, tp = (spans.each(x[spans.edges[1:] - 1]) - x for x in (tn, fn))
        else:  # where a difference would lose the digits of the few rows at the top
            fp, tp = (_padded(running(x, backwards=True), ends) for x in steps.weights)
        if steps.order is None:
            scores, rows = by_cell(scores.astype(float, copy=False), ranks.whole.cells, ranks.size)
            if steps.firsts is None:
                return cls(spans, spans.sort(_padded(scores, starts, -np.inf)), [tp, fp, fn, tn])
            scores = rows.sort(scores.copy())
        else:
            scores = mapped(scores, steps.order).astype(float, copy=False)
        distinct = scores if steps.firsts is None else scores[steps.firsts]
        return cls(spans, _padded(distinct, starts, -np.inf), [tp, fp, fn, tn])

    def at(self, grid: Array) -> Cuts:
        """The same rising thresholds in every cell."""
        size, width = len(self.spans.starts), len(grid) + 1
        places = self.spans.each(np.arange(size) * width) + grid.searchsorted(self.thresholds)
        passed = np.bincount(places, minlength=size * width).reshape(size, width).cumsum(axis=1)
        rows = (self.spans.starts[:, None] + passed[:, :-1] - 1).ravel()
        spans = Spans(np.arange(size + 1) * len(grid))
        return Cuts(spans, np.tile(grid, size), [x[rows] for x in self.columns])

    def averaged(self, segments: Array, size: int) -> Cuts:
        """The mean over each segment's cells that have a value, at the thresholds of them all."""
        order, spans, is_new = in_order(self.thresholds, segments.repeat(self.spans.lengths), size)
        firsts, distinct = spans.firsts(is_new)
        lasts = np.append(firsts[1:], len(order)) - 1

        def total(x: Array) -> Array:
            steps = np.diff(x, prepend=0)
            steps[self.spans.starts] = x[self.spans.starts]
            return spans.running(steps[order])[lasts]

        def mean(x: Array) -> Array:
            found = total(np.where(np.isfinite(x), x, 0)) / total(1 * (x == x))
            return (
                np.where(total(1 * np.isinf(x)) > 0, np.inf, found) if np.isinf(x).any() else found
            )

        return Cuts(distinct, self.thresholds[order[firsts]], list(map(mean, self.columns)))


def _padded(x: Array, at: Array, fill: float = 0) -> Array:
    """With one more value in each cell, at its start or at its end."""
    if len(at) > 1:
        return np.insert(x, at, fill)
    more = np.array([fill], x.dtype)
    return np.concatenate([x, more] if at[0] else [more, x])
