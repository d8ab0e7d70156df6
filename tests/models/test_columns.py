"""Columns stay with their rows in every estimator, split and callback.

A squared error times a column is the same as a weight, which the peers can check.
"""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn import linear_model, model_selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lossmith as ls
from boosters import (
    CATBOOST,
    LIGHTGBM,
    catboost,
    classifier,
    each_booster,
    lightgbm,
    regressor,
    xgboost,
)
from support import close, refuses

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1500, 3))
PRICE = np.where(X[:, 2] > 0, 10.0, 1.25) + RNG.uniform(0, 0.01, 1500)
Y = 100 + 10 * X[:, 0] + RNG.normal(0, 10, 1500)
TRAIN, HELD = slice(1000), slice(1000, None)
FOLDS = model_selection.KFold(3, shuffle=True, random_state=1)


@ls.objective(columns=["price"], domain={"price": "(0, inf)"})
def newsvendor(y, p, *, price, cost=1.0):
    return np.where(y > p, (price - cost) * (y - p), cost * (p - y))


@ls.objective(columns=["price"])
def dear(y, p, *, price):
    return price * (y - p) ** 2


@ls.objective(columns=["price"], link="logit")
def dear_miss(y, p, *, price):
    return -price * y * np.log(p) - (1 - y) * np.log(1 - p)


@ls.metric(columns=["price"], greater_is_better=True)
def revenue(y, p, *, price):
    return np.mean(price * np.minimum(y, p))


def lost(p, rows=HELD):
    y = Y[rows]
    return np.mean(np.where(y > p, (PRICE[rows] - 1) * (y - p), p - y))


def validated(model, y=Y):
    held = {"X_val": X[HELD], "y_val": y[HELD], "columns_val": {"price": PRICE[HELD]}}
    return model.fit(X[TRAIN], y[TRAIN], columns={"price": PRICE[TRAIN]}, **held)


def weighted_out_of_fold():
    model = linear_model.LinearRegression()
    return model_selection.cross_val_predict(model, X, Y, cv=FOLDS, params={"sample_weight": PRICE})


class TestLinear:
    def test_the_optimum_is_that_of_a_linear_program(self):
        x, y, price = np.c_[np.ones(200), X[:200]], Y[:200], PRICE[:200]
        costs = np.r_[np.zeros(4), price - 1, np.ones(200)]
        equations, bounds = (
            np.c_[x, np.eye(200), -np.eye(200)],
            [(None, None)] * 4 + [(0, None)] * 400,
        )
        best = optimize.linprog(costs, A_eq=equations, b_eq=y, bounds=bounds).x[:4]
        model = ls.LinearRegressor(newsvendor).fit(X[:200], y, columns={"price": price})
        assert_allclose([model.intercept_, *model.coef_], best, rtol=1e-6)

    @pytest.mark.parametrize("options", [{}, {"solver": "gd", "batch_size": 100}])
    def test_a_frame_or_a_keyword_through_shuffled_batches(self, options):
        expected = linear_model.LinearRegression().fit(X, Y, PRICE).coef_
        frame = pd.DataFrame({"price": PRICE, "note": "spare"})
        for given in ({"columns": frame}, {"price": PRICE}):
            found = ls.LinearRegressor(dear, **options).fit(X, Y, **given).coef_
            assert_allclose(found, expected, atol=0.02 if options else 1e-9)

    def test_a_classifier(self):
        y = Y > 100
        peer = linear_model.LogisticRegression(C=np.inf, tol=1e-10).fit(X, y, np.where(y, PRICE, 1))
        model = ls.LinearClassifier(dear_miss).fit(X, y, price=PRICE)
        assert_allclose(model.coef_, peer.coef_, atol=1e-5)

    def test_the_history_and_the_summary(self):
        model = validated(ls.LinearRegressor(newsvendor, metrics=[revenue]))
        p = model.predict(X[HELD])
        assert model.history_["validation_objective"][-1] == close(lost(p), 1e-9)
        earned = np.mean(PRICE[HELD] * np.minimum(Y[HELD], p))
        assert model.history_["validation_revenue"][-1] == close(earned, 1e-9)
        assert model.summary(X[TRAIN], Y[TRAIN], columns={"price": PRICE[TRAIN]}).rows
        with refuses("columns"):
            model.summary(X[TRAIN], Y[TRAIN], columns={"price": PRICE[TRAIN][::-1]})


