"""Rows that would pass for data: a spreadsheet's totals, and a header that comes again."""

import math
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lossmith.errors import InputError
from lossmith.inputs.arrow import as_numpy
from lossmith.sources.cells import holds_text, matches
from lossmith.sources.chunk import Chunk

_WORD = (
    "(?:sub|sous-|gesamt|zwischen|teil)?(?:total[es]?|totaal|s[uo]mm?[ae]?|ergebnis)|(?:ins)?gesamt"
    "|mean|average|avg|mittelwert|durchschnitt|moyenne|promedio|all|overall"
    "|итого?|всего|razem|toplam|[合小総总][計计]"
)
_BARE_CAPTION = re.compile(rf"(?:grand |overall |sub[ -])?(?:{_WORD})")
_CAPTION = re.compile(rf"(?:\S+ ){{0,4}}(?:{_WORD})|(?:{_WORD}):?(?: \S+){{1,4}}")
_WORD_OR_GAP = re.compile(r"[a-zA-Z]{2}|[^\0-\x7f]|^[,;\t|]|[,;\t|]{2}")
_TAIL_ROWS = 200  # in which to look for other uses of a caption
_FOOTER_ROWS = 6
_MOST_CAPTIONS = 500
_ROWS_FOR_NO_CAPTION = 10
_AROUND_NAMES = ' "\ufeff'  # a byte order mark also hides the quote after it


def refuse_second_header(chunk: Chunk, header: Sequence[str], positions: Mapping[str, int]) -> None:
    """Files that were pasted together each bring one, perhaps with the columns in another order."""
    names = {header[at].strip() for at in positions.values()}
    columns = list(chunk.columns.values())
    if len(names) < 2 or not all(map(holds_text, columns)):
        return
    pattern = f"^[{_AROUND_NAMES}]*({'|'.join(map(re.escape, names))})[{_AROUND_NAMES}]*$"
    for row in np.flatnonzero(matches(columns[0], pattern)).tolist():
        if {(cells[row].as_py() or "").strip(_AROUND_NAMES) for cells in columns} == names:
            raise InputError(
                f"The entry on {chunk.locate(row)} repeats the header. Remove it, or pass the "
                "tables as separate files."
            )


class _Block(NamedTuple):
    chunk: Chunk
    texts: Callable[[], pa.Array]
    before: NDArray[Any]


@dataclass(frozen=True)
class _Row:
    """`values` and `before` end with a count of rows, so a span of rows is a difference."""

    where: str
    caption: str | None
    values: NDArray[Any]
    before: NDArray[Any]


