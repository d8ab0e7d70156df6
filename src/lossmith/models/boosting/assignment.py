"""What a wrapper asks of any of the three boosters, and the record of its rounds."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from lossmith.errors import InfiniteLossWarning
from lossmith.inputs.columns import Array
from lossmith.measures.objective import Objective
from lossmith.models.history import History
from lossmith.models.samples import Samples


class ValidationSet(NamedTuple):
    rows: Samples
    start: Any
    history: History
    keeps_best: bool | None  # whether later rounds are dropped; None if nothing was asked

    def record(self, raw: Array) -> float:
        """Scores a round from the booster's own raw scores, and gives its cost."""
        rows, scorers = self.rows, self.history.scorers.items()
        scores = rows.with_offset(np.asarray(raw, float).reshape(len(rows.y), -1) + self.start)
        # A spread can shrink until a loss overflows, long after the round that is kept.
        with warnings.catch_warnings(action="ignore", category=InfiniteLossWarning):
            found = {
                f"validation_{name}": score(rows.y, scores, rows.weights, rows.columns)
                for name, score in scorers
            }
        return self.history.add(found)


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
