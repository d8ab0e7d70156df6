"""JSON Lines: an object on each line. Numbers keep their digits until their column has a kind."""

import json
from collections.abc import Iterator
from contextlib import suppress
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
        cells: dict[str, list[Any]] = {name: [] for name in kinds.roles}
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
                    value = _numbers(value, name, kinds, f"line {line} of {text.name}")
                column.append(json.dumps(value) if isinstance(value, bool) else value)
        if not lines:
            return
        find_columns(cells, list(keys_seen), str(text.name))
        chunk = Chunk(cells, on_lines(lines, text.name))
        lists = {n: _lists(chunk, n) for n, column in cells.items() if list in map(type, column)}
        texts = {n: pa.array(column, pa.string()) for n, column in cells.items() if n not in lists}
        yield Chunk(kinds.parse_typed(Chunk(texts, chunk.locate)).columns | lists, chunk.locate)


def _numbers(value: Any, name: str, kinds: Kinds, where: str) -> list[float]:
    """A list such as a row's class probabilities."""
    if len(value) > 1 and kinds.roles[name] not in ("label", "feature"):
        with suppress(TypeError, ValueError):
            return list(map(float, value))
    raise InputError(
        f"Column {name!r} has a list or an object on {where}, not a number, a label or a row of "
        "numbers."
    )


def _lists(chunk: Chunk, name: str) -> pa.Array:
    for row, value in enumerate(chunk.columns[name]):
        if isinstance(value, str):
            raise InputError(f"Column {name!r} holds lists, but one value on {chunk.locate(row)}.")
    return pa.array(chunk.columns[name], pa.large_list(pa.float64()))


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
