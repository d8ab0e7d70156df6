"""`evaluate`: many metrics and models in one pass."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.long import input_of
from lossmith.evaluation.segments.side_by_side import SideBySide
from lossmith.evaluation.segments.weak import fed
from lossmith.evaluation.selection import Metrics, ReadingOptions, check_options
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
    side_by_side: bool = False,
    search: Any = None,
    cluster: Any = None,
    time: Any = None,
    per: Any = None,
    columns: Mapping[str, Any] | None = None,
    model: str | None = None,
    item: str | Sequence[str] | None = None,
    ci: float | None = 0.95,
    nan_policy: NanPolicy = "raise",
    details: bool = False,
    **options: Unpack[ReadingOptions],
) -> Report:
    """Score one or more models on the same rows, with all the metrics in one pass.

    Args:
        y_true: The truth. With `data`, a column's name or a list of names. None for
            `mean_score` and `mean_loss`, whose `y_pred` is each row's score.
        y_pred: One model's predictions, or a dict of several by name. With `data`, each is a
            column's name, or a list of names for the model's classes or outputs.
        metrics: Metrics, their names, or the presets ``"regression"`` and ``"classification"``.
            By default, the preset that suits the type of the truth.
        data: A path, folder or glob, a list of them, `Files`,
            or a pandas, Polars, Arrow, Dask or PySpark frame.
        sample_weight: A weight for each row, or a column's name.
        by: Labels, or several columns of them, that each get their own rows in the report.
        side_by_side: Take each column of `by` on its own, where they would be crossed, and test the
            gaps between its groups: ``report.gaps``.
        search: The ``features`` of `find_segments`, whose result becomes ``report.segments``.
        cluster: Labels, such as customers or days, within which rows may be correlated.
        time: Each row's period, as a number, date or ISO text. Rows may be correlated within a
            period and with those of nearby periods. Their order does not matter.
        per: Labels of units, such as queries or series. Each metric is taken within each unit, and
            the units are averaged. They are then the sample behind the intervals.
        columns: The further values for each row that a metric takes, by the metric's name for
            them. With `data`, each is a column's name, and by default that same name.
        model: For a long table in `data`, the column that names each row's model.
        item: Its column, or columns, that name what was scored. Models are paired by item.
        ci: The level of the intervals, or None for none.
        nan_policy: ``"omit"`` leaves out, for all models, each row with a missing value.
        details: Gather the plots of `to_html` in this pass. Otherwise, it reads the input again.
        **options: How to read the input. ``pos_label``: the class that one prediction a row is
            for. ``labels``: the class of each column. ``raw``: the predictions are raw scores, such
            as logits. ``multilabel``: each column is its own yes or no. ``class_axis``: where the
            classes are, if not last. ``ignore_index``: the label of rows to pass over.

    >>> report = evaluate([1, 2, 3], [1, 2, 4], ["max_error", "r2"])
    >>> report["max_error"], report["r2"]
    (1.0, 0.5)
    """
    check_options(options)
    running = Accumulator(
        metrics, ci=ci, nan_policy=nan_policy, details=details, paired=False, **options
    )
    roles = {"sample_weight": sample_weight, "cluster": cluster, "time": time, "per": per}
    source = input_of(y_true, y_pred, data, by, model, item, columns=columns, **roles)
    running = SideBySide(running, by, data) if side_by_side else running
    segments = fed(source, running, search)
    report = source.attached_to(running.result(), running)
    return report if segments is None else replace(report, segments=segments)
