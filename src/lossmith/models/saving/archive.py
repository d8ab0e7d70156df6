"""The container: a zip archive of one JSON document, and the binary parts that it names."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lossmith.errors import InputError
from lossmith.inputs.columns import Array
from lossmith.report.output import draft_of

FORMAT, VERSION = "lossmith model", 1
DOCUMENT = "model.json"
MOST_BYTES = 1 << 30  # packed or not
MOST_DOCUMENT_BYTES = 1 << 26  # since JSON grows manyfold as it is parsed

_LIMITS = "a saved model can have 1 GiB, packed or not, with 64 MiB of names and settings"


class Parts:
    """Each is read once, so a small file cannot ask for one many times."""

    def __init__(self, contents: dict[str, bytes]) -> None:
        self.contents = contents

    def put(self, content: bytes) -> str:
        self.contents[name := f"parts/{len(self.contents)}"] = content
        return name

    def take(self, name: str) -> bytes:
        return self.contents.pop(name)

    def put_array(self, values: Any) -> dict[str, Any]:
        return {"part": self.put(np.asarray(values, "<f8").tobytes()), "shape": np.shape(values)}

    def take_array(self, record: dict[str, Any]) -> Array:
        flat = np.frombuffer(self.take(record["part"]), "<f8")
        return flat.reshape(record["shape"]).astype(float)


def write(path: str | os.PathLike[str], document: dict[str, Any], parts: Parts) -> None:
    """The same model gives the same bytes."""
    text = json.dumps({"format": FORMAT, "version": VERSION, **document}, allow_nan=False)
    contents = {DOCUMENT: text.encode(), **parts.contents}
    with draft_of(path) as draft:
        with zipfile.ZipFile(draft, "w") as archive:
            for name, content in contents.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)
        if _is_too_large(draft.stat().st_size, archive):
            raise InputError(f"The model is too large to save: {_LIMITS}.")


class _Refused(InputError):
    """A file that is not damaged, as far as is known."""


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[tuple[dict[str, Any], Parts]]:
    """Whatever goes wrong in the block is put down to the file, unless a library is missing."""
    try:
        file = Path(path).expanduser().open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        with file:
            contents = _unpacked(file, path)
        document = json.loads(contents.pop(DOCUMENT))
        if document.get("format") != FORMAT:
            raise _foreign(path)
        if document["version"] > VERSION:
            raise _Refused(
                f"{path} is in version {document['version']} of the format, and this lossmith "
                f"reads up to version {VERSION}. Upgrade lossmith."
            )
        yield document, Parts(contents)
    except _Refused as error:
        raise InputError(*error.args) from None
    except (ImportError, MemoryError):
        raise
    except Exception as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)
        cause = cause.partition("\n")[0][:200].rstrip(".")
        raise InputError(f"{path} is damaged or cut short: {cause}.") from error


def expect(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _unpacked(file: Any, path: object) -> dict[str, bytes]:
    size, too_large = os.fstat(file.fileno()).st_size, _Refused(f"{path} is too large: {_LIMITS}.")
    if file.read(2) != b"PK":
        raise _foreign(path)
    if size > MOST_BYTES:
        raise too_large
    with zipfile.ZipFile(file) as archive:
        if DOCUMENT not in archive.namelist():
            raise _foreign(path)
        if _is_too_large(size, archive):
            raise too_large
        contents = {}
        for member in archive.infolist():
            # Only with these, and with a size to read, does zipfile stop where the member says.
            expect(
                member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED),
                "it is oddly packed",
            )
            with archive.open(member) as part:
                contents[member.filename] = part.read(member.file_size + 1)
        return contents


def _is_too_large(size: int, archive: zipfile.ZipFile) -> bool:
    unpacked = sum(member.file_size for member in archive.infolist())
    document = archive.getinfo(DOCUMENT).file_size
    return max(size, unpacked) > MOST_BYTES or document > MOST_DOCUMENT_BYTES


def _foreign(path: object) -> _Refused:
    return _Refused(
        f"{path} is not a model that save() or `lossmith fit --save` wrote. For a pickle that you "
        "trust, use ls.load_pickle in Python, and save its model."
    )
