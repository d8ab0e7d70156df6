"""Sort and add up rows within each of their cells, with no loop over the cells."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from lossmith.engine.backends.counting import sorted_by
from lossmith.engine.threads import run_all, thread_count
from lossmith.inputs.columns import Array
from lossmith.inputs.factorising import mapped
from lossmith.summaries.rows import Rows, Sample

T = TypeVar("T")

MANY_ROWS = 1 << 14  # with fewer, a plain sort is as quick as anything
ROWS_WORTH_A_THREAD = 1 << 16
_BLOCK = 1 << 16  # values that stay in the cache while they are worked on
_WORTH_SELECTING = 256  # a cell with fewer rows is as quickly sorted


class Spans:
    """Rows that are in the order of their cells. A cell may have none."""

    def __init__(self, edges: Array) -> None:
        self.edges, self.starts, self.lengths = edges, edges[:-1], edges[1:] - edges[:-1]

    def sum(self, x: Array) -> Array:
        if len(self.starts) == 1:
            return np.array([np.count_nonzero(x) if x.dtype == bool else x.sum()], float)
        sums, filled = np.zeros(len(self.starts)), self.lengths > 0
        sums[filled] = np.add.reduceat(x, self.starts[filled], dtype=float)
        return sums

    def sum_of(self, term: Callable[..., Array], rows: Sequence[Array], *cells: Array) -> Array:
        """`sum` of a term of each row's numbers and its cell's, a slice at a time, in the cache."""
        if self.edges[-1] <= _BLOCK:
            return self.sum(term(*rows, *map(self.each, cells)))

        def work(rows_here: slice) -> tuple[slice, Array]:
            own, part = self._part(rows_here)
            given = *(x[rows_here] for x in rows), *(part.each(x[own]) for x in cells)
            return own, part.sum(term(*given))

        sums = np.zeros(len(self.starts))
        for own, some in in_blocks(work, self.edges[-1]):
            sums[own] += some
        return sums

    def map(self, term: Callable[..., Array], rows: Sequence[Array], *cells: Array) -> Array:
        """That term itself, for each row."""
        if self.edges[-1] <= _BLOCK:
            return term(*rows, *map(self.each, cells))
        found = np.empty(self.edges[-1])

        def work(rows_here: slice) -> None:
            own, part = self._part(rows_here)
            given = *(x[rows_here] for x in rows), *(part.each(x[own]) for x in cells)
            found[rows_here] = term(*given)

        in_blocks(work, len(found))
        return found

    def _part(self, rows: slice) -> tuple[slice, Spans]:
        """The cells that some rows are in, and their spans within those rows."""
        first, last = self.edges.searchsorted([rows.start, rows.stop - 1], "right") - 1
        edges = self.edges[first : last + 2] - rows.start
        edges[0], edges[-1] = 0, rows.stop - rows.start
        return slice(first, last + 1), Spans(edges)

    def each(self, x: Array) -> Array:
        """For each row, its cell's number."""
        return x if len(x) == 1 else x.repeat(self.lengths)

    def running(self, x: Array, *, backwards: bool = False) -> Array:
        """Cumulative sums that start again in each cell, and so owe no rounding to the others."""
        step = -1 if backwards else 1
        if x.dtype.kind == "f":
            sums = x.astype(float)
            return self._within(lambda b: np.cumsum(b[:, ::step], 1, out=b[:, ::step]), sums)
        # Counts are exact and far quicker, so each cell can take off the one before's at its start.
        counts = x.astype(np.int32 if x.dtype == bool and len(x) < 2**31 else np.int64)
        if len(self.starts) > 1:
            starts = self.starts[self.lengths > 0]
            totals = np.add.reduceat(counts, starts, dtype=counts.dtype)
            counts[starts[1:] - backwards] -= totals[1:] if backwards else totals[:-1]
        np.cumsum(counts[::step], out=counts[::step])
        return counts

    def sort(self, x: Array) -> Array:
        return _sort(x) if len(self.starts) == 1 else self._within(np.ndarray.sort, x)

    def select(self, x: Array, level: float) -> Array:
        """Sort only so far that the two values nearest to each cell's quantile are in place."""

        def change(block: Array) -> None:
            count, length = block.shape
            if length < _WORTH_SELECTING:
                return block.sort()
            at = min(max(int(level * length * (1 + 1e-14)), 1), length - 1)
            block.partition(at)
            lines, before = np.arange(count), block[:, :at].argmax(axis=1)
            block[lines, before], block[:, at - 1] = block[:, at - 1].copy(), block[lines, before]
            return None

        return self._within(change, x)

    def firsts(self, is_new: Array) -> tuple[Array, Spans]:
        """Where each run of equal rows starts, and the spans of the runs. It changes the mask."""
        is_new[self.starts[self.lengths > 0]] = True
        firsts = np.flatnonzero(is_new)
        return firsts, Spans(firsts.searchsorted(self.edges))

    def _within(self, change: Callable[[Array], object], x: Array) -> Array:
        """Change a contiguous array in place, in blocks whose rows are cells of one length."""

        def work(block: tuple[int, Array]) -> None:
            length, starts = block
            if len(starts) == 1:
                change(x[None, starts[0] : starts[0] + length])
            else:
                windows: Array = np.ndarray(
                    (len(x) - length + 1, length), x.dtype, x, 0, x.strides * 2
                )
                change(some := windows[starts])
                windows[starts] = some

        if len(self.starts) == 1:
            change(x[None])
        else:
            run_all(work, self._blocks, len(x) // ROWS_WORTH_A_THREAD)
        return x

    @cached_property
    def _blocks(self) -> list[tuple[int, Array]]:
        """There are few, since n rows allow only √(2n) different lengths."""
        order = self.lengths.astype(np.min_scalar_type(self.lengths.max())).argsort(kind="stable")
        lengths, starts, blocks = self.lengths[order], self.starts[order], []
        for first, last in pairwise(np.flatnonzero(np.diff(lengths, prepend=1, append=0)).tolist()):
            if (length := int(lengths[first])) > 1:
                step = _BLOCK // length + 1
                blocks += [(length, starts[k:last][:step]) for k in range(first, last, step)]
        return blocks


def in_blocks(work: Callable[[slice], T], rows: int) -> list[T]:
    """Work on slices of the rows that stay in the cache, in threads if there are many."""
    blocks = [slice(k, min(k + _BLOCK, rows)) for k in range(0, rows, _BLOCK)]
    return run_all(np.errstate(all="ignore")(work), blocks, len(blocks) // 2)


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


def _sort(x: Array) -> Array:
    """In place. A long array is first parted at its medians, so that threads can share it."""
    parts = [x]
    while len(parts[0]) >= 4 * ROWS_WORTH_A_THREAD and 2 * len(parts) <= thread_count():
        run_all(lambda part: part.partition(len(part) // 2), parts, len(parts))
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    run_all(np.ndarray.sort, parts, len(parts))
    return x


def _order(values: Array) -> tuple[Array, Array]:
    """`argsort`, by way of NumPy's far quicker `sort`: each key's last bits give way to its row."""
    if len(values) < MANY_ROWS or values.dtype.kind != "f" or values.itemsize > 8:
        order = values.argsort()
        return order, changes(values[order])
    rows = (1 << len(values).bit_length()) - 1
    keys, order = np.empty(len(values), np.int64), np.empty(len(values), np.intp)

    def pack(some: slice) -> None:
        own = np.add(values[some], 0.0, out=keys[some].view(float), dtype=float).view(np.int64)
        own ^= (own >> 63) & (2**63 - 1)  # so that the bits of negative numbers rise with them
        own &= ~rows
        own |= np.arange(some.start, some.stop)

    def unpack(some: slice) -> None:
        np.bitwise_and(keys[some], rows, out=order[some])
        keys[some] &= ~rows

    in_blocks(pack, len(keys))
    _sort(keys)
    in_blocks(unpack, len(keys))
    is_new = changes(keys)
    if values.itemsize == 8 or rows >> 29:  # digits were lost, so look again at keys that tie
        tied = np.flatnonzero(~(is_new & np.append(is_new[1:], True)))
        again = (some := values[order[tied]]).argsort(kind="stable")
        order[tied], is_new[tied] = order[tied[again]], changes(some[again])
    return order, is_new
