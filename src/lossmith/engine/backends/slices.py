"""One pass on the array back end, in slices of rows that keep NumPy's temporaries in cache."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lossmith.engine.backends.arrays import compile_graph
from lossmith.engine.backends.memory import BFLOAT16, widened
from lossmith.engine.graph import Node, walk

Array = NDArray[Any]

_SLICE_CELLS = 1 << 13


class ArrayBackEnd:
    def __init__(self, sums: Sequence[Node], maxima: Sequence[Node], stores: Sequence[Node]):
        self.sums, self.totals = len(sums), [*sums, *maxima]
        nodes = walk([*self.totals, *stores])
        self.inputs = [node for node in nodes if node.op == "input"]
        self.step = -(-_SLICE_CELLS // max([1, *(node.width for node in nodes)]))
        self.function = compile_graph([*self.totals, *stores])

    def __call__(
        self, values: Mapping[str, Any], rows: int, out: Sequence[Array]
    ) -> list[list[Any]]:
        """The totals of each slice."""
        parts = []
        for span, count, results in self._slices(values, rows, self.step):
            for target, result in zip(out, results[len(self.totals) :], strict=True):
                _write(target[span].T, result)
            pairs = enumerate(zip(self.totals, results, strict=False))
            parts.append(
                [
                    _sum(node, x, count) if j < self.sums else _largest(node, x)
                    for j, (node, x) in pairs
                ]
            )
        return parts

    def by_group(self, values: Mapping[str, Any], groups: Array, size: int) -> list[Array]:
        totals = [
            np.full((node.width, size) if node.width else size, 0.0 if j < self.sums else -np.inf)
            for j, node in enumerate(self.totals)
        ]
        for span, count, results in self._slices(values, len(groups), max(_SLICE_CELLS, size)):
            codes = groups[span].astype(np.intp)
            for j, result in enumerate(results):
                total = np.atleast_2d(totals[j])
                for into, x in zip(
                    total, np.broadcast_to(result, (len(total), count)), strict=True
                ):
                    if j < self.sums:
                        into += np.bincount(codes, x, size)
                    else:
                        np.maximum.at(into, codes, x)
        return totals

    def _slices(
        self, values: Mapping[str, Any], rows: int, step: int
    ) -> Iterator[tuple[slice, int, tuple[Any, ...]]]:
        for start in range(0, max(rows, 1), step):
            span, count, some = slice(start, start + step), min(step, rows - start), {**values}
            for node in self.inputs:
                order: Any = "C" if node.width < count else "K"  # NumPy is quick on the longer axis
                some[node.value] = np.asarray(widened(values[node.value][span]).T, float, order)
            yield span, count, self.function(some)


def _write(target: Array, x: Any) -> None:
    if target.dtype == BFLOAT16:  # to the nearest, and ties to even
        bits = np.asarray(x, np.float32).view(np.uint32)
        x = np.where(np.isnan(x), 0x7FC0, (bits + (bits >> 16 & 1) + 0x7FFF) >> 16)
        target = target.view(np.uint16)
    target[...] = x


def _sum(node: Node, x: Any, rows: int) -> Any:
    if not node.varies:
        return x * np.float64(rows)
    if node.width:
        return np.add.reduce(x, -1, float, keepdims=True)
    return np.float64(np.count_nonzero(x)) if node.is_mask else np.add.reduce(x)


def _largest(node: Node, x: Any) -> Any:
    return np.maximum.reduce(x, -1, keepdims=True) if node.width else np.maximum.reduce(x, None)
