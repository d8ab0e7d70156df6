"""Which files to read, and what about them is not left to detection."""

import io
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from lossmith.errors import InputError

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class Files:
    """Files for ``data=``, with options. Without options, pass the paths themselves.

    Args:
        paths: A file, a folder, a glob or ``"-"`` for standard input, or a list of these.
        separator: The character between the cells of CSV.
        decimal: The decimal mark of CSV, ``"."`` or ``","``. The other then groups thousands.
        encoding: The encoding of CSV and JSON Lines, by any name that Python knows.
        sheet: The name of the sheet to read in a workbook.
        predictions: Other files, which hold the columns of ``y_pred``. Give them as `Files` if
            they need options of their own. If each model has its own, give a dict by model.
        on: The column of ids that matches each row with its prediction.
        progress: Called after each batch with the rows read so far, and with the fraction of the
            input that they are, or None for a pipe.
    """

    paths: Paths
    _: KW_ONLY
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    predictions: "Paths | Files | Mapping[str, Paths | Files] | None" = None
    on: str | None = None
    progress: Callable[[int, float | None], None] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        separator = self.separator
        if separator is not None and not (
            len(separator) == 1 and separator.isascii() and separator not in '"\r\n\0'
        ):
            raise InputError(f"The separator must be one character, as ';' is, not {separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if self.encoding is None else self.encoding)
        except LookupError:
            raise InputError(f"There is no text encoding called {self.encoding!r}.") from None
        if (self.predictions is None) != (self.on is None):
            raise InputError(
                "To join two files, give both predictions= and on= with the id column."
            )


def as_files(data: Any) -> Files | None:
    """What ``data=`` names, if that is files."""
    paths = data if isinstance(data, list | tuple) else [data]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return Files(paths)
    return data if isinstance(data, Files) else None
