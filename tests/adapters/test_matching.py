"""Each metric gets what it scores from a classifier, by every route, or is refused."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn import metrics as sk
from sklearn import model_selection as ms
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import lossmith as ls
from support import close, refuses

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3))
Y = X @ [1, 2, 0] + 2 * rng.normal(size=120)
MAIL, THREE = np.where(Y > 1, "spam", "ham"), np.digitize(Y, [-1, 1])
GROUPS, ALL = np.arange(120) % 12, [(np.arange(60), np.arange(60, 120))]


def by_scorer(metric, y):
    return ls.to_scorer(metric)(ls.LinearClassifier().fit(X[:60], y[:60]), X[60:], y[60:])


def by_validation(metric, y):
    return ls.cross_validate(ls.LinearClassifier(), X, y, [metric], ALL).rows[0].value


def by_history(metric, y):
    model = ls.LinearClassifier(metrics=[metric]).fit(X[:60], y[:60], X_val=X[60:], y_val=y[60:])
    return model.history_[f"validation_{metric}"][-1]


each_route = pytest.mark.parametrize("route", [by_scorer, by_validation, by_history])


@each_route
@pytest.mark.parametrize(
    ("needs", "method", "function", "y"),
    [
        ("labels", "predict", lambda y, p: sk.f1_score(y, p, pos_label="ham"), MAIL),
        ("labels", "predict", sk.cohen_kappa_score, THREE * 5),
        ("probabilities", "predict_proba", lambda y, p: sk.log_loss(y, p), MAIL),
        ("probabilities", "predict_proba", lambda y, p: sk.log_loss(y, p), THREE * 5),
        ("scores", "decision_function", lambda y, p: sk.roc_auc_score(y, p), MAIL),
    ],
)
def test_a_custom_metric_gets_what_it_needs(route, needs, method, function, y):
    response = getattr(LogisticRegression(C=np.inf, tol=1e-10).fit(X[:60], y[:60]), method)(X[60:])
    metric = ls.metric(lambda y, p: function(y, p), needs=needs, greater_is_better=True)
    assert route(metric, y) == close(function(y[60:], response), 1e-5)


@each_route
def test_nothing_is_guessed(route):
    with refuses("@ls.metric", 'needs="probabilities"'):
        route(ls.metric(lambda y, p: sk.roc_auc_score(y, p)), MAIL)
    with refuses("two classes", 'needs="labels"'):
        route(ls.bias, THREE)


@each_route
def test_bias_is_of_the_probabilities(route):
    p = LogisticRegression(C=np.inf, tol=1e-10).fit(X[:60], MAIL[:60]).predict_proba(X[60:])[:, 1]
    assert abs(route(ls.bias, MAIL)) == close(abs(np.mean(p - (MAIL[60:] == "spam"))), 1e-5)


def test_labels_never_stand_in_for_probabilities():
    with refuses("predict_proba"):
        ls.cross_validate(RidgeClassifier(), X, Y > 0, ["bias"])
    with refuses("predicts several"):
        ls.cross_validate(OneVsRestClassifier(LogisticRegression()), X, (X > 0) * 1, ["brier"])
    with refuses('"labels"', "'proba'"):
        ls.metric(lambda y, p: 0, needs="proba")


def test_a_custom_metric_follows_the_positive_class():
    mean = ls.metric(lambda y, p: np.mean(p[y == 1]), needs="probabilities", name="mean")
    p = LogisticRegression().fit(X[:60], MAIL[:60]).predict_proba(X[60:])[:, 0]
    report = ls.cross_validate(LogisticRegression(), X, MAIL, [mean], ALL, pos_label="ham")
    assert report["mean"] == close(p[MAIL[60:] == "ham"].mean())


@pytest.mark.parametrize(
    "metric",
    ["roc_auc", ls.metric(lambda y, p: sk.roc_auc_score(y, p), needs="scores", name="roc_auc")],
    ids=["built-in", "custom"],
)
def test_ranks_are_scored_within_folds(metric):
    """Each group is perfectly ranked, on a level of its own."""
    y = np.arange(120) // 12 % 2
    x = (y + 3 * GROUPS + rng.uniform(0, 0.5, 120))[:, None]
    assert ls.cross_validate(LogisticRegression(), x, y, [metric], 12, GROUPS)["roc_auc"] == 1


def test_folds_with_nothing_to_rank():
    report = ls.cross_validate(DummyClassifier(), X[:20], Y[:20] > 0, ["roc_auc"], "loo")
    assert np.isnan(report["roc_auc"])
    assert "larger folds" in report.notes[0]
    report = ls.cross_validate(DummyClassifier(), X, np.arange(120) < 3, ["roc_auc"])
    assert report["roc_auc"] == 0.5
    assert "mean of the 3 folds" in report.notes[-1]


@pytest.mark.parametrize("y", [THREE, np.digitize(Y, [-1, 0, 1])], ids=["three", "four"])
def test_scores_of_pairs_are_not_read_as_classes(y):
    pairs = make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo"))
    search = ms.GridSearchCV(SVC(), {"decision_function_shape": ["ovo"]}, cv=2)
    for model in (pairs, search):
        with refuses('"ovr"'):
            ls.to_scorer("hinge")(model.fit(X, y), X, y)
        with refuses('"ovr"'):
            ls.cross_validate(model, X, y, ["hinge"])
    each = OneVsRestClassifier(pairs).fit(X, y)
    assert ls.to_scorer("hinge")(each, X, y) == close(-sk.hinge_loss(y, each.decision_function(X)))


class Backwards(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.inner_ = LogisticRegression().fit(X, y)
        self.classes_ = self.inner_.classes_[::-1]
        return self

    def predict(self, X):
        return self.inner_.predict(X)

    def decision_function(self, X):
        scores = self.inner_.decision_function(X)
        return -scores if scores.ndim == 1 else scores[:, ::-1]


@pytest.mark.parametrize("y", [MAIL, THREE])
def test_columns_follow_the_models_order(y):
    expected = sk.hinge_loss(
        y[60:], Backwards().fit(X[:60], y[:60]).inner_.decision_function(X[60:])
    )
    assert ls.cross_validate(Backwards(), X, y, ["hinge"], ALL)["hinge"] == close(expected)


@pytest.mark.parametrize("metric", ["log_loss", "roc_auc", "hinge", "bias"])
def test_a_class_that_the_model_never_saw_is_named(metric):
    model = LogisticRegression().fit(X[THREE < 2], THREE[THREE < 2])
    with refuses("never saw 2"):
        ls.to_scorer(metric)(model, X[THREE > 0], THREE[THREE > 0])


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_nested_searches(routing):
    inner = ms.GroupKFold(3)
    search = ms.GridSearchCV(LogisticRegression(), {"C": [0.01, 1]}, cv=inner)
    report = ls.cross_validate(search, X, MAIL, ["accuracy"], 2, GROUPS)
    expected = search.fit(X, MAIL, groups=GROUPS).cv_results_["mean_test_score"]
    assert report.model.cv_results_["mean_test_score"] == close(expected)
    with config_context(enable_metadata_routing=routing):
        for model in (
            make_pipeline(StandardScaler(), search),
            CalibratedClassifierCV(RidgeClassifier(), cv=inner),
        ):
            assert ls.cross_validate(model, X, MAIL, ["accuracy"], 2, GROUPS)["accuracy"] > 0.6


@pytest.mark.parametrize(("y", "label"), [(MAIL, "ham"), ((Y > 1) * 1, 0)])
def test_threshold_tuning_sees_the_positive_class(y, label):
    ours, theirs = (
        ms.TunedThresholdClassifierCV(LogisticRegression(), scoring=s, cv=2, thresholds=9).fit(X, y)
        for s in (
            ls.to_scorer(ls.f1.with_params(pos_label=label)),
            sk.make_scorer(sk.f1_score, pos_label=label),
        )
    )
    assert ours.best_threshold_ == theirs.best_threshold_
    assert (ours.predict(X) == theirs.predict(X)).all()


@ls.objective(link="logit")
def costs(y, p):
    return np.where(p > 0.5, 1 - y, 5 * y)


@ls.objective(task="margin", multiclass=True)
def mistakes(y, score):
    return np.where(np.sum(y * score, axis=-1) < np.max(score, axis=-1), 1.0, 0.0)


@ls.objective
def misses(y, p):
    return np.where(abs(y - p) > 1, 3.0, 0.0)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (ls.LinearClassifier(costs), MAIL),
        (ls.LinearClassifier(mistakes, solver="gd"), THREE),
        (ls.LinearRegressor(misses), Y),
    ],
)
def test_a_loss_with_no_gradient_is_refused(model, y):
    with refuses("no gradient anywhere"):
        model.fit(X, y)


@pytest.mark.parametrize(
    ("kind", "loss", "y"),
    [("Classifier", costs, MAIL), ("Classifier", mistakes, THREE), ("Regressor", misses, Y)],
)
def test_so_it_is_by_a_boosted_model(kind, loss, y):
    estimator = getattr(pytest.importorskip("lightgbm"), f"LGBM{kind}")()
    with refuses("no gradient anywhere"):
        getattr(ls, f"Boosted{kind}")(estimator, loss).fit(X, y)


def test_so_it_is_by_a_native_booster():
    lightgbm = pytest.importorskip("lightgbm")
    with refuses("no gradient anywhere"):
        settings = {"objective": ls.to_lightgbm(misses).objective, "verbose": -1}
        lightgbm.train(settings, lightgbm.Dataset(X, Y))
