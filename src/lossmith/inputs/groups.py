"""Sort rows into cells: one for each segment, or for each cluster or unit within a segment."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from lossmith.engine.backends.lookups import mapped
from lossmith.engine.program import to_host
from lossmith.errors import InputError, count_of
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array, Column
from lossmith.inputs.factorising import (
    digests,
    factorise,
    fills_much_of,
    offsets_in,
    paired,
    range_of,
)
from lossmith.inputs.keys import Keys, as_array, extended, united

MOST_SEGMENTS = 1_000_000
_FEW_SEGMENTS = 1024


class Cells(NamedTuple):
    """What each place along the last axis of a state's totals stands for."""

    keys: Keys
    segment: Array  # a position in `keys`
    cluster: Array | None = None  # a number that is the same for the cluster in every batch
    within: Array | None = None  # if `cluster` numbers the units of per=, the cluster of each

    def take(self, chosen: Array) -> Cells:
        """Some of the cells, and only the keys that they use."""
        segment, used = factorise(self.segment[chosen])
        others = (None if x is None else x[chosen] for x in self[2:])
        return Cells(self.keys.take(used), segment, *others)


WHOLE = Cells(Keys(), np.zeros(1, np.intp))


def cells_of(batch: Batch) -> tuple[Cells, Array]:
    """Cells for a batch, some of which may be empty, and each row's place among them."""
    keys, codes = Keys(), np.broadcast_to(np.intp(0), len(batch))
    for column in batch.by:
        keys, codes = extended(keys, codes, *_categories(column))
        _check_size(len(keys))
    numbers = [_cluster_numbers(batch, x) for x in (batch.per, batch.cluster) if x]
    if not numbers:
        return Cells(keys, np.arange(len(keys))), codes
    cells, places = distinct(Cells(keys, codes, *numbers))
    if len(keys) > 1 and not np.bincount(cells.segment, minlength=len(keys)).all():
        cells = cells.take(np.arange(len(cells.segment)))  # a key with no rows has no cell
    return cells, places


def distinct(cells: Cells) -> tuple[Cells, Array]:
    """The different cells, by segment and then cluster, and where each given one is among them."""
    if cells.cluster is None:
        places, segments = factorise(cells.segment)
        return Cells(cells.keys, segments), places
    own, clusters = factorise(cells.cluster)
    within = None
    if cells.within is not None:
        within = np.empty(len(clusters), np.int64)
        within[own] = cells.within
        if (within[own] != cells.within).any():
            raise InputError("Each unit of per= must lie within one cluster, or one period.")
    if len(cells.keys) == 1:
        return Cells(cells.keys, np.zeros(len(clusters), np.intp), clusters, within), own
    places, segment, own = paired(cells.segment, own, len(clusters))
    within = None if within is None else within[own]
    return Cells(cells.keys, segment, clusters[own], within), places


def joined(parts: Sequence[Cells]) -> Cells:
    """The cells of one after another, over the keys of all."""
    keys, places = united([x.keys for x in parts])
    _check_size(len(keys))
    starts = accumulate([len(x.keys) for x in parts], initial=0)
    segment = np.concatenate([places[k:][x.segment] for x, k in zip(parts, starts, strict=False)])
    others = zip(*(x[2:] for x in parts), strict=True)
    return Cells(keys, segment, *(None if x[0] is None else np.concatenate(x) for x in others))


def _check_size(segments: int) -> None:
    if segments > MOST_SEGMENTS:
        raise InputError(f"by= gives more than {count_of(MOST_SEGMENTS, 'group')}, the limit.")


def _categories(column: Column) -> tuple[Array, Array]:
    """Codes, and the labels that they stand for, some of which may have no rows."""
    values = to_host(column.values)
    if column.labels is None and values.dtype.kind in "iu":
        if span := range_of(values):  # perhaps they can be their own codes
            span = range(0 if 0 <= span.start < len(span) else span.start, span.stop)
            is_short = len(span) <= min(len(values) // 8, MOST_SEGMENTS)
            if len(span) <= _FEW_SEGMENTS or (is_short and fills_much_of(span, values)):
                return offsets_in(span, values), np.arange(span.start, span.stop)
        codes, labels = factorise(values)
        _check_size(len(labels))
        return codes, labels.astype(np.int64 if labels[-1] < 2**63 else object)
    column = column.categorised(_check_size)
    codes, labels = column.values, as_array((*(column.labels or ()), None))
    if codes.min() >= 0:
        return codes, labels[:-1]
    return mapped(np.arange(len(labels), dtype=np.int32), codes), labels


def _cluster_numbers(batch: Batch, column: Column) -> Array:
    values, kind = to_host(column.values), "unit" if column is batch.per else "cluster"
    if column.labels is None and values.dtype.kind in "iub":
        return values.astype(np.int64, copy=False)
    column = column.categorised()
    if (column.values < 0).any():
        problem = batch.describe(column.values < 0, f"with no {kind}")
        raise InputError(f"{column.name} has {problem}. Give each such row a {kind} of its own.")
    labels = column.labels or ()
    numbers = digests(list(map(repr, labels)))
    whole = [k for k, x in enumerate(labels) if isinstance(x, int) and abs(x) < 1 << 63]
    numbers[whole] = [labels[k] for k in whole]
    return mapped(numbers, column.values)
