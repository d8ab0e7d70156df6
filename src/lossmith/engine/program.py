"""One pass over the rows: add some expressions up, find the largest of others, and store others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lossmith.engine.algebra import simplify
from lossmith.engine.arrays import compile_graph
from lossmith.engine.graph import Node, walk
from lossmith.engine.lowering import lower

if TYPE_CHECKING:
    from lossmith.engine.kernels import KernelBackEnd

KERNEL_CELLS = 1 << 16  # smaller inputs run on NumPy, and never wait for Numba
_WIDEST_KERNEL = 512  # wider rows overflow a kernel's tile, and are long enough for NumPy
_SLICE_CELLS = 1 << 13  # NumPy's temporaries of this size stay in cache

Array = NDArray[Any]


class Program:
    """Runs graphs on arrays of any real dtype and stride, in float64.

    Calling it returns the sums and then the maxima: a number each, or a ``(width, 1)`` array for a
    node with columns. Maxima are not meaningful if there is a NaN among their rows. The caller
    silences NumPy's floating-point warnings.
    """

    def __init__(
        self,
        sums: Sequence[Node] = (),
        maxima: Sequence[Node] = (),
        stores: Sequence[Node] = (),
        *,
        compiled: bool = True,
    ) -> None:
        outputs = lower(simplify([*sums, *maxima, *stores]))
        first_store = len(sums) + len(maxima)
        self.sums, self.maxima = outputs[: len(sums)], outputs[len(sums) : first_store]
        self.stores = outputs[first_store:]
        nodes = walk(outputs)
        self.inputs = [(node.value, node.width) for node in nodes if node.op == "input"]
        self.width = max(node.width for node in nodes) or 1
        self._compiled = compiled and bool(self.inputs) and self.width <= _WIDEST_KERNEL
        self._function = compile_graph(outputs)
        self._reducers = [*map(_summer, self.sums), *map(_maximiser, self.maxima)]

    def __call__(
        self, values: Mapping[str, Any], rows: int, out: Sequence[Array] = ()
    ) -> list[Any]:
        cells = rows * self.width
        if cells >= KERNEL_CELLS and self._compiled:
            return self._run_kernel(values, rows, out)
        if cells <= _SLICE_CELLS:
            return self._run_arrays(values, rows, out)
        step = -(-_SLICE_CELLS // self.width)
        parts = []
        for start in range(0, rows, step):
            span = slice(start, start + step)
            some = {**values, **{name: values[name][span] for name, _ in self.inputs}}
            parts.append(self._run_arrays(some, min(step, rows - start), [x[span] for x in out]))
        totals = [np.stack(total, axis=-1) for total in zip(*parts, strict=True)]
        return [x.sum(-1) if j < len(self.sums) else x.max(-1) for j, x in enumerate(totals)]

    def _run_arrays(self, values: Mapping[str, Any], rows: int, out: Sequence[Array]) -> list[Any]:
        values = {**values}
        for name, width in self.inputs:
            order: Any = "C" if width < rows else "K"  # NumPy is quick along the longer axis
            values[name] = np.asarray(values[name].T, float, order)
        results = self._function(values)
        if out:
            for target, result in zip(out, results[len(self._reducers) :], strict=True):
                target.T[...] = result
        return [reduce(x, rows) for reduce, x in zip(self._reducers, results, strict=False)]

    def _run_kernel(self, values: Mapping[str, Any], rows: int, out: Sequence[Array]) -> list[Any]:
        # A store that simplified to the same number in all columns fills one, and is then copied.
        alike = [node.width < x.ndim - 1 for node, x in zip(self.stores, out, strict=True)]
        totals = self._kernel(
            values, rows, [x[:, 0] if same else x for x, same in zip(out, alike, strict=True)]
        )
        for x, same in zip(out, alike, strict=True):
            if same:
                x[:, 1:] = x[:, :1]
        return totals

    @cached_property
    def _kernel(self) -> KernelBackEnd:
        from lossmith.engine.kernels import KernelBackEnd

        return KernelBackEnd(self.sums, self.maxima, self.stores)


def _summer(node: Node) -> Any:
    if not node.varies:
        return lambda x, rows: x * np.float64(rows)
    if node.width:
        return lambda x, rows: np.add.reduce(x, -1, float, keepdims=True)
    if node.is_mask:
        return lambda x, rows: np.float64(np.count_nonzero(x))
    return lambda x, rows: np.add.reduce(x)


def _maximiser(node: Node) -> Any:
    if node.width:
        return lambda x, rows: np.maximum.reduce(x, -1, keepdims=True)
    return lambda x, rows: np.maximum.reduce(x, None)
