"""Data frames and mappings of arrays."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from lossmith.errors import InputError, is_panic
from lossmith.frameworks import check_maker
from lossmith.inputs.roles import headers_of
from lossmith.sources.chunk import Chunk, ReadAs, batch_rows, rows_from
from lossmith.sources.names import find_columns


def read_frame(data: Any, columns: Mapping[str, ReadAs]) -> Iterator[Chunk]:
    """The frame's own series, as they are: their types already say what they hold."""
    check_maker(data)
    if (polars := sys.modules.get("polars")) and isinstance(data, polars.LazyFrame):
        return _read_query(polars, data, columns)
    if not isinstance(data, Mapping) and not (hasattr(data, "columns") and hasattr(data, "shape")):
        raise InputError(
            "data= takes a path, a list of paths, a pandas, Polars or Arrow frame, or a mapping "
            f"of names to arrays, not {type(data).__name__}."
        )
    keys = headers_of(data)
    positions = find_columns(columns, [str(key) for key in keys], "the data")
    return iter([Chunk({name: data[keys[at]] for name, at in positions.items()}, rows_from(0))])


def _read_query(polars: Any, query: Any, columns: Mapping[str, ReadAs]) -> Iterator[Chunk]:
    """By way of a file, since Polars has no stable way to hand over a query's batches."""
    positions = find_columns(columns, query.collect_schema().names(), "the data")
    with TemporaryDirectory(prefix="lossmith-", ignore_cleanup_errors=True) as folder:
        path, rows = Path(folder, "rows"), batch_rows(columns)
        wanted = query.select(polars.nth(at).alias(name) for name, at in positions.items())
        try:
            wanted.sink_ipc(path, compression="uncompressed")
        except BaseException as error:
            if not is_panic(error):
                raise
            raise InputError(f"Polars could not run the query: {error}") from None
        stored = polars.scan_ipc(path, glob=False)
        for start in range(0, stored.select(polars.len()).collect().item(), rows):
            yield Chunk(stored.slice(start, rows).collect().to_dict(), rows_from(start))
