"""LightGBM: callbacks for `lightgbm.train`, and how the wrappers drive its estimators."""

import os
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from lossmith.errors import InputError
from lossmith.frameworks import require
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.models.boosting.assignment import Assignment, Rounds
from lossmith.models.boosting.callbacks import POISSON_STEP, Callbacks
from lossmith.models.boosting.parameters import LIGHTGBM

PARAMETERS = LIGHTGBM
NOT_IN_START = ("scale_pos_weight", "balance")  # LightGBM averages the labels without them


class LightGBMCallbacks(Callbacks):
    @property
    def params(self) -> dict[str, Any]:
        """The objective, with LightGBM's own metrics off, as they would misread raw scores."""
        return {"objective": self.objective, "metric": "None", **self.outputs}

    @property
    def outputs(self) -> dict[str, int]:
        return {"num_class": self.loss.width} if self.loss.width else {}

    def objective(self, raw: Array, dataset: Any) -> tuple[Array, Array]:
        return self.from_arrays(dataset.get_label(), raw, dataset.get_weight())

    def metric(self, raw: Array, dataset: Any) -> tuple[str, float, bool]:
        """For ``feval=``, when training on `objective`."""
        value = self.score(dataset.get_label(), raw, dataset.get_weight())
        return str(self.watched), value, self.watched.greater_is_better

    def from_arrays(self, y: Array, raw: Array, weight: Array | None) -> tuple[Array, Array]:
        classes = raw.shape[1] if raw.ndim == 2 else 2
        return self.slopes(y, raw, weight, classes / (classes - 1))


def to_lightgbm(objective: str | Metric, metric: str | Metric | None = None) -> LightGBMCallbacks:
    """The `objective` and `metric` callbacks for `lightgbm.train`, with `params` and `start`.

    The metric is the objective itself, unless another is given.
    """
    require("lightgbm")
    return LightGBMCallbacks(objective, metric)


class _NoSplit(Exception):
    """No feature can be split: each is constant, or the rows are too few."""


class _NeedsSplit:
    before_iteration = True

    def __call__(self, state: Any) -> None:
        data = state.model.train_set
        if not any(data.feature_num_bin(j) > 1 for j in range(data.num_feature())):
            raise _NoSplit


def resume(model: Any) -> tuple[Any, Any]:
    """A booster for ``init_model=``, and the start that its raw scores leave out."""
    if isinstance(model, str | os.PathLike):
        model = require("lightgbm").Booster(model_file=os.fspath(model))
    booster = getattr(model, "booster_", model)
    if isinstance(ours := getattr(getattr(model, "objective", 0), "__self__", 0), Callbacks):
        return booster, ours.offset
    if "objective" not in booster.dump_model(num_iteration=1):
        raise InputError(
            "The model in init_model= was trained on a custom objective, so it may not hold its "
            "starting score. Give the BoostedRegressor or BoostedClassifier itself."
        )
    return booster, 0.0


def held_out(X: Any, y: Any) -> dict[str, Any]:
    """The keywords for a validation set. LightGBM 4.7 adds the first two and warns of the last."""
    is_new = has_fit_parameter(require("lightgbm").LGBMModel, "eval_X")
    return {"eval_X": X, "eval_y": y} if is_new else {"eval_set": [(X, y)]}


def fit(estimator: Any, asked: Assignment) -> Rounds:
    lightgbm = require("lightgbm")
    callbacks = LightGBMCallbacks(asked.objective, offset=asked.start)
    callbacks.poisson_step = estimator.get_params().get("poisson_max_delta_step", POISSON_STEP)
    estimator.set_params(objective=callbacks.from_arrays, metric="None", **callbacks.outputs)
    callbacks.follow(asked.training)
    options, validation = {**asked.options, "init_model": asked.earlier}, asked.validation
    watching: dict[str, Any] = {"callbacks": [_NeedsSplit(), *options.pop("callbacks", ())]}
    if validation:

        def cost(y: Array, raw: Array) -> tuple[str, float, bool]:
            return "cost", validation.record(raw), False

        def stop(state: Any) -> None:
            is_last = state.iteration + 1 == state.end_iteration
            if validation.keeps_best and (validation.history.is_done or is_last):
                best = state.begin_iteration + validation.history.best
                raise lightgbm.EarlyStopException(best, state.evaluation_result_list)

        watching |= {**held_out(validation.rows.X, validation.rows.y), "eval_metric": cost}
        watching["callbacks"].append(stop)
    X, y, weights, *_ = asked.training
    try:
        estimator.fit(X, y, sample_weight=weights, **options, **watching)
    except _NoSplit:  # only a built-in objective survives that, and this one adds 0
        zeros = np.zeros((len(y), *np.shape(asked.start)))
        stand_in, y = ("multiclass", 0 * y) if asked.objective.width else (None, y)
        estimator.set_params(objective=stand_in).fit(X, y, init_score=zeros, **options)
        estimator.set_params(objective=callbacks.from_arrays)
        if validation:
            validation.record(raw_scores(estimator, validation.rows.X, None))
    callbacks.forget()
    booster = estimator.booster_
    rounds = booster.current_iteration()
    rates = (booster.params.get(name) for name in ("learning_rate", "eta", "shrinkage_rate"))
    is_cut = booster.best_iteration > 0 or (validation and validation.keeps_best)
    return Rounds(rounds - 1 if is_cut else None, rounds * float(next(filter(None, rates), 0.1)))


def raw_scores(estimator: Any, X: Any, rounds: int | None) -> Any:
    return estimator.predict(X, raw_score=True, num_iteration=rounds)
