"""The rows of all the cells of a state, in columns: what every summary is made of."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from lossmith.errors import InputError
from lossmith.inputs.columns import Array
from lossmith.inputs.labels import Labels

_BULKY = 1 << 16  # values


class Sample(NamedTuple):
    """Valid rows that count. Nothing else writes to its arrays."""

    arrays: Sequence[Array]
    weights: Array | None = None
    cells: Array | None = None  # each row's cell, unless all are in the first
    # Where a row stands for several equal ones: the root sum of squares of their weights, which
    # cannot overflow as the sum could.
    norms: Array | None = None

    @property
    def length(self) -> int:
        return len(self.arrays[0])

    def take(self, rows: Any) -> Sample:
        arrays, *others = self
        return Sample([x[rows] for x in arrays], *(x if x is None else x[rows] for x in others))

    def all_weights(self) -> Array:
        return np.ones(self.length) if self.weights is None else self.weights

    def all_norms(self) -> Array:
        return self.all_weights() if self.norms is None else self.norms

    def all_cells(self) -> Array:
        return np.zeros(self.length, np.intp) if self.cells is None else self.cells


class _Piece(NamedTuple):
    """A sample whose cells move without a pass over its rows."""

    sample: Sample
    places: Array | None = None  # where each of its cells now is, if any has moved

    def moved(self, places: Array) -> _Piece:
        return _Piece(self.sample, places if self.places is None else places[self.places])

    @property
    def is_bulky(self) -> bool:
        """Rows of many columns never shrink, so to join them early would only copy them."""
        last = self.sample.arrays[-1]
        return last.ndim > 1 and last.size >= _BULKY

    def cells(self) -> Array:
        cells = self.sample.all_cells()
        return cells if self.places is None else self.places[cells]


class Rows:
    """A few pieces, each under half as long as the one before, so that many batches merge in
    n log n time. A subclass may add equal rows together, unless the rows are `kept` for pairing.
    """

    def __init__(self, pieces: Sequence[_Piece], size: int, labels: Labels, kept: bool) -> None:
        self._pieces, self.size, self.labels, self.kept = pieces, size, labels, kept

    @classmethod
    def of(cls, sample: Sample, size: int = 1, labels: Labels = (), *, kept: bool = False) -> Self:
        return cls([_Piece(sample)], size, labels, kept)

    @classmethod
    def collect(
        cls, sample: Sample, size: int, labels: Sequence[Labels | None], *, kept: bool = False
    ) -> Self:
        """Of `size` cells. An array that has labels holds positions among them."""
        arrays = [
            x.astype(float, copy=False) if names is None else np.array(names)[x.astype(np.intp)]
            for x, names in zip(sample.arrays, labels, strict=True)
        ]
        return cls.of(sample._replace(arrays=arrays), size, kept=kept)

    def pooled(self, places: Array, size: int) -> Self:
        """With each cell as the one of `size` new cells that `places` says. No row moves."""
        if size == self.size and (size == 1 or (places == np.arange(size)).all()):
            return self
        return type(self)([p.moved(places) for p in self._pieces], size, self.labels, self.kept)

    def merged(self, other: Self, places: Array, size: int) -> Self:
        """The cells of this and then of the other, pooled."""
        a, b = self.pooled(places[: self.size], size), other.pooled(places[self.size :], size)
        if a.is_empty or b.is_empty:
            return b if a.is_empty else a
        a, b = a._aligned(b)
        pieces = list(a._pieces)
        for piece in b._pieces:
            joining, length = [piece], piece.sample.length
            while pieces and 2 * length >= pieces[-1].sample.length and not pieces[-1].is_bulky:
                length += pieces[-1].sample.length
                joining.insert(0, pieces.pop())
            pieces.append(a._settled(joining) if len(joining) > 1 else piece)
        return type(self)(pieces, size, a.labels, self.kept)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ([_Piece(self.compact)], self.size, self.labels, self.kept)

    @property
    def compact(self) -> Sample:
        """All the rows, or fewer that give the same results."""
        return self._settled(self._pieces).sample

    def _settled(self, pieces: Sequence[_Piece]) -> _Piece:
        sample = _joined(pieces, self.size)
        return _Piece(sample if self.kept else self._shrunk(sample))

    def _shrunk(self, sample: Sample) -> Sample:
        """Fewer rows that give the same results, where that is worth the time."""
        return sample

    def _aligned(self, other: Self) -> tuple[Self, Self]:
        """The two, with arrays that mean the same."""
        return self, other

    def check_alike(self, other: Self) -> None:
        for mine, theirs in zip(*(x._pieces[0].sample.arrays for x in (self, other)), strict=True):
            if mine.shape[1:] != theirs.shape[1:]:
                raise InputError("Cannot combine rows whose numbers of columns differ.")

    @property
    def is_empty(self) -> bool:
        return not self._pieces[0].sample.length

    @cached_property
    def whole(self) -> Sample:
        """All the rows, in the order in which they came."""
        return _joined(self._pieces, self.size)

    def sum(self, x: Array) -> Array:
        """In each cell, of a number for each row."""
        cells = self.whole.cells
        if cells is not None:
            return np.bincount(cells, x, self.size)
        return np.array([np.count_nonzero(x) if x.dtype == bool else x.sum()], float)

    def each(self, x: Array) -> Array:
        """For each row, its cell's number."""
        return x if self.whole.cells is None else x[self.whole.cells]

    @cached_property
    def weights(self) -> Array:
        """Scaled within each cell, by a power of two, so that their squares are in range."""
        whole = self.whole
        return (
            np.broadcast_to(1.0, whole.length)
            if whole.weights is None
            else self._scaled(whole.weights)
        )

    def weighted(self, x: Array) -> Array:
        """Times those weights. Without any it is `x` itself."""
        return x if self.whole.weights is None else x * self.weights

    @cached_property
    def squares(self) -> Array:
        """Of those weights, summed over the rows that each row stands for."""
        _, weights, _, norms = self.whole
        if weights is None:
            return self.weights
        return np.square(self.weights if norms is None else self._scaled(norms))

    def _scaled(self, x: Array) -> Array:
        exponents = np.frexp(self.sum(self.whole.all_weights()))[1]
        return x * self.each(np.ldexp(1.0, -np.maximum(exponents, -1023)))

    def effective(self, chosen: Any = True) -> Array:
        """Kish's number of rows in each cell, of those that a mask chooses."""
        if self.whole.weights is None:
            return self.sum(np.broadcast_to(chosen, self.whole.length))
        return kish(self.sum(self.weights * chosen), self.sum(self.squares * chosen))


def kish(weight: Array, squares: Array) -> Array:
    """How many rows of equal weight would tell as much."""
    return np.where(squares > 0, weight * weight / squares, 0)


def effective_rows(weights: Array) -> float:
    shares = weights / weights.sum()
    return float(1 / (shares @ shares)) if len(shares) else 0.0


def columns_of(array: Array) -> Array:
    return array.T if array.ndim == 2 else array[None, :]


def _joined(pieces: Sequence[_Piece], size: int) -> Sample:
    samples = [piece.sample for piece in pieces]
    if len(pieces) == 1:
        return samples[0]._replace(cells=pieces[0].cells() if size > 1 else None)
    has_weights = any(s.weights is not None for s in samples)
    has_norms = any(s.norms is not None for s in samples)
    return Sample(
        [np.concatenate(x) for x in zip(*(s.arrays for s in samples), strict=True)],
        np.concatenate([s.all_weights() for s in samples]) if has_weights else None,
        np.concatenate([piece.cells() for piece in pieces]) if size > 1 else None,
        np.concatenate([s.all_norms() for s in samples]) if has_norms else None,
    )
