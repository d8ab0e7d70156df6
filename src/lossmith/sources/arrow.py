"""Arrow IPC: files, which Feather also names, and streams."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import polars as pl

from lossmith.errors import InputError
from lossmith.sources.chunk import Chunk, Role
from lossmith.sources.lazy import read_lazy
from lossmith.sources.opening import Opened
from lossmith.sources.typed import plain_chunks

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


@contextmanager
def scanned(file: Opened) -> Iterator[pl.LazyFrame]:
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
            yield scan(file.on_disk().absolute(), glob=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        kind = "Parquet" if file.format == "parquet" else "Arrow"
        cause = str(error).partition("\n")[0]
        raise InputError(f"{file.name} is truncated, damaged or not {kind}: {cause}") from None


def read_arrow(file: Opened, columns: Mapping[str, Role]) -> Iterator[Chunk]:
    """The columns as numbers, booleans or text."""
    with scanned(file) as frame:
        yield from plain_chunks(read_lazy(frame, columns, str(file.name)), columns, file.name)
