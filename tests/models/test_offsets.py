"""An offset is added to the raw score, in fits, predictions and validation."""

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import clone, linear_model, model_selection

import lossmith as ls
from boosters import LIGHTGBM, classifier, each_booster, lightgbm, regressor
from support import SHARED, close, refuses

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 2))
OFFSET = RNG.uniform(-2, 2, 900)
COUNTS = RNG.poisson(np.exp(0.5 + X[:, 0] / 2 + OFFSET))
Y = 1 + X[:, 0] + 5 * OFFSET + RNG.normal(size=900)
YES = (X[:, 0] + OFFSET + RNG.logistic(size=900) > 0) * 1
FOLDS = model_selection.KFold(3, shuffle=True, random_state=1)


def glm(y, family, rows=slice(None)):
    return sm.GLM(y[rows], sm.add_constant(X)[rows], family, offset=OFFSET[rows]).fit(tol=1e-12)


@pytest.mark.parametrize(
    ("model", "y", "family"),
    [
        (ls.LinearRegressor(), Y, sm.families.Gaussian()),
        (ls.LinearRegressor("poisson_deviance"), COUNTS, sm.families.Poisson()),
        (ls.LinearClassifier(), YES, sm.families.Binomial()),
    ],
    ids=["normal", "poisson", "logistic"],
)
def test_a_linear_fit_is_that_of_statsmodels(model, y, family):
    peer, summary = glm(y, family), model.fit(X, y, offset=OFFSET).summary()
    assert_allclose([row.estimate for row in summary.rows], peer.params, atol=1e-6)
    assert_allclose([row.std_error for row in summary.rows], peer.bse, rtol=1e-5)
    assert model.log_likelihood_ == close(peer.llf, 1e-8)
    p = model.predict_proba(X, offset=OFFSET)[:, 1] if y is YES else model.predict(X, offset=OFFSET)
    assert_allclose(p, peer.fittedvalues, atol=1e-5, rtol=1e-6)


@pytest.mark.parametrize(
    "options", [{"objective": "mae"}, {"objective": "huber(delta=0.01)"}, {"l1": 0.1}]
)
def test_without_a_link_it_comes_off_the_target(options):
    model = ls.LinearRegressor(**options)
    expected = clone(model).fit(X, Y - 5 * OFFSET).coef_
    assert_allclose(model.fit(X, Y, offset=5 * OFFSET).coef_, expected, atol=1e-5)


def test_claims_with_exposure_match_the_published_fit():
    if not (path := SHARED / "data" / "insurance" / "motor_claims.parquet").exists():
        pytest.skip("the insurance data is absent")
    frame, model = pd.read_parquet(path), ls.LinearRegressor("poisson_deviance")
    model.fit(frame[["veh_value", "gender"]], frame["numclaims"], offset=np.log(frame["exposure"]))
    found = {row.term: row.estimate for row in model.summary().rows}
    published = {"(intercept)": -1.9389796151, "veh_value": 0.0541786681, "gender=M": -0.0514558332}
    assert found == pytest.approx(published, abs=1e-7)


def test_cross_validation_and_searches_split_it():
    expected, model = np.empty(900), ls.LinearRegressor("poisson_deviance")
    for train, test in FOLDS.split(X):
        peer = glm(COUNTS, sm.families.Poisson(), train)
        expected[test] = peer.predict(sm.add_constant(X)[test], offset=OFFSET[test])
    report = ls.cross_validate(model, X, COUNTS, cv=FOLDS, offset=OFFSET)
    assert_allclose(report.predictions, expected, rtol=1e-5)
    search = model_selection.GridSearchCV(model, {"l2": [0]}, scoring=ls.to_scorer("mae"), cv=FOLDS)
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(X, COUNTS, offset=OFFSET)
    assert search.best_score_ == close(-np.mean(abs(COUNTS - expected)), 1e-5)


def test_least_squares_takes_no_shortcut_around_it():
    expected = model_selection.cross_val_predict(
        linear_model.LinearRegression(), X, Y - OFFSET, cv=FOLDS
    )
    assert_allclose(
        ls.cross_validate(None, X, Y, cv=FOLDS, offset=OFFSET).predictions, expected + OFFSET
    )


