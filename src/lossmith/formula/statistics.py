"""What built-in formulas use beyond NumPy: statistics over all the rows, and guards on them."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from lossmith.engine.graph import Node, apply, per_column, transform
from lossmith.engine.tracing import Tracer, mask, number, special
from lossmith.summaries.outcomes import Outcome, Recipe
from lossmith.summaries.rows import Rows

Value: TypeAlias = Any  # a tracer or a plain number; NumPy's stubs know nothing of tracers

STATISTICS = frozenset({"mean", "total", "variance", "largest", "count", "summary"})
GUARDS = frozenset({"undefined_if", "refuse_if"})

# Beyond these, the squares of values and of their differences leave float64's range.
_SMALLEST_SQUARED, _LARGEST_SQUARED = 1e-135, 1e145


def mean(x: Value) -> Value:
    return Tracer(apply("mean", number(x)))


def largest(x: Value) -> Value:
    return Tracer(apply("largest", number(x)))


def count() -> Value:
    """The number of rows that have any weight."""
    return Tracer(apply("count"))


def variance(x: Value) -> Value:
    """The mean squared distance from the mean."""
    return squarable(x, Tracer(apply("variance", number(x))))


def covariance(a: Value, b: Value) -> Value:
    """Only beside the variances of both, which guard their range."""
    return Tracer(apply("variance", number(a), number(b)))


def mean_square(x: Value) -> Value:
    return squarable(x, mean(x**2))


def unguarded(score: Node) -> Node:
    """Its value where it is defined and allowed."""
    return transform([score], lambda node: node.args[1] if node.op in GUARDS else None)[0]


def squarable(x: Value, result: Value) -> Value:
    """The result, or an error if it rests on squares of `x` that overflow or vanish."""
    size = largest(np.abs(x))
    out_of_range = (size > _LARGEST_SQUARED) | ((size < _SMALLEST_SQUARED) & (size > 0))
    reason = "the values are too large or too small to square in float64. Change their units"
    return Tracer(apply("refuse_if", mask(out_of_range), number(result), value=reason))


def by_column(numbers: Sequence[float]) -> Value:
    """A constant for each column. One column alone is a flat array."""
    return Tracer(per_column(numbers)) if len(numbers) > 1 else numbers[0]


def column_mean(x: Value) -> Value:
    return np.mean(x, axis=-1) if x.ndim > 1 else x


def summary(
    kind: type[Rows],
    finish: Callable[..., Outcome],
    arrays: Sequence[Value],
    *options: Any,
    of_two_classes: Node | None = None,
) -> Value:
    """``finish(summary of the arrays, *options)``, for what no fixed set of sums can give."""
    recipe = Recipe(kind, finish, options, of_two_classes)
    return Tracer(apply("summary", *map(number, arrays), value=recipe))


def undefined_if(condition: Value, reason: str, result: Value) -> Value:
    """The result, or NaN and a reason where the condition holds."""
    return Tracer(apply("undefined_if", mask(condition), number(result), value=reason))


xlogy = special.xlogy
