"""What a page shows of single rows, folded batch by batch into sketches."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.report.sketching.classes import of_classes
from lossmith.report.sketching.numbers import of_numbers, of_spreads
from lossmith.report.sketching.slices import LossBehind, Sketcher, Sketches, Slice, floats

_SLICE = 1 << 18  # numbers at a time, which bounds the temporary arrays


@dataclass(frozen=True)
class Details:
    """Each model's sketches by name. One that some rows could not have is dropped in a merge."""

    models: tuple[Sketches, ...] = ()
    negatives: frozenset[Hashable] = frozenset()  # what the truth calls `Rest.NEGATIVE`
    weighted: bool = False

    @classmethod
    def of(cls, batch: Batch, metrics: Sequence[Metric]) -> Details:
        """For a batch that the metrics have accepted. The caller silences NumPy."""
        batch = replace(batch, is_unusual=True)
        ways = (way(batch, metrics) for way in (of_classes, of_spreads, of_numbers))
        # A mean over units does not pool their rows, whose scales may have nothing in common.
        sketcher = None if batch.per else next(filter(None, ways), None)
        if sketcher is None:
            return cls()
        loss = LossBehind.among(metrics, batch, sketcher.reader)
        parts = [
            cls(tuple(sketcher.sketch(rows) for rows in models))
            for models in _slices(batch, sketcher, loss)
        ]
        first = cls((), sketcher.reading.seen.negatives, batch.weight is not None)
        return reduce(cls.merge, parts, first)

    def merge(self, other: Details) -> Details:
        models = self.models or other.models
        if self.models and other.models:
            models = tuple(
                {name: a[name].merge(b[name]) for name in a if name in b}
                for a, b in zip(self.models, other.models, strict=True)
            )
        return Details(models, self.negatives | other.negatives, self.weighted or other.weighted)


def _slices(batch: Batch, sketcher: Sketcher, loss: LossBehind | None) -> Iterator[Iterator[Slice]]:
    """Some of the rows that count, for each model in turn."""
    columns = sketcher.reading.columns
    step = _SLICE // max(1, columns[1].width) + 1
    for start in range(0, len(batch), step):
        some = slice(start, start + step)
        y, *predictions = arrays = [floats(column, some) for column in columns]
        w: Array = floats(batch.weight, some) if batch.weight else np.ones(len(y))
        counts = (w > 0) & ~batch.ignored.values[some] if batch.ignored else w > 0
        for x in (*arrays, *(floats(column, some) for column in batch.columns.values())):
            counts &= ~np.isnan(x.reshape(len(x), -1)).any(axis=1)
        if counts.any():
            shared = batch, start + np.flatnonzero(counts), w[counts], y[counts]
            yield (
                Slice(*shared, p[counts], loss and (loss.name, loss(model, some)[counts]))
                for model, p in enumerate(predictions)
            )
