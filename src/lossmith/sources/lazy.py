"""Queries that Polars streams."""

from collections.abc import Iterator, Mapping

import polars as pl

from lossmith.sources.chunk import Chunk, Role, rows_from
from lossmith.sources.names import find_columns

BATCH_CELLS = 1 << 21


def read_lazy(
    frame: pl.LazyFrame, columns: Mapping[str, Role], source: str | None = None
) -> Iterator[Chunk]:
    """The columns of a query, in order, a bounded batch at a time."""
    present = frame.collect_schema().names()
    positions = find_columns(columns, present, source or "the data")
    query = frame.select(pl.nth(at).alias(name) for name, at in positions.items())
    start = 0
    for batch in query.collect_batches(chunk_size=max(BATCH_CELLS // len(columns), 1)):
        if batch.height:
            yield Chunk(batch.to_dict(), rows_from(start, source))
        start += batch.height
