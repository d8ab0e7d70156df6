"""The confusion counts at every threshold, from ranks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from operator import call
from typing import Any, NamedTuple

import numpy as np

from lossmith.engine.backends.lookups import mapped
from lossmith.engine.threads import run_all
from lossmith.inputs.columns import Array
from lossmith.summaries.ranks import Ranks
from lossmith.summaries.sorting import by_cell, in_order
from lossmith.summaries.spans import ROWS_WORTH_A_THREAD, Spans


class Cuts(NamedTuple):
    """Each cell's thresholds, rising, and some numbers at each. A score above one is flagged."""

    spans: Spans
    thresholds: Array
    columns: Sequence[Array]

    @classmethod
    def of(cls, ranks: Ranks) -> Cuts:
        """The tp, fp, fn and tn at -inf and at each score, in the units of `Ranks.weights`."""
        steps = ranks.steps[0]
        spans, threads = (
            Spans(steps.spans.edges + np.arange(ranks.size + 1)),
            ranks.whole.length // ROWS_WORTH_A_THREAD,
        )
        # With weights, a difference would lose the digits of the few rows at the top.
        ways = [False] if ranks.whole.weights is None else [False, True]
        sums = [partial(_running, steps.spans, x, way) for way in ways for x in steps.weights]
        thresholds, tn, fn, *flagged = run_all(
            call, [partial(_scores, ranks, spans), *sums], threads
        )
        fp, tp = flagged or (spans.each(x[spans.edges[1:] - 1]) - x for x in (tn, fn))
        return cls(spans, thresholds, [tp, fp, fn, tn])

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

        def total(x: Array) -> Any:
            steps = np.diff(x, prepend=0)
            steps[self.spans.starts] = x[self.spans.starts]
            return spans.running(steps[order])[lasts]

        def mean(x: Array) -> Any:
            found = total(np.where(np.isfinite(x), x, 0)) / total(1 * (x == x))
            return (
                np.where(total(1 * np.isinf(x)) > 0, np.inf, found) if np.isinf(x).any() else found
            )

        return Cuts(distinct, self.thresholds[order[firsts]], list(map(mean, self.columns)))


def _scores(ranks: Ranks, padded: Spans) -> Array:
    """Each cell's distinct ones, after -inf."""
    steps, scores = ranks.steps[0], ranks.whole.arrays[1].astype(float, copy=False)
    if steps.order is not None:
        scores = mapped(scores, steps.order)
    else:
        scores, spans = by_cell(scores, ranks.whole.cells, ranks.size)
        if steps.firsts is None:
            return padded.sort(np.insert(scores, spans.starts, -np.inf))
        scores = spans.sort(scores.copy())
    distinct = scores if steps.firsts is None else scores[steps.firsts]
    return np.insert(distinct, steps.spans.starts, -np.inf)


def _running(spans: Spans, x: Array, backwards: bool) -> Array:
    """Cumulative sums that start with 0 in each cell."""
    if len(spans.starts) > 1 or x.dtype.kind != "f":
        at = spans.edges[1:] if backwards else spans.starts
        return np.insert(spans.running(x, backwards=backwards), at, 0)
    sums, step = np.zeros(len(x) + 1), -1 if backwards else 1
    np.cumsum(x[::step], out=sums[::step][1:])
    return sums
