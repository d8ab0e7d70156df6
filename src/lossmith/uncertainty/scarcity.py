"""What the delta method misses where a class has few rows, or few rows tell two models apart.

Each allowance fades as the rows grow, so that ordinary data keeps the usual intervals and tests.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.summaries.outcomes import Terms
from lossmith.summaries.rows import kish
from lossmith.uncertainty import intervals

_SCARCE = 40  # from so many rows on, a class's own spread can be trusted
_FEW = 10  # and from so many clusters, or rows that differ
_EDGE = 1e-11


class UnitSums(NamedTuple):
    """Sums over each segment's independent units, of what each adds to a difference."""

    total: Array
    sizes: Array  # of the absolute values
    squares: Array
    fourths: Array

    @property
    def carrying(self) -> Array:
        """The effective number of units that make up the variance."""
        return kish(self.squares, self.fourths)


def in_clusters(
    terms: Terms, inflation: Array, units: Array, weights: Array, count: Array
) -> Terms:
    """`count` clusters multiply each cell's variance by `inflation`. The others are by row.

    That misses a class that is confined to a few clusters, since a lone one shows no spread.
    """
    term, row = terms.members()
    pairs, places = np.unique(term * np.int64(units.max() + 1) + units[row], return_inverse=True)
    stakes, owners = np.bincount(places, weights[row]), pairs // (units.max() + 1)
    clusters = kish(*(np.bincount(owners, x, len(terms.cells)) for x in (stakes, stakes**2)))
    is_confined = clusters < np.minimum(_FEW, count[terms.cells] / 2)
    rows = np.where(
        is_confined, clusters, np.maximum(terms.rows / inflation[terms.cells], clusters)
    )
    rows = np.clip(rows, 1, terms.rows)
    variances, biases = terms.variances * inflation[terms.cells], terms.biases * terms.rows / rows
    return terms._replace(rows=rows, variances=variances, biases=biases)


def widened(
    ends: tuple[Array, Array], value: Array, half: Array, terms: Terms, level: float
) -> tuple[Array, Array]:
    """An interval whose arms by the delta method are `half`, with allowance for scarce classes.

    A few rows may show none of their class's worst cases, or none of its best. So a class's arm
    reaches as far as a score test lets rows of value 0, or of value 1, be mixed in, which for a
    proportion is Wilson's arm. The classes' arms add in squares (Zou and Donner, 2008).
    """
    z2, rows = intervals.critical(level, np.inf) ** 2, terms.rows
    pull, spread = z2 / (rows + z2), rows * terms.variances
    reach = np.array([terms.values, 1 - terms.values]) * terms.reach
    middle = pull * (reach - spread / np.maximum(reach, _EDGE)) / 2
    arms = middle + np.sqrt(middle**2 + pull * spread)
    more = np.maximum(arms**2 - z2 * terms.variances, 0) * _fading(rows, _SCARCE)
    # Where a class was barely seen, one like it may not have been seen at all.
    more += terms.reach**2 * np.exp(1 - rows) * np.square([value, 1 - value])[:, terms.cells]
    extra = np.array([_in_squares(terms, x * (rows < _SCARCE), len(value)) for x in more])
    down, up = np.where(extra > 0, np.sqrt(half**2 + extra), 0)
    # The classes' errors cancel in a mean, but not their biases.
    bias = bias_of(terms, len(value))
    return (
        np.minimum(ends[0], value - down) - np.maximum(bias, 0),
        np.maximum(ends[1], value + up) - np.minimum(bias, 0),
    )


def between_classes(mine: Terms, theirs: Terms, size: int) -> Array:
    """The variance that a difference would have if the scarce classes' own were luck.

    Their rows were measured from their own mean, which for a single row leaves nothing.
    """
    gaps = (mine.values - theirs.values) ** 2 / mine.rows * _fading(mine.rows, _SCARCE)
    return _in_squares(mine, gaps * (mine.shares < 1), size)


def swap_test(found: UnitSums) -> Array:
    """The p-value of the total, if each unit's sign is random.

    It is exact for units of one size, as in McNemar's test, and errs upwards for others.
    """
    return _sign_test(found.total / np.sqrt(found.squares), kish(found.sizes, found.squares))


def few_units_test(change: Array, found: UnitSums) -> Array:
    """The same, where a few units make up a difference's variance, and elsewhere 0."""
    units = np.where(found.carrying < _FEW, found.carrying, 0)
    return _sign_test(change / np.sqrt(found.squares), units)


def _sign_test(statistic: Array, units: Array) -> Array:
    from scipy.special import betainc

    most = np.minimum((units + np.abs(statistic) * np.sqrt(units)) / 2, units)
    return np.where(units > 0, np.minimum(2 * betainc(most, units - most + 1, 0.5), 1), 0)


def around(
    change: Array,
    error: intervals.Error,
    p: Array,
    found: UnitSums,
    models: Sequence[Terms],
    level: float,
) -> tuple[Array, Array]:
    """The interval of a difference, which agrees with its p-value about 0.

    It leaves room for further rows that differ: one like those seen, and one in each class.
    """
    from scipy.special import ndtri

    fading = _fading(found.carrying, 2 * _FEW)
    variance = error.size**2 + fading * np.where(
        found.squares > 0, found.fourths / found.squares, 0
    )
    for terms in models:
        variance += fading / 2 * _in_squares(terms, (terms.reach / (terms.rows + 1)) ** 2, len(p))
        # In a mean of classes, no t distribution makes up for spreads measured on a few rows.
        short = terms.variances / terms.rows * _fading(terms.rows, _SCARCE) * (terms.shares < 1)
        variance += _in_squares(terms, short, len(p))
    half = intervals.critical(level, error.freedom) * np.sqrt(variance)
    if models:
        half += np.abs(bias_of(models[0], len(p)) - bias_of(models[1], len(p)))
    size, by_test = np.abs(change), ndtri((1 - level) / 2) / ndtri(p / 2)
    inner = np.where(half < size, half, size * by_test)
    inner = np.where(p <= 1 - level, inner, np.maximum(half, size))
    down, up = np.where(change > 0, [inner, half], [half, inner])
    return change - down, change + up


def _fading(count: Array, enough: int) -> Any:
    return np.maximum(1 - count / enough, 0)


def bias_of(terms: Terms, size: int) -> Array:
    return np.bincount(terms.cells, terms.shares * terms.biases, size)


def _in_squares(terms: Terms, x: Array, size: int) -> Array:
    return np.bincount(terms.cells, terms.shares**2 * x, size)
