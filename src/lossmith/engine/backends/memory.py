"""Read and write vectors in arrays of any real dtype and stride."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lossmith.engine.backends.ir import Value

# NumPy has no bfloat16. View the bits as this, and they cannot be taken for whole numbers.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])

ROW_STEPS, COLUMN_STEPS = (1, 2), (1,)  # strides, in items, that get code of their own
_CACHE_LINE, _READ_AHEAD = 64, 4096  # bytes


class Layout(NamedTuple):
    """What a kernel is compiled for. A step of 0 stands for all the other strides."""

    dtype: np.dtype[Any]
    row_step: int
    column_step: int

    @classmethod
    def of(cls, array: np.ndarray[Any, Any]) -> Layout:
        size, (down, along, *_) = array.itemsize, (*array.strides, 0)
        return cls(
            array.dtype,
            next((step for step in ROW_STEPS if down == step * size), 0),
            next((step for step in COLUMN_STEPS if along == step * size), 0),
        )


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    """Ours, or the one that JAX's arrays have."""
    return dtype.kind == "V" and (dtype == BFLOAT16 or dtype.name == "bfloat16")


def widened(x: Any) -> Any:
    """An array of `BFLOAT16` as float32, for NumPy to compute with. Any other stays as it is."""
    if not (isinstance(x, np.ndarray) and x.dtype.kind == "V" and x.dtype == BFLOAT16):
        return x
    return (x.view(np.uint16).astype(np.uint32) << 16).view(np.float32)


def is_readable(dtype: np.dtype[Any]) -> bool:
    return is_bfloat16(dtype) or (dtype.kind in "biuf" and dtype.itemsize <= 8)


def is_writable(dtype: np.dtype[Any]) -> bool:
    return is_readable(dtype) and dtype.kind not in "iu" and dtype.isnative


def aligned(
    make: Callable[..., Any], shape: tuple[int, ...], dtype: np.dtype[Any]
) -> np.ndarray[Any, Any]:
    """A new array. A vector that straddles two cache lines takes twice as long to store."""
    memory = make(math.prod(shape) * dtype.itemsize + _CACHE_LINE, np.uint8)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(memory)) % _CACHE_LINE
    return np.ndarray(shape, dtype, memory, start)


@dataclass(frozen=True)
class View:
    """An array in the code that is being written. Strides are in bytes."""

    layout: Layout
    width: int
    start: Value
    row_stride: Value
    column_stride: Value

    @property
    def element(self) -> str:
        return f"i{8 * self.layout.dtype.itemsize}"

    def moved(self, rows: Value | None = None, columns: Value | None = None) -> View:
        start = self.start + rows * self.row_stride if rows else self.start
        return replace(self, start=start + columns * self.column_stride if columns else start)

    def transposed(self) -> View:
        dtype, down, along = self.layout
        return View(Layout(dtype, along, down), 0, self.start, self.column_stride, self.row_stride)

    def item(self) -> Value:
        """The bits of the first item."""
        return self.start.load(self.element)

    def copy_row(self, source: View) -> None:
        if not self.width:
            self.start.store(source.item())
            return
        with self.start.code.loop(0, self.width) as columns:
            k = columns.index
            self.moved(columns=k).start.store(source.moved(columns=k).item())

    def read(self, shape: Value) -> Value:
        """The first rows, as a vector like `shape`."""
        lanes, size = shape.lanes, self.layout.dtype.itemsize
        if self.layout.row_step == 1:
            return self.decoded(self.start.load(self.element, shape), shape.element)
        parts = []
        for first in range(0, shape.size, lanes):
            if self.layout.row_step == 2:  # the two loads overlap, so as to end at the last item
                low, high = (
                    (self.start + at * size).load(self.element, shape.registers()[0])
                    for at in (2 * first, 2 * first + lanes - 1)
                )
                parts += low.shuffled(
                    [k + (k >= lanes) for k in range(0, 2 * lanes, 2)], high
                ).parts
            else:
                places = [self.start + self.row_stride * (first + k) for k in range(lanes)]
                parts += Value.of([place.load(self.element) for place in places], lanes).parts
        return self.decoded(shape.with_parts(parts, self.element), shape.element)

    def write(self, x: Value) -> None:
        x, code = self._encoded(x), x.code
        if self.layout.row_step == 1:
            self.start.store(x)
        elif self.layout.row_step == 2 and code.module.has_avx512:
            mask = Value(code, "i1", x.lanes, [""]).listing([1, 0] * (x.lanes // 2))
            halves = [[k // 2 for k in range(at, at + x.lanes)] for at in (0, x.lanes)]
            for j, half in enumerate(y.shuffled(picks) for y in x.registers() for picks in halves):
                place = self.start + j * x.lanes * self.layout.dtype.itemsize
                arguments = [half.typed, place.typed, "i32 1", mask.typed]
                code.call("void", f"llvm.masked.store.{x.suffix}.p0", arguments)
        else:
            for k, item in enumerate(x.scalars()):
                (self.start + self.row_stride * k).store(item)

    def prefetch(self, rows: int, ahead: int = _READ_AHEAD) -> None:
        """Ask for memory well ahead, which the processor does not do across pages.

        An address past the end of the array is harmless.
        """
        length = rows * (self.layout.row_step or self.width) * self.layout.dtype.itemsize
        for offset in range(ahead, ahead + length, _CACHE_LINE):
            (self.start + offset).prefetch()

    def decoded(self, bits: Value, real: str) -> Value:
        dtype = self.layout.dtype
        bits = bits if dtype.isnative else bits.call("bswap")
        if dtype.kind == "b":
            return bits.differs(0).to_real(real)
        if dtype.kind in "iu":
            return bits.cast("sitofp" if dtype.kind == "i" else "uitofp", real)
        if is_bfloat16(dtype):
            bits = bits.cast("zext", "i32") << 16
        return bits.from_bits().to_real(real)

    def _encoded(self, x: Value) -> Value:
        dtype = self.layout.dtype
        if dtype.kind == "b":
            return x.to_mask().cast("zext", "i8")
        x = x.to_real("double" if dtype.itemsize == 8 else "float")
        if is_bfloat16(dtype):  # to the nearest, and ties to even
            bits = x.bits()
            rounded = (bits + ((bits >> 16) & 1) + 0x7FFF) >> 16
            return x.equals(x).select(rounded, 0x7FC0).cast("trunc", "i16")
        if dtype.itemsize == 2:  # the fence keeps two quick steps from becoming a library call
            x = x.call("arithmetic.fence").to_real("half")
        return x.bits()


class Scratch:
    """Working memory. Each thread has its own, of the `size` that is reached in the end."""

    def __init__(self, start: Value) -> None:
        self.start = start + ((start.like(0, "i64") - start.cast("ptrtoint", "i64")) & 63)
        self.size = _CACHE_LINE

    def take(self, size: int) -> Value:
        place = self.start + (self.size - _CACHE_LINE)
        self.size += size + -size % _CACHE_LINE
        return place
