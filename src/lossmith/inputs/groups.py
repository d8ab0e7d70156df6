"""Sort rows into cells: one for each segment, or for each cluster or unit within a segment."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from lossmith.engine.graph import source
from lossmith.engine.program import Program, to_host
from lossmith.errors import InputError, count_of
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array, Column
from lossmith.inputs.factorising import factorise, paired
from lossmith.inputs.keys import Keys, as_array, extended, united

MOST_SEGMENTS = 1_000_000
_EXTREMES = Program(maxima=[source("x"), -source("x")])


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
    return distinct(Cells(keys, codes, *numbers))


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
        high, minus_low = map(int, _EXTREMES({"x": values}, len(values)))
        low = -minus_low
        if max(high, minus_low) < 1 << 53 and high - low < min(
            max(len(values) // 64, 1024), 1 << 16
        ):  # they can be their own codes
            low = 0 if 0 <= low <= high - low else low
            codes = np.subtract(values, low, dtype=np.int64) if low else values
            return codes, np.arange(low, high + 1)
    column = column.categorised(_check_size)
    if column.values.min() >= 0:
        return column.values, as_array(column.labels or ())
    labels = (*(column.labels or ()), None)
    return column.values.astype(np.int32) % len(labels), as_array(labels)


def _cluster_numbers(batch: Batch, column: Column) -> Array:
    values, kind = to_host(column.values), "unit" if column is batch.per else "cluster"
    if column.labels is None and values.dtype.kind in "iub":
        return values.astype(np.int64)
    column = column.categorised()
    if (column.values < 0).any():
        problem = batch.describe(column.values < 0, f"with no {kind}")
        raise InputError(f"{column.name} has {problem}. Give each such row a {kind} of its own.")
    return np.array([_number(label) for label in column.labels or ()], np.int64)[column.values]


def _number(label: Hashable) -> int:
    """64 bits of a digest: the chance that any two of 100 million labels collide is 0.03%."""
    if isinstance(label, int) and abs(label) < 1 << 63:
        return label
    return int.from_bytes(
        hashlib.blake2b(repr(label).encode(), digest_size=8).digest(), signed=True
    )
