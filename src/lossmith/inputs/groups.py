"""Sort rows into cells: one for each segment, or for each cluster or unit within a segment."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Sequence
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from lossmith.engine.graph import source
from lossmith.engine.program import Program, to_host
from lossmith.errors import InputError, count_of
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array, Column
from lossmith.inputs.labels import Labels, in_reading_order

Key = tuple[Hashable, ...]  # a segment's label in each column; None where that is missing

MOST_SEGMENTS = 1_000_000
_EXTREMES = Program(maxima=[source("x"), -source("x")])


class Cells(NamedTuple):
    """What each place along the last axis of a state's totals stands for."""

    keys: Sequence[Key]
    segment: Array  # a position in `keys`
    cluster: Array | None = None  # a number that is the same for the cluster in every batch
    within: Array | None = None  # if `cluster` numbers the units of per=, the cluster of each

    def take(self, chosen: Array) -> Cells:
        """Some of the cells, and only the keys that they use."""
        used, segment = np.unique(self.segment[chosen], return_inverse=True)
        others = (None if x is None else x[chosen] for x in self[2:])
        return Cells([self.keys[k] for k in used], segment, *others)


WHOLE = Cells([()], np.zeros(1, np.intp))


def cells_of(batch: Batch) -> tuple[Cells, Array]:
    """Cells for a batch, some of which may be empty, and each row's place among them."""
    keys: list[Key] = [()]
    codes = np.broadcast_to(np.intp(0), len(batch))
    for position, column in enumerate(batch.by):
        labels, own = _categories(column)
        if position:
            pairs, codes = np.unique(
                codes.astype(np.int64) * len(labels) + own, return_inverse=True
            )
            _check_size(len(pairs))
            keys = [(*keys[pair // len(labels)], labels[pair % len(labels)]) for pair in pairs]
        else:
            keys, codes = [(label,) for label in labels], own
        _check_size(len(keys))
    numbers = [_cluster_numbers(batch, x) for x in (batch.per, batch.cluster) if x]
    if not numbers:
        return Cells(keys, np.arange(len(keys))), codes
    return distinct(Cells(keys, codes, *numbers))


def distinct(cells: Cells) -> tuple[Cells, Array]:
    """The different cells, by segment and then cluster, and where each given one is among them."""
    if cells.cluster is None:
        segments, places = np.unique(cells.segment, return_inverse=True)
        return Cells(cells.keys, segments), places
    clusters, own = np.unique(cells.cluster, return_inverse=True)
    within = None
    if cells.within is not None:
        within = np.empty(len(clusters), np.int64)
        within[own] = cells.within
        if (within[own] != cells.within).any():
            raise InputError("Each unit of per= must lie within one cluster, or one period.")
    if len(cells.keys) == 1:
        return Cells(cells.keys, np.zeros(len(clusters), np.intp), clusters, within), own
    pairs, places = np.unique(
        cells.segment.astype(np.int64) * len(clusters) + own, return_inverse=True
    )
    segment, own = np.divmod(pairs, len(clusters))
    return Cells(
        cells.keys, segment, clusters[own], None if within is None else within[own]
    ), places


def joined(parts: Sequence[Cells]) -> Cells:
    """The cells of one after another, over the keys of all."""
    places: dict[Key, int] = {}
    own = [np.array([places.setdefault(key, len(places)) for key in x.keys]) for x in parts]
    _check_size(len(places))
    segment = np.concatenate([at[x.segment] for at, x in zip(own, parts, strict=True)])
    others = zip(*(x[2:] for x in parts), strict=True)
    return Cells(
        list(places), segment, *(None if x[0] is None else np.concatenate(x) for x in others)
    )


def key_order(keys: Sequence[Key], orders: Sequence[Labels] = ()) -> list[int]:
    """Positions that sort the keys, with missing labels last. A column may have its own order."""
    if not any(orders) and all(type(label) is int for key in keys for label in key):
        return sorted(range(len(keys)), key=keys.__getitem__)
    ranks = []
    for labels, order in zip(zip(*keys, strict=True), chain(orders, repeat(())), strict=False):
        ranked = [*order, *in_reading_order(set(labels) - {None, *order}), None]
        ranks.append({label: rank for rank, label in enumerate(ranked)})
    return sorted(
        range(len(keys)), key=lambda k: [r[x] for r, x in zip(ranks, keys[k], strict=True)]
    )


def _check_size(segments: int) -> None:
    if segments > MOST_SEGMENTS:
        raise InputError(f"by= gives more than {count_of(MOST_SEGMENTS, 'group')}, the limit.")


def _categories(column: Column) -> tuple[Sequence[Hashable], Array]:
    values = to_host(column.values)
    if column.labels is None and values.dtype.kind in "iu":
        high, minus_low = map(int, _EXTREMES({"x": values}, len(values)))
        low = -minus_low
        if max(high, minus_low) < 1 << 53 and high - low < min(
            max(len(values) // 64, 1024), 1 << 16
        ):  # they can be their own codes
            low = 0 if 0 <= low <= high - low else low
            return range(low, high + 1), np.subtract(values, low, dtype=np.int64) if low else values
    column = column.categorised(_check_size)
    if column.values.min() >= 0:
        return column.labels or (), column.values
    labels = (*(column.labels or ()), None)
    return labels, column.values.astype(np.int32) % len(labels)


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
