"""The names of all the columns of a file, for a reader that then wants them all."""

from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

from lossmith.sources.arrow import scanned
from lossmith.sources.jsonl import json_names
from lossmith.sources.opening import copy_of, is_pipe, name_of, opened
from lossmith.sources.options import Files
from lossmith.sources.text import as_utf8, read_header
from lossmith.sources.workbook import find_sheet


def copy_pipes(paths: list[Path], cleanup: ExitStack) -> dict[Path, Path]:
    """A temporary copy of each input that can be read only once."""
    copies = {}
    for path in filter(is_pipe, paths):
        with opened(path) as file:
            copies[path] = copy_of(file.stream, cleanup)
    return copies


def read_names(path: Path, stored: Path, known: Collection[str], files: Files) -> list[str]:
    """In order, with "" for a column without one. `known` names tell the header from a title."""
    with opened(stored, name_of(path)) as file:
        if file.format == "jsonl":
            return json_names(as_utf8(file.stream, files.encoding), file.name)
        if file.format == "xlsx":
            header = find_sheet(file.on_disk(), file.name, known, files.sheet).header
        elif file.format == "csv":
            text = as_utf8(file.stream, files.encoding)
            header = read_header(text, file.name, known, files.separator)[0].header
        else:
            with scanned(file, known) as frame:
                return frame.collect_schema().names()
        return [name.strip() for name in header]
