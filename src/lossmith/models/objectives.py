"""What our own models train on, and how a metric scores their raw scores."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from lossmith.adapters.matching import check_outputs, check_scores_models, need_of
from lossmith.engine.graph import ZERO, source
from lossmith.errors import FormulaError, InputError
from lossmith.formula import sigmoids
from lossmith.formula.definition import column_input
from lossmith.formula.raw import training_loss
from lossmith.inputs.columns import Array
from lossmith.inputs.labels import check_pos_label, find, listed
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective
from lossmith.models.outputs import plain

M = TypeVar("M", bound=Metric)
# Of y, the raw scores, the weights, and the columns by their names in a graph.
Scorer = Callable[[Array, Array, Array | None, Mapping[str, Array]], float]


def trainable(objective: Objective, labels: Sequence[Any], family: str) -> Objective:
    """For a regressor, there are no `labels`. `family` is the start of the estimators' names."""
    check_scores_models(objective)
    if labels:
        _check_suits_classes(objective, labels, family)
    elif objective.task.has_classes:
        raise InputError(f"{objective} is not for regression. Use {family}Classifier.")
    objective = _without_reading_options(objective)
    check_has_gradient(objective, len(labels) if len(labels) > 2 else 0)
    return plain(objective)


def _check_suits_classes(objective: Objective, labels: Sequence[Any], family: str) -> None:
    if objective.task.is_point and objective.link == "identity":
        y, p = source("y"), source("p")
        if sigmoids.applies_sigmoid(objective.trace_formula(y, p), y, p):
            raise FormulaError(f"{objective} applies its own sigmoid to p. {sigmoids.RIGHT_FORM}")
    if not objective.task.has_classes:
        raise InputError(
            f"{objective} is not for classes. Use {family}Regressor, or declare a loss of your "
            'own with link="logit" or task="margin".'
        )
    _check_tags(objective, labels)
    if len(labels) > 2 and objective.definition.class_columns == "never":
        raise InputError(
            f"Only binary classification is supported by {objective}, but y has the classes "
            f"{listed(labels)}. Write it with multiclass=True, or use OneVsRestClassifier."
        )
    positive = objective.reader.pos_label
    if positive is not None and (len(labels) > 2 or find(positive, labels) != 1):
        raise InputError(
            f"The positive class is the second of two in sorted order, here {listed(labels)}. "
            f"For pos_label={positive!r}, fit to y == {positive!r}."
        )


def _check_tags(metric: Metric, labels: Sequence[Any]) -> None:
    if len(labels) > 2 and metric.reader.multilabel:
        raise InputError(
            f"{metric!r} is for answers of yes or no, but y has the classes {listed(labels)}. "
            f"Use {metric}."
        )


@lru_cache(maxsize=64)
def check_has_gradient(objective: Objective, scores: int = 0) -> None:
    """Refuse a loss that is flat between its jumps. `scores` is 0 for one raw score a row."""
    if training_loss(objective, scores).derivatives[0] is ZERO:
        raise InputError(
            f"{objective} has no gradient anywhere: it is flat wherever it does not jump, so "
            "nothing can be trained on it. Train on a loss with a slope, such as log_loss with "
            "the costs as weights, and keep this one as a metric."
        )


def scorer(
    metric: Metric, objective: Objective, classes: Sequence[Any], features: int | None
) -> Scorer:
    """A metric as a function of the raw scores of a model trained on `objective`."""
    check_scores_models(metric)
    check_outputs(metric, objective)
    if not classes and metric.task.has_classes:
        raise InputError(f"{metric} cannot score a regressor.")
    _check_tags(metric, classes)
    need = need_of(metric, len(classes)) if classes else None
    if need == "probabilities" and objective.link != "logit":
        raise InputError(f"{metric} needs probabilities, which {objective} does not give.")
    pos_label = metric.reader.pos_label
    check_pos_label(pos_label, tuple(classes))
    if pos_label is not None and len(classes) > 2:
        raise InputError(f"pos_label= of {metric} is for two classes.")
    is_flipped = pos_label is not None and find(pos_label, classes) == 0
    metric = _without_reading_options(metric)
    if features and metric.params.get("n_features", 0) is None:
        metric = metric.with_params(n_features=features)

    def score(y: Array, scores: Array, weights: Array | None, inputs: Mapping[str, Array]) -> float:
        columns: dict[str, Any] = {
            name: inputs[column_input(name)] for name in metric.definition.columns
        }
        z = scores[:, 0] if scores.shape[1] == 1 else scores
        if is_flipped:
            y, z = 1 - y, -z
        if metric.task.has_classes:
            return float(metric(y, z, sample_weight=weights, raw=True, **columns))
        if need == "labels":
            picked = z.argmax(axis=1) if z.ndim == 2 else z > 0
            y, p = np.array(classes)[np.array([y, picked], int)]
        else:  # as in `response_method`, probabilities rank one of many classes against the rest
            p = z if need == "scores" and z.ndim == 1 else objective.link.inverse(z)
        return float(metric(y, p, sample_weight=weights, **columns))

    return score


def _without_reading_options(metric: M) -> M:
    params = {name: value for name, value in metric.params.items() if value is not None}
    return type(metric)(metric.definition, params) if metric.reading_options else metric
