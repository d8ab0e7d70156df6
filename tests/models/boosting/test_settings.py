"""Each setting and `fit` keyword acts as in the built-in model, or is refused by name."""

import inspect
import json
import pickle
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import lossmith as ls
from boosters import (
    ANSWERS,
    CATBOOST,
    GRADES,
    LIGHTGBM,
    NEWTON,
    XGBOOST,
    X,
    Y,
    catboost,
    classifier,
    each_booster,
    for_target,
    lightgbm,
    regressor,
    xgboost,
)
from lossmith.models.boosting import parameters
from lossmith.models.boosting.lightgbm import held_out

TABLES = {LIGHTGBM: parameters.LIGHTGBM, XGBOOST: parameters.XGBOOST, CATBOOST: parameters.CATBOOST}
PASSED_ON = tomllib.loads(Path(__file__).with_name("passed_on.toml").read_text("utf-8"))
EARLIER = {LIGHTGBM: "init_model", XGBOOST: "xgb_model", CATBOOST: "init_model"}
HELD = {"X_val": X[300:], "y_val": Y[300:]}


def leaves(tree):
    for key, x in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield from leaves(x) if isinstance(x, dict | list) else [key] * isinstance(key, str)


def listed_by(name):
    """The library's own list: each setting's names, with the main one first."""
    names = set()
    for estimator in (regressor(name), classifier(name)):
        names |= {*inspect.signature(estimator.fit).parameters, *estimator.get_params()}
        names |= {*inspect.signature(type(estimator)).parameters}
    for booster in ("gbtree", "gblinear", "dart") * (name == XGBOOST):
        fitted = regressor(name, 1, booster=booster).fit(X, Y).get_booster()
        names.update(leaves(json.loads(fitted.save_config())))
    aliases = lightgbm.basic._ConfigAliases._get_all_param_aliases() if name == LIGHTGBM else {}
    groups = [[main, *others] for main, others in aliases.items()]
    names -= {"X", "y", "sample_weight", "kwargs", *(x for group in groups for x in group)}
    return groups + [[x] for x in names]


@each_booster
def test_every_name_in_the_librarys_list_is_classified_with_its_aliases(name):
    table, passed, groups = TABLES[name], PASSED_ON[name].split(), listed_by(name)
    kinds = [*table.applied.values(), *table.refused, *table.refused_in_fit, table.earlier]
    kinds = [set(names.split()) for names in kinds]
    unknown = [g for g in groups if g[0] not in passed and not any(set(g) <= k for k in kinds)]
    assert len(groups) > 60
    assert not unknown
    assert not set(passed) & set().union(*kinds)


@each_booster
def test_what_cannot_act_is_refused_by_name(name):
    for setting in " ".join(TABLES[name].refused).split():
        with pytest.raises(ls.InputError, match=f"^{setting}="):
            ls.BoostedClassifier(classifier(name, **{setting: 0.5})).fit(X, ANSWERS)
    for keyword in " ".join(TABLES[name].refused_in_fit).split():
        with pytest.raises(ls.InputError, match=f"^{keyword}="):
            ls.BoostedClassifier(classifier(name)).fit(X, ANSWERS, **{keyword: 0.5})


@pytest.mark.parametrize(
    ("name", "y", "settings"),
    [
        (LIGHTGBM, Y, {"metric": "mae"}),
        (XGBOOST, Y, {"eval_metric": "mae"}),
        (CATBOOST, Y, {"eval_metric": "MAE"}),
        (LIGHTGBM, Y, {"boosting": "rf"}),
        (LIGHTGBM, Y, {"class_weight": "balanced"}),
        (LIGHTGBM, GRADES, {"unbalanced_sets": True}),
        (LIGHTGBM, ANSWERS, {"is_unbalance": True, "scale_pos_weight": 2}),
        (XGBOOST, Y, {"scale_pos_weight": 2}),
        (XGBOOST, Y, {"callbacks": [xgboost.callback.EarlyStopping(rounds=3, maximize=True)]}),
        (CATBOOST, Y, {"task_type": "GPU"}),
    ],
)
def test_what_cannot_act_in_this_fit_is_refused_by_name(name, y, settings):
    make, wrap, _ = for_target(y)
    with pytest.raises(ls.InputError, match=f"{next(iter(settings))}="):
        wrap(make(name, **settings)).fit(X, y, X_val=X, y_val=y)


