"""`Accumulator`: a score that is built up batch by batch."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from lossmith.errors import InputError
from lossmith.evaluation.selection import Metrics, preset_for, select
from lossmith.evaluation.tabulate import Tables
from lossmith.formula.readers import Reader
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Column, as_column, as_labels
from lossmith.inputs.periods import as_periods
from lossmith.measures.metric import NanPolicy
from lossmith.report import Comparison, Report
from lossmith.report.details import Details
from lossmith.scoring.plan import fold, omits
from lossmith.scoring.scheme import Request
from lossmith.scoring.state import State


class Accumulator:
    """Scores rows that arrive in batches, or in several processes. The options are `evaluate`'s.

    >>> running = Accumulator(["mae"])
    >>> running.update([1, 2], [1, 4])
    >>> running.update([3], [7])
    >>> running.result()["mae"]
    2.0
    """

    _paired = False

    def __init__(
        self,
        metrics: Metrics = None,
        *,
        ci: float | None = 0.95,
        nan_policy: NanPolicy = "raise",
        pos_label: Hashable = None,
        labels: Sequence[Hashable] | None = None,
        raw: bool = False,
        details: bool = False,
    ) -> None:
        if ci is not None and not (isinstance(ci, float | np.floating) and 0 < ci < 1):
            raise InputError(f"ci must be a level between 0 and 1, such as 0.95, or None: {ci!r}.")
        omits(nan_policy)
        self.ci, self.nan_policy = ci, nan_policy
        self._options = {"pos_label": pos_label, "labels": labels, "raw": raw}
        self.metrics = select(metrics, self._options)
        self._models: tuple[str, ...] = ()
        self._state: State | None = None
        self._details = Details() if details else None

    def emptied(self, *, details: bool = False) -> Self:
        """An accumulator with the same metrics and options, and no rows."""
        other = copy(self)
        other._state, other._details = None, Details() if details else None
        return other

    @property
    def readers(self) -> list[Reader]:
        """How the metrics read their input. Until a preset is chosen, in the most lenient way."""
        return [metric.reader for metric in self.metrics or select("accuracy", self._options)]

    def update(
        self,
        y_true: Any,
        y_pred: Any,
        *,
        sample_weight: Any = None,
        by: Any = None,
        cluster: Any = None,
        time: Any = None,
    ) -> None:
        """Add a batch. `y_pred` may be a dict of models. After an error, nothing has changed."""
        models = models_in(y_pred, "y_pred")
        if set(models) == set(self._models):
            models = {name: models[name] for name in self._models}
        names = [f"y_pred[{m!r}]" for m in models] if isinstance(y_pred, Mapping) else ["y_pred"]
        check_one_unit(cluster=cluster, time=time)
        units = None if cluster is None else as_labels(cluster, "cluster")
        batch = Batch(
            as_column(y_true, "y_true"),
            list(map(as_column, models.values(), names)),
            None if sample_weight is None else as_column(sample_weight, "sample_weight"),
            by=[as_labels(column, "by") for column in _columns_in(by)],
            cluster=units if time is None else as_periods(time, "time"),
            is_timed=time is not None,
        )
        if self._details and self._state:  # the worst rows are named by their place in the stream
            seen = self._state.rows
            batch.locate = lambda row: f"row {seen + row}"
        self.add(batch, tuple(models))

    @np.errstate(all="ignore")
    def add(self, batch: Batch, models: tuple[str, ...]) -> None:
        """`update`, for a batch that has been read already."""
        if len(batch):
            metrics = self.metrics or select(preset_for(batch, self._options), self._options)
            if self.ci is None:
                batch = replace(batch, cluster=None)
            units: Any = self.ci and (
                "periods" if batch.is_timed else "clusters" if batch.cluster else "rows"
            )
            request = Request(metrics, len(models), units=units, paired=self._paired)
            state = fold(request, batch, self.nan_policy)
            self._absorb(state, models, self._details and Details.of(batch, metrics))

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
            self._absorb(other._state, other._models, other._details)
        return self

    def _absorb(self, state: State, models: tuple[str, ...], details: Details | None) -> None:
        if self._state and models != self._models:
            raise InputError(f"The models were {list(self._models)}, but are now {list(models)}.")
        self._state = self._state.merge(state) if self._state else state
        self._models, self.metrics = models, self._state.scheme.request.metrics
        self._details = self._details and details and self._details.merge(details)

    @np.errstate(all="ignore")
    def result(self) -> Report:
        """The report for all the rows so far. More can still be added."""
        return replace(self._tables().report(self.ci), details=self._details)

    @np.errstate(all="ignore")
    def values(self) -> Report:
        """`result`, without the work of the intervals."""
        return replace(self._tables().report(None), details=self._details)

    def _tables(self) -> Tables:
        if self._state is None:
            raise InputError("The input is empty: there are no rows to score.")
        return Tables(self._state, self._models)


class PairedAccumulator(Accumulator):
    """Also keeps what it takes to compare each model with the first."""

    _paired = True
    time_ordered = False

    def add(self, batch: Batch, models: tuple[str, ...]) -> None:
        if self.time_ordered:  # each row is a period, numbered by its place in time
            times = np.arange(len(batch)) + (self._state.rows if self._state else 0)
            batch = replace(batch, cluster=Column("time", times), is_timed=True)
        super().add(batch, models)

    @np.errstate(all="ignore")
    def comparison(self) -> Comparison:
        assert self.ci
        found = self._tables().comparison(self.ci)
        return replace(found, scores=replace(found.scores, details=self._details))


def check_one_unit(**options: Any) -> None:
    """Each of these options says which rows may be correlated."""
    given = [f"{name}=" for name, value in options.items() if value is not None]
    if len(given) > 1:
        raise InputError(f"Give {given[0]} or {given[1]}, not both.")


def _columns_in(by: Any) -> Sequence[Any]:
    """One column, or several as a list, a dict, a frame or a 2-D array."""
    if isinstance(by, Mapping):
        return list(by.values())
    if hasattr(by, "columns"):
        return [by[name] for name in getattr(by, "column_names", by.columns)]
    if isinstance(by, np.ndarray) and by.ndim == 2:
        return list(by.T)
    if (
        isinstance(by, list | tuple)
        and by
        and not isinstance(by[0], str | tuple)
        and hasattr(by[0], "__len__")
    ):
        return by
    return [] if by is None else [by]


def models_in(y_pred: Any, name: str) -> dict[str, Any]:
    """Each model's predictions by its name."""
    if not isinstance(y_pred, Mapping):
        return {name: y_pred}
    models = {str(model): predictions for model, predictions in y_pred.items()}
    if not models or len(models) < len(y_pred):
        raise InputError("A dict of models must have at least one, and distinct names.")
    return models
