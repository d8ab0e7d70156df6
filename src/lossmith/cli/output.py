"""Printing. Users' text stays text."""

import io
import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from enum import StrEnum
from typing import Any, TextIO

from lossmith.cli.wording import with_flags
from lossmith.errors import InputError
from lossmith.report import Comparison, Report
from lossmith.report.exports import as_json
from lossmith.report.text import Block, as_markdown, as_text, printable


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"


def show(result: Report | Comparison, form: Format, **further: Any) -> None:
    """Print the results. Only JSON has room for the further ones."""
    result = replace(result, notes=list(map(with_flags, result.notes)))
    if form is Format.json:
        write(as_json(result.to_dict() | further) + "\n")
    elif form is Format.csv:
        write(result.to_csv())
        if isinstance(result, Comparison):
            write_notes([*result.answer, *result.conclusions])
        write_notes(f"Note: {note}" for note in result.notes)
    else:
        write(laid_out(result._blocks(), form))


def laid_out(blocks: Iterable[Block], form: Format) -> str:
    return as_markdown(blocks) if form is Format.markdown else as_text(blocks) + "\n"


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
