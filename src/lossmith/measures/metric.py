"""`Metric`: an evaluation function, with its parameters bound."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from lossmith.errors import (
    InputError,
    NotAnObjectiveError,
    OmittedRowsWarning,
    UndefinedMetricWarning,
    count_of,
)
from lossmith.formula.arranging import batch_for
from lossmith.formula.bound import BoundFormula
from lossmith.formula.definition import DIRECTIONS
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array
from lossmith.inputs.roles import Argument, arguments, read
from lossmith.scoring.folding import fold
from lossmith.scoring.scheme import Request
from lossmith.scoring.shortcuts import Shortcut
from lossmith.scoring.state import State, infinite_loss, suspect_rows

NanPolicy = Literal["raise", "omit"]
Reduction = Literal["mean", "sum", "none"]

Scored = tuple[Any, int, list[Warning | None]]  # a value, the rows omitted, and warnings

_SCIKIT_LEARNS = frozenset(
    {"normalize", "force_finite", "replace_undefined_by", "y_score", "y_proba", "pred_decision"}
)


class Metric(BoundFormula):
    """An evaluation function: call it with the truth and the predictions for a score.

    Metrics are immutable values. `with_params` gives another, with some parameters set.
    """

    _settles_columns = ""  # a parameter that says which columns it takes

    def __call__(
        self,
        y_true: Any,
        y_pred: Any = None,
        *,
        sample_weight: Any = None,
        per: Any = None,
        nan_policy: NanPolicy = "raise",
        reduction: Reduction = "mean",
        **params: Any,
    ) -> Any:
        """The score as a float, or an array for ``reduction="none"`` or ``"raw_values"``.

        Further keywords are the formula's parameters and columns, and the reading options.
        """
        if params and not _SCIKIT_LEARNS.isdisjoint(params):
            y_pred, reduction = self._translate(params, y_pred, reduction)
        metric, columns = self._with(params) if params else (self, None)
        is_plain = per is None and nan_policy == "raise" and reduction == "mean"
        if is_plain and metric._takes_two:
            score = metric._shortcut(y_true, y_pred, sample_weight, columns)
            if score is not None:
                return score
        batch = metric.batch(y_true, y_pred, sample_weight, per=per, columns=columns)
        if is_plain and (arrays := _if_new(batch, y_true, y_pred, sample_weight)):
            score = metric._shortcut(*arrays)
            if score is not None:
                return score
        value, omitted, others = metric._score(batch, nan_policy, reduction)
        if omitted:
            warnings.warn(omitted_note(omitted), OmittedRowsWarning, stacklevel=2)
        for warning in filter(None, others):
            warnings.warn(warning, stacklevel=2)
        return value

    def _translate(self, keywords: dict[str, Any], y_pred: Any, reduction: Any) -> tuple[Any, Any]:
        """Take scikit-learn's spellings out of the keywords, unless the formula has those names."""
        own = {*self.definition.options, *self.definition.columns}
        for name in (_SCIKIT_LEARNS - own).intersection(keywords):
            if name == "normalize":
                reduction = reduction if keywords.pop(name) else "sum"
            elif name == "force_finite":
                if keywords.pop(name):
                    raise InputError(
                        "force_finite must be False: a value that does not exist is NaN."
                    )
            elif name == "replace_undefined_by":
                keywords["zero_division"] = keywords.pop(name)
            elif y_pred is None:
                y_pred = keywords.pop(name)
        return y_pred, reduction

    def _with(self, keywords: dict[str, Any]) -> tuple[Self, Mapping[str, Any] | None]:
        """The metric with the parameters among a call's keywords, and the columns among them."""
        columns, first, metric = keywords.pop("columns", None), self._settles_columns, self
        if first in keywords:
            metric = self.with_params(**{first: keywords.pop(first)})
        if named := {k: keywords.pop(k) for k in metric.definition.columns if k in keywords}:
            columns = {**(columns or {}), **named}
        return metric.with_params(**keywords), columns

    @np.errstate(all="ignore")
    def _score(self, batch: Batch, nan_policy: str, reduction: str) -> Scored:
        if reduction != "mean":
            return self._reduce(batch, nan_policy, reduction)
        return self._fold(self._request, batch, nan_policy)

    def _fold(self, request: Request, batch: Batch, nan_policy: str) -> Scored:
        state = fold(request, batch, nan_policy)
        state.check_has_rows()
        values, undefined, *_ = score = state.scores()[0]
        reason, problem = undefined[0][1] if undefined else "", ""
        if batch.per:
            check_units(state)
            values, left_out = _mean_of_units(score, state.totals.counted > 0)
            problem = units_left_out(str(self), left_out, reason) if left_out else ""
        elif reason and np.isnan(values).any():
            problem = f"{self} is undefined: {reason}."
        warning: Warning | None = UndefinedMetricWarning(problem) if problem else None
        if state.infinite:
            warning = infinite_loss(str(self), state.infinite[0])
        value = np.ravel(values) if self.has_several_values else values.item()
        return value, state.omitted, [warning, *suspect_rows(state.noted)]

    def _reduce(self, batch: Batch, nan_policy: str, reduction: str) -> Scored:
        raise InputError(
            f"{self.name} is not the mean of a loss for each row, so it has no reduction."
        )

    def batch(self, y_true: Any, y_pred: Any, weight: Any, name: str = "", **roles: Any) -> Batch:
        """The arguments of a direct call."""
        if y_true is None and not self.task.has_truth:
            y_true, y_pred = y_pred, None
        if (y_pred is None) != (self.definition.arity == 1):
            one = (
                "one distribution" if self.task.has_truth else "a score for each row, and no truth"
            )
            wanted = one if y_pred is not None else "the truth and the predictions"
            raise InputError(f"{self.name} takes {wanted}.")
        truth = Argument(self.task.arguments[0], y_true)
        prediction = truth if y_pred is None else Argument(name or self.task.arguments[1], y_pred)
        given = arguments(truth, [prediction], sample_weight=weight, **roles).map(read)
        given.is_steady = True
        batch = batch_for([self], given)
        if not len(batch):
            what = "has only ignore_index" if len(given.truth.values) else "is empty"
            raise InputError(f"{truth.name} {what}: there are no rows to score.")
        return batch

    # What is declared about it

    @property
    def direction(self) -> str:
        return DIRECTIONS[self.definition.best]

    @property
    def summary(self) -> str:
        return " ".join(inspect.cleandoc(self.__doc__ or "").partition("\n\n")[0].split())

    @property
    def equation(self) -> str:
        return self.definition.equation

    @property
    def advice(self) -> str:
        """When to choose it."""
        return self.definition.advice

    @property
    def aliases(self) -> tuple[str, ...]:
        return self.definition.aliases

    @property
    def train_with(self) -> str:
        """What to minimise instead, if this is not an objective."""
        return self.definition.train_with

    @cached_property
    def has_several_values(self) -> bool:
        return self.is_by_class or self.option("multioutput") == "raw_values"

    # What only an objective can do

    def as_objective(self) -> Any:
        """This metric, if a model can be trained on it."""
        raise NotAnObjectiveError(
            f"{self.name} evaluates but cannot be trained on: {self.train_with}."
        )

    def _needs_objective(self, *args: Any, **kwargs: Any) -> Any:
        return self.as_objective()

    gradient_hessian = best_constant = _needs_objective
    __add__ = __radd__ = __mul__ = __rmul__ = _needs_objective
    __array_ufunc__ = None  # so that a NumPy number times a metric comes here

    @cached_property
    def _request(self) -> Request:
        return Request((self,))

    @cached_property
    def _shortcut(self) -> Callable[..., float | None]:
        return (lambda *_: None) if self.has_several_values else Shortcut(self).__call__

    @cached_property
    def _takes_two(self) -> bool:
        return self.definition.arity > 1


