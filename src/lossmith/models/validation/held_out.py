"""`predicted_r2` and `cross_validate`: how a model does on rows that it has not seen."""

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from lossmith.adapters.matching import is_of_ranks
from lossmith.catalog.regression_scores import r2
from lossmith.errors import InputError, LeakWarning, count_of, first_few
from lossmith.evaluation.model_names import models_in
from lossmith.evaluation.selection import Metrics, names_of, select
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.models.validation.dataset import ALL, Rows
from lossmith.models.validation.leaks import find_leaks
from lossmith.models.validation.pooled import Pooled
from lossmith.models.validation.responses import as_scored, formulas_of, method_for
from lossmith.models.validation.trial import OnProgress, Trial
from lossmith.report import Comparison, Report, Row
from lossmith.report.records import records_of


@dataclass(frozen=True, repr=False)
class Validation(Report):
    """A report whose overall rows are the scores of the pooled out-of-fold predictions.

    A metric of ranks, such as ROC AUC, has the mean of its folds' scores there instead.
    The other rows have the group ``"training"``, or ``"fold 1"``, ``"fold 2"`` and so on,
    and then come those of any segments.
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


@dataclass(frozen=True, repr=False)
class Validations(Comparison):
    """A comparison of several models' out-of-fold predictions, from the same folds."""

    models: Mapping[str, Validation] = field(repr=False, compare=False)
    """Each model's own report, with its folds, its training scores and its predictions."""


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
    trial = Trial(model, X, y, cv, groups, sample_weight, offset, random_state)
    trial.data.read_columns(columns, formulas_of(trial.model))
    method, rows = method_for(r2, trial.model, trial.data), trial.folds.tested
    _, y, p = as_scored(r2, method, trial.out_of_fold([method])[method], trial.data, rows, None)
    for leak in find_leaks(trial.data, trial.folds):
        warnings.warn(leak, LeakWarning, stacklevel=2)
    return float(r2(y, p, sample_weight=trial.data.weights_of(rows)))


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
    by: Any = None,
    per: Any = None,
    pos_label: Hashable = None,
    random_state: int = 0,
    progress: OnProgress | None = None,
) -> Any:
    """Score a model on held-out rows, on each fold of them, and on its own training rows.

    Args:
        model: Any scikit-learn estimator or pipeline, or None for least squares. Each fold fits
            a fresh copy. A dict of models by name gives `Validations`, which compares them.
        X: The features, in any form that the model takes.
        y: The target.
        metrics: As for `evaluate`. By default, as much of the model's preset as it can answer.
        cv: A number of shuffled folds, a test fraction, ``"loo"``, a scikit-learn splitter, or
            pairs of training and test positions.
        groups: A label for each row. Rows with one label stay on one side of each split.
        sample_weight: A weight for each row, both to fit and to score with.
        columns: What the metrics and the model's objective take for each row: a dict or a frame.
        offset: A number for each row, which the model adds to its raw score.
        by: Labels, or several columns of them, whose held-out rows are also scored apart.
        per: Labels of units, such as queries, within which each metric is taken. Unless `cv` is a
            splitter or pairs, they are also the default `groups`.
        pos_label: The positive one of two classes, for metrics such as recall.
        random_state: The seed of the shuffle.
        progress: Called before each fit with the number of fits done and the number in all.

    >>> report = cross_validate(None, [[0], [1], [2], [3]], [0, 2, 1, 3], ["r2"], cv="loo")
    >>> [(row.group, round(row.value, 4)) for row in report.rows]
    [(None, -0.0612), ('training', 0.64)]
    """
    if groups is None and isinstance(cv, Real | str):
        groups = per
    trial_of = partial(
        Trial, X=X, y=y, cv=cv, groups=groups, weights=sample_weight, offset=offset, per=per
    )
    named = models_in(model) if isinstance(model, Mapping) else None
    if named and len(named) < 2:
        raise InputError("A dict of models needs at least two. Give a single model as it is.")
    trials: list[Trial] = []
    for k, each in enumerate([x.data for x in named.values()] if named else [model]):
        told = progress and partial(_among, progress, k, len(named or [model]))
        # The folds are drawn once, since a splitter may give others when it is asked again.
        trials.append(
            trial_of(each, seed=random_state, progress=told, folds=trials[0].folds if k else None)
        )
    data, folds = trials[0].data, trials[0].folds
    if len({trial.data.classes is None for trial in trials}) > 1:
        raise InputError("The models must be all classifiers, or all regressors.")
    # A classifier's positive class is applied with its response, since any metric can follow it.
    options = {
        "pos_label": pos_label if data.classes is None else None,
        "labels": None,
        "raw": False,
    }
    each_own = [select(x.preset() if metrics is None else metrics, options) for x in trials]
    chosen = [metric for metric in each_own[0] if all(metric in own for own in each_own)]
    if not chosen:
        raise InputError("These models have no default metric in common. Name the metrics.")
    for trial in trials:
        trial.data.read_columns(
            columns, [*chosen, *(x for t in trials for x in formulas_of(t.model))]
        )
    methods = [{x: method_for(x, trial.model, trial.data) for x in chosen} for trial in trials]
    pooled = Pooled(data, folds, by, pos_label)
    leaks = find_leaks(data, folds)
    names = list(named or [type(trials[0].model).__name__])
    found = {
        name: _validated(name, trial, own, pooled, leaks)
        for name, trial, own in zip(names, trials, methods, strict=True)
    }
    for leak in leaks:
        warnings.warn(leak, LeakWarning, stacklevel=2)
    if not named:
        return found[names[0]]
    responses = {name: (x, found[name].responses) for name, x in zip(names, methods, strict=True)}
    comparison = pooled.compared(responses)
    unseen = [
        f"{name}: {note}" for name, x in zip(names, trials, strict=True) for note in x.notes()
    ]
    own = {x.name: getattr(comparison, x.name) for x in fields(comparison)}
    return replace(Validations(**own, models=found), notes=leaks + comparison.notes + unseen)


