"""Fold a batch into a state: every metric and every check in one pass over the rows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np

from lossmith.core import checks
from lossmith.core.batch import Batch
from lossmith.core.columns import Array
from lossmith.core.labels import SAMPLE, Labels
from lossmith.core.layout import Inputs, Layout
from lossmith.core.readers import Reading
from lossmith.core.scheme import Request, input_position, scheme_for
from lossmith.core.state import State
from lossmith.core.summaries import Sample
from lossmith.engine.algebra import simplify
from lossmith.engine.graph import (
    TRUE,
    Node,
    equal,
    walk,
    where,
)
from lossmith.engine.program import Program, to_host
from lossmith.errors import InputError

T = TypeVar("T")

_MOST_PASSES = 4
_LIGHTEST, _HEAVIEST = 1e-30, 1e30  # total weights whose powers are safely in range


class Plan:
    """The program for one request on batches of one layout."""

    def __init__(self, request: Request, layout: Layout) -> None:
        self.scheme = scheme_for(request, tuple(shape for shape, _ in layout.readings))
        self.layout, self.inputs = layout, Inputs(request, layout)

    @cached_property
    def _program(self) -> Program:
        scheme, inputs, moments = self.scheme, self.inputs, self.scheme.moments
        sums = [inputs.weighted(moments.product(t), t.weight_power) for t in moments.slots]
        sums += map(inputs.weighted, scheme.addends)
        maxima = [where(inputs.counts, inputs.concrete(x), -math.inf) for x in scheme.maxima]
        return Program([*sums, *inputs.tallies(sums[len(moments.slots) :])], maxima)

    def fold(self, batch: Batch, readings: Sequence[Reading]) -> State:
        """The batch's state. The caller silences NumPy's floating-point warnings."""
        scheme, moments, rows = self.scheme, self.scheme.moments, len(batch)
        columns = self.inputs.columns(batch, readings)
        values: dict[str, Any] = {name: column.values for name, column in columns.items()}
        values["scale"] = 1.0
        centres = self._guess_centres(values, rows) if moments.variables else []
        first_addend, first_tally = len(moments.slots), len(scheme.weight_powers)
        for attempt in range(_MOST_PASSES):
            totals = self._program(values, rows)
            if totals[first_tally]:
                self.inputs.explain(batch, columns)
            if attempt == _MOST_PASSES - 1:
                break
            if self.layout.weighted and totals[0] and not _LIGHTEST < totals[1] < _HEAVIEST:
                heaviest = np.max(
                    to_host(values["w"]),
                    where=checks.rows_where(self.inputs.counts, values, rows),
                    initial=0,
                )
                values["scale"] = 2.0 ** min(1000, -math.frexp(heaviest)[1])
            elif centres and not moments.are_near(totals):
                centres = self._centre(values, moments.means(centres, totals))
            else:
                break

        _, omitted = totals.pop(first_tally), totals.pop(first_tally)
        state = State(scheme, totals, centres, rows, int(omitted), values["scale"])
        for total in totals[first_addend:first_tally]:
            if not (np.isfinite(total).all() if total.ndim else math.isfinite(total)):
                self.inputs.explain(batch, columns)
                state.infinite = self._count_infinite(batch, values, totals)
                break
        for position, reading in enumerate(readings):
            if reading.shape.width and not reading.shape.classes:
                state.headers = next((c.headers for c in reading.columns if c.headers), None)
            if reading.negatives:
                state.negatives |= {(position, label) for label in reading.negatives}
        if scheme.summaries and totals[0]:
            state.summaries = self._summarise(values, rows, readings)
        return state

    def _summarise(
        self, values: dict[str, Any], rows: int, readings: Sequence[Reading]
    ) -> list[Any]:
        counts = self.inputs.counts
        kept = slice(None) if counts is TRUE else checks.rows_where(counts, values, rows)
        weights = np.asarray(to_host(values["w"])[kept], float) if self.layout.weighted else None
        arrays = {}
        for x, (node, program) in self._row_programs.items():
            if node.op == "input":
                array = to_host(values[node.value])
            else:
                array = np.empty((rows, x.width) if x.width else rows)
                program(values, rows, [array])
            arrays[x] = array[kept]

        def labels(x: Node) -> Labels | None:
            reader, position = input_position(x.value) if x.op == "input" else (0, None)
            return (
                readings[reader].labels[position]
                if position is not None and readings[reader].labels
                else None
            )

        return [
            kind.collect(Sample([arrays[x] for x in args], weights, [labels(x) for x in args]))
            for kind, args in self.scheme.summaries
        ]

    @cached_property
    def _row_programs(self) -> dict[Node, tuple[Node, Program]]:
        programs = {}
        for x in (x for _, args in self.scheme.summaries for x in args):
            (node,) = simplify([self.inputs.concrete(x)])
            # Equal rows must tie, and the two back ends can differ in the last bit of a softmax.
            is_exact = not any(part.op == "log1p" for part in walk([node]))
            programs[x] = node, Program(stores=[node], compiled=is_exact)
        return programs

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
        self, batch: Batch, values: Mapping[str, Any], totals: Sequence[Any]
    ) -> Counter[int]:
        """Account for sums that are not finite although the input is valid."""
        scheme = self.scheme
        sums = dict(zip(scheme.addends, totals[len(scheme.moments.slots) :], strict=False))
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


def with_plan(
    request: Request, batch: Batch, nan_policy: str, run: Callable[[Plan, Batch, list[Reading]], T]
) -> T:
    """Read a batch that has rows, and run the plan for its layout."""
    readings = [reader.read(batch) for reader in request.readers]
    forms = tuple([reading[:2] for reading in readings])
    plan = _plan_for(request, (forms, batch.weight is not None, omits(nan_policy)))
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
