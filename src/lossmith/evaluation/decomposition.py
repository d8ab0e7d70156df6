"""`decompose`: a score as miscalibration, discrimination and uncertainty."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lossmith.catalog.calibration import miscalibration
from lossmith.catalog.of_loss import DEFAULT_LOSS
from lossmith.errors import InputError
from lossmith.evaluation.gathering import kept_rows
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
    y_pred: Any,
    loss: str | Metric = DEFAULT_LOSS,
    *,
    sample_weight: Any = None,
    per: Any = None,
    nan_policy: NanPolicy = "raise",
    **params: Any,
) -> Decomposition:
    """Split a score by isotonic regression, with no bins, and give the reliability curve.

    For groups, intervals, files and streams, give `evaluate` the metrics `miscalibration`,
    `discrimination` and `baseline_loss`, which is the uncertainty.

    Args:
        y_true: The truth.
        y_pred: One prediction a row.
        loss: An objective or its name. By its formula, it must estimate a mean, a quantile or an
            expectile.
        sample_weight: A weight for each row.
        per: Labels of units. Each is recalibrated alone, and their parts are averaged.
        nan_policy: ``"omit"`` leaves out each row with a missing value.
        **params: The loss's parameters and reading options, such as ``alpha`` or ``pos_label``.

    >>> parts = decompose([0, 1, 0, 1], [0.25, 0.5, 0.5, 0.75], "brier")
    >>> parts.score, parts.miscalibration, parts.discrimination, parts.uncertainty
    (0.15625, 0.03125, 0.125, 0.25)
    >>> parts.curve.prediction, parts.curve.recalibrated
    (array([0.25, 0.5 , 0.75]), array([0. , 0.5, 1. ]))
    """
    if others := params.keys() & {"data", "by", "cluster", "time", "ci"}:
        raise InputError(
            f"decompose takes arrays, and no {min(others)}=. Give that to ls.evaluate, with the "
            f"parts as metrics, such as 'miscalibration(loss={loss})'."
        )
    metric, columns = miscalibration._with({"loss": loss, **params})
    checked_estimand(metric.loss)
    batch = metric.batch(y_true, y_pred, sample_weight, per=per, columns=columns)
    state, rows = kept_rows([metric], batch, nan_policy)
    fit = Recalibration(rows, metric.loss)
    own, fitted, constant = (x.values for x in (fit.own, fit.fitted, fit.constant))
    parts = np.array([own, np.maximum(own - fitted, 0), np.maximum(constant - fitted, 0), constant])
    a, b, c, d = parts[:, np.atleast_1d(state.totals.counted) > 0].mean(axis=1).tolist()
    return Decomposition(a, b, c, d, str(fit.functional), None if batch.per else _curve(fit))


def _curve(fit: Recalibration) -> ReliabilityCurve:
    order, starts = fit.rows.by_prediction, changes(fit.at_steps)
    corners = np.flatnonzero(starts | np.append(starts[1:], True))
    rows = order.order[corners if order.firsts is None else order.firsts[corners]]
    allowed = fit.loss.domain.prediction
    return ReliabilityCurve(
        fit.natural(fit.rows.whole.arrays[1][rows]),
        fit.at_steps[corners].clip(allowed.low, allowed.high),
    )
