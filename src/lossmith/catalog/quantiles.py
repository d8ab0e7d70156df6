"""Scores of several quantiles, and of the interval between two of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lossmith.catalog.registry import register
from lossmith.errors import InputError
from lossmith.formula import spreads
from lossmith.formula.links import IDENTITY, OutputLinks
from lossmith.formula.statistics import Value, by_column, column_mean, mean
from lossmith.inputs.domains import EXTENDED_REAL, POSITIVE, REAL, UNIT, Domain, Interval
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective, RowMean

QUANTILES = {
    "task": spreads.QUANTILES,
    "link": spreads.quantile_link,
    "allowed": {"levels": spreads.check_levels, "positive": (True,)},
}
_BOUNDS = {
    "task": spreads.BOUNDS,
    "link": OutputLinks(each={"lower": IDENTITY, "upper": IDENTITY}),
    "allowed": {"level": Interval(0, 1)},
    "train_with": "use quantile_loss, with the levels of the two bounds",
}
_MAY_BE_UNBOUNDED = Domain(named={"lower": EXTENDED_REAL, "upper": EXTENDED_REAL})


@register(
    Objective,
    equation="mean over rows and levels of max(level·e, (level - 1)·e); e = y - q",
    advice="To predict several quantiles with one model, whatever the distribution. They never "
    "cross, and with positive=True they stay above 0.",
    aliases=("mqloss", "multiquantile"),
    domain=lambda levels, positive: Domain(REAL, POSITIVE if positive else REAL),
    best_constant=lambda levels, positive: levels,
    **QUANTILES,
)
def quantile_loss(y: Value, q: Value, *, levels: Sequence[float], positive: bool = False) -> Value:
    """The mean pinball loss of several quantiles, with a column for each level.

    >>> ls.quantile_loss([10], [[6, 18]], levels=[0.25, 0.75])
    1.5
    """
    level = by_column(levels)
    return column_mean(np.maximum(level * (y - q), (level - 1) * (y - q)))


def _check_pairs(levels: Any) -> None:
    spreads.check_levels(levels)
    if not np.allclose(np.add(levels, levels[::-1]), 1, rtol=0, atol=1e-9):
        raise InputError(
            f"The levels must pair up into central intervals, as 0.1 does with 0.9, but are "
            f"{list(levels)}. quantile_loss takes any levels."
        )


@register(
    Objective,
    equation="2·quantile_loss = mean (|y - median| / 2 + Σ α / 2·interval_score) / (K + 1 / 2), "
    "over K intervals of level 1 - α",
    advice="The score of forecast hubs. It nears the CRPS as the levels fill the range.",
    aliases=("wis",),
    best_constant=lambda levels: levels,
    **QUANTILES | {"allowed": {"levels": _check_pairs}},
)
def weighted_interval_score(y: Value, q: Value, *, levels: Sequence[float]) -> Value:
    """Weighted interval score of a median and central intervals, given as quantiles.

    >>> ls.weighted_interval_score([10], [[6, 13, 14]], levels=[0.25, 0.5, 0.75])
    2.33...
    """
    return 2 * quantile_loss.definition.formula(y, q, levels=levels)


@register(
    RowMean,
    equation="mean upper - lower + 2 / (1 - level)·(the distance from y to the interval)",
    advice="To choose between central intervals of one level. It rewards those that are narrow "
    "and cover.",
    aliases=("winkler_score",),
    **_BOUNDS,
)
def interval_score(y: Value, lower: Value, upper: Value, *, level: float) -> Value:
    """Winkler's interval score: the width, and a penalty for a miss.

    >>> ls.interval_score([5, 9], [[4, 8], [4, 8]], level=0.75)
    8.0
    """
    return upper - lower + 2 / (1 - level) * np.maximum(np.maximum(lower - y, y - upper), 0)


@register(
    RowMean,
    equation="mean [lower ≤ y ≤ upper]",
    advice="To check that intervals hold the truth as often as they claim. Wider ones always cover "
    "more, so choose between models by interval_score, or by coverage_gap.",
    aliases=("interval_coverage", "picp"),
    best="nominal",
    range=UNIT,
    domain=_MAY_BE_UNBOUNDED,
    **_BOUNDS,
)
def coverage(y: Value, lower: Value, upper: Value) -> Value:
    """The share of rows whose interval holds the truth, its ends included.

    >>> ls.coverage([5, 8, 9, 1], [[4, 8]] * 4)
    0.5
    """
    return (lower <= y) & (y <= upper)


@register(
    Metric,
    equation="coverage - level",
    advice="To compare models, or set a gate, by how near their coverage is to the level.",
    best="zero",
    range=lambda level: Interval(-(level or 1), 1 - (level or 0), True, True),
    domain=_MAY_BE_UNBOUNDED,
    **_BOUNDS,
)
def coverage_gap(y: Value, lower: Value, upper: Value, *, level: float) -> Value:
    """Coverage less its nominal level. Below 0, the intervals are too narrow.

    >>> ls.coverage_gap([5, 8, 9, 1], [[4, 8]] * 4, level=0.75)
    -0.25
    """
    return mean(coverage.definition.formula(y, lower, upper)) - level
