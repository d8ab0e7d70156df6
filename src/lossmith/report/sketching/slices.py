"""The rows that a sketch is made from, with the loss of each."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lossmith.catalog.of_loss import OfLoss
from lossmith.engine.graph import Node, row_sum, source, substitute, walk
from lossmith.engine.program import Program, storing, to_host
from lossmith.formula.definition import column_input
from lossmith.formula.readers import Reader, Reading
from lossmith.formula.statistics import STATISTICS, unguarded
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array, Column
from lossmith.measures.metric import Metric
from lossmith.report.sketches import MOST_WORST, Miss, Worst

Sketches = dict[str, Any]
Losses = tuple[str, Array]  # what to call them, and one for each row


def floats(column: Column, rows: slice) -> Array:
    return np.asarray(to_host(column.values[rows]), float)


class Slice(NamedTuple):
    """Some of a batch's rows that count, with one model's predictions."""

    batch: Batch
    positions: Array
    w: Array
    y: Array
    p: Array
    losses: Losses | None

    def worst(self, cells: Callable[[int], dict[str, Any]], otherwise: Losses | None) -> Sketches:
        """By the metrics' own loss, if they have one."""
        if not (found := self.losses or otherwise):
            return {}
        name, costs = found[0], found[1] * self.w
        last = max(0, len(costs) - MOST_WORST)
        near = np.flatnonzero((costs >= np.partition(costs, last)[last]) & (costs != 0))
        rows = [
            Miss(
                float(costs[k]),
                self.batch.locate(int(self.positions[k])),
                cells(k) | ({"Weight": self.w[k]} if self.batch.weight else {}),
            )
            for k in near[np.argsort(-costs[near], kind="stable")[:MOST_WORST]]
        ]
        return {"worst": Worst(rows, name, float(costs.sum()) if costs.min() >= 0 else math.nan)}


class Sketcher(NamedTuple):
    reader: Reader
    reading: Reading
    sketch: Callable[[Slice], Sketches]


class LossBehind(NamedTuple):
    """What a metric takes the mean of, as the squared error for rmse."""

    name: str
    program: Program
    columns: Sequence[Column]  # the truth, then each model's predictions
    named: dict[str, Column]

    @classmethod
    def among(cls, metrics: Sequence[Metric], batch: Batch, reader: Reader) -> LossBehind | None:
        """That of the first metric that has one, and that reads the rows as this kind does."""
        for metric in (x.loss if isinstance(x, OfLoss) else x for x in metrics):
            if metric.definition.best != "lower" or type(metric.reader) is not type(reader):
                continue
            reading = metric.reader.read(batch)
            if graph := _row_loss(metric, reading):
                name = f"loss behind {metric}" if metric.definition.of_mean else str(metric)
                named = {column_input(x): batch.columns[x] for x in metric.definition.columns}
                return cls(name, storing(graph), reading.columns, named)
        return None

    def __call__(self, model: int, rows: slice) -> Array:
        columns = {"y": self.columns[0], "p": self.columns[1 + model], **self.named}
        values = {name: floats(column, rows) for name, column in columns.items()}
        losses = np.empty(len(values["y"]))
        self.program(values, len(losses), [losses])
        return losses


def _row_loss(metric: Metric, reading: Reading) -> Node | None:
    """A graph over the arrays, if the score depends on the predictions through one mean alone."""
    shape = reading.shape
    y, p = source("y", shape.width), source("p", shape.outputs or shape.width)
    score = unguarded(metric.trace_score(y, p, shape.classes))
    own = [x for x in walk([score]) if x.op in STATISTICS and p in walk([x])]
    if len(own) != 1 or own[0].op != "mean" or any(x.op in STATISTICS for x in walk(own[0].args)):
        return None
    decoded = {
        x: metric.reader.decode(source(x.value, form.width), form, shape)
        for x, form in zip((y, p), reading.forms, strict=False)
    }
    (losses,) = substitute(own[0].args, decoded)
    return row_sum(losses) if losses.width else losses
