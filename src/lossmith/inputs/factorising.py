"""Number the distinct values of an array: by their range, by hashing or, if few, by sorting."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lossmith.engine.backends.hashing import Items, numbered
from lossmith.engine.backends.lookups import mapped
from lossmith.engine.graph import source
from lossmith.engine.program import Program
from lossmith.errors import InputError

Array = NDArray[Any]

ROWS_WORTH_HASHING = 1 << 14
_FEW_ROWS = 512
_EXTREMES = Program(maxima=[source("x"), -source("x")])


def factorise(values: Array) -> tuple[Array, Array]:
    """Each value's position among the distinct ones, and those in order, with any NaN last.

    The positions may be the very array that was given.
    """
    flat = values.reshape(-1)
    span = range_of(flat)
    if span and len(span) <= max(2 * len(flat), _FEW_ROWS):
        codes, labels = _by_range(flat, span)
    elif flat.dtype.kind in "iu" and _is_rising(flat):
        codes, labels = np.arange(len(flat)), flat.copy()
    elif len(flat) >= ROWS_WORTH_HASHING and (found := numbered(Items.of(flat), len(flat))):
        labels, ranks = np.unique(flat[found[1]], return_inverse=True)
        codes = renumbered(found[0], ranks, len(labels))
    else:
        labels, codes = np.unique(flat, return_inverse=True)
    return codes.reshape(values.shape), labels


def factorise_objects(values: Array) -> tuple[Array, Array]:
    """The same for Python objects, which stay in the order in which they first come."""
    flat, found = values.reshape(-1), None
    if len(flat) >= ROWS_WORTH_HASHING and flat.dtype == object:
        sample = _drawn(flat)
        if len(set(map(id, sample))) < len(sample):  # objects recur, so number their addresses
            found = numbered(Items.of(flat), len(flat))
    items = (flat[found[1]] if found else flat).tolist()
    try:
        distinct = dict.fromkeys(items)
    except TypeError:
        raise InputError("An array holds lists or arrays. Pass them as one 2-D array.") from None
    if len(distinct) == len(items):
        codes = found[0] if found else np.arange(len(items))
    else:
        places = dict(zip(distinct, range(len(distinct)), strict=True))
        codes = np.fromiter(map(places.__getitem__, items), np.int32, len(items))
        codes = renumbered(found[0], codes, len(places)) if found else codes
    return codes.reshape(values.shape), np.fromiter(distinct, object, len(distinct))


def paired(first: Array, second: Array, size: int) -> tuple[Array, Array, Array]:
    """Codes for pairs of codes, the second being below `size`, and the two sides of each pair."""
    both = np.multiply(first, size, dtype=np.int64)
    both += second
    codes, pairs = factorise(both)
    return codes, *np.divmod(pairs, size)


def renumbered(codes: Array, numbers: Array, size: int) -> Array:
    """``numbers[codes]``, in a type that just holds -1 to `size`. The codes if none changes."""
    if (numbers == np.arange(len(numbers))).all():
        return codes
    table = numbers.astype(np.int8 if size < 128 else np.int32 if size < 2**31 else np.int64)
    return mapped(table, codes)


def range_of(values: Array) -> range | None:
    """From the least to the greatest of some integers, unless they are huge."""
    if values.dtype.kind not in "iub" or not len(values):
        return None
    if len(values) < ROWS_WORTH_HASHING:
        high, minus_low = int(values.max()), -int(values.min())
    else:
        high, minus_low = map(int, _EXTREMES({"x": values}, len(values)))
    return range(-minus_low, high + 1) if max(high, minus_low) < 1 << 53 else None


def offsets_in(span: range, values: Array) -> Array:
    """Each value's position in a range, as a signed integer."""
    if not span.start and values.dtype.isnative:
        if values.dtype.kind == "i":
            return values
        if span.stop <= 1 << 8 * values.itemsize - 1 and values.dtype.kind == "u":
            return values.view(f"i{values.itemsize}")
    kind = np.int8 if len(span) < 128 else np.int32 if len(span) < 2**31 else np.int64
    out = np.empty(len(values), kind)
    np.subtract(values, span.start, out=out, dtype=np.int64, casting="unsafe")
    return out


def fills_much_of(span: range, values: Array) -> bool:
    """Whether a draw of the values is about as varied as one from a quarter of the range."""
    sample = _drawn(values, math.isqrt(32 * len(span)))
    return len(sample) - len(np.unique(sample)) < 64


def digests(texts: Sequence[str]) -> Array:
    """64 bits for each text, the same in any process. Any two of 100 million collide at 0.03%."""
    found, step = [np.zeros(0, np.uint64)], ROWS_WORTH_HASHING
    for some in (texts[k : k + step] for k in range(0, len(texts), step)):
        lengths = np.fromiter(map(len, some), np.intp, len(some)) + 1
        starts = lengths.cumsum() - lengths
        points = np.frombuffer("\n".join([*some, ""]).encode("utf-32-le", "surrogatepass"), "<u4")
        # The sum of a random number for each pair of a place and a character, by SplitMix64.
        x = ((np.arange(1, len(points) + 1) - starts.repeat(lengths)) << 21 | points).view("u8")
        x *= 0x9E3779B97F4A7C15
        found.append(np.add.reduceat(mixed(x), starts))
    return np.concatenate(found).view(np.int64)


def mixed(bits: Array) -> Array:
    """The last step of SplitMix64, in place."""
    for shift, odd in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> shift
        bits *= odd
    bits ^= bits >> 31
    return bits


def _by_range(values: Array, span: range) -> tuple[Array, Array]:
    codes, is_seen = offsets_in(span, values), np.zeros(len(span), bool)
    step = max(ROWS_WORTH_HASHING, len(span))
    is_seen[codes[:: len(codes) // step + 1]] = True
    for start in range(0, len(codes), 4 * step):
        if is_seen.all():
            break
        is_seen[codes[start : start + 4 * step]] = True
    used = np.flatnonzero(is_seen)
    if len(used) < len(span):
        codes = renumbered(codes, is_seen.cumsum() - 1, len(used))
    return codes, (used + span.start).astype(values.dtype, copy=False)


def _is_rising(values: Array) -> bool:
    return all((x[1:] > x[:-1]).all() for x in (values[:_FEW_ROWS], values))


def _drawn(values: Array, count: int = 1024) -> Array:
    """Rows that follow no period, none of them twice."""
    return values[np.unique(np.random.default_rng(0).integers(len(values), size=count))]
