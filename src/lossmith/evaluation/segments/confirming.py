"""Test proposed segments on rows that the search has not seen."""

from typing import NamedTuple

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.uncertainty.intervals import Error, paired


class Excess(NamedTuple):
    size: float
    low: float
    high: float
    p_value: float  # two-sided, but 1 if the size is not above 0 or there is no test


class HeldOut(NamedTuple):
    losses: Array  # or, if `is_paired`, a model's losses less the baseline's
    weights: Array
    clusters: Array | None
    is_paired: bool
    level: float

    def excess(self, inside: Array, among: Array) -> Excess:
        """Of some rows over the others or, if paired, over 0. They must then stand out too."""
        if not (inside & among).any() or not (~inside & among).any():
            return Excess(np.nan, np.nan, np.nan, 1.0)
        mine, others = self._side(inside & among), self._side(~inside & among)
        contrast = self._tested(among, mine, others)
        if not self.is_paired:
            return contrast
        own = self._tested(among, mine)
        return own._replace(p_value=max(own.p_value, contrast.p_value))

    def mean(self, values: Array, rows: Array) -> float:
        return float((values * self.weights).sum(where=rows) / self.weights.sum(where=rows))

    def _side(self, rows: Array) -> "_Side":
        shares = self.weights * rows
        shares /= shares.sum()
        mean = (shares * self.losses).sum()
        parts, squares = shares * (self.losses - mean), (shares**2).sum()
        if self.clusters is None:
            return _Side(mean, parts, squares, 1 / squares)
        parts, shares = np.bincount(self.clusters, parts), np.bincount(self.clusters, shares)
        return _Side(mean, parts, squares, 1 / (shares**2).sum())

    def _tested(self, among: Array, mine: "_Side", *others: "_Side") -> Excess:
        size = mine.mean - sum(x.mean for x in others)
        parts, sides = mine.parts - sum(x.parts for x in others), (mine, *others)
        squares = parts * parts
        error = Error.of(squares.sum(), (squares * parts).sum(), min(x.effective for x in sides))
        # A few rows may lack the rare losses of the rest, so they are given at least that spread.
        gaps = self.weights * (self.losses - self.mean(self.losses, among))
        spread = (gaps**2).sum(where=among) / (self.weights**2).sum(where=among)
        usual = np.sqrt(spread * sum(x.squares for x in sides))
        low, high, p = paired(size, error._replace(size=np.maximum(error.size, usual)), self.level)
        return Excess(size, float(low), float(high), float(p) if size > 0 and p <= 1 else 1.0)


class _Side(NamedTuple):
    mean: float
    parts: Array  # what each row or cluster adds to the mean's error
    squares: float  # of the rows' shares
    effective: float  # rows or clusters
