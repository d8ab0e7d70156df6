"""Read batches from named columns of a frame or of files."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lossmith.core.batch import Batch
from lossmith.core.columns import Column, Stack, as_column
from lossmith.core.metric import Metric
from lossmith.errors import InputError
from lossmith.sources import Chunk, Role, read_chunks


def column_names(names: Any, argument: str) -> list[str]:
    listed = [names] if isinstance(names, str) else names
    if not (
        isinstance(listed, list | tuple) and listed and all(isinstance(n, str) for n in listed)
    ):
        raise InputError(f"With data=, {argument} must be a column's name or a list of names.")
    if len(set(listed)) < len(listed):
        raise InputError(f"{argument} names a column twice: {list(listed)}.")
    return list(listed)


def read_batches(
    data: Any, truth: Any, models: Mapping[str, Any], weight: Any, metrics: Sequence[Metric]
) -> Iterator[Batch]:
    truths = column_names(truth, "y_true")
    predictions = [column_names(names, "y_pred") for names in models.values()]
    weights = [] if weight is None else column_names(weight, "sample_weight")
    is_numeric = len(truths) > 1 or any(metric.reader.kind == "numbers" for metric in metrics)
    roles: dict[str, Role] = dict.fromkeys(truths, "number" if is_numeric else "either")
    roles |= {name: "number" for names in [*predictions, weights] for name in names}
    for chunk in read_chunks(data, roles):
        yield Batch(
            _column(chunk, truths),
            [_column(chunk, names) for names in predictions],
            _column(chunk, weights) if weights else None,
            chunk.locate,
        )


def _column(chunk: Chunk, names: list[str]) -> Column:
    if len(names) == 1:
        return as_column(chunk.columns[names[0]], f"column {names[0]!r}")
    stack = Stack([chunk.columns[name] for name in names], names)
    return as_column(stack, f"the set of columns {', '.join(map(repr, names))}")
