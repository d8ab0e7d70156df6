"""Write the loops over the columns of one vector of rows.

A sum or a maximum across a row ends one loop, and what depends on it waits for the next. With few
columns, a vector holds one column of several rows. With many, it lies along one row, and each
column's totals get a loop of their own that runs down the rows.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from lossmith.engine.backends.expressions import Scope
from lossmith.engine.backends.groups import Tables
from lossmith.engine.backends.ir import BITS, Value
from lossmith.engine.backends.job import Job
from lossmith.engine.backends.memory import Scratch, View
from lossmith.engine.backends.vectormath import ELEMENTARY
from lossmith.engine.graph import MASK_OPS, ONE, ROW_REDUCTIONS, ZERO, Node, walk

_WORTH_KEEPING = frozenset({*ELEMENTARY, "polynomial", "sqrt", "div"})
_EXACT = frozenset({*MASK_OPS, "abs", "neg", "max", "min", "where", "row_max"})
_SHORT_BODY, _LONG_ROW = 24, 8  # nodes, and registers, for a loop to take four registers a turn


class Strip(NamedTuple):
    """One vector of rows."""

    scope: Scope
    read: Callable[[Node, Value], Value]  # a leaf without columns, as a vector of some shape
    view_of: Callable[[Node], View]  # a leaf with columns
    outputs: list[View]
    live: Value  # the lanes that hold a row
    tables: Tables


@dataclass
class _Pass:
    """The work of one loop."""

    width: int
    real: str
    folds: list[Node]
    totals: list[int]
    stores: list[int]
    needed: list[Node]  # all the nodes that it reads or computes
    keeps: list[Node]  # those that it leaves in the scratch memory for a later loop


class ColumnLoops:
    def __init__(
        self, job: Job, scratch: Scratch, shape: Value, along: set[int], block: int
    ) -> None:
        self.job, self.scratch, self.shape, self.along = job, scratch, shape, along
        self.code, self.size = shape.code, BITS[job.real] // 8
        self.rows = shape.size if job.is_grouped else min(block, shape.size)  # at most, in a strip
        self.kept: dict[Node, Value] = {}  # where a node's columns wait
        self.wide = (
            {} if job.is_grouped else {j: n.width for j, n in enumerate(job.totals) if n.width}
        )
        self.running = {  # with a lane for each row
            j: scratch.take(width * shape.size * self.size)
            for j, width in self.wide.items()
            if width not in along
        }

    def start_block(self, totals: Value) -> None:
        for j, width in self.wide.items():
            empty = 0.0 if j < self.job.sums else -math.inf
            with self.code.loop(0, width) as columns:
                if j in self.running:
                    self._vector(self.running[j], columns.index).store(self.shape.like(empty))
                else:
                    self._total(totals, j, columns.index).store(totals.like(empty, "double"))

    def finish_block(self, totals: Value) -> None:
        for j, place in self.running.items():
            with self.code.loop(0, self.wide[j]) as columns:
                x = self._vector(place, columns.index).load(self.job.real, self.shape)
                x = x.to_real("double")
                x = x.sum() if j < self.job.sums else x.largest()
                self._total(totals, j, columns.index).store(x)

    def run(self, strip: Strip) -> None:
        """Write every loop, and leave the sums and maxima across rows in the strip's scope."""
        for each in self._passes(strip):
            known = {node: strip.scope(node) for node in each.needed if not node.width}
            for node in each.keeps:
                rows = self.rows if each.width in self.along else self.shape.size
                self.kept[node] = self.scratch.take(each.width * rows * self.size)
            loop = self._along if each.width in self.along else self._across
            strip.scope.known.update(zip(each.folds, loop(each, strip, known), strict=True))

    def _passes(self, strip: Strip) -> Iterator[_Pass]:
        job = self.job
        folds = [node for node in job.nodes if node.op in ROW_REDUCTIONS]
        roots = [(node.args[0], node.args[0].width) for node in folds]
        roots += [(node, node.width) for node in job.totals]
        roots += [(node, view.width) for node, view in zip(job.stores, strip.outputs, strict=True)]
        reals = [job.real] * len(roots)
        exact = self._exact_in_float32(strip)
        reals[: len(folds)] = ["float" if node in exact else job.real for node in folds]
        downward = {len(folds) + j for j, width in self.wide.items() if width in self.along}
        turns = [
            (job.level[x], width, reals[at], at in downward) for at, (x, width) in enumerate(roots)
        ]
        for turn in sorted({turn for turn in turns if turn[1]}):
            is_due = iter([each == turn for each in turns])
            due = (
                [node for node in folds if next(is_due)],
                [j for j in range(len(job.totals)) if next(is_due)],
                [j for j in range(len(job.stores)) if next(is_due)],
            )
            now = (node for (node, _), each in zip(roots, turns, strict=True) if each == turn)
            later = (node for (node, _), each in zip(roots, turns, strict=True) if each > turn)
            needed = walk(now, stop=self._is_at_hand)
            dear = {x for x in needed if not self._is_at_hand(x) and self._is_dear(x, strip)}
            wanted = walk(later, stop=lambda x, dear=dear: self._is_at_hand(x) or x in dear)  # type: ignore[misc]
            yield _Pass(turn[1], turn[2], *due, needed, [node for node in wanted if node in dear])

    def _exact_in_float32(self, strip: Strip) -> set[Node]:
        """Comparing and counting narrow floats rounds nothing, so it can take twice the lanes."""
        exact: set[Node] = set()
        for node in self.job.nodes:
            if node.width and not (node.width in self.along and node.width < 2**24):
                continue
            if node.op == "const":
                is_exact = abs(node.value) == math.inf or (
                    node.value % 1 == 0 and abs(node.value) < 2**24
                )
            elif node.op == "input" and node.width:
                dtype, _, step = strip.view_of(node).layout
                is_exact = step == 1 and dtype.itemsize <= (4 if dtype.kind == "f" else 2)
            elif node.op == "row_sum":
                (term,) = node.args
                is_exact = term in exact and term.op == "where" and {*term.args[1:]} == {ZERO, ONE}
            else:
                is_exact = node in self.job.counters or (
                    node.op in _EXACT and exact >= {*node.args}
                )
            if is_exact:
                exact.add(node)
        return exact

    def _is_at_hand(self, node: Node) -> bool:
        return not node.width or node in self.kept

    def _is_dear(self, node: Node, strip: Strip) -> bool:
        if node.op != "input":
            return node.op in _WORTH_KEEPING
        layout = strip.view_of(node).layout
        return not (layout.column_step if node.width in self.along else layout.row_step)

    def _across(self, each: _Pass, strip: Strip, known: dict[Node, Value]) -> list[Value]:
        job, shape = self.job, self.shape

        def read(node: Node) -> Value:
            if node in self.kept and node not in each.keeps:
                return self._vector(self.kept[node], k).load(job.real, shape)
            if node in job.counters:
                return k.cast("sitofp", job.real).spread(shape)
            view = strip.view_of(node).moved(columns=k)
            if node.varies:
                return view.read(shape)
            return view.decoded(view.item(), job.real).spread(shape)

        with self.code.loop(0, each.width, carried=_empty(each.folds, shape)) as columns:
            k = columns.index
            scope = self._scope(each, strip, known, read)
            columns.carried = _folded(each.folds, columns.carried, scope)
            for j in each.totals:
                if job.is_grouped:
                    strip.tables.fold([j], [scope(job.totals[j])], k)
                    continue
                place = self._vector(self.running[j], k)
                held = place.load(job.real, shape)
                place.store(strip.live.select(scope.fold(held, job.totals[j], j < job.sums), held))
            for j in each.stores:
                strip.outputs[j].moved(columns=k).write(scope(job.stores[j]))
            for node in each.keeps:
                self._vector(self.kept[node], k).store(scope(node))
        return _finished(each.folds, columns.carried, lambda x: x, lambda x: x)

    def _along(self, each: _Pass, strip: Strip, known: dict[Node, Value]) -> list[Value]:
        code, real, length = self.code, self.job.real, self.shape.size * self.size
        lanes = self.shape.lanes * BITS[real] // BITS[each.real]
        registers = each.width // lanes
        is_roomy = len(each.needed) <= _SHORT_BODY and registers >= _LONG_ROW
        goes_down = bool(each.totals) and not self.job.is_grouped
        parts = 4 if is_roomy and not goes_down else min(registers, len(self.shape.parts))
        shape = Value(code, each.real, lanes, [""] * parts).like(0)
        places = {node: self.scratch.take(length) for node in known if node.op != "const"}
        for node, place in places.items():
            place.store(known[node].to_real(real))
        results = [self.scratch.take(length) for _ in each.folds]
        for place in results:
            place.store(self.shape)

        def of_row(row: Value) -> dict[Node, Value]:
            own = {}
            for node in known:
                if node in places:
                    x = (places[node] + row * self.size).load(real).to_real(each.real).spread(shape)
                    own[node] = x.differs(0) if known[node].element == "i1" else x
                else:
                    own[node] = strip.read(node, shape)
            return own

        if goes_down:
            self._down(each, strip, of_row, shape)
            return []
        with code.loop(0, strip.tables.rows) as rows:
            row = rows.index
            folded = self._one_row(each, strip, of_row(row), row, shape)
            for place, x in zip(results, folded, strict=True):
                (place + row * self.size).store(x.to_real(real))
        return [place.load(real, self.shape) for place in results]

    def _one_row(
        self, each: _Pass, strip: Strip, known: dict[Node, Value], row: Value, shape: Value
    ) -> list[Value]:
        """The last vector overlaps the one before, and its lanes that do are masked out."""
        code, job, width = self.code, self.job, each.width
        whole, lanes = width - width % shape.size, shape.listing(range(shape.size))

        totals = strip.tables.of(row)
        with code.loop(0, width, whole, _empty(each.folds, shape)) as spans:
            first = spans.index.at_most(width - shape.size)
            live = ~(lanes < (spans.index - first).cast("sitofp", each.real).spread(shape))
            stop = spans.index.equals(0).select(whole, first + 1)
            with code.loop(first, stop, shape.size, spans.carried) as columns:
                k = columns.index
                self._fetch_ahead(each, strip, row, k, shape)
                scope = self._at(each, strip, known, row, k, shape)
                columns.carried = _folded(each.folds, columns.carried, scope)
                for j in each.totals:
                    self._add(totals, j, k, scope(job.totals[j]), live)
                for j in each.stores:
                    strip.outputs[j].moved(row, k).transposed().write(scope(job.stores[j]))
            spans.carried = list(map(live.select, columns.carried, spans.carried))
        return _finished(each.folds, spans.carried, Value.sum, Value.largest)

    def _fetch_ahead(self, each: _Pass, strip: Strip, row: Value, k: Value, shape: Value) -> None:
        """A loop that is slow to compute asks for what the quick ones would otherwise wait for."""
        computed = [x for x in each.needed if x in each.keeps or not self._is_at_hand(x)]
        if any(node.op in ELEMENTARY for node in computed):
            inputs = [strip.view_of(x) for x in self.job.nodes if x.op == "input" and x.width]
            for views, at in ((inputs, row + self.rows), (strip.outputs, row)):
                for view in (view for view in views if view.width == each.width):
                    view.moved(at, k).transposed().prefetch(shape.size, ahead=0)

    def _down(
        self, each: _Pass, strip: Strip, of_row: Callable[[Value], dict[Node, Value]], shape: Value
    ) -> None:
        """The totals of some columns stay in registers until the strip's last row."""
        code, job, lanes = self.code, self.job, shape.listing(range(shape.size))
        empty = [shape.like(0.0 if j < job.sums else -math.inf) for j in each.totals]
        with code.loop(0, each.width, shape.size) as columns:
            k = columns.index.at_most(each.width - shape.size)
            live = ~(lanes < (columns.index - k).cast("sitofp", each.real).spread(shape))
            with code.loop(0, strip.tables.rows, carried=empty) as rows:
                scope = self._at(each, strip, of_row(rows.index), rows.index, k, shape)
                pairs = zip(rows.carried, each.totals, strict=True)
                rows.carried = [scope.fold(x, job.totals[j], j < job.sums) for x, j in pairs]
            for j, x in zip(each.totals, rows.carried, strict=True):
                self._add(strip.tables.of(k.like(0)), j, k, x, live)

    def _at(
        self,
        each: _Pass,
        strip: Strip,
        known: dict[Node, Value],
        row: Value,
        k: Value,
        shape: Value,
    ) -> Scope:
        """For one vector along a row. It stores what later loops need."""

        def kept(node: Node) -> Value:
            return self.kept[node] + (row * each.width + k) * self.size

        def read(node: Node) -> Value:
            if node in self.kept and node not in each.keeps:
                return kept(node).load(self.job.real, shape)
            if node in self.job.counters:
                return k.cast("sitofp", each.real).spread(shape) + shape.listing(range(shape.size))
            return strip.view_of(node).moved(row, k).transposed().read(shape)

        scope = self._scope(each, strip, known, read)
        for node in each.keeps:
            kept(node).store(scope(node))
        return scope

    def _add(self, totals: Value, j: int, column: Value, x: Value, live: Value) -> None:
        place, x = self._total(totals, j, column), x.to_real("double")
        held = place.load("double", x)
        place.store(live.select(held + x if j < self.job.sums else held.at_least(x), held))

    def _scope(
        self, each: _Pass, strip: Strip, known: dict[Node, Value], read: Callable[[Node], Value]
    ) -> Scope:
        stored = [node for node in self.kept if node not in each.keeps]
        return Scope(each.real, read, known, stored, shares_code=strip.scope.shares_code)

    def _vector(self, start: Value, column: Value) -> Value:
        return start + column * (self.shape.size * self.size)

    def _total(self, totals: Value, j: int, column: Value) -> Value:
        return totals + (column + self.job.offsets[j]) * 8


