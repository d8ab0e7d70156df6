"""From the lines of a CSV file to its records: the separator and the header."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from lossmith.errors import InputError, count_of
from lossmith.sources.names import find_columns, fold, is_id_name
from lossmith.sources.opening import LONGEST_LINE, Text

HEADER_RECORDS = 200
_QUOTED = re.compile(rb'"[^"]*"')
_BARE_IN_R = re.compile(rb"\b(?:NA|NaN|Inf|TRUE|FALSE)\b|(?<=\d)[eE]")

Record = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""


@dataclass(frozen=True)
class CsvLayout:
    """Where the wanted columns are in the rows of a file."""

    path: Path
    separator: str
    header: list[str]
    positions: dict[str, int]
    widths: frozenset[int]
    """The numbers of cells that a row may have. They differ only by trailing empty columns."""
    quotes_text: bool
    """Whether all text is in quotes, as R writes it. A bare NA is then a missing label."""

    def check(self, line: int, cells: list[str]) -> None:
        """Refuse a ragged row, since its values may have slipped into the wrong columns."""
        width = len(self.header)
        if self.separator == "\t":
            # Many programs write TSV without quoting, so two stray quotes can enclose whole rows.
            tabs = [text.count("\t") for text in "\t".join(cells).split("\n")]
            if len(tabs) > 1 and set(tabs) == {width - 1}:
                raise InputError(
                    f"The quote on line {line} of {self.path} encloses lines that look like rows. "
                    "Remove it, or save the file with its quotes doubled."
                )
        if len(cells) in self.widths and not "".join(cells[width:]).strip():
            return
        if len(cells) < width:
            cause = f"It ends before column {self.header[len(cells)]!r}: is it cut short?"
        else:
            cause = f"Does a value hold {self.separator!r} without quotes, or a column lack a name?"
        raise InputError(
            f"The row on line {line} of {self.path} has {count_of(len(cells), 'cell')}, "
            f"but the header has {width}. {cause}"
        )


def records(
    lines: Iterable[bytes], separator: str, first: int, path: Path, *, strict: bool = True
) -> Iterator[Record]:
    """The rows in ``lines``, blank ones too, the first of which is line ``first`` of the file."""
    # The default limit refuses a long text, such as a model's prompt, in a column nobody asked for.
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    texts = (line.decode(errors="replace") for line in lines)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=strict)
    line = first
    try:
        for cells in reader:
            yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"The row on line {line} of {path} has a quote that is not closed where its cell "
            f"ends, or a stray line break ({error})."
        ) from None


def is_blank(cells: list[str]) -> bool:
    """Whether a row holds nothing but separators and spaces."""
    return not "".join(cells).strip()


def read_header(
    text: Text, wanted: Collection[str], separator: str | None = None
) -> tuple[CsvLayout, bytes, int]:
    """The layout, the text read past the header, and the line on which that text starts."""
    path, taken = text.name, list(islice(text, HEADER_RECORDS))
    if not any(line.strip() for line in taken):
        raise InputError(f"{path} is empty.")
    if b"\0" in taken[0]:
        raise InputError(
            f"{path} is neither CSV text nor Parquet, Arrow, xlsx, gzip or zstd. "
            "If it is text, name its encoding, as with encoding='utf-16-le'."
        )
    separator = separator or _separator(taken, path, wanted)

    def more() -> Iterator[bytes]:
        for line in text:
            taken.append(line)
            yield line

    # A title may use quotes as it likes. The rows below the header are read again, strictly.
    rows = records(chain(taken.copy(), more()), separator, 1, path, strict=False)
    header = find_header(islice(rows, HEADER_RECORDS), wanted)
    line, first_row = next((row for row in rows if not is_blank(row[1])), (0, header))
    body = b"".join(taken[line - 1 :]) if line else b""
    header_line = next((text for text in reversed(taken[: line - 1]) if text.strip()), b"")
    quotes_text = _quotes_text(header_line, body)
    if len(first_row) == len(header) + 1 and _has_row_names(
        header, header_line, body, separator, path
    ):
        header = ["", *header]
    positions = find_columns(wanted, header, str(path))

    named = max(
        position + 1 for position, name in enumerate(header) if name.strip() or not position
    )
    named = max(named, max(positions.values()) + 1)
    widths = frozenset({named, len(header), max(named, len(first_row))})
    return CsvLayout(path, separator, header, positions, widths, quotes_text), body, line


def _quotes_text(header: bytes, body: bytes) -> bool:
    is_quoted = header.startswith(b'"') or re.search(rb'(?<!")"\w+"(?!")', body)
    bare = _QUOTED.sub(b"", body).partition(b'"')[0] if is_quoted else b""
    return bool(is_quoted) and not re.search(rb"[A-Za-z\x80-\xff]", _BARE_IN_R.sub(b"", bare))


def _has_row_names(header: list[str], top: bytes, body: bytes, separator: str, path: Path) -> bool:
    """R gives them no header cell. They are in quotes like the header, or they count the rows."""
    found = records(body.splitlines(keepends=True), separator, 1, path, strict=False)
    rows = [cells for _, cells in found if not is_blank(cells)]
    names = [cells[0] for cells in rows]
    if len(set(names)) < len(names) or not any(cells[-1].strip() for cells in rows):
        return False
    if top.startswith(b'"') and body.startswith(b'"'):
        # Where every cell is in quotes, these tell nothing.
        return bool(re.search(rb"\w", _QUOTED.sub(b"", body))) or names[0] == "1"
    counts = names == [str(n + 1) for n in range(max(len(names), 2))]
    return counts and separator != "," and not is_id_name(header[0])


def _separator(lines: list[bytes], path: Path, wanted: Collection[str]) -> str:
    """The one that splits some line into the wanted names."""

    def fit(separator: str) -> tuple[int, int]:
        header = find_header(records(lines, separator, 1, path, strict=False), wanted)
        return _likeness(header, wanted)[0], len(header)

    return max(
        (s for s in ",;\t|" if any(s.encode() in line for line in lines)), key=fit, default=","
    )


def find_header(rows: Iterable[Record], wanted: Collection[str]) -> list[str]:
    """The first row that holds the wanted names, or else the likeliest, to word the error."""
    seen = []
    for _, cells in rows:
        if set(map(fold, cells)).issuperset(map(fold, wanted)):
            return cells
        seen += [] if is_blank(cells) else [cells]
    return max(seen, key=lambda cells: _likeness(cells, wanted), default=[])


def _likeness(cells: list[str], wanted: Collection[str]) -> tuple[int, int]:
    held = set(map(fold, wanted)).intersection(map(fold, cells))
    return len(held), sum(any(map(str.isalpha, cell)) for cell in cells)
