"""Errors relative to a naive forecast's, so that series of any size can be averaged."""

from collections.abc import Sequence

import numpy as np

from lossmith.catalog.quantiles import QUANTILES, quantile_loss
from lossmith.catalog.registry import register
from lossmith.formula.statistics import Value, largest, mean, undefined_if
from lossmith.inputs.domains import NON_NEGATIVE, Domain
from lossmith.measures.metric import Metric

_SCALED = {"columns": ("scale",), "domain": Domain(named={"scale": NON_NEGATIVE})}


def _scaled_mean(error: Value, scale: Value, power: int = 1) -> Value:
    value = mean(np.where(scale > 0, error / scale, 0) ** power)
    return undefined_if(largest(scale == 0) > 0, "a scale is 0, as for a constant history", value)


@register(
    Metric,
    equation="mean |y - p| / scale",
    advice="To average the errors of many series, with per=. ls.naive_scale makes the scale. "
    "Below 1, the forecast errs less than the naive one did in the history.",
    aliases=("mean_absolute_scaled_error",),
    train_with="use mae, with the weights 1 / scale",
    **_SCALED,
)
def mase(y: Value, p: Value, *, scale: Value) -> Value:
    """Mean absolute scaled error.

    >>> ls.mase([10, 12], [11, 15], scale=ls.naive_scale([2, 6, 10]))
    0.5
    """
    return _scaled_mean(np.abs(y - p), scale)


@register(
    Metric,
    equation="√mean ((y - p) / rms_scale)²",
    advice="As for mase, for forecasts of the mean, such as those of intermittent demand. "
    "ls.naive_scale(..., rms=True) makes the scale.",
    aliases=("root_mean_squared_scaled_error",),
    train_with="use mse, with the weights 1 / rms_scale²",
    columns=("rms_scale",),
    domain=Domain(named={"rms_scale": NON_NEGATIVE}),
)
def rmsse(y: Value, p: Value, *, rms_scale: Value) -> Value:
    """Root mean squared scaled error.

    >>> ls.rmsse([10], [20], rms_scale=ls.naive_scale([0, 1, 8], rms=True))
    2.0
    """
    return np.sqrt(_scaled_mean(y - p, rms_scale, power=2))


@register(
    Metric,
    equation="mean quantile_loss / scale",
    advice="As for mase, for forecasts of several quantiles.",
    aliases=("scaled_pinball_loss", "scaled_mqloss"),
    train_with="use quantile_loss, with the weights 1 / scale",
    **QUANTILES,
    **_SCALED,
)
def scaled_quantile_loss(y: Value, q: Value, *, levels: Sequence[float], scale: Value) -> Value:
    """The mean pinball loss of several quantiles, over the scale of mase.

    >>> ls.scaled_quantile_loss([10], [[6, 18]], levels=[0.25, 0.75], scale=3)
    0.5
    """
    return _scaled_mean(quantile_loss.definition.formula(y, q, levels=levels), scale)
