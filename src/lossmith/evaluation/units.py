"""Reports for ``per=``. The units' values are scored as rows, which gives intervals and tests."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lossmith.evaluation.joining import joined_comparisons, joined_reports
from lossmith.evaluation.selection import names_of
from lossmith.evaluation.tabulate import Tables
from lossmith.formula.bound import BoundFormula
from lossmith.formula.definition import Definition
from lossmith.formula.links import IDENTITY, OutputLinks
from lossmith.formula.tasks import PARAMETRIC
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Column
from lossmith.inputs.domains import EXTENDED_REAL, Domain
from lossmith.measures.metric import check_units, omitted_note, units_left_out
from lossmith.measures.objective import RowMean
from lossmith.report import Comparison, Report
from lossmith.scoring.folding import fold
from lossmith.scoring.scheme import Request
from lossmith.scoring.state import State, suspect_rows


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
        stakes = self.scores[chosen[0]].stakes
        weights = kept if stakes is None else kept * stakes
        batch = Batch(
            Column("The units", np.zeros(len(kept))),
            [Column("A unit's value", x if len(chosen) > 1 else x[:, 0]) for x in each],
            None if (weights == 1).all() else Column("The units", weights),
            by=[Column("by", cells.segment)] if cells.keys.columns else (),
            cluster=None if cells.within is None else Column("cluster", cells.within),
        )
        found = fold(request, batch, "raise")
        if not cells.keys.columns:
            return found
        keys = cells.keys.take(found.cells.keys.columns[0].astype(np.intp))
        return replace(found, cells=found.cells._replace(keys=keys), orders=self.state.orders)


class UnitTables:
    """Like `Tables`. Metrics that are defined in different units have separate samples."""

    def __init__(
        self, state: State, models: Sequence[str], paired: bool, time_ordered: bool
    ) -> None:
        self.state, self.models, request = state, models, state.scheme.request
        check_units(state)
        self.names = names_of(request.metrics)
        self.levels = [_Units(level, len(models)) for level in state.levels()]
        alike: dict[tuple[bytes, bool], list[int]] = {}
        for j in range(len(self.names)):
            defined = b"".join(x.defined[j].tobytes() for x in self.levels)
            alike.setdefault((defined, self.levels[0].scores[j].stakes is None), []).append(j)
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
        return self._of_units(joined_reports([x.report(level) for x in self.tables], self.names))

    def comparison(self, level: float) -> Comparison:
        found = joined_comparisons([x.comparison(level) for x in self.tables], self.names)
        scores = replace(self._of_units(found.scores), gives_up=dict(self._gives_up(level)))
        return replace(found, notes=self._notes(found), scores=scores)

    def _gives_up(self, level: float) -> Iterator[tuple[tuple[str, str], int]]:
        """Models that have no value in more units than the baseline, by a sign test."""
        from scipy.special import bdtr

        lacks = np.isnan(self.levels[0].values) & self.levels[0].undefined
        mine, theirs = (lacks & ~lacks[0]).sum(axis=2), (lacks[0] & ~lacks).sum(axis=2)
        for m, j in np.argwhere(bdtr(theirs, mine + theirs, 0.5) < (1 - level) / 4):
            yield (self.models[m], self.names[j]), int(mine[m, j])

    def _of_units(self, found: Report) -> Report:
        return replace(found, notes=self._notes(found), omitted=self.state.omitted, counts="unit")

    def _notes(self, found: Report | Comparison) -> list[str]:
        own = [omitted_note(self.state.omitted)] if self.state.omitted else []
        own += map(str, suspect_rows(self.state.noted, self.models))
        return list(dict.fromkeys([*own, *self._left_out(), *found.notes]))

    def _left_out(self) -> Iterator[str]:
        units = self.levels[0]
        for j, name in enumerate(self.names):
            if count := int(units.undefined[j].sum()):
                reasons = (
                    why for x in units.scores[j :: len(self.names)] for _, why in x.undefined
                )
                yield units_left_out(name, count, next(reasons, ""))
