"""The models in order of merit, with those that the data cannot separate from the best."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

from lossmith.formula.definition import shortfall
from lossmith.report.grids import interval_cell, p_cell
from lossmith.report.rows import Record, Row
from lossmith.report.text import Grid, abridged, interval_heading, number

_POWER = 0.8  # the chance that the rows said to be needed do settle it
_MOST_NEEDED = 1e12


class Evidence(NamedTuple):
    """Against one model. Each is NaN where there is none."""

    p_value: float
    strength: float  # standard errors behind the first


@dataclass
class Standing(Record):
    """One model's place by one metric.

    `is_best` says that it is not shown to be worse than another, and `p_value` is the least level
    at which it would be. `needed` is about how many rows or units in all would show the gap that
    was seen between it and the first, if the data cannot yet.
    """

    rank: int
    model: str
    metric: str
    value: float
    low: float | None
    high: float | None
    n: int
    p_value: float | None
    is_best: bool
    needed: int | None


def standings(
    rows: Sequence[Row], best: str, evidence: Mapping[str, Evidence], level: float, tests: int
) -> list[Standing]:
    """From each model's overall row. The first's lead has been adjusted for at least `tests`."""
    costs = {row.model: shortfall(row.value, best) for row in rows}
    keys = {model: (math.isnan(x), 0 if math.isnan(x) else x) for model, x in costs.items()}
    ranked = sorted(rows, key=lambda row: (keys[row.model], row.model))
    is_defined = {model: key[0] == keys[ranked[0].model][0] for model, key in keys.items()}
    kept = {x for x in costs if is_defined[x] and not evidence[x].p_value < 1 - level}
    tests = max(tests, math.comb(len(kept), 2))
    enough = NormalDist().inv_cdf(1 - (1 - level) / 2 / tests) + NormalDist().inv_cdf(_POWER)
    found = []
    for row in ranked:
        p, strength = evidence[row.model]
        is_open = row.model in kept and not math.isnan(p) and strength > 1e-9
        found.append(
            Standing(
                1 + sum(key < keys[row.model] for key in keys.values()),
                *(row.model, row.metric, row.value, row.low, row.high, row.n),
                None if math.isnan(p) else p,
                row.model in kept,
                _rounded(row.n * max((enough / strength) ** 2, 2)) if is_open else None,
            )
        )
    return found


def _rounded(count: float) -> int | None:
    return int(float(f"{count:.2g}")) if count < _MOST_NEEDED else None


def grid(ranking: Sequence[Standing], level: float) -> Grid:
    metric = abridged(ranking[0].metric)
    headers = ["rank", "model", metric, interval_heading(level), "p", "may be best"]
    lines = [
        [
            *(str(x.rank), x.model, number(x.value), interval_cell(x)),
            *("" if x.rank == 1 else p_cell(x.p_value), "yes" if x.is_best else "no"),
        ]
        for x in ranking
    ]
    return Grid(headers, lines, 2)
