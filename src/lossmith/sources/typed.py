"""Columns that come with a type, from Parquet and Arrow."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import polars as pl

from lossmith.errors import InputError
from lossmith.sources.chunk import Chunk, Role
from lossmith.sources.numbers import NumberReader


def plain_chunks(
    chunks: Iterable[Chunk], columns: Mapping[str, Role], path: Path
) -> Iterator[Chunk]:
    """The batches with each column as numbers, booleans or text."""
    numbers = NumberReader()
    numeric = [name for name, role in columns.items() if role == "number"]
    for chunk in chunks:
        plain = {name: _plain(values, path) for name, values in chunk.columns.items()}
        yield numbers.convert(Chunk(plain, chunk.locate), numeric)


def _plain(values: pl.Series, path: Path) -> pl.Series:
    dtype = values.dtype
    if dtype.is_decimal():
        # By way of its digits, a decimal rounds once, to the float that a CSV file would give.
        return values.cast(pl.String).cast(pl.Float64)
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.String):
        return values
    if dtype in (pl.Categorical, pl.Enum, pl.Null, pl.Date, pl.Datetime):
        return values.cast(pl.String)
    raise InputError(
        f"Column {values.name!r} of {path} holds {dtype}, not one number or label in each row."
    )
