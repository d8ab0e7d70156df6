"""The work of ``lossmith fit``, and the printing of its results."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from lossmith.catalog import get
from lossmith.cli.output import Format, laid_out, show, write
from lossmith.cli.table import TrainingFile, check_takes_exposure, offset_of
from lossmith.cli.terminal import progress_bar
from lossmith.cli.wording import with_flags
from lossmith.errors import InputError, LeakWarning, count_of
from lossmith.evaluation.selection import select
from lossmith.formula.arranging import columns_taken
from lossmith.formula.definition import REQUIRED
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.models.categories import baseline_notes
from lossmith.models.linear.estimators import LinearClassifier, LinearRegressor
from lossmith.models.samples import feature_names
from lossmith.models.validation.held_out import Validation, cross_validate
from lossmith.report.text import Block, Grid, number

_MOST_CLASSES = 100
_LOG_LINES = 10  # of progress, where no bar can be shown


def file_columns(
    named: Sequence[str | Metric], given: dict[str, str]
) -> tuple[dict[str, str], list[str]]:
    """The file's column for each that the formulas take, by default its own, and optional ones."""
    formulas = select(named or None, {})
    needed = {
        name: name
        for formula in formulas
        for name in formula.definition.columns
        if formula.definition.column_default(name) is REQUIRED
    } | given
    return needed, [name for name in columns_taken(formulas) if name not in needed]


def model_for(data: TrainingFile, named: str | Metric | None, l1: float, l2: float) -> Any:
    target, name = data[data.uses.target], data.uses.target
    distinct, example = set(target.tolist()), target[:1].tolist()[0]
    has_classes = target.dtype.kind not in "fiu" or distinct == {0, 1}
    default = "log_loss" if has_classes else "mse"
    objective = get(default if named is None else named).as_objective()
    if data.uses.exposure:
        check_takes_exposure(objective)
    if not objective.task.has_classes:
        if target.dtype == object:
            raise InputError(
                f"{objective} needs numbers, but column {name!r} holds text, such as "
                f"{example!r}. To predict classes, use --objective log_loss."
            )
        return LinearRegressor(objective=objective, l1=l1, l2=l2)
    has_fractions = target.dtype.kind == "f" and (target != target.round()).any()
    if has_fractions or not 2 <= len(distinct) <= _MOST_CLASSES:
        raise InputError(
            f"{objective} needs 2 to {_MOST_CLASSES} classes, named by text or whole numbers, but "
            f"column {name!r} has {count_of(len(distinct), 'different value')}, such "
            f"as {example!r}."
        )
    return LinearClassifier(objective=objective, l1=l1, l2=l2)


