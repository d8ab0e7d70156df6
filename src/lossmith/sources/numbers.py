"""Text to numbers, for each way in which people write them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import polars as pl

from lossmith.errors import InputError
from lossmith.sources.chunk import Chunk
from lossmith.sources.names import quote

Mark = Literal[".", ","]

_MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"]
_MARK_NAMES = {".": "decimal point", ",": "decimal comma"}
_GAPS = " \u00a0\u2009\u202f'\u2019"


def _group_marks(mark: Mark) -> str:
    return f"[{_GAPS}{',' if mark == '.' else '.'}]"


def _pattern(mark: Mark) -> str:
    group = _group_marks(mark)
    # Groups of two are the Indian lakh and crore: 12,34,567.
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    digits = rf"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    return rf"(?i)^[+\-\u2212]?(?:{digits}(?:e[+\-\u2212]?[0-9]+)?|inf|infinity)$"


def present(cells: pl.Series) -> pl.Series:
    """The cells without padding, and null where they spell a missing value."""
    cells = cells.str.strip_chars()
    return cells.set(cells.str.to_lowercase().is_in(_MISSING).fill_null(False), None)


def is_number(cells: pl.Series) -> pl.Series:
    """Which cells are numbers under either decimal mark."""
    return cells.str.contains(_pattern(".")) | cells.str.contains(_pattern(","))


def refuse_cell(chunk: Chunk, name: str, bad: pl.Series, cause: str) -> None:
    """Raise for the first cell of a text column that ``bad`` marks, if there is one."""
    if bad.any():
        row = bad.arg_true()[0]
        cell = quote(chunk.columns[name][row].strip())
        raise InputError(f"Column {name!r} has {cell} on {chunk.locate(row)}, {cause}")


@dataclass
class NumberReader:
    """Reads the numbers of one file, which must keep to one decimal mark.

    ``1,234`` has two readings, so it is read only once a number with a single reading, such as
    ``0,5`` or ``1,234.5``, has shown the mark.
    """

    mark: Mark | None = None
    doubt_points: bool = False
    """Whether ``1.234`` needs such proof too, as it does where decimal commas are usual."""

    def convert(self, chunk: Chunk, names: Iterable[str]) -> Chunk:
        """The chunk with the named columns as float64, where they are still text."""
        texts = {
            name: present(chunk.columns[name])
            for name in names
            if chunk.columns[name].dtype == pl.String
        }
        self._settle_mark(chunk, texts)
        numbers = {name: _to_float(cells, self.mark or ".") for name, cells in texts.items()}
        return Chunk(chunk.columns | numbers, chunk.locate)

    def _settle_mark(self, chunk: Chunk, texts: dict[str, pl.Series]) -> None:
        fits: dict[str, dict[Mark, pl.Series]] = {}
        for name, cells in texts.items():
            point, comma = cells.str.contains(_pattern(".")), cells.str.contains(_pattern(","))
            refuse_cell(chunk, name, ~(point | comma), "which is not a number.")
            fits[name] = {".": point, ",": comma}

        if self.mark is None:
            # The majority, so that a message blames the odd cell and not all the others.
            lead = sum(int(fit["."].sum()) - int(fit[","].sum()) for fit in fits.values())
            if not all(fit["."].all() and fit[","].all() for fit in fits.values()):
                self.mark = "." if lead >= 0 else ","
        if self.mark is None:
            self._refuse_two_readings(chunk, texts)
            return
        for name, fit in fits.items():
            cause = f"but other numbers in the file have a {_MARK_NAMES[self.mark]}."
            refuse_cell(chunk, name, ~fit[self.mark], cause)

    def _refuse_two_readings(self, chunk: Chunk, texts: dict[str, pl.Series]) -> None:
        for name, cells in texts.items():
            refuse_cell(
                chunk,
                name,
                cells.str.contains("[.,]" if self.doubt_points else ","),
                "which could have decimals or a thousands separator. Save the file with commas "
                "between columns, decimal points and no thousands separators.",
            )
            if cells.str.contains(".", literal=True).any():
                self.mark = "."


def _to_float(cells: pl.Series, mark: Mark) -> pl.Series:
    digits = cells.str.replace_all(_group_marks(mark), "")
    return digits.str.replace_many([",", "\u2212"], [".", "-"]).cast(pl.Float64)
