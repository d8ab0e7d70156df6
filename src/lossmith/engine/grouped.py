"""One pass over the rows, with totals for each group of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lossmith.engine import program
from lossmith.engine.algebra import simplify
from lossmith.engine.arrays import compile_graph
from lossmith.engine.graph import Node, walk
from lossmith.engine.lowering import lower
from lossmith.engine.program import Array

if TYPE_CHECKING:
    from lossmith.engine.kernels import GroupedKernel

_SLICE_ROWS = 1 << 13


class GroupedProgram:
    """Like `Program`, but each total gains a last axis, with a place for each group."""

    def __init__(self, sums: Sequence[Node], maxima: Sequence[Node]) -> None:
        outputs = lower(simplify([*sums, *maxima]))
        self.sums, self.maxima = (
            list(dict.fromkeys(x)) for x in (outputs[: len(sums)], outputs[len(sums) :])
        )
        self._places = [self.sums.index(node) for node in outputs[: len(sums)]]
        self._places += [len(self.sums) + self.maxima.index(node) for node in outputs[len(sums) :]]
        self.totals = [*self.sums, *self.maxima]
        self.inputs = [node.value for node in walk(outputs) if node.op == "input"]
        self._function = compile_graph(self.totals)

    def __call__(self, values: Mapping[str, Any], groups: Array, size: int) -> list[Array]:
        """`groups` holds each row's group, counted from 0 and below `size`."""
        rows, done = len(groups), 0
        totals = [
            np.full(
                (node.width, size) if node.width else size, 0.0 if j < len(self.sums) else -np.inf
            )
            for j, node in enumerate(self.totals)
        ]
        if rows >= max(program.KERNEL_CELLS, 16) and not any(node.width for node in self.totals):
            done = rows - rows % self._kernel.lanes
            totals = self._kernel(values, groups, size, done)
        step = max(_SLICE_ROWS, size)
        for start in range(done, rows, step):
            span = slice(start, start + step)
            some = {name: np.asarray(values[name][span].T, float) for name in self.inputs}
            codes = groups[span].astype(np.intp)
            for j, result in enumerate(self._function({**values, **some})):
                total = np.atleast_2d(totals[j])
                for into, x in zip(
                    total, np.broadcast_to(result, (len(total), len(codes))), strict=True
                ):
                    if j < len(self.sums):
                        into += np.bincount(codes, x, size)
                    else:
                        np.maximum.at(into, codes, x)
        return [totals[place].copy() for place in self._places]

    @cached_property
    def _kernel(self) -> GroupedKernel:
        from lossmith.engine.kernels import GroupedKernel

        return GroupedKernel(self.sums, self.maxima)
