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
# What marks a folder, at any depth above a file, as more than the sum of its files.
_NOT_PLAIN = {
    "_temporary/0": "a job has not finished writing it",
    "_delta_log": "it is a Delta table, whose files may hold deleted rows",
    ".hoodie": "it is a Hudi table, whose files may hold deleted rows",
    "_spark_metadata": "it is the output of a Spark stream, whose files may hold rows twice",
}


def expand(paths: Paths) -> list[Path]:
    """The files in the order given, and those of a folder or glob in natural order."""
    names = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not names:
        raise InputError("The list of files is empty.")
    try:
        # Path.expanduser would raise on a name such as Excel's "~$test.csv".
        files = [file for name in names for file in _named(os.path.expanduser(name))]  # noqa: PTH111
        _check_folders([file for file in files if file != STANDARD_INPUT])
        return files
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None


def _named(name: str) -> list[Path]:
    path = Path(name)
    if not name:
        raise InputError("The name of a file is empty.")
    if not os.path.lexists(name) and (url := re.match(r"[A-Za-z][\w+.-]+://", name)):
        raise InputError(f"A URL ({url[0]}...) is not supported. Download the data, or pipe it in.")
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


def _check_folders(files: list[Path]) -> None:
    """A table is the same however it is reached: by a glob, a partition, one file or a link."""
    paths = (Path(full(file)) for file in files for full in (os.path.abspath, os.path.realpath))
    folders: dict[Path, bool] = {}
    for own in dict.fromkeys(path.parent for path in paths):
        is_table = True
        for folder in (own, *own.parents):
            folders[folder] = is_table or folders.get(folder, False)
            is_table &= "=" in folder.name
    for folder, is_table in folders.items():
        _check_folder(folder, is_table=is_table)


def _check_folder(folder: Path, *, is_table: bool) -> None:
    """Other programs use the name _temporary too, so it counts only beside the data."""
    causes = [cause for marker, cause in _NOT_PLAIN.items() if os.path.lexists(folder / marker)]
    if is_table and os.path.lexists(folder / "_temporary"):
        causes.append(_NOT_PLAIN["_temporary/0"])
    if folder.name == "data" and any(folder.parent.glob("metadata/*.metadata.json")):
        causes.append("it belongs to an Iceberg table, whose files may hold deleted rows")
    if causes:
        raise InputError(f"Cannot read from the folder {folder}: {causes[0]}.")


def _within(folder: Path) -> Iterator[Path]:
    if folder.resolve() in (
        parent.resolve() for parent in folder.parents if ".." not in folder.parts
    ):
        raise InputError(f"{folder} is a link to a folder that holds it.")
    _check_folder(folder, is_table=True)
    return _data_among(list(folder.iterdir()))


def _data_among(paths: list[Path]) -> Iterator[Path]:
    for path in sorted(paths, key=_natural):
        if not _NOT_DATA.fullmatch(path.name):
            yield from _within(path) if path.is_dir() else [path]


def _natural(path: Path) -> list[str | int]:
    """part.2 comes before part.10, which matters to rows in time order."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(path)))]
