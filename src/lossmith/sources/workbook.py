"""A sheet of an xlsx workbook, which is read whole."""

import re
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lossmith.errors import InputError, did_you_mean
from lossmith.sources.cells import matches
from lossmith.sources.chunk import Chunk
from lossmith.sources.footer import TAIL_LINES, Footer, refuse_second_header
from lossmith.sources.kinds import Kinds
from lossmith.sources.names import find_columns, fold, quote
from lossmith.sources.text import HEADER_RECORDS, find_header

LARGEST_UNPACKED = 1 << 29
MOST_CELLS = 1 << 25

_FILLED_CELL = re.compile(
    rb"""<(?:\w{1,9}:)?c\s(?:[^<>]{0,99}?\s)??r=["']([A-Z]{1,3})(\d{1,7})["'][^<>/]{0,99}>"""
)


@dataclass(frozen=True)
class Sheet:
    book: Any
    name: str
    texts: pa.RecordBatch
    header: list[str]
    start: int  # how many rows come before the data


def find_sheet(stored: Path, path: Path, wanted: Collection[str], name: str | None) -> Sheet:
    """The sheet of that name, or else the only one that holds the wanted columns."""
    try:
        import fastexcel
    except ImportError:
        raise InputError(f"To read {path}, run: pip install 'lossmith[excel]'") from None

    try:
        _check_size(stored, path)
        book = fastexcel.read_excel(stored.read_bytes())
        names = book.sheet_names
        if name is not None and name not in names:
            raise InputError(
                f"There is no sheet {name!r} in {path}.{did_you_mean(name, names)} "
                f"Its sheets are {', '.join(map(quote, names))}."
            )
        sheets = [_sheet(book, each, wanted) for each in (names if name is None else [name])]
    except (fastexcel.FastExcelError, zipfile.BadZipFile, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is truncated, damaged or not a workbook: {cause}") from None

    folded = set(map(fold, wanted))
    held = [len(folded.intersection(map(fold, sheet.header))) for sheet in sheets]
    whole = [sheet.name for sheet, count in zip(sheets, held, strict=True) if count == len(folded)]
    if len(whole) > 1:
        raise InputError(
            f"The sheets {', '.join(map(quote, whole))} of {path} all have these columns. "
            f"Choose one, as with sheet={whole[0]!r}."
        )
    return sheets[held.index(max(held))]


def read_sheet(sheet: Sheet, path: Path, kinds: Kinds) -> Iterator[Chunk]:
    """The wanted columns of the rows that are not blank."""
    source = f"sheet {quote(sheet.name)} of {path}"
    positions = find_columns(kinds.roles, sheet.header, source)
    lines = pc.binary_join_element_wise(*sheet.texts.columns, ",", null_handling="replace")
    filled = matches(lines, r"[^,\s\pZ]")
    # A row of errors such as #N/A comes as empty cells, but it holds missing values.
    errors = _load(sheet.book, sheet.name, "string").to_arrow_with_errors()[1]
    filled[[error.position[0] for error in errors.errors] if errors else []] = True
    rows = np.flatnonzero(filled[sheet.start :]) + sheet.start
    if not len(rows):
        return
    numbers = _load(sheet.book, sheet.name, "float").to_arrow()
    columns = {}
    for name, at in positions.items():
        texts, exact = sheet.texts[at].take(rows), numbers[at].take(rows)
        # As text, a number comes rounded to nine decimals.
        shown = pc.if_else(matches(texts, r"^-?\d+(\.\d+)?$"), texts, None).cast(pa.float64())
        rounded = pc.not_equal(shown, exact).fill_null(False)
        columns[name] = pc.if_else(rounded, exact.cast(pa.string()), texts)
    chunk = Chunk(columns, lambda row: f"row {rows[int(row)] + 1} of {source}")
    refuse_second_header(chunk, sheet.header, positions)
    chunk = kinds.parse_typed(chunk)
    footer = Footer()
    footer.see_text("\n".join(lines.take(rows[-TAIL_LINES:]).to_pylist()).encode())
    footer.see_values(chunk)
    footer.check()
    yield chunk


def _load(book: Any, name: str, dtype: str) -> Any:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _sheet(book: Any, name: str, wanted: Collection[str]) -> Sheet:
    texts = _load(book, name, "string").to_arrow()
    cells = (column[:HEADER_RECORDS].fill_null("").to_pylist() for column in texts.columns)
    top = [list(row) for row in zip(*cells, strict=True)]
    header = find_header(enumerate(top), wanted)
    return Sheet(book, name, texts, header, top.index(header) + 1 if header else 0)


def _check_size(stored: Path, path: Path) -> None:
    """A small file can unpack to gigabytes, and one far cell makes the reader fill in the rest."""
    advice = "Save its data as CSV or Parquet."
    with zipfile.ZipFile(stored) as archive:
        if sum(part.file_size for part in archive.infolist()) > LARGEST_UNPACKED:
            raise InputError(f"{path} unpacks to more than {LARGEST_UNPACKED >> 20} MB. {advice}")
        for part in archive.infolist():
            letters, height = set(), 0
            # This also fails on a part that is larger than it claims.
            with archive.open(part) as content:
                for cell in _FILLED_CELL.finditer(content.read(part.file_size)):
                    letters.add(cell[1])
                    height = max(height, int(cell[2]))
            if height * max(map(_column_number, letters), default=0) > MOST_CELLS:
                raise InputError(f"A sheet of {path} spans over {MOST_CELLS:,} cells. {advice}")


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
