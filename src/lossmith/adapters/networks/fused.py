"""A network's loss in one kernel, on NumPy's views of tensors that are on the CPU.

It checks each row, adds up the losses, and writes the gradient while the row is still in the cache.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise, repeat
from typing import Any, Literal, NamedTuple

import numpy as np

from lossmith.adapters.networks.arrangement import CLASS_WEIGHT, Arrangement
from lossmith.adapters.networks.graphs import RowGraphs
from lossmith.adapters.networks.spelling import loss_and_gradient
from lossmith.engine.algebra import simplify
from lossmith.engine.backends.memory import aligned
from lossmith.engine.graph import ONE, Node, equal, parameter, row_max, source, where
from lossmith.engine.program import Program
from lossmith.inputs.axes import Sizes, compact
from lossmith.inputs.columns import Array

# The cells that it takes to repay a call for each part, aligned memory, and a pass over the labels.
_LEAST_PART, _LEAST_ALIGNED, _LEAST_COUNTED = 1 << 11, 1 << 13, 1 << 15

Kernel = Callable[..., list[float] | None]


class NoKernelError(RuntimeError):
    """The work must be left to the framework."""


class Kernels:
    """They take an array for each of the graphs' leaves, with a single axis for the rows.

    Their totals are those of the losses, the shares, the bad rows and the signs.
    """

    def __init__(
        self, graphs: RowGraphs, reduction: str, precision: Literal["float64", "float32"]
    ) -> None:
        self.graphs, self.precision, self.dtype = graphs, precision, np.dtype(precision)
        self.is_mean, self.by_row = reduction == "mean", reduction == "none"
        # What the loss is multiplied by further on: one number, or one for each row.
        self._scale = source("the scale") if self.by_row else parameter("the scale")
        self._loss, self._gradient = loss_and_gradient(graphs, self._scale)
        (self.share,) = simplify([where(graphs.counts, graphs.share, 0)])
        is_valid = graphs.is_valid(lambda logits: equal(row_max(logits), row_max(logits)))
        self._sums = [self._loss, self.share, graphs.counts & ~is_valid, *graphs.signs]

    @cached_property
    def shares(self) -> Kernel:
        """Gives that total alone."""
        return self._kernel([self.share], [])

    @cached_property
    def value(self) -> Kernel:
        """If `by_row`, it also takes an array for the losses."""
        return self._kernel(self._sums, [self._loss] * self.by_row)

    @cached_property
    def gradient(self) -> Kernel:
        """Also takes the scale, and an array for the gradient. If `by_row`, it gives no totals."""
        return self._kernel([] if self.by_row else self._sums, [self._gradient], self._scale)

    def _kernel(self, sums: Sequence[Node], stores: Sequence[Node], *more: Node) -> Kernel:
        program = Program(sums, (), stores, precision=self.precision)
        return program.bind([*self.graphs.leaves.values(), *more])


class Forward(NamedTuple):
    loss: Array
    is_bad: bool  # whether some row breaks a rule
    gradient: Array | None  # if it was written ahead,
    scale: float  # with this scale,
    correction: float  # which falls short by this factor


class Fused:
    """Runs the kernels on arrays of certain shapes, of which the scores come first."""

    def __init__(
        self, kernels: Kernels, arrangement: Arrangement, shapes: Mapping[str, Sizes]
    ) -> None:
        self.kernels, self.arrangement = kernels, arrangement
        self.names, self.count = list(shapes), math.prod(arrangement.rows)
        self._flat = [
            (self.count,) * (name != CLASS_WEIGHT) + (leaf.width,) * bool(leaf.width)
            for name, leaf in kernels.graphs.leaves.items()
        ]
        sizes = [[*map(math.prod, each)] for each in (self._flat, shapes.values())]
        self._can_reshape = arrangement.across >= -1 and sizes[0] == sizes[1]
        # A mean's divisor is quick to find beside rows of columns. Otherwise it is guessed.
        is_large = self.count * arrangement.width >= _LEAST_COUNTED
        self._counts_first = is_large and kernels.is_mean and kernels.share is not ONE

    def forward(self, arrays: Sequence[Array], is_ahead: bool) -> Forward:
        """The gradient can be written ahead unless each row has its own scale."""
        kernels, loss, gradient = self.kernels, None, None
        divisor = guess = float(self.count if kernels.is_mean else 1)
        if self._counts_first:
            (guess,), _ = self._run(kernels.shares, arrays)
        scale = 1 / guess if guess else 0.0
        if is_ahead:
            totals, gradient = self.gradient(arrays, scale)
        else:
            totals, loss = self._run(kernels.value, arrays, stores_rows=kernels.by_row)
        total, share, bad, minus_ones, zeros = totals
        is_bad = bool(bad or (minus_ones and zeros))
        if kernels.is_mean and not is_bad:
            divisor = guess if self._counts_first else share
            total = total / divisor if divisor else math.nan
            total = math.sqrt(total) if kernels.graphs.objective.definition.of_mean else total
        loss = np.array(total, kernels.dtype) if loss is None else loss
        return Forward(loss, is_bad, gradient, scale, guess / divisor if divisor else 0.0)

    def gradient(self, arrays: Sequence[Array], scale: Any) -> tuple[list[float], Array]:
        """The totals, and the gradient in the shape of the scores."""
        kernels, scores, across = self.kernels, arrays[0], self.arrangement.across
        # float16 has too little range for a gradient that may be scaled again.
        dtype = kernels.dtype if scores.dtype == np.float16 else scores.dtype
        if flat := self._in_order(arrays):
            gradient, scale = _new(self._flat[0], dtype), scale.ravel() if kernels.by_row else scale
            return _ran(kernels.gradient(*flat, scale, gradient)), gradient.reshape(scores.shape)
        parts = _Parts(self.arrangement, self.names, arrays)
        gradient = parts.new(parts.shape, dtype)
        scales = parts.of(scale) if kernels.by_row else repeat(scale)
        totals = parts.run(kernels.gradient, scales, parts.of(gradient))
        return totals, np.moveaxis(gradient, -1, across or -1).reshape(scores.shape)

    def _run(
        self, kernel: Kernel, arrays: Sequence[Array], stores_rows: bool = False
    ) -> tuple[list[float], Array | None]:
        form = self.arrangement.rows, self.kernels.dtype
        if flat := self._in_order(arrays):
            stored = _new(*form) if stores_rows else None
            return _ran(kernel(*flat, *[] if stored is None else [stored.ravel()])), stored
        parts = _Parts(self.arrangement, self.names, arrays)
        stored = parts.new(*form) if stores_rows else None
        return parts.run(kernel, *[] if stored is None else [parts.of(stored)]), stored

    def _in_order(self, arrays: Sequence[Array]) -> list[Array] | None:
        """The quick way to rows, if there is one."""
        is_plain = self._can_reshape and arrays[0].flags.c_contiguous
        return list(map(np.ndarray.reshape, arrays, self._flat)) if is_plain else None


class _Parts:
    """The rows in the order in which the scores lie in memory, so that those need no copy.

    If no one stride leads through them, as with classes on axis 1, each outermost index is a part
    with a call of its own. Where such parts would be small, there is one part, and it is a copy.
    """

    def __init__(
        self, arrangement: Arrangement, names: Sequence[str], arrays: Sequence[Array]
    ) -> None:
        standing = [arrangement.standing(np, *pair) for pair in zip(names, arrays, strict=True)]
        self.shape = standing[0].shape
        self.rows = rows = compact(arrangement.rows) or (1,)
        *steps, across = map(abs, standing[0].reshape(*rows, -1).strides)
        order = sorted(range(len(rows)), key=lambda axis: -steps[axis])
        is_one_run = all(steps[a] == steps[b] * rows[b] for a, b in pairwise(order))
        is_split = not is_one_run and standing[0].size >= _LEAST_PART * rows[order[0]]
        self.count = rows[order[0]] if is_split else 1
        self.has_columns_last = across <= min(steps)
        order.insert(len(rows) if self.has_columns_last else is_split, len(rows))
        self.order = order
        self.inputs = [
            repeat(x) if name == CLASS_WEIGHT else self.of(x)
            for name, x in zip(names, standing, strict=True)
        ]

    def of(self, x: Array) -> Array:
        """From an array in the shape of the rows, one with an axis for parts and one for rows."""
        x = x.reshape(*self.rows, -1)
        width, x = x.shape[-1], x.transpose(self.order)
        if width == 1:
            return x.reshape(self.count, -1)
        if self.has_columns_last:
            return x.reshape(self.count, -1, width)
        return x.reshape(self.count, width, -1).swapaxes(1, 2)

    def new(self, shape: Sizes, dtype: np.dtype[Any]) -> Array:
        """An array that stands so, and whose parts are views."""
        sizes = *self.rows, math.prod(shape) // math.prod(self.rows)
        memory = _new(tuple(sizes[axis] for axis in self.order), dtype)
        return memory.transpose(np.argsort(self.order)).reshape(shape)

    def run(self, kernel: Kernel, *more: Iterable[Any]) -> list[float]:
        totals = map(_ran, map(kernel, *self.inputs, *more))
        return [sum(each) for each in zip(*totals, strict=True)]


def _new(shape: Sizes, dtype: np.dtype[Any]) -> Array:
    """NumPy asks for huge pages, which are quicker to touch than torch's memory."""
    is_small = math.prod(shape) < _LEAST_ALIGNED
    return np.empty(shape, dtype) if is_small else aligned(np.empty, shape, dtype)


def _ran(totals: list[float] | None) -> list[float]:
    if totals is None:
        raise NoKernelError
    return totals
