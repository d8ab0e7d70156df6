"""Read and write an array at scattered places, in threads that fetch those places ahead."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lossmith.engine.backends.ir import Function, Value
from lossmith.engine.backends.routines import routine, shares
from lossmith.engine.threads import run_all

Array = NDArray[Any]

_LEAST_ROWS = 1 << 16
_AHEAD = 32  # rows


def mapped(table: Array, codes: Array, out: Array | None = None) -> Array:
    """``table[codes]`` for a flat table, with no temporary. `out` may be the codes."""
    out = np.empty(codes.shape, table.dtype) if out is None else out
    if not _moved(table, codes, out, writes=False):
        out[...] = table[codes]
    return out


def placed(values: Array, order: Array) -> Array:
    """The array whose rows, taken in the order, are the values."""
    found = np.empty_like(values)
    if not _moved(found, order, values, writes=True):
        found[order] = values
    return found


def _moved(table: Array, codes: Array, rows: Array, *, writes: bool) -> bool:
    if codes.size < _LEAST_ROWS or codes.dtype.kind != "i" or not codes.dtype.isnative:
        return False
    if table.itemsize > 8 or table.dtype.hasobject or table.ndim != 1 or not len(table):
        return False
    move = routine(_write, "piipipii", codes.itemsize, table.itemsize, writes)
    if not (move and rows.flags.c_contiguous):
        return False
    codes, parts = codes.reshape(-1), shares(codes.size)
    given = table, table.strides[0], len(table), codes, codes.strides[0], rows
    run_all(lambda part: move(*given, *part), parts, len(parts))
    return True


def _write(code: Function, table: Value, stride: Value, length: Value, *others: Any) -> Value:
    codes, step, rows, start, stop, code_size, itemsize, writes = others

    def place_of(row: Value) -> Any:
        at = (codes + row * step).load(f"i{8 * code_size}").cast("sext", "i64")
        return table + (at + (length & at >> 63)).at_most(length - 1) * stride

    with code.loop(start, stop) as row:
        if code_size > 1:
            place_of((row.index + _AHEAD).at_most(stop - 1)).prefetch()
        far, near = place_of(row.index), rows + row.index * itemsize
        source, target = (near, far) if writes else (far, near)
        target.store(source.load(f"i{8 * itemsize}"))
    return length
