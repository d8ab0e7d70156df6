"""The ways in which people write a loss give the same exact results."""

import math

import numpy as np
import pytest

import lossmith as ls


@pytest.mark.parametrize(
    "formula",
    [
        lambda y, p: -np.log(np.where(y == 1, p, 1 - p)),
        lambda y, p: -np.log(y * p + (1 - y) * (1 - p)),
    ],
)
def test_log_loss_by_the_probability_of_the_true_class(formula):
    loss = ls.objective(formula, link="logit")
    assert loss([0, 1], [1000, -1000], raw=True) == 1000
    assert loss.gradient_hessian([0, 1], [1000, -1000])[0].tolist() == [1, -1]


def test_log_cosh_by_exponentials():
    loss = ls.objective(lambda y, p: np.log((np.exp(p - y) + np.exp(y - p)) / 2))
    assert loss([0], [1000]) == pytest.approx(1000 - math.log(2))
    assert loss.gradient_hessian([0, 0], [1000, -1000])[0].tolist() == [1, -1]


def test_a_mask_protects_a_division():
    assert ls.objective(lambda y, p: (y != 0) * abs(y - p) / y)([0, 1], [1, 2]) == 0.5


def test_the_root_of_a_square_is_a_kink():
    gradient, hessian = ls.objective(lambda y, p: np.sqrt((y - p) ** 2)).gradient_hessian([1], [1])
    assert (gradient[0], hessian[0]) == (0, 0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_bounded_loss_does_not_stay_at_a_constant():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = X[:, 0] + 0.2 * rng.normal(size=300) > 0.3
    loss = ls.objective(lambda y, p: abs(y - p), link="logit")
    assert ls.LinearClassifier(loss, l2=1e-4).fit(X, y).score(X, y) > 0.9


def test_certain_probabilities_of_class_0_are_not_taken_for_labels():
    with pytest.raises(ls.InputError, match="labels or the probability"):
        ls.accuracy([0, 1, 1], [0.0, 1.0, 1.0], pos_label=0)
    assert ls.recall([0, 0, 1], [0.0, 1.0, 1.0], pos_label=0, labels=[0, 1]) == 0.5
