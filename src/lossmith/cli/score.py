"""``lossmith score`` and ``lossmith compare``."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lossmith.catalog import get
from lossmith.cli.loading import loaded
from lossmith.cli.options import (
    Scoring,
    columns,
    models_and_files,
    named_columns,
    option,
    split,
    split_each,
    switch,
)
from lossmith.cli.output import Format, show, write_notes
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
from lossmith.report.requirements import Requirement, sentences
from lossmith.sources import Files

REQUIREMENT_FAILED = 1

_ADVICE_TO_OMIT = re.compile(r"[A-Z][^.]*nan_policy=.omit.[^.]*\.")


@dataclass
class Score(Scoring):
    """Score the predictions in files."""

    truth: list[str] | None = option(
        "COL", "The column of true values; a,b for several outputs. Not for ready-made scores."
    )
    pred: list[str] = option(
        "COL",
        "A model's column, or a,b,c for its classes or outputs. Repeat for more models.",
        default=...,
    )
    metric: list[str] | None = option(
        "METRIC",
        "A metric or preset, such as mae or 'msle(offset=0)', or your own, as losses.py:name. "
        "Repeat for more. By default the truth column chooses a preset.",
        "--metric",
        "-m",
    )
    by: list[str] | None = option(
        "COL", "Also score each group of this column. Repeat to cross columns."
    )
    side_by_side: bool = switch(
        "--side-by-side", "Do not cross the --by columns, and test each one's gap."
    )
    search: list[str] | None = option("COLS", "The columns in which to look for weak segments.")
    cluster: str | None = option("COL", "Rows that share a value may be correlated.")
    time: str | None = option("COL", "Dates or periods. Rows near in time may be correlated.")
    per: str | None = option("COL", "Average the scores within each unit, such as a query.")
    column: list[str] | None = option("NAME=COL", "The file's column for one that a metric takes.")
    ci: str = option("LEVEL", "The level of the intervals, or none in score.", default="0.95")
    require: list[str] | None = option(
        "RULE",
        "Exit with 1 unless, say, 'rmse<5' holds or, in compare, 'not worse' or "
        "'rmse not worse by 2%' holds for each model but the baseline. Repeat for more.",
    )
    labels: str | None = option("A,B,C", "The class of each --pred column, in order.")
    raw: bool = switch("--raw", "Predictions are raw scores, as logits are.")
    multilabel: bool = switch("--multilabel", "Each --truth column is its own yes or no.")
    ignore_index: str | None = option("LABEL", "Pass over the rows whose truth is this.")
    pred_file: list[str] | None = option(
        "FILE",
        "Take the --pred columns from this file, matched by --on. For a model's own file, write "
        "NAME=FILE.",
    )
    on: str | None = option("ID", "The column of ids in both files.")
    model: str | None = option("COL", "In a long table, what names each row's model.")
    item: list[str] | None = option(
        "COL", "In a long table, what names the item. Repeat to cross columns."
    )
    against: Path | None = option("JSON", "In score, test against this saved report.")
    baseline: str | None = option("NAME", "The model to compare with, if not the first.")
    html: Path | None = option("OUT", "Also write a page with plots.")
    title: str | None = option("TEXT", "The heading of the page that --html writes.")
    format: Format = option(None, "JSON and CSV have every digit.", default="table")

    @property
    def data(self) -> Files:
        predictions = models_and_files(self.pred, self.pred_file or [])[1]
        return replace(super().data, predictions=predictions, on=self.on)

    def run(self) -> int:
        if len(set(self.truth or ())) > 1:
            raise InputError("Give --truth once: all models are scored against the same truth.")
        comparing = isinstance(self, Compare) or self.against is not None
        rules = [Requirement.parse(text, comparing=comparing) for text in self.require or ()]
        asked = self.metric or []
        texts = [*asked, *(str(rule.metric) for rule in rules if rule.adds_a_metric)]
        models = models_and_files(self.pred, self.pred_file or [])[0]
        if self.title is not None and not self.html:
            raise InputError("--title is the heading of a page. Give --html too.")
        if self.html:
            self.check_destination(self.html, texts, *filter(None, [self.against]))
        with _quiet(), self.reading() as data, loaded(texts) as named:
            shown = named[: len(asked)]
            if self.against and not shown and not (rules and all(x.adds_a_metric for x in rules)):
                shown = [*saved_metrics(self.against)]
            metrics, rules = self._with_required(shown, named[len(asked) :], rules)
            result = self._result(models, metrics, data)
        if self.html:
            result.to_html(self.html, title=self.title)
        found = result._findings() if rules else None
        outcomes = {rule.text: rule.failures(found) for rule in rules if found}
        checked = [{"requirement": k, "passed": not x, "failures": x} for k, x in outcomes.items()]
        show(result, self.format, **({"requirements": checked} if checked else {}))
        write_notes(sentences(outcomes))
        return REQUIREMENT_FAILED if any(outcomes.values()) else 0

    @property
    def _label_options(self) -> dict[str, Any]:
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
        shown = select(asked or None, self._label_options, by_class=True)
        known: dict[str | Metric, Metric] = dict(zip(names_of(shown), shown, strict=True))
        required = [select(known.get(name) or get(name), self._label_options)[0] for name in named]
        metrics = select([*shown, *required] or None, self._label_options, by_class=True)
        names = map(dict(zip(metrics, names_of(metrics), strict=True)).get, required)
        return metrics, [r._replace(metric=next(names)) if r.adds_a_metric else r for r in rules]

    def _result(
        self, models: dict[str, Any], metrics: Sequence[Metric], data: Files
    ) -> Report | Comparison:
        options: dict[str, Any] = self._label_options | {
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


@dataclass
class Compare(Score):
    """Test whether models are better or worse than the first --pred, the baseline."""

    time_ordered: bool = switch("--time-ordered", "The rows are one series, in time order.")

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
