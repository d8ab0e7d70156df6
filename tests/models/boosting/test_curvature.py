"""Losses whose Hessian a booster cannot use, and fits that get nowhere."""

from functools import cache

import numpy as np
import pytest

import lossmith as ls
from boosters import (
    CATBOOST,
    GRADES,
    LIGHTGBM,
    XGBOOST,
    X,
    Y,
    classifier,
    diamond_prices,
    diamonds,
    each_booster,
    for_target,
    generated,
    regressor,
)

each_source = pytest.mark.parametrize("read", [generated, diamonds])
SCALE, DELTA = 1e5, 5e4
KINKED = {
    ls.objective(lambda y, p: np.abs(y - p), name="own_abs"): {
        LIGHTGBM: {"objective": "l1"},
        XGBOOST: {"objective": "reg:absoluteerror"},
    },
    ls.pinball.with_params(alpha=0.9): {
        LIGHTGBM: {"objective": "quantile", "alpha": 0.9},
        XGBOOST: {"objective": "reg:quantileerror", "quantile_alpha": 0.9},
    },
    ls.huber.with_params(delta=DELTA): {
        LIGHTGBM: {"objective": "huber", "alpha": DELTA},
        XGBOOST: {"objective": "reg:pseudohubererror", "huber_slope": DELTA},
    },
}


@ls.objective
def linex(y, p, *, scale=1.0):
    return np.exp((p - y) / scale) - (p - y) / scale - 1


@pytest.mark.parametrize("name", [LIGHTGBM, XGBOOST])
@each_source
def test_kinked_losses_match_the_built_in_ones(name, read):
    X, y = read(10_000)
    (X, X_held), (y, y_held) = np.split(X, 2), np.split(y * SCALE, 2)
    for loss, built_in in KINKED.items():
        ours = ls.BoostedRegressor(regressor(name, 100, learning_rate=0.2), loss).fit(X, y)
        theirs = regressor(name, 100, learning_rate=0.2, **built_in[name]).fit(X, y)
        assert loss(y_held, ours.predict(X_held)) <= 1.05 * loss(y_held, theirs.predict(X_held))


@cache
def built_in_hinge(read):
    """Only XGBoost has one. Few rows have any hinge loss, so its mean needs many."""
    X, y = read(50_000)
    (X, X_held), (y, y_held) = np.split(X, 2), np.split((y > np.median(y)).astype(int), 2)
    theirs = classifier(XGBOOST, 100, learning_rate=0.2, objective="binary:hinge").fit(X, y)
    return X, y, X_held, y_held, ls.hinge(y_held, theirs.predict(X_held, output_margin=True))


@pytest.mark.parametrize("name", [LIGHTGBM, XGBOOST])
@each_source
def test_hinge_matches_the_built_in_one(name, read):
    X, y, X_held, y_held, theirs = built_in_hinge(read)
    ours = ls.BoostedClassifier(classifier(name, 100, learning_rate=0.2), "hinge").fit(X, y)
    assert ls.hinge(y_held, ours.decision_function(X_held)) <= 1.05 * theirs


def test_an_exponential_side_does_as_well_as_a_hessian_made_by_hand():
    (X, y), loss = diamond_prices(10_000), linex.with_params(scale=1000)
    start = -1000 * np.log(np.mean(np.exp(-y / 1000)))

    def by_hand(y, z):
        wall = np.exp((z + start - y) / 1000)
        return 1000 * (wall - 1), np.maximum(wall, 0.2)

    ours = ls.BoostedRegressor(regressor(LIGHTGBM, 100), loss).fit(X, y)
    theirs = regressor(LIGHTGBM, 100, objective=by_hand).fit(X, y)
    assert loss(y, ours.predict(X)) < loss(y, theirs.predict(X) + start) < 0.12


@each_booster
@pytest.mark.parametrize(
    "loss",
    [
        linex.with_params(scale=0.15),
        linex.with_params(scale=-0.15),
        ls.objective(lambda y, p: np.exp(5 * (p - y)) + np.exp(5 * (y - p)), name="two_walls"),
        ls.objective(lambda y, p: np.exp(8 * np.maximum(p - y - 0.1, 0)) + abs(p - y), name="late"),
        ls.objective(lambda y, p: np.exp(6 * (p - y)) - 6 * (p - y), name="linked", link="log"),
    ],
    ids=str,
)
def test_training_on_a_steep_loss_beats_training_on_mse(name, loss):
    y, estimator = np.abs(Y), regressor(name, 40, max_depth=3, learning_rate=0.2)
    ours, plain = (ls.BoostedRegressor(estimator, x).fit(X, y).predict(X) for x in (loss, "mse"))
    assert loss(y, ours) < 0.9 * loss(y, plain)


@each_booster
def test_a_loss_that_levels_off_reaches_rows_far_from_the_start(name):
    capped = ls.objective(lambda y, p: np.where(p > y, 3 * np.tanh((p - y) / 400), (y - p) / 800))
    (X, y), estimator = diamond_prices(3000), regressor(name, 60, max_depth=4, learning_rate=0.2)
    ours, plain = (ls.BoostedRegressor(estimator, x).fit(X, y).predict(X) for x in (capped, "mse"))
    assert capped(y, ours) < capped(y, plain)


@pytest.mark.parametrize("y", [Y, GRADES // 2, GRADES], ids=["numbers", "two", "three"])
@pytest.mark.parametrize(
    ("name", "X"),
    [(LIGHTGBM, X[:25]), (LIGHTGBM, 0 * X), (XGBOOST, 0 * X)],
    ids=["few", "flat", "flat-XGB"],
)
def test_no_usable_feature_gives_the_built_in_constant_and_says_so(name, X, y, capfd):
    (make, wrap, method), y = for_target(y), y[: len(X)]
    with pytest.warns(ls.ConvergenceWarning, match="learned nothing"):
        ours = wrap(make(name), early_stopping=True).fit(X, y, X_val=X, y_val=y)
    assert capfd.readouterr() == ("", "")
    expected = getattr(make(name).fit(X, y), method)(X)
    np.testing.assert_allclose(getattr(ours, method)(X), expected, atol=1e-5)
    assert ours.best_iteration_ < len(ours.history_["validation_objective"])


@pytest.mark.parametrize(("name", "rows"), [(LIGHTGBM, 5000), (XGBOOST, 600), (CATBOOST, 600)])
def test_a_stalled_fit_says_so(name, rows):
    estimator = regressor(name, 20, learning_rate=0.3, reg_lambda=100 * rows, max_depth=3)
    with pytest.warns(ls.ConvergenceWarning, match="stalled: mse is"):
        ls.BoostedRegressor(estimator).fit(*generated(rows))


def test_a_fit_that_is_worse_than_a_constant_says_so():
    with pytest.warns(ls.ConvergenceWarning, match="learned nothing: mse is"):
        ls.BoostedRegressor(regressor(LIGHTGBM, 3, learning_rate=2.5)).fit(X, Y)
