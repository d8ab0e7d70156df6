"""The decorators that turn a user's function into an objective or a metric."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args, overload

import numpy as np

from lossmith.engine.graph import source
from lossmith.errors import FormulaError, InputError
from lossmith.formula.definition import REQUIRED, Definition, Formula, Needs
from lossmith.formula.freezing import frozen
from lossmith.formula.links import Link
from lossmith.formula.statistics import Value, summary
from lossmith.formula.tasks import ANY, CLASSIFICATION, MARGIN, REGRESSION
from lossmith.inputs.domains import REAL, UNIT, Domain, Interval
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective
from lossmith.summaries.outcomes import Outcome
from lossmith.summaries.rows import Rows, Sample
from lossmith.summaries.sorting import rows_by_cell

Bounds = str | tuple[float, float] | Interval

_TASKS = {task.name: task for task in (REGRESSION, CLASSIFICATION, MARGIN)}
_RESERVED = (
    "sample_weight",
    "nan_policy",
    "reduction",
    "raw",
    "multioutput",
    "pos_label",
    "labels",
)


@overload
def objective(function: Formula, **declared: Any) -> Objective: ...
@overload
def objective(**declared: Any) -> Callable[[Formula], Objective]: ...
def objective(  # type: ignore[misc]
    function: Formula | None = None,
    *,
    link: Literal["identity", "log", "logit"] = "identity",
    domain: Bounds | Mapping[str, Bounds] | None = None,
    name: str | None = None,
    task: Literal["regression", "classification", "margin"] | None = None,
    multiclass: bool = False,
) -> Objective | Callable[[Formula], Objective]:
    """Make an objective from a NumPy formula for the loss of one row.

    Args:
        function: Takes the truth, the prediction and any parameters. It is frozen as it stands,
            with the values of the variables that it uses.
        link: The prediction is the raw score itself, its ``exp`` or its ``expit``.
        domain: The values allowed, as in ``"(0, inf)"`` or ``{"y": "[0, inf)", "p": (0, 10)}``.
        name: What reports call it. By default, the function's name.
        task: For ``"classification"``, the default with the logit link, y is 0 or 1. For
            ``"margin"``, y is -1 or +1.
        multiclass: y and p have a column for each class, which the formula reduces with
            ``np.sum(..., axis=-1)`` or ``np.max(..., axis=-1)``.

    >>> import lossmith as ls
    >>> @ls.objective
    ... def shortage(y, p, *, under=3.0):
    ...     return np.where(y > p, under, 1.0) * (y - p) ** 2
    >>> shortage([10, 10], [8, 12])
    8.0
    """
    if function is None:
        return partial(
            objective, link=link, domain=domain, name=name, task=task, multiclass=multiclass
        )
    if link not in ("identity", "log", "logit"):
        raise InputError(f'link must be "identity", "log" or "logit", not {link!r}.')
    task = task or ("classification" if link == "logit" else "regression")
    if task not in _TASKS:
        raise InputError(f'task must be "regression", "classification" or "margin", not {task!r}.')
    if multiclass and task == "regression":
        raise InputError('A multiclass objective needs link="logit" or task="margin".')
    made = Objective(
        Definition(
            _name(function, name, _RESERVED),
            frozen(function),
            token=os.urandom(16).hex(),
            task=_TASKS[task],
            range=REAL,
            link=Link(link),
            domain=_domain(
                domain, Domain(REAL if task == "regression" else UNIT, Link(link).predictions)
            ),
            class_columns="always" if multiclass else "never",
        )
    )
    if not any(default is REQUIRED for default in made.definition.defaults.values()):
        made.trace_formula(source("y"), source("p"))  # so that a mistake shows where it was made
    return made


@overload
def metric(function: Formula, **declared: Any) -> Metric: ...
@overload
def metric(**declared: Any) -> Callable[[Formula], Metric]: ...
def metric(  # type: ignore[misc]
    function: Formula | None = None,
    *,
    greater_is_better: bool = False,
    name: str | None = None,
    needs: Needs | None = None,
) -> Metric | Callable[[Formula], Metric]:
    """Make a metric, for evaluation only, from any function of the whole truth and predictions.

    The function gets NumPy arrays of float64 or of labels, with no missing values. It gets the
    weights if it has a parameter named ``sample_weight``.

    Args:
        function: Takes the truth, the predictions and any parameters.
        greater_is_better: Whether a higher value is the better one.
        name: What reports call it. By default, the function's name.
        needs: What to ask of a classifier: its predicted ``"labels"``, its ``"probabilities"``,
            or ``"scores"`` that only rank. With the last two, y is each row's position in the
            model's classes, and for two classes p is the second one's column.

    >>> import lossmith as ls
    >>> @ls.metric(greater_is_better=True)
    ... def hit_rate(y, p, *, within=1.0):
    ...     return np.mean(np.abs(y - p) <= within)
    >>> hit_rate([1, 2, 3, 4], [1, 3, 5, 7])
    0.5
    """
    if function is None:
        return partial(metric, greater_is_better=greater_is_better, name=name, needs=needs)
    if needs not in (None, *get_args(Needs)):
        raise InputError(f'needs must be "labels", "probabilities" or "scores", not {needs!r}.')
    name = _name(function, name, ("nan_policy", "reduction"))
    return Metric(
        Definition(
            name,
            _WholeArrays(function, name),
            token=os.urandom(16).hex(),
            task=ANY,
            best="higher" if greater_is_better else "lower",
            range=REAL,
            train_with="write the loss of one row with @ls.objective",
            needs=needs,
        )
    )


@dataclass(eq=False)
class _WholeArrays:
    """The formula of a metric that keeps its rows, and hands them to a function at the end."""

    function: Formula
    name: str

    def __post_init__(self) -> None:
        signature = inspect.signature(self.function)
        own = [p for p in signature.parameters.values() if p.name != "sample_weight"]
        self.takes_weights = len(own) < len(signature.parameters)
        self.__signature__ = signature.replace(parameters=own)
        self.__doc__, self.__qualname__ = self.function.__doc__, self.name

    def __call__(self, y: Value, p: Value, **params: Any) -> Value:
        return summary(Rows, self._finish, (y, p), self.name, *params.items())

    def _finish(self, rows: Rows, name: str, *params: tuple[str, Any]) -> Outcome:
        samples = map(rows.whole.take, rows_by_cell(rows))
        values = np.array(
            [self._of(x, name, dict(params)) if x.length else np.nan for x in samples]
        )
        return Outcome(values, [(np.isnan(values), "its function returned NaN")])

    def _of(self, sample: Sample, name: str, options: dict[str, Any]) -> float:
        (y, p), weights, *_ = sample
        if weights is not None and not self.takes_weights:
            raise InputError(f"{name} cannot use weights: it has no parameter sample_weight.")
        if self.takes_weights:
            default = inspect.signature(self.function).parameters["sample_weight"].default
            needs_ones = weights is None and default is REQUIRED
            options["sample_weight"] = np.ones(len(y)) if needs_ones else weights
        value = self.function(y, p, **options)
        if np.ndim(value) or np.asarray(value).dtype.kind not in "fiub":
            raise InputError(f"{name} must return one number, not {type(value).__name__}.")
        return float(value)


def _name(function: Formula, name: str | None, reserved: tuple[str, ...]) -> str:
    """The name to go by, once the function has proved usable."""
    if not callable(function):
        raise FormulaError(f"Expected a function of y and p, not {function!r}. Options go by name.")
    name = name or getattr(function, "__name__", type(function).__name__).strip("<>")
    signature = inspect.signature(function)
    try:
        signature.bind_partial("y", "p")
    except TypeError:
        raise FormulaError(f"{name} must take the truth and the prediction: (y, p).") from None
    if taken := [word for word in list(signature.parameters)[2:] if word in reserved]:
        raise FormulaError(f"{name} cannot have a parameter {taken[0]}: lossmith handles that.")
    return name


def _domain(given: Bounds | Mapping[str, Bounds] | None, default: Domain) -> Domain:
    if given is None:
        return default
    each = given if isinstance(given, Mapping) else {"y": given, "p": given}
    if not set(each) <= {"y", "p"}:
        raise InputError(f'The keys of domain= are "y" and "p", not {list(each)}.')
    return Domain(
        _interval(each.get("y", default.truth)), _interval(each.get("p", default.prediction))
    )


def _interval(bounds: Bounds) -> Interval:
    if isinstance(bounds, tuple | list) and len(bounds) == 2:
        low, high = bounds
        bounds = f"[{low}, {high}]".replace("[-inf", "(-inf").replace("inf]", "inf)")
    return bounds if isinstance(bounds, Interval) else Interval.parse(bounds)
