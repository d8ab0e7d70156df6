"""The special functions and their two derivatives against mpmath, in every back end."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from mpmath import mp, mpf
from scipy import special

import lossmith as ls
from lossmith.engine.operations import OPERATIONS
from support import close, refuses, run_python

rng = np.random.default_rng(0)


def both_signs(*sizes):
    return [*sizes, *(-size for size in sizes)]


def hazard(x):
    return mp.npdf(x) / mp.ncdf(x)


def bell(x):
    return 2 / mp.sqrt(mp.pi) * mp.exp(-x * x)


NORMAL = [0, *both_signs(1e-30, 1e-5, 0.999, 1, 1.001, 9, 26, 37, *rng.uniform(0, 8, 25))]
ANGLES = [0, *both_signs(1e-30, 0.5, 1, 1.001, np.pi, 1e6, 1e15, 1e22, *rng.uniform(0, 8, 20))]
GAMMAS = [
    *(1e-100, 1e-9, 0.5, 1, 2, 3, 2.999, 1.4616321449683622, 171.7, 1e6, 1e15, 1e300),
    *(near + step for near in (1, 2) for step in both_signs(1e-15, 1e-9, 1e-3)),
    *rng.uniform(0, 12, 40),
    *(-1e-100, -1e-9, -0.3, -0.999999, -1.000001, -1.25, -6.7, -100.3, -1e9 - 0.25, -1e15 - 0.125),
]
# The function, where to try it, and its value and two derivatives.
FUNCTIONS = {
    "erf": (special.erf, NORMAL, lambda x: (mp.erf(x), bell(x), -2 * x * bell(x))),
    "erfc": (special.erfc, NORMAL, lambda x: (mp.erfc(x), -bell(x), 2 * x * bell(x))),
    "ndtr": (special.ndtr, NORMAL, lambda x: (mp.ncdf(x), mp.npdf(x), -x * mp.npdf(x))),
    "log_ndtr": (
        special.log_ndtr,
        [*NORMAL, -40, -1e4, -1e9, 1e4],
        lambda x: (
            mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(mp.ncdf(x)),
            hazard(x),
            -hazard(x) * (x + hazard(x)),
        ),
    ),
    "gammaln": (special.gammaln, GAMMAS, lambda x: (mp.loggamma(x).real, psi(0, x), psi(1, x))),
    "digamma": (special.digamma, GAMMAS, lambda x: (psi(0, x), psi(1, x), psi(2, x))),
    "arctan": (
        np.arctan,
        [*ANGLES, 1e100, -1e200],
        lambda x: (mp.atan(x), 1 / (1 + x * x), -2 * x / (1 + x * x) ** 2),
    ),
    "sin": (np.sin, ANGLES, lambda x: (mp.sin(x), mp.cos(x), -mp.sin(x))),
    "cos": (np.cos, ANGLES, lambda x: (mp.cos(x), -mp.sin(x), -mp.cos(x))),
}


def psi(order, x):
    """mpmath steps up from a negative argument one by one, so reflect it."""
    if x > 0:
        return mp.psi(order, x)
    cot, square = mp.cospi(x) / mp.sinpi(x), (mp.pi / mp.sinpi(x)) ** 2
    return (-1) ** order * mp.psi(order, 1 - x) + (-mp.pi * cot, square, -2 * mp.pi * cot * square)[
        order
    ]


@cache
def case(name, dtype=np.float64):
    function, points, exact = FUNCTIONS[name]
    with np.errstate(over="ignore"):
        x = np.array(points, dtype)
    x = x[np.isfinite(x)]
    if "gamma" in name:
        x = x[(x > 0) | (x % 1 != 0)]  # rounding may have made a pole
        x = x[x != np.float32(1.4616321449683622)]  # digamma's root takes float64 to resolve
    with mp.workdps(70):
        expected = np.array([[float(v) for v in exact(mpf(each))] for each in x.tolist()]).T
    return ls.objective(lambda y, p: function(p)), x, expected


def check(name, found, expected, dtype):
    slack = {"digamma": 40}.get(name, 20) * float(np.finfo(dtype).eps)
    for ours, exact in zip(found, expected, strict=True):
        in_range = np.abs(exact) < np.finfo(dtype).max
        tiny = 1e3 * float(np.finfo(dtype).tiny)
        assert np.asarray(ours, float)[in_range] == close(exact[in_range], rel=slack, abs=tiny)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_derivatives(name, back_end):
    loss, x, expected = case(name)
    y = np.zeros_like(x)
    check(name, [loss(y, x, reduction="none"), *loss.gradient_hessian(y, x)], expected, np.float64)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_in_torch(name, dtype):
    torch = pytest.importorskip("torch")
    loss, x, expected = case(name, dtype)
    raw = torch.tensor(x, requires_grad=True)
    values = ls.to_torch(loss, reduction="none")(raw, torch.zeros_like(raw))
    (gradient,) = torch.autograd.grad(values.sum(), raw, create_graph=True)
    (hessian,) = torch.autograd.grad(gradient.sum(), raw)
    assert values.dtype == raw.dtype
    check(name, [t.detach().numpy() for t in (values, gradient, hessian)], expected, dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_in_jax(name, dtype):
    jax = pytest.importorskip("jax")
    loss, x, expected = case(name, dtype)

    def values(raw):
        return ls.to_jax(loss, reduction="none")(np.zeros(len(x), int), raw)

    gradient = jax.grad(lambda raw: values(raw).sum())
    hessian = jax.grad(lambda raw: gradient(raw).sum())
    with jax.enable_x64(dtype is np.float64):
        found = jax.jit(lambda raw: (values(raw), gradient(raw), hessian(raw)))(x)
    check(name, found, expected, dtype)


@pytest.mark.filterwarnings("ignore::lossmith.InfiniteLossWarning")
def test_gammaln_is_infinite_at_its_poles(back_end):
    poles = np.array([0.0, -1, -2, -1e300])
    assert (case("gammaln")[0](poles, poles, reduction="none") == np.inf).all()


def test_constants_are_folded():
    loss = ls.objective(lambda y, p: special.gammaln(np.full_like(p, 5)) * np.sin(np.ones_like(p)))
    assert loss([0], [0]) == close(np.log(24) * np.sin(1))


def test_the_catalogue_has_them_without_scipy():
    code = """
import sys, lossmith as ls
from lossmith.engine.tracing import special
loss = ls.objective(lambda y, p: special.gammaln(p) + special.ndtr(0))
print(loss([0], [2]), "scipy" in sys.modules)"""
    assert run_python(code) == "0.5 False"


def test_the_error_and_the_docs_list_the_table():
    names = [name for op in OPERATIONS.values() for name in f"{op.numpy} {op.scipy}".split()]
    with refuses("`j0`", *names, error=ls.FormulaError):
        ls.objective(lambda y, p: special.j0(p))
    page = (Path(__file__).parents[3] / "docs/writing-a-loss.md").read_text(encoding="utf-8")
    operators = {"add", "subtract", "multiply", "divide", "negative", "positive", "equal"}
    operators |= {"not_equal", "less", "less_equal", "greater", "greater_equal", "power"}
    aliases = {"float_power", "absolute", "fabs", "psi"}
    assert [name for name in set(names) - operators - aliases if f"`{name}`" not in page] == []
