"""`Findings`: what a report or a comparison hands to the code that draws or judges it."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from lossmith.report.leaderboard import Standing
from lossmith.report.rows import Difference, Row


class Findings(NamedTuple):
    scores: Sequence[Row]
    level: float | None
    notes: Sequence[str]
    omitted: int  # rows
    size: str  # such as "442 rows"
    # The rest are empty unless models were compared.
    differences: Sequence[Difference] = ()
    verdicts: Sequence[str] = ()  # one for each difference
    conclusions: Sequence[str] = ()
    best: Mapping[str, str] = MappingProxyType({})
    chances: Sequence[float] = ()
    rankings: Mapping[str, Sequence[Standing]] = MappingProxyType({})  # by metric
