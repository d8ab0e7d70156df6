"""Turn what a user asks for (names, presets, metrics or nothing) into metrics."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lossmith.catalog import get
from lossmith.errors import InputError
from lossmith.formula import tasks
from lossmith.inputs.batch import Batch
from lossmith.measures.metric import Metric

Metrics = str | Metric | Iterable[str | Metric] | None

PRESETS = {
    "regression": ("mae", "mse", "rmse", "max_error", "r2"),
    "classification": ("log_loss", "brier", "roc_auc", "accuracy"),
}


def select(metrics: Metrics, options: Mapping[str, Any]) -> tuple[Metric, ...]:
    """The metrics named, with the reading options set on each that takes them and lacks its own."""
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
        if metric.has_several_values:
            raise InputError(
                f"{metric} gives several values, and a report holds one for each metric."
            )
    _check_one_meaning(chosen, options)
    return chosen


def _check_one_meaning(metrics: Sequence[Metric], options: Mapping[str, Any]) -> None:
    """The predictions cannot be raw scores, or of another class, for only some of the metrics."""
    for numeric in (metric for metric in metrics if metric.task == tasks.REGRESSION):
        if options["pos_label"] not in (None, 1, "1") or options["labels"] is not None:
            raise InputError(
                f"{numeric} takes the truth as numbers, and cannot follow pos_label= or labels=. "
                "For the squared error of probabilities, use brier."
            )
        for other in metrics:
            if options["raw"] and other.task != tasks.ANY and other.link != numeric.link:
                raise InputError(
                    f"With raw=True, {numeric} and {other} would read the scores differently, as "
                    f"their links are {numeric.link} and {other.link}. Give predictions instead."
                )


def names_of(metrics: Iterable[Metric]) -> list[str]:
    """What a report calls them. Reading options show only where they tell two metrics apart."""
    short = {metric: str(metric) for metric in metrics}
    names = list(short.values())
    names = [name if names.count(name) == 1 else repr(metric) for metric, name in short.items()]
    # Two functions can share a name, as all lambdas do.
    earlier = [names[:at].count(name) for at, name in enumerate(names)]
    return [f"{name}_{n + 1}" if n else name for name, n in zip(names, earlier, strict=True)]


def preset_for(batch: Batch, options: Mapping[str, Any]) -> Metrics:
    if batch.truth.is_categorical and all(p.is_categorical for p in batch.predictions):
        return ["accuracy", "f1(average=macro)"]  # predicted labels, not probabilities
    says_classes = options["pos_label"] is not None or options["labels"] is not None
    has_class_columns = batch.predictions[0].width and not batch.truth.width
    is_classification = batch.truth.is_categorical or says_classes or has_class_columns
    return "classification" if is_classification or options["raw"] else "regression"


def _with_options(metric: Metric, options: Mapping[str, Any]) -> Metric:
    offered = metric.definition.options
    unset = {
        name: value
        for name, value in options.items()
        if name in offered and metric.option(name) is offered[name] and value is not offered[name]
    }
    return metric.with_params(**unset) if unset else metric
