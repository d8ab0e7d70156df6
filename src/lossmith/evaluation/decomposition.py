"""`decompose`: a score as miscalibration, discrimination and uncertainty."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise, repeat
from typing import Any, NamedTuple, cast

import numpy as np

from lossmith.catalog.calibration import miscalibration
from lossmith.catalog.of_loss import DEFAULT_LOSS, OfLoss
from lossmith.evaluation.gathering import Gathered
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric, NanPolicy
from lossmith.measures.recalibration import Recalibration, checked_estimand
from lossmith.summaries.sorting import changes


class ReliabilityCurve(NamedTuple):
    """The corners of the fit, rising. Lines between them pass through it at every prediction."""

    prediction: Array
    recalibrated: Array  # the mean, quantile or expectile of the truth there


@dataclass(frozen=True)
class Decomposition:
    """``score = miscalibration - discrimination + uncertainty``."""

    score: float
    miscalibration: float
    discrimination: float
    uncertainty: float
    estimates: str  # such as "mean" or "0.9 quantile"
    curve: ReliabilityCurve | None = field(repr=False, compare=False)  # None with per=


@np.errstate(all="ignore")
def decompose(
    y_true: Any,
    y_pred: Any = None,
    loss: str | Metric = DEFAULT_LOSS,
    *,
    data: Any = None,
    sample_weight: Any = None,
    by: Any = None,
    per: Any = None,
    nan_policy: NanPolicy | None = None,
    **params: Any,
) -> Any:
    """Split a score by isotonic regression, with no bins, and give the reliability curve.

    The result is a `Decomposition`. For intervals, give `evaluate` the metrics `miscalibration`,
    `discrimination` and `baseline_loss`, which is the uncertainty.

    Args:
        y_true: The truth, or an `Accumulator` of `miscalibration`, which has its own loss.
        y_pred: One prediction a row.
        loss: An objective or its name. By its formula, it must estimate a mean, a quantile or an
            expectile.
        data: As in `evaluate`, and so are the other arguments.
        by: The result is then a dict with the parts of each group.
        per: Labels of units. Each is recalibrated alone, and their parts are averaged.
        **params: The loss's parameters and reading options, such as ``alpha`` or ``pos_label``.

    >>> parts = decompose([0, 1, 0, 1], [0.25, 0.5, 0.5, 0.75], "brier")
    >>> parts.score, parts.miscalibration, parts.discrimination, parts.uncertainty
    (0.15625, 0.03125, 0.125, 0.25)
    >>> parts.curve.prediction, parts.curve.recalibrated
    (array([0.25, 0.5 , 0.75]), array([0. , 0.5, 1. ]))
    """
    metric, _ = miscalibration._with({"loss": loss, **params})
    checked_estimand(metric.loss)
    given = {"data": data, "sample_weight": sample_weight, "by": by, "per": per}
    kept = Gathered.of(metric, y_true, y_pred, **given, nan_policy=nan_policy)
    fit = Recalibration(kept.rows, cast(OfLoss, kept.metric).loss)
    own, fitted, constant = (x.values for x in (fit.own, fit.fitted, fit.constant))
    parts = np.array([own, np.maximum(own - fitted, 0), np.maximum(constant - fitted, 0), constant])
    curves = repeat(None) if kept.has_units else _curves(fit)
    each = zip(kept.over_units(parts.T).tolist(), curves, strict=False)
    estimates = str(fit.functional)
    return kept.by_group([Decomposition(a, b, c, d, estimates, x) for (a, b, c, d), x in each])


def _curves(fit: Recalibration) -> Iterator[ReliabilityCurve]:
    order, allowed = fit.rows.by_prediction, fit.loss.domain.prediction
    for start, end in pairwise(order.spans.edges):
        is_new = changes(fit.at_steps[start:end])
        corners = start + np.flatnonzero(is_new | np.append(is_new[1:], True))
        rows = order.order[corners if order.firsts is None else order.firsts[corners]]
        yield ReliabilityCurve(
            fit.natural(fit.rows.whole.arrays[1][rows]),
            fit.at_steps[corners].clip(allowed.low, allowed.high),
        )
