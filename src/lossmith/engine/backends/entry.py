"""Write the function by which Python enters a kernel.

It has the ``METH_FASTCALL`` convention, and reads each array's address, shape and strides from the
fields that NumPy's C API makes public. It returns None unless they are all as it was compiled for.
"""

import ctypes
from collections.abc import Sequence
from enum import IntEnum
from functools import cache, reduce
from typing import Any

import numpy as np

from lossmith.engine.backends.compiler import UNIQUE
from lossmith.engine.backends.expressions import Scope
from lossmith.engine.backends.ir import Function, Module, Value
from lossmith.engine.backends.job import ROWS, Frame, Job, total
from lossmith.engine.backends.memory import COLUMN_STEPS, ROW_STEPS, Layout
from lossmith.engine.backends.rows import WORK, RowLoop
from lossmith.engine.backends.vectormath import ELEMENTARY
from lossmith.engine.graph import Node

ENTRY = f"enter_{UNIQUE}"

_HEAD = object.__basicsize__
_TYPE, _PAYLOAD, _ITEMS = _HEAD - 8, _HEAD, tuple.__basicsize__
_DATA, _AXES, _SHAPE, _STRIDES, _DTYPE, _FLAGS = (_HEAD + at for at in (0, 8, 16, 24, 40, 48))
_WRITEABLE, _PY_EQ = 0x400, 2

# Work is counted in cells, times a cost that is about 1 for a squared error.
_WORK_WITHOUT_GIL = 1 << 15
_WORK_A_THREAD = 150_000  # with less, waking a thread costs more than it saves
_CELLS_A_THREAD = 40_000


@cache
def can_read_objects() -> bool:
    """Whether this build of Python and NumPy keeps those fields where an entry looks for them."""
    array, number = np.zeros((2, 3)), np.float64(0.5)
    held = (array, number)

    def field(x: object, offset: int, kind: Any = ctypes.c_size_t) -> Any:
        return kind.from_address(id(x) + offset).value

    def pair(offset: int) -> tuple[int, ...]:
        return tuple((ctypes.c_ssize_t * 2).from_address(field(array, offset)))

    return bool(
        field(array, _TYPE) == id(np.ndarray)
        and field(held, _ITEMS) == id(array)
        and all(field(x, _PAYLOAD, ctypes.c_double) == x for x in (0.5, number))
        and field(array, _DATA) == array.ctypes.data
        and field(array, _AXES, ctypes.c_int) == array.ndim
        and field(array, _DTYPE) == id(array.dtype)
        and field(array, _FLAGS, ctypes.c_int) == array.flags.num
        and (pair(_SHAPE), pair(_STRIDES)) == (array.shape, array.strides)  # pointers, so last
    )


class Held(IntEnum):
    """Places in the tuple that is the function's ``self``."""

    ARRAY = 0  # the types
    FLOAT = 1
    FLOAT64 = 2
    CONSTANTS = 3  # an array
    SHARE = 4  # share(threads, frame, *arguments) runs the work on several threads
    DTYPES = 5  # one for each argument


