"""A block of CSV, parsed by Arrow if it is a plain grid: whole rows, as wide as the header."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from lossmith.inputs.arrow import as_numpy, whole
from lossmith.sources.cells import matches
from lossmith.sources.text import CsvLayout

Grid = tuple[dict[str, pa.Array], range | NDArray[np.intp]]
"""The columns, and how many lines come before each row and then in all."""

_NEWLINE, _RETURN, _QUOTE = b'\n\r"'


def parse_grid(layout: CsvLayout, types: Mapping[str, Any], mark: str, data: bytes) -> Grid | None:
    """With the given types or, failing that, as text. None if the rows need a closer look."""
    starts = _row_starts(data, layout.separator) if _QUOTE in data else range(0)
    if starts is None or (b"\r" in data and _has_lone_return(data)):
        return None
    if pa.int64() in types.values() and any(x in data and b"0" + x in data for x in (b"x", b"X")):
        types = {}  # Arrow would take 0x1F for an integer
    for attempt in [types, {}] if types else [types]:
        with suppress(pa.ArrowInvalid):
            columns = _read(data, layout, attempt, mark)
            rows = len(next(iter(columns.values())))
            if len(starts) in (0, rows + 1):
                return _without_blank_rows(
                    columns, starts if len(starts) else range(rows + 1), data, layout
                )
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


def row_texts(data: bytes, starts: range | NDArray[np.intp]) -> pa.Array:
    """Each row as it is written, with any blank lines after it. It may not be UTF-8."""
    ends = np.append(0, np.flatnonzero(np.frombuffer(data, np.uint8) == _NEWLINE) + 1)
    offsets = ends.take(
        np.arange(len(starts)) if isinstance(starts, range) else starts, mode="clip"
    )
    buffers = [None, pa.py_buffer(offsets.astype(np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(starts) - 1, buffers)


def _without_blank_rows(
    columns: dict[str, pa.Array], starts: range | NDArray[np.intp], data: bytes, layout: CsvLayout
) -> Grid:
    """Only the other cells of a row can tell a blank row from missing values."""
    if not _has_empty_row(list(columns.values())):
        return columns, starts
    filled = pc.match_substring_regex(
        row_texts(data, starts), rf'[^\s\pZ"\x{ord(layout.separator):02x}]'
    )
    kept = np.asarray(starts)[np.append(as_numpy(filled), True)]
    return {name: cells.filter(filled) for name, cells in columns.items()}, kept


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


def _has_lone_return(data: bytes) -> bool:
    codes = np.frombuffer(data, np.uint8)
    return bool(((codes[:-1] == _RETURN) & (codes[1:] != _NEWLINE)).any())


def _row_starts(data: bytes, separator: str) -> NDArray[np.intp] | None:
    """None unless each quote is at a cell's edge or is doubled, which Arrow does not check."""
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == _QUOTE)
    beside = codes[np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])]
    if len(quotes) % 2 or beside.tobytes().translate(None, b'"\r\n' + separator.encode()):
        return None
    ends_row = np.searchsorted(quotes, np.flatnonzero(codes == _NEWLINE)) % 2 == 0
    if separator == "\t" and not ends_row.all():
        return None  # stray quotes may have joined whole rows
    return np.flatnonzero(np.append(True, ends_row))
