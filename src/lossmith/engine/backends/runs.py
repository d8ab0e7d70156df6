"""Add up runs of neighbouring rows, without a branch: most runs of tied scores have one row."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lossmith.engine.backends.ir import Function, Value
from lossmith.engine.backends.routines import routine

Array = NDArray[Any]

_LEAST_ROWS = 1 << 14


def run_sums(x: Array, is_new: Array, firsts: Array) -> Array:
    """Counts of a mask, or sums. The runs start where `is_new` holds, which is at `firsts`."""
    is_mask = x.dtype == bool
    add = routine(_write, "pppi", is_mask) if len(x) >= _LEAST_ROWS else None
    if not add:
        return np.add.reduceat(x, firsts)
    sums = np.empty(len(firsts), np.int64 if is_mask else float)
    x = np.ascontiguousarray(x, bool if is_mask else float)
    add(x, np.ascontiguousarray(is_new), sums, len(x))
    return sums


def _write(
    code: Function, x: Value, is_new: Value, sums: Value, rows: Value, is_mask: bool
) -> Value:
    zero = rows.like(0, "i64" if is_mask else "double")
    with code.loop(0, rows, 1, [rows.like(-1), zero]) as row:
        run, total = row.carried
        starts = (is_new + row.index).load("i8").differs(0)
        if is_mask:
            own = (x + row.index).load("i8").differs(0).cast("zext", "i64")
        else:
            own = (x + row.index * 8).load("double")
        run, total = row.carried = [
            run + starts.cast("zext", "i64"),
            starts.select(zero, total) + own,
        ]
        (sums + run * 8).store(total)
    return rows
