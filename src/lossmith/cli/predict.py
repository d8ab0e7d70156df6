"""``lossmith predict``: a saved model's predictions for a file of any length."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lossmith.cli.options import (
    Decimal,
    Encoding,
    Format,
    NanPolicy,
    Paths,
    Separator,
    Sheet,
    files_of,
    split_each,
)
from lossmith.cli.output import write_notes
from lossmith.cli.terminal import reading_bar
from lossmith.errors import InputError
from lossmith.evaluation.scored_input import files_in
from lossmith.report.output import destination

_SUFFIXES = {".json": Format.json, ".md": Format.markdown}


def predict(
    model: Annotated[
        Path,
        Argument(metavar="MODEL", readable=False, help="What `fit --save` or save() wrote."),
    ],
    files: Paths,
    keep: Annotated[
        list[str] | None,
        Option("--keep", "--id", metavar="A,B", help="Columns to copy, such as an id."),
    ] = None,
    offset: Annotated[
        str | None,
        Option(
            metavar="COL", help="A column that is added to the raw score. By default the fit's."
        ),
    ] = None,
    exposure: Annotated[
        str | None,
        Option(
            metavar="COL", help="A column that multiplies the prediction. By default the fit's."
        ),
    ] = None,
    features: Annotated[
        list[str] | None,
        Option(metavar="A,B,C", help="The features in the model's order. By default, by name."),
    ] = None,
    quantiles: Annotated[
        str | None, Option(metavar="0.1,0.9", help="Add these quantiles of a distribution.")
    ] = None,
    nan_policy: Annotated[
        NanPolicy, Option(help="Stop at a missing value, or leave its row's prediction empty.")
    ] = NanPolicy.raise_,
    separator: Separator = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="OUT", readable=False, help="Write here. It may be .parquet."
        ),
    ] = None,
    form: Annotated[
        Format | None, Option("--format", help="By default CSV, or as the name of OUT says.")
    ] = None,
) -> None:
    """Predict each row of a file with a saved model."""
    # These load scikit-learn and Arrow, which `--help` should not wait for.
    from lossmith.cli.predicting import Predictor
    from lossmith.cli.saving import save
    from lossmith.models.saving.loading import load_with_columns

    data, suffix = files_of(files, separator, decimal, encoding, sheet), ""
    if output is not None:
        destination(output, [model.expanduser(), *files_in(data)])
        suffix = output.suffix.lower()
    if form and suffix == ".parquet":
        raise InputError(f"{output} would be Parquet, so leave out --format.")
    fitted, uses = load_with_columns(model)
    predictor = Predictor(
        fitted,
        features=split_each(features, "--features"),
        kept=split_each(keep, "--keep"),
        offset=offset or uses.get("offset"),
        exposure=exposure or uses.get("exposure"),
        levels=_parse_levels(quantiles) if quantiles else [],
        omit=nan_policy is NanPolicy.omit,
    )
    form = form or _SUFFIXES.get(suffix, Format.csv)
    if output is None:  # where a bar would get among the rows
        save(predictor.batches(data), None, form)
    else:
        with reading_bar() as advance:
            save(predictor.batches(replace(data, progress=advance)), output, form)
    write_notes(predictor.notes)


def _parse_levels(text: str) -> list[float]:
    try:
        return [float(level) for level in text.split(",")]
    except ValueError:
        raise InputError(f"--quantiles takes levels such as 0.1,0.9, not {text!r}.") from None
