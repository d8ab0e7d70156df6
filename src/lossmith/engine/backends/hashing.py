"""Number the distinct items of an array, be they numbers or text, with a hash table.

An item of under 16 bytes is its own key. A longer one has a digest of 120 bits for a key: the
chance that any two of a billion such items share one is below 1e-18.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lossmith.engine.backends.ir import Function, Value
from lossmith.engine.backends.lookups import mapped
from lossmith.engine.backends.routines import Routine, routine, shares
from lossmith.engine.threads import run_all

Array = NDArray[Any]

_SIGNATURE = "ppipppippii"
_ODD = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD6E8FEB86659FD93
_FIRST_ROOM, _SLOTS_AN_ITEM = 1 << 11, 4
_BLOCK = 256  # rows whose slots are fetched together
_LONGEST_INLINE = 12  # bytes, in one of Arrow's views


class Items(NamedTuple):
    """Runs of bytes. All the arrays are contiguous."""

    layout: str  # "fixed", "word", "key", "views", or the type of Arrow's offsets: "i32" or "i64"
    entries: Array  # for each item: the item itself, its view, or its offset
    buffers: Sequence[Array] = ()  # that views or offsets point into

    @classmethod
    def of(cls, values: Array) -> "Items":
        return cls("word" if values.itemsize == 8 else "fixed", np.ascontiguousarray(values))


def numbered(items: Items, rows: int) -> tuple[Array, Array] | None:
    """Each item's code, and the first row that has each code. Those rise."""
    number, again = (routine(_write, _SIGNATURE, x) for x in (items.layout, "key"))
    if not (number and again and 0 < rows < 2**30):
        return None
    codes, parts = np.empty(rows, np.int32), shares(rows)
    first, *others = run_all(
        lambda part: _Table(again).add(number, items, codes, *part), parts, len(parts)
    )
    firsts, moves = [first.firsts[: first.count].copy()], []
    for table, (start, stop) in zip(others, parts[1:], strict=True):
        known, places = first.count, np.empty(table.count, np.int32)
        first.add(again, Items("key", table.keys), places, 0, table.count)
        firsts.append(table.firsts[first.firsts[known : first.count]])
        moves.append((places, codes[start:stop]))
    for places, own in moves:
        mapped(places, own, own)
    return codes, np.concatenate(firsts)


class _Table:
    """Each slot holds a code plus 1, or 0 if it is free."""

    def __init__(self, again: Routine) -> None:
        self.again, self.count = again, 0
        self._make_room(_FIRST_ROOM)

    def _make_room(self, room: int) -> None:
        self.keys, self.firsts = np.empty((room, 2), np.uint64), np.empty(room, np.int64)
        self.slots = np.zeros(room * _SLOTS_AN_ITEM, np.int32)

    def add(self, number: Routine, items: Items, codes: Array, start: int, stop: int) -> "_Table":
        held = [*items.buffers, items.entries]
        bounds = np.array([(x.ctypes.data, x.ctypes.data + x.nbytes) for x in held], np.uint64)
        given = items.entries, bounds, items.entries.itemsize
        while start < stop:
            if self.count + _BLOCK > len(self.keys):
                self._grow()
            counts = np.array([self.count, len(self.keys) - _BLOCK, len(held) - 1])
            table = self.slots, self.keys, self.firsts, len(self.slots) - 1, counts
            start = number(*given, *table, codes, start, stop)
            self.count = int(counts[0])
        return self

    def _grow(self) -> None:
        keys, firsts, count = self.keys, self.firsts, self.count
        self._make_room(len(keys) * (8 if len(keys) < 1 << 17 else 4))
        self.count = 0
        self.add(self.again, Items("key", keys), np.empty(count, np.int32), 0, count)
        self.firsts[:count] = firsts[:count]


