"""Models that predict several numbers a row: a distribution's parameters, or quantiles."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn import clone, linear_model, model_selection
from statsmodels.tools.numdiff import approx_hess

import lossmith as ls
from boosters import CATBOOST, LIGHTGBM, XGBOOST, lightgbm, regressor, xgboost
from support import close, refuses

RNG = np.random.default_rng(7)
X = RNG.uniform(-2, 2, (9000, 3))
MEAN, SD = 3 + X[:, 0] - X[:, 1] / 2, np.exp(X[:, 1] / 2)
Y = RNG.normal(MEAN, SD)
FEW, TRAIN, HELD = slice(300), slice(4000), slice(4000, None)
LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
QUANTILES = ls.quantile_loss.with_params(levels=LEVELS)
each_library = pytest.mark.parametrize("name", [LIGHTGBM, XGBOOST])


@ls.objective(outputs={"centre": "identity", "width": "log"})
def logistic(y, centre, width):
    z = (y - centre) / width
    return np.log(width) + z + 2 * np.logaddexp(0, -z)


def covered(bounds):
    return np.mean((bounds[:, 0] <= Y[HELD]) & (Y[HELD] <= bounds[:, -1]))


@ls.objective
def counts(y, p):
    return np.exp(p) - y * p


@ls.objective
def growth(y, p):
    return (y - np.exp(p)) ** 2


@ls.objective
def log_error(y, p):
    return abs(np.log(y) - p)


@pytest.mark.parametrize("units", [1e-5, 30, 1e6])
@pytest.mark.parametrize("objective", [ls.lognormal_crps, counts, growth, log_error], ids=str)
@pytest.mark.parametrize("name", ["linear", LIGHTGBM, XGBOOST])
def test_a_score_that_the_formula_takes_for_a_logarithm(name, objective, units):
    truth = np.log(units) + X[:, 0] / 2
    y = np.exp(truth + (Y - MEAN) / SD / 10)
    model = ls.LinearRegressor(objective)
    if name != "linear":
        model = ls.BoostedRegressor(regressor(name, 40), objective)
    location = model.fit(X[FEW], y[FEW]).predict(X[FEW]).reshape(300, -1)[:, 0]
    assert np.abs(location - truth[FEW]).mean() < 0.1


class TestLinear:
    @pytest.mark.parametrize(
        ("objective", "family"),
        [
            (ls.normal_nll, stats.norm),
            (logistic, stats.logistic),
            (ls.student_t_nll, stats.t(4).dist),
        ],
        ids=["normal", "own", "t"],
    )
    def test_the_maximum_of_the_likelihood(self, objective, family):
        x, shape = sm.add_constant(X[FEW]), [4] * (objective == ls.student_t_nll)

        def surprise(theta):
            return -family.logpdf(Y[FEW], *shape, x @ theta[:4], np.exp(x @ theta[4:])).sum()

        best = optimize.minimize(surprise, np.r_[3, np.zeros(7)], jac="3-point", tol=1e-9)
        model = ls.LinearRegressor(objective).fit(X[FEW], Y[FEW])
        assert_allclose(
            model.predict(X[FEW]), np.c_[x @ best.x[:4], np.exp(x @ best.x[4:])], atol=1e-5
        )
        rows, errors = (
            model.summary().rows,
            np.linalg.inv(approx_hess(best.x, surprise)).diagonal() ** 0.5,
        )
        assert [row.label for row in rows[::4]] == list(objective.outputs)
        assert_allclose(
            [row.std_error for row in rows], errors, rtol=0.25 if objective == logistic else 1e-3
        )
        if objective != logistic:
            assert model.log_likelihood_ == close(-best.fun, 1e-9)

    def test_quantiles_are_those_of_separate_fits_in_order(self):
        peers = [linear_model.QuantileRegressor(quantile=q, alpha=0) for q in LEVELS]
        far = X[HELD] * 5
        separate = np.column_stack([peer.fit(X[:201], Y[:201]).predict(far) for peer in peers])
        assert (np.diff(separate) < 0).any()
        model = ls.LinearRegressor(QUANTILES).fit(X[:201], Y[:201])
        assert_allclose(model.predict(far), np.sort(separate), atol=1e-5)
        assert_allclose(model.predict_quantiles(far, [0.95, 0.5]), model.predict(far)[:, [4, 2]])
        with refuses("has the levels"):
            model.predict_quantiles(far, [0.1])

    def test_an_offset_goes_to_the_first_output(self):
        exposure = np.exp(X[TRAIN, 2])
        counts = RNG.poisson(RNG.gamma(2, exposure * np.exp(X[TRAIN, 0] / 2) / 2))
        ones = np.ones((len(counts), 1))
        peer = sm.NegativeBinomial(counts, ones, exposure=exposure).fit(disp=0, method="newton")
        model = ls.LinearRegressor("negative_binomial_nll", fit_intercept=False)
        model.fit(ones, counts, offset=np.log(exposure))
        assert_allclose(model.coef_[:, 0], [peer.params[0], -np.log(peer.params[1])], atol=1e-5)

    def test_gradient_descent_and_early_stopping(self):
        exact = ls.LinearRegressor(ls.normal_nll).fit(X[FEW], Y[FEW])
        assert_allclose(
            clone(exact).set_params(solver="gd").fit(X[FEW], Y[FEW]).coef_, exact.coef_, atol=2e-3
        )
        model = clone(exact).set_params(early_stopping="normal_crps")
        model.fit(X[FEW], Y[FEW], X_val=X[HELD], y_val=Y[HELD])
        best = model.history_["validation_normal_crps"].min()
        assert ls.normal_crps(Y[HELD], model.predict(X[HELD])) == close(best, 1e-9)

    def test_a_spread_that_can_shrink_to_nothing_is_reported(self):
        alone = np.c_[X[FEW, 0], np.arange(300) == 0]
        with pytest.warns(ls.ConvergenceWarning):
            ls.LinearRegressor(ls.normal_nll).fit(alone, Y[FEW])

    def test_one_output_is_a_flat_array(self):
        rate = ls.objective(lambda y, rate: rate - y * np.log(rate), outputs={"rate": "log"})
        peer = linear_model.PoissonRegressor(alpha=0, tol=1e-10).fit(X[FEW], SD[FEW].round())
        p = ls.LinearRegressor(rate).fit(X[FEW], SD[FEW].round()).predict(X[FEW])
        assert_allclose(p, peer.predict(X[FEW]), rtol=1e-5)


@pytest.mark.parametrize("name", [None, LIGHTGBM, XGBOOST])
@pytest.mark.parametrize(
    "objective",
    [ls.normal_nll, ls.normal_crps, ls.laplace_nll, ls.lognormal_nll, logistic, QUANTILES],
    ids=str,
)
def test_the_targets_units_do_not_matter(name, objective):
    model, is_log = ls.LinearRegressor(objective), objective == ls.lognormal_nll
    if name:
        model = ls.BoostedRegressor(regressor(name, 8), objective)
    y = np.exp(Y[FEW] / 3) if is_log else Y[FEW]
    usual = model.fit(X[FEW], y).predict(X[FEW])
    for k in (1e-12, 0.03, 1e9):
        p = model.fit(X[FEW], y * k).predict(X[FEW])
        assert_allclose(p - [np.log(k), 0] if is_log else p / k, usual, rtol=1e-5, atol=1e-5)


def test_a_row_at_the_start_has_one_slope_in_any_units():
    calls = ls.to_lightgbm(QUANTILES.with_params(positive=True))
    targets = np.outer(np.geomspace(1e-6, 1e6, 9), np.exp(Y[:101]))
    slopes = [calls.from_arrays(y, np.tile(calls.start(y), (101, 1)), None)[0] for y in targets]
    assert (np.sign(slopes) == np.sign(slopes[0])).all()


@pytest.mark.parametrize("rows", [300, 301])
def test_a_location_with_a_kink_starts_at_the_median_in_any_units(rows):
    for y in np.outer([1e-6, 1, 3, 1e3], Y[:rows]):
        start = ls.to_lightgbm(ls.laplace_nll).start(y)[0]
        assert start == (np.median(y) if rows % 2 else close(np.median(y)))


class TestBoosters:
    @each_library
    @pytest.mark.parametrize("objective", [ls.normal_nll, QUANTILES], ids=["normal", "quantiles"])
    def test_intervals_hold_their_level_under_the_default_settings(self, name, objective):
        model = ls.BoostedRegressor(regressor(name, 60), objective).fit(X[TRAIN], Y[TRAIN])
        model = pickle.loads(pickle.dumps(model))
        q = model.predict_quantiles(X[HELD], LEVELS)
        assert 0.87 < covered(q) < 0.93
        assert (np.diff(q) >= 0).all()
        true = stats.norm.ppf(LEVELS, MEAN[HELD, None], SD[HELD, None])
        assert QUANTILES(Y[HELD], q) < 1.1 * QUANTILES(Y[HELD], true)

    @each_library
    def test_a_formula_of_the_users_own_with_early_stopping(self, name):
        model = ls.BoostedRegressor(
            regressor(name, 200, max_depth=3), logistic, early_stopping=True
        )
        model.fit(X[:3000], Y[:3000], X_val=X[3000:4000], y_val=Y[3000:4000])
        history, p = model.history_["validation_objective"], model.predict(X[3000:4000])
        assert history.min() == close(-stats.logistic.logpdf(Y[3000:4000], *p.T).mean(), 1e-5)
        assert len(history) == model.best_iteration_ + 11
        assert (
            0.87
            < covered(np.transpose(stats.logistic.interval(0.9, *model.predict(X[HELD]).T)))
            < 0.93
        )
        with refuses("no quantiles"):
            model.predict_quantiles(X, LEVELS)

    @pytest.mark.parametrize("stops", [True, None])
    @pytest.mark.parametrize("objective", [ls.normal_nll, QUANTILES], ids=["normal", "quantiles"])
    def test_a_validation_set_calibrates_the_intervals(self, objective, stops):
        model = ls.BoostedRegressor(regressor(LIGHTGBM, 80), objective, early_stopping=stops)
        model.fit(X[:1200], Y[:1200], X_val=X[3000:4000], y_val=Y[3000:4000])
        assert 0.87 < covered(model.predict_quantiles(X[HELD], LEVELS)) < 0.93
        if objective == ls.normal_nll:
            mean, sd = model.predict(X[3000:4000]).T
            assert np.mean(((Y[3000:4000] - mean) / sd) ** 2) == close(1, 1e-6)

    def test_a_spread_takes_half_steps_and_a_location_whole_ones(self):
        y = np.exp(Y[FEW] / 3)
        for objective in (ls.normal_nll, ls.gamma_nll):
            calls = ls.to_lightgbm(objective)
            _, h = calls.from_arrays(y, np.tile(calls.start(y), (300, 1)), None)
            assert_allclose(h.mean(axis=0), [1, 2], rtol=1e-5)

    @each_library
    def test_every_row_and_round_is_used_on_request(self, name):
        model = ls.BoostedRegressor(
            regressor(name, 3, learning_rate=1e-4), ls.normal_nll, early_stopping=False
        )
        assert model.fit(X[FEW], Y[FEW]).best_iteration_ is None
        assert_allclose(model.predict(X[:1]), [[Y[FEW].mean(), Y[FEW].std()]], rtol=1e-3)

    def test_a_link_keeps_quantiles_positive(self):
        y, plain = np.maximum(Y - 2, 0), ls.BoostedRegressor(regressor(LIGHTGBM, 30), QUANTILES)
        assert plain.fit(X[TRAIN], y[TRAIN]).predict(X[HELD]).min() < 0
        model = clone(plain).set_params(objective=QUANTILES.with_params(positive=True))
        q = model.fit(X[TRAIN], y[TRAIN]).predict(X[HELD])
        assert q.min() > 0
        assert QUANTILES(y[HELD], q) < 1.2 * QUANTILES(y[HELD], plain.predict(X[HELD]))

    def test_censored_rows(self):
        model = ls.BoostedRegressor(regressor(LIGHTGBM, 80, max_depth=2), "tobit_nll")
        p = model.fit(X[TRAIN], np.minimum(Y[TRAIN], 4), censored=Y[TRAIN] > 4).predict(X[HELD])
        assert abs(np.mean((p[:, 0] - MEAN[HELD])[MEAN[HELD] > 4])) < 0.4

    def test_no_usable_feature_gives_the_best_constant(self):
        model = ls.BoostedRegressor(regressor(LIGHTGBM), ls.normal_nll)
        with pytest.warns(ls.ConvergenceWarning, match="learned nothing"):
            model.fit(np.ones((50, 1)), Y[:50])
        assert_allclose(model.predict([[1]]), [[Y[:50].mean(), Y[:50].std()]], rtol=1e-6)

    def test_the_libraries_own_interfaces(self):
        least = -stats.norm.logpdf(Y, MEAN, SD)[HELD].mean()
        calls = ls.to_lightgbm(ls.normal_nll)
        start = np.tile(calls.start(Y[TRAIN]), (4000, 1))
        params = {**calls.params, "num_threads": 1, "verbose": -1, "max_depth": 3}
        booster = lightgbm.train(params, lightgbm.Dataset(X[TRAIN], Y[TRAIN], init_score=start), 50)
        assert (
            ls.normal_nll(Y[HELD], calls.predict(booster.predict(X[HELD]) + start[0])) < least + 0.1
        )
        calls, data = ls.to_xgboost(ls.normal_nll), xgboost.DMatrix(X[TRAIN], Y[TRAIN])
        params = {**calls.params, "nthread": 1, "max_depth": 3, "base_score": start[0].tolist()}
        booster = xgboost.train(params, data, 20, obj=calls.objective)
        assert ls.normal_nll(Y[HELD], calls.predict(booster.inplace_predict(X[HELD]))) < least + 0.1

    @each_library
    def test_it_goes_on_from_an_earlier_model(self, name):
        whole, half = (
            ls.BoostedRegressor(regressor(name, n), ls.normal_nll, early_stopping=False)
            for n in (6, 3)
        )
        earlier = {
            "init_model" if name == LIGHTGBM else "xgb_model": clone(half).fit(X[FEW], Y[FEW])
        }
        p = half.fit(X[FEW], Y[FEW], **earlier).predict(X[FEW])
        assert_allclose(p, whole.fit(X[FEW], Y[FEW]).predict(X[FEW]), rtol=1e-4)

    def test_catboost_says_why_not(self):
        with refuses("CatBoost cannot train on normal_nll", "one row at a time"):
            ls.BoostedRegressor(regressor(CATBOOST), ls.normal_nll).fit(X[FEW], Y[FEW])


def test_cross_validation_and_scorers():
    model, folds = ls.LinearRegressor(ls.normal_nll), model_selection.KFold(3)
    p = model_selection.cross_val_predict(model, X[FEW], Y[FEW], cv=folds)
    expected = close(-stats.norm.logpdf(Y[FEW], *p.T).mean(), 1e-9)
    assert ls.cross_validate(model, X[FEW], Y[FEW], cv=folds)["normal_nll"] == expected
    for scoring in (None, ls.to_scorer("normal_nll")):
        scores = model_selection.cross_val_score(model, X[FEW], Y[FEW], cv=folds, scoring=scoring)
        assert -scores.mean() == expected


def test_one_quantile_or_two_as_bounds():
    model = ls.LinearRegressor("quantile_loss(levels=[0.9])").fit(X[FEW], Y[FEW])
    assert np.mean(Y[FEW, None] <= model.predict_quantiles(X[FEW], [0.9])) == pytest.approx(
        0.9, 0.02
    )
    model = ls.LinearRegressor("quantile_loss(levels=[0.05, 0.95])").fit(X[FEW], Y[FEW])
    assert ls.to_scorer("coverage_gap(level=0.9)")(model, X[HELD], Y[HELD]) == close(
        -abs(covered(model.predict(X[HELD])) - 0.9), 1e-9
    )


@pytest.mark.parametrize("metric", ["mae", "lognormal_crps"])
def test_a_metric_of_other_outputs_is_refused(metric):
    model, y = ls.LinearRegressor(ls.normal_nll), np.exp(Y[FEW] / 5)
    with refuses("predicts 'mean', 'sd'"):
        ls.cross_validate(model, X[FEW], y, [metric])
    with refuses("predicts 'mean', 'sd'"):
        ls.to_scorer(metric)(model.fit(X[FEW], y), X[FEW], y)
    with refuses("predicts 'mean', 'sd'"):
        model.set_params(metrics=[metric]).fit(X[FEW], y)


def test_a_target_of_two_columns_is_refused_with_a_remedy():
    with pytest.raises(ls.InputError, match=r"shape \(3, 2\).*MultiOutputRegressor"):
        ls.LinearRegressor().fit(np.eye(3), np.ones((3, 2)))
