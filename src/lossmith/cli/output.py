"""Printing. Users' text stays text."""

import io
import os
import sys
from collections.abc import Iterable
from typing import TextIO

from lossmith.errors import InputError
from lossmith.report.text import printable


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
