"""SIMD vectors for Numba: the types and the memory operations that kernels are written in.

A kernel handles `LANES` rows at a time, explicitly. Left to the compiler's vectoriser, it could not
branch on "any row here is unusual", and every row would pay for the unusual ones.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, TypeVar

import llvmlite.binding
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

F = TypeVar("F", bound=Callable[..., Any])

_HAS_AVX512 = config.CPU_NAME is None and llvmlite.binding.get_host_cpu_features().get("avx512f")
REGISTER = 8 if _HAS_AVX512 else 4  # floats
# A polynomial in one register leaves the processor waiting, so a vector has two. They are kept
# apart, since LLVM packs the masks of a double-width vector, and unpacks them, at every use.
PARTS = 2
LANES = PARTS * REGISTER

FLOATS, INTEGERS = (ir.VectorType(x, REGISTER) for x in (ir.DoubleType(), ir.IntType(64)))
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_CACHE_LINE, _READ_AHEAD = 64, 4096  # bytes


class LaneType(types.Type):  # type: ignore[misc]
    def __init__(self, element: str, parts: int) -> None:
        self.element, self.parts = element, parts
        super().__init__(f"{element}x{parts}x{REGISTER}")


@register_model(LaneType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: LaneType) -> None:
        part = ir.VectorType(ir.IntType(1), REGISTER) if kind.element == "mask" else FLOATS
        super().__init__(manager, kind, ir.ArrayType(part, kind.parts))


NUMBERS, MASK = LaneType("float", PARTS), LaneType("mask", PARTS)
TOTAL = LaneType("float", 1)  # one register, so that many totals fit

INTRINSICS: dict[str, Any] = {}  # all that kernel source may call


class Vector:
    """Registers of floats, integers or truth values in the code that is being emitted."""

    def __init__(self, builder: Any, parts: Iterable[Any]) -> None:
        self.builder, self.parts = builder, list(parts)
        self.type = self.parts[0].type

    @classmethod
    def of(cls, builder: Any, value: Any) -> Vector:
        """A kernel's variable. A plain number becomes the only part."""
        is_vector = isinstance(value.type, ir.ArrayType)
        return cls(builder, cgutils.unpack_tuple(builder, value) if is_vector else [value])

    def as_variable(self) -> Any:
        return cgutils.pack_array(self.builder, self.parts)

    def registers(self) -> list[Vector]:
        return [Vector(self.builder, [part]) for part in self.parts]

    def like(self, other: Vector | float, kind: Any = None) -> Vector:
        if isinstance(other, Vector):
            return other
        kind = kind or self.type
        return Vector(self.builder, [kind([other] * kind.count)] * len(self.parts))

    def emit(self, instruction: str, *args: Any) -> Vector:
        """One instruction for each register."""
        each = [x.parts if isinstance(x, Vector) else [x] * len(self.parts) for x in args]
        return Vector(self.builder, map(getattr(self.builder, instruction), *each))

    def call(self, name: str, *others: Vector | float) -> Vector:
        """An LLVM intrinsic whose arguments and result all have this vector's type."""
        args = [self, *map(self.like, others)]
        function = cgutils.get_or_insert_function(
            self.builder.module,
            ir.FunctionType(self.type, [self.type] * len(args)),
            f"llvm.{name}.v{self.type.count}f64",
        )
        each = zip(*(x.parts for x in args), strict=True)
        return Vector(self.builder, (self.builder.call(function, list(x)) for x in each))

    def _arithmetic(self, name: str, other: Vector | float) -> Vector:
        return self.emit(name if self.type == INTEGERS else "f" + name, self, self.like(other))

    def compare(self, operator: str, other: Vector | float) -> Vector:
        kind = "fcmp_unordered" if operator == "!=" else "fcmp_ordered"
        kind = "icmp_unsigned" if self.type == INTEGERS else kind
        return self.emit(kind, operator, self, self.like(other))

    def __add__(self, other: Vector | float) -> Vector:
        return self._arithmetic("add", other)

    def __sub__(self, other: Vector | float) -> Vector:
        return self._arithmetic("sub", other)

    def __mul__(self, other: Vector | float) -> Vector:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Vector | float) -> Vector:
        return self._arithmetic("div", other)

    def __lt__(self, other: Vector | float) -> Vector:
        return self.compare("<", other)

    def __gt__(self, other: Vector | float) -> Vector:
        return self.compare(">", other)

    def __and__(self, other: Vector | int) -> Vector:
        return self.emit("and_", self, self.like(other))

    def __or__(self, other: Vector) -> Vector:
        return self.emit("or_", self, other)

    def __lshift__(self, count: int) -> Vector:
        return self.emit("shl", self, self.like(count))

    def __rshift__(self, count: int) -> Vector:
        return self.emit("ashr", self, self.like(count))

    def __neg__(self) -> Vector:
        return self.emit("fneg", self)

    def __abs__(self) -> Vector:
        return self.call("fabs")

    def fma(self, factor: Vector | float, addend: Vector | float) -> Vector:
        return self.call("fmuladd", factor, addend)

    def bits(self) -> Vector:
        return self.emit("bitcast", self, INTEGERS)

    def from_bits(self) -> Vector:
        return self.emit("bitcast", self, FLOATS)

    def select(self, then: Vector | float, otherwise: Vector | float) -> Vector:
        return self.emit("select", self, self.like(then, FLOATS), self.like(otherwise, FLOATS))

    def all(self) -> Any:
        """Whether a mask holds in every lane."""
        both, bits = reduce(self.builder.and_, self.parts), ir.IntType(REGISTER)
        return self.builder.icmp_unsigned("==", self.builder.bitcast(both, bits), bits(-1))

    def shuffled(self, picks: Iterable[int], other: Vector | None = None) -> Vector:
        """Lanes of this register, or counting on, of the other."""
        order = list(picks)
        mask = ir.VectorType(_I32, len(order))(order)
        return self.emit("shuffle_vector", self, other or self, mask)


