"""Other libraries' names and values, and the values that yardstick publishes."""

import json
import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import special
from scipy.spatial import distance
from sklearn import metrics as sk

import lossmith as ls
from support import SHARED, Subject, close, refuses

YARDSTICK = SHARED / "data" / "yardstick"

SCIKIT_LEARN = {
    "mean_absolute_error": "mae",
    "mean_squared_error": "mse",
    "root_mean_squared_error": "rmse",
    "mean_squared_log_error": "msle",
    "root_mean_squared_log_error": "rmsle",
    "mean_pinball_loss": "pinball",
    "mean_poisson_deviance": "poisson_deviance",
    "mean_gamma_deviance": "gamma_deviance",
    "mean_tweedie_deviance": "tweedie_deviance(power=0)",
    "explained_variance_score": "explained_variance",
    "r2_score": "r2",
    "hinge_loss": "hinge",
    "brier_score_loss": "brier",
    "accuracy_score": "accuracy",
    "precision_score": "precision",
    "recall_score": "recall",
    "f1_score": "f1",
    "roc_auc_score": "roc_auc",
    "average_precision_score": "average_precision",
}

RNG = np.random.default_rng(5)
Y, P, W = RNG.gamma(2, 1, (3, 100))
LABELS, LOGITS = RNG.integers(0, 4, 100), RNG.normal(0, 2, (100, 4))
PROBABILITIES = special.softmax(LOGITS, axis=1)


def resolves(name):
    try:
        ls.get(name)
    except ls.InputError:
        return False
    return True


@pytest.mark.parametrize(("alias", "name"), SCIKIT_LEARN.items())
def test_scikit_learn_names_resolve(alias, name):
    assert ls.get(alias) == ls.get(name)


@pytest.mark.parametrize("name", sorted(filter(resolves, sk.__all__)))
def test_any_scikit_learn_name_that_resolves_gives_its_value(name):
    params = {"fbeta_score": {"beta": 2}, "top_k_accuracy_score": {"k": 1}}.get(name, {})
    metric, peer = ls.get(name).with_params(**params), partial(getattr(sk, name), **params)
    y, p, w = Subject(metric.name, dict(metric.params) if metric.name == "d2" else {}).sample()
    p = p.round() if metric.task.name == "decision" else p
    assert metric(y, p) == close(peer(y, p))
    # scikit-learn's max_error takes no weights, and its weighted median has changed over time.
    if name not in ("max_error", "median_absolute_error"):
        assert metric(y, p, sample_weight=w) == close(peer(y, p, sample_weight=w))


def test_scikit_learns_keywords():
    guess = PROBABILITIES.argmax(axis=1)
    for name in ("accuracy_score", "zero_one_loss"):
        options = {"normalize": False, "sample_weight": W}
        assert ls.get(name)(LABELS, guess, **options) == close(
            getattr(sk, name)(LABELS, guess, **options)
        )
    options = {"y_true": LABELS, "y_proba": PROBABILITIES, "normalize": False}
    assert ls.log_loss(**options) == close(sk.log_loss(LABELS, PROBABILITIES, normalize=False))
    assert ls.cohen_kappa([1, 1], [1, 1], replace_undefined_by=0.25) == 0.25


@pytest.mark.parametrize(
    ("alias", "name"),
    [
        ("logloss", "log_loss"),
        ("mlogloss", "log_loss"),
        ("binary_logloss", "log_loss"),
        ("binary_crossentropy", "log_loss"),
        ("l1", "mae"),
        ("l2", "mse"),
        ("mphe", "pseudo_huber"),
    ],
)
def test_booster_and_keras_names_resolve(alias, name):
    assert ls.get(alias).name == name
    assert getattr(ls, alias) == ls.get(alias)


@pytest.mark.parametrize("name", ["binary_crossentropy", "binary_logloss"])
def test_a_binary_name_never_selects_the_softmax(name):
    metric, one_hot, p = ls.get(name), np.eye(4)[LABELS], PROBABILITIES
    expected = sk.log_loss(one_hot.ravel(), p.ravel())
    assert metric(one_hot, p) == close(expected)
    assert ls.evaluate(one_hot, np.log(p / (1 - p)), [name], raw=True)["log_loss"] == close(
        expected
    )
    assert (metric + ls.focal.with_params(gamma=0))(one_hot, p) == close(2 * expected)
    answers, both = np.where(LABELS == 1, "yes", "no"), np.c_[1 - p[:, 1], p[:, 1]]
    assert metric(LABELS == 1, both) == close(sk.log_loss(answers, both))
    assert metric(answers, both[:, ::-1], labels=["yes", "no"]) == close(sk.log_loss(answers, both))
    with refuses("do not sum to 1"):
        metric(LABELS == 1, p[:, :2])
    for labels, scores in ((LABELS, p), (LABELS == 1, both)):
        with refuses("columns"):
            metric(labels, scores, raw=True)
    with refuses("yes or no", "Use log_loss"):
        ls.LinearClassifier(name).fit(p, LABELS)


@pytest.mark.parametrize(
    "name",
    [
        *["poisson", "poisson-nloglik", "gamma-nloglik", "tweedie-nloglik"],  # not deviances
        *["error", "binary_error", "merror"],  # 1 - accuracy
        "aucpr",  # interpolates
        "categorical_hinge",  # takes no rival's score as below 0
    ],
)
def test_a_name_for_another_formula_does_not_resolve(name):
    assert not resolves(name)


