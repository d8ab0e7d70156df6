"""Writing a file so that it appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from lossmith.errors import InputError


@contextmanager
def draft_of(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A file to write, which takes the place of `path` if the block ends without an error."""
    real = Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111
    try:
        if real.exists() and not real.is_file():
            raise InputError(f"Cannot write {path}: it is not a regular file.")
        with TemporaryDirectory(dir=real.parent, prefix=".lossmith-") as folder:
            draft = Path(folder, "draft")
            yield draft
            if real.exists():
                draft.chmod(real.stat().st_mode)
            draft.replace(real)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def write_atomically(path: str | os.PathLike[str], text: str) -> None:
    with draft_of(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
