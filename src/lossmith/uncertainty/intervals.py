"""Confidence intervals and tests, from an estimate and the size and shape of its error."""

from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.uncertainty.series import slow_waves, unstacked

FEWEST = 5  # effective rows or clusters; with fewer, no method keeps its coverage
_FEWEST_LARGE = 2.5  # effective clusters, where there are enough small ones beside them
_LARGE_T = 1.5  # beyond which a skew of the other sign counts against it
_BLENDS = np.array([0, 0.6, 0.95])  # how much of the variance may be common to clusters


class Error(NamedTuple):
    """Of an estimate. Each field is a number, or an array of them."""

    size: Any  # the standard error
    freedom: Any  # its degrees of freedom
    skew: Any = 0.0  # of the estimate, not of the rows

    @classmethod
    def of(cls, squares: Any, cubes: Any, effective: Any) -> "Error":
        """From the summed squares and cubes of independent contributions to the error."""
        freedom, skew = freedom_of(effective), cubes / squares / np.sqrt(squares)
        skew = np.where(np.abs(skew) < np.inf, skew, 0)
        return cls(np.sqrt(np.maximum(squares, 0) * effective / freedom), freedom, skew)

    @classmethod
    def of_clusters(cls, parts: Array, stakes: Array, segment: Array, size: int) -> "Error":
        """For each segment, from what its clusters add to the error, and their weights.

        A large cluster pulls the estimate towards itself and so hides its own error. That is put
        back, and the freedom allows for a variance that rests on the large ones. Both depend on
        how far a cluster's rows err together, which is judged by likelihood.
        """
        shares = stakes / np.bincount(segment, stakes, size)[segment]
        total = partial(np.bincount, segment, minlength=size)
        spread, count = total(shares**2), total(shares > 0)
        # A cluster's share of the variance goes from its share of the weight to that squared.
        together = shares**2 / spread[segment] - shares
        fits = []
        for blend in _BLENDS:
            own = np.where(shares > 0, shares + blend * together, 1)
            fits.append(-(count * np.log(total(parts**2 / own)) + total(np.log(own))) / 2)
        odds = np.nan_to_num(np.exp(fits - np.max(fits, axis=0)), nan=1)
        own = shares + ((_BLENDS[:, None] * odds).sum(0) / odds.sum(0))[segment] * together
        parts = parts / np.sqrt(np.where(shares > 0, 1 - 2 * shares + shares**2 / own, 1))
        squares, cubes = total(parts**2), total(parts**2 * parts)
        freedom = np.maximum(1 / total(own**2) - 1, 2)
        freedom = np.where((count >= FEWEST) & (spread < 1 / _FEWEST_LARGE), freedom, np.nan)
        skew = cubes / squares / np.sqrt(squares)
        return cls(np.sqrt(squares), freedom, np.where(np.isfinite(skew), skew, 0))

    @classmethod
    def of_series(
        cls, parts: Array, segment: Array, size: int, may_be_stacked: bool = False
    ) -> "Error":
        """For each segment, from what its periods add in turn. Neighbours may be correlated."""
        each = np.split(parts, segment.searchsorted(np.arange(1, size)))
        waves = (slow_waves(unstacked(x) if may_be_stacked else x) for x in each)
        found = [(np.sqrt(np.mean(x**2)), len(x)) if len(x) else (np.nan, np.nan) for x in waves]
        squares, cubes = (np.bincount(segment, x, size) for x in (parts**2, parts**2 * parts))
        skew = np.nan_to_num(cubes / squares / np.sqrt(squares), posinf=0, neginf=0)
        sizes, freedoms = np.array(found, float).T
        return cls(sizes, freedoms, skew)

    @property
    def unit_skew(self) -> Any:
        """The size of the skew of one row or cluster. For squared normal errors it is 2.8."""
        return np.abs(self.skew) * np.sqrt(self.freedom + 1)

    def tail(self, power: float = 2) -> Any:
        """The logarithm of how much to lengthen the arm on the side of the skew.

        Where a few large rows make the skew, most samples lack the still larger ones that the true
        mean includes. The constants come from simulations of log-normal and Student errors. The
        most that is needed, even beside one dominant row, grows with the `power` of the miss.
        """
        full = np.clip(np.sqrt(self.freedom + 1) / 2, 2, 4)  # few units cannot show much skew
        lean = np.minimum(np.abs(self.skew), 1)
        found = np.clip((self.unit_skew - 1) / full, 0, 1) * lean * (1.6 + 2.5 * lean)
        return np.minimum(found, 0.8 * max(power, 1))


def freedom_of(effective: Any) -> Any:
    return np.where(effective > FEWEST - 1e-9, effective - 1, np.nan)


def larger(doubtful: Any, sure: Any) -> Any:
    """The maximum, or `sure` where the other is NaN."""
    return np.where(doubtful > sure, doubtful, sure)


def in_waves(parts: Array) -> Array:
    """The slow components that several series have in common."""
    waves = [slow_waves(x) for x in parts]
    return np.array([x[: min(map(len, waves))] for x in waves])


def normal_critical(level: float) -> float:
    return NormalDist().inv_cdf((1 + level) / 2)


def critical(level: float, freedom: Any) -> Any:
    from scipy.special import stdtrit

    if np.size(freedom) == 1:
        return stdtrit(freedom, (1 + level) / 2)
    distinct, places = np.unique(freedom, return_inverse=True)  # each costs a microsecond
    return stdtrit(distinct, (1 + level) / 2)[places]


