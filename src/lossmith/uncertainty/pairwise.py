"""The errors of the differences between any two of many models, where the rows are independent."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lossmith.engine.graph import Node
from lossmith.inputs.columns import Array
from lossmith.scoring.contrasts import columns_of
from lossmith.summaries.moments import Term
from lossmith.uncertainty.estimates import Estimates
from lossmith.uncertainty.families import correlation_of


class PairSums(NamedTuple):
    """One model's mean less another's. The axes are the mean's columns, and the two models."""

    sizes: Array
    raw: Array  # the summed squares of what the rows add to it
    squares: Array  # and of what they add to its error
    cubes: Array


def steps_of(estimates: Estimates, means: tuple[Node, ...]) -> PairSums:
    """Of a mean that the scheme contrasts, given as a node for each model."""
    scheme, moments = estimates.scheme, estimates.scheme.moments
    assert estimates.state.contrasts is not None
    at = columns_of(scheme.contrasted)[scheme.contrasted.index(means)]
    weight, second, third = (np.ravel(estimates.moments[moments.slots[Term(k)]]) for k in (1, 2, 3))
    raw, cubes = estimates.state.contrasts[:, at]
    raw, cubes = raw / weight**2, cubes / weight**3

    def apart(each: Sequence[Any]) -> Array:
        lines = _by_column(each)
        return lines[:, :, None] - lines[:, None]

    sizes = apart([estimates.statistics[mean] for mean in means])
    leans = apart([estimates.product(mean) for mean in means])
    squares = raw - sizes * (2 * leans + sizes * second / weight**2)
    squares = np.where(squares < 1e-12 * raw, 0, squares)  # the rows all differ alike
    # This centring is exact for equal weights, and close wherever the difference is in doubt.
    cubes = cubes - sizes * third / weight * (3 * squares / second + sizes**2 / weight**2)
    return PairSums(sizes, raw, squares, cubes)


def covariance_from(squares: Array) -> Array:
    """Of each model less the first, from the variances of all the differences."""
    return np.asarray((squares[:, :1] + squares[:1] - squares) / 2)


def between_gaps(estimates: Estimates) -> Array:
    """The correlations of the scheme's crossed gaps, model by model.

    The state holds those within a model and those within a mean. The rest are their products.
    """
    crossed = estimates.scheme.crossed
    within = np.array(
        [
            correlation_of(np.array([[estimates.product(a, b).item() for a in own] for b in own]))
            for own in zip(*crossed.values(), strict=True)
        ]
    )
    if len(within) == 1:
        return np.asarray(within[0])
    each = (covariance_from(steps_of(estimates, means).squares[0])[1:, 1:] for means in crossed)
    paths = np.einsum("amn,nab->ambn", within, list(map(correlation_of, each)))
    paths = paths.reshape(len(within) * len(crossed), -1)
    return np.asarray((paths + paths.T) / 2)


def most_error(estimates: Estimates, targets: Sequence[int]) -> Array:
    """For scores made of several statistics, a bound on each difference's standard error.

    The errors of the statistics and of their columns are taken to move together.
    """
    slopes = [estimates.slopes(t) for t in targets]
    total = 0
    for statistics in zip(*slopes, strict=True):
        own = [slopes[j][x] + 0 * estimates.statistics[x] for j, x in enumerate(statistics)]
        errors = [np.sqrt(np.maximum(estimates.parts({x: 1.0}, 2), 0)) for x in statistics]
        slope, error = (_by_column(x)[:, None] for x in (own, errors))
        both = error + error.mT
        apart = 0 * both if statistics[0] is statistics[1] else both
        if statistics in estimates.scheme.contrasted:
            apart = np.sqrt(steps_of(estimates, statistics).squares)
        total += (np.abs(slope + slope.mT) * apart + np.abs(slope - slope.mT) * both).sum(0) / 2
    sizes = np.hstack([estimates.error(x, skewed=False).size for x in slopes])
    rows = estimates.effective_rows
    return np.asarray(np.fmin(total * np.sqrt(rows / (rows - 1)), sizes[:, None] + sizes))


def _by_column(each: Sequence[Any]) -> Array:
    """From a statistic for each model, a line of them for each of its columns."""
    return np.transpose([np.ravel(x) for x in each])
