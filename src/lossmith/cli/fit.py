"""``lossmith fit``: a linear model for a file, and how it does on rows that it has not seen."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from lossmith.cli.loading import loaded
from lossmith.cli.options import (
    Decimal,
    Encoding,
    Format,
    NanPolicy,
    Paths,
    Separator,
    Sheet,
    check_destination,
    files_of,
    named_columns,
    split_each,
)
from lossmith.cli.terminal import reading_bar
from lossmith.errors import InputError
from lossmith.report.output import destination


def fit(
    files: Paths,
    target: Annotated[str, Option(metavar="COL", help="The column to predict.")],
    features: Annotated[
        list[str] | None,
        Option(metavar="A,B,C", help="The columns to predict from. By default, all the others."),
    ] = None,
    objective: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="What to minimise, such as mae or losses.py:name. By default mse for a target "
            "of numbers, and log_loss for one of labels, or of only 0 and 1.",
        ),
    ] = None,
    metric: Annotated[
        list[str] | None,
        Option(
            "--metric",
            "-m",
            metavar="METRIC",
            help="A metric or preset to report. Repeat for more. By default the objective and "
            "its preset.",
        ),
    ] = None,
    l1: Annotated[float, Option(min=0, metavar="X", help="The lasso penalty.")] = 0.0,
    l2: Annotated[float, Option(min=0, metavar="X", help="The ridge penalty.")] = 0.0,
    cv: Annotated[
        str, Option(metavar="5|0.2|loo", help="A number of folds, a test fraction, or loo.")
    ] = "5",
    group: Annotated[
        str | None, Option(metavar="COL", help="Rows that share a value here are never split.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="The column of row weights.")] = None,
    offset: Annotated[
        str | None, Option(metavar="COL", help="A column that is added to the raw score.")
    ] = None,
    exposure: Annotated[
        str | None,
        Option(metavar="COL", help="A column that multiplies the prediction, under a log link."),
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(metavar="NAME=COL", help="The file's column for one that a loss takes by name."),
    ] = None,
    categorical: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="Features whose numbers stand for categories."),
    ] = None,
    pos_label: Annotated[
        str | None, Option(metavar="LABEL", help="The positive class, for metrics such as recall.")
    ] = None,
    nan_policy: Annotated[
        NanPolicy, Option(help="Stop at a missing value, or omit its row and count it.")
    ] = NanPolicy.raise_,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    predictions: Annotated[
        Path | None,
        Option(metavar="OUT", readable=False, help="Write the out-of-fold predictions here."),
    ] = None,
    model_file: Annotated[
        Path | None,
        Option(
            "--save",
            metavar="MODEL",
            readable=False,
            help="Write the model of all the rows here, for `lossmith predict`.",
        ),
    ] = None,
    output: Annotated[
        Format, Option("--format", help="JSON and CSV have every digit.")
    ] = Format.table,
) -> None:
    """Fit a linear model to a file, and score it on held-out rows."""
    # These load scikit-learn and Arrow, which `--help` should not wait for.
    from lossmith.cli import fitting
    from lossmith.cli.saving import save
    from lossmith.cli.table import Uses, read_table
    from lossmith.models.saving import state

    data, folds = files_of(files, separator, decimal, encoding, sheet), _parse_cv(cv)
    own = [objective] if objective is not None else []
    texts = [*own, *(metric or [])]
    written = [path for path in (predictions, model_file) if path is not None]
    for path in written:
        check_destination(path, data, texts)
    if len(set(map(destination, written))) < len(written):
        raise InputError("--save and --predictions name the same file.")
    names = split_each(features, "--features")
    marked = split_each(categorical, "--categorical")
    with loaded(texts) as named:
        columns = fitting.file_columns(named, named_columns(column or ()))
        uses = Uses(target, group, weight, offset, exposure, *columns)
        with reading_bar() as advance:
            data = replace(data, progress=advance)
            omit = nan_policy is NanPolicy.omit
            table = read_table(data, uses, names, marked, omit=omit)
        model = fitting.model_for(table, named[0] if own else None, l1, l2)
        report = fitting.validate(model, table, named[len(own) :], folds, pos_label)
        if model_file is not None:
            again = {"offset": table.uses.offset, "exposure": table.uses.exposure}
            state.save(report.model, model_file, {use: x for use, x in again.items() if x})
    if predictions is not None:
        save([fitting.prediction_columns(report, table)], predictions)
    fitting.show(report, table, output)


def _parse_cv(text: str) -> int | float | str:
    if text.lower() == "loo":
        return "loo"
    try:
        number = float(text)
    except ValueError:
        number = 0.0
    if number >= 2 and number.is_integer():
        return int(number)
    if 0 < number < 1:
        return number
    raise InputError(
        "--cv takes a number of folds (2 or more), a test fraction between 0 and 1, or loo, "
        f"not {text!r}."
    )
