"""The powers at which a loss grows are found from its formula."""

import numpy as np
import pytest

from lossmith.engine.graph import apply, source
from lossmith.engine.tracing import Tracer
from lossmith.scoring.growth import growth_of


@pytest.mark.parametrize(
    ("loss", "near", "far", "is_from_0"),
    [
        (lambda r: np.abs(r), 1, 1, True),
        (lambda r: r**2, 2, 2, True),
        (lambda r: np.sqrt(1 + r**2) - 1, 2, 1, True),
        (lambda r: np.tanh(np.abs(r)), 1, 0, True),
        (lambda r: np.exp(r) - r - 1, 2, 2, True),
        (lambda r: np.abs(r) + 3, 1, 1, False),
        (lambda r: r, 1, 1, False),
    ],
)
@pytest.mark.parametrize("width", [0, 3])
def test_powers(loss, near, far, is_from_0, width):
    y, p = source("y", width), source("p", width)
    found = growth_of(apply("mean", loss(Tracer(y) - Tracer(p)).node), y)
    assert (found.near, found.far, found.is_from_0) == (near, far, is_from_0)
