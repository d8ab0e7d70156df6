"""`solver="auto"` comes within 1e-6 of the best value that other solvers find.

Warnings are errors, so none of these fits may complain that it did not converge.
"""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, sparse

import lossmith as ls
from models.linear.tasks import (
    CASES,
    CLASSIFICATION,
    PENALTIES,
    REGRESSION,
    TYPICAL,
    check,
    each,
    fit,
    make,
)
from support import is_flat, is_objective, subjects


def lacks_a_case(metric):
    covered = {name.partition("(")[0] for name in REGRESSION | CLASSIFICATION} - {"log_cosh"}
    is_plain = is_flat(metric) and not metric.definition.columns
    return is_objective(metric) and is_plain and metric.name not in covered


@subjects(lacks_a_case)
def test_no_small_step_improves_the_fit_of_any_other_objective(subject):
    y, _, w = subject.sample()
    X = np.random.default_rng(1).normal(size=(len(y), 2)) + y[:, None] / 10
    kind = ls.LinearClassifier if subject.metric.task.has_classes else ls.LinearRegressor
    model = kind(subject.metric).fit(X, y, sample_weight=w)
    raw = X @ np.ravel(model.coef_) + model.intercept_
    steps = 1e-3 * np.vstack([X.T, np.ones(len(y))])
    fitted, *others = (
        subject.reference(y, subject.metric.link.inverse(z), w)
        for z in (raw, *(raw + steps), *(raw - steps))
    )
    assert fitted <= min(others)


@each("penalty", PENALTIES)
@each("name", CASES)
def test_optimum(name, penalty):
    check(name, make(name, **PENALTIES[penalty]))


@each("name", CASES)
def test_weights(name):
    check(name, make(name, weighted=True))


@each("penalty", ["plain", "both"])
@each("name", TYPICAL)
def test_no_intercept(name, penalty):
    check(name, make(name, weighted=True, fit_intercept=False, **PENALTIES[penalty]))


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (sparse.csr_array, {}),
        (sparse.csc_matrix, {"l1": 0.01, "weighted": True}),
        (sparse.coo_array, {"l2": 0.1, "fit_intercept": False}),
    ],
    ids=["csr", "csc", "coo"],
)
@each("name", TYPICAL)
def test_sparse_features(name, form, options):
    check(name, make(name, density=0.5, **options), form)


@pytest.mark.parametrize(
    ("penalty", "form"), [("l1", np.asarray), ("l2", np.asarray), ("both", sparse.csr_array)]
)
@each("name", TYPICAL)
def test_more_features_than_rows(name, penalty, form):
    check(name, make(name, rows=15, features=24, **PENALTIES[penalty]), form)


@each("name", [*TYPICAL, "with_where", "weighted_sum"])
def test_l1_gives_exact_zeros(name):
    task = make(name, features=12, l1=0.05)
    unused = np.abs(task.solution()[0]) < 1e-7
    assert 0 < unused.sum() < unused.size
    np.testing.assert_array_equal(fit(name, task).coef_.reshape(unused.shape) == 0, unused)


@each("name", TYPICAL)
def test_a_strong_l1_leaves_only_the_intercept(name):
    task = make(name, l1=100)
    assert not fit(name, task).coef_.any()
    check(name, task)


def with_many_rows(name):
    """Rows sorted by target, and a feature so rare that a sample of them would miss it."""
    task = make(name, rows=12_000)
    rare = np.arange(len(task.y)) % 1500 == 701
    order = np.argsort(task.y)
    return replace(task, X=np.c_[task.X[order], rare], y=task.y[order])


@each("name", [name for name in TYPICAL if not CASES[name].loss.pieces])
def test_many_rows(name):
    check(name, with_many_rows(name))


def test_many_rows_of_median_regression():
    """The dual of the linear program has the same optimum, and a constraint for each column."""
    task = with_many_rows("mae")
    columns = sm.add_constant(task.X).T
    dual = optimize.linprog(
        -task.y, A_eq=columns, b_eq=np.zeros(len(columns)), bounds=(-1, 1), method="highs-ipm"
    )
    check("mae", task, best=-dual.fun / len(task.y))
