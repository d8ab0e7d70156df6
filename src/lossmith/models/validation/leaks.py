"""The search for test information in training. Each finding is a message with the remedy."""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np
from scipy import special

from lossmith.errors import count_of
from lossmith.inputs.columns import Array
from lossmith.models.validation.dataset import Dataset
from lossmith.models.validation.features import Features
from lossmith.models.validation.folds import Folds
from lossmith.models.validation.repeats import copied_rows

_SAMPLE = 256
_FALSE_ALARMS = 1e-4
_MANY_VALUES = 50
_FEW_VALUES = 9
_FEW_CELLS = 5


def find_leaks(data: Dataset, folds: Folds) -> list[str]:
    features, targets = Features(data.X), data.target.reshape(data.rows, -1)
    rows = np.arange(data.rows) if data.weights is None else np.flatnonzero(data.weights)
    return [
        *_repeated_rows(features, targets, rows, folds),
        *_split_groups(data, rows, folds),
        *_target_in_features(features, targets, rows, data.classes is not None),
    ]


def _codes(folds: Folds, rows: Array, codes: Array) -> Array:
    full = np.full(folds.rows, -1)
    full[rows] = codes
    return full


def _repeated_rows(features: Features, targets: Array, rows: Array, folds: Folds) -> Iterator[str]:
    if folds.trains is not None and (both := folds.shared(_codes(folds, rows, rows))).any():
        yield (
            f"Leak: cv puts {count_of(both.sum())} in both the training and the test part of a "
            "split, so the held-out scores are too good. Use splits whose parts do not overlap."
        )
    copies = copied_rows(features, targets, rows)
    if copies and (count := folds.shared(_codes(folds, *copies)).sum()):
        tested = count_of(int(np.count_nonzero(np.bincount(folds.tested))), "test row")
        yield (
            f"Leak: {count:,} of {tested} repeat{'s' * int(count == 1)} a training row, in every "
            "feature and the target, so the held-out scores may be too good. Remove the "
            "duplicates, or keep each row's copies together with groups=."
        )


def _split_groups(data: Dataset, rows: Array, folds: Folds) -> Iterator[str]:
    if data.groups is None:
        return
    if (split := folds.shared(_codes(folds, rows, data.groups[rows]))).any():
        count, total = len(np.unique(data.groups[split])), data.groups.max() + 1
        yield (
            f"Leak: cv puts {count:,} of {count_of(total, 'group')} on both sides of a split, "
            f"which affects {count_of(split.sum(), 'test row')}. Use a splitter that keeps groups "
            "whole, such as GroupKFold, or give cv as a number of folds."
        )