def _among(progress: OnProgress, model: int, models: int, done: int, total: int) -> None:
    progress(model * total + done, models * total)


def _validated(
    name: str, trial: Trial, methods: dict[Metric, str], together: Pooled, leaks: list[str]
) -> Validation:
    data, folds = trial.data, trial.folds
    held_out = trial.out_of_fold(dict.fromkeys(["predict", *methods.values()]))
    table = _FoldScores(name, methods, together)
    order = folds.by_row
    pooled = {method: values[order] for method, values in held_out.items()}
    table.add(None, pooled, folds.tested[order])
    table.add("training", {m: trial.whole.respond(m) for m in set(methods.values())}, ALL)
    if len(folds) < len(folds.tested):  # the score of a single row says nothing
        start = 0
        for fold, test in enumerate(folds.tests, 1):
            span, start = slice(start, start + len(test)), start + len(test)
            if data.weights is None or data.weights[test].any():
                table.add(f"fold {fold}", {m: part[span] for m, part in held_out.items()}, test)
    if data.units is None:
        table.average_folds()
    segments, notes = together.segments(name, methods, pooled)
    return Validation(
        records_of(table.rows + segments),
        leaks + table.notes() + notes + trial.notes(),
        trial.whole.model,
        folds.tested[order],
        folds.of_tested[order] + 1,
        pooled,
        counts="row" if data.units is None else "unit",
    )


class _FoldScores:
    """The rows of the report, and its notes."""

    def __init__(self, model: str, methods: dict[Metric, str], pooled: Pooled) -> None:
        self.model, self.methods, self.pooled = model, methods, pooled
        self.rows: list[Row] = []
        self._names = names_of(methods)
        self._remarks: dict[str, list[str]] = {}

    def add(self, group: str | None, responses: dict[str, Array], rows: Rows) -> None:
        data, pos_label = self.pooled.data, self.pooled.pos_label
        weights, per = data.weights_of(rows), data.units_of(rows)
        for name, (metric, method) in zip(self._names, self.methods.items(), strict=True):
            values = responses[method]
            value, warning = np.nan, None  # until `average_folds`
            if group is None and per is not None:
                per = self.pooled.units(is_of_ranks(metric))
            if group or per is not None or not is_of_ranks(metric):
                own, y, p = as_scored(metric, method, values, data, rows, pos_label)
                columns = data.columns_of(own.definition.columns, rows)
                batch = own.batch(y, p, weights, per=per, columns=columns)
                value, _, said = own._score(batch, "raise", "mean")
                warning = next(filter(None, said), None)
            count = len(values) if weights is None else int(np.count_nonzero(weights))
            if per is not None:
                count = int(np.count_nonzero(np.bincount(per, weights)))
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
        each = self._remarks.items()
        return [f"{first_few(groups, 3).capitalize()}: {remark}" for remark, groups in each]
