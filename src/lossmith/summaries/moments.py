"""Weighted sums of powers about a centre, which merge without cancellation.

The centre need not be the mean, only near it. That lets one pass take all the sums, about a centre
guessed from a sample, and the exact mean is then ``centre + first sum / weight``.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from operator import mul, or_
from typing import Any, NamedTuple

import numpy as np

from lossmith.engine.graph import ONE, Node, parameter
from lossmith.engine.tracing import Tracer


class Term(NamedTuple):
    """The sum of ``weight ** weight_power * product((variable - centre) ** power)``."""

    weight_power: int
    powers: tuple[tuple[int, int], ...] = ()  # (variable, power), sorted, no power 0

    def power_of(self, variable: int) -> int:
        return dict(self.powers).get(variable, 0)

    def with_power(self, variable: int, power: int) -> "Term":
        powers = {**dict(self.powers), variable: power}
        return Term(self.weight_power, tuple(sorted(item for item in powers.items() if item[1])))


COUNT, WEIGHT = Term(0), Term(1)


class Moments:
    """Which sums are kept. With each come all the lower ones, which a change of centre needs."""

    def __init__(self, variables: Sequence[Node], terms: Iterable[Term] = ()) -> None:
        self.variables = variables
        self.centres = [parameter(f"centre{v}", x.width) for v, x in enumerate(variables)]
        self.slots: dict[Term, int] = {}
        spreads = (WEIGHT.with_power(v, 2) for v in range(len(variables)))
        for term in [COUNT, WEIGHT, *spreads, *terms]:
            self._add(term)
        self._spreads = [
            [self.slots[WEIGHT.with_power(v, power)] for power in range(3)]
            for v in range(len(variables))
        ]

    def _add(self, term: Term) -> None:
        if term not in self.slots:
            for variable, power in term.powers:
                self._add(term.with_power(variable, power - 1))
            self.slots[term] = len(self.slots)

    def product(self, term: Term) -> Node:
        """A term's value in one row, before weighting."""
        factors = [self.variables[v] - self.centres[v] for v, n in term.powers for _ in range(n)]
        return reduce(mul, factors, ONE)

    def offset_and_variance(self, variable: int, sum_at: Callable[[int], Any]) -> tuple[Any, Any]:
        """How far the mean lies from the centre, and the variance. Works on numbers and nodes."""
        weight, first, second = map(sum_at, self._spreads[variable])
        offset = first / weight
        return offset, second / weight - offset * offset

    def covariance(self, a: int, b: int, sum_at: Callable[[int], Any]) -> Any:
        both = WEIGHT.with_power(a, 1).with_power(b, 1 + (a == b))
        offsets = [self.offset_and_variance(v, sum_at)[0] for v in (a, b)]
        return sum_at(self.slots[both]) / sum_at(self.slots[WEIGHT]) - offsets[0] * offsets[1]

    def means(self, centres: Sequence[Any], sums: Sequence[Any]) -> list[Any]:
        """The best centres: the means, or the present centres where there is no finite mean."""
        means = [
            c + self.offset_and_variance(v, sums.__getitem__)[0] for v, c in enumerate(centres)
        ]
        return [
            m if not m.ndim and math.isfinite(m) else np.where(np.isfinite(m), m, c)[()]
            for m, c in zip(means, centres, strict=True)
        ]

    def are_far(self, sums: Sequence[Any], deviations: float) -> Any:
        """For each cell, whether some centre was that far from its mean, which costs digits."""
        pairs = (self.offset_and_variance(v, sums.__getitem__) for v in range(len(self.variables)))
        masks = (d * d > deviations**2 * variance for d, variance in pairs)
        return reduce(or_, (mask.any(axis=0) if mask.ndim > 1 else mask for mask in masks))

    def moved(self, sums: Sequence[Any], old: Sequence[Any], new: Sequence[Any]) -> list[Any]:
        """The sums about other centres, by the binomial theorem."""
        sums = list(sums)
        for variable, (before, after) in enumerate(zip(old, new, strict=True)):
            if isinstance(step := before - after, Tracer) or np.any(step):
                sums = self.moved_one(sums, variable, step)
        return sums

    def moved_one(self, sums: Sequence[Any], variable: int, step: Any) -> list[Any]:
        """The sums about a centre of one variable that is lower by `step`."""
        sums = list(sums)
        # Pascal's triangle, a row at a time: each rule adds step times the next lower power.
        for slot, lower in self._expansions[variable]:
            sums[slot] = sums[slot] + step * sums[lower]
        return sums

    @cached_property
    def _expansions(self) -> list[list[tuple[int, int]]]:
        expansions = []
        for v in range(len(self.variables)):
            terms = sorted(self.slots, key=lambda term: -term.power_of(v))
            expansions.append(
                [
                    (self.slots[term], self.slots[term.with_power(v, term.power_of(v) - 1)])
                    for lowest in range(terms[0].power_of(v))
                    for term in terms
                    if term.power_of(v) > lowest
                ]
            )
        return expansions
