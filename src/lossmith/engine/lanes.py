"""SIMD vectors for Numba: the types and the memory operations that kernels are written in.

A kernel handles `LANES` rows at a time, explicitly. Left to the compiler's vectoriser, it could not
branch on "any row here is unusual", and every row would pay for the unusual ones.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_HAS_AVX512 = config.CPU_NAME is None and llvmlite.binding.get_host_cpu_features().get("avx512f")
# Two registers' worth, since a polynomial in one alone leaves the processor waiting.
LANES = 16 if _HAS_AVX512 else 8

FLOATS, INTEGERS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(64), LANES)
_I32 = ir.IntType(32)


class LaneType(types.Type):  # type: ignore[misc]
    def __init__(self, element: str, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"{element}x{count}")


@register_model(LaneType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: LaneType) -> None:
        element = ir.IntType(1) if kind.element == "mask" else ir.DoubleType()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


NUMBERS, MASK = LaneType("float", LANES), LaneType("mask", LANES)
TOTAL = LaneType("float", LANES // 2)  # one register, so that many totals fit

INTRINSICS: dict[str, Any] = {}  # all that kernel source may call


class Vector:
    """A vector of floats, integers or truth values in the code that is being emitted."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def like(self, other: Vector | float) -> Vector:
        if isinstance(other, Vector):
            return other
        return Vector(self.builder, self.value.type([other] * self.value.type.count))

    def emit(self, instruction: str, *args: Any) -> Vector:
        values = (arg.value if isinstance(arg, Vector) else arg for arg in args)
        return Vector(self.builder, getattr(self.builder, instruction)(*values))

    def call(self, name: str, *others: Vector | float) -> Vector:
        """An LLVM intrinsic whose arguments and result all have this vector's type."""
        kind, args = self.value.type, [self.value, *(self.like(x).value for x in others)]
        return Vector(self.builder, _call(self.builder, f"{name}.v{kind.count}f64", kind, args))

    def _arithmetic(self, name: str, other: Vector | float) -> Vector:
        prefix = "f" if self.value.type.element == ir.DoubleType() else ""
        return self.emit(prefix + name, self, self.like(other))

    def compare(self, operator: str, other: Vector | float) -> Vector:
        kind = "fcmp_unordered" if operator == "!=" else "fcmp_ordered"
        kind = "icmp_unsigned" if self.value.type == INTEGERS else kind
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
        floats = Vector(self.builder, FLOATS(None))
        return self.emit("select", self, floats.like(then), floats.like(otherwise))

    def as_integer(self) -> Any:
        """A mask's lanes as the bits of one number."""
        return self.builder.bitcast(self.value, ir.IntType(LANES))

    def all(self) -> Any:
        return self.builder.icmp_unsigned("==", self.as_integer(), ir.IntType(LANES)(-1))

    def halves(self) -> tuple[Vector, Vector]:
        half = self.value.type.count // 2
        picks = (ir.VectorType(_I32, half)(list(range(at, at + half))) for at in (0, half))
        low, high = (self.emit("shuffle_vector", self, self, pick) for pick in picks)
        return low, high


def operation(result: Any, name: str = "") -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Let kernels call a function of vectors. It runs at compile time, and emits their code."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = function(*(Vector(builder, arg) for arg in args))
            return value.value if isinstance(value, Vector) else value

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
    )
    INTRINSICS[name] = intrinsic(typers[arity - 1])


def _call(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), args)


