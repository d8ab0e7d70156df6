"""Tests between scores of different rows, of which only the values and intervals are known."""

from typing import NamedTuple

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.uncertainty.intervals import critical

_ROWS_A_DEGREE, _MOST_FREEDOM = 8, 30


class Reported(NamedTuple):
    """Arrays of one shape, with NaN where there is nothing."""

    value: Array
    low: Array
    high: Array
    n: Array

    def at_level(self, own: float, wanted: float) -> "Reported":
        freedom = np.maximum(self.n - 1, 1).ravel()
        stretch = (critical(wanted, freedom) / critical(own, freedom)).reshape(self.n.shape)
        low, high = (self.value + (end - self.value) * stretch for end in (self.low, self.high))
        return self._replace(low=low, high=high)


def difference(new: Reported, old: Reported, level: float) -> tuple[Array, ...]:
    """The difference, its interval and its p-value.

    The arms that face each other add in squares (Zou and Donner, 2008), so each interval's
    allowance for skew, clusters or time carries over. For proportions it is Newcombe's interval.
    """
    change = new.value - old.value
    below = np.hypot(new.value - new.low, old.high - old.value)
    above = np.hypot(new.high - new.value, old.value - old.low)
    p = _p_value(change, np.where(change > 0, below, above), np.minimum(new.n, old.n), level)
    return change, change - below, change + above, p


def p_of_distances(new: Reported, old: Reported, level: float) -> Array:
    """Two values are equally far from 0 if their difference or their sum is 0."""
    mirrored = Reported(-old.value, -old.high, -old.low, old.n)
    return np.maximum(*(difference(new, x, level)[3] for x in (old, mirrored)))


def _p_value(change: Array, arm: Array, rows: Array, level: float) -> Array:
    """It is below the level just where the interval leaves out 0."""
    from scipy.special import stdtr

    # The freedom behind an interval is not reported, and is far below the rows for clusters or
    # heavy tails. A low guess only makes the smallest p-values cautious.
    freedom = np.clip(rows / _ROWS_A_DEGREE, 2, _MOST_FREEDOM)
    t = critical(level, freedom.ravel()).reshape(freedom.shape) * np.abs(change) / arm
    return np.asarray(2 * stdtr(freedom, -np.where((change == 0) & (arm == 0), 0, t)))
