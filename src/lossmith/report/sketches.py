"""Summaries of rows that stay small however many there are, and that merge in any order."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lossmith.inputs.columns import Array

MOST_CELLS = 3000
MOST_WORST = 10
_FINEST, _COARSEST, _LARGEST = -500, 500, 1e150  # so that no cell's number overflows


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
    def of(cls, points: Array, *weights: Array) -> Histogram:
        points = np.clip(points.view(float), -_LARGEST, _LARGEST).view(points.dtype)
        sample = points[:: len(points) // (4 * MOST_CELLS) + 1].copy()
        exponent = _exponent_for(np.unique(_floored(sample, _FINEST)), _FINEST)
        return cls._pooled(exponent, _floored(points, exponent), np.array(weights))

    @classmethod
    def _pooled(cls, exponent: int, cells: Array, weights: Array) -> Histogram:
        cells, places = _distinct(cells)
        weights = np.array([np.bincount(places, w, len(cells)) for w in weights])
        coarser = _exponent_for(cells, exponent)
        if coarser == exponent:
            return cls(exponent, cells, weights)
        return cls._pooled(coarser, _floored(cells, coarser - exponent), weights)

    @np.errstate(over="ignore")
    def merge(self, other: Histogram) -> Histogram:
        exponent = max(self.exponent, other.exponent)
        cells = [_floored(h.cells, exponent - h.exponent) for h in (self, other)]
        return self._pooled(exponent, np.hstack(cells), np.hstack([self.weights, other.weights]))

    @property
    def width(self) -> float:
        return 2.0**self.exponent

    @property
    def centres(self) -> Array:
        half = 0.5 + 0.5j if self.cells.dtype == complex else 0.5
        return (self.cells + half * (self.exponent > _FINEST)) * self.width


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


@dataclass(frozen=True)
class Calibration:
    """For each tenth of the probabilities: its weight, and its weighted forecasts and outcomes."""

    sums: Array

    @classmethod
    def of(cls, outcomes: Array, probabilities: Array, weights: Array) -> Calibration:
        tenths = np.minimum(probabilities * 10, 9).astype(int)
        parts = weights, weights * probabilities, weights * outcomes
        return cls(np.array([np.bincount(tenths, part, 10) for part in parts]))

    def merge(self, other: Calibration) -> Calibration:
        return Calibration(self.sums + other.sums)


class Miss(NamedTuple):
    badness: float
    place: str
    cells: dict[str, Any]  # by the heading to show each under


@dataclass(frozen=True)
class Worst:
    """The rows that were predicted worst. Of equally bad ones, the earlier stay."""

    rows: list[Miss]

    def merge(self, other: Worst) -> Worst:
        return Worst(sorted(self.rows + other.rows, key=lambda row: -row.badness)[:MOST_WORST])
