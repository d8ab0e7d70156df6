"""The rows of a round of boosting, as the inputs of a graph."""

from functools import lru_cache
from typing import Any

import numpy as np

from lossmith.formula.raw import training_loss
from lossmith.inputs.columns import Array
from lossmith.measures.objective import Objective
from lossmith.models.linear.rows import evaluated, row_loss
from lossmith.models.outputs import is_score_column
from lossmith.models.samples import Samples

RowArrays = dict[str, Array]  # ``y``, the columns, and ``w`` and ``offset`` if there are any

_NEAR = 1e-9  # of a raw score's size
_MOST_KEPT = 1 << 16  # sets of rows, of which CatBoost shows one for each thousand


def rows_of(samples: Samples) -> RowArrays:
    optional = {"w": samples.weights, "offset": samples.offset}
    return {"y": samples.y, **samples.columns} | {
        k: x for k, x in optional.items() if x is not None
    }


def taken(rows: RowArrays, some: Any) -> RowArrays:
    return {name: x[some] for name, x in rows.items()}


@lru_cache(maxsize=8)
def sample_of(rows: int, most: int = 4096) -> Array | slice:
    """At random, since every nth row could fall in step with a pattern in the data."""
    if rows <= most:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def examples_of(rows: RowArrays) -> RowArrays:
    """A few rows that count: those with the least, a middling and the most of each input."""
    counted = np.flatnonzero(rows.get("w", np.ones(len(rows["y"]))))
    inputs = {name: x for name, x in rows.items() if name not in ("w", "offset")}
    orders = (counted[np.argsort(x[counted], kind="stable")] for x in inputs.values())
    places = np.unique([order[[0, len(order) // 2, -1]] for order in orders])
    return {name: x[places].astype(float) for name, x in inputs.items()}


@lru_cache(maxsize=64)
def needs_examples(objective: Objective) -> bool:
    """Whether a row's best raw score is not just its target's, as for ``exp(p) - y * p``."""
    if objective.definition.columns or objective.task.has_classes:
        return bool(objective.definition.columns)
    y = np.array([y for y in (0.25, 30.0) if y in objective.domain.truth])
    return bool(len(y)) and not np.allclose(Anchors(objective).of({"y": y}), objective.link(y))


class Anchors:
    """Each row's best raw score, which the formula can move away from its target's.

    A row that has none, such as a censored one, keeps its target's.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._known: dict[int, Array] = {}

    def of(self, rows: RowArrays) -> Array:
        key = hash(tuple(x.tobytes() for name, x in rows.items() if not is_score_column(name)))
        if key not in self._known:
            if len(self._known) > _MOST_KEPT:
                self._known.clear()
            self._known[key] = self._found(rows)
        return self._known[key]

    def are_targets(self, rows: RowArrays) -> bool:
        """As they are for a mean or a median, but not for a spread or a shape."""
        return np.allclose(self.of(rows), self._targets(rows))

    def _targets(self, rows: RowArrays) -> Array:
        return row_loss(self.objective, 0).target_scores(self.objective.link, rows)

    @np.errstate(all="ignore")
    def _found(self, rows: RowArrays) -> Array:
        gradient, link = training_loss(self.objective, 0).derivatives[:1], self.objective.link
        best = self._targets(rows)

        def slope(z: Array) -> Array:
            return evaluated(gradient, rows | {"z": z})[0]

        step = _NEAR * (np.abs(best) + ((np.abs(best).mean() or 1) if link == "identity" else 1))
        side = (slope(best + step) < 0) * 1.0 - (slope(best - step) > 0)
        moving = np.flatnonzero(side)
        if not len(moving):
            return best
        rows, side, step, near = taken(rows, moving), side[moving], step[moving], best[moving]
        far = np.full(len(moving), np.nan)
        for _ in range(48):  # out until the slope turns
            step = step * 4
            is_past = np.isnan(far) & (side * slope(near + side * step) > 0)
            far[is_past] = (near + side * step)[is_past]
        for _ in range(64):
            middle = (near + far) / 2
            is_short = side * slope(middle) < 0
            near, far = np.where(is_short, middle, near), np.where(is_short, far, middle)
        best = best.copy()
        best[moving] = np.where(np.isnan(far), best[moving], far)
        return best
