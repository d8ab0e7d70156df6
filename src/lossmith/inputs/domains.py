"""The values that a metric takes in and gives out."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from lossmith.engine.graph import Node, apply, equal
from lossmith.errors import InputError


@dataclass(frozen=True)
class Interval:
    """A range of numbers, written as in mathematics: ``[0, 1]`` or ``(0, inf)``."""

    low: float
    high: float
    includes_low: bool = False
    includes_high: bool = False

    @classmethod
    def parse(cls, text: str) -> Interval:
        try:
            low, high = map(float, text.strip()[1:-1].split(","))
            ends = (
                {"[": True, "(": False}[text.strip()[0]],
                {"]": True, ")": False}[text.strip()[-1]],
            )
        except (ValueError, KeyError, AttributeError):
            low = high = math.nan
        if not low < high:
            raise InputError(f"Write an interval such as '(0, inf)' or '[0, 1]', not {text!r}.")
        return cls(low, high, *ends)

    def holds(self, x: Node) -> Node:
        """The mask of values inside. NaN is never inside."""
        if self == REAL:
            return abs(x) < math.inf
        above = x >= self.low if self.includes_low else x > self.low
        return above & (x <= self.high if self.includes_high else x < self.high)

    def __contains__(self, x: float) -> bool:
        above = x >= self.low if self.includes_low else x > self.low
        return bool(above and (x <= self.high if self.includes_high else x < self.high))

    def __str__(self) -> str:
        opening, closing = "[" if self.includes_low else "(", "]" if self.includes_high else ")"
        return f"{opening}{self.low + 0.0:.15g}, {self.high + 0.0:.15g}{closing}"


class Whole(Interval):
    """The few whole numbers in a closed range, such as the values of a flag."""

    def holds(self, x: Node) -> Node:
        return super().holds(x) & equal(apply("floor", x), x)

    def __str__(self) -> str:
        return "{" + ", ".join(map(str, range(int(self.low), int(self.high) + 1))) + "}"


REAL = Interval(-math.inf, math.inf)
EXTENDED_REAL = Interval(-math.inf, math.inf, includes_low=True, includes_high=True)
POSITIVE = Interval(0, math.inf)
NON_NEGATIVE = Interval(0, math.inf, includes_low=True)
UNIT = Interval(0, 1, includes_low=True, includes_high=True)
FLAG = Whole(0, 1, includes_low=True, includes_high=True)


@dataclass(frozen=True)
class Domain:
    """The values that the truth, the prediction, and any named outputs and columns may take."""

    truth: Interval = REAL
    prediction: Interval = REAL
    named: Mapping[str, Interval] = field(default_factory=dict, hash=False)
