"""Operations that are spelt with simpler ones keep their precision, far into the tails."""

import numpy as np
import pytest
from mpmath import mp, mpf

from lossmith.engine.graph import apply, source
from lossmith.engine.program import Program

X = source("x")
EXACT = {
    "expit": lambda x: 1 / (1 + mp.exp(-x)),
    "softplus": lambda x: mp.log1p(mp.exp(x)),
    "tanh": mp.tanh,
    "cosh": mp.cosh,
    "log_cosh": lambda x: mp.log1p(2 * mp.sinh(x / 2) ** 2),
    "sign": mp.sign,
}


def run(nodes, x):
    out = [np.empty(16 * len(x)) for _ in nodes]  # whole vectors, so NumPy gets no row
    with np.errstate(all="ignore"):
        Program(stores=nodes)({"x": x.repeat(16)}, 16 * len(x), out)
    return [found[::16] for found in out]


def test_functions_match_mpmath(back_end):
    sizes = np.array([0, 1e-100, 1e-9, 0.01, 0.7, 3, 19.9, 20.1, 40, 700])
    x = np.concatenate([sizes, -sizes])
    for found, exact in zip(run([apply(op, X) for op in EXACT], x), EXACT.values(), strict=True):
        assert found == pytest.approx([float(exact(mpf(v))) for v in x], rel=2e-15, abs=0)


def test_constant_powers_match_numpy(back_end):
    powers = [-3, -1.5, -0.5, 0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 7, 16, 17, 0.3]
    x = np.array([-2.0, 0.0, 0.3, 1.0, 5.0])
    for found, power in zip(run([X**power for power in powers], x), powers, strict=True):
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(found, x**power, rtol=1e-14, err_msg=str(power))
