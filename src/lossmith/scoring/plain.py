"""Arrays and labels as JSON's types, which any later release and any safe loader can read."""

import base64
import io
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from importlib import import_module
from typing import Any

import numpy as np

from lossmith.errors import InputError
from lossmith.inputs.decisions import Rest

_MICROSECOND = timedelta(microseconds=1)


def _npy(array: Any) -> list[str]:
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return [base64.b64encode(file.getvalue()).decode()]


def _array(text: str) -> Any:
    return np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)[()]


def _pandas(kind: str) -> Callable[..., Any]:
    return lambda *parts: getattr(import_module("pandas"), kind)(*parts)


# By the name of a type: what a value is taken apart into, and how it is made from those parts.
_KINDS: dict[str, tuple[Callable[[Any], Any], Callable[..., Any]]] = {
    "ndarray": (_npy, _array),
    "tuple": (list, lambda *parts: parts),
    "frozenset": (lambda x: sorted(x, key=repr), lambda *parts: frozenset(parts)),
    "bytes": (lambda x: [x.hex()], bytes.fromhex),
    "Decimal": (lambda x: [str(x)], Decimal),
    "date": (lambda x: [x.isoformat()], date.fromisoformat),
    "datetime": (lambda x: [x.isoformat()], datetime.fromisoformat),
    "time": (lambda x: [x.isoformat()], time.fromisoformat),
    "timedelta": (lambda x: [x // _MICROSECOND], _MICROSECOND.__mul__),
    "Timestamp": (lambda x: [x.isoformat()], _pandas("Timestamp")),
    "Timedelta": (lambda x: [x.value], _pandas("Timedelta")),
    "Period": (lambda x: [str(x), x.freqstr], _pandas("Period")),
    "Interval": (lambda x: [x.left, x.right, x.closed], _pandas("Interval")),
    "Rest": (lambda _: [], lambda: Rest.NEGATIVE),
}


def to_plain(x: Any) -> Any:
    """A value of any other type becomes ``{"type": its name, "parts": [...]}``."""
    x = x.item() if isinstance(x, np.generic) else x
    if x is None or type(x) in (str, int, float, bool):
        return x
    if type(x) is list:
        return list(map(to_plain, x))
    if type(x) is dict:
        return {key: to_plain(value) for key, value in x.items()}
    kind = type(x).__name__
    if kind not in _KINDS:
        raise InputError(f"A label of type {kind} cannot be stored: {x!r}. Give it as text.")
    return {"type": kind, "parts": to_plain(_KINDS[kind][0](x))}


def from_plain(x: Any) -> Any:
    if isinstance(x, list):
        return list(map(from_plain, x))
    if not isinstance(x, dict):
        return x
    if x.keys() == {"type", "parts"}:
        return _KINDS[x["type"]][1](*from_plain(x["parts"]))
    return {key: from_plain(value) for key, value in x.items()}
