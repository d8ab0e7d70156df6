"""A spreadsheet's closing row of totals, which would otherwise be scored as one more prediction."""

import math
import re

from lossmith.errors import InputError
from lossmith.sources.chunk import Chunk

_TAIL_BYTES = 1 << 12
_CAPTION = re.compile(
    rb"""(?:^|(?<=[,;\t|]))[ "]*(?:grand )?(totals?|sum|mean|average)[ :"]*(?:[,;\t|]|$)""",
    re.IGNORECASE,
)


class Footer:
    """Watches a file go by. A caption alone proves nothing, so the last row must also add up."""

    def __init__(self) -> None:
        self.last_line = b""
        self.last_chunk: Chunk | None = None
        self.rows = 0
        self.sums: dict[str, float] = {}

    def see_text(self, data: bytes) -> None:
        """Take in the next block of lines."""
        tail = data[-_TAIL_BYTES:].rstrip(b"\n ,;\t|")
        self.last_line = tail.rpartition(b"\n")[2] or self.last_line

    def see_values(self, chunk: Chunk) -> None:
        """Take in the next parsed rows."""
        self.last_chunk = chunk
        self.rows += len(next(iter(chunk.columns.values())))
        for name, values in chunk.columns.items():
            if values.dtype.is_float():
                self.sums[name] = self.sums.get(name, 0.0) + values.sum()

    def check(self) -> None:
        """Refuse the file if it ended with such a row."""
        caption = _CAPTION.search(self.last_line)
        if caption is None or self.last_chunk is None or self.rows < 3:
            return
        columns = self.last_chunk.columns
        last = {name: columns[name][-1] for name in self.sums if columns[name].dtype.is_float()}
        count = 1 if caption[1].lower().startswith((b"total", b"sum")) else self.rows - 1
        # The tolerance allows for the rounding of cells that a spreadsheet saves as it shows them.
        adds_up = [
            math.isclose(value * count, self.sums[name] - value, rel_tol=1e-3)
            for name, value in last.items()
            if value
        ]
        if adds_up and all(adds_up):
            where = self.last_chunk.locate(len(next(iter(columns.values()))) - 1)
            raise InputError(
                f"The row on {where} is the {caption[1].decode().lower()} of the rows above it, "
                "not a prediction. Remove it."
            )
