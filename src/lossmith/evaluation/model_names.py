"""The models that are scored together, by name."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from lossmith.errors import InputError, did_you_mean
from lossmith.inputs.roles import Argument

T = TypeVar("T")

MOST_MODELS = 1000  # in a comparison, which keeps sums for each two of them
_MOST_SCORED = 10_000  # without one


def models_in(y_pred: Any, name: str = "y_pred") -> dict[str, Argument]:
    """Each model's predictions by its name."""
    if not isinstance(y_pred, Mapping):
        return {name: Argument("y_pred", y_pred)}
    if len(y_pred) > _MOST_SCORED:
        raise InputError(
            f"y_pred is a dict of {len(y_pred):,} models. A report takes up to {_MOST_SCORED:,}, "
            f"and a comparison up to {MOST_MODELS:,} models."
        )
    models = {str(model): Argument(f"y_pred[{str(model)!r}]", x) for model, x in y_pred.items()}
    if not models or len(models) < len(y_pred):
        raise InputError("A dict of models must have at least one, and distinct names.")
    return models


def with_first(items: Sequence[T], k: int) -> list[T]:
    return [items[k], *items[:k], *items[k + 1 :]]


def led_by(models: Sequence[str], baseline: str | None) -> list[str]:
    if baseline is not None and str(baseline) not in models:
        raise InputError(f"There is no model {baseline!r}.{did_you_mean(str(baseline), models)}")
    return with_first(models, 0 if baseline is None else models.index(str(baseline)))


def check_can_compare(models: Sequence[str], ci: float | None) -> None:
    if len(models) < 2:
        raise InputError("A comparison needs at least two models: a baseline and another.")
    if ci is None:
        raise InputError("A comparison needs a level, such as ci=0.95.")
