"""The scores of each iteration of a fit, and the one rule for stopping it early."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lossmith.evaluation.selection import names_of
from lossmith.formula.definition import shortfall
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective
from lossmith.models.objectives import scorer


class History:
    """It follows `monitor` on the validation rows, or with None, the objective.

    An iteration is the best so far if it gains more than `min_delta`.
    """

    def __init__(
        self,
        objective: Objective,
        labels: Sequence[Any],
        features: int,
        metrics: Sequence[Metric],
        monitor: Metric | None,
        patience: float = math.inf,
        min_delta: float = 0.0,
    ) -> None:
        metrics = list(dict.fromkeys([*metrics, monitor] if monitor else metrics))
        names = dict(zip(metrics, names_of(metrics), strict=True))
        self.scorers = {name: scorer(m, objective, labels, features) for m, name in names.items()}
        self._monitored = f"validation_{names[monitor] if monitor else 'objective'}"
        self.monitor, self.features = monitor or objective, features
        self.monitor.check_has_direction()
        self.patience, self._min_delta = patience, min_delta
        self.records: list[dict[str, float]] = []
        self.best, self._least = 0, math.inf

    def add(self, record: dict[str, float]) -> float:
        """Gives the iteration's cost, for which lower is better."""
        value = record.get(self._monitored, math.nan)
        cost: float = shortfall(value, self.monitor.definition.best)
        cost = cost if cost == cost else math.inf
        if cost < self._least - self._min_delta or self._least == math.inf:
            self.best, self._least = len(self.records), cost
        self.records.append(record)
        return cost

    @property
    def since_best(self) -> int:
        return len(self.records) - 1 - self.best

    @property
    def is_done(self) -> bool:
        return self.since_best >= self.patience

    def columns(self) -> dict[str, Array]:
        names = self.records[0] if self.records else ()
        return {name: np.array([row[name] for row in self.records]) for name in names}
