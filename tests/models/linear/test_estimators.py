"""The estimators as scikit-learn's users meet them."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn import metrics as sk
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import lossmith as ls

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
Y = X @ [1.0, -2.0, 0.0] + rng.normal(size=200)
W = rng.integers(0, 4, 200)
TWO = np.where(Y > 0, "spam", "ham")
THREE = np.array(["low", "mid", "high"])[np.digitize(Y, [-1, 1])]
COUNTS = rng.poisson(np.exp(Y / 3))
NAMES = ["age", "dose", "noise"]

own_hinge = ls.objective(lambda y, p: np.maximum(0, 1 - y * p), task="margin", name="own_hinge")


@pytest.mark.filterwarnings("ignore")  # the checks' data is often separable or collinear
@pytest.mark.parametrize("model", [ls.LinearRegressor(), ls.LinearClassifier()], ids=repr)
def test_scikit_learns_checks_pass(model):
    results = check_estimator(model, on_fail=None)
    assert len(results) > 50
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_importing_lossmith_loads_neither_scikit_learn_nor_scipy():
    code = "import sys, lossmith; print({'sklearn', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_grid_search_over_a_pipeline_picks_the_objective():
    pipeline = make_pipeline(StandardScaler(), ls.LinearRegressor())
    grid = {"linearregressor__objective": ["pinball(alpha=0.95)", ls.mse]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(X, Y)
    assert search.best_params_ == {"linearregressor__objective": ls.mse}


@pytest.mark.parametrize(
    "hold", [np.asarray, sparse.csr_array, sparse.coo_matrix, pd.DataFrame, pl.from_numpy]
)
def test_weighted_ridge_in_any_container(hold):
    expected = linear_model.Ridge(0.3 * W.sum() / 2).fit(X, Y, W)
    model = ls.LinearRegressor(l2=0.3).fit(hold(X), Y, W)
    assert_allclose(model.predict(hold(X)), expected.predict(X), atol=1e-9)


@pytest.mark.parametrize("labels", [TWO, THREE], ids=["two", "three"])
def test_text_labels(labels):
    expected = linear_model.LogisticRegression(C=1 / (0.1 * W.sum()), tol=1e-10).fit(X, labels, W)
    model = ls.LinearClassifier(l2=0.1).fit(X, labels, W)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)
    assert model.predict(X).tolist() == expected.predict(X).tolist()


def test_predictions_are_on_the_scale_of_the_target():
    expected = np.expm1(linear_model.LinearRegression().fit(X, np.log1p(COUNTS)).predict(X))
    assert_allclose(ls.LinearRegressor("msle").fit(X, COUNTS).predict(X), expected, atol=1e-9)


def test_a_users_own_hinge_trains_and_pickles():
    model = pickle.loads(pickle.dumps(ls.LinearClassifier(own_hinge, l2=0.1).fit(X, TWO)))
    built_in = ls.LinearClassifier("hinge", l2=0.1).fit(X, TWO)
    assert_allclose(model.decision_function(X), built_in.decision_function(X), atol=1e-4)
    assert not hasattr(model, "predict_proba")
    assert not hasattr(model, "log_likelihood_")


def test_a_fitted_model_does_not_hold_the_data():
    features = rng.normal(size=(5000, 3))
    assert len(pickle.dumps(ls.LinearRegressor().fit(features, features[:, 0] ** 2))) < 4000


def with_value(array, value):
    changed = array.astype(type(value) if isinstance(value, float) else object)
    changed[(7, 1)[: array.ndim]] = value
    return changed


R, C = ls.LinearRegressor, ls.LinearClassifier
FRAME = pd.DataFrame(X, columns=NAMES)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (R("r2"), (X, Y), "use mse"),
        (R("hinge"), (X, Y), "Use LinearClassifier"),
        (C("mse"), (X, TWO), "Use LinearRegressor"),
        (C(own_hinge), (X, THREE), "multiclass=True"),
        (C(ls.focal.with_params(pos_label="ham")), (X, TWO), "second of two"),
        (C("hinge", metrics=["log_loss"]), (X, TWO), "needs probabilities"),
        (R(metrics=["accuracy"]), (X, Y), "cannot score a regressor"),
        (R(l1=-1), (X, Y), "l1 must be"),
        (R(solver="sgd"), (X, Y), "solver must be"),
        (R(batch_size=8), (X, Y), "batch_size is for"),
        (R(early_stopping=True), (X, Y), "X_val"),
        (R(), (pd.DataFrame(with_value(X, np.nan), columns=NAMES), Y), "row 7, in 'dose'"),
        (R(), (sparse.csr_array(with_value(X, np.inf)), Y), "row 7, in 'x1'"),
        (R(), (np.ma.masked_greater(X, 2), Y), "missing"),
        (R(), (FRAME, pd.Series(Y)[::-1]), "another order"),
        (R(), (X, Y[1:]), "unequal lengths"),
        (R(), (X[:0], Y[:0]), "0 sample"),
        (R(), (X, with_value(Y, np.nan)), "y has 1 row .* row 7"),
        (R(), (X, TWO), "For classes"),
        (R(), (X, Y, -W), "negative"),
        (R("poisson_deviance"), (X, Y), "y has .* outside"),
        (C(), (X, with_value(TWO, None)), "missing"),
        (C(), (X, Y), "continuous"),
        (C(), (X, TWO, TWO == "ham"), "one class"),
    ],
)
def test_bad_input_is_named(model, data, message):
    with pytest.raises(ls.InputError, match=message):
        model.fit(*data)


def test_the_history_scores_both_sets():
    model = R("huber", l2=0.1, metrics=["r2", "adjusted_r2"])
    history = model.fit(X[:150], Y[:150], X_val=X[150:], y_val=Y[150:]).history_
    assert {len(column) for column in history.values()} == {model.n_iter_}
    p = model.predict(X)
    size = np.abs(Y - p)
    loss = np.where(size < 1, size**2 / 2, size - 0.5)
    r2 = sk.r2_score(Y[:150], p[:150])
    expected = {
        "objective": loss[:150].mean() + 0.05 * model.coef_ @ model.coef_,
        "r2": r2,
        "adjusted_r2": 1 - (1 - r2) * 149 / 146,
        "validation_objective": loss[150:].mean(),
        "validation_r2": sk.r2_score(Y[150:], p[150:]),
    }
    assert {name: history[name][-1] for name in expected} == pytest.approx(expected)


def test_the_history_follows_text_labels():
    model = C(metrics=["roc_auc", "log_loss", "recall(pos_label=ham)"]).fit(X, TWO)
    last = [column[-1] for column in model.history_.values()]
    p, recall = (
        model.predict_proba(X)[:, 1],
        sk.recall_score(TWO, model.predict(X), pos_label="ham"),
    )
    loss = sk.log_loss(TWO, p)
    assert last == pytest.approx([loss, sk.roc_auc_score(TWO, p), loss, recall])
    model = C(metrics="classification").fit(X, THREE)
    assert model.history_["accuracy"][-1] == pytest.approx(np.mean(model.predict(X) == THREE))


def test_a_metric_that_cannot_be_scored_says_why():
    with pytest.warns(ls.UndefinedMetricWarning, match="msle in history_"):
        assert np.isnan(R(metrics=["msle"]).fit(X, Y).history_["msle"]).all()


@pytest.mark.parametrize(
    ("metric", "cost"), [("r2", np.negative), ("mae", np.positive), ("bias", np.abs)]
)
def test_early_stopping_keeps_the_best_iterate(metric, cost):
    features = X + X[:, :1] * [0, 2, 2]  # correlated, so that descent takes its time
    X_val = features[:50] + np.array([0, 1, 0])
    y_val = R(l2=0.5).fit(features, Y).predict(X_val)  # best met part of the way to the optimum
    model = R(solver="gd", early_stopping=metric, patience=3)
    scores = model.fit(features, Y, X_val=X_val, y_val=y_val).history_[f"validation_{metric}"]
    assert 0 < model.best_iteration_ == cost(scores).argmin() == len(scores) - 4
    assert ls.get(metric)(y_val, model.predict(X_val)) == pytest.approx(scores[-4])
    assert "stopped early" in str(model.summary())


UNITS = X * [1e4, 1e-3, 1] + [0, 0, 1e3]


@pytest.mark.parametrize("batch_size", [None, 50])
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (R("mse"), Y * 1e6),
        (R("mae"), Y * 1e-6),
        (R("huber"), Y * 1e5),
        (R("poisson_deviance"), COUNTS * 1e4),
        (C("hinge", l2=0.01), TWO),
        (C("log_loss"), THREE),
    ],
    ids=["mse", "mae", "huber", "poisson", "hinge", "softmax"],
)
def test_gradient_descent_needs_no_tuning(model, target, batch_size):
    model.set_params(solver="auto", batch_size=None)
    best = model.fit(UNITS, target, W).history_["objective"][-1]
    model.set_params(solver="gd", batch_size=batch_size)
    path = model.fit(UNITS, target, W).history_["objective"]
    assert path[-1] == pytest.approx(best, rel=3e-4, abs=0)
    assert (np.diff(path) <= 0).all()


def test_gradient_descent_gives_the_lassos_exact_zeros():
    model = R(solver="gd", l1=0.4).fit(X, Y)
    assert_allclose(model.coef_, linear_model.Lasso(0.2, tol=1e-12).fit(X, Y).coef_, rtol=1e-5)
    assert model.coef_[2] == 0


def test_batches_are_seeded():
    a, b, c = (R(solver="gd", batch_size=50, random_state=s).fit(X, Y).coef_ for s in (1, 1, 2))
    assert a.tolist() == b.tolist() != c.tolist()


@pytest.mark.parametrize("batch_size", [None, 50])
@pytest.mark.parametrize("objective", ["mse", "mae"])
@pytest.mark.parametrize("coef", [[1, 2, 3], [0, 0, 0]], ids=["plane", "constant"])
def test_gradient_descent_ends_at_a_perfect_fit(coef, objective, batch_size):
    model = R(objective, solver="gd", batch_size=batch_size).fit(X, X @ coef + 5)
    assert_allclose([model.intercept_, *model.coef_], [5, *coef], atol=1e-4)


def test_bad_validation_rows_are_named():
    with pytest.raises(ls.InputError, match=r"y_val has .* outside"):
        R("msle").fit(X, COUNTS, X_val=X, y_val=Y)
    with pytest.raises(ls.InputError, match="not among the classes"):
        C().fit(X, TWO, X_val=X, y_val=THREE)
