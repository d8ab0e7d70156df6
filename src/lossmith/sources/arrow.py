"""The formats whose columns have a type: Parquet, and Arrow IPC as a file or a stream."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from lossmith.errors import InputError
from lossmith.sources.chunk import Chunk, Role
from lossmith.sources.lazy import read_lazy
from lossmith.sources.names import fold
from lossmith.sources.numbers import NumberReader
from lossmith.sources.opening import Opened

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@contextmanager
def scanned(file: Opened, wanted: Collection[str] = ()) -> Iterator[pl.LazyFrame]:
    """An Arrow or Parquet file as a query, within which damage is an `InputError`."""
    try:
        if file.format == "arrow stream":
            data = file.stream.read()
            # Cut between two batches, a stream would otherwise pass for a shorter one.
            if not data.endswith(_END_OF_STREAM):
                raise InputError(f"{file.name} is truncated: its Arrow stream has no end marker.")
            yield pl.read_ipc_stream(data).lazy()
        else:
            scan = pl.scan_parquet if file.format == "parquet" else pl.scan_ipc
            # An absolute path cannot be taken for a URL, and "[1].parquet" is not a pattern.
            yield _with_partitions(scan(file.on_disk().absolute(), glob=False), file.name, wanted)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        kind = "Parquet" if file.format == "parquet" else "Arrow"
        cause = str(error).partition("\n")[0]
        raise InputError(f"{file.name} is truncated, damaged or not {kind}: {cause}") from None


def read_arrow(file: Opened, columns: Mapping[str, Role]) -> Iterator[Chunk]:
    """The columns as numbers, booleans or text."""
    numbers = NumberReader()
    numeric = [name for name, role in columns.items() if role == "number"]
    with scanned(file, columns) as frame:
        for chunk in read_lazy(frame, columns, str(file.name)):
            plain = {name: _plain(values, file.name) for name, values in chunk.columns.items()}
            yield numbers.convert(Chunk(plain, chunk.locate), numeric)


def _with_partitions(frame: pl.LazyFrame, path: Path, wanted: Collection[str]) -> pl.LazyFrame:
    """Add the wanted columns that Spark and Arrow keep only in folder names, as in region=EU.

    Polars' own option would let a folder's name replace a column of the file, and make 007 a 7.
    """
    lacking = set(map(fold, wanted)) - set(map(fold, frame.collect_schema().names()))
    pairs = (part.split("=", 1) for part in path.parent.parts if "=" in part)
    folders = {unquote(name): unquote(value) for name, value in pairs}
    return frame.with_columns(
        pl.lit(None if value == _NULL_PARTITION else value, pl.String).alias(name)
        for name, value in folders.items()
        if fold(name) in lacking
    )


def _plain(values: pl.Series, path: Path) -> pl.Series:
    dtype = values.dtype
    if dtype.is_decimal():
        # By way of its digits, a decimal rounds once, to the float that a CSV file would give.
        return values.cast(pl.String).cast(pl.Float64)
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.String):
        return values
    if dtype == pl.Duration:
        return values.dt.to_string()
    if dtype in (pl.Categorical, pl.Enum, pl.Null) or dtype.is_temporal():
        return values.cast(pl.String)
    raise InputError(
        f"Column {values.name!r} of {path} holds {dtype}, not one number or label in each row."
    )
