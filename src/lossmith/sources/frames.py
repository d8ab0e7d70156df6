"""Data frames and mappings of arrays."""

from collections.abc import Iterator, Mapping
from typing import Any

from lossmith.errors import InputError
from lossmith.sources.chunk import Chunk, Role, rows_from
from lossmith.sources.names import find_columns


def read_frame(data: Any, columns: Mapping[str, Role]) -> Iterator[Chunk]:
    """The frame's own series, as they are: their types already say what they hold."""
    if isinstance(data, Mapping):
        yield _pick(data, list(data), columns)
        return

    import narwhals as nw

    if nw.dependencies.is_polars_lazyframe(data):
        from lossmith.sources.lazy import read_lazy

        yield from read_lazy(data, columns)
        return
    try:
        frame = nw.from_native(data, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"The data has a repeated column name. {error}") from None
    except TypeError:
        raise InputError(
            "data= takes a path, a list of paths, a pandas, Polars or Arrow frame, or a mapping "
            f"of names to arrays, not {type(data).__name__}."
        ) from None
    yield _pick(frame.to_native(), frame.columns, columns)


def _pick(table: Any, keys: list[Any], columns: Mapping[str, Role]) -> Chunk:
    positions = find_columns(columns, [str(key) for key in keys], "the data")
    return Chunk({name: table[keys[at]] for name, at in positions.items()}, rows_from(0))
