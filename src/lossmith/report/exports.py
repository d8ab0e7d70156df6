"""A report's rows for other programs: as JSON, as CSV and as frames."""

import csv
import io
import json
import math
import re
from datetime import date, time
from itertools import chain, repeat
from typing import Any

import numpy as np

from lossmith.errors import InputError
from lossmith.frameworks import require
from lossmith.inputs.keys import as_array
from lossmith.report.records import Records
from lossmith.report.rows import MISSING, OPTIONAL, Record
from lossmith.report.text import group_name, printable

VERSION = 1  # of the JSON, which `compare_reports` reads back

Cells = dict[str, list[Any]]  # of CSV, by column

# What a spreadsheet would run. A plain number, such as the label -1, is safe.
_FORMULA = r"^\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|^[\t\r]"
_NUMBER = r"^[+\-]?[0-9]+(\.[0-9]*)?$"


def as_json(content: Any) -> str:
    return json.dumps(_jsonable(content), indent=2, allow_nan=False)


def as_flat(records: Records[Any], prefix: str, intervals: bool) -> dict[str, float]:
    are_several = "baseline" in records.names or len(set(records.names["model"])) > 1
    flat: dict[str, float] = {}
    for row in records.rows:
        group = () if row.group is None else row.group
        labels = map(str, group if isinstance(group, tuple) else [group])
        key = prefix + "/".join([*[row.model] * are_several, row.metric, *labels])
        ends = {f"{key}/{x}": row[x] for x in OPTIONAL if intervals and row.get(x) is not None}
        for name, value in {key: row.value, **ends}.items():
            if name in flat:
                raise InputError(f"Two values would both be called {name!r}. Rename a group.")
            flat[name] = value
    return flat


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


def as_csv(*tables: Cells) -> str:
    """One table after another, each with blanks in the columns that only the others have."""
    text, header = io.StringIO(), dict.fromkeys(chain(*tables))
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    for table in tables:
        writer.writerows(zip(*(table.get(name, repeat("")) for name in header), strict=False))
    return text.getvalue()


def cells_of(records: Records[Any]) -> Cells:
    lines, targets = records.shape
    groups = (
        x if x is None or isinstance(x, int | float) else group_name(x) for x in records.groups
    )
    cells = {name: list(map(inert, each)) * lines for name, each in records.names.items()}
    cells["group"] = [group for group in map(inert, groups) for _ in range(targets)]
    return {name: cells.get(name) or records.listed(name) for name in records.fields}


def inert(cell: Any) -> Any:
    return defused(printable(cell)) if isinstance(cell, str) else cell


def defused(text: str) -> str:
    """As a cell that no spreadsheet would run."""
    return "'" + text if re.search(_FORMULA, text) and not re.search(_NUMBER, text) else text


def as_pandas(records: Records[Any]) -> Any:
    pd = require("pandas")
    line, target = np.indices(records.shape, np.uint32).reshape(2, -1)
    columns: dict[str, Any] = {name: x.ravel() for name, x in records.numbers.items()}
    columns |= {name: pd.Series(each).array.take(target) for name, each in records.names.items()}
    # Left to itself, pandas would make None NaN, and so integer labels floats.
    columns["group"] = pd.Series(as_array(records.groups)[line], dtype=object)
    return pd.DataFrame({name: columns[name] for name in records.fields})


def as_polars(records: Records[Any]) -> Any:
    pl = require("polars")
    line, target = np.indices(records.shape, np.uint32).reshape(2, -1)
    columns = {
        name: pl.Series(x.flatten(), nan_to_null=name in OPTIONAL)
        for name, x in records.numbers.items()
    }
    columns |= {name: pl.Series(each).gather(target) for name, each in records.names.items()}
    groups = _polars_groups(records)
    columns["group"] = groups if len(groups) == len(line) else groups.gather(line)
    return pl.DataFrame({name: columns[name] for name in records.fields})


def _polars_groups(records: Records[Any]) -> Any:
    """Labels of one type get Polars' own type for it. A mixture stays Python objects."""
    pl = require("polars")
    columns = records.keys.columns
    if len(columns) == 1 and columns[0].dtype != object:
        return pl.Series(np.append(columns[0][:1], columns[0])).scatter(0, None)
    groups = records.groups
    kinds = set(map(type, groups)) - {type(None)}
    if has_tuples := tuple in kinds:
        kinds = {type(x) for g in groups[1:] for x in (g if isinstance(g, tuple) else [g])}
    if len({str if issubclass(kind, str) else kind for kind in kinds}) > 1:
        return pl.Series(groups, dtype=pl.Object)
    if has_tuples:
        groups = [list(g) if isinstance(g, tuple) else g for g in groups]
    return pl.Series(groups)