def _mean_of_units(score: Any, counts: Array) -> tuple[Array, int]:
    """Over those that have a value, and the number that lack one."""
    values = np.atleast_2d(score.values)[:, counts]
    is_defined = ~np.isnan(values)
    stakes = is_defined if score.stakes is None else is_defined * score.stakes[counts]
    means = np.where(is_defined, values * stakes, 0).sum(axis=1) / stakes.sum(axis=1)
    return means, int(np.count_nonzero(~is_defined.all(axis=0)))


def _if_new(batch: Batch, y: Any, p: Any, w: Any) -> tuple[Any, ...]:
    """A batch's arrays, if they are plain numbers that a shortcut has not yet been offered."""
    a, b, weight = batch.truth, batch.predictions[0], batch.weight and batch.weight.values
    is_named = a.labels is not None or b.labels is not None or a.headers or b.headers
    if is_named or (a.values is y and b.values is p and weight is w and not batch.columns):
        return ()
    return a.values, b.values, weight, {k: x.values for k, x in batch.columns.items()}


def check_units(state: State) -> None:
    """Of a table with a row for each series, the RMSE of each cell would pass for the series'."""
    for metric, truth in ((x.metric, x.truth) for x in state.scheme.targets):
        by_output = truth.width and metric.option("multioutput") == "uniform_average"
        if by_output and state.totals.counted.max() == 1 and not metric.pools_cells:
            raise InputError(
                f"Each unit is one row, and {metric.name} takes each column as an output, so it "
                f"would be of one cell at a time. {metric.reader.to_pool_cells}"
            )


def omitted_note(rows: int) -> str:
    return f"Omitted {count_of(rows)} with a missing value."


def units_left_out(metric: str, count: int, reason: str) -> str:
    return (
        f"Left out {count_of(count, 'unit')} where {metric} is undefined: {reason or 'it is NaN'}."
    )
