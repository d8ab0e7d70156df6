"""`Findings`: what a report or a comparison hands to the code that draws or judges it."""

from collections.abc import Sequence
from typing import NamedTuple

from lossmith.report.rows import Difference, Row


class Findings(NamedTuple):
    scores: Sequence[Row]
    level: float | None
    notes: Sequence[str]
    # The rest are empty unless models were compared.
    differences: Sequence[Difference] = ()
    verdicts: Sequence[str] = ()  # one for each difference
    conclusions: Sequence[str] = ()
