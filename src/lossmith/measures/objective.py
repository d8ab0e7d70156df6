"""`Objective`: a metric that is made from a loss for each row, and so can be minimised."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lossmith.engine.graph import Node, apply, equal, where
from lossmith.engine.tracing import Tracer, number
from lossmith.errors import InputError
from lossmith.formula.definition import BUILT_IN
from lossmith.formula.raw import RawLoss
from lossmith.formula.statistics import mean
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array
from lossmith.inputs.labels import Labels
from lossmith.measures.best_constant import best_raw_constant
from lossmith.measures.metric import Metric, Scored
from lossmith.measures.weighted_sum import weighted_sum
from lossmith.scoring.rowwise import map_rows
from lossmith.scoring.scheme import Request, Target
from lossmith.scoring.state import infinite_loss


class RowMean(Metric):
    """A metric whose formula gives a value for each row."""

    def trace_score(self, y: Node, p: Node, classes: Labels | None, summed: bool = False) -> Node:
        of_mean = self.definition.of_mean
        if of_mean is None:
            return apply("total" if summed else "mean", self.trace_rows(y, p))
        cost = mean(Tracer(self.trace_formula(y, p)))
        return self._across_outputs(number(of_mean(cost, Tracer(y), Tracer(p))), y)

    def trace_rows(self, y: Node, p: Node) -> Node:
        return self._across_outputs(self.trace_formula(y, p), y)

    def _reduce(self, batch: Batch, nan_policy: str, reduction: str) -> Scored:
        if reduction not in ("sum", "none"):
            raise InputError(f'reduction must be "mean", "sum" or "none", not {reduction!r}.')
        if self.definition.of_mean:
            return super()._reduce(batch, nan_policy, reduction)
        if reduction == "sum":
            return self._fold(Request((self,), summed=True), batch, nan_policy)
        (losses,), omitted, infinite = map_rows(self._request, _row_losses, batch, nan_policy)
        return losses, omitted, infinite_loss(str(self), infinite) if infinite else None


class Objective(RowMean):
    """A loss that a model can minimise. As a metric, its score is the mean over the rows.

    Objectives that have the same link add up: ``0.8 * ls.mae + 0.2 * ls.mse``.
    """

    @np.errstate(all="ignore")
    def gradient_hessian(
        self,
        y_true: Any,
        raw: Any,
        *,
        sample_weight: Any = None,
        out: Sequence[Array] | None = None,
        **params: Any,
    ) -> tuple[Array, Array]:
        """The first and second derivative of each row's loss in its raw score, times its weight.

        With a column for each class or output, each is in that column's score alone. At a kink,
        the gradient is midway between the slopes on either side, and the Hessian is that on the
        right; `np.where` follows the branch that it picks. `out` is a pair of float arrays to
        write to.

        >>> import lossmith as ls
        >>> ls.log_loss.gradient_hessian([1, 0], [0, 0])
        (array([-0.5,  0.5]), array([0.25, 0.25]))
        """
        objective = self.with_params(**params, raw=True)
        batch = objective.batch(y_true, raw, sample_weight, "raw")
        is_column = not batch.predictions[0].width and len(np.shape(raw)) == 2
        flat = (
            None
            if out is None
            else [x[:, 0] if is_column and np.shape(x)[1:] == (1,) else x for x in out]
        )
        results = map_rows(objective._request, _derivatives, batch, out=flat).arrays
        results = [x[:, None] if is_column else x for x in results]
        gradient, hessian = results if out is None else out
        return gradient, hessian

    @np.errstate(all="ignore")
    def best_constant(
        self, y_true: Any, *, sample_weight: Any = None, raw: bool = False, **params: Any
    ) -> Any:
        """The one prediction for all rows that has the least loss, or with `raw`, its raw score.

        It is an array for several outputs or classes. Classes are in sorted order, unless `labels`
        gives another.

        >>> import lossmith as ls
        >>> ls.mse.best_constant([1, 2, 9]), ls.mae.best_constant([1, 2, 9])
        (4.0, 2.0)
        """
        objective = self.with_params(**params, raw=True)
        score = best_raw_constant(objective, y_true, sample_weight)
        if raw:
            return score
        if np.ndim(score):
            return objective.link.inverse([score])[0]
        return objective.link.inverse(score).item()

    def __add__(self, other: Metric) -> Objective:
        if isinstance(other, int) and not other:  # the start of `sum`
            return self
        if not isinstance(other, Metric):
            return NotImplemented
        return Objective(*weighted_sum([(1.0, self), (1.0, other.as_objective())]))

    def __mul__(self, factor: float) -> Objective:
        return Objective(*weighted_sum([(factor, self)]))

    def __truediv__(self, divisor: float) -> Objective:
        return self * (1 / divisor)

    __radd__, __rmul__ = __add__, __mul__

    def as_objective(self) -> Objective:
        return self


def _row_losses(target: Target) -> Sequence[Node]:
    assert isinstance(target.metric, RowMean)
    return [target.metric.trace_rows(target.truth, target.prediction)]


def _derivatives(target: Target) -> Sequence[Node]:
    raw = RawLoss.of(target.metric, target.truth, target.prediction)
    loss, (gradient, hessian) = raw.graph, raw.derivatives
    if target.metric.definition.token not in BUILT_IN:
        # Its domain may let in rows where it is NaN, and log(x) has a slope even for x < 0.
        gradient = where(equal(loss, loss), gradient, loss)
    return [_as_wide_as(slope, target.prediction) for slope in (gradient, hessian)]


def _as_wide_as(x: Node, other: Node) -> Node:
    """`x`, with the columns of `other` even if it is the same in all of them."""
    return x + apply("times", 0, other)
