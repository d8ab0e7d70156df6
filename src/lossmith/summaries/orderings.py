"""What one column's ranks give: areas under curves, and points on them, each with its slopes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.summaries.ranks import Slopes, Steps
from lossmith.summaries.rows import kish
from lossmith.summaries.spans import Spans

_USUAL_Z = 1.96


class OfClass(NamedTuple):
    values: Array
    slopes: Callable[[], tuple[Slopes, Slopes]]  # for a negative row, and for a positive one
    biases: Callable[[], Any] = float  # which are small beside the spread, but add up in a mean
    reach: float = 1
    is_maximum: bool = False  # over the thresholds
    negatives: float = 1  # the share of them that the value rests on
    arms: Callable[[Array], Array] | None = None  # see `Terms`


def area(steps: Steps) -> OfClass:
    spans, (negative, positive), (negatives, positives) = steps.spans, steps.weights, steps.totals

    def passed(side: Array, *, backwards: bool = False) -> Array:
        found = spans.running(side, backwards=backwards)
        return found if steps.firsts is None else spans.map(_less_half, [found, side])

    below = passed(negative)
    value = np.minimum(spans.sum_of(np.multiply, [below, positive]) / negatives / positives, 1)

    def slopes() -> tuple[Slopes, Slopes]:
        """DeLong's components, scaled so that their squares sum to his variance."""
        rows = effective_rows_of(steps)
        down, up = np.sqrt(rows / np.maximum(rows - 1, rows / 2)) / negatives / positives
        above = passed(positive, backwards=True)
        return Slopes(above, value * positives, down), Slopes(below, value * negatives, up)

    return OfClass(value, slopes, reach=0.5)  # a row that a model is blind to ranks at random


def _less_half(total: Array, last: Array) -> Any:
    return total - last / 2


def partial_area(steps: Steps, limit: float) -> OfClass:
    """Up to a false positive rate, scaled so that chance gives 0.5 (McClish, 1989)."""
    spans, (negative, positive), (negatives, positives) = steps.spans, steps.weights, steps.totals
    room = spans.each(limit * negatives) - (spans.running(negative, backwards=True) - negative)
    np.maximum(room, 0, out=room)
    inside = np.minimum(room, negative)
    # How much of each step is within the limit, and then the mean room that its positives have.
    part = np.divide(inside, negative, out=1.0 * (room > 0), where=inside > 0)
    room -= inside / 2
    room *= part
    won, scale = spans.sum_of(np.multiply, [room, positive]), 0.5 / (limit - limit**2 / 2)
    value = np.minimum(0.5 + scale * (won / negatives / positives - limit**2 / 2), 1)

    def slopes() -> tuple[Slopes, Slopes]:
        found, each = spans.sum(part * positive), scale / negatives / positives
        above = spans.running(positive, backwards=True) - positive * (1 - part / 2)
        lost = Slopes(part * (above - spans.each(found)), won / negatives - limit * found, each)
        return lost, Slopes(room, won / positives, each)

    return OfClass(value, slopes, reach=0.5, negatives=limit)


def mean_precision(steps: Steps) -> OfClass:
    spans, (negative, positive), (_, positives) = steps.spans, steps.weights, steps.totals
    # Summed from the top, where a few rows decide the precision.
    flagged = spans.running(negative + positive, backwards=True)
    precisions = spans.running(positive, backwards=True) / flagged
    value = np.minimum(spans.sum_of(np.multiply, [precisions, positive]) / positives, 1)

    def slopes() -> tuple[Slopes, Slopes]:
        """A row moves the precision at each threshold that it passes. A positive adds its own."""
        pull = positive / flagged
        losses = spans.running(pull * precisions)
        gains = spans.running(pull * (1 - precisions)) + precisions
        return Slopes(losses, 0 * value, -1 / positives), Slopes(gains, value, 1 / positives)

    def biases() -> Array:
        """Each positive row counts towards its own precision."""
        return spans.sum(steps.squares[1] * (1 - precisions) / flagged) / positives

    return OfClass(value, slopes, biases)


def widest_gap(steps: Steps) -> OfClass:
    """Between the two classes' distributions of the scores."""
    spans, (negatives, positives) = steps.spans, steps.totals
    gaps = spans.running(steps.weights[0]) * spans.each(positives)
    gaps -= spans.running(steps.weights[1]) * spans.each(negatives)
    widest = _largest(spans, sizes := np.abs(gaps))

    def slopes() -> tuple[Slopes, Slopes]:
        """Those of the gap at the threshold where it is widest."""
        is_widest = sizes == spans.each(widest)
        sign = np.where(spans.sum(gaps * is_widest) < 0, -1, 1)
        below = 1.0 * (spans.running(is_widest, backwards=True) > 0)
        down, up = (spans.sum(below * x) for x in steps.weights)
        return Slopes(below, down / negatives, sign / negatives), Slopes(
            below, up / positives, -sign / positives
        )

    return OfClass(np.minimum(widest / negatives / positives, 1), slopes, is_maximum=True)


def best_recall(steps: Steps, precision: float) -> OfClass:
    """Among the thresholds that have at least this precision."""
    spans, positives = steps.spans, steps.totals[1]
    false, true = (spans.running(x, backwards=True) for x in steps.weights)
    value = np.minimum(_largest(spans, true * (true / (true + false) >= precision)) / positives, 1)

    def noise() -> Any:
        """Of true - precision * flagged, at each threshold, if that is its precision."""
        squares = spans.running(steps.squares[0] + steps.squares[1], backwards=True)
        return np.sqrt(max(precision * (1 - precision), 0.01) * squares)

    def ends(z: Array) -> Any:
        """The best recall that is shown to have the precision, and the best that may have it."""
        excess, doubt = true - precision * (true + false), noise() * spans.each(z)
        return (
            np.array([_largest(spans, true * (excess >= x)) for x in (doubt, -doubt)]) / positives
        )

    def slopes() -> tuple[Slopes, Slopes]:
        """The threshold moves with the precision, at the rate that those ends show."""
        low, high = ends(np.full(len(value), _USUAL_Z))
        flagged = 1.0 * (true <= spans.each(np.maximum(value, (low + high) / 2) * positives))
        rate = np.nan_to_num(
            (high - low) / (2 * _USUAL_Z * _largest(spans, noise() * flagged)), posinf=0
        )
        down, up = (spans.sum(flagged * x) for x in steps.weights)
        gain = 1 / positives + rate * (1 - precision)
        lost = Slopes(flagged, np.nan_to_num(down / steps.totals[0]), -rate * precision)
        return lost, Slopes(flagged, up / positives, gain)

    def arms(z: Array) -> Array:
        own = z * np.sqrt(value * (1 - value) / effective_rows_of(steps)[1])
        return np.asarray(np.hypot(ends(z) - value, own))

    return OfClass(value, slopes, arms=arms)


def effective_rows_of(steps: Steps) -> Array:
    """Of the negatives and of the positives."""
    if steps.squares is steps.weights:
        return np.array(steps.totals)
    return kish(np.array(steps.totals), np.array([steps.spans.sum(x) for x in steps.squares]))


def _largest(spans: Spans, x: Array) -> Array:
    found, filled = np.zeros(len(spans.starts)), spans.lengths > 0
    found[filled] = np.maximum.reduceat(x, spans.starts[filled])
    return found
