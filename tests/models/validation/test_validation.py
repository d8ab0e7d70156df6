"""Held-out scores, against scikit-learn's out-of-fold predictions and published PRESS values."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics as sk
from sklearn import model_selection as ms
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

import lossmith as ls
from support import SHARED

PRESS = SHARED / "data" / "press"
FOLDS = ms.KFold(5, shuffle=True, random_state=0)

rng = np.random.default_rng(0)
X = rng.normal(size=(63, 3))
Y = X @ [1, -2, 0.5] + rng.normal(size=63)
W = rng.uniform(0.1, 3, 63)
GROUPS = rng.integers(9, size=63)


def reference(X, y, cv, weights=None, model=None):
    params = {} if weights is None else {"sample_weight": weights}
    model = LinearRegression() if model is None else model
    predictions = ms.cross_val_predict(model, X, y, cv=cv, params=params)
    return sk.r2_score(y, predictions, sample_weight=weights)


@pytest.mark.parametrize("weights", [None, W, W * (W > 1)], ids=["none", "some", "zeros"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("cv", "splitter"), [(5, FOLDS), ("loo", ms.LeaveOneOut())])
def test_least_squares_equals_refitting(cv, splitter, intercept, weights):
    model, peer = (m(fit_intercept=intercept) for m in (ls.LinearRegressor, LinearRegression))
    found = ls.predicted_r2(X, Y, model, cv, sample_weight=weights)
    assert found == pytest.approx(reference(X, Y, splitter, weights, peer), abs=1e-11)


@pytest.mark.parametrize(("cv", "splitter"), [(5, FOLDS), ("loo", ms.LeaveOneOut())])
@pytest.mark.parametrize(
    "form",
    [
        sparse.csr_array,
        sparse.coo_matrix,
        pd.DataFrame,
        pl.from_numpy,
        np.ndarray.tolist,
        lambda X: X * [1e-9, 1, 1e9],
        lambda X: X + 1e6,
        lambda X: X @ [[1, 1, 0], [0, 1e-6, 0], [0, 0, 1]],
    ],
)
def test_form_and_units_change_nothing(form, cv, splitter):
    assert ls.predicted_r2(form(X), Y, cv=cv) == pytest.approx(reference(X, Y, splitter), abs=1e-8)


@pytest.mark.parametrize(("cv", "splitter"), [(5, FOLDS), ("loo", ms.LeaveOneOut())])
@pytest.mark.parametrize("extra", [X[:, 0] + X[:, 1], np.arange(63) == 7], ids=["sum", "one_row"])
def test_columns_that_a_fold_cannot_identify(extra, cv, splitter):
    wide = np.c_[X, extra]
    with pytest.warns(ls.CollinearityWarning):
        found = ls.predicted_r2(wide, Y, cv=cv)
    assert found == pytest.approx(reference(wide, Y, splitter), abs=1e-9)


@pytest.mark.parametrize("model", [ls.LinearRegressor, LinearRegression])
def test_press_takes_one_fit(model, monkeypatch):
    fits, fit = [], model.fit
    monkeypatch.setattr(model, "fit", lambda *args: fits.append(1) or fit(*args))
    ls.predicted_r2(X, Y, model(), "loo")
    assert len(fits) == 1


def test_a_penalty_is_not_taken_for_least_squares():
    found = ls.predicted_r2(X, Y, ls.LinearRegressor(l2=2.0), "loo")
    assert found == pytest.approx(reference(X, Y, ms.LeaveOneOut(), model=Ridge(alpha=62)))


@pytest.mark.skipif(not PRESS.exists(), reason="needs the reference data")
@pytest.mark.parametrize(
    ("file", "target", "columns", "published"),
    [
        ("mtcars", "mpg", "disp hp wt qsec", "0.7710297"),
        ("hald_cement", "y", "x4", "0.56"),
        ("hald_cement", "y", "x2", "0.557"),
        ("hald_cement", "y", "x1 x2", "0.965"),
        ("hald_cement", "y", "x1 x4", "0.955"),
        ("hald_cement", "y", "x1 x2 x4", "0.969"),
        ("hald_cement", "y", "x1 x2 x3", "0.967"),
        ("hald_cement", "y", "x1 x2 x3 x4", "0.959"),
    ],
)
def test_published_predicted_r2(file, target, columns, published):
    data = pd.read_csv(PRESS / f"{file}.csv")
    found = ls.predicted_r2(data[columns.split()], data[target], cv="loo")
    assert f"{found:.{len(published) - 2}f}" == published


def test_the_report_has_pooled_fold_and_training_scores():
    tree = DecisionTreeRegressor(random_state=0)
    report = ls.cross_validate(tree, X, Y, ["rmse", "r2"])
    expected = ms.cross_val_predict(tree, X, Y, cv=FOLDS)
    assert_allclose(report.predictions, expected)
    assert report["rmse"] == pytest.approx(sk.root_mean_squared_error(Y, expected))
    assert report["r2"] == pytest.approx(sk.r2_score(Y, expected))
    r2 = {row.group: row.value for row in report.rows if row.metric == "r2"}
    assert r2["training"] == 1
    assert_allclose(
        [r2[f"fold {k + 1}"] for k in range(5)], ms.cross_val_score(tree, X, Y, cv=FOLDS)
    )
    assert not hasattr(tree, "tree_")
    assert len(report.to_polars()) == len(report.to_pandas()) == 14


@pytest.mark.parametrize(
    ("cv", "splitter"),
    [
        (0.25, ms.ShuffleSplit(1, test_size=0.25, random_state=0)),
        (ms.TimeSeriesSplit(4),) * 2,
        (ms.RepeatedKFold(n_splits=3, n_repeats=2, random_state=1),) * 2,
        (list(ms.KFold(3).split(X)), ms.KFold(3)),
    ],
)
def test_only_tested_rows_are_pooled(cv, splitter):
    splits = list(splitter.split(X))
    tested = np.concatenate([test for _, test in splits])
    predictions = np.concatenate(
        [LinearRegression().fit(X[a], Y[a]).predict(X[b]) for a, b in splits]
    )
    report = ls.cross_validate(None, X, Y, "r2", cv)
    assert report["r2"] == pytest.approx(sk.r2_score(Y[tested], predictions))
    assert_array_equal(report.indices, np.sort(tested))
    assert report.rows[0].n == len(tested)


@pytest.mark.parametrize("cv", [3, 0.3, "loo"])
def test_a_group_never_straddles_a_split(cv):
    report = ls.cross_validate(None, X, Y, "mse", cv, [f"g{g}" for g in GROUPS])
    folds = np.zeros(63)
    folds[report.indices] = report.folds
    assert all(len(set(folds[group == GROUPS])) == 1 for group in range(9))
    first = folds == 1
    expected = LinearRegression().fit(X[~first], Y[~first]).predict(X[first])
    assert_allclose(report.predictions[report.folds == 1], expected)


@pytest.mark.parametrize("form", [np.asarray, pd.Series, pd.Index, pl.Series], ids=list("asip"))
def test_dates_are_groups(form):
    days = form(np.datetime64("2020-01-01") + GROUPS)
    splits = ms.LeaveOneGroupOut().split(X, groups=GROUPS)
    assert ls.predicted_r2(X, Y, cv="loo", groups=days) == pytest.approx(reference(X, Y, splits))


def test_preprocessing_is_fitted_inside_each_fold():
    noise = np.random.default_rng(1).normal(size=(63, 1000))
    model = make_pipeline(SelectKBest(f_regression, k=20), LinearRegression())
    assert (
        ls.predicted_r2(noise, Y, model) < 0 < reference(model[0].fit_transform(noise, Y), Y, FOLDS)
    )


def test_text_features_kernels_and_several_outputs():
    frame = pd.DataFrame({"kind": np.where(X[:, 1] > 0, "a", "b")})
    outputs = np.c_[Y, Y * W]
    for features, y, model in [
        (frame, Y, make_pipeline(OneHotEncoder(), Ridge())),
        (X @ X.T, Y, KernelRidge(kernel="precomputed")),
        (X, outputs, LinearRegression()),
    ]:
        expected = reference(features, y, FOLDS, model=model)
        assert ls.predicted_r2(features, y, model) == pytest.approx(expected)


def test_weights_reach_the_last_step_of_a_pipeline():
    model = make_pipeline(StandardScaler(), LinearRegression())
    assert ls.predicted_r2(X, Y, model, sample_weight=W) == pytest.approx(reference(X, Y, FOLDS, W))


@pytest.mark.parametrize(
    "names", [["no", "yes"], [0, 1], [False, True], ["a", "b", "c"], [2, 5, 9]]
)
def test_each_metric_gets_its_own_response(names):
    y = np.array(names)[np.argsort(np.argsort(Y + 3 * np.sin(99 * W))) * len(names) // 63]
    model, cv = LogisticRegression(), ms.StratifiedKFold(5, shuffle=True, random_state=0)
    labels, proba, margins = (
        ms.cross_val_predict(model, X, y, cv=cv, method=method)
        for method in ("predict", "predict_proba", "decision_function")
    )
    report = ls.cross_validate(model, X, y, ["accuracy", "log_loss", "hinge"])
    assert report["accuracy"] == pytest.approx(sk.accuracy_score(y, labels))
    assert report["log_loss"] == pytest.approx(sk.log_loss(y, proba))
    assert report["hinge"] == pytest.approx(sk.hinge_loss(y, margins))


def test_the_positive_class_can_be_the_first():
    y, model = np.where(Y > 0, "ill", "well"), LinearSVC()
    margins = ms.cross_val_predict(model, X, y, cv=FOLDS, method="decision_function")
    report = ls.cross_validate(model, X, y, ["average_precision", "recall"], FOLDS, pos_label="ill")
    assert report["recall"] == pytest.approx(sk.recall_score(y == "ill", margins < 0))
    each = [sk.average_precision_score(y[k] == "ill", -margins[k]) for _, k in FOLDS.split(X)]
    assert report["average_precision"] == pytest.approx(np.mean(each))
    with pytest.raises(ls.InputError, match="pos_label"):
        ls.cross_validate(model, X, y, "average_precision")
    with pytest.raises(ls.InputError, match="log_loss needs a model with predict_proba"):
        ls.cross_validate(model, X, y, "log_loss")


def test_a_class_that_training_lacks_has_probability_zero():
    y = np.where(Y > 0, "b", "c")
    y[0] = "a"
    report = ls.cross_validate(LogisticRegression(), X, y, "log_loss", FOLDS)
    assert report.responses["predict_proba"][0, 0] == 0
    assert report["log_loss"] == np.inf
    assert "1 row" in report.notes[0]
    assert "never saw 'a'" in report.notes[-1]
    with pytest.raises(ls.InputError, match="never saw 'a'"):
        ls.cross_validate(LogisticRegression(), X, y, "hinge", FOLDS)


def test_a_constant_target_has_no_predicted_r2():
    with pytest.warns(ls.UndefinedMetricWarning):
        assert np.isnan(ls.predicted_r2(X, np.ones(63)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"cv": cv}, "cv must be") for cv in (1, 0, True, 1.0, 2.5, "five", None, ms.KFold)),
        ({"cv": 64}, "64 folds from 63 rows"),
        ({"cv": 10, "groups": GROUPS}, "10 folds from 9 groups"),
        ({"cv": []}, "at least one split"),
        ({"cv": [([0, 1], [63])]}, "pairs of training and test"),
        ({"cv": ms.GroupKFold()}, "groups"),
        ({"groups": GROUPS[1:]}, "unequal lengths"),
        ({"groups": [None, *"ab" * 31]}, "groups has 1 row with a missing"),
        ({"y": Y[1:]}, "unequal lengths"),
        ({"y": np.r_[Y[1:], np.nan]}, "y has 1 row .* row 62"),
        ({"y": ["a", "b", "c"] * 21}, "give a classifier"),
        ({"X": np.r_[X[1:], [[0, np.nan, 0]]]}, "row 62"),
        ({"X": np.ma.masked_equal(X, X[5, 0])}, "row 5"),
        ({"X": pd.DataFrame(X), "y": pd.Series(Y)[::-1]}, "another order"),
        ({"sample_weight": -W}, "negative or infinite weight"),
        ({"sample_weight": W, "model": KNeighborsRegressor()}, "cannot be fitted with"),
        ({"model": LinearRegression}, "must be a scikit-learn estimator"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ls.InputError, match=message):
        ls.predicted_r2(**{"X": X, "y": Y, **options})


@pytest.mark.parametrize("name", ["accuracy", "precision", "recall", "f1"])
@pytest.mark.parametrize("positive", [0, 1])
def test_a_threshold_applies_to_the_probabilities(name, positive):
    y, model = (Y > 0) * 1, LogisticRegression()
    p = ms.cross_val_predict(model, X, y, cv=FOLDS, method="predict_proba")[:, positive]
    report = ls.cross_validate(model, X, y, [f"{name}(threshold=0.8)"], FOLDS, pos_label=positive)
    expected = getattr(sk, f"{name}_score")(y == positive, p > 0.8)
    assert report.rows[0].value == pytest.approx(expected)


def test_a_threshold_that_cannot_apply_is_an_error():
    with pytest.raises(ls.InputError, match="needs a model with predict_proba"):
        ls.cross_validate(LinearSVC(), X, Y > 0, ["f1(threshold=0.9)"])
    with pytest.raises(ls.InputError, match="two classes"):
        ls.cross_validate(
            LogisticRegression(), X, np.digitize(Y, [-1, 1]), ["accuracy(threshold=0.9)"]
        )
