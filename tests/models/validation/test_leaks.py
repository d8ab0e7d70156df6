"""Planted leaks are found and counted, and clean data raises no alarm (a warning fails a test)."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import lossmith as ls
from support import SHARED

DIAMONDS = SHARED / "data" / "diamonds.csv"
FOLDS = KFold(5, shuffle=True, random_state=0)

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
Y = X.sum(axis=1) + rng.normal(size=200)


def leak(X, y, model=None, metrics="mse", **options):
    with pytest.warns(ls.LeakWarning) as caught:
        report = ls.cross_validate(model or DummyRegressor(), X, y, metrics, **options)
    assert [str(warning.message) for warning in caught] == report.notes
    assert {warning.filename for warning in caught} == {__file__}
    (note,) = report.notes
    return note


@pytest.mark.parametrize("copies", [3, 40, 200, 1000])
@pytest.mark.parametrize("cv", [FOLDS, TimeSeriesSplit(3)], ids=["folds", "time"])
@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        lambda X: X[:, :1],
        lambda X: sparse.csr_array(X * (X > 0)),
        lambda X: (
            pd.DataFrame(X)
            .add_prefix("x")
            .assign(text=np.where(X[:, 0] > 0, "a", None), gap=np.nan)
        ),
        lambda X: pl.DataFrame(X > 0),
    ],
)
def test_repeated_rows_are_counted(form, cv, copies):
    rows = np.arange(200 + copies) % 200
    count = sum(np.isin(rows[test], rows[train]).sum() for train, test in cv.split(rows))
    note = leak(form(X[rows]), Y[rows], cv=cv)
    assert note.startswith(f"Leak: {count:,} of ")
    assert "Remove the duplicates" in note


@pytest.mark.skipif(not DIAMONDS.exists(), reason="needs the reference data")
def test_the_duplicates_in_diamonds_are_found_among_its_rounded_values():
    data = pd.read_csv(DIAMONDS)
    rows = data.groupby(list(data)).ngroup().to_numpy()
    count = sum(np.isin(rows[test], rows[train]).sum() for train, test in FOLDS.split(rows))
    assert f"{count} of 53,940" in leak(data.drop(columns="price"), data.price)
    data = data.drop_duplicates()
    assert ls.cross_validate(DummyRegressor(), data.drop(columns="price"), data.price).notes == []


def test_predicted_r2_warns_also_on_its_quick_paths():
    rows = np.arange(400) % 200
    for cv in (5, "loo"):
        with pytest.warns(ls.LeakWarning, match="of 400 test rows repeat a training row"):
            ls.predicted_r2(X[rows], Y[rows], cv=cv)


def test_copies_that_stay_together_or_have_no_weight_are_no_leak():
    rows = np.arange(400) % 200
    assert ls.cross_validate(None, X[rows], Y[rows], groups=rows).notes == []
    weights = np.arange(400) < 200
    assert ls.cross_validate(None, X[rows], Y[rows], sample_weight=weights).notes == []


def test_overlapping_splits():
    assert "puts 50 rows in both" in leak(X, Y, cv=[(np.arange(150), np.arange(100, 200))])


def test_groups_on_both_sides_of_a_splitter():
    groups = np.arange(200) // 30  # the cut at row 100 divides the group of rows 90 to 119
    note = leak(X, Y, cv=KFold(2), groups=groups)
    assert "1 of 7 groups" in note
    assert "30 test rows" in note
    assert ls.cross_validate(None, X, Y, cv=GroupKFold(2), groups=groups).notes == []


@pytest.mark.parametrize(
    ("transform", "kind"),
    [
        (lambda y: y, "a copy"),
        (lambda y: np.where(X[:, 0] > 1, np.nan, y), "a copy"),
        (lambda y: 3 - 2 * y, "a monotone transform"),
        (np.exp, "a monotone transform"),
        (lambda y: -y.round(2), "a monotone transform"),
        (lambda y: y.argsort().argsort(), "a monotone transform"),
    ],
)
def test_the_target_among_the_features(transform, kind):
    frame = pd.DataFrame(X).add_prefix("x").assign(paid=transform(Y))
    assert f"the feature 'paid' is {kind} of the target" in leak(frame, Y)
    assert f"column 3 of X is {kind}" in leak(sparse.csr_array(frame.to_numpy()), Y)


def test_a_class_under_another_name():
    y = np.digitize(Y, [-1, 1])
    frame = pd.DataFrame(X).add_prefix("x").assign(status=np.array(["b", "c", "a"])[y])
    assert "'status' is a copy" in leak(frame, y, DummyClassifier(), "accuracy")


def clean_sets(seed, n):
    rng = np.random.default_rng(seed)
    noise, levels = rng.normal(size=n), rng.integers(3, size=(n, 4))
    one_hot = np.eye(3)[levels].reshape(n, -1)
    alike = (rng.random((n, 1)) < 0.5) ^ (rng.random((n, 16)) < 0.05)
    ages = rng.integers(18, 90, size=(n, 1))
    return {
        "few features": (levels, levels[:, 0] + noise),
        "few features and targets": (levels, levels[:, 0] + noise > 1),
        "counts": (one_hot, rng.poisson(1 + 3 * levels[:, 0])),
        "exact": (one_hot, levels.sum(axis=1)),
        "exact curve": (ages, np.sin(ages[:, 0])),
        "rounded": (levels[:, :1], (300 * levels[:, 0] + 20 * noise).round()),
        "mostly zero": (levels, np.maximum(noise - 1, 0)),
        "dependent": (alike, alike[:, :5].sum(axis=1)),
        "large effect": (levels[:, :1], 100 * levels[:, 0] + noise),
        "close fit": (noise[:, None], noise + rng.normal(size=n) / 3),
        "large effect of many levels": (ages % 12, 100 * (ages[:, 0] % 12) + noise),
        "rare": (rng.random((n, 4)) < 0.01, noise > 2.3),
        "constant": (np.ones((n, 1)), noise),
        "separable": (noise[:, None], noise > 0),
    }


@pytest.mark.parametrize("n", [20, 60, 300, 3000])
@pytest.mark.parametrize("name", clean_sets(0, 1))
def test_clean_data_raises_no_alarm(name, n):
    for seed in range(12 if n < 100 else 2):
        assert ls.cross_validate(DummyRegressor(), *clean_sets(seed, n)[name], "mse").notes == []


@pytest.mark.parametrize("name", ["iris", "wine", "diabetes", "digits", "breast_cancer"])
def test_classic_data_raises_no_alarm(name):
    data = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert ls.cross_validate(DummyRegressor(), *data, "mse").notes == []


@pytest.mark.parametrize("changed", [1, 3, 5])
def test_a_copy_with_a_few_cells_changed(changed):
    wrong = np.arange(200) < changed
    expected = f"of the target in {200 - changed} of 200 rows"
    assert f"a copy {expected}" in leak(np.c_[X, np.where(wrong, 99, Y)], Y)
    assert f"transform {expected}" in leak(np.c_[X, np.where(wrong, 99, -Y)], Y)
    for model in (DummyClassifier(), DummyRegressor()):
        assert f"a copy {expected}" in leak(np.c_[X, (Y > 0) ^ wrong], (Y > 0) * 1, model)


@pytest.mark.skipif(not DIAMONDS.exists(), reason="needs the reference data")
def test_a_coarsely_rounded_price():
    data = pd.read_csv(DIAMONDS)
    features = data[["carat", "depth", "table"]].assign(band=data.price.round(-3))
    with pytest.warns(ls.LeakWarning) as caught:
        ls.predicted_r2(features, data.price)
    assert "'band' is a monotone transform of the target in 53,940 of" in str(caught[-1].message)


@pytest.mark.skipif(not DIAMONDS.exists(), reason="needs the reference data")
def test_three_copied_rows_among_measurements():
    data = pd.read_csv(DIAMONDS).sample(600, random_state=0)
    features, price = data[["carat", "depth", "table"]].to_numpy(), data.price.to_numpy(float)
    assert ls.cross_validate(None, features, price, "mse").notes == []
    rows = np.arange(603) % 600
    count = sum(np.isin(rows[test], rows[train]).sum() for train, test in FOLDS.split(rows))
    assert f"Leak: {count} of 603" in leak(features[rows], price[rows], cv=FOLDS)
