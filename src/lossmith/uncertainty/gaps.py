"""The largest gap between groups, with an interval and a test for any number of them.

Each pair's interval is put together from those of its two groups (Zou and Donner, 2008), and so
keeps their skew. The pairs share the level equally.
"""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.uncertainty.estimates import Estimates
from lossmith.uncertainty.intervals import larger

_MOST_PAIRED = 300  # groups from each end
_FURTHEST, _HALVINGS = 7.5, 9  # in the search for the z-score of a p-value
_NORMAL = NormalDist()

Arms = Callable[[float], Array]  # below and above each value, at a z-score


def largest_gap(
    whole: Estimates, estimates: Estimates, target: int, level: float
) -> tuple[Array, Array]:
    """The groups that have an interval, and among them the gap's ends and p-value, or NaN."""
    values = estimates.values[target]
    ends = np.array(estimates.interval(target, level))
    groups = np.flatnonzero(np.isfinite(values + ends.sum(axis=0)))
    if len(groups) < 2:
        return groups, np.full(3, np.nan)
    values, tails = values[groups], len(groups) * (len(groups) - 1)
    arms = _arms(whole, estimates, target, groups, np.abs(ends[:, groups] - values), level)
    z = -_NORMAL.inv_cdf((1 - level) / tails)
    own = arms(z)
    low, high = _reach(values, own, -1), _reach(values, own[::-1], 1)
    # The p-value is the level at which the last pair's interval reaches 0.
    below, above = (z, _FURTHEST) if low > 0 else (0, z)
    for _ in range(_HALVINGS):
        middle = (below + above) / 2
        is_apart = _reach(values, arms(middle), -1) > 0
        below, above = (middle, above) if is_apart else (below, middle)
    p_value = min(tails * _NORMAL.cdf(-(below + above) / 2), 1) if below else 1
    allowed = estimates.scheme.targets[target].metric.range
    return groups, np.array([max(low, 0), min(high, allowed.high - allowed.low), p_value])


def _reach(values: Array, arms: Array, side: int) -> float:
    """The highest end, on one side, of the interval for any group's value less another's."""
    highs = np.argsort(-values - side * arms[0])[:_MOST_PAIRED, None]
    lows = np.argsort(values - side * arms[1])[:_MOST_PAIRED]
    ends = values[highs] - values[lows] + side * np.hypot(arms[0][highs], arms[1][lows])
    return float(ends[highs != lows].max())


def _arms(
    whole: Estimates, estimates: Estimates, target: int, groups: Array, usual: Array, level: float
) -> Arms:
    """`usual` are the arms at the level."""
    from scipy.special import betaincinv

    values, summarised = estimates.values[target][groups], estimates.summarised[target]
    allowed = estimates.scheme.targets[target].metric.range
    usual_z = _NORMAL.inv_cdf((1 + level) / 2)
    # The trials for which Wilson's interval would reach as far inwards.
    inwards = np.where(values > 0.5, -usual[0], usual[1])
    trials = (values + inwards) * (1 - values - inwards) * (usual_z / inwards) ** 2
    # A small group may lack the rare large losses, so it is given the spread of all the rows too.
    pooled = np.abs(np.array(whole.interval(target, level)) - whole.values[target]) / usual_z
    pooled = pooled * np.sqrt(whole.counts / estimates.counts[groups])

    def arms(z: float) -> Array:
        tail = _NORMAL.cdf(-z)
        if summarised and not summarised.influence:  # a bootstrap cannot reach so far out
            found = usual * (z / usual_z)
        else:
            interval = estimates.interval if summarised else estimates.of_smooth
            found = np.abs(np.array(interval(target, 1 - 2 * tail))[:, groups] - values)
        if (allowed.low, allowed.high) == (0, 1):  # far out, only Clopper and Pearson's ends hold
            shares = np.array([values, 1 - values])
            exact = shares - betaincinv(shares * trials, (1 - shares) * trials + 1, tail)
            found = larger(exact, found)
        elif not summarised:
            found = larger(z * pooled, found)
        return np.where(np.isnan(found), np.inf, found)

    return arms