class TestBoosters:
    @each_booster
    def test_each_row_is_ordered_by_its_own_price(self, name):
        booster = regressor(name, 150, max_depth=2)
        model = validated(
            ls.BoostedRegressor(booster, newsvendor, metrics=[revenue], early_stopping=True)
        )
        p, is_dear = model.predict(X[HELD]), PRICE[HELD] > 2
        assert np.mean((Y[HELD] <= p)[is_dear]) == pytest.approx(0.9, abs=0.07)
        assert np.mean((Y[HELD] <= p)[~is_dear]) == pytest.approx(0.2, abs=0.1)
        assert model.history_["validation_objective"].min() == close(lost(p), 1e-5)
        assert PRICE[TRAIN].tobytes()[:64] not in pickle.dumps(model)

    @each_booster
    @pytest.mark.parametrize("classes", [False, True])
    def test_a_constant_column_is_a_parameter(self, name, classes):
        objective = dear_miss if classes else newsvendor
        twin = ls.objective(objective.definition.formula.function, link=objective.link.name)
        wrap, booster = (
            (ls.BoostedClassifier, classifier) if classes else (ls.BoostedRegressor, regressor)
        )
        y, method = (Y > 100, "decision_function") if classes else (Y, "predict")
        expected = wrap(booster(name, 5, max_depth=2), twin.with_params(price=4)).fit(X, y)
        model = wrap(booster(name, 5, max_depth=2), objective).fit(X, y, price=4)
        assert_allclose(
            getattr(model, method)(X), getattr(expected, method)(X), rtol=1e-3, atol=1e-4
        )

    @each_booster
    def test_a_column_may_move_the_best_prediction_far_from_the_target(self, name):
        per_unit = ls.objective(lambda y, p, *, units: abs(y - units * p), columns=["units"])
        units = 1000 * PRICE
        model = ls.BoostedRegressor(regressor(name, 60, max_depth=2), per_unit)
        p = model.fit(X, units * Y, units=units).predict(X)
        assert np.mean(abs(p - 100 - 10 * X[:, 0])) < 2.5

    @each_booster
    def test_stopping_by_a_metric_that_takes_no_weights(self, name):
        model = validated(ls.BoostedRegressor(regressor(name, 5), early_stopping=revenue))
        earned = np.mean(PRICE[HELD] * np.minimum(Y[HELD], model.predict(X[HELD])))
        assert model.history_["validation_revenue"].max() == close(earned, 1e-6)

    def test_lightgbms_own_folds(self):
        calls = ls.to_lightgbm(newsvendor)
        start = np.full(len(Y), calls.start(Y, columns={"price": PRICE}))
        data = lightgbm.Dataset(
            X, Y, weight=calls.weights(Y, columns={"price": PRICE}), init_score=start
        )
        params = {**calls.params, "num_threads": 1, "verbose": -1, "max_depth": 2}
        found = lightgbm.cv(
            params, data, 40, list(FOLDS.split(X)), feval=calls.metric, return_cvbooster=True
        )
        pairs = zip(found["cvbooster"].boosters, FOLDS.split(X), strict=True)
        losses = [lost(model.predict(X[test]) + start[0], test) for model, (_, test) in pairs]
        assert found["valid newsvendor-mean"][-1] == close(np.mean(losses), 1e-5)
        assert np.mean(losses) < 0.65 * lost(start, slice(None))

    def test_xgboosts_own_training(self):
        calls, log = ls.to_xgboost(newsvendor), {}
        train, held = (
            xgboost.DMatrix(X[r], Y[r], weight=calls.weights(Y[r], columns={"price": PRICE[r]}))
            for r in (TRAIN, HELD)
        )
        params = {**calls.params, "base_score": 100, "nthread": 1}
        options = {"obj": calls.objective, "custom_metric": calls.metric, "verbose_eval": False}
        booster = xgboost.train(
            params, train, 5, evals=[(held, "held")], evals_result=log, **options
        )
        assert log["held"]["newsvendor"][-1] == close(lost(booster.predict(held)), 1e-5)
        with refuses("weights"):
            xgboost.train(params, xgboost.DMatrix(X, Y), 1, **options)
        with refuses("needs the column 'price'"):
            xgboost.train(params, xgboost.DMatrix(X, Y), 1, obj=ls.to_xgboost(dear).objective)

    def test_catboosts_own_training(self):
        calls, columns = ls.to_catboost(newsvendor), {"price": PRICE}
        start, weights = calls.start(Y, columns=columns), calls.weights(Y, columns=columns)
        pool = catboost.Pool(X, Y, weight=weights, baseline=np.full(len(Y), start))
        booster = regressor(CATBOOST, 10, **calls.params).fit(pool)
        (losses,) = booster.evals_result_["learn"].values()
        assert losses[-1] == close(lost(booster.predict(X) + start, slice(None)), 1e-5)


