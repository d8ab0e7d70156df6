"""Lay a state's estimates out as the rows and notes of a report."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, repeat
from typing import Any

import numpy as np

from lossmith.errors import count_of
from lossmith.evaluation.selection import names_of
from lossmith.inputs.columns import Array
from lossmith.inputs.groups import Key, key_order
from lossmith.inputs.labels import listed
from lossmith.measures.metric import omitted_note
from lossmith.report import MISSING, Comparison, Difference, Report, Row
from lossmith.scoring.state import State, infinite_loss
from lossmith.uncertainty import blow_ups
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
        rows: list[Row] = []
        notes = list(self._notes())
        for estimates, segments in self.levels:
            none = np.full((2, len(estimates.keys)), np.nan)
            columns, missing = [], {}
            for t, (target, name) in enumerate(zip(self.targets, self.names, strict=True)):
                ends = estimates.interval(t, level) if level else none
                fields = segments.fields(name, estimates.values[t], *ends)
                columns.append(map(Row, repeat(self.models[target.model]), *fields))
                if level:
                    missing[t] = np.isnan(ends[0]) & np.isfinite(estimates.values[t])
            rows += chain.from_iterable(zip(*columns, strict=True))
            notes += self._withheld("No interval for", missing, estimates, segments)
        return Report(rows, notes, level=level, omitted=self.state.omitted)

    def comparison(self, level: float) -> Comparison:
        """Each model against the first."""
        metrics = self.state.scheme.request.metrics
        rows: list[Difference] = []
        scores = self.report(level)
        notes = list(scores.notes)
        for estimates, segments in self.levels:
            found = Differences(estimates, level)
            numbers = found.changes, found.lows, found.highs, found.p_values, found.holm()
            columns, missing = [], {}
            for t, *own in zip(found.targets, *numbers, found.adjusted(), strict=True):
                pair = repeat(self.models[self.targets[t].model]), repeat(self.models[0])
                *fields, adjusted, counts = segments.fields(self.names[t], *own)
                columns.append(map(Difference, *pair, *fields, counts, adjusted))
                missing[t] = np.isnan(own[-1]) & np.isfinite(own[0])
            rows += chain.from_iterable(zip(*columns, strict=True))
            notes += self._withheld("No test of", missing, estimates, segments)
        best = {
            name: metric.definition.best for name, metric in zip(self.names, metrics, strict=False)
        }
        return Comparison(rows, notes, scores, best, level, chances=self._chances())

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
            for mask, reason in estimates.reasons(t) if unexplained.any() else ():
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
        for estimates, segments in self.levels:
            if (estimates.counts == 0).any():
                yield f"No row counts{segments.place(estimates.counts == 0)}."
            for t, (target, name) in enumerate(zip(self.targets, self.names, strict=True)):
                owner = f"{self.models[target.model]}: " * (len(self.models) > 1)
                unexplained = np.isnan(estimates.values[t]) & (estimates.counts > 0)
                for mask, reason in estimates.scores[t].undefined:
                    if (unexplained & mask).any():
                        place = segments.place(unexplained & mask)
                        yield f"{owner}{name} is undefined{place}: {reason}."
                        unexplained &= ~mask
                if segments.groups == [None] and self.state.infinite and self.state.infinite[t]:
                    yield owner + str(infinite_loss(name, self.state.infinite[t]))


class _Segments:
    """In the order in which they are reported."""

    def __init__(self, estimates: Estimates) -> None:
        self.order = np.array(key_order(estimates.keys, estimates.state.orders))
        self.groups = [_group(estimates.keys[k]) for k in self.order.tolist()]
        self.counts = estimates.counts[self.order].astype(int).tolist()

    def fields(self, metric: str, values: Array, *others: Array) -> list[Iterable[Any]]:
        """Each field of a metric's rows, from the group on. Among the others, NaN becomes None."""
        optional = ([None if x != x else x for x in each[self.order].tolist()] for each in others)
        return [self.groups, repeat(metric), values[self.order].tolist(), *optional, self.counts]

    def place(self, mask: Array) -> str:
        groups = list(compress(self.groups, mask[self.order]))
        if groups == [None]:
            return ""
        return f" in {count_of(len(groups), 'group')} ({listed(groups)})"


def _group(key: Key) -> Any:
    if None in key:
        key = tuple(MISSING if label is None else label for label in key)
    return key if len(key) > 1 else key[0] if key else None
