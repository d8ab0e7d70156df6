"""The basis of an interval for a value of any size, whose error is a sum over the rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.summaries.outcomes import Influence, Outcome, spread_of
from lossmith.summaries.rows import Rows


class Estimate(NamedTuple):
    values: Array  # in each cell
    slopes: Array  # their derivatives by each row's scaled weight


class Linear(NamedTuple):
    """Nothing is computed until an interval is asked for."""

    rows: Rows
    slopes: Callable[[], Array]
    # Limits near which the value's error shrinks, so that its interval is taken on another scale.
    limits: tuple[float, float] = -np.inf, np.inf
    # For a value that errs high, because something was fitted to its rows. Given a mask of half of
    # them, it scores each half by the other's fit, which errs low.
    held_out: Callable[[Array], Estimate] | None = None
    withheld: str = ""  # why there is no interval, if there is none
    # For a ratio to something of the truth alone: the slopes if that were known.
    own_slopes: Callable[[], Array] | None = None

    def influence(self) -> Influence:
        return Influence(self.slopes(), True)

    def spread(self) -> tuple[Array, Array]:
        return spread_of(self.rows, self.influence())

    def terms(self) -> None:
        return None


def mean_of(rows: Rows, x: Array) -> Estimate:
    """Of a number for each row."""
    total = rows.sum(rows.weights)
    values = rows.sum(rows.weights * x) / total
    return Estimate(values, (x - rows.each(values)) / rows.each(total))


def stacked(rows: Rows, outcomes: Sequence[Outcome]) -> Outcome:
    """The outcomes of several outputs as one, with the basis of their plain mean."""
    if len(outcomes) == 1:
        return outcomes[0]
    bases = [x.basis for x in outcomes if isinstance(x.basis, Linear)]
    fits = [x.held_out for x in bases if x.held_out]

    def held_out(half: Array) -> Estimate:
        each = zip(*(fit(half) for fit in fits), strict=True)
        return Estimate(*(np.mean(x, axis=0) for x in each))

    basis = Linear(
        rows,
        lambda: np.mean([x.slopes() for x in bases], axis=0),
        (min(x.limits[0] for x in bases), max(x.limits[1] for x in bases)),
        held_out if fits else None,
    )
    undefined = [reason for x in outcomes for reason in x.undefined]
    return Outcome(np.array([x.values for x in outcomes]), undefined, basis)
