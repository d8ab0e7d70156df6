"""`Accumulator`: a score that is built up batch by batch."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from lossmith.core.batch import Batch
from lossmith.core.columns import as_column
from lossmith.core.metric import NanPolicy, omitted_note
from lossmith.core.plan import fold, omits
from lossmith.core.scheme import Request
from lossmith.core.state import State
from lossmith.errors import InputError
from lossmith.evaluation.selection import Metrics, names_of, preset_for, select
from lossmith.report import Report, Row


class Accumulator:
    """Scores rows that arrive in batches, or in several processes. The options are `evaluate`'s.

    >>> running = Accumulator(["mae"])
    >>> running.update([1, 2], [1, 4])
    >>> running.update([3], [7])
    >>> running.result()["mae"]
    2.0
    """

    def __init__(
        self,
        metrics: Metrics = None,
        *,
        ci: float | None = 0.95,
        nan_policy: NanPolicy = "raise",
        pos_label: Hashable = None,
        labels: Sequence[Hashable] | None = None,
        raw: bool = False,
    ) -> None:
        if ci is not None and not (isinstance(ci, float | np.floating) and 0 < ci < 1):
            raise InputError(f"ci must be a level between 0 and 1, such as 0.95, or None: {ci!r}.")
        omits(nan_policy)
        self.ci, self.nan_policy = ci, nan_policy
        self._options = {"pos_label": pos_label, "labels": labels, "raw": raw}
        self.metrics = select(metrics, self._options)
        self._models: tuple[str, ...] = ()
        self._state: State | None = None

    def update(self, y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> None:
        """Add a batch. `y_pred` may be a dict of models. After an error, nothing has changed."""
        models = models_in(y_pred, "y_pred")
        if set(models) == set(self._models):
            models = {name: models[name] for name in self._models}
        names = [f"y_pred[{m!r}]" for m in models] if isinstance(y_pred, Mapping) else ["y_pred"]
        predictions = list(map(as_column, models.values(), names))
        weight = None if sample_weight is None else as_column(sample_weight, "sample_weight")
        self.add(Batch(as_column(y_true, "y_true"), predictions, weight), tuple(models))

    @np.errstate(all="ignore")
    def add(self, batch: Batch, models: tuple[str, ...]) -> None:
        """`update`, for a batch that has been read already."""
        if len(batch):
            metrics = self.metrics or select(preset_for(batch, self._options), self._options)
            self._absorb(fold(Request(metrics, len(models)), batch, self.nan_policy), models)

    def merge(self, other: Accumulator) -> Self:
        """Add the rows that another accumulator has seen, and return this one."""
        if not isinstance(other, Accumulator):
            raise InputError(f"Only an Accumulator can be merged, not a {type(other).__name__}.")
        mine, theirs = list(map(repr, self.metrics)), list(map(repr, other.metrics))
        if mine and theirs and mine != theirs:
            raise InputError(
                f"Cannot merge accumulators of different metrics: {mine} and {theirs}."
            )
        if (self.ci, self.nan_policy) != (other.ci, other.nan_policy):
            raise InputError("Cannot merge accumulators whose ci or nan_policy differ.")
        if other._state:
            self._absorb(other._state, other._models)
        return self

    def _absorb(self, state: State, models: tuple[str, ...]) -> None:
        if self._state and models != self._models:
            raise InputError(f"The models were {list(self._models)}, but are now {list(models)}.")
        self._state = self._state.merge(state) if self._state else state
        self._models, self.metrics = models, self._state.scheme.request.metrics

    @np.errstate(all="ignore")
    def result(self) -> Report:
        """The report for all the rows so far. More can still be added."""
        state = self._state
        if state is None:
            raise InputError("The input is empty: there are no rows to score.")
        rows, notes = [], [omitted_note(state.omitted)] if state.omitted else []
        names = names_of(self.metrics) * len(self._models)
        for target, name, score in zip(state.scheme.targets, names, state.scores(), strict=True):
            model = self._models[target.model]
            rows.append(Row(model, None, name, score.value, None, None, state.count))
            if score.warning:
                notes.append(f"{model}: " * (len(self._models) > 1) + str(score.warning))
        return Report(rows, notes)


def models_in(y_pred: Any, name: str) -> dict[str, Any]:
    """Each model's predictions by its name."""
    if not isinstance(y_pred, Mapping):
        return {name: y_pred}
    models = {str(model): predictions for model, predictions in y_pred.items()}
    if not models or len(models) < len(y_pred):
        raise InputError("A dict of models must have at least one, and distinct names.")
    return models
