"""`lorenz_curve`: how much of the truth lies among the lowest predictions."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from lossmith.catalog.skill import gini
from lossmith.errors import InputError
from lossmith.evaluation.gathering import Gathered
from lossmith.inputs.columns import Array
from lossmith.measures.metric import NanPolicy


class LorenzCurve(NamedTuple):
    """From (0, 0) to (1, 1), with a point after each distinct prediction, from the lowest up."""

    share_of_weight: Array
    share_of_truth: Array


@np.errstate(all="ignore")
def lorenz_curve(
    y_true: Any,
    y_pred: Any = None,
    *,
    data: Any = None,
    sample_weight: Any = None,
    by: Any = None,
    nan_policy: NanPolicy | None = None,
) -> Any:
    """The curve behind `gini`. For claims, give rates, with the exposure as `sample_weight`.

    The truth in place of the predictions gives the curve of a perfect order. The arguments are
    those of `curve`, and with ``by`` the result is a dict with a `LorenzCurve` for each group.

    >>> lorenz_curve([0, 1, 3], [0.1, 0.5, 0.5], sample_weight=[2, 1, 1])
    LorenzCurve(share_of_weight=array([0. , 0.5, 1. ]), share_of_truth=array([0., 0., 1.]))
    """
    given = {"data": data, "sample_weight": sample_weight, "by": by, "nan_policy": nan_policy}
    kept = Gathered.of(gini.with_params(normalize=False), y_true, y_pred, **given)
    order, y = kept.rows.by_prediction, kept.rows.whole.arrays[0]
    if kept.has_units or (y < 0).any():
        raise InputError("A Lorenz curve needs a truth of 0 or more, and rows with no per=.")
    if not y.any():
        raise InputError("y_true is all zero, so it has no shares to draw.")
    steps, curves = (order.weights, order.total(y)), []
    for start, end in pairwise(order.spans.edges):
        weight, truth = (np.append(0, x[start:end].cumsum()) for x in steps)
        curves.append(LorenzCurve(weight / weight[-1], truth / truth[-1]))
    return kept.by_group(curves)
