"""`OfLoss`: a metric that takes an objective as its parameter, and reads its input as that does."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

from lossmith.catalog.registry import get_objective
from lossmith.engine.graph import Node, source
from lossmith.engine.tracing import Tracer, number
from lossmith.formula.definition import BUILT_IN, Definition, column_input
from lossmith.formula.statistics import Value, column_mean, mean, summary, undefined_if
from lossmith.formula.tasks import Declared
from lossmith.inputs.labels import Labels
from lossmith.measures.best_constant import check_has_best_constant
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective
from lossmith.summaries.linear import stacked
from lossmith.summaries.ordered import Paired
from lossmith.summaries.outcomes import Outcome

DEFAULT_LOSS = "mse"


class _Borrowed(Definition):
    """With a loss's task, domain, link and columns. Its formula takes all outputs as one array."""

    arity = 2


class OfLoss(Metric):
    """The loss's parameters and reading options may be given to it, or to the loss."""

    loss: Objective  # with the reading options
    _settles_columns = "loss"

    def __init__(self, definition: Definition, params: Mapping[str, Any] | None = None) -> None:
        options = dict(params or {})
        loss = get_objective(options.pop("loss", DEFAULT_LOSS)).with_params(**options)
        check_has_best_constant(loss)
        options = loss.reading_options
        bare = type(loss)(
            loss.definition, {k: v for k, v in loss._bound.items() if k not in options}
        )
        declared = {x.name: getattr(definition, x.name) for x in fields(definition)}
        declared |= {name: getattr(loss, name) for name in ("task", "domain", "link")}
        declared |= {x: getattr(loss.definition, x) for x in ("columns", "class_columns")}
        is_default = bare.definition.token == DEFAULT_LOSS
        super().__init__(
            _Borrowed(**declared), options if is_default else {"loss": bare, **options}
        )
        vars(self).update(loss=loss, reader=loss.reader)

    @property
    def train_with(self) -> str:
        return self.definition.train_with.format(loss=self.loss)

    def declared(self, classes: Labels | None = None) -> Declared:
        return self.loss.declared(classes)

    def trace_formula(self, y: Node, p: Node, classes: Labels | None = None) -> Node:
        return number(self.definition.formula(Tracer(y), Tracer(p), loss=self.loss))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (BUILT_IN[self.name], self._bound)


Finish = Callable[[Paired, Objective], Outcome]


def of_rows(finish: Finish, y: Value, p: Value, loss: Objective) -> Value:
    """``finish(rows, loss)`` for each output of a regression, or else for the rows as they are."""
    columns = [Tracer(source(column_input(name))) for name in loss.definition.columns]
    if loss.option("multioutput"):
        loss = loss.with_params(multioutput=loss.definition.options["multioutput"])
        return summary(Paired, by_output, (y, p, *columns), finish, loss)
    return summary(Paired, _as_one, (y, p, *columns), finish, loss)


def by_output(rows: Paired, finish: Callable[..., Outcome], *options: Any) -> Outcome:
    return stacked(rows, [finish(output, *options) for output in rows.outputs])


def _as_one(rows: Paired, finish: Finish, loss: Objective) -> Outcome:
    return finish(rows.outputs[0] if rows.whole.arrays[1].ndim == 1 else rows, loss)


def with_its_cost(y: Value, p: Value, loss: Objective, result: Value) -> Value:
    """The result, in a pass that also adds up the loss, and so reports rows where that is NaN or
    infinite, as the loss itself would.
    """
    losses = Tracer(loss.trace_formula(y.node, p.node))
    cost = mean(column_mean(losses) if loss.reader.multilabel else losses)
    return undefined_if(cost != cost, "its loss is NaN", result)
