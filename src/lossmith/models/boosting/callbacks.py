"""What the three boosters' callbacks share."""

import math
from typing import Any

import numpy as np

from lossmith.adapters.matching import scorer
from lossmith.catalog import get, get_objective
from lossmith.errors import InputError
from lossmith.formula import tasks
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.models.boosting.curvature import Curvature, curvature_of, sample_of

POISSON_STEP = 0.7  # LightGBM's and XGBoost's default for their own Poisson objectives
START_KEY = "lossmith_start"  # in a wrapper's booster, for a fit that goes on from it
_FARTHEST_START = 35.0  # in logs or logits, for a target that is all 0


class Callbacks:
    """An objective, and the metric to watch, for a booster.

    `offset` is added to the booster's raw scores. The wrappers keep the starting score there.
    """

    poisson_step = POISSON_STEP
    features: int | None = None  # how many the model has, for a metric that asks

    def __init__(
        self, objective: str | Metric, metric: str | Metric | None = None, offset: Any = 0.0
    ) -> None:
        self.loss, self.offset = get_objective(objective), offset
        self.watched = self.loss if metric is None else get(metric)

    def start(self, y_true: Any, sample_weight: Any = None) -> Any:
        """The raw score to boost from: a float, or an array with one for each class."""
        y = np.asarray(y_true)
        if self.loss.task.has_classes and y.dtype.kind == "f" and not (y % 1).any():
            y_true = y.astype(int)  # boosters keep classes as floats
        start = self.loss.best_constant(y_true, sample_weight=sample_weight, raw=True)
        start = np.nan_to_num(start, posinf=_FARTHEST_START, neginf=-_FARTHEST_START)
        if self.loss.task == tasks.MARGIN:  # whose best constant leaves the larger class no slope
            start = np.zeros_like(start)
        return start if np.ndim(start) else float(start)

    def predict(self, raw: Any) -> Array:
        """Predictions on the natural scale, from raw scores that include the start."""
        return self.loss.link.inverse(raw)

    def curvature(self, z: Array) -> Curvature:
        if z.ndim == 2 and not self.loss.task.has_classes:
            raise InputError(f"Boosting on {self.loss} takes one target. Fit a model to each.")
        return curvature_of(self.loss, z.shape[1] if z.ndim == 2 else 0)

    def slopes(
        self, y: Array, z: Array, w: Array | None, for_classes: float
    ) -> tuple[Array, Array]:
        """One round's gradient and curvature. `for_classes` is the booster's softmax damping."""
        curvature = self.curvature(z)
        self.check_labels(y[sample_of(len(y))], curvature.classes)
        damping = math.exp(self.poisson_step) if curvature.is_poisson else 1.0
        out = np.empty(z.shape, np.float32), np.empty(z.shape, np.float32)
        calibration = curvature.calibrate(y, z, w, self._offset(z))
        damping = for_classes if curvature.classes else damping
        curvature.fill(out, y, z, w, self._offset(z), calibration, damping)
        return out

    def check_labels(self, y: Array, classes: int) -> None:
        low, high = (0, classes - 1) if classes else (-1, 1)
        if self.loss.task.has_classes and not low <= y.min() <= y.max() <= high:
            raise InputError(
                f"The booster gives {self.loss} scores for the classes 0 to {high}, but the labels "
                f"run from {y.min():g} to {y.max():g}. Number them from 0, and set their count."
            )

    def _offset(self, z: Array) -> Array:
        return np.broadcast_to(self.offset, z.shape[1:])

    def score(self, y: Array, z: Array, w: Array | None) -> float:
        """The watched metric, or its size if it is best at 0."""
        scores = np.asarray(z, float).reshape(len(y), -1) + self.offset
        count = 0 if not self.loss.task.has_classes else max(scores.shape[1], 2)
        if count:
            y = np.maximum(y, 0)
        value = scorer(self.watched, self.loss, range(count), self.features)(y, scores, w)
        return abs(value) if self.watched.definition.best == "zero" else value
