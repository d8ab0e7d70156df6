"""What several commands take, and how it is read."""

import csv
from enum import StrEnum

from lossmith.errors import InputError


class Format(StrEnum):
    table = "table"
    json = "json"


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


def columns(value: str, flag: str) -> str | list[str]:
    names = split(value, flag)
    return names[0] if len(names) == 1 else names
