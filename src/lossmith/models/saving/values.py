"""Labels, settings and parameters as strict JSON. What it lacks is an object of one key."""

import math
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import numpy as np

from lossmith.frameworks import require
from lossmith.inputs.columns import Array
from lossmith.models.saving.archive import expect


class Unstorable(TypeError):
    """A value that is not plain data."""


def _refuse(value: Any) -> Any:
    raise Unstorable(f"a value of type {type(value).__name__}")


def to_json(value: Any, other: Callable[[Any], Any] = _refuse) -> Any:
    """`other` stores what is not plain data."""
    match value:
        case np.generic() | np.ndarray():
            return to_json(value.tolist(), other)
        case None | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else {"float": str(value)}
        case list() | range():
            return [to_json(item, other) for item in value]
        case tuple():
            return {"tuple": to_json(list(value), other)}
        case Mapping():
            return {"pairs": to_json(list(map(list, value.items())), other)}
        case bytes():
            return {"bytes": value.hex()}
        case Decimal():
            return {"decimal": str(value)}
        case datetime():
            return {"datetime": value.isoformat()}
        case date() | time():
            return {"date" if isinstance(value, date) else "time": value.isoformat()}
    if hasattr(value, "closed_left"):  # a bin of pandas.cut
        return {"interval": to_json([value.left, value.right, value.closed])}
    return other(value)


_READERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "tuple": tuple,
    "pairs": dict,
    "bytes": bytes.fromhex,
    "decimal": Decimal,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "interval": lambda ends: require("pandas").Interval(*ends),
}


def from_json(stored: Any, **others: Callable[[Any], Any]) -> Any:
    if isinstance(stored, list):
        return [from_json(item, **others) for item in stored]
    if not isinstance(stored, dict):
        return stored
    ((kind, content),) = stored.items()
    return others[kind](content) if kind in others else _READERS[kind](from_json(content, **others))


def labels_to_json(labels: Array) -> dict[str, Any]:
    kind = labels.dtype.kind
    name = {"O": "object", "T": "object", "U": "str", "S": "bytes"}.get(kind, labels.dtype.name)
    return {"type": name, "values": to_json(labels)}


def labels_from_json(record: dict[str, Any]) -> Array:
    known = r"object|str|bytes|bool|(u?int|float)\d+"
    expect(re.fullmatch(known, record["type"]), "the type of its labels is unknown")
    values = from_json(record["values"])
    expect(len(set(values)) == len(values) > 1, "its classes are not distinct")
    return np.array(values, record["type"])
