"""Proof that a block of CSV is a plain grid, at a fraction of the cost of parsing it."""

import numpy as np
from numpy.typing import NDArray

_NEWLINE, _QUOTE = b'\n"'


def row_starts(data: bytes, separator: str, width: int) -> NDArray[np.intp] | None:
    """How many lines come before each row, and then the number of lines in all.

    The result is None unless every row has ``width`` cells. ``data`` must end with a newline.
    """
    if b"\r" in data:
        return None
    codes = np.frombuffer(data, np.uint8)
    newlines = np.flatnonzero(codes == _NEWLINE)
    separators = _Counter(codes == ord(separator))
    seen = separators.before(newlines)
    starts = np.arange(len(newlines) + 1)

    if _QUOTE in data:
        quotes = np.flatnonzero(codes == _QUOTE)
        opening, closing = quotes[::2], quotes[1::2]
        if len(opening) != len(closing):
            return None
        # Pairing quotes finds the cells only if each quote is at a cell's edge or is doubled.
        beside = codes[np.concatenate([opening - 1, closing + 1])]
        if not np.isin(beside, [ord(separator), _NEWLINE, _QUOTE]).all():
            return None
        pairs, inside = np.divmod(np.searchsorted(quotes, newlines), 2)
        quoted = np.append(0, np.cumsum(separators.before(closing) - separators.before(opening)))
        if separator == "\t" and inside.any() and quoted[-1]:
            return None  # stray quotes may have joined whole rows
        seen = (seen - quoted[pairs])[inside == 0]
        starts = starts[np.append(True, inside == 0)]

    return starts if (np.diff(seen, prepend=0) == width - 1).all() else None


class _Counter:
    """Counts the marked bytes before any position, 64 at a time, without listing them all."""

    def __init__(self, marked: NDArray[np.bool_]) -> None:
        bits = np.packbits(marked, bitorder="little")
        self.words = np.pad(bits, (0, -len(bits) % 8)).view("<u8")
        self.totals = np.bitwise_count(self.words).cumsum(dtype=np.intp)

    def before(self, positions: NDArray[np.intp]) -> NDArray[np.intp]:
        word = positions >> 6
        later = np.bitwise_count(self.words[word] >> (positions & 63).astype(np.uint64))
        counts: NDArray[np.intp] = self.totals[word] - later
        return counts
