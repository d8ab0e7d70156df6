"""The kernel back end: one compiled loop, run over fixed blocks of rows by several threads.

Each block has its own totals, and they are added in one order, so the number of threads never
changes a result.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lossmith.engine.compiler import ArrayType, load_kernel
from lossmith.engine.graph import Node
from lossmith.engine.printer import BLOCK, print_kernel
from lossmith.engine.threads import run_all, thread_count

Array = NDArray[Any]

_READ_DIRECTLY = frozenset(map(np.dtype, ("f8", "f4", "i8", "i4", "i1", "u1", "?")))
_SMALLEST_TASK = 1 << 16  # cells; below this, waking a thread costs more than it saves
_CONVERTED_TASK = 1 << 16  # cells; a converted copy of this size stays in cache
_TASKS_A_THREAD = 4
_WORKSPACE: tuple[ArrayType, ...] = (
    ("float64", 1, "C", False),  # scalars
    ("float64", 2, "C", False),  # columns
    ("float64", 3, "A", False),  # totals
    ("float64", 1, "C", False),  # scratch
)


class KernelBackEnd:
    def __init__(self, sums: Sequence[Node], maxima: Sequence[Node], stores: Sequence[Node]):
        self.sums, self.maxima = sums, maxima
        self.listing = print_kernel(sums, maxima, stores)
        self.width = max(1, *(n.width for n in [*self.listing.inputs, *self.listing.columns]))

    def __call__(self, values: Mapping[str, Any], rows: int, out: Sequence[Array]) -> list[Any]:
        listing = self.listing
        inputs = [values[node.value] for node in listing.inputs]
        scalars = _numbers(listing.scalars, values)
        columns = _numbers(listing.columns, values).reshape(-1, self.width)
        totals = np.zeros((len(self.sums) + len(self.maxima), self.width, -(-rows // BLOCK)))
        totals[len(self.sums) :] = -np.finfo(float).max
        kernel = load_kernel(
            listing.source,
            (*(_type(x, True) for x in inputs), *(_type(x, False) for x in out), *_WORKSPACE),
        )

        def work(start: int) -> None:
            span = slice(start, min(start + step, rows))
            reads = [x[span] if _direct(x) else np.array(x[span], float) for x in inputs]
            writes = [x[span] if _direct(x) else np.empty(x[span].shape) for x in out]
            workspace = scalars, columns, totals[..., start // BLOCK :], np.empty(listing.scratch)
            kernel(*reads, *writes, *workspace, span.stop - start)
            for target, written in zip(out, writes, strict=True):
                if not _direct(target):
                    target[span] = written

        cells = max(_SMALLEST_TASK, rows * self.width // (thread_count() * _TASKS_A_THREAD))
        if not all(map(_direct, [*inputs, *out])):
            cells = _CONVERTED_TASK
        step = -(-cells // (self.width * BLOCK)) * BLOCK
        run_all(work, range(0, rows, step))

        split = len(self.sums)
        results = [*totals[:split].sum(-1, keepdims=True), *totals[split:].max(-1, keepdims=True)]
        nodes = [*self.sums, *self.maxima]
        return [x if node.width else x[0, 0] for node, x in zip(nodes, results, strict=True)]


def _numbers(nodes: Sequence[Node], values: Mapping[str, Any]) -> Array:
    numbers = [values[node.value] if node.op == "parameter" else node.value for node in nodes]
    return np.array([np.ravel(x) for x in numbers], float).ravel()


def _direct(array: Array) -> bool:
    """Whether a kernel can use the array as it is. Others are copied, a task at a time."""
    layout = array.ndim == 2 or array.flags.c_contiguous
    return array.dtype in _READ_DIRECTLY and array.flags.aligned and layout


def _type(array: Array, readonly: bool) -> ArrayType:
    dtype = array.dtype.name if _direct(array) else "float64"
    return dtype, array.ndim, "C" if array.ndim == 1 else "A", readonly