class Entry:
    """Writes the functions `ENTRY` and `WORK` into the module."""

    def __init__(self, module: Module, job: Job, layouts: Sequence[Layout | None]) -> None:
        self.job, self.layouts, self.loop = job, layouts, RowLoop(module, job, layouts)
        self.code = code = Function(module)
        self.count = len(layouts) + job.is_grouped
        self.listed = code.scalar("ptr", code.let(f"alloca ptr, i32 {self.count + 2}"))
        code.require(code.scalar("i64", "%a2").equals(self.count), "refuse")
        self.arguments = [
            (code.scalar("ptr", "%a1") + 8 * j).load("ptr") for j in range(self.count)
        ]
        rows = self._check()
        memory, frame, scratch = self._frame(rows)
        self._work(rows, memory, frame, scratch)
        result = self._results(frame, rows)
        code.call_c("void", "Py_DecRef", memory)
        code.say(f"ret {result.typed}")
        code.begin("refuse")
        code.say(f"ret {self._build('', []).typed}")
        code.begin("fail")
        code.say("ret ptr null")
        code.define("ptr", ENTRY, ["ptr", "ptr", "i64"], is_hot=False)

    def _held(self, place: int) -> Value:
        return (self.code.scalar("ptr", "%a0") + (_ITEMS + 8 * place)).load("ptr")

    def _require(self, conditions: Sequence[Value]) -> None:
        self.code.require(reduce(Value.__and__, conditions), "refuse")

    def _check(self) -> Value:
        """Refuse arguments that do not suit. Gives the number of rows."""
        code, job, kinds = self.code, self.job, []
        arrays = {j: layout for j, layout in enumerate(self.layouts) if layout}
        for j, x in enumerate(self.arguments[: len(self.layouts)]):
            kind = (x + _TYPE).load("ptr")
            allowed = [Held.ARRAY] if j in arrays else [Held.FLOAT, Held.FLOAT64]
            kinds.append(reduce(Value.__or__, (kind.equals(self._held(at)) for at in allowed)))
        self._require(kinds)
        has_rows = self.loop.by_row
        axes = {j: (j in has_rows) + bool(job.widths[j]) for j in arrays}
        self._require([(self.arguments[j] + _AXES).load("i32").equals(axes[j]) for j in arrays])
        rows = _along(self.arguments[has_rows[0]], _SHAPE, 0)
        conditions = [rows > 0]
        for j, (dtype, row_step, column_step) in arrays.items():
            x = self.arguments[j]
            expected: list[tuple[Any, Any, Any]] = (
                [(rows, row_step, ROW_STEPS)] if j in has_rows else []
            )
            expected += [(job.widths[j], column_step, COLUMN_STEPS)] if job.widths[j] else []
            for axis, (length, step, steps) in enumerate(expected):
                conditions.append(_along(x, _SHAPE, axis).equals(length))
                stride = _along(x, _STRIDES, axis)
                if step:
                    conditions.append(stride.equals(step * dtype.itemsize))
                else:
                    conditions += [stride.differs(other * dtype.itemsize) for other in steps]
            if 0 <= j - len(job.arguments) < len(job.stores):
                conditions.append(((x + _FLAGS).load("i32") & _WRITEABLE).differs(0))
        self._require(conditions)
        for j in arrays:
            dtypes = (self.arguments[j] + _DTYPE).load("ptr"), self._held(Held.DTYPES + j)
            equal = code.scalar("i32", _PY_EQ)
            self._require(
                [code.call_c("i32", "PyObject_RichCompareBool", *dtypes, equal).equals(1)]
            )
        return rows

    def _frame(self, rows: Value) -> tuple[Value, Value, Value]:
        """A bytearray, so that threads can keep it alive, and the frame and scratch within it."""
        code, job = self.code, self.job
        scratch_at = Frame.argument(len(self.layouts))
        totals_at = scratch_at + self.loop.scratch.size
        if job.is_grouped:
            tables = self.arguments[-1]
            block = (rows - 1) / _along(tables, _SHAPE, 0) + 1
            groups, totals = _along(tables, _SHAPE, 1), (tables + _DATA).load("ptr")
        else:
            block, groups, totals = rows.like(self.loop.block), rows.like(1), None
        blocks = (rows - 1) / block + 1
        size = rows.like(totals_at) + (0 if totals else blocks * (8 * job.length))
        memory = code.call_c("ptr", "PyByteArray_FromStringAndSize", rows.like(0, "ptr"), size)
        code.require(memory.differs(0), "fail")
        frame = code.call_c("ptr", "PyByteArray_AsString", memory)
        fields = {
            Frame.CLAIMED: rows.like(0),
            Frame.ROWS: rows,
            Frame.BLOCK: block,
            Frame.BLOCKS: blocks,
            Frame.CONSTANTS: (self._held(Held.CONSTANTS) + _DATA).load("ptr"),
            Frame.TOTALS: totals or frame + totals_at,
            Frame.GROUPS: groups,
        }
        for offset, value in fields.items():
            (frame + offset).store(value)
        for j, (x, layout) in enumerate(zip(self.arguments, self.layouts, strict=False)):
            place, has_rows = frame + Frame.argument(j), j in self.loop.by_row
            place.store((x + (_DATA if layout else _PAYLOAD)).load("i64"))
            if layout and not layout.row_step:
                (place + 8).store(_along(x, _STRIDES, 0) if has_rows else rows.like(0))
            if layout and not layout.column_step:
                (place + 16).store(_along(x, _STRIDES, has_rows) if job.widths[j] else rows.like(0))
        return memory, frame, frame + scratch_at

    def _work(self, rows: Value, memory: Value, frame: Value, scratch: Value) -> None:
        code, job = self.code, self.job
        operations = sum(25 if node.op in ELEMENTARY else 1 for node in job.nodes if node.args)
        cost = 1 + operations // 12 + len(job.stores) + 4 * job.is_grouped
        cells = rows * job.width
        threads = cells / max(_WORK_A_THREAD // cost, _CELLS_A_THREAD)
        threads = threads.at_most((frame + Frame.BLOCKS).load("i64"))
        with code.when(threads > 1):
            count = code.call_c("ptr", "PyLong_FromSsize_t", threads)
            for j, x in enumerate([count, memory, *self.arguments]):
                (self.listed + 8 * j).store(x)
            with code.when(count.differs(0), count) as done:
                call = self._held(Held.SHARE), self.listed, rows.like(self.count + 2)
                done[0] = code.call_c("ptr", "PyObject_Vectorcall", *call, count.like(0))
            with code.when(done[0].equals(0)):
                code.call_c("void", "Py_DecRef", memory)
            for x in (count, done[0]):
                code.call_c("void", "Py_DecRef", x)
            code.require(done[0].differs(0), "fail")
        with code.when(threads <= 1):
            is_long = cells > _WORK_WITHOUT_GIL // cost
            with code.when(is_long, frame.like(0)) as state:
                state[0] = code.call_c("ptr", "PyEval_SaveThread")
            code.call("void", WORK, [frame.typed, scratch.typed, "i64 1"])
            with code.when(is_long):
                code.call_c("void", "PyEval_RestoreThread", state[0])

    def _add_blocks(self, totals: Value, blocks: Value) -> None:
        """Leave the totals of all the blocks in the first one's place, adding them in pairs."""
        code, length = self.code, self.job.length
        with code.when(blocks > 1), code.loop(1, blocks) as gaps:
            gaps.step = gap = gaps.index
            with code.loop(gap, blocks, gap * 2) as pairs, code.loop(0, length) as slots:
                source = totals + (pairs.index * length + slots.index) * 8
                target = source + gap * (-8 * length)
                a, b = target.load("double"), source.load("double")
                target.store((slots.index < self.job.summed).select(a + b, a.at_least(b)))

    def _results(self, frame: Value, rows: Value) -> Value:
        """A list with a float for each result, or a bytearray for a total that has columns."""
        code, job, shape = self.code, self.job, rows.like(0, "double")
        totals, table = ((frame + at).load("ptr") for at in (Frame.TOTALS, Frame.CONSTANTS))
        if job.length and not job.is_grouped:
            self._add_blocks(totals, (frame + Frame.BLOCKS).load("i64"))
        offsets = {total(j, job.totals[j].width): 8 * at for j, at in job.offsets.items()}

        def read(node: Node) -> Value:
            if node is ROWS:
                return rows.cast("sitofp", "double")
            if node.op == "const":
                return self.loop.constants.read(table, node, shape)
            if node not in offsets:
                return (frame + Frame.argument(self.loop.positions[node])).load("double")
            if not node.width:
                return (totals + offsets[node]).load("double")
            start, size = totals + offsets[node], rows.like(8 * node.width)
            return code.call_c("ptr", "PyByteArray_FromStringAndSize", start, size)

        values = list(map(Scope("double", read), job.results))
        values = [x if x.element == "ptr" else x.to_real("double") for x in values]
        # A total that is asked for twice is one object, whose reference can be given away once.
        kinds = "".join(
            "d" if x.element != "ptr" else "O" if job.results[j] in job.results[:j] else "N"
            for j, x in enumerate(values)
        )
        return self._build(f"[{kinds}]", values)

    def _build(self, kinds: str, values: Sequence[Value]) -> Value:
        module, name = self.code.module, f"kinds{len(kinds)}"
        module.definitions[name] = (
            f'@{name} = private constant [{len(kinds) + 1} x i8] c"{kinds}\\00"'
        )
        module.definitions["Py_BuildValue"] = "declare ptr @Py_BuildValue(ptr, ...)"
        module.imports.add("Py_BuildValue")
        arguments = [f"ptr @{name}", *(x.typed for x in values)]
        return self.code.scalar("ptr", self.code.call("ptr (ptr, ...)", "Py_BuildValue", arguments))


def _along(array: Value, field: int, axis: int) -> Value:
    return ((array + field).load("ptr") + 8 * axis).load("i64")
