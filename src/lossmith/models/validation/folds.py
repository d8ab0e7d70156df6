"""From the `cv` argument to the rows that each fold trains and tests on."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn import model_selection

from lossmith.errors import InputError, count_of
from lossmith.inputs.columns import Array
from lossmith.models.validation.dataset import Dataset


@dataclass(frozen=True)
class Folds:
    """Without `trains`, each row is tested once, by a model fitted to all the other folds."""

    rows: int
    tests: list[Array] | Array
    trains: list[Array] | None = None

    def __len__(self) -> int:
        return len(self.tests)

    def train(self, fold: int) -> Array:
        return np.flatnonzero(self.of_row != fold) if self.trains is None else self.trains[fold]

    @cached_property
    def tested(self) -> Array:
        """The test rows of all the folds, one fold after another."""
        return np.concatenate(self.tests) if isinstance(self.tests, list) else self.tests.ravel()

    @cached_property
    def of_tested(self) -> Array:
        """The fold of each entry of `tested`."""
        sizes = list(map(len, self.tests)) if isinstance(self.tests, list) else 1
        return np.repeat(np.arange(len(self)), sizes)

    @cached_property
    def by_row(self) -> Array:
        """What puts `tested` in the order of the data."""
        return np.argsort(self.tested, kind="stable")

    @cached_property
    def of_row(self) -> Array:
        """The fold that tests each row, if there are no `trains`."""
        folds = np.empty(self.rows, np.intp)
        folds[self.tested] = self.of_tested
        return folds

    @property
    def leaves_one_out(self) -> bool:
        return self.trains is None and len(self) == self.rows

    def shared(self, codes: Array) -> Array:
        """Which rows are tested by a model that was trained on their code. -1 is no code."""
        size = codes.max() + 2  # with a last place for -1
        if self.trains is None:
            one_fold, mixed = np.zeros(size, np.intp), np.zeros(size, bool)
            one_fold[codes] = self.of_row
            mixed[codes[one_fold[codes] != self.of_row]] = True
            found: Array = mixed[codes]
        else:
            found = np.zeros(self.rows, bool)
            for train, test in zip(self.trains, self.tests, strict=True):
                seen = np.zeros(size, bool)
                seen[codes[train]] = True
                found[test] |= seen[codes[test]]
        found[codes < 0] = False
        return found


def make_folds(cv: Any, data: Dataset, seed: int) -> Folds:
    if isinstance(cv, str) and cv == "loo":
        return _leave_one_out(data)
    if isinstance(cv, Integral) and int(cv) >= 2:
        return _k_folds(int(cv), data, seed)
    if isinstance(cv, Real) and 0 < float(cv) < 1:
        return _split(_holdout(data)(1, test_size=float(cv), random_state=seed), data)
    if not isinstance(cv, str | bytes | type):
        if hasattr(cv, "split"):
            return _split(cv, data)
        if isinstance(cv, Iterable):
            return _from_pairs(cv, data.rows)
    raise InputError(
        'cv must be a number of folds (2 or more), a test fraction between 0 and 1, "loo" or a '
        f"scikit-learn splitter, not {cv!r}."
    )


def _check_enough(folds: int, data: Dataset) -> None:
    count, unit = (data.rows, "row") if data.groups is None else (data.groups.max() + 1, "group")
    if count < folds:
        are_units = data.units is not None and bool(np.all(data.units == data.groups))
        fix = " Units of per= are kept whole, unless cv is a splitter." * are_units
        raise InputError(f"Cannot make {folds:,} folds from {count_of(count, unit)}.{fix}")


def _leave_one_out(data: Dataset) -> Folds:
    _check_enough(2, data)
    if data.groups is None:
        return Folds(data.rows, np.arange(data.rows)[:, None])
    order = np.argsort(data.groups, kind="stable")
    return Folds(data.rows, np.split(order, np.bincount(data.groups).cumsum()[:-1]))


def _k_folds(count: int, data: Dataset, seed: int) -> Folds:
    _check_enough(count, data)
    if data.groups is not None:
        return _split(model_selection.GroupKFold(count, shuffle=True, random_state=seed), data)
    if data.classes is not None and np.bincount(data.target).max() >= count:
        return _split(model_selection.StratifiedKFold(count, shuffle=True, random_state=seed), data)
    # The folds of KFold(shuffle=True), without the cost of listing their training rows.
    order = np.random.RandomState(seed).permutation(data.rows)
    return Folds(data.rows, [np.sort(test) for test in np.array_split(order, count)])


def _holdout(data: Dataset) -> Any:
    if data.groups is not None:
        return model_selection.GroupShuffleSplit
    if data.classes is not None and np.bincount(data.target).min() > 1:
        return model_selection.StratifiedShuffleSplit
    return model_selection.ShuffleSplit


def _split(splitter: Any, data: Dataset) -> Folds:
    with warnings.catch_warnings():
        # The search for leaks says whether that did harm, and how much.
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        # A rare class needs no row in every fold, since the folds are pooled.
        warnings.filterwarnings("ignore", "The least populated class")
        try:
            pairs = list(splitter.split(data.X, data.y, data.groups))
        except ValueError as error:
            raise InputError(f"The rows cannot be split as cv asks: {error}") from error
    return _from_pairs(pairs, data.rows)


def _from_pairs(pairs: Iterable[Any], rows: int) -> Folds:
    positions = np.arange(rows)
    try:
        splits = [(positions[np.asarray(a)], positions[np.asarray(b)]) for a, b in pairs]
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(f"cv must give pairs of training and test positions: {error}") from None
    if not splits or not all(np.ndim(side) == 1 and len(side) for two in splits for side in two):
        raise InputError("cv must give at least one split, with rows on both sides of each.")
    trains, tests = map(list, zip(*splits, strict=True))

    def covers(parts: Iterable[Array]) -> bool:
        return bool((np.bincount(np.concatenate(list(parts)), minlength=rows) == 1).all())

    return Folds(rows, tests, None if covers(tests) and all(map(covers, splits)) else trains)
