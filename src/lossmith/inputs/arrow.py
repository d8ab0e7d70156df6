"""Arrow and Polars columns as NumPy arrays.

pyarrow imports pandas whenever it converts from Python or to NumPy, which takes longer than to
score a small file. So arrays leave by their buffers here.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lossmith.engine.backends.hashing import Items, numbered
from lossmith.inputs.factorising import ROWS_WORTH_HASHING

_FLOATS = {"halffloat": "f2", "float": "f4", "double": "f8"}


def whole(data: Any) -> pa.Array:
    """One array from anything that speaks Arrow, copied only if it comes in pieces."""
    if not isinstance(data, pa.Array | pa.ChunkedArray):
        data = pa.chunked_array(data) if hasattr(data, "__arrow_c_stream__") else pa.array(data)
    if isinstance(data, pa.ChunkedArray):
        return data.chunk(0) if data.num_chunks == 1 else data.combine_chunks()
    return data


def is_list(values: pa.Array) -> bool:
    return isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def is_string(values: pa.Array) -> bool:
    return values.type in (pa.string(), pa.large_string(), pa.string_view())


def as_numpy(values: pa.Array, missing: float = np.nan) -> NDArray[Any]:
    """Numbers or booleans, with `missing` for null. A list of them becomes a row."""
    if is_list(values):
        return _rows(values)
    if pa.types.is_decimal(values.type):
        # By way of its digits, a decimal rounds once, to the float that a CSV file would give.
        values = values.cast(pa.string()).cast(pa.float64())
    if pa.types.is_boolean(values.type):
        flags = as_numpy(values.cast(pa.int8()), missing)
        return flags if values.null_count else flags.view(bool)
    if values.null_count == len(values):
        return np.full(len(values), missing)
    if not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        return np.asarray(values)
    dtype = np.dtype(_FLOATS.get(str(values.type), str(values.type)))
    array = np.frombuffer(values.buffers()[1], dtype, len(values), values.offset * dtype.itemsize)
    if values.null_count:
        signed = array.astype(np.int64) if dtype.kind == "u" and missing < 0 else array
        return np.where(as_numpy(values.is_null()), missing, signed)
    return array


def as_codes(values: pa.Array) -> tuple[NDArray[Any], tuple[Any, ...]]:
    """Each label's position, or -1, and the labels that occur. Categories keep their order."""
    if is_string(values) and len(values) >= ROWS_WORTH_HASHING and (found := _hashed(values)):
        return found
    if values.type == pa.string_view():
        values = values.cast(pa.large_string())
    encoded = values.dictionary_encode()
    codes, labels = as_numpy(encoded.indices, -1), encoded.dictionary.to_pylist()
    if not pa.types.is_dictionary(values.type):
        return codes, tuple(labels)
    used = np.zeros(len(labels) + 1, bool)
    used[codes] = True
    kept = [label if is_used else None for label, is_used in zip(labels, used, strict=False)]
    places = {label: at for at, label in enumerate(dict.fromkeys(x for x in kept if x is not None))}
    if len(places) < len(labels):
        codes = np.array([*(places.get(label, -1) for label in kept), -1], np.int32)[codes]
    return codes, tuple(places)


def _hashed(text: pa.Array) -> tuple[NDArray[Any], tuple[str, ...]] | None:
    if text.null_count:
        return None
    rows, (_, index, *data) = len(text), text.buffers()
    buffers = [np.frombuffer(x or b"", np.uint8) for x in data]
    if text.type == pa.string_view():
        items = Items("views", np.frombuffer(index, "V16", rows, 16 * text.offset), buffers)
    else:
        size = 4 if text.type == pa.string() else 8
        offsets = np.frombuffer(index, f"i{size}", rows + 1, size * text.offset)
        items = Items(f"i{8 * size}", offsets, buffers)
    if not (found := numbered(items, rows)):
        return None
    codes, firsts = found
    if items.layout == "views":  # which Arrow cannot take
        views = pa.py_buffer(items.entries[firsts])
        labels = pa.Array.from_buffers(text.type, len(firsts), [None, views, *data])
    else:
        labels = text.take(
            pa.Array.from_buffers(pa.int64(), len(firsts), [None, pa.py_buffer(firsts)])
        )
    return codes, tuple(labels.to_pylist())


def _rows(lists: pa.Array) -> NDArray[Any]:
    lengths = pc.unique(pc.list_value_length(lists).drop_null()).to_pylist()
    if len(lengths) > 1:
        raise TypeError(f"its rows must be of equal length, not {lengths[0]} and {lengths[1]}.")
    cells = as_numpy(lists.flatten())
    rows = cells.reshape(len(lists) - lists.null_count, *(lengths or [1]), *cells.shape[1:])
    if not lists.null_count:
        return rows
    filled = np.full((len(lists), *rows.shape[1:]), np.nan, np.result_type(rows, np.float32))
    filled[as_numpy(lists.is_valid())] = rows
    return filled
