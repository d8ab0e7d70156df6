"""`find_segments`: where is the loss highest, or where did the new model get worse?"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Unpack

from lossmith.errors import InputError
from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.long import input_of
from lossmith.evaluation.segments.weak import weak_segments
from lossmith.evaluation.selection import ReadingOptions
from lossmith.measures.metric import Metric, NanPolicy
from lossmith.report.listings import Segments


def find_segments(
    y_true: Any,
    y_pred: Any,
    metric: str | Metric | None = None,
    *,
    features: Any,
    data: Any = None,
    sample_weight: Any = None,
    cluster: Any = None,
    time: Any = None,
    columns: Mapping[str, Any] | None = None,
    model: str | None = None,
    item: str | Sequence[str] | None = None,
    ci: float = 0.95,
    nan_policy: NanPolicy = "raise",
    seed: int = 0,
    **options: Unpack[ReadingOptions],
) -> Segments:
    """Search conditions on up to three columns, and keep those that other rows confirm.

    The arguments are those of `evaluate`, and:

    Args:
        y_pred: One model's predictions, for where its loss is highest. Or a dict of models, for
            where each later one is worse than the first. A long table's are searched one by one.
        metric: The mean of a loss for each row, or a function of one, such as `rmse`.
        features: A frame or a dict of the columns to search. With `data`, their names.
        ci: The level of the intervals. The chance of any false segment is at most ``1 - ci``.
        seed: Decides which rows are searched, and which confirm.

    >>> region = ["north", "south", "east", "west"] * 100
    >>> errors = [k % 7 + 5 * (name == "east") for k, name in enumerate(region)]
    >>> (row,) = find_segments([0] * 400, errors, "mae", features={"region": region}).rows
    >>> row.conditions, row.n
    ("region is 'east'", 100)
    """
    if ci is None or isinstance(metric, list | tuple):
        raise InputError("A search needs one metric, and a level such as ci=0.95.")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}.")
    roles = {"sample_weight": sample_weight, "cluster": cluster, "time": time, "columns": columns}
    source = input_of(y_true, y_pred, data, None, model, item, **roles)
    baseline = source.models[0] if len(source.models) > 1 else None
    running = Accumulator(
        metric, ci=ci, nan_policy=nan_policy, baseline=baseline, paired=False, **options
    )
    found = weak_segments(source, running, features, seed)
    return replace(found, notes=[*found.notes, *running.values().notes])
