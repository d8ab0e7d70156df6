"""``lossmith score``: metrics for the predictions in files."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import lossmith as ls
from lossmith.cli.loading import loaded
from lossmith.cli.options import Format, NanPolicy, columns, split
from lossmith.cli.output import literal, number, show, table, write
from lossmith.cli.wording import with_flags
from lossmith.errors import (
    InfiniteLossWarning,
    InputError,
    OmittedRowsWarning,
    UndefinedMetricWarning,
    count_of,
)

if TYPE_CHECKING:
    from lossmith.report import Report


def score(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE", readable=False, help="CSV or Parquet, scored as one table."),
    ],
    truth: Annotated[
        list[str], Option(metavar="COL", help="The column of true values; a,b for several outputs.")
    ],
    pred: Annotated[
        list[str],
        Option(
            metavar="COL",
            help="A model's column, or a,b,c for its classes or outputs. Repeat for more models.",
        ),
    ],
    metric: Annotated[
        list[str] | None,
        Option(
            "--metric",
            "-m",
            metavar="METRIC",
            help="A metric or preset, such as mae or 'msle(offset=0)', or your own, as "
            "losses.py:name. Repeat for more. By default the truth column chooses a preset.",
        ),
    ] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="The column of row weights.")] = None,
    pos_label: Annotated[
        str | None, Option(metavar="LABEL", help="The class that a single --pred column scores.")
    ] = None,
    labels: Annotated[
        str | None, Option(metavar="A,B,C", help="The class of each --pred column, in order.")
    ] = None,
    raw: Annotated[
        bool, Option("--raw", help="Predictions are raw scores, such as logits.")
    ] = False,
    nan_policy: Annotated[
        NanPolicy, Option(help="Stop at a missing value, or omit its row and count it.")
    ] = NanPolicy.raise_,
    output: Annotated[Format, Option("--format", help="JSON has every digit.")] = Format.table,
) -> None:
    """Score the predictions in CSV or Parquet files."""
    if len(set(truth)) > 1:
        raise InputError("Give --truth once: all models are scored against the same truth.")
    with warnings.catch_warnings(), loaded(metric or []) as metrics:
        # The report's notes say the same, without a line of Python source.
        for category in (InfiniteLossWarning, OmittedRowsWarning, UndefinedMetricWarning):
            warnings.simplefilter("ignore", category)
        report = ls.evaluate(
            columns(truth[0], "--truth"),
            {model: columns(model, "--pred") for model in pred},
            metrics or None,
            data=files,
            sample_weight=weight,
            nan_policy="omit" if nan_policy is NanPolicy.omit else "raise",
            pos_label=pos_label,
            labels=None if labels is None else split(labels, "--labels"),
            raw=raw,
        )
    if output is Format.json:
        write(report.to_json() + "\n")
    else:
        _show_table(report)


def _show_table(report: "Report") -> None:
    """One line for each metric and one column for each model."""
    models = list(dict.fromkeys(str(row.model) for row in report.rows))
    values: dict[str, list[str]] = {}
    for row in report.rows:
        values.setdefault(row.metric, []).append(number(row.value))
    show(
        table(["metric", *models], ([name, *row] for name, row in values.items()), numbers=True),
        "",
        count_of(report.rows[0].n),
        *(literal(f"Note: {with_flags(note)}") for note in report.notes),
    )
