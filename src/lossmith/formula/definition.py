"""All that is declared about a metric, and the parameters that can be bound to it."""

import inspect
import math
import pickle
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np

from lossmith.engine.operands import as_column
from lossmith.errors import InputError, did_you_mean, where_it_works
from lossmith.formula.links import IDENTITY, Link
from lossmith.formula.statistics import Value
from lossmith.formula.tasks import REGRESSION, ClassColumns, Task
from lossmith.inputs.columns import is_number
from lossmith.inputs.decisions import OneClass, OnScale
from lossmith.inputs.domains import NON_NEGATIVE, Domain, Interval

Needs = Literal["labels", "probabilities", "scores"]
Formula = Callable[..., Value]
Allowed = Interval | range | tuple[Any, ...] | Callable[[Any], None]

REQUIRED = inspect.Parameter.empty
COUNTING_NUMBERS = range(1, sys.maxsize)
DIRECTIONS = {
    "lower": "lower is better",
    "higher": "higher is better",
    "zero": "0 is best",
    "nominal": "the nominal level is best",
}


@dataclass(frozen=True, eq=False)
class Definition:
    """`range`, `domain`, `link`, `best_constant` and `assumes` may be functions of parameters."""

    name: str
    formula: Formula
    token: str  # the same in every copy of this definition, and in no other
    task: Task = REGRESSION
    job: str = ""  # its heading in the catalogue
    equation: str = ""
    advice: str = ""
    best: Literal["lower", "higher", "zero", "nominal"] = "lower"
    range: Interval | Callable[..., Interval] = NON_NEGATIVE
    domain: Domain | Callable[..., Domain] = field(default_factory=Domain)
    link: Link | Callable[..., Link] = IDENTITY
    allowed: Mapping[str, Allowed] = field(default_factory=dict)
    aliases: tuple[str, ...] = ()
    train_with: str = ""
    class_columns: ClassColumns = "never"
    columns: Sequence[str] = ()  # parameters of the formula that take a value for each row
    # "mean", or the level of each quantile, if the best constant prediction is known to be that.
    best_constant: Literal["mean"] | float | Callable[..., Any] | None = None
    # The distribution whose likelihood it maximises, or "its own" if it is the exact negative log.
    assumes: str | Callable[..., str | None] | None = None
    of_mean: Formula | None = None  # makes the score from the mean loss, y and p
    takes_worst_output: bool = False  # by default, in place of the mean over the outputs
    across_tags: Formula | None = None  # a row's value from its tags', if not their mean
    output_weight: Formula | None = None  # for multioutput="variance_weighted"
    quantile: Formula | None = None  # of a predicted distribution, from a level and the outputs
    picks_classes: bool = False  # whether labels= may be only some of the predicted labels
    needs: Needs | None = None  # what a user's metric takes from a classifier

    def __reduce_ex__(self, protocol: Any) -> Any:
        if BUILT_IN.get(self.token) is self:
            return _built_in, (self.token,)
        import cloudpickle  # which, unlike pickle, can carry a lambda or a notebook's function

        declared = {item.name: getattr(self, item.name) for item in fields(self)}
        return _unpacked, (cloudpickle.dumps(declared),)

    @property
    def is_built_in(self) -> bool:
        return self.token in BUILT_IN

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The formula's own parameters."""
        found = list(inspect.signature(self.formula).parameters.values())[self.arity :]
        found = [p for p in found if p.name not in (*self.context, *self.columns)]
        return {p.name: p.default for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}

    def column_default(self, name: str) -> Any:
        parameter = inspect.signature(self.formula).parameters.get(name)
        return REQUIRED if parameter is None else parameter.default

    @cached_property
    def context(self) -> list[str]:
        """What a built-in formula asks to be told about the classes."""
        asked = inspect.signature(self.formula).parameters
        return [name for name in ("_classes", "_reader") if name in asked]

    @cached_property
    def arity(self) -> int:
        """How many arguments are the truth and the prediction: 1 if one is all it reads."""
        arguments = inspect.signature(self.formula).parameters.values()
        positional = sum(x.kind not in (x.KEYWORD_ONLY, x.VAR_KEYWORD) for x in arguments)
        return self.task.arity(positional, self.link)

    @cached_property
    def options(self) -> dict[str, Any]:
        worst = {"multioutput": "worst"} if self.takes_worst_output else {}
        return {**self.task.options, **worst, **self.defaults}

    def bind(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Check parameters, and return in a fixed order those that differ from their defaults."""
        for name in params:
            if name in self.columns:
                raise InputError(
                    f"{name} is a column of {self.name}, so it goes with the rows: give it as "
                    f'{name}= in a direct call, and elsewhere as columns={{"{name}": ...}}.'
                )
            if name not in self.options:
                known = ", ".join(self.options) or "none"
                hint = (
                    where_it_works(name)
                    or did_you_mean(
                        name, [*self.options, *self.columns, "sample_weight", "nan_policy"]
                    )
                    or f" It has: {known}."
                )
                raise InputError(f"{self.name} has no parameter {name!r}.{hint}")
        if self.task.has_classes and params.get("average") == "samples":  # which only tags have
            params = {**params, "multilabel": True}
        bound = {}
        for name, default in self.options.items():
            value = _frozen(params.get(name, default))
            if value is not default and not (_is_plain(value) and value == default):
                self._check(name, value)
                bound[name] = int(value) if isinstance(self.allowed.get(name), range) else value
        return bound

    def _check(self, name: str, value: Any) -> None:
        allowed = {"raw": (True,), "multilabel": (True,), **self.allowed}.get(name)
        is_option = name not in self.defaults
        if isinstance(value, OneClass):
            return
        if name == "multioutput":
            self._check_multioutput(value)
        elif name == "labels" and not (isinstance(value, tuple) and value):
            raise InputError(f"labels= must be a list of classes in order, not {value!r}.")
        elif is_option and name in ("pos_label", "ignore_index"):
            if not isinstance(value, Hashable) or isinstance(value, tuple):
                raise InputError(f"{name}= must be one label, not {value!r}.")
        elif is_option and name == "class_axis" and type(value) is not int:
            raise InputError(f"class_axis= must be the number of an axis, not {value!r}.")
        elif isinstance(allowed, Interval):
            if isinstance(value, tuple):
                raise InputError(f"{name} of {self.name} is one number. {as_column(name)}")
            if not is_number(value) or float(value) not in allowed:
                raise InputError(f"{name} of {self.name} must be in {allowed}, not {value!r}.")
        elif isinstance(allowed, range):
            if type(value) not in (int, float) or value % 1 or int(value) not in allowed:
                top = "up" if allowed.stop == sys.maxsize else f"to {allowed[-1]:,}"
                raise InputError(
                    f"{name} of {self.name} must be a whole number from {allowed[0]} {top}, not "
                    f"{value!r}."
                )
        elif isinstance(allowed, tuple):
            if value not in allowed:
                choices = ", ".join(map(repr, dict.fromkeys([self.options[name], *allowed])))
                raise InputError(f"{name} of {self.name} must be one of {choices}, not {value!r}.")
        elif allowed:
            allowed(value)

    def _check_multioutput(self, value: Any) -> None:
        names = ["uniform_average", "raw_values", "cells"]
        names += ["variance_weighted"] * bool(self.output_weight)
        if isinstance(value, tuple):
            if not (all(is_number(w) and 0 <= w < math.inf for w in value) and any(value)):
                raise InputError("The weights in multioutput must be 0 or more, and not all 0.")
        elif value not in names:
            raise InputError(
                f"multioutput of {self.name} must be {', '.join(map(repr, names))} or a weight for "
                f"each output, not {value!r}."
            )


def column_input(name: str) -> str:
    """What graphs call the input that holds a column."""
    return f"column {name}"


BUILT_IN: dict[str, Definition] = {}  # filled by the catalogue; these pickle by name


def _built_in(name: str) -> Definition:
    return BUILT_IN[name]


def _unpacked(declared: bytes) -> Definition:
    return Definition(**pickle.loads(declared))


def _frozen(value: Any) -> Any:
    """NumPy scalars as Python's, and sequences as tuples, so that parameters hash and print."""
    if isinstance(value, float | np.floating) and math.isnan(value):
        return math.nan  # the one object, which a dict finds equal to itself
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise InputError("A parameter is too large for float64.")
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Set):
        items = value.tolist() if hasattr(value, "tolist") else value
        return tuple(map(_frozen, items)) if isinstance(items, Iterable) else items
    return value


def _is_plain(value: Any) -> bool:
    return isinstance(value, str | int | float | tuple) and not isinstance(value, OnScale)


def shortfall(values: Any, best: str) -> Any:
    """Of a metric whose best value is "lower", "higher" or "zero": less is better."""
    return abs(values) if best == "zero" else values if best == "lower" else -values
