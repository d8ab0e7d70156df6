"""Scores and differences as tables, with each interval drawn beside its numbers."""

import math
from collections.abc import Callable, Iterator, Sequence
from xml.etree.ElementTree import Element

from lossmith.report.findings import Findings
from lossmith.report.html.markup import COLOURS, label, number, table, tag
from lossmith.report.rows import Difference, Row
from lossmith.report.text import group_name, interval_heading, p_phrase

_MOST_GROUPS, _MOST_LINES = 40, 1000
_VERDICTS = {"better": "better", "worse": "worse", "unclear": "cannot tell"}

Line = Row | Difference


class Intervals:
    """The scores or, with their verdicts, the differences."""

    def __init__(self, found: Findings, rows: Sequence[Line], verdicts: Sequence[str] = ()) -> None:
        self.rows, self.comparison = rows, bool(verdicts)
        self.verdicts = dict(zip(map(id, rows), verdicts, strict=False))
        models = dict.fromkeys(row.model for row in found.scores)
        self.colours = {model: f"c{k % COLOURS}" for k, model in enumerate(models)}
        self.level = interval_heading(found.level) if found.level else ""

    def overall(self) -> Element:
        lines = [
            line
            for rows in _by_metric([row for row in self.rows if row.group is None]).values()
            for line in self._lines(rows, lambda row: row.metric)
        ]
        return self._table("Metric", lines)

    def segments(self) -> Iterator[Element]:
        """A table for each metric. Of too many segments, those that got worse, then the largest."""
        overall = sum(row.group is None for row in self.rows)
        room = max(1, min(_MOST_GROUPS, _MOST_LINES // overall))
        for k, (metric, rows) in enumerate(_by_metric(self.rows).items()):
            inner = [row for row in rows if row.group is not None]
            inner.sort(key=lambda row: (self._verdict(row) != "worse", -row.n))
            groups = list(dict.fromkeys(row.group for row in inner))
            if not groups:
                return
            kept = {None, *groups[:room]}
            lines = self._lines([row for row in rows if row.group in kept], _segment)
            which = "those that got worse, then the largest" if self.comparison else "the largest"
            cut = f"{room:,} of {len(groups):,} segments are shown: {which}."
            worse = len({row.group for row in inner if self._verdict(row) == "worse"})
            flag = tag("span.verdict.worse", f"worse in {worse:,}") if worse else None
            yield tag(
                "details",
                tag("summary", label(metric), " ", flag),
                self._table("Segment", list(lines)),
                tag("p.aside", cut) if len(groups) > room else None,
                **({"open": ""} if worse or not k else {}),
            )

    def _verdict(self, row: Line) -> str:
        return self.verdicts.get(id(row), "")

    def _table(self, first: str, lines: list[Element]) -> Element:
        value, last = ("Difference", "Verdict") if self.comparison else ("Value", "Rows")
        return table("intervals", [first, "Model", value, self.level, "", last], lines)

    def _lines(self, rows: Sequence[Line], name: Callable[[Line], str]) -> Iterator[Element]:
        """Rows of one metric, on one scale."""
        ends = [x for row in rows for x in (row.value, row.low, row.high) if x is not None]
        ends = [x for x in ends if math.isfinite(x)] + [0.0] * self.comparison
        low, high = min(ends, default=0), max(ends, default=0)

        def at(x: float) -> str:
            share = (x / 2 - low / 2) / (high / 2 - low / 2) if high > low else 0.5
            return f"{4 + 92 * min(max(share, 0), 1):.1f}%"

        sign = "+" * self.comparison
        for k, row in enumerate(rows):
            starts = not k or (row.group, row.metric) != (rows[k - 1].group, rows[k - 1].metric)
            verdict = self._verdict(row)
            colour = verdict or self.colours[row.model]
            marks, bounds = [], ""
            if self.comparison:
                marks.append(tag("line.guide", x1=at(0), x2=at(0), y1=0, y2="100%"))
            if row.low is not None and row.high is not None:
                marks.append(tag("line.bar", x1=at(row.low), x2=at(row.high), y1="50%", y2="50%"))
                bounds = f"{number(row.low, sign=sign)} to {number(row.high, sign=sign)}"
            if math.isfinite(row.value):
                marks.append(tag("circle", cx=at(row.value), cy="50%", r=4))
            is_drawn = self.comparison or len(rows) > 1  # a lone interval has no scale
            drawing = tag(f"svg.{colour}", *marks, aria_hidden="true") if is_drawn else None
            yield tag(
                "tr" + ".first" * starts,
                tag("th", label(name(row)) if starts else None, scope="row"),
                tag("td", tag(f"i.{self.colours[row.model]}"), label(row.model)),
                tag("td", number(row.value, sign=sign)),
                tag("td", bounds or "none" * bool(self.level)),
                tag("td", drawing),
                _test(row, verdict) if isinstance(row, Difference) else tag("td", f"{row.n:,}"),
            )


def _test(row: Difference, verdict: str) -> Element:
    if row.p_adjusted is None:
        return tag("td", "no valid test")
    p = p_phrase(row.p_adjusted)
    return tag("td", tag(f"span.verdict.{verdict}", _VERDICTS[verdict]), " ", tag("small", p))


def _segment(row: Line) -> str:
    return "All rows" if row.group is None else group_name(row.group)


def _by_metric(rows: Sequence[Line]) -> dict[str, list[Line]]:
    found: dict[str, list[Line]] = {}
    for row in rows:
        found.setdefault(row.metric, []).append(row)
    return found
