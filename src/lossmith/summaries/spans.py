"""`Spans`: sums and sorts within each cell of rows that lie side by side."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from lossmith.engine.graph import parameter, source
from lossmith.engine.program import Program
from lossmith.engine.threads import run_all, thread_count
from lossmith.engine.tracing import Tracer
from lossmith.inputs.columns import Array

T = TypeVar("T")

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
        """`sum` of a term of each row's numbers and its cell's.

        The term may be traced and kept, so it must be a pure function at the top of a module.
        """
        if self.edges[-1] <= _BLOCK:
            return self.sum(term(*rows, *map(self.each, cells)))
        if len(self.starts) == 1:
            program = _program(term, len(rows), len(cells), stores=False)
            return np.array(program(_named(rows, cells), self.edges[-1]))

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
        if len(self.starts) == 1:
            program = _program(term, len(rows), len(cells), stores=True)
            program(_named(rows, cells), len(found), [found])
            return found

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
            if len(self.starts) == 1:
                sums = np.empty(len(x))
                np.cumsum(x[::step], dtype=float, out=sums[::step])
                return sums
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
        return sort(x) if len(self.starts) == 1 else self._within(np.ndarray.sort, x)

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


def sort(x: Array) -> Array:
    """In place. A long array is first parted at its medians, so that threads can share it."""
    parts = [x]
    while len(parts[0]) >= 4 * ROWS_WORTH_A_THREAD and 2 * len(parts) <= thread_count():
        run_all(lambda part: part.partition(len(part) // 2), parts, len(parts))
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    run_all(np.ndarray.sort, parts, len(parts))
    return x


@cache
def _program(term: Callable[..., Any], rows: int, cells: int, *, stores: bool) -> Program:
    leaves = [(source if j < rows else parameter)(f"x{j}") for j in range(rows + cells)]
    nodes = [term(*map(Tracer, leaves)).node]
    return Program(stores=nodes) if stores else Program(nodes)


def _named(rows: Sequence[Array], cells: Sequence[Array]) -> dict[str, Any]:
    return {f"x{j}": x for j, x in enumerate([*rows, *(float(x[0]) for x in cells)])}
