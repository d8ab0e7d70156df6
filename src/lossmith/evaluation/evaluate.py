"""`evaluate`: many metrics and models in one pass."""

from collections.abc import Hashable, Sequence
from typing import Any

from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.inputs import Input
from lossmith.evaluation.selection import Metrics
from lossmith.measures.metric import NanPolicy
from lossmith.report import Report


def evaluate(
    y_true: Any,
    y_pred: Any,
    metrics: Metrics = None,
    *,
    data: Any = None,
    sample_weight: Any = None,
    by: Any = None,
    cluster: Any = None,
    time: Any = None,
    ci: float | None = 0.95,
    nan_policy: NanPolicy = "raise",
    pos_label: Hashable = None,
    labels: Sequence[Hashable] | None = None,
    raw: bool = False,
    details: bool = False,
) -> Report:
    """Score one or more models on the same rows, with all the metrics in one pass.

    Args:
        y_true: The truth. With `data`, a column's name or a list of names.
        y_pred: One model's predictions, or a dict of several by name. With `data`, each is a
            column's name, or a list of names for the model's classes or outputs.
        metrics: Metrics, their names, or the presets ``"regression"`` and ``"classification"``.
            By default, the preset that suits the type of the truth.
        data: A path, folder or glob, a list of them, `Files`,
            or a pandas, Polars, Arrow, Dask or PySpark frame.
        sample_weight: A weight for each row, or a column's name.
        by: Labels, or several columns of them, that each get their own rows in the report.
        cluster: Labels, such as customers or days, within which rows may be correlated.
        time: Each row's period, as a number, date or ISO text. Rows may be correlated within a
            period and with those of nearby periods. Their order does not matter.
        ci: The level of the intervals, or None for none.
        nan_policy: ``"omit"`` leaves out, for all models, each row with a missing value.
        pos_label: The class that one prediction a row is for.
        labels: The class of each column of the predictions.
        raw: Whether the predictions are raw scores, such as logits.
        details: Gather the plots of `to_html` in this pass. Otherwise, it reads the input again.

    >>> report = evaluate([1, 2, 3], [1, 2, 4], ["max_error", "r2"])
    >>> report["max_error"], report["r2"]
    (1.0, 0.5)
    """
    running = Accumulator(
        metrics,
        ci=ci,
        nan_policy=nan_policy,
        pos_label=pos_label,
        labels=labels,
        raw=raw,
        details=details,
    )
    source = Input(y_true, y_pred, data, sample_weight, by, cluster, time)
    source.feed(running)
    return source.attached_to(running.result(), running)
