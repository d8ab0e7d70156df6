"""`evaluate`: many metrics and models in one pass."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from lossmith.catalog.decisions import accuracy
from lossmith.core.metric import NanPolicy
from lossmith.evaluation.accumulator import Accumulator, models_in
from lossmith.evaluation.selection import Metrics
from lossmith.report import Report


def evaluate(
    y_true: Any,
    y_pred: Any,
    metrics: Metrics = None,
    *,
    data: Any = None,
    sample_weight: Any = None,
    ci: float | None = 0.95,
    nan_policy: NanPolicy = "raise",
    pos_label: Hashable = None,
    labels: Sequence[Hashable] | None = None,
    raw: bool = False,
) -> Report:
    """Score one or more models on the same rows, with all the metrics in one pass.

    Args:
        y_true: The truth. With `data`, a column's name or a list of names.
        y_pred: One model's predictions, or a dict of several by name. With `data`, each is a
            column's name, or a list of names for the model's classes or outputs.
        metrics: Metrics, their names, or the presets ``"regression"`` and ``"classification"``.
            By default, the preset that suits the type of the truth.
        data: A path, a list of paths, or a pandas, Polars or Arrow frame.
        sample_weight: A weight for each row, or a column's name.
        ci: The level of the intervals.
        nan_policy: ``"omit"`` leaves out, for all models, each row with a missing value.
        pos_label: The class that one prediction a row is for.
        labels: The class of each column of the predictions.
        raw: Whether the predictions are raw scores, such as logits.

    >>> report = evaluate([1, 2, 3], [1, 2, 4], ["max_error", "r2"])
    >>> report["max_error"], report["r2"]
    (1.0, 0.5)
    """
    running = Accumulator(
        metrics, ci=ci, nan_policy=nan_policy, pos_label=pos_label, labels=labels, raw=raw
    )
    if data is None:
        running.update(y_true, y_pred, sample_weight=sample_weight)
        return running.result()

    from lossmith.evaluation.tables import column_names, read_batches

    name = "" if isinstance(y_pred, Mapping) else ",".join(column_names(y_pred, "y_pred"))
    models = models_in(y_pred, name)
    readers = [metric.reader for metric in running.metrics] or [
        accuracy.with_params(pos_label=pos_label, labels=labels).reader
    ]
    for batch in read_batches(data, y_true, models, sample_weight, readers):
        running.add(batch, tuple(models))
    return running.result()
