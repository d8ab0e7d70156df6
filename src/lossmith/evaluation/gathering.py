"""Gather one summary of the rows, for a result that is more than a score."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lossmith.engine.graph import walk
from lossmith.errors import InputError, OmittedRowsWarning
from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.scored_input import Input
from lossmith.formula.bound import BoundFormula
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric, omitted_note
from lossmith.report.records import groups_of
from lossmith.scoring.state import State, infinite_loss
from lossmith.summaries.ordered import Paired

_ROLES = "sample_weight", "per"


class Gathered(NamedTuple):
    """Its cells are the segments or, with ``per=``, the units."""

    state: State
    summary: Any
    metric: BoundFormula  # for which it was kept

    @classmethod
    def of(cls, metric: Metric, y_true: Any, y_pred: Any, **given: Any) -> "Gathered":
        """What the metric keeps of an input, or what an accumulator holds for one like it."""
        options = {name: value for name, value in given.items() if value is not None}
        if isinstance(y_true, Accumulator):
            if y_pred is not None or options:
                raise InputError(
                    "An Accumulator has its own rows and options. Give it alone, and what is "
                    "asked of it by keyword."
                )
            running = y_true
        else:
            data, by = options.pop("data", None), options.pop("by", None)
            roles = {name: options.pop(name, None) for name in _ROLES}
            running = Accumulator([metric], ci=None, **options)
            Input.of(y_true, y_pred, data, by, **roles).feed(running)
        state = running.state
        state.check_has_rows()
        request, targets = state.scheme.request, state.scheme.targets
        is_exact = metric.task.is_point  # other metrics that share a task keep the same rows
        alike = [
            (node, t.metric)
            for t in targets
            if t.metric.name == metric.name or (t.metric.task == metric.task and not is_exact)
            for node in walk([t.graph])
            if node.op == "summary"
        ]
        if request.models > 1 or not alike:
            raise InputError(f"This needs the rows of one model, as {metric.name} keeps them.")
        node, found = alike[0]
        if state.omitted:
            warnings.warn(omitted_note(state.omitted), OmittedRowsWarning, stacklevel=4)
        if infinite := state.infinite and state.infinite[request.metrics.index(found)]:
            warnings.warn(infinite_loss(str(found), infinite), stacklevel=4)
        if request.is_clustered or (state.cells.keys.columns and not request.per):
            state = state.by_segment()
        return cls(state, state.summary_for(node), found)

    @property
    def has_units(self) -> bool:
        return bool(self.state.scheme.request.per)

    def by_group(self, values: Sequence[Any] | Array) -> Any:
        """From a value for each segment: the only one, or a dict in the order of a report."""
        keys = self.state.cells.keys
        if not keys.columns:
            return values[0]
        order = keys.order(self.state.orders)
        return dict(zip(groups_of(keys.take(order)), map(values.__getitem__, order), strict=True))

    def over_units(self, values: Array) -> Array:
        """From a value for each cell, one for each segment: the mean of the units that have one."""
        if not self.has_units:
            return values
        cells = self.state.cells
        sums, units = np.zeros((2, len(cells.keys), *values.shape[1:]))
        counts = (values == values).T & (self.state.totals.counted > 0)
        np.add.at(sums, cells.segment, np.where(counts.T, values, 0))
        np.add.at(units, cells.segment, counts.T)
        with np.errstate(invalid="ignore"):
            return np.asarray(sums / units)

    @property
    def rows(self) -> Paired:
        """The summary, where that is the rows themselves."""
        first, *others = self.summary.outputs
        if others:
            raise InputError("y_true must have one value a row. Take each output alone.")
        return first  # type: ignore[no-any-return]