class _Array:
    """An array of any real dtype, whose rows are the lanes."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self.builder, self.dtype, self.is_packed = builder, kind.dtype, kind.layout == "C"
        fields = context.make_array(kind)(context, builder, value)
        self.data, self.strides = fields.data, cgutils.unpack_tuple(builder, fields.strides)
        self.vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)

    def at(self, *indices: Any) -> Any:
        pointer = self.data
        for index, stride in zip(indices, self.strides, strict=False):
            pointer = cgutils.pointer_add(self.builder, pointer, self.builder.mul(index, stride))
        return pointer

    def run(self, index: Any) -> Any:
        """A pointer to adjacent elements, as one vector."""
        return self.builder.bitcast(self.builder.gep(self.data, [index]), self.vector.as_pointer())

    def cells(self, row: Any, column: Any) -> list[Any]:
        return [self.at(self.builder.add(row, row.type(lane)), column) for lane in range(LANES)]


@_memory_operation(NUMBERS)
def load(array: _Array, row: Any, column: Any) -> Any:
    builder = array.builder
    if array.is_packed:
        held = builder.load(array.run(row), align=1)
    else:
        held = array.vector(None)
        for lane, cell in enumerate(array.cells(row, column)):
            held = builder.insert_element(held, builder.load(cell, align=1), _I32(lane))
    if array.dtype == types.boolean:
        held = builder.icmp_unsigned("!=", held, array.vector(None))
    if isinstance(array.dtype, types.Float):
        return builder.fpext(held, FLOATS) if array.dtype.bitwidth < 64 else held
    is_signed = getattr(array.dtype, "signed", False)
    return (builder.sitofp if is_signed else builder.uitofp)(held, FLOATS)


@_memory_operation(types.none)
def store(array: _Array, row: Any, column: Any, value: Any) -> None:
    builder = array.builder
    held = builder.fptrunc(value, array.vector) if array.dtype.bitwidth < 64 else value
    if array.is_packed:
        builder.store(held, array.run(row), align=1)
    else:
        for lane, cell in enumerate(array.cells(row, column)):
            builder.store(builder.extract_element(held, _I32(lane)), cell, align=1)


def _transposed(vectors: Sequence[Vector]) -> list[Vector]:
    """For each lane, its value in each of the vectors, whose number is a power of 2."""
    count, size = len(vectors), vectors[0].value.type.count

    def shuffled(a: Vector, b: Vector, picks: Iterable[int]) -> Vector:
        order = list(picks)
        return a.emit("shuffle_vector", a, b, ir.VectorType(_I32, len(order))(order))

    for bit in (1 << n for n in range(count.bit_length() - 1)):  # swap ever larger squares
        low = [size + k - bit if k & bit else k for k in range(size)]
        high = [size + k if k & bit else k + bit for k in range(size)]
        vectors = [
            shuffled(vectors[j & ~bit], vectors[j | bit], high if j & bit else low)
            for j in range(count)
        ]
    starts = range(0, size, count)
    return [shuffled(x, x, range(start, start + count)) for start in starts for x in vectors]


def _scatter(name: str, combine: Callable[[Vector, Vector], Vector]) -> None:
    """``name(table, groups, row, place, totals)`` folds a tuple of vectors into a table.

    Each row's totals go side by side, into the table's row for its group, from `place` on.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table, groups = (_Array(context, builder, signature.args[j], args[j]) for j in (0, 1))
        totals = [Vector(builder, total) for total in cgutils.unpack_tuple(builder, args[4])]
        halves = zip(*(total.halves() for total in totals), strict=True)
        for lane, own in enumerate(own for half in halves for own in _transposed(half)):
            group = builder.load(groups.at(builder.add(args[2], args[2].type(lane))), align=1)
            widen = builder.sext if groups.dtype.signed else builder.zext
            start = builder.gep(table.at(widen(group, args[2].type)), [args[3]])
            pointer = builder.bitcast(start, own.value.type.as_pointer())
            held = Vector(builder, builder.load(pointer, align=8))
            builder.store(combine(held, own).value, pointer, align=8)
        return context.get_dummy_value()

    _register(name, types.none, emit, 5)


@_memory_operation(types.intp)
def claim(counter: _Array) -> Any:
    """The next number that no other thread has had."""
    return counter.builder.atomic_rmw("add", counter.data, ir.IntType(64)(1), "monotonic")


def _splat(x: Vector, count: int) -> Vector:
    first = x.emit("insert_element", ir.VectorType(x.value.type, count)(None), x, _I32(0))
    return x.emit("shuffle_vector", first, first, ir.VectorType(_I32, count)(None))


@operation(types.int64)
def count(mask: Vector) -> Any:
    return mask.builder.ctpop(mask.builder.zext(mask.as_integer(), ir.IntType(64)))


def _larger(a: Vector, b: Vector) -> Vector:
    return a.emit("select", b > a, b, a)


def _across(x: Vector, combine: Callable[[Vector, Vector], Vector]) -> Vector:
    while x.value.type.count > 1:
        x = combine(*x.halves())
    return x.emit("extract_element", x, _I32(0))


@operation(TOTAL)
def add_up(total: Vector, x: Vector) -> Vector:
    return total + Vector.__add__(*x.halves())


@operation(TOTAL)
def add_up_product(total: Vector, a: Vector, b: Vector) -> Vector:
    for x, y in zip(a.halves(), b.halves(), strict=True):
        total = x.fma(y, total)
    return total


_scatter("add_to_groups", Vector.__add__)
_scatter("raise_in_groups", _larger)
operation(NUMBERS, "splat")(lambda x: _splat(x, LANES))
operation(MASK, "splat_mask")(lambda x: _splat(x, LANES))
operation(TOTAL, "new_total")(lambda x: _splat(x, LANES // 2))
operation(TOTAL, "keep_largest")(lambda total, x: _larger(total, _larger(*x.halves())))
operation(types.float64, "sum_of")(lambda x: _across(x, Vector.__add__))
operation(types.float64, "largest_of")(lambda x: _across(x, _larger))
