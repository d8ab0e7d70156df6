"""`Accumulator`: a score that is built up batch by batch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self, Unpack

import numpy as np

from lossmith.errors import InputError
from lossmith.evaluation.classes import by_class
from lossmith.evaluation.selection import Metrics, ReadingOptions, presets_for, select
from lossmith.evaluation.tabulate import Tables
from lossmith.evaluation.units import UnitTables
from lossmith.formula.arranging import batch_for
from lossmith.formula.readers import Reader
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Column
from lossmith.inputs.roles import Argument, Roles, arguments, read
from lossmith.measures.metric import Metric, NanPolicy
from lossmith.report import Comparison, Report
from lossmith.report.details import Details
from lossmith.scoring.driver import omits
from lossmith.scoring.folding import fold
from lossmith.scoring.pile import Pile
from lossmith.scoring.scheme import Request
from lossmith.scoring.state import State

Chosen = tuple[Metric, ...]
Locate = Callable[[int], str]


class _Progress(NamedTuple):
    states: Pile
    details: Details | None

    def merge(self, other: _Progress) -> _Progress:
        details = self.details and other.details and self.details.merge(other.details)
        return _Progress(self.states.plus(other.states.whole()), details)


class Accumulator:
    """Scores rows that arrive in batches, or in several processes. The options are `evaluate`'s.

    >>> running = Accumulator(["mae"])
    >>> running.update([1, 2], [1, 4])
    >>> running.update([3], [7])
    >>> running.result()["mae"]
    2.0
    """

    _paired = False
    time_ordered = False

    def __init__(
        self,
        metrics: Metrics = None,
        *,
        ci: float | None = 0.95,
        nan_policy: NanPolicy = "raise",
        details: bool = False,
        **options: Unpack[ReadingOptions],
    ) -> None:
        if ci is not None and not (isinstance(ci, float | np.floating) and 0 < ci < 1):
            raise InputError(f"ci must be a level between 0 and 1, such as 0.95, or None: {ci!r}.")
        omits(nan_policy)
        self.ci, self.nan_policy, self.has_details = ci, nan_policy, details
        self._options, self._named = options, select(metrics, options, by_class=True)
        self._models: tuple[str, ...] = ()
        self._rows = 0
        # With no metrics named, each preset that still suits all the rows is kept, the best first.
        # So a truth that starts with 0 and 1 gets the same preset however it is cut into batches.
        self._progress: dict[Chosen, _Progress | InputError] = {}

    def emptied(self, *, details: bool = False) -> Self:
        """An accumulator with the same metrics and options, and no rows."""
        other = copy(self)
        other._progress, other._rows, other.has_details = {}, 0, details
        return other

    @property
    def metrics(self) -> Chosen:
        return next(iter(self._progress), self._named)

    @property
    def is_preset(self) -> bool:
        """Whether the metrics are left to what the input holds."""
        return not self._named

    @property
    def readers(self) -> list[Reader]:
        """How the metrics read their input. For a preset, in the most lenient way."""
        return [metric.reader for metric in self._named or select("accuracy", self._options)]

    def update(
        self,
        y_true: Any,
        y_pred: Any,
        *,
        sample_weight: Any = None,
        by: Any = None,
        cluster: Any = None,
        time: Any = None,
        per: Any = None,
        columns: Mapping[str, Any] | None = None,
    ) -> None:
        """Add a batch. `y_pred` may be a dict of models. After an error, nothing has changed."""
        models = models_in(y_pred)
        if set(models) == set(self._models):
            models = {name: models[name] for name in self._models}
        given = arguments(
            Argument("y_true", y_true),
            list(models.values()),
            sample_weight=sample_weight,
            by=by,
            cluster=cluster,
            time=time,
            per=per,
            columns=columns,
        )
        seen = (
            self._rows * self.has_details
        )  # the worst rows are named by their place in the stream
        self.add(
            given.map(read), tuple(models), (lambda row: f"row {seen + row}") if seen else None
        )

    @np.errstate(all="ignore")
    def add(self, given: Roles[Column], models: tuple[str, ...], locate: Locate | None) -> None:
        """`update`, for arrays that have been read already."""
        found: dict[Chosen, _Progress | InputError] = {}
        for metrics in self._candidates(given):
            try:
                batch = batch_for(metrics, given if self.ci else replace(given, cluster=None))
                if not len(batch):
                    return
                batch.locate = locate or batch.locate
                request = self._request(metrics, len(models), batch)
                state = fold(request, batch, self.nan_policy)
                details = Details.of(batch, metrics) if self.has_details else None
                found[metrics] = _Progress(Pile((state,)), details)
            except InputError as error:
                found[metrics] = error
        self._absorb(found, models, len(given.truth.values))

    def _request(self, metrics: Chosen, models: int, batch: Batch) -> Request:
        units: Any = "rows" if not batch.cluster else "periods" if batch.is_timed else "clusters"
        if batch.per:
            return Request(metrics, models, per=units)
        return Request(metrics, models, units=units if self.ci else None, paired=self._paired)

    def _candidates(self, given: Roles[Column]) -> list[Chosen]:
        if self._named:
            return [self._named]
        suited = [select(preset, self._options) for preset in presets_for(given, self._options)]
        kept = [metrics for metrics in suited if metrics in self._progress]
        return kept or list(self._progress) or suited

    def merge(self, other: Accumulator) -> Self:
        """Add the rows that another accumulator has seen, and return this one."""
        if not isinstance(other, Accumulator):
            raise InputError(f"Only an Accumulator can be merged, not a {type(other).__name__}.")
        # By their text, since a function of the user's is another object in another process.
        mine = {repr(metrics): metrics for metrics in self._progress or filter(None, [self._named])}
        theirs = [repr(metrics) for metrics in other._progress or filter(None, [other._named])]
        if mine and theirs and not mine.keys() & theirs:
            raise InputError(
                f"Cannot merge accumulators of different metrics: {list(self.metrics)} and "
                f"{list(other.metrics)}."
            )
        if (self.ci, self.nan_policy) != (other.ci, other.nan_policy):
            raise InputError("Cannot merge accumulators whose ci or nan_policy differ.")
        if other._progress:
            shared = (pair for pair in other._progress.items() if not mine or repr(pair[0]) in mine)
            found = {mine.get(repr(metrics), metrics): each for metrics, each in shared}
            self._absorb(found, other._models, other._rows)
        return self

    def _absorb(
        self, found: dict[Chosen, _Progress | InputError], models: tuple[str, ...], rows: int
    ) -> None:
        if self._progress and models != self._models:
            raise InputError(f"The models were {list(self._models)}, but are now {list(models)}.")
        for metrics, new in found.items() if self._progress else ():
            found[metrics] = _merged(self._progress[metrics], new)
        if all(isinstance(each, InputError) for each in found.values()):
            raise next(iter(found.values()))  # type: ignore[misc]
        self._progress, self._models, self._rows = found, models, self._rows + rows

    @np.errstate(all="ignore")
    def result(self) -> Report:
        """The report for all the rows so far. More can still be added."""
        return replace(self._tables().report(self.ci), details=self._best.details)

    @np.errstate(all="ignore")
    def values(self) -> Report:
        """`result`, without the work of the intervals."""
        return replace(self._tables().report(None), details=self._best.details)

    @property
    def state(self) -> State:
        """All that is kept of the rows so far."""
        return self._best.states.whole()

    def _tables(self) -> Tables | UnitTables:
        state = by_class(self.state)
        if state.scheme.request.per:
            return UnitTables(state, self._models, self._paired, self.time_ordered)
        return Tables(state.levels(), self._models, self.time_ordered)

    @property
    def _best(self) -> _Progress:
        if not self._progress:
            raise InputError("The input is empty: there are no rows to score.")
        best = self._progress[self.metrics]
        if isinstance(best, InputError):
            raise InputError(
                f"{best} The truth has only two classes, so it got the classification metrics. For "
                "others, name them, as in 'regression'."
            )
        return best


class PairedAccumulator(Accumulator):
    """Also keeps what it takes to compare each model with the first."""

    _paired = True

    def add(self, given: Roles[Column], models: tuple[str, ...], locate: Locate | None) -> None:
        if self.time_ordered:  # each row is a period, numbered by its place in time
            times = np.arange(len(given.truth.values)) + self._rows
            given = replace(given, cluster=Column("time", times), is_timed=True)
        super().add(given, models, locate)

    @np.errstate(all="ignore")
    def comparison(self) -> Comparison:
        assert self.ci
        found = self._tables().comparison(self.ci)
        return replace(found, scores=replace(found.scores, details=self._best.details))


def _merged(a: _Progress | InputError, b: _Progress | InputError) -> _Progress | InputError:
    if isinstance(a, InputError) or isinstance(b, InputError):
        return a if isinstance(a, InputError) else b
    try:
        return a.merge(b)
    except InputError as error:
        return error


def models_in(y_pred: Any, name: str = "y_pred") -> dict[str, Argument]:
    """Each model's predictions by its name."""
    if not isinstance(y_pred, Mapping):
        return {name: Argument("y_pred", y_pred)}
    models = {str(model): Argument(f"y_pred[{str(model)!r}]", x) for model, x in y_pred.items()}
    if not models or len(models) < len(y_pred):
        raise InputError("A dict of models must have at least one, and distinct names.")
    return models
