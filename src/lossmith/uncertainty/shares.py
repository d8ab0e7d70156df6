"""Intervals for the values that confusions and ranks give, most of which are shares."""

from typing import Any

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.summaries.counts import Counted, slopes_of, traced
from lossmith.summaries.outcomes import Basis, Terms
from lossmith.summaries.rows import kish
from lossmith.uncertainty import intervals
from lossmith.uncertainty.scarcity import bias_of

_EDGE, _ROUNDING = 1e-11, 1e-24
# Which of tp, fp, fn and tn are in each share's part (1), and in the rest of its whole (-1).
_SIDES = np.array([[1, -1, 1, -1], [1, 0, -1, 0], [0, 1, 0, -1]])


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


def of_any_formula(
    basis: Counted, terms: Terms, value: Array, variance: Array, level: float, freedom: Any
) -> tuple[Array, Array]:
    """A class's counts are three independent shares: its prevalence, recall and false alarms.

    The formula is taken at the ends of Wilson's interval for each, and the arms add in squares
    (Zou and Donner, 2008). In a mean, each class adds what its arms have beyond its variance.
    """
    formula, counts, size = basis.of_class, basis.counts, len(value)
    assert formula
    table, squares = counts.weights[:, basis.chosen], counts.squares[:, basis.chosen]
    own_freedom, splits = np.broadcast_to(freedom, size)[terms.cells], []
    for side in _SIDES[:, :, None]:
        weight, part = (table * side**2).sum(axis=0), traced(table) * side**2
        up, down = part * (side > 0), part * (side < 0)
        path = (up / up.sum(axis=0) - down / down.sum(axis=0)) * weight
        share = (table * (side > 0)).sum(axis=0) / weight
        splits.append((path, share, kish(weight, (squares * side**2).sum(axis=0))))
    slopes = slopes_of(formula, list(traced(table)))
    plain = np.nansum([(slopes * d).sum(axis=0) ** 2 * x * (1 - x) / n for d, x, n in splits], 0)
    inflation, arms = np.fmax(terms.variances / np.where(plain > 0, plain, np.nan), 1), 0
    for path, share, rows in splits:
        ends = intervals.wilson(share, rows / inflation, level, own_freedom)
        moves = [formula(*np.maximum(table + path * (x - share), 0)) - terms.values for x in ends]
        arms = arms + np.fmax([-np.fmin(*moves), np.fmax(*moves)], 0) ** 2
    z2 = intervals.critical(level, freedom) ** 2 + np.zeros(size)
    if basis.is_single:
        down, up = np.sqrt(arms)
        return value - down, value + up
    more = np.maximum(arms - z2[terms.cells] * terms.variances, 0) * terms.shares**2
    down, up = (np.sqrt(z2 * variance + np.bincount(terms.cells, x, size)) for x in more)
    bias = bias_of(terms, size)
    return value - down - np.maximum(bias, 0), value + up - np.minimum(bias, 0)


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
