"""The optimum is no worse than that of scikit-learn's and statsmodels' own estimators."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import sparse
from sklearn import linear_model, svm

from models.linear.tasks import check, each, fit, make
from support import close


@pytest.mark.parametrize(
    ("name", "options", "peer"),
    [
        ("mse", {"l2": 0.1}, linear_model.Ridge(5)),
        ("mse", {"l1": 0.1}, linear_model.Lasso(0.05, tol=1e-10, max_iter=10**5)),
        ("log_loss-2", {"l2": 0.01}, linear_model.LogisticRegression(tol=1e-8)),
        ("hinge-2", {"l2": 0.01}, svm.SVC(kernel="linear", tol=1e-9)),
    ],
    ids=["ridge", "lasso", "logistic", "svm"],
)
def test_thousands_of_sparse_features(name, options, peer):
    task = make(name, rows=100, features=2000, density=0.02, **options)
    peer.fit(task.X, task.y)
    check(name, task, sparse.csr_array, best=task.value(peer.coef_, peer.intercept_))


@pytest.mark.parametrize("share", [0.5, 0.1])
@each("weighted", [False, True])
def test_a_wide_svm_leaves_its_intercept_free(weighted, share):
    """Uneven classes put it beyond 1, where a penalty on it would show."""
    task = make("hinge-2", rows=150, features=2000, density=0.01, l2=0.02, weighted=weighted)
    task.y[:] = np.arange(150) < share * 150
    total = 150 if task.weights is None else task.weights.sum()
    peer = svm.SVC(kernel="linear", tol=1e-9, C=1 / (0.02 * total))
    rows = np.arange(150) if task.weights is None else np.flatnonzero(task.weights)
    peer.fit(task.X[rows], task.y[rows], None if task.weights is None else task.weights[rows])
    check("hinge-2", task, sparse.csr_array, best=task.value(peer.coef_, peer.intercept_))


@each("form", [np.asarray, sparse.csr_array])
def test_a_lasso_that_keeps_hundreds_of_features(form):
    task = make("mse", rows=400, features=900, density=0.3, l1=0.02, weighted=True)
    peer = linear_model.Lasso(0.01, tol=1e-10, max_iter=10**5).fit(task.X, task.y, task.weights)
    assert np.count_nonzero(peer.coef_) > 200
    check("mse", task, form, best=task.value(peer.coef_, peer.intercept_))


@each("units", [1, 1e-60, 1e60])
@pytest.mark.parametrize(
    ("name", "features", "peer"),
    [
        ("log_loss-3", 60, linear_model.LogisticRegression(C=np.inf)),
        ("poisson_deviance", 160, linear_model.PoissonRegressor(alpha=0)),
    ],
    ids=["multinomial", "poisson"],
)
def test_hundreds_of_unknowns(name, features, peer, units):
    task = make(name, 1500, features, weighted=True)
    peer.set_params(solver="newton-cholesky", tol=1e-10).fit(task.X, task.y, task.weights)
    best = task.value(peer.coef_, peer.intercept_)
    check(name, replace(task, X=(task.X + 1e4) * units), best=best)


ROWS = 400
PEERS = {
    "ridge": ("mse", {"l2": 0.1}, linear_model.Ridge(0.05 * ROWS)),
    "lasso": ("mse", {"l1": 0.1}, linear_model.Lasso(0.05, tol=1e-12)),
    "elastic net": ("mse", {"l1": 0.1, "l2": 0.1}, linear_model.ElasticNet(0.1, tol=1e-12)),
    "quantile": (
        "pinball(alpha=0.9)",
        {"l1": 0.01},
        linear_model.QuantileRegressor(quantile=0.9, alpha=0.01),
    ),
    "poisson": (
        "poisson_deviance",
        {"l2": 0.1},
        linear_model.PoissonRegressor(alpha=0.05, tol=1e-8),
    ),
    "logistic": ("log_loss-2", {"l2": 1 / ROWS}, linear_model.LogisticRegression(tol=1e-8)),
    "multinomial": ("log_loss-3", {"l2": 1 / ROWS}, linear_model.LogisticRegression(tol=1e-8)),
    "svm": ("hinge-2", {"l2": 1 / ROWS}, svm.SVC(kernel="linear", tol=1e-8)),
    "crammer and singer": (
        "hinge-3",
        {"l2": 10 / ROWS, "fit_intercept": False},
        svm.LinearSVC(
            C=0.1,
            multi_class="crammer_singer",
            fit_intercept=False,
            tol=1e-7,
            max_iter=10**6,
            random_state=0,
        ),
    ),
}


@each("peer", PEERS)
def test_against_scikit_learn(peer):
    name, options, model = PEERS[peer]
    task = make(name, ROWS, 10, **options)
    model.fit(task.X, task.y)
    check(name, task, best=task.value(model.coef_, model.intercept_))


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("mse", sm.families.Gaussian()),
        ("poisson_deviance", sm.families.Poisson()),
        ("gamma_deviance", sm.families.Gamma(sm.families.links.Log())),
        ("tweedie_deviance", sm.families.Tweedie(var_power=1.5)),
        ("log_loss-2", sm.families.Binomial()),
    ],
)
def test_against_statsmodels(name, family):
    task = make(name, ROWS, 10)
    intercept, *coef = sm.GLM(task.y, sm.add_constant(task.X), family).fit(tol=1e-12).params
    check(name, task, best=task.value(coef, intercept))
    assert np.ravel(fit(name, task).coef_) == close(coef, abs=1e-5)


def test_a_lasso_on_correlated_features():
    task = make("mse", rows=150, features=120, l1=0.004)
    task = replace(task, X=task.X + 5 * task.X[:, :1])
    peer = linear_model.LassoLars(0.002, max_iter=10**4).fit(task.X, task.y)
    check("mse", task, best=task.value(peer.coef_, peer.intercept_))


def test_a_lasso_on_spectra_needs_few_rounds():
    """Each column is nearly a copy of its neighbours, which stay just outside the working set."""
    rng = np.random.default_rng(0)
    X = (rng.normal(0, 0.3, (400, 1500)) + rng.normal(size=(400, 1))).cumsum(axis=1)
    X /= np.sqrt(np.arange(1, 1501))
    y = X[:, :100:10] @ rng.normal(size=10) + rng.normal(size=400)
    task = replace(make("mse", l1=0.008), X=X, y=y)
    peer = linear_model.LassoLars(0.004, max_iter=10**4).fit(task.X, task.y)
    model = fit("mse", task)
    assert task.value(model.coef_, model.intercept_) == close(
        task.value(peer.coef_, peer.intercept_), 1e-8
    )
    assert model.n_iter_ < 25
