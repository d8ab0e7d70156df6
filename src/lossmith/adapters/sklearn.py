"""A metric as a scikit-learn scorer."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.metrics._scorer import _Scorer

from lossmith.adapters.matching import check_scores_models, read_response, response_method
from lossmith.catalog import get
from lossmith.errors import InputError
from lossmith.measures.metric import Metric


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
    check_scores_models(found)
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
        method = response_method(metric, estimator, classes)
        values = getattr(estimator, method)(X)
        if classes is not None and method != "predict":
            if np.ndim(classes[0]):
                raise InputError(f"{metric} scores one target, but this model predicts several.")
            labels = np.array(classes).tolist()
            metric, values = read_response(metric, method, np.asarray(values), labels)
        return float(self._sign * _Unsigned(metric)(y_true, values, **metadata))


class _Unsigned:
    """The metric, or its distance from 0 where that is best."""

    def __init__(self, metric: Metric) -> None:
        self.metric, self.__name__ = metric, metric.name

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        value = self.metric(y_true, y_pred, sample_weight=sample_weight)
        return abs(value) if self.metric.definition.best == "zero" else value
