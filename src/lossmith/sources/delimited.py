"""CSV files, a block of lines at a time. The ``csv`` module splits those that Arrow cannot."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from lossmith.sources.blocks import Blocks
from lossmith.sources.chunk import Chunk, on_lines
from lossmith.sources.footer import Footer, refuse_second_header
from lossmith.sources.grid import Grid, parse_grid
from lossmith.sources.kinds import Kinds
from lossmith.sources.numbers import NumberReader
from lossmith.sources.opening import Text
from lossmith.sources.options import Files
from lossmith.sources.text import Layout, is_blank, read_header, records


def read_csv(text: Text, kinds: Kinds, files: Files) -> Iterator[Chunk]:
    """The wanted columns of a CSV file, parsed."""
    layout, body, line = read_header(text, kinds.roles, files.separator)
    numbers = NumberReader(doubt_points=layout.separator == ";")
    numbers.assume(files.decimal, kinds.roles)
    footer = Footer()

    def parser() -> Callable[[bytes], Grid | None]:
        """Asked some blocks early, which is safe: a column never changes its kind or its mark."""
        marks = {name: numbers.marks.get(name) for name in kinds.numeric}
        mark = "," if "," in marks.values() else "."
        # Until a column has shown its decimal mark, only integers are safe to parse unseen.
        types = {None: pa.int64(), mark: pa.float64()}
        return partial(
            parse_grid, layout, {n: types[m] for n, m in marks.items() if m in types}, mark
        )

    with closing(Blocks(text, body, parser)) as blocks:
        for data, grid in blocks:
            footer.see_text(data)
            columns, starts = grid or _split_rows(data, blocks.lines(), layout, line)
            block = Chunk(columns, on_lines(starts, text.name, line))
            line += int(starts[-1])
            if len(block):
                refuse_second_header(block, layout.header, layout.positions)
                chunk = kinds.parse(block, numbers)
                footer.see_values(chunk)
                yield chunk
    footer.check()


def _split_rows(block: bytes, rest: Iterable[bytes], layout: Layout, first: int) -> Grid:
    """The block's rows as text. An open quote draws more lines from ``rest``."""
    taken, end = 0, block.count(b"\n")

    def counted() -> Iterator[bytes]:
        nonlocal taken
        for text in chain(io.BytesIO(block), rest):
            taken += 1
            yield text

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
