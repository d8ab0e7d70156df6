"""What every source yields."""

from collections.abc import Iterable, Sequence, Sized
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

    def take(self, rows: Any) -> "Chunk":
        """Some rows of Arrow columns, which keep their places. A range of them is not copied."""
        span = slice(rows.start, rows.stop) if isinstance(rows, range) else None
        columns = {name: x[span] if span else x.take(rows) for name, x in self.columns.items()}
        return Chunk(columns, lambda row: self.locate(int(rows[row])))

    def select(self, names: Iterable[str]) -> "Chunk":
        return Chunk({name: self.columns[name] for name in names}, self.locate)


def batch_rows(columns: Sized) -> int:
    return max(BATCH_CELLS // len(columns), 1)


def on_lines(lines: Sequence[int] | NDArray[Any], source: object, first: int = 0) -> Locate:
    """A ``locate`` for rows of a text file."""
    return lambda row: f"line {first + lines[row]} of {source}"


def rows_from(start: int, source: str | None = None) -> Locate:
    """A ``locate`` for rows that have no line, counted from 0 as Python indexes them."""
    return lambda row: f"row {start + row}" + (f" of {source}" if source else "")
