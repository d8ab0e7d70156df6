"""Printing. Users' text stays text, and no number is ever cut short."""

import io
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from lossmith.errors import InputError
from lossmith.report.text import printable

_UNLIMITED_WIDTH = 1_000_000


def literal(text: str) -> Text:
    """One line with no markup, and with the characters that would steer a terminal spelled out."""
    return Text(printable(text))


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """A table without rules."""
    result = Table(box=None, pad_edge=False, show_header=any(headers))
    for position, header in enumerate(headers):
        result.add_column(
            literal(header),
            no_wrap=position < len(headers) - 1,
            overflow="fold",
        )
    for row in rows:
        result.add_row(*map(literal, row))
    return result


def show(*parts: RenderableType, fit: bool = False) -> None:
    """Print to standard output. Only with ``fit`` may a terminal's width reshape the text."""
    width = None if fit and sys.stdout.isatty() else _UNLIMITED_WIDTH
    console = Console(width=width, markup=False, highlight=False, emoji=False)
    with console.capture() as capture:
        for part in parts:
            console.print(part)
    write("".join(line.rstrip() + "\n" for line in capture.get().splitlines()))


def show_error(message: str) -> None:
    """Print one message to standard error."""
    lines = (printable(line) for line in message.split("\n"))
    write("Error: " + "\n".join(lines) + "\n", sys.stderr)


def write_notes(lines: Iterable[str]) -> None:
    """Print to standard error what has no place in the results."""
    write("".join(printable(line) + "\n" for line in lines), sys.stderr)


def write(text: str, stream: TextIO | None = None) -> None:
    """Write text as it is. A reader that has left, as ``head`` does, is no error."""
    stream = stream or sys.stdout
    try:
        if isinstance(stream, io.TextIOWrapper):  # a file gets UTF-8, whatever the locale
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
        stream.write(text)
        stream.flush()
    except OSError as error:
        # Python flushes again at exit, and would then report the same fault.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if stream is not sys.stderr and not isinstance(error, BrokenPipeError):
            raise InputError(f"Cannot write the output: {error.strerror}.") from None
