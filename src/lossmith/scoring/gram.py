"""The sums of products of many row variables, which say how their means err together."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lossmith.engine.graph import ONE, Node
from lossmith.engine.program import Program
from lossmith.inputs.columns import Array
from lossmith.scoring.layout import Inputs

_BLOCK = 1 << 16  # rows at a time
_RUN = 4096  # a dot product this short stays in the cache, and BLAS does not share it among threads


class Gram:
    """``Σ weight² · a · b`` for each two of 1 and the variables. Matrices of batches add up.

    The graph grows with the variables and not with their square. They are differences between
    models, which lie near 0 unless the test is beyond doubt, so they need no centre.
    """

    def __init__(self, variables: Sequence[Node], inputs: Inputs) -> None:
        self.size, self.names = 1 + len(variables), inputs.names
        self._program = Program(stores=[inputs.weighted(x) for x in (ONE, *variables)])

    def __call__(self, values: Mapping[str, Any], rows: int) -> Array:
        gram, buffer = np.zeros((self.size, self.size)), np.empty((self.size, min(rows, _BLOCK)))
        for start in range(0, rows, _BLOCK):
            some = {name: values[name][start : start + _BLOCK] for name in self.names}
            block = buffer[:, : rows - start]
            self._program({**values, **some}, block.shape[1], list(block))
            gram += products(block)
        return gram


def products(lines: Array) -> Array:
    """``lines @ lines.T``, with the same bits however many threads there are."""
    count, whole = len(lines), lines.shape[1] // _RUN * _RUN
    runs = lines[:, :whole].reshape(count, whole // _RUN, _RUN)
    rest, found = lines[:, whole:], np.empty((count, count))
    for j in range(count):
        sums = np.vecdot(runs[j], runs[j:]).sum(axis=1) + np.vecdot(rest[j], rest[j:])
        found[j, j:] = found[j:, j] = sums
    return found


def about(gram: Array, means: Array) -> Array:
    """The variables' sums of products about their means. NaN where too few digits are left."""
    shift = np.outer(means, gram[0, 1:] - means * gram[0, 0] / 2)
    centred = gram[1:, 1:] - shift - shift.T
    is_sound = centred.diagonal() > 1e-9 * gram.diagonal()[1:]
    return np.where(np.outer(is_sound, is_sound), centred, np.nan)