class TestValidation:
    @pytest.mark.parametrize(
        "wrap",
        [lambda m: m, lambda m: make_pipeline(StandardScaler(), m)],
        ids=["bare", "pipeline"],
    )
    def test_cross_validate(self, wrap):
        model, p = wrap(ls.LinearRegressor(dear)), weighted_out_of_fold()
        report = ls.cross_validate(model, X, Y, [newsvendor], FOLDS, columns={"price": PRICE})
        assert_allclose(report.predictions, p)
        assert report["newsvendor"] == close(lost(p, slice(None)), 1e-9)
        found = ls.predicted_r2(X, Y, model, FOLDS, columns={"price": PRICE})
        assert found == close(sklearn.metrics.r2_score(Y, p), 1e-9)

    def test_a_model_that_takes_no_columns_gets_none(self):
        model = linear_model.Ridge()
        p = model_selection.cross_val_predict(model, X, Y, cv=FOLDS)
        report = ls.cross_validate(model, X, Y, [newsvendor], FOLDS, columns={"price": PRICE})
        assert report["newsvendor"] == close(lost(p, slice(None)), 1e-9)

    @pytest.mark.parametrize(
        "given", [{"price": PRICE}, {"columns": pd.DataFrame({"price": PRICE})}]
    )
    def test_a_search_slices_them(self, given):
        model = make_pipeline(StandardScaler(), ls.LinearRegressor(dear))
        grid, scorer = {"linearregressor__l2": [0]}, ls.to_scorer(newsvendor)
        search = model_selection.GridSearchCV(model, grid, scoring=scorer, cv=FOLDS)
        with sklearn.config_context(enable_metadata_routing=True):
            search.fit(X, Y, **given)
        p = weighted_out_of_fold()
        assert search.best_score_ == close(
            -np.mean([lost(p[t], t) for _, t in FOLDS.split(X)]), 1e-9
        )

    def test_a_search_inside_cross_validate(self):
        scorer = ls.to_scorer(newsvendor)
        search = model_selection.GridSearchCV(
            ls.LinearRegressor(dear), {"l2": [0]}, scoring=scorer, cv=2
        )
        report = ls.cross_validate(search, X, Y, ["mse"], FOLDS, columns={"price": PRICE})
        assert_allclose(report.predictions, weighted_out_of_fold())

    def test_a_scorer_without_routing_says_what_to_do(self):
        with refuses("'price'", "enable_metadata_routing"):
            ls.to_scorer(newsvendor)(ls.LinearRegressor().fit(X, Y), X, Y)


@pytest.mark.parametrize(
    "fit",
    [
        ls.LinearRegressor(newsvendor).fit,
        ls.BoostedRegressor(regressor(LIGHTGBM), newsvendor).fit,
        lambda *data, **options: ls.cross_validate(None, *data, [newsvendor], **options),
    ],
    ids=["linear", "boosted", "cross_validate"],
)
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (None, "needs the column 'price'"),
        (pd.DataFrame({"cost": PRICE}), "needs the column 'price'"),
        ({"prise": PRICE}, "'prise'. Did you mean 'price'"),
        ({"price": PRICE[1:]}, "price have unequal lengths"),
        ({"price": np.where(np.arange(1500) == 1203, -1, PRICE)}, r"price .*\(0, inf\).* row 1203"),
        ({"price": np.where(np.arange(1500) == 7, np.nan, PRICE)}, "price .* missing .* row 7"),
        ({"price": ["dear"] * 1500}, "price .* text"),
        (PRICE, "a dict by name"),
    ],
)
def test_what_is_wrong_with_a_column_is_named(fit, columns, message):
    with refuses(message):
        fit(X, Y, columns=columns)


def test_validation_rows_need_their_own():
    with refuses("needs the column 'price'", "columns_val="):
        ls.LinearRegressor(newsvendor).fit(X, Y, price=PRICE, X_val=X, y_val=Y)
