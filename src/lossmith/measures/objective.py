"""`Objective`: a metric that is made from a loss for each row, and so can be minimised."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lossmith.engine.algebra import simplify
from lossmith.engine.graph import Node, apply, equal, per_column, row_sum, times, where
from lossmith.engine.tracing import Tracer, number
from lossmith.errors import InputError
from lossmith.formula.raw import RawLoss
from lossmith.formula.spreads import quantiles_of
from lossmith.formula.statistics import mean
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array
from lossmith.inputs.labels import Labels
from lossmith.measures.best_constant import best_raw_constant
from lossmith.measures.metric import Metric, Scored
from lossmith.measures.weighted_sum import weighted_sum
from lossmith.scoring.rowwise import map_rows
from lossmith.scoring.scheme import Request, Target
from lossmith.scoring.shortcuts import Shortcut
from lossmith.scoring.state import infinite_loss, suspect_rows


class RowMean(Metric):
    """A metric whose formula gives a value for each row."""

    def trace_score(self, y: Node, p: Node, classes: Labels | None, summed: bool = False) -> Node:
        of_mean, losses = self.definition.of_mean, self.trace_formula(y, p)
        if summed:
            cells = self.trace_cells(y, p)
            return apply("total", cells if self.has_several_values else _row_total(cells))
        if of_mean is None:
            return apply("mean", self._of_row(losses, y))
        if self.reader.multilabel:
            losses = self._of_row(losses, y)
        return self._across_outputs(number(of_mean(mean(Tracer(losses)), Tracer(y), Tracer(p))), y)

    def trace_cells(self, y: Node, p: Node) -> Node:
        """The loss of each cell of the truth, or of each row where the classes make one loss."""
        losses, weights = self.trace_formula(y, p), self.option("multioutput")
        if self.reader.multilabel and self.definition.across_tags:
            return self._of_row(losses, y)
        if isinstance(weights, tuple) and y.width:
            self._across_outputs(losses, y)  # which refuses the wrong number of them
            losses = times(per_column(w * len(weights) / sum(weights) for w in weights), losses)
        return _as_wide_as(losses, y) if weights or self.reader.multilabel else losses

    def _of_row(self, losses: Node, y: Node) -> Node:
        if not (self.reader.multilabel and y.width):
            return self._across_outputs(losses, y)
        across = self.definition.across_tags
        return number(across(Tracer(losses))) if across else row_sum(losses, y.width) / y.width

    @cached_property
    def pools_cells(self) -> bool:
        return (self.reader.multilabel and not self.definition.across_tags) or super().pools_cells

    def _reduce(self, batch: Batch, nan_policy: str, reduction: str) -> Scored:
        if reduction not in ("sum", "none"):
            raise InputError(f'reduction must be "mean", "sum" or "none", not {reduction!r}.')
        if self.definition.of_mean:
            return super()._reduce(batch, nan_policy, reduction)
        if batch.per:
            raise InputError("per= gives the mean of the units, so it takes no reduction.")
        if reduction == "sum":
            return self._fold(Request((self,), summed=True), batch, nan_policy)
        (losses,), omitted, infinite, noted = map_rows(
            self._request, _row_losses, batch, nan_policy
        )
        warning = infinite_loss(str(self), infinite) if infinite else None
        return self._as_given(losses, batch), omitted, [warning, *suspect_rows(noted)]

    def _as_given(self, values: Array, batch: Batch) -> Array:
        """Values for a batch's rows, in the shape that those came in."""
        if not batch.shape:
            return values
        shaped = values.reshape(-1, *batch.shape[1:], *values.shape[1:])
        return np.moveaxis(shaped, -1, batch.across) if values.ndim == 2 else shaped


