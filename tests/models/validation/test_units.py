"""`per=` in `cross_validate` and in scorers, against scikit-learn's metrics unit by unit."""

import numpy as np
import pytest
import sklearn
from scipy import stats
from sklearn import metrics as sk
from sklearn import model_selection as ms
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

import lossmith as ls

rng = np.random.default_rng(0)
UNITS = rng.permutation(np.repeat([f"q{j}" for j in range(20)], np.arange(20, 40)))
X = rng.normal(size=(len(UNITS), 2))
Y = X @ [1, -1] + rng.normal(size=len(X))
CLICKED = (Y > 0) * 1


def ndcg(y, p):
    return sk.ndcg_score([y], [p], k=5)


def each_unit(function, y, p, units):
    return np.array([function(y[units == x], p[units == x]) for x in np.unique(units)])


@pytest.mark.parametrize("cv", [4, 0.3, "loo"])
def test_units_are_tested_whole(cv):
    report = ls.cross_validate(LogisticRegression(), X, CLICKED, ["ndcg(k=5)"], cv, per=UNITS)
    units, y = UNITS[report.indices], CLICKED[report.indices]
    assert not np.isin(np.delete(UNITS, report.indices), units).any()
    assert all(np.ptp(report.folds[units == x]) == 0 for x in set(units))
    expected = each_unit(ndcg, y, report.responses["decision_function"], units)
    overall, training, first, *_ = report.rows
    assert (overall.value, overall.n) == (pytest.approx(expected.mean()), len(expected))
    whole = each_unit(ndcg, CLICKED, report.model.decision_function(X), UNITS)
    assert (training.value, training.n) == (pytest.approx(whole.mean()), 20)
    is_first = np.isin(np.unique(units), units[report.folds == 1])
    assert first.value == pytest.approx(expected[is_first].mean())


def test_a_unit_that_spans_folds_is_pooled_except_for_ranks():
    cv = ms.TimeSeriesSplit(2)
    report = ls.cross_validate(None, X, CLICKED, ["rmse", "ndcg(k=5)"], cv, per=UNITS)
    units, y, p = UNITS[report.indices], CLICKED[report.indices], report.predictions
    assert report["rmse"] == pytest.approx(
        each_unit(sk.root_mean_squared_error, y, p, units).mean()
    )
    parts = np.char.add(units, report.folds.astype("U1"))
    assert report["ndcg(k=5)"] == pytest.approx(each_unit(ndcg, y, p, parts).mean())
    assert not report.notes


@pytest.mark.parametrize("groups", [None, np.arange(len(X)) % 7], ids=["whole", "split"])
def test_the_units_are_the_sample_of_a_comparison(groups):
    models, side = {"mean": DummyRegressor(), "line": LinearRegression()}, X[:, 0] > 0
    found = ls.cross_validate(models, X, Y, ["rmse"], 5, groups, per=UNITS, by=side)
    old, new = (found.models[name].predictions for name in models)
    scores = [each_unit(sk.root_mean_squared_error, Y, p, UNITS) for p in (old, new)]
    assert found.rows[0].difference == pytest.approx(scores[1].mean() - scores[0].mean())
    assert found.rows[0].p_value == pytest.approx(stats.ttest_rel(*scores).pvalue, rel=1e-9, abs=0)
    right = each_unit(sk.root_mean_squared_error, Y[side], new[side], UNITS[side])
    assert found.models["line"].rows[-1].value == pytest.approx(right.mean())


def test_bad_units_are_named():
    with pytest.raises(ls.InputError, match="per has 1 row with a missing"):
        ls.cross_validate(None, X, Y, per=[None, *UNITS[1:]])
    with pytest.raises(ls.InputError, match=r"21 folds from 20 groups. Units of per="):
        ls.cross_validate(None, X, Y, cv=21, per=UNITS)


def test_a_scorer_takes_units():
    model, options = LogisticRegression(), {"scoring": ls.to_scorer("ndcg(k=5)")}
    train, test = np.arange(200), np.arange(200, len(X))
    with sklearn.config_context(enable_metadata_routing=True):
        (found,) = ms.cross_val_score(
            model, X, CLICKED, cv=[(train, test)], params={"per": UNITS}, **options
        )
    p = model.fit(X[train], CLICKED[train]).decision_function(X[test])
    assert found == pytest.approx(each_unit(ndcg, CLICKED[test], p, UNITS[test]).mean())
