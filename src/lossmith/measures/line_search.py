"""The raw score of least cost, for one problem or for many at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lossmith.formula.links import Link
from lossmith.inputs.columns import Array

Test = Callable[[Array], Array]
_FARTHEST_LOGIT = 745.0  # beyond it, exp is 0 or infinite


def lowest(cost: Callable[[Array], Any], link: Link, typical: Array, *, centred: bool) -> Array:
    """One score for each problem, which is infinite if its cost keeps falling or never changes.

    Args:
        cost: Gives each problem's cost at its own score, and the slope there.
        typical: Predictions, with a column for each problem. A loss may have several dips, so
            the search goes downhill from the best of these.
        centred: Take the middle of a flat minimum, as for the median of an even number of rows.
            Any point of it is found in fewer passes.
    """
    guesses = link(typical.ravel()).reshape(typical.shape)
    guesses = np.unique(np.where(np.isfinite(guesses), guesses, 0), axis=0)
    costs = np.reshape([cost(z)[0] for z in guesses], guesses.shape)
    best = np.where(costs == costs, costs, np.inf).argmin(axis=0), np.arange(costs.shape[1])
    start, reach = guesses[best], np.ptp(guesses, axis=0)
    step = np.where(reach, reach, 1) * 2.0 ** (-20 if centred else -12)
    limit = 1e300 if link == "identity" else _FARTHEST_LOGIT

    def slope(z: Array) -> Any:
        value, gradient = cost(z)
        return np.where(value < np.inf, gradient, z - start)  # outside the domain is uphill

    stops, rises = (lambda z: slope(z) >= 0), (lambda z: slope(z) > 0)
    near, far = _bracket(stops, start, step, limit)
    if not centred and len(far) == 1 and abs(far) < limit and np.isfinite(slope(near) - slope(far)):
        from scipy.optimize import brentq

        ends, width = (near[0], far[0]), abs(far - near)[0]
        return np.array([brentq(lambda z: slope(z)[0], *ends, xtol=width * 1e-12, disp=False)])
    low = high = _first_past(stops, near, far)
    if ((centred | (abs(low) >= limit)) & (slope(low) == 0)).any():
        high = _first_past(rises, *_bracket(rises, start, step, limit))
    low, high = np.where(abs(low) < limit, low, high), np.where(abs(high) < limit, high, low)
    found = np.where(np.nextafter(low, high) == high, low, low / 2 + high / 2)
    is_endless = (abs(found) >= limit) | ~np.isfinite(link.inverse(found))
    is_worse = cost(found)[0] > costs[best] + 1e-12 * abs(costs[best])
    return np.where(is_endless, np.sign(found) * np.inf, np.where(is_worse, start, found))


def _bracket(is_past: Test, start: Array, step: Array, limit: float) -> tuple[Array, Array]:
    """Two points between which a test turns, the nearer to `start` first, or else the limit."""
    was_past, near, far = is_past(start), start, start
    step, goes_on = np.where(was_past, -step, step), abs(start) < limit
    while goes_on.any():
        step = step * 4
        near, far = np.where(goes_on, [far, (start + step).clip(-limit, limit)], [near, far])
        goes_on &= (abs(far) < limit) & (is_past(far) == was_past)
    return near, far


def _first_past(is_past: Test, near: Array, far: Array) -> Array:
    """The point of a bracket at which the test turns true, to the last digit."""
    near = np.where(is_past(near) == is_past(far), far, near)
    before, past = np.minimum(near, far), np.maximum(near, far)
    for _ in range(80):
        middle = before / 2 + past / 2
        if ((middle == before) | (middle == past)).all():
            break
        before, past = np.where(is_past(middle), [before, middle], [middle, past])
    return past
