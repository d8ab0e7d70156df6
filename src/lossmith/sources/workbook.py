"""A sheet of an xlsx workbook, which is read whole."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lossmith.errors import InputError, did_you_mean, is_panic
from lossmith.frameworks import require
from lossmith.sources.cells import matches
from lossmith.sources.chunk import Chunk
from lossmith.sources.kinds import Kinds
from lossmith.sources.names import find_columns, fold, quote
from lossmith.sources.text import HEADER_RECORDS, find_header
from lossmith.sources.totals import TotalsWatcher, refuse_second_header

LARGEST_UNPACKED = 1 << 29
MOST_CELLS = 1 << 25

_FILLED_CELL = re.compile(
    rb"""<(?:\w{1,9}:)?c\s(?:[^<>]{0,99}?\s)??r=["']([A-Z]{1,3})(\d{1,7})["'][^<>/]{0,99}>"""
)
_FORMULA = re.compile(
    rb"<(?:\w{1,9}:)?c\s([^<>]*)>\s*<(?:\w{1,9}:)?f\b[^<>]*(?:/>|(?<!/)>[^<]*<[^<>]*>)"
    rb"\s*(?:<(?:\w{1,9}:)?v\b[^<>]*>([^<]*))?"
)


@dataclass(frozen=True)
class Sheet:
    book: Any
    stored: Path
    name: str
    texts: pa.RecordBatch
    header: list[str]
    start: int  # how many rows come before the data


def find_sheet(stored: Path, path: Path, wanted: Collection[str], name: str | None) -> Sheet:
    """The sheet of that name, or else the only one that holds the wanted columns."""
    fastexcel = require("fastexcel")
    try:
        _check_size(stored, path)
        book = fastexcel.read_excel(stored.read_bytes())
        names = book.sheet_names
        if name is not None and name not in names:
            raise InputError(
                f"There is no sheet {name!r} in {path}.{did_you_mean(name, names)} "
                f"Its sheets are {', '.join(map(quote, names))}."
            )
        sheets = [
            _sheet(book, stored, each, wanted) for each in (names if name is None else [name])
        ]
    except BaseException as error:
        damage = (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
        if not (isinstance(error, damage) or is_panic(error)):
            raise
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
    _check_formulas(sheet, positions, source)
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
    totals = TotalsWatcher()
    totals.see(chunk, lambda: lines.take(rows))
    totals.check()
    yield chunk


def _check_formulas(sheet: Sheet, positions: Mapping[str, int], source: str) -> None:
    """Libraries that write formulas cannot work them out, and save no value, or 0 for them all."""
    with zipfile.ZipFile(sheet.stored) as archive:
        try:
            book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            (entry,) = (
                each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet.name
            )
            link = next(value for key, value in entry.items() if key.endswith("}id"))
            target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
            content = archive.read("xl/" + target.lstrip("/").removeprefix("xl/"))
        except (KeyError, ValueError, StopIteration, ElementTree.ParseError):
            raise InputError(f"The {source} is damaged, or not in xlsx format.") from None
    formulas = _FORMULA.findall(content) if b"f>" in content else []
    is_stale = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    are_zeros = is_stale and all(value in (b"", b"0") for _, value in formulas)
    unsaved = [cell for cell, value in formulas if are_zeros or not (value or b'"str"' in cell)]
    columns = _load(sheet.book, sheet.name, "string").selected_columns if unsaved else []
    wanted = {columns[at].absolute_index + 1: name for name, at in positions.items() if unsaved}
    for place in filter(None, (re.search(rb"\br=.([A-Z]+)(\d+)", cell) for cell in unsaved)):
        if (name := wanted.get(_column_number(place[1]))) and int(place[2]) > sheet.start:
            raise InputError(
                f"The formulas in column {name!r} have no saved values; the first is on row "
                f"{int(place[2])} of {source}. Recalculate the file in a spreadsheet, and save it."
            )


def _load(book: Any, name: str, dtype: str) -> Any:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _sheet(book: Any, stored: Path, name: str, wanted: Collection[str]) -> Sheet:
    texts = _load(book, name, "string").to_arrow()
    cells = (column[:HEADER_RECORDS].fill_null("").to_pylist() for column in texts.columns)
    top = [list(row) for row in zip(*cells, strict=True)]
    header = find_header(enumerate(top), wanted)
    return Sheet(book, stored, name, texts, header, top.index(header) + 1 if header else 0)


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
