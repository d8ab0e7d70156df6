"""The arrays that a batch comes as: what formulas see of them, and the rules for their values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lossmith.engine.algebra import simplify
from lossmith.engine.backends.memory import widened
from lossmith.engine.graph import (
    FALSE,
    ONE,
    TRUE,
    Node,
    parameter,
    source,
    substitute,
    where,
)
from lossmith.engine.program import to_host
from lossmith.formula.arranging import columns_taken
from lossmith.formula.definition import column_input
from lossmith.formula.readers import Form, Reading, Shape
from lossmith.inputs import rules as checks
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Column
from lossmith.inputs.domains import REAL
from lossmith.scoring.scheme import Request, input_name, model_of


class Layout(NamedTuple):
    """All that a program needs to know about a batch before it sees the values."""

    readings: tuple[tuple[Shape, tuple[Form, ...]], ...]
    weighted: bool
    omit: bool
    ignores: bool = False


class Inputs:
    def __init__(self, request: Request, layout: Layout) -> None:
        held: list[Node] = []
        self._decoded: dict[Node, Node] = {}
        self._rules: list[checks.Check] = []
        self.notes: dict[tuple[int, str], Node] = {}  # masks, by model and wording
        for r, (reader, (shape, forms)) in enumerate(
            zip(request.readers, layout.readings, strict=True)
        ):
            arrays = [source(input_name(r, k), form.width) for k, form in enumerate(forms)]
            held += arrays
            for x, form in zip(arrays, forms, strict=True):
                width = shape.width if x is arrays[0] else shape.outputs or shape.width
                self._decoded[source(x.value, width)] = reader.decode(x, form, shape)
            for metric in request.metrics:
                if metric.reader == reader:
                    task, declared = metric.task, metric.declared()
                    self._rules += task.truth_rules(declared, arrays[0], forms[0])
                    for k, (x, form) in enumerate(zip(arrays[1:], forms[1:], strict=True)):
                        self._rules += task.prediction_rules(declared, x, form)
                        self.notes |= {(k, text): m for text, m in task.notes(declared, x).items()}

        columns = {name: source(column_input(name)) for name in columns_taken(request.metrics)}
        held += columns.values()
        for metric in request.metrics:
            for name in metric.definition.columns:
                allowed = metric.domain.named.get(name, REAL)
                self._rules.append(checks.within(columns[name], allowed, str(metric)))

        self._weight, self.counts = ONE, TRUE
        if layout.weighted:
            held.append(source("w"))
            self._rules.append(checks.weights(source("w")))
            self._weight, self.counts = source("w") * parameter("scale"), source("w") > 0
        self._presence = [checks.present(x) for x in held]
        missing = ~checks.all_hold(c.holds for c in self._presence) if layout.omit else FALSE
        # With many models that mask is found beforehand, so that no kernel reads them all.
        self._marks_missing = layout.omit and request.models > 2
        if self._marks_missing:
            missing = source("missing") > 0
        ignored = source("ignored") > 0 if layout.ignores else FALSE
        held += [source("ignored")] * layout.ignores + [source("missing")] * self._marks_missing
        self.omitted, self.skipped = simplify([missing & ~ignored, missing | ignored])
        (self.counts,) = simplify([self.counts & ~self.skipped])
        self.notes = {key: mask & self.counts for key, mask in self.notes.items()}
        self.held, self.names = held, [node.value for node in held]

    def concrete(self, x: Node) -> Node:
        """A graph over what formulas see, as a graph over the arrays."""
        return substitute([x], self._decoded)[0]

    def weighted(self, x: Node, power: int = 1, *, masked: bool = True) -> Node:
        """A row's share of a sum. Unless masked, it is NaN for a weight of 0 and an infinite x."""
        share = self._weight**power * self.concrete(x)
        return where(self.counts, share, 0) if masked or not power else share

    def doubts(self, sums: Sequence[Node]) -> list[Node]:
        """For each model, a mask of the rows that may be bad, for `explain` to settle."""
        by_model: dict[int, tuple[list[checks.Check], list[Node]]] = {}
        for rule in self._rules:
            by_model.setdefault(max(model_of(rule.subject), 1), ([], []))[0].append(rule)
        for total in sums:
            by_model[max(model_of(total), 1)][1].append(total)
        screens = (checks.screen(rules, simplify(own)) for rules, own in by_model.values())
        return [~(screen | self.skipped) for screen in screens]

    def columns(self, batch: Batch, readings: Sequence[Reading]) -> dict[str, Column]:
        columns = [column for reading in readings for column in reading.columns]
        columns += filter(None, (*batch.columns.values(), batch.weight, batch.ignored))
        if self._marks_missing:
            nans = (
                to_host((x := widened(c.values)) != x).reshape(len(batch), -1).any(axis=1)
                for c in columns
            )
            columns.append(Column("nan_policy", np.any(list(nans), axis=0)))
        return dict(zip(self.names, columns, strict=True))

    def explain(self, batch: Batch, columns: Mapping[str, Column]) -> None:
        """Raise the error for the first rule that the batch breaks, if it breaks any."""
        checks.raise_first_failure([*self._presence, *self._rules], self.skipped, batch, columns)