@pytest.mark.parametrize("settings", [{"use_best_model": True}, {"od_pval": 0.1}, {"od_wait": 3}])
def test_stopping_without_a_validation_set_is_refused_by_name(settings):
    with pytest.raises(ls.InputError, match=f"{next(iter(settings))}.* needs a validation set"):
        ls.BoostedRegressor(regressor(CATBOOST, **settings)).fit(X, Y)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (LIGHTGBM, {"data_sample_strategy": "goss", "learning_rate": 0.5}),
        (LIGHTGBM, {"linear_tree": True, "path_smooth": 10, "sigmoid": 1, "reg_sqrt": False}),
        (LIGHTGBM, {"use_quantized_grad": True, "quant_train_renew_leaf": True}),
        (LIGHTGBM, {"bagging": 0.5, "bagging_freq": 1, "max_leaf_output": 0.5, "eta": 0.3}),
        (XGBOOST, {"booster": "gblinear", "reg_lambda": 0.1}),
        (XGBOOST, {"num_parallel_tree": 2, "subsample": 0.5, "alpha": 3, "max_delta_step": 0.3}),
        (CATBOOST, {"boosting_type": "Ordered", "boost_from_average": True, **NEWTON, "rsm": 0.5}),
    ],
)
@pytest.mark.parametrize("y", [Y, GRADES // 2], ids=["numbers", "classes"])
def test_what_is_passed_on_acts_as_in_the_built_in_model(name, settings, y):
    make, wrap, method = for_target(y)
    theirs = make(name, 5, **settings)
    found = getattr(wrap(theirs).fit(X, y), method)(X)
    np.testing.assert_allclose(found, getattr(theirs.fit(X, y), method)(X), atol=1e-4)


def test_xgboosts_aliases_of_its_penalties_hold_for_a_tiny_target():
    aliases, mains = {"lambda": 50, "min_split_loss": 1e-8}, {"reg_lambda": 50, "gamma": 1}
    ours = ls.BoostedRegressor(regressor(XGBOOST, 5, **aliases)).fit(X, Y / 1e4)
    expected = regressor(XGBOOST, 5, **mains).fit(X, Y).predict(X)
    np.testing.assert_allclose(ours.predict(X) * 1e4, expected, atol=1e-4)


def stoppable(name, **settings):
    usual = {"boost_from_average": True, "depth": 4, **NEWTON} if name == CATBOOST else {}
    return regressor(name, 60, learning_rate=0.5, **usual | settings)


def fit_built_in(estimator, name, **options):
    held = {"eval_set": [(X[300:], Y[300:])], "verbose": False}
    held = held_out(X[300:], Y[300:]) if name == LIGHTGBM else held
    return estimator.fit(X[:300], Y[:300], **held, **options)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (LIGHTGBM, {"n_iter_no_change": 3}),
        (LIGHTGBM, {"early_stopping_rounds": 100}),
        (LIGHTGBM, {"early_stopping_rounds": 3, "early_stopping_min_delta": 0.05}),
        (XGBOOST, {"early_stopping_rounds": 3}),
        (XGBOOST, {"callbacks": [xgboost.callback.EarlyStopping(rounds=3)]}),
        (CATBOOST, {"use_best_model": True}),
        (CATBOOST, {"od_type": "Iter"}),
        (CATBOOST, {"od_wait": 3}),
        (CATBOOST, {"od_wait": 3, "use_best_model": False}),
        (CATBOOST, {"od_type": "IncToDec", "od_pval": 0.01}),
        (CATBOOST, {"od_type": "IncToDec", "od_pval": 0.5, "od_wait": 2}),
    ],
)
def test_stops_where_the_built_in_model_does(name, settings):
    theirs = stoppable(name, **settings)
    ours = ls.BoostedRegressor(theirs).fit(X[:300], Y[:300], **HELD)
    fit_built_in(theirs, name)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)
    *_, log = theirs.evals_result_.values()
    assert len(ours.history_["validation_objective"]) == len(*log.values())
    # The booster, used alone, has no rounds to spare.
    np.testing.assert_allclose(ours.estimator_.predict(X) + ours.start_, ours.predict(X), atol=1e-5)