class Objective(RowMean):
    """A loss that a model can minimise. As a metric, its score is the mean over the rows.

    Objectives that have the same link add up: ``0.8 * ls.mae + 0.2 * ls.mse``.
    """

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
        objective, columns = self._with(params | {"raw": True}) if params else (self._raw, None)
        if type(raw) is np.ndarray and (
            out is None or _are_free(out, raw, y_true, sample_weight, columns)
        ):
            # One block: when two are freed, malloc gives their pages back and must fault them in.
            both: Any = np.empty((2,) + raw.shape) if out is None else out  # noqa: RUF005
            gradient, hessian = both[0], both[1]
            if objective._to_slopes(y_true, raw, sample_weight, columns, gradient, hessian) == 0:
                return gradient, hessian
        return objective._slopes(y_true, raw, sample_weight, columns, out)

    @cached_property
    def _raw(self) -> Objective:
        return self.with_params(raw=True)

    @cached_property
    def _to_slopes(self) -> Callable[..., float | None]:
        return Shortcut(self, _derivatives).__call__

    @np.errstate(all="ignore")
    def _slopes(
        self, y_true: Any, raw: Any, weight: Any, columns: Any, out: Sequence[Array] | None
    ) -> tuple[Array, Array]:
        batch = self.batch(y_true, raw, weight, "raw", columns=columns)
        shape = np.shape(raw) if hasattr(raw, "shape") else np.shape(np.asarray(raw, object))
        if out is not None:
            _check_buffers(out, shape)
        is_direct = shape == batch.predictions[0].shape and not batch.shape
        results = map_rows(
            self._request,
            _derivatives,
            batch,
            out=tuple(out) if out is not None and is_direct else None,
        )
        slopes = [self._as_given(x, batch) for x in results.arrays]
        slopes = [x.reshape(shape) if x.size == math.prod(shape) else x for x in slopes]
        for buffer, x in zip(() if out is None or is_direct else out, slopes, strict=False):
            buffer[...] = x
        gradient, hessian = slopes if out is None else out
        return gradient, hessian

    @np.errstate(all="ignore")
    def best_constant(
        self, y_true: Any, *, sample_weight: Any = None, raw: bool = False, **params: Any
    ) -> Any:
        """The one prediction for all rows that has the least loss, or with `raw`, its raw score.

        It is an array for several outputs or classes. Classes are in sorted order, unless `labels`
        gives another. As in a score, `raw` also says that a truth of distributions is in logits.

        >>> import lossmith as ls
        >>> ls.mse.best_constant([1, 2, 9]), ls.mae.best_constant([1, 2, 9])
        (4.0, 2.0)
        """
        is_natural = self.task.has_outcomes and not raw  # raw scores would make its truth logits
        objective, columns = self._with(params if is_natural else params | {"raw": True})
        score = best_raw_constant(objective, y_true, sample_weight, columns)
        if raw:
            return score
        if np.ndim(score):
            return objective.link.inverse(score if objective.reader.multilabel else [score]).ravel()
        return objective.link.inverse(score).item()

    def quantiles(self, y_pred: Any, levels: Any) -> Array:
        """The quantiles of predicted distributions, with a column for each level.

        >>> import lossmith as ls
        >>> ls.normal_nll.quantiles([[10, 2]], [0.025, 0.5, 0.975]).round(2)
        array([[ 6.08, 10.  , 13.92]])
        """
        if self.definition.quantile is None:
            raise InputError(f"{self.name} declares no distribution, so it has no quantiles.")
        return quantiles_of(self, y_pred, levels)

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
    return [target.metric.trace_cells(target.truth, target.prediction)]


def _derivatives(target: Target) -> Sequence[Node]:
    raw = RawLoss.of(target.metric, target.truth, target.prediction)
    loss, (gradient, hessian) = raw.graph, raw.derivatives
    if not target.metric.definition.is_built_in:
        # Its domain may let in rows where it is NaN, and log(x) has a slope even for x < 0.
        gradient = where(equal(loss, loss), gradient, loss)
    return [_as_wide_as(slope, target.prediction) for slope in (gradient, hessian)]


def _row_total(cells: Node) -> Node:
    return row_sum(cells) if cells.width else cells


def _are_free(out: Sequence[Array], raw: Array, y: Any, w: Any, columns: Any) -> bool:
    """Whether buffers can be written to while the inputs are read."""
    if len(out) != 2 or np.may_share_memory(out[0], out[1]):
        return False
    inputs = (x for x in (raw, y, w, *(columns or {}).values()) if type(x) is np.ndarray)
    return not any(np.may_share_memory(x, buffer) for x in inputs for buffer in out)


def _check_buffers(out: Sequence[Array], shape: tuple[int, ...]) -> None:
    if len(out) != 2 or np.shares_memory(out[0], out[1]):
        raise InputError("out must be 2 separate arrays.")
    for buffer in out:
        usable = isinstance(buffer, np.ndarray) and buffer.flags.writeable
        if not usable or buffer.dtype.kind != "f" or buffer.shape != shape:
            raise InputError(f"out must hold writable NumPy arrays of floats, of shape {shape}.")


def _as_wide_as(x: Node, other: Node) -> Node:
    """`x`, with the columns of `other` even if it is the same in all of them."""
    is_narrow = other.width and not simplify([x])[0].width
    return x + per_column([0] * other.width) if is_narrow else x
