"""Fold a batch into a state: every metric and every check in one pass over the rows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lossmith.core import checks
from lossmith.core.batch import Batch
from lossmith.core.columns import Array, Column
from lossmith.core.labels import SAMPLE, Coding
from lossmith.core.readers import Reading, Shape
from lossmith.core.scheme import Request, input_name, scheme_for
from lossmith.core.state import State
from lossmith.engine.algebra import simplify
from lossmith.engine.graph import (
    FALSE,
    ONE,
    TRUE,
    Node,
    equal,
    is_column,
    parameter,
    source,
    substitute,
    walk,
    where,
)
from lossmith.engine.program import Program
from lossmith.errors import InputError

T = TypeVar("T")

_MOST_PASSES = 4
_LIGHTEST, _HEAVIEST = 1e-30, 1e30  # total weights whose powers are safely in range


class Layout(NamedTuple):
    """The form that a batch comes in."""

    readings: tuple[tuple[Shape, Coding], ...]
    weighted: bool
    omit: bool


class Plan:
    """The program for one request on batches of one layout."""

    def __init__(self, request: Request, layout: Layout) -> None:
        self.scheme = scheme_for(request, tuple(shape for shape, _ in layout.readings))
        self.layout = layout
        self.inputs: list[Node] = []
        self.rules: list[checks.Check] = []
        self._truths: dict[Node, Node] = {}
        for reader, (shape, coding) in enumerate(layout.readings):
            self._add_inputs(reader, shape, coding)
        held = {node.value: node for node in self.inputs}
        for target in self.scheme.targets:
            coding = layout.readings[request.readers.index(target.metric.reader)][1]
            self.rules += target.metric.checks(held[target.truth.value], target.prediction, coding)

        self.weight, self.counts = ONE, TRUE
        if layout.weighted:
            self.inputs.append(source("w"))
            self.rules.append(checks.weights(source("w")))
            self.weight, self.counts = source("w") * parameter("scale"), source("w") > 0
        presence = [checks.present(x) for x in self.inputs]
        self.skipped = ~checks.all_hold(c.holds for c in presence) if layout.omit else FALSE
        self.counts &= ~self.skipped
        self._diagnosis = [*presence, *self.rules]
        self.names = [node.value for node in self.inputs]

    def _add_inputs(self, reader: int, shape: Shape, coding: Coding) -> None:
        truth = source(input_name(reader, 0), shape.width)
        held = truth if coding == "plain" else source(truth.value)
        if coding == "index":
            self._truths[truth] = where(is_column(held, shape.width), 1, 0)
            self.rules.append(checks.class_index(held, shape.width))
        elif coding != "plain":
            self._truths[truth] = held if coding == "soft" else where(equal(held, 1), 1, 0)
            self.rules.append(checks.binary_label(held, coding))
        models = range(1, self.scheme.request.models + 1)
        self.inputs += [held, *(source(input_name(reader, k), shape.width) for k in models)]

    def concrete(self, x: Node) -> Node:
        """A graph over the truth that formulas see, as a graph over the array that holds it."""
        return substitute([x], self._truths)[0]

    def weighted(self, x: Node, power: int = 1) -> Node:
        """A row's share of a sum."""
        return simplify([where(self.counts, self.weight**power * self.concrete(x), 0)])[0]

    def tallies(self, sums: Sequence[Node]) -> list[Node]:
        """Masks that count the bad rows and the omitted rows."""
        valid = checks.all_hold(c.holds for c in checks.not_implied(self.rules, sums))
        return [~(valid | self.skipped), self.skipped]

    @cached_property
    def _program(self) -> Program:
        moments = self.scheme.moments
        sums = [self.weighted(moments.product(t), t.weight_power) for t in moments.slots]
        sums += map(self.weighted, self.scheme.addends)
        maxima = [where(self.counts, self.concrete(x), -math.inf) for x in self.scheme.maxima]
        return Program([*sums, *self.tallies(sums[len(moments.slots) :])], maxima)

    def fold(self, batch: Batch, readings: Sequence[Reading]) -> State:
        """The batch's state. The caller silences NumPy's floating-point warnings."""
        scheme, moments, rows = self.scheme, self.scheme.moments, len(batch)
        columns = self.columns(batch, readings)
        values: dict[str, Any] = {name: column.values for name, column in columns.items()}
        values["scale"] = 1.0
        centres = self._guess_centres(values, rows) if moments.variables else []
        first_addend, first_tally = len(moments.slots), len(scheme.weight_powers)
        for attempt in range(_MOST_PASSES):
            totals = self._program(values, rows)
            if totals[first_tally]:
                self.explain(batch, columns)
            if attempt == _MOST_PASSES - 1:
                break
            if self.layout.weighted and totals[0] and not _LIGHTEST < totals[1] < _HEAVIEST:
                heaviest = np.max(
                    values["w"], where=checks.rows_where(self.counts, values, rows), initial=0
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
                self.explain(batch, columns)
                state.infinite = self._count_infinite(batch, values, totals)
                break
        for position, reading in enumerate(readings):
            if reading.negatives:
                state.negatives |= {(position, label) for label in reading.negatives}
        return state

    def columns(self, batch: Batch, readings: Sequence[Reading]) -> dict[str, Column]:
        columns = [column for reading in readings for column in reading.columns]
        return dict(
            zip(self.names, [*columns, batch.weight] if batch.weight else columns, strict=True)
        )

    def explain(self, batch: Batch, columns: Mapping[str, Column]) -> None:
        """Raise the error for the first rule that the batch breaks, if it breaks any."""
        checks.raise_first_failure(self._diagnosis, self.skipped, batch, columns)

    def _guess_centres(self, values: dict[str, Any], rows: int) -> list[Any]:
        moments = self.scheme.moments
        zeros = [np.zeros((x.width, 1) if x.width else ()) for x in moments.variables]
        self._centre(values, zeros)
        sample = {name: values[name][:: rows // SAMPLE + 1] for name in self.names}
        totals = self._program({**values, **sample}, len(sample[self.names[0]]))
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
                    loss = self.concrete(node.args[0])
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
            return checks.rows_where(self.counts & ~checks.all_hold([holds]), values, len(batch))

        is_nan = unless(equal(loss, loss))
        if is_nan.any():
            raise InputError(
                f"The formula of {name} gives {batch.describe(is_nan, 'of NaN')}. Look in that row "
                "for 0 / 0, inf - inf, or the logarithm or root of a negative number."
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
        if batch.is_unusual or all(coding in ("plain", "index") for _, coding in forms):
            raise
    return with_plan(request, replace(batch, is_unusual=True), nan_policy, run)


def fold(request: Request, batch: Batch, nan_policy: str) -> State:
    return with_plan(request, batch, nan_policy, Plan.fold)


def omits(nan_policy: str) -> bool:
    if nan_policy not in ("raise", "omit"):
        raise InputError(f'nan_policy must be "raise" or "omit", not {nan_policy!r}.')
    return nan_policy == "omit"