def operation(result: Any, name: str = "") -> Callable[[F], F]:
    """Let kernels call a function of vectors. It runs at compile time, and emits their code."""

    def register(function: F) -> F:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = function(*(Vector.of(builder, arg) for arg in args))
            return value.as_variable() if isinstance(value, Vector) else value

        _register(name or function.__name__, result, emit, function.__code__.co_argcount)
        return function

    return register


def _memory_operation(result: Any) -> Callable[[Callable[..., Any]], None]:
    """The same for a function of an array and more."""

    def register(function: Callable[..., Any]) -> None:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = function(_Array(context, builder, signature.args[0], args[0]), *args[1:])
            return context.get_dummy_value() if result is types.none else value

        _register(function.__name__, result, emit, function.__code__.co_argcount)

    return register


def _register(name: str, result: Any, emit: Callable[..., Any], arity: int) -> None:
    typers = (  # Numba reads the number of arguments off the function
        lambda _, a: (result(a), emit),
        lambda _, a, b: (result(a, b), emit),
        lambda _, a, b, c: (result(a, b, c), emit),
        lambda _, a, b, c, d: (result(a, b, c, d), emit),
        lambda _, a, b, c, d, e: (result(a, b, c, d, e), emit),
        lambda _, a, b, c, d, e, f: (result(a, b, c, d, e, f), emit),
    )
    INTRINSICS[name] = intrinsic(typers[arity - 1])


