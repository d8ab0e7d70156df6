"""Checking where a file is to go, and writing the predictions of ``lossmith fit``."""

from __future__ import annotations

from collections.abc import Iterable
from io import BytesIO
from pathlib import Path

import polars as pl

from lossmith.errors import InputError
from lossmith.report.exports import FORMULA, NUMBER
from lossmith.report.output import draft_of


def check_destination(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse before the work is done. Links and other spellings of an input count as it."""
    try:
        if path.exists():
            places = [path, *path.resolve().parents]  # a folder of Parquet files is an input too
            if any(other.exists() and any(map(other.samefile, places)) for other in inputs):
                raise InputError(f"{path} is an input. Write to another file.")
            if not path.is_file():
                raise InputError(f"Cannot write {path}: it is not a regular file.")
        elif not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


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
