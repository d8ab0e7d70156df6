"""Parquet files, a bounded batch at a time."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from lossmith.errors import InputError
from lossmith.sources.chunk import Chunk, Role
from lossmith.sources.lazy import read_lazy
from lossmith.sources.numbers import NumberReader


def read_parquet(path: Path, columns: Mapping[str, Role]) -> Iterator[Chunk]:
    """The columns of a Parquet file as numbers, booleans or text."""
    numbers = NumberReader()
    numeric = [name for name, role in columns.items() if role == "number"]
    try:
        # An absolute path cannot be taken for a URL, and "[1].parquet" is a name, not a pattern.
        frame = pl.scan_parquet(path.absolute(), glob=False)
        for chunk in read_lazy(frame, columns, str(path)):
            plain = {name: _plain(values, path) for name, values in chunk.columns.items()}
            yield numbers.convert(Chunk(plain, chunk.locate), numeric)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is truncated, damaged or not Parquet: {cause}") from None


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
