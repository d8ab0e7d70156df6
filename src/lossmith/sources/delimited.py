"""CSV files, a block of lines at a time.

In a large file, a compiled scan reads the plain numbers. Polars parses the rest, but it pads short
rows, overlooks long ones and knows no line numbers. So it gets only blocks that are proven to be
plain grids. The ``csv`` module splits the others row by row.
"""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lossmith.sources.blocks import Blocks, Marks, Numbers
from lossmith.sources.chunk import Chunk, on_lines
from lossmith.sources.footer import Footer, refuse_second_header
from lossmith.sources.grid import row_starts
from lossmith.sources.kinds import Kinds
from lossmith.sources.numbers import NumberReader
from lossmith.sources.options import Files
from lossmith.sources.text import Layout, as_utf8, is_blank, read_header, records

Lines = Sequence[int] | NDArray[np.intp]


@dataclass(frozen=True)
class _Grid:
    """Whole rows in UTF-8, each with exactly the header's number of cells."""

    data: bytes
    lines: Lines


def read_csv(stream: io.BufferedReader, path: Path, kinds: Kinds, files: Files) -> Iterator[Chunk]:
    """The wanted columns of a CSV file, parsed."""
    text = as_utf8(stream, files.encoding)
    layout, body, line = read_header(text, path, kinds.roles, files.separator)
    numbers = NumberReader(doubt_points=layout.separator == ";")
    numbers.assume(files.decimal, kinds.roles)
    footer = Footer()

    def marks() -> Marks:
        return {name: numbers.marks.get(name) for name in kinds.numeric}

    with text, closing(Blocks(text, body, layout, marks)) as blocks:
        for data, scanned in blocks:
            footer.see_text(data)
            if scanned:
                block, line = _add_text(scanned, data, layout, line)
            elif (starts := row_starts(data, layout.separator, len(layout.header))) is not None:
                block = _parse_grid(_Grid(data, starts[:-1] + line), layout, marks())
                line += int(starts[-1])
            else:
                block, line = _split_rows(data, blocks.lines(), layout, line)
            if len(block):
                refuse_second_header(block, layout.header, layout.positions)
                chunk = kinds.parse(block, numbers)
                footer.see_values(chunk)
                yield chunk
    footer.check()


def _add_text(numbers: Numbers, data: bytes, layout: Layout, first: int) -> tuple[Chunk, int]:
    """A block whose numbers are read already, with its other columns, and the next line."""
    lines = range(first, first + len(next(iter(numbers.values()))))
    others = {name: at for name, at in layout.positions.items() if name not in numbers}
    if others:
        texts = _scan(_Grid(data, lines), replace(layout, positions=others), {})
        numbers = numbers | texts.to_dict()
    return _chunk({name: numbers[name] for name in layout.positions}, lines, layout), lines.stop


def _parse_grid(grid: _Grid, layout: Layout, marks: Marks) -> Chunk:
    # Until a column has shown its decimal mark, only integers are safe to parse unseen.
    dtypes = {name: pl.Float64 if mark else pl.Int64 for name, mark in marks.items() if mark != ","}
    try:
        frame = _scan(grid, layout, dtypes)
    except pl.exceptions.ComputeError:
        # Some cell is padded, missing, grouped or wrong: NumberReader tells which.
        frame = _scan(grid, layout, {})

    empty = pl.all().cast(pl.String).str.strip_chars().fill_null("") == ""
    never_empty = any(cells.dtype != pl.String and not cells.has_nulls() for cells in frame)
    if not never_empty and frame.select(pl.all_horizontal(empty).any()).item():
        # Only the other cells of such a row can tell a blank row from missing values.
        return _split_rows(grid.data, (), layout, int(grid.lines[0]))[0]
    return _chunk(frame.to_dict(), grid.lines, layout)


def _scan(grid: _Grid, layout: Layout, dtypes: Mapping[str, type[pl.DataType]]) -> pl.DataFrame:
    # One column may be wanted under two spellings, and is parsed here only if both are numeric.
    textual = {at for name, at in layout.positions.items() if name not in dtypes}
    typed = {at: dtypes[name] for name, at in layout.positions.items() if at not in textual}
    schema = {str(at): typed.get(at, pl.String) for at in range(len(layout.header))}
    # Polars takes bytes that begin with "x^" for compressed data, so a blank line goes first.
    query = pl.scan_csv(
        b"\n" + grid.data,
        skip_lines=1,
        has_header=False,
        separator=layout.separator,
        schema=schema,
        encoding="utf8-lossy",
    )
    return query.select(
        (pl.col(str(at)).cast(pl.Float64) if at in typed else pl.col(str(at))).alias(name)
        for name, at in layout.positions.items()
    ).collect()


def _split_rows(
    block: bytes, rest: Iterable[bytes], layout: Layout, first: int
) -> tuple[Chunk, int]:
    """The block's rows as text, and the next line. An open quote draws more lines from ``rest``."""
    next_line, end = first, first + block.count(b"\n")

    def counted() -> Iterator[bytes]:
        nonlocal next_line
        for text in chain(io.BytesIO(block), rest):
            next_line += 1
            yield text

    lines = []
    kept: dict[int, list[str]] = {at: [] for at in layout.positions.values()}
    for line, cells in records(counted(), layout.separator, first, layout.path):
        if not is_blank(cells):
            layout.check(line, cells)
            lines.append(line)
            for at, column in kept.items():
                column.append(cells[at])
        if next_line >= end:
            break
    columns = {name: pl.Series(name, kept[at], pl.String) for name, at in layout.positions.items()}
    return _chunk(columns, lines, layout), next_line


def _chunk(columns: dict[str, pl.Series], lines: Lines, layout: Layout) -> Chunk:
    return Chunk(columns, on_lines(lines, layout.path))
