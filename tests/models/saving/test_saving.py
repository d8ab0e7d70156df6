"""A loaded model is the saved one, in this release and in every later one."""

import datetime
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import lossmith as ls
from boosters import LIGHTGBM, XGBOOST, lightgbm, regressor
from lossmith.engine.operations import OPERATIONS
from lossmith.models.saving import archive
from lossmith.models.saving.graphs import ARITIES
from saved_models import (
    AMOUNT,
    JOBS,
    PRICE,
    SIGNAL,
    STORED,
    THREE,
    TWO,
    X,
    answers,
    fitted,
    squares,
    stock,
)

NUMBERS = X[["size"]].to_numpy()


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(model):
        model.save(tmp_path / "model")
        return ls.load(tmp_path / "model")

    return reloaded


@pytest.mark.parametrize("name", JOBS)
def test_a_loaded_model_predicts_scores_and_refits(name, reloaded):
    model, (_, y, options) = fitted(name), JOBS[name]
    loaded = pickle.loads(pickle.dumps(reloaded(reloaded(model))))
    assert type(loaded) is type(model)
    assert vars(loaded).keys() == vars(model).keys()
    assert str(loaded.objective_) == str(model.objective_)
    assert answers(loaded, name) == answers(model, name)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    np.testing.assert_equal(loaded.history_, model.history_)
    if hasattr(model, "summary"):
        assert repr(loaded.summary()) == repr(model.summary())
    else:
        np.testing.assert_allclose(loaded.feature_importances_, model.feature_importances_)
    assert answers(clone(loaded).fit(X, y, **options), name) == answers(model, name)


@pytest.mark.parametrize("version", range(1, archive.VERSION + 1))
@pytest.mark.parametrize("name", JOBS)
def test_the_samples_of_each_version_open(name, version):
    folder = STORED / f"format_{version}"
    expected = json.loads((folder / "answers.json").read_text(encoding="utf-8"))[name]
    assert answers(ls.load(folder / f"{name}.lossmith"), name) == pytest.approx(expected, 1e-6)


def test_the_format_has_every_operation_that_a_formula_can_trace_to():
    only_lowered = {"clip", "finite", "floored", "nan_to_zero", "side"}
    assert {k for k, x in OPERATIONS.items() if x.spelling or not x.plain} - only_lowered <= set(
        ARITIES
    )
    assert set(ARITIES) - set(OPERATIONS) == {"where", "and", "or", "not", "row_sum", "row_max"}


def test_a_loaded_loss_keeps_its_parameters_columns_and_domain(reloaded):
    loss = reloaded(fitted("columns")).objective
    expected = np.where(AMOUNT > 9, PRICE - 0.5, 0.5) * np.abs(np.log(AMOUNT / 9)) ** 3
    found = loss(AMOUNT, np.full(120, 9), price=PRICE, cost=0.5, power=3)
    assert found == pytest.approx(expected.mean())
    assert loss.params == stock.params
    with pytest.raises(ls.InputError, match=r"\(0, 9\]"):
        loss([1], [1], price=[10])


def test_a_parameter_that_steers_the_function_keeps_its_saved_value(reloaded):
    @ls.objective
    def either(y, p, *, kind, shape=np.square, scale=2):
        return scale * (shape(y - p) if kind == "smooth" and scale > 0 else abs(y - p))

    model = ls.LinearRegressor(either.with_params(kind="smooth")).fit(NUMBERS, AMOUNT)
    loss = reloaded(model).objective
    assert loss([1], [4]) == 18
    for change in ({"kind": "sharp"}, {"scale": -1}):
        with pytest.raises(ls.InputError, match="either was saved as its graph for"):
            loss([1], [4], **change)


