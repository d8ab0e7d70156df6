"""What a wrapper asks of any of the three boosters, and the record of its rounds."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from lossmith.errors import InfiniteLossWarning
from lossmith.inputs.columns import Array
from lossmith.measures.objective import Objective
from lossmith.models.boosting.rows import rows_of
from lossmith.models.history import History
from lossmith.models.linear.rows import row_loss
from lossmith.models.outputs import each_output
from lossmith.models.samples import Samples


class Correction:
    """A constant for each output, which suits it to rows that the trees have not seen."""

    kept: Array  # the rows' raw scores in the best round so far, with no constants

    def __init__(self, objective: Objective, rows: Samples) -> None:
        self._objective, self._rows, self._shift = objective, rows, np.zeros(objective.width)
        self._inputs = {"w": np.ones(len(rows.y))} | rows_of(rows)
        self._longest = [np.inf if x.link == "identity" else 0.5 for x in each_output(objective)]

    @np.errstate(all="ignore")
    def follow(self, scores: Array) -> Array:
        """A round's scores, corrected by one Newton step from the last round's constants.

        Otherwise the best round would be the last before the spread grows too narrow, although a
        constant mends that and the trees have more to learn.
        """
        slopes = row_loss(self._objective, self._objective.width).slopes
        g, h = (x.sum(axis=0) for x in slopes(self._inputs | {"z": scores + self._shift}))
        step = np.where((h > 0) & np.isfinite(g / h), g / h, 0)
        self._shift -= np.sign(step) * np.minimum(abs(step), self._longest)
        return scores + self._shift

    def best(self) -> Array:
        """The exact constants for the round that is kept."""
        shift: Array = self._rows._replace(offset=self.kept).best_constant(self._objective)
        return np.nan_to_num(shift, posinf=0, neginf=0)


class ValidationSet(NamedTuple):
    rows: Samples
    start: Any
    history: History
    keeps_best: bool | None  # whether later rounds are dropped; None if nothing was asked
    correction: Correction | None  # if the round that is kept will be shifted to suit these rows

    def record(self, raw: Array) -> float:
        """Scores a round from the booster's own raw scores, and gives its cost."""
        rows, scorers = self.rows, self.history.scorers.items()
        scores = rows.with_offset(np.asarray(raw, float).reshape(len(rows.y), -1) + self.start)
        judged = self.correction.follow(scores) if self.correction else scores
        # A spread can shrink until a loss overflows, long after the round that is kept.
        with warnings.catch_warnings(action="ignore", category=InfiniteLossWarning):
            found = {
                f"validation_{name}": score(rows.y, judged, rows.weights, rows.columns)
                for name, score in scorers
            }
        cost = self.history.add(found)
        if self.correction and not self.history.since_best:
            self.correction.kept = scores
        return cost


class Assignment(NamedTuple):
    """What a wrapper asks of a booster. The booster starts at 0, and `start` is added to it."""

    objective: Objective
    start: Any
    constant: Any  # the start, had there been no earlier model
    earlier: Any  # the library's own model to go on from, or None
    classes: int  # 0 for regression
    training: Samples
    validation: ValidationSet | None
    options: dict[str, Any]  # for the estimator's own fit
    positive_weight: float  # scale_pos_weight, which the training weights include


class Rounds(NamedTuple):
    """What a booster answers. It holds no round after the best one, if that is known."""

    best_iteration: int | None  # counted from 0, with the earlier model's rounds
    pace: float  # the learning rate times the rounds
