"""What several commands take, and how it is read."""

import csv
import os
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path

from lossmith.cli.loading import file_of
from lossmith.errors import InputError


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"


class NanPolicy(StrEnum):
    raise_ = "raise"
    omit = "omit"


def split(value: str, flag: str) -> list[str]:
    """The names in ``a,b,c``. As in CSV, double quotes protect a comma within a name."""
    try:
        names = next(csv.reader([value], skipinitialspace=True, strict=True), [])
    except csv.Error:
        names = []
    if not names or not all(name.strip() for name in names):
        raise InputError(f"{flag} takes a name, or names with commas between them, not {value!r}.")
    return [name.strip() for name in names]


def expanded(path: Path) -> Path:
    # Path.expanduser would raise on a name such as Excel's "~$test.csv".
    return Path(os.path.expanduser(path))  # noqa: PTH111


def inputs(files: Iterable[Path], metrics: Iterable[str]) -> list[Path]:
    """Every file that a command reads, with the Python files that its metrics come from."""
    return [expanded(path) for path in (*files, *filter(None, map(file_of, metrics)))]


def columns(value: str, flag: str) -> str | list[str]:
    names = split(value, flag)
    return names[0] if len(names) == 1 else names
