"""Named columns from files and data frames, a chunk at a time."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lossmith.sources.chunk import Chunk, Role

__all__ = ["Chunk", "Role", "read_chunks"]


def read_chunks(data: Any, columns: Mapping[str, Role]) -> Iterator[Chunk]:
    """Read ``columns`` of a path, a list of paths, a data frame or a mapping of arrays.

    Files come in batches of bounded size. What is already in memory comes as one chunk, uncopied.
    """
    paths = data if isinstance(data, list | tuple) else [data]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        from lossmith.sources.files import read_files

        # Path.expanduser would raise on a name such as Excel's "~$test.csv".
        expanded = map(os.path.expanduser, paths)
        return read_files([Path(path) for path in expanded], columns)

    from lossmith.sources.frames import read_frame

    return read_frame(data, columns)
