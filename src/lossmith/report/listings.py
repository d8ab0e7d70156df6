"""Short tables that stand beside the scores: weak segments, and gaps between groups."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Generic, TypeVar

from lossmith.frameworks import require
from lossmith.report import exports
from lossmith.report.grids import interval_cell, p_cell
from lossmith.report.rows import Record
from lossmith.report.text import (
    Block,
    Grid,
    as_markdown,
    as_text,
    group_name,
    interval_heading,
    number,
)


@dataclass
class Segment(Record):
    """`n` rows meet the conditions. The other figures are from those that the search did not see.

    `difference` is the segment's `value` less the `reference`: the value of the other rows or, if
    there is a `baseline`, its value in the segment. `p_value` allows for all the segments tested.
    """

    conditions: str
    n: int
    difference: float
    low: float
    high: float
    p_value: float
    value: float
    reference: float
    model: str
    baseline: str | None
    metric: str


@dataclass
class Gap(Record):
    """The value of a column's `highest` group less that of its `lowest`.

    The interval is for the largest true gap among the `groups`, and `p_value` tests that all of
    them are alike. `p_adjusted` allows for the other gaps of the report.
    """

    model: str
    column: str
    metric: str
    highest: Any
    lowest: Any
    difference: float
    low: float | None
    high: float | None
    p_value: float | None
    p_adjusted: float | None
    groups: int


T = TypeVar("T", bound=Record)


@dataclass(frozen=True, repr=False)
class Listing(Generic[T]):
    rows: list[T]
    notes: list[str]
    level: float

    kind: ClassVar[type[Record]]
    place: ClassVar[str]  # the field that says where a finding is

    @property
    def fields(self) -> list[str]:
        return [field.name for field in fields(self.kind)]

    def to_dict(self) -> dict[str, Any]:
        return {"rows": list(map(dict, self.rows)), "notes": self.notes}

    def to_json(self) -> str:
        return exports.as_json(self.to_dict())

    def to_csv(self) -> str:
        return exports.as_csv(self._cells())

    def to_markdown(self) -> str:
        return as_markdown(self._blocks())

    def to_pandas(self) -> Any:
        return require("pandas").DataFrame(list(map(dict, self.rows)), columns=self.fields)

    def __repr__(self) -> str:
        return as_text(self._blocks())

    def _blocks(self) -> list[Block]:
        return [*self._tables(), [f"Note: {note}" for note in self.notes]]

    def _tables(self, show: Callable[[float], str] = number) -> Iterator[Block]:
        raise NotImplementedError

    def _cells(self) -> exports.Cells:
        return {name: [exports.inert(row[name]) for row in self.rows] for name in self.fields}

    def _as_groups(self, ends: str) -> exports.Cells:
        """To follow the rows of a report in its CSV, with a prefix for the ends of intervals."""
        cells = {ends * (k in ("low", "high")) + k: x for k, x in self._cells().items()}
        finding = [self.kind.__name__.lower()] * len(self.rows)
        return {"finding": finding, "group": cells[self.place], **cells}


@dataclass(frozen=True, repr=False)
class Segments(Listing[Segment]):
    """The confirmed weak segments of each model, the strongest first."""

    metric: str
    baseline: str | None

    kind, place = Segment, "conditions"

    def _tables(self, show: Callable[[float], str] = number) -> Iterator[Block]:
        if not self.rows:
            worse = f"worse than {self.baseline}, and than" if self.baseline else "worse than"
            yield [f"No segment was confirmed in which {self.metric} is {worse} elsewhere."]
        for model, baseline in dict.fromkeys((row.model, row.baseline) for row in self.rows):
            against = baseline or "the other rows"
            yield [f"Where the {self.metric} of {model} is worse than that of {against}:"]
            headers = ["segment", "rows", model, baseline or "other rows", "difference"]
            lines = [
                [
                    row.conditions,
                    f"{row.n:,}",
                    *map(show, (row.value, row.reference, row.difference)),
                    interval_cell(row, show),
                    p_cell(row.p_value),
                ]
                for row in self.rows
                if (row.model, row.baseline) == (model, baseline)
            ]
            yield Grid([*headers, interval_heading(self.level), "p"], lines)


@dataclass(frozen=True, repr=False)
class Gaps(Listing[Gap]):
    """For each column, model and metric, how far apart the groups are."""

    kind, place = Gap, "column"

    def _tables(self, show: Callable[[float], str] = number) -> Iterator[Block]:
        headers = ["column", "model", "metric", "highest", "lowest", "groups", "largest gap"]
        lines = [
            [
                *(row.column, row.model, row.metric, *map(group_name, (row.highest, row.lowest))),
                *(f"{row.groups:,}", show(row.difference), interval_cell(row, show)),
                *map(p_cell, (row.p_value, row.p_adjusted)),
            ]
            for row in self.rows
        ]
        if lines:
            yield Grid([*headers, interval_heading(self.level), "p", "p (adjusted)"], lines, 5)
