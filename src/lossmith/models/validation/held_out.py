"""`predicted_r2` and `cross_validate`: how a model does on rows that it has not seen."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import has_fit_parameter

from lossmith.adapters.matching import is_of_ranks
from lossmith.catalog.regression_scores import r2
from lossmith.errors import InputError, LeakWarning, count_of
from lossmith.evaluation.selection import PRESETS, Metrics, names_of, select
from lossmith.inputs.columns import Array
from lossmith.inputs.labels import listed
from lossmith.measures.metric import Metric
from lossmith.models.linear.estimators import LinearModel, LinearRegressor
from lossmith.models.validation import shortcuts
from lossmith.models.validation.dataset import Dataset
from lossmith.models.validation.folds import make_folds
from lossmith.models.validation.leaks import find_leaks
from lossmith.models.validation.responses import Fit, formulas_of, innermost, method_for, score
from lossmith.report import Report, Row
from lossmith.report.records import records_of

Progress = Callable[[int, int], object]


@dataclass(frozen=True, repr=False)
class Validation(Report):
    """A report whose overall rows are the scores of the pooled out-of-fold predictions.

    A metric of ranks, such as ROC AUC, has the mean of its folds' scores there instead.
    The other rows have the group ``"training"``, or ``"fold 1"``, ``"fold 2"`` and so on.
    """

    model: Any = field(repr=False, compare=False)
    """The model fitted to all the rows, which the training scores are of."""
    indices: Array = field(repr=False, compare=False)
    """The row that each prediction is for, in order."""
    folds: Array = field(repr=False, compare=False)
    """The fold that made each prediction, counted from 1."""
    responses: dict[str, Array] = field(repr=False, compare=False)
    """The out-of-fold results of each of the model's methods that was called."""

    @property
    def predictions(self) -> Array:
        """The out-of-fold results of ``predict``."""
        return self.responses["predict"]


def predicted_r2(
    X: Any,
    y: Any,
    model: Any = None,
    cv: Any = 5,
    groups: Any = None,
    *,
    sample_weight: Any = None,
    columns: Any = None,
    offset: Any = None,
    random_state: int = 0,
) -> float:
    """The R² of the pooled out-of-fold predictions. The arguments are `cross_validate`'s.

    For least squares, ``cv="loo"`` gives 1 - PRESS / TSS from a single fit.

    >>> round(predicted_r2([[0], [1], [2], [3]], [0, 2, 1, 3], cv="loo"), 4)
    -0.0612
    """
    trial = _Trial(model, X, y, cv, groups, sample_weight, offset, random_state)
    trial.data.read_columns(columns, formulas_of(trial.model))
    method = method_for(r2, trial.model, trial.data)
    predictions = trial.out_of_fold([method])[method]
    value, warning = score(r2, method, predictions, trial.data, trial.folds.tested)
    for leak in find_leaks(trial.data, trial.folds):
        warnings.warn(leak, LeakWarning, stacklevel=2)
    if warning:
        warnings.warn(warning, stacklevel=2)
    return value


