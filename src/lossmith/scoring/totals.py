"""The sums and maxima of some cells of rows, and how cells combine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.scoring.scheme import Scheme


class Totals(NamedTuple):
    """Each item has a last axis with a place for each cell. For one cell it may be a number."""

    moments: Sequence[Any]
    sums: Sequence[Any]  # behind each mean
    maxima: Sequence[Any]
    centres: Sequence[Any]  # that the moments are taken about

    @property
    def counted(self) -> Array:
        """The rows that count: those not omitted, and of some weight."""
        return np.array(self.moments[0], copy=None, ndmin=1)

    @property
    def weight(self) -> Array:
        return np.array(self.moments[1], copy=None, ndmin=1)

    def take(self, cells: Any) -> Totals:
        return Totals(*([np.atleast_1d(x)[..., cells] for x in items] for items in self))

    def beside(*parts: Totals) -> Totals:
        """The cells of all."""
        kinds = (zip(*each, strict=True) for each in zip(*parts, strict=True))
        return Totals(*([_side_by_side(items) for items in kind] for kind in kinds))

    def are_below(self, size: float) -> bool:
        return all((abs(x).max() if x.ndim else abs(x)) < size for x in self.sums)

    def rescaled(self, scheme: Scheme, ratio: float) -> Totals:
        """As if every weight had been multiplied by the ratio."""
        if ratio == 1 or not self.counted.any():
            return self
        terms = zip(self.moments, scheme.moments.slots, strict=True)
        moments = [x * np.float64(ratio) ** term.weight_power for x, term in terms]
        return self._replace(moments=moments, sums=[x * ratio for x in self.sums])

    def pooled(self, scheme: Scheme, places: Array, size: int) -> Totals:
        """Add each cell to the one of `size` new cells that `places` says."""
        weight, centres = self.weight, []
        for mean in scheme.moments.means(self.centres, self.moments):
            # Measured from one of them, the mean of equal means is exact.
            top = _largest(np.where(weight > 0, mean, -np.inf), places, size)
            top[~np.isfinite(top)] = 0
            shift = _sum(weight * (mean - top[..., places]), places, size) / _sum(
                weight, places, size
            )
            centres.append(top + np.nan_to_num(shift, posinf=0, neginf=0))
        moved = scheme.moments.moved(self.moments, self.centres, [c[..., places] for c in centres])
        moments, sums = ([_sum(x, places, size) for x in items] for items in (moved, self.sums))
        return Totals(moments, sums, [_largest(x, places, size) for x in self.maxima], centres)


def _side_by_side(items: Sequence[Any]) -> Array:
    if all(isinstance(x, float) for x in items):
        return np.array(items)
    rows = max(np.shape(x)[:-1] for x in items)  # some may have come out the same in all columns
    if not rows:
        return np.concatenate(items, axis=None)
    return np.concatenate(
        [np.broadcast_to(x, (*rows, x.shape[-1])) for x in np.atleast_1d(*items)], -1
    )


def _sum(x: Array, places: Array, size: int) -> Array:
    if size == 1:
        return np.add.reduce(x, -1, keepdims=True)
    sums = [np.bincount(places, row, size) for row in np.atleast_2d(x)]
    return np.reshape(sums, (*x.shape[:-1], size))


def _largest(x: Array, places: Array, size: int) -> Array:
    if size == 1:
        return np.maximum.reduce(x, -1, keepdims=True)
    largest = np.full((*x.shape[:-1], size), -np.inf)
    for into, row in zip(np.atleast_2d(largest), np.atleast_2d(x), strict=True):
        np.maximum.at(into, places, row)
    return largest