def _write(code: Function, index: Value, bounds: Value, width: Value, *others: Any) -> Value:
    """Number blocks of rows until the table is nearly full, and give the row that was reached."""
    slots, keys, firsts, mask, counts, codes, start, stop, layout = others
    waiting = code.scalar("ptr", code.let(f"alloca [{_BLOCK * 3} x i64], align 64"))
    reached = code.scalar("ptr", code.let("alloca i64"))
    most, own = (counts + 8).load("i64"), bounds + (counts + 16).load("i64") * 16
    with code.loop(start, stop, _BLOCK, [counts.load("i64")]) as block:
        end = (block.index + _BLOCK).at_most(stop)
        with code.loop(block.index, end) as row:
            a, b = _key_of(code, layout, index, bounds, own, width, row.index)
            slot = _mixed(_mixed(a, _ODD[0]).binary("xor", b), _ODD[1]) & mask
            (slots + slot * 4).prefetch()
            for j, x in enumerate((a, b, slot)):
                (waiting + ((row.index - block.index) * 24 + 8 * j)).store(x)
        with code.loop(block.index, end, 1, block.carried) as row:
            entry = waiting + (row.index - block.index) * 24
            a, b, slot = ((entry + 8 * j).load("i64") for j in range(3))
            slot, held = _probe(code, slots, keys, mask, a, b, slot)
            (count,) = row.carried
            with code.when(held.equals(0), held, count, rarely=True) as found:
                found[:] = (count + 1).cast("trunc", "i32"), count + 1
                (slots + slot * 4).store(found[0])
                (keys + count * 16).store(a)
                (keys + (count * 16 + 8)).store(b)
                (firsts + count * 8).store(row.index)
            (codes + row.index * 4).store(found[0] - 1)
            row.carried = found[1:]
        block.carried = row.carried
        counts.store(row.carried[0])
        reached.store(end)
        block.step = (row.carried[0] > most).select(stop, _BLOCK)
    return reached.load("i64")


def _probe(
    code: Function, slots: Value, keys: Value, mask: Value, a: Value, b: Value, first: Value
) -> tuple[Value, Value]:
    """The first slot that is free or has the key, and what it holds."""
    done = code.name()
    with code.loop(first, -1) as probe:
        slot = probe.index & mask
        held = (slots + slot * 4).load("i32")
        code.require(held.differs(0), done)
        key = keys + (held - 1).cast("zext", "i64") * 16
        gap = key.load("i64").binary("xor", a) | (key + 8).load("i64").binary("xor", b)
        code.require(gap.differs(0), done)
    code.say("unreachable")
    code.begin(done)
    return slot, held


def _key_of(
    code: Function, layout: str, index: Value, bounds: Value, own: Value, width: Value, row: Value
) -> tuple[Value, Value]:
    """`bounds` has the start and end of each buffer, and `own` those of the index."""
    if layout == "word":
        return (index + row * 8).load("i64"), code.scalar("i64", 0)
    if layout == "key":
        return (index + row * 16).load("i64"), (index + (row * 16 + 8)).load("i64")
    if layout == "fixed":
        return _key(code, index + row * width, width, (own + 8).load("ptr"))
    if layout == "views":
        view = index + row * 16
        length = view.load("i32").cast("zext", "i64")
        with code.when(length > _LONGEST_INLINE, view + 4, (own + 8).load("ptr")) as span:
            buffer, offset = ((view + at).load("i32").cast("zext", "i64") for at in (8, 12))
            buffer = bounds + buffer * 16
            span[:] = buffer.load("ptr") + offset, (buffer + 8).load("ptr")
        return _key(code, span[0], length, span[1])
    start, stop = ((index + (row + k) * width).load(layout).cast("zext", "i64") for k in (0, 1))
    return _key(code, bounds.load("ptr") + start, stop - start, (bounds + 8).load("ptr"))


def _key(code: Function, start: Value, length: Value, end: Value) -> tuple[Value, Value]:
    """The bytes and then their number or, for many, their digest. None past `end` is read."""
    zero, is_short = code.scalar("i128", 0), length < 16
    has_room = start + 16 <= end
    with code.when(is_short & has_room, zero) as short:
        bits = (length * 8).cast("zext", "i128")
        short[0] = start.load("i128") & (zero.like(1).binary("shl", bits) - 1)
    with code.when(is_short & ~has_room & (length > 0), *short, rarely=True) as short:
        with code.loop(0, length, 1, [zero]) as byte:
            last = (start + (length - byte.index - 1)).load("i8").cast("zext", "i128")
            byte.carried = [byte.carried[0] << 8 | last]
        short[:] = byte.carried
    a, b = (x.cast("trunc", "i64") for x in (short[0], short[0] >> 64))
    with code.when(~is_short, a, b | length << 56) as key:
        with code.loop(0, length, 16, [length * _ODD[0], length * _ODD[1]]) as piece:
            at = start + piece.index.at_most(length - 16)
            a, b = (x.binary("xor", (at + 8 * j).load("i64")) for j, x in enumerate(piece.carried))
            for odd in _ODD:  # a Feistel network, which loses nothing
                a, b = b, a.binary("xor", _mixed(b + odd, odd))
            piece.carried = [a, b]
        key[:] = piece.carried[0], piece.carried[1] | -1 << 56
    return key[0], key[1]


def _mixed(x: Value, odd: int) -> Value:
    product = x.cast("zext", "i128") * odd
    return (product >> 64).binary("xor", product).cast("trunc", "i64")
