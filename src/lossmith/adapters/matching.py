"""Match objectives and metrics to a model. A `family` is the start of its estimators' names."""

from collections.abc import Callable, Sequence, Sized
from typing import Any, TypeVar

import numpy as np

from lossmith.errors import InputError
from lossmith.formula import tasks
from lossmith.inputs.columns import Array
from lossmith.inputs.labels import check_pos_label, find, listed
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective

M = TypeVar("M", bound=Metric)
Scorer = Callable[[Array, Array, Array | None], float]  # of y, raw scores and weights


def without_reading_options(metric: M) -> M:
    params = {name: value for name, value in metric.params.items() if value is not None}
    return type(metric)(metric.definition, params) if metric.reading_options else metric


def scorer(
    metric: Metric, objective: Objective, classes: Sequence[Any], features: int | None
) -> Scorer:
    """A metric as a function of the raw scores of a model trained on `objective`."""
    if not (
        metric.task == tasks.ANY
        or (metric.task.has_classes if classes else metric.task == tasks.REGRESSION)
    ):
        raise InputError(f"{metric} cannot score a {'classifier' if classes else 'regressor'}.")
    if metric.task == tasks.CLASSIFICATION and objective.link != "logit":
        raise InputError(f"{metric} needs probabilities, which {objective} does not give.")
    pos_label = metric.reader.pos_label
    check_pos_label(pos_label, tuple(classes))
    if pos_label is not None and len(classes) > 2:
        raise InputError(f"pos_label= of {metric} is for two classes.")
    is_flipped = pos_label is not None and find(pos_label, classes) == 0
    metric = without_reading_options(metric)
    if features and metric.params.get("n_features", 0) is None:
        metric = metric.with_params(n_features=features)

    def score(y: Array, scores: Array, weights: Array | None) -> float:
        z = scores[:, 0] if scores.shape[1] == 1 else scores
        if is_flipped:
            y, z = 1 - y, -z
        if metric.task in (tasks.ANY, tasks.REGRESSION):
            return float(metric(y, objective.link.inverse(z), sample_weight=weights))
        return float(metric(y, z, sample_weight=weights, raw=True))

    return score


def for_regression(objective: Objective, family: str) -> Objective:
    if objective.task.has_classes:
        raise InputError(f"{objective} is not for regression. Use {family}Classifier.")
    return without_reading_options(objective)


def check_is_for_classes(objective: Objective, family: str) -> None:
    if objective.task not in (tasks.CLASSIFICATION, tasks.MARGIN):
        raise InputError(
            f"{objective} is not for classes. Use {family}Regressor, or declare a loss of your "
            'own with link="logit" or task="margin".'
        )


def for_classes(objective: Objective, labels: Sequence[Any]) -> Objective:
    positive = objective.reader.pos_label
    if len(labels) > 2 and objective.definition.class_columns == "never":
        raise InputError(
            f"Only binary classification is supported by {objective}, but y has the classes "
            f"{listed(labels)}. Write it with multiclass=True, or use OneVsRestClassifier."
        )
    if positive is not None and (len(labels) > 2 or find(positive, labels) != 1):
        raise InputError(
            f"The positive class is the second of two in sorted order, here {listed(labels)}. "
            f"For pos_label={positive!r}, fit to y == {positive!r}."
        )
    return without_reading_options(objective)


def response_method(metric: Metric, model: Any, classes: Sized | None) -> str:
    """The name of the scikit-learn model's method that gives what the metric scores."""
    check_scores_models(metric)
    methods = ["predict"]
    if _has_own_threshold(metric) and (classes is not None or hasattr(model, "predict_proba")):
        if classes is None or len(classes) != 2:
            raise InputError(f"{metric} needs a target with two classes. Leave out threshold=.")
        methods = ["predict_proba"]
    elif classes is not None:
        # Probabilities round to 0 and 1, but only they rank one of many classes against the rest.
        ranks = ["decision_function", "predict_proba"][:: 1 if len(classes) == 2 else -1]
        by_task = {tasks.CLASSIFICATION: ["predict_proba"], tasks.MARGIN: ["decision_function"]}
        methods = {**by_task, tasks.RANKING: ranks}.get(metric.task, methods)
    if metric.option("raw"):
        methods = ["decision_function"]
    for method in methods:
        if hasattr(model, method):
            return method
    raise InputError(
        f"{metric} needs a model with {' or '.join(methods)}, which this "
        f"{type(model).__name__} does not have. Choose another metric."
    )


def check_scores_models(metric: Metric) -> None:
    if metric.task == tasks.DISTRIBUTION:
        raise InputError(f"{metric} compares distributions. To score a classifier, use log_loss.")


def _has_own_threshold(metric: Metric) -> bool:
    default = metric.definition.defaults.get("threshold")
    return metric.task == tasks.DECISION and metric.option("threshold") != default


def read_response(
    metric: Metric, method: str, values: Array, classes: Sequence[Any]
) -> tuple[Metric, Array]:
    """The metric told of the classes, and for two of them, the positive one's score alone."""
    metric = metric.with_params(labels=tuple(classes))
    if len(classes) != 2:
        return metric, values
    positive = metric.option("pos_label")
    check_pos_label(positive, tuple(classes))
    is_first = positive is not None and find(positive, classes) == 0
    # Which class is called positive is all that these are about, so it is not assumed.
    if positive is None and metric.name not in ("average_precision", "precision", "recall", "f1"):
        metric = metric.with_params(pos_label=classes[1])
    if method != "predict_proba":
        return metric, -values if is_first else values
    values = values[:, 0 if is_first else 1]
    if metric.task == tasks.DECISION:
        # As labels, since a tree's probabilities of 0 and 1 would be mistaken for them.
        values = np.where((values > metric.option("threshold")) == is_first, *classes)
    return metric, values
