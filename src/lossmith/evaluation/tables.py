"""Read batches from named columns of a frame or of files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import starmap
from typing import Any

from lossmith.errors import InputError
from lossmith.formula.readers import AsGiven, Decisions, Numbers, Reader
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Column, Stack, as_column, as_labels
from lossmith.inputs.labels import is_text
from lossmith.inputs.periods import as_periods
from lossmith.sources import Chunk, Files, Role, read_chunks


def column_names(names: Any, argument: str) -> list[str]:
    listed = [names] if isinstance(names, str) else names
    if not (
        isinstance(listed, list | tuple) and listed and all(isinstance(n, str) for n in listed)
    ):
        raise InputError(f"With data=, {argument} must be a column's name or a list of names.")
    if len(set(listed)) < len(listed):
        raise InputError(f"{argument} names a column twice: {list(listed)}.")
    return list(listed)


class Selection:
    """Which columns are the truth, the predictions and the rest, and how each is to be read."""

    def __init__(
        self,
        truth: Any,
        models: Mapping[str, Any],
        readers: Sequence[Reader],
        sample_weight: Any = None,
        by: Any = None,
        cluster: Any = None,
        time: Any = None,
    ) -> None:
        self.is_timed = time is not None
        self.models, self.truths = tuple(models), column_names(truth, "y_true")
        self.has_labels = any(reader.labels for reader in readers)
        self.predictions = [column_names(names, "y_pred") for names in models.values()]
        self.weights, self.by, self.clusters = (
            [] if names is None else column_names(names, argument)
            for names, argument in (
                (sample_weight, "sample_weight"),
                (by, "by"),
                (time, "time") if self.is_timed else (cluster, "cluster"),
            )
        )
        if len(self.clusters) > 1:
            raise InputError(f"{'time' if self.is_timed else 'cluster'}= takes one column.")
        self.roles: dict[str, Role] = dict.fromkeys([*self.by, *self.clusters], "label")
        self.roles |= dict.fromkeys(
            self.truths, _truth_role(self.truths, self.predictions[0], readers)
        )
        # Joined files may give the truth and a prediction the same name, so each has its own roles.
        self.given = self.roles.copy()
        self.given |= dict.fromkeys(self.weights, "number")
        may_be_labels = all(isinstance(reader, Decisions | AsGiven) for reader in readers)
        for names in self.predictions:
            is_label = may_be_labels and len(names) == 1
            self.roles |= dict.fromkeys(names, _open_role(readers) if is_label else "number")
        self.roles |= dict.fromkeys(self.weights, "number")

    def batches(self, data: Any) -> Iterator[Batch]:
        if isinstance(data, Files) and data.predictions is not None:
            from lossmith.sources.join import read_joined

            predicted = {name: self.roles[name] for names in self.predictions for name in names}
            return starmap(self.batch, read_joined(data, self.given, predicted))
        return map(self.batch, read_chunks(data, self.roles))

    def batch(self, chunk: Chunk, predicted: Chunk | None = None) -> Batch:
        by, clusters = (
            [read(chunk.columns[name], f"Column {name!r}") for name in names]
            for read, names in (
                (as_labels, self.by),
                (as_periods if self.is_timed else as_labels, self.clusters),
            )
        )
        truth = _column(chunk, self.truths)
        predictions = [_column(predicted or chunk, names) for names in self.predictions]
        classes = None if self.has_labels else predictions[0].headers
        if classes and truth.labels == () and _holds_text(chunk.columns[self.truths[0]]):
            # Every label is missing here, but the classes must be those of the other batches.
            truth = replace(truth, labels=classes)
        return Batch(
            truth,
            predictions,
            _column(chunk, self.weights) if self.weights else None,
            chunk.locate,
            by,
            clusters[0] if clusters else None,
            is_timed=self.is_timed,
        )


def _truth_role(truths: list[str], predictions: list[str], readers: Sequence[Reader]) -> Role:
    """A class that is named by text, such as "4+" or "007", makes the truth a column of labels."""
    if len(truths) > 1:
        return "number"
    if any(isinstance(reader, Numbers) for reader in readers):
        return "either"  # true and false are numbers too
    named = [label for reader in readers for label in (reader.pos_label, *(reader.labels or ()))]
    if any(map(is_text, named)):
        return "label"
    # Headers such as "p0" name no class, but "4+" beside "1" does.
    return "label" if len(set(map(is_text, predictions))) > 1 else _open_role(readers)


def _open_role(readers: Sequence[Reader]) -> Role:
    """For a column that may hold numbers or labels."""
    return "class" if set(map(type, readers)) == {Decisions} else "either"


def _holds_text(series: Any) -> bool:
    """By its type, in pandas, Polars or Arrow."""
    return "str" in repr(getattr(series, "dtype", getattr(series, "type", None))).lower()


def _column(chunk: Chunk, names: list[str]) -> Column:
    if len(names) == 1:
        return as_column(chunk.columns[names[0]], f"Column {names[0]!r}")
    stack = Stack([chunk.columns[name] for name in names], names)
    return as_column(stack, f"Input {names}")
