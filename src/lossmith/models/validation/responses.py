"""Fit any scikit-learn estimator to some rows, and ask it for what each metric scores."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from sklearn import clone, config_context, get_config
from sklearn.base import is_classifier
from sklearn.feature_selection import RFECV
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from lossmith.adapters.matching import check_outputs, class_scores, read_response, response_method
from lossmith.errors import InputError
from lossmith.formula.arranging import columns_taken
from lossmith.inputs.columns import Array
from lossmith.inputs.labels import find_each, listed
from lossmith.measures.metric import Metric
from lossmith.models.base import Model
from lossmith.models.validation.dataset import ALL, Dataset, Rows


class Fit:
    """A fresh copy of the model, preprocessing and all, fitted to `train` or to all the rows."""

    def __init__(self, model: Any, data: Dataset, train: Rows = ALL) -> None:
        self.model, self.data, self.train = clone(model), data, train
        weights = data.weights_of(train)
        if weights is not None and not weights.any():
            raise InputError("sample_weight is 0 in all the training rows of a fold.")
        options = {} if weights is None else {_weight_keyword(model): weights}
        is_routed = get_config()["enable_metadata_routing"]
        if data.groups is not None:
            keywords = [] if is_routed else list(_group_keywords(model))
            if len(keywords) < _count_group_splitters(model):  # only routing reaches the rest
                if not is_routed and weights is not None:
                    raise InputError(
                        f"Both groups and sample_weight can reach into this {type(model).__name__} "
                        "only with sklearn.set_config(enable_metadata_routing=True)."
                    )
                is_routed, keywords = True, ["groups"]
            options |= dict.fromkeys(keywords, data.groups[train])
        beside = data.columns_of(columns_taken(formulas_of(model)), train) | data.offset_of(train)
        if beside and not is_routed:
            is_routed = weights is None and isinstance(model, BaseSearchCV) and not options
            beside = {("" if is_routed else innermost(model)[0]) + k: x for k, x in beside.items()}
        options |= beside
        with config_context(enable_metadata_routing=is_routed):
            self.model.fit(self._features(train), data.y[train], **options)

    @property
    def unseen(self) -> list[Any]:
        """The classes that none of the training rows have."""
        data = self.data
        if data.classes is None:
            return []
        counts = np.bincount(data.target[self.train], minlength=len(data.classes))
        return list(data.classes[counts == 0].tolist())

    def _features(self, rows: Rows) -> Any:
        X = self.data.X if self.train is ALL else self.data.encoded
        X = X if rows is ALL else _safe_indexing(X, rows)
        if self.train is not ALL and get_tags(self.model).input_tags.pairwise:
            return _safe_indexing(X, self.train, axis=1)  # a kernel has a column for each row
        return X

    def respond(self, method: str, rows: Rows = ALL) -> Array:
        """The method's result. Columns stand for all the data's classes, seen here or not."""
        X, classes, offset = self._features(rows), self.data.classes, self.data.offset_of(rows)
        model = getattr(self.model, "best_estimator_", self.model) if offset else self.model
        if method == "predict" or classes is None:
            values = np.asarray(getattr(model, method)(X, **offset))
            is_flat = values.size == len(values) and self.data.y.ndim == 1
            return values.ravel() if is_flat else values.reshape(len(values), -1)
        values, own = class_scores(model, method, X, **offset), np.array(model.classes_).tolist()
        seen: list[Any] = find_each(own, classes.tolist())
        if None in seen:
            raise InputError(
                f"The model has the classes {listed(own)}, but y has {listed(classes.tolist())}."
            )
        if method == "decision_function" and len(seen) < len(classes):
            raise InputError(
                f"The model never saw {listed(np.delete(classes, seen).tolist())} in training, so "
                "it has no score for every class. Merge or remove the rarest classes."
            )
        if values.ndim == 1:
            return values if seen == [0, 1] else -values
        ordered = np.zeros((len(values), len(classes)))
        ordered[:, seen] = values
        return ordered


def innermost(model: Any) -> tuple[str, Any]:
    """The estimator that a pipeline or a search fits last, and what leads its `fit`'s keywords."""
    if isinstance(model, Pipeline):
        prefix, last = innermost(model.steps[-1][1])
        return f"{model.steps[-1][0]}__{prefix}", last
    return innermost(model.estimator) if isinstance(model, BaseSearchCV) else ("", model)


def formulas_of(model: Any) -> list[Metric]:
    """Those that its fit evaluates, the objective first."""
    last, own = innermost(model)[1], getattr(getattr(model, "scoring", None), "metric", None)
    return [*(last._formulas() if isinstance(last, Model) else ()), *filter(None, [own])]


def _splits_by_group(cv: Any) -> bool:
    return hasattr(cv, "split") and bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def _count_group_splitters(model: Any) -> int:
    return sum(map(_splits_by_group, model.get_params().values()))


def _group_keywords(model: Any) -> Iterator[str]:
    """The arguments of `fit` by which groups reach the model's own searches, with routing off."""
    if isinstance(model, Pipeline):
        for name, step in model.steps:
            yield from (f"{name}__{keyword}" for keyword in _group_keywords(step))
    elif isinstance(model, BaseSearchCV | RFECV):
        # A splitter of the user's own need not declare that it reads groups.
        is_own = hasattr(model.cv, "split") and not model.cv.__module__.startswith("sklearn.")
        if is_own or _splits_by_group(model.cv):
            yield "groups"


def _weight_keyword(model: Any) -> str:
    if get_config()["enable_metadata_routing"]:
        return "sample_weight"
    prefix, last = innermost(model)
    if not any(has_fit_parameter(last, n) for n in ("sample_weight", "params", "fit_params")):
        raise InputError(f"{type(last).__name__} cannot be fitted with sample_weight.")
    return f"{prefix}sample_weight"


def method_for(metric: Metric, model: Any, data: Dataset) -> str:
    """The name of the model's method that gives what the metric scores."""
    if isinstance(last := innermost(model)[1], Model):
        check_outputs(metric, last._formulas()[0])
    count = 0 if data.classes is None else len(data.classes)
    return response_method(metric, model, count if is_classifier(model) else None)


def as_scored(
    metric: Metric, method: str, values: Array, data: Dataset, rows: Rows, pos_label: Hashable
) -> tuple[Metric, Any, Array]:
    """The metric, the truth and the predictions to call it with, for a response in some rows."""
    if data.classes is None:
        return metric, data.y[rows], values
    return read_response(metric, method, data.y[rows], values, data.classes.tolist(), pos_label)
