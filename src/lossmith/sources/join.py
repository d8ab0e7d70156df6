"""Truth in some files and predictions in others, matched by id.

The predictions are held in memory. The truth streams past them, and keeps its order.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lossmith.errors import InputError, count_of
from lossmith.inputs.arrow import as_numpy
from lossmith.sources.chunk import Chunk, ReadAs
from lossmith.sources.files import described, gathered, read_files
from lossmith.sources.names import quote
from lossmith.sources.options import Files
from lossmith.sources.paths import expand


def read_joined(
    files: Files, columns: Mapping[str, ReadAs], others: Sequence[tuple[Any, Mapping[str, ReadAs]]]
) -> Iterator[tuple[Chunk, ...]]:
    """Each batch of ``columns``, and then those of the same ids from each of the other files."""
    on = files.on
    assert on is not None
    if columns.get(on, "label") != "label" or any(on in predicted for _, predicted in others):
        raise InputError(f"Column {on!r} holds the ids, so it cannot also be scored.")
    alike = partial(replace, files, predictions=None, on=None, progress=None)
    held = [_Held(x if isinstance(x, Files) else alike(paths=x), own, on) for x, own in others]
    # Each look-up hashes all the ids anew, so it is made for as many rows at once.
    for chunk in _at_least(len(held[0].ids), read_files(files, {**columns, on: "label"})):
        wanted = _ids(chunk, on)
        rows = [each.rows_of(wanted) for each in held]
        if not any(each.unmatched for each in held):  # after a fault, the rest is only counted
            yield _paired(chunk, [each.chunk for each in held], rows)
    for each in held:
        if faults := each.faults():
            which = f" of {described(expand(each.files.paths))}" if len(held) > 1 else ""
            raise InputError(f"The files do not match on column {on!r}{which}: {faults}.")


class _Held:
    """Some files' predictions, and what has been asked of them."""

    def __init__(self, files: Files, columns: Mapping[str, ReadAs], on: str) -> None:
        self.files, self.chunk = files, gathered(read_files(files, {**columns, on: "label"}))
        self.ids = _ids(self.chunk, on)
        self.uses, self.unmatched = np.zeros(len(self.ids), np.int64), list[pa.Array]()

    def rows_of(self, wanted: pa.Array) -> pa.Array:
        rows = pc.index_in(wanted, self.ids)
        np.add.at(self.uses, as_numpy(rows.drop_null(), 0), 1)
        if rows.null_count:
            self.unmatched.append(wanted.filter(rows.is_null()))
        return rows

    def faults(self) -> str:
        ids, uses = self.ids, self.uses
        if not self.unmatched and (uses == 1).all():
            return ""
        missing = pa.concat_arrays([ids[:0], *self.unmatched])
        faults = {
            "with no prediction": missing,
            "only among the predictions": ids.filter(
                pc.invert(pc.is_in(ids, ids.filter(uses > 0)))
            ),
            "repeated in the truth": pa.concat_arrays([ids.filter(uses > 1), _repeated(missing)]),
            "repeated among the predictions": _repeated(ids),
        }
        return "; ".join(
            f"{count_of(len(bad.unique()), 'id')} {fault}, such as {quote(bad[0].as_py())}"
            for fault, bad in faults.items()
            if len(bad)
        )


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


def _paired(truth: Chunk, held: list[Chunk], rows: list[pa.Array]) -> tuple[Chunk, ...]:
    pairs = list(zip(held, rows, strict=True))

    def locate(row: int) -> str:
        joined = " and ".join(chunk.locate(own[int(row)].as_py()) for chunk, own in pairs)
        return f"{truth.locate(row)} (joined to {joined})"

    each = ({name: x.take(own) for name, x in chunk.columns.items()} for chunk, own in pairs)
    return tuple(Chunk(columns, locate) for columns in (truth.columns, *each))


def _repeated(ids: pa.Array) -> Any:
    distinct, counts = ids.value_counts().flatten()
    return distinct.filter(pc.greater(counts, 1))
