"""A shortened graph has the values of the graph that it came from, at every extreme."""

import itertools
import math

import numpy as np
import pytest

from lossmith.engine.backends.arrays import compile_graph
from lossmith.engine.derivatives import slope
from lossmith.engine.graph import apply, equal, source, times, walk, where
from lossmith.engine.operations.elementary import exp, expit, log, maximum, softplus
from lossmith.engine.shortening import bounds_where, shortened

torch = pytest.importorskip("torch")

Y, Z = source("y"), source("z")
RULES = (equal(Y, -1) | ((Y >= 0) & (Y <= 1))) & (-math.inf <= Z)
BINARY = times(Y, softplus(-Z)) + times(1 - Y, softplus(Z))
GRAPHS = {
    "zero times infinity": BINARY,
    "its slope": slope(BINARY, Z),
    "overflow": times(Y, exp(Z)) - times(exp(-Z), -Z),
    "a factor that is NaN": times(Y, log(Z)),
    "a pole between the bounds": times(expit(Z), 1 / Y),
    "a kink": slope(abs(Y - Z), Z),
    "a lopsided kink": slope(maximum(1e-9 * Z, -Z), Z),
    "limits": -(2 * -apply("min", maximum(Z, -1), 3)) - -where(Y > Z, 3, 1),
}


@pytest.mark.parametrize("is_eager", [True, False])
@pytest.mark.parametrize("name", GRAPHS)
def test_values_stay_the_same(name, is_eager):
    from lossmith.engine.backends.tensors import numbers_like

    sizes = [0, 1e-30, 0.25, 1, 30, 700, 1e300, math.inf]
    y, z = np.array([*itertools.product([-1, 0, 0.25, 1], [*sizes, *np.negative(sizes)])]).T
    with np.errstate(all="ignore"):
        (expected,) = compile_graph([GRAPHS[name]])({"y": y, "z": z})
    short = shortened(GRAPHS[name], bounds_where(RULES), is_eager=is_eager, is_finite=False)
    y, z = torch.tensor(y), torch.tensor(z)
    (found,) = compile_graph([short], torch)({"y": y, "z": z, "number": numbers_like(z)})
    np.testing.assert_allclose(found, expected, rtol=1e-14)


def test_bounded_factors_need_no_guard():
    short = shortened(slope(BINARY, Z), bounds_where(RULES), is_eager=True, is_finite=True)
    assert {x.op for x in walk([short]) if x.args} == {"sub", "mul", "neg", "expit"}
