"""Writing a file so that it appears whole or not at all, and never over an input."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from lossmith.errors import InputError


def destination(path: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> Path:
    """The real place of a file to write. Links and other spellings of an input count as it."""
    real = Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111
    with _writing(path):
        if real.exists():
            if any(other.exists() and other.samefile(real) for other in inputs):
                raise InputError(f"{path} is an input. Write to another file.")
            if not real.is_file():
                raise InputError(f"Cannot write {path}: it is not a regular file.")
        elif not real.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {real.parent}.")
    return real


@contextmanager
def draft_of(path: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """A file to write, which takes the place of `path` if the block ends without an error."""
    real = destination(path, inputs)
    with _writing(path), TemporaryDirectory(dir=real.parent, prefix=".lossmith-") as folder:
        draft = Path(folder, "draft")
        yield draft
        if real.exists():
            draft.chmod(real.stat().st_mode)
        draft.replace(real)


@contextmanager
def _writing(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
