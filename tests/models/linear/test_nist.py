"""NIST's Statistical Reference Datasets for linear least squares, from beside the checkout."""

import re

import numpy as np
import pytest

import lossmith as ls
from support import SHARED, close

FOLDER = SHARED / "data" / "nist"
SETS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
SETS += [f"Wampler{number}" for number in range(1, 6)]

pytestmark = pytest.mark.skipif(not FOLDER.exists(), reason="the NIST files are absent")


def read(name):
    """Features, target, and the certified coefficients by number, 0 being the intercept."""
    lines = (FOLDER / f"{name}.dat").read_text(encoding="ascii").splitlines()
    found = re.findall(r"^\s*B(\d+)\s+(\S+)\s+\S+\s*$", "\n".join(lines[30:60]), re.MULTILINE)
    certified = {int(number): float(value) for number, value in found}
    data = np.loadtxt(lines[60:])
    y, X = data[:, 0], data[:, 1:]
    if X.shape[1] == 1:
        X = X ** np.arange(1, max(certified) + 1)
    return X, y, certified


@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("name", SETS)
def test_every_coefficient_has_six_correct_digits(name, layout):
    X, y, certified = read(name)
    model = ls.LinearRegressor(fit_intercept=0 in certified).fit(np.array(X, order=layout), y)
    assert dict(enumerate([model.intercept_, *model.coef_])) == close({0: 0} | certified, rel=1e-6)
