"""How scores and differences are laid out for reading."""

from collections.abc import Callable, Sequence
from typing import Any

from lossmith.report.rows import Difference, Record, Row
from lossmith.report.text import Grid, abridged, group_name, interval_heading, number

_MOST_ABREAST = 4  # models


def scores(rows: Sequence[Row], level: float | None, counts: str) -> Grid:
    """A line for each group and metric. Each model has its columns or, among many, its lines."""
    has_intervals = level is not None and any(row.low is not None for row in rows)
    has_groups = any(row.group is not None for row in rows)
    models = list(dict.fromkeys(row.model for row in rows))
    is_long = len(models) > _MOST_ABREAST
    lines: dict[tuple[Any, ...], list[str]] = {}
    for row in rows:
        names = [abridged(row.metric), *[row.model] * is_long]
        start = [group_name(row.group), *names, f"{row.n:,}"] if has_groups else names
        line = lines.setdefault((row.group, row.metric, *names), start)
        line += [number(row.value), interval_cell(row)] if has_intervals else [number(row.value)]
    headers = ["metric", "model"] if is_long else ["metric"]
    headers = ["group", *headers, f"{counts}s"] if has_groups else headers
    for model in ["value"] if is_long else models:
        headers += [model, interval_heading(level)] if level and has_intervals else [model]
    return Grid(headers, list(lines.values()), 1 + has_groups + is_long)


def differences(rows: Sequence[Difference], verdicts: Sequence[str], level: float) -> Grid:
    baseline = rows[0].baseline if len({row.baseline for row in rows}) == 1 else "baseline"
    names = {"model": [row.model for row in rows], "metric": [abridged(x.metric) for x in rows]}
    numbers = {
        f"difference from {baseline}": [number(row.difference) for row in rows],
        interval_heading(level): list(map(interval_cell, rows)),
        "p": [p_cell(row.p_value) for row in rows],
    }
    if any(row.p_adjusted != row.p_value for row in rows):
        numbers["p (adjusted)"] = [p_cell(row.p_adjusted) for row in rows]
    if any(row.group is not None for row in rows):
        names = {"group": [group_name(row.group) for row in rows]} | names
    words = ["no test" if r.p_adjusted is None else v for r, v in zip(rows, verdicts, strict=True)]
    columns = names | numbers | {"verdict": words}
    return Grid(list(columns), list(zip(*columns.values(), strict=True)), len(names))


def interval_cell(row: Record, show: Callable[[float], str] = number) -> str:
    low, high = row["low"], row["high"]
    return "" if low is None or high is None else f"{show(low)} to {show(high)}"


def p_cell(value: float | None) -> str:
    return "" if value is None else "<0.0001" if value < 1e-4 else f"{value:.4f}"
