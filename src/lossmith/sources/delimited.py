"""CSV files, a block of lines at a time. The ``csv`` module splits those that Arrow cannot."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from lossmith.sources.blocks import Blocks
from lossmith.sources.chunk import Chunk, on_lines
from lossmith.sources.grid import Grid, parse_grid, row_texts
from lossmith.sources.kinds import Kinds
from lossmith.sources.numbers import NumberReader
from lossmith.sources.opening import Text
from lossmith.sources.options import Files
from lossmith.sources.text import CsvLayout, is_blank, read_header, records
from lossmith.sources.totals import TotalsWatcher, refuse_second_header

_CATEGORIES = pa.dictionary(pa.int32(), pa.string())


def read_csv(text: Text, kinds: Kinds, files: Files) -> Iterator[Chunk]:
    """The wanted columns of a CSV file, parsed."""
    layout, body, line = read_header(text, kinds.roles, files.separator)
    told = dict.fromkeys(kinds.roles, files.decimal) if files.decimal else None
    numbers = NumberReader(layout.separator, told)
    totals = TotalsWatcher()

    def parser() -> Callable[[bytes], Grid | None]:
        """Asked some blocks early, which is safe: a column never changes its kind or its mark."""
        marks = {name: numbers.marks.get(name) for name in kinds.numeric}
        mark = "," if "," in marks.values() else "."
        # Until a column has shown its decimal mark, only integers are safe to parse unseen.
        types = {None: pa.int64(), mark: pa.float64()}
        typed = {name: types[shown] for name, shown in marks.items() if shown in types}
        labels = {name: _CATEGORIES for name, kind in kinds.known.items() if kind == "text"}
        return partial(parse_grid, layout, typed | labels, mark)

    with closing(Blocks(text, body, parser)) as blocks:
        for data, grid in blocks:
            columns, starts = grid or _split_rows(data, blocks.lines(), layout, line)
            block = Chunk(columns, on_lines(starts, text.name, line))
            line += int(starts[-1])
            if len(block):
                refuse_second_header(block, layout.header, layout.positions)
                chunk = kinds.parse(block, numbers)
                totals.see(chunk, partial(row_texts, data, starts))
                yield chunk
    totals.check()


def _split_rows(block: bytes, rest: Iterable[bytes], layout: CsvLayout, first: int) -> Grid:
    """The block's rows as text. An open quote draws more lines from ``rest``."""
    taken, end = 0, block.count(b"\n")
    edge = re.escape(layout.separator.encode())
    bare_na = re.compile(rb'("[^"]*")|(?<![^%b])NA(?=[%b\r\n])' % (edge, edge))

    def counted() -> Iterator[bytes]:
        nonlocal taken
        for text in chain(io.BytesIO(block), rest):
            taken += 1
            # A NUL is padding, so it leaves a missing value in a row that is not blank.
            yield bare_na.sub(lambda na: na[1] or b"\0", text) if layout.quotes_text else text

    starts = []
    kept: dict[int, list[str]] = {at: [] for at in layout.positions.values()}
    for line, cells in records(counted(), layout.separator, first, layout.path):
        if not is_blank(cells):
            layout.check(line, cells)
            starts.append(line - first)
            for at, column in kept.items():
                column.append(cells[at])
        if taken >= end:
            break
    columns = {name: pa.array(kept[at], pa.string()) for name, at in layout.positions.items()}
    return columns, np.array([*starts, taken])
