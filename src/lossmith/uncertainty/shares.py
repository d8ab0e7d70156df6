"""Intervals for the values that confusions and ranks give, which lie between 0 and 1."""

from typing import Any

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.summaries.counts import Counted, slopes_of, traced
from lossmith.summaries.outcomes import Basis
from lossmith.summaries.rows import kish
from lossmith.uncertainty import intervals

_EDGE, _ROUNDING = 1e-11, 1e-24


def interval(
    basis: Basis, value: Array, variance: Array, rows: Array, level: float, freedom: Any
) -> tuple[Array, Array]:
    """`rows` is the effective number that the value rests on."""
    from scipy.special import expit, logit

    if isinstance(basis, Counted) and basis.is_single:
        return _of_class(basis, variance, rows, level, freedom)
    ends: tuple[Array, Array] = _wilson(value, variance, rows, level, freedom)
    if isinstance(basis, Counted):
        return ends
    half = intervals.critical(level, freedom) * np.sqrt(variance) / (value * (1 - value))
    is_inside = (value * (1 - value) > _EDGE) & (variance > _ROUNDING)
    low, high = np.where(is_inside, expit(logit(value) + np.array([-half, half])), ends)
    return low, high


def _wilson(share: Array, variance: Array, rows: Array, level: float, freedom: Any) -> Any:
    """For the number of trials that gives the variance.

    At 0 or 1 the rows show no spread, but so many without an exception still bound the share.
    """
    trials = np.where(variance > _ROUNDING, share * (1 - share) / variance, np.nan)
    trials = np.where(share * (1 - share) < _EDGE, rows, trials)
    return intervals.wilson(share, trials, level, freedom)


def _of_class(
    basis: Counted, variance: Array, rows: Array, level: float, freedom: Any
) -> tuple[Array, Array]:
    """The formula at the ends of Wilson's interval for the share of the counts that raise it.

    For precision and recall that is Wilson's interval itself, and for F1 it is Jaccard's.
    """
    counts, chosen, formula = basis.counts, basis.chosen, basis.of_class
    assert formula
    table, leanings = traced(counts.weights[:, chosen]), basis.leanings[:, chosen]
    squares = (counts.squares[:, chosen] * (leanings != 0)).sum(axis=0)
    good, bad = table * (leanings > 0), table * (leanings < 0)
    share = good.sum(axis=0) / (good + bad).sum(axis=0)
    path = good / share - bad / (bad.sum(axis=0) / (good + bad).sum(axis=0))
    slope = (slopes_of(formula, list(table)) * path).sum(axis=0)
    # Uneven weights may hide among the few rows that went one way.
    least = share * (1 - share) / kish((good + bad).sum(axis=0), squares)
    low, high = _wilson(share, np.maximum(variance / slope**2, least), rows, level, freedom)
    return formula(*(table + path * (low - share))), formula(*(table + path * (high - share)))
