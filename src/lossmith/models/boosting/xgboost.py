"""XGBoost: callbacks for `xgboost.train`, and how the wrappers drive its estimators."""

import json
import math
import os
import re
from collections import deque
from functools import cached_property
from typing import Any

import numpy as np

from lossmith.catalog import get
from lossmith.errors import InputError
from lossmith.frameworks import require
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.models.boosting.assignment import Assignment, Rounds, ValidationSet
from lossmith.models.boosting.callbacks import POISSON_STEP, START_KEY, Callbacks
from lossmith.models.boosting.curvature import curvature_of
from lossmith.models.boosting.parameters import XGBOOST
from lossmith.models.outputs import each_output

PARAMETERS = XGBOOST
NOT_IN_START = ()
_ROOT_OF_FLOAT32 = 1e18  # a little under that of the largest
_PENALTIES = {
    ("reg_lambda", "lambda"): 1.0,
    ("reg_alpha", "alpha"): 0.0,
    ("gamma", "min_split_loss"): 0.0,
    ("min_child_weight",): 1.0,
}


class XGBoostCallbacks(Callbacks):
    positive_weight = 1.0

    @property
    def params(self) -> dict[str, Any]:
        """XGBoost's own metric off, as it would misread raw scores, and its guard for counts."""
        loss, extra = self.loss, dict[str, float]()
        if loss.width:
            extra["num_target"] = loss.width
        elif (
            not (loss.task.has_classes or loss.definition.columns)
            and curvature_of(loss, 0).is_poisson
        ):
            extra["max_delta_step"] = self.poisson_step
        return {"disable_default_eval_metric": True, **extra}

    def objective(self, raw: Array, matrix: Any) -> tuple[Array, Array]:
        """For ``obj=``."""
        return self.from_arrays(matrix.get_label(), raw, _weights(matrix))

    def metric(self, raw: Array, matrix: Any) -> tuple[str, float]:
        """For ``custom_metric=``, when training on `objective`."""
        self._exact.append(self.score(matrix.get_label(), raw, _weights(matrix)))
        return self._name, self._exact[-1]

    def early_stopping(self, rounds: int) -> Any:
        """For ``callbacks=``: stop by `metric` on the last of ``evals``, and keep the best round.

        XGBoost's own early stopping guesses the direction, and sees only 6 decimals.
        """
        exact, name = self._exact, self._name

        class Exact(require("xgboost").callback.EarlyStopping):  # type: ignore[misc]
            def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> Any:
                for log in reversed(evals_log.values()):
                    log[name][-1] = exact.pop()
                return super().after_iteration(model, epoch, evals_log)

        maximize = self.watched.greater_is_better
        return Exact(rounds=rounds, metric_name=name, maximize=maximize, save_best=True)

    def from_arrays(
        self, y: Array, raw: Array, sample_weight: Array | None = None
    ) -> tuple[Array, Array]:
        if self.positive_weight != 1:
            factors = np.where(y == 1, self.positive_weight, 1.0)
            sample_weight = factors if sample_weight is None else factors * sample_weight
        return self.slopes(y, raw, sample_weight, 2.0)

    @cached_property
    def _exact(self) -> deque[float]:
        return deque(maxlen=256)

    @property
    def _name(self) -> str:
        return re.sub(r"[\s:-]+", "_", str(self.watched))  # XGBoost splits its log at these


def to_xgboost(objective: str | Metric, metric: str | Metric | None = None) -> XGBoostCallbacks:
    """The `objective`, `metric` and `early_stopping` callbacks for `xgboost.train`.

    It also has `params` and `start`. The metric is the objective itself, unless another is given.
    """
    require("xgboost")
    return XGBoostCallbacks(objective, metric)


def _weights(matrix: Any) -> Array | None:
    weights = matrix.get_weight()
    return weights if len(weights) else None


def _stopper(validation: ValidationSet) -> Any:
    class Stop(require("xgboost").callback.TrainingCallback):  # type: ignore[misc]
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            return validation.history.is_done

        def after_training(self, model: Any) -> Any:
            rounds = model.num_boosted_rounds() - validation.history.since_best
            model = model[:rounds]
            model.best_iteration = rounds - 1
            return model

    return Stop()


def _magnification(asked: Assignment) -> float:
    """XGBoost makes no split that gains under 1e-6, so it learns nothing of a tiny target.

    Raising the weights and the penalties alike clears that bar, and changes nothing else if the
    factor is a power of two. With one output, the trees stay XGBoost's own for all but the tiniest.
    """
    parts = each_output(asked.objective) if asked.objective.width else [asked.objective]
    is_plain = not asked.classes and any(part.link == "identity" for part in parts)
    variance = float(np.var(asked.training.y)) if is_plain else 1.0
    is_tiny = 0 < variance < (1 if asked.objective.width else 1e-3)
    return 2.0 ** min(math.ceil(-math.log2(variance)), 80) if is_tiny else 1.0


