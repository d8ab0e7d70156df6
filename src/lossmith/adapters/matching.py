"""Match a metric to any scikit-learn model: which method answers it, and how to read that."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from lossmith.errors import InputError
from lossmith.inputs.columns import Array
from lossmith.inputs.labels import check_pos_label, find, find_each, listed
from lossmith.inputs.roles import headers_of
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective

# Where wrappers keep the model that answers for them.
_INNER = ("best_estimator_", "final_estimator_", "_final_estimator", "estimator_")


def need_of(metric: Metric, classes: int) -> str:
    """What a metric takes from a classifier: labels, probabilities, scores or margins."""
    if metric.task.is_numeric and classes != 2:
        raise InputError(
            f"{metric} scores numbers, and a classifier has one a row only for two classes. To "
            f"score its labels as numbers, use ls.metric(lambda y, p: ls.{metric.name}(y, p), "
            'needs="labels").'
        )
    need = metric.definition.needs or metric.task.needs
    if need is None:
        raise InputError(
            f"Say what {metric} takes from a classifier, as in "
            '@ls.metric(needs="probabilities"). The choices are "labels", "probabilities" and, '
            'for a metric of ranks, "scores".'
        )
    return need


def is_of_ranks(metric: Metric) -> bool:
    """Whether it compares one row's score with another's, so that one model must give them all."""
    return (metric.definition.needs or metric.task.needs) == "scores"


def check_outputs(metric: Metric, objective: Metric) -> None:
    """A user's names for outputs may be other words for the catalogue's, but not in its order."""
    given, taken = objective.outputs, metric.outputs
    if not objective.width:
        return
    are_built_in = metric.definition.is_built_in and objective.definition.is_built_in
    are_bounds = bool(objective.link.levels) and taken == ("lower", "upper")
    is_other = len(given) != len(taken) or set(given) == set(taken)
    is_other |= are_built_in and not are_bounds
    if metric.task.is_numeric or (taken and taken != given and is_other):
        raise InputError(
            f"A model of {objective} predicts {listed(given)}, but {metric} scores "
            f"{listed(taken) if taken else 'one number a row'}."
        )


def answering(model: Any) -> Any:
    """The estimator that makes a pipeline's or a search's predictions."""
    inner = next((getattr(model, name) for name in _INNER[:3] if hasattr(model, name)), None)
    return model if inner is None else answering(inner)


def offset_for(model: Any, offset: Any) -> dict[str, Any]:
    """The keywords of a prediction that is to be scored."""
    if offset is None and getattr(answering(model), "has_offset_", False):
        raise InputError(
            "The model was fitted with offset=, so its score needs the offset of these rows. A "
            "search passes that on with sklearn.set_config(enable_metadata_routing=True)."
        )
    return {} if offset is None else {"offset": offset}


def named_columns(given: Any, taken: Sequence[str]) -> dict[str, Any]:
    """`columns=` as a dict. A frame, which scikit-learn can split by rows, may hold others too."""
    if hasattr(given, "columns"):
        present = headers_of(given)
        return {name: given[name] for name in taken if name in present}
    if not isinstance(given, Mapping | None):
        raise InputError('columns= must be a frame, or a dict by name, as in {"price": prices}.')
    return dict(given or {})


def response_method(metric: Metric, model: Any, classes: int | None) -> str:
    """The name of the scikit-learn model's method that gives what the metric scores.

    `classes` is how many a classifier has, 0 if it has several targets, and None for a regressor.
    """
    check_scores_models(metric)
    if isinstance(objective := getattr(answering(model), "objective_", None), Objective):
        check_outputs(metric, objective)
    methods = ["predict"]
    if _has_own_threshold(metric) and classes is not None:
        if classes != 2:
            raise InputError(f"{metric} needs a target with two classes. Leave out threshold=.")
        methods = ["predict_proba"]
    elif classes is not None:
        # Probabilities round to 0 and 1, but only they rank one of many classes against the rest.
        ranks = ["decision_function", "predict_proba"][:: 1 if classes == 2 else -1]
        by_need = {"probabilities": ["predict_proba"], "margins": ["decision_function"]}
        methods = {**by_need, "scores": ranks}.get(need_of(metric, classes), methods)
    if metric.reading_options.get("raw"):
        methods = ["decision_function"]
    if classes == 0 and methods != ["predict"]:
        raise InputError(f"{metric} scores one target, but this model predicts several.")
    for method in methods:
        if hasattr(model, method):
            return method
    raise InputError(
        f"{metric} needs a model with {' or '.join(methods)}, which this "
        f"{type(model).__name__} does not have. Choose another metric."
    )


def class_scores(model: Any, method: str, X: Any, **options: Any) -> Array:
    """A column for each of the model's classes, or for the margins of two, the second's lead."""
    values, count = np.asarray(getattr(model, method)(X, **options)), len(model.classes_)
    values = values.reshape(len(values), -1)
    is_margin = method == "decision_function"
    if is_margin and count == 2 and values.shape[1] <= 2:
        return values[:, 0] if values.shape[1] == 1 else values[:, 1] - values[:, 0]
    # Three classes make three pairs, so the number of columns does not tell.
    if is_margin and _scores_pairs(model):
        raise InputError(
            'With decision_function_shape="ovo", the scores are of pairs of classes, and not of '
            'classes. Set it to "ovr".'
        )
    if values.shape[1] != count:
        raise InputError(
            f"{method} of this {type(model).__name__} has {values.shape[1]} columns, which cannot "
            f"be its {count} classes."
        )
    return values


def _scores_pairs(model: Any) -> bool:
    if getattr(model, "decision_function_shape", None) == "ovo":
        return True
    return any(_scores_pairs(getattr(model, name)) for name in _INNER if hasattr(model, name))


def check_scores_models(metric: Metric) -> None:
    if metric.task.not_for_models:
        raise InputError(f"{metric} {metric.task.not_for_models}")


def _has_own_threshold(metric: Metric) -> bool:
    default = metric.definition.defaults.get("threshold")
    return metric.task.is_decision and metric.option("threshold") != default


def own_pos_label(metric: Metric) -> Any:
    """The one that was set on it, if any. A user's function may have a default of its own."""
    label = metric.option("pos_label")
    return None if label is metric.definition.options.get("pos_label") else label


