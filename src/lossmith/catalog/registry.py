"""The catalogue: every built-in metric, by its own name and by other libraries' names for it."""

import ast
from collections.abc import Callable
from typing import Any, TypeVar

from lossmith.catalog.suggestions import suggestion
from lossmith.errors import InputError
from lossmith.formula.definition import BUILT_IN, Definition, Formula
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective

M = TypeVar("M", bound=Metric)

_LONGEST_NAME = 10_000

# The job that a module's metrics do, unless one declares its own. Any other module is its own job.
_JOBS = {
    "regression": "regression",
    "regression_scores": "regression",
    "relative": "counts and amounts",
    "classification": "probabilities",
    "decisions": "decisions",
    "ranking": "ranking",
    "retrieval": "retrieval",
    "skill": "skill and correlation",
    "calibration": "calibration",
    "overlap": "segmentation",
    "likelihoods": "distributions",
    "crps": "distributions",
    "quantiles": "quantiles and intervals",
    "forecasts": "forecasts",
    "survival": "times to an event",
    "distributions": "information",
}

_by_name: dict[str, Metric] = {}


def register(kind: type[M], **declared: Any) -> Callable[[Formula], M]:
    """Make a formula a built-in metric. The keywords are the fields of `Definition`."""

    def add(formula: Formula) -> M:
        name, module = formula.__name__, formula.__module__.rpartition(".")[2]
        declared.setdefault("job", _JOBS.get(module, module.replace("_", " ")))
        BUILT_IN[name] = Definition(name, formula, token=name, **declared)
        metric = kind(BUILT_IN[name])
        _by_name.update(dict.fromkeys((name, *map(str.lower, metric.aliases)), metric))
        return metric

    return add


def metrics() -> list[Metric]:
    """Every built-in metric, in the order of the catalogue.

    >>> "rmse" in [metric.name for metric in metrics()]
    True
    """
    return [metric for found in by_job().values() for metric in found]


def by_job() -> dict[str, list[Metric]]:
    jobs: dict[str, list[Metric]] = {job: [] for job in _JOBS.values()}
    for name, definition in BUILT_IN.items():
        jobs.setdefault(definition.job, []).append(_by_name[name])
    return {job: found for job, found in jobs.items() if found}


def get(metric: str | Metric) -> Metric:
    """The metric that a name stands for, with any parameters written after it.

    >>> get("mean_squared_error")
    mse
    >>> get("msle(offset=0)")
    msle(offset=0)
    """
    if isinstance(metric, Metric):
        return metric
    if not isinstance(metric, str):
        hint = " Wrap a function with @ls.objective or @ls.metric." if callable(metric) else ""
        raise InputError(f"Expected a metric or its name, not {metric!r}.{hint}")
    name, params = parse_call(metric)
    found = known_as(name.lower())
    if found is None:
        hint = suggestion(name, _by_name) or " The command `lossmith metrics` lists them all."
        if name.startswith("neg_"):
            hint += " Scores here are never negated."
        elif "," in name:
            hint = " Give each metric on its own."
        raise InputError(f"There is no metric {name[:80]!r}.{hint}")
    return found.with_params(**params) if params else found


def get_objective(objective: str | Metric) -> Objective:
    """The same for something to train on."""
    found: Objective = get(objective).as_objective()
    return found


def known_as(name: str) -> Metric | None:
    """The metric that has just this name, here or in another library."""
    return _by_name.get(name)


def alias(name: str, metric: Metric) -> None:
    """Another library's name for a metric with certain parameters."""
    _by_name[name] = metric


def parse_call(text: str) -> tuple[str, dict[str, Any]]:
    """Split ``huber(delta=2)`` into a name and parameters. Nothing is run."""
    name, bracket, rest = text.partition("(")
    if not bracket:
        return name.strip(), {}
    try:
        if len(text) <= _LONGEST_NAME:
            match ast.parse(f"f({rest}", mode="eval").body:
                case ast.Call(ast.Name(), [], keywords):
                    params = {k.arg: _literal(k.value) for k in keywords if k.arg}
                    if len(params) == len(keywords):
                        return name.strip(), params
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        pass
    raise InputError(
        f"Cannot read {text[:80]!r}. Give each parameter by name, as in 'msle(offset=0)'."
    )


def _literal(node: ast.expr) -> Any:
    """A Python literal, or as text a bare word or a metric, which spares quoting in a shell."""
    text = ast.unparse(node)  # which fails on a number that is too long for any message
    match node:
        case ast.Name() | ast.Call(ast.Name(), []):
            return text
    return ast.literal_eval(node)
