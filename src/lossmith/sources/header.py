"""The names of all the columns of a file."""

import io
from collections.abc import Collection
from pathlib import Path

import polars as pl

from lossmith.errors import InputError
from lossmith.sources.text import SAMPLE_BYTES, as_utf8, read_header


def read_names(path: Path, known: Collection[str]) -> list[str]:
    """In order, with "" for a column without one. `known` names tell the header from a title."""
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise InputError(f"{path} can be read only once. Save it as a file.")
        stream: io.BufferedReader = io.BufferedReader(io.FileIO(path), SAMPLE_BYTES)
        with stream:
            if stream.peek().startswith(b"PAR1") or path.suffix.lower() == ".parquet":
                return pl.scan_parquet(path.absolute(), glob=False).collect_schema().names()
            return [name.strip() for name in read_header(as_utf8(stream), path, known)[0].header]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is truncated, damaged or not Parquet: {cause}") from None
