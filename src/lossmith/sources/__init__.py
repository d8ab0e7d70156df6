"""Named columns from files and data frames, a chunk at a time."""

from collections.abc import Iterator, Mapping
from typing import Any

from lossmith.sources.chunk import Chunk, ReadAs
from lossmith.sources.options import Files, as_files

__all__ = ["Chunk", "Files", "ReadAs", "read_chunks"]


def read_chunks(data: Any, columns: Mapping[str, ReadAs]) -> Iterator[Chunk]:
    """Read ``columns`` of paths, `Files`, a data frame or a mapping of arrays.

    Files come in batches of bounded size. What is already in memory comes as one chunk, uncopied.
    """
    if files := as_files(data):
        from lossmith.sources.files import read_files

        return read_files(files, columns)

    from lossmith.sources.frames import read_frame

    return read_frame(data, columns)
