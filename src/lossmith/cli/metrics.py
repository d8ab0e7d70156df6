"""``lossmith metrics``: the catalogue, or one entry of it."""

import shutil
import sys
from textwrap import fill
from typing import Annotated

from typer import Argument

import lossmith as ls
from lossmith.catalog.registry import by_job
from lossmith.cli.loading import loaded
from lossmith.cli.output import write
from lossmith.report.text import Grid, as_text, printable


def metrics(
    name: Annotated[
        str | None,
        Argument(
            metavar="[NAME]", help="A metric to describe in full; losses.py:name for your own."
        ),
    ] = None,
) -> None:
    """List the metrics, or describe one in full."""
    if name is None:
        write(_catalogue() + "\n")
        return
    with loaded([name]) as (named,):
        metric = ls.get(named)
    write(_entry(metric) + "\n")


def _catalogue() -> str:
    facts = ["objective", "range", "direction", "summary"]
    tables = [
        Grid([job.upper(), *facts], list(map(_row, found)), 1 + len(facts))
        for job, found in by_job().items()
    ]
    return as_text([*tables, ["'lossmith metrics NAME' gives a formula, and when to choose it."]])


def _row(metric: ls.Metric) -> list[str]:
    trains = "yes" if isinstance(metric, ls.Objective) else "no"
    return [metric.name, trains, str(metric.range), metric.direction, _plain(metric.summary)]


def _entry(metric: ls.Metric) -> str:
    trains = isinstance(metric, ls.Objective)
    facts = {
        "Formula": metric.equation,
        "Range": str(metric.range),
        "Direction": metric.direction,
        "Objective": "yes" if trains else "no, evaluation only",
        "Link": str(metric.link) if trains else "",
        "To train": "" if trains else metric.train_with,
        "Parameters": ", ".join(f"{key}={value}" for key, value in metric.params.items()),
        "Outputs": ", ".join(metric.outputs),
        "Columns": ", ".join(metric.definition.columns),
        "Other names": ", ".join(metric.aliases),
        "When to choose": metric.advice,
    }
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    lines = (
        fill(_plain(fact), width, initial_indent=label.ljust(16), subsequent_indent=" " * 16)
        for label, fact in facts.items()
        if fact
    )
    title = f"{metric.name}: {_plain(metric.summary)}" if metric.summary else metric.name
    return "\n".join([printable(title), "", *lines])


def _plain(text: str) -> str:
    """A docstring's text on one line, without its markup."""
    return printable(" ".join(text.replace("`", "").split()))
