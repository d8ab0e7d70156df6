"""From names, folders and globs to a list of files."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from lossmith.errors import InputError
from lossmith.sources.options import Paths

STANDARD_INPUT = Path("-")

# Hidden files, Excel's locks, and what Spark, Dask and desktops leave beside the data.
_NOT_DATA = re.compile(
    r"\..*|~\$.*|_SUCCESS|_(common_)?metadata|_(started|committed)_.*|Thumbs\.db|desktop\.ini"
    r"|__MACOSX",
    re.DOTALL,
)
_NOT_PLAIN = {
    "_temporary": "a job has not finished writing it",
    "_delta_log": "it is a Delta table, whose files may hold deleted rows",
    ".hoodie": "it is a Hudi table, whose files may hold deleted rows",
}


def expand(paths: Paths) -> list[Path]:
    """The files in the order given, and those of a folder or glob in natural order."""
    names = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not names:
        raise InputError("The list of files is empty.")
    try:
        # Path.expanduser would raise on a name such as Excel's "~$test.csv".
        return [file for name in names for file in _named(os.path.expanduser(name))]  # noqa: PTH111
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None


def _named(name: str) -> list[Path]:
    path = Path(name)
    if not name:
        raise InputError("The name of a file is empty.")
    if path == STANDARD_INPUT:
        return [path]
    if os.path.lexists(name) or glob.escape(name) == name:
        found = list(_within(path)) if path.is_dir() else [path]
    else:
        matches = map(Path, glob.glob(name, recursive=True))  # noqa: PTH207
        # "**" matches a folder and also the files in it.
        found = list(dict.fromkeys(_data_among(list(matches))))
    if not found:
        raise InputError(f"There are no data files in {name}.")
    return found


def _within(folder: Path) -> Iterator[Path]:
    if folder.resolve() in (
        parent.resolve() for parent in folder.parents if ".." not in folder.parts
    ):
        raise InputError(f"{folder} is a link to a folder that holds it.")
    return _data_among(list(folder.iterdir()))


def _data_among(paths: list[Path]) -> Iterator[Path]:
    for path in sorted(paths, key=_natural):
        if cause := _NOT_PLAIN.get(path.name):
            raise InputError(f"Cannot read the folder {path.parent}: {cause}.")
        if not _NOT_DATA.fullmatch(path.name):
            yield from _within(path) if path.is_dir() else [path]


def _natural(path: Path) -> list[str | int]:
    """part.2 comes before part.10, which matters to rows in time order."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(path)))]