def test_lightgbm_gives_what_it_does_with_an_init_score():
    start = np.log(COUNTS.sum() / np.exp(OFFSET).sum()) + OFFSET
    peer = regressor(LIGHTGBM, objective="poisson").fit(X, COUNTS, init_score=start)
    model = ls.BoostedRegressor(regressor(LIGHTGBM), "poisson_deviance").fit(
        X, COUNTS, offset=OFFSET
    )
    assert isinstance(model.estimator_, lightgbm.LGBMRegressor)
    assert_allclose(model.predict(X, offset=OFFSET), peer.predict(X) * np.exp(start), rtol=1e-5)


@each_booster
def test_a_booster_starts_from_another_model(name):
    first = linear_model.LinearRegression().fit(OFFSET[:, None], Y).predict(OFFSET[:, None])
    model = ls.BoostedRegressor(regressor(name, max_depth=2))
    expected = clone(model).fit(X[:600], (Y - first)[:600]).predict(X[600:]) + first[600:]
    held = {"X_val": X[600:], "y_val": Y[600:], "offset_val": first[600:]}
    p = model.fit(X[:600], Y[:600], offset=first[:600], **held).predict(X[600:], offset=first[600:])
    assert_allclose(p, expected, atol=1e-3)
    assert model.history_["validation_objective"][-1] == close(np.mean((Y[600:] - p) ** 2), 1e-5)


@each_booster
def test_each_class_has_its_own(name):
    offset = np.c_[OFFSET, 0 * OFFSET, -OFFSET][:200] * 3
    y = np.argmax(offset + RNG.gumbel(size=offset.shape), axis=1)
    model = ls.BoostedClassifier(classifier(name, 3, max_depth=2)).fit(X[:200], y, offset=offset)
    assert np.mean(model.predict(X[:200], offset=offset) == offset.argmax(axis=1)) > 0.85


def test_what_is_wrong_with_it_is_named():
    model = ls.LinearRegressor().fit(X, Y, offset=OFFSET)
    with refuses("offset has 1 row", "infinite", "row 0"):
        clone(model).fit(X, Y, offset=np.r_[-np.inf, OFFSET[1:]])
    with refuses("offset", "unequal lengths"):
        model.predict(X, offset=OFFSET[1:])
    with refuses("offset must have 3 numbers a row"):
        ls.LinearClassifier().fit(X, COUNTS % 3, offset=OFFSET)
    with refuses("offset_val="):
        clone(model).fit(X, Y, offset=OFFSET, X_val=X, y_val=Y)
    with refuses("Ridge cannot be fitted with an offset"):
        ls.cross_validate(linear_model.Ridge(), X, Y, offset=OFFSET)
    for score in (model.score, lambda *data: ls.to_scorer("mae")(model, *data)):
        with refuses("fitted with offset="):
            score(X, Y)


def test_it_moves_every_quantile_of_a_sum_of_losses():
    loss = 2 * ls.quantile_loss.with_params(levels=[0.1, 0.9])
    model = ls.LinearRegressor(loss).fit(X[:100], Y[:100], offset=5 * OFFSET[:100])
    assert_allclose(model.predict(X[:1], offset=[3.0]) - model.predict(X[:1]), [[3, 3]])
    assert_allclose(model.predict_quantiles(X[:3], [0.9]), model.predict(X[:3])[:, 1:])


def test_a_parameter_called_levels_does_not_make_outputs_quantiles():
    @ls.objective(outputs={"mean": "identity", "sd": "log"})
    def gaussian(y, mean, sd, *, levels=2.0):
        return np.log(sd) + ((y - mean) / sd) ** 2 / levels

    model = ls.LinearRegressor(gaussian).fit(X[:100], Y[:100], offset=5 * OFFSET[:100])
    assert_allclose(model.predict(X[:1], offset=[3.0]) - model.predict(X[:1]), [[3, 0]])
