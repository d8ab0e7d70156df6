"""States for the metrics that no fixed set of sums can give: ranks, confusions and whole rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, Self

import numpy as np

from lossmith.engine.threads import run_all
from lossmith.errors import InputError
from lossmith.inputs.columns import Array
from lossmith.inputs.labels import Labels, check_class_count, in_order
from lossmith.summaries.tally import Run, Tally, distinct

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


def columns_of(array: Array) -> Array:
    return array.T if array.ndim == 2 else array[None, :]


@dataclass(frozen=True)
class Values:
    """A tally for each column of one array, which must be computed: an input is not copied."""

    tallies: Sequence[Tally]

    @classmethod
    def collect(cls, sample: Sample) -> Self:
        # The caller may fill the same array with the next batch's weights.
        weights = None if sample.weights is None else sample.weights.copy()
        return cls([Tally.of(column, weights) for column in columns_of(sample.arrays[0])])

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
            return Tally([distinct(scores[part // 2].compress(rows), chosen, chosen)])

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


def _counted(codes: Array, weights: Array | None, *, is_dense: bool) -> Run:
    if not is_dense:
        return distinct(codes, weights, weights)
    sums = np.bincount(codes, weights)
    used = np.flatnonzero(sums)
    if weights is None or not len(used):
        return Run(used, sums[used], None)
    squares = np.bincount(codes, np.square(weights / sums.max()))
    return Run(used, sums[used], np.sqrt(squares[used]) * sums.max())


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