def _target_in_features(
    features: Features, targets: Array, rows: Array, is_class: bool
) -> Iterator[str]:
    sample = rows[:: len(rows) // _SAMPLE + 1]
    # Few rows can fall into order by luck, and each column is one more try.
    needed = np.log(2 * len(features.columns) * targets.shape[1] / _FALSE_ALARMS or 1)
    for j in features.columns:
        some = features.column(j, sample)
        if j in features.text and not is_class:
            continue
        for target in targets.T:
            if _following(*_known(some, target[sample]), is_class, 2 * _FEW_CELLS) is None:
                continue
            x, y = _known(features.column(j, rows), target[rows])
            allowed = _exceptions_allowed(y)
            if count := _rows_given_away(x, y, is_class, allowed, needed):
                equal = int(np.count_nonzero(x == y))
                is_equal = not is_class and equal >= len(x) - allowed
                is_copy, count = is_class or is_equal, equal if is_equal else count
                yield (
                    f"Leak: {features.name(j)} is "
                    f"{'a copy' if is_copy else 'a monotone transform'} of the target in "
                    f"{count:,} of {count_of(len(rows))}. Remove it from the features, unless "
                    "it is known before the target is."
                )
                break


def _known(x: Array, y: Array) -> tuple[Array, Array]:
    known = ~np.isnan(x)
    return x[known], y[known].astype(float)


def _exceptions_allowed(y: Array) -> int:
    """A few cells, or 0.5% of them, but never so many that a rare class could be among them."""
    uncommon = len(y) - np.unique(y, return_counts=True)[1].max(initial=0)
    return int(min(max(_FEW_CELLS, len(y) // 200), (uncommon + 19) // 20))


def _rows_given_away(x: Array, y: Array, is_class: bool, allowed: int, needed: float) -> int:
    """How many rows x gives y away in: all but `allowed` at most, or else 0."""
    total = len(x)
    # In a target with few values a changed cell can still be in order, so try it as classes too.
    for as_class in (True,) if is_class else (False, True):
        if (kept := _following(x, y, as_class, allowed - (total - len(x)))) is None:
            break
        x, y = x[kept], y[kept]
        # Each choice of rows to leave out is one more try.
        if _gives_away(x, y, as_class, needed + (total - len(x)) * np.log(total or 1)):
            return len(x)
    return 0


def _following(x: Array, y: Array, is_class: bool, allowed: int) -> Array | None:
    """The rows in which x is the same within each class, or else never turns back as y grows.

    None if that leaves out more than `allowed` rows.
    """
    if is_class:
        return _usual_in_class(x, y, allowed)
    best = None
    for signed in (x, -x):
        order = np.lexsort((signed, y))
        if (kept := _longest_rise(signed[order], allowed)) is not None:
            best, allowed = order[kept], len(x) - len(kept) - 1
    return best


def _usual_in_class(x: Array, y: Array, allowed: int) -> Array | None:
    if len(np.unique(x)) > len(classes := np.unique(y)) + allowed:
        return None
    order = np.lexsort((x, y))
    x, y = x[order], y[order]
    starts = np.flatnonzero(np.r_[True, (x[1:] != x[:-1]) | (y[1:] != y[:-1])][: len(x)])
    starts = starts[np.argsort(-np.diff(np.r_[starts, len(x)]), kind="stable")]
    usual = x[starts[np.unique(y[starts], return_index=True)[1]]]
    kept: Array = order[x == usual[np.searchsorted(classes, y)]]
    return kept if len(x) - len(kept) <= allowed else None


def _longest_rise(values: Array, allowed: int) -> Array | None:
    """The positions of a longest subsequence that never falls, by patience sorting."""
    falls = np.count_nonzero(values[1:] < values[:-1])
    if falls > allowed:  # leaving out a value removes one fall at most
        return None
    if not falls:
        return np.arange(len(values))
    tails: list[float] = []
    depths = []
    for i, value in enumerate(values.tolist()):
        depths.append(depth := bisect_right(tails, value))
        tails[depth : depth + 1] = [value]
        if i + 1 - len(tails) > allowed:
            return None
    kept: list[int] = []
    for i in reversed(range(len(values))):
        if depths[i] == len(tails) - 1 - len(kept):
            kept.append(i)
    return np.array(kept[::-1])


def _gives_away(x: Array, y: Array, is_class: bool, needed: float) -> bool:
    """Whether an x that follows y is too fine for that to be luck, or a strong honest effect."""
    counts = [np.unique(values, return_counts=True)[1] for values in (x, y)]
    coarse, fine = sorted(counts, key=len)
    arrangements = special.gammaln(len(x) + 1) - special.gammaln(coarse + 1).sum()
    if arrangements < needed:
        return False
    if len(coarse) == len(np.unique(np.c_[x, y], axis=0)):  # one to one
        return True
    # A feature with a few levels and a large effect also sorts the target into bands.
    if is_class or len(coarse) <= _FEW_VALUES:
        return False
    return len(coarse) > min(_MANY_VALUES, 0.6 * len(fine)) or _bands_touch(x, y)


def _bands_touch(x: Array, y: Array) -> bool:
    """Rounding cuts y into bands that touch, where a large effect leaves gaps between them."""
    order = np.argsort(x)
    x, y = x[order], y[order]
    starts = np.flatnonzero(np.r_[True, x[1:] != x[:-1]])
    low, high = np.sort(np.minimum.reduceat(y, starts)), np.sort(np.maximum.reduceat(y, starts))
    return bool(np.median(low[1:] - high[:-1]) < np.median(high - low) / 3)
