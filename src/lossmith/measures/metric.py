"""`Metric`: an evaluation function, with its parameters bound."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self

import numpy as np

from lossmith.engine.graph import (
    ZERO,
    Node,
    per_column,
    row_max,
    row_sum,
    source,
    substitute,
    times,
    unroll,
)
from lossmith.engine.tracing import Tracer, check_size, number
from lossmith.errors import (
    FormulaError,
    InputError,
    NotAnObjectiveError,
    OmittedRowsWarning,
    UndefinedMetricWarning,
    count_of,
)
from lossmith.formula.definition import DIRECTIONS, REQUIRED, Definition, Task
from lossmith.formula.links import Link
from lossmith.formula.readers import Reader, Shape
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import as_column, as_distributions
from lossmith.inputs.domains import Domain, Interval
from lossmith.scoring.plan import Plan, fold, plain_plan
from lossmith.scoring.scheme import Request
from lossmith.scoring.state import infinite_loss

if TYPE_CHECKING:
    from lossmith.measures.objective import Objective

NanPolicy = Literal["raise", "omit"]
Reduction = Literal["mean", "sum", "none"]

Scored = tuple[Any, int, Warning | None]  # a value, the rows omitted, and anything to warn of

_MOST_VARIANTS = 256
_UNNAMED = Shape()


class Metric:
    """An evaluation function: call it with the truth and the predictions for a score.

    Metrics are immutable values. `with_params` gives another, with some parameters set.
    """

    definition: Definition
    name: str
    task: Task
    reader: Reader
    _bound: dict[str, Any]

    def __init__(self, definition: Definition, params: Mapping[str, Any] | None = None) -> None:
        bound = definition.bind(params or {})
        vars(self).update(
            definition=definition,
            name=definition.name,
            task=definition.task,
            reader=_reader(definition.task, bound),
            _bound=bound,
            __name__=definition.name,
            __doc__=definition.formula.__doc__,
            __module__=getattr(definition.formula, "__module__", None),
        )

    def __call__(
        self,
        y_true: Any,
        y_pred: Any = None,
        *,
        sample_weight: Any = None,
        nan_policy: NanPolicy = "raise",
        reduction: Reduction = "mean",
        **params: Any,
    ) -> Any:
        """The score as a float, or an array for ``reduction="none"`` or ``"raw_values"``."""
        metric = self.with_params(**params) if params else self
        # The commonest call, which for a hundred rows would otherwise be mostly bookkeeping.
        if nan_policy == "raise" and reduction == "mean" and _are_flat(y_true, y_pred):
            is_weighted = sample_weight is not None
            plan = metric._plain_plans[is_weighted]
            if plan and (not is_weighted or _are_flat(y_true, sample_weight)):
                score = plan.plain_score(y_true, y_pred, sample_weight)
                if score is not None:
                    return score
        value, omitted, warning = metric._score(
            metric.batch(y_true, y_pred, sample_weight), nan_policy, reduction
        )
        if omitted:
            warnings.warn(omitted_note(omitted), OmittedRowsWarning, stacklevel=2)
        if warning:
            warnings.warn(warning, stacklevel=2)
        return value

    @np.errstate(all="ignore")
    def _score(self, batch: Batch, nan_policy: str, reduction: str) -> Scored:
        if reduction != "mean":
            return self._reduce(batch, nan_policy, reduction)
        return self._fold(self._request, batch, nan_policy)

    def _fold(self, request: Request, batch: Batch, nan_policy: str) -> Scored:
        state = fold(request, batch, nan_policy)
        state.check_has_rows()
        values, undefined, _ = state.scores()[0]
        warning: Warning | None = None
        if state.infinite:
            warning = infinite_loss(str(self), state.infinite[0])
        elif undefined and np.isnan(values).any():
            warning = UndefinedMetricWarning(f"{self} is undefined: {undefined[0][1]}.")
        return (
            np.ravel(values) if self.has_several_values else values.item(),
            state.omitted,
            warning,
        )

    def _reduce(self, batch: Batch, nan_policy: str, reduction: str) -> Scored:
        raise InputError(
            f"{self.name} is not the mean of a loss for each row, so it has no reduction."
        )

    def batch(self, y_true: Any, y_pred: Any, sample_weight: Any, name: str = "y_pred") -> Batch:
        """The arguments of a direct call."""
        if (y_pred is None) != (self.definition.arity == 1):
            wanted = "one distribution" if y_pred is not None else "the truth and the predictions"
            raise InputError(f"{self.name} takes {wanted}.")
        if self.task == "distribution":
            truth = as_distributions(y_true, "p")
            prediction = truth if y_pred is None else as_distributions(y_pred, "q")
        else:
            truth, prediction = as_column(y_true, "y_true"), as_column(y_pred, name)
        weight = None if sample_weight is None else as_column(sample_weight, "sample_weight")
        batch = Batch(truth, (prediction,), weight)
        if 0 in truth.values.shape:
            raise InputError(f"{truth.name} is empty: there are no rows to score.")
        return batch

    def with_params(self, **params: Any) -> Self:
        """The same metric with these parameters, or reading options such as ``pos_label``."""
        try:
            key = tuple([(name, type(value), value) for name, value in params.items()])
            variant = self._variants.get(key)
        except TypeError:  # a list or an array
            return type(self)(self.definition, {**self._bound, **params})
        if variant is None:
            if len(self._variants) >= _MOST_VARIANTS:
                self._variants.clear()
            variant = self._variants[key] = type(self)(self.definition, {**self._bound, **params})
        return variant

    # What is declared about it

    @cached_property
    def params(self) -> Mapping[str, Any]:
        """The formula's parameters. One that has no default and is not set is None."""
        defaults = self.definition.defaults
        values = {k: self._bound.get(k, None if v is REQUIRED else v) for k, v in defaults.items()}
        return MappingProxyType(values)

    def option(self, name: str) -> Any:
        """A parameter or a reading option; None if this metric has no such thing."""
        return self._bound.get(name, self.definition.options.get(name))

    @property
    def reading_options(self) -> dict[str, Any]:
        """Those that are set, such as ``raw`` and ``pos_label``."""
        return {name: value for name, value in self._bound.items() if name not in self.params}

    @property
    def greater_is_better(self) -> bool:
        return self.definition.best == "higher"

    @property
    def direction(self) -> str:
        return DIRECTIONS[self.definition.best]

    @property
    def range(self) -> Interval:
        declared = self.definition.range
        return declared if isinstance(declared, Interval) else declared(**self.params)

    @cached_property
    def domain(self) -> Domain:
        domain = self.definition.domain
        return domain if isinstance(domain, Domain) else domain(**self.params)

    @cached_property
    def link(self) -> Link:
        """What turns a raw score into the prediction that the formula takes."""
        link = self.definition.link
        return link if isinstance(link, Link) else link(**self.params)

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
        is_per_class = self.task != "any" and self.params.get("average", "") is None
        return is_per_class or self.option("multioutput") == "raw_values"

    # Its graphs

    def trace_score(self, y: Node, p: Node, shape: Shape, *, summed: bool = False) -> Node:
        """The score's graph, whose leaves are statistics of the rows."""
        return self._across_outputs(self.trace_formula(y, p, shape), y)

    def trace_formula(self, y: Node, p: Node, shape: Shape = _UNNAMED) -> Node:
        """The formula's graph, given the truth and the predictions or raw scores."""
        definition = self.definition
        for name, default in definition.defaults.items():
            if default is REQUIRED and name not in self._bound:
                raise InputError(
                    f"{self.name} needs the parameter {name}, as in {self.name}({name}=3)."
                )
        if self.option("raw") and self.task != "decision":  # whose reader has seen to that
            p = self.link.trace_inverse(p)
        if self.task == "distribution":
            if not y.width:
                raise InputError(f"{self.name} needs a column for each outcome.")
            graph = self._call(y * (1 / row_sum(y)), p * (1 / row_sum(p)))
        elif self.task == "regression":
            inputs = {source("y"): y, source("p"): p}  # traced narrow, so that outputs cannot mix
            (graph,) = substitute([self._call(source("y"), source("p"))], inputs)
        elif definition.columns == "never" and self.task != "any":
            if y.width:
                raise InputError(f"{self.name} is for two classes. Give the positive one's column.")
            graph = self._call(2 * y - 1 if self.task == "margin" else y, p)
        elif y.width or definition.columns != "always":
            graph = self._call(y, p, shape)
        else:
            other = ZERO if self.task == "margin" else 1 - p
            pairs = {source("y", 2): (1 - y, y), source("p", 2): (other, p)}
            graph = unroll(self._call(source("y", 2), source("p", 2)), pairs)
        return graph

    def _call(self, y: Node, p: Node, shape: Shape = _UNNAMED) -> Node:
        arrays = [Tracer(y), Tracer(p)][: self.definition.arity]
        context = {"_classes": shape.classes, "_pos_label": self.reader.pos_label}
        wanted = {name: context[name] for name in self.definition.context}
        try:
            graph = number(self.definition.formula(*arrays, **self.params, **wanted))
        except OverflowError as error:
            raise InputError(f"A constant in {self} is too large for float64.") from error
        check_size(graph)
        if graph.width and self.definition.columns == "always":
            raise FormulaError(f"{self.name} must give one number a row: use np.sum(..., axis=-1).")
        return graph

    def _across_outputs(self, x: Node, y: Node) -> Node:
        """Combine a value for each output of a regression into one, as `multioutput` says."""
        how = self.option("multioutput")
        if isinstance(how, tuple) and len(how) != (y.width or 1):
            raise InputError(
                f"multioutput has {len(how)} weights for {count_of(y.width or 1, 'output')}."
            )
        if not y.width or how in (None, "raw_values"):
            return x
        if how == "worst":
            return row_max(x)
        if how == "uniform_average":
            return row_sum(x, y.width) / y.width
        if isinstance(how, tuple):
            weights = per_column(how)
        else:
            assert self.definition.output_weight
            weights = number(self.definition.output_weight(Tracer(y)))
        return row_sum(times(weights, x)) / row_sum(weights)

    # What only an objective can do

    def as_objective(self) -> Objective:
        """This metric, if a model can be trained on it."""
        raise NotAnObjectiveError(
            f"{self.name} evaluates but cannot be trained on: {self.train_with}."
        )

    def _needs_objective(self, *args: Any, **kwargs: Any) -> Any:
        return self.as_objective()

    gradient_hessian = best_constant = _needs_objective
    __add__ = __radd__ = __mul__ = __rmul__ = _needs_objective
    __array_ufunc__ = None  # so that a NumPy number times a metric comes here

    # As a value

    @cached_property
    def _variants(self) -> dict[Any, Self]:
        return {}

    @cached_property
    def _request(self) -> Request:
        return Request((self,))

    @cached_property
    def _plain_plans(self) -> list[Plan | None]:
        """Without weights and with them."""
        return [
            None if self.has_several_values else plain_plan(self._request, w) for w in (False, True)
        ]

    @cached_property
    def _hash(self) -> int:
        return hash((self.definition.token, *self._bound))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Metric):
            return NotImplemented
        return self.definition.token == other.definition.token and self._bound == other._bound

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("A metric cannot be changed. Make another with with_params().")

    __delattr__ = __setattr__

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.definition, self._bound)

    def __str__(self) -> str:
        """Its name in reports: the function's, with any parameters that are not the default."""
        shown = {k: v for k, v in self._bound.items() if k in self.params or k == "multioutput"}
        return _spell(self.name, shown)

    def __repr__(self) -> str:
        return _spell(self.name, self._bound)


def _are_flat(y: Any, p: Any) -> bool:
    if not type(y) is type(p) is np.ndarray:
        return False
    are_numbers = y.dtype.kind in "fiu" and p.dtype.kind in "fiu"
    return bool(are_numbers and y.ndim == 1 and y.shape == p.shape and len(y))


def _reader(task: Task, bound: Mapping[str, Any]) -> Reader:
    if task in ("regression", "distribution", "any"):
        return Reader("any" if task == "any" else "numbers")
    classes = bound.get("pos_label"), bound.get("labels")
    if task == "decision":
        return Reader("decisions", *classes, bound.get("threshold", 0.5), "raw" in bound)
    return Reader("classes", *classes)


def omitted_note(rows: int) -> str:
    return f"Omitted {count_of(rows)} with a missing value."


def _spell(name: str, params: Mapping[str, Any]) -> str:
    shown = (f"{k}={repr(v).removesuffix('.0')}" for k, v in params.items())
    return f"{name}({', '.join(shown)})" if params else name
