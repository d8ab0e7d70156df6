"""A report's rows for other programs: as JSON, as CSV and as frames."""

import csv
import io
import json
import math
import re
from collections.abc import Sequence
from datetime import date, time
from typing import Any

import numpy as np

from lossmith.report.rows import MISSING, Record
from lossmith.report.text import group_name, printable

# What a spreadsheet would run. A plain number, such as the label -1, is safe.
FORMULA = r"^\s*[=+\-@]|^[\t\r]"
NUMBER = r"^[+\-]?[0-9]+(\.[0-9]*)?$"

_OPTIONAL = ("low", "high", "p_value", "p_holm", "p_adjusted")


def as_json(content: Any) -> str:
    return json.dumps(_jsonable(content), indent=2, allow_nan=False)


def _jsonable(value: Any) -> Any:
    match value:
        case dict() | Record():
            return {key: _jsonable(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_jsonable, value))
        case str():
            return group_name(value) if value == str(MISSING) else value
        case None | int():
            return value
        case float() if math.isfinite(value):
            return value
        case np.integer() | np.floating() | np.bool_():
            return _jsonable(value.item())
        case date() | time():
            return value.isoformat()
    return str(value)


def as_csv(rows: Sequence[Record]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0])
    for row in rows:
        group = row["group"]
        is_plain = group is None or isinstance(group, int | float)
        cells = {**row, "group": group if is_plain else group_name(group)}
        writer.writerow(_inert(cell) if isinstance(cell, str) else cell for cell in cells.values())
    return text.getvalue()


def _inert(text: str) -> str:
    text = printable(text)
    return "'" + text if re.search(FORMULA, text) and not re.search(NUMBER, text) else text


def as_pandas(rows: Sequence[Record]) -> Any:
    import pandas as pd

    # Left to itself, pandas would make None NaN, and so integer labels floats.
    kinds = dict.fromkeys(_OPTIONAL, float) | {"group": object}
    return pd.DataFrame(
        {name: pd.Series([row[name] for row in rows], dtype=kinds.get(name)) for name in rows[0]}
    )


def as_polars(rows: Sequence[Record]) -> Any:
    import polars as pl

    columns: dict[str, Any] = {name: [row[name] for row in rows] for name in rows[0]}
    columns["group"] = _polars_groups(columns["group"])
    numbers = {name: pl.Float64 for name in _OPTIONAL if name in columns}
    return pl.DataFrame(columns, schema_overrides=numbers)


def _polars_groups(groups: list[Any]) -> Any:
    """Labels of one type get Polars' own type for it. A mixture stays Python objects."""
    import polars as pl

    labels = [x for g in groups if g is not None for x in (g if isinstance(g, tuple) else [g])]
    kinds = {str if isinstance(label, str) else type(label) for label in labels}
    if len(kinds) > 1:
        return pl.Series(groups, dtype=pl.Object)
    return pl.Series([list(g) if isinstance(g, tuple) else g for g in groups])
