"""Take plain arrays straight to a kernel, which checks them and finishes the score itself.

For a hundred rows, reading a batch would be nearly all the work. A shortcut guesses how the arrays
would be read. If the guess is wrong, or anything needs saying, it gives way to the whole path.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import chain
from operator import and_, or_
from typing import Any

import numpy as np

from lossmith.engine.graph import ONE, Node, constant, equal, parameter, source, substitute, where
from lossmith.engine.program import Program
from lossmith.formula.bound import BoundFormula
from lossmith.formula.counted import COUNTS, PAIRS, THRESHOLD
from lossmith.formula.readers import Form
from lossmith.inputs.columns import Array
from lossmith.inputs.decisions import doubts_about_labels
from lossmith.scoring.folding import FAR, HEAVIEST, LIGHTEST, MOST_RETRIES
from lossmith.scoring.passes import Results
from lossmith.scoring.plan import Plan, plan_for
from lossmith.scoring.rowwise import RowGraphs, row_graphs
from lossmith.scoring.scheme import Request, Target
from lossmith.summaries.rows import Sample

Kernel = Callable[..., list[float] | None]  # whose first result is NaN if it is not to be used

_FEW = 64  # rows that tell a wrong guess, or where a mean lies
_MOST_SHAPES = 64


class Shortcut:
    """To a formula's score or, given `graphs`, to their values in each row."""

    def __init__(self, formula: BoundFormula, graphs: RowGraphs | None = None) -> None:
        self._request, self._graphs = Request((formula,)), graphs
        self._reader, self._columns = formula.reader, formula.definition.columns
        self._kernels: dict[tuple[Any, ...], list[Kernel]] = {}

    def __call__(
        self, y: Any, p: Any, w: Any, columns: Mapping[str, Any] | None, *out: Array
    ) -> float | None:
        if type(y) is not np.ndarray or type(p) is not np.ndarray:
            return None
        arrays: tuple[Any, ...] = y, p
        if columns:
            if len(columns) != len(self._columns):
                return None
            arrays += tuple(map(columns.get, self._columns))
        arrays += out if w is None else (w, *out)
        shapes = ((), ()) if y.ndim == p.ndim == 1 else (y.shape[1:], p.shape[1:])
        key = shapes, y.dtype, p.dtype, w is not None
        kernels = self._kernels.get(key)
        if kernels is None:
            kernels = self._make(key)
        if len(kernels) > 1 and y.size > _FEW * _FEW:
            kernels = _suited(kernels, _first(arrays))
        for kernel in kernels:
            found = kernel(*arrays)
            if found and found[0] == found[0]:
                return found[0]
        return None

    def _make(self, key: tuple[Any, ...]) -> list[Kernel]:
        shapes, y_type, p_type, weighted = key
        reader, kernels = self._reader, []
        is_table = all(len(shape) < 2 and min(shape, default=2) > 1 for shape in shapes)
        is_by_cell = shapes[0] and self._request.metrics[0].option("multioutput") == "cells"
        if (
            is_table
            and not is_by_cell
            and reader.ignore_index is None
            and reader.class_axis is None
        ):
            are_whole = y_type.kind in "iub" and p_type.kind in "iub"
            for reading in reader.likely(sum(shapes[0]), sum(shapes[1]), are_whole):
                plan = plan_for(self._request, ((reading,), weighted, False, False))
                if plan.scheme.summaries and not _of_counts(plan):
                    kernels = _to_summary(plan)
                    break
                kernels.append(_to_rows(plan, self._graphs) if self._graphs else _to_score(plan))
        if len(self._kernels) >= _MOST_SHAPES:
            self._kernels.clear()
        self._kernels[key] = kernels
        return kernels


def _to_rows(plan: Plan, graphs: RowGraphs) -> Kernel:
    wanted, stores, _ = row_graphs(plan, graphs)
    return _bind(plan, wanted, stores, lambda found: [_only_if(found, [found.others[0] > 0], 0.0)])


