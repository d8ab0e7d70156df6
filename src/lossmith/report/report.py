"""`Report`: a tidy table of scores, with notes on anything that needs saying."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic

import numpy as np

from lossmith.errors import count_of, did_you_mean
from lossmith.formula.definition import shortfall
from lossmith.inputs.columns import Array
from lossmith.report import exports, grids
from lossmith.report.answer import answer
from lossmith.report.details import Details
from lossmith.report.findings import Findings
from lossmith.report.listings import Gaps, Listing, Segments
from lossmith.report.notes import condensed
from lossmith.report.output import draft_of
from lossmith.report.records import R, Records
from lossmith.report.rows import Row, called
from lossmith.report.text import Block, as_markdown, as_text

_MOST_LINES = 60
_MOST_GROUPS, _MOST_ON_A_PAGE = 40, 800  # the second counts rows


@dataclass(frozen=True, repr=False)
class Table(Generic[R]):
    records: Records[R]
    notes: list[str]
    _: KW_ONLY
    segments: Segments | None = None  # that ``search=`` found
    gaps: Gaps | None = None  # with ``side_by_side=True``

    @property
    def rows(self) -> list[R]:
        """The overall rows, then those of each segment. They are made when first asked for."""
        return self.records.rows

    @property
    def _listings(self) -> dict[str, Listing[Any]]:
        found = {"segments": self.segments, "gaps": self.gaps}
        return {name: x for name, x in found.items() if x}

    def __getitem__(self, key: Any) -> float:
        model, metric = key if isinstance(key, tuple) else (None, key)
        overall = [r for r in self.records.overall if model in (None, r.model)]
        name = str(metric)
        names = called(name, [row.metric for row in overall])
        found = [row for row in overall if row.metric in names]
        if len(found) == 1:
            return found[0].value
        if found:
            choices = ", ".join(repr((row.model, row.metric)) for row in found)
            raise KeyError(f"{name!r} has several values. Ask for one of {choices}.")
        hint = did_you_mean(name, (row.metric for row in overall))
        raise KeyError(f"The report has no {key!r}.{hint}")

    def require(self, *requirements: str) -> None:
        """Raise `RequirementError`, a kind of `AssertionError`, unless each requirement holds.

        They are those of the command's ``--require``: ``"rmse<5"`` or, in a comparison, also
        ``"not worse"``, ``"mae not worse"``, ``"mae not worse by 0.005"`` and ``"... by 2%"``.
        A limit may also hold for the segments: ``"rmse<5 in every segment"``.
        """
        from lossmith.report.requirements import enforce

        enforce(requirements, self._findings())

    def to_json(self) -> str:
        """Strict JSON, in which a number that is not finite is "inf", "-inf" or "nan"."""
        return exports.as_json(self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        """What `to_json` writes, as Python values."""
        beside = {name: x.to_dict() for name, x in self._listings.items()}
        own = {"version": exports.VERSION, "rows": list(map(dict, self.rows)), "notes": self.notes}
        return own | beside

    def to_flat(self, prefix: str = "", *, intervals: bool = False) -> dict[str, float]:
        """A float for each row, for a logger. The keys are ``prefix + "model/metric/group"``.

        A model is named only if several were scored, and a group only in a segment's row. With
        `intervals`, each end and p-value that exists has a key too, such as ``"mae/low"``.
        """
        return exports.as_flat(self.records, prefix, intervals)

    def to_csv(self) -> str:
        """The rows, with every digit. Text that a spreadsheet would run gets a leading "'"."""
        # A finding's interval is of its difference, and a score's is of its value.
        ends = "" if "difference" in self.records.fields else "difference_"
        findings = (listing._as_groups(ends) for listing in self._listings.values())
        return exports.as_csv(exports.cells_of(self.records), *findings)

    def to_markdown(self) -> str:
        return as_markdown(self._blocks())

    def to_html(
        self: Any, path: str | os.PathLike[str] | None = None, *, title: str | None = None
    ) -> str | None:
        """Write one page that works offline or, without a path, return its text.

        Unless it was scored with ``details=True``, the input is read again for the plots. A file
        that was scored is never overwritten.
        """
        from lossmith.report.html.page import page

        if path is None:
            return page(self._excerpt(), self._details(read_again=True), title)
        with draft_of(path, self.files) as draft:
            draft.write_text(self.to_html(title=title), encoding="utf-8", newline="")
        return None

    def _repr_html_(self: Any) -> str:
        from lossmith.report.html.page import fragment

        return fragment(self._excerpt(), self._details(read_again=False))

    def to_pandas(self) -> Any:
        return exports.as_pandas(self.records)

    def to_polars(self) -> Any:
        return exports.as_polars(self.records)

    def __str__(self) -> str:
        return as_text(self._blocks())

    def __repr__(self) -> str:
        lines = str(self).split("\n")
        if len(lines) > _MOST_LINES:
            gap = f"... print() shows all {len(lines):,} lines ..."
            lines[_MOST_LINES // 2 : -_MOST_LINES // 2] = [gap]
        return "\n".join(lines)

    def _weak_spots(self) -> list[Block]:
        return [block for x in self._listings.values() if x.rows for block in x._tables()]

    def _footer(self, found: Findings) -> list[str]:
        return [found.size, *(f"Note: {note}" for note in found.notes)]

    def _short_notes(self, models: Sequence[str]) -> list[str]:
        others: list[str] = [note for x in self._listings.values() for note in x.notes]
        return condensed([*self.notes, *others], list(dict.fromkeys(models)))

    def _excerpt(self) -> Findings:
        """With only as many groups as can be read, the most telling ones."""
        room: int = max(1, min(_MOST_GROUPS, _MOST_ON_A_PAGE // self.records.shape[1]))
        sizes = self.records.numbers["n"][1:].max(axis=1)
        return self._findings(np.sort(np.lexsort([-sizes, *self._priorities(room)])[:room]))

    def _priorities(self, room: int) -> list[Array]:
        """Keys that sort the groups that must be seen first. The last counts most."""
        raise NotImplementedError

    def _blocks(self) -> list[Block]:
        raise NotImplementedError

    def _findings(self, groups: Array | None = None) -> Findings:
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class Report(Table[Row]):
    """``report["mae"]`` is an overall value; with several models, ``report["new", "mae"]``."""

    _: KW_ONLY
    level: float | None = None  # of the intervals
    omitted: int = field(default=0, compare=False)  # rows with a missing value
    # With per=, how many units were left out for one model's sake, where that is not luck.
    gives_up: Mapping[tuple[str, str], int] = field(default_factory=dict, compare=False)
    counts: str = field(default="row", compare=False)  # what a row's n is of
    # What the page plots of single rows, or a way to gather it.
    details: "Details | Callable[[Report], Details] | None" = field(default=None, compare=False)
    files: tuple[Path, ...] = field(default=(), compare=False)  # that were scored
    # For each metric: which way is best, and its least and greatest values.
    directions: Mapping[str, str] = field(default_factory=dict, compare=False)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict, compare=False)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | self._sample()

    def _sample(self) -> dict[str, Any]:
        return {"level": self.level, "counts": self.counts, "omitted": self.omitted}

    def _blocks(self) -> list[Block]:
        """A table of scores is its own answer, unless weak spots were looked for."""
        found = self._excerpt()
        lead = [answer(found), *self._weak_spots()] if self._listings else []
        return [*lead, grids.scores(self.rows, self.level, self.counts), self._footer(found)]

    def _size(self) -> str:
        return count_of(max(row.n for row in self.records.overall), self.counts)

    @cached_property
    def _lead(self) -> tuple[str, str]:
        """The first metric that has a direction, and before it the model that is best by that."""
        rows = self.records.overall
        ranked = [row for row in rows if self.directions.get(row.metric, "nominal") != "nominal"]
        own = [x for x in ranked if x.metric == ranked[0].metric and not math.isnan(x.value)]
        first = min(own, key=lambda x: shortfall(x.value, self.directions[x.metric]), default=None)
        first = first or (ranked or rows)[0]
        return first.model, first.metric

    def _costs(self, model: str, metric: str) -> Array:
        """Overall and in each group. Less is better, and NaN says that neither is."""
        names, best = self.records.names, self.directions.get(metric, "nominal")
        at = list(zip(names["model"], names["metric"], strict=True)).index((model, metric))
        values = self.records.numbers["value"][:, at]
        return np.full(len(values), np.nan) if best == "nominal" else shortfall(values, best)

    def _weakest(self, model: str, metric: str, count: int) -> Array:
        costs = self._costs(model, metric)[1:]
        return np.isin(np.arange(len(costs)), np.argsort(-costs)[:count]) & ~np.isnan(costs)

    def _priorities(self, room: int) -> list[Array]:
        return [~self._weakest(*self._lead, room // 4 + 1)]

    def _findings(self, groups: Array | None = None) -> Findings:
        return Findings(
            self.rows if groups is None else self.records.take(groups).rows,
            self.level,
            self._short_notes(self.records.names["model"]),
            self.omitted,
            self._size(),
            self.counts,
            self.records.shape[0] - 1,
            self.directions,
            self.bounds,
            *self._lead,
            segments=self.segments,
            gaps=self.gaps,
        )

    def _details(self, *, read_again: bool) -> Details | None:
        if callable(self.details):
            return self.details(self) if read_again else None
        return self.details
