"""Losses as data: a built-in one by name, a sum by its terms, and any other as its graph."""

import hashlib
import json
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from inspect import Parameter, Signature
from typing import Any, NoReturn

from lossmith.catalog import get
from lossmith.engine.algebra import simplify
from lossmith.engine.graph import Node, constant, source, substitute
from lossmith.engine.tracing import Tracer
from lossmith.errors import InputError
from lossmith.formula import class_tasks, tasks
from lossmith.formula.definition import BUILT_IN, REQUIRED, Definition, column_input
from lossmith.formula.links import Link, OutputLinks
from lossmith.inputs.domains import REAL, Domain, Interval, Whole
from lossmith.measures.decorators import metric as declare_metric
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective
from lossmith.measures.weighted_sum import Sum, weighted_sum
from lossmith.models.saving.archive import expect
from lossmith.models.saving.graphs import from_steps, to_steps
from lossmith.models.saving.values import Unstorable, from_json, to_json

Record = dict[str, Any]

_MOST_TERMS, _MOST_OUTPUTS = 1000, 1000
_TASKS = {
    "regression": tasks.REGRESSION,
    "classification": class_tasks.CLASSIFICATION,
    "margin": class_tasks.MARGIN,
    "outputs": tasks.PARAMETRIC,
}


def loss_to_json(metric: Metric, classes: int) -> Record:
    """A formula with a column for each class is traced for this many."""
    definition, given = metric.definition, _storable(metric.params)
    given = {k: x for k, x in given.items() if metric.params[k] is not None or _is_set(metric, k)}
    if definition.is_built_in:
        record: Record = {"built_in": definition.token}
    elif isinstance(definition.formula, Sum):
        record = {"sum": [[k, loss_to_json(x, classes)] for k, x in definition.formula.terms]}
    elif isinstance(metric, Objective):
        record = {"formula": _formula_to_json(metric, max(classes, 2))}
    else:
        return {"function": str(metric)}
    return record | {"parameters": given | _storable(metric.reading_options)}


def loss_from_json(record: Record) -> Metric:
    if "function" in record:
        return _absent(str(record["function"]))
    if "built_in" in record:
        metric = get(BUILT_IN[record["built_in"]].name)
    elif "sum" in record:
        expect(len(record["sum"]) <= _MOST_TERMS, f"a sum can have up to {_MOST_TERMS:,} terms")
        terms = [(k, loss_from_json(term).as_objective()) for k, term in record["sum"]]
        metric = Objective(*weighted_sum(terms))
    else:
        metric = _formula_from_json(record["formula"])
    metric = metric.with_params(**{k: from_json(x) for k, x in record["parameters"].items()})
    if "formula" in record:  # so that a fault in its steps shows now
        classes = record["formula"]["classes"] or 0
        metric.trace_formula(source("y", classes), source("p", classes or metric.width))
    return metric


def _is_set(metric: Metric, name: str) -> bool:
    return metric.definition.defaults[name] not in (None, REQUIRED)


def _storable(values: Any) -> Record:
    """Any other, such as a function, has done its work once the graph is traced."""
    found = {}
    for name, value in values.items():
        with suppress(Unstorable):
            found[name] = to_json(value)
    return found


def _formula_to_json(objective: Objective, classes: int) -> Record:
    own, link, domain = objective.definition, objective.link, objective.domain
    width = classes if own.class_columns == "always" else 0
    steps, free = _traced(objective, width)
    is_general = not width
    with suppress(InputError):
        is_general = is_general or all(_traced(objective, n)[0] == steps for n in (2, classes + 1))
    values = _storable(objective.params)
    defaults = _storable({k: x for k, x in own.defaults.items() if k in values})
    links = link.each if isinstance(link, OutputLinks) else {"p": link}
    ranges = [domain.truth, domain.prediction]
    return {
        "name": own.name,
        "task": next(name for name, task in _TASKS.items() if task == own.task),
        "links": [[name, x.name, x.offset] for name, x in links.items()],
        "multiclass": bool(width),
        "classes": None if is_general else width,
        "domain": list(map(_interval_to_json, ranges)),
        "named_domains": {k: _interval_to_json(x) for k, x in domain.named.items()},
        "columns": list(own.columns),
        "parameters": list(values),
        "defaults": defaults | _storable({k: own.column_default(k) for k in own.columns}),
        "fixed": {k: x for k, x in values.items() if k not in free},
        "steps": steps,
    }


