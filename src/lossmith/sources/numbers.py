"""Text to numbers, for each way in which people write them."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lossmith.inputs.arrow import as_numpy
from lossmith.sources.cells import holds_text, matches, refuse_cell, without
from lossmith.sources.chunk import Chunk

Mark = Literal[".", ","]

_MISSING = "(?i)^(|\\x00|na|#?n/a|<na>|-?nan|null|none)$"
_MARK_NAMES: dict[Mark, str] = {".": "decimal point", ",": "decimal comma"}
_FIRST = 100
_GAPS = " \u00a0\u2009\u202f'\u2019"


def _group_marks(mark: Mark) -> str:
    return f"[{_GAPS}{',' if mark == '.' else '.'}]"


def _pattern(mark: Mark) -> str:
    group = _group_marks(mark)
    # Groups of two are the Indian lakh and crore: 12,34,567.
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    digits = rf"(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    return f"(?i)^[-+\u2212]?(?:{digits}(?:e[-+\u2212]?[0-9]+)?|inf|infinity)$"


def present(cells: pa.Array) -> pa.Array:
    """The cells without padding, and null where they spell a missing value."""
    return without(pc.utf8_trim_whitespace(cells.cast(pa.string())), _MISSING)


def plain_numbers(cells: pa.Array) -> pa.Array | None:
    """The numbers, if Arrow can read every cell. It fails slowly, so a few are tried first."""
    try:
        cells[:_FIRST].cast(pa.float64())
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def are_numbers(cells: pa.Array) -> NDArray[Any]:
    """Which cells are numbers under either decimal mark."""
    return matches(cells, f"{_pattern('.')}|{_pattern(',')}")


class NumberReader:
    """Reads the numbers of one file, in which each column must keep to one decimal mark.

    ``1,234`` has two readings, so it is read only once a number with a single reading, such as
    ``0,5`` or ``1,234.5``, has shown the mark: in its own column, or else in the others.
    ``1.234`` needs the same proof where the `separator` and the cells make thousands likely.
    """

    def __init__(self, separator: str | None = None, told: Mapping[str, Any] | None = None) -> None:
        """`told` has the marks for which there is the user's word."""
        self.separator, self.is_told = separator, bool(told)
        self.marks: dict[str, Mark] = dict(told or {})

    def convert(self, chunk: Chunk, names: Iterable[str]) -> Chunk:
        """The chunk with the named columns as float64, where they are still text."""
        columns = {name: chunk.columns[name] for name in names}
        columns |= {
            n: self._if_plain(n, cells) for n, cells in columns.items() if holds_text(cells)
        }
        texts = {name: present(cells) for name, cells in columns.items() if holds_text(cells)}
        for name, cells in texts.items():
            self._check(chunk, name, cells)
        shown = set(self.marks.values())
        for name, cells in texts.items():
            if name not in self.marks and matches(cells, "[.,]").any():
                self.marks[name] = self._borrow_mark(chunk, name, cells, shown)
        numbers = {n: _to_float(cells, self.marks.get(n, ".")) for n, cells in texts.items()}
        return Chunk(chunk.columns | columns | numbers, chunk.locate)

    def _if_plain(self, name: str, cells: pa.Array) -> pa.Array:
        """As numbers if Arrow can read them all and the first leave no doubt about the mark."""
        if self.marks.get(name) == "," or (numbers := plain_numbers(cells)) is None:
            return cells
        if (matches(cells[:_FIRST], r"\.") & ~matches(cells[:_FIRST], _pattern(","))).any():
            self.marks[name] = "."
        return numbers if name in self.marks or not matches(cells, r"\.").any() else cells

    def _check(self, chunk: Chunk, name: str, cells: pa.Array) -> None:
        """Refuse what is not a number, and note the column's mark if these cells show it."""
        point, comma = (
            matches(cells, _pattern(mark)) | as_numpy(cells.is_null()) for mark in _MARK_NAMES
        )
        refuse_cell(chunk, name, ~(point | comma), "which is not a number.")
        if point.all() and comma.all():
            return
        # The majority, so that a message blames the odd cell and not all the others.
        mark = self.marks.setdefault(name, "." if point.sum() >= comma.sum() else ",")
        others = "the numbers were said to" if self.is_told else "other numbers there"
        cause = f"but {others} have a {_MARK_NAMES[mark]}."
        refuse_cell(chunk, name, ~(point if mark == "." else comma), cause)

    def _borrow_mark(self, chunk: Chunk, name: str, cells: pa.Array, shown: set[Mark]) -> Mark:
        if len(shown) == 1:
            return next(iter(shown))
        refuse_cell(
            chunk,
            name,
            matches(cells, "[.,]" if shown or self._may_group(cells) else ","),
            "which could have decimals or a thousands separator. Save the file with no thousands "
            "separators, or for CSV pass decimal='.' or decimal=',' to name the decimal mark.",
        )
        return "."

    def _may_group(self, cells: pa.Array) -> bool:
        """Whether points, each before three digits, may group thousands.

        With semicolons that is usual. Elsewhere it takes a number such as 950 beside them, and
        with commas also one such as 2.500, since no format of decimals writes both.
        """
        if self.separator in (None, ";"):
            return self.separator == ";"
        is_mixed = matches(cells, r"^\D?[1-9]\d{0,2}$").any()
        return bool(is_mixed and (self.separator != "," or matches(cells, r"\.\d\d0$").any()))


def _to_float(cells: pa.Array, mark: Mark) -> pa.Array:
    if mark == "." and (numbers := plain_numbers(cells)) is not None:
        return numbers
    digits = pc.replace_substring_regex(cells, _group_marks(mark), "")
    digits = pc.replace_substring(pc.replace_substring(digits, ",", "."), "\u2212", "-")
    return digits.cast(pa.float64())
