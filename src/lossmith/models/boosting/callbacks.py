"""What the three boosters' callbacks share."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from lossmith.catalog import get, get_objective
from lossmith.errors import InputError
from lossmith.formula.definition import REQUIRED, column_input
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective
from lossmith.models.boosting.curvature import Curvature, curvature_of
from lossmith.models.boosting.ledger import Ledger
from lossmith.models.boosting.rows import RowArrays, examples_of, needs_examples, rows_of, sample_of
from lossmith.models.objectives import check_has_gradient, scorer
from lossmith.models.outputs import each_output, plain, score_columns
from lossmith.models.samples import Samples, read_samples

POISSON_STEP = 0.7  # LightGBM's and XGBoost's default for their own Poisson objectives
START_KEY = "lossmith_start"  # in a wrapper's XGBoost booster: its base_score, exact and raw
# A spread is learned from the misses of the location, so it must follow that and not race it.
_SPREAD_DAMPING = 2.0


@dataclass
class _Seen:
    """What callbacks hold of the rows of a fit. Their copies share it, and no pickle has it."""

    beside: RowArrays = field(default_factory=dict)  # for a booster that shows all rows, in order
    ledger: Ledger | None = None  # for any other
    curvatures: dict[Objective, Curvature] = field(default_factory=dict)


class Callbacks:
    """An objective, and the metric to watch, for a booster.

    `offset` is added to the booster's raw scores. The wrappers keep the starting score there.
    """

    poisson_step = POISSON_STEP
    features: int | None = None  # how many the model has, for a metric that asks

    def __init__(
        self, objective: str | Metric, metric: str | Metric | None = None, offset: Any = 0.0
    ) -> None:
        self.loss, self.offset = plain(get_objective(objective)), offset
        self.watched = self.loss if metric is None else get(metric)

    def start(self, y_true: Any, sample_weight: Any = None, *, columns: Any = None) -> Any:
        """The raw score to boost from: a float, or an array with one for each class or output."""
        y = np.asarray(y_true)
        if self.loss.task.has_classes and y.dtype.kind == "f" and not (y % 1).any():
            y_true = y.astype(int)  # boosters keep classes as floats
        return self._read(y_true, sample_weight, columns).start(self.loss)

    def weights(self, y_true: Any, sample_weight: Any = None, *, columns: Any) -> Array:
        """The weights to give the booster, by which the callbacks will find each row's columns."""
        return self.enter(self._read(y_true, sample_weight, columns))

    def _read(self, y_true: Any, sample_weight: Any, columns: Any) -> Samples:
        rows = read_samples(y_true, y_true, sample_weight, columns, [self.loss, self.watched])
        return rows._replace(y=y_true)

    def enter(self, samples: Samples) -> Array:
        """For rows that the booster may split or shuffle."""
        rows = {"w": np.ones(len(samples.y))} | rows_of(samples)
        self._seen.ledger = ledger = self._seen.ledger or Ledger()
        return ledger.add({name: x for name, x in rows.items() if name != "y"})

    def follow(self, samples: Samples) -> None:
        """For rows that it shows whole and in order. Its float32 would blur a narrow spread."""
        left_out = ("w",) if self.loss.width else ("w", "y")
        self._seen.beside = {k: x for k, x in rows_of(samples).items() if k not in left_out}

    def forget(self) -> None:
        vars(self._seen).update(vars(_Seen()))

    def rows(self, y: Array, w: Array | None) -> RowArrays:
        """All that is known of the rows that the booster shows."""
        seen = self._seen
        rows = {"y": y} | (seen.ledger.find(w) if seen.ledger else {} if w is None else {"w": w})
        rows |= seen.beside
        for formula in (self.loss, self.watched):
            for name in (x for x in formula.definition.columns if column_input(x) not in rows):
                if (default := formula.definition.column_default(name)) is REQUIRED:
                    raise InputError(
                        f"{formula.name} needs the column {name!r}. Give the booster the weights "
                        f'from weights(y, columns={{"{name}": ...}}), on every data set.'
                    )
                rows[column_input(name)] = np.full(len(y), float(default))
        return rows

    def predict(self, raw: Any) -> Array:
        """Predictions on the natural scale, from raw scores that include the start."""
        return self.loss.link.inverse(raw)

    def curvature(self, rows: RowArrays, z: Array, output: Objective | None = None) -> Curvature:
        if z.ndim == 2 and not self.loss.task.has_classes:
            raise InputError(f"Boosting on {self.loss} takes one target. Fit a model to each.")
        loss, classes, known = output or self.loss, z.shape[1] if z.ndim == 2 else 0, self._seen
        if not needs_examples(loss):
            return curvature_of(loss, classes)
        if loss not in known.curvatures:
            check_has_gradient(self.loss, classes)
            known.curvatures[loss] = Curvature(loss, classes, examples_of(rows), bool(output))
        return known.curvatures[loss]

    def slopes(
        self, y: Array, z: Array, w: Array | None, for_classes: float
    ) -> tuple[Array, Array]:
        """One round's gradient and curvature. `for_classes` is the booster's softmax damping."""
        rows = self.rows(y, w)
        if "offset" in rows:
            z = z + rows["offset"]
        if self.loss.width:
            return self._for_outputs(rows, z)
        curvature, start = self.curvature(rows, z), self._offset(z)
        self.check_labels(y[sample_of(len(y))], curvature.classes)
        damping = math.exp(self.poisson_step) if curvature.is_poisson else 1.0
        damping = for_classes if curvature.classes else damping
        out = np.empty(z.shape, np.float32), np.empty(z.shape, np.float32)
        rows = curvature.anchored(rows)
        curvature.fill(out, rows, z, start, curvature.calibrate(rows, z, start), damping)
        return out

    def _for_outputs(self, rows: RowArrays, z: Array) -> tuple[Array, Array]:
        """Each output has its own trees, and its own curvature with a mean of 1."""
        if z.shape[1:] != (self.loss.width,):
            raise InputError(f"{self.loss} has {self.loss.width} outputs. Train with its `params`.")
        z = np.add(z, self.offset, dtype=float, order="F")
        rows, (g, h) = rows | score_columns(z), np.empty((2, *z.T.shape), np.float32)
        for j, output in enumerate(each_output(self.loss)):
            curvature = self.curvature(rows, z[:, j], output)
            own = curvature.anchored(rows)
            calibration = curvature.calibrate(own, z[:, j], 0)
            damping = _SPREAD_DAMPING if curvature.is_spread else 1.0
            curvature.fill((g[j], h[j]), own, z[:, j], 0, calibration, damping)
        return g.T, h.T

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
        rows, scores = self.rows(y, w), np.asarray(z, float).reshape(len(y), -1) + self.offset
        if "offset" in rows:
            scores += rows["offset"].reshape(scores.shape)
        count = 0 if not self.loss.task.has_classes else max(scores.shape[1], 2)
        if count:
            y = np.maximum(y, 0)
        w = None if (rows.get("w", np.ones(1)) == 1).all() else rows["w"]
        value = scorer(self.watched, self.loss, range(count), self.features)(y, scores, w, rows)
        return abs(value) if self.watched.definition.best == "zero" else value

    @cached_property
    def _seen(self) -> _Seen:
        return _Seen()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_seen"}

    def __deepcopy__(self, memo: Any) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _seen=self._seen)
        return twin
