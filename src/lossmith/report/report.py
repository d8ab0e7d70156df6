"""`Report`: a tidy table of scores, with notes on anything that needs saying."""

import json
import math
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from lossmith.errors import did_you_mean
from lossmith.report.rows import Difference, Row

R = TypeVar("R", Row, Difference)


@dataclass(frozen=True)
class Table(Generic[R]):
    rows: list[R]
    notes: list[str]

    def __getitem__(self, key: Any) -> float:
        model, metric = key if isinstance(key, tuple) else (None, key)
        overall = [r for r in self.rows if r.group is None and model in (None, r.model)]
        name = str(metric)
        found = [row for row in overall if row.metric == name]
        found = found or [row for row in overall if row.metric.partition("(")[0] == name]
        if len(found) == 1:
            return found[0].value
        if found:
            choices = ", ".join(repr((row.model, row.metric)) for row in found)
            raise KeyError(f"{name!r} has several values. Ask for one of {choices}.")
        hint = did_you_mean(name, (row.metric for row in overall))
        raise KeyError(f"The report has no {key!r}.{hint}")

    def to_json(self) -> str:
        """Strict JSON, in which a number that is not finite is "inf", "-inf" or "nan"."""
        rows = [{key: _jsonable(value) for key, value in row.items()} for row in self.rows]
        return json.dumps({"rows": rows, "notes": self.notes}, indent=2, allow_nan=False)

    def to_pandas(self) -> Any:
        import pandas as pd

        return pd.DataFrame(map(dict, self.rows)).astype({"low": float, "high": float})

    def to_polars(self) -> Any:
        import polars as pl

        bounds = {"low": pl.Float64, "high": pl.Float64}
        return pl.DataFrame(list(map(dict, self.rows)), schema_overrides=bounds)


@dataclass(frozen=True)
class Report(Table[Row]):
    """``report["mae"]`` is an overall value; with several models, ``report["new", "mae"]``."""

    level: float | None = field(default=None, kw_only=True)  # of the intervals


def _jsonable(value: Any) -> Any:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
