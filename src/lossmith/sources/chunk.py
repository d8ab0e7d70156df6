"""What every source yields."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

from lossmith.inputs.batch import Locate

ReadAs = Literal["number", "label", "either", "class", "any", "feature"]
"""How text in a column is read: as numbers, as written, or as whichever the column holds.

"either" refuses amounts such as $5. "class" takes them for text, and codes such as 007 too. "any"
takes only the codes. "feature" is "either", with labels that are not those of other columns.
"""


BATCH_CELLS = 1 << 21


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of the columns asked for. A missing value is null or NaN."""

    columns: dict[str, Any]
    locate: Locate
    """Turns a 0-based row of this chunk into words such as ``"line 12 of test.csv"``."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


def batch_rows(columns: Sized) -> int:
    return max(BATCH_CELLS // len(columns), 1)


def on_lines(lines: Sequence[int] | NDArray[Any], source: object, first: int = 0) -> Locate:
    """A ``locate`` for rows of a text file."""
    return lambda row: f"line {first + lines[row]} of {source}"


def rows_from(start: int, source: str | None = None) -> Locate:
    """A ``locate`` for rows that have no line, counted from 0 as Python indexes them."""
    return lambda row: f"row {start + row}" + (f" of {source}" if source else "")