def _to_score(plan: Plan) -> Kernel:
    scheme, moments = plan.scheme, plan.scheme.moments
    wanted = plan.graphs(masked=False)
    of_counts = _of_counts(plan)
    if any(node.width for node in chain(*wanted)):
        return lambda *_: None
    arrays = [source(name) for name in plan.inputs.names[:2]]
    are_labels = plan.layout.readings[0][1][0] == Form("code")
    others: list[Node] = []
    extremes, settled = doubts_about_labels(*arrays) if are_labels else ([], lambda: [])
    if of_counts:
        extremes, (others, settled) = [], _four_counts(plan)

    def finish(found: Results) -> list[Node]:
        own = len(scheme.maxima)
        totals = [*found.moments, *found.sums, *found.maxima[:own]]
        known = dict(zip(map(parameter, scheme.total_names), totals, strict=True))
        if of_counts:
            known |= zip(COUNTS, found.others, strict=False)
        score, *guards = substitute([of_counts] if of_counts else scheme.finished, known)
        weight = found.moments[1]
        holds = [weight > LIGHTEST, weight < HEAVIEST, abs(score) < math.inf]
        holds += [*(~guard for guard in guards), *settled(*found.others, *found.maxima[own:])]
        means = []
        for v, centre in enumerate(moments.centres):
            offset, variance = moments.offset_and_variance(v, found.moments.__getitem__)
            holds.append(offset * offset <= FAR**2 * variance)
            means.append(centre + offset)
        return [_only_if(found, holds, score), *means]

    wanted = wanted._replace(others=others, maxima=[*wanted.maxima, *extremes])
    kernel = _bind(plan, wanted, (), finish)
    return partial(_centred, kernel, [0.0] * len(moments.centres)) if moments.centres else kernel


def _to_summary(plan: Plan) -> list[Kernel]:
    """For a few rows. The kernel checks them, and writes what the summary keeps."""
    graph, task = plan.scheme.targets[0].graph, plan.scheme.targets[0].metric.task
    is_flat = graph.op == "summary" and not any(x.width for x in graph.args)
    if not is_flat or plan.layout.weighted or task.is_decision or task.has_label_columns:
        return []
    write, recipe, count = _to_rows(plan, _kept), graph.value, len(graph.args)

    @np.errstate(all="ignore")
    def kernel(*arrays: Array) -> list[float] | None:
        if len(arrays[0]) > _FEW * _FEW:
            return None
        kept = list(np.empty((count, len(arrays[0]))))
        if write(*arrays, *kept) != [0]:
            return None
        rows = recipe.kind.collect(Sample(kept), 1, [None] * count)
        return [recipe.finish(rows, *recipe.options).values.item()]

    return [kernel]


def _kept(target: Target) -> Sequence[Node]:
    return target.graph.args


def _of_counts(plan: Plan) -> Node | None:
    """The score as a graph over the four counts, if it is made from a confusion of two classes."""
    (target,), forms = plan.scheme.targets, plan.layout.readings[0][1]
    graph = target.graph.value.of_two_classes if target.graph.op == "summary" else None
    if graph is None or forms[1].width:
        return None
    return substitute([graph], {THRESHOLD: constant(target.metric.option("threshold"))})[0]


def _four_counts(plan: Plan) -> tuple[list[Node], Callable[..., list[Node]]]:
    """Sums, and what they must show: that the classes are 0 and 1, and that both are true."""
    inputs, (y, p) = plan.inputs, plan.scheme.summaries[0][1]
    cells = [inputs.concrete(equal(y, i) & equal(p, j)) for i, j in PAIRS]
    sums = [
        *(where(cell, inputs.weighted(ONE, masked=False), 0) for cell in cells),
        ~reduce(or_, cells),
    ]
    return sums, lambda tp, fp, fn, tn, others: [tp + fn > 0, fp + tn > 0, equal(others, 0)]


def _bind(
    plan: Plan, wanted: Results, stores: Sequence[Node], finish: Callable[[Results], list[Node]]
) -> Kernel:
    program = Program(list(chain(*wanted._replace(maxima=()))), wanted.maxima, stores)
    arguments = [*plan.inputs.held, *plan.scheme.moments.centres * (not stores)]
    return program.bind(arguments, lambda totals, _: finish(wanted.like(totals)), {"scale": 1.0})


def _only_if(found: Results, holds: list[Node], result: Node | float) -> Node:
    holds += [equal(count, 0) for count in (*found.doubtful, *found.noted)]
    holds += [abs(total) < math.inf for total in found.sums]
    return where(reduce(and_, holds), result, math.nan)


def _centred(kernel: Kernel, zeros: list[float], *arrays: Array) -> list[float] | None:
    """About the means of the first rows and, if those are far out, about the means themselves."""
    found = kernel(*_first(arrays), *zeros)
    for _ in range(MOST_RETRIES - 1):
        found = found and kernel(*arrays, *[x if x == x else 0.0 for x in found[1:]])
        if not found or _holds(found):
            break
    return found


def _suited(kernels: list[Kernel], arrays: list[Any]) -> list[Kernel]:
    return [kernel for kernel in kernels if (found := kernel(*arrays)) and _holds(found)]


def _first(arrays: Sequence[Any]) -> list[Any]:
    return [x[:_FEW] if type(x) is np.ndarray and x.ndim else x for x in arrays]


def _holds(found: list[float]) -> bool:
    return found[0] == found[0]
