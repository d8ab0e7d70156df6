"""A text file in blocks of whole lines, whose numbers are read ahead on other threads."""

import inspect
import io
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lossmith.engine.threads import thread_count
from lossmith.sources import scanner
from lossmith.sources.text import Layout

# The first block is read as text, to see what its columns hold, so it is the smaller.
FIRST_BLOCK_BYTES = 1 << 19
BLOCK_BYTES = 1 << 23
# A shorter file would not repay loading the compiler.
COMPILE_FROM_BYTES = 1 << 23
_MOST_THREADS = 8

Marks = Mapping[str, str | None]
"""The columns of numbers, each with its decimal mark if it has shown one."""
Numbers = dict[str, pl.Series]


class Blocks:
    """Each block comes with its columns of numbers, or with none if it needs a closer look.

    A block with numbers is proven to hold one whole row on each line. ``marks`` is asked some
    blocks early, which is safe since a column never changes its kind or its mark.
    """

    def __init__(
        self, text: io.BufferedReader, start: bytes, layout: Layout, marks: Callable[[], Marks]
    ) -> None:
        self.text, self.layout, self.marks = text, layout, marks
        self.threads = min(thread_count(), _MOST_THREADS)
        self.pool = ThreadPoolExecutor(self.threads)
        self.coming: deque[tuple[bytes, Future[Numbers] | None]] = deque()
        self.drawn = io.BytesIO()
        self.size = 0
        self._add(start + text.read(FIRST_BLOCK_BYTES))

    def __iter__(self) -> Iterator[tuple[bytes, Numbers]]:
        while self.coming:
            data, numbers = self.coming.popleft()
            yield data, numbers.result() if numbers else {}
            if left := self.drawn.read():
                self.coming.appendleft((left, None))
            while len(self.coming) <= self.threads and self._add(self.text.read(BLOCK_BYTES)):
                pass

    def lines(self) -> Iterator[bytes]:
        """The lines after the current block, for a row that runs on. The rest come as blocks."""
        while self.coming or self._add(self.text.read(BLOCK_BYTES)):
            self.drawn = io.BytesIO(self.coming.popleft()[0])
            yield from iter(self.drawn.readline, b"")

    def close(self) -> None:
        self.pool.shutdown(cancel_futures=True)

    def _add(self, data: bytes) -> bool:
        data += self.text.readline()
        if not data:
            return False
        if not data.endswith(b"\n"):
            data += b"\n"
        self.size += len(data)
        marks = self.marks() if self.size >= COMPILE_FROM_BYTES else None
        numbers = self.pool.submit(_scan, _kernel(), data, self.layout, marks) if marks else None
        self.coming.append((data, numbers))
        return True


def _scan(kernel: Callable[..., int | None], data: bytes, layout: Layout, marks: Marks) -> Numbers:
    width = len(layout.header)
    slots, codes = np.full(width, -1, np.int64), np.full(width, scanner.NO_MARK, np.int64)
    for slot, (name, mark) in enumerate(marks.items()):
        slots[layout.positions[name]] = slot
        if mark and mark != layout.separator:
            codes[layout.positions[name]] = ord(mark)
    # There is room for the shortest possible rows, but only the pages that get filled take memory.
    out = np.empty((len(marks), len(data) // (width + len(marks))))
    rows = kernel(np.frombuffer(data, np.uint8), slots, codes, _tens(), out, ord(layout.separator))
    if not rows:
        return {}
    return {name: pl.Series(name, out[slots[layout.positions[name]], :rows]) for name in marks}


@cache
def _kernel() -> Callable[..., int | None]:
    from lossmith.engine.compiler import load_kernel

    columns, table = ("int64", 1, "C"), ("float64", 2, "C")
    arrays = (("uint8", 1, "C"), columns, columns, table, table)
    return load_kernel(inspect.getsource(scanner), arrays)


@cache
def _tens() -> NDArray[np.float64]:
    exact = [Fraction(10) ** n for n in range(-scanner.MAX_POWER, scanner.MAX_POWER + 1)]
    return np.array([(float(ten), float(ten - Fraction(float(ten)))) for ten in exact])
