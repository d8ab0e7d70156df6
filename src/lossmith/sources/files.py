"""Several files of any format as one stream of batches."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from lossmith.errors import InputError
from lossmith.sources.arrow import read_arrow, scanned
from lossmith.sources.chunk import Chunk, Role
from lossmith.sources.delimited import read_csv
from lossmith.sources.jsonl import read_json
from lossmith.sources.kinds import Kinds
from lossmith.sources.opening import Opened, is_pipe, name_of, opened
from lossmith.sources.options import Files
from lossmith.sources.paths import expand
from lossmith.sources.text import as_utf8
from lossmith.sources.workbook import find_sheet, read_sheet

_NAMES_SHOWN = 3


def read_files(
    files: Files, columns: Mapping[str, Role], copies: Mapping[Path, Path] | None = None
) -> Iterator[Chunk]:
    """The batches of each file in turn, with each column of one kind throughout.

    ``copies`` says where the bytes of a pipe are, if it has been read already.
    """
    paths = expand(files.paths)
    _check_distinct(paths)
    kinds = Kinds(columns)
    meter = _Meter(paths, files)
    waiting: list[Chunk] = []
    for path in paths:
        with opened((copies or {}).get(path, path), name_of(path)) as file:
            for chunk in _read_file(file, kinds, files):
                kinds.learn(chunk, from_text=file.format in ("csv", "jsonl", "xlsx"))
                # A column with only missing values so far has no kind yet, so its batches wait.
                waiting.append(chunk)
                if kinds.settled:
                    yield from map(kinds.conform, waiting)
                    waiting.clear()
                meter.advance(file, len(chunk))
        meter.next_file()
    yield from map(kinds.conform, waiting)
    if not meter.rows:
        raise InputError(f"There are no rows in {described(paths)}.")


def described(paths: list[Path]) -> str:
    """The files, as a message names them."""
    names = ", ".join(str(name_of(path)) for path in paths[:_NAMES_SHOWN])
    return names + (f" and {len(paths) - _NAMES_SHOWN:,} more" if paths[_NAMES_SHOWN:] else "")


def _check_distinct(paths: list[Path]) -> None:
    seen: set[str] = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            raise InputError(f"{name_of(path)} is given twice, so its rows would count twice.")
        seen.add(real)


def _read_file(file: Opened, kinds: Kinds, files: Files) -> Iterator[Chunk]:
    match file.format:
        case "csv":
            return read_csv(file.stream, file.name, kinds, files)
        case "jsonl":
            return read_json(as_utf8(file.stream, files.encoding), file.name, kinds)
        case "xlsx":
            sheet = find_sheet(file.on_disk(), file.name, kinds.roles, files.sheet)
            return read_sheet(sheet, file.name, kinds)
        case _:
            return read_arrow(file, kinds.roles)


class _Meter:
    """Counts rows, and tells ``progress`` what share of the stored bytes they stand for."""

    def __init__(self, paths: list[Path], files: Files) -> None:
        self.report = files.progress
        self.sizes = [] if any(map(is_pipe, paths)) else [path.stat().st_size for path in paths]
        self.total = sum(self.sizes)
        self.rows = self.files_done = self.bytes_done = self.rows_before = self.file_rows = 0

    def advance(self, file: Opened, rows: int) -> None:
        self.rows += rows
        if self.report is not None:
            done = (self.bytes_done + self._bytes_of(file)) / self.total if self.total else None
            self.report(self.rows, done)

    def next_file(self) -> None:
        self.bytes_done += self.sizes[self.files_done] if self.sizes else 0
        self.files_done += 1
        self.rows_before, self.file_rows = self.rows, 0

    def _bytes_of(self, file: Opened) -> float:
        size = self.sizes[self.files_done]
        if file.format not in ("parquet", "arrow"):
            return size if file.raw.closed or file.format == "xlsx" else int(file.raw.tell())
        if not self.file_rows:
            with scanned(file) as frame:
                self.file_rows = frame.select(pl.len()).collect().item()
        return size * (self.rows - self.rows_before) / self.file_rows
