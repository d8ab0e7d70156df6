"""The best constant and the best rising function, for a mean, an expectile or a quantile.

They are the same for every loss that estimates that summary, so no loss appears here.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lossmith.engine.backends.lookups import mapped
from lossmith.inputs.columns import Array
from lossmith.summaries.ordered import Order
from lossmith.summaries.rows import Rows
from lossmith.summaries.sorting import changes
from lossmith.summaries.spans import Spans, in_blocks
from lossmith.summaries.tally import Tally

_CELLS_AT_ONCE = 256  # each costs the others' values a little of their precision
_MOST_ROUNDS = 200
_LIGHTEST = 1e-290  # beside a total of about 1, so that no weight has underflowed to 0
_SLACK = 1e-10  # so that rounding does not choose among quantiles that are equally good


class Functional(NamedTuple):
    """A summary of the truth. The mean is the expectile at 1/2."""

    level: float = 0.5
    is_quantile: bool = False

    def __str__(self) -> str:
        if self.level == 0.5:
            return "median" if self.is_quantile else "mean"
        return f"{self.level:.9g} {'quantile' if self.is_quantile else 'expectile'}"

    def constant(self, rows: Rows, y: Array) -> Array:
        """In each cell."""
        if self.is_quantile:
            return Tally.of(rows.whole._replace(arrays=[y]), rows.size).quantile(self.level)

        # Means are taken about one of the cell's values, so that a constant truth gives just that.
        near, cells = np.zeros(rows.size), rows.whole.cells
        if cells is None:
            near += y[:1].sum()
        else:
            near[cells] = y

        def mean(weights: Array | None) -> Array:
            gaps = y - rows.each(near)
            if weights is None:
                return near + rows.sum(gaps) / rows.effective()
            return near + rows.sum(gaps * weights) / rows.sum(weights)

        weights = None if rows.whole.weights is None else rows.weights
        return self._reweighted(mean, rows.each, y, weights)

    def rising(self, order: Order, y: Array) -> Array:
        """At each step of an order: the isotonic regression of the truth. Of several equally good
        fits of a quantile, it is the lowest.
        """
        rows, y = order.rows, mapped(y, order.order)
        weights = (
            None if rows.whole.weights is None else mapped(rows.weights, order.order) + _LIGHTEST
        )
        if self.is_quantile:
            return self._rising_quantile(order, y, weights)

        def means(weights: Array | None) -> Array:
            if weights is None:
                return _rising_means(order.add(y), order.lengths, order.spans)
            return _rising_means(order.add(y * weights), order.add(weights), order.spans)

        return self._reweighted(means, order.spread, y, weights)

    def _reweighted(
        self,
        means: Callable[[Array | None], Array],
        of_rows: Callable[[Array], Array],
        y: Array,
        weights: Array | None,
    ) -> Array:
        """An expectile is the mean under weights that depend on its side of each row. Taking the
        two in turn is Newton's method, which ends after a few rounds.
        """
        found, was_above = means(weights), None
        for _ in range(_MOST_ROUNDS * (self.level != 0.5)):
            fitted = of_rows(found)
            is_above = y - fitted > 1e-14 * np.abs(fitted)
            if was_above is not None and np.array_equal(is_above, was_above):
                break
            leans, was_above = np.where(is_above, self.level, 1 - self.level), is_above
            found = means(leans if weights is None else leans * weights)
        return found

    def _rising_quantile(self, order: Order, y: Array, weights: Array | None) -> Array:
        """The fit is above a value where the rising share of rows above it passes 1 - level. So
        each round finds one more bit of the fit's rank, within the runs that agree so far.
        """
        values, ranks = np.unique(y, return_inverse=True)
        totals = order.lengths if weights is None else order.add(weights)
        fitted, spans = np.zeros(len(totals), np.intp), order.spans
        for bit in reversed(range((len(values) - 1).bit_length())):
            is_above = ranks >= order.spread(fitted) + (1 << bit)
            above = order.add(is_above * (1.0 if weights is None else weights))
            shares = _rising_means(above, totals, spans)
            fitted += (shares > (1 - self.level) * (1 + _SLACK)) << bit
            spans = Spans(np.append(order.spans.firsts(changes(fitted))[0], len(fitted)))
        return values[fitted]


def _rising_means(sums: Array, weights: Array, spans: Spans) -> Array:
    """In each span, pool neighbours until their means rise."""
    if not len(sums):
        return sums
    starts = spans.starts[spans.lengths > 0]
    if len(starts) > 1:
        firsts = _pools_in_spans(sums / weights, weights, starts)
    else:  # Neighbours may pool in any order, so first within slices that stay in the cache.
        each = in_blocks(
            lambda at: _pools(sums[at] / weights[at], weights[at]) + at.start, len(sums)
        )
        firsts = np.concatenate(each)
        if len(each) > 1:
            total = np.add.reduceat(weights, firsts)
            firsts = firsts[_pools(np.add.reduceat(sums, firsts) / total, total)]
    pooled = np.add.reduceat(sums, firsts) / np.add.reduceat(weights, firsts)
    return pooled.repeat(np.append(firsts[1:], len(sums)) - firsts)


def _pools(means: Array, weights: Array) -> Array:
    """Where each pool starts."""
    from scipy.optimize import isotonic_regression

    return isotonic_regression(means, weights=weights).blocks[:-1]  # type: ignore[no-any-return]


def _pools_in_spans(means: Array, weights: Array, starts: Array) -> Array:
    """Each span is lifted clear of the one before, so that the two never pool."""
    lengths = np.diff(starts, append=len(means))
    low, high = (extreme.reduceat(means, starts) for extreme in (np.minimum, np.maximum))
    means -= low.repeat(lengths)
    means /= np.where(high > low, high - low, 1).repeat(lengths)
    means += (np.arange(len(starts)) % _CELLS_AT_ONCE * 2.0).repeat(lengths)
    edges = pairwise([*starts[::_CELLS_AT_ONCE].tolist(), len(means)])
    return np.concatenate([_pools(means[a:b], weights[a:b]) + a for a, b in edges])
