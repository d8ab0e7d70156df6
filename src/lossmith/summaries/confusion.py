"""The confusion matrix of each cell, as the pairs of a true and a predicted class that occur."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.inputs.labels import Labels, check_class_count, in_order
from lossmith.summaries.rows import Rows, Sample

_DENSE = 1 << 12  # so many possible codes are counted, however few the rows


class Confusion(Rows):
    """Its two arrays hold positions among its labels."""

    @classmethod
    def collect(
        cls, sample: Sample, size: int, labels: Sequence[Labels | None], *, kept: bool = False
    ) -> Self:
        sample = sample._replace(arrays=[x.astype(np.intp, copy=False) for x in sample.arrays])
        found = cls.of(sample, size, labels[0] or (), kept=kept)
        return found if kept else found._with(found._shrunk(sample))

    def _with(self, sample: Sample, labels: Labels | None = None) -> Self:
        return self.of(sample, self.size, labels or self.labels, kept=self.kept)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, len(self.labels), len(self.labels)

    def codes(self, sample: Sample) -> Array:
        """Each row's flat position in an array of that shape: by cell, truth and prediction."""
        codes: Array = sample.arrays[0] * len(self.labels)
        codes += sample.arrays[1]
        if sample.cells is not None:
            codes += sample.cells * np.int64(len(self.labels) ** 2)
        return codes

    def _shrunk(self, sample: Sample) -> Sample:
        return sample if sample.length < _DENSE else self._counted(sample)

    def _counted(self, sample: Sample) -> Sample:
        _, weights, cells, _ = sample
        shape, codes = self.shape, self.codes(sample)
        possible = np.arange(self.size * shape[1] ** 2) if is_dense(shape, len(codes)) else None
        if possible is None:
            possible, codes = np.unique(codes, return_inverse=True)
        sums = np.bincount(codes, weights, len(possible)).astype(float)
        if weights is None:
            norms = np.sqrt(sums)
        else:
            norms = (
                sums * np.bincount(codes, (sample.all_norms() / sums[codes]) ** 2, len(sums)) ** 0.5
            )
        used = np.flatnonzero(sums)
        places, *arrays = np.unravel_index(possible[used], shape)
        return Sample(arrays, sums[used], None if cells is None else places, norms[used])

    def _aligned(self, other: Self) -> tuple[Self, Self]:
        if self.labels is other.labels or self.labels == other.labels:
            return self, other
        labels = in_order({*self.labels, *other.labels})
        check_class_count(len(labels))
        places = {label: k for k, label in enumerate(labels)}
        a, b = (x.recoded([places[label] for label in x.labels], labels) for x in (self, other))
        return a, b

    def recoded(self, places: Sequence[int], labels: Labels) -> Self:
        """With each class as the one of some new labels that `places` says. No row moves."""
        if list(places) == list(range(len(places))):
            return type(self)(self._pieces, self.size, labels, self.kept)
        arrays = [np.take(places, x) for x in self.whole.arrays]
        return self._with(self.whole._replace(arrays=arrays), labels)

    def merge(self, other: Self) -> Self:
        """Of two that have one cell each."""
        return self.merged(other, np.zeros(2, np.intp), 1)

    def pairs(self) -> dict[tuple[Hashable, Hashable], float]:
        """The weight of each pair of labels, for one cell."""
        found = self._counted(self.whole)
        named = ([self.labels[k] for k in x.tolist()] for x in found.arrays)
        return dict(zip(zip(*named, strict=True), found.all_weights().tolist(), strict=True))


def is_dense(shape: Sequence[int], rows: int) -> bool:
    """Whether an array of that shape is a quicker way to count the rows than a sort is."""
    return bool(math.prod(map(int, shape)) <= _DENSE + 4 * rows)
