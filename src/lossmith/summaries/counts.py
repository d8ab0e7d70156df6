"""Any formula of the confusion counts, with the derivatives that its interval needs.

A formula is plain arithmetic. It is differentiated by a complex step, which loses no digits.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lossmith.engine.backends.lookups import mapped
from lossmith.inputs.columns import Array
from lossmith.summaries.confusion import Confusion, is_dense
from lossmith.summaries.outcomes import Influence, Terms, spread_of
from lossmith.summaries.rows import Rows, kish

OfCounts = Callable[..., Any]  # of tp, fp, fn and tn, each an array

_STEP, _NUDGE = 1e-60, 1e-2  # for first derivatives, and for second ones
_TRACE = 1e-12  # of a cell's weight, added to see which way a count of 0 would move a value
_ROUNDING = 1e-14


class Counts:
    """The tp, fp, fn and tn of each slot. A slot is one class or tag in one cell."""

    rows: Rows
    cells: Array
    classes: Array

    @cached_property
    def weights(self) -> Array:
        return self.tabled(self.rows.weights)

    @cached_property
    def squares(self) -> Array:
        rows = self.rows
        return self.weights if rows.whole.weights is None else self.tabled(rows.squares)

    def tabled(self, x: Array) -> Array:
        """A power of each row's weight, summed into the four counts of each slot."""
        raise NotImplementedError

    def of_rows(self, table: Array) -> Array:
        """The transpose of `tabled`: for each row, the sum over the counts that it is part of."""
        raise NotImplementedError

    def members(self) -> tuple[Array, Array]:
        """Pairs of a slot and a row that truly belongs to its class."""
        raise NotImplementedError

    def sum(self, x: Array) -> Array:
        """In each cell, of a number for each slot."""
        return np.bincount(self.cells, x, self.rows.size)


class ClassCounts(Counts):
    """Each class against the rest.

    Of many cells and classes, only those that occur together have a slot, unless `every` does.
    """

    def __init__(self, confusion: Confusion, *, every: bool = False) -> None:
        self.rows, whole, classes = confusion, confusion.whole, len(confusion.labels)
        cells, (truth, picked), self._places = whole.cells, whole.arrays, None
        if whole.length > (pairs := confusion.size * classes**2):  # then work on those instead
            cells, truth, picked = np.unravel_index(np.arange(pairs), confusion.shape)
            self._places = confusion.codes(whole)
        # The slots of each one's true class and of its predicted one.
        self._truth, self._picked = (
            x if cells is None else cells * np.int64(classes) + x for x in (truth, picked)
        )
        if every or is_dense((confusion.size, classes), whole.length):
            slots = np.arange(confusion.size * classes)
        else:
            slots, places = np.unique(np.append(self._truth, self._picked), return_inverse=True)
            self._truth, self._picked = places.reshape(2, -1)
        self.cells, self.classes = np.divmod(slots, classes)
        self._is_hit = self._truth == self._picked

    def tabled(self, x: Array) -> Array:
        if self._places is not None:
            own = None if self.rows.whole.weights is None else x
            x = np.bincount(self._places, own, len(self._truth)).astype(float)
        slots, hits = len(self.cells), x * self._is_hit
        tp = np.bincount(self._truth, hits, slots)
        fp, fn = (np.bincount(side, x - hits, slots) for side in (self._picked, self._truth))
        # The other classes' hits and misses, so that tn is exactly 0 where it has no rows.
        misses = self.sum(fn)[self.cells]
        others = misses - (fp + fn)
        tn = self.sum(tp)[self.cells] - tp + others * (others > _ROUNDING * misses)
        return np.array([tp, fp, fn, tn])

    def of_rows(self, table: Array) -> Array:
        tp, fp, fn = table[:3] - table[3]
        own = np.where(self._is_hit, tp[self._truth], fn[self._truth] + fp[self._picked])
        return self._spread_out(own + self.sum(table[3])[self.cells[self._truth]])

    def members(self) -> tuple[Array, Array]:
        return self._spread_out(self._truth), np.arange(self.rows.whole.length)

    def _spread_out(self, x: Array) -> Array:
        return x if self._places is None else mapped(x, self._places)


