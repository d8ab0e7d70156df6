"""States for the metrics that no fixed set of sums can give: ranks, confusions and whole rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np

from lossmith.core.columns import Array
from lossmith.core.labels import Labels, check_class_count, in_order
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


class Influence(NamedTuple):
    """How a value depends on some rows."""

    slopes: Array  # its derivative by each row's weight
    rests_on: Array  # a mask of the rows whose number limits what is known, such as the positives


class Share(NamedTuple):
    """What the interval of a value between 0 and 1 needs. Nothing is computed until asked for."""

    scale: Literal["proportion", "jaccard", "logit"]
    spread: Callable[[], tuple[float, float]]  # its variance, and the effective rows it rests on
    influence: Callable[[Rows], Influence]


def effective_rows(weights: Array, norms: Array | None = None) -> float:
    """Kish's number. For weights that are sums over rows, `norms` are the root sums of squares."""
    shares = (weights if norms is None else norms) / weights.sum()
    return float(1 / (shares @ shares)) if len(shares) else 0.0


class Outcome(NamedTuple):
    value: Any
    undefined: str = ""  # why it is NaN
    share: Share | None = None


@dataclass(frozen=True)
class Recipe:
    """How a value follows from a summary. It is the `value` of a summary's node."""

    kind: type[Summary]
    finish: Callable[..., Outcome]
    options: tuple[Any, ...] = ()

    def __str__(self) -> str:
        return f"{self.finish.__qualname__}{self.options}"


class _Run(NamedTuple):
    values: Array
    weights: Array
    # The root sum of squares of each value's weights, which cannot overflow as the sum could.
    norms: Array | None  # None if the rows have no weights

    def all_norms(self) -> Array:
        return np.sqrt(self.weights) if self.norms is None else self.norms


class Tally:
    """Distinct values in order, and the weight of each.

    They are held as a few sorted runs, each under half as long as the one before, so that merging
    many batches takes n log n time.
    """

    def __init__(self, runs: Sequence[_Run]) -> None:
        self._runs = runs

    @classmethod
    def of(cls, values: Array, weights: Array | None) -> Tally:
        return cls([_distinct(values, weights, weights)])

    def merge(self, other: Tally) -> Tally:
        runs = sorted([*self._runs, *other._runs], key=lambda run: -len(run[0]))
        for at in range(len(runs) - 1, 0, -1):
            if 2 * len(runs[at][0]) >= len(runs[at - 1][0]):
                runs[at - 1 : at + 1] = [_joined(runs[at - 1 : at + 1])]
        return Tally(runs)

    @cached_property
    def _whole(self) -> _Run:
        self._runs = [_joined(self._runs) if len(self._runs) > 1 else self._runs[0]]
        return self._runs[0]

    @property
    def values(self) -> Array:
        return self._whole.values

    @property
    def weights(self) -> Array:
        return self._whole.weights

    @property
    def norms(self) -> Array:
        return self._whole.all_norms()

    def quantile(self, level: float) -> float:
        """What minimises the pinball loss: the midpoint, where a whole interval does."""
        below = np.cumsum(self.weights, dtype=np.longdouble)
        # The slack keeps weights of 0.1 and of 1 in agreement about an exact tie.
        ends = below.searchsorted(level * below[-1] * (1 + np.array([-1e-14, 1e-14])))
        low, high = self.values[ends.clip(max=len(below) - 1)]
        return float(low / 2 + high / 2 if low != high else low)


def _distinct(values: Array, weights: Array | None, norms: Array | None, kind: Any = None) -> _Run:
    if weights is None:
        values, weights = np.sort(values), np.broadcast_to(1.0, len(values))
    else:
        order, is_one_row_each = values.argsort(kind=kind), norms is weights
        values, weights = values[order], weights[order]
        norms = None if norms is None else weights if is_one_row_each else norms[order]
    is_new = values[1:] != values[:-1]
    if is_new.all():
        return _Run(values, weights, norms)
    starts = np.flatnonzero(np.concatenate([[True], is_new]))
    norms = None if norms is None else np.hypot.reduceat(norms, starts)
    return _Run(values[starts], np.add.reduceat(weights, starts), norms)


