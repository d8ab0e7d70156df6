"""LightGBM: callbacks for `lightgbm.train`, and how the wrappers drive its estimators."""

from typing import Any

from lossmith.adapters import require
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.models.boosting.callbacks import POISSON_STEP, Callbacks
from lossmith.models.boosting.job import Job

PATIENCE = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change")
NOT_IN_START = ("scale_pos_weight", "is_unbalance")  # LightGBM averages the labels without them


class LightGBMCallbacks(Callbacks):
    @property
    def params(self) -> dict[str, Any]:
        """The objective, with LightGBM's own metrics off, as they would misread raw scores."""
        return {"objective": self.objective, "metric": "None"}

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
    require("lightgbm", "lightgbm")
    return LightGBMCallbacks(objective, metric)


def fit(estimator: Any, job: Job) -> None:
    lightgbm = require("lightgbm", "lightgbm")
    callbacks = LightGBMCallbacks(job.objective, offset=job.start)
    callbacks.poisson_step = estimator.get_params().get("poisson_max_delta_step", POISSON_STEP)
    estimator.set_params(objective=callbacks.from_arrays, metric="None")
    options, validation = dict(job.options), job.validation
    if validation:

        def cost(y: Array, raw: Array) -> tuple[str, float, bool]:
            return "cost", validation.record(raw.astype(float) + job.start), False

        def stop(state: Any) -> None:
            if validation.has_stalled:
                raise lightgbm.EarlyStopException(validation.best, state.evaluation_result_list)

        options |= {"eval_X": validation.rows.X, "eval_y": validation.rows.y, "eval_metric": cost}
        options["callbacks"] = [*options.get("callbacks", ()), stop]
    X, y, weights = job.training
    estimator.fit(X, y, sample_weight=weights, **options)


def raw_scores(estimator: Any, X: Any, rounds: int | None) -> Any:
    return estimator.predict(X, raw_score=True, num_iteration=rounds)