def read_response(
    metric: Metric,
    method: str,
    y: Any,
    values: Array,
    classes: Sequence[Any],
    pos_label: Hashable = None,
) -> tuple[Metric, Any, Array]:
    """The metric, the truth and the predictions to call it with, given a classifier's response.

    Of two classes, only the positive one's score is kept. A metric's own `pos_label` comes first.
    """
    if (own := own_pos_label(metric)) is not None:
        pos_label = own
    elif pos_label is not None and "pos_label" in metric.definition.options:
        metric = metric.with_params(pos_label=pos_label)
    if method == "predict":
        return metric, y, values
    positive = pos_label if len(classes) == 2 else None
    check_pos_label(positive, tuple(classes))
    is_first = positive is not None and find(positive, classes) == 0
    if len(classes) == 2 and method == "predict_proba":
        values = values[:, 0 if is_first else 1]
    elif is_first:
        values = -values

    if not metric.task.has_classes:
        if own_pos_label(metric) is not None:  # a user's function looks for that label itself
            return metric, y, values
        labels, codes = np.unique(np.ravel(y), return_inverse=True)
        positions = np.array(find_each(labels.tolist(), classes))[codes]
        return metric, 1 - positions if is_first else positions, values
    metric = metric.with_params(labels=tuple(classes))
    # Which class is called positive is all that these are about, so it is not assumed.
    is_about_positives = "precision" in metric.name or (
        metric.task.is_decision and "average" in metric.params
    )
    if len(classes) == 2 and positive is None and not is_about_positives:
        metric = metric.with_params(pos_label=classes[1])
    if metric.task.is_decision and method == "predict_proba":
        # As labels, since a tree's probabilities of 0 and 1 would be mistaken for them.
        values = np.where((values > metric.option("threshold")) == is_first, *classes)
        metric = metric.with_params(threshold=metric.definition.defaults["threshold"])
    return metric, y, values
