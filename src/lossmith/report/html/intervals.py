"""Scores and differences as tables, with each interval drawn beside its numbers."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from xml.etree.ElementTree import Element

from lossmith.report.findings import Findings
from lossmith.report.html.markup import COLOURS, label, number, table, tag
from lossmith.report.leaderboard import Standing
from lossmith.report.rows import Difference, Row
from lossmith.report.text import group_name, interval_heading, p_phrase

_VERDICTS = {"better": "better", "worse": "worse", "unclear": "cannot tell"}

Line = Row | Difference | Standing


def colours(found: Findings) -> dict[str, str]:
    """For each model, best first."""
    models = [x.model for x in found.ranking] or [found.model, *found.models]
    return {model: f"c{k % COLOURS}" for k, model in enumerate(dict.fromkeys(models))}


class Intervals:
    """Tables of a report's scores, differences or standings."""

    def __init__(self, found: Findings) -> None:
        self.found, self.colours = found, colours(found)
        self.verdicts = dict(zip(map(id, found.differences), found.verdicts, strict=True))
        self.level = interval_heading(found.level) if found.level else ""

    def ranking(self) -> Element:
        rows = self.found.ranking
        headings = ["Rank", "Model", label(self.found.metric), self.level, "", "Verdict"]
        return table("intervals.ranks", headings, self._lines(rows, lambda row: str(row["rank"])))

    def by_metric(self, rows: Sequence[Line]) -> Element:
        """Overall rows."""
        each = (self._lines(x, lambda row: row.metric) for x in self._split(rows).values())
        return self._table("Metric", rows, chain.from_iterable(each))

    def setbacks(self) -> Element:
        rows = self.found.setbacks
        each = (self._lines(x, _segment, "metric") for x in self._split(rows).values())
        return self._table("Group", rows, chain.from_iterable(each), "Metric")

    def by_group(self, rows: Sequence[Line], *, opens: bool) -> Iterator[Element]:
        """A table for each metric, which unfolds."""
        for k, (metric, own) in enumerate(self._split(rows).items()):
            yield tag(
                "details",
                tag("summary", label(metric)),
                self._table("Group", own, self._lines(own, _segment)),
                **({"open": ""} if opens and not k else {}),
            )

    def _split(self, rows: Sequence[Line]) -> dict[str, list[Line]]:
        """By metric. In each group, the models are in the order of the ranking."""
        groups = {x: k for k, x in enumerate(dict.fromkeys(row["group"] for row in rows))}
        models = {x: k for k, x in enumerate(self.colours)}
        found: dict[str, list[Line]] = {row.metric: [] for row in rows}
        for row in sorted(rows, key=lambda row: (groups[row["group"]], models[row.model])):
            found[row.metric].append(row)
        return found

    def _table(
        self, first: str, rows: Sequence[Line], lines: Iterable[Element], second: str = "Model"
    ) -> Element:
        are_scores = isinstance(rows[0], Row)
        counted = f"{self.found.counts.capitalize()}s"
        value, last = ("Value", counted) if are_scores else ("Difference", "Verdict")
        return table("intervals", [first, second, value, self.level, "", last], lines)

    def _lines(
        self, rows: Sequence[Line], name: Callable[[Line], str], second: str = "model"
    ) -> Iterator[Element]:
        """Rows of one metric, on one scale."""
        are_differences = isinstance(rows[0], Difference)
        ends = [x for row in rows for x in (row.value, row.low, row.high) if x is not None]
        ends = [x for x in ends if math.isfinite(x)] + [0.0] * are_differences
        low, high = min(ends, default=0), max(ends, default=0)

        def at(x: float) -> str:
            share = (x / 2 - low / 2) / (high / 2 - low / 2) if high > low else 0.5
            return f"{4 + 92 * min(max(share, 0), 1):.1f}%"

        sign = "+" * are_differences
        for k, row in enumerate(rows):
            starts = not k or name(row) != name(rows[k - 1])
            verdict = self.verdicts.get(id(row), "")
            colour = verdict or self.colours[row.model]
            marks, bounds = [], ""
            if are_differences:
                marks.append(tag("line.guide", x1=at(0), x2=at(0), y1=0, y2="100%"))
            if row.low is not None and row.high is not None:
                marks.append(tag("line.bar", x1=at(row.low), x2=at(row.high), y1="50%", y2="50%"))
                bounds = f"{number(row.low, sign=sign)} to {number(row.high, sign=sign)}"
            if math.isfinite(row.value):
                marks.append(tag("circle", cx=at(row.value), cy="50%", r=4))
            is_drawn = are_differences or len(rows) > 1  # a lone interval has no scale
            drawing = tag(f"svg.{colour}", *marks, aria_hidden="true") if is_drawn else None
            yield tag(
                "tr" + ".first" * starts,
                tag("th", label(name(row)) if starts else None, scope="row"),
                tag("td", tag(f"i.{self.colours[row.model]}"), label(row[second])),
                tag("td", number(row.value, sign=sign)),
                tag("td", bounds or "none" * bool(self.level)),
                tag("td", drawing),
                self._last(row, verdict),
            )

    def _last(self, row: Line, verdict: str) -> Element:
        if isinstance(row, Row):
            return tag("td", f"{row.n:,}")
        p = row.p_adjusted if isinstance(row, Difference) else row.p_value
        if p is None:
            return tag("td", tag("span.verdict.unclear", "no valid test"))
        word = _VERDICTS.get(verdict)
        if isinstance(row, Standing):
            is_alone = sum(x.is_best for x in self.found.ranking) == 1
            word = "behind" if not row.is_best else "best" if is_alone else "may be best"
            verdict, p = "better" if row.is_best else "unclear", None if row.rank == 1 else p
        test = None if p is None else tag("small", p_phrase(p))
        return tag("td", tag(f"span.verdict.{verdict}", word), " ", test)


def _segment(row: Line) -> str:
    return "All rows" if row["group"] is None else group_name(row["group"])
