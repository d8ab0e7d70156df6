"""JSON Lines: an object on each line. Numbers keep their digits until their column has a kind."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from lossmith.errors import InputError
from lossmith.sources.chunk import Chunk, on_lines
from lossmith.sources.kinds import Kinds
from lossmith.sources.names import find_columns, fold
from lossmith.sources.opening import Text

_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=tuple
)
_BATCH_LINES = 1 << 15


def json_names(text: Text) -> list[str]:
    """Every key that some line has."""
    return list({key: None for _, pairs in _objects(text) for key, _ in pairs})


def read_json(text: Text, kinds: Kinds) -> Iterator[Chunk]:
    """The wanted keys of each line. One that a line lacks is a missing value."""
    keys_seen: dict[str, None] = {}
    objects = _objects(text)
    while True:
        lines: list[int] = []
        cells: dict[str, list[str | None]] = {name: [] for name in kinds.roles}
        layouts: dict[tuple[str, ...], dict[str, int]] = {}
        for line, pairs in islice(objects, _BATCH_LINES):
            keys = tuple([key for key, _ in pairs])
            if keys not in layouts:
                folded = set(map(fold, keys))
                held = [name for name in cells if fold(name) in folded]
                layouts[keys] = find_columns(held, keys, f"line {line} of {text.name}")
                keys_seen |= dict.fromkeys(keys)
            positions = layouts[keys]
            lines.append(line)
            for name, column in cells.items():
                value = pairs[positions[name]][1] if name in positions else None
                if isinstance(value, list | tuple):
                    raise InputError(
                        f"Column {name!r} has a list or an object on line {line} of {text.name}, "
                        "not one number or label."
                    )
                column.append(json.dumps(value) if isinstance(value, bool) else value)
        if not lines:
            return
        find_columns(cells, list(keys_seen), str(text.name))
        columns = {name: pa.array(column, pa.string()) for name, column in cells.items()}
        yield kinds.parse_typed(Chunk(columns, on_lines(lines, text.name)))


def _objects(text: Text) -> Iterator[tuple[int, Any]]:
    for line, data in enumerate(text, 1):
        if not data.strip():
            continue
        try:
            pairs = _DECODER.decode(data.decode(errors="replace"))
        except (json.JSONDecodeError, RecursionError) as error:
            cause = getattr(error, "msg", "It is nested too deeply").removesuffix(" at")
            raise InputError(
                f"Line {line} of {text.name} is not whole JSON. {cause}. "
                "JSON Lines has one object on each line."
            ) from None
        if not isinstance(pairs, tuple):
            raise InputError(f'Line {line} of {text.name} is not an object, such as {{"y": 1}}.')
        yield line, pairs
