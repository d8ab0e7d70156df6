"""Losses as people write them give what NumPy gives, or an error that shows the right form."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy import asarray
from scipy import special

import lossmith as ls
from support import close, refuses

Y, P, PRICE = np.random.default_rng(0).uniform(0.1, 3, (3, 40))
SERIES = pd.Series(PRICE)


def converted(y, p):
    y, p = np.asarray(y, dtype=np.float64), np.array(p, dtype=float)
    assert y.shape == p.shape
    assert len(y) == len(p)
    return np.abs(y.ravel() - p.reshape(-1)) + np.finfo(np.float64).eps


def imported_inside(y, p):
    import numpy

    return (numpy.asarray(y) - asarray(p).flatten()) ** 2


def scaled_through_a_mask(y, p):
    loss = (y - p) ** 2
    loss[y > p] *= 3
    return loss.mean()


def filled_through_masks(y, p):
    e = y - p
    small, out = np.abs(e) < 1, np.zeros(len(y))
    out[small] = 0.5 * e[small] ** 2
    out[~small] = np.abs(e[~small]) - 0.5
    return float(np.mean(out))


def weights_by_position(y, p):
    weights = np.ones(y.shape[0])
    weights[np.where(y > p)] = 2
    weights[np.where(y > 2)[0]] += np.log(p[y > 2] + 1)
    return np.sum(weights * (y - p) ** 2) / y.size


def views_share_and_copies_do_not(y, p):
    view, own = np.asarray(p), np.array(p)
    view[view > 2] = 2
    keep = y > 1
    keep[own < 1] = False
    return (y - p) ** 2 + keep * own**2


def in_two_parts(y, p):
    under = y > p
    total = 3 * np.sum((y[under] - p[under]) ** 2)
    total += ((y - p)[~under] ** 2).sum()
    return 1 / (2 * len(y)) * total


ACCEPTED = [
    converted,
    imported_inside,
    scaled_through_a_mask,
    filled_through_masks,
    weights_by_position,
    views_share_and_copies_do_not,
    in_two_parts,
    lambda y, p: (np.float64(y) - np.squeeze(p).astype(np.float64)) ** 2,
    lambda y, p: np.mean((y.astype(int) - np.atleast_1d(p).reshape(y.shape)) ** 2),
    lambda y, p: (y.reshape(-1, 1) - p[:, None]) ** 2,
    lambda y, p: 100 * np.average(abs((y - p) / y)) - np.mean(-p, axis=0) / 2 + 1,
]


@pytest.mark.parametrize("function", ACCEPTED)
def test_the_mean_and_gradient_are_those_of_the_function(function):
    def mean(p):
        return np.mean(function(Y.copy(), p.copy()))

    loss = pickle.loads(pickle.dumps(ls.objective(function)))
    slopes = [(mean(P + step) - mean(P - step)) / 2e-6 for step in 1e-6 * np.eye(len(P))]
    assert loss(Y, P) == close(mean(P))
    assert loss.gradient_hessian(Y, P)[0] / len(P) == close(slopes, abs=1e-7)


def test_pandas_idioms():
    loss = ls.objective(lambda y, p: (y.values - p.to_numpy()) ** 2)
    assert loss(Y, P) == close(np.mean((Y - P) ** 2))


@pytest.mark.parametrize(
    "function",
    [
        lambda y, p: -np.mean(np.sum(y * np.log(p), axis=1)),
        lambda y, p: -np.sum(y * np.log(p)) / y.shape[0],
        lambda y, p: -np.mean(y * np.log(p)),
        lambda y, p: -np.sum(np.log(p[y == 1])) / len(y),
    ],
)
def test_a_closing_mean_over_class_columns(function):
    y, p = np.eye(3)[np.arange(12) % 3], special.softmax(P[:36].reshape(12, 3), axis=1)
    assert ls.objective(function, link="logit", multiclass=True)(y, p) == close(function(y, p))


def mismatched(y, p):
    p[y > p] = y[y > 1]
    return p


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda y, p: np.sqrt(np.mean((y - p) ** 2)), r"ls\.metric"),
        (lambda y, p: np.mean(y - p) ** 2, r"ls\.metric"),
        (lambda y, p: abs(np.mean(y - p)), r"ls\.metric"),
        (lambda y, p: np.mean((y - p) ** 2) / np.mean(y), r"ls\.metric"),
        (lambda y, p: np.mean(y) * np.mean(p), r"ls\.metric"),
        (lambda y, p: (y - p) ** 2 + np.mean(p), r"ls\.metric"),
        (lambda y, p: np.mean(p) + (y - p) ** 2, r"ls\.metric"),
        (lambda y, p: np.mean((p - y.mean()) ** 2), r"ls\.metric"),
        (lambda y, p: np.mean((y - p)[y > p]), r"ls\.metric"),
        (lambda y, p: np.sum((y - p)[y > p]) / len(y[y > p]), r"ls\.metric"),
        (lambda y, p: np.sum(abs(y - p)) / (len(y) - 1), r"ls\.metric"),
        (lambda y, p: np.mean(abs(y - p), where=y > p), r"ls\.metric"),
        (lambda y, p: np.average(abs(y - p), weights=y), r"ls\.metric"),
        (lambda y, p: np.max(abs(y - p)), r"ls\.metric"),
        (lambda y, p: np.sum(abs(y - p)), 'reduction="sum"'),
        (mismatched, "same mask"),
        (lambda y, p: y[y > p] - p, "same mask"),
        (lambda y, p: (p - y, np.ones(len(y))), "not a gradient and a Hessian"),
        (lambda p, data: (p - data.get_label(), 1), "not a gradient and a Hessian"),
        (lambda y, p: (y - p[:, 0]) ** 2 / p[:, 1], r"outputs=.*f\(y, mean, sd\).*multiclass=True"),
        (lambda y, p: y - p.reshape(-1, 2), "outputs="),
        (lambda y, p: PRICE * (y - p), r'columns=\["PRICE"\]'),
        (lambda y, p: SERIES * (y - p), r'columns=\["SERIES"\]'),
        (lambda y, p: PRICE[y > p] * p[y > p], r'columns=\["PRICE"\]'),
    ],
)
def test_the_error_shows_the_right_form(function, advice):
    with refuses(advice, error=ls.FormulaError):
        ls.objective(function)


@pytest.mark.parametrize(
    "function",
    [
        lambda y, p, price=2: price * (y - p),
        lambda y, p, price=2: (price - 1) * p,
    ],
)
@pytest.mark.parametrize("price", [PRICE, SERIES, list(PRICE)], ids=["array", "series", "list"])
def test_an_array_for_a_plain_parameter(function, price):
    with refuses(r'columns=\["price"\]'):
        ls.objective(function)(Y, P, price=price)


def test_a_parameter_may_be_a_pair():
    loss = ls.objective(lambda y, p, costs=(1, 2): np.where(y > p, *costs) * abs(y - p))
    assert loss([1], [3], costs=[1, 5]) == 10


def log_loss(y, s):
    return -(y * np.log(s) + (1 - y) * np.log(1 - s))


@pytest.mark.parametrize(
    "function",
    [
        lambda y, p: log_loss(y, 1 / (1 + np.exp(-p))),
        lambda y, p: log_loss(y, np.clip(special.expit(p), 1e-7, 1 - 1e-7)).mean(),
        lambda y, p: log_loss(y, np.exp(p) / (1 + np.exp(p))),
        lambda y, p: log_loss(y, 0.5 * (1 + np.tanh(p / 2))),
        lambda y, p: log_loss(y, (1 + np.e**-p) ** -1),
        lambda y, p: log_loss(y, special.expit(p / 2.5)),
        lambda y, p: (y - special.expit(p)) ** 2,
        lambda y, p: np.logaddexp(0, p) - y * p,
        lambda y, p: np.log1p(np.exp(-(2 * y - 1) * p)),
        lambda y, p: np.maximum(p, 0) - p * y + np.log(1 + np.exp(-abs(p))),
    ],
)
def test_a_sigmoid_of_its_own(function):
    with refuses("Leave the sigmoid out", error=ls.FormulaError):
        ls.objective(function, link="logit")
    on_scores = ls.objective(function)
    assert on_scores(Y > 1, P) == close(np.mean(function(1.0 * (Y > 1), P)))
    with refuses("own sigmoid", "Leave the sigmoid out"):
        ls.LinearClassifier(on_scores).fit(P[:, None], Y > 1)


def test_a_softmax_of_its_own():
    def surprise(y, p):
        return np.log(np.sum(np.exp(p), axis=-1)) - np.sum(y * p, axis=-1)

    with refuses("softmax", error=ls.FormulaError):
        ls.objective(surprise, link="logit", multiclass=True)


@pytest.mark.parametrize(
    "function",
    [
        log_loss,
        lambda y, p: np.log(np.cosh(y - p)),
        lambda y, p: np.exp(-(2 * y - 1) * p),
        lambda y, p: special.expit((1 - 2 * y) * 20 * (p - 0.5)),
        lambda y, p: np.where(y == 1, np.tanh(1 - p), np.tanh(p)),
    ],
)
def test_other_curves_of_a_probability_are_no_sigmoid(function):
    y, p = 1.0 * (Y > 1), P / 3
    assert ls.objective(function, link="logit")(y, p) == close(function(y, p).mean())


def test_with_columns_and_outputs():
    @ls.objective(outputs={"mean": "identity", "sd": "log"}, columns=["censored"])
    def tobit(y, mean, sd, *, censored):
        z, censored = np.asarray((y - mean) / sd), np.asarray(censored, dtype=bool)
        loss = np.log(sd) + z**2 / 2
        loss[censored] = -np.log(1 - special.ndtr(z[censored]))
        return loss.mean()

    z = 20 * (Y - P) / PRICE
    expected = np.where(Y > 1, -special.log_ndtr(-z), np.log(PRICE / 20) + z**2 / 2)
    assert tobit(Y, np.c_[P, PRICE / 20], censored=Y > 1) == close(expected.mean())
