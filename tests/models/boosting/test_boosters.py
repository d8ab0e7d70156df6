"""The wrappers and the native callbacks, against the real boosters' own objectives."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import mean_squared_error, r2_score
from sklearn.model_selection import GridSearchCV

import lossmith as ls
from boosters import (
    ANSWERS,
    CATBOOST,
    GRADES,
    LIGHTGBM,
    NEWTON,
    WEIGHTS,
    XGBOOST,
    X,
    Y,
    catboost,
    classifier,
    each_booster,
    for_target,
    regressor,
    xgboost,
)

COUNTS = np.random.default_rng(2).poisson(np.exp(X[:, 0] / 2 + 1))


@each_booster
@pytest.mark.parametrize("w", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("loss", ["mse", "poisson_deviance", "log_loss"])
def test_reproduces_the_built_in_model(name, loss, w):
    y, link, built_in = {
        "mse": (Y, float, ["l2", "reg:squarederror", "RMSE"]),
        "poisson_deviance": (COUNTS, np.log, ["poisson", "count:poisson", "Poisson"]),
        "log_loss": (
            GRADES // 2,
            lambda p: np.log(p / (1 - p)),
            ["binary", "binary:logistic", "Logloss"],
        ),
    }[loss]
    built_in = dict(zip([LIGHTGBM, XGBOOST, CATBOOST], built_in, strict=True))[name]
    make, wrap = (
        (classifier, ls.BoostedClassifier)
        if loss == "log_loss"
        else (regressor, ls.BoostedRegressor)
    )
    settings = NEWTON if name == CATBOOST else {"reg_lambda": 5}
    ours = wrap(make(name, **settings), loss).fit(X, y, w)
    method = "predict_proba" if loss == "log_loss" else "predict"
    found = getattr(ours, method)(X).reshape(len(y), -1)[:, -1]
    if name == CATBOOST:
        start = link(np.average(y, weights=w))
        theirs = make(name, loss_function=built_in, **settings)
        theirs.fit(X, y, sample_weight=w, baseline=np.full(len(y), start))
        raw = theirs.predict(X, prediction_type="RawFormulaVal") + start
        expected = {"mse": raw, "poisson_deviance": np.exp(raw), "log_loss": expit(raw)}[loss]
    else:
        theirs = make(name, objective=built_in, **settings).fit(X, y, sample_weight=w)
        expected = getattr(theirs, method)(X).reshape(len(y), -1)[:, -1]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", [LIGHTGBM, XGBOOST])
def test_several_classes_reproduce_the_built_in_model(name):
    labels = np.array(["a", "b", "c"])[GRADES]
    ours = ls.BoostedClassifier(classifier(name, 5)).fit(X, labels, WEIGHTS)
    theirs = classifier(name, 5).fit(X, GRADES, sample_weight=WEIGHTS)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
    assert (ours.predict(X) == ours.classes_[theirs.predict(X)]).all()


@each_booster
def test_the_targets_units_make_no_difference(name):
    small = ls.BoostedRegressor(regressor(name), "mae").fit(X, Y)
    large = ls.BoostedRegressor(regressor(name), "mae").fit(X, Y * 2**17)
    np.testing.assert_allclose(large.predict(X) / 2**17, small.predict(X), atol=1e-5)


@each_booster
@pytest.mark.parametrize(
    "loss",
    [
        ls.objective(lambda y, p: np.log1p((y - p) ** 2), name="cauchy"),
        ls.objective(lambda y, p: np.abs(y - p), name="log_abs", link="log"),
        ls.log_cosh,
        ls.epsilon_insensitive,
    ],
    ids=str,
)
def test_flat_and_concave_losses_train(name, loss):
    y = np.abs(Y)
    model = ls.BoostedRegressor(regressor(name, 40), loss).fit(X, y)
    assert loss(y, model.predict(X)) < 0.65 * loss(y, np.full(len(y), np.median(y)))


@each_booster
@pytest.mark.parametrize("loss", ["log_loss", "focal", "brier", "hinge", "squared_hinge"])
@pytest.mark.parametrize("y", [ANSWERS, GRADES], ids=["two", "three"])
def test_classifiers_learn(name, loss, y):
    rows, rounds = (100, 10) if name == CATBOOST and y is GRADES else (600, 30)
    estimator = classifier(name, rounds).set_params(learning_rate=0.3)
    model = ls.BoostedClassifier(estimator, loss).fit(X[:rows], y[:rows])
    assert model.score(X[:rows], y[:rows]) > (0.7 if y is GRADES else 0.85)
    assert hasattr(model, "predict_proba") == ("hinge" not in loss)


@each_booster
@pytest.mark.parametrize(("metric", "scale"), [("r2", 1), ("mse", 1e-4)])
def test_early_stopping_keeps_the_best_round(name, metric, scale):
    y, held = Y * scale, {"X_val": X[300:], "y_val": Y[300:] * scale}
    estimator = regressor(name, 300).set_params(learning_rate=0.3)
    model = ls.BoostedRegressor(estimator, early_stopping=metric).fit(X[:300], y[:300], **held)
    history = model.history_["validation_objective"]
    assert 3 < model.best_iteration_ == history.argmin() == len(history) - 11
    assert mean_squared_error(y[300:], model.predict(X[300:])) == pytest.approx(
        history.min(), 1e-5, 0
    )
    assert r2_score(y[300:], model.predict(X[300:])) > 0.4
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.predict(X) == model.predict(X)).all()


@each_booster
def test_the_boosters_own_patience_follows_the_first_metric(name):
    estimator = classifier(name, 300, early_stopping_rounds=5)
    model = ls.BoostedClassifier(estimator, metrics=["roc_auc", "brier"])
    model.fit(X[:300], ANSWERS[:300], X_val=X[300:], y_val=ANSWERS[300:])
    history = model.history_["validation_roc_auc"]
    assert model.best_iteration_ == history.argmax() == len(history) - 6


@pytest.mark.parametrize("w", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("name", "y", "settings"),
    [
        (LIGHTGBM, GRADES // 2, {"scale_pos_weight": 4}),
        # A ratio of 4 is exact in float32, where a rounded one can tip a near tie between splits.
        (LIGHTGBM, np.sign(GRADES), {"is_unbalance": True}),
        (LIGHTGBM, np.sign(GRADES), {"unbalance": True}),
        (LIGHTGBM, GRADES // 2, {"class_weight": "balanced"}),
        (LIGHTGBM, GRADES // 2, {"boost_from_average": False}),
        (LIGHTGBM, GRADES, {"boost_from_average": False}),
        (LIGHTGBM, Y, {"boost_from_average": False}),
        (XGBOOST, GRADES // 2, {"scale_pos_weight": 4}),
        (XGBOOST, GRADES // 2, {"base_score": 0.8}),
        (XGBOOST, GRADES, {"base_score": 0.5}),
        (XGBOOST, Y, {"base_score": 0}),
        (CATBOOST, Y, {"boost_from_average": False, **NEWTON}),
        (CATBOOST, Y, {"boost_from_average": True, **NEWTON}),
    ],
)
def test_the_start_is_the_built_in_models(name, y, settings, w):
    make, wrap, method = for_target(y)
    theirs = make(name, 5, **settings)
    found = getattr(wrap(theirs).fit(X, y, w), method)(X)
    expected = getattr(theirs.fit(X, y, sample_weight=w), method)(X)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("y", "settings", "is_held"),
    [
        (Y, {"iterations": 20}, False),
        (Y, {"n_estimators": 60}, True),
        (Y, {"iterations": 5, "l2_leaf_reg": 1}, False),
        (ANSWERS, {"iterations": 30}, False),
    ],
)
def test_catboost_picks_its_own_rate(y, settings, is_held):
    make = catboost.CatBoostRegressor if y is Y else catboost.CatBoostClassifier
    wrap = ls.BoostedRegressor if y is Y else ls.BoostedClassifier
    theirs = make(**settings, depth=2, verbose=0, thread_count=1, allow_writing_files=False)
    ours = wrap(theirs).fit(X, y, **({"X_val": X, "y_val": y} if is_held else {}))
    theirs.fit(X, y, eval_set=(X, y) if is_held else None)
    assert ours.estimator_.learning_rate_ == pytest.approx(theirs.learning_rate_)


@pytest.mark.parametrize("off", [{"early_stopping_round": -1}, {"is_unbalance": "false"}], ids=str)
def test_a_setting_that_is_switched_off_stays_off(off):
    theirs = classifier(LIGHTGBM, **off)
    ours = ls.BoostedClassifier(theirs).fit(X, ANSWERS, X_val=X[:50], y_val=ANSWERS[:50])
    expected = theirs.fit(X, ANSWERS).predict_proba(X)
    np.testing.assert_allclose(ours.predict_proba(X), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [{"scale_pos_weight": 4}, {"class_weights": [1, 4]}, {"class_weights": {"no": 1, "yes": 4}}],
    ids=str,
)
def test_class_weights_act_as_row_weights(settings):
    ours = ls.BoostedClassifier(classifier(CATBOOST, **settings)).fit(X, ANSWERS)
    by_row = ls.BoostedClassifier(classifier(CATBOOST)).fit(
        X, ANSWERS, np.where(ANSWERS == "yes", 4, 1)
    )
    np.testing.assert_allclose(ours.predict_proba(X), by_row.predict_proba(X))


@pytest.mark.parametrize("how", ["Balanced", "SqrtBalanced"])
def test_catboost_balances_the_weights_of_the_classes(how):
    theirs = classifier(CATBOOST, 5, auto_class_weights=how, boost_from_average=True, **NEWTON)
    w = WEIGHTS * np.where(ANSWERS == "yes", 0.5, 1)
    found = ls.BoostedClassifier(theirs).fit(X, ANSWERS, w).predict_proba(X)
    expected = theirs.fit(X, ANSWERS, sample_weight=w).predict_proba(X)
    np.testing.assert_allclose(found, expected, atol=3e-3)  # its own sums are a little off


@each_booster
def test_clones_and_grid_searches(name):
    model = ls.BoostedRegressor(regressor(name), ls.objective(lambda y, p: np.abs(y - p)))
    search = GridSearchCV(clone(model), {"estimator__learning_rate": [1e-3, 0.2]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"estimator__learning_rate": 0.2}
    assert (pickle.loads(pickle.dumps(search)).predict(X) == search.predict(X)).all()


def test_catboost_with_a_list_among_its_settings_fits_and_clones():
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b")})
    settings = {"cat_features": ["kind"], "boost_from_average": True, **NEWTON}
    theirs = regressor(CATBOOST, **settings)
    ours = clone(ls.BoostedRegressor(theirs)).fit(frame, Y)
    expected = theirs.fit(frame, Y).predict(frame)
    np.testing.assert_allclose(ours.predict(frame), expected, rtol=0, atol=1e-5)


def test_native_xgboost_stops_on_a_tiny_loss():
    y, calls = Y, ls.to_xgboost(1e-8 * ls.mse)
    train, held = xgboost.DMatrix(X[:300], y[:300]), xgboost.DMatrix(X[300:], y[300:])
    params = {**calls.params, "base_score": calls.start(y[:300]), "nthread": 1}
    options = {"obj": calls.objective, "custom_metric": calls.metric, "verbose_eval": False}
    full = xgboost.train(params, train, 60, **options)
    costs = [
        np.mean((full.predict(held, iteration_range=(0, k + 1)) - y[300:]) ** 2) for k in range(60)
    ]
    evals, stop = [(train, "train"), (held, "held")], calls.early_stopping(60)
    stopped = xgboost.train(params, train, 60, evals=evals, callbacks=[stop], **options)
    assert 0 < stopped.best_iteration == np.argmin(costs)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (ls.BoostedRegressor(classifier(LIGHTGBM)), Y, "wraps an LGBMRegressor"),
        (ls.BoostedRegressor(regressor(LIGHTGBM), "log_loss"), Y, "Use BoostedClassifier"),
        (ls.BoostedRegressor(regressor(LIGHTGBM), "poisson_deviance"), -Y, "y has"),
        (ls.BoostedRegressor(regressor(LIGHTGBM), early_stopping=True), Y, "X_val="),
        (ls.BoostedClassifier(classifier(XGBOOST)), Y, "use BoostedRegressor"),
        (ls.BoostedRegressor(regressor(LIGHTGBM, boosting_type="dart")), Y, "DART"),
        (ls.BoostedRegressor(regressor(LIGHTGBM, boosting="dart")), Y, "DART"),
        (ls.BoostedRegressor(regressor(XGBOOST).set_params(booster="dart")), Y, "DART"),
        (
            ls.BoostedRegressor(xgboost.XGBRegressor(booster="gblinear"), early_stopping=True),
            Y,
            "gblinear",
        ),
        (ls.BoostedRegressor(regressor(LIGHTGBM, objective="quantile")), Y, "='quantile'"),
        (ls.BoostedRegressor(regressor(XGBOOST, objective="reg:gamma")), Y, "='reg:gamma'"),
        (ls.BoostedRegressor(regressor(CATBOOST, loss_function="MAE")), Y, "='MAE'"),
        (ls.BoostedClassifier(classifier(CATBOOST, class_weights=[1, 2])), GRADES, "3 classes"),
        (ls.BoostedClassifier(classifier(XGBOOST, base_score=2)), ANSWERS, "base_score=2"),
    ],
)
def test_bad_input_is_refused(model, y, message):
    with pytest.raises(ls.InputError, match=message):
        model.fit(X, y)


@pytest.mark.parametrize("name", [LIGHTGBM, XGBOOST])
@pytest.mark.parametrize("towns", [["ñ", "é", "è", "Łódź"], ["Ely", "bath", "York", "Hull"]])
def test_text_and_categories_of_any_frame_are_matched_by_name(name, towns, tmp_path):
    at = np.arange(200) % 4
    words, y = np.array(towns)[at].tolist(), np.array([5.0, 0, 9, 2])[at]
    frames = [
        pd.DataFrame({"town": words, "x": 0.0}),
        pd.DataFrame({"town": pd.Categorical(words, towns), "x": 0.0}),
        pd.DataFrame({"town": pd.Categorical(words, towns[::-1]), "x": 0.0}),
        pl.DataFrame({"town": pl.Series(words, dtype=pl.Enum(towns)), "x": 0.0}),
        pl.DataFrame({"town": words, "x": 0.0}).to_arrow(),
    ]
    for frame in frames[::3]:
        model = ls.BoostedRegressor(regressor(name, 12, learning_rate=0.7)).fit(frame, y)
        model.save(tmp_path / "model")
        for each, other in itertools.product([model, ls.load(tmp_path / "model")], frames):
            np.testing.assert_allclose(each.predict(other), y, atol=0.2)
    with pytest.warns(ls.SuspectRowsWarning, match="town has 1 row with a category.*Rome"):
        unseen, missing = model.predict(pd.DataFrame({"town": ["Rome", None], "x": 0.0}))
    assert unseen == missing
    earlier = {"init_model" if name == LIGHTGBM else "xgb_model": model}
    with pytest.raises(ls.InputError, match="other categories"):
        ls.BoostedRegressor(regressor(name)).fit(frames[2], y, **earlier)
