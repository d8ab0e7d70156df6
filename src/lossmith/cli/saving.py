"""Writing the predictions of ``lossmith fit``."""

from __future__ import annotations

from io import BytesIO
from pathlib import Path

import polars as pl

from lossmith.report.exports import FORMULA, NUMBER
from lossmith.report.output import draft_of


def save(columns: list[pl.Series], path: Path) -> None:
    """Write Parquet or CSV, as the name says. The file appears whole or not at all."""
    is_parquet = path.suffix.lower() == ".parquet"
    named: dict[str, pl.Series] = {}
    for column in columns:
        name = column.name
        if not is_parquet:
            name = _inert(pl.Series([name])).item()
            column = _inert(column) if column.dtype == pl.String else column
        while name in named:
            name += "_"
        named[name] = column
    frame = pl.DataFrame(named)
    with draft_of(path) as draft:
        if is_parquet:
            packed = BytesIO()  # Polars would report a full disk as a malformed file
            frame.write_parquet(packed)
            draft.write_bytes(packed.getbuffer())
        else:
            frame.write_csv(draft)


def _inert(texts: pl.Series) -> pl.Series:
    is_formula = texts.str.contains(FORMULA) & ~texts.str.contains(NUMBER)
    return ("'" + texts).zip_with(is_formula, texts)
