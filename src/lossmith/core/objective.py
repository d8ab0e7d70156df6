"""`Objective`: a metric that is made from a loss for each row, and so can be minimised."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lossmith.core.batch import Batch
from lossmith.core.formulas import mean
from lossmith.core.metric import Metric
from lossmith.core.readers import Shape
from lossmith.core.rowwise import map_rows
from lossmith.core.scheme import Request, Target
from lossmith.core.state import infinite_loss
from lossmith.engine.graph import Node, apply
from lossmith.engine.tracing import Tracer, number
from lossmith.errors import InputError


class RowMean(Metric):
    """A metric whose formula gives a value for each row."""

    def trace_score(self, y: Node, p: Node, shape: Shape, *, summed: bool = False) -> Node:
        of_mean = self.definition.of_mean
        if of_mean is None:
            return apply("total" if summed else "mean", self.trace_rows(y, p))
        score = of_mean(mean(Tracer(self._trace(y, p))), Tracer(y), Tracer(p))
        return self._across_outputs(number(score), y)

    def trace_rows(self, y: Node, p: Node) -> Node:
        return self._across_outputs(self._trace(y, p), y)

    def _reduce(
        self, batch: Batch, nan_policy: str, reduction: str
    ) -> tuple[Any, int, Warning | None]:
        if reduction not in ("sum", "none"):
            raise InputError(f'reduction must be "mean", "sum" or "none", not {reduction!r}.')
        if self.definition.of_mean:
            return super()._reduce(batch, nan_policy, reduction)
        if reduction == "sum":
            return self._fold(Request((self,), summed=True), batch, nan_policy)
        (losses,), omitted, infinite = map_rows(self._request, _row_losses, batch, nan_policy)
        return losses, omitted, infinite_loss(str(self), infinite) if infinite else None


class Objective(RowMean):
    """A loss that a model can minimise. As a metric, its score is the mean over the rows."""


def _row_losses(target: Target) -> Sequence[Node]:
    assert isinstance(target.metric, RowMean)
    return [target.metric.trace_rows(target.truth, target.prediction)]
