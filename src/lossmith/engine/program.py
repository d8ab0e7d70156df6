"""One pass over the rows: add some expressions up, find the largest of others, and store others."""

from __future__ import annotations

import sys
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
    from lossmith.engine.tensors import TensorBackEnd

KERNEL_CELLS = 1 << 16  # smaller inputs run on NumPy, and never wait for Numba
_FEWEST_KERNEL_ROWS = 16  # one vector
_WIDEST_KERNEL = 4096  # wider rows overflow the cache, and are long enough for NumPy
_SLICE_CELLS = 1 << 13  # NumPy's temporaries of this size stay in cache
_DEVICE_CELLS = 1 << 22  # and these are enough to keep a GPU busy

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
        # The sum of a constant, such as the weight of unweighted rows, needs no pass. Nor does
        # a sum that is asked for twice need two.
        wanted = outputs[: len(sums)]
        self.sums = list(dict.fromkeys(node for node in wanted if node.op != "const"))
        self._repeats = [
            (j, np.float64(n.value) if n.op == "const" else wanted.index(n))
            for j, n in enumerate(wanted)
            if n.op == "const" or wanted.index(n) < j
        ]
        self.maxima = outputs[len(sums) : len(sums) + len(maxima)]
        self.stores = outputs[len(sums) + len(maxima) :]
        nodes = walk(outputs)
        self.inputs = [(node.value, node.width) for node in nodes if node.op == "input"]
        self.width = max(node.width for node in nodes) or 1
        self._compiled = compiled and bool(self.inputs) and self.width <= _WIDEST_KERNEL
        self._function = compile_graph([*self.sums, *self.maxima, *self.stores])
        self._reducers = [*map(_summer, self.sums), *map(_maximiser, self.maxima)]

    def __call__(
        self, values: Mapping[str, Any], rows: int, out: Sequence[Array] = ()
    ) -> list[Any]:
        cells = rows * self.width
        if _is_on_a_device(values):
            names, step = [name for name, _ in self.inputs], -(-_DEVICE_CELLS // self.width)
            totals = self._combined(self._tensors(values, names or [*values][:1], step, out))
        elif cells >= KERNEL_CELLS and self._compiled and rows >= _FEWEST_KERNEL_ROWS:
            totals = self._in_parts(values, rows, out, rows - rows % self._kernel.lanes)
        elif cells > _SLICE_CELLS:
            totals = self._in_parts(values, rows, out, 0)
        else:
            totals = self._run_arrays(values, rows, out)
        for position, known in self._repeats:
            totals.insert(position, totals[known] if isinstance(known, int) else known * rows)
        return totals

    def _in_parts(
        self, values: Mapping[str, Any], rows: int, out: Sequence[Array], by_kernel: int
    ) -> list[Any]:
        """Give the first rows to the kernel, and the rest to NumPy in slices."""
        parts = [self._run_kernel(values, by_kernel, out)] if by_kernel else []
        step = -(-_SLICE_CELLS // self.width)
        for start in range(by_kernel, rows, step):
            span = slice(start, start + step)
            some = {**values, **{name: values[name][span] for name, _ in self.inputs}}
            parts.append(self._run_arrays(some, min(step, rows - start), [x[span] for x in out]))
        return self._combined(parts)

    def _combined(self, parts: list[list[Any]]) -> list[Any]:
        if len(parts) == 1:
            return parts[0]
        totals = map(np.array, zip(*parts, strict=True))
        return [x.sum(0) if j < len(self.sums) else x.max(0) for j, x in enumerate(totals)]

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
        totals = self._kernel(values, rows, out)
        for node, x in zip(self.stores, out, strict=True):
            if x.ndim == 2 and not node.width:  # it simplified to the same number in all columns
                x[:, 1:] = x[:, :1]
        return totals

    @cached_property
    def _kernel(self) -> KernelBackEnd:
        from lossmith.engine.kernels import KernelBackEnd

        return KernelBackEnd(self.sums, self.maxima, self.stores)

    @cached_property
    def _tensors(self) -> TensorBackEnd:
        from lossmith.engine.tensors import TensorBackEnd

        return TensorBackEnd(self.sums, self.maxima, self.stores)


def _is_on_a_device(values: Mapping[str, Any]) -> bool:
    return "torch" in sys.modules and any(hasattr(x, "is_cuda") for x in values.values())


def to_host(x: Any) -> Array:
    """An array, or a copy of a tensor that is on a device."""
    return np.asarray(x.cpu() if hasattr(x, "is_cuda") else x)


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