def test_a_multiclass_loss_takes_other_classes_unless_it_counts_them(reloaded):
    again = reloaded(fitted("three_classes")).fit(X, TWO)
    expected = ls.LinearClassifier(squares, l2=0.01).fit(X, TWO)
    np.testing.assert_allclose(again.coef_, expected.coef_)
    mean = ls.objective(lambda y, p: np.mean((y - p) ** 2, axis=-1), link="logit", multiclass=True)
    with pytest.raises(ls.InputError, match="for 3 classes"):
        reloaded(ls.LinearClassifier(mean, l2=0.01).fit(X, THREE)).fit(X, TWO)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([1, 2], np.uint8),
        np.array([1.0, 2.0]),
        np.array(["=a", "b"], object),
    ],
)
def test_classes_keep_their_type(labels, reloaded):
    model = ls.LinearClassifier().fit(NUMBERS, labels[(SIGNAL > 0) * 1])
    np.testing.assert_array_equal(reloaded(model).classes_, labels, strict=True)


def test_bins_and_dates_stay_categories(reloaded):
    days = pd.Categorical([datetime.date(2020, 1, 1 + j % 2) for j in range(120)])
    frame = pd.DataFrame({"bin": pd.cut(X["size"], [-np.inf, 0, 2]), "day": days})
    model = ls.LinearRegressor().fit(frame, AMOUNT)
    np.testing.assert_array_equal(reloaded(model).predict(frame), model.predict(frame))


def test_a_metric_that_is_a_function_is_asked_for_again(reloaded):
    worst, held = ls.metric(lambda y, p: np.max(y - p), name="worst"), {"X_val": X, "y_val": AMOUNT}
    model = ls.LinearRegressor(metrics=[worst]).fit(X, AMOUNT, **held)
    loaded = reloaded(model)
    assert loaded.score(X, AMOUNT) == model.score(X, AMOUNT)
    assert "validation_worst" in loaded.history_
    with pytest.raises(RuntimeError, match="worst is a Python function"):
        loaded.fit(X, AMOUNT, **held)


def test_settings_that_are_not_data_are_left_out(reloaded, tmp_path):
    (bins := tmp_path / "private.json").write_text("[]")
    settings = {"random_state": np.random.RandomState(0), "forcedbins_filename": str(bins)}
    model = ls.BoostedRegressor(regressor(LIGHTGBM, 2, **settings)).fit(X, AMOUNT)
    with pytest.warns(UserWarning, match="(random_state|forcedbins_filename) is not saved"):
        loaded = reloaded(model)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert "private" not in loaded.export().model_to_string() + repr(loaded.estimator)


@pytest.mark.parametrize(("name", "keyword"), [(LIGHTGBM, "init_model"), (XGBOOST, "xgb_model")])
def test_a_loaded_booster_exports_and_goes_on(name, keyword, reloaded):
    model = ls.BoostedRegressor(regressor(name, 3), "gamma_deviance").fit(NUMBERS, AMOUNT)
    loaded = reloaded(model)
    booster = loaded.export()
    predict = booster.predict if isinstance(booster, lightgbm.Booster) else booster.inplace_predict
    np.testing.assert_allclose(predict(NUMBERS), model.predict(NUMBERS), rtol=1e-6)
    ours, expected = (clone(model).fit(NUMBERS, AMOUNT, **{keyword: x}) for x in (loaded, model))
    np.testing.assert_array_equal(ours.predict(NUMBERS), expected.predict(NUMBERS))


def test_a_save_that_fails_leaves_the_old_file(tmp_path, monkeypatch):
    fitted("linear").save(path := tmp_path / "model")
    before = path.read_bytes()
    with pytest.raises(NotFittedError):
        ls.LinearRegressor().save(path)
    with pytest.raises(ls.InputError, match="class of your own"):
        type("Mine", (ls.LinearRegressor,), {"__module__": "mine"})().fit(X, AMOUNT).save(path)
    monkeypatch.setattr(archive, "MOST_BYTES", 100)
    with pytest.raises(ls.InputError, match="too large to save"):
        fitted("outputs").save(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)
