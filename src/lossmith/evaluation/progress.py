"""`Progress`: all that an accumulator keeps of its rows, as a value that never changes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from lossmith.engine.graph import substitute
from lossmith.errors import InputError, no_rows
from lossmith.evaluation.model_names import with_first
from lossmith.inputs.batch import Batch
from lossmith.measures.metric import Metric
from lossmith.report.details import Details
from lossmith.scoring.folding import fold
from lossmith.scoring.pile import Pile
from lossmith.scoring.scheme import Request
from lossmith.scoring.state import State

Chosen = tuple[Metric, ...]


class Kept(NamedTuple):
    """For one choice of metrics."""

    # Totals pair each model with the first, so there is a pile for each model that may yet be
    # asked for as the baseline, with that one first. Only the first pile has the summaries.
    piles: Sequence[Pile]
    details: Details | None

    @classmethod
    def of(cls, request: Request, batch: Batch, nan_policy: str, baselines: int) -> Kept:
        piles = [Pile((fold(request, batch, nan_policy),))]
        for k in range(1, baselines):
            turned = replace(batch, predictions=with_first(batch.predictions, k))
            piles.append(Pile((fold(request, turned, nan_policy, summarise=False),)))
        return cls(piles, None)

    def plus(self, other: Kept) -> Kept:
        details = self.details and other.details and self.details.merge(other.details)
        pairs = zip(self.piles, other.piles, strict=True)
        return Kept([mine.plus(theirs.whole()) for mine, theirs in pairs], details)

    def against(self, baseline: int) -> tuple[State, Details | None]:
        """As if that model had been given first."""
        first, details = self.piles[0].whole(), self.details
        if not baseline:
            return first, details
        scheme, own = first.scheme, self.piles[baseline].whole()
        order = with_first(range(scheme.request.models), baseline)
        moved = (x for model in order for x in scheme.targets if x.model == model)
        inputs = {a.prediction: b.prediction for a, b in zip(scheme.targets, moved, strict=True)}
        summaries = [
            first.summaries[scheme.summaries.index((kind, tuple(substitute(args, inputs))))]
            for kind, args in scheme.summaries
        ]
        if details and details.models:
            details = replace(details, models=tuple(with_first(details.models, baseline)))
        return replace(own, scheme=scheme, summaries=summaries), details


class Progress(NamedTuple):
    # With no metrics named, each preset that still suits all the rows is kept, the best first.
    # So a truth that starts with 0 and 1 gets the same preset however it is cut into batches.
    kept: Mapping[Chosen, Kept | InputError] = {}
    models: tuple[str, ...] = ()
    rows: int = 0

    def plus(self, later: Progress) -> Progress:
        """The later rows' choices of metrics must be among these."""
        if not later.kept:
            return self
        kept = later.kept
        if self.kept:
            if later.models != self.models:
                raise InputError(
                    f"The models were {list(self.models)}, but are now {list(later.models)}."
                )
            kept = {metrics: _merged(self.kept[metrics], new) for metrics, new in kept.items()}
        if all(isinstance(each, InputError) for each in kept.values()):
            raise next(iter(kept.values()))  # type: ignore[misc]
        return Progress(kept, later.models, self.rows + later.rows)

    @property
    def best(self) -> Kept:
        if not self.kept:
            raise no_rows()
        best = next(iter(self.kept.values()))
        if isinstance(best, InputError):
            raise InputError(
                f"{best} The truth has only two classes, so it got the classification metrics. For "
                "others, name them, as in 'regression'."
            )
        return best


def _merged(a: Kept | InputError, b: Kept | InputError) -> Kept | InputError:
    if isinstance(a, InputError) or isinstance(b, InputError):
        return a if isinstance(a, InputError) else b
    try:
        return a.plus(b)
    except InputError as error:
        return error
