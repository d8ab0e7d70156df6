"""Likelihoods, standard errors and R², against statsmodels and SciPy."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from rich.cells import cell_len
from scipy import optimize, stats

import lossmith as ls
from lossmith.models.linear import inference

rng = np.random.default_rng(3)
X = rng.normal(size=(300, 2)) * [100, 0.1] + [500, 0]
A = sm.add_constant(X)
Z = A @ [-4.5, 0.01, -5]
Y = Z + rng.logistic(size=300)
W = rng.uniform(0.5, 3, 300)
COUNTS = rng.poisson(np.exp(Z))
SIZES = rng.gamma(3, np.exp(Z))


def column(summary, name):
    return np.array([row[name] for row in summary.rows], float)


@pytest.mark.parametrize(
    ("model", "y", "reference"),
    [
        (ls.LinearClassifier("log_loss"), (Y > 0) * 1, sm.Logit),
        (ls.LinearRegressor("poisson_deviance"), COUNTS, sm.Poisson),
        (ls.LinearRegressor("mse"), Y, sm.OLS),
    ],
    ids=["logistic", "poisson", "normal"],
)
def test_minimising_the_loss_is_maximum_likelihood(model, y, reference):
    expected, summary = reference(y, A).fit(disp=0), model.fit(X, y).summary()
    assert model.log_likelihood_ == pytest.approx(expected.llf, rel=1e-10)
    assert_allclose(column(summary, "estimate"), expected.params, rtol=1e-7)
    assert_allclose(column(summary, "std_error"), expected.bse, rtol=1e-6)
    assert_allclose(column(summary, "p_value"), expected.pvalues, rtol=1e-4, atol=1e-100)
    assert_allclose(column(summary, "low"), expected.conf_int()[:, 0], rtol=1e-6)


def test_several_classes():
    y = np.digitize(Y, [-1, 1])
    expected, model = sm.MNLogit(y, A).fit(disp=0), ls.LinearClassifier().fit(X, y)
    assert model.log_likelihood_ == pytest.approx(expected.llf)
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(3))  # from contrasts with class 0
    summary = model.summary()
    assert_allclose(column(summary, "estimate"), centring @ expected.params.T.ravel(), rtol=1e-6)
    variances = np.diag(centring @ expected.cov_params() @ centring.T)
    assert_allclose(column(summary, "std_error") ** 2, variances, rtol=1e-6)


@pytest.mark.parametrize(
    ("objective", "density"),
    [
        ("mae", lambda p, s: stats.laplace(p, s)),
        ("pinball(alpha=0.8)", lambda p, s: stats.laplace_asymmetric(2, p, s)),
        ("msle", lambda p, s: stats.lognorm(s, -1, p + 1)),
        ("gamma_deviance", lambda p, s: stats.gamma(s, 0, p / s)),
    ],
)
def test_a_free_scale_is_at_its_own_maximum(objective, density):
    model = ls.LinearRegressor(objective).fit(X, SIZES, W)
    p = model.predict(X)
    best = optimize.minimize_scalar(lambda s: -W @ density(p, s).logpdf(SIZES), bounds=(0.01, 50))
    assert model.log_likelihood_ == pytest.approx(-best.fun)


def test_weighted_least_squares_with_a_dropped_column_and_a_row_of_no_weight():
    with pytest.warns(ls.CollinearityWarning):
        model = ls.LinearRegressor().fit(X[:, [0, 0, 1]], Y, np.r_[0, W[1:]])
    summary, a, y, w = model.summary(), A[1:], Y[1:], W[1:]
    expected = sm.WLS(y, a, w).fit()
    assert_allclose(column(summary, "std_error"), np.insert(expected.bse, 2, np.nan))
    assert summary["r2"] == pytest.approx(expected.rsquared)
    assert summary["adjusted_r2"] == pytest.approx(expected.rsquared_adj)
    others = ~np.eye(len(y), dtype=bool)
    held_out = [a[i] @ sm.WLS(y[k], a[k], w[k]).fit().params for i, k in enumerate(others)]
    press = w @ (y - held_out) ** 2
    assert summary["predicted_r2"] == pytest.approx(1 - press / expected.centered_tss)


@pytest.mark.parametrize("unit", [1e-170, 1e150, 1e170])
def test_r2_does_not_depend_on_the_targets_units(unit):
    summary, expected = ls.LinearRegressor().fit(X, Y * unit).summary(), sm.OLS(Y, A).fit()
    assert summary["r2"] == pytest.approx(expected.rsquared)
    assert summary["adjusted_r2"] == pytest.approx(expected.rsquared_adj)


def is_a_little_wider(summary, expected):
    """Than the plain sandwich, which is too narrow by a share that fades with the rows."""
    ratios = column(summary, "std_error") / expected.bse
    return ((ratios > 1) & (ratios < 1.5)).all()


def test_other_smooth_losses_get_the_sandwich():
    family = sm.families.Gamma(sm.families.links.Log())
    x, y, w = np.tile(X, (100, 1)), np.tile(SIZES, 100), np.tile(W, 100)
    expected = sm.GLM(y, sm.add_constant(x), family, var_weights=w)
    summary = ls.LinearRegressor("gamma_deviance").fit(x, y, w).summary()
    errors = expected.fit(method="newton", cov_type="HC0").bse
    assert_allclose(column(summary, "std_error"), errors, rtol=1e-3)


def test_the_sandwich_of_several_classes():
    y = np.digitize(Y, [-1, 1])
    expected = sm.MNLogit(np.tile(y, 30), np.tile(A, (30, 1))).fit(disp=0, cov_type="HC0")
    model = ls.LinearClassifier().fit(np.tile(X, (30, 1)), np.tile(y, 30), np.full(9000, 2.0))
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(3))
    variances = np.diag(centring @ expected.cov_params() @ centring.T)
    assert_allclose(column(model.summary(), "std_error") ** 2, variances, rtol=0.01)


@pytest.mark.parametrize(
    "objective", ["gamma_deviance", "poisson_deviance", "log_cosh", "expectile(alpha=0.8)"]
)
def test_a_category_of_one_row_has_no_standard_error(objective):
    summary = ls.LinearRegressor(objective).fit(np.c_[X, np.arange(300) == 7], SIZES).summary()
    assert [row.p_value is None for row in summary.rows] == [False, False, False, True]
    assert "too few rows" in str(summary)


@pytest.mark.parametrize("size", [3, 5, 10])
def test_thin_categories_of_noise_are_seldom_significant(size):
    """The plain sandwich finds 10% to 25% of these."""
    random = np.random.default_rng(size)
    members = np.arange(800)[:, None] // size == np.arange(40)
    fits = (
        ls.LinearRegressor("gamma_deviance").fit(members, random.gamma(3, size=800))
        for _ in range(8)
    )
    p_values = np.concatenate([column(fit.summary(), "p_value")[1:] for fit in fits])
    assert np.mean(p_values < 0.05) <= 0.07
    assert size < 10 or np.isfinite(p_values).all()


@pytest.mark.parametrize(
    "y",
    [rng.negative_binomial(1, 1 / (1 + 20 * np.exp(Z))), COUNTS * 1000, COUNTS / 1000],
    ids=["overdispersed", "small units", "large units"],
)
def test_a_target_without_poissons_spread_gets_the_sandwich(y):
    expected = sm.GLM(y, A, sm.families.Poisson()).fit(cov_type="HC0", tol=1e-12)
    summary = ls.LinearRegressor("poisson_deviance").fit(X, y).summary()
    assert is_a_little_wider(summary, expected)
    assert "sandwich" in str(summary)


def test_names_line_up_and_cannot_steer_a_terminal():
    frame = pd.DataFrame(X, columns=["価格", "\x1b[2J"])
    table = str(ls.LinearRegressor().fit(frame, Y).summary()).split("\n\n")[1]
    assert "\x1b" not in table
    assert len(set(map(cell_len, table.splitlines()))) == 1


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (ls.LinearRegressor(l2=1), "penalty"),
        (ls.LinearRegressor("mae"), "kink"),
        (ls.LinearRegressor(ls.mae + ls.mse), "kink"),
    ],
)
def test_no_standard_errors_where_they_would_be_wrong(model, reason):
    summary = model.fit(X, Y).summary()
    assert np.isnan(column(summary, "std_error")).all()
    assert reason in str(summary)


@pytest.mark.parametrize("model", [ls.LinearRegressor(), ls.LinearClassifier()])
def test_a_large_fit_leaves_the_slow_figures_until_asked(model, monkeypatch):
    whole = str(model.fit(X, Y > 0).summary())
    monkeypatch.setattr(inference, "_QUICK_PRODUCTS", 0)
    assert "summary(X, y)" in str(model.fit(X, Y > 0).summary())
    assert str(model.summary(X, Y > 0)) == whole
    with pytest.raises(ls.InputError, match="was given"):
        model.summary(X, Y > 1)
