"""How fast a row's loss grows with its miss, which sets how heavy its tail may be."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lossmith.engine.backends.arrays import compile_graph
from lossmith.engine.graph import Node, walk

_MISSES = np.array([1e-4, 2e-4, 1e6, 2e6, -1e-4, -0.5])  # of the truth, from a prediction of 1


class Growth(NamedTuple):
    """Powers of the miss, up to 2. For `huber` they are 2 and 1, and for `msle` 2 and 0.1."""

    near: float
    far: float
    is_known: bool = True
    is_from_0: bool = False  # the loss is positive, and vanishes with the miss

    @property
    def most(self) -> float:
        return self.far if self.is_known else 2


@lru_cache(maxsize=1024)
@np.errstate(all="ignore")
def growth_of(statistic: Node, amount: Node | None) -> Growth:
    """Of what a statistic takes from each row, as the input `amount` moves."""
    if statistic.op == "variance":
        return Growth(2, 2)
    loss = statistic.args[0]
    inputs = [x for x in walk([loss]) if x.op == "input"]
    if amount not in inputs:  # classes, or ready-made scores
        return Growth(1, 1, is_known=False)
    rows = {
        x.value: np.tile(1 + _MISSES * (x is amount), (x.width, 1) if x.width else 1)
        for x in inputs
    }
    losses = np.atleast_2d(compile_graph([loss])(rows)[0]).mean(axis=0)
    powers = np.log2(np.abs(losses[[1, 3]] / losses[[0, 2]]))
    near, far = np.nan_to_num(powers, nan=2).clip(0, 2).round(1).tolist()
    return Growth(max(near, 1), far, is_from_0=bool(near >= 1 and (losses >= 0).all()))
