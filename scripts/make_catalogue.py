"""Write docs/catalogue.md from the metrics' own attributes. Run it where lossmith is installed."""

import re
from pathlib import Path

import lossmith as ls
from lossmith.catalog.registry import by_job
from lossmith.formula.definition import REQUIRED

PAGE = Path(__file__).resolve().parent.parent / "docs" / "catalogue.md"

INTRODUCTION = """\
<!-- Written by scripts/make_catalogue.py. Edit the metric, and run that again. -->

# Catalogue

A model can minimise an *objective*; the other functions only evaluate. In the formulas, y is the
truth and p the prediction, or p and q are two distributions. [Scoring in Python](scoring.md) gives
the options that the functions share, and [Choosing a loss](choosing.md) compares them.

`ls.get` and the command line also take the *other names*, which other libraries use for the same
formula.
"""


def page():
    return "\n".join([INTRODUCTION, *(section(*job) for job in by_job().items())])


def section(job, metrics):
    header = ["| Name | Summary | Objective | Direction |", "|---|---|---|---|"]
    index = "\n".join([*header, *map(index_row, metrics)])
    return "\n".join([f"## {job.capitalize()}\n", index + "\n", *map(entry, metrics)])


def index_row(metric):
    trains = "yes" if isinstance(metric, ls.Objective) else "no"
    link = f"[`{metric.name}`](#{metric.name})"
    return f"| {link} | {prose(metric.summary)} | {trains} | {metric.direction} |"


def entry(metric):
    parameters = (
        f"`{name}` (required)" if default is REQUIRED else f"`{name}={default!r}`"
        for name, default in metric.definition.defaults.items()
    )
    facts = {
        "When to choose": prose(metric.advice),
        "Formula": f"`{metric.equation}`",
        "Range": f"`{metric.range}`, {metric.direction}",
        "Parameters": ", ".join(parameters),
        "Outputs": ", ".join(f"`{name}`" for name in metric.outputs),
        "Columns": ", ".join(f"`{name}`" for name in metric.definition.columns),
        "Link": str(metric.link) if isinstance(metric, ls.Objective) else "",
        "To train": prose(metric.train_with),
        "Other names": ", ".join(f"`{alias}`" for alias in metric.aliases),
    }
    lines = "".join(f"- {label}: {fact}\n" for label, fact in facts.items() if fact)
    return f"### {metric.name}\n\n{prose(metric.summary)}\n\n{lines}"


def prose(text):
    """Keep mathematics from being read as a table's rule, emphasis or a tag."""
    return re.sub(r"(`+.*?`+)|[|*<]", lambda match: match[1] or f"\\{match[0]}", text)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
