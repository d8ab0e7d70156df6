"""Reports for ``per=``. The units' values are scored as rows, which gives intervals and tests."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from lossmith.evaluation.selection import names_of
from lossmith.evaluation.tabulate import Tables
from lossmith.formula.bound import BoundFormula
from lossmith.formula.definition import Definition
from lossmith.formula.links import IDENTITY, OutputLinks
from lossmith.formula.tasks import PARAMETRIC
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array, Column
from lossmith.inputs.domains import EXTENDED_REAL, Domain
from lossmith.measures.metric import omitted_note, units_left_out
from lossmith.measures.objective import RowMean
from lossmith.report import Comparison, Difference, Report, Row
from lossmith.scoring.folding import fold
from lossmith.scoring.scheme import Request
from lossmith.scoring.state import State
from lossmith.uncertainty.families import holm

R = TypeVar("R", Row, Difference)


class _Units:
    """Each metric's value for each model in each unit. All models keep the same units."""

    def __init__(self, state: State, models: int) -> None:
        self.state, self.scores, counts = state, state.scores(), state.totals.counted > 0
        values = [np.broadcast_to(np.ravel(score.values), counts.shape) for score in self.scores]
        self.values = np.reshape(values, (models, -1, len(counts)))
        self.defined = counts & ~np.isnan(self.values).any(axis=0)
        self.undefined = counts & ~self.defined

    def means(self, request: Request, chosen: Sequence[int]) -> State:
        """The state of some metrics that are defined in the same units."""
        cells, kept = self.state.cells, self.defined[chosen[0]]
        # Units that are left out keep their segments in the report, with no weight.
        each = np.where(kept, self.values[:, chosen], 0).swapaxes(1, 2)
        batch = Batch(
            Column("The units", np.zeros(len(kept))),
            [Column("A unit's value", x if len(chosen) > 1 else x[:, 0]) for x in each],
            None if kept.all() else Column("The units", kept),
            by=[Column("by", cells.segment)] if cells.keys[0] else (),
            cluster=None if cells.within is None else Column("cluster", cells.within),
        )
        found = fold(request, batch, "raise")
        keys = [cells.keys[key[0]] if key else () for key in found.cells.keys]
        return replace(found, cells=found.cells._replace(keys=keys), orders=self.state.orders)


class UnitTables:
    """Like `Tables`. Metrics that are defined in different units have separate samples."""

    def __init__(
        self, state: State, models: Sequence[str], paired: bool, time_ordered: bool
    ) -> None:
        self.state, self.models, request = state, models, state.scheme.request
        self.names = names_of(request.metrics)
        self.levels = [_Units(level, len(models)) for level in state.levels()]
        alike: dict[bytes, list[int]] = {}
        for j in range(len(self.names)):
            alike.setdefault(b"".join(x.defined[j].tobytes() for x in self.levels), []).append(j)
        self.tables = []
        for chosen in alike.values():
            metrics = tuple(self._mean_of(request.metrics[j], j, chosen) for j in chosen)
            second = Request(metrics, len(models), units=request.per, paired=paired)
            states = [level.means(second, chosen) for level in self.levels]
            self.tables.append(Tables(states, models, time_ordered))

    def _mean_of(self, metric: BoundFormula, at: int, chosen: list[int]) -> RowMean:
        names, place = [self.names[j] for j in chosen], chosen.index(at)
        values = self.levels[-1].values[:, at], self.levels[0].values[:, at]
        is_share = all(((x == 0) | (x == 1) | (x != x)).all() for x in values)

        def formula(_: Any, *values: Any) -> Any:
            return values[place] == 1 if is_share else values[place]

        return RowMean(
            Definition(
                self.names[at],
                formula,
                token=repr(("per", metric.definition.token, repr(metric), names, is_share)),
                task=PARAMETRIC,
                best=metric.definition.best,
                range=metric.range,
                link=OutputLinks(each=dict.fromkeys(names, IDENTITY)),
                domain=Domain(named=dict.fromkeys(names, EXTENDED_REAL)),
            )
        )

    def report(self, level: float | None) -> Report:
        return self._joined([table.report(level) for table in self.tables])

    def comparison(self, level: float) -> Comparison:
        """Tests on separate samples share the level equally."""
        parts = [table.comparison(level) for table in self.tables]
        rows = [row for part in parts for row in part.rows]
        for is_overall in (True, False) if len(parts) > 1 else ():
            family = [r for r in rows if (r.group is None) == is_overall and r.p_value is not None]
            for row, p in zip(family, holm(np.array([r.p_value for r in family])), strict=True):
                row.p_holm, row.p_adjusted = p, min(p, (row.p_adjusted or 0) * len(parts))
        order, chances = self._order(rows), [x for part in parts for x in part.chances]
        return replace(
            parts[0],
            rows=[rows[k] for k in order],
            notes=self._notes(parts),
            scores=self._joined([part.scores for part in parts]),
            best={name: best for part in parts for name, best in part.best.items()},
            chances=[chances[k] for k in order],
        )

    def _joined(self, parts: Sequence[Report]) -> Report:
        rows = [row for part in parts for row in part.rows]
        rows = [rows[k] for k in self._order(rows)] if len(parts) > 1 else rows
        notes, omitted = self._notes(parts), self.state.omitted
        return replace(parts[0], rows=rows, notes=notes, omitted=omitted, counts="unit")

    def _order(self, rows: Sequence[R]) -> Array:
        groups = {group: k for k, group in enumerate(dict.fromkeys(row.group for row in rows))}
        keys = [
            (self.names.index(row.metric), self.models.index(row.model), groups[row.group])
            for row in rows
        ]
        return np.lexsort(np.transpose(keys))

    def _notes(self, parts: Sequence[Report | Comparison]) -> list[str]:
        own = [omitted_note(self.state.omitted)] if self.state.omitted else []
        return list(dict.fromkeys([*own, *self._left_out(), *(x for p in parts for x in p.notes)]))

    def _left_out(self) -> Iterator[str]:
        units = self.levels[0]
        for j, name in enumerate(self.names):
            if count := int(units.undefined[j].sum()):
                reasons = (
                    why for x in units.scores[j :: len(self.names)] for _, why in x.undefined
                )
                yield units_left_out(name, count, next(reasons, ""))
