"""The search for test information in training. Each finding is a message with the remedy."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import special

from lossmith.core.columns import Array
from lossmith.errors import count_of
from lossmith.training.dataset import Dataset
from lossmith.training.features import Features
from lossmith.training.folds import Folds
from lossmith.training.repeats import copied_rows

_SAMPLE = 256
_FALSE_ALARMS = 1e-4
_MANY_VALUES = 50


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
            if not _may_follow(*_known(some, target[sample]), is_class):
                continue
            x, y = _known(features.column(j, rows), target[rows])
            if _may_follow(x, y, is_class) and _gives_away(x, y, is_class, needed):
                is_copy = is_class or np.array_equal(x, y)
                yield (
                    f"Leak: {features.name(j)} is "
                    f"{'a copy' if is_copy else 'a monotone transform'} of the target in "
                    f"{len(x):,} of {count_of(len(rows))}. Remove it from the features, unless "
                    "it is known before the target is."
                )
                break


def _known(x: Array, y: Array) -> tuple[Array, Array]:
    known = ~np.isnan(x)
    return x[known], y[known].astype(float)


def _may_follow(x: Array, y: Array, is_class: bool) -> bool:
    """Whether x is the same within each class, or else never turns back as y grows."""
    order = np.lexsort((x, y))
    rising, y = x[order], y[order]
    if is_class:
        return bool(((rising[1:] == rising[:-1]) | (y[1:] != y[:-1])).all())
    if (rising[1:] >= rising[:-1]).all():
        return True
    falling = rising[np.lexsort((-rising, y))]
    return bool((falling[1:] <= falling[:-1]).all())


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
    return not is_class and (len(coarse) > _MANY_VALUES or len(coarse) > max(9, 0.6 * len(fine)))
