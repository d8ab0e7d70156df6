import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.datasets import load_diabetes, make_classification
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import KFold, RepeatedKFold, cross_val_predict, cross_val_score

import lossmith as ls

X, Y = load_diabetes(return_X_y=True)
SEX = np.where(X[:, 1] > 0, "b", "a")
FOLDS = KFold(5, shuffle=True, random_state=0)
MODELS = {"mean": DummyRegressor(), "line": LinearRegression(), "ours": None}


def test_several_models_are_compared_on_their_held_out_rows():
    calls = []
    found = ls.cross_validate(
        MODELS, X, Y, ["mae"], FOLDS, by=SEX, progress=lambda *x: calls.append(x)
    )
    old, new = (abs(Y - cross_val_predict(MODELS[x], X, Y, cv=FOLDS)) for x in ("mean", "line"))
    assert found["line", "mae"] == pytest.approx(new.mean() - old.mean())
    assert found.rows[0].p_value == pytest.approx(stats.ttest_rel(old, new).pvalue)
    assert set(found.best("mae")) == {"line", "ours"}
    assert found.rows[2].group == "a" and found.rows[2].n == np.sum(SEX == "a")
    assert found.models["line"]["mae"] == pytest.approx(new.mean())
    assert calls == sorted(calls) and calls[-1] == (17, 18)
    assert found.to_html() and found.to_json()


def test_the_folds_are_drawn_once():
    found = ls.cross_validate(MODELS, X, Y, ["mae"], KFold(3, shuffle=True).split(X))
    assert len({x.folds.tobytes() for x in found.models.values()}) == 1


def test_testing_a_row_again_adds_no_certainty():
    once = ls.cross_validate(MODELS, X, Y, ["mae"], FOLDS).rows[0]
    again = ls.cross_validate(MODELS, X, Y, ["mae"], RepeatedKFold(n_repeats=4, random_state=0))
    assert again.rows[0].high - again.rows[0].low == pytest.approx(once.high - once.low, rel=0.1)


def test_one_model_by_segment():
    report = ls.cross_validate(LinearRegression(), X, Y, ["mae", "r2"], FOLDS, by=SEX)
    values, p = {(x.group, x.metric): x.value for x in report.rows}, report.predictions
    assert values["b", "r2"] == pytest.approx(metrics.r2_score(Y[SEX == "b"], p[SEX == "b"]))
    assert ("fold 5", "mae") in values
    with pytest.raises(ls.InputError, match="one label for each"):
        ls.cross_validate(None, X, Y, by=SEX[1:])


@pytest.mark.parametrize("other", [RidgeClassifier(), DummyClassifier()])
def test_classifiers(other):
    features, y = make_classification(200, random_state=0)
    y, models = np.array(["no", "yes"])[y], {"logistic": LogisticRegression(), "other": other}
    found = ls.cross_validate(models, features, y, cv=FOLDS, by=features[:, 0] > 0)
    for metric in ("roc_auc", "accuracy"):
        expected = cross_val_score(other, features, y, scoring=metric, cv=FOLDS).mean()
        assert found.scores["other", metric] == pytest.approx(expected)
    assert "logistic" in found.best("roc_auc")


@pytest.mark.parametrize("columns", [0, 1, 2])
def test_a_metric_of_ranks_counts_the_rows_of_the_folds_that_have_it(columns):
    features, y = make_classification(200, random_state=0)
    is_few, by = np.arange(200) < 12, None
    if columns:
        by = is_few if columns == 1 else [is_few, np.zeros(200, int)]
    models = {"logistic": LogisticRegression(), "ridge": RidgeClassifier()}
    found = ls.cross_validate(models, features, y, ["roc_auc"], FOLDS, by=by)
    few = [y[test][is_few[test]] for _, test in FOLDS.split(features)]
    scored = sum(len(x) for x in few if len(set(x)) == 2)
    assert 0 < scored < 12
    expected = [200, 188, scored] if columns else [200]
    assert [x.n for x in found.rows] == expected
    assert [x.n for x in found.scores.rows[::2]] == expected
    assert [x.n for x in found.models["ridge"].rows if not isinstance(x.group, str)] == expected
    assert "unit" not in str(found)


def test_classifiers_and_regressors_do_not_mix():
    with pytest.raises(ls.InputError, match="all classifiers"):
        ls.cross_validate({"a": None, "b": LogisticRegression()}, X, 1 * (Y > 100))
