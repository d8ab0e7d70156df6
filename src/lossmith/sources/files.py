"""Several files of any format as one stream of batches."""

import os
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa

from lossmith.errors import InputError, first_few
from lossmith.sources.arrow import arrow_names, read_arrow
from lossmith.sources.cells import holds_text
from lossmith.sources.chunk import Chunk, ReadAs
from lossmith.sources.delimited import read_csv
from lossmith.sources.jsonl import json_names, read_json
from lossmith.sources.kinds import Kinds
from lossmith.sources.names import fold
from lossmith.sources.opening import Opened, Text, copy_of, is_pipe, name_of, opened
from lossmith.sources.options import Files
from lossmith.sources.paths import expand
from lossmith.sources.text import read_header
from lossmith.sources.workbook import find_sheet, read_sheet

_NAMES_SHOWN = 3


def read_files(
    files: Files, columns: Mapping[str, ReadAs], copies: Mapping[Path, Path] | None = None
) -> Iterator[Chunk]:
    """The batches of each file in turn, with each column of one kind throughout.

    ``copies`` says where the bytes of a pipe are, if it has been read already.
    """
    paths = expand(files.paths)
    _check_distinct(paths)
    kinds = Kinds(columns)
    sizes = [0] * len(paths) if any(map(is_pipe, paths)) else [p.stat().st_size for p in paths]
    rows, bytes_done, total = 0, 0, sum(sizes)
    waiting: list[Chunk] = []
    for path, size in zip(paths, sizes, strict=True):
        with opened((copies or {}).get(path, path), name_of(path)) as file:
            for chunk in _read_file(file, kinds, files):
                kinds.learn(chunk, from_text=not file.has_types)
                # A column with only missing values so far has no kind yet, so its batches wait.
                waiting.append(chunk)
                if kinds.settled:
                    yield from map(kinds.conform, waiting)
                    waiting.clear()
                rows += len(chunk)
                if files.progress:
                    files.progress(
                        rows, (bytes_done + file.bytes_read(size)) / total if total else None
                    )
        bytes_done += size
    yield from map(kinds.conform, waiting)
    if not rows:
        raise InputError(f"There are no rows in {described(paths)}.")


def described(paths: list[Path]) -> str:
    """The files, as a message names them."""
    return first_few([str(name_of(path)) for path in paths], _NAMES_SHOWN)


def _check_distinct(paths: list[Path]) -> None:
    seen: set[str] = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            raise InputError(f"{name_of(path)} is given twice, so its rows would count twice.")
        seen.add(real)


def _read_file(file: Opened, kinds: Kinds, files: Files) -> Iterator[Chunk]:
    match file.format:
        case "csv":
            return read_csv(Text(file, files.encoding), kinds, files)
        case "jsonl":
            return read_json(Text(file, files.encoding), kinds)
        case "xlsx":
            sheet = find_sheet(file.on_disk(), file.name, kinds.roles, files.sheet)
            return read_sheet(sheet, file.name, kinds)
        case _:
            return read_arrow(file, kinds)


def gathered(chunks: Iterable[Chunk]) -> Chunk:
    """All the rows as one chunk."""
    parts = list(chunks)
    starts, locators = [0, *accumulate(map(len, parts))], [part.locate for part in parts]

    def locate(row: int) -> str:
        at = bisect_right(starts, row) - 1
        return locators[at](row - starts[at])

    def column(name: str) -> pa.Array:
        pieces = [part.columns[name] for part in parts]
        if len({piece.type for piece in pieces}) > 1:
            kind = pa.string() if holds_text(pieces[0]) else pa.float64()
            pieces = [piece.cast(kind, safe=False) for piece in pieces]
        return pa.concat_arrays(pieces)

    return Chunk({name: column(name) for name in parts[0].columns}, locate)


class Survey:
    """The columns that files have, for a caller that then reads whichever it chooses.

    A pipe can be read only once, so `cleanup` keeps a copy of it. `known` names tell the header
    from a title.
    """

    def __init__(self, files: Files, known: Collection[str], cleanup: ExitStack) -> None:
        self.paths, self.copies = expand(files.paths), dict[Path, Path]()
        for path in filter(is_pipe, self.paths):
            with opened(path) as file:
                self.copies[path] = copy_of(file.stream, cleanup)
        self.names: list[str] = []  # in order, with "" for a column without one
        self.indexes: list[Any] = []  # those that were a frame's index
        for path in self.paths:
            with opened(self.copies.get(path, path), name_of(path)) as file:
                names, indexes = _names_in(file, known, files)
            # With every file's names, one that lacks a column is refused wherever it comes.
            seen = {"", *map(fold, self.names)} if self.names else ()
            self.names += [name for name in names if fold(name) not in seen]
            self.indexes += indexes


def _names_in(file: Opened, known: Collection[str], files: Files) -> tuple[list[str], list[Any]]:
    match file.format:
        case "csv":
            header = read_header(Text(file, files.encoding), known, files.separator)[0].header
        case "jsonl":
            return json_names(Text(file, files.encoding)), []
        case "xlsx":
            header = find_sheet(file.on_disk(), file.name, known, files.sheet).header
        case _:
            return arrow_names(file, known)
    return [name.strip() for name in header], []
