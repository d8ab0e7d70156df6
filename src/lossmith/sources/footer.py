"""Rows that would pass for predictions: a spreadsheet's totals, and a header that comes again."""

import math
import re
from collections import deque
from collections.abc import Mapping, Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa

from lossmith.errors import InputError
from lossmith.inputs.arrow import as_numpy
from lossmith.sources.cells import holds_text, matches
from lossmith.sources.chunk import Chunk

_TAIL_BYTES = 1 << 14
TAIL_LINES = 200  # in which to look for other uses of a caption
_FOOTER_ROWS = 6
_CAPTION = re.compile(
    rb"""(?:^|(?<=[,;\t|]))[ "]*(?:grand |overall )?"""
    rb"(total[es]?|totaal|s[uo]mm?[ae]?|gesamt|mean|average|avg|mittelwert|moyenne|promedio)"
    rb"""[ :"]*(?:[,;\t|]|$)""",
    re.IGNORECASE | re.MULTILINE,
)
_WORD_OR_GAP = re.compile(rb"[a-zA-Z]{2}|[\x80-\xff]|^[,;\t|]|[,;\t|]{2}")
_ROWS_FOR_NO_CAPTION = 10
_AROUND_NAMES = ' "\ufeff'  # a byte order mark also hides the quote after it


def refuse_second_header(chunk: Chunk, header: Sequence[str], positions: Mapping[str, int]) -> None:
    """Files that were pasted together each bring one, perhaps with the columns in another order."""
    names = {header[at].strip() for at in positions.values()}
    columns = list(chunk.columns.values())
    if len(names) < 2 or not all(map(holds_text, columns)):
        return
    for row in np.flatnonzero(matches(columns[0], "|".join(map(re.escape, names)))).tolist():
        if {(cells[row].as_py() or "").strip(_AROUND_NAMES) for cells in columns} == names:
            raise InputError(
                f"The row on {chunk.locate(row)} repeats the header. Remove it, or pass the "
                "tables as separate files."
            )


class Footer:
    """Watches a file go by. A caption alone proves nothing, so the row must also add up."""

    def __init__(self) -> None:
        self.lines: deque[bytes] = deque(maxlen=TAIL_LINES)
        self.tail: deque[tuple[str, dict[str, float]]] = deque(maxlen=_FOOTER_ROWS)
        self.rows = 0
        self.sums: dict[str, float] = {}

    def see_text(self, data: bytes) -> None:
        """Take in the next block of lines."""
        self.lines += (line for line in data[-_TAIL_BYTES:].splitlines() if line.strip(b" ,;\t|"))

    def see_values(self, chunk: Chunk) -> None:
        """Take in the next parsed rows."""
        numbers = {
            n: as_numpy(cells) for n, cells in chunk.columns.items() if cells.type == pa.float64()
        }
        for name, cells in numbers.items():
            with np.errstate(all="ignore"):
                self.sums[name] = self.sums.get(name, 0.0) + float(np.nansum(cells))
        for row in range(len(chunk))[-_FOOTER_ROWS:]:
            values = {name: float(cells[row]) for name, cells in numbers.items()}
            self.tail.append((chunk.locate(row), {n: v for n, v in values.items() if v == v}))
        self.rows += len(chunk)

    def check(self) -> None:
        """Refuse the file if one of its last rows sums up those above it."""
        rows, above = self.rows, self.sums.copy()
        for line, (where, values) in zip(reversed(self.lines), reversed(self.tail), strict=False):
            rows -= 1
            for name, value in values.items():
                above[name] -= value
            if self._has_caption(line) and any(values.values()) and rows >= 2:
                divisors = {"total": 1, "average": rows}
            elif _WORD_OR_GAP.search(line) and _is_no_coincidence(values, rows):
                divisors = {"total": 1}
            else:
                continue
            for summary, divisor in divisors.items():
                if all(_shows(value, above[name] / divisor) for name, value in values.items()):
                    raise InputError(
                        f"The row on {where} is the {summary} of the rows above it, "
                        "not a prediction. Remove it."
                    )

    def _has_caption(self, line: bytes) -> bool:
        """A word that other rows have too, as the "Average" of a rating, is a label."""
        found = _CAPTION.search(line)
        return found is not None and _CAPTION.findall(b"\n".join(self.lines)).count(found[1]) == 1


def _is_no_coincidence(values: dict[str, float], rows: int) -> bool:
    """Sparse counts and class numbers may add up by chance, but not sums as large as these."""
    return rows >= _ROWS_FOR_NO_CAPTION and sum(abs(value) > rows for value in values.values()) > 1


def _shows(cell: float, exact: float) -> bool:
    """A spreadsheet saves its cells rounded, as it shows them."""
    decimals = len(format(Decimal(repr(cell)), "f").partition(".")[2].rstrip("0"))
    return math.isclose(cell, exact, rel_tol=1e-3, abs_tol=min(0.5 * 10**-decimals, abs(cell) / 20))
