"""A file or a pipe, unpacked, and the format that its first bytes show."""

import codecs
import io
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import pyarrow as pa

from lossmith.errors import InputError
from lossmith.sources.paths import STANDARD_INPUT

Format = Literal["csv", "jsonl", "parquet", "arrow", "arrow stream", "xlsx"]

LONGEST_LINE = 1 << 26
_SAMPLE_BYTES = 1 << 20
_MARKS = {b"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32", b"\xff\xfe|\xfe\xff": "utf-16", b"": "utf-8"}

_SIGNATURES: dict[bytes, Format] = {
    b"PAR1": "parquet",
    b"ARROW1\0\0": "arrow",
    b"\xff\xff\xff\xff": "arrow stream",
    b"PK\3\4": "xlsx",
    rb'(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0\[]*\{[\s\0]*"': "jsonl",
}
_SUFFIXES: dict[str, Format] = {
    ".parquet": "parquet",
    ".json": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}


@dataclass
class Opened:
    name: Path  # for messages
    format: Format
    stream: io.BufferedReader
    raw: Any
    """The bytes as they are stored, whose position tells the progress."""
    stored: Path | None
    """Where the same bytes as the stream's are on disk, if they are."""
    cleanup: ExitStack
    share: float = 1.0
    """How much has been read, in a format that is not read from end to end."""

    @property
    def has_types(self) -> bool:
        """Whether its columns say what they hold, where the others are read from text."""
        return self.format not in ("csv", "jsonl", "xlsx")

    def bytes_read(self, size: int) -> float:
        is_text = self.format in ("csv", "jsonl") and not self.raw.closed
        return min(int(self.raw.tell()), size) if is_text else size * self.share

    def on_disk(self) -> Path:
        """A path for readers that seek, which for a pipe or a packed file is a temporary copy."""
        if self.stored is None:
            self.stored = copy_of(self.stream, self.cleanup)
        return self.stored


def name_of(path: Path) -> Path:
    return Path("standard input") if path == STANDARD_INPUT else path


def is_pipe(path: Path) -> bool:
    return path == STANDARD_INPUT or not path.is_file()


def copy_of(stream: io.BufferedReader, cleanup: ExitStack) -> Path:
    copy = Path(cleanup.enter_context(TemporaryDirectory(prefix="lossmith-")), "input")
    with copy.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return copy


@contextmanager
def opened(path: Path, name: Path | None = None) -> Iterator[Opened]:
    """Within the block, a failure to read or unpack the file is an `InputError`."""
    name = name or name_of(path)
    try:
        with ExitStack() as cleanup:
            raw = _stdin() if path == STANDARD_INPUT else cleanup.enter_context(path.open("rb"))
            # Over a buffered file, even a pipe gives a full peek.
            stream = cleanup.enter_context(io.BufferedReader(raw, _SAMPLE_BYTES))
            stored = None if is_pipe(path) else path
            suffix = name.suffix
            if stream.peek().startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd")):
                codec = "gzip" if stream.peek()[0] == 0x1F else "zstd"
                unpacked = pa.CompressedInputStream(stream, codec)
                stream, stored = io.BufferedReader(unpacked, _SAMPLE_BYTES), None
                suffix = Path(name.stem).suffix
            start = stream.peek()
            if start.startswith(b"\xd0\xcf\x11\xe0"):
                raise InputError(f"{name} is an old or a locked workbook. Save it as plain xlsx.")
            shown = (kind for mark, kind in _SIGNATURES.items() if re.match(mark, start))
            kind = next(shown, _SUFFIXES.get(suffix.lower(), "csv"))
            yield Opened(name, kind, stream, raw, stored, cleanup)
    except OSError as error:
        if error.errno is None:
            raise InputError(f"{name} is truncated or damaged: {error}.") from None
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    except UnicodeError as error:
        raise InputError(f"{name} is not in the encoding given: {error}.") from None


def _stdin() -> Any:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("'-' stands for standard input, but nothing is piped in.")
    if sys.stdin.closed:
        raise InputError("Standard input has been read already.")
    return sys.stdin.buffer


class Text:
    """A file's whole lines, as UTF-8. A byte that cannot be read matters only in a needed cell."""

    def __init__(self, file: Opened, encoding: str | None) -> None:
        sample = file.stream.peek()
        encoding = encoding or next(name for mark, name in _MARKS.items() if re.match(mark, sample))
        self.name, self.can_seek = file.name, False
        self.source: Any = file.stream
        if codecs.lookup(encoding).name == "utf-8" and sample.startswith(codecs.BOM_UTF8):
            file.stream.read(len(codecs.BOM_UTF8))
        # Arrow takes UTF-8 as it is, unless a lone carriage return ends its lines.
        if codecs.lookup(encoding).name != "utf-8" or re.search(rb"\r[^\n]", sample):
            self.source = file.cleanup.enter_context(
                io.TextIOWrapper(file.stream, encoding, "replace")
            )
        elif file.stored:
            file.raw.seek(file.stream.tell())
            self.source, self.can_seek = file.raw, True

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.read, b"")

    def read(self, size: int = 0) -> bytes:
        """So much, and the rest of the line, which must not fill the memory."""
        if size and self.can_seek:  # finding the end first spares a copy of the block
            start = self.source.tell()
            self.source.seek(start + size)
            size += len(self._line())
            self.source.seek(start)
            data = self.source.read(size)
        else:
            data = self.source.read(size) + self._line()
        lines: bytes = data.encode() if isinstance(data, str) else data
        return lines if lines.endswith(b"\n") or not lines else lines + b"\n"

    def _line(self) -> Any:
        if len(line := self.source.readline(LONGEST_LINE + 1)) > LONGEST_LINE:
            raise InputError(f"{self.name} has a line of more than {LONGEST_LINE >> 20} MB.")
        return line
