"""Kernels that come from no formula: loops over plain memory, which threads share by rows."""

import ctypes
from collections.abc import Callable, Hashable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from lossmith.engine.backends import compiler, kernels
from lossmith.engine.backends.ir import Function, Module
from lossmith.engine.threads import thread_count

Routine = Callable[..., int]

_NAME = f"routine_{compiler.UNIQUE}"
_ROWS_WORTH_A_THREAD = 1 << 16


def routine(write: Callable[..., Any], signature: str, *options: Hashable) -> Routine | None:
    """The function that ``write(code, *arguments, *options)`` writes, if it can be run here.

    The signature has ``p`` for each array and ``i`` for each integer. The function
    returns the integer that `write` does, and holds no lock.
    """
    target = compiler.host() if kernels.enabled else None
    return _compiled(target, write, signature, options) if target else None


@cache
def _compiled(
    target: compiler.Target, write: Callable[..., Any], signature: str, options: tuple[Any, ...]
) -> Routine | None:
    module = Module(has_avx512=target.has_avx512)
    code, kinds = Function(module), ["ptr" if x == "p" else "i64" for x in signature]
    result = write(code, *(code.scalar(x, f"%a{j}") for j, x in enumerate(kinds)), *options)
    code.say(f"ret {result.typed}")
    code.define("i64", _NAME, kinds)
    addresses = compiler.load(module, target, [_NAME])
    if addresses is None:
        return None
    function = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(kinds))(addresses[0])
    return lambda *given: int(
        function(*(x.ctypes.data if isinstance(x, np.ndarray) else x for x in given))
    )


def shares(rows: int, least: int = 0) -> list[tuple[int, int]]:
    """A start and a stop for each thread that is worth having, which takes `least` rows or more."""
    count = rows // max(least, _ROWS_WORTH_A_THREAD)
    count = min(count, thread_count()) if count > 1 else 1
    return list(pairwise(rows * k // count for k in range(count + 1)))
