"""The decorators that turn a user's function into an objective or a metric."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args, overload

import numpy as np

from lossmith.engine.graph import source
from lossmith.engine.tracing import Tracer
from lossmith.errors import FormulaError, InputError
from lossmith.formula.class_tasks import CLASSIFICATION, MARGIN
from lossmith.formula.definition import REQUIRED, Definition, Formula, Needs
from lossmith.formula.links import Link, OutputLinks
from lossmith.formula.statistics import Value, summary
from lossmith.formula.tasks import ANY, PARAMETRIC, REGRESSION
from lossmith.formula.written import Written
from lossmith.inputs.domains import REAL, UNIT, Domain, Interval
from lossmith.inputs.labels import listed
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective
from lossmith.summaries.outcomes import Outcome
from lossmith.summaries.rows import Rows, Sample
from lossmith.summaries.sorting import rows_by_cell

LinkName = Literal["identity", "log", "logit"]
Bounds = str | tuple[float, float] | Interval

_TASKS = {task.name: task for task in (REGRESSION, CLASSIFICATION, MARGIN)}
RESERVED = (
    "sample_weight",
    "nan_policy",
    "reduction",
    "raw",
    "multioutput",
    "pos_label",
    "labels",
    "per",
    "columns",
)


@overload
def objective(function: Formula, **declared: Any) -> Objective: ...
@overload
def objective(**declared: Any) -> Callable[[Formula], Objective]: ...
def objective(  # type: ignore[misc]
    function: Formula | None = None,
    *,
    link: LinkName = "identity",
    domain: Bounds | Mapping[str, Bounds] | None = None,
    name: str | None = None,
    task: Literal["regression", "classification", "margin"] | None = None,
    multiclass: bool = False,
    columns: Sequence[str] = (),
    outputs: Mapping[str, LinkName] | None = None,
) -> Objective | Callable[[Formula], Objective]:
    """Make an objective from a NumPy formula for the loss of one row.

    Args:
        function: Takes the truth, the prediction and any parameters. It is frozen as it stands,
            with the values of the variables that it uses.
        link: The prediction is the raw score itself, its ``exp`` or its ``expit``.
        domain: The values allowed, as in ``"(0, inf)"`` or ``{"y": "[0, inf)", "p": (0, 10)}``.
            Columns and outputs go by their own names.
        name: What reports call it. By default, the function's name.
        task: For ``"classification"``, the default with the logit link, y is 0 or 1. For
            ``"margin"``, y is -1 or +1.
        multiclass: y and p have a column for each class, which the formula reduces with
            ``np.sum(..., axis=-1)`` or ``np.max(..., axis=-1)``.
        columns: Parameters of the function that take a value for each row, such as a price.
        outputs: The link of each of several predicted numbers, which the function takes after y.

    >>> import lossmith as ls
    >>> @ls.objective
    ... def shortage(y, p, *, under=3.0):
    ...     return np.where(y > p, under, 1.0) * (y - p) ** 2
    >>> shortage([10, 10], [8, 12])
    8.0
    """
    if function is None:
        return partial(objective, **_declarations(locals()))
    if outputs is not None and (link != "identity" or task or multiclass):
        raise InputError("Each output has its own link, so leave out link=, task= and multiclass=.")
    task = task or ("classification" if link == "logit" else "regression")
    if task not in _TASKS:
        raise InputError(f'task must be "regression", "classification" or "margin", not {task!r}.')
    if multiclass and task == "regression":
        raise InputError('A multiclass objective needs link="logit" or task="margin".')
    name, linked = _name(function, name, RESERVED), _link(link if outputs is None else outputs)
    named = [*(outputs or ()), *_columns(function, name, columns, list(outputs or "p"))]
    default = Domain(REAL if task == "regression" else UNIT, linked.predictions)
    made = Objective(
        Definition(
            name,
            Written(function, link),
            token=os.urandom(16).hex(),
            task=PARAMETRIC if outputs else _TASKS[task],
            range=REAL,
            link=linked,
            domain=_domain(domain, default, named, has_outputs=bool(outputs)),
            class_columns="always" if multiclass else "never",
            columns=tuple(named[len(outputs or ()) :]),
        )
    )
    if not any(default is REQUIRED for default in made.definition.defaults.values()):
        # So that a mistake shows where it was made.
        made.trace_formula(source("y"), source("p", made.width))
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
    columns: Sequence[str] = (),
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
        columns: Parameters of the function that get an array with a number for each row.

    >>> import lossmith as ls
    >>> @ls.metric(greater_is_better=True)
    ... def hit_rate(y, p, *, within=1.0):
    ...     return np.mean(np.abs(y - p) <= within)
    >>> hit_rate([1, 2, 3, 4], [1, 3, 5, 7])
    0.5
    """
    if function is None:
        return partial(metric, **_declarations(locals()))
    if needs not in (None, *get_args(Needs)):
        raise InputError(f'needs must be "labels", "probabilities" or "scores", not {needs!r}.')
    name = _name(function, name, ("nan_policy", "reduction", "per", "columns"))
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
            columns=_columns(function, name, columns, ["p"]),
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
        columns = {name: x for name, x in params.items() if isinstance(x, Tracer)}
        plain = tuple(item for item in params.items() if item[0] not in columns)
        return summary(Rows, self._finish, (y, p, *columns.values()), self.name, plain, *columns)

    def _finish(self, rows: Rows, name: str, params: Any, *columns: str) -> Outcome:
        samples = map(rows.whole.take, rows_by_cell(rows))
        values = np.array(
            [self._of(x, name, dict(params), columns) if x.length else np.nan for x in samples]
        )
        return Outcome(values, [(np.isnan(values), "its function returned NaN")])

    def _of(self, sample: Sample, name: str, options: dict[str, Any], columns: Any) -> float:
        (y, p, *others), weights, *_ = sample
        options |= zip(columns, others, strict=True)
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


