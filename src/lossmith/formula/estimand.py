"""What a loss estimates, found from its formula.

A loss estimates a quantile if its slope in p is ``h(p) · (1{y < p} - level)``, and an expectile if
it is ``h(p) · |1{y < p} - level| · (p - y)``, for some h that is never negative (Gneiting, 2011).
Both are tried on a grid of truths and predictions that spans every scale and each of the formula's
constants.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lossmith.engine.backends.arrays import compile_graph
from lossmith.engine.derivatives import gradient_and_hessian
from lossmith.engine.graph import Node, source, walk
from lossmith.formula.bound import BoundFormula
from lossmith.inputs.columns import Array
from lossmith.inputs.domains import Interval
from lossmith.summaries.isotonic import Functional

_SIZES = np.r_[np.geomspace(1.3e-9, 1.7e12, 45), np.linspace(0.013, 0.987, 21)]
_TOLERANCE = 1e-6
_Y, _P = source("y"), source("p")


class Estimand(NamedTuple):
    functional: Functional
    needs_hard_labels: bool = False  # it estimates something else from labels between 0 and 1


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def estimand_of(loss: BoundFormula) -> Estimand | None:
    """None unless it is one mean, quantile or expectile of a truth that is one number a row."""
    if not loss.task.is_point or loss.definition.columns:
        return None
    graph = loss.with_params(raw=False).trace_formula(_Y, _P)
    grid = _grid(graph)
    p = _inside(grid, loss.domain.prediction)
    y = np.union1d(_inside(grid, loss.domain.truth), [x for x in (0, 1) if x in loss.domain.truth])
    # A quantile of two labels is one of them, and so no probability.
    if found := _functional(graph, y, p, [False] if loss.task.has_classes else [False, True]):
        return Estimand(found)
    if loss.task.has_classes and (found := _functional(graph, np.arange(2.0), p, [False])):
        return Estimand(found, needs_hard_labels=True)
    return None


def _grid(graph: Node) -> Array:
    constants = np.array([abs(x.value) for x in walk([graph]) if x.op == "const"], float)
    sizes = np.r_[_SIZES, np.outer(constants[np.isfinite(constants)], [0.47, 2.3, 5.1]).ravel()]
    grid = np.unique(np.r_[sizes, -sizes])
    return grid[(np.diff(grid, prepend=-np.inf) > 1e-3 * np.abs(grid)) & (grid != 0)]  # type: ignore[no-any-return]


def _inside(grid: Array, allowed: Interval) -> Array:
    """With more points across a range that has two ends, which may be narrow."""
    if np.isfinite(allowed.high - allowed.low):
        grid = np.union1d(grid, np.linspace(allowed.low, allowed.high, 14)[1:-1])
    return grid[(grid > allowed.low) & (grid < allowed.high)]


def _functional(graph: Node, y: Array, p: Array, kinds: list[bool]) -> Functional | None:
    """Arrays have a row for each truth and a column for each prediction."""
    y, p = np.meshgrid(y, p, indexing="ij")
    function = compile_graph([graph, gradient_and_hessian(graph, _P)[0]])
    losses, slopes = (x + 0 * y for x in function({"y": y, "p": p}))
    counts = np.isfinite(losses) & np.isfinite(slopes) & (np.abs(p - y) > 1e-4 * np.abs(p))
    for is_quantile in kinds:
        h = slopes / (np.sign(p - y) if is_quantile else p - y)
        over, under = (np.where(counts & side, h, -np.inf).max(axis=0) for side in (y < p, y > p))
        levels = (under / (over + under))[(over > 0) & (under > 0)]
        if len(levels):
            level = round(float(np.median(levels)), 12)
            leans = np.where(y < p, 1 - level, level)
            if _are_alike(np.where(counts, h / leans, np.nan)) and not _jumps(losses, y, p):
                return Functional(level, is_quantile)
    return None


def _are_alike(h: Array) -> bool:
    """Whether h depends on the prediction alone, and is never negative."""
    low, high = np.fmin.reduce(h), np.fmax.reduce(h)
    return not ((high - low > _TOLERANCE * high + 1e-290) | (low < 0)).any()


def _jumps(losses: Array, y: Array, p: Array) -> bool:
    """No slope shows a jump. But without one, the step in the loss between two predictions is
    linear in the truths on each side of them.
    """
    steps = np.diff(losses)
    noise = np.abs(losses[:, 1:]) + np.abs(losses[:, :-1]) + 1
    y, before, after = y[:, 1:], p[:, :-1], p[:, 1:]
    share = (y[1:-1] - y[:-2]) / (y[2:] - y[:-2])
    bend = np.abs(steps[1:-1] - (1 - share) * steps[:-2] - share * steps[2:])
    on_one_side = (y[2:] <= before[2:]) | (y[:-2] >= after[2:])
    return bool((on_one_side & (bend > _TOLERANCE * (noise[:-2] + noise[2:]))).any())
