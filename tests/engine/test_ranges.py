"""Values and derivatives of users' formulas, where their parts overflow or underflow."""

import contextlib

import numpy as np
import pytest
from mpmath import mp, mpf
from scipy import special

import lossmith as ls
from support import close

NAMES = ("exp", "expm1", "log", "log1p", "sqrt", "cosh", "tanh", "erf", "erfc")
NUMPY = {name: getattr(np, name, None) or getattr(special, name) for name in NAMES} | {
    **{name: getattr(special, name) for name in ("expit", "ndtr", "gammaln")},
    **{name: getattr(np, name) for name in ("where", "maximum", "arctan")},
}
MPMATH = {name: getattr(mp, name) for name in NAMES} | {
    "expit": lambda x: 1 / (1 + mp.exp(-x)),
    "ndtr": mp.ncdf,
    "gammaln": mp.loggamma,
    "where": lambda mask, a, b: a if mask else b,
    "maximum": max,
    "arctan": mp.atan,
}
SCORES = [-2000.0, -800, -400, -250, -35, -25, -0.7, 0, 1.3, 25, 35, 250, 400, 800, 2000]

FORMULAS = [
    "exp(p) / (exp(p) + exp(y))",
    "exp(p) / (1 + exp(p))",
    "exp(y) / (2 + exp(p) + exp(-p))",
    "(exp(p) - exp(-p)) / (exp(p) + exp(-p))",
    "exp(2 * p) / (1 + exp(p)) ** 2",
    "exp(p) * (y + exp(p)) ** -1",
    "(1 + exp(p)) ** -2 * exp(2 * p)",
    "log(exp(p) + exp(y) + 1)",
    "log(y * exp(p) + 2 * exp(-p))",
    "log(exp(p) / (exp(p) + exp(y)))",
    "log(1 + 3 * exp(p))",
    "log1p(exp(p) ** 2 * y)",
    "log(1 + (y - exp(p)) ** 2)",
    "sqrt(1 + exp(2 * p)) * exp(-p)",
    "sqrt(y + exp(p))",
    "(2 + exp(p)) ** 0.25",
    "(2 + exp(p)) ** (y / 8)",
    "exp(-p) * (y + exp(p))",
    "expm1(p) / (exp(p) + y)",
    "log(expm1(p) ** 2 + 1)",
    "1 / cosh(p - y)",
    "cosh(p) / cosh(p - y)",
    "log(2 * cosh(p) + 1)",
    "10**p / (10**p + 10**y)",
    "log(1 + 2**p)",
    "log(log1p(exp(p)))",
    "log(expit(p) * expit(y - p))",
    "log(0.3 * expit(p) + expit(2 * p))",
    "expit(p) * exp(-p)",
    "log(maximum(exp(p), 1e-15))",
    "log(where(p > y, exp(p), 1 + exp(p)) + y)",
    "log(ndtr(p))",
    "log(1 - ndtr(p - y))",
    "log(0.5 * (1 + erf(p)))",
    "log(erfc(p))",
    "log(ndtr(-(p**2)) - ndtr(-(p**2) - 1))",
    "log(0.3 * exp(-((y - p) ** 2)) + 0.7 * exp(-((y - p) ** 2) / 9))",
    "tanh(exp(p))",
    "log(log1p(log1p(exp(p)) / y))",
    "log(arctan(tanh(expit(p))))",
    "log(maximum(exp(-p), 1.01 * exp(y - p)))",
    "sqrt(cosh(p)) * arctan(exp(p / 4))",
]
LINKED = [
    ("abs(y - p) / (abs(y) + abs(p) + 1)", "log"),
    ("(y - p) ** 2 / (1 + p**2)", "log"),
    ("(y + 2) * log(2 + p) - y * log(p)", "log"),
    ("log(p + p**2) + 1 / (1 + p)", "log"),
    ("gammaln(p / (1 + p))", "log"),
    ("log(p / (1 - p)) ** 2", "logit"),
    ("-log(p**2 / (p**2 + (1 - p) ** 2))", "logit"),
    ("sqrt((1 - p) / p)", "logit"),
]


