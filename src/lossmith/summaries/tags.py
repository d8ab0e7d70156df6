"""Rows that each have several tags: which are true, and which were predicted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.inputs.labels import Labels
from lossmith.summaries.counts import Counts
from lossmith.summaries.rows import Rows, Sample
from lossmith.summaries.sorting import MANY_ROWS, without_ties

_MOST_PACKED = 31  # tags whose two bits each fit in one integer


class Tags(Rows):
    """Of two masks with a column for each tag. Rows stay whole, as their tags err together."""

    @classmethod
    def collect(
        cls, sample: Sample, size: int, labels: Sequence[Labels | None], *, kept: bool = False
    ) -> Self:
        return cls.of(sample._replace(arrays=[x == 1 for x in sample.arrays]), size, kept=kept)

    def _shrunk(self, sample: Sample) -> Sample:
        width = sample.arrays[0].shape[1]
        if width > _MOST_PACKED or sample.length < MANY_ROWS:
            return sample
        bits = 1 << np.arange(2 * width)
        packed = sample._replace(arrays=[np.hstack(sample.arrays) @ bits])
        found = without_ties(packed, self.size)
        if found is packed:
            return sample
        return found._replace(arrays=np.hsplit(found.arrays[0][:, None] & bits > 0, 2))


class TagCounts(Counts):
    """Every tag has a slot in every cell."""

    def __init__(self, tags: Tags) -> None:
        (truth, picked), _, cells, _ = tags.whole
        self.rows, width = tags, truth.shape[1]
        self.cells, self.classes = np.divmod(np.arange(tags.size * width), width)
        # Where each tag of each row stands in a flat table of slots by counts.
        self._places = (~truth).view(np.uint8) + 2 * (~picked).view(np.uint8) + 4 * np.arange(width)
        if cells is not None:
            self._places += cells[:, None] * np.int64(4 * width)

    def tabled(self, x: Array) -> Array:
        each = None if self.rows.whole.weights is None else x.repeat(self._places.shape[1])
        sums = np.bincount(self._places.ravel(), each, 4 * len(self.cells))
        return sums.reshape(-1, 4).T.astype(float)

    def of_rows(self, table: Array) -> Array:
        return np.asarray(table.T.ravel()[self._places].sum(axis=1))

    def members(self) -> tuple[Array, Array]:
        row, tag = np.nonzero(self.rows.whole.arrays[0])
        return self._places[row, tag] // 4, row
