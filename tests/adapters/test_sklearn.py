"""Scorers against scikit-learn's own."""

import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn import metrics as sk
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    TunedThresholdClassifierCV,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB

import lossmith as ls
from support import close, refuses

rng = np.random.default_rng(0)
X, W = rng.normal(size=(120, 3)), rng.uniform(0.1, 5, 120)
Y = X @ [1, 2, 0] + rng.normal(size=120)
TWO, THREE = (Y > 0.5) * 1, np.digitize(Y, [-1, 1])
MAIL = np.array(["ham", "spam"])[TWO]


def agree(ours, theirs, model, y):
    found = cross_val_score(model, X, y, scoring=ls.to_scorer(ours), cv=2, error_score="raise")
    assert found == close(cross_val_score(model, X, y, scoring=theirs, cv=2), 1e-9)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("mae", "neg_mean_absolute_error"), ("rmse", "neg_root_mean_squared_error"), ("r2", "r2")],
)
def test_higher_is_better(ours, theirs):
    agree(ours, theirs, Ridge(), Y)


def test_bias_is_best_at_zero():
    grid = {"constant": [-5.0, 1.0, 4.0]}
    search = GridSearchCV(DummyRegressor(strategy="constant"), grid, scoring=ls.to_scorer("bias"))
    assert search.fit(X, np.full(120, 2.0)).cv_results_["mean_test_score"] == close([-7, -1, -2])


@pytest.mark.parametrize(
    "y",
    [TWO, TWO == 1, 2 * TWO - 1, TWO + 1, MAIL, THREE, THREE * 5, np.array([*"cab"])[THREE]],
    ids=["0/1", "bool", "signed", "1/2", "text", "indices", "numbers", "texts"],
)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("log_loss", "neg_log_loss"),
        (ls.log_loss.with_params(raw=True), "neg_log_loss"),
        ("accuracy", "accuracy"),
        ("roc_auc", "roc_auc_ovr"),
        (
            "hinge",
            sk.make_scorer(
                sk.hinge_loss, response_method="decision_function", greater_is_better=False
            ),
        ),
    ],
    ids=["log_loss", "raw", "accuracy", "roc_auc", "hinge"],
)
def test_the_response_and_the_class_order_come_from_the_model(ours, theirs, y):
    agree(ours, theirs, LogisticRegression(), y)


@pytest.mark.parametrize("model", [GaussianNB(), RidgeClassifier()], ids=str)
@pytest.mark.parametrize("label", ["ham", "spam"])
def test_either_class_can_be_the_positive_one(model, label):
    methods = ("decision_function", "predict_proba")
    ranking = sk.make_scorer(sk.average_precision_score, response_method=methods, pos_label=label)
    agree(ls.average_precision.with_params(pos_label=label), ranking, model, MAIL)
    deciding = sk.make_scorer(sk.f1_score, pos_label=label)
    agree(ls.f1.with_params(pos_label=label), deciding, model, MAIL)


def test_a_threshold_applies_to_the_probabilities():
    model = LogisticRegression().fit(X, TWO)
    expected = sk.recall_score(TWO, model.predict_proba(X)[:, 1] > 0.9)
    assert ls.to_scorer("recall(threshold=0.9)")(model, X, TWO) == close(expected)


def test_a_threshold_needs_two_classes():
    with refuses("two classes"):
        ls.to_scorer("accuracy(threshold=0.9)")(GaussianNB().fit(X, THREE), X, THREE)


def test_rows_that_lack_a_class_keep_the_models_columns():
    y = np.array([*"cab"])[THREE]
    model, rows = LogisticRegression().fit(X, y), y != "a"
    expected = sk.log_loss(y[rows], model.predict_proba(X[rows]), labels=model.classes_)
    assert ls.to_scorer("log_loss")(model, X[rows], y[rows]) == close(-expected)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("several", [False, True])
def test_weights_reach_a_custom_loss(routing, several):
    scorer = pickle.loads(pickle.dumps(ls.to_scorer(ls.objective(lambda y, p: np.abs(y - p)))))
    scoring = {"score": scorer, "r2": ls.to_scorer("r2")} if several else scorer
    expected = [
        -sk.mean_absolute_error(
            Y[new], Ridge().fit(X[old], Y[old], W[old]).predict(X[new]), sample_weight=W[new]
        )
        for old, new in KFold().split(X)
    ]
    with config_context(enable_metadata_routing=routing):
        model = Ridge().set_fit_request(sample_weight=True) if routing else Ridge()
        search = GridSearchCV(model, {"alpha": [1]}, scoring=scoring, refit=False)
        search.fit(X, Y, sample_weight=W)
        if routing:
            found = cross_val_score(model, X, Y, scoring=scorer, params={"sample_weight": W})
            assert found == close(expected)
    assert search.cv_results_["mean_test_score"] == close([np.mean(expected)])


def test_it_tunes_a_threshold():
    ours, theirs = (
        TunedThresholdClassifierCV(GaussianNB(), scoring=scoring, cv=2, thresholds=9).fit(X, TWO)
        for scoring in (ls.to_scorer("f1"), "f1")
    )
    assert ours.best_threshold_ == theirs.best_threshold_
    assert ours.best_score_ == close(theirs.best_score_)


def test_what_cannot_be_scored_is_refused():
    with refuses("distributions"):
        ls.to_scorer("entropy")
    with refuses("one number"):
        ls.to_scorer("f1(average=None)")
    with refuses("predict_proba", "RidgeClassifier"):
        ls.to_scorer("log_loss")(RidgeClassifier().fit(X, TWO), X, TWO)
    with refuses("pos_label"):
        ls.to_scorer("average_precision")(GaussianNB().fit(X, MAIL), X, MAIL)