@dataclass(frozen=True)
class Counted:
    """A value in each cell: ``finish(*sums over its chosen classes of addends(tp, fp, fn, tn))``.

    That form holds each way to average a formula, and such measures as Matthews' and Cohen's.
    """

    counts: Counts
    chosen: Array  # a mask of the slots
    addends: OfCounts
    finish: Callable[..., Any]
    of_class: OfCounts | None = None  # if the value is one class's, or a mean of the classes'
    weights: Array | None = None  # of the slots, in such a mean
    is_share: bool = True  # whether it is one part of some rows, as a precision is

    @property
    def is_single(self) -> bool:
        """Whether one class is chosen in each cell."""
        return self.of_class is not None and self.weights is None

    def at(self, table: Array) -> Array:
        return np.asarray(self.finish(*self._sums(table)))

    def _sums(self, table: Array) -> list[Array]:
        return [self.counts.sum(np.where(self.chosen, x, 0)) for x in self.addends(*table)]

    def slopes_at(self, table: Array) -> Array:
        """By each count of each slot."""
        outer = slopes_of(self.finish, self._sums(table))[:, self.counts.cells]

        def linear(*counts: Array) -> Any:
            return sum(slope * x for slope, x in zip(outer, self.addends(*counts), strict=True))

        return np.where(self.chosen, slopes_of(linear, list(table)), 0)

    @cached_property
    def leanings(self) -> Array:
        """1 for the counts that raise their class's value, -1 for those that lower it, or 0."""
        assert self.of_class
        slopes = slopes_of(self.of_class, list(traced(self.counts.weights)))
        return np.where(self.chosen, np.sign(slopes), 0)

    def influence(self) -> Influence:
        return self._influence

    @cached_property
    def _influence(self) -> Influence:
        counts = self.counts
        rests_on: Any = True
        if self.weights is None:
            slopes = self.leanings if self.of_class else self.slopes_at(traced(counts.weights))
            rests_on = counts.of_rows(np.abs(slopes)) > 0 if self.is_share else True
        return Influence(counts.of_rows(self.slopes_at(counts.weights)), rests_on)

    def spread(self) -> tuple[Array, Array]:
        variance, rows = spread_of(self.counts.rows, self.influence())
        if self.of_class or self.is_share:
            return variance, rows
        # Agreement rests on the rows beside a dominant class's hits, which may show no spread.
        (tp, _, fn, _), total = self.counts.weights, self.counts.sum
        beside = rows * (1 - np.nan_to_num(total(tp * tp) / total(tp)) / total(tp + fn))
        return variance + 2 / np.maximum(beside, 1) ** 2, beside

    def terms(self) -> Terms | None:
        counts, chosen, formula = self.counts, self.chosen, self.of_class
        if not formula:
            return None
        table, matter = counts.weights[:, chosen], self.leanings[:, chosen] != 0
        squares, cells = counts.squares[:, chosen] * matter, counts.cells[chosen]
        rows = kish((table * matter).sum(axis=0), squares.sum(axis=0))
        variances = np.nansum(slopes_of(formula, list(table)) ** 2 * squares, axis=0)
        shares, biases = np.ones(len(cells)), np.zeros(len(cells))
        if self.weights is not None:
            outer = slopes_of(self.finish, self._sums(counts.weights))[0]
            shares, rows = self.weights[chosen] * outer[cells], np.maximum(rows, 1)
            biases = (
                np.nan_to_num(_bias(self.addends, table, squares, matter)) / self.weights[chosen]
            )

        def members() -> tuple[Array, Array]:
            slots, own = counts.members()
            return (chosen.cumsum() - 1)[slots[chosen[slots]]], own[chosen[slots]]

        values, reach = formula(*table), 1
        if not self.is_share:  # what one more row of any kind can do
            more = np.eye(4)[:, :, None] * squares.sum(axis=0) / (table * matter).sum(axis=0)
            reach = (rows + 1) * np.fmax.reduce(np.abs(formula(*(table[:, None] + more)) - values))
        return Terms(cells, shares, values, variances, rows, biases, members, reach)


def _bias(addends: OfCounts, table: Array, squares: Array, matter: Array) -> Array:
    """Of the first addend: half its curvature in each count, times the count's variance.

    One more row, spread over the counts, shows it in a class whose rows all went one way.
    """
    weight = (table * matter).sum(axis=0)
    row, step = squares.sum(axis=0) / weight, weight * _NUDGE
    more, steps = matter * row / matter.sum(axis=0), np.eye(4)[:, :, None] * step
    up, at, down = (addends(*((table + more)[:, None] + x))[0] for x in (steps, 0, -steps))
    return np.asarray(((up - 2 * at + down) / step**2 * (squares + more * row)).sum(axis=0) / 2)


def traced(table: Array) -> Array:
    """With no count exactly 0."""
    return np.where(table > 0, table, _TRACE * table.sum(axis=0))


def slopes_of(function: Callable[..., Any], point: Sequence[Array]) -> Array:
    """Of an elementwise function, by each of its arguments."""
    steps = np.eye(len(point))[:, :, None] * (_STEP * 1j)
    moved = function(*(x + step for x, step in zip(point, steps, strict=True)))
    return np.asarray(moved.imag / _STEP)
