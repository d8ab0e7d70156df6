"""Writing the predictions of ``lossmith fit``."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from lossmith.errors import InputError

# What a spreadsheet would run. A plain number, such as the label -1, is safe.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+\-]?[0-9]+(\.[0-9]*)?$"


def check_destination(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse before the work is done. Links and other spellings of an input count as it."""
    try:
        if path.exists():
            if any(other.exists() and path.samefile(other) for other in inputs):
                raise InputError(f"{path} is an input. Write the predictions to another file.")
            if not path.is_file():
                raise InputError(f"Cannot write {path}: it is not a regular file.")
        elif not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def save(columns: list[pl.Series], path: Path) -> None:
    """Write Parquet or CSV, as the name says. The file appears whole or not at all."""
    is_parquet = path.suffix.lower() == ".parquet"
    named: dict[str, pl.Series] = {}
    for column in columns:
        name = column.name
        if not is_parquet:
            name = _inert(pl.Series([name])).item()
            column = _inert(column) if column.dtype == pl.String else column
        while name in named:
            name += "_"
        named[name] = column
    frame, real = pl.DataFrame(named), path.resolve()
    try:
        with TemporaryDirectory(dir=real.parent, prefix=".lossmith-") as folder:
            draft = Path(folder, "draft")
            if is_parquet:
                frame.write_parquet(draft)
            else:
                frame.write_csv(draft)
            if real.exists():
                draft.chmod(real.stat().st_mode)
            draft.replace(real)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def _inert(texts: pl.Series) -> pl.Series:
    is_formula = texts.str.contains(_FORMULA) & ~texts.str.contains(_NUMBER)
    return ("'" + texts).zip_with(is_formula, texts)
