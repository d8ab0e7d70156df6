"""Summaries of rows that stay small however many there are, and that merge in any order."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from lossmith.inputs.columns import Array

MOST_CELLS = 3000
MOST_WORST = 10
_FINEST, _COARSEST, _LARGEST = -500, 500, 1e150  # so that no cell's number overflows
_LEAST_POWER = -1075  # of 2, below every positive number


@dataclass(frozen=True)
class Histogram:
    """Weights on the finest grid, of a width 2**exponent, in which few enough cells are occupied.

    Empty cells cost nothing, so an outlier does not blur the rest, and a few points stay exact.
    A point in a plane is a complex number.
    """

    exponent: int
    cells: Array  # sorted
    weights: Array  # a row for each kind of weight

    @classmethod
    def of(cls, points: Array, *weights: Array) -> Self:
        points = np.clip(points.view(float), -_LARGEST, _LARGEST).view(points.dtype)
        sample = points[:: len(points) // (4 * MOST_CELLS) + 1].copy()
        exponent = _exponent_for(np.unique(_floored(sample, _FINEST)), _FINEST)
        return cls._pooled(exponent, _floored(points, exponent), np.array(weights))

    @classmethod
    def _pooled(cls, exponent: int, cells: Array, weights: Array) -> Self:
        cells, places = _distinct(cells)
        weights = np.array([np.bincount(places, w, len(cells)) for w in weights])
        coarser = _exponent_for(cells, exponent)
        if coarser == exponent:
            return cls(exponent, cells, weights)
        return cls._pooled(coarser, _floored(cells, coarser - exponent), weights)

    @np.errstate(over="ignore")
    def merge(self, other: Self) -> Self:
        exponent = max(self.exponent, other.exponent)
        cells = [_floored(h.cells, exponent - h.exponent) for h in (self, other)]
        return self._pooled(exponent, np.hstack(cells), np.hstack([self.weights, other.weights]))

    @property
    def width(self) -> float:
        return 2.0**self.exponent

    @property
    def is_exact(self) -> bool:
        return self.exponent == _FINEST

    @property
    def centres(self) -> Array:
        half = 0.5 + 0.5j if self.cells.dtype == complex else 0.5
        return (self.cells + half * (not self.is_exact)) * self.width


def _floored(points: Array, exponent: int) -> Array:
    cells: Array = np.floor(points.view(float) * 2.0**-exponent)
    return cells.view(points.dtype)


def _distinct(cells: Array) -> tuple[Array, Array]:
    """The occupied cells in order, and each one's place there. A compact grid needs no sort."""
    x, y = cells.real - cells.real.min(), cells.imag - cells.imag.min()
    if (x.max() + 1) * (y.max() + 1) > 8 * len(cells):
        return np.unique(cells, return_inverse=True)
    keys = (x * (y.max() + 1) + y).astype(int)
    places = (np.cumsum(np.bincount(keys) > 0) - 1)[keys]
    occupied = np.empty(places.max() + 1, cells.dtype)
    occupied[places] = cells
    return occupied, places


def _exponent_for(cells: Array, exponent: int) -> int:
    def fits(steps: int) -> bool:
        return len(np.unique(_floored(cells, steps))) <= MOST_CELLS

    if len(cells) <= MOST_CELLS:
        return exponent
    return exponent + bisect_left(range(_COARSEST - exponent), True, key=fits)


class Sums(NamedTuple):
    """For each step of the predictions, from the lowest up. All but `rows` are weighted."""

    rows: Array
    weight: Array
    truth: Array
    prediction: Array
    squared_truth: Array
    squared_error: Array


class Ordered(Histogram):
    """The rows in the order of their predictions. Only those that are nearly equal are pooled."""

    @classmethod
    def of_rows(cls, y: Array, p: Array, w: Array, order: Array | None = None) -> Ordered:
        """By default, the steps are even on a log scale, so that small amounts stay apart."""
        if order is None:
            order = np.where(p == 0, 0, np.sign(p) * (np.log2(abs(p)) - _LEAST_POWER))
        sums = Sums(np.ones(len(w)), w, w * y, w * p, w * y * y, w * (y - p) ** 2)
        return cls.of(np.ascontiguousarray(order), *sums)

    @property
    def sums(self) -> Sums:
        return Sums(*self.weights)

    def running(self) -> Sums:
        """The totals below each step, and then those of all the rows."""
        return Sums(*np.pad(self.weights.cumsum(axis=1), [(0, 0), (1, 0)]))

    def deciles(self) -> tuple[Array, Array]:
        """The mean truth and prediction in each tenth of the weight. Tied rows are shared out."""
        totals = self.running()
        edges = np.linspace(0, totals.weight[-1], 11)
        truth, prediction = (
            np.diff(np.interp(edges, totals.weight, x)) / edges[1]
            for x in (totals.truth, totals.prediction)
        )
        return truth, prediction

    def recalibrated(self) -> Array:
        """The best rising function of the predictions, at each step."""
        from scipy.optimize import isotonic_regression

        sums = self.sums
        fitted: Array = isotonic_regression(sums.truth / sums.weight, weights=sums.weight).x
        return fitted

    def decomposition(self) -> tuple[float, float, float, float]:
        """The mean squared error, and its miscalibration, discrimination and uncertainty."""
        sums = self.sums
        whole = Sums(*self.weights.sum(axis=1) / sums.weight.sum())
        fitted = whole.squared_truth - np.average(self.recalibrated() ** 2, weights=sums.weight)
        own, constant = whole.squared_error, whole.squared_truth - whole.truth**2
        a, b, c, d = np.maximum([own, own - fitted, constant - fitted, constant], 0).tolist()
        return a, b, c, d


@dataclass(frozen=True)
class Coverage:
    """For each nominal level, the weight of the rows that it covers: without ties, and with."""

    levels: Array
    covered: Array
    weight: float

    def merge(self, other: Coverage) -> Coverage:
        return Coverage(self.levels, self.covered + other.covered, self.weight + other.weight)


class Miss(NamedTuple):
    cost: float  # its loss, times its weight
    place: str
    cells: dict[str, Any]  # by the heading to show each under


@dataclass(frozen=True)
class Worst:
    """The rows that add most to a weighted loss. Of equally bad ones, the earlier stay."""

    rows: list[Miss]
    loss: str
    total: float  # over all the rows, or NaN if some are below 0, so that there are no shares

    def merge(self, other: Worst) -> Worst:
        rows = sorted(self.rows + other.rows, key=lambda row: -row.cost)[:MOST_WORST]
        return Worst(rows, self.loss, self.total + other.total)
