"""How each two models' row losses differ, which is what a ranking of three or more rests on.

The sums are of the differences themselves. Taken from a Gram matrix, those of two close models
would lose their digits, and would depend on which model is the baseline.
"""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from lossmith.engine.graph import Node, source
from lossmith.engine.program import Program
from lossmith.engine.threads import at_most, run_all
from lossmith.inputs.columns import Array
from lossmith.scoring.layout import Inputs
from lossmith.scoring.passes import Pass, Results

_BLOCK, _CELLS = 1 << 16, 1 << 22  # the most rows at a time, and the most numbers
_DOWN, _ACROSS = 2, 4  # the pairs that one kernel takes, whose sums all stay in registers
_NAMES = [f"line{j}" for j in range(_DOWN + _ACROSS)]


class Contrasts:
    """``Σ (weight · difference) ** power`` for each two models. Those of batches add up.

    The axes are the power (2, then 3), the column of a mean, and the two models. Each of `means`
    has a node for each model, and all the models share one kernel.
    """

    def __init__(self, means: Sequence[Sequence[Node]], inputs: Inputs) -> None:
        self._names, self._widths = inputs.names, [each[0].width for each in means]
        self._columns = columns_of(means)
        self._passes = [
            Pass(Results(), [inputs.weighted(mean.args[0]) for mean in own])
            for own in zip(*means, strict=True)
        ]

    def __call__(self, values: Mapping[str, Any], rows: int) -> Array:
        shape, spare = (len(self._passes), self._columns[-1].stop), threading.local()
        size = min(rows, _BLOCK, _CELLS // math.prod(shape) + 1)

        def of_block(start: int) -> Array:
            if not hasattr(spare, "buffer"):
                spare.buffer = np.empty((*shape, size + 8))  # 8, to spread over the cache
            with at_most(1):
                return self._of_block(values, start, spare.buffer[..., : min(size, rows - start)])

        starts = range(0, rows, size)
        return np.asarray(np.sum(run_all(of_block, starts, len(starts)), axis=0))

    @np.errstate(all="ignore")  # which another thread does not inherit
    def _of_block(self, values: Mapping[str, Any], start: int, block: Array) -> Array:
        rows = block.shape[-1]
        some = {**values, **{name: values[name][start : start + rows] for name in self._names}}
        for store, own in zip(self._passes, block, strict=True):
            pairs = zip(self._columns, self._widths, strict=True)
            store(some, rows, [own[at].T if width else own[at.start] for at, width in pairs])
        return np.stack([between(lines) for lines in block.swapaxes(0, 1)], axis=1)


def columns_of(means: Sequence[Sequence[Node]]) -> list[slice]:
    """Where each mean stands among the columns."""
    ends = np.cumsum([0, *(each[0].width or 1 for each in means)]).tolist()
    return list(map(slice, ends, ends[1:]))


def rescaled(contrasts: Array, factor: float) -> Array:
    """For weights that are so many times as large."""
    return np.array([contrasts[0] * factor**2, contrasts[1] * factor**3])


def between(lines: Array) -> Array:
    """The summed squares, and the summed cubes, of each line less each other one."""
    (kernel, program), each = _tile(), list(lines)
    tiles, first, second = _tiles(len(each))
    sums = []
    for tile in tiles:
        own = [each[j] for j in tile]
        sums.append(kernel(*own) or program(dict(zip(_NAMES, own, strict=True)), lines.shape[1]))
    squares, cubes = np.reshape(sums, (-1, 2)).T
    found = np.zeros((2, len(each), len(each)))
    found[:, first, second], found[:, second, first] = (squares, cubes), (squares, -cubes)
    return found


@cache
def _tile() -> tuple[Callable[..., list[Any] | None], Program]:
    lines = list(map(source, _NAMES))
    steps = [a - b for a in lines[:_DOWN] for b in lines[_DOWN:]]
    program = Program([power for x in steps for power in (x * x, x * x * x)])
    return program.bind(lines), program


@cache
def _tiles(count: int) -> tuple[list[list[int]], Array, Array]:
    """The lines of each call of the kernel, and the two lines behind each pair of its sums."""
    tiles = [
        [min(j, count - 1) for j in (*range(a, a + _DOWN), *range(b, b + _ACROSS))]
        for a in range(0, count - 1, _DOWN)
        for b in range(a + 1, count, _ACROSS)
    ]
    first, second = np.transpose([(a, b) for x in tiles for a in x[:_DOWN] for b in x[_DOWN:]])
    return tiles, first, second
