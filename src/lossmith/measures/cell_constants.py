"""The best constant of each of many cells, found for all of them at once."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from lossmith.engine.graph import source
from lossmith.engine.program import Program
from lossmith.formula.raw import RawLoss
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.summaries.rows import Rows
from lossmith.summaries.tally import Tally

_LEVELS = np.linspace(0, 1, 17)
_MOST_STEPS, _HALVINGS = 30, 64
_FARTHEST = 700.0  # a raw score whose exponential is still a number


@lru_cache(maxsize=64)
def _program(objective: Metric) -> Program:
    raw = RawLoss.of(objective, source("y"), source("z"))
    return Program([source("w") * x for x in (raw.graph, raw.derivatives[0])])


def lowest_in_cells(objective: Metric, rows: Rows, columns: Mapping[str, Array]) -> Array:
    """One raw score a cell, or NaN where the cost keeps falling.

    A loss may have several dips, so the search goes downhill from the best of some of the targets.
    """
    y, cells, link = rows.whole.arrays[0], rows.whole.all_cells(), objective.link
    inputs = {"y": y, "w": rows.weights, **columns}

    def cost(z: Array) -> list[Array]:
        z = z if link == "identity" else z.clip(-_FARTHEST, _FARTHEST)
        value, slope = _program(objective).by_group(inputs | {"z": z[cells]}, cells, rows.size)
        return [np.where(value == value, value, np.inf), slope]

    tally = Tally.of(rows.whole._replace(arrays=[y]), rows.size)
    guesses = np.array([link(tally.quantile(level)) for level in _LEVELS])
    guesses = np.where(np.isfinite(guesses), guesses, 0)
    start = guesses[np.argmin([cost(z)[0] for z in guesses], axis=0), np.arange(rows.size)]
    at_start, slope = cost(start)
    way, reach = -np.sign(slope), np.ptp(guesses, axis=0)

    def falls(z: Array) -> Array:
        value, slope = cost(z)
        return (slope * way < 0) & (value < np.inf)

    step = way * np.where(reach > 0, reach, 1) / len(_LEVELS)
    near, far = start, start + step
    for k in range(1, _MOST_STEPS):
        if not (is_short := falls(far)).any():
            break
        near, far = np.where(is_short, [far, far + step * 4.0**k], [near, far])
    for _ in range(_HALVINGS):
        middle = near / 2 + far / 2
        near, far = np.where(falls(middle), [middle, far], [near, middle])
    found: Array = np.where(cost(far)[0] <= at_start, far, start)
    if link == "identity":
        return np.where(is_short, np.nan, found)
    return found.clip(-_FARTHEST, _FARTHEST)
