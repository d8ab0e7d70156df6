"""`Comparison`: the differences between models, and what they mean in words."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from lossmith.errors import InputError, first_few, no_direction
from lossmith.formula.definition import shortfall
from lossmith.inputs.columns import Array
from lossmith.report import grids, leaderboard
from lossmith.report.answer import answer
from lossmith.report.details import Details
from lossmith.report.findings import Findings
from lossmith.report.leaderboard import Evidence, Standing
from lossmith.report.report import Report, Table
from lossmith.report.requirements import reported_as
from lossmith.report.rows import Difference, Row
from lossmith.report.text import Block, group_name, p_phrase

Verdict = Literal["better", "worse", "unclear"]

_MOST_LISTED = 20


@dataclass(frozen=True, repr=False)
class Comparison(Table[Difference]):
    """``comparison["mae"]`` is the overall difference; with several models, ``["new", "mae"]``."""

    scores: Report  # each model's own values
    directions: Mapping[str, str]  # for each metric: "lower", "higher", "zero" or "nominal"
    level: float
    # For each row, how likely an equally good model is to do so badly, by the baseline's spread.
    chances: Sequence[float] = field(default=(), kw_only=True, compare=False)
    # With three or more models: by metric, then by model.
    evidence: Mapping[str, Mapping[str, Evidence]] = field(
        default_factory=dict, kw_only=True, compare=False
    )

    is_paired: bool = field(default=True, kw_only=True)  # or else against a saved report

    @property
    def files(self) -> tuple[Path, ...]:
        return self.scores.files

    @cached_property
    def _own(self) -> dict[tuple[Any, ...], Row]:
        return {(row.model, row.group, row.metric): row for row in self.scores.rows}

    def verdict(self, row: Difference) -> Verdict:
        """Whether the model is significantly better or worse, by `p_adjusted`."""
        if row.p_adjusted is None or not row.p_adjusted < 1 - self.level:
            return "unclear"
        best, change = self.directions[row.metric], row.difference
        if best == "nominal":
            return "unclear"
        if best == "zero":
            mine, theirs = (self._own[m, row.group, row.metric] for m in (row.model, row.baseline))
            change = abs(mine.value) - abs(theirs.value)
        return "better" if (change > 0) == (best == "higher") else "worse"

    def best(self, metric: Any = None) -> list[str]:
        """The names of the models that are not shown to be worse than another, best first.

        They hold all the truly best models with the chance that `ci=` gave. By default the metric
        is the first that has a direction.
        """
        return [standing.model for standing in self.ranking(metric) if standing.is_best]

    def ranking(self, metric: Any = None) -> list[Standing]:
        """Each model's overall standing, best first. The metric is as for `best`."""
        if not self.is_paired:
            raise InputError("Only models scored on the same rows are ranked. Use compare.")
        names = list(self.rankings or self.directions)
        name = names[0] if metric is None else reported_as(str(metric), self.records.overall)
        if name not in self.rankings:
            raise no_direction(name)
        return self.rankings[name]

    @cached_property
    def rankings(self) -> dict[str, list[Standing]]:
        """For each metric that has a direction."""
        found, rows = {}, self.records.overall if self.is_paired else []
        for row in rows:
            best = self.directions[row.metric]
            if best != "nominal" and row.metric not in found:
                own = [x for x in self.scores.records.overall if x.metric == row.metric]
                evidence = self.evidence.get(row.metric) or self._of_two(row, *own)
                tests = 1 if self.evidence else len({x.p_value for x in rows})
                found[row.metric] = leaderboard.standings(own, best, evidence, self.level, tests)
        return found

    def _of_two(self, row: Difference, old: Row, new: Row) -> dict[str, Evidence]:
        """Two models have one test, so their ranking says what the verdict does."""
        best = self.directions[row.metric]
        lag = shortfall(new.value, best) - shortfall(old.value, best)
        p = 0 if math.isinf(lag) else math.nan if row.p_adjusted is None else row.p_adjusted
        strength = -NormalDist().inv_cdf(row.p_value / 2) if row.p_value else math.nan
        if row.low is not None and row.high is not None and row.low < row.high and best != "zero":
            strength = (
                abs(lag) * 2 * NormalDist().inv_cdf((1 + self.level) / 2) / (row.high - row.low)
            )
        ahead, behind = (old, new) if lag > 0 else (new, old)
        return {ahead.model: Evidence(1 + 0 * p, 0), behind.model: Evidence(p, strength)}

    @property
    def answer(self) -> list[str]:
        """Which model to choose and what to worry about, in two or three sentences."""
        return answer(self._excerpt())

    @property
    def conclusions(self) -> list[str]:
        """A sentence for each overall row, and one for the segments in which it got worse."""
        doubted = self.records.numbers["p_adjusted"][1:] < 1 - self.level
        worse = defaultdict(list)
        for row in self.records.take(doubted.any(axis=1)).rows:
            if row.group is not None and self.verdict(row) == "worse":
                worse[row.model, row.metric].append(row.group)
        return [
            line
            for row in self.records.overall
            for line in self._conclude(row, worse[row.model, row.metric])
        ]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "rows": [{**row, "verdict": self.verdict(row)} for row in self.rows],
            "answer": self.answer,
            "conclusions": self.conclusions,
            "ranking": [dict(x) for ranking in self.rankings.values() for x in ranking],
            "scores": list(map(dict, self.scores.rows)),
            "paired": self.is_paired,
            **self.scores._sample(),
        }

    def _blocks(self) -> list[Block]:
        found, scores = self._excerpt(), self.scores.rows
        lead: list[Block] = [answer(found)]
        weak = self._weak_spots()
        if len(found.ranking) > 2:  # the scores of two models are their ranking
            lead.append(leaderboard.grid(found.ranking, self.level))
            scores = [x for x in scores if x.group is not None or x.metric != found.metric]
        own = [grids.scores(scores, self.level, self.scores.counts)] if scores else []
        # The weak spots must not be lost below many lines.
        lead += [*weak, *own] if len(found.ranking) > 2 or found.groups else [*own, *weak]
        differences = grids.differences(self.rows, list(map(self.verdict, self.rows)), self.level)
        return [*lead, differences, self._footer(found)]

    @cached_property
    def _lead(self) -> tuple[str, str]:
        """What the answer is about: the best of many models, or else one that is in doubt."""
        rows, metric = self.records.overall, self.scores._lead[1]
        if len(ranking := self.rankings.get(metric, [])) > 2:
            return ranking[0].model, metric
        return next((x for x in rows if self.verdict(x) == "worse"), rows[0]).model, metric

    @cached_property
    def _worse(self) -> dict[str, Array]:
        """For each model, its least p-value for being worse in each group, or else infinity."""
        found: dict[str, Array] = {}
        each = zip(self.records.overall, self.records.numbers["p_adjusted"].T, strict=True)
        for row, p in each:
            new, old = (self.scores._costs(x, row.metric) for x in (row.model, row.baseline))
            own = np.where((p < 1 - self.level) & (new > old), p, np.inf)[1:]
            found[row.model] = np.minimum(own, found.get(row.model, np.inf))
        return found

    def _priorities(self, room: int) -> list[Array]:
        own = self._worse.get(self._lead[0])
        anywhere = np.min(list(self._worse.values()), axis=0)
        return [anywhere, ~self.scores._weakest(*self._lead, 1) if own is None else own]

    def _findings(self, groups: Array | None = None) -> Findings:
        some = self
        if groups is not None:
            scores = replace(self.scores, records=self.scores.records.take(groups))
            some = replace(self, records=self.records.take(groups), scores=scores)
        return self.scores._findings(groups)._replace(
            level=self.level,
            notes=self._short_notes(self.scores.records.names["model"]),
            best=self.directions,
            model=self._lead[0],
            segments=self.segments,
            gaps=self.gaps,
            differences=some.rows,
            verdicts=list(map(some.verdict, some.rows)),
            chances=self.chances if groups is None else (),
            gives_up=self.scores.gives_up,
            rankings=self.rankings,
            worse={model: int(np.isfinite(p).sum()) for model, p in self._worse.items()},
        )

    def _details(self, *, read_again: bool) -> Details | None:
        return self.scores._details(read_again=read_again)

    def _conclude(self, row: Difference, worse: Sequence[Any]) -> Iterator[str]:
        new, old, verdict = row.model, row.baseline, self.verdict(row)
        p = "" if row.p_adjusted is None else f"({p_phrase(row.p_adjusted)})"
        if row.p_adjusted is None:
            said = f"there is no valid test of {new} against {old}"
        elif self.directions[row.metric] == "nominal" and row.p_adjusted < 1 - self.level:
            side = "above" if row.difference > 0 else "below"
            said = f"{new} is {side} {old} {p}. The one nearer the nominal level is better"
        elif verdict == "unclear":
            said = f"the data cannot tell whether {new} is better or worse than {old} {p}"
        else:
            said = f"{new} is {verdict} than {old} {p}"
        yield f"{row.metric}: {said}."
        if worse:
            listed = first_few(list(map(group_name, worse)), _MOST_LISTED)
            yield f"{row.metric}: {row.model} got worse in: {listed}."
