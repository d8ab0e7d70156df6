"""A network's loss in two kernels, on NumPy's views of tensors that are on the CPU.

The forward one checks each row, adds up the losses, and keeps the sums and maxima across each row.
From those the backward one writes the scaled gradient, once.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from lossmith.adapters.networks.arrangement import CLASS_WEIGHT, SCORES, Arrangement
from lossmith.adapters.networks.graphs import RowGraphs
from lossmith.adapters.networks.spelling import loss_and_gradient
from lossmith.engine.backends.memory import aligned
from lossmith.engine.graph import (
    ROW_REDUCTIONS,
    Node,
    equal,
    parameter,
    row_max,
    source,
    substitute,
    walk,
)
from lossmith.engine.program import Program
from lossmith.inputs.columns import Array

_LEAST_PART = 1 << 13  # cells, for a call of its own to be quicker than a copy

Kernel = Callable[..., list[float] | None]


class NoKernelError(RuntimeError):
    """The work must be left to the framework."""


class Kernels:
    """They take an array for each of the graphs' leaves, with a single axis for the rows."""

    def __init__(
        self, graphs: RowGraphs, by_row: bool, precision: Literal["float64", "float32"]
    ) -> None:
        self.graphs, self.by_row, self.precision = graphs, by_row, precision
        self.dtype = np.dtype(precision)
        # What the loss is multiplied by further on: one number, or one for each row.
        self._scale = source("the scale") if by_row else parameter("the scale")
        self._loss, self._gradient = loss_and_gradient(graphs, self._scale)
        shared = set(walk([self._loss])).intersection(walk([self._gradient]))
        self.kept = [x for x in walk([self._loss]) if x in shared and _reads_a_whole_row(x)]
        self.stores = self.kept + [self._loss] * by_row

    @cached_property
    def forward(self) -> Kernel:
        """Also takes an array for each fold that is kept, and one for the losses if `by_row`."""
        graphs = self.graphs
        is_bad = graphs.is_bad(lambda logits: equal(row_max(logits), row_max(logits)))
        sums = [self._loss, graphs.share, is_bad, *graphs.signs]
        return Program(sums, (), self.stores, precision=self.precision).bind(
            list(graphs.leaves.values())
        )

    @cached_property
    def backward(self) -> Kernel:
        """Also takes the folds, the scale, and an array for the gradient."""
        kept = {fold: source(f"fold {j}") for j, fold in enumerate(self.kept)}
        program = Program(stores=substitute([self._gradient], kept), precision=self.precision)
        return program.bind([*self.graphs.leaves.values(), *kept.values(), self._scale])


def _reads_a_whole_row(node: Node) -> bool:
    if node.op not in ROW_REDUCTIONS:
        return False
    match node.args[0]:
        case Node("where", (Node("is_column"), _, Node("const", _, 0))):
            return False
    return True


class Fused:
    """Runs the kernels on arrays of certain shapes."""

    def __init__(self, kernels: Kernels, arrangement: Arrangement, shapes: Sequence[Any]) -> None:
        self.kernels, self.arrangement = kernels, arrangement
        self.names, self.count = list(kernels.graphs.leaves), int(np.prod(arrangement.rows))
        self.is_flat = len(arrangement.rows) == 1 and arrangement.across == -1
        self.is_flat &= all(
            name == CLASS_WEIGHT or shape == (self.count, arrangement.width)[: 1 + bool(leaf.width)]
            for (name, leaf), shape in zip(kernels.graphs.leaves.items(), shapes, strict=True)
        )

    def forward(self, arrays: Sequence[Array]) -> tuple[Sequence[float], list[Array]]:
        """The totals of the losses, the shares, the bad rows and the signs, and what is stored."""
        kernels = self.kernels
        stored = [np.empty(self.count, kernels.dtype) for _ in kernels.stores]
        if self.is_flat:
            return _ran(kernels.forward(*arrays, *stored)), stored
        totals = [
            _ran(kernels.forward(*x, *(y[at] for y in stored))) for at, x in self._parts(arrays)
        ]
        return [sum(each) for each in zip(*totals, strict=True)], stored

    def backward(self, arrays: Sequence[Array], kept: Sequence[Array], scale: Any) -> Array:
        """The gradient, with the shape and the type of the scores."""
        kernels, arrangement = self.kernels, self.arrangement
        scores = arrays[self.names.index(SCORES)]
        form = scores.shape, scores.dtype  # NumPy asks for huge pages, which are quicker to touch
        gradient = np.empty(*form) if scores.size < _LEAST_PART else aligned(np.empty, *form)
        if self.is_flat:
            _ran(kernels.backward(*arrays, *kept, scale, gradient))
            return gradient
        standing = arrangement.standing(np, SCORES, gradient)
        if not (is_split := self._is_split(arrays)):  # so that its rows are a view
            standing = gradient.reshape(standing.shape)
            if arrangement.across < -1:
                gradient = np.moveaxis(standing, -1, arrangement.across)
        for j, (at, x) in enumerate(self._parts(arrays)):
            out = arrangement.flat(SCORES, standing[j] if is_split else standing)
            some = scale.reshape(-1)[at] if kernels.by_row else scale
            _ran(kernels.backward(*x, *(y[at] for y in kept), some, out))
        return gradient

    def _is_split(self, arrays: Sequence[Array]) -> bool:
        """Whether each leading index has its own call, as rows such as an image's need."""
        scores, (rows, across, width, *_) = arrays[self.names.index(SCORES)], self.arrangement
        if not (width and len(rows) == scores.ndim - 1 > 1 and across in (-1, 1 - scores.ndim)):
            return False
        is_one_view = np.moveaxis(scores, across, -1).flags.c_contiguous
        return scores.size >= _LEAST_PART * len(scores) and not is_one_view

    def _parts(self, arrays: Sequence[Array]) -> Iterator[tuple[slice, list[Array]]]:
        arrangement, pairs = self.arrangement, zip(self.names, arrays, strict=True)
        whole: Mapping[str, Array] = {name: arrangement.standing(np, name, x) for name, x in pairs}
        is_split = self._is_split(arrays)
        step = self.count // arrangement.rows[0] if is_split else self.count
        for j in range(self.count // step):
            part = [
                arrangement.flat(name, x[j] if is_split and name != CLASS_WEIGHT else x)
                for name, x in whole.items()
            ]
            yield slice(j * step, (j + 1) * step), part


def _ran(totals: list[float] | None) -> list[float]:
    if totals is None:
        raise NoKernelError
    return totals