def validate(
    model: Any, data: TrainingFile, metrics: Sequence[str | Metric], cv: Any, pos_label: str | None
) -> Validation:
    """The report, with each warning as a note."""
    if not metrics:
        preset = "regression" if isinstance(model, LinearRegressor) else "classification"
        is_margin = preset == "classification" and not hasattr(model, "predict_proba")
        metrics = [model.objective, "accuracy" if is_margin else preset]
        metrics = metrics[: 1 if model.objective.width else 2]
    of_whole: dict[str, bool] = {}
    is_whole = False

    def note(message: Warning | str, *_: Any) -> None:
        of_whole[str(message)] = is_whole or of_whole.get(str(message), False)

    with warnings.catch_warnings(), _in_terms_of(data), progress_bar("Fitting") as advance:

        def progress(done: int, total: int) -> None:
            nonlocal is_whole
            is_whole = done == total - 1
            step = "all rows" if is_whole else f"fold {done + 1:,} of {total - 1:,}"
            advance(f"Fitting {step}", done / total)
            if not sys.stderr.isatty() and (is_whole or done % (total // _LOG_LINES or 1) == 0):
                write(f"Fitting {step}\n", sys.stderr)

        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("ignore", LeakWarning)  # the report has them
        warnings.showwarning = note  # type: ignore[assignment]
        report: Validation = cross_validate(
            model,
            data.X,
            data[data.uses.target],
            metrics,
            cv,
            data[data.uses.group],
            sample_weight=data[data.uses.weight],
            columns={name: data[column] for name, column in data.uses.columns.items()},
            offset=offset_of(data.others, data.uses.offset, data.uses.exposure),
            pos_label=pos_label,
            progress=progress,
        )
    of_folds = [f"In a fold: {text}" for text, whole in of_whole.items() if not whole]
    if len(of_folds) > 3:
        of_folds[3:] = [f"The folds gave {count_of(len(of_folds) - 3, 'more warning')}."]
    notes = [*report.notes, *filter(of_whole.get, of_whole), *of_folds, *data.notes]
    notes += baseline_notes(report.model.categories_)
    return replace(report, notes=notes)


@contextmanager
def _in_terms_of(data: TrainingFile) -> Iterator[None]:
    """Errors name the file's columns and lines, where the library's name y and its rows."""
    try:
        yield
    except InputError as error:
        names = {"y": data.uses.target, "y_true": data.uses.target, **data.uses.columns}
        subject = f"^({'|'.join(map(re.escape, names))})(?= )"
        text, found = re.subn(subject, lambda name: f"Column {names[name[1]]!r}", str(error))
        if found:
            text = re.sub(r"(?<=first is )row (\d+)", lambda x: data.others.locate(int(x[1])), text)
        error.args = (text.replace("y_pred", "The model's prediction"),)
        raise


def prediction_columns(report: Validation, data: TrainingFile) -> list[tuple[str, Array]]:
    """The truth, its predictions, and what is needed to join them to the input again."""
    columns = [(name, data[name][report.indices]) for name in data.others.columns]
    outputs = report.model.objective_.outputs or ["prediction"]
    columns += zip(outputs, report.predictions.reshape(len(report.indices), -1).T, strict=True)
    for method, prefix in (("predict_proba", "p"), ("decision_function", "score")):
        if method in report.responses:
            values = report.responses[method].reshape(len(report.indices), -1).T
            labels = report.model.classes_.tolist()[-len(values) :]
            columns += zip((f"{prefix}_{label}" for label in labels), values, strict=True)
    return [*columns, ("fold", report.folds), ("row", data.positions[report.indices])]


def _coefficients(report: Validation) -> tuple[list[Any], list[list[float]]]:
    """The class or output of each set of coefficients, and the sets, with the intercept first."""
    model = report.model
    sets = np.column_stack([np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)])
    labels = (model._labels or list(model.objective_.outputs) or [None])[-len(sets) :]
    return labels, sets.tolist()


def show_fit(report: Validation, data: TrainingFile, form: Format) -> None:
    if form in (Format.json, Format.csv):
        show(report, form, coefficients=_records(report))
    else:
        write(laid_out(_blocks(report, data), form))


def _records(report: Validation) -> list[dict[str, Any]]:
    return [
        {"feature": name, "class": label, "value": value}
        for label, values in zip(*_coefficients(report), strict=True)
        for name, value in zip(["(intercept)", *feature_names(report.model)], values, strict=True)
    ]


def _blocks(report: Validation, data: TrainingFile) -> list[Block]:
    labels, sets = _coefficients(report)
    headers = ["coefficient" if label is None else f"for {label}" for label in labels]
    terms = zip(["(intercept)", *feature_names(report.model)], *sets, strict=True)
    scores: dict[str, dict[Any, float]] = {}
    for row in report.rows:
        scores.setdefault(row.metric, {})[row.group] = row.value
    lines = []
    for name, values in scores.items():
        line = [values.pop("training"), values.pop(None)]
        folds = list(values.values())
        line += [np.min(folds), np.max(folds)] if len(folds) > 1 else []
        lines.append([name, *map(number, line)])
    columns = ["metric", "training", "held-out", "lowest fold", "highest fold"][: len(lines[0])]
    held_out = f"{len(report.indices):,} held out in {count_of(report.folds.max(), 'fold')}"
    return [
        Grid(["feature", *headers], [[name, *map(number, values)] for name, *values in terms]),
        Grid(columns, lines),
        [
            f"Minimised {report.model.objective} on {count_of(len(data.X))}; {held_out}",
            *(f"Note: {with_flags(note)}" for note in report.notes),
        ],
    ]