@each_booster
def test_the_rounds_after_the_best_are_dropped(name):
    ours = ls.BoostedRegressor(stoppable(name), early_stopping=True).fit(X[:300], Y[:300], **HELD)
    short = stoppable(name).set_params(n_estimators=ours.best_iteration_ + 1).fit(X[:300], Y[:300])
    np.testing.assert_allclose(ours.feature_importances_, short.feature_importances_, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "y"),
    [(name, y) for name in TABLES for y in (Y + 50, GRADES // 2)]
    + [(LIGHTGBM, GRADES), (XGBOOST, GRADES)],
)
def test_goes_on_from_an_earlier_model(name, y, tmp_path):
    make, wrap, method = for_target(y)
    settings, keyword = NEWTON if name == CATBOOST else {}, EARLIER[name]
    first = make(name, 5, **settings, **{"boost_from_average": True} if settings else {})
    wrapper = pickle.loads(pickle.dumps(wrap(first).fit(X[:100], y[:100])))
    first.fit(X[:100], y[:100])
    getattr(first, "booster_", first).save_model(path := str(tmp_path / "model.json"))
    expected = getattr(make(name, 5, **settings).fit(X, y, **{keyword: first}), method)(X)
    for earlier in (first, path, wrapper, wrapper.estimator_):
        ours = wrap(make(name, 5, **settings)).fit(X, y, **{keyword: earlier})
        np.testing.assert_allclose(getattr(ours, method)(X), expected, atol=1e-4)
    wrapper.fit(X, y, **{keyword: wrapper})
    np.testing.assert_allclose(getattr(wrapper, method)(X), expected, atol=1e-4)


@each_booster
def test_going_on_with_the_same_rows_is_one_longer_fit(name):
    settings, y = NEWTON if name == CATBOOST else {}, 1000 + Y
    first, second, whole = (ls.BoostedRegressor(regressor(name, n, **settings)) for n in (4, 4, 8))
    second.fit(X, y, **{EARLIER[name]: first.fit(X, y)})
    errors = [np.mean((model.predict(X) - y) ** 2) for model in (second, whole.fit(X, y))]
    assert errors[0] == pytest.approx(errors[1], rel=0.02)


@each_booster
def test_early_stopping_counts_the_earlier_models_rounds(name):
    first = ls.BoostedRegressor(regressor(name, 3), early_stopping=True)
    options = {EARLIER[name]: first.fit(X[:300], Y[:300], **HELD), **HELD}
    ours = ls.BoostedRegressor(stoppable(name), early_stopping=True).fit(
        X[:300], Y[:300], **options
    )
    history = ours.history_["validation_objective"]
    assert ours.best_iteration_ == 3 + history.argmin()
    assert np.mean((ours.predict(X[300:]) - Y[300:]) ** 2) == pytest.approx(history.min(), 1e-5)


def test_an_earlier_model_that_cannot_be_continued_is_refused():
    counts = ls.BoostedRegressor(regressor(LIGHTGBM, 2), "poisson_deviance").fit(X, np.abs(Y))
    for earlier in (counts, counts.estimator_.booster_):
        with pytest.raises(ls.InputError, match="init_model="):
            ls.BoostedRegressor(regressor(LIGHTGBM)).fit(X, Y, init_model=earlier)
    three = classifier(CATBOOST, 1).fit(X, GRADES)
    with pytest.raises(ls.InputError, match="init_model="):
        ls.BoostedClassifier(classifier(CATBOOST)).fit(X, GRADES, init_model=three)


def test_catboosts_class_weights_count_in_the_validation_set_too():
    theirs = classifier(CATBOOST, 5, class_weights=[1, 4], boost_from_average=True, **NEWTON)
    ours = ls.BoostedClassifier(theirs).fit(X, ANSWERS, X_val=X[:99], y_val=ANSWERS[:99])
    log = theirs.fit(X, ANSWERS, eval_set=(X[:99], ANSWERS[:99])).evals_result_["validation"]
    np.testing.assert_allclose(ours.history_["validation_objective"], log["Logloss"], atol=1e-5)


def test_catboost_writes_the_files_that_it_is_asked_for(tmp_path):
    estimator = catboost.CatBoostRegressor(2, 0.1, verbose=0, train_dir=str(tmp_path))
    ls.BoostedRegressor(estimator).fit(X, Y, save_snapshot=True, snapshot_file="snapshot")
    assert (tmp_path / "snapshot").exists()


@pytest.mark.parametrize("is_hidden", [False, True], ids=["as installed", "hidden"])
def test_catboost_is_right_and_quiet_with_or_without_numba(is_hidden, monkeypatch, capfd):
    if is_hidden:
        monkeypatch.setitem(sys.modules, "numba", None)
    calls = ls.to_catboost("mse")
    ours = regressor(CATBOOST, 5, **NEWTON | calls.params).fit(X, Y)  # a warning would fail this
    theirs = regressor(CATBOOST, 5, **NEWTON, boost_from_average=False).fit(X, Y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)
    assert capfd.readouterr() == ("", "")
