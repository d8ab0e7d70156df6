"""``lossmith predict``: a saved model's predictions for a file of any length."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from typer import Argument

from lossmith.cli.options import Command, NanPolicy, option, split_each
from lossmith.cli.output import Format, write_notes
from lossmith.errors import InputError

_SUFFIXES = {".json": Format.json, ".md": Format.markdown}


@dataclass
class Predict(Command):
    """Predict each row of a file with a saved model."""

    model: Path = Argument(
        metavar="MODEL", readable=False, help="What `fit --save` or save() wrote."
    )
    keep: list[str] | None = option("A,B", "Columns to copy, such as an id.", "--keep", "--id")
    offset: str | None = option("COL", "A column to add to the raw score, if not the fit's.")
    exposure: str | None = option(
        "COL", "A column that multiplies the prediction, if not the fit's."
    )
    features: list[str] | None = option(
        "A,B,C", "The features in the model's order. By default, by name."
    )
    quantiles: str | None = option("0.1,0.9", "Add these quantiles of a distribution.")
    nan_policy: NanPolicy = option(
        None, "Stop at a missing value, or leave its row's prediction empty.", default="raise"
    )
    output: Path | None = option("OUT", "Write here. It may be .parquet.", "--output", "-o")
    format: Format | None = option(None, "By default CSV, or as the name of OUT says.")

    def run(self) -> None:
        # These load scikit-learn and Arrow, which `--help` should not wait for.
        from lossmith.cli.predicting import Predictor
        from lossmith.cli.saving import save
        from lossmith.models.saving.loading import load_with_columns

        suffix = self.output.suffix.lower() if self.output else ""
        if self.output:
            self.check_destination(self.output, [], self.model.expanduser())
        if self.format and suffix == ".parquet":
            raise InputError(f"{self.output} would be Parquet, so leave out --format.")
        fitted, uses = load_with_columns(self.model)
        predictor = Predictor(
            fitted,
            features=split_each(self.features, "--features"),
            kept=split_each(self.keep, "--keep"),
            offset=self.offset or uses.get("offset"),
            exposure=self.exposure or uses.get("exposure"),
            levels=_parse_levels(self.quantiles) if self.quantiles else [],
            omit=self.nan_policy is NanPolicy.omit,
        )
        form = self.format or _SUFFIXES.get(suffix, Format.csv)
        # On standard output, a bar would get among the rows.
        with self.reading() if self.output else nullcontext(self.data) as data:
            save(predictor.batches(data), self.output, form)
        write_notes(predictor.notes)


def _parse_levels(text: str) -> list[float]:
    try:
        return [float(level) for level in text.split(",")]
    except ValueError:
        raise InputError(f"--quantiles takes levels such as 0.1,0.9, not {text!r}.") from None
