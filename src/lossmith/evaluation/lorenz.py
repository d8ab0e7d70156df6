"""`lorenz_curve`: how much of the truth lies among the lowest predictions."""

from typing import Any, NamedTuple

import numpy as np

from lossmith.catalog.skill import gini
from lossmith.errors import InputError
from lossmith.evaluation.gathering import kept_rows
from lossmith.inputs.columns import Array
from lossmith.measures.metric import NanPolicy


class LorenzCurve(NamedTuple):
    """From (0, 0) to (1, 1), with a point after each distinct prediction, from the lowest up."""

    share_of_weight: Array
    share_of_truth: Array


@np.errstate(all="ignore")
def lorenz_curve(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, nan_policy: NanPolicy = "raise"
) -> LorenzCurve:
    """The curve behind `gini`. For claims, give rates, with the exposure as `sample_weight`.

    The truth in place of the predictions gives the curve of a perfect order.

    >>> lorenz_curve([0, 1, 3], [0.1, 0.5, 0.5], sample_weight=[2, 1, 1])
    LorenzCurve(share_of_weight=array([0. , 0.5, 1. ]), share_of_truth=array([0., 0., 1.]))
    """
    metric = gini.with_params(normalize=False)
    _, rows = kept_rows([metric], metric.batch(y_true, y_pred, sample_weight), nan_policy)
    order = rows.by_prediction
    weight, truth = (
        np.r_[0, x.cumsum()] for x in (order.weights, order.total(rows.whole.arrays[0]))
    )
    if not truth[-1]:
        raise InputError("y_true is all zero, so it has no shares to draw.")
    return LorenzCurve(weight / weight[-1], truth / truth[-1])
