"""Make a metric of decisions from a formula of one class's confusion counts."""

import inspect
import math
import os
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, overload

import numpy as np

from lossmith.catalog.averaging import Averaging, averaged
from lossmith.catalog.registry import register
from lossmith.engine.graph import constant, substitute
from lossmith.engine.tracing import Tracer, number
from lossmith.errors import FormulaError, InputError
from lossmith.formula import class_tasks
from lossmith.formula.counted import NAMES, THRESHOLD, CountFormula
from lossmith.formula.definition import REQUIRED, Definition, Formula
from lossmith.formula.freezing import frozen
from lossmith.formula.links import LOGIT
from lossmith.formula.statistics import Value, mean, summary, undefined_if
from lossmith.inputs.decisions import OneClass
from lossmith.inputs.domains import REAL, UNIT, Domain, Interval
from lossmith.measures.decorators import RESERVED, Bounds, interval_of
from lossmith.measures.metric import Metric
from lossmith.summaries.confusion import Confusion
from lossmith.summaries.tags import Tags

AVERAGES = "auto", "binary", "macro", "micro", "weighted", "samples", None


def decisions(**declared: Any) -> dict[str, Any]:
    """What a metric of decisions declares, unless it says otherwise."""
    allowed = {"threshold": REAL, "average": AVERAGES, "zero_division": stand_in_for}
    return {
        "task": class_tasks.DECISION,
        "job": "decisions",
        "class_columns": "as given",
        "link": LOGIT,
        "domain": Domain(UNIT, UNIT),
        "best": "higher",
        "range": UNIT,
        "train_with": "use log_loss or hinge, and then choose a threshold",
        **declared,
        "allowed": allowed | declared.get("allowed", {}),
    }


def stand_in_for(zero_division: Any) -> Any:
    """The value of a ratio that has none, or None if that is to be warned of."""
    if zero_division == "warn":
        return None
    if zero_division != "nan" and not isinstance(zero_division, int | float):
        raise InputError(f'zero_division must be "warn", a number or NaN, not {zero_division!r}.')
    return math.nan if math.isnan(value := float(zero_division)) else value


class OverClasses:
    """The metric's formula. It takes the function's own parameters, and those that all share."""

    def __init__(self, function: Formula, lack: str, values: Interval, average: str) -> None:
        self.function, self.lack, self.bounds = function, lack, (values.low, values.high)
        update_wrapper(self, function, updated=())
        self.own = list(inspect.signature(function).parameters.values())[4:]
        shared = {"threshold": 0.5, "average": average, "zero_division": "warn"}
        defaults = {x.name: x.default for x in self.own} | {"_classes": None, "_reader": None}
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in "yp"]
            + [
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
                for name, default in (defaults | shared).items()
            ]
        )

    def __call__(self, y: Value, p: Value, *, _classes: Any, _reader: Any, **params: Any) -> Value:
        average, stand_in = params["average"], stand_in_for(params["zero_division"])
        formula = CountFormula.traced(self.function, {x.name: params[x.name] for x in self.own})
        formula = formula.filled(stand_in)
        kind, labels = (Tags, _classes) if y.ndim > 1 else (Confusion, _reader.labels)
        if average == "samples":
            if kind is Confusion and not labels:
                raise InputError('average="samples" needs a column for each of several tags.')
            return _mean_of_rows(formula, y, p, stand_in)
        if kind is Tags and average == "binary":
            raise InputError('Several tags need an average other than "binary", such as "macro".')
        if kind is Confusion and _reader.multilabel:  # one tag, which is its own average
            one = OneClass(_reader.positive, "")
            average, labels = (one, None) if average else (None, (one.label,))
        how = Averaging(
            formula, average, _reader.pos_label, labels, self.lack, stand_in, self.bounds
        )
        return summary(kind, averaged, (y, p), how, of_two_classes=how.of_two_classes())


def _mean_of_rows(formula: CountFormula, y: Value, p: Value, stand_in: float | None) -> Value:
    """Each row's value comes from the counts of its own tags."""
    counts = y * p, (1 - y) * p, y * (1 - p), (1 - y) * (1 - p)
    graph = formula(*(number(np.sum(x, axis=-1) if x.ndim > 1 else x) for x in counts))
    each = Tracer(substitute([graph], {THRESHOLD: constant(formula.threshold)})[0])
    value, lacking = mean(np.where(each == each, each, 0)), each != each
    if stand_in is None:
        reason = "a row has too few true or predicted tags, and zero_division= gives it no value"
        return undefined_if(mean(lacking) > 0, reason, value)
    return value / mean(~lacking) if math.isnan(stand_in) else value


def of_counts(
    lack: str, average: str = "auto", over: type[OverClasses] = OverClasses, **declared: Any
) -> Callable[[Formula], Metric]:
    """Register a formula of the counts. `lack` says why a class would have no value."""
    declared = decisions(picks_classes=True, **declared)
    add = register(Metric, **declared)
    return lambda function: add(over(function, lack, declared["range"], average))


@overload
def confusion_metric(function: Formula, **declared: Any) -> Metric: ...
@overload
def confusion_metric(**declared: Any) -> Callable[[Formula], Metric]: ...
def confusion_metric(  # type: ignore[misc]
    function: Formula | None = None,
    *,
    greater_is_better: bool = False,
    name: str | None = None,
    range: Bounds = REAL,
) -> Metric | Callable[[Formula], Metric]:
    """Make a metric from a NumPy formula of one class's counts: tp, fp, fn and tn.

    It gets the options of `precision`, its intervals and tests, and a place on a `curve`.

    Args:
        function: Takes the four counts and any parameters. One named ``threshold`` gets the
            threshold. Its value must stay the same when all the counts are doubled.
        greater_is_better: Whether a higher value is the better one.
        name: What reports call it. By default, the function's name.
        range: The values that it can take, such as ``(0, 1)``. Its intervals stay inside.

    >>> import lossmith as ls
    >>> @ls.confusion_metric(greater_is_better=True)
    ... def profit(tp, fp, fn, tn, *, gain=9.0):
    ...     return (gain * tp - fp) / (tp + fp + fn + tn)
    >>> profit([1, 0, 1, 0], [0.9, 0.8, 0.3, 0.1])
    2.0
    """
    if function is None:
        return partial(
            confusion_metric, greater_is_better=greater_is_better, name=name, range=range
        )
    found = list(inspect.signature(function).parameters) if inspect.isfunction(function) else []
    if found[:4] != list(NAMES):
        raise FormulaError("Expected a function of (tp, fp, fn, tn), in that order.")
    name = name or function.__name__.strip("<>")
    if taken := {*class_tasks.DECISION.options, *RESERVED, "average", "zero_division"} & set(found):
        raise FormulaError(f"{name} cannot have a parameter {min(taken)}: lossmith handles that.")
    values, best = interval_of(range), "higher" if greater_is_better else "lower"
    formula = OverClasses(frozen(function), "gives its formula no value", values, "auto")
    if all(x.default is not REQUIRED for x in formula.own):  # so that a mistake shows here
        CountFormula.traced(function, {x.name: x.default for x in formula.own})
    token = os.urandom(16).hex()
    return Metric(
        Definition(name, formula, token, **decisions(best=best, range=values, picks_classes=True))
    )