def cross_validate(
    model: Any,
    X: Any,
    y: Any,
    metrics: Metrics = None,
    cv: Any = 5,
    groups: Any = None,
    *,
    sample_weight: Any = None,
    columns: Any = None,
    offset: Any = None,
    pos_label: Hashable = None,
    random_state: int = 0,
    progress: Progress | None = None,
) -> Validation:
    """Score a model on held-out rows, on each fold of them, and on its own training rows.

    Args:
        model: Any scikit-learn estimator or pipeline, or None for least squares. Each fold fits
            a fresh copy.
        X: The features, in any form that the model takes.
        y: The target.
        metrics: As for `evaluate`. By default, as much of the model's preset as it can answer.
        cv: A number of shuffled folds, a test fraction, ``"loo"``, a scikit-learn splitter, or
            pairs of training and test positions.
        groups: A label for each row. Rows with one label stay on one side of each split.
        sample_weight: A weight for each row, both to fit and to score with.
        columns: What the metrics and the model's objective take for each row: a dict or a frame.
        offset: A number for each row, which the model adds to its raw score.
        pos_label: The positive one of two classes, for metrics such as recall.
        random_state: The seed of the shuffle.
        progress: Called before each fit with the number of fits done and the number in all.

    >>> report = cross_validate(None, [[0], [1], [2], [3]], [0, 2, 1, 3], ["r2"], cv="loo")
    >>> [(row.group, round(row.value, 4)) for row in report.rows]
    [(None, -0.0612), ('training', 0.64)]
    """
    trial = _Trial(model, X, y, cv, groups, sample_weight, offset, random_state, progress)
    data, folds = trial.data, trial.folds
    # A classifier's positive class is applied with its response, since any metric can follow it.
    options = {
        "pos_label": pos_label if data.classes is None else None,
        "labels": None,
        "raw": False,
    }
    chosen = select(trial.preset() if metrics is None else metrics, options)
    data.read_columns(columns, [*chosen, *formulas_of(trial.model)])
    methods = {metric: method_for(metric, trial.model, data) for metric in chosen}
    held_out = trial.out_of_fold(dict.fromkeys(["predict", *methods.values()]))

    table = _Table(type(trial.model).__name__, data, methods, pos_label)
    order = np.argsort(folds.tested, kind="stable")
    pooled = {method: values[order] for method, values in held_out.items()}
    table.add(None, pooled, folds.tested[order])
    table.add("training", {m: trial.whole.respond(m) for m in set(methods.values())}, None)
    if len(folds) < len(folds.tested):  # the score of a single row says nothing
        start = 0
        for fold, test in enumerate(folds.tests, 1):
            span, start = slice(start, start + len(test)), start + len(test)
            if data.weights is None or data.weights[test].any():
                table.add(f"fold {fold}", {m: part[span] for m, part in held_out.items()}, test)
    table.average_folds()

    leaks = find_leaks(data, folds)
    for leak in leaks:
        warnings.warn(leak, LeakWarning, stacklevel=2)
    return Validation(
        records_of(table.rows),
        leaks + table.notes() + trial.notes(),
        trial.whole.model,
        folds.tested[order],
        folds.of_tested[order] + 1,
        pooled,
    )


class _Trial:
    """A model, its data and their folds."""

    def __init__(
        self,
        model: Any,
        X: Any,
        y: Any,
        cv: Any,
        groups: Any,
        weights: Any,
        offset: Any,
        seed: int,
        progress: Progress | None = None,
    ) -> None:
        self.model = LinearRegressor() if model is None else model
        needed = ("fit", "predict", "get_params", "__sklearn_tags__")
        if isinstance(model, type) or not all(hasattr(self.model, name) for name in needed):
            raise InputError(
                "model must be a scikit-learn estimator that predicts, such as "
                f"LinearRegressor(), not an object of type {type(model).__name__}."
            )
        last = innermost(self.model)[1]
        if offset is not None and not has_fit_parameter(last, "offset"):
            raise InputError(f"{type(last).__name__} cannot be fitted with an offset.")
        self.data = Dataset(X, y, weights, groups, offset, classify=is_classifier(self.model))
        if isinstance(self.model, LinearModel) and hasattr(X, "columns"):
            self.data.encode()
        self.folds = make_folds(cv, self.data, seed)
        self.progress: Progress = progress or (lambda done, total: None)
        self._unseen: dict[Any, None] = {}  # classes that some fold's model lacks

    def notes(self) -> list[str]:
        if not self._unseen:
            return []
        return [
            f"In some folds the model never saw {listed(self._unseen)} in training, and so could "
            "not predict every class. Merge or remove the rarest classes."
        ]

    def preset(self) -> Metrics:
        if not is_classifier(self.model):
            return [x for x in formulas_of(self.model)[:1] if x.width] or "regression"
        if self.data.classes is not None and hasattr(self.model, "predict_proba"):
            return PRESETS["classification"]
        has_ranks = hasattr(self.model, "decision_function") and len(np.unique(self.data.y)) == 2
        return ["roc_auc", "accuracy"] if has_ranks else ["accuracy"]

    @cached_property
    def whole(self) -> Fit:
        self.progress(len(self.folds), len(self.folds) + 1)
        return Fit(self.model, self.data)

    def out_of_fold(self, methods: Collection[str]) -> dict[str, Array]:
        """Each method's results for `folds.tested`."""
        data, folds = self.data, self.folds
        if not shortcuts.is_least_squares(self.model, data):
            return self._refit(methods, range(len(folds)))
        if folds.leaves_one_out:
            predictions = shortcuts.from_leverages(self.whole.model, data)[folds.tested]
        else:
            predictions = shortcuts.from_grams(self.model, data, folds)
        if len(unsafe := np.unique(folds.of_tested[np.isnan(predictions)])):
            predictions[np.isin(folds.of_tested, unsafe)] = self._refit(methods, unsafe)["predict"]
        return {"predict": predictions}

    def _refit(self, methods: Collection[str], folds: Collection[int]) -> dict[str, Array]:
        parts: dict[str, list[Array]] = {method: [] for method in methods}
        for fold in folds:
            self.progress(int(fold), len(self.folds) + 1)
            try:
                fit = Fit(self.model, self.data, self.folds.train(fold))
                self._unseen |= dict.fromkeys(fit.unseen)
                for method in methods:
                    parts[method].append(fit.respond(method, self.folds.tests[fold]))
            except InputError as error:
                # If the data is at fault, this says so with the rows numbered as the user's are.
                Fit(self.model, self.data)
                raise InputError(f"In fold {fold + 1}: {error}") from None
        return {method: np.concatenate(parts[method]) for method in methods}


