"""Write a kernel's loop over the rows.

Threads run the same function, and each claims runs of blocks until none is left. Every block has
totals of its own, so the number of threads changes no bit. A vector holds one quantity for several
rows. The last few rows of a block are copied into a whole vector and take the same code, with the
spare lanes masked out of the totals.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from lossmith.engine.backends.columns import ColumnLoops, Strip
from lossmith.engine.backends.compiler import UNIQUE
from lossmith.engine.backends.expressions import Constants, Scope, read_number
from lossmith.engine.backends.groups import Tables
from lossmith.engine.backends.ir import BITS, Function, Module, Value
from lossmith.engine.backends.job import Frame, Job
from lossmith.engine.backends.memory import Layout, Scratch, View
from lossmith.engine.backends.vectormath import ELEMENTARY
from lossmith.engine.graph import Node

WORK = f"work_{UNIQUE}"  # work(frame, scratch, threads)

_BLOCK_CELLS = 1 << 14
_ROWS_A_WIDE_TOTAL = 256  # in a block, so that its totals are small beside its rows
_MOST_INLINED = 12  # elementary functions
_MOST_DOUBLED, _MOST_QUADRUPLED = 200, 20  # nodes
_NARROWEST_ALONG = 16  # columns
_NUMBERS = Layout(np.dtype(float), 0, 1)


def _parts(job: Job, elementary: int, registers: int) -> int:
    """The registers in a vector. More of them hide the wait for a long chain, until they spill."""
    if len(job.nodes) > _MOST_DOUBLED or 3 * len(job.totals) > registers:
        return 1
    is_short = len(job.nodes) <= _MOST_QUADRUPLED and len(job.totals) <= 2 and job.width == 1
    return 4 if elementary and registers > 16 and is_short else 2


class RowLoop:
    """Writes the function `WORK` into the module."""

    def __init__(self, module: Module, job: Job, layouts: Sequence[Layout | None]) -> None:
        self.job, self.constants = job, Constants()
        self.code = code = Function(module)
        self.frame, self.scratch = code.scalar("ptr", "%a0"), Scratch(code.scalar("ptr", "%a1"))
        elementary = sum(node.op in ELEMENTARY for node in job.nodes)
        self.shares_code = elementary > _MOST_INLINED
        parts = 1 if self.shares_code else _parts(job, elementary, 32 if module.has_avx512 else 16)
        lanes = (512 if module.has_avx512 else 256) // BITS[job.real]
        self.shape = Value(code, job.real, lanes, [""] * parts).like(0)

        self.table = self._field(Frame.CONSTANTS, "ptr")
        self.views = {j: self._view(j, layout) for j, layout in enumerate(layouts) if layout}
        self.positions = {node: j for j, node in enumerate(job.arguments)}
        self.first_store = len(job.arguments)
        self.by_row = [j for j in self.views if j >= self.first_store or job.arguments[j].varies]
        # Vectors lie along the columns if they are many, unless it is the rows that are adjacent.
        self.along = {
            width
            for width in {node.width for node in job.nodes} | {*job.widths}
            if width >= max(_NARROWEST_ALONG, lanes)
            and not any(v.width == width and v.layout.row_step == 1 for v in self.views.values())
        }
        rows = max(_BLOCK_CELLS // job.width, 1)
        rows = max(rows, _ROWS_A_WIDE_TOTAL) if len(job.narrow) < len(job.totals) else rows
        is_short = rows < self.shape.size and job.width in self.along
        self.block = rows if is_short else rows + -rows % self.shape.size
        self.columns = ColumnLoops(job, self.scratch, self.shape, self.along, self.block)
        self._claim_blocks()
        code.say("ret void")
        code.define("void", WORK, ["ptr", "ptr", "i64"])

    def _field(self, offset: int, element: str = "i64") -> Value:
        return (self.frame + offset).load(element, fixed=True)

    def _view(self, position: int, layout: Layout) -> View:
        at = Frame.argument(position)
        strides = [
            self.code.scalar("i64", step * layout.dtype.itemsize) if step else self._field(at + j)
            for j, step in ((8, layout.row_step), (16, layout.column_step))
        ]
        return View(layout, self.job.widths[position], self._field(at, "ptr"), *strides)

    def _claim_blocks(self) -> None:
        """Long runs stream from memory, and short ones even out the finish."""
        code, blocks = self.code, self._field(Frame.BLOCKS)
        shares = code.scalar("i64", "%a2") * 2 - 1
        with code.loop(0, blocks) as claims:
            length = ((blocks - claims.index) / shares).at_least(1)
            counter = (self.frame + Frame.CLAIMED).typed
            first = code.scalar(
                "i64", code.let(f"atomicrmw add {counter}, {length.typed} monotonic")
            )
            stop = (first + length).at_most(blocks)
            with code.when(first < blocks), code.loop(first, stop) as block:
                self._block(block.index)
            claims.step = stop - claims.index

    def _block(self, block: Value) -> None:
        code, job, shape = self.code, self.job, self.shape
        size = self._field(Frame.BLOCK)
        start, stop = block * size, (block * size + size).at_most(self._field(Frame.ROWS))
        groups = self._field(Frame.GROUPS)
        totals = self._field(Frame.TOTALS, "ptr") + block * groups * (8 * job.length)
        narrow = [] if job.is_grouped else job.narrow
        self.columns.start_block(totals)
        empty = [shape.like(0.0 if j < job.sums else -math.inf) for j in narrow]
        with code.loop(start, stop, carried=empty) as spans:  # whole vectors, and then the rest
            left = stop - spans.index
            is_tail = left < shape.size
            spans.step = count = is_tail.select(left, left & -shape.size)
            filled = count.at_most(shape.size)
            lanes = shape.like(0).listing(range(shape.size))
            live = lanes < filled.cast("sitofp", job.real).spread(shape)
            with (
                self._in_whole_vectors(spans.index, count, is_tail) as views,
                code.loop(0, count, shape.size, spans.carried) as strips,
            ):
                views = self.views | {j: views[j].moved(strips.index) for j in self.by_row}
                group = views[len(job.widths) - 1] if job.is_grouped else None
                tables = Tables(job, totals, groups, group, filled, self.scratch)
                strips.carried = self._strip(views, live, tables, strips.carried)
            spans.carried = list(map(live.select, strips.carried, spans.carried))
        for j, x in zip(narrow, spans.carried, strict=True):
            x = x.to_real("double")
            (totals + 8 * job.offsets[j]).store(x.sum() if j < job.sums else x.largest())
        self.columns.finish_block(totals)

    @contextmanager
    def _in_whole_vectors(
        self, row: Value, count: Value, is_tail: Value
    ) -> Iterator[dict[int, View]]:
        """The arrays from this row on. For a tail, they are copies that repeat its last row."""
        code, size = self.code, self.shape.size
        views = {j: self.views[j].moved(row) for j in self.by_row}
        copies = {}
        for j, view in views.items():
            if view.width not in self.along:
                step = (view.layout.row_step or 1) * view.layout.dtype.itemsize
                start = self.scratch.take(size * step * (view.width or 1))
                layout = view.layout._replace(column_step=0)
                copies[j] = View(layout, view.width, start, row.like(step), row.like(size * step))
        with code.when(is_tail), code.loop(0, size) as lanes:
            source = lanes.index.at_most(count - 1)
            for j, copy in copies.items():
                if not 0 <= j - self.first_store < len(self.job.stores):
                    copy.moved(lanes.index).copy_row(views[j].moved(source))
        yield views | {
            j: replace(
                copy,
                start=is_tail.select(copy.start, views[j].start),
                row_stride=is_tail.select(copy.row_stride, views[j].row_stride),
                column_stride=is_tail.select(copy.column_stride, views[j].column_stride),
            )
            for j, copy in copies.items()
        }
        if written := [j for j in copies if 0 <= j - self.first_store < len(self.job.stores)]:
            with code.when(is_tail), code.loop(0, count) as lanes:
                for j in written:
                    views[j].moved(lanes.index).copy_row(copies[j].moved(lanes.index))

    def _strip(
        self, views: dict[int, View], live: Value, tables: Tables, totals: list[Value]
    ) -> list[Value]:
        """One vector of rows. Gives the totals that follow it."""
        job, shape = self.job, self.shape

        def view_of(leaf: Node) -> View:
            if leaf.op != "per_column":
                return views[self.positions[leaf]]
            start = self.table + self.constants.offset(leaf)
            return View(_NUMBERS, leaf.width, start, start.like(0, "i64"), start.like(8, "i64"))

        def read(node: Node, shape: Value = shape) -> Value:
            if node.op == "const":
                return self.constants.read(self.table, node, shape)
            if node.op == "parameter":
                return read_number(self.frame + Frame.argument(self.positions[node]), shape)
            if node.op == "pick":
                view, (index,) = view_of(node.value), node.args
                if index.op == "const" and view.width not in self.along:
                    return view.moved(columns=view.row_stride.like(index.value)).read(shape)
                return self._pick(view, scope.number(index), tables.rows)
            return view_of(node).read(shape)

        for j in self.by_row:
            if views[j].width < _NARROWEST_ALONG:
                views[j].prefetch(shape.size)
        scope = Scope(job.real, read, shares_code=self.shares_code)
        outputs = [views[self.first_store + j] for j in range(len(job.stores))]
        self.columns.run(Strip(scope, read, view_of, outputs, live, tables))
        for node, view in zip(job.stores, outputs, strict=True):
            if not view.width:
                view.write(scope(node))
        if job.is_grouped:
            tables.fold(job.narrow, [scope(job.totals[j]) for j in job.narrow])
            return []
        # Counts go first, so that their inputs need no register during the long computations.
        order = sorted(enumerate(job.narrow), key=lambda pair: not job.totals[pair[1]].is_mask)
        folded = {at: scope.fold(totals[at], job.totals[j], j < job.sums) for at, j in order}
        return [folded[at] for at in range(len(totals))]

    def _pick(self, view: View, index: Value, rows: Value) -> Value:
        """From each row, the column that `index` counts to."""
        size, shape = view.layout.dtype.itemsize, self.shape
        indices, items = self.scratch.take(4 * shape.size), self.scratch.take(size * shape.size)
        indices.store(index.cast("fptosi", "i32"))
        with self.code.loop(0, shape.size) as lanes:
            row = lanes.index.at_most(rows - 1)
            column = (indices + row * 4).load("i32").cast("zext", "i64")
            (items + lanes.index * size).store(view.moved(row, column).item())
        return view.decoded(items.load(view.element, shape), shape.element)
