"""A block of CSV, parsed by Arrow if it is a plain grid: whole rows, as wide as the header."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from lossmith.inputs.arrow import as_numpy, whole
from lossmith.sources.cells import matches
from lossmith.sources.text import CsvLayout

_NEWLINE, _RETURN, _QUOTE = b'\n\r"'


class Grid(NamedTuple):
    columns: dict[str, pa.Array]
    starts: range | NDArray[np.intp]  # how many lines come before each row, and then in all
    data: bytes  # the block, less any row that runs on into the next

    def texts(self) -> pa.Array:
        """Each row as it is written, with any blank lines after it. It may not be UTF-8."""
        ends = np.append(0, _places(self.data, _NEWLINE) + 1)
        offsets = ends if isinstance(self.starts, range) else ends[self.starts]
        buffers = [None, pa.py_buffer(offsets.astype(np.int64)), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_string(), len(self.starts) - 1, buffers)


def parse_grid(layout: CsvLayout, types: Mapping[str, Any], mark: str, data: bytes) -> Grid | None:
    """With the given types or, failing that, as text. None if the rows need a closer look."""
    quotes = _places(data, _QUOTE)
    if _has_lone_return(data) or _has_stray_quote(data, quotes, layout.separator):
        return None
    if len(quotes) % 2:  # the last row runs on
        ends, ends_row = _line_ends(data, quotes)
        data = data[: ends[ends_row].max(initial=-1) + 1]
    if pa.int64() in types.values() and any(x in data and b"0" + x in data for x in (b"x", b"X")):
        types = {}  # Arrow would take 0x1F for an integer
    for attempt in [types, {}] if types else [types]:
        with suppress(pa.ArrowInvalid):
            columns = _read(data, layout, attempt, mark)
            grid = Grid(columns, range(len(next(iter(columns.values()))) + 1), data)
            if len(quotes) and grid.starts[-1] < np.count_nonzero(_codes(data) == _NEWLINE):
                if layout.separator == "\t":
                    return None  # stray quotes may have joined whole rows
                starts = np.flatnonzero(np.append(True, _line_ends(data, quotes)[1]))
                grid = grid._replace(starts=starts)
            return _without_blank_rows(grid, layout.separator)
    return None


def _read(
    data: bytes, layout: CsvLayout, types: Mapping[str, Any], mark: str
) -> dict[str, pa.Array]:
    # One column may be wanted under two spellings, and is typed only if they agree.
    typed: dict[str, Any] = {}
    for name, at in layout.positions.items():
        kind = types.get(name, pa.string())
        typed[str(at)] = kind if typed.get(str(at), kind) == kind else pa.string()
    names = [str(at) for at in range(len(layout.header))]
    quote = '"' if _QUOTE in data else False
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        csv.ParseOptions(delimiter=layout.separator, quote_char=quote, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=typed,
            include_columns=list(typed),
            null_values=["", "NA"],
            strings_can_be_null=layout.quotes_text,
            quoted_strings_can_be_null=False,
            decimal_point=mark,
        ),
    )
    columns = {name: whole(table[str(at)]) for name, at in layout.positions.items()}
    return {
        n: c.cast(pa.float64(), safe=False) if c.type == pa.int64() else c
        for n, c in columns.items()
    }


def _without_blank_rows(grid: Grid, separator: str) -> Grid:
    """Only the other cells of a row can tell a blank row from missing values."""
    if not _has_empty_row(list(grid.columns.values())):
        return grid
    filled = pc.match_substring_regex(grid.texts(), rf'[^\s\pZ"\x{ord(separator):02x}]')
    kept = np.asarray(grid.starts)[np.append(as_numpy(filled), True)]
    return Grid({name: x.filter(filled) for name, x in grid.columns.items()}, kept, grid.data)


def _has_empty_row(columns: list[pa.Array]) -> bool:
    empty = np.True_
    for cells in sorted(columns, key=lambda cells: cells.type != pa.float64()):
        if cells.type == pa.float64():
            empty = empty & (cells.null_count > 0 and np.isnan(as_numpy(cells)))
        else:
            empty = empty & ~matches(cells, r"[^\s\pZ]")
        if not empty.any():
            return False
    return True


def _codes(data: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(data, np.uint8)


def _places(data: bytes, byte: int) -> NDArray[np.intp]:
    return np.flatnonzero(_codes(data) == byte if byte in data else ())


def _has_lone_return(data: bytes) -> bool:
    codes = _codes(data)
    return _RETURN in data and bool(((codes[:-1] == _RETURN) & (codes[1:] != _NEWLINE)).any())


def _has_stray_quote(data: bytes, quotes: NDArray[np.intp], separator: str) -> bool:
    """One that is neither at a cell's edge nor doubled, which Arrow does not check."""
    beside = (_codes(data).take(x).tobytes() for x in (quotes[::2] - 1, quotes[1::2] + 1))
    return bool(b"".join(beside).translate(None, b'"\r\n' + separator.encode()))


def _line_ends(data: bytes, quotes: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Where each line ends, and whether that is outside quotes."""
    ends = _places(data, _NEWLINE)
    return ends, np.searchsorted(quotes, ends) % 2 == 0
