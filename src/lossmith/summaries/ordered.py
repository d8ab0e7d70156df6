"""Rows that are sorted by one of their arrays, with the rows that tie taken as one step."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from lossmith.engine.backends.lookups import mapped, placed
from lossmith.inputs.columns import Array
from lossmith.summaries.rows import Rows, columns_of
from lossmith.summaries.sorting import in_order


class Order:
    """The steps of each cell, rising."""

    firsts: Array | None  # where each step starts in the order, if any rows tie

    def __init__(self, rows: Rows, values: Array) -> None:
        self.rows = rows
        self.order, spans, is_new = in_order(values, rows.whole.cells, rows.size)
        self._of_rows = spans
        self.firsts, self.spans = (None, spans) if is_new.all() else spans.firsts(is_new)

    @cached_property
    def lengths(self) -> Array:
        """How many rows each step has."""
        if self.firsts is None:
            return np.broadcast_to(1, len(self.order))
        return np.diff(self.firsts, append=len(self.order))

    @cached_property
    def weights(self) -> Array:
        rows = self.rows
        return (
            self.lengths
            if rows.whole.weights is None
            else self.add(mapped(rows.weights, self.order))
        )

    @cached_property
    def weight(self) -> Array:
        """Of each cell."""
        is_plain = self.rows.whole.weights is None
        return self._of_rows.lengths if is_plain else self.spans.sum(self.weights)

    def add(self, ordered: Array) -> Array:
        """At each step, the sum of a number for each row in this order."""
        return ordered if self.firsts is None else np.add.reduceat(ordered, self.firsts)

    def total(self, x: Array) -> Array:
        """At each step, the weighted sum of a number for each row as it came."""
        return self.add(mapped(self.rows.weighted(x), self.order))

    def spread(self, at_steps: Array) -> Array:
        """For each row in this order, its step's number."""
        return at_steps if self.firsts is None else at_steps.repeat(self.lengths)

    def of_rows(self, at_steps: Array) -> Array:
        """The same for each row as it came."""
        return placed(self.spread(at_steps), self.order)

    def balance(self, at_steps: Array) -> Array:
        """For each step, half of the sum below it less the sum above it."""
        totals = self.spans.each(self.spans.sum(at_steps) / 2)
        found = np.subtract(self.spans.running(at_steps), totals)
        found -= at_steps / 2
        return found

    @cached_property
    def ranks(self) -> Array:
        """Each step's middle among the weight of its cell, from -1/2 to 1/2."""
        if self.rows.whole.weights is not None:
            found = self.balance(self.weights)
        else:
            firsts, rows = self.firsts, self._of_rows
            found = np.arange(0.5, len(self.order)) if firsts is None else firsts + self.lengths / 2
            found -= self.spans.each(rows.starts + rows.lengths / 2)
        found /= self.spans.each(self.weight)
        return found

    @cached_property
    def rank_variance(self) -> Array:
        if self.firsts is None and self.rows.whole.weights is None:
            return (1 - (1 / self.weight) ** 2) / 12
        return self.spans.sum(self.weights * self.ranks**2) / self.weight


class Paired(Rows):
    """Of the truth, the predictions and any columns. Metrics that share it share its sorts."""

    @cached_property
    def outputs(self) -> list[Paired]:
        """One for each column of the truth."""
        y, p, *columns = self.whole.arrays
        if y.ndim == 1:
            return [Paired.of(self.whole, self.size)]  # not itself, which would be a cycle
        pairs = zip(columns_of(y), columns_of(p), strict=True)
        return [Paired.of(self.whole._replace(arrays=[*x, *columns]), self.size) for x in pairs]

    @cached_property
    def plain(self) -> Rows:
        return Rows.of(self.whole, self.size)

    @cached_property
    def by_truth(self) -> Order:
        return Order(self.plain, self.whole.arrays[0])

    @cached_property
    def by_prediction(self) -> Order:
        return Order(self.plain, self.whole.arrays[1])

    @cached_property
    def fits(self) -> dict[Any, Array]:
        """For whatever is fitted to the rows, so that several metrics fit it once."""
        return {}
