"""The work of ``lossmith score`` and ``lossmith compare``, and the printing of their results."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lossmith.catalog import get
from lossmith.cli.gates import Gate
from lossmith.cli.loading import loaded
from lossmith.cli.options import Format, NanPolicy, check_destination, columns, files_of, split
from lossmith.cli.output import write, write_notes
from lossmith.cli.terminal import reading_bar
from lossmith.cli.wording import with_flags
from lossmith.errors import (
    InfiniteLossWarning,
    InputError,
    OmittedRowsWarning,
    UndefinedMetricWarning,
)
from lossmith.evaluation.compare import compare
from lossmith.evaluation.evaluate import evaluate
from lossmith.evaluation.selection import names_of, select
from lossmith.measures.metric import Metric
from lossmith.report import Comparison, Report
from lossmith.report.exports import as_json
from lossmith.sources import Files

REQUIREMENT_FAILED = 1

_ADVICE_TO_OMIT = re.compile(r"[A-Z][^.]*nan_policy=.omit.[^.]*\.")


@dataclass(frozen=True)
class Job:
    """A command's options, as they were typed."""

    files: list[str]
    truth: list[str]
    pred: list[str]
    metric: list[str] | None
    by: list[str] | None
    cluster: str | None
    ci: str
    require: list[str] | None
    weight: str | None
    pos_label: str | None
    labels: str | None
    raw: bool
    nan_policy: NanPolicy
    pred_file: list[str] | None
    on: str | None
    separator: str | None
    decimal: str | None
    encoding: str | None
    sheet: str | None
    html: Path | None
    output: Format
    time_ordered: bool = False
    comparing: bool = False

    def run(self) -> int:
        """Print the results, and return the exit status."""
        if len(set(self.truth)) > 1:
            raise InputError("Give --truth once: all models are scored against the same truth.")
        if self.comparing and len(set(self.pred)) < 2:
            raise InputError("Give two different --pred: the baseline, then the model to test.")
        gates = [Gate.parse(text, comparing=self.comparing) for text in self.require or ()]
        asked = self.metric or []
        texts = [*asked, *(gate.metric for gate in gates if gate.metric)]
        data = files_of(self.files, self.separator, self.decimal, self.encoding, self.sheet)
        data = replace(data, predictions=self.pred_file or None, on=self.on)
        if self.html:
            check_destination(self.html, data, texts)
        with _quiet(), reading_bar() as advance, loaded(texts) as named:
            metrics, gates = self._with_required(named[: len(asked)], named[len(asked) :], gates)
            result = self._result(metrics, replace(data, progress=advance))
        if self.html:
            result.to_html(self.html)
        outcomes = {gate.text: gate.failures(result) for gate in gates}
        self._show(result, outcomes)
        return REQUIREMENT_FAILED if any(outcomes.values()) else 0

    @property
    def _reading(self) -> dict[str, Any]:
        labels = None if self.labels is None else split(self.labels, "--labels")
        return {"pos_label": self.pos_label, "labels": labels, "raw": self.raw}

    def _with_required(
        self, asked: Sequence[str | Metric], named: Sequence[str | Metric], gates: Sequence[Gate]
    ) -> tuple[Sequence[Metric], list[Gate]]:
        """The metrics to compute, and the gates with the names that the report will use."""
        shown = select(asked or None, self._reading)
        known: dict[str | Metric, Metric] = dict(zip(names_of(shown), shown, strict=True))
        required = [select(known.get(name) or get(name), self._reading)[0] for name in named]
        metrics = select([*shown, *required] or None, self._reading)
        names = map(dict(zip(metrics, names_of(metrics), strict=True)).get, required)
        return metrics, [g._replace(metric=next(names)) if g.metric else g for g in gates]

    def _result(self, metrics: Sequence[Metric], data: Files) -> Report | Comparison:
        options: dict[str, Any] = self._reading | {
            "data": data,
            "sample_weight": self.weight,
            "by": [name for value in self.by or () for name in split(value, "--by")] or None,
            "cluster": self.cluster,
            "ci": _level(self.ci),
            "details": self.html is not None,
            # Otherwise blanking the worst rows would meet any requirement.
            "nan_policy": "raise" if self.require else self.nan_policy.value,
        }
        truth = columns(self.truth[0], "--truth")
        models = {model: columns(model, "--pred") for model in self.pred}
        try:
            if self.comparing:
                options["time_ordered"] = self.time_ordered
                return compare(truth, models, metrics or None, **options)
            return evaluate(truth, models, metrics or None, **options)
        except InputError as error:
            if self.require:
                reason = "With --require every row must be scored, so none can be omitted."
                error.args = (_ADVICE_TO_OMIT.sub(reason, str(error)),)
            raise

    def _show(self, result: Report | Comparison, outcomes: dict[str, list[str]]) -> None:
        result = replace(result, notes=list(map(with_flags, result.notes)))
        if self.output is Format.json:
            checked = [
                {"requirement": text, "passed": not failures, "failures": failures}
                for text, failures in outcomes.items()
            ]
            write(as_json(result.to_dict() | ({"requirements": checked} if checked else {})) + "\n")
        elif self.output is Format.csv:
            write(result.to_csv())
            write_notes(result.conclusions if isinstance(result, Comparison) else ())
            write_notes(f"Note: {note}" for note in result.notes)
        else:
            write(result.to_markdown() if self.output is Format.markdown else f"{result}\n")
        write_notes(
            f"Requirement failed: {text}: {failure}."
            for text, failures in outcomes.items()
            for failure in failures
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
