"""The error of a sum over periods, whose parts may be correlated with their neighbours."""

import numpy as np

from lossmith.inputs.columns import Array

FEWEST_PERIODS = 20


def freedom_in(periods: int) -> float:
    """The most independent components that so many periods are trusted to have."""
    return float(0.4 * periods ** (2 / 3))


def slow_waves(parts: Array) -> Array:
    """The series' slowest cosine components, each of which varies as its sum does.

    Their mean square holds a test's size better than Newey and West's variance (Lazarus, Lewis,
    Stock and Watson, 2018). Where the faster among them are clearly weaker, fewer are kept.
    """
    from scipy.fft import dct

    if len(parts) < FEWEST_PERIODS:
        return parts[:0]
    waves: Array = dct(parts, norm="ortho")[1:] * np.sqrt(len(parts))
    kept, doubt = int(freedom_in(len(parts))), 3.0
    while kept >= 8:
        power = waves[: 2 * kept] ** 2
        tilt = np.sum(power * np.cos(np.linspace(0, np.pi, len(power)))) / power.sum()
        if not tilt * np.sqrt(len(power)) > doubt:  # standard errors, for a flat spectrum
            break
        kept, doubt = kept // 2, 0.5
    return waves[:kept]


def unstacked(parts: Array) -> Array:
    """The sum in each period, if the rows look like equally long series laid end to end."""
    from scipy.special import fdtrc

    rows, total = len(parts), np.sum((parts - parts.mean()) ** 2) if len(parts) else 0
    small = np.arange(2, int(np.sqrt(rows)) + 1)
    small = small[rows % small == 0]
    lengths = [n for n in np.union1d(small, rows // small) if n >= FEWEST_PERIODS]
    best, chance = parts, 0.02 / max(len(lengths), 1)
    for length in lengths:
        sums = parts.reshape(-1, length).sum(axis=0)
        between = sums.var() * length * length / rows
        ratio = between / (length - 1) / max(total - between, 1e-12 * total) * (rows - length)
        if (p := fdtrc(length - 1, rows - length, ratio)) < chance:
            best, chance = sums, p
    return best
