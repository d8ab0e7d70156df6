"""Truth in some files and predictions in others, matched by id.

The predictions are held in memory. The truth streams past them, and keeps its order.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import accumulate

import numpy as np
import polars as pl

from lossmith.errors import InputError, count_of
from lossmith.sources.chunk import Chunk, Role
from lossmith.sources.files import read_files
from lossmith.sources.names import quote
from lossmith.sources.options import Files


def read_joined(
    files: Files, columns: Mapping[str, Role], predicted: Mapping[str, Role]
) -> Iterator[tuple[Chunk, Chunk]]:
    """Each batch of ``columns``, with the ``predicted`` columns of the same ids."""
    on, other = files.on, files.predictions
    assert on is not None and other is not None
    if columns.get(on, "label") != "label" or on in predicted:
        raise InputError(f"Column {on!r} holds the ids, so it cannot also be scored.")
    if not isinstance(other, Files):
        other = replace(files, paths=other, predictions=None, on=None, progress=None)
    chunks = list(read_files(other, {**predicted, on: "label"}))
    ids = pl.concat(_ids(chunk, on) for chunk in chunks).rechunk()
    frame = pl.concat(
        (pl.DataFrame({name: chunk.columns[name] for name in predicted}) for chunk in chunks),
        how="vertical_relaxed",
        rechunk=True,
    )
    locate = _across(chunks)
    del chunks
    order = ids.arg_sort()
    ordered = ids.gather(order)

    uses = np.zeros(len(ids), np.int64)
    unmatched = []
    repeated = ids.filter(~ids.is_first_distinct())
    for chunk in read_files(files, {**columns, on: "label"}):
        wanted = _ids(chunk, on)
        places = ordered.search_sorted(wanted).clip(upper_bound=len(ids) - 1)
        found = ordered.gather(places) == wanted
        rows = order.gather(places).filter(found)
        np.add.at(uses, rows.to_numpy(), 1)
        if not found.all():
            unmatched.append(wanted.filter(~found))
        # After a fault, the rest is read only to count.
        if not unmatched and repeated.is_empty():
            both = _both(chunk.locate, locate, rows)
            yield Chunk(chunk.columns, both), Chunk(frame[rows].to_dict(), both)

    if not unmatched and (uses == 1).all():
        return
    missing = pl.concat([ids.clear(), *unmatched])
    faults = {
        "with no prediction": missing,
        "only among the predictions": ids.filter(~ids.is_in(ids.filter(uses > 0).implode())),
        "repeated in the truth": pl.concat(
            [ids.filter(uses > 1), missing.filter(missing.is_duplicated())]
        ),
        "repeated among the predictions": repeated,
    }
    listed = [
        f"{count_of(bad.n_unique(), 'id')} {fault}, such as {quote(bad[0])}"
        for fault, bad in faults.items()
        if len(bad)
    ]
    raise InputError(f"The files do not match on column {on!r}: {'; '.join(listed)}.")


def _ids(chunk: Chunk, on: str) -> pl.Series:
    """As text, so that 7 in Parquet matches 7 in CSV."""
    ids: pl.Series = chunk.columns[on]
    if ids.dtype.is_float():
        ids = ids.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if ids.has_nulls():
        where = chunk.locate(ids.is_null().arg_true()[0])
        raise InputError(f"Column {on!r} has no id on {where}.")
    return ids.cast(pl.String)


def _across(chunks: list[Chunk]) -> Callable[[int], str]:
    starts = [0, *accumulate(map(len, chunks))]
    locators = [chunk.locate for chunk in chunks]

    def locate(row: int) -> str:
        at = bisect_right(starts, row) - 1
        return locators[at](row - starts[at])

    return locate


def _both(
    truth: Callable[[int], str], predicted: Callable[[int], str], rows: pl.Series
) -> Callable[[int], str]:
    return lambda row: f"{truth(row)} (joined to {predicted(rows[int(row)])})"