def exact(text, link, y, scores):
    inverse = {"identity": mpf, "log": mp.exp, "logit": MPMATH["expit"]}[link]
    formula = eval(f"lambda y, p: {text}", dict(MPMATH))
    found = []
    for z in scores:
        needs = abs(z) ** 2 if "erf(" in text or "1 - ndtr" in text else abs(z) * (link == "logit")
        with mp.workdps((120 if 1e-3 < abs(z) < 1e4 else 800) + int(needs / 2)):
            step = (abs(mpf(z)) or 1) * mpf(10) ** -30
            low, at, high = (formula(mpf(y), inverse(z + k * step)) for k in (-1, 0, 1))
            found.append([at, (high - low) / (2 * step), (high - 2 * at + low) / step**2])
    return np.array(found, float).T


def made(text, link="identity"):
    return ls.objective(eval(f"lambda y, p: {text}", dict(NUMPY)), link=link)


def agree(found, expected):
    """To 10 digits or, where larger terms cancel, to the rounding of those."""
    for order, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        size = np.maximum(np.abs(expected[1 : order + 1]).max(0, initial=0), 1)
        assert (abs(ours - theirs) <= 1e-10 * abs(theirs) + 1e-12 * size).all(), (
            order,
            ours,
            theirs,
        )


@pytest.mark.parametrize(("text", "link"), [(text, "identity") for text in FORMULAS] + LINKED)
def test_exponentials_out_of_range(text, link):
    y = 1.0 if link == "logit" else 1.5
    limit = 40 if "erf(" in text or "1 - ndtr" in text else 400 if text.startswith("tanh") else 1e4
    z = np.array([score for score in SCORES if abs(score) <= limit])
    expected = exact(text, link, y, z)
    finite = np.isfinite(expected).all(0)
    loss, z, y = made(text, link), z[finite], np.full(finite.sum(), y)
    agree(
        [loss(y, z, raw=True, reduction="none"), *loss.gradient_hessian(y, z)], expected[:, finite]
    )


def test_a_tiny_hessian_keeps_its_digits(back_end):
    g, h = made(FORMULAS[0]).gradient_hessian(np.zeros(32), np.full(32, 250))
    assert (g, h) == (close([np.exp(-250)] * 32), close([-np.exp(-250)] * 32))


def test_in_float32():
    torch = pytest.importorskip("torch")
    raw = torch.tensor([-200.0, 50, 200], requires_grad=True)
    ls.to_torch(made("log(exp(p) + exp(y) + 1)"), reduction="sum")(raw, torch.zeros(3)).backward()
    assert raw.grad.tolist() == [0, 1, 1]


def test_a_softmax_of_ones_own():
    @ls.objective(task="margin", multiclass=True)
    def surprise(y, p):
        return -np.log(np.sum(y * np.exp(p), axis=-1) / np.sum(np.exp(p), axis=-1))

    y, raw = [0, 1, 2], np.array([[900.0, 899, -900], [-900, -2000, -901], [1, 2, 2]])
    p = special.softmax(raw, axis=1)
    g, h = surprise.gradient_hessian(y, raw)
    assert surprise(y, raw) == close(-special.log_softmax(raw, axis=1).trace() / 3)
    assert (g, h) == (close(p - np.eye(3), abs=1e-15), close(p * (1 - p), abs=1e-15))


@pytest.mark.parametrize(
    "text",
    [
        "p**2 / (1 + p**2)",
        "p**2 * (1 + p**2) ** -1",
        "p**3 / (y + p**2)",
        "sqrt(1 + p**2)",
        "(1 + p**2) ** 0.5",
        "log(1 + p**2)",
        "p / (p + y)",
        "p * arctan(p)",
    ],
)
def test_powers_are_right_until_they_overflow_and_then_refused(text):
    for z in (1e-100, 1e30, 1e80, 1e120, 1e200):
        with contextlib.suppress(*[ls.InputError] * (z > (1e102 if "**3" in text else 1e154))):
            found = made(text).gradient_hessian([1.5], [z])
            value, *slopes = exact(text, "identity", 1.5, [z])
            for order, ours in enumerate(found):
                noise = 1e-14 * abs(value) / z ** (order + 1) if 1 < z < 1e154 else 0
                assert ours == close(slopes[order], abs=1e-100 + float(np.max(noise))), (z, order)
