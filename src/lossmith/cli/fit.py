"""``lossmith fit``: a linear model for a file, and how it does on rows that it has not seen."""

from dataclasses import dataclass
from pathlib import Path

from typer import Option

from lossmith.cli.loading import loaded
from lossmith.cli.options import NanPolicy, Scoring, named_columns, option, split_each
from lossmith.cli.output import Format
from lossmith.errors import InputError
from lossmith.report.output import destination


@dataclass
class Fit(Scoring):
    """Fit a linear model to a file, and score it on held-out rows."""

    target: str = option("COL", "The column to predict.", default=...)
    features: list[str] | None = option("A,B,C", "The columns to predict from, if not all others.")
    objective: str | None = option(
        "NAME",
        "What to minimise, such as mae or losses.py:name. By default mse for a target of numbers, "
        "and log_loss for one of labels, or of only 0 and 1.",
    )
    metric: list[str] | None = option(
        "METRIC",
        "A metric or preset to report. Repeat for more. By default the objective and its preset.",
        "--metric",
        "-m",
    )
    l1: float = Option(0.0, min=0, metavar="X", help="The lasso penalty.")
    l2: float = Option(0.0, min=0, metavar="X", help="The ridge penalty.")
    cv: str = option("5|0.2|loo", "A number of folds, a test fraction, or loo.", default="5")
    group: str | None = option("COL", "Rows that share a value here are never split.")
    offset: str | None = option("COL", "A column that is added to the raw score.")
    exposure: str | None = option(
        "COL", "A column that multiplies the prediction, under a log link."
    )
    column: list[str] | None = option("NAME=COL", "The file's column for one that a loss takes.")
    categorical: list[str] | None = option("A,B", "Features whose numbers stand for categories.")
    predictions: Path | None = option("OUT", "Write the out-of-fold predictions here.")
    save: Path | None = option("MODEL", "Write the model of all the rows, for `lossmith predict`.")
    format: Format = option(None, "JSON and CSV have every digit.", default="table")

    def run(self) -> None:
        # These load scikit-learn and Arrow, which `--help` should not wait for.
        from lossmith.cli import fitting
        from lossmith.cli.saving import save
        from lossmith.cli.table import Uses, read_table
        from lossmith.models.saving import state

        folds, own = _parse_cv(self.cv), [] if self.objective is None else [self.objective]
        texts = [*own, *(self.metric or [])]
        written = [path for path in (self.predictions, self.save) if path]
        for path in written:
            self.check_destination(path, texts)
        if len(set(map(destination, written))) < len(written):
            raise InputError("--save and --predictions name the same file.")
        names = split_each(self.features, "--features")
        marked = split_each(self.categorical, "--categorical")
        with loaded(texts) as named:
            columns = fitting.file_columns(named, named_columns(self.column or ()))
            uses = Uses(self.target, self.group, self.weight, self.offset, self.exposure, *columns)
            with self.reading() as data:
                omit = self.nan_policy is NanPolicy.omit
                table = read_table(data, uses, names, marked, omit=omit)
            model = fitting.model_for(table, named[0] if own else None, self.l1, self.l2)
            report = fitting.validate(model, table, named[len(own) :], folds, self.pos_label)
            if self.save:
                again = {"offset": table.uses.offset, "exposure": table.uses.exposure}
                state.save(report.model, self.save, {use: x for use, x in again.items() if x})
        if self.predictions:
            save([fitting.prediction_columns(report, table)], self.predictions)
        fitting.show_fit(report, table, self.format)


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
