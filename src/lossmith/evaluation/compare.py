"""`compare`: is the new model better, where, and how sure is that?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from lossmith.errors import InputError
from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.long import input_of
from lossmith.evaluation.model_names import check_can_compare, led_by, models_in
from lossmith.evaluation.segments.side_by_side import SideBySide
from lossmith.evaluation.segments.weak import fed
from lossmith.evaluation.selection import Metrics, ReadingOptions, check_options
from lossmith.measures.metric import NanPolicy
from lossmith.report import Comparison


def compare(
    y_true: Any,
    y_pred: Mapping[str, Any] | str | Sequence[str],
    metrics: Metrics = None,
    *,
    baseline: str | None = None,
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
    time_ordered: bool = False,
    ci: float = 0.95,
    nan_policy: NanPolicy = "raise",
    details: bool = False,
    **options: Unpack[ReadingOptions],
) -> Comparison:
    """Each model's paired difference from a baseline, with its interval and p-value.

    The arguments are those of `evaluate`, and:

    Args:
        y_pred: A dict of two or more models or, with `model`, the column that they share.
        baseline: The name of the model to compare with. By default, the first.
        time_ordered: The rows are one series in time order, so each is a period. With several
            rows a period, give `time` instead. Either gives a Diebold-Mariano test.

    >>> y = [1, 2, 3, 4, 5, 6]
    >>> (row,) = compare(y, {"old": [3, 5, 1, 7, 2, 9], "new": [2, 3, 3, 5, 4, 6]}, ["mae"]).rows
    >>> row.difference, row.p_value < 0.05
    (-2.0, True)
    """
    if model is None and item is None:
        if data is not None and isinstance(y_pred, list | tuple):
            raise InputError('Name the models in a dict, as in {"old": "p1", "new": "p2"}.')
        models = {name: argument.data for name, argument in models_in(y_pred).items()}
        check_can_compare(list(models), ci)
        y_pred = {name: models[name] for name in led_by(list(models), baseline)}
        baseline = next(iter(y_pred))
    check_options(options)
    running = Accumulator(
        metrics,
        ci=ci,
        nan_policy=nan_policy,
        details=details,
        baseline=baseline,
        time_ordered=time_ordered,
        **options,
    )
    roles = {"sample_weight": sample_weight, "cluster": cluster, "time": time, "per": per}
    source = input_of(y_true, y_pred, data, by, model, item, columns=columns, **roles)
    running = SideBySide(running, by, data) if side_by_side else running
    segments = fed(source, running, search)
    found = running.compare()
    if segments:  # a model's own weak segments matter only if it may be the best
        rows = [x for x in segments.rows if x.baseline or x.model in found.best()]
        segments = replace(segments, rows=rows)
    scores = source.attached_to(found.scores, running)
    notes = list(dict.fromkeys(scores.notes + found.notes))
    return replace(found, scores=scores, notes=notes, segments=segments)
