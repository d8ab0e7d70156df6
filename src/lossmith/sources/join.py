"""Truth in some files and predictions in others, matched by id.

The predictions are held in memory. The truth streams past them, and keeps its order.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lossmith.errors import InputError, count_of
from lossmith.inputs.arrow import as_numpy
from lossmith.sources.chunk import Chunk, Role
from lossmith.sources.files import gathered, read_files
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
    held = gathered(read_files(other, {**predicted, on: "label"}))
    ids = _ids(held, on)
    uses, unmatched = np.zeros(len(ids), np.int64), []
    # Each look-up hashes all the ids anew, so it is made for as many rows at once.
    for chunk in _at_least(len(ids), read_files(files, {**columns, on: "label"})):
        wanted = _ids(chunk, on)
        rows = pc.index_in(wanted, ids)
        np.add.at(uses, as_numpy(rows.drop_null(), 0), 1)
        if rows.null_count:
            unmatched.append(wanted.filter(rows.is_null()))
        if not unmatched:  # after a fault, the rest is read only to count
            yield _paired(chunk, held, rows)
    if unmatched or (uses != 1).any():
        missing = pa.concat_arrays([ids[:0], *unmatched])
        faults = {
            "with no prediction": missing,
            "only among the predictions": ids.filter(
                pc.invert(pc.is_in(ids, ids.filter(uses > 0)))
            ),
            "repeated in the truth": pa.concat_arrays([ids.filter(uses > 1), _repeated(missing)]),
            "repeated among the predictions": _repeated(ids),
        }
        listed = [
            f"{count_of(len(bad.unique()), 'id')} {fault}, such as {quote(bad[0].as_py())}"
            for fault, bad in faults.items()
            if len(bad)
        ]
        raise InputError(f"The files do not match on column {on!r}: {'; '.join(listed)}.")


def _ids(chunk: Chunk, on: str) -> pa.Array:
    """As text, so that 7 in Parquet matches 7 in CSV."""
    ids = chunk.columns[on]
    if (absent := as_numpy(ids.is_null(nan_is_null=True))).any():
        raise InputError(f"Column {on!r} has no id on {chunk.locate(int(absent.argmax()))}.")
    if pa.types.is_floating(ids.type):
        ids = pa.array([repr(each).removesuffix(".0") for each in ids.to_pylist()])
    return ids.cast(pa.large_string())


def _at_least(rows: int, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    for first in chunks:
        some = [first]
        while sum(map(len, some)) < rows and (chunk := next(chunks, None)):
            some.append(chunk)
        yield gathered(some)


def _paired(truth: Chunk, held: Chunk, rows: pa.Array) -> tuple[Chunk, Chunk]:
    def locate(row: int) -> str:
        return f"{truth.locate(row)} (joined to {held.locate(rows[int(row)].as_py())})"

    predicted = {name: values.take(rows) for name, values in held.columns.items()}
    return Chunk(truth.columns, locate), Chunk(predicted, locate)


def _repeated(ids: pa.Array) -> Any:
    distinct, counts = ids.value_counts().flatten()
    return distinct.filter(pc.greater(counts, 1))
