"""Results as plain text and Markdown. Users' text stays text, and no number is cut short."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from lossmith.report.rows import MISSING

OVERALL = "(all)"

_DIRECTION_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
# Markup, mathematics, and the starts of links and emoji. Within a word, "_" is none of these.
_MARKUP = re.compile(r"[\\`*\[\]|$~#@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")
_MANY_LEVELS = re.compile(r"\(levels=(?:\([\d.e-]+(?:, [\d.e-]+){5,}\))(?:\)|, (?=\w+=))")


class Grid(NamedTuple):
    """A table whose first `names` columns hold words, and whose others hold numbers."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int = 1


Block = Grid | list[str]  # a table, or sentences


def as_text(blocks: Iterable[Block]) -> str:
    parts = (_aligned(b) if isinstance(b, Grid) else map(printable, b) for b in blocks if b)
    return "\n\n".join(map("\n".join, parts))


def as_markdown(blocks: Iterable[Block]) -> str:
    parts = (
        _ruled(b) if isinstance(b, Grid) else [f"- {_escaped(line)}" for line in b]
        for b in blocks
        if b
    )
    return "\n\n".join(map("\n".join, parts)) + "\n"


def _aligned(grid: Grid) -> Iterable[str]:
    lines = [list(map(printable, row)) for row in (grid.headers, *grid.rows)]
    cell_len: Callable[[str], int] = len
    if not "".join(map("".join, lines)).isascii():
        from rich.cells import cell_len
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        cells = enumerate(zip(line, gaps, strict=True))
        yield "  ".join(c + gap if at < grid.names else gap + c for at, (c, gap) in cells).rstrip()


def _ruled(grid: Grid) -> Iterable[str]:
    header, *rows = (list(map(_escaped, row)) for row in (grid.headers, *grid.rows))
    rule = ["---" if at < grid.names else "---:" for at in range(len(header))]
    return (f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text)).replace("&", "&amp;").replace("<", "&lt;")


def printable(text: str) -> str:
    """One line, with the characters that would steer a terminal spelled out."""
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if _steers(char) else char for char in text)


def _steers(char: str) -> bool:
    return (
        unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(char) in _DIRECTION_CONTROLS
    )


def abridged(text: str) -> str:
    """A metric's name is shown without a long list of levels."""
    return _MANY_LEVELS.sub(lambda found: "" if found[0].endswith(")") else "(", text)


def number(value: float) -> str:
    """Six significant digits, or more where that keeps a large number whole."""
    return f"{value:.0f}" if 99_999.5 <= abs(value) < 1e15 else f"{value:#.6g}"


def rounded(x: float, digits: int = 4, sign: str = "") -> str:
    """For a sentence or a page: fewer digits, with commas."""
    if not math.isfinite(x):
        return "undefined" if math.isnan(x) else "infinite" if x > 0 else "minus infinity"
    if abs(x) < 1e10 and (x % 1 == 0 or abs(x) >= 999.95):
        places = max(0, digits - len(str(round(abs(x))))) if x % 1 else 0
        return f"{x + 0.0:{sign},.{places}f}"
    return f"{x:{sign}#.{digits}g}"


def p_phrase(p_value: float) -> str:
    return f"p = {p_value:.2g}" if p_value >= 1e-4 else "p < 0.0001"


def interval_heading(level: float) -> str:
    return f"{100 * level:.10g}% interval"


def group_name(group: Any) -> str:
    """A label is quoted where it could be taken for no label, for all rows or for two labels."""
    if isinstance(group, tuple):
        return " / ".join(repr(x) if " / " in str(x) else group_name(x) for x in group)
    if group is None:
        return OVERALL
    text = str(group)
    is_unclear = text in ("", OVERALL, str(MISSING)) or text != text.strip()
    return repr(text) if is_unclear and group != MISSING else text
