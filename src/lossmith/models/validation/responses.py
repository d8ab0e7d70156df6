"""Fit any scikit-learn estimator to some rows, and ask it for what each metric scores."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import clone, get_config
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import has_fit_parameter

from lossmith.adapters.matching import read_response, response_method
from lossmith.errors import InputError
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.models.validation.dataset import Dataset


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
    return response_method(metric, model, data.classes)


def score(
    metric: Metric, method: str, values: Array, data: Dataset, rows: Array | None
) -> tuple[float, Warning | None]:
    """The metric for a response in some rows, and anything that there is to say about it."""
    if data.classes is not None and method != "predict":
        metric, values = read_response(metric, method, values, data.classes.tolist())
    batch = metric.batch(data.y if rows is None else data.y[rows], values, data.weights_of(rows))
    value, _, warning = metric._score(batch, "raise", "mean")
    return value, warning
