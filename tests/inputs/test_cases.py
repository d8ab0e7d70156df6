"""Small inputs that trip other libraries, from cases.json beside the checkout."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

import lossmith as ls
from support import SHARED, close, only_row

FILE = SHARED / "cases.json"
CASES = json.loads(FILE.read_text(encoding="utf-8")) if FILE.exists() else []

# The file states each cause in prose. A message must hold these words to have named it.
CAUSES = {
    "mae-pandas-index-order": "index",
    "mse-masked-array": "missing",
    "r2-constant-target": "constant",
    "adjusted-r2-no-dof": "features",
    "r2-negative-weight": "sample_weight.*negative|negative.*sample_weight",
    "auc-one-class": "one class",
    "pinball-zero-weights": "(?=.*weight).*(zero|0)",
    "msle-below-minus-one": "y_pred",
    "logistic-separated": "separa",
    "logistic-quasi-separated": "separa",
}


def build(spec):
    if not isinstance(spec, dict):
        return spec
    values = np.array(spec["values"], dtype=spec["dtype"])
    values = np.concatenate([values] * spec.get("repeat", 1))
    if "mask" in spec:
        return np.ma.array(values, mask=spec["mask"])
    if "index" in spec:
        return pd.Series(values, index=spec["index"])
    return values


def score(case):
    metric = ls.get(case["call"])
    arrays = [build(spec) for spec in case["args"]]
    options = {key: build(spec) for key, spec in case["options"].items()}
    if not (size := case.get("batch_size")):
        return metric(*arrays, **options)
    running = ls.Accumulator([metric.with_params(**options)])
    for start in range(0, len(arrays[0]), size):
        running.update(*(array[start : start + size] for array in arrays))
    return only_row(running.result()).value


@pytest.mark.parametrize(
    "case", [case for case in CASES if case["kind"] != "fitting"], ids=lambda case: case["id"]
)
def test_case(case, back_end):
    match case["expect"]:
        case {"raises": _}:
            with pytest.raises(ls.InputError, match=CAUSES[case["id"]]):
                score(case)
        case {"undefined": _}:
            with pytest.warns(ls.UndefinedMetricWarning, match=CAUSES[case["id"]]):
                assert math.isnan(score(case))
        case "inf":
            with pytest.warns(ls.InfiniteLossWarning):
                assert score(case) == math.inf
        case expected:
            assert score(case) == close(expected, rel=1e-7)


@pytest.mark.parametrize(
    "case", [case for case in CASES if case["kind"] == "fitting"], ids=lambda case: case["id"]
)
def test_fitting_case(case):
    model = getattr(ls, case["call"])(**case["options"])
    X, y = (build(spec) for spec in case["args"])
    match case["expect"]:
        case {"warns": _}:
            with pytest.warns(ConvergenceWarning, match=CAUSES[case["id"]]):
                model.fit(X, y)
        case expected:
            assert model.fit(X, y).coef_ == close(expected, rel=1e-7)
