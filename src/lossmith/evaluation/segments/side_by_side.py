"""The groups of several columns, each column on its own, and the gaps between its groups."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np

from lossmith.errors import InputError, count_of
from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.segments.features import named
from lossmith.evaluation.tabulate import Tables
from lossmith.evaluation.units import UnitTables
from lossmith.inputs.batch import Batch, Locate
from lossmith.inputs.columns import Array, Column
from lossmith.inputs.keys import Keys, as_array
from lossmith.inputs.roles import Roles
from lossmith.report import Comparison, Report
from lossmith.report.listings import Gap, Gaps
from lossmith.report.records import Records, groups_of
from lossmith.scoring.state import State
from lossmith.uncertainty.families import holm
from lossmith.uncertainty.gaps import largest_gap

Result = TypeVar("Result", Report, Comparison)


class SideBySide(Accumulator):
    """It keeps the first column's groups itself, and has an accumulator for each further column."""

    def __init__(self, blank: Accumulator, by: Any, data: Any) -> None:
        if by is None:
            raise InputError("side_by_side=True needs the columns of by=.")
        vars(self).update(vars(blank))
        names = named(by, "by=") if data is None else [by] if isinstance(by, str) else by
        self._blank, self._columns = blank.emptied(), list(names)
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._others = [self._blank] * (len(self._columns) - 1)  # copied before each change

    def add(
        self, given: Roles[Column], models: tuple[str, ...], locate: Locate | None
    ) -> Batch | None:
        self._others = list(map(copy, self._others))
        for running, column in zip(self._others, given.by[1:], strict=True):
            running.add(replace(given, by=[column]), models, locate)
        return super().add(replace(given, by=given.by[:1]), models, locate)

    def merge(self, other: Any) -> Self:
        self._others = [copy(a).merge(b) for a, b in zip(self._others, other._others, strict=True)]
        return super().merge(other)

    def _tables(self, state: State, models: Sequence[str], paired: bool) -> Any:
        states = [state, *(running.state for running in self._others)]
        return _Columns(self._columns, [self._blank._tables(x, models, paired) for x in states])


class _Columns:
    """Like `Tables`. A group is a column's name and a label."""

    def __init__(self, names: Sequence[str], tables: Sequence[Tables | UnitTables]) -> None:
        self.names, self.tables = names, tables

    def report(self, level: float | None) -> Report:
        found = self._joined([table.report(level) for table in self.tables])
        return replace(found, gaps=self._gaps(level)) if level else found

    def comparison(self, level: float) -> Comparison:
        """The columns share the level equally."""
        parts = [table.comparison(level) for table in self.tables]
        found, overall = self._joined(parts), len(parts[0].records.overall)
        for name in ("p_holm", "p_adjusted"):
            inner = found.records.numbers[name][1:]
            np.minimum(inner * len(parts), 1, out=inner)
        chances = [*parts[0].chances, *(x for part in parts[1:] for x in part.chances[overall:])]
        scores = self._joined([part.scores for part in parts])
        return replace(found, scores=scores, chances=chances, gaps=self._gaps(level))

    def _joined(self, parts: Sequence[Result]) -> Result:
        notes: dict[str, None] = {}
        shared = set.intersection(*(set(part.notes) for part in parts))
        for name, part in zip(self.names, parts, strict=True):
            notes |= {x if x in shared else f"By {name}: {x}": None for x in part.notes}
        records = self._stacked([part.records for part in parts])
        return replace(parts[0], records=records, notes=list(notes))

    def _stacked(self, parts: Sequence[Records[Any]]) -> Records[Any]:
        labels = [part.keys.columns[0].astype(object) for part in parts]
        names = as_array(self.names).repeat(list(map(len, labels)))
        first, *others = (part.numbers for part in parts)
        numbers = {k: np.vstack([first[k], *(x[k][1:] for x in others)]) for k in first}
        return replace(parts[0], keys=Keys((names, np.concatenate(labels))), numbers=numbers)

    def _gaps(self, level: float) -> Gaps:
        notes: list[str] = []
        rows = [
            gap
            for name, own in zip(self.names, self.tables, strict=True)
            for table in (own.tables if isinstance(own, UnitTables) else [own])
            for gap in _gaps_in(name, table, level, notes)
        ]
        adjusted = holm(np.array([row.p_value for row in rows], float))
        rows = [replace(x, p_adjusted=p) for x, p in zip(rows, _known(adjusted), strict=True)]
        return Gaps(rows, list(dict.fromkeys(notes)), level)


def _gaps_in(column: str, table: Tables, level: float, notes: list[str]) -> Iterator[Gap]:
    (whole, _), (estimates, _) = table.levels
    for t, (target, metric) in enumerate(zip(table.targets, table.names, strict=True)):
        values = estimates.values[t]
        groups, test = largest_gap(whole, estimates, t, level)
        if len(groups) < 2:
            groups = np.flatnonzero(np.isfinite(values))
            notes.append(f"No test of {metric} by {column}: fewer than 2 groups have an interval.")
        elif lacking := len(values) - len(groups):
            some = count_of(lacking, "group")
            notes.append(f"The gap in {metric} by {column} leaves out {some} with no interval.")
        if len(groups) > 1:
            order = groups[values[groups].argsort(kind="stable")][[-1, 0]]
            highest, lowest = groups_of(estimates.keys.take(order))
            own = table.models[target.model], column, metric, highest, lowest
            gap = float(values[order[0]] - values[order[1]])
            low, high, p_value = _known(test)
            yield Gap(*own, gap, low, high, p_value, None, len(groups))


def _known(numbers: Array) -> list[float | None]:
    return [x if x == x else None for x in numbers.tolist()]
