"""`BoundFormula`: a definition with its parameters set, as an immutable value that gives graphs."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, NoReturn, Self

from lossmith.engine.graph import Node, per_column, row_max, row_sum, source, times
from lossmith.engine.tracing import Tracer, check_size, number
from lossmith.errors import FormulaError, InputError, count_of, no_direction
from lossmith.formula.definition import REQUIRED, Definition, column_input
from lossmith.formula.links import Link, OutputLinks
from lossmith.formula.readers import Reader
from lossmith.formula.statistics import unguarded
from lossmith.formula.tasks import Declared, Task
from lossmith.inputs.decisions import OneClass, OnScale
from lossmith.inputs.domains import Domain, Interval
from lossmith.inputs.labels import Labels

_MOST_VARIANTS = 256


def _settled(field: str) -> cached_property[Any]:
    """A declaration, which may be a function of the parameters."""

    def settle(self: BoundFormula) -> Any:
        declared = getattr(self.definition, field)
        is_value = isinstance(declared, Link) or not callable(declared)
        return declared if is_value else declared(**self.params)

    return cached_property(settle)


class BoundFormula:
    definition: Definition
    name: str
    task: Task
    reader: Reader
    learnt: dict[str, Any]  # parameters given as tensors that need a gradient, for `to_torch`
    _bound: dict[str, Any]

    def __init__(self, definition: Definition, params: Mapping[str, Any] | None = None) -> None:
        bound, task = definition.bind(params or {}), definition.task
        # A formula's own parameter may share its name with an option, and is then not that option.
        own = definition.defaults.keys() & task.options.keys()
        vars(self).update(
            definition=definition,
            name=definition.name,
            task=task,
            learnt={k: v for k, v in (params or {}).items() if getattr(v, "requires_grad", False)},
            _bound=bound,
            __name__=definition.name,
            __doc__=definition.formula.__doc__,
            __module__=getattr(definition.formula, "__module__", None),
        )
        known = {k: v for k, v in bound.items() if k not in own} | {"outputs": self.outputs}
        known["on_scale"] = isinstance(bound.get("threshold"), OnScale)
        known["picks_classes"] = "labels" in bound and definition.picks_classes
        reading: dict[str, Any] = {
            f.name: known[f.name] for f in fields(task.reader) if f.name in known
        }
        vars(self)["reader"] = task.reader(**reading)

    def with_params(self, **params: Any) -> Self:
        """The same metric with these parameters, or reading options such as ``pos_label``."""
        try:
            key = tuple([(name, type(value), value) for name, value in params.items()])
            variant = self._variants.get(key)
        except TypeError:  # a list or an array
            key, variant = (), None
        if variant is None:
            variant = type(self)(self.definition, {**self._bound, **self.learnt, **params})
            if len(self._variants) >= _MOST_VARIANTS:
                self._variants.clear()
            if len(key) == len(params) and not variant.learnt:  # whose values change
                self._variants[key] = variant
        return variant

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

    def check_has_direction(self) -> None:
        """For whatever picks the best of several values."""
        if self.definition.best == "nominal":
            raise no_direction(self.name)

    range: cached_property[Interval] = _settled("range")
    domain: cached_property[Domain] = _settled("domain")
    link: cached_property[Link] = _settled("link")  # from a raw score to what the formula takes
    known_constant: cached_property[Any] = _settled("best_constant")  # see `Definition`
    assumes: cached_property[str | None] = _settled("assumes")

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        """The names of the numbers that make up one prediction, if it has any."""
        return tuple(self.link.each) if isinstance(self.link, OutputLinks) else ()

    @property
    def width(self) -> int:
        """The columns that its outputs fill. One alone is a flat array."""
        return len(self.outputs) if len(self.outputs) > 1 else 0

    @property
    def is_by_class(self) -> bool:
        """Whether it gives a value for each class or tag."""
        return self.task.has_classes and self.params.get("average", "") is None

    @cached_property
    def pools_cells(self) -> bool:
        """Whether it means the same, or is asked, to take each cell of a table as a row."""
        if self.task.has_classes:
            return self.reader.multilabel and self.option("average") == "micro"
        if self.option("multioutput") == "uniform_average":
            return unguarded(self.trace_score(source("y"), source("p"), None)).op == "mean"
        return self.option("multioutput") in ("cells", "worst") or self.task.is_opaque

    # Its graphs

    def declared(self, classes: Labels | None = None) -> Declared:
        call, columns = partial(self._call, classes=classes), self.definition.class_columns
        raw = bool(self.option("raw"))
        return Declared(str(self), call, self.domain, self.link, columns, raw, self.reader)

    def trace_score(self, y: Node, p: Node, classes: Labels | None, summed: bool = False) -> Node:
        """The score's graph, whose leaves are statistics of the rows."""
        return self._across_outputs(self.trace_formula(y, p, classes), y)

    def trace_formula(self, y: Node, p: Node, classes: Labels | None = None) -> Node:
        """The formula's graph, given the truth and the predictions or raw scores."""
        for name, default in self.definition.defaults.items():
            if default is REQUIRED and name not in self._bound:
                allowed = self.definition.allowed.get(name)
                example = 0.9 if isinstance(allowed, Interval) and 3 not in allowed else 3
                raise InputError(
                    f"{self.name} needs the parameter {name}, as in {self.name}({name}={example})."
                )
        return self.task.trace(self.declared(classes), y, p)

    def _call(self, *inputs: Node, classes: Labels | None) -> Node:
        arrays = [*map(Tracer, inputs)][: self.definition.arity]
        if (outputs := self.outputs) and set(outputs) == set(self._arguments[1:]):
            arrays[1:] = [arrays[1 + outputs.index(name)] for name in self._arguments[1:]]
        context = {"_classes": classes, "_reader": self.reader}
        wanted: dict[str, Any] = {name: context[name] for name in self.definition.context}
        wanted |= {name: Tracer(source(column_input(name))) for name in self.definition.columns}
        try:
            graph = number(self.definition.formula(*arrays, **self.params, **wanted))
        except OverflowError as error:
            raise InputError(f"A constant in {self} is too large for float64.") from error
        check_size(graph)
        if graph.width and self.definition.class_columns == "always":
            raise FormulaError(f"{self.name} must give one number a row: use np.sum(..., axis=-1).")
        return graph

    @property
    def _arguments(self) -> list[str]:
        return list(inspect.signature(self.definition.formula).parameters)[: self.definition.arity]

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

    # As a value

    @cached_property
    def _variants(self) -> dict[Any, Self]:
        return {}

    @cached_property
    def _hash(self) -> int:
        one = self._bound.get("average")  # of which a report may have a thousand
        return hash((self.definition.token, *self._bound, isinstance(one, OneClass) and one))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, BoundFormula):
            return NotImplemented
        mine, theirs = ((x.definition.token, x._bound, x.reader) for x in (self, other))
        return mine == theirs

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("A metric cannot be changed. Make another with with_params().")

    __delattr__ = __setattr__

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.definition, self._bound)

    def __str__(self) -> str:
        """Its name in reports: the function's, with any parameters that are not the default."""
        return self._text

    @cached_property
    def _text(self) -> str:
        shown = {k: v for k, v in self._bound.items() if k in self.params or k == "multioutput"}
        if isinstance(shown.get("average"), OneClass):
            one = shown.pop("average")
            return f"{_spell(self.name, shown)}[{one.name}]"
        return _spell(self.name, shown)

    def __repr__(self) -> str:
        return _spell(self.name, self._bound)


def _spell(name: str, params: Mapping[str, Any]) -> str:
    shown = (f"{k}={repr(v).removesuffix('.0')}" for k, v in params.items())
    return f"{name}({', '.join(shown)})" if params else name
