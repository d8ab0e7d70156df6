"""Writing the predictions of ``lossmith fit``."""

from __future__ import annotations

import csv
import re
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from lossmith.report.exports import FORMULA, NUMBER
from lossmith.report.output import draft_of


def save(columns: list[tuple[str, NDArray[Any]]], path: Path) -> None:
    """Write Parquet or CSV, as the name says. The file appears whole or not at all."""
    is_parquet = path.suffix.lower() == ".parquet"
    named: dict[str, NDArray[Any]] = {}
    for name, values in columns:
        name = name if is_parquet else _inert(name)
        while name in named:
            name += "_"
        named[name] = values
    with draft_of(path) as draft:
        if is_parquet:
            with draft.open("wb") as packed:
                pq.write_table(pa.table(named), packed, write_page_checksum=True)
            return
        with draft.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(named)
            writer.writerows(zip(*map(_cells, named.values()), strict=True))


def _cells(values: NDArray[Any]) -> list[Any]:
    cells: list[Any] = values.tolist()
    if values.dtype.kind in "fiu":
        return cells
    written = {x: _inert(x) if isinstance(x, str) else str(x).lower() for x in set(cells)}
    return [written[cell] for cell in cells]


def _inert(text: str) -> str:
    return "'" + text if re.search(FORMULA, text) and not re.search(NUMBER, text) else text
