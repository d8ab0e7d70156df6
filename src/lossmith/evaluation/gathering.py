"""Gather one summary of the rows, for a result that is more than a score."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lossmith.errors import InputError, OmittedRowsWarning
from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.scored_input import Input
from lossmith.formula.bound import BoundFormula
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric, omitted_note
from lossmith.report.records import groups_of
from lossmith.scoring.folding import fold
from lossmith.scoring.scheme import Request
from lossmith.scoring.state import State, infinite_loss
from lossmith.summaries.ordered import Paired

_ROLES = "sample_weight", "per"


class Gathered(NamedTuple):
    """Its cells are the segments or, with ``per=``, the units."""

    state: State
    summary: Any
    metric: BoundFormula  # for which it was kept

    @classmethod
    def of(cls, metric: Metric, y_true: Any, y_pred: Any, given: Mapping[str, Any]) -> "Gathered":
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
        alike = [t for t in targets if t.metric.task == metric.task and t.graph.op == "summary"]
        if request.models > 1 or not alike:
            raise InputError(f"This needs the rows of one model, as {metric.name} keeps them.")
        if state.omitted:
            warnings.warn(omitted_note(state.omitted), OmittedRowsWarning, stacklevel=4)
        if request.is_clustered or (state.cells.keys.columns and not request.per):
            state = state.by_segment()
        return cls(state, state.summary_for(alike[0].graph), alike[0].metric)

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


def kept_rows(metrics: Sequence[Metric], batch: Batch, nan_policy: str) -> tuple[State, Paired]:
    """One call's rows, checked as for any score. The caller silences NumPy."""
    state = fold(Request(tuple(metrics)), batch, nan_policy)
    state.check_has_rows()
    (rows,) = state.summaries
    assert isinstance(rows, Paired)
    if len(rows.outputs) > 1:
        raise InputError(f"{batch.truth.name} must have one value a row. Take each output alone.")
    if state.omitted:
        warnings.warn(omitted_note(state.omitted), OmittedRowsWarning, stacklevel=4)
    if state.infinite:
        warnings.warn(infinite_loss(str(metrics[0]), state.infinite[0]), stacklevel=4)
    return state, rows.outputs[0]
