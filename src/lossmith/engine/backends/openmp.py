"""Run kernels on the threads of another library's OpenMP.

Between its own operations those threads spin. Ours would have to be woken, and then share the
cores with them.
"""

import ctypes
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import numpy as np

from lossmith.engine.backends import compiler
from lossmith.engine.backends.ir import Function, Module

_MEMBER = f"member_{compiler.UNIQUE}"
_Order = ctypes.c_int64 * 6  # members so far, how many may work, and what `Team.run` is given


class Team:
    """`size` says how many threads the library may use now."""

    def __init__(self, library: Path, size: Callable[[], int]) -> None:
        self.size = size
        self._parallel = None
        if library.exists():
            self._parallel = getattr(ctypes.CDLL(str(library)), "GOMP_parallel", None)
        if self._parallel:
            self._parallel.restype = None
            self._parallel.argtypes = ctypes.c_void_p, _Order, ctypes.c_uint, ctypes.c_uint

    @property
    def has_threads(self) -> bool:
        return self._parallel is not None

    def run(self, threads: int, work: int, frame: int, scratch: int) -> None:
        """Call a kernel's work on so many threads, each with `scratch` bytes of its own."""
        assert self._parallel
        memory = ctypes.c_char.from_buffer(np.empty(threads * scratch, np.uint8).data)
        order = _Order(0, threads, work, frame, ctypes.addressof(memory), scratch)
        self._parallel(_member(), order, 0, 0)  # a smaller team would end the other threads


borrowed: ContextVar[Team | None] = ContextVar("borrowed", default=None)


@cache
def _member() -> int:
    """The address of what each thread runs."""
    target = compiler.host()
    assert target
    code = Function(Module(has_avx512=target.has_avx512))
    order = code.scalar("ptr", "%a0")
    place = code.scalar("i64", code.let(f"atomicrmw add {order.typed}, i64 1 monotonic"))
    threads, size = ((order + at).load("i64") for at in (8, 40))
    with code.when(place < threads):
        work, frame, memory = ((order + at).load("ptr") for at in (16, 24, 32))
        arguments = ", ".join(x.typed for x in (frame, memory + place * size, threads))
        code.say(f"call void {work.parts[0]}({arguments})")
    code.say("ret void")
    code.define("void", _MEMBER, ["ptr"])
    addresses = compiler.load(code.module, target, [_MEMBER])
    assert addresses
    return addresses[0]
