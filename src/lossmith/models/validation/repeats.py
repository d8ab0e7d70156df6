"""Rows that are copies of one another, told from rows that are equal by chance."""

from collections import deque

import numpy as np
from scipy import special

from lossmith.inputs.columns import Array
from lossmith.inputs.factorising import mixed
from lossmith.models.validation.features import Features

_MARGIN = 20  # times what chance would give, since the estimate of that is rough
_FALSE_ALARMS = 1e-3  # three copies among a few rounded measurements are about this unlikely
_FEW_VALUES = 20
_NEAR_MISS_COLUMNS = 32
_NEIGHBOURS = 3
_ENOUGH_PAIRS = 10


def copied_rows(features: Features, targets: Array, rows: Array) -> tuple[Array, Array] | None:
    """Those of `rows` that equal another in all features and targets, and a code for each set.

    None if there are none, or no more than the values' coarseness explains.
    """
    suspects, keys = rows, np.zeros(len(rows), np.uint64)
    for j, target in enumerate(targets.T):
        keys += _hash(target[rows], -1 - j)
    if features.is_sparse:
        keys += _sparse_keys(features)[rows]
    for j in () if features.is_sparse else features.columns:
        # A row that is unique so far is cleared, so continuous data ends the search at once.
        if j & (j - 1) == 0:
            suspects, keys = _repeated(suspects, keys)
            if not len(suspects):
                return None
        keys += _hash(features.column(j, suspects), j)
    suspects, keys = _repeated(suspects, keys)
    if not len(suspects):
        return None
    pairs = _pairs(keys)
    expected = _pairs_by_chance(features, targets, rows, pairs)
    if pairs <= _MARGIN * expected or special.pdtrc(pairs - 1, expected) > _FALSE_ALARMS:
        return None
    return suspects, np.unique(keys, return_inverse=True)[1]


def _pairs_by_chance(features: Features, targets: Array, rows: Array, pairs: float) -> float:
    """How many pairs of equal rows there would be without copying: the larger of two estimates.

    One takes each column to depend only on its neighbours, as those of a one-hot code do. The other
    counts near misses, rows that differ in one column alone, which chance makes and copying
    does not.
    """
    all_pairs = len(rows) * (len(rows) - 1) / 2
    keys = _sparse_keys(features)[rows] if features.is_sparse else np.zeros(len(rows), np.uint64)
    ties, chained = {}, {}
    recent: deque[Array] = deque(maxlen=_NEIGHBOURS)

    def column(j: int) -> Array:
        return features.column(j, rows) if j >= 0 else targets[rows, -1 - j].astype(float)

    outputs = range(-targets.shape[1], 0)
    for j in [*features.columns, *outputs]:
        values = column(j)
        ties[j] = _tie_rate(values, pairs, all_pairs, j not in features.text)
        hashes, chained[j] = _hash(values, j), ties[j]
        if j < 0 or not features.is_sparse:
            keys += hashes
        if j >= 0:
            before = sum(recent, np.zeros_like(keys))
            if (agreeing := _pairs(before) - pairs) >= _ENOUGH_PAIRS:
                chained[j] = max(ties[j], (_pairs(before + hashes) - pairs) / agreeing)
            recent.append(hashes)
        if ties[j] == 0 and j >= 0 and sum(rate == 0 for rate in ties.values()) > 1:
            return 0.0  # two continuous columns never agree by chance

    varied = sorted((j for j in features.columns if ties[j] < 1), key=ties.__getitem__)
    misses = {
        j: _pairs(keys - _hash(column(j), j)) - pairs
        for j in [*varied[:_NEAR_MISS_COLUMNS], *outputs]
        if ties[j] < 1
    }
    # A target that the features determine adds no evidence.
    independent = all_pairs * np.prod([chained[j] for j in ties if j >= 0 or misses.get(j)])
    # The median, since copies that were edited make near misses too, in a column or two.
    near = [n * ties[j] / (1 - ties[j]) for j, n in misses.items() if n]
    return max(float(independent), float(np.median(near or [0])))


@np.errstate(all="ignore")
def _tie_rate(values: Array, pairs: float, all_pairs: float, is_ordered: bool) -> float:
    """The chance that two rows agree in this column, with the `pairs` under suspicion left out."""
    levels, counts = np.unique(values, return_counts=True)
    rate = (counts @ (counts - 1.0) / 2 - pairs) / max(all_pairs - pairs, 1)
    if len(levels) <= max(1, min(_FEW_VALUES, len(values) // 3)):
        return max(float(rate), 1 / len(levels))
    counts, levels = counts[np.isfinite(levels)], levels[np.isfinite(levels)]
    if not is_ordered or len(levels) < 2:
        return float(rate)
    # Rounded numbers can take only so many values within their range.
    for decimals in range(4):
        if np.array_equal(levels, levels.round(decimals)):
            rate = max(rate, 1 / (2 + np.ptp(levels) * 10**decimals))
            break
    # And they are equal about as often as they are one step apart.
    gaps = np.diff(levels)
    steps = np.flatnonzero(gaps <= 1.001 * gaps.min(initial=np.inf))
    if len(steps) > 2:
        rate = max(rate, counts[steps] @ counts[steps + 1] / (2 * all_pairs))
    return float(rate)


def _repeated(rows: Array, keys: Array) -> tuple[Array, Array]:
    ordered = np.sort(keys)
    if not (same := ordered[1:] == ordered[:-1]).any():
        return rows[:0], keys[:0]
    kept = np.argsort(keys)[np.r_[same, False] | np.r_[False, same]]
    kept.sort()
    return rows[kept], keys[kept]


def _pairs(keys: Array) -> float:
    counts = np.unique(keys, return_counts=True)[1]
    return float(counts @ (counts - 1.0) / 2)


def _sparse_keys(features: Features) -> Array:
    X = features.X
    totals = np.r_[np.uint64(0), _hash(X.data, X.indices).cumsum()]
    keys: Array = np.diff(totals[X.indptr])
    return keys


def _hash(values: Array, column: int | Array) -> Array:
    """64 bits for each cell, which add up to a row's key. A zero adds nothing."""
    numbers = np.add(values, 0.0, dtype=float)  # which turns -0.0 into 0.0
    numbers[np.isnan(numbers)] = np.nan
    salt = mixed(np.atleast_1d(column).astype(np.uint64)) | np.uint64(1)
    return mixed(mixed(numbers.view(np.uint64)) * salt)
