"""``lossmith metrics``: the catalogue, or one entry of it."""

from typing import Annotated

from typer import Argument

import lossmith as ls
from lossmith.cli.loading import loaded
from lossmith.cli.output import literal, show, table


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
        _show_catalogue()
        return
    with loaded([name]) as (named,):
        metric = ls.get(named)
    _show_metric(metric)


def _show_catalogue() -> None:
    rows = (
        [
            metric.name,
            "yes" if isinstance(metric, ls.Objective) else "no",
            str(metric.range),
            metric.direction,
            _plain(metric.summary),
        ]
        for metric in ls.metrics()
    )
    show(
        table(["name", "objective", "range", "direction", "summary"], rows),
        "",
        "'lossmith metrics NAME' gives a formula, and when to choose it.",
    )


def _show_metric(metric: "ls.Metric") -> None:
    trains = isinstance(metric, ls.Objective)
    facts = {
        "Formula": metric.equation,
        "Range": str(metric.range),
        "Direction": metric.direction,
        "Objective": "yes" if trains else "no, evaluation only",
        "Link": str(metric.link) if trains else "",
        "To train": "" if trains else metric.train_with,
        "Parameters": ", ".join(f"{key}={value}" for key, value in metric.params.items()),
        "Other names": ", ".join(metric.aliases),
        "When to choose": metric.advice,
    }
    rows = ([label, _plain(fact)] for label, fact in facts.items() if fact)
    title = f"{metric.name}: {_plain(metric.summary)}" if metric.summary else metric.name
    show(literal(title), "", table(["", ""], rows), fit=True)


def _plain(text: str) -> str:
    """A docstring's text on one line, without its markup."""
    return " ".join(text.replace("`", "").split())
