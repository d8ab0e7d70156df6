"""A fit with no single, finite optimum says so. Any other warning fails a test."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris

import lossmith as ls

rng = np.random.default_rng(1)
X = rng.normal(size=(3000, 2))
Y = X @ [3, -4] + rng.logistic(size=3000)  # many rows have a large margin
RARE = np.arange(3000) % 1000 == 1
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "rare": RARE})


@pytest.mark.parametrize("solver", ["auto", "gd"])
def test_running_out_of_iterations(solver):
    with pytest.warns(ls.ConvergenceWarning, match="did not converge.*max_iter"):
        model = ls.LinearClassifier(solver=solver, max_iter=2).fit(X, Y > 0)
    assert model.summary().rows[0].std_error is None


@pytest.mark.parametrize("solver", ["auto", "gd"])
@pytest.mark.parametrize("objective", ["log_loss", "brier", "hinge"])
def test_complete_separation(objective, solver):
    data = [[1], [2], [3], [6], [7], [9], [9]], [0, 0, 0, 1, 1, 1, 0], [1, 1, 1, 1, 1, 1, 0]
    with pytest.warns(ls.ConvergenceWarning, match="classes are separable"):
        ls.LinearClassifier(objective, solver=solver).fit(*data)
    ls.LinearClassifier(objective, solver=solver, l2=0.1).fit(*data)


def test_label_smoothing_has_an_optimum_even_so():
    model = ls.LinearClassifier("log_loss(label_smoothing=0.2)").fit([[0], [1]], [0, 1])
    assert model.predict_proba([[1]])[0] == pytest.approx([0.1, 0.9])


@pytest.mark.parametrize("solver", ["auto", "gd"])
def test_quasi_complete_separation_names_the_column(solver):
    with pytest.warns(ls.ConvergenceWarning, match="quasi-complete separation: 'rare' .* 3 rows"):
        ls.LinearClassifier(solver=solver).fit(FRAME, (Y > 0) | RARE)


def test_one_separable_class_among_three():
    with pytest.warns(ls.ConvergenceWarning, match="quasi-complete separation"):
        ls.LinearClassifier().fit(*load_iris(return_X_y=True))


def test_large_margins_that_pull_both_ways_are_not_separation():
    features = np.vstack([FRAME.assign(rare=0.0), [[2, 0, 1], [-2, 0, 1]]])
    model = ls.LinearClassifier().fit(features, np.r_[Y > 0, True, False])
    assert model.coef_[0, 2] == pytest.approx(-model.intercept_[0], abs=1e-3)


def test_a_group_whose_counts_are_all_zero():
    counts = np.random.default_rng(2).poisson(np.exp(X[:, 0]))
    model = ls.LinearRegressor("poisson_deviance")
    model.fit(FRAME, counts + RARE)
    with pytest.warns(ls.ConvergenceWarning, match="'x2' can set apart 3 rows with a target of 0"):
        model.fit(sparse.csr_array(FRAME.to_numpy(float)), counts * ~RARE)
    with pytest.warns(ls.ConvergenceWarning, match="No target is above 0"):
        model.set_params(l2=1).fit(X, 0 * counts)


@pytest.mark.parametrize("solver", ["auto", "gd"])
@pytest.mark.parametrize("kind", [ls.LinearRegressor, ls.LinearClassifier])
def test_collinear_columns_are_named(kind, solver):
    frame = FRAME[["a", "b"]].assign(total=X.sum(axis=1), five=5)
    message = "'total' is a combination of 'a', 'b'; 'five' is constant"
    with pytest.warns(ls.CollinearityWarning, match=message):
        kind(solver=solver).fit(frame, Y > 0)
    kind(solver=solver, l2=0.1).fit(frame, Y > 0)


@ls.objective
def capped(y, p):
    return np.minimum((y - p) ** 2, 1)


@ls.objective(task="margin")
def ramp(y, score):
    return np.clip(1 - y * score, 0, 2)


def test_a_start_on_a_plateau_does_not_end_the_fit():
    y = X @ [3e4, -4e4] + 0.1 * (Y - X @ [3, -4])
    assert ls.LinearRegressor(capped).fit(X, y).coef_ == pytest.approx([3e4, -4e4], abs=0.05)
    assert ls.LinearClassifier(ramp, l2=1e-3).fit(X, Y > 4).score(X, Y > 4) > 0.9


@pytest.mark.parametrize("solver", ["auto", "gd"])
def test_a_fit_that_ends_on_a_plateau_says_so(solver):
    with pytest.warns(ls.ConvergenceWarning, match="stalled|did not converge"):
        model = ls.LinearRegressor(capped, solver=solver).fit(X, 1e4 * Y)
    assert model.summary().rows[0].std_error is None


def test_descent_that_crawls_says_so():
    twins = np.c_[X[:, 0], X[:, 0] + 1e-6 * X[:, 1]]
    with pytest.warns(ls.ConvergenceWarning, match="stalled .* far from the optimum"):
        ls.LinearRegressor(solver="gd").fit(twins, Y)


@pytest.mark.parametrize(
    ("objective", "y"), [("epsilon_insensitive", Y / 1e3), ("mae", Y * (np.arange(3000) % 9 == 0))]
)
def test_a_fit_that_learns_nothing_says_so(objective, y):
    with pytest.warns(ls.ConvergenceWarning, match="learned nothing"):
        ls.LinearRegressor(objective).fit(X, y)
    assert "learned nothing" in str(ls.LinearRegressor(l1=100).fit(X, y).summary())


def test_separation_is_found_among_hundreds_of_unknowns():
    random = np.random.default_rng(3)
    features = random.normal(size=(3000, 40))
    y = np.argmax(2 * features[:, :5] + random.gumbel(size=(3000, 5)), axis=1)
    ls.LinearClassifier().fit(features, y)
    with pytest.warns(ls.ConvergenceWarning, match="quasi-complete separation: 'x40'"):
        ls.LinearClassifier().fit(np.c_[features, RARE], np.where(RARE, 2, y))
