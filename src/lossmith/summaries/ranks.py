"""Scores in order, with the weight of the negative and of the positive rows at each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from lossmith.engine.backends.lookups import mapped, placed
from lossmith.engine.backends.runs import run_sums
from lossmith.engine.threads import run_all
from lossmith.inputs.columns import Array
from lossmith.inputs.labels import Labels
from lossmith.summaries.rows import Rows, Sample, columns_of
from lossmith.summaries.sorting import by_cell, changes, in_order, without_ties
from lossmith.summaries.spans import ROWS_WORTH_A_THREAD, Spans, in_blocks


class Slopes(NamedTuple):
    """A value's derivative by the weight of a row at each step: ``(x - centre) * scale``."""

    x: Array
    centre: Array  # of each cell, as the scale is
    scale: Array


@dataclass(frozen=True)
class Steps:
    """The distinct scores of each cell, rising. In a pair, the negatives come first."""

    spans: Spans
    weights: tuple[Array, Array]  # at each step
    totals: tuple[Array, Array]  # in each cell
    order: Array | None  # of the rows, if they have weights or are kept
    is_positive: Array  # for each row in that order
    firsts: Array | None  # where each step starts in that order, if any rows tie
    add_squares: Callable[[], tuple[Array, Array]] | None  # if the rows have weights

    @cached_property
    def squares(self) -> tuple[Array, Array]:
        """At each step, the sums of the rows' squared weights."""
        return self.add_squares() if self.add_squares else self.weights


class Ranks(Rows):
    """Of a mask of the positive rows and their scores, each of which may have several columns."""

    @classmethod
    def collect(
        cls, sample: Sample, size: int, labels: Sequence[Labels | None], *, kept: bool = False
    ) -> Self:
        truth, scores = sample.arrays
        return cls.of(
            sample._replace(arrays=[truth if truth.dtype == bool else truth == 1, scores]),
            size,
            kept=kept,
        )

    def _shrunk(self, sample: Sample) -> Sample:
        return without_ties(sample, self.size)

    @cached_property
    def steps(self) -> list[Steps]:
        """For each column."""
        columns = list(zip(*map(columns_of, self.whole.arrays), strict=True))
        threads = self.whole.arrays[1].size // ROWS_WORTH_A_THREAD
        return run_all(lambda column: self._steps(*column), columns, threads)

    def of_rows(self, column: int, negative: Slopes, positive: Slopes) -> Array:
        """For each row, the slope that its side has at its step."""
        scores, steps = columns_of(self.whole.arrays[1]), self.steps[column]
        order, sides = steps.order, steps.is_positive
        if order is None:
            order = in_order(scores[column], self.whole.cells, self.size)[0]
            sides = mapped(columns_of(self.whole.arrays[0])[column], order)
        spans, rows = steps.spans, [sides, negative.x, positive.x]
        if steps.firsts is not None:
            edges = np.append(steps.firsts, len(order))
            spans, counts = Spans(edges[spans.edges]), np.diff(edges)
            rows = [rows[0], *(x.repeat(counts) for x in rows[1:])]
        return placed(spans.map(_own_slope, rows, *negative[1:], *positive[1:]), order)

    def _steps(self, is_positive: Array, scores: Array) -> Steps:
        whole, order = self.whole, None
        keys = None if self.kept or whole.weights is not None else _keys(scores, is_positive)
        if keys is None:
            order, spans, is_new = in_order(scores, whole.cells, self.size)
            is_positive = mapped(is_positive, order)
        else:
            keys, spans = by_cell(keys, whole.cells, self.size)
            is_positive = (spans.sort(keys).astype(np.uint8) & 1).view(bool)
            keys >>= 1
            is_new = changes(keys)
        firsts, spans = (None, spans) if is_new.all() else spans.firsts(is_new)

        def sides(x: Array | None) -> tuple[Array, Array]:
            def side(mask: Array) -> Array:
                own = mask if x is None else x * mask
                return own if firsts is None else run_sums(own, is_new, firsts)

            a, b = run_all(side, [~is_positive, is_positive], len(is_new) // ROWS_WORTH_A_THREAD)
            return a, b

        own = None if whole.weights is None or order is None else mapped(self.weights, order)
        weights, norms = sides(own), None if whole.norms is None else self.squares

        def squares() -> tuple[Array, Array]:
            assert own is not None
            return sides(own * own if norms is None else norms[order])

        totals = spans.sum(weights[0]), spans.sum(weights[1])
        return Steps(
            spans, weights, totals, order, is_positive, firsts, None if own is None else squares
        )


def _own_slope(side: Array, negative: Array, positive: Array, *of_cell: Array) -> Any:
    a, b, c, d = of_cell
    return np.where(side > 0, (positive - c) * d, (negative - a) * b)


def _keys(scores: Array, is_positive: Array) -> Array | None:
    """Integers that sort as the scores do and end in the truth's bit, if no digit need be lost.

    Sorting them is several times quicker than finding the order of the rows.
    """
    if scores.dtype.kind != "f" or scores.itemsize > 8 or not len(scores):
        return None
    size = max(scores.itemsize, 4)
    keys, scale = np.empty(len(scores), f"i{size}"), None
    if (low := scores.min()) < 0:  # the sign's bit is not free, but below 1 the exponent's first is
        if not np.isfinite(largest := max(-low, scores.max())):
            return None
        scale = 2.0 ** -max(int(np.frexp(largest)[1]), 0)

    def pack(some: slice) -> None:
        own, real = keys[some], f"f{size}"
        with np.errstate(under="raise"):
            np.multiply(scores[some], scale or 1, out=own.view(real), dtype=real)
        if scale:
            signs = own >> 8 * size - 1
            own[:] = (own << 1 ^ signs) - signs
        else:
            own <<= 1
        own |= is_positive[some]

    with suppress(FloatingPointError):
        in_blocks(pack, len(keys))
        return keys if scale else keys.view(f"u{size}")
    return None
