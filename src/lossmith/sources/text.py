"""From the bytes of a CSV file to its records: the encoding, the separator and the header."""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from lossmith.errors import InputError, count_of
from lossmith.sources.names import find_columns, fold

SAMPLE_BYTES = 1 << 20
_HEADER_RECORDS = 200
_DIALECT_LINES = 100
_DIALECT_CHARACTERS = 1 << 15
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]

Record = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""


@dataclass(frozen=True)
class Layout:
    """Where the wanted columns are in the rows of a file."""

    path: Path
    separator: str
    header: list[str]
    positions: dict[str, int]
    widths: frozenset[int]
    """The numbers of cells that a row may have. They differ only by trailing empty columns."""

    def check(self, line: int, cells: list[str]) -> None:
        """Refuse a ragged row, since its values may have slipped into the wrong columns."""
        width = len(self.header)
        if len(cells) in self.widths and not "".join(cells[width:]).strip():
            return
        if len(cells) < width:
            cause = f"It ends before column {self.header[len(cells)]!r}: is it cut short?"
        else:
            cause = f"Does a value hold {self.separator!r} without quotes around it?"
        raise InputError(
            f"The row on line {line} of {self.path} has {count_of(len(cells), 'cell')}, "
            f"but the header has {width}. {cause}"
        )


def decode(stream: io.BufferedReader, path: Path) -> io.TextIOWrapper:
    """The file as text, with every kind of line ending read as a newline."""
    import chardet

    found = chardet.detect(stream.peek(), include_encodings=_ENCODINGS, max_bytes=SAMPLE_BYTES)
    if found["encoding"] is None:
        raise InputError(f"{path} is neither CSV text nor Parquet.")
    # A byte that cannot be read is reported later, with its line, if its column is needed.
    return io.TextIOWrapper(stream, found["encoding"], errors="replace")


def records(lines: Iterable[str], separator: str, first: int, path: Path) -> Iterator[Record]:
    """The rows in ``lines``, blank ones too, the first of which is line ``first`` of the file."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = first
    try:
        for cells in reader:
            yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"The row on line {line} of {path} has a quote that is not closed where its cell "
            f"ends ({error})."
        ) from None


def is_blank(cells: list[str]) -> bool:
    """Whether a row holds nothing but separators and spaces."""
    return not "".join(cells).strip()


def read_header(
    text: io.TextIOWrapper, path: Path, wanted: Collection[str]
) -> tuple[Layout, str, int]:
    """The layout, the text read past the header, and the line on which that text starts."""
    import clevercsv

    taken = list(islice(text, _DIALECT_LINES))
    sample = "".join(taken)[:_DIALECT_CHARACTERS]
    if not sample.strip():
        raise InputError(f"{path} is empty.")
    dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|"])
    separator = (dialect and dialect.delimiter) or ","

    def more() -> Iterator[str]:
        for line in text:
            taken.append(line)
            yield line

    rows = records(chain(taken.copy(), more()), separator, 1, path)
    header = _find_header(islice(rows, _HEADER_RECORDS), wanted)
    positions = find_columns(wanted, header, str(path))
    line, first_row = next((row for row in rows if not is_blank(row[1])), (0, header))

    named = max(
        position + 1 for position, name in enumerate(header) if name.strip() or not position
    )
    named = max(named, max(positions.values()) + 1)
    widths = frozenset({named, len(header), max(named, len(first_row))})
    body = "".join(taken[line - 1 :]) if line else ""
    return Layout(path, separator, header, positions, widths), body, line


def _find_header(rows: Iterable[Record], wanted: Collection[str]) -> list[str]:
    """The first row that holds the wanted names, or else the likeliest, to word the error."""
    names = {fold(name) for name in wanted}
    best: list[str] = []
    best_score = (0, 0)
    for _, cells in rows:
        held = names.intersection(map(fold, cells))
        if held == names:
            return cells
        score = (len(held), sum(any(map(str.isalpha, cell)) for cell in cells))
        if score > best_score or is_blank(best):
            best, best_score = cells, score
    return best
