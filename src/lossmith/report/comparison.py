"""`Comparison`: the differences between models, and what they mean in words."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from lossmith.report import grids
from lossmith.report.details import Details
from lossmith.report.findings import Findings
from lossmith.report.report import Report, Table
from lossmith.report.rows import Difference, Row
from lossmith.report.text import Block, group_name, p_phrase

Verdict = Literal["better", "worse", "unclear"]

_MOST_LISTED = 20


@dataclass(frozen=True, repr=False)
class Comparison(Table[Difference]):
    """``comparison["mae"]`` is the overall difference; with several models, ``["new", "mae"]``."""

    scores: Report  # each model's own values
    best: Mapping[str, str]  # for each metric: "lower", "higher", "zero" or "nominal"
    level: float
    # For each row, how likely an equally good model is to do so badly, by the baseline's spread.
    chances: Sequence[float] = field(default=(), kw_only=True, compare=False)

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
        best, change = self.best[row.metric], row.difference
        if best == "nominal":
            return "unclear"
        if best == "zero":
            mine, theirs = (self._own[m, row.group, row.metric] for m in (row.model, row.baseline))
            change = abs(mine.value) - abs(theirs.value)
        return "better" if (change > 0) == (best == "higher") else "worse"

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
            "conclusions": self.conclusions,
            "scores": list(map(dict, self.scores.rows)),
        }

    def _blocks(self) -> list[Block]:
        return [
            grids.scores(self.scores.rows, self.level),
            grids.differences(self.rows, list(map(self.verdict, self.rows)), self.level),
            self.conclusions,
            grids.footer(self.scores._size(), self.notes),
        ]

    def _findings(self) -> Findings:
        own = self.scores.rows, self.level, self.notes, self.scores.omitted, self.scores._size()
        verdicts = list(map(self.verdict, self.rows))
        return Findings(*own, self.rows, verdicts, self.conclusions, self.best, self.chances)

    def _details(self, *, read_again: bool) -> Details | None:
        return self.scores._details(read_again=read_again)

    def _conclude(self, row: Difference, worse: Sequence[Any]) -> Iterator[str]:
        verdict = self.verdict(row)
        if row.p_adjusted is None:
            yield f"{row.metric}: there is no valid test of {row.model} against {row.baseline}."
        elif self.best[row.metric] == "nominal" and row.p_adjusted < 1 - self.level:
            yield (
                f"{row.metric}: {row.model} is {'above' if row.difference > 0 else 'below'} "
                f"{row.baseline} ({p_phrase(row.p_adjusted)}). The one nearer the nominal level "
                "is better."
            )
        elif verdict == "unclear":
            yield (
                f"{row.metric}: the data cannot tell whether {row.model} is better or worse than "
                f"{row.baseline} ({p_phrase(row.p_adjusted)})."
            )
        else:
            p = p_phrase(row.p_adjusted)
            yield f"{row.metric}: {row.model} is {verdict} than {row.baseline} ({p})."
        if worse:
            more = f" and {len(worse) - _MOST_LISTED:,} more" * (len(worse) > _MOST_LISTED)
            listed = ", ".join(map(group_name, worse[:_MOST_LISTED]))
            yield f"{row.metric}: {row.model} got worse in: {listed}{more}."
