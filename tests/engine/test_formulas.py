"""Traced formulas against NumPy itself for values, and against mpmath for derivatives."""

import random
import re
from types import SimpleNamespace

import numpy as np
import pytest
from mpmath import mp, mpf
from scipy import special

import lossmith as ls
import references
from support import as_arrays, close, running_on

MP = SimpleNamespace(
    **{name: getattr(mp, name) for name in ("sign", "sqrt", "exp", "expm1", "log", "log1p")},
    tanh=mp.tanh,
    cosh=mp.cosh,
    abs=abs,
    maximum=max,
    minimum=min,
    where=lambda mask, a, b: a if mask else b,
    clip=lambda x, low, high: min(max(x, low), high),
    square=lambda x: x * x,
    logaddexp=lambda a, b: mp.log(mp.exp(a) + mp.exp(b)),
    expit=lambda x: references.inverse_link("logit", mpf(x)),
    xlogy=references.xlogy,
)

# Each is defined for any real a and b.
FORMS = [
    "a + b",
    "a - b",
    "a * b",
    "-a",
    "a / (1 + b**2)",
    "a**2",
    "a**3",
    "(1 + a**2) ** -0.7",
    "2 ** np.tanh(a)",
    "(1 + a**2) ** np.tanh(b)",
    "np.where(a > 0.3, a, b)",
    "np.where((y <= 0.2) & (p >= -0.4), a, b)",
    "((p < y) | (p > 1)) * a",
    "(p != y) * a + (p == y) * b",
    "abs(a - 0.1)",
    "np.abs(a + 0.2)",
    "np.sign(p - y) * a",
    "np.maximum(a, b + 0.1)",
    "np.minimum(a, b - 0.1)",
    "np.clip(a, -0.55, 0.85)",
    "np.square(a)",
    "np.sqrt(0.5 + a**2)",
    "np.exp(-(a**2))",
    "1 - np.exp(-(a**2))",
    "np.expm1(np.tanh(a))",
    "np.log(0.5 + a**2)",
    "np.log1p(a**2)",
    "np.log(1 + np.exp(a))",
    "np.logaddexp(a, b)",
    "np.tanh(a)",
    "np.cosh(a / (1 + a**2))",
    "np.log(np.cosh(a))",
    "special.expit(a)",
    "np.log(special.expit(a))",
    "special.xlogy(a, 0.5 + b**2)",
]


def combine(form, a, b):
    return re.sub(r"\b[ab]\b", lambda name: f"({a if name[0] == 'a' else b})", form)


def draw(rng, depth):
    if not depth:
        return rng.choice(["p", "y", "y - p", "0.5 * p", "y * p", "p + 0.7"])
    return combine(rng.choice(FORMS), draw(rng, depth - 1), draw(rng, rng.randrange(depth)))


def check(text, link="identity", back_ends=("arrays",)):
    formula = eval(f"lambda y, p: {text}", {"np": np, "special": special})
    exact = eval(f"lambda y, p: {text}", {"np": MP, "special": MP})
    y, raw = np.random.default_rng(0).uniform(0, 1, (2, 16)) * [[1], [2]] - [[0], [1]]
    p = {"identity": raw, "log": np.exp(raw), "logit": special.expit(raw)}[link]
    slopes = references.derivatives(lambda a, z: exact(a, references.inverse_link(link, z)), y, raw)

    objective = ls.objective(formula, link=link)
    for back_end in back_ends:
        with running_on(back_end):
            losses = objective(y, raw, raw=True, reduction="none")
            found = losses, *objective.gradient_hessian(y, raw)
        for ours, expected in zip(found, (formula(y, p), *slopes), strict=True):
            assert ours == close(expected, rel=1e-10, abs=1e-12), f"{back_end}: {text}"
    assert objective(y, p) == close(formula(y, p).mean(), rel=1e-10, abs=1e-12), text


@pytest.mark.parametrize("form", FORMS)
def test_each_operation(form):
    check(combine(form, "y - 2 * p", "p * p - y"))


def test_all_operations_in_one_kernel():
    check(
        " + ".join(f"({combine(f, 'y - 2 * p', 'p * p - y')})" for f in FORMS),
        "identity",
        ["kernels"],
    )


@pytest.mark.parametrize("seed", range(60))
def test_random_formulas(seed):
    rng = random.Random(seed)
    link = ["identity", "log", "logit"][seed % 3]
    check(f"({draw(rng, 3)}) + y * p", link, ["arrays", "kernels"] if seed < 9 else ["arrays"])


