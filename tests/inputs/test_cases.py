"""Small inputs that trip other libraries, from cases.json beside the checkout."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

import lossmith as ls
from support import SHARED, VECTOR, close, only_row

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


def build(spec, copies):
    if not isinstance(spec, dict):
        return spec
    values = np.array(spec["values"], dtype=spec["dtype"])
    values = np.concatenate([values] * spec.get("repeat", 1))
    if "mask" in spec:
        return np.ma.array(values, mask=spec["mask"])
    if "index" in spec:
        return pd.Series(values, index=spec["index"])
    return np.concatenate([values] * copies)


def score(case, copies):
    metric = ls.get(case["call"])
    if metric.task.name == "distribution" and copies > 1:
        arrays = [np.tile(build(spec, 1), (copies, 1)) for spec in case["args"]]
    else:
        arrays = [build(spec, copies) for spec in case["args"]]
    options = {key: build(spec, copies) for key, spec in case["options"].items()}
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
    # Copies of the rows fill a kernel's vectors. They would change a count of rows or an index.
    fixed = case["call"] == "adjusted_r2" or case["kind"] == "shape, index or mask"
    copies = VECTOR if back_end == "kernels" and not fixed else 1
    match case["expect"]:
        case {"raises": _}:
            with pytest.raises(ls.InputError, match=CAUSES[case["id"]]):
                score(case, copies)
        case {"undefined": _}:
            with pytest.warns(ls.UndefinedMetricWarning, match=CAUSES[case["id"]]):
                assert math.isnan(score(case, copies))
        case "inf":
            with pytest.warns(ls.InfiniteLossWarning):
                assert score(case, copies) == math.inf
        case expected:
            assert score(case, copies) == close(expected, rel=1e-7)


@pytest.mark.parametrize(
    "case", [case for case in CASES if case["kind"] == "fitting"], ids=lambda case: case["id"]
)
def test_fitting_case(case):
    model = getattr(ls, case["call"])(**case["options"])
    X, y = (build(spec, 1) for spec in case["args"])
    match case["expect"]:
        case {"warns": _}:
            with pytest.warns(ConvergenceWarning, match=CAUSES[case["id"]]):
                model.fit(X, y)
        case expected:
            assert model.fit(X, y).coef_ == close(expected, rel=1e-7)
