"""Several files of any format as one stream of batches."""

import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from lossmith.errors import InputError
from lossmith.sources.chunk import Chunk, Role
from lossmith.sources.delimited import read_csv
from lossmith.sources.kinds import Kinds
from lossmith.sources.parquet import read_parquet
from lossmith.sources.text import SAMPLE_BYTES


def read_files(paths: Sequence[Path], columns: Mapping[str, Role]) -> Iterator[Chunk]:
    """The batches of each file in turn, with each column of one kind throughout."""
    if not paths:
        raise InputError("The list of files is empty.")
    kinds = Kinds(columns)
    waiting: list[Chunk] = []
    empty = True
    for path in paths:
        for chunk in _read_file(path, kinds):
            empty = False
            # A column with only missing values so far has no kind yet, so its batches wait.
            waiting.append(chunk)
            if kinds.settled:
                yield from map(kinds.conform, waiting)
                waiting.clear()
    yield from map(kinds.conform, waiting)
    if empty:
        raise InputError(f"There are no rows in {', '.join(map(str, paths))}.")


def _read_file(path: Path, kinds: Kinds) -> Iterator[Chunk]:
    try:
        stream: io.BufferedReader = io.BufferedReader(io.FileIO(path), SAMPLE_BYTES)
        with stream:
            parquet = stream.peek().startswith(b"PAR1") or path.suffix.lower() == ".parquet"
            chunks = read_parquet(path, kinds.roles) if parquet else read_csv(stream, path, kinds)
            for chunk in chunks:
                kinds.learn(chunk, from_text=not parquet)
                yield chunk
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
