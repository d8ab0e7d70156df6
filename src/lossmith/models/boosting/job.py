"""What a wrapper asks of any of the three boosters, and the record of its rounds."""

import math
from typing import Any, NamedTuple

from lossmith.adapters.matching import Scorer
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.models.samples import Samples


class Stopping(NamedTuple):
    patience: float  # infinite if training goes to the last round
    keeps_best: bool | None  # whether later rounds are dropped; None if nothing was asked
    min_delta: float  # what a round must gain to be the best


class Validation:
    """Scores each round on the validation rows, and knows which was best."""

    def __init__(
        self, rows: Samples, scorers: dict[str, Scorer], monitored: str, best: str, stop: Stopping
    ) -> None:
        self.rows, self.scorers, self.stop = rows, scorers, stop
        self._monitored, self._direction = monitored, best
        self.history: dict[str, list[float]] = {name: [] for name in scorers}
        self.rounds, self.best, self._least = 0, 0, math.inf

    def record(self, raw: Array) -> float:
        """Gives the round's cost, for which lower is better."""
        scores = raw.reshape(len(self.rows.y), -1)
        for name, score in self.scorers.items():
            self.history[name].append(score(self.rows.y, scores, self.rows.weights))
        value = self.history[self._monitored][-1]
        cost = {"lower": value, "higher": -value, "zero": abs(value)}[self._direction]
        if cost < self._least - self.stop.min_delta:
            self.best, self._least = self.rounds, cost
        self.rounds += 1
        return cost if cost == cost else math.inf

    @property
    def is_done(self) -> bool:
        return self.rounds - 1 - self.best >= self.stop.patience


class Job(NamedTuple):
    """What a wrapper asks of a booster. The booster starts at 0, and `start` is added to it."""

    objective: Metric
    monitor: Metric
    start: Any
    constant: Any  # the start, had there been no earlier model
    earlier: Any  # the library's own model to go on from, or None
    classes: int  # 0 for regression
    training: Samples
    validation: Validation | None
    options: dict[str, Any]  # for the estimator's own fit
    positive_weight: float  # scale_pos_weight, which the training weights include


class Outcome(NamedTuple):
    """What a booster answers. It holds no round after the best one, if that is known."""

    best_iteration: int | None  # counted from 0, with the earlier model's rounds
    pace: float  # the learning rate times the rounds
