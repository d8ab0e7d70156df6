"""Columns of text in Arrow. No Python value goes into one here, since that would import pandas."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lossmith.errors import InputError, count_of
from lossmith.inputs.arrow import as_numpy
from lossmith.sources.chunk import Chunk
from lossmith.sources.names import NAME_THE_ENCODING, UNREADABLE, quote


def holds_text(values: pa.Array) -> bool:
    return values.type == pa.string() or isinstance(values, pa.DictionaryArray)


def matches(cells: pa.Array, pattern: str) -> NDArray[Any]:
    """Which cells hold the pattern. A null does not."""
    if isinstance(cells, pa.DictionaryArray):
        found = np.append(matches(cells.dictionary, pattern), False)
        return (
            found.take(as_numpy(cells.indices, -1)) if found.any() else np.zeros(len(cells), bool)
        )
    return as_numpy(pc.match_substring_regex(cells, pattern), 0).astype(bool)


def without(cells: pa.Array, pattern: str) -> pa.Array:
    """The cells, with null for those that hold the pattern."""
    return pc.if_else(pc.match_substring_regex(cells, pattern), pa.nulls(len(cells)), cells)


def relabelled(cells: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.DictionaryArray:
    """The cells as categories, with a change that is worked out once for each."""
    cells = cells.dictionary_encode()
    if (changed := change(cells.dictionary)).equals(cells.dictionary):
        return cells
    new = changed.dictionary_encode()
    indices = new.indices.take(cells.indices)
    return pa.DictionaryArray.from_arrays(indices, new.dictionary, ordered=cells.type.ordered)


def refuse_cell(chunk: Chunk, name: str, bad: NDArray[Any], cause: str = "") -> None:
    """Raise for the first cell of a column that ``bad`` marks, if there is one."""
    if bad.any():
        row = int(bad.argmax())
        cell = str(chunk.columns[name][row].as_py()).strip()
        if UNREADABLE in cell:
            cause = f"where a character cannot be read. {NAME_THE_ENCODING}"
        raise InputError(f"Column {name!r} has {quote(cell)} on {chunk.locate(row)}, {cause}")


def refuse_rows(chunk: Chunk, name: str, bad: NDArray[Any], fault: str, fix: str = "") -> None:
    """The same with a count of the rows, where the cell itself would say nothing."""
    if bad.any():
        raise InputError(
            f"Column {name!r} has {count_of(int(bad.sum()))} with {fault}; the first is "
            f"{chunk.locate(int(bad.argmax()))}.{fix}"
        )
