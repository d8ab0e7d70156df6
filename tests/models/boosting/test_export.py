"""Exported boosters, reloaded by their own libraries in a process that has no lossmith."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special

import lossmith as ls
from boosters import (
    CATBOOST,
    LIGHTGBM,
    XGBOOST,
    catboost,
    classifier,
    each_booster,
    lightgbm,
    regressor,
    xgboost,
)

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 3))
SIGNAL = X[:, 0] + RANDOM.normal(size=300)
AMOUNTS, TWO = np.exp(3 + SIGNAL / 2), np.where(SIGNAL > 1, "yes", "no")
THREE = np.digitize(SIGNAL, [-1, 0]) * 10


@ls.objective(link="logit", task="regression", domain={"y": "[0, 1]"})
def share(y, p):
    return (y - p) ** 2


@ls.objective(outputs={"first": "logit", "second": "logit"}, domain={"y": "[0, 1]"})
def shares(y, first, second):
    return (y - first) ** 2 + (y * y - second) ** 2


# The objective, the target, and the libraries that lack its link.
ALL = (LIGHTGBM, XGBOOST, CATBOOST)
JOBS = {
    "far": ("mse", 1000 + SIGNAL, ()),
    "median": ("mae", 1000 + SIGNAL, ()),
    "log": ("gamma_deviance", AMOUNTS, ()),
    "log1p": ("msle", AMOUNTS, ALL),
    "share": (share, special.expit(SIGNAL + 1), (CATBOOST,)),
    "two": ("log_loss", TWO, ()),
    "three": ("log_loss", THREE, ()),
    "margin": ("hinge", SIGNAL > 1, ()),
    "margins": ("hinge", THREE, ()),
    "outputs": ("normal_nll", 1000 + SIGNAL, ALL),
    "logs": ("gamma_nll", AMOUNTS, (LIGHTGBM,)),
    "logits": (shares, special.expit(SIGNAL + 1), (LIGHTGBM,)),
    "quantiles": (ls.quantile_loss.with_params(levels=[0.1, 0.9]), 1000 + SIGNAL, ALL),
}
CASES = [(n, j) for n in ALL for j in JOBS if n != CATBOOST or not ls.get(JOBS[j][0]).outputs]
RELOAD = """
import pathlib, pickle, sys
sys.modules["lossmith"] = None
import catboost, lightgbm, numpy as np, xgboost
X, found = np.load("X.npy"), {}
for path in pathlib.Path().glob("*.ubj"):
    if path.name.startswith("LGBM"):
        found[path.stem] = lightgbm.Booster(model_file=path).predict(X)
    elif path.name.startswith("XGB"):
        found[path.stem] = xgboost.Booster(model_file=path).predict(xgboost.DMatrix(X))
    elif "Regressor" in path.name:
        found[path.stem] = catboost.CatBoostRegressor().load_model(path).predict(X)
    else:
        model = catboost.CatBoostClassifier().load_model(path)
        found[path.stem] = model.predict(X).ravel(), model.predict_proba(X)
