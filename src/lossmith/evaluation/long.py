"""Long tables, which have a row for each model and item. They are paired up in memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lossmith.errors import InputError, count_of, no_rows
from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.model_names import MOST_MODELS, led_by
from lossmith.evaluation.scored_input import AllRows, Input
from lossmith.inputs.columns import Array, Column, as_labels
from lossmith.inputs.factorising import paired
from lossmith.inputs.roles import Argument, Role
from lossmith.report import Report
from lossmith.sources import Chunk, Files

_MOST_NAMED = 3


def input_of(y: Any, p: Any, data: Any, by: Any, model: Any, item: Any, **roles: Any) -> Input:
    """A call's input, which is a long table if it names `model` and `item`."""
    source = Input.of(y, p, data, by, **roles)
    if model is None and item is None:
        return source
    if source.data is None or model is None or item is None:
        raise InputError("model= and item= go together, and name columns of a long table.")
    if len(source.models) > 1:
        raise InputError("With model=, y_pred is the one column that all the models share.")
    return LongInput(**vars(source), model=model, item=item)


@dataclass(frozen=True)
class LongInput(Input):
    model: Any = None
    item: Any = None
    # What `feed` found: the items that some model lacks, and a sentence for each such model.
    lacking: dict[str, Any] = field(default_factory=dict)

    def feed(self, running: Accumulator) -> None:
        running.add(*self.whole(running)[:3])

    def whole(self, running: Accumulator, features: Any = None) -> AllRows:
        from lossmith.evaluation.named_columns import column_names

        selection = self.selection(running)
        keys = column_names(Argument("model", self.model), 1)
        keys += column_names(Argument("item", self.item))
        if keys[0] in keys[1:]:
            raise InputError("model= and item= must be different columns.")
        if scored := [x for x in keys if selection.roles.get(x, "label") != "label"]:
            raise InputError(f"Column {scored[0]!r} names the models or items, and is not scored.")
        if isinstance(self.data, Files) and self.data.predictions is not None:
            raise InputError("A long table holds its own predictions, so it takes no predictions=.")
        (chunk, _), columns = self._chunks(selection, features, keys)
        index = _Index(chunk, keys, running.baseline)
        gaps = list(index.gaps())
        complete = (index.rows >= 0).all(axis=0)
        if gaps and (running.nan_policy == "raise" or not complete.any()):
            advice = " To score only the items that all the models have, say nan_policy='omit'."
            listed = " ".join(gaps[:20]) + advice * bool(complete.any())
            raise InputError(f"Not every model has every item. {listed}")
        self.lacking.update(items=int(np.sum(~complete)), notes=gaps)
        rows, long = index.rows[:, complete], selection.read(running, chunk, chunk)
        is_ready_made = not selection.has_truth

        def of_items(role: Role, column: Column) -> Column:
            if column.values.ndim == 0:  # the same in every row
                return column
            if role != "prediction" and not (role == "truth" and is_ready_made):
                index.check_agree(column, rows)
            return _taken(column, rows[0])

        shared = long.predictions[0]
        each = [
            replace(_taken(shared, own), name=f"{shared.name} of model {model!r}")
            for model, own in zip(index.models, rows, strict=True)
        ]
        if running.paired:
            running.baseline = index.models[0]
        given = replace(long.map(of_items), predictions=each)
        if is_ready_made:
            given.truth = each[0]
        columns = {name: (of_items("label", x), is_time) for name, (x, is_time) in columns.items()}
        return AllRows(given, index.models, lambda row: index.describe(rows[0, row]), columns)

    def attached_to(self, report: Report, running: Accumulator) -> Report:
        report = super().attached_to(report, running)
        if report.counts == "row":  # an item has a row for each model
            report = replace(report, counts="item")
        if not self.lacking["items"]:
            return report
        left_out = f"Left out {count_of(self.lacking['items'], 'item')} that some model lacks."
        notes = [" ".join([left_out, *self.lacking["notes"]]), *report.notes]
        return replace(report, notes=notes, omitted=report.omitted + self.lacking["items"])


class _Index:
    """`rows` has the table's row for each model and item, or -1."""

    def __init__(self, chunk: Chunk, names: Sequence[str], baseline: str | None) -> None:
        self._locate = chunk.locate
        model, *self._items = (self._labels(chunk, name) for name in names)
        codes, firsts = np.unique(model.values, return_index=True)
        if len(codes) > MOST_MODELS:
            raise InputError(
                f"{model.name} names {len(codes):,} models, and the limit is {MOST_MODELS:,}. "
                "Is it that of the items?"
            )
        found = [_label(model, row) for row in np.sort(firsts)]
        self.models = tuple(led_by(list(map(str, found)), baseline))
        if len(set(self.models)) < len(found):
            raise InputError(f"{model.name} has two labels that are spelt alike.")
        places = np.zeros(codes.max(initial=0) + 1, np.intp)
        places[codes] = [self.models.index(str(_label(model, row))) for row in firsts]
        self._model, items = places[model.values], np.zeros(len(chunk), np.intp)
        for column in self._items:
            items = paired(items, column.values, len(column.labels or ()))[0]
        # Items keep the order in which they first come, which may be that of time.
        _, firsts, items = np.unique(items, return_index=True, return_inverse=True)
        items, self._firsts = firsts.argsort().argsort()[items], np.sort(firsts)
        self.rows = np.full((len(codes), len(firsts)), -1)
        self.rows[self._model, items] = np.arange(len(items))
        self._check_once(self.rows[self._model, items])

    def _labels(self, chunk: Chunk, name: str) -> Column:
        column = as_labels(chunk.columns[name], f"Column {name!r}").categorised()
        if not len(chunk):
            raise no_rows()
        if (absent := column.values < 0).any():
            raise InputError(f"{column.name} has no label on {self._locate(int(absent.argmax()))}.")
        return column

    def _check_once(self, kept: Array) -> None:
        if len(extra := np.flatnonzero(kept != np.arange(len(kept)))):
            some = "; ".join(
                f"{self.describe(row)} of model {self.models[self._model[row]]!r}, on "
                f"{self._locate(row)} and {self._locate(int(kept[row]))}"
                for row in extra[:_MOST_NAMED].tolist()
            )
            raise InputError(
                f"A model has the same item twice, in {count_of(len(extra))}: {some}. If these are "
                "repeated runs, add the run's column to item= and give the item's as cluster=."
            )

    def describe(self, row: int) -> str:
        return "item " + " / ".join(repr(_label(column, row)) for column in self._items)

    def gaps(self) -> Iterator[str]:
        for model, rows in zip(self.models, self.rows, strict=True):
            if len(absent := self._firsts[rows < 0]):
                count = f"{len(absent):,} of {count_of(len(rows), 'item')}"
                yield f"{model!r} lacks {count}, such as {self.describe(absent[0])}."

    def check_agree(self, column: Column, rows: Array) -> None:
        values = column.values[rows].reshape(*rows.shape, -1)
        differs = ((values != values[0]) & ((values == values) | (values[0] == values[0]))).any(2)
        if differs.any():
            model, item = np.argwhere(differs)[0]
            first, second = rows[[0, model], item].tolist()
            raise InputError(
                f"{column.name} must be the same for all the models of an item, but differs for "
                f"{self.describe(first)}, on {self._locate(first)} and {self._locate(second)}."
            )


def _label(column: Column, row: int) -> Any:
    assert column.labels
    return column.labels[column.values[row]]


def _taken(column: Column, rows: Array) -> Column:
    return replace(column, values=column.values[rows], index=None, dims=())
