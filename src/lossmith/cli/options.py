"""What several commands take, and how it is read."""

import csv
import re
from collections.abc import Iterable
from enum import StrEnum
from fnmatch import fnmatch
from itertools import cycle
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lossmith.cli.loading import file_of
from lossmith.errors import InputError
from lossmith.evaluation.scored_input import files_in
from lossmith.report.output import destination
from lossmith.sources import Files

_NAMED = re.compile(r"[^=/\\]+=.")


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"


class NanPolicy(StrEnum):
    raise_ = "raise"
    omit = "omit"


Paths = Annotated[
    list[str],
    Argument(
        metavar="FILE",
        help="CSV, TSV, Parquet, Arrow, JSON Lines or xlsx, read as one table. Also a folder, a "
        "glob, or - for standard input.",
    ),
]
Separator = Annotated[
    str | None, Option(metavar="CHAR", help="What is between the cells of CSV, such as ';' or tab.")
]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The decimal mark of CSV.")]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The encoding of text files, such as cp1251.")
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet to read in a workbook.")]


def files_of(
    paths: list[str],
    separator: str | None,
    decimal: str | None,
    encoding: str | None,
    sheet: str | None,
) -> Files:
    separator = "\t" if separator in ("tab", r"\t") else separator
    return Files(paths, separator=separator, decimal=decimal, encoding=encoding, sheet=sheet)


def split(value: str, flag: str) -> list[str]:
    """The names in ``a,b,c``. As in CSV, double quotes protect a comma within a name."""
    try:
        names = next(csv.reader([value], skipinitialspace=True, strict=True), [])
    except csv.Error:
        names = []
    if not names or not all(name.strip() for name in names):
        raise InputError(f"{flag} takes a name, or names with commas between them, not {value!r}.")
    return [name.strip() for name in names]


def split_each(values: Iterable[str] | None, flag: str) -> list[str]:
    """The names in all the uses of an option that may be repeated."""
    return [name for value in values or () for name in split(value, flag)]


def check_destination(path: Path, data: Files, metrics: Iterable[str]) -> None:
    """Refuse before the work is done. The Python files that metrics come from are inputs too."""
    destination(path, [*files_in(data), *filter(None, map(file_of, metrics))])


def columns(value: str, flag: str) -> str | list[str]:
    names = split(value, flag)
    return names[0] if len(names) == 1 else names


def models_and_files(preds: list[str], files: list[str]) -> tuple[dict[str, Any], Any]:
    """Each model's columns, and the files of predictions: by model, if given as ``NAME=FILE``."""
    named = [x.partition("=")[::2] for x in files if _NAMED.match(x) and not _is_path(x)]
    if not named:
        return {model: columns(model, "--pred") for model in preds}, files or None
    own = {name: [path for other, path in named if other == name] for name, _ in named}
    if len(named) < len(files) or len(preds) not in (1, len(own)):
        raise InputError(
            "Write every --pred-file as NAME=FILE, with one --pred for all the models or one each."
        )
    return {name: columns(x, "--pred") for name, x in zip(own, cycle(preds))}, own


def _is_path(text: str) -> bool:
    """As that of a partition is, such as ``day=3/*.parquet``."""
    return any(fnmatch(entry.name, text.partition("/")[0]) for entry in Path().iterdir())


def named_columns(values: Iterable[str]) -> dict[str, str]:
    """The file's column for each name, from ``--column price=unit_price``."""
    pairs = [value.partition("=")[::2] for value in values]
    if not all(name and column for name, column in pairs) or len(dict(pairs)) < len(pairs):
        raise InputError("Write --column NAME=COL, as in price=unit_price, once for each name.")
    return dict(pairs)
