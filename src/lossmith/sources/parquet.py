"""Parquet files, a bounded batch at a time."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from lossmith.errors import InputError
from lossmith.sources.chunk import Chunk, Role
from lossmith.sources.lazy import read_lazy
from lossmith.sources.typed import plain_chunks


def read_parquet(stored: Path, columns: Mapping[str, Role], path: Path) -> Iterator[Chunk]:
    """The columns of a Parquet file as numbers, booleans or text. Messages say ``path``."""
    try:
        # An absolute path cannot be taken for a URL, and "[1].parquet" is a name, not a pattern.
        frame = pl.scan_parquet(stored.absolute(), glob=False)
        yield from plain_chunks(read_lazy(frame, columns, str(path)), columns, path)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is truncated, damaged or not Parquet: {cause}") from None
