"""CSV files, a block of lines at a time. The ``csv`` module splits those that Arrow cannot."""

import io
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from itertools import chain

import numpy as np
import pyarrow as pa

from lossmith.sources.ahead import ahead
from lossmith.sources.chunk import Chunk, on_lines
from lossmith.sources.grid import Grid, parse_grid
from lossmith.sources.kinds import Kinds
from lossmith.sources.numbers import NumberReader
from lossmith.sources.opening import Text
from lossmith.sources.options import Files
from lossmith.sources.text import CsvLayout, is_blank, read_header, records
from lossmith.sources.totals import TotalsWatcher, refuse_second_header

# The first block is read as text, to see what its columns hold, so it is the smaller.
FIRST_BLOCK_BYTES = 1 << 19
BLOCK_BYTES = 1 << 23
_MOST_THREADS = 8
_CATEGORIES = pa.dictionary(pa.int32(), pa.string())


def read_csv(text: Text, kinds: Kinds, files: Files) -> Iterator[Chunk]:
    """The wanted columns of a CSV file, parsed."""
    layout, body, line = read_header(text, kinds.roles, files.separator)
    told = dict.fromkeys(kinds.roles, files.decimal) if files.decimal else None
    numbers = NumberReader(layout.separator, told)
    totals = TotalsWatcher()

    def parser(data: bytes) -> Callable[[], tuple[bytes, Grid | None]]:
        """Asked some blocks early, which is safe: a column never changes its kind or its mark."""
        marks = {name: numbers.marks.get(name) for name in kinds.numeric}
        mark = "," if "," in marks.values() else "."
        # Until a column has shown its decimal mark, only integers are safe to parse unseen.
        types = {None: pa.int64(), mark: pa.float64()}
        typed = {name: types[shown] for name, shown in marks.items() if shown in types}
        labels = {name: _CATEGORIES for name, kind in kinds.known.items() if kind == "text"}
        return lambda: (data, parse_grid(layout, typed | labels, mark, data))

    def grids() -> Generator[Grid, None, None]:
        first = parser(body + text.read(FIRST_BLOCK_BYTES))()
        left = b""  # a row that runs on, so that the next block was parsed from the wrong place
        blocks = iter(lambda: text.read(BLOCK_BYTES), b"")
        with closing(ahead(map(parser, blocks), _MOST_THREADS)) as later:
            for data, grid in chain([first], later):
                data, grid = parser(left + data)() if left else (data, grid)
                grid = grid or _split_rows(data, layout, line, is_last=False)
                left = data[len(grid.data) :]
                yield grid
        if left:
            yield _split_rows(left, layout, line, is_last=True)

    held: list[Chunk] = []  # until it is known not to end in a total, whose gaps would be blamed
    with closing(grids()) as each:
        for grid in each:
            block = Chunk(grid.columns, on_lines(grid.starts, text.name, line))
            line += int(grid.starts[-1])
            if len(block):
                refuse_second_header(block, layout.header, layout.positions)
                chunk = kinds.parse(block, numbers)
                totals.see(chunk, grid.texts)
                yield from held
                held = [chunk]
    totals.check()
    yield from held


def _split_rows(data: bytes, layout: CsvLayout, first: int, *, is_last: bool) -> Grid:
    """The block's whole rows, as text."""
    source, size, edge = io.BytesIO(data), 0, re.escape(layout.separator.encode())
    bare_na = re.compile(rb'("[^"]*")|(?<![^%b])NA(?=[%b\r\n])' % (edge, edge))

    def lines() -> Iterator[bytes]:
        for text in source:
            # A NUL is padding, so it leaves a missing value in a row that is not blank.
            yield bare_na.sub(lambda na: na[1] or b"\0", text) if layout.quotes_text else text
        if not is_last:
            raise EOFError  # before the reader can object to an open quote

    starts = []
    kept: dict[int, list[str]] = {at: [] for at in layout.positions.values()}
    with suppress(EOFError):
        for line, cells in records(lines(), layout.separator, first, layout.path):
            size = source.tell()
            if not is_blank(cells):
                layout.check(line, cells)
                starts.append(line - first)
                for at, column in kept.items():
                    column.append(cells[at])
    columns = {name: pa.array(kept[at], pa.string()) for name, at in layout.positions.items()}
    return Grid(columns, np.array([*starts, data.count(b"\n", 0, size)]), data[:size])
