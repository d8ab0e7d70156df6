"""`Accumulator`: a score that is built up batch by batch."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache
from typing import Any, Self, Unpack

import numpy as np

from lossmith.errors import InputError
from lossmith.evaluation.checkpoints import Synced, from_checkpoint, to_checkpoint
from lossmith.evaluation.classes import by_class
from lossmith.evaluation.model_names import MOST_MODELS, check_can_compare, led_by, models_in
from lossmith.evaluation.progress import Chosen, Kept, Progress
from lossmith.evaluation.selection import Metrics, ReadingOptions, presets_for, select
from lossmith.evaluation.tabulate import Tables
from lossmith.evaluation.units import UnitTables
from lossmith.formula.arranging import batch_for
from lossmith.formula.readers import Reader
from lossmith.inputs.batch import Batch, Locate
from lossmith.inputs.columns import Column
from lossmith.inputs.roles import Argument, Roles, arguments, read
from lossmith.measures.metric import NanPolicy
from lossmith.report import Comparison, Report
from lossmith.report.details import Details
from lossmith.scoring.backlog import Backlog
from lossmith.scoring.driver import omits
from lossmith.scoring.scheme import Request
from lossmith.scoring.state import State

_MOST_BASELINES = 4  # Each costs a pass, so with more models only the first is one.

_known_request = lru_cache(maxsize=256)(Request)  # which has worked out its readers and its hash


class Accumulator:
    """Scores rows that arrive in batches, or in several processes.

    The options are those of `evaluate` and `compare`, and:

    Args:
        baseline: The one model that `compare` will be asked to compare with. It comes first.
        paired: Keep what `compare` needs. For two models or more, that is every row for metrics
            such as `f1`, and a pass for each possible baseline.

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
        details: bool = False,
        baseline: str | None = None,
        paired: bool = True,
        time_ordered: bool = False,
        **options: Unpack[ReadingOptions],
    ) -> None:
        if ci is not None and not (isinstance(ci, float | np.floating) and 0 < ci < 1):
            raise InputError(f"ci must be a level between 0 and 1, such as 0.95, or None: {ci!r}.")
        omits(nan_policy)
        self.ci, self.nan_policy, self.has_details = ci, nan_policy, details
        self.baseline = None if baseline is None else str(baseline)
        self.paired, self.time_ordered = bool(paired and ci), bool(time_ordered)
        self._options, self._named = options, select(metrics, options, by_class=True)
        self._has_truth = all(metric.task.has_truth for metric in self._named)
        self.reset()

    def reset(self) -> None:
        """Forget all the rows. The metrics and options stay."""
        self._progress = Progress()
        self._backlog: Backlog | None = None
        self._synced: Synced | None = None

    def emptied(self, *, details: bool = False) -> Self:
        """An accumulator with the same metrics and options, and no rows."""
        other = object.__new__(type(self))  # `copy` would first fold the backlog
        vars(other).update(vars(self), has_details=details)
        other.reset()
        return other

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle has no backlog: its rows are folded in."""
        progress, synced = self._plus(self._waiting())
        return vars(self) | {"_progress": progress, "_synced": synced, "_backlog": None}

    @property
    def metrics(self) -> Chosen:
        return next(iter(self._progress.kept), self._named)

    @property
    def is_preset(self) -> bool:
        """Whether the metrics are left to what the input holds."""
        return not self._named

    @property
    def readers(self) -> list[Reader]:
        """How the metrics read their input. For a preset, in the most lenient way."""
        return [metric.reader for metric in self._named or select("accuracy", self._options)]

    @property
    def _settings(self) -> dict[str, Any]:
        names = "ci", "nan_policy", "baseline", "paired", "time_ordered"
        return {name: getattr(self, name) for name in names}

    def takes_truth(self, y_true: Any) -> bool:
        """Whether there is a truth. It must be given just if the metrics take one."""
        if y_true is None and not self._has_truth:
            if other := next((x for x in self._named if x.task.has_truth), None):
                raise InputError(f"{other} needs y_true, so it cannot go with ready-made scores.")
        elif y_true is None:
            raise InputError(
                "Give y_true or, if the rows already have scores, name the metric mean_score "
                "(higher is better) or mean_loss (lower is better)."
            )
        elif not self._has_truth:
            name = next(x for x in self._named if not x.task.has_truth)
            raise InputError(f"{name} averages ready-made scores, so it takes no y_true.")
        return self._has_truth

    # Rows come in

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
        models, known, backlog = models_in(y_pred), self._progress.models, self._backlog
        if tuple(models) != known and (self.baseline or known):
            is_known = set(models) == set(known)
            order = known if is_known else led_by(list(models), self.baseline)
            models = {name: models[name] for name in order}
        if not self.takes_truth(y_true):
            y_true = next(iter(models.values())).data
        is_plain = by is cluster is time is per is columns is None
        if backlog and is_plain and tuple(models) == known:
            if backlog.is_full:
                self._settle()
            if backlog.takes([y_true, *[x.data for x in models.values()]], sample_weight):
                return
        given = arguments(
            Argument("y_true", y_true) if self._has_truth else next(iter(models.values())),
            list(models.values()),
            sample_weight=sample_weight,
            by=by,
            cluster=cluster,
            time=time,
            per=per,
            columns=columns,
        ).map(read)
        # The worst rows are named by their place in the stream.
        seen = self._progress.rows * self.has_details
        batch = self.add(given, tuple(models), (lambda row: f"row {seen + row}") if seen else None)
        if batch and is_plain and not self.has_details and len(self._progress.kept) == 1:
            self._backlog = Backlog.after(self._request(self.metrics, batch), batch)

    def add(
        self, given: Roles[Column], models: tuple[str, ...], locate: Locate | None
    ) -> Batch | None:
        """`update`, for arrays that have been read already. It gives them as rows."""
        self._settle()
        new, batch = self._folded(given, models, locate)
        self._progress, self._synced = self._plus(new)
        self._backlog = None
        return batch

    @np.errstate(all="ignore")
    def _folded(
        self, given: Roles[Column], models: tuple[str, ...], locate: Locate | None
    ) -> tuple[Progress, Batch | None]:
        rows, batch = len(given.truth.values), None
        if self.paired and len(models) > MOST_MODELS:
            raise InputError(
                f"A comparison takes up to {MOST_MODELS:,} models, not {len(models):,}. To score "
                "them without comparing, use evaluate, or an Accumulator with paired=False."
            )
        if self.time_ordered:  # each row is a period, numbered by its place in time
            if given.cluster:
                other = "time" if given.is_timed else "cluster"
                raise InputError(f"Give {other}= or time_ordered=, not both.")
            times = Column("time", np.arange(rows) + self._progress.rows)
            given = replace(given, cluster=times, is_timed=True)
        is_open = self.paired and self.baseline is None and len(models) <= _MOST_BASELINES
        found: dict[Chosen, Kept | InputError] = {}
        for metrics in self._candidates(given):
            try:
                batch = batch_for(metrics, given if self.ci else replace(given, cluster=None))
                if not len(batch):
                    return Progress(), None
                batch.locate = locate or batch.locate
                request = self._request(metrics, batch)
                kept = Kept.of(request, batch, self.nan_policy, len(models) if is_open else 1)
                details = Details.of(batch, metrics) if self.has_details else None
                found[metrics] = Kept(kept.piles, details)
            except InputError as error:
                found[metrics] = error
        return Progress(found, models, rows), batch

    def _request(self, metrics: Chosen, batch: Batch) -> Request:
        units: Any = "rows" if not batch.cluster else "periods" if batch.is_timed else "clusters"
        models = len(batch.predictions)
        if batch.per:
            return _known_request(metrics, models, per=units)
        paired = self.paired and models > 1
        return _known_request(metrics, models, units=units if self.ci else None, paired=paired)

    def _candidates(self, given: Roles[Column]) -> list[Chosen]:
        if self._named:
            return [self._named]
        suited = presets_for(given, self._options)
        kept = [metrics for metrics in suited if metrics in self._progress.kept]
        return kept or list(self._progress.kept) or suited

    def _waiting(self) -> Progress:
        """Of the rows in the backlog, which stay there, so that a result changes no later bit."""
        if not (self._backlog and self._backlog.rows):
            return Progress()
        models = self._progress.models
        truth, *others = (Column("An earlier batch", x) for x in self._backlog.joined())
        given = Roles(truth, others[: len(models)], next(iter(others[len(models) :]), None))
        return self._folded(given, models, None)[0]

    def _settle(self) -> None:
        if self._backlog and self._backlog.rows:
            self._progress, self._synced = self._plus(self._waiting())
            self._backlog.clear()

    def _plus(self, new: Progress) -> tuple[Progress, Synced | None]:
        progress, synced = self._progress.plus(new), self._synced
        return progress, synced and synced._replace(since=synced.since.plus(new))

    # Other accumulators, processes and runs

    def merge(self, other: Accumulator) -> Self:
        """Add the rows that another accumulator has seen, and return this one."""
        if not isinstance(other, Accumulator):
            raise InputError(f"Only an Accumulator can be merged, not a {type(other).__name__}.")
        # By their text, since a function of the user's is another object in another process.
        mine = {repr(x): x for x in self._progress.kept or filter(None, [self._named])}
        theirs = [repr(x) for x in other._progress.kept or filter(None, [other._named])]
        if mine and theirs and not mine.keys() & theirs:
            raise InputError(
                f"Cannot merge accumulators of different metrics: {list(self.metrics)} and "
                f"{list(other.metrics)}."
            )
        if unlike := [name for name, x in self._settings.items() if x != other._settings[name]]:
            raise InputError(f"Cannot merge accumulators whose {' and '.join(unlike)} differ.")
        if self.time_ordered and self._progress.rows and other._progress.rows:
            raise InputError("Cannot merge rows that are time_ordered. Give each its time=.")
        self._settle()
        new = copy(other)._progress
        shared = (pair for pair in new.kept.items() if not mine or repr(pair[0]) in mine)
        kept = {mine.get(repr(metrics), metrics): each for metrics, each in shared}
        self._progress, self._synced = self._plus(new._replace(kept=kept))
        self._backlog = None
        return self

    def sync(self, group: Any = None) -> Self:
        """Give this accumulator the rows of every ``torch.distributed`` rank, and return it.

        Every rank of the process `group` must call it, even one with no rows. No row is counted
        twice, however often it is called with that group. In a single process it does nothing.
        """
        ranks = sys.modules.get("torch.distributed")
        if not (ranks and ranks.is_available() and ranks.is_initialized()):
            return self

        def from_all(own: Any) -> list[Any]:
            found = [None] * ranks.get_world_size(group)
            ranks.all_gather_object(found, own, group)
            return found

        own = copy(self)
        tokens = from_all(own._synced and own._synced.token)
        if own._synced and own._synced.token in tokens[: ranks.get_rank(group)]:
            own._progress = own._synced.since  # a lower rank sends the rows that they share
        own._synced, whole = None, self.emptied()
        sent = from_all((own, os.urandom(16).hex()))
        for each, _ in sent:
            whole.merge(each)
        self._progress, self._backlog, self._synced = whole._progress, None, Synced(sent[0][1])
        return self

    def state_dict(self) -> dict[str, Any]:
        """The rows so far as dicts, lists, text and numbers, which later releases can load too.

        The plots of ``details=True`` are left out.
        """
        return to_checkpoint(*self._plus(self._waiting()), self._named, self._settings)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replace the rows with those of an accumulator that had the same metrics and options."""
        found = from_checkpoint(state_dict, self._named, self._settings, self._options)
        (self._progress, self._synced), self._backlog = found, None

    # Results

    @property
    def state(self) -> State:
        """All that is kept of the rows so far."""
        return self._best.against(0)[0]

    @property
    def _best(self) -> Kept:
        return self._progress.plus(self._waiting()).best

    def result(self) -> Report:
        """The report for all the rows so far. More can still be added."""
        return self._report(self.ci)

    def values(self) -> Report:
        """`result`, without the work of the intervals."""
        return self._report(None)

    @np.errstate(all="ignore")
    def _report(self, level: float | None) -> Report:
        state, details = self._best.against(0)
        report = self._tables(state, self._progress.models, paired=False).report(level)
        return replace(report, details=details) if details else report

    @np.errstate(all="ignore")
    def compare(self, baseline: str | None = None) -> Comparison:
        """What `compare` gives for all the rows so far. The baseline is by default the first."""
        kept, models = self._best, self._progress.models
        check_can_compare(models, self.ci)
        assert self.ci
        order = led_by(models, baseline)
        if not self.paired:
            raise InputError("With paired=False, an accumulator keeps nothing to compare by.")
        if models.index(order[0]) >= len(kept.piles):
            raise InputError(
                f"The rows were paired with {models[0]!r} alone, since it was named as the "
                f"baseline or there are over {_MOST_BASELINES} models. Name another from the "
                f"start: Accumulator(..., baseline={order[0]!r})."
            )
        state, details = kept.against(models.index(order[0]))
        found = self._tables(state, order, paired=True).comparison(self.ci)
        return replace(found, scores=replace(found.scores, details=details))

    def _tables(self, state: State, models: Sequence[str], paired: bool) -> Tables | UnitTables:
        state = by_class(state)
        if state.scheme.request.per:
            return UnitTables(state, models, paired, self.time_ordered)
        return Tables(state.levels(), models, self.time_ordered)