def _traced(objective: Objective, width: int) -> tuple[list[list[Any]], list[str]]:
    """The steps, and the parameters that they take as inputs. The others are built into them."""
    own = objective.definition
    leaves = [source(name, width) for name in _arguments(len(objective.outputs))]
    columns = {source(column_input(k)): source(f"column {k}") for k in own.columns}
    (fixed,) = substitute([objective.declared().call(*leaves)], columns)
    numbers = {k: x for k, x in objective.params.items() if type(x) in (int, float)}
    symbols = {k: source(f"parameter {k}") for k in numbers}

    @wraps(own.formula)
    def in_symbols(*args: Any, **params: Any) -> Any:
        return own.formula(*args, **params | {k: Tracer(x) for k, x in symbols.items()})

    with suppress(Exception):  # the function may do with a number what it cannot with a symbol
        twin = Objective(replace(own, formula=in_symbols), objective.params)
        (free,) = substitute([twin.declared().call(*leaves)], columns)
        again = substitute([free], {symbols[k]: constant(x) for k, x in numbers.items()})
        if simplify(again)[0] is simplify([fixed])[0]:
            return to_steps(free), list(numbers)
    return to_steps(fixed), []


def _arguments(outputs: int) -> list[str]:
    return ["y", *([f"output {j}" for j in range(outputs)] or ["p"])]


class _Replayed:
    """A loss that was read from a saved model."""

    def __init__(self, record: Record, outputs: int) -> None:
        self.record, self.arguments = record, _arguments(outputs)
        self.columns = list(record["columns"])
        defaults = {k: from_json(x) for k, x in record["defaults"].items()}
        self.__signature__ = Signature(
            [Parameter(f"_{j}", Parameter.POSITIONAL_ONLY) for j in range(len(self.arguments))]
            + [
                Parameter(k, Parameter.KEYWORD_ONLY, default=defaults.get(k, REQUIRED))
                for k in [*filter(str.isidentifier, self.columns), *record["parameters"]]
            ]
        )

    def __call__(self, *arrays: Tracer, **given: Any) -> Tracer:
        classes, fixed = self.record["classes"], self.record["fixed"]
        if classes not in (None, arrays[0].node.width):
            self._refuse(f"{classes} classes")
        inputs: dict[str, Node] = dict(zip(self.arguments, (x.node for x in arrays), strict=True))
        for name, value in given.items():
            if name in self.columns:
                inputs[f"column {name}"] = value.node
            elif name not in fixed:
                inputs[f"parameter {name}"] = constant(value)
            elif _plain(value) != _plain(saved := from_json(fixed[name])):
                self._refuse(f"{name}={saved!r}")
        return Tracer(from_steps(self.record["steps"], inputs))

    def _refuse(self, what: str) -> NoReturn:
        raise InputError(
            f"{self.record['name']} was saved as its graph for {what}. For anything else, give "
            "the model the original loss, with set_params(objective=...)."
        )


def _plain(value: Any) -> Any:
    return list(map(_plain, value)) if isinstance(value, list | tuple) else to_json(value)


def _formula_from_json(record: Record) -> Objective:
    links, task = {}, _TASKS[record["task"]]
    for name, kind, offset in record["links"]:
        expect(isinstance(name, str) and kind in ("identity", "log", "logit"), "a link is unknown")
        links[name] = Link(kind, float(offset))
    expect(len(links) <= _MOST_OUTPUTS, f"a loss can have up to {_MOST_OUTPUTS:,} outputs")
    expect(record["classes"] is None or 1 < record["classes"] <= 10**6, "its classes are wrong")
    has_outputs = task == tasks.PARAMETRIC
    named = {k: _interval_from_json(x) for k, x in record["named_domains"].items()}
    truth, prediction = map(_interval_from_json, record["domain"])
    formula = _Replayed(record, len(links) * has_outputs)
    return Objective(
        Definition(
            str(record["name"]),
            formula,
            token=hashlib.sha256(json.dumps(record).encode()).hexdigest(),
            task=task,
            range=REAL,
            link=OutputLinks(each=links) if has_outputs else links["p"],
            domain=Domain(truth, prediction, named),
            class_columns="always" if record["multiclass"] else "never",
            columns=tuple(formula.columns),
        )
    )


def _interval_to_json(x: Interval) -> Any:
    return to_json([x.low, x.high, x.includes_low, x.includes_high, isinstance(x, Whole)])


def _interval_from_json(stored: Any) -> Interval:
    low, high, with_low, with_high, is_whole = from_json(stored)
    expect(low < high and (not is_whole or high - low < 100), "a domain is wrong")
    return (Whole if is_whole else Interval)(low, high, bool(with_low), bool(with_high))


def _absent(name: str) -> Metric:
    """In place of a metric that was a Python function. It says so if a fit comes to need it."""

    def absent(y: Any, p: Any) -> NoReturn:
        raise RuntimeError(  # for an InputError, a fit would record NaN and go on
            f"The metric {name} is a Python function, which a saved model does not hold. Give it "
            "again, or leave it out, with set_params(metrics=..., early_stopping=...)."
        )

    return declare_metric(absent, name=name, needs="scores")