class _Table:
    """The rows of the report, and its notes."""

    def __init__(
        self, model: str, data: Dataset, methods: dict[Metric, str], pos_label: Hashable
    ) -> None:
        self.model, self.data, self.methods, self.pos_label = model, data, methods, pos_label
        self.rows: list[Row] = []
        self._names = names_of(methods)
        self._remarks: dict[str, list[str]] = {}

    def add(self, group: str | None, responses: dict[str, Array], rows: Array | None) -> None:
        weights = self.data.weights_of(rows)
        for name, (metric, method) in zip(self._names, self.methods.items(), strict=True):
            values = responses[method]
            value, warning = np.nan, None  # until `average_folds`
            if group or not is_of_ranks(metric):
                value, warning = score(metric, method, values, self.data, rows, self.pos_label)
            count = len(values) if weights is None else int(np.count_nonzero(weights))
            self.rows.append(Row(self.model, group, name, value, None, None, count))
            if warning:
                self._remark(str(warning), group or "held-out")

    def average_folds(self) -> None:
        """Each fold's model has a scale of its own, so ranks mean nothing across folds."""
        step = len(self.methods)
        for at, metric in enumerate(self.methods):
            if not is_of_ranks(metric):
                continue
            overall, _, *folds = self.rows[at::step]
            scored = [row for row in folds if not np.isnan(row.value)]
            if scored:
                value = float(np.mean([row.value for row in scored]))
                self.rows[at] = replace(overall, value=value, n=sum(row.n for row in scored))
            if not scored:
                text = "is undefined: it ranks rows within a fold, and no fold has them to rank"
                self._remark(f"{overall.metric} {text}. Use fewer, larger folds.", "held-out")
            elif len(scored) < len(folds):
                text = f"is the mean of the {count_of(len(scored), 'fold')} in which it is defined"
                self._remark(f"{overall.metric} {text}.", "held-out")

    def _remark(self, text: str, group: str) -> None:
        self._remarks.setdefault(text, []).append(group)

    def notes(self) -> list[str]:
        """Each remark once, however many folds it is true of."""
        notes = []
        for remark, groups in self._remarks.items():
            more = f" and {len(groups) - 3:,} more" if len(groups) > 3 else ""
            notes.append(f"{', '.join(groups[:3]).capitalize()}{more}: {remark}")
        return notes
