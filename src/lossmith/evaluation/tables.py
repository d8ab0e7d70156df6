"""Read batches from named columns of a frame or of files."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lossmith.core.batch import Batch
from lossmith.core.columns import Column, Stack, as_column
from lossmith.core.labels import is_text
from lossmith.core.readers import Reader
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
    data: Any, truth: Any, models: Mapping[str, Any], weight: Any, readers: Sequence[Reader]
) -> Iterator[Batch]:
    truths = column_names(truth, "y_true")
    predictions = [column_names(names, "y_pred") for names in models.values()]
    weights = [] if weight is None else column_names(weight, "sample_weight")
    roles: dict[str, Role] = dict.fromkeys(truths, _truth_role(truths, predictions[0], readers))
    may_be_labels = all(reader.kind in ("decisions", "any") for reader in readers)
    for names in predictions:
        is_label = may_be_labels and len(names) == 1
        roles |= dict.fromkeys(names, "either" if is_label else "number")
    roles |= dict.fromkeys(weights, "number")
    for chunk in read_chunks(data, roles):
        yield Batch(
            _column(chunk, truths),
            [_column(chunk, names) for names in predictions],
            _column(chunk, weights) if weights else None,
            chunk.locate,
        )


def _truth_role(truths: list[str], predictions: list[str], readers: Sequence[Reader]) -> Role:
    """A class that is named by text, such as "4+" or "007", makes the truth a column of labels."""
    if len(truths) > 1:
        return "number"
    if any(reader.kind == "numbers" for reader in readers):
        return "either"  # true and false are numbers too
    named = [label for reader in readers for label in (reader.pos_label, *(reader.labels or ()))]
    if any(map(is_text, named)):
        return "label"
    # Headers such as "p0" name no class, but "4+" beside "1" does.
    return "label" if len(set(map(is_text, predictions))) > 1 else "either"


def _column(chunk: Chunk, names: list[str]) -> Column:
    if len(names) == 1:
        return as_column(chunk.columns[names[0]], f"Column {names[0]!r}")
    stack = Stack([chunk.columns[name] for name in names], names)
    return as_column(stack, f"Input {names}")