def _declarations(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name != "function"}


def _link(declared: Any) -> Link:
    if isinstance(declared, Mapping) and declared and all(isinstance(k, str) for k in declared):
        return OutputLinks(each={name: _link(link) for name, link in declared.items()})
    if declared not in get_args(LinkName):
        raise InputError(
            f'A link is "identity", "log" or "logit", as in link="log" or outputs={{"mean": '
            f'"identity", "sd": "log"}}, not {declared!r}.'
        )
    return Link(declared)


def _columns(function: Formula, name: str, columns: Any, outputs: list[str]) -> tuple[str, ...]:
    """The columns' names, once the function has proved to take them and the outputs."""
    columns = (columns,) if isinstance(columns, str) else tuple(columns)
    signature = inspect.signature(function)
    taken = list(signature.parameters)[1 : 1 + len(outputs)]
    try:
        signature.bind_partial("y", *outputs, **dict.fromkeys(columns))
        fits = len(outputs) == 1 or set(taken) == set(outputs) or set(taken).isdisjoint(outputs)
    except TypeError:
        fits = False
    if not fits:
        wanted = ", ".join(["y", *outputs, *["*"] * bool(columns), *map(str, columns)])
        raise FormulaError(f"{name} must take what it declares: def {name}({wanted}).")
    return tuple(columns)


def _domain(
    given: Bounds | Mapping[str, Bounds] | None,
    default: Domain,
    named: list[str],
    has_outputs: bool,
) -> Domain:
    if given is None:
        return default
    keys = ["y", *["p"] * (not has_outputs)]
    each = given if isinstance(given, Mapping) else dict.fromkeys(keys, given)
    if not set(each) <= {*keys, *named}:
        raise InputError(f"The keys of domain= are {listed([*keys, *named])}, not {list(each)}.")
    return Domain(
        interval_of(each.get("y", default.truth)),
        interval_of(each.get("p", default.prediction)),
        {name: interval_of(each[name]) for name in named if name in each},
    )


def interval_of(bounds: Bounds) -> Interval:
    if isinstance(bounds, tuple | list) and len(bounds) == 2:
        low, high = bounds
        bounds = f"[{low}, {high}]".replace("[-inf", "(-inf").replace("inf]", "inf)")
    return bounds if isinstance(bounds, Interval) else Interval.parse(bounds)