class _Array:
    """An array of any real dtype, whose rows are the lanes."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self.builder, self.dtype, self.is_packed = builder, kind.dtype, kind.layout == "C"
        fields = context.make_array(kind)(context, builder, value)
        self.data, self.strides = fields.data, cgutils.unpack_tuple(builder, fields.strides)
        self.register = ir.VectorType(context.get_data_type(kind.dtype), REGISTER)

    def at(self, *indices: Any) -> Any:
        pointer = self.data
        for index, stride in zip(indices, self.strides, strict=False):
            pointer = cgutils.pointer_add(self.builder, pointer, self.builder.mul(index, stride))
        return pointer

    def starts(self, row: Any) -> list[Any]:
        """The first row of each register."""
        return [self.builder.add(row, _I64(start)) for start in range(0, LANES, REGISTER)]

    def run(self, row: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(self.data, [row]), self.register.as_pointer())

    def _cells(self, row: Any, column: Any) -> list[Any]:
        return [self.at(self.builder.add(row, _I64(lane)), column) for lane in range(REGISTER)]

    def read(self, row: Any, column: Any) -> Any:
        builder = self.builder
        if self.is_packed:
            return builder.load(self.run(row), align=1)
        held = self.register(None)
        for lane, cell in enumerate(self._cells(row, column)):
            held = builder.insert_element(held, builder.load(cell, align=1), _I32(lane))
        return held

    def write(self, row: Any, column: Any, held: Any) -> None:
        builder = self.builder
        if self.is_packed:
            builder.store(held, self.run(row), align=1)
        else:
            for lane, cell in enumerate(self._cells(row, column)):
                builder.store(builder.extract_element(held, _I32(lane)), cell, align=1)


@_memory_operation(types.none)
def prefetch(array: _Array, row: Any) -> None:
    """Ask early for later rows, which a long loop body hides from the processor.

    An address past the end of the array is harmless.
    """
    if not array.is_packed:
        return
    builder, bytes_ = array.builder, cgutils.voidptr_t
    kind = ir.FunctionType(ir.VoidType(), [bytes_, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for offset in range(0, LANES * getattr(array.dtype, "bitwidth", 8) // 8, _CACHE_LINE):
        address = cgutils.pointer_add(builder, array.run(row), _READ_AHEAD + offset, bytes_)
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])  # read, all caches, data


@_memory_operation(NUMBERS)
def load(array: _Array, row: Any, column: Any) -> Any:
    x = Vector(array.builder, (array.read(start, column) for start in array.starts(row)))
    if array.dtype == types.boolean:
        x = x.emit("icmp_unsigned", "!=", x, x.like(0)).select(1.0, 0.0)
    elif isinstance(array.dtype, types.Integer):
        x = x.emit("sitofp" if array.dtype.signed else "uitofp", x, FLOATS)
    elif array.dtype.bitwidth < 64:
        x = x.emit("fpext", x, FLOATS)
    return x.as_variable()


@_memory_operation(types.none)
def store(array: _Array, row: Any, column: Any, value: Any) -> None:
    x = Vector.of(array.builder, value)
    x = x.emit("fptrunc", x, array.register) if array.dtype.bitwidth < 64 else x
    for start, part in zip(array.starts(row), x.parts, strict=True):
        array.write(start, column, part)


def _transposed(registers: Sequence[Vector]) -> list[Vector]:
    """For each lane, its value in each of the registers, whose number is a power of 2."""
    count, size = len(registers), REGISTER
    for bit in (1 << n for n in range(count.bit_length() - 1)):  # swap ever larger squares
        low = [size + k - bit if k & bit else k for k in range(size)]
        high = [size + k if k & bit else k + bit for k in range(size)]
        registers = [
            registers[j & ~bit].shuffled(high if j & bit else low, registers[j | bit])
            for j in range(count)
        ]
    return [x.shuffled(range(at, at + count)) for at in range(0, size, count) for x in registers]


def _fold_into_groups(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """``fold_into_groups(table, groups, row, place, sums, maxima)``, given tuples of vectors.

    Each row's totals go side by side, into the table's row for its group, from `place` on.
    """
    table, groups = (_Array(context, builder, signature.args[j], args[j]) for j in (0, 1))
    sums, maxima = (cgutils.unpack_tuple(builder, totals) for totals in args[4:])
    size = len(sums) + len(maxima)
    picks = [*range(len(sums)), *range(size + len(sums), 2 * size)]
    parts = zip(*(Vector.of(builder, total).registers() for total in [*sums, *maxima]), strict=True)
    for lane, own in enumerate(own for part in parts for own in _transposed(part)):
        group = builder.load(groups.at(builder.add(args[2], _I64(lane))), align=1)
        widen = builder.sext if groups.dtype.signed else builder.zext
        start = builder.gep(table.at(widen(group, _I64)), [args[3]])
        pointer = builder.bitcast(start, own.type.as_pointer())
        held = Vector(builder, [builder.load(pointer, align=8)])
        builder.store((held + own).shuffled(picks, _larger(held, own)).parts[0], pointer, align=8)
    return context.get_dummy_value()


@_memory_operation(types.intp)
def claim(counter: _Array) -> Any:
    """The next number that no other thread has had."""
    return counter.builder.atomic_rmw("add", counter.data, _I64(1), "monotonic")


def _splat(x: Vector, parts: int) -> Vector:
    first = x.emit("insert_element", ir.VectorType(x.type, REGISTER)(None), x, _I32(0))
    return Vector(x.builder, first.shuffled([0] * REGISTER).parts * parts)


@operation(types.int64)
def count(mask: Vector) -> Any:
    bits = mask.emit("zext", mask.emit("bitcast", mask, ir.IntType(REGISTER)), _I64)
    return reduce(mask.builder.add, mask.emit("ctpop", bits).parts)


def _larger(a: Vector, b: Vector) -> Vector:
    return (b > a).select(b, a)


def _across(x: Vector, combine: Callable[[Vector, Vector], Vector]) -> Any:
    x = reduce(combine, x.registers())
    while half := x.type.count // 2:
        x = combine(x.shuffled(range(half)), x.shuffled(range(half, 2 * half)))
    return x.builder.extract_element(x.parts[0], _I32(0))


@operation(TOTAL)
def add_up(total: Vector, x: Vector) -> Vector:
    return total + reduce(Vector.__add__, x.registers())


@operation(TOTAL)
def add_up_product(total: Vector, a: Vector, b: Vector) -> Vector:
    for x, y in zip(a.registers(), b.registers(), strict=True):
        total = x.fma(y, total)
    return total


@operation(TOTAL)
def keep_largest(total: Vector, x: Vector) -> Vector:
    return _larger(total, reduce(_larger, x.registers()))


_register("fold_into_groups", types.none, _fold_into_groups, 6)
operation(NUMBERS, "splat")(lambda x: _splat(x, PARTS))
operation(MASK, "splat_mask")(lambda x: _splat(x, PARTS))
operation(TOTAL, "new_total")(lambda x: _splat(x, 1))
operation(types.float64, "sum_of")(lambda x: _across(x, Vector.__add__))
operation(types.float64, "largest_of")(lambda x: _across(x, _larger))
