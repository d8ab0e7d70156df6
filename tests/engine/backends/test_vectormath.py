"""The kernels' elementary functions against mpmath, in the vectorised loops that use them."""

import numpy as np
import pytest
from mpmath import mp, mpf

from lossmith.engine.backends import compiler
from lossmith.engine.graph import apply, source
from lossmith.engine.program import Program

rng = np.random.default_rng(0)
TINY = 10.0 ** rng.uniform(-323, 0, 1500)
EDGES = [0.0, -0.0, 1.0, -1.0, -2.0, np.inf, -np.inf, np.nan, 5e-324, 1.7976931348623157e308]
EXPONENTS = [*rng.uniform(-746, 709.7, 2000), *rng.uniform(-2, 2, 4000), *TINY, *-TINY, 709.78]
POINTS = {
    "exp": EXPONENTS,
    "expm1": EXPONENTS,
    "log": [*10.0 ** rng.uniform(-323, 308, 3000), *rng.uniform(0.5, 2, 4000), *(1 + TINY**0.05)],
    "log1p": [*10.0 ** rng.uniform(0, 308, 2000), *rng.uniform(-1, 3, 4000), *TINY, *-TINY],
}


def in_kernel(op, *arrays, precision="float64"):
    out, inputs = np.empty(len(arrays[0]), precision), [source(f"x{j}") for j in range(len(arrays))]
    run = Program(stores=[apply(op, *inputs)], precision=precision).bind(inputs)
    assert run(*(np.array(x, precision) for x in arrays), out) == []
    return out


@pytest.fixture(autouse=True, params=["native", "avx2"])
def processor(request, monkeypatch):
    """AVX-512 has instructions of its own for some steps."""
    monkeypatch.setenv("LOSSMITH_CPU", request.param)
    monkeypatch.setattr(compiler, "host", compiler.host.__wrapped__)


@pytest.mark.parametrize("name", POINTS)
def test_within_two_ulp_in_float32(name):
    sizes = np.r_[
        10.0 ** rng.uniform(-45, 38.5, 20_000),
        rng.uniform(0, 104, 20_000),
        rng.uniform(0, 2, 20_000),
    ]
    x = np.r_[sizes, -sizes, EDGES[:8]].astype("f4")
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype(float)).astype("f4")
    found, is_number = in_kernel(name, x, precision="float32"), ~np.isnan(exact)
    np.testing.assert_array_max_ulp(found[is_number], exact[is_number], 2)
    assert np.isnan(found[~is_number]).all()


def test_the_careful_functions_in_float32():
    x, y = (10.0 ** rng.uniform(-3, 2, (2, 5000))).astype("f4").astype(float)
    for name, arrays, exact in [
        ("log_cosh_series", [x], np.log1p(2 * np.sinh(x / 2) ** 2)),
        ("log1p_ratio", [x, y], np.log1p(x / y)),
        ("relative_entropy", [x, y], x * np.log1p((x - y) / y) - (x - y)),
    ]:
        np.testing.assert_allclose(in_kernel(name, *arrays, precision="float32"), exact, rtol=3e-6)


@pytest.mark.parametrize("name", POINTS)
def test_within_two_ulp(name):
    with mp.workdps(40):
        for x, found in zip(POINTS[name], in_kernel(name, POINTS[name]), strict=True):
            exact = getattr(mp, name)(mpf(float(x)))
            assert abs(mpf(float(found)) - exact) <= 2 * mpf(np.spacing(abs(float(exact)))), x


@pytest.mark.parametrize("name", POINTS)
def test_edges_match_numpy(name):
    points = np.tile([*EDGES, 710.0, -800.0, -1e308], 8)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(in_kernel(name, points), getattr(np, name)(points), rtol=5e-16)


def test_power_matches_numpy():
    x, y = np.meshgrid([0, 1, -1, -3, 0.2, 7.5, np.inf, np.nan], [0, 1, 2, 19, -3, 0.3, -1.7])
    with np.errstate(all="ignore"):
        expected = np.power(x, y).ravel()
    np.testing.assert_allclose(in_kernel("pow", x.ravel(), y.ravel()), expected, rtol=1e-14)


def test_relative_entropy_keeps_its_digits_near_and_far():
    q = 10.0 ** rng.uniform(-250, 250, 4000)
    p = q * np.exp(rng.normal(size=4000) * 10.0 ** rng.uniform(-12, 1, 4000))
    with mp.workdps(60):
        pairs = [(mpf(a), mpf(b)) for a, b in zip(p.tolist(), q.tolist(), strict=True)]
        exact = [float(a * mp.log(a / b) - a + b) for a, b in pairs]
    np.testing.assert_allclose(in_kernel("relative_entropy", p, q), exact, rtol=1e-14)
    edges = in_kernel("relative_entropy", [0, 0, 1, 5e-324], [0, 2, 0, 1])
    assert edges.tolist() == [0, 2, np.inf, 1]


def test_log1p_ratio_keeps_its_digits_at_any_ratio():
    base = np.sort(10.0 ** rng.uniform(-320, 280, 6000))
    excess = base * np.r_[rng.uniform(0, 4, 3000), 10.0 ** rng.uniform(-20, 20, 3000)]
    excess[-64:], base[-64:] = 10.0 ** rng.uniform(200, 308, 64), 10.0 ** -rng.uniform(200, 323, 64)
    with mp.workdps(40):
        pairs = zip(excess.tolist(), base.tolist(), strict=True)
        exact = [float(mp.log1p(mpf(a) / b)) for a, b in pairs]
    np.testing.assert_array_max_ulp(in_kernel("log1p_ratio", excess, base), exact, 5)
    edges = in_kernel("log1p_ratio", [0, 1, np.inf, np.nan, 1], [1, 0, 1, 1, np.nan])
    np.testing.assert_array_equal(edges, [0, np.inf, np.inf, np.nan, np.nan])


def test_log_cosh_keeps_its_digits_on_both_sides_of_its_seam():
    x = np.r_[rng.uniform(-1.5, 1.5, 4000), rng.uniform(-50, 50, 1000), TINY**0.4, 1, 1e5]
    with mp.workdps(40):
        exact = [float(mp.log1p(2 * mp.sinh(mpf(each) / 2) ** 2)) for each in x.tolist()]
    np.testing.assert_array_max_ulp(in_kernel("log_cosh_series", x), exact, 5)
    edges = in_kernel("log_cosh_series", [0, -1e308, np.inf, -np.inf, np.nan])
    np.testing.assert_array_equal(edges, [0, 1e308, np.inf, np.inf, np.nan])
