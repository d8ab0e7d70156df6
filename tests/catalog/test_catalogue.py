"""What holds for every metric in the catalogue. Registering a metric enrols it here."""

import doctest
import pickle

import numpy as np
import pytest
from scipy import special

import lossmith as ls
import references
from support import (
    TYPICAL,
    close,
    is_objective,
    is_regression,
    is_row_mean,
    only_row,
    running_on,
    subjects,
    takes_classes,
)


def test_every_metric_has_one_reference():
    names = [metric.name for metric in ls.metrics() if metric.task.has_truth]
    assert sorted(names) == sorted([*references.ROW_LOSSES, *references.COSTS])


@subjects(all_params=True, compiled=TYPICAL)
def test_unweighted_value_matches_the_reference(subject, back_end):
    y, p, _ = subject.sample()
    assert subject(y, p) == close(subject.reference(y, p))


@subjects(takes_classes, all_params=True)
def test_class_columns_match_the_reference(subject, back_end):
    y, raw, w = subject.class_sample()
    p = raw if subject.metric.task.name == "margin" else special.softmax(raw, axis=1)
    if "alpha" in subject.params:
        with pytest.raises(ls.InputError, match="alpha"):
            subject(y, p)
        return
    expected = close(subject.reference(y, p, w))
    assert subject(y.argmax(axis=1), raw, sample_weight=w, raw=True) == expected
    with running_on("arrays"):
        assert subject(y.argmax(axis=1), p, sample_weight=w) == expected
        assert subject(y, p, sample_weight=w) == expected
        assert subject(y, raw, sample_weight=w, raw=True) == expected


@subjects(all_params=True)
def test_value_matches_the_reference(subject, back_end):
    """The one test that compiles every formula."""
    y, p, w = subject.sample()
    result = subject(y, p, sample_weight=w)
    assert type(result) is float
    assert result == close(subject.reference(y, p, w))
    assert result in subject.metric.range


@subjects(is_row_mean, all_params=True, compiled=TYPICAL)
def test_reductions(subject, back_end):
    y, p, w = subject.sample()
    losses = references.row_losses(subject.name, y, p, subject.columns(y), **subject.params)
    losses = np.array(losses, dtype=float)
    each = subject(y, p, reduction="none")
    assert each.dtype == np.float64
    assert each == close(losses, abs=1e-15)
    assert subject(y, p, reduction="sum") == close(losses.sum())
    assert subject(y, p, reduction="sum", sample_weight=w) == close(losses @ w)
    assert subject(y, p, reduction="none", sample_weight=w) == close(losses * w, abs=1e-15)


@subjects(
    lambda m: is_regression(m) and not m.definition.columns,
    compiled={"mse", "r2", "max_error", "explained_variance"},
)
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_each_output_is_scored_as_its_own_column(subject, weighted, back_end):
    ys, ps, ws = zip(*(subject.sample(seed=seed) for seed in range(3)), strict=True)
    w = ws[0] if weighted else None
    expected = [subject.reference(y, p, w) for y, p in zip(ys, ps, strict=True)]
    y, p = np.column_stack(ys), np.column_stack(ps)
    assert subject(y, p, sample_weight=w, multioutput="raw_values") == close(expected)


# A distribution's parameters have no way towards the truth, and bounds cover no more for moving.
@subjects(
    lambda m: (
        m.definition.arity == 2
        and m.task.name != "parametric"
        and not m.name.startswith(("coverage", "baseline"))
    ),
    compiled=(),
)
def test_the_declared_direction_favours_the_better_prediction(subject, back_end):
    y, p, _ = subject.sample()
    nearer = (0.9 * y.T + 0.1 * p.T).T
    better, worse = subject(y, nearer), subject(y, p)
    if subject.metric.direction == "0 is best":
        assert abs(better) < abs(worse)
        assert not subject.metric.greater_is_better
    else:
        assert better > worse if subject.metric.greater_is_better else better < worse
    assert better in subject.metric.range


@subjects(all_params=True, compiled=())
def test_every_way_to_give_parameters_agrees(subject, back_end):
    y, p, _ = subject.sample()
    arguments = ", ".join(f"{key}={value}" for key, value in subject.params.items())
    name = f"{subject.name}({arguments})" if arguments else subject.name
    assert ls.get(name) == subject.metric
    assert hash(ls.get(name)) == hash(subject.metric)
    for spelling in (name, subject.metric):
        report = ls.evaluate(y, p, [spelling], columns=subject.columns(y), ci=None)
        assert only_row(report).value == close(subject(y, p))


@subjects(all_params=True)
def test_metrics_are_immutable_picklable_values(subject):
    assert pickle.loads(pickle.dumps(subject.metric)) == subject.metric
    with pytest.raises(AttributeError):
        subject.metric.name = "other"


@subjects()
def test_the_name_is_public(subject):
    assert getattr(ls, subject.name) is ls.get(subject.name)
    assert isinstance(subject.metric, ls.Metric)


@subjects(compiled=())
def test_the_docstring_has_an_example_that_runs(subject, back_end):
    # pytest collects the examples of functions and classes, but a metric is an instance.
    text = ls.get(subject.name).__doc__
    example = doctest.DocTestParser().get_doctest(text, {"ls": ls, "np": np}, subject.name, None, 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    outcome = doctest.DocTestRunner(verbose=False, optionflags=flags).run(example)
    assert outcome.attempted
    assert not outcome.failed


@subjects()
def test_it_says_what_it_is_for(subject):
    metric = subject.metric
    assert all([metric.definition.job, metric.equation, metric.advice])
    assert bool(metric.train_with) != is_objective(metric)


def test_a_star_import_gives_the_public_names_and_no_others():
    assert {"mae", "evaluate", "LinearRegressor", "InputError"} <= set(ls.__all__)
    for name in set(ls.__all__) - {"ConvergenceWarning"}:
        assert getattr(ls, name).__module__.startswith("lossmith."), name


@pytest.mark.parametrize(
    ("name", "meant"),
    {
        "log_los": "log_loss",
        "mea": "mae",
        "mean_absolute_eror": "mae",
        "neg_log_loss": "log_loss",
        "auc": "roc_auc",
        "BCE": "log_loss",
        "poisson": "poisson_deviance",
        "focal_los": "focal",
    }.items(),
)
def test_a_short_or_misspelt_name_gets_what_it_means(name, meant):
    with pytest.raises(ls.InputError, match=f"Did you mean '{meant}'"):
        ls.get(name)


@pytest.mark.parametrize(
    "name", ["bleu", "rand_score", "silhouette_score", "loss", "cosine", "aic"]
)
def test_a_name_that_is_like_no_other_gets_no_suggestion(name):
    with pytest.raises(ls.InputError, match="lists them all"):
        ls.get(name)


def test_with_params_leaves_the_original_alone():
    assert ls.msle.with_params(offset=0).params["offset"] == 0
    assert ls.msle.params["offset"] == 1
    assert ls.msle.with_params(offset=0) != ls.msle
