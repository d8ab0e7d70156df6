"""Fold a batch into a state: every metric and every check in one pass over the rows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any, TypeVar

import numpy as np

from lossmith.engine.graph import (
    ONE,
    Node,
    equal,
    source,
    substitute,
    walk,
    where,
)
from lossmith.engine.program import Program, to_host
from lossmith.errors import InputError
from lossmith.formula.readers import Form, Reading, Shape
from lossmith.formula.tasks import REGRESSION
from lossmith.inputs import rules as checks
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array
from lossmith.inputs.groups import WHOLE, cells_of
from lossmith.inputs.labels import SAMPLE
from lossmith.scoring.collecting import Collector
from lossmith.scoring.gram import Gram
from lossmith.scoring.layout import Inputs, Layout
from lossmith.scoring.scheme import Request, scheme_for
from lossmith.scoring.state import State
from lossmith.scoring.totals import Totals

T = TypeVar("T")
_Pass = tuple[list[Any], list[Any]]  # a program's results, and the centres of its moments

_MOST_RETRIES = 3
_FAR, _FAR_IN_A_CELL = 2.0, 10.0  # standard deviations between a mean and its guessed centre
_LIGHTEST, _HEAVIEST = 1e-30, 1e30  # total weights whose powers are safely in range


class Plan:
    """The program for one request on batches of one layout."""

    def __init__(self, request: Request, layout: Layout) -> None:
        self.scheme = scheme_for(request, tuple(shape for shape, _ in layout.readings))
        self.layout, self.inputs = layout, Inputs(request, layout)

    def _totals(self, *, masked: bool = True) -> tuple[list[Node], list[Node]]:
        """The sums, which end with the tallies of bad and omitted rows, and the maxima."""
        scheme, inputs, moments = self.scheme, self.inputs, self.scheme.moments
        weighted = partial(inputs.weighted, masked=masked)
        sums = [weighted(moments.product(t), t.weight_power) for t in moments.slots]
        sums += map(weighted, scheme.addends)
        maxima = [where(inputs.counts, inputs.concrete(x), -math.inf) for x in scheme.maxima]
        return [*sums, *inputs.tallies(sums[len(moments.slots) :])], maxima

    @cached_property
    def _program(self) -> Program:
        return Program(*self._totals())

    @cached_property
    def _unmasked(self) -> Program:
        return Program(*self._totals(masked=False))

    @cached_property
    def _with_cells(self) -> Program:
        sums, maxima = self._totals()
        return Program([*sums, *self._collect.cell_sums], maxima)

    def _pass(self, values: Mapping[str, Any], rows: int) -> list[Any]:
        """Masking the rows of weight 0 takes a third of the time, and is seldom needed."""
        if self.layout.weighted and not (self.layout.omit or self.layout.ignores):
            totals = self._unmasked(values, rows)
            if np.isfinite(sum(totals)).all():
                return totals
        return self._program(values, rows)

    @cached_property
    def _grouped(self) -> tuple[Program, Program]:
        """With one centre for all the cells, and with each row's own centre as an input."""
        sums, maxima = self._totals()
        own = {c: source(c.value, c.width) for c in self.scheme.moments.centres}
        return Program([*sums, ONE], maxima), Program(substitute([*sums, ONE], own), maxima)

    @cached_property
    def _collect(self) -> Collector:
        return Collector(self.scheme, self.inputs)

    @cached_property
    def _gram(self) -> Gram:
        return Gram([gap.args[0] for gap in self.scheme.crossed], self.inputs)

    def fold(self, batch: Batch, readings: Sequence[Reading]) -> State:
        """The batch's state. The caller silences NumPy's floating-point warnings."""
        scheme, rows = self.scheme, len(batch)
        columns = self.inputs.columns(batch, readings)
        values: dict[str, Any] = {name: column.values for name, column in columns.items()}
        values["scale"] = 1.0
        cells, places = cells_of(batch) if batch.by or batch.cluster or batch.per else (WHOLE, None)
        by_sums = places is None and scheme.summaries and self._collect.needs_only_sums(readings)
        program = self._with_cells if by_sums else self._pass
        for _ in range(2):
            if places is None:
                found = self._fold_whole(program, values, rows)
            else:
                found = self._fold_cells(values, places, len(cells.segment))
            totals, (bad, omitted, *others) = self._named(*found)
            if bad if places is None else bad.any():
                self.inputs.explain(batch, columns)
            if not (self.layout.weighted and self._rescale(values, rows, totals)):
                break

        state = State(
            scheme, totals, rows, int(omitted if places is None else omitted.sum()), values["scale"]
        )
        for total in totals.sums:
            if not (np.isfinite(total).all() if total.ndim else math.isfinite(total)):
                self.inputs.explain(batch, columns)
                state.infinite = self._count_infinite(batch, values, totals)
                break
        state.orders = tuple([column.order for column in batch.by])
        state.seen = tuple([reading.seen for reading in readings])
        for reading in readings:
            if reading.shape.width and not reading.shape.classes:
                state.headers = next((c.headers for c in reading.columns if c.headers), None)
        if scheme.crossed:
            state.gram = self._gram(values, rows)
        if by_sums:
            state.summaries = self._collect.from_sums(others, values["scale"], readings)
        elif scheme.summaries:
            state.summaries = self._collect(values, rows, readings, places, len(cells.segment))
        if places is not None:
            seen = others[0] > 0  # the last tally is of each cell's rows
            state.cells, state.totals = cells.take(seen), totals.take(seen)
            moved = np.cumsum(seen) - 1
            state.summaries = [x.pooled(moved, moved[-1] + 1) for x in state.summaries]
        return state

    def _named(self, results: list[Any], centres: list[Any]) -> tuple[Totals, list[Any]]:
        """A program's results as totals, and the tallies that follow the sums."""
        a, c = len(self.scheme.moments.slots), len(results) - len(self.scheme.maxima)
        b = a + len(self.scheme.addends)
        return Totals(results[:a], results[a:b], results[c:], centres), results[b:c]

    @np.errstate(all="ignore")
    def plain_score(self, y: Array, p: Array, w: Array | None) -> float | None:
        """The one score of two flat arrays, skipping the state. None if anything needs saying."""
        scheme, values = self.scheme, dict(zip(self.inputs.names, (y, p, w), strict=False))
        found, (bad, _) = self._named(self._pass({**values, "scale": 1.0}, len(y)), [])
        if bad or not _LIGHTEST < found.moments[1] < _HEAVIEST:
            return None
        totals = (*found.moments, *found.sums, *found.maxima)
        score, *guards = scheme.finish(dict(zip(scheme.total_names, totals, strict=True)))
        is_sound = math.isfinite(sum(found.sums) + score) and not any(guards)
        return float(score) if is_sound else None

    def _rescale(self, values: dict[str, Any], rows: int, totals: Totals) -> bool:
        """Bring very large or very small weights into range. True if the pass must be repeated."""
        if (
            values["scale"] != 1
            or not totals.counted.any()
            or _LIGHTEST < totals.weight.sum() < _HEAVIEST
        ):
            return False
        counts = checks.rows_where(self.inputs.counts, values, rows)
        heaviest = np.max(to_host(values["w"]), where=counts, initial=0)
        values["scale"] = 2.0 ** min(1000, -math.frexp(heaviest)[1])
        return True

    def _fold_whole(self, program: Callable[..., Any], values: dict[str, Any], rows: int) -> _Pass:
        moments = self.scheme.moments
        centres = self._guess_centres(values, rows) if moments.variables else []
        sums = program(values, rows)
        for _ in range(_MOST_RETRIES if centres else 0):
            if not moments.are_far(sums, _FAR).any():
                break
            centres = self._centre(values, moments.means(centres, sums))
            sums = program(values, rows)
        return sums, centres

    def _fold_cells(self, values: dict[str, Any], places: Array, size: int) -> _Pass:
        moments, (shared, separate) = self.scheme.moments, self._grouped
        values |= {name: to_host(values[name]) for name in self.inputs.names}
        guessed = self._guess_centres(values, len(places)) if moments.variables else []
        sums = shared.by_group(values, places, size)
        centres = [centre + np.zeros(size) for centre in guessed]
        for _ in range(_MOST_RETRIES if centres else 0):
            is_far = moments.are_far(sums, _FAR_IN_A_CELL)
            if not is_far.any():
                break
            # Only the rows of those cells are taken again, each about its own cell's mean.
            means, rows = moments.means(centres, sums), np.flatnonzero(is_far[places])
            centres = [np.where(is_far, new, old) for new, old in zip(means, centres, strict=True)]
            some = values | {name: values[name][rows] for name in self.inputs.names}
            self._centre(some, [centre.T[places[rows]] for centre in centres])
            again = separate.by_group(some, places[rows], size)
            sums = [np.where(is_far, new, old) for new, old in zip(again, sums, strict=True)]
        return sums, centres

    def _guess_centres(self, values: dict[str, Any], rows: int) -> list[Any]:
        moments = self.scheme.moments
        zeros = [np.zeros((x.width, 1) if x.width else ()) for x in moments.variables]
        self._centre(values, zeros)
        sample = {name: values[name][:: rows // SAMPLE + 1] for name in self.inputs.names}
        totals = self._program({**values, **sample}, len(sample[self.inputs.names[0]]))
        return self._centre(values, moments.means(zeros, totals))

    def _centre(self, values: dict[str, Any], centres: list[Any]) -> list[Any]:
        values.update(zip((c.value for c in self.scheme.moments.centres), centres, strict=True))
        return centres

    def _count_infinite(
        self, batch: Batch, values: Mapping[str, Any], totals: Totals
    ) -> Counter[int]:
        """Account for sums that are not finite although the input is valid."""
        scheme = self.scheme
        sums = dict(zip(scheme.addends, totals.sums, strict=True))
        infinite: Counter[int] = Counter()
        for position, target in enumerate(scheme.targets):
            for node in walk([target.graph]):
                if node.op in ("mean", "total") and not np.isfinite(sums[node.args[0]]).all():
                    loss = self.inputs.concrete(node.args[0])
                    name = str(target.metric)
                    infinite[position] = self.infinite_rows(name, loss, batch, values)
                    if not infinite[position] or np.isnan(sums[node.args[0]]).any():
                        raise InputError(
                            f"{name} cannot be computed: its sum over the rows overflows float64. "
                            "Change the units of the values."
                        )
        return infinite

    def infinite_rows(self, name: str, loss: Node, batch: Batch, values: Mapping[str, Any]) -> int:
        """The number of rows whose loss is infinite. One whose loss is NaN is an error."""

        def unless(holds: Node) -> Array:
            return checks.rows_where(
                self.inputs.counts & ~checks.all_hold([holds]), values, len(batch)
            )

        is_nan = unless(equal(loss, loss))
        if is_nan.any():
            raise InputError(
                f"The formula of {name} is NaN in {batch.describe(is_nan, 'of the input')}. Look "
                "there for 0 / 0, inf - inf, the logarithm or root of a negative number, or logits "
                "that are all -inf."
            )
        return int(unless(abs(loss) < math.inf).sum())


@lru_cache(maxsize=256)
def _plan_for(request: Request, layout: tuple[Any, ...]) -> Plan:
    return Plan(request, Layout(*layout))


def plain_plan(request: Request, weighted: bool) -> Plan | None:
    """The plan for `Plan.plain_score`, if the request is of numbers and needs only plain sums."""
    (metric,) = request.metrics
    if (
        metric.task != REGRESSION
        or metric.definition.columns
        or metric.option("ignore_index") is not None
    ):
        return None
    plan = _plan_for(request, (((Shape(), (Form("plain"),) * 2),), weighted, False))
    return None if plan.scheme.moments.variables or plan.scheme.summaries else plan


def with_plan(
    request: Request, batch: Batch, nan_policy: str, run: Callable[[Plan, Batch, list[Reading]], T]
) -> T:
    """Read a batch that has rows, and run the plan for its layout."""
    readings = [reader.read(batch) for reader in request.readers]
    forms = tuple([reading[:2] for reading in readings])
    plan = _plan_for(request, (forms, bool(batch.weight), omits(nan_policy), bool(batch.ignored)))
    try:
        return run(plan, batch, readings)
    except InputError:
        if batch.is_unusual or all(f[0].coding not in ("zero_one", "signed") for _, f in forms):
            raise
    return with_plan(request, replace(batch, is_unusual=True), nan_policy, run)


def fold(request: Request, batch: Batch, nan_policy: str) -> State:
    return with_plan(request, batch, nan_policy, Plan.fold)


def omits(nan_policy: str) -> bool:
    if nan_policy not in ("raise", "omit"):
        raise InputError(f'nan_policy must be "raise" or "omit", not {nan_policy!r}.')
    return nan_policy == "omit"
