"""A stable sort by counting, in two passes that threads share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lossmith.engine.backends.ir import Function, Value
from lossmith.engine.backends.routines import routine, shares
from lossmith.engine.threads import run_all

Array = NDArray[Any]

_AHEAD = 16  # rows


def sorted_by(x: Array, cells: Array, size: int) -> tuple[Array, Array] | None:
    """The values in the order of their cells, which are all below `size`, and the cells' edges."""
    if not 0 < len(x) < 2**31 or x.itemsize > 8 or x.dtype.hasobject or cells.dtype.kind != "i":
        return None
    count = routine(_count, "ppii", cells.itemsize)
    move = routine(_move, "ppppii", cells.itemsize, x.itemsize)
    if not (count and move):
        return None
    x, cells = np.ascontiguousarray(x), np.ascontiguousarray(cells)
    parts = shares(len(x), 2 * size)
    counts = np.zeros((len(parts), size + 32), np.int32)  # no two threads share a cache line
    run_all(lambda k: count(cells, counts[k], *parts[k]), range(len(parts)), len(parts))
    edges = np.append(0, counts[:, :size].sum(axis=0).cumsum())
    places, found = np.empty_like(counts), np.empty_like(x)
    places[0, :size] = edges[:-1]
    for k in range(1, len(parts)):
        places[k] = places[k - 1] + counts[k - 1]
    run_all(lambda k: move(cells, places[k], x, found, *parts[k]), range(len(parts)), len(parts))
    return found, edges


def _counter(cells: Value, counters: Value, row: Value, size: int) -> Value:
    return counters + (cells + row * size).load(f"i{8 * size}").cast("zext", "i64") * 4


def _count(
    code: Function, cells: Value, counts: Value, start: Value, stop: Value, size: int
) -> Value:
    with code.loop(start, stop) as row:
        counter = _counter(cells, counts, row.index, size)
        counter.store(counter.load("i32") + 1)
    return stop


def _move(
    code: Function,
    cells: Value,
    places: Value,
    x: Value,
    out: Value,
    start: Value,
    stop: Value,
    size: int,
    itemsize: int,
) -> Value:
    with code.loop(start, stop) as row:
        later = _counter(cells, places, (row.index + _AHEAD).at_most(stop - 1), size)
        (out + later.load("i32").cast("zext", "i64") * itemsize).prefetch()
        counter = _counter(cells, places, row.index, size)
        place = counter.load("i32")
        counter.store(place + 1)
        value = (x + row.index * itemsize).load(f"i{8 * itemsize}")
        (out + place.cast("zext", "i64") * itemsize).store(value)
    return stop