@pytest.mark.parametrize(
    ("metric", "peer", "params"),
    [
        (ls.mape, sk.mean_absolute_percentage_error, {}),
        (ls.pinball, sk.mean_pinball_loss, {"alpha": 0.9}),
        (ls.explained_variance, sk.explained_variance_score, {}),
        *(
            (ls.tweedie_deviance, sk.mean_tweedie_deviance, {"power": k})
            for k in (-1, 1, 1.5, 2, 3)
        ),
    ],
    ids=lambda value: str(getattr(value, "__name__", value)),
)
def test_regression_matches_scikit_learn(metric, peer, params):
    assert metric(Y, P, sample_weight=W, **params) == close(peer(Y, P, sample_weight=W, **params))


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("explained_variance", sk.explained_variance_score),
        ("rmsle", sk.root_mean_squared_log_error),
    ],
)
def test_several_outputs_match_scikit_learn(name, peer):
    y, p = Y.reshape(-1, 2), P.reshape(-1, 2)
    for multioutput in ["uniform_average", [1, 3]]:
        expected = peer(y, p, multioutput=multioutput)
        assert ls.get(name)(y, p, multioutput=multioutput) == close(expected)


def test_robust_losses_match_scipy():
    assert ls.huber(Y, P, delta=1.5, reduction="none") == close(special.huber(1.5, Y - P))
    expected = special.pseudo_huber(1.5, Y - P)
    assert ls.pseudo_huber(Y, P, delta=1.5, reduction="none") == close(expected)


@pytest.mark.parametrize("base", [math.e, 2])
def test_js_divergence_is_the_square_of_scipys_distance(base):
    p, q = PROBABILITIES[:50], np.eye(4)[LABELS[:50]]
    expected = distance.jensenshannon(p, q, base, axis=1) ** 2
    assert ls.js_divergence(p, q, base=base, reduction="none") == close(expected)
    assert ls.js_divergence([1, 0], [0, 1], base=2) == close(1)


def test_several_classes_match_scikit_learn():
    def agree(metric, peer, y, p):
        assert metric(y, p, sample_weight=W) == close(peer(y, p, sample_weight=W))

    def perplexity(y, p, sample_weight):
        return math.exp(sk.log_loss(y, p, sample_weight=sample_weight))

    agree(ls.hinge, sk.hinge_loss, LABELS, LOGITS)
    agree(ls.perplexity, perplexity, LABELS, PROBABILITIES)
    squares = np.sum((np.eye(4)[LABELS] - PROBABILITIES) ** 2, axis=1)
    assert ls.brier(LABELS, PROBABILITIES) == close(squares.mean())


@pytest.mark.parametrize(
    "name",
    ["brier", "focal", "focal(alpha=0.25)", "log_loss(label_smoothing=0.1)", "roc_auc", "f1"],
)
def test_two_columns_score_as_the_second_alone(name):
    metric, y, p = ls.get(name), LABELS % 2, PROBABILITIES[:, 0]
    assert metric(y, np.column_stack([1 - p, p])) == close(metric(y, p), rel=1e-10)


def test_label_smoothing_matches_torch():
    torch = pytest.importorskip("torch")
    tensors = torch.tensor(LOGITS), torch.tensor(LABELS)
    expected = torch.nn.functional.cross_entropy(*tensors, label_smoothing=0.1).item()
    assert ls.log_loss(LABELS, LOGITS, raw=True, label_smoothing=0.1) == close(expected)


@pytest.mark.skipif(not YARDSTICK.is_dir(), reason="the yardstick data is absent")
class TestYardstick:
    def read(self, name):
        return pd.read_csv(YARDSTICK / f"{name}.csv")

    def published(self, name):
        return json.loads((YARDSTICK / "published_values.json").read_text(encoding="utf-8"))[name]

    def test_mape(self):
        rows = self.read("solubility_test")
        with pytest.warns(ls.InfiniteLossWarning, match=r"\b2 (rows|of)"):
            assert ls.mape(rows.solubility, rows.prediction) == math.inf
        rows = rows[rows.solubility != 0]
        found = ls.mape(rows.solubility, rows.prediction, sample_weight=rows.test_weight)
        assert found == close(self.published("mape")["case_weight"])

    def test_two_classes(self):
        rows = self.read("two_class_example")
        y, p, positive = rows.truth, rows.Class1, {"pos_label": "Class1"}
        assert ls.roc_auc(y, p, **positive) == close(0.939313857389967)
        assert round(ls.brier(y, p, **positive), 8) == 0.10561859
        weighted = ls.roc_auc(y, p, sample_weight=rows.test_weight, **positive)
        assert weighted == close(self.published("roc-auc")["case_weight"]["binary"])

    def test_four_classes(self):
        rows, auc = self.read("hpc_cv"), self.published("roc-auc")
        y, p = rows.obs, rows[["VF", "F", "M", "L"]]
        assert round(ls.brier(y, p) / 2, 8) == 0.21083946  # yardstick halves it
        for w, values in [(None, auc), (rows.test_weight, auc["case_weight"])]:
            assert ls.roc_auc(y, p, sample_weight=w) == close(values["macro"])
            found = ls.roc_auc(y, p, sample_weight=w, average="weighted")
            assert found == close(values["macro_weighted"])
