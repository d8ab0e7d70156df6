"""Lay a state's estimates out as the rows and notes of a report."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lossmith.core.columns import Array
from lossmith.core.groups import Key, key_order
from lossmith.core.labels import listed
from lossmith.core.metric import omitted_note
from lossmith.core.state import State, infinite_loss
from lossmith.errors import count_of
from lossmith.evaluation.estimates import Estimates
from lossmith.evaluation.intervals import holm
from lossmith.evaluation.selection import names_of
from lossmith.report import MISSING, Comparison, Difference, Report, Row


class Tables:
    """The overall rows come first, then those of each segment. The caller silences NumPy."""

    def __init__(self, state: State, models: Sequence[str], *, time_ordered: bool = False) -> None:
        state.check_has_rows()
        self.state, self.models, self.targets = state, models, state.scheme.targets
        self.names = names_of(state.scheme.request.metrics) * len(models)
        levels = [state.overall(), state] if state.cells.keys[0] else [state]
        self.levels = [Estimates(level, time_ordered=time_ordered) for level in levels]

    def report(self, level: float | None) -> Report:
        rows = []
        for estimates in self.levels:
            none = np.full((2, len(estimates.keys)), np.nan)
            columns = [
                _numbers(estimates.value(t), *(estimates.interval(t, level) if level else none))
                for t in range(len(self.targets))
            ]
            for k, group, n in _segments(estimates):
                for target, name, column in zip(self.targets, self.names, columns, strict=True):
                    value, low, high = column[k]
                    rows.append(Row(self.models[target.model], group, name, value, low, high, n))
        return Report(rows, list(self._notes()), level=level)

    def comparison(self, level: float) -> Comparison:
        """Each model against the first."""
        metrics, rows = self.state.scheme.request.metrics, []
        targets = range(len(metrics), len(self.targets))
        for estimates in self.levels:
            found = np.array([estimates.difference(t, t % len(metrics), level) for t in targets])
            adjusted = holm(found[:, 3].ravel()).reshape(len(found), -1)
            columns = [_numbers(*parts, p) for parts, p in zip(found, adjusted, strict=True)]
            for k, group, n in _segments(estimates):
                for t, column in zip(targets, columns, strict=True):
                    model, (change, low, high, p, p_holm) = (
                        self.models[self.targets[t].model],
                        column[k],
                    )
                    rows.append(
                        Difference(
                            model,
                            self.models[0],
                            group,
                            self.names[t],
                            change,
                            low,
                            high,
                            p,
                            p_holm,
                            n,
                        )
                    )
        scores = self.report(level)
        best = {
            name: metric.definition.best for name, metric in zip(self.names, metrics, strict=False)
        }
        return Comparison(rows, scores.notes, scores, best, level)

    def _notes(self) -> Iterator[str]:
        if self.state.omitted:
            yield omitted_note(self.state.omitted)
        for estimates in self.levels:
            if (estimates.counts == 0).any():
                yield f"No row counts{_place(estimates, estimates.counts == 0)}."
            for t, (target, name) in enumerate(zip(self.targets, self.names, strict=True)):
                owner = f"{self.models[target.model]}: " * (len(self.models) > 1)
                unexplained = np.isnan(estimates.value(t)) & (estimates.counts > 0)
                for mask, reason in estimates.scores[t].undefined:
                    if (unexplained & mask).any():
                        place = _place(estimates, unexplained & mask)
                        yield f"{owner}{name} is undefined{place}: {reason}."
                        unexplained &= ~mask
                if estimates is self.levels[0] and self.state.infinite and self.state.infinite[t]:
                    yield owner + str(infinite_loss(name, self.state.infinite[t]))


def _segments(estimates: Estimates) -> Iterator[tuple[int, Any, int]]:
    return (
        (k, _group(estimates.keys[k]), int(estimates.counts[k])) for k in key_order(estimates.keys)
    )


def _group(key: Key) -> Any:
    labels = tuple(MISSING if label is None else label for label in key)
    return labels if len(labels) > 1 else labels[0] if labels else None


def _place(estimates: Estimates, mask: Array) -> str:
    groups = [group for k, group, _ in _segments(estimates) if mask[k]]
    return "" if groups == [None] else f" in {count_of(len(groups), 'group')} ({listed(groups)})"


def _numbers(values: Array, *others: Array) -> list[tuple[Any, ...]]:
    """For each segment, its value and then the others, of which one that is NaN becomes None."""
    optional = ([None if x != x else x for x in other.tolist()] for other in others)
    return list(zip(values.tolist(), *optional, strict=True))
