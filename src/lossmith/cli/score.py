"""``lossmith score`` and ``lossmith compare``: their options."""

from pathlib import Path
from typing import Annotated

from typer import Option

from lossmith.cli.options import Decimal, Encoding, Format, NanPolicy, Paths, Separator, Sheet

Truth = Annotated[
    list[str], Option(metavar="COL", help="The column of true values; a,b for several outputs.")
]
Pred = Annotated[
    list[str],
    Option(
        metavar="COL",
        help="A model's column, or a,b,c for its classes or outputs. Repeat for more models.",
    ),
]
PredFiles = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="Take the --pred columns from this file, matched by --on."),
]
On = Annotated[str | None, Option(metavar="ID", help="The column of ids that both files have.")]
Metrics = Annotated[
    list[str] | None,
    Option(
        "--metric",
        "-m",
        metavar="METRIC",
        help="A metric or preset, such as mae or 'msle(offset=0)', or your own, as "
        "losses.py:name. Repeat for more. By default the truth column chooses a preset.",
    ),
]
By = Annotated[
    list[str] | None,
    Option(metavar="COL", help="Also score each group of this column. Repeat to cross columns."),
]
Cluster = Annotated[
    str | None, Option(metavar="COL", help="Rows that share a value here may be correlated.")
]
Weight = Annotated[str | None, Option(metavar="COL", help="The column of row weights.")]
PosLabel = Annotated[
    str | None, Option(metavar="LABEL", help="The class that a single --pred column scores.")
]
Labels = Annotated[
    str | None, Option(metavar="A,B,C", help="The class of each --pred column, in order.")
]
Raw = Annotated[bool, Option("--raw", help="Predictions are raw scores, such as logits.")]
Missing = Annotated[
    NanPolicy, Option(help="Stop at a missing value, or omit its row and count it.")
]
Html = Annotated[
    Path | None, Option(metavar="OUT", readable=False, help="Also write a page with plots here.")
]
Output = Annotated[Format, Option("--format", help="JSON and CSV have every digit.")]


def score(
    files: Paths,
    truth: Truth,
    pred: Pred,
    metric: Metrics = None,
    by: By = None,
    cluster: Cluster = None,
    ci: Annotated[
        str, Option(metavar="LEVEL", help="The level of the intervals, or none.")
    ] = "0.95",
    require: Annotated[
        list[str] | None,
        Option(metavar="RULE", help="Exit with 1 unless, say, 'rmse<5' holds. Repeat for more."),
    ] = None,
    weight: Weight = None,
    pos_label: PosLabel = None,
    labels: Labels = None,
    raw: Raw = False,
    nan_policy: Missing = NanPolicy.raise_,
    pred_file: PredFiles = None,
    on: On = None,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    html: Html = None,
    output: Output = Format.table,
) -> int:
    """Score the predictions in files."""
    options = dict(locals())
    from lossmith.cli.scoring import Job  # loads Polars, which `--help` should not wait for

    return Job(**options).run()


def compare(
    files: Paths,
    truth: Truth,
    pred: Pred,
    metric: Metrics = None,
    by: By = None,
    cluster: Cluster = None,
    time_ordered: Annotated[
        bool,
        Option("--time-ordered", help="Rows are in time order: use a Diebold-Mariano test."),
    ] = False,
    ci: Annotated[
        str, Option(metavar="LEVEL", help="The level of the intervals and verdicts.")
    ] = "0.95",
    require: Annotated[
        list[str] | None,
        Option(
            metavar="RULE",
            help="Exit with 1 unless, say, 'rmse<5', 'rmse not worse' or 'not worse' holds for "
            "each model but the baseline. Repeat for more.",
        ),
    ] = None,
    weight: Weight = None,
    pos_label: PosLabel = None,
    labels: Labels = None,
    raw: Raw = False,
    nan_policy: Missing = NanPolicy.raise_,
    pred_file: PredFiles = None,
    on: On = None,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    html: Html = None,
    output: Output = Format.table,
) -> int:
    """Test whether models are better or worse than the first --pred, the baseline."""
    options = dict(locals())
    from lossmith.cli.scoring import Job

    return Job(**options, comparing=True).run()
