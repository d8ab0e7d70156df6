"""States for the metrics that no fixed set of sums can give: ranks, confusions and whole rows."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from lossmith.core.columns import Array
from lossmith.core.labels import Labels, in_order
from lossmith.engine.threads import run_all
from lossmith.errors import InputError

_DENSE_CELLS = 1 << 20
_ROWS_WORTH_A_THREAD = 1 << 16


class Sample(NamedTuple):
    """The valid rows of one batch that count."""

    arrays: Sequence[Array]
    weights: Array | None
    labels: Sequence[Labels | None]  # for each array that holds positions in a tuple of labels
    clusters: Array | None = None  # a number for each row's cluster, or its place in time


class Summary(Protocol):
    @classmethod
    def collect(cls, sample: Sample) -> Self: ...

    def merge(self, other: Self) -> Self: ...


class Outcome(NamedTuple):
    value: Any
    undefined: str = ""  # why it is NaN


@dataclass(frozen=True)
class Recipe:
    """How a value follows from a summary. It is the `value` of a summary's node."""

    kind: type[Summary]
    finish: Callable[..., Outcome]
    options: tuple[Any, ...] = ()

    def __str__(self) -> str:
        return f"{self.finish.__qualname__}{self.options}"


class Tally:
    """Distinct values in order, and the weight of each.

    They are held as a few sorted runs, each under half as long as the one before, so that merging
    many batches takes n log n time.
    """

    def __init__(self, runs: Sequence[tuple[Array, Array]]) -> None:
        self._runs = runs

    @classmethod
    def of(cls, values: Array, weights: Array | None) -> Tally:
        return cls([_distinct(values, weights)])

    def merge(self, other: Tally) -> Tally:
        runs = sorted([*self._runs, *other._runs], key=lambda run: -len(run[0]))
        for at in range(len(runs) - 1, 0, -1):
            if 2 * len(runs[at][0]) >= len(runs[at - 1][0]):
                runs[at - 1 : at + 1] = [_joined(runs[at - 1 : at + 1])]
        return Tally(runs)

    @cached_property
    def _whole(self) -> tuple[Array, Array]:
        self._runs = [_joined(self._runs) if len(self._runs) > 1 else self._runs[0]]
        return self._runs[0]

    @property
    def values(self) -> Array:
        return self._whole[0]

    @property
    def weights(self) -> Array:
        return self._whole[1]

    def quantile(self, level: float) -> float:
        """What minimises the pinball loss: the midpoint, where a whole interval does."""
        below = np.cumsum(self.weights, dtype=np.longdouble)
        # The slack keeps weights of 0.1 and of 1 in agreement about an exact tie.
        ends = below.searchsorted(level * below[-1] * (1 + np.array([-1e-14, 1e-14])))
        low, high = self.values[ends.clip(max=len(below) - 1)]
        return float(low / 2 + high / 2 if low != high else low)


def _distinct(values: Array, weights: Array | None, kind: Any = None) -> tuple[Array, Array]:
    if weights is None:
        values, weights = np.sort(values), np.broadcast_to(1.0, len(values))
    else:
        order = values.argsort(kind=kind)
        values, weights = values[order], weights[order]
    is_new = values[1:] != values[:-1]
    if is_new.all():
        return values, weights
    starts = np.flatnonzero(np.concatenate([[True], is_new]))
    return values[starts], np.add.reduceat(weights, starts)


def _joined(runs: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    values, weights = map(np.concatenate, zip(*runs, strict=True))
    return _distinct(values, weights, "stable")  # which merges runs that are sorted already


def _columns(array: Array) -> Array:
    return array.T if array.ndim == 2 else array[None, :]


@dataclass(frozen=True)
class Values:
    """A tally for each column of one array."""

    tallies: Sequence[Tally]

    @classmethod
    def collect(cls, sample: Sample) -> Self:
        return cls([Tally.of(column, sample.weights) for column in _columns(sample.arrays[0])])

    def merge(self, other: Self) -> Self:
        return type(self)(list(map(Tally.merge, self.tallies, other.tallies)))


class Ranks(Values):
    """For each column of scores, a tally of the negative rows and then one of the positive."""

    @classmethod
    def collect(cls, sample: Sample) -> Self:
        (truths, scores), weights = map(_columns, sample.arrays), sample.weights

        def tally(part: int) -> Tally:
            rows = truths[part // 2] == part % 2
            chosen = None if weights is None else weights.compress(rows)
            return Tally.of(scores[part // 2].compress(rows), chosen)

        threads = scores.size // _ROWS_WORTH_A_THREAD
        return cls(run_all(tally, range(2 * len(scores)), threads))

    @property
    def classes(self) -> list[tuple[Tally, Tally]]:
        return list(zip(self.tallies[::2], self.tallies[1::2], strict=True))


@dataclass(frozen=True)
class Confusion:
    """The weight of each pair of a true and a predicted class that occurs."""

    classes: Labels
    cells: dict[tuple[Hashable, Hashable], float]

    @classmethod
    def collect(cls, sample: Sample) -> Self:
        (truth, predicted), classes = sample.arrays, sample.labels[0] or ()
        size = len(classes)
        codes = truth.astype(np.intp) * size + predicted.astype(np.intp)
        if size * size <= _DENSE_CELLS:
            weights = np.bincount(codes, sample.weights)
            codes = np.flatnonzero(weights)
            weights = weights[codes]
        else:
            codes, weights = _distinct(codes, sample.weights)
        pairs = ((classes[code // size], classes[code % size]) for code in codes.tolist())
        return cls(classes, dict(zip(pairs, weights.tolist(), strict=True)))

    def merge(self, other: Self) -> Self:
        cells = self.cells | {pair: self.cells.get(pair, 0) + w for pair, w in other.cells.items()}
        same = self.classes == other.classes
        return type(self)(
            self.classes if same else in_order({*self.classes, *other.classes}), cells
        )


@dataclass(frozen=True)
class Rows:
    """The samples themselves, for the intervals that need to pair rows or to group them."""

    samples: tuple[Sample, ...]

    @classmethod
    def collect(cls, sample: Sample) -> Self:
        weights = None if sample.weights is None else sample.weights.copy()
        return cls((sample._replace(arrays=[x.copy() for x in sample.arrays], weights=weights),))

    def merge(self, other: Self) -> Self:
        return type(self)(self.samples + other.samples)


@dataclass(frozen=True)
class Kept:
    """The rows themselves, batch by batch: the truth, the predictions and any weights."""

    batches: tuple[tuple[Array, Array, Array | None], ...]

    @classmethod
    def collect(cls, sample: Sample) -> Self:
        # Copies, since the caller may fill the same arrays with the next batch.
        y, p = (
            array.astype(float) if labels is None else np.array(labels)[array.astype(np.intp)]
            for array, labels in zip(sample.arrays, sample.labels, strict=True)
        )
        return cls(((y, p, None if sample.weights is None else sample.weights.copy()),))

    def merge(self, other: Self) -> Self:
        for mine, theirs in zip(self.batches[0][:2], other.batches[0][:2], strict=True):
            if mine.shape[1:] != theirs.shape[1:]:
                raise InputError("Cannot combine rows whose numbers of columns differ.")
        return type(self)(self.batches + other.batches)

    def arrays(self) -> tuple[Array, Array, Array | None]:
        ys, ps, ws = zip(*self.batches, strict=True)
        weights = None
        if any(w is not None for w in ws):
            weights = np.concatenate(
                [np.ones(len(y)) if w is None else w for y, _, w in self.batches]
            )
        return np.concatenate(ys), np.concatenate(ps), weights
