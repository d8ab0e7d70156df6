"""CatBoost: its objective and metric objects, and how the wrappers drive its estimators."""

import math
import os
from itertools import islice
from typing import Any

import numpy as np

from lossmith.errors import InputError
from lossmith.frameworks import require
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.models.boosting.assignment import Assignment, Rounds
from lossmith.models.boosting.callbacks import Callbacks
from lossmith.models.boosting.curvature import Calibration, Curvature
from lossmith.models.boosting.parameters import CATBOOST
from lossmith.models.boosting.rows import rows_of
from lossmith.models.samples import Samples

PARAMETERS = CATBOOST
NOT_IN_START = ()
_RATE_SETTINGS = (
    *("iterations", "n_estimators", "num_boost_round", "num_trees"),
    *("l2_leaf_reg", "reg_lambda", "leaf_estimation_method", "leaf_estimation_iterations"),
)
_WRITING = ("train_dir", "save_snapshot", "output_borders", "plot", "plot_file")


class CatBoostCallbacks(Callbacks):
    """CatBoost hands over a few rows at a time, so `start` is the one look at all of them."""

    _calibration: Calibration | None = None

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if self.loss.width:
            raise InputError(
                f"CatBoost cannot train on {self.loss}, which has several outputs: it would ask "
                "for one row at a time, and each round needs the scale of them all. Use LightGBM "
                "or XGBoost."
            )

    @property
    def objective(self) -> "Loss":
        """For ``loss_function=``."""
        return Loss(self)

    @property
    def metric(self) -> "Score":
        """For ``eval_metric=``."""
        return Score(self)

    @property
    def params(self) -> dict[str, Any]:
        """Both, with one Newton step for each leaf."""
        steps = {"leaf_estimation_method": "Newton", "leaf_estimation_iterations": 1}
        return {"loss_function": self.objective, "eval_metric": self.metric, **steps}

    def start(self, y_true: Any, sample_weight: Any = None, *, columns: Any = None) -> Any:
        start = super().start(y_true, sample_weight, columns=columns)
        self.calibrate(self._read(y_true, sample_weight, columns), start)
        return start

    def calibrate(self, samples: Samples, start: Any) -> None:
        rows = rows_of(samples) | {"y": np.asarray(samples.y, float).ravel()}
        z = samples.with_offset(np.zeros((len(samples.y), *np.shape(start))))
        # Margins keep a floor of 1, and so whole steps: symmetric trees lag with shorter ones.
        if (curvature := self.curvature(rows, z)).follows_rows:
            self._calibration = curvature.calibrate_once(curvature.anchored(rows), z, start)

    def calibration(self, curvature: Curvature) -> Calibration:
        if self._calibration is None and curvature.follows_rows and not curvature.is_true:
            raise InputError(
                f"{self.loss} needs the scale of the target, and CatBoost shows it only a few rows "
                "at a time. Call start(y) before fit, or use BoostedRegressor or BoostedClassifier."
            )
        return self._calibration or Calibration(curvature.unit)

    def negated(self, y: Array, z: Array, w: Array | None) -> tuple[Array, Array]:
        """CatBoost maximises, so it takes the derivatives of the negated loss.

        For one row of several classes, the second is a matrix.
        """
        rows = self.rows(y, w)
        z, start = z + rows.pop("offset", 0), self._offset(z)
        curvature, (g, h) = self.curvature(rows, z), np.empty((2, *z.shape))
        self.check_labels(y, curvature.classes)
        scale, floor = self.calibration(curvature)
        curvature.fill((g, h), curvature.anchored(rows), z, start, Calibration(-scale, floor))
        if not curvature.classes:
            return g, h
        if not curvature.is_true:
            return g[0], np.diag(h[0])
        return g[0], -rows["w"] * curvature.unit * curvature.matrix(rows, z[0], start)


class _Uncompiled:
    no_jit = True  # or CatBoost warns that it has no Numba, or that Numba cannot compile these

    def __init__(self, callbacks: CatBoostCallbacks) -> None:
        self.callbacks = callbacks


class Loss(_Uncompiled):
    def calc_ders_range(self, approxes: Any, targets: Any, weights: Any) -> Any:
        w = None if weights is None else np.asarray(weights)
        pairs = self.callbacks.negated(np.asarray(targets), np.asarray(approxes), w)
        return np.column_stack(pairs)

    def calc_ders_multi(self, approx: Any, target: float, weight: float) -> tuple[Any, Any]:
        g, h = self.callbacks.negated(np.array([target]), np.array([approx]), np.array([weight]))
        return g.tolist(), h.tolist()


