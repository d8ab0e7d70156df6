"""A metric as a scikit-learn scorer."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.metrics._scorer import _Scorer

from lossmith.catalog import get
from lossmith.core.labels import Labels, check_pos_label, find
from lossmith.core.metric import Metric
from lossmith.errors import InputError


def to_scorer(metric: str | Metric) -> "Scorer":
    """A scorer for ``scoring=``. Higher is better: a loss is negated, and `bias` is ``-|bias|``.

    It asks the model for what the metric scores, reads the classes in the model's order, and takes
    ``sample_weight`` whether metadata routing is on or off.

    >>> from sklearn.dummy import DummyRegressor
    >>> X, y = [[0], [0], [0]], [1, 2, 9]
    >>> ls.to_scorer("mae")(DummyRegressor(strategy="median").fit(X, y), X, y)
    -2.666...
    """
    found = get(metric)
    if found.task == "distribution":
        raise InputError(f"{found} compares distributions. To score a classifier, use log_loss.")
    if found.has_several_values:
        raise InputError(f"A scorer gives one number, but {found} gives several. Average them.")
    return Scorer(found)


class Scorer(_Scorer):  # type: ignore[misc]
    """`make_scorer` never shows its function the model, and so not the order of the classes.

    This extends the class that it returns, which threshold tuning and weighted searches rely on.
    """

    def __init__(self, metric: Metric) -> None:
        super().__init__(_Unsigned(metric), 1 if metric.greater_is_better else -1, {}, "predict")
        self.metric = metric
        with config_context(enable_metadata_routing=True):
            self.set_score_request(sample_weight=True)

    def __repr__(self) -> str:
        return f"to_scorer({self.metric!r})"

    def _score(self, _: Any, estimator: Any, X: Any, y_true: Any, **metadata: Any) -> float:
        metric = self.metric
        classes = getattr(estimator, "classes_", None)
        method = _method(metric, estimator, classes)
        values = getattr(estimator, method)(X)
        if classes is not None and method != "predict":
            if np.ndim(classes[0]):
                raise InputError(f"{metric} scores one target, but this model predicts several.")
            metric, values = _for_classes(metric, method, values, tuple(np.array(classes).tolist()))
        return float(self._sign * _Unsigned(metric)(y_true, values, **metadata))


class _Unsigned:
    """The metric, or its distance from 0 where that is best."""

    def __init__(self, metric: Metric) -> None:
        self.metric, self.__name__ = metric, metric.name

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        value = self.metric(y_true, y_pred, sample_weight=sample_weight)
        return abs(value) if self.metric.definition.best == "zero" else value


def _method(metric: Metric, model: Any, classes: Any) -> str:
    if classes is None:
        return "predict"
    if metric.option("raw") or metric.task == "margin":
        methods = ["decision_function"]
    elif metric.task == "ranking":
        # Probabilities round to 0 and 1, but only they rank one of many classes against the rest.
        methods = ["decision_function", "predict_proba"][:: 1 if len(classes) == 2 else -1]
    elif metric.task == "classification" or _has_own_threshold(metric):
        methods = ["predict_proba"]
    else:
        return "predict"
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


def _for_classes(metric: Metric, method: str, values: Any, classes: Labels) -> tuple[Metric, Any]:
    """The metric told of the classes, and for two of them, the positive one's score alone."""
    metric, values = metric.with_params(labels=classes), np.asarray(values)
    if len(classes) != 2:
        return metric, values
    positive = metric.option("pos_label")
    check_pos_label(positive, classes)
    is_first = positive is not None and find(positive, classes) == 0
    # Which class is called positive is all that these are about, so it is not assumed.
    if positive is None and metric.name not in ("average_precision", "precision", "recall", "f1"):
        metric = metric.with_params(pos_label=classes[1])
    if method == "predict_proba":
        return metric, values[:, 0 if is_first else 1]
    return metric, -values if is_first else values