# A fold carries a sum, and for a maximum the largest too. There the sum only catches NaN.


def _empty(folds: list[Node], shape: Value) -> list[Value]:
    return [shape.like(x) for node in folds for x in (0.0, -math.inf)[: 1 + (node.op == "row_max")]]


def _folded(folds: list[Node], carried: list[Value], scope: Scope) -> list[Value]:
    held, following = iter(carried), []
    for node in folds:
        (term,) = node.args
        if node.op == "row_sum":
            following.append(scope.fold(next(held), term, is_sum=True))
        else:
            x = scope.number(term)
            spoilt = x.equals(x).select(next(held), x) if _may_be_nan(term) else next(held)
            following += [spoilt, next(held).at_least(x)]
    return following


def _may_be_nan(node: Node) -> bool:
    if node.op in ("where", "neg") and all(arg.depth < 2 for arg in node.args[-2:]):
        return any(map(_may_be_nan, node.args[-2:]))
    return node.op not in ("const", "per_column") or bool(np.isnan(node.value).any())


def _finished(
    folds: list[Node],
    carried: list[Value],
    add_up: Callable[[Value], Value],
    largest: Callable[[Value], Value],
) -> list[Value]:
    take = partial(next, iter(carried))
    return [
        add_up(take()) + largest(take()) if node.op == "row_max" else add_up(take())
        for node in folds
    ]