class TotalsWatcher:
    """Watches a file go by. A caption alone proves nothing, so the row must also add up."""

    def __init__(self) -> None:
        self.sums: Any = 0.0
        self.suspects: dict[int, _Row] = {}
        self.latest: deque[_Block] = deque(maxlen=2)

    @np.errstate(all="ignore")
    def see(self, chunk: Chunk, texts: Callable[[], pa.Array]) -> None:
        """Take in the next parsed rows. ``texts`` gives each as it is written."""
        columns, sums = zip(*_numbers(chunk), strict=True)
        block = _Block(chunk, texts, self.sums + np.zeros(len(columns) + 1))
        self.sums = block.before + np.array([*sums, len(chunk)])
        self.latest.append(block)
        # The first total is as large as all before it, so few blocks need a search for captions.
        peaks = np.array([max(cells.max(), -cells.min()) for cells in columns])
        if (4 * peaks > abs(block.before[:-1])).any() and len(self.suspects) < _MOST_CAPTIONS:
            self._search(block, 0, [] if block.before[-1] else [0])

    @np.errstate(all="ignore")
    def check(self) -> None:
        """Refuse the file if a row sums up others."""
        for block in self.latest:
            size, rows_left = len(block.chunk), int(self.sums[-1] - block.before[-1])
            if (start := max(rows_left - _TAIL_ROWS, 0)) < size:
                self._search(block, start, range(size)[max(rows_left - _FOOTER_ROWS, 0) :])
        rows = [row for _, row in sorted(self.suspects.items())]
        for row, summary in self._summaries(rows):
            raise InputError(f"The entry on {row.where} is the {summary}, not data. Remove it.")

    def _search(self, block: _Block, start: int, ends: Sequence[int]) -> None:
        """Note the rows from `start` on that have a caption, and those of `ends` with any word."""
        texts, columns = block.texts(), [cells for cells, _ in _numbers(block.chunk)]
        found = np.flatnonzero(matches(texts[start:], f"(?i)(^|[^a-z])({_WORD})([^a-z]|$)")) + start
        if not (rows := [*found[:_MOST_CAPTIONS].tolist(), *ends]):
            return
        ones = np.ones(len(rows))
        values = np.column_stack([*(cells[rows] for cells in columns), ones])
        upto = np.column_stack([*(cells.cumsum()[rows] for cells in columns), ones + rows])
        for row, own, before in zip(rows, values, block.before + upto - values, strict=True):
            text = texts[row].as_buffer().to_pybytes().decode(errors="replace").strip("\r\n")
            cells = (cell.strip(' :"*.').lower() for cell in re.split("[,;\t|]", text))
            caption = next(filter(_CAPTION.fullmatch, cells), None)
            if caption or (row in ends and _WORD_OR_GAP.search(text)):
                self.suspects[int(before[-1])] = _Row(block.chunk.locate(row), caption, own, before)

    def _summaries(self, rows: list[_Row]) -> Iterator[tuple[_Row, str]]:
        named = [row for row in rows if row.caption]
        uses = Counter(row.caption for row in named)
        plain = self.sums - sum(row.values for row in named)
        starts = [0.0, *(row.before + row.values for row in named)]
        runs = [
            end - start
            for start, end in zip(starts, [*(r.before for r in named), self.sums], strict=True)
        ]
        subtotals = []
        for row, last, coming, above in zip(
            named, runs, runs[1:], np.cumsum(runs, 0), strict=False
        ):
            # A word that other rows have too, as the "Average" of a rating, is a label.
            spans = {"above": above} if above[-1] else {"below": plain}
            for side, span in spans.items() if uses[row.caption] == 1 else ():
                summary = _summary(row.values, span)
                is_large = summary == "total" and abs(row.values[:-1]).max() > span[-1]
                if summary and (is_large or _BARE_CAPTION.fullmatch(row.caption or "")):
                    yield row, f"{summary} of the rows {side} it"
            for side, span in {"above": last, "below": coming}.items():
                summary = _summary(row.values, span)
                if summary == "total" or (summary and (row.values % 1).any()):
                    subtotals.append((row, f"{summary} of the rows just {side} it"))
                    break
        if len(subtotals) >= max(2, len(named) / 2):
            yield subtotals[0]
        for row in rows:
            side, span = (
                ("above", row.before) if row.before[-1] else ("below", self.sums - row.values)
            )
            # Sparse counts and class numbers may add up by chance, but not sums as large as these.
            is_large = span[-1] >= _ROWS_FOR_NO_CAPTION and (abs(row.values) > span[-1]).sum() > 1
            if is_large and all(
                _shows(v, s) for v, s in zip(row.values[:-1], span, strict=False) if v
            ):
                yield row, f"total of the rows {side} it"


def _numbers(chunk: Chunk) -> Iterator[tuple[NDArray[Any], float]]:
    """Each column and its sum, with 0 for what is not a number."""
    for column in chunk.columns.values():
        cells = as_numpy(column) if column.type == pa.float64() else np.zeros(1)
        if np.isnan(total := cells.sum()):
            total = (cells := np.where(np.isnan(cells), 0, cells)).sum()
        yield np.broadcast_to(cells, len(chunk)), total


def _summary(values: NDArray[Any], span: NDArray[Any]) -> str | None:
    """Whether the values sum up a span of rows. Each column may do so in its own way."""
    count = span[-1]
    cells = [(value, total) for value, total in zip(values[:-1], span, strict=False) if value]
    if count < 2 or not cells:
        return None
    totals = [value for value, total in cells if _shows(value, total)]
    if all(value in totals or _shows(value, total / count) for value, total in cells):
        return "total" if totals else "average"
    # Beside a large sum, the other columns may hold anything, such as a ratio of sums.
    return "total" if count >= 5 and any(abs(value) > 10 * count for value in totals) else None


def _shows(cell: float, exact: float) -> bool:
    """A spreadsheet saves its cells rounded, as it shows them."""
    decimals = len(format(Decimal(str(cell)), "f").partition(".")[2].rstrip("0"))
    tolerance = min(0.5 * 10**-decimals, abs(cell) / 20)
    return math.isfinite(cell) and math.isclose(cell, exact, rel_tol=1e-3, abs_tol=tolerance)
