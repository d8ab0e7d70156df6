"""What several commands take, and how it is read. A command is a class, and a field an option."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum
from fnmatch import fnmatch
from itertools import cycle
from pathlib import Path
from typing import Any

from typer import Argument, Option

from lossmith.cli.loading import file_of
from lossmith.cli.terminal import progress_bar
from lossmith.errors import InputError
from lossmith.evaluation.scored_input import files_in
from lossmith.report.output import destination
from lossmith.sources import Files

_NAMED = re.compile(r"[^=/\\]+=.")


class NanPolicy(StrEnum):
    raise_ = "raise"
    omit = "omit"


def option(takes: str | None, meaning: str, *flags: str, default: Any = None) -> Any:
    """A default of ``...`` makes it required. Whether a path can be read is for its reader."""
    return Option(default, *flags, metavar=takes, help=meaning, readable=False)


def switch(flag: str, meaning: str) -> Any:
    return option(None, meaning, flag, default=False)


@dataclass(kw_only=True)  # which lists these after a command's own options
class Command:
    files: list[str] = Argument(
        metavar="FILE",
        help="CSV, TSV, Parquet, Arrow, JSON Lines or xlsx, read as one table. Also a folder, a "
        "glob, or - for standard input.",
    )
    separator: str | None = option("CHAR", "What is between the cells of CSV, such as ';' or tab.")
    decimal: str | None = option(".|,", "The decimal mark of CSV.")
    encoding: str | None = option("NAME", "The encoding of text files, such as cp1251.")
    sheet: str | None = option("NAME", "The sheet to read in a workbook.")

    def run(self) -> int | None:
        """Print the results, and return the exit status if it is not 0."""
        raise NotImplementedError

    @property
    def data(self) -> Files:
        separator = "\t" if self.separator in ("tab", r"\t") else self.separator
        options = {name: getattr(self, name) for name in ("decimal", "encoding", "sheet")}
        return Files(self.files, separator=separator, **options)

    @contextmanager
    def reading(self) -> Iterator[Files]:
        """The files, with a bar that shows how much of them has been read."""
        with progress_bar("Reading") as advance:
            yield replace(self.data, progress=lambda rows, x: advance(f"Read {rows:,} rows", x))

    def check_destination(self, path: Path, metrics: Iterable[str] = (), *read: Path) -> None:
        """Refuse before the work is done. The files that metrics come from are inputs too."""
        destination(path, [*files_in(self.data), *filter(None, map(file_of, metrics)), *read])


@dataclass(kw_only=True)
class Scoring(Command):
    weight: str | None = option("COL", "The column of row weights.")
    pos_label: str | None = option("LABEL", "The positive class, which a single prediction scores.")
    nan_policy: NanPolicy = option(
        None, "Stop at a missing value, or omit its row and count it.", default="raise"
    )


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