pathlib.Path("found").write_bytes(pickle.dumps(found))
"""


def fitted(name, job, **settings):
    objective, y, _ = JOBS[job]
    wrap, make = ls.BoostedClassifier, classifier
    if y.dtype.kind == "f":
        wrap, make = ls.BoostedRegressor, regressor
    rounds = 2 if name == CATBOOST and y is THREE else 12
    model = wrap(make(name, rounds, learning_rate=0.5, **settings), objective, early_stopping=True)
    with warnings.catch_warnings(action="ignore", category=ls.ConvergenceWarning):
        return model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:])


def raw_of(model):
    if hasattr(model, "classes_"):
        return model.decision_function(X)
    return model.objective_.link(model.predict(X))


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("exports"), {}
    for name, job in CASES:
        model = fitted(name, job)
        with warnings.catch_warnings(record=True, action="always") as caught:
            booster = model.export()
        stem = f"{name}-{job}-{type(model).__name__}"
        booster.save_model(str(folder / f"{stem}.ubj"))
        made[name, job] = model, booster, [str(x.message) for x in caught], stem
    np.save(folder / "X.npy", X)
    subprocess.run([sys.executable, "-c", RELOAD], cwd=folder, check=True)
    found = pickle.loads((folder / "found").read_bytes())
    return {case: (*items, found[stem]) for case, (*items, stem) in made.items()}


@pytest.mark.parametrize(("name", "job"), CASES)
def test_predicts_what_the_wrapper_does(shipped, name, job):
    model, _, warned, found = shipped[name, job]
    assert len(warned) == (name in JOBS[job][2])
    if warned:
        assert "predicts raw scores" in warned[0]
        found = model.objective_.link.inverse(found)
    if not hasattr(model, "classes_"):
        expected = model.predict(X)
    elif name == CATBOOST:
        np.testing.assert_array_equal(found[0], model.predict(X))
        found, expected = found[1], getattr(model, "predict_proba", lambda _: found[1])(X)
    elif hasattr(model, "predict_proba"):
        expected = model.predict_proba(X)[:, 1 if job == "two" else slice(None)]
    else:
        expected = model.decision_function(X)
    is_single = name == XGBOOST
    np.testing.assert_allclose(found, expected, 2e-6 if is_single else 1e-12, 1e-6 * is_single)


@pytest.mark.parametrize(("name", "job"), CASES)
def test_contributions_add_up_to_the_raw_score(shipped, name, job):
    model, booster, *_ = shipped[name, job]
    if name == LIGHTGBM:
        parts, rounds = booster.predict(X, pred_contrib=True), booster.current_iteration()
    elif name == XGBOOST:
        parts = booster.predict(xgboost.DMatrix(X), pred_contribs=True)
        rounds = booster.num_boosted_rounds()
    else:
        parts = booster.get_feature_importance(catboost.Pool(X), type="ShapValues")
        rounds = booster.tree_count_
    total = parts.reshape(len(X), -1, X.shape[1] + 1).sum(axis=2).squeeze()
    total = np.sort(total) if job == "quantiles" else total
    np.testing.assert_allclose(total, raw_of(model), rtol=2e-6, atol=1e-5)
    assert rounds == model.best_iteration_ + 1


@each_booster
def test_the_fitted_estimator_holds_its_start(name, tmp_path):
    model, path = fitted(name, "far"), str(tmp_path / "model.json")
    assert model.best_iteration_ < 11
    getattr(model.estimator_, "booster_", model.estimator_).save_model(path)
    if name == LIGHTGBM:
        again = lightgbm.Booster(model_file=path)
    else:
        (again := type(model.estimator_)()).load_model(path)
    for found in (again.predict(X), model.estimator_.predict(X) + model.start_):
        np.testing.assert_allclose(found, model.predict(X), rtol=1e-6)
    assert model.predict(X).mean() == pytest.approx(1000, abs=1)


@pytest.mark.parametrize(
    ("name", "job", "settings"),
    [
        (LIGHTGBM, "log", {"linear_tree": True}),
        (LIGHTGBM, "log", {"min_child_samples": 1000}),
        (XGBOOST, "log", {"num_parallel_tree": 2}),
        (XGBOOST, "three", {"multi_strategy": "multi_output_tree"}),
    ],
)
def test_other_kinds_of_tree(name, job, settings):
    model = fitted(name, job, **settings)
    found = model.export().predict(xgboost.DMatrix(X) if name == XGBOOST else X)
    np.testing.assert_allclose(found, model.objective_.link.inverse(raw_of(model)), rtol=1e-5)
    rows, (objective, y, _) = slice(200, None), JOBS[job]
    best = model.history_["validation_objective"].min()  # scored before the start was folded in
    y = y // 10 if y is THREE else y
    assert ls.get(objective)(y[rows], found[rows]) == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize("name", [LIGHTGBM, XGBOOST])
def test_keeps_categories_and_takes_an_offset_the_librarys_way(name):
    frame = pd.DataFrame({"x": X[:, 1], "kind": pd.Categorical(TWO, ["yes", "no"])})
    settings = {"enable_categorical": True} if name == XGBOOST else {}
    model = ls.BoostedRegressor(regressor(name, **settings), "poisson_deviance")
    model.fit(frame, AMOUNTS, offset=X[:, 2] / 10)
    rows = xgboost.DMatrix(frame, **settings) if settings else frame
    found = model.export().predict(rows) * np.exp(X[:, 2])
    np.testing.assert_allclose(found, model.predict(frame, offset=X[:, 2]), rtol=1e-5)


def test_a_linear_xgboost_has_a_start_for_each_class():
    model = ls.BoostedClassifier(classifier(XGBOOST, 3, booster="gblinear"))
    model.fit(X, THREE, X_val=X, y_val=THREE)
    last = model.history_["validation_objective"][-1]  # scored before the start was folded in
    for found in (model.export().predict(xgboost.DMatrix(X)), model.predict_proba(X)):
        assert ls.log_loss(THREE // 10, found) == pytest.approx(last, rel=1e-5)


def test_a_start_that_xgboost_cannot_hold_is_refused():
    offset = np.full(len(X), -30.0)
    model = ls.BoostedClassifier(classifier(XGBOOST)).fit(X, TWO, offset=offset)
    assert (model.predict(X, offset=offset) == TWO).mean() > 0.8
    with pytest.raises(ls.InputError, match="logits"):
        model.export()
