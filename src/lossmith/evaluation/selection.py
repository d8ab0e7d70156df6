"""Turn what a user asks for (names, presets, metrics or nothing) into metrics."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypedDict

from lossmith.catalog import get
from lossmith.engine.backends.memory import widened
from lossmith.errors import InputError, did_you_mean, where_it_works
from lossmith.formula.bound import BoundFormula
from lossmith.inputs.columns import Array, Column
from lossmith.inputs.labels import SAMPLE, spelt
from lossmith.inputs.roles import Roles
from lossmith.measures.metric import Metric

Metrics = str | Metric | Iterable[str | Metric] | None

PRESETS = {
    "regression": ("mae", "mse", "rmse", "max_error", "r2"),
    "classification": ("log_loss", "brier", "roc_auc", "accuracy"),
}
# The preset for -1 and +1 is kept apart, so that batches with -1 and with 0 rule out both.
_SIGNED = "signed classification"


class ReadingOptions(TypedDict, total=False):
    """How to read the input, for every metric that has such an option and lacks its own."""

    pos_label: Hashable
    labels: Sequence[Hashable] | None
    raw: bool
    multilabel: bool
    multioutput: str | Sequence[float]
    class_axis: int | None
    ignore_index: Hashable


def check_options(options: Mapping[str, Any]) -> None:
    if unknown := [name for name in options if name not in ReadingOptions.__annotations__]:
        hint = did_you_mean(unknown[0], [*ReadingOptions.__annotations__, "sample_weight"])
        hint = where_it_works(unknown[0]) if unknown[0].endswith("weight") else hint
        raise TypeError(f"There is no option {unknown[0]!r}.{hint}")


def select(
    metrics: Metrics, options: Mapping[str, Any], *, by_class: bool = False
) -> tuple[Metric, ...]:
    """The metrics named, with the reading options set on each that takes them and lacks its own.

    `by_class` allows those that give a value for each class.
    """
    check_options(options)
    if metrics is None:
        return ()
    asked = (
        list(metrics)
        if isinstance(metrics, Iterable) and not isinstance(metrics, str)
        else [metrics]
    )
    if not asked:
        raise InputError("The list of metrics is empty. Name some, or leave it out for a preset.")
    named = [
        get(m) for item in asked for m in (isinstance(item, str) and PRESETS.get(item)) or [item]
    ]
    chosen = tuple(dict.fromkeys(_with_options(metric, options) for metric in named))
    for metric in chosen:
        if metric.has_several_values and not (by_class and metric.is_by_class):
            raise InputError(
                f"{metric} gives several values, and one for each metric is needed here."
            )
    _check_one_meaning(chosen, options)
    return chosen


def _check_one_meaning(metrics: Sequence[Metric], options: Mapping[str, Any]) -> None:
    """The predictions cannot be raw scores, or of another class, for only some of the metrics."""
    for numeric in (metric for metric in metrics if metric.task.is_numeric):
        if options.get("pos_label") not in (None, 1, "1") or options.get("labels") is not None:
            raise InputError(
                f"{numeric} takes the truth as numbers, and cannot follow pos_label= or labels=. "
                "For the squared error of probabilities, use brier."
            )
        for other in metrics:
            if options.get("raw") and not other.task.is_opaque and other.link != numeric.link:
                raise InputError(
                    f"With raw=True, {numeric} and {other} would read the scores differently, as "
                    f"their links are {numeric.link} and {other.link}. Give predictions instead."
                )


def names_of(metrics: Iterable[BoundFormula]) -> list[str]:
    """What a report calls them. Reading options show only where they tell two metrics apart."""
    short = {metric: str(metric) for metric in metrics}
    names = list(short.values())
    names = [name if names.count(name) == 1 else repr(metric) for metric, name in short.items()]
    # Two functions can share a name, as all lambdas do.
    earlier = [names[:at].count(name) for at, name in enumerate(names)]
    return [f"{name}_{n + 1}" if n else name for name, n in zip(names, earlier, strict=True)]


def presets_for(given: Roles[Column], options: Mapping[str, Any]) -> list[tuple[Metric, ...]]:
    """Those that suit a batch, the best first. Later rows may rule the first ones out."""
    return [_read(x, options) if options else _preset(x) for x in _suited(given, options)]


def preset_of(
    names: Sequence[str], texts: Sequence[str], options: Mapping[str, Any]
) -> tuple[Metric, ...]:
    """The preset whose metrics were stored with these names and reprs."""
    signed = _read(_SIGNED, options)
    return signed if list(map(repr, signed)) == list(texts) else select(names, options)


def _read(names: Metrics, options: Mapping[str, Any]) -> tuple[Metric, ...]:
    if names == _SIGNED:
        return select("classification", {**options, "pos_label": 1})
    return select(names, options)


@cache
def _preset(names: Metrics) -> tuple[Metric, ...]:
    return _read(names, {})


def _suited(given: Roles[Column], options: Mapping[str, Any]) -> list[Any]:
    truth, of_labels = given.truth, ("accuracy", "f1(average=macro)")
    is_blank = truth.labels == ()
    found: list[Metrics] = []
    if (is_blank or truth.is_categorical) and not options.get("multilabel"):
        if all(p.is_categorical or p.labels == () for p in given.predictions):
            found.append(of_labels)
        if not is_blank and all(p.is_categorical for p in given.predictions):
            return found
    says_classes = any(options.get(name) is not None for name in ("pos_label", "labels"))
    says_classes |= any(options.get(name) for name in ("raw", "multilabel", "class_axis"))
    has_class_columns = math.prod(given.predictions[0].shape) > math.prod(truth.shape)
    if truth.is_categorical or says_classes or has_class_columns:
        return [*found, "classification"]
    for negative, preset in ((0, "classification"), (-1, _SIGNED)):
        if is_blank or _is_yes_or_no(widened(truth.values), negative, options.get("ignore_index")):
            found.append(preset)
    return [*found, "regression"]


def _is_yes_or_no(values: Array, negative: int, ignored: Hashable) -> bool:
    def among(some: Array) -> bool:
        is_known = (some == 1) | (some == negative) | (some != some)
        return bool((is_known if ignored is None else is_known | (some == spelt(ignored))).all())

    return among(values[:SAMPLE]) and among(values)


def _with_options(metric: Metric, options: Mapping[str, Any]) -> Metric:
    offered = metric.definition.options
    unset = {
        name: value
        for name, value in options.items()
        if name in offered and metric.option(name) is offered[name] and value is not offered[name]
    }
    return metric.with_params(**unset) if unset else metric
