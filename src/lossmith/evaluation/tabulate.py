"""Lay a state's estimates out as the rows and notes of a report."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lossmith.errors import count_of
from lossmith.evaluation.selection import names_of
from lossmith.inputs.columns import Array
from lossmith.inputs.labels import MOST_LISTED, listed
from lossmith.measures.metric import omitted_note
from lossmith.report import Comparison, Difference, Report, Row
from lossmith.report.leaderboard import Evidence
from lossmith.report.records import R, Records, groups_of
from lossmith.scoring.state import State, infinite_loss, suspect_rows
from lossmith.uncertainty import blow_ups
from lossmith.uncertainty.confidence_set import ConfidenceSet
from lossmith.uncertainty.differences import Differences
from lossmith.uncertainty.estimates import Estimates


class Tables:
    """The overall rows come first, then those of each segment. The caller silences NumPy."""

    def __init__(self, levels: Sequence[State], models: Sequence[str], time_ordered: bool) -> None:
        self.state, self.models, self.targets = levels[-1], models, levels[-1].scheme.targets
        self.names = names_of(self.state.scheme.request.metrics) * len(models)
        found = (Estimates(level, may_be_stacked=time_ordered) for level in levels)
        self.levels = [(estimates, _Segments(estimates)) for estimates in found]

    def report(self, level: float | None) -> Report:
        notes, numbers = list(self._notes()), []
        for estimates, segments in self.levels:
            values = np.array(estimates.values)
            if not level:
                low = high = np.full(values.shape, np.nan)
            else:
                ends = [estimates.interval(t, level) for t in range(len(values))]
                low, high = np.array(ends).swapaxes(0, 1)
                if np.count_nonzero(lacking := np.isnan(low) & np.isfinite(values)):
                    missing = dict(enumerate(lacking))
                    notes += self._withheld("No interval for", missing, estimates, segments)
            numbers.append(segments.lines(value=values, low=low, high=high))
        records = self._records(Row, numbers, range(len(self.targets)))
        metrics = dict(zip(self.names, self.state.scheme.request.metrics, strict=False))
        return Report(
            records,
            notes,
            level=level,
            omitted=self.state.omitted,
            directions={name: x.definition.best for name, x in metrics.items()},
            bounds={name: (x.range.low, x.range.high) for name, x in metrics.items()},
        )

    def comparison(self, level: float) -> Comparison:
        """Each model against the first."""
        scores = self.report(level)
        notes, numbers = list(scores.notes), list[dict[str, Array]]()
        for estimates, segments in self.levels:
            found = Differences(estimates, level)
            adjusted = found.adjusted()
            if not numbers:
                evidence = self._evidence(found)
            numbers.append(
                segments.lines(
                    difference=found.changes,
                    low=found.lows,
                    high=found.highs,
                    p_value=found.p_values,
                    p_holm=found.holm(),
                    p_adjusted=adjusted,
                )
            )
            untested = np.isnan(adjusted) & np.isfinite(found.changes)
            missing = dict(zip(found.targets, untested, strict=True))
            notes += self._withheld("No test of", missing, estimates, segments)
        baseline = [self.models[0]] * len(found.targets)
        records = self._records(Difference, numbers, found.targets, baseline=baseline)
        # Only a gate asks for the chances, but a comparison must not hold on to summaries' rows.
        chances = self._chances() if self.state.summaries else _Later(self._chances)
        return Comparison(
            records, notes, scores, scores.directions, level, chances=chances, evidence=evidence
        )

    def _evidence(self, overall: Differences) -> dict[str, dict[str, Evidence]]:
        """Against each of three or more models, by each metric that has a direction."""
        found: dict[str, dict[str, Evidence]] = {}
        for j, metric in enumerate(self.state.scheme.request.metrics):
            if len(self.models) > 2 and metric.definition.best != "nominal":
                own = ConfidenceSet(overall, j, self.models)
                each = map(Evidence, own.p_values().tolist(), own.strengths().tolist())
                found[self.names[j]] = dict(
                    zip((self.models[k] for k in own.order), each, strict=True)
                )
        return found

    def _records(
        self, kind: type[R], levels: list[dict[str, Array]], targets: range, **names: list[str]
    ) -> Records[R]:
        names["model"] = [self.models[self.targets[t].model] for t in targets]
        names["metric"] = [self.names[t] for t in targets]
        numbers = {name: np.concatenate([x[name] for x in levels]) for name in levels[0]}
        return Records(kind, self.levels[-1][1].keys, names, numbers)

    @np.errstate(all="ignore")
    def _chances(self) -> list[float]:
        """For each row of the comparison."""
        count, whole = len(self.state.scheme.request.metrics), self.levels[0][0]
        targets, found = range(count, len(self.targets)), []
        for estimates, segments in self.levels:
            each = [blow_ups.chances(whole, estimates, t, t % count) for t in targets]
            found += np.transpose(each)[segments.order].ravel().tolist()
        return found

    def _withheld(
        self, lead: str, missing: dict[int, Array], estimates: Estimates, segments: "_Segments"
    ) -> Iterator[str]:
        """One note for all the targets that lack an interval or a test for the same reason."""
        alike: dict[tuple[str, bytes], list[int]] = {}
        for t, unexplained in missing.items():
            masks: dict[str, Array] = {}
            for mask, reason in estimates.reasons(t) if np.count_nonzero(unexplained) else ():
                masks[reason] = masks.get(reason, False) | (unexplained & mask)
                unexplained = unexplained & ~mask
            for reason, mask in masks.items():
                if mask.any():
                    alike.setdefault((reason, mask.tobytes()), []).append(t)
        for (reason, where), targets in alike.items():
            spared = {self.names[t] for t in missing.keys() - targets}  # in some other model
            names = dict.fromkeys(
                self.names[t]
                + f" of {self.models[self.targets[t].model]}" * (self.names[t] in spared)
                for t in targets
            )
            place = segments.place(np.frombuffer(where, bool))
            yield f"{lead} {', '.join(names)}{place}: {reason}."

    def _notes(self) -> Iterator[str]:
        if self.state.omitted:
            yield omitted_note(self.state.omitted)
        yield from map(str, suspect_rows(self.state.noted, self.models))
        for estimates, segments in self.levels:
            lacking = np.isnan(estimates.values) & (estimates.counts > 0)
            if not estimates.counts.all():
                yield f"No row counts{segments.place(estimates.counts == 0)}."
            for t, (target, name) in enumerate(zip(self.targets, self.names, strict=True)):
                owner = f"{self.models[target.model]}: " * (len(self.models) > 1)
                unexplained = lacking[t]
                for mask, reason in estimates.scores[t].undefined:
                    if (unexplained & mask).any():
                        place = segments.place(unexplained & mask)
                        yield f"{owner}{name} is undefined{place}: {reason}."
                        unexplained &= ~mask
                if not segments.keys.columns and self.state.infinite and self.state.infinite[t]:
                    yield owner + str(infinite_loss(name, self.state.infinite[t]))


class _Later(Sequence[float]):
    """Numbers that are worked out when they are first read, or pickled."""

    def __init__(self, work: Callable[[], list[float]]) -> None:
        self._work = work

    @cached_property
    def _numbers(self) -> list[float]:
        return self._work()

    def __getitem__(self, at: Any) -> Any:
        return self._numbers[at]

    def __len__(self) -> int:
        return len(self._numbers)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self._numbers,)


class _Segments:
    """In the order in which they are reported."""

    def __init__(self, estimates: Estimates) -> None:
        self.order = estimates.keys.order(estimates.state.orders)
        self.keys, self.counts = estimates.keys.take(self.order), estimates.counts.astype(np.int64)

    def lines(self, **fields: Array) -> dict[str, Array]:
        """Fields with a line for each target, turned to have one for each segment, and with n."""
        fields["n"] = self.counts[None].repeat(len(fields["low"]), axis=0)
        return {name: x.T.take(self.order, axis=0) for name, x in fields.items()}

    def place(self, mask: Array) -> str:
        if not self.keys.columns:
            return ""
        chosen = np.flatnonzero(mask[self.order])
        some = groups_of(self.keys.take(chosen[:MOST_LISTED]))
        return f" in {count_of(len(chosen), 'group')} ({listed(some, len(chosen))})"
