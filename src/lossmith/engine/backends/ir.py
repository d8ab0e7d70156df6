"""Write LLVM IR as text, with Python's operators.

Loops carry their variables in phi nodes from the start, so the text needs no optimising pass.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce

REALS = {"half": "f16", "float": "f32", "double": "f64"}  # with their names in intrinsics
BITS = {"half": 16, "float": 32, "double": 64, "i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64}


class Module:
    def __init__(self, *, has_avx512: bool) -> None:
        self.has_avx512 = has_avx512
        self.definitions: dict[str, str] = {}  # by name
        self.imports: set[str] = set()  # the C functions that it calls

    def __str__(self) -> str:
        return "\n".join([*self.definitions.values(), "!0 = !{}"])


@dataclass
class Loop:
    """Set `carried` to the values for the next turn. After the loop, it holds the last ones."""

    index: Value
    carried: list[Value]
    step: Value | int


class Function:
    """A function that is being written. Its arguments are ``%a0``, ``%a1`` and so on."""

    def __init__(self, module: Module) -> None:
        self.module, self.lines, self.block, self.names = module, ["start:"], "start", 0

    def define(
        self, heading: str, name: str, arguments: Sequence[str], *, is_hot: bool = True
    ) -> None:
        """Code that is not hot compiles four times as fast, without optimising."""
        listed = ", ".join(f"{kind} %a{j}" for j, kind in enumerate(arguments))
        body = "\n".join(self.lines)
        # Unless the stack is aligned, spilt registers straddle cache lines.
        traits = "nounwind alignstack(64)" if is_hot else "nounwind noinline optnone"
        self.module.definitions[name] = (
            f"define {heading} @{name}({listed}) {traits} {{\n{body}\n}}"
        )

    def name(self) -> str:
        self.names += 1
        return f"v{self.names}"

    def say(self, line: str) -> None:
        self.lines.append(line)

    def let(self, expression: str) -> str:
        name = f"%{self.name()}"
        self.lines.append(f"{name} = {expression}")
        return name

    def scalar(self, element: str, text: str | int) -> Value:
        return Value(self, element, 0, [str(text)])

    def call(self, result: str, name: str, arguments: Sequence[str], flags: str = "") -> str:
        """Each argument is a type and then a value."""
        if name not in self.module.definitions:
            kinds = ", ".join(x[: x.find(">") + 1] or x.split()[0] for x in arguments)
            self.module.definitions[name] = f"declare {result} @{name}({kinds})"
        text = f"call {flags} {result} @{name}({', '.join(arguments)})"
        if result == "void":
            self.say(text)
            return ""
        return self.let(text)

    def call_c(self, result: str, name: str, *arguments: Value) -> Value:
        self.module.imports.add(name)
        return self.scalar(result, self.call(result, name, [x.typed for x in arguments]))

    def begin(self, block: str) -> None:
        self.say(f"{block}:")
        self.block = block

    def require(self, holds: Value, otherwise: str) -> None:
        """Go on if the condition holds, and jump to another block if not."""
        onward = self.name()
        self.say(f"br {holds.typed}, label %{onward}, label %{otherwise}")
        self.begin(onward)

    @contextmanager
    def when(self, holds: Value, *carried: Value, rarely: bool = False) -> Iterator[list[Value]]:
        """Code that may be skipped. It can replace the values in the list that it is given."""
        before, inside, after, values = self.block, self.name(), self.name(), list(carried)
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' * rarely
        self.say(f"br {holds.typed}, label %{inside}, label %{after}{weights}")
        self.begin(inside)
        yield values
        self.say(f"br label %{after}")
        inside = self.block
        self.begin(after)
        values[:] = [
            old.each(f"phi {old.type} [{{}}, %{before}], [{{}}, %{inside}]", new)
            for old, new in zip(carried, values, strict=True)
        ]

    @contextmanager
    def loop(
        self,
        start: Value | int,
        stop: Value | int,
        step: Value | int = 1,
        carried: Sequence[Value] = (),
    ) -> Iterator[Loop]:
        """A loop over a range, which always takes its first turn."""
        before, head = self.block, self.name()
        self.say(f"br label %{head}")
        self.begin(head)
        place = len(self.lines)
        self.say("")
        first = [self.scalar("i64", 0).like(start), *carried]
        current = [x.with_parts(f"%{self.name()}" for _ in x.parts) for x in first]
        loop = Loop(current[0], current[1:], step)
        yield loop
        following = [loop.index + loop.step, *loop.carried]
        self.lines[place] = "\n".join(
            f"{name} = phi {x.type} [{old}, %{before}], [{new}, %{self.block}]"
            for x, olds, news in zip(current, first, following, strict=True)
            for name, old, new in zip(x.parts, olds.parts, news.parts, strict=True)
        )
        goes_on, after = following[0] < stop, self.name()
        self.say(f"br {goes_on.typed}, label %{head}, label %{after}")
        self.begin(after)


class Value:
    """A scalar, if `lanes` is 0, or a vector that fills one register for each of its `parts`.

    A polynomial in one register leaves the processor waiting, so vectors often have two. They are
    kept apart, since LLVM packs the masks of a double-width vector, and unpacks them, at every
    use. Integers compare as unsigned.
    """

    __slots__ = ("code", "element", "lanes", "parts", "type")

    def __init__(self, code: Function, element: str, lanes: int, parts: Iterable[str]) -> None:
        self.code, self.element, self.lanes, self.parts = code, element, lanes, list(parts)
        self.type = f"<{lanes} x {element}>" if lanes else element

    @property
    def typed(self) -> str:
        (part,) = self.parts
        return f"{self.type} {part}"

    @property
    def size(self) -> int:
        return self.lanes * len(self.parts)

    def with_parts(self, parts: Iterable[str], element: str = "") -> Value:
        return Value(self.code, element or self.element, self.lanes, parts)

    def registers(self) -> list[Value]:
        return [self.with_parts([part]) for part in self.parts]

    def like(self, other: Value | float, element: str = "") -> Value:
        """A number as a constant of this shape."""
        if isinstance(other, Value):
            return other
        element = element or self.element
        text = _literal(other, element)
        text = f"splat ({element} {text})" if self.lanes else text
        return self.with_parts([text] * len(self.parts), element)

    def listing(self, numbers: Iterable[float]) -> Value:
        """A constant of this shape, with a number for each lane."""
        items = [f"{self.element} {_literal(x, self.element)}" for x in numbers]
        starts = range(0, self.size, self.lanes)
        return self.with_parts(f"<{', '.join(items[j : j + self.lanes])}>" for j in starts)

    def each(self, template: str, *others: Value, element: str = "") -> Value:
        """One instruction for each register."""
        parts = map(template.format, self.parts, *(x.parts for x in others))
        return self.with_parts(map(self.code.let, parts), element)

    def call(self, name: str, *others: Value | float) -> Value:
        """An intrinsic whose arguments and result all have this type."""
        name = f"llvm.{name}.{self.suffix}"
        rows = zip(self.parts, *(self.like(x).parts for x in others), strict=True)
        kind, call = self.type, self.code.call
        return self.with_parts(call(kind, name, [f"{kind} {x}" for x in row]) for row in rows)

    @property
    def suffix(self) -> str:
        return f"v{self.lanes}" * bool(self.lanes) + REALS.get(self.element, self.element)

    def binary(self, name: str, other: Value | float, element: str = "") -> Value:
        return self.each(f"{name} {self.type} {{}}, {{}}", self.like(other), element=element)

    def _either(self, real: str, whole: str, other: Value | float, element: str = "") -> Value:
        return self.binary(real if self.element in REALS else whole, other, element)

    def __add__(self, other: Value | float) -> Value:
        if self.element == "ptr":  # counted in bytes
            offset = self.like(other, "i64")
            return self.each("getelementptr i8, ptr {}, i64 {}", offset) if other else self
        return self._either("fadd", "add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self._either("fsub", "sub", other)

    def __mul__(self, other: Value | float) -> Value:
        return self._either("fmul", "mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self._either("fdiv", "udiv", other)

    def __lt__(self, other: Value | float) -> Value:
        return self._either("fcmp olt", "icmp ult", other, "i1")

    def __le__(self, other: Value | float) -> Value:
        return self._either("fcmp ole", "icmp ule", other, "i1")

    def __gt__(self, other: Value | float) -> Value:
        return self._either("fcmp ogt", "icmp ugt", other, "i1")

    def equals(self, other: Value | float) -> Value:
        return self._either("fcmp oeq", "icmp eq", other, "i1")

    def differs(self, other: Value | float) -> Value:
        return self._either("fcmp une", "icmp ne", other, "i1")

    def __and__(self, other: Value | int) -> Value:
        return self.binary("and", other)

    def __or__(self, other: Value | int) -> Value:
        return self.binary("or", other)

    def __invert__(self) -> Value:
        return self.binary("xor", -1)

    def __lshift__(self, count: int) -> Value:
        return self.binary("shl", count)

    def __rshift__(self, count: int) -> Value:
        return self.binary("ashr", count)

    def __neg__(self) -> Value:
        return self.each(f"fneg {self.type} {{}}")

    def __abs__(self) -> Value:
        return self.call("fabs")

    def fma(self, factor: Value | float, addend: Value | float) -> Value:
        return self.call("fmuladd", factor, addend)

    def at_least(self, other: Value | float) -> Value:
        """The larger, in one instruction. It is `self` if either is NaN."""
        return (self < other).select(self.like(other), self)

    def at_most(self, other: Value | float) -> Value:
        return (self > other).select(self.like(other), self)

    def select(self, then: Value | float, otherwise: Value | float) -> Value:
        """At least one of the two must be a `Value`."""
        model = then if isinstance(then, Value) else otherwise
        assert isinstance(model, Value)
        template = f"select {self.type} {{}}, {model.type} {{}}, {model.type} {{}}"
        return self.each(template, model.like(then), model.like(otherwise), element=model.element)

    def cast(self, how: str, element: str) -> Value:
        if element == self.element:
            return self
        kind = self.with_parts((), element).type
        return self.each(f"{how} {self.type} {{}} to {kind}", element=element)

    def to_real(self, element: str) -> Value:
        """A real number at another precision, or a truth value as 0 or 1."""
        if self.element == "i1":
            return self.select(self.like(1, element), 0)
        return self.cast("fpext" if BITS[element] > BITS[self.element] else "fptrunc", element)

    def to_mask(self) -> Value:
        return self if self.element == "i1" else self.differs(0)

    def bits(self) -> Value:
        return self.cast("bitcast", f"i{BITS[self.element]}")

    def from_bits(self) -> Value:
        return self.cast("bitcast", {"i16": "half", "i32": "float", "i64": "double"}[self.element])

    def spread(self, shape: Value) -> Value:
        """A scalar in every lane of a vector like `shape`."""
        if not shape.lanes:
            return self
        first = Value.of([self], shape.lanes)
        return first.with_parts(first.shuffled([0] * shape.lanes).parts * len(shape.parts))

    @staticmethod
    def of(scalars: Sequence[Value], lanes: int) -> Value:
        """A register that begins with these scalars."""
        vector = Value(scalars[0].code, scalars[0].element, lanes, ["poison"])
        for lane, x in enumerate(scalars):
            vector = vector.each(f"insertelement {vector.type} {{}}, {x.typed}, i32 {lane}")
        return vector

    def scalars(self) -> list[Value]:
        code = self.code
        return [
            code.scalar(self.element, code.let(f"extractelement {self.type} {part}, i32 {lane}"))
            for part in self.parts
            for lane in range(self.lanes)
        ]

    def shuffled(self, picks: Iterable[int], other: Value | None = None) -> Value:
        """Lanes of this register or, counting on, of the other."""
        order = [f"i32 {pick}" for pick in picks]
        mask = f"<{len(order)} x i32> <{', '.join(order)}>"
        kind = self.type
        result = self.each(f"shufflevector {kind} {{}}, {kind} {{}}, {mask}", other or self)
        return Value(self.code, self.element, len(order), result.parts)

    def _across(self, name: str, pair: Callable[[Value, Value], Value], *first: str) -> Value:
        x, flags = reduce(pair, self.registers()), {"fadd": "reassoc", "fmax": "nnan"}.get(name, "")
        name = f"llvm.vector.reduce.{name}.{x.suffix}"
        return x.code.scalar(x.element, x.code.call(x.element, name, [*first, x.typed], flags))

    def sum(self) -> Value:
        return self._across("fadd", Value.__add__, f"{self.element} -0.0")

    def largest(self) -> Value:
        """No lane may be NaN."""
        return self._across("fmax", Value.at_least)

    def all(self) -> Value:
        return self._across("and", Value.__and__) if self.lanes else self

    def load(self, element: str, shape: Value | None = None, *, fixed: bool = False) -> Value:
        """What this pointer points to. It is `fixed` if it cannot change while the code runs."""
        model = (shape or self).like(0, element)
        length, note = model.lanes * BITS.get(element, 64) // 8, ", !invariant.load !0" * fixed
        places = [self + j * length for j in range(len(model.parts))]
        lines = [f"load {model.type}, {place.typed}, align 1{note}" for place in places]
        return model.with_parts(map(self.code.let, lines))

    def prefetch(self) -> None:
        self.code.call("void", "llvm.prefetch.p0", [self.typed, "i32 0", "i32 3", "i32 1"])

    def store(self, x: Value) -> None:
        length = x.lanes * BITS.get(x.element, 64) // 8
        for j, register in enumerate(x.registers()):
            self.code.say(f"store {register.typed}, {(self + j * length).typed}, align 1")


def _literal(number: float, element: str) -> str:
    if element == "ptr":
        return "null"
    if element not in REALS:
        return str(int(number))
    if element == "float":
        too_large = abs(number) > 3.4028235e38
        (number,) = struct.unpack("f", struct.pack("f", number * 1e999 if too_large else number))
    return "0x" + struct.pack(">d", number).hex()
