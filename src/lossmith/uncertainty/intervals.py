"""Confidence intervals and tests, from an estimate and the size and shape of its error."""

from typing import Any, NamedTuple

import numpy as np

from lossmith.inputs.columns import Array

FEWEST = 5  # effective rows or clusters; with fewer, no method keeps its coverage


class Error(NamedTuple):
    """Of an estimate. Each field is a number, or an array of them."""

    size: Any  # the standard error
    freedom: Any  # its degrees of freedom
    skew: Any = 0.0  # of the estimate, not of the rows

    @classmethod
    def of(cls, squares: Any, cubes: Any, effective: Any) -> "Error":
        """From the summed squares and cubes of independent contributions to the error."""
        freedom = np.where(effective > FEWEST - 1e-9, effective - 1, np.nan)
        skew = cubes / squares / np.sqrt(squares)
        skew = np.where(np.isfinite(skew), skew, 0)
        return cls(np.sqrt(np.maximum(squares, 0) * effective / freedom), freedom, skew)

    @classmethod
    def of_series(cls, parts: Array) -> "Error":
        """From contributions in time order, which may be correlated with their neighbours.

        The variance is the mean square of the series' slowest cosine components (Lazarus, Lewis,
        Stock and Watson, 2018), which holds a test's size better than Newey and West's does.
        """
        from scipy.fft import dct

        if len(parts) < 4 * FEWEST:
            return cls(np.nan, np.nan)
        kept = int(0.4 * len(parts) ** (2 / 3))
        slowest = dct(parts, norm="ortho")[1 : kept + 1]
        return cls(np.sqrt(len(parts) * np.mean(slowest**2)), kept)


def critical(level: float, freedom: Any) -> Any:
    from scipy.special import stdtrit

    if np.size(freedom) == 1:
        return stdtrit(freedom, (1 + level) / 2)
    distinct, places = np.unique(freedom, return_inverse=True)  # each costs a microsecond
    return stdtrit(distinct, (1 + level) / 2)[places]


def hall(value: Any, error: Error, level: float) -> tuple[Any, Any]:
    """The t interval, corrected for skew by Hall's (1992) cubic transformation."""
    t, a = critical(level, error.freedom), error.skew / 3

    def untransformed(x: Any) -> Any:
        root = np.cbrt(1 + 3 * a * (x - a / 2))
        return 3 * (x - a / 2) / (root * root + root + 1)  # (root - 1) / a, also where a is 0

    size = np.where(error.size > 0, error.size, np.nan)  # equal rows say nothing of their spread
    return value - size * untransformed(t), value - size * untransformed(-t)


def wilson(share: Any, effective: Any, level: float, freedom: Any = np.inf) -> tuple[Any, Any]:
    """The score interval for a proportion of so many independent rows."""
    pull = critical(level, freedom) ** 2 / effective
    middle = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * share * (1 - share) + pull * pull / 4) / (1 + pull)
    return middle - half, middle + half


def paired(difference: Any, error: Error, level: float) -> tuple[Any, Any, Any]:
    """The t interval for a difference, and the two-sided p-value of there being none."""
    from scipy.special import stdtr

    half = critical(level, error.freedom) * error.size
    t = np.where((difference == 0) & (error.size == 0), 0, np.abs(difference) / error.size)
    p = 2 * stdtr(error.freedom, -t)
    # Rows that all differ alike give no spread to go by, only the chance that their signs agree.
    is_alike = t > 1e6
    p = np.where(is_alike, np.maximum(p, 2.0**-error.freedom), p)
    half = np.where(is_alike & (p > 1 - level), np.nan, half)
    return difference - half, difference + half, p


def holm(p_values: Array) -> Array:
    """Adjusted so that the chance of any false rejection among them is at most the level."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)