def arms(error: Error, level: float, t: Any, tails: Any, one_sided: bool) -> list[Any]:
    """How far an interval reaches below and above the estimate, each lengthened by its tail.

    The long arm grows steadily with the skew, which that of Hall's (1992) cubic transformation does
    not. The short one is Hall's if the skew is known to be `one_sided`. Otherwise that side may yet
    turn out to be the long one. `t` is the critical value.
    """
    size = np.where(error.size > 0, error.size, np.nan)  # equal rows say nothing of their spread
    short = t
    if one_sided:
        a = np.abs(error.skew) / 3
        root = (1 + 3 * a * np.abs(t - a / 2)) ** (1 / 3)
        short = 3 * np.abs(t - a / 2) / (root * root + root + 1)  # (root - 1) / a, even for a = 0
    rate = normal_critical(level) / 1.96
    return [
        size * np.where(lean > 0, t, short) * np.exp((0.9 * np.clip(lean, 0, 1) + tail) * rate)
        for lean, tail in zip((-error.skew, error.skew), tails, strict=True)
    ]


def wilson(share: Any, effective: Any, level: float, freedom: Any = np.inf) -> tuple[Any, Any]:
    """The score interval for a proportion of so many independent rows.

    Where one outcome has only a few rows, it reaches Poisson's bound for them, or it would cover as
    little as 0.84 (Brown, Cai and DasGupta, 2001). The bound is in Wilson and Hilferty's form.
    """
    pull = critical(level, freedom) ** 2 / effective
    middle = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * share * (1 - share) + pull * pull / 4) / (1 + pull)
    z, floors = NormalDist().inv_cdf(level), []
    for few in (share * effective, (1 - share) * effective):
        root = np.maximum(1 - 1 / (9 * few) - z / (3 * np.sqrt(few)), 0)
        is_few = (few > 0) & (few < np.where(effective > 50, 3.5, 2.5))
        floors.append(np.where(is_few, few * root * root * root / effective, 1))
    return np.minimum(middle - half, floors[0]), np.maximum(middle + half, 1 - floors[1])


def paired(difference: Any, error: Error, level: float) -> tuple[Any, Any, Any]:
    """The t interval for a difference, and the two-sided p-value of there being none.

    Where the differences have a heavy tail, the arm on that side is longer, since one model's rare
    large losses may be missing. It takes less of a tail if they would cancel the difference.
    """
    from scipy.special import stdtr

    opposes = error.skew * difference < 0
    heavy = np.clip((error.unit_skew - np.where(opposes, 2.5, 4.5)) / 1.5, 0, 1)
    stretch = np.exp(np.nan_to_num(heavy * (0.9 * np.abs(error.skew) + error.tail())))
    limit = critical(level, error.freedom)
    half = limit * error.size
    t = np.where((difference == 0) & (error.size == 0), 0, np.abs(difference) / error.size)
    # Even a mild skew makes a large t of the other sign far more common (Edgeworth's expansion).
    # The two seldom come together by luck, so ordinary data keeps the plain t test.
    lean = np.where(opposes & (t > _LARGE_T), np.clip(20 * np.abs(error.skew) - 2, 0, 1), 0)
    slower = 1 + 11 * np.nan_to_num(lean * np.abs(error.skew))
    tamed = np.where(t > _LARGE_T, _LARGE_T + (t - _LARGE_T) / slower, t)
    p = 2 * stdtr(error.freedom, -np.minimum(t / np.where(opposes, stretch, 1), tamed))
    stretch = np.maximum(stretch, slower + (1 - slower) * _LARGE_T / limit)
    # Rows that all differ alike give no spread to go by, only the chance that their signs agree.
    is_alike = t > 1e6
    p = np.where(is_alike, np.maximum(p, 2.0**-error.freedom), p)
    half = np.where(is_alike & (p > 1 - level), np.nan, half)
    below, above = (np.where(side * error.skew > 0, half * stretch, half) for side in (-1, 1))
    return difference - below, difference + above, p


def of_signs(difference: Any, share: Any, rows: Any, level: float) -> tuple[Any, Any, Any]:
    """McNemar's exact test, where so many rows, which are this share of all, differ by 1 or -1.

    The interval is Clopper and Pearson's for their balance, widened for the luck of their number.
    """
    from scipy.special import betainc, betaincinv

    is_same = ~(share > 1e-14) | ~(rows > 0.5)
    ups = rows * (1 + np.clip(difference / share, -1, 1)) / 2
    downs, tail = rows - ups, (1 - level) / 2
    p = np.minimum(2 * betainc(np.maximum(ups, downs), np.minimum(ups, downs) + 1, 0.5), 1)
    luck = critical(level, np.inf) * np.sqrt(np.maximum(1 - share, 0) * (rows + 2)) / rows
    ends = []
    for side, mine, others in ((-1, downs, ups), (1, ups, downs)):
        balance = np.where(others > 1e-6, 1 - 2 * betaincinv(others, mine + 1, tail), 1)
        arm = np.hypot(balance * share - side * difference, balance.clip(0) * share * luck)
        ends.append(np.where(is_same, 0, difference + side * arm))
    return ends[0], ends[1], np.where(is_same, 1, p)