def _joined(runs: Sequence[_Run]) -> _Run:
    values = np.concatenate([run.values for run in runs])
    weights = np.concatenate([run.weights for run in runs])
    if all(run.norms is None for run in runs):
        norms = None
    elif all(run.norms is run.weights for run in runs):
        norms = weights
    else:
        norms = np.concatenate([run.all_norms() for run in runs])
    return _distinct(values, weights, norms, "stable")  # which merges runs that are sorted already


def columns_of(array: Array) -> Array:
    return array.T if array.ndim == 2 else array[None, :]


@dataclass(frozen=True)
class Values:
    """A tally for each column of one array."""

    tallies: Sequence[Tally]

    @classmethod
    def collect(cls, sample: Sample) -> Self:
        return cls([Tally.of(column, sample.weights) for column in columns_of(sample.arrays[0])])

    def merge(self, other: Self) -> Self:
        return type(self)(list(map(Tally.merge, self.tallies, other.tallies)))


@dataclass(frozen=True)
class Ranks:
    """For each column of scores, a tally of the negative rows and then one of the positive."""

    tallies: Sequence[Tally]
    rows: Rows  # kept for several columns, whose errors go together row by row

    @classmethod
    def collect(cls, sample: Sample) -> Self:
        (truths, scores), weights = map(columns_of, sample.arrays), sample.weights

        def tally(part: int) -> Tally:
            rows = truths[part // 2] == part % 2
            chosen = None if weights is None else weights.compress(rows)
            return Tally.of(scores[part // 2].compress(rows), chosen)

        threads = scores.size // _ROWS_WORTH_A_THREAD
        rows = Rows(())
        if len(scores) > 1:
            rows = Rows.collect(sample._replace(arrays=[truths.T == 1, scores.T]))
        return cls(run_all(tally, range(2 * len(scores)), threads), rows)

    def merge(self, other: Self) -> Self:
        tallies = list(map(Tally.merge, self.tallies, other.tallies))
        return type(self)(tallies, self.rows.merge(other.rows))

    @property
    def classes(self) -> list[tuple[Tally, Tally]]:
        return list(zip(self.tallies[::2], self.tallies[1::2], strict=True))


@dataclass(frozen=True)
class Confusion:
    """The weight of each pair of a true and a predicted class that occurs."""

    classes: Labels
    cells: dict[tuple[Hashable, Hashable], float]
    norms: dict[tuple[Hashable, Hashable], float]  # the root sum of squares of its rows' weights

    @classmethod
    def collect(cls, sample: Sample) -> Self:
        (truth, predicted), classes = sample.arrays, sample.labels[0] or ()
        size = len(classes)
        codes = truth.astype(np.intp) * size + predicted.astype(np.intp)
        run = _counted(codes, sample.weights, is_dense=size * size <= _DENSE_CELLS)
        pairs = [(classes[code // size], classes[code % size]) for code in run.values.tolist()]
        cells, norms = (
            dict(zip(pairs, x.tolist(), strict=True)) for x in (run.weights, run.all_norms())
        )
        return cls(classes, cells, norms)

    def merge(self, other: Self) -> Self:
        cells = self.cells | {pair: self.cells.get(pair, 0) + w for pair, w in other.cells.items()}
        norms = self.norms | {
            pair: math.hypot(self.norms.get(pair, 0), x) for pair, x in other.norms.items()
        }
        same = self.classes == other.classes
        classes = self.classes if same else in_order({*self.classes, *other.classes})
        check_class_count(len(classes))
        return type(self)(classes, cells, norms)


def _counted(codes: Array, weights: Array | None, *, is_dense: bool) -> _Run:
    if not is_dense:
        return _distinct(codes, weights, weights)
    sums = np.bincount(codes, weights)
    used = np.flatnonzero(sums)
    if weights is None or not len(used):
        return _Run(used, sums[used], None)
    squares = np.bincount(codes, np.square(weights / sums.max()))
    return _Run(used, sums[used], np.sqrt(squares[used]) * sums.max())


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

    def weights(self) -> Array:
        return np.concatenate(
            [np.ones(len(s.arrays[0])) if s.weights is None else s.weights for s in self.samples]
        )

    def joined(self) -> Sample:
        """As one sample, for arrays of numbers: positions among labels differ between samples."""
        arrays = [np.concatenate(x) for x in zip(*(s.arrays for s in self.samples), strict=True)]
        return Sample(arrays, self.weights(), [None] * len(arrays))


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
