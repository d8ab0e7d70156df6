"""The kernel back end: a job, compiled for each layout of the arrays that it meets."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lossmith.engine.backends import compiler, openmp
from lossmith.engine.backends.entry import ENTRY, Entry, can_read_objects
from lossmith.engine.backends.ir import Module
from lossmith.engine.backends.job import Job
from lossmith.engine.backends.memory import Layout, aligned, is_readable, is_writable
from lossmith.engine.backends.rows import WORK
from lossmith.engine.threads import run_shared, thread_count

Array = NDArray[Any]
Layouts = tuple[Layout | None, ...]  # None for a number

enabled = True  # tests turn this off, to take the array back end as their reference

_METH_FASTCALL = 0x80
_LEAST_ROWS_A_TABLE = 1 << 15
_ROWS_A_GROUP = 8, 1024  # in a table: enough to repay clearing it, and more than enough
_TABLES = 8  # or more, where the rows allow, so that threads have work


class Kernel:
    """Call it with the job's arguments. It gives None for those that no kernel takes."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._compiled: list[Callable[..., list[Any] | None]] = []
        self._tried: set[Layouts] = set()

    def __call__(self, *arguments: Any) -> list[Any] | None:
        if not enabled:
            return None
        for enter in self._compiled:
            results = enter(*arguments)
            if results is not None:
                return results
        return self._first_call(arguments)

    def _first_call(self, arguments: Sequence[Any]) -> list[Any] | None:
        layouts = self._layouts(arguments)
        if layouts is None:
            return None
        with compiler.lock:
            if layouts not in self._tried:
                self._compiled = self._compiled + _compile(self.job, layouts)
                self._tried.add(layouts)
        found = (enter(*arguments) for enter in self._compiled)
        return next((results for results in found if results is not None), None)

    def _layouts(self, arguments: Sequence[Any]) -> Layouts | None:
        job, layouts, lengths = self.job, list[Layout | None](), set()
        if len(arguments) != len(job.widths) + job.is_grouped:
            return None
        for j, (x, width) in enumerate(zip(arguments, job.widths, strict=False)):
            has_rows = j >= len(job.arguments) or job.arguments[j].varies
            if not (has_rows or width):
                layouts.append(None)
                continue
            is_usable = (
                is_writable if 0 <= j - len(job.arguments) < len(job.stores) else is_readable
            )
            if type(x) is not np.ndarray or not is_usable(x.dtype):
                return None
            if x.ndim != has_rows + bool(width) or (width and x.shape[-1] != width):
                return None
            lengths.update(x.shape[:has_rows])
            layouts.append(Layout.of(x) if has_rows else Layout.of(x[None])._replace(row_step=0))
        return tuple(layouts) if len(lengths) == 1 and 0 not in lengths else None

    def by_group(self, arguments: Sequence[Any], groups: Array, size: int) -> list[Array] | None:
        """A grouped job's totals, each with a last axis for the groups."""
        job, rows = self.job, len(groups)
        least, plenty = (max(_LEAST_ROWS_A_TABLE, size * each) for each in _ROWS_A_GROUP)
        count = max(1, rows // plenty, min(rows // least, _TABLES))
        tables = aligned(np.zeros, (count, size, job.length), np.dtype(float))
        tables[..., job.summed :] = -np.inf
        groups = (
            groups if groups.dtype.kind in "iu" and groups.dtype.isnative else groups.astype(int)
        )
        if not size or self(*arguments, groups, tables) is None:
            return None
        totals = []
        for j, node in enumerate(job.totals):
            at = job.offsets[j]
            own = (
                tables[..., at : at + node.width].swapaxes(1, 2) if node.width else tables[..., at]
            )
            totals.append((np.add if j < job.sums else np.maximum).reduce(own))
        return totals


class _Method(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_Work = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_Method), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))
_methods: dict[int, _Method] = {}  # by address. A function reads its record until it is freed.


def _compile(job: Job, layouts: Layouts) -> list[Callable[..., list[Any] | None]]:
    """The kernel's entry, if there can be one."""
    target = compiler.host()
    dtypes = [layout and layout.dtype for layout in layouts]
    has_float16 = any(layout and layout.dtype.char == "e" for layout in layouts)
    if not (target and job.is_regular and can_read_objects()):
        return []
    if has_float16 and not target.has_float16:
        return []
    module = Module(has_avx512=target.has_avx512)
    loop = Entry(module, job, layouts).loop
    addresses = compiler.load(module, target, [ENTRY, WORK])
    if addresses is None:
        return []
    constants, scratch = np.array(loop.constants.numbers, float), loop.scratch.size
    work = _Work(addresses[1])

    def share(threads: int, frame: bytearray, *arguments: Any) -> None:
        team, start = openmp.borrowed.get(), ctypes.c_char.from_buffer(frame)
        threads = min(threads, thread_count(), team.size() if team else threads)
        if team and team.has_threads and threads > 1:
            team.run(threads, addresses[1], ctypes.addressof(start), scratch)
            return

        # It holds all that it reads, since a thread can outlive a caller that is interrupted.
        def take_blocks(_held: Any = (arguments, constants)) -> None:
            own = ctypes.c_char.from_buffer(np.empty(scratch, np.uint8).data)
            work(ctypes.byref(start), ctypes.byref(own), threads)

        run_shared(take_blocks, threads)

    method = _methods.setdefault(addresses[0], _Method(b"kernel", addresses[0], _METH_FASTCALL))
    return [_new_function(method, (np.ndarray, float, np.float64, constants, share, *dtypes), None)]
