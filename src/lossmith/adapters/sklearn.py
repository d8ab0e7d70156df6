"""A metric as a scikit-learn scorer."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.metrics._scorer import _Scorer

from lossmith.adapters.matching import (
    check_scores_models,
    class_scores,
    named_columns,
    offset_for,
    own_pos_label,
    read_response,
    response_method,
)
from lossmith.catalog import get
from lossmith.errors import InputError
from lossmith.formula.definition import REQUIRED
from lossmith.inputs.columns import as_column
from lossmith.inputs.labels import find_each, listed
from lossmith.measures.metric import Metric


def to_scorer(metric: str | Metric) -> "Scorer":
    """A scorer for ``scoring=``. Higher is better: a loss is negated, and `bias` is ``-|bias|``.

    It asks the model for what the metric scores, reads the classes in the model's order, and takes
    ``sample_weight`` whether metadata routing is on or off. With it on, it also takes ``offset``,
    ``per`` and the metric's columns: each by its name, or a frame as ``columns``.

    >>> from sklearn.dummy import DummyRegressor
    >>> X, y = [[0], [0], [0]], [1, 2, 9]
    >>> ls.to_scorer("mae")(DummyRegressor(strategy="median").fit(X, y), X, y)
    -2.666...
    """
    found = get(metric)
    check_scores_models(found)
    found.check_has_direction()
    if found.has_several_values:
        raise InputError(f"A scorer gives one number, but {found} gives several. Average them.")
    return Scorer(found)


class Scorer(_Scorer):  # type: ignore[misc]
    """`make_scorer` never shows its function the model, and so not the order of the classes.

    This extends the class that it returns, which threshold tuning and weighted searches rely on.
    """

    def __init__(self, metric: Metric) -> None:
        label = own_pos_label(metric)
        keywords = {} if label is None else {"pos_label": label}  # where threshold tuning looks
        sign = 1 if metric.greater_is_better else -1
        super().__init__(_OfLabels(metric), sign, keywords, "predict")
        self.metric = metric
        with config_context(enable_metadata_routing=True):
            names = ["sample_weight", "offset", "per", "columns", *metric.definition.columns]
            self.set_score_request(**dict.fromkeys(names, True))

    def __repr__(self) -> str:
        return f"to_scorer({self.metric!r})"

    def _score(self, _: Any, estimator: Any, X: Any, y_true: Any, **metadata: Any) -> float:
        metric, taken = self.metric, self.metric.definition.columns
        options = offset_for(estimator, metadata.pop("offset", None))
        metadata |= named_columns(metadata.pop("columns", None), taken)
        if taken and metadata.keys() <= {"sample_weight", "per"} and not _have_defaults(metric):
            raise InputError(
                f"{metric} needs the column {listed(taken)}. A scorer gets it by its name, as in "
                f"fit(X, y, {taken[0]}=...), with sklearn.set_config(enable_metadata_routing=True)."
            )
        classes = getattr(estimator, "classes_", None)
        count = None if classes is None else 0
        if classes is not None and not np.ndim(classes[0]) and np.squeeze(y_true).ndim < 2:
            count = len(classes)
        has_tags = count == 0 and metric.reader.multilabel  # each of which has two classes
        method = response_method(metric, estimator, 2 if has_tags else count)
        if classes is None or method == "predict":
            values = getattr(estimator, method)(X, **options)
        elif has_tags:
            values = _tag_scores(getattr(estimator, method)(X, **options), classes)
        else:
            labels = np.array(classes).tolist()
            _check_seen(y_true, labels)
            scores = class_scores(estimator, method, X, **options)
            metric, y_true, values = read_response(metric, method, y_true, scores, labels)
        return float(self._sign * _unsigned(metric, y_true, values, **metadata))


def _tag_scores(response: Any, classes: Any) -> Any:
    """A column for each tag. Some models give a table for each, with the classes that it had."""
    if not isinstance(response, list):
        return response
    pairs = zip(response, classes, strict=True)
    return np.column_stack([table[:, own == 1].sum(axis=1) for table, own in pairs])


def _have_defaults(metric: Metric) -> bool:
    return all(
        metric.definition.column_default(x) is not REQUIRED for x in metric.definition.columns
    )


def _check_seen(y_true: Any, classes: list[Any]) -> None:
    labels = as_column(y_true, "y_true").categorised().labels or ()
    places = find_each(labels, classes)
    if unseen := [label for label, place in zip(labels, places, strict=True) if place is None]:
        raise InputError(
            f"The model never saw {listed(unseen)} in training, and has scores only for the "
            f"classes {listed(classes)}. Stratify the split, or merge the rarest classes."
        )


def _unsigned(metric: Metric, y_true: Any, y_pred: Any, **metadata: Any) -> Any:
    """The metric, or its distance from 0 where that is best."""
    value = metric(y_true, y_pred, **metadata)
    return abs(value) if metric.definition.best == "zero" else value


class _OfLabels:
    """What threshold tuning calls, with the labels that each threshold gives."""

    def __init__(self, metric: Metric) -> None:
        self.metric, self.__name__ = metric, metric.name

    def __call__(
        self,
        y_true: Any,
        y_pred: Any,
        sample_weight: Any = None,
        pos_label: Any = None,
        **columns: Any,
    ) -> Any:
        if (needs := self.metric.definition.needs) not in (None, "labels"):
            raise InputError(f"{self.metric} needs {needs}, but a threshold gives labels.")
        return _unsigned(self.metric, y_true, y_pred, sample_weight=sample_weight, **columns)
