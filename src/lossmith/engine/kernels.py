"""The kernel back end: one compiled loop, run over fixed blocks of rows by several threads.

Each block has its own totals, and they are added in one order, so the number of threads never
changes a result.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lossmith.engine.compiler import ArrayType, load_kernel
from lossmith.engine.graph import Node
from lossmith.engine.lanes import LANES
from lossmith.engine.printer import BLOCK, Listing, print_grouped_kernel, print_kernel
from lossmith.engine.threads import run_shared, thread_count

Array = NDArray[Any]

_READABLE = frozenset(map(np.dtype, "df?bBhHiIlLqQ"))
_CELLS_A_THREAD = 100_000  # with fewer, waking a thread costs more than it saves
_CONVERTED_CELLS = 1 << 19  # at a time, where a dtype is not one that kernels read
_ROWS_A_GROUP = 1024  # in a task, so that its table is small beside its rows
_WORKSPACE: tuple[ArrayType, ...] = (
    ("f8", 1, "C"),  # scalars
    ("f8", 2, "C"),  # columns
    ("f8", 3, "A"),  # totals
    ("i8", 1, "C"),  # edges
    ("i8", 1, "C"),  # counter
    ("f8", 1, "C"),  # scratch
)


class KernelBackEnd:
    """Takes a number of rows that is a multiple of `lanes`."""

    lanes = LANES

    def __init__(self, sums: Sequence[Node], maxima: Sequence[Node], stores: Sequence[Node]):
        self.sums, self.maxima = sums, maxima
        self.listing = print_kernel(sums, maxima, stores)
        self.width = max(1, *(n.width for n in [*self.listing.inputs, *self.listing.columns]))
        self._numbers = _Numbers(self.listing, self.width)

    def __call__(self, values: Mapping[str, Any], rows: int, out: Sequence[Array]) -> list[Any]:
        inputs = [values[node.value] for node in self.listing.inputs]
        scalars, columns = self._numbers(values)
        totals = np.zeros((len(self.sums) + len(self.maxima), self.width, -(-rows // BLOCK)))
        if all(array.dtype in _READABLE for array in [*inputs, *out]):
            self._run([*inputs, *out], scalars, columns, totals, rows)
        else:
            step = -(-_CONVERTED_CELLS // (self.width * BLOCK)) * BLOCK
            for start in range(0, rows, step):
                span = slice(start, min(start + step, rows))
                arrays = [
                    x[span] if x.dtype in _READABLE else x[span].astype(float)
                    for x in [*inputs, *out]
                ]
                self._run(
                    arrays, scalars, columns, totals[..., start // BLOCK :], span.stop - start
                )
                for target, written in zip(out, arrays[len(inputs) :], strict=True):
                    target[span] = written

        split, nodes = len(self.sums), [*self.sums, *self.maxima]
        results = np.add.reduce(totals, -1, keepdims=True)
        if self.maxima:
            results[split:] = np.maximum.reduce(totals[split:], -1, keepdims=True)
        return [results[j] if node.width else results[j, 0, 0] for j, node in enumerate(nodes)]

    def _run(
        self, arrays: list[Array], scalars: Array, columns: Array, totals: Array, rows: int
    ) -> None:
        kernel = load_kernel(self.listing.source, (*map(_type, arrays), *_WORKSPACE))
        threads = max(1, min(rows * self.width // _CELLS_A_THREAD, thread_count()))
        shared = scalars, columns, totals, _tasks(-(-rows // BLOCK), threads), np.zeros(1, np.int64)
        scratch = self.listing.scratch * self.width * LANES
        run_shared(lambda: kernel(*arrays, *shared, np.empty(scratch), rows), threads)


class GroupedKernel:
    """The same for totals by group. Its tasks are fixed, so threads change no result."""

    lanes = LANES

    def __init__(self, sums: Sequence[Node], maxima: Sequence[Node]) -> None:
        self.sums, self.totals = len(sums), len(sums) + len(maxima)
        self.listing = print_grouped_kernel(sums, maxima)
        self.width = max(1, *(n.width for n in [*self.listing.inputs, *self.listing.columns]), 0)
        self._numbers = _Numbers(self.listing, self.width)

    def __call__(
        self, values: Mapping[str, Any], groups: Array, size: int, rows: int
    ) -> list[Array]:
        listing, blocks = self.listing, -(-rows // BLOCK)
        inputs = [values[node.value] for node in listing.inputs]
        inputs = [x if x.dtype in _READABLE else x.astype(float) for x in inputs]
        edges = np.r_[np.arange(0, blocks, max(4, size * _ROWS_A_GROUP // BLOCK)), blocks]
        length = self.totals + -self.totals % 8  # whole cache lines
        tables = _aligned_zeros((len(edges) - 1, size, length))
        tables[..., self.sums :] = -np.inf
        arrays = [*inputs, groups if groups.dtype in _READABLE else groups.astype(np.int64)]
        kernel = load_kernel(listing.source, (*map(_type, arrays), ("d", 3, "C"), *_WORKSPACE))
        shared = (
            *self._numbers(values),
            np.empty((0, self.width, 0)),
            edges.astype(np.int64),
            np.zeros(1, np.int64),
        )
        scratch = listing.scratch * self.width * LANES
        threads = min(len(tables), thread_count())
        run_shared(lambda: kernel(*arrays, tables, *shared, np.empty(scratch), rows), threads)
        sums, maxima = tables[..., : self.sums], tables[..., self.sums : self.totals]
        return list(np.ascontiguousarray(np.hstack([sums.sum(0), maxima.max(0)]).T))


class _Numbers:
    """A kernel's `scalars` and `columns`: its constants, and each call's parameters."""

    def __init__(self, listing: Listing, width: int) -> None:
        self.tables = np.zeros(len(listing.scalars)), np.zeros((len(listing.columns), width))
        self.parameters = []
        for which, nodes in enumerate((listing.scalars, listing.columns)):
            for row, node in enumerate(nodes):
                if node.op == "parameter":
                    self.parameters.append((which, row, node.value))
                else:
                    self.tables[which][row] = node.value

    def __call__(self, values: Mapping[str, Any]) -> Sequence[Array]:
        tables = [table.copy() for table in self.tables]
        for which, row, name in self.parameters:
            tables[which][row : row + 1].flat[:] = values[name]
        return tables


@lru_cache(maxsize=64)
def _tasks(blocks: int, threads: int) -> Array:
    """Where each task starts: long ones stream from memory, and short ones even out the finish."""
    edges = [0]
    while edges[-1] < blocks:
        edges.append(edges[-1] + -(-(blocks - edges[-1]) // (2 * threads - 1)))
    return np.array(edges, np.int64)


def _aligned_zeros(shape: tuple[int, ...]) -> Array:
    """A vector that straddles two cache lines takes twice as long to store."""
    memory = np.zeros(math.prod(shape) + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + math.prod(shape)].reshape(shape)


def _type(array: Array) -> ArrayType:
    is_packed = array.ndim == 1 and array.flags.c_contiguous
    return array.dtype.char, array.ndim, "C" if is_packed else "A"
