"""``lossmith score`` and ``lossmith compare``. A field of their classes is an option."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lossmith.catalog import get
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
    columns,
    files_of,
    models_and_files,
    named_columns,
    split,
    split_each,
)
from lossmith.cli.output import write, write_notes
from lossmith.cli.terminal import reading_bar
from lossmith.cli.wording import with_flags
from lossmith.errors import (
    InfiniteLossWarning,
    InputError,
    OmittedRowsWarning,
    UndefinedMetricWarning,
)
from lossmith.evaluation.against import compare_reports, saved_metrics
from lossmith.evaluation.compare import compare
from lossmith.evaluation.evaluate import evaluate
from lossmith.evaluation.selection import names_of, select
from lossmith.measures.metric import Metric
from lossmith.report import Comparison, Report
from lossmith.report.exports import as_json
from lossmith.report.output import destination
from lossmith.report.requirements import Requirement, sentences
from lossmith.sources import Files

REQUIREMENT_FAILED = 1

_ADVICE_TO_OMIT = re.compile(r"[A-Z][^.]*nan_policy=.omit.[^.]*\.")


def _column(meaning: str) -> Any:
    return Option(metavar="COL", help=meaning)


@dataclass(frozen=True, kw_only=True)
class Score:
    """Score the predictions in files."""

    files: Paths
    truth: Annotated[
        list[str] | None,
        _column("The column of true values; a,b for several outputs. Not for ready-made scores."),
    ] = None
    pred: Annotated[
        list[str],
        _column("A model's column, or a,b,c for its classes or outputs. Repeat for more models."),
    ]
    metric: Annotated[
        list[str] | None,
        Option(
            "--metric",
            "-m",
            metavar="METRIC",
            help="A metric or preset, such as mae or 'msle(offset=0)', or your own, as "
            "losses.py:name. Repeat for more. By default the truth column chooses a preset.",
        ),
    ] = None
    by: Annotated[
        list[str] | None, _column("Also score each group of this column. Repeat to cross columns.")
    ] = None
    side_by_side: Annotated[
        bool,
        Option("--side-by-side", help="Do not cross the --by columns, and test each one's gap."),
    ] = False
    search: Annotated[
        list[str] | None,
        Option(metavar="COLS", help="Look for weak segments among conditions on these columns."),
    ] = None
    cluster: Annotated[str | None, _column("Rows that share a value may be correlated.")] = None
    time: Annotated[
        str | None, _column("Dates or periods. Rows that are near in time may be correlated.")
    ] = None
    per: Annotated[
        str | None, _column("Score within each unit, such as a query, and average the units.")
    ] = None
    column: Annotated[
        list[str] | None,
        Option(metavar="NAME=COL", help="The file's column for one that a metric takes by name."),
    ] = None
    ci: Annotated[
        str, Option(metavar="LEVEL", help="The level of the intervals, or none in score.")
    ] = "0.95"
    require: Annotated[
        list[str] | None,
        Option(
            metavar="RULE",
            help="Exit with 1 unless, say, 'rmse<5' holds or, in compare, 'not worse' or "
            "'rmse not worse by 2%' holds for each model but the baseline. Repeat for more.",
        ),
    ] = None
    weight: Annotated[str | None, _column("The column of row weights.")] = None
    pos_label: Annotated[
        str | None, Option(metavar="LABEL", help="The class that a single --pred column scores.")
    ] = None
    labels: Annotated[
        str | None, Option(metavar="A,B,C", help="The class of each --pred column, in order.")
    ] = None
    raw: Annotated[bool, Option("--raw", help="Predictions are raw scores, as logits are.")] = False
    multilabel: Annotated[
        bool, Option("--multilabel", help="Each --truth column is its own yes or no.")
    ] = False
    ignore_index: Annotated[
        str | None, Option(metavar="LABEL", help="Pass over the rows whose truth is this.")
    ] = None
    nan_policy: Annotated[
        NanPolicy, Option(help="Stop at a missing value, or omit its row and count it.")
    ] = NanPolicy.raise_
    pred_file: Annotated[
        list[str] | None,
        Option(
            metavar="FILE",
            help="Take the --pred columns from this file, matched by --on. For a model's "
            "own file, write NAME=FILE.",
        ),
    ] = None
    on: Annotated[str | None, Option(metavar="ID", help="The column of ids in both files.")] = None
    model: Annotated[str | None, _column("In a long table, what names each row's model.")] = None
    item: Annotated[
        list[str] | None, _column("In a long table, what names the item. Repeat to cross columns.")
    ] = None
    against: Annotated[
        Path | None,
        Option(metavar="JSON", readable=False, help="In score, test against this saved report."),
    ] = None
    baseline: Annotated[
        str | None, Option(metavar="NAME", help="The model to compare with, if not the first.")
    ] = None
    separator: Separator = None
    decimal: Decimal = None
    encoding: Encoding = None
    sheet: Sheet = None
    html: Annotated[
        Path | None, Option(metavar="OUT", readable=False, help="Also write a page with plots.")
    ] = None
    title: Annotated[
        str | None, Option(metavar="TEXT", help="The heading of the page that --html writes.")
    ] = None
    format: Annotated[Format, Option(help="JSON and CSV have every digit.")] = Format.table

    def run(self) -> int:
        """Print the results, and return the exit status."""
        if len(set(self.truth or ())) > 1:
            raise InputError("Give --truth once: all models are scored against the same truth.")
        comparing = isinstance(self, Compare) or self.against is not None
        rules = [Requirement.parse(text, comparing=comparing) for text in self.require or ()]
        asked = self.metric or []
        texts = [*asked, *(str(rule.metric) for rule in rules if rule.adds_a_metric)]
        data = files_of(self.files, self.separator, self.decimal, self.encoding, self.sheet)
        models, predictions = models_and_files(self.pred, self.pred_file or [])
        data = replace(data, predictions=predictions, on=self.on)
        if self.title is not None and not self.html:
            raise InputError("--title is the heading of a page. Give --html too.")
        if self.html:
            check_destination(self.html, data, texts)
            destination(self.html, [self.against] if self.against else [])
        with _quiet(), reading_bar() as advance, loaded(texts) as named:
            shown = named[: len(asked)]
            if self.against and not shown and not (rules and all(x.adds_a_metric for x in rules)):
                shown = [*saved_metrics(self.against)]
            metrics, rules = self._with_required(shown, named[len(asked) :], rules)
            result = self._result(models, metrics, replace(data, progress=advance))
        if self.html:
            result.to_html(self.html, title=self.title)
        found = result._findings() if rules else None
        outcomes = {rule.text: rule.failures(found) for rule in rules if found}
        self._show(result, outcomes)
        return REQUIREMENT_FAILED if any(outcomes.values()) else 0

    @property
    def _reading(self) -> dict[str, Any]:
        labels = None if self.labels is None else split(self.labels, "--labels")
        names = "pos_label", "raw", "multilabel", "ignore_index"
        return {"labels": labels} | {name: getattr(self, name) for name in names}

    def _with_required(
        self,
        asked: Sequence[str | Metric],
        named: Sequence[str | Metric],
        rules: Sequence[Requirement],
    ) -> tuple[Sequence[Metric], list[Requirement]]:
        """The metrics to compute, and the rules with the names that the report will use."""
        shown = select(asked or None, self._reading, by_class=True)
        known: dict[str | Metric, Metric] = dict(zip(names_of(shown), shown, strict=True))
        required = [select(known.get(name) or get(name), self._reading)[0] for name in named]
        metrics = select([*shown, *required] or None, self._reading, by_class=True)
        names = map(dict(zip(metrics, names_of(metrics), strict=True)).get, required)
        return metrics, [r._replace(metric=next(names)) if r.adds_a_metric else r for r in rules]

    def _result(
        self, models: dict[str, Any], metrics: Sequence[Metric], data: Files
    ) -> Report | Comparison:
        options: dict[str, Any] = self._reading | {
            "data": data,
            "sample_weight": self.weight,
            "by": split_each(self.by, "--by") or None,
            "search": split_each(self.search, "--search") or None,
            "model": self.model,
            "item": split_each(self.item, "--item") or None,
            "side_by_side": self.side_by_side,
            "cluster": self.cluster,
            "time": self.time,
            "per": self.per,
            "columns": named_columns(self.column or ()),
            "ci": _level(self.ci),
            "details": self.html is not None,
            # Otherwise blanking the worst rows would meet any requirement.
            "nan_policy": "raise" if self.require else self.nan_policy.value,
        }
        truth = columns(self.truth[0], "--truth") if self.truth else None
        try:
            return self._score(truth, models, metrics or None, **options)
        except InputError as error:
            if self.require:
                reason = "With --require every row must be scored, so none can be omitted."
                error.args = (_ADVICE_TO_OMIT.sub(reason, str(error)),)
            raise

    def _score(self, *arguments: Any, **options: Any) -> Report | Comparison:
        if self.against is None:
            if self.baseline is not None:
                raise InputError("--baseline is for compare, or for a report given with --against.")
            return evaluate(*arguments, **options)
        return compare_reports(
            self.against, evaluate(*arguments, **options), baseline=self.baseline
        )

    def _show(self, result: Report | Comparison, outcomes: dict[str, list[str]]) -> None:
        result = replace(result, notes=list(map(with_flags, result.notes)))
        if self.format is Format.json:
            checked = [
                {"requirement": text, "passed": not failures, "failures": failures}
                for text, failures in outcomes.items()
            ]
            write(as_json(result.to_dict() | ({"requirements": checked} if checked else {})) + "\n")
        elif self.format is Format.csv:
            write(result.to_csv())
            if isinstance(result, Comparison):
                write_notes([*result.answer, *result.conclusions])
            write_notes(f"Note: {note}" for note in result.notes)
        else:
            write(result.to_markdown() if self.format is Format.markdown else f"{result}\n")
        write_notes(sentences(outcomes))


@dataclass(frozen=True, kw_only=True)
class Compare(Score):
    """Test whether models are better or worse than the first --pred, the baseline."""

    time_ordered: Annotated[
        bool, Option("--time-ordered", help="The rows are one series, in time order.")
    ] = False

    def _score(self, *arguments: Any, **options: Any) -> Comparison:
        if self.against:
            raise InputError("--against tests other rows than these, so it goes with score.")
        if len(arguments[1]) < 2 and not (self.model or self.item):
            raise InputError(
                "Give two different --pred: the baseline, then the model to test. Or give each "
                "model's file as --pred-file NAME=FILE, or a long table's --model and --item."
            )
        return compare(
            *arguments, **options, baseline=self.baseline, time_ordered=self.time_ordered
        )


@contextmanager
def _quiet() -> Iterator[None]:
    """The report's notes say what these warnings do, without a line of Python source."""
    with warnings.catch_warnings():
        for category in (InfiniteLossWarning, OmittedRowsWarning, UndefinedMetricWarning):
            warnings.simplefilter("ignore", category)
        yield


def _level(text: str) -> float | None:
    if text.lower() == "none":
        return None
    if re.fullmatch(r"0?\.\d+", text) and 0 < float(text) < 1:
        return float(text)
    raise InputError(f"--ci takes a level between 0 and 1, such as 0.95, or none, not {text!r}.")
