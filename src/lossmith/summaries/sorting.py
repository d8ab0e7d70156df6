"""Sort and add up rows within each of their cells, with no loop over the cells."""

from __future__ import annotations

from typing import Any

import numpy as np

from lossmith.engine.backends.counting import sorted_by
from lossmith.engine.backends.lookups import mapped
from lossmith.inputs.columns import Array
from lossmith.summaries.rows import Rows, Sample
from lossmith.summaries.spans import Spans, in_blocks, sort

MANY_ROWS = 1 << 14  # with fewer, a plain sort is as quick as anything


def by_cell(x: Array, cells: Array | None, size: int) -> tuple[Array, Spans]:
    """The values in the order of their cells, and within each as they were. For one cell, `x`."""
    if cells is None:
        return x, Spans(np.array([0, len(x)]))
    if len(x) >= MANY_ROWS and (found := sorted_by(x, cells, size)):
        return found[0], Spans(found[1])
    order = cells.astype(np.min_scalar_type(size)).argsort(kind="stable")
    return x[order], Spans(np.append(0, np.bincount(cells, minlength=size).cumsum()))


def rows_by_cell(rows: Rows) -> list[Array]:
    """The positions of each cell's rows, for what cannot be done to all the cells at once."""
    order, spans = by_cell(np.arange(rows.whole.length), rows.whole.cells, rows.size)
    return np.split(order, spans.starts[1:])


def in_order(values: Array, cells: Array | None, size: int) -> tuple[Array, Spans, Array]:
    """The positions of the rows by cell and then by value, and the `changes` in that order."""
    order, is_new = _order(values)
    order, spans = by_cell(order, None if cells is None else mapped(cells, order), size)
    return order, spans, is_new if cells is None else changes(mapped(values, order))


def changes(x: Array) -> Array:
    """A mask of the values that differ from the one before."""
    is_new = np.ones(len(x), bool)
    np.not_equal(x[1:], x[:-1], out=is_new[1:])
    return is_new


def distinct(sample: Sample, size: int) -> Sample:
    """In order, with equal rows added together. The arrays are values, after at most one mask."""
    order, spans, _ = in_order(sample.arrays[-1], sample.cells, size)
    for mask in sample.arrays[:-1]:
        order, spans = by_cell(order, (2 * sample.all_cells() + mask)[order], 2 * size)
    ordered = sample.take(order)
    firsts, _ = spans.firsts(changes(ordered.arrays[-1]))
    weights = np.add.reduceat(ordered.all_weights(), firsts)
    norms = np.sqrt(weights) if ordered.weights is None else ordered.all_norms()
    norms = norms if ordered.weights is None else np.hypot.reduceat(norms, firsts)
    return ordered.take(firsts)._replace(weights=weights, norms=norms)


def without_ties(sample: Sample, size: int) -> Sample:
    """`distinct`, if a draw of the rows shows that many tie. So a stream of them stays small."""
    values = sample.arrays[-1]
    if values.ndim > 1 or len(values) < MANY_ROWS:
        return sample
    # If each value came twice, 32 pairs of these would be equal.
    rows = np.unique(
        np.random.default_rng(0).integers(len(values), size=int(8 * len(values) ** 0.5))
    )
    drawn: Any = values[rows] if sample.cells is None else values[rows] + 1j * sample.cells[rows]
    return distinct(sample, size) if len(rows) - len(np.unique(drawn)) > 16 else sample


def _order(values: Array) -> tuple[Array, Array]:
    """`argsort`, by way of NumPy's far quicker `sort`: each key's last bits give way to its row."""
    if len(values) < MANY_ROWS or values.dtype.kind != "f" or values.itemsize > 8:
        order: Array = values.argsort()
        return order, changes(values[order])
    rows = (1 << len(values).bit_length()) - 1
    keys, is_new = np.empty(len(values), np.int64), np.ones(len(values), bool)
    order = np.empty(len(values), np.int64 if rows >> 31 else np.int32)

    def pack(some: slice) -> None:
        own = np.add(values[some], 0.0, out=keys[some].view(float), dtype=float).view(np.int64)
        if own.min() < 0:
            own ^= (own >> 63) & (2**63 - 1)  # so that the bits of negative numbers rise with them
        own &= ~rows
        own |= np.arange(some.start, some.stop)

    def unpack(some: slice) -> None:
        order[some] = keys[some]
        order[some] &= rows
        pairs = keys[some.start : some.stop + 1].view(np.uint64)
        np.greater(pairs[1:] ^ pairs[:-1], rows, out=is_new[some.start + 1 : some.stop + 1])

    in_blocks(pack, len(keys))
    sort(keys)
    in_blocks(unpack, len(keys))
    if values.itemsize == 8 or rows >> 29:  # digits were lost, so look again at keys that tie
        tied = np.flatnonzero(~(is_new & np.append(is_new[1:], True)))
        some = mapped(values, mapped(order, tied))
        if (some[1:] < some[:-1]).any():
            again = some.argsort(kind="stable")
            order[tied], some = order[tied[again]], some[again]
        is_new[tied] = changes(some)
    return order, is_new