class Score(_Uncompiled):
    def evaluate(self, approxes: Any, target: Any, weight: Any) -> tuple[float, float]:
        w = None if weight is None else np.asarray(weight)
        return self.callbacks.score(np.asarray(target), np.column_stack(approxes), w), 1.0

    def get_final_error(self, error: float, weight: float) -> float:
        return error

    def is_max_optimal(self) -> bool:
        return self.callbacks.watched.greater_is_better


def to_catboost(objective: str | Metric, metric: str | Metric | None = None) -> CatBoostCallbacks:
    """The `objective` and `metric` objects for CatBoost's estimators, with `params` and `start`.

    The metric is the objective itself, unless another is given.
    """
    require("catboost")
    return CatBoostCallbacks(objective, metric)


class _OneRound:
    def after_iteration(self, info: Any) -> bool:
        return False


def _automatic_rate(given: dict[str, Any], asked: Assignment) -> float:
    """CatBoost suits its rate to the rows and rounds, but only for its own objectives.

    So it is asked, with one round on a stand-in that has as many rows and classes.
    """
    catboost = require("catboost")
    make = catboost.CatBoostClassifier if asked.classes else catboost.CatBoostRegressor
    settings = {name: given[name] for name in _RATE_SETTINGS if name in given}
    y = np.arange(len(asked.training.y)) % (asked.classes or 2)
    pool = catboost.Pool(y[:, None].astype(np.float32), y)
    probe = make(**settings, depth=1, thread_count=1, silent=True, allow_writing_files=False)
    held = asked.validation and {"eval_set": pool, "use_best_model": asked.validation.keeps_best}
    probe.fit(pool, callbacks=[_OneRound()], **held or {})
    return float(probe.learning_rate_)


def resume(model: Any) -> tuple[Any, Any]:
    """A booster for ``init_model=``, and the start that its raw scores leave out."""
    if isinstance(model, str | os.PathLike):
        model = require("catboost").CatBoost().load_model(os.fspath(model))
    return model.copy(), 0.0  # on the same rows, it would reuse scores from before it had its start


def fit(estimator: Any, asked: Assignment) -> Rounds:
    callbacks = CatBoostCallbacks(asked.objective, offset=asked.start)
    X, y, weights, columns, offset = asked.training
    callbacks.calibrate(asked.training, asked.constant)
    if has_more := bool(columns) or offset is not None:
        weights = callbacks.enter(asked.training)
    given, validation = estimator.get_params(), asked.validation
    options = {**asked.options, "init_model": asked.earlier}
    if given.get("task_type") == "GPU":
        raise InputError("task_type='GPU' is not supported: the objective runs on the CPU.")
    if asked.earlier is not None and asked.classes > 2:
        raise InputError("CatBoost takes no init_model= for a custom objective of several classes.")
    writes = any((given | options).get(name) for name in _WRITING)
    settings = {"allow_writing_files": writes, **callbacks.params}
    settings = {name: given.get(name, value) for name, value in settings.items()}
    settings["loss_function"] = callbacks.objective  # in place of the regressor's default
    if given.get("learning_rate") is None and given.get("eta") is None:
        settings["learning_rate"] = _automatic_rate(given, asked)
    if asked.classes:
        settings["class_names"] = list(range(asked.classes))
    if validation:
        rows, callbacks.watched = validation.rows, validation.history.monitor
        callbacks.features = validation.history.features
        kinds = ("cat_features", "text_features", "embedding_features")
        named = {kind: options.get(kind, given.get(kind)) for kind in kinds}
        held = callbacks.enter(rows) if has_more else rows.weights
        pool = require("catboost").Pool(rows.X, rows.y, weight=held, **named)
        options |= {"eval_set": pool, "use_best_model": False}
        if validation.history.patience < math.inf:  # its own detector stops it, of either od_type
            settings["od_wait"] = validation.history.patience
    estimator.set_params(**settings).fit(X, y, sample_weight=weights, **options)
    callbacks.forget()
    best, before = None, asked.earlier.tree_count_ if asked.earlier is not None else 0
    if validation:  # its calls of the metric do not say which rows or round they are for
        for raw in islice(estimator.staged_predict(pool, "RawFormulaVal"), before, None):
            validation.record(raw)
        if validation.keeps_best:
            best = before + validation.history.best
            estimator.shrink(best + 1)
            if not estimator.get_embedding_feature_indices():
                estimator.get_feature_importance(type="PredictionValuesChange")  # which it caches
    return Rounds(best, estimator.tree_count_ * estimator.learning_rate_)


def raw_scores(estimator: Any, X: Any, rounds: int | None) -> Any:
    return estimator.predict(X, prediction_type="RawFormulaVal", ntree_end=rounds or 0)
