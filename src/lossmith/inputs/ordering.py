"""The order in which a report lists its segments' labels."""

import math
import re
from contextlib import suppress
from typing import Any

import numpy as np

from lossmith.inputs.columns import Array, is_number
from lossmith.inputs.labels import spelt

_MANY = 256  # labels; Python is as quick with fewer
# A label between two NULs that may spell a number. The lookahead only saves time.
_NUMERAL = re.compile(
    r"\0(?=[-+\d\s.itfITF])\s*+[+-]?(?i:[\d._]++(?:e[+-]?[\d_]++)?|inf(?:inity)?|true|false)\s*+\0"
)


def reading_order(labels: list[Any]) -> Array:
    """Positions that put numbers first, by size, then anything else by its text, and None last.

    Text that spells a number stands where that number would. No two labels are equal.
    """
    if len(labels) >= _MANY:
        with suppress(TypeError):  # unless all are text
            return _of_text(labels)
        if labels.count(None) == 1:
            at = labels.index(None)
            order = reading_order(labels[:at] + labels[at + 1 :])
            return np.append(order + (order >= at), at)

    def key(place: int) -> tuple[Any, ...]:
        number = spelt(label := labels[place])
        if is_number(number) and number == number:
            return 0, number, label if isinstance(label, str) else ""
        return 1 + (label is None), str(label)

    return np.fromiter(sorted(range(len(labels)), key=key), np.intp, len(labels))


def _of_text(labels: list[str]) -> Array:
    """NumPy sorts by the first eight bytes that can differ, and Python settles what is left."""
    joined = "\0" + "\0".join(labels) + "\0"
    data = joined.encode(errors="surrogatepass") + bytes(8)
    starts = np.flatnonzero(np.frombuffer(data, np.uint8) == 0)[:-9] + 1
    order, is_settled = np.arange(len(labels)), False
    if len(starts) == len(labels):  # no label holds a NUL
        words: Array = np.ndarray(len(data) - 7, ">u8", data, strides=(1,))
        keys = words[starts].astype(np.uint64)
        while shared := (64 - int(keys.min() ^ keys.max()).bit_length()) // 8:
            starts += shared
            keys = words[starts].astype(np.uint64)
        order = keys.argsort()
        is_settled = bool(np.diff(keys[order]).all())
    if not is_settled:
        order = np.fromiter(sorted(order.tolist(), key=labels.__getitem__), np.intp, len(labels))
    if not _NUMERAL.search(joined):
        return order
    numbers = np.array([math.nan if isinstance(x, str) else x for x in map(spelt, labels)], float)
    return order[numbers[order].argsort(kind="stable")]