@pytest.mark.parametrize(
    "formula",
    [
        lambda y, p: ~(y > p) * (y - p) ** 2,
        lambda y, p: (y > p).astype(float) * p + (y - p).clip(0, 1),
        lambda y, p: np.select([p < 1, p < 2], [p, y * p], default=y),
        lambda y, p: np.log2(p) + np.log10(y) + np.reciprocal(p),
        lambda y, p: np.logical_or(np.logical_and(y > 1, p > 1), np.logical_not(y > p)) * p,
        lambda y, p: special.xlog1py(y, p) - special.log_expit(p),
        lambda y, p: np.where(y > p, np.ones_like(p), np.full_like(p, 3)) * p + np.zeros_like(y),
        lambda y, p: np.power(p, y) + np.float64(2) * np.divide(y, p),
        lambda y, p: np.clip(y - p, None, 1) + np.clip(p, y, None),
        lambda y, p: (1 - (y > p)) * p + ((y > 1) + (p > 1)) * p,
    ],
)
def test_other_spellings_mean_what_they_do_in_numpy(formula):
    y, p = np.random.default_rng(0).uniform(0.1, 3, (2, 50))
    assert ls.objective(formula)(y, p, reduction="none") == close(formula(y, p))


@pytest.mark.parametrize(
    ("formula", "slope", "curvature"),
    [
        (lambda y, p: np.abs(p - y), 0, 0),
        (lambda y, p: np.abs(y - p) ** 2, 0, 2),
        (lambda y, p: np.maximum(p, 1) ** 2, 1, 2),
        (lambda y, p: np.minimum(p, 1) ** 2, 1, 0),
        (lambda y, p: np.maximum(p**3, p), 2, 6),
        (lambda y, p: np.clip(p, 1, 2) ** 2, 1, 2),
        (lambda y, p: np.clip(p, 0, 1) ** 2, 1, 0),
        (lambda y, p: np.where(p > y, p**3, p**2), 2, 2),
        (lambda y, p: np.where(p >= y, p**3, p**2), 3, 6),
    ],
)
def test_kinks_follow_the_documented_rule(formula, slope, curvature):
    g, h = ls.objective(formula).gradient_hessian([1], [1])
    assert (g[0], h[0]) == (slope, curvature)


@pytest.mark.parametrize(
    "formula",
    [
        lambda y, p: np.where(p > 0, np.sqrt(p) + y / p + np.log(p), 0) + p**2,
        lambda y, p: (p > 0) * np.log(p) + p**2,
        lambda y, p: np.maximum(p, 0) ** 2.5 + np.minimum(np.exp(-1000 * p), 0) + p**2,
        lambda y, p: special.xlogy(y, p**2) + p**2,
    ],
)
def test_an_untaken_branch_leaves_no_nan(formula, back_end):
    y, p = as_arrays([0.0, 0.0], [-2.0, 0.0])
    objective = ls.objective(formula)
    g, h = objective.gradient_hessian(y, p)
    assert g == close(2 * p)
    assert h == close(np.full(len(y), 2))
    with running_on("arrays"):
        assert objective(y, p) == 2


@pytest.mark.parametrize(
    ("formula", "link"),
    [
        (lambda y, p: -(y * np.log(p) + (1 - y) * np.log(1 - p)), "logit"),
        (lambda y, p: -special.xlogy(y, p) - special.xlogy(1 - y, 1 - p), "logit"),
        (lambda y, p: -np.where(y == 1, np.log(p), np.log1p(-p)), "logit"),
        (lambda y, p: np.log(1 + np.exp((1 - 2 * y) * p)), "identity"),
        (lambda y, p: np.logaddexp(0, (1 - 2 * y) * p), "identity"),
        (lambda y, p: -np.log(special.expit((2 * y - 1) * p)), "identity"),
    ],
)
def test_a_plainly_written_log_loss_is_exact_in_the_tails(formula, link):
    y, raw = np.repeat([0.0, 1.0], 5), np.tile([-1000.0, -40, 0, 40, 1000], 2)
    sign = 1 - 2 * y
    objective = ls.objective(formula, link=link)
    g, h = objective.gradient_hessian(y, raw)
    assert objective(y, raw, raw=True, reduction="none") == close(np.logaddexp(0, sign * raw))
    assert g == close(sign * special.expit(sign * raw))
    assert h == close(special.expit(raw) * special.expit(-raw))
