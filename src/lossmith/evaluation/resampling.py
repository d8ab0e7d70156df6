"""Intervals and tests for the metrics that are made from a summary of the rows."""

from typing import NamedTuple

from lossmith.core.metric import Metric
from lossmith.core.summaries import Outcome, Recipe, Rows, Summary

__all__ = ["Rows", "Scored", "difference", "interval"]


class Scored(NamedTuple):
    """One metric of one model in one segment, whose value is finite."""

    metric: Metric
    recipe: Recipe
    summary: Summary
    outcome: Outcome
    rows: Rows | None  # kept only for a comparison, and for clusters


def interval(scored: Scored, level: float, time_ordered: bool) -> tuple[float, float]:
    return float("nan"), float("nan")


def difference(
    model: Scored, baseline: Scored, level: float, time_ordered: bool
) -> tuple[float, float, float]:
    return float("nan"), float("nan"), float("nan")