def own_start(given: dict[str, Any], objective: Metric, rows: Any, best: Any) -> Any:
    """Where XGBoost itself would start, if its settings rule out the `best` constant."""
    if (base := given.get("base_score")) is not None:
        if np.size(base) not in (1, np.size(best)):
            raise InputError(f"base_score={base!r} must be one number, or one for each class.")
        values = np.resize(np.asarray(base, float), np.shape(best))
        with np.errstate(all="ignore"):  # of several classes, XGBoost takes raw scores
            start = values if np.ndim(best) and not objective.width else objective.link(values)
        if not np.isfinite(start).all():
            raise InputError(f"base_score={base!r} is not a prediction that {objective} allows.")
        return start
    is_logistic = objective == get("log_loss") and not np.ndim(best)
    if is_logistic and given.get("scale_pos_weight") not in (None, 1):
        return 4 * (np.average(rows.y, weights=rows.weights) - 0.5)  # one Newton step from 0
    return best


def resume(model: Any) -> tuple[Any, Any]:
    """A booster for ``xgb_model=``, and the start that its trees leave out."""
    xgboost = require("xgboost")
    if isinstance(model, str | os.PathLike | bytearray):
        model = xgboost.Booster(model_file=model)
    booster = (model.get_booster() if isinstance(model, xgboost.XGBModel) else model).copy()
    booster.set_attr(best_iteration=None, best_score=None)
    row = np.full((1, booster.num_features()), np.nan)

    def margin(base: Any = None) -> Any:
        matrix = xgboost.DMatrix(row, base_margin=base)
        return booster.predict(matrix, output_margin=True, validate_features=False).astype(float)

    if exact := booster.attr(START_KEY):
        return booster, json.loads(exact)
    return booster, (margin() - margin(0 * margin()))[0]  # its base_score, whatever its link


def fit(estimator: Any, asked: Assignment) -> Rounds:
    given, callbacks = estimator.get_params(), XGBoostCallbacks(asked.objective, offset=asked.start)
    step = given.get("max_delta_step")
    callbacks.poisson_step = POISSON_STEP if step is None else step
    zero = 0.5 if asked.classes == 2 else 0.0  # of two classes, XGBoost takes a probability
    base = [zero] * asked.objective.width or zero
    estimator.set_params(objective=callbacks.from_arrays, base_score=base, **callbacks.params)
    options = {"verbose": False, **asked.options, "xgb_model": asked.earlier}
    own, validation = estimator.callbacks, asked.validation
    if any(getattr(x, "maximize", None) or getattr(x, "metric_name", None) for x in own or ()):
        raise InputError(
            "One of callbacks= follows a metric of XGBoost's, which would misread raw scores. "
            "Give the metric to the wrapper, as early_stopping=."
        )
    if validation:

        def cost(y: Array, raw: Array) -> float:
            return validation.record(raw)

        estimator.set_params(eval_metric=cost)
        if validation.keeps_best:
            estimator.set_params(callbacks=[*(own or ()), _stopper(validation)])
        options["eval_set"] = [(validation.rows.X, validation.rows.y)]
    X, y, weights, *_ = asked.training
    if hasattr(X, "iloc") and "category" in map(str, X.dtypes):
        estimator.set_params(enable_categorical=True)
    callbacks.follow(asked.training)
    if weights is not None and asked.positive_weight != 1:
        # Row weights move XGBoost's bins, and its own scale_pos_weight does not.
        callbacks.positive_weight = asked.positive_weight
        weights = weights / np.where(y == 1, asked.positive_weight, 1.0)
    is_linear = given["booster"] == "gblinear"
    if not is_linear and (factor := _magnification(asked)) > 1:
        weights = factor * (np.ones(len(y)) if weights is None else weights)
        for names, usual in _PENALTIES.items():
            sizes = {name: given[name] for name in names if given.get(name) is not None}
            estimator.set_params(**{n: factor * x for n, x in (sizes or {names[0]: usual}).items()})
        # With any limit on its steps, XGBoost finds a gain without squaring the sum in float32.
        if asked.objective.width and weights.sum() > _ROOT_OF_FLOAT32 and not step:
            estimator.set_params(max_delta_step=_ROOT_OF_FLOAT32)
    estimator.fit(X, y, sample_weight=weights, **options)
    callbacks.forget()
    estimator.eval_metric, estimator.callbacks = None, own  # closures would not pickle
    booster = estimator.get_booster()
    booster.set_attr(**{START_KEY: json.dumps([0] * np.size(asked.start))})
    best = None if is_linear else getattr(booster, "best_iteration", None)
    rounds = booster.num_boosted_rounds() if best is None else best + 1
    return Rounds(best, rounds * float(given["learning_rate"] or given.get("eta") or 0.3))


def raw_scores(estimator: Any, X: Any, rounds: int | None) -> Any:
    """The start is added in float64, where it cannot blur a narrow spread."""
    start = json.loads(estimator.get_booster().attr(START_KEY))
    zeros = np.zeros((X.shape[0] if hasattr(X, "shape") else len(X), len(start)), np.float32)
    span = 0, rounds or 0
    return estimator.predict(X, output_margin=True, base_margin=zeros, iteration_range=span) + start
