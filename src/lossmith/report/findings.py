"""`Findings`: what a report or a comparison hands to the code that words, draws or judges it."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from lossmith.report.leaderboard import Standing
from lossmith.report.listings import Gaps, Segments
from lossmith.report.rows import Difference, Row


class Findings(NamedTuple):
    scores: Sequence[Row]  # overall, then those of all the groups or of the most telling ones
    level: float | None
    notes: Sequence[str]
    omitted: int  # rows
    size: str  # such as "442 rows"
    counts: str  # such as "row"
    groups: int  # in all
    best: Mapping[str, str]  # which way, by metric
    bounds: Mapping[str, tuple[float, float]]
    model: str  # the one that the answer is about
    metric: str  # and the one that it goes by
    segments: Segments | None
    gaps: Gaps | None
    # The rest are empty unless models were compared.
    differences: Sequence[Difference] = ()
    verdicts: Sequence[str] = ()  # one for each difference
    chances: Sequence[float] = ()
    gives_up: Mapping[tuple[str, str], int] = MappingProxyType({})
    rankings: Mapping[str, Sequence[Standing]] = MappingProxyType({})  # by metric
    worse: Mapping[str, int] = MappingProxyType({})  # in how many groups, for each tested model

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(row.model for row in self.scores))

    @property
    def ranking(self) -> Sequence[Standing]:
        return self.rankings.get(self.metric, ())

    @property
    def setbacks(self) -> list[Difference]:
        """The rows of groups in which `model` is worse than its baseline."""
        return [
            row
            for row, verdict in zip(self.differences, self.verdicts, strict=True)
            if verdict == "worse" and row.model == self.model and row.group is not None
        ]
