"""Count the pairs of rows whose predictions are in the order of their times, in n log n."""

from __future__ import annotations

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.summaries.linear import Linear, stacked
from lossmith.summaries.outcomes import FromInfluence, Influence, Outcome
from lossmith.summaries.rows import Rows, columns_of

_NO_PAIRS = "no event is known to come before another row's time"


def share_in_order(rows: Rows) -> Outcome:
    """Of rows that hold a time, a prediction, and whether the time is censored."""
    times, predictions, _ = rows.whole.arrays
    each = [Pairs(rows, *x) for x in zip(columns_of(times), columns_of(predictions), strict=True)]

    def outcome(pairs: Pairs) -> Outcome:
        alone = FromInfluence(rows, pairs.influence)
        basis = alone if times.ndim == 1 else Linear(rows, lambda: alone.influence().slopes, (0, 1))
        return Outcome(pairs.share, [(np.isnan(pairs.share), _NO_PAIRS)], basis)

    return stacked(rows, list(map(outcome, each)))


class Pairs:
    """An event pairs with each later row, and with each row that was censored at its time.

    A pair weighs the product of its rows' weights.
    """

    def __init__(self, rows: Rows, times: Array, predictions: Array) -> None:
        self.rows, self.is_event = rows, rows.whole.arrays[2] == 0
        cells, steps = rows.whole.all_cells().astype(np.int64), _ranks(times) * 2 + ~self.is_event
        span = steps.max(initial=0) + 1
        self.order = np.argsort(cells * span + steps)
        self.keys, cells = (cells * span + steps)[self.order], cells[self.order]
        edges = cells.searchsorted(np.arange(rows.size + 1))
        self.starts, self.stops = edges[cells], edges[cells + 1]
        self.ranks, self.weights = _ranks(predictions)[self.order], rows.weights[self.order]

        events = np.flatnonzero(self.is_event[self.order])
        later = self.keys.searchsorted(self.keys[events], "right"), self.stops[events]
        below, paired = _weight_below(self.ranks, self.weights, *later, self.ranks[events])
        self.right, self.paired = np.zeros((2, len(times)))  # of each row, as the earlier one
        self.right[self.order[events]], self.paired[self.order[events]] = paired - below, paired
        self.total = rows.sum(rows.weights * self.paired)
        self.share = (rows.sum(rows.weights * self.right) / self.total).clip(0, 1)

    def influence(self) -> Influence:
        earlier, of_events = self.keys.searchsorted(self.keys), self.is_event[self.order]
        right, paired, rows = self.right.copy(), self.paired.copy(), self.rows
        found = _weight_below(
            self.ranks, self.weights * of_events, self.starts, earlier, self.ranks
        )
        right[self.order] += found[0]
        paired[self.order] += found[1]
        slopes = (right - rows.each(self.share) * paired) / rows.each(self.total)
        return Influence(slopes, self.is_event)


def _ranks(x: Array) -> Array:
    return np.unique(x, return_inverse=True)[1]


def _weight_below(
    ranks: Array, weights: Array, starts: Array, stops: Array, limits: Array
) -> tuple[Array, Array]:
    """In each range of rows: the weight of ranks below a limit, ties counting half, and of all.

    Each round moves the rows with a 0 in one bit of their rank to the front, in order, and each
    range follows those that share that bit with its limit. This is a wavelet matrix.
    """
    sums, lows = np.zeros(len(ranks) + 1), np.zeros(len(ranks) + 1, np.intp)

    def between(x: Array) -> Array:
        np.cumsum(x, out=sums[1:])
        return sums.take(stops) - sums.take(starts)

    whole, below = between(weights), np.zeros(len(limits))
    for bit in reversed(range(int(ranks.max(initial=0)).bit_length())):
        is_low, is_past = ranks & (1 << bit) == 0, limits >> bit & 1
        below += is_past * between(weights * is_low)
        np.cumsum(is_low.astype(np.intp), out=lows[1:])
        before = lows.take(starts), lows.take(stops)
        starts, stops = (
            n + is_past * (lows[-1] + x - 2 * n)
            for x, n in zip((starts, stops), before, strict=True)
        )
        order = (~is_low).argsort(kind="stable")
        ranks, weights = ranks.take(order), weights.take(order)
    return below + between(weights) / 2, whole
