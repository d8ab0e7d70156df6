"""Fit any scikit-learn estimator to some rows, and ask it for what each metric scores."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import clone, get_config
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import has_fit_parameter

from lossmith.core.columns import Array
from lossmith.core.labels import check_pos_label, find
from lossmith.core.metric import Metric
from lossmith.errors import InputError
from lossmith.training.dataset import Dataset

_METHODS = {
    "classification": ("predict_proba",),
    "margin": ("decision_function",),
    "ranking": ("predict_proba", "decision_function"),
}


class Fit:
    """A fresh copy of the model, preprocessing and all, fitted to `train` or to all the rows."""

    def __init__(self, model: Any, data: Dataset, train: Array | None = None) -> None:
        self.model, self.data, self.train = clone(model), data, train
        weights = data.weights_of(train)
        if weights is not None and not weights.any():
            raise InputError("sample_weight is 0 in all the training rows of a fold.")
        options = {} if weights is None else {_weight_keyword(model): weights}
        self.model.fit(self._features(train), data.y if train is None else data.y[train], **options)

    def _features(self, rows: Array | None) -> Any:
        X = self.data.features(rows)
        if self.train is not None and get_tags(self.model).input_tags.pairwise:
            return _safe_indexing(X, self.train, axis=1)  # a kernel has a column for each row
        return X

    def respond(self, method: str, rows: Array | None = None) -> Array:
        """The method's result. Columns stand for all the data's classes, seen here or not."""
        values = np.asarray(getattr(self.model, method)(self._features(rows)))
        if method == "predict":
            return values.reshape(len(values), *self.data.y.shape[1:])
        classes = self.data.classes
        assert classes is not None
        seen = np.searchsorted(classes, self.model.classes_)
        if method == "predict_proba":
            probabilities = np.zeros((len(values), len(classes)))
            probabilities[:, seen] = values
            return probabilities
        if len(seen) < len(classes):
            unseen = np.delete(classes, seen).tolist()[0]
            raise InputError(
                f"The class {unseen!r} is not among the training rows of a fold, so the model has "
                "no score for it. Merge or remove the rarest classes."
            )
        return values


def _weight_keyword(model: Any) -> str:
    if get_config()["enable_metadata_routing"]:
        return "sample_weight"
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{_weight_keyword(last)}"
    if not any(has_fit_parameter(model, n) for n in ("sample_weight", "params", "fit_params")):
        raise InputError(f"{type(model).__name__} cannot be fitted with sample_weight.")
    return "sample_weight"


def method_for(metric: Metric, model: Any, data: Dataset) -> str:
    """The name of the model's method that gives what the metric scores."""
    if metric.task == "distribution":
        raise InputError(f"{metric} compares distributions. To score a classifier, use log_loss.")
    methods = () if data.classes is None else _METHODS.get(metric.task, ())
    if _has_own_threshold(metric) and is_classifier(model):
        if data.classes is None or len(data.classes) != 2:
            raise InputError(f"{metric} needs a target with two classes. Leave out threshold=.")
        methods = ("predict_proba",)
    methods = ("decision_function",) if metric.option("raw") else methods or ("predict",)
    for method in methods:
        if hasattr(model, method):
            return method
    raise InputError(
        f"{metric} needs a model with {' or '.join(methods)}, which this "
        f"{type(model).__name__} does not have. Choose another metric."
    )


def _has_own_threshold(metric: Metric) -> bool:
    default = metric.definition.defaults.get("threshold")
    return metric.task == "decision" and metric.option("threshold") != default


def score(
    metric: Metric, method: str, values: Array, data: Dataset, rows: Array | None
) -> tuple[float, Warning | None]:
    """The metric for a response in some rows, and anything that there is to say about it."""
    if data.classes is not None and method != "predict":
        metric, values = _for_classes(metric, method, values, data.classes.tolist())
    batch = metric.batch(data.y if rows is None else data.y[rows], values, data.weights_of(rows))
    value, _, warning = metric._score(batch, "raise", "mean")
    return value, warning


def _for_classes(
    metric: Metric, method: str, values: Array, classes: list[Any]
) -> tuple[Metric, Array]:
    if len(classes) != 2:
        return metric.with_params(labels=tuple(classes)), values
    positive = metric.option("pos_label")
    check_pos_label(positive, tuple(classes))
    is_first = positive is not None and find(positive, classes) == 0
    if metric.task == "decision" and method == "predict_proba":
        # As labels, since a tree's probabilities of 0 and 1 would be mistaken for them.
        passes = values[:, 0 if is_first else 1] > metric.option("threshold")
        return metric, np.where(passes == is_first, *classes)
    # Which class is called positive is all that average precision is about, so it is not assumed.
    if positive is None and metric.name != "average_precision":
        metric = metric.with_params(pos_label=classes[1])
    if method == "predict_proba":
        return metric, values[:, 0 if is_first else 1]
    return metric, -values if is_first else values
