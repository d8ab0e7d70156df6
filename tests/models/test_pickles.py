"""What version 0.1 stored still opens. The expected values are those that it wrote."""

import json
import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.datasets import load_diabetes

import lossmith as ls
from support import refuses

# The samples hold estimators of scikit-learn too, which warns when another version opens them.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

STORED = Path(__file__).parent / "stored" / "0.1"
OWN = ["least squares", "own loss", "sum", "own metric", "own margin", "own classes", "search"]
BOOSTERS = [name + kind for name in ("LGBM", "XGB", "CatBoost") for kind in ("", " classes")]
holds_functions = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="a pickled function runs only on its own Python"
)


@cache
def cases(file):
    if file == "boosters.joblib":
        import boosters  # noqa: F401, which skips the test without the libraries
    return ls.load_pickle(STORED / file)


def assert_same(found, expected, rtol=1e-9):
    if np.asarray(expected).dtype.kind == "f":
        assert_allclose(found, expected, rtol=rtol)
    else:
        assert_array_equal(found, expected)


@pytest.mark.parametrize("name", ["linear", "classifier", "boosted"])
def test_models_of_built_in_losses_predict_what_they_did(name):
    if name == "boosted":
        pytest.importorskip("lightgbm")
    expected = json.loads((STORED / "predictions.json").read_text(encoding="utf-8"))[name]
    X = load_diabetes(return_X_y=True)[0]
    assert_same(ls.load_pickle(STORED / f"{name}.pickle").predict(X[:5]), expected)


@holds_functions
@pytest.mark.parametrize("name", OWN + BOOSTERS)
def test_a_model_opens_whole_and_fits_again(name):
    case = cases("own.pickle" if name in OWN else "boosters.joblib")[name]
    model, X, y = pickle.loads(pickle.dumps(case["model"])), case["X"], case["y"]
    assert_same(model.predict(X), case["predict"])
    if case["summary"]:
        table = model.summary().to_pandas().to_dict("list")
        assert table.keys() == case["summary"].keys()
        for column, values in case["summary"].items():
            assert_same(table[column], values, 1e-12)  # the last bits are SciPy's
    again = clone(model).fit(X[:80], y[:80], **case["held"])
    assert_same(again.predict(X), case["predict"], 1e-4)
    for key, values in (case["history"] or {}).items():
        assert_array_equal(model.history_[key], values)
        assert_allclose(again.history_[key][-1], values[-1], rtol=1e-4)


@holds_functions
def test_a_loss_of_the_users_own_keeps_its_declarations():
    case = cases("own.pickle")["own loss"]
    model = case["model"]
    assert model.objective == model.objective_
    assert model.objective([2], [1]) == 12
    assert model.summary(case["X"][:80], case["y"][:80]).rows[1].std_error > 0
    with refuses(r"\(0, inf\)", "shortage"):
        model.objective([0], [1])


@holds_functions
@pytest.mark.parametrize("name", BOOSTERS[::2])
def test_a_booster_goes_on_from_its_best_round(name):
    case = cases("boosters.joblib")[name]
    old, X, y = case["model"], case["X"], case["y"]
    assert old.best_iteration_ < len(old.history_["validation_objective"]) - 1
    more = clone(old).set_params(early_stopping=False, estimator__learning_rate=1e-6)
    more.fit(X, y, **{"xgb_model" if name == "XGB" else "init_model": old})
    assert_allclose(more.predict(X), case["predict"], rtol=1e-4)


@holds_functions
def test_a_cross_validation_keeps_its_scores_and_its_model():
    report, rows = cases("own.pickle")["validation"]
    assert report.to_dict()["rows"] == rows
    assert "fold 5" in str(report)
    assert str(report.model.objective_) == "cauchy"


def test_a_pickle_of_this_version_opens_too(tmp_path):
    model = ls.LinearRegressor().fit([[0], [1], [2]], [1, 3, 5])
    (path := tmp_path / "model.pickle").write_bytes(pickle.dumps((model, ls.to_scorer("mae"))))
    model, scorer = ls.load_pickle(path)
    assert scorer(model, [[3]], [9]) == pytest.approx(-2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((STORED / "linear.pickle").read_bytes()[:500], "cut short"),
        (b"", "not a pickle"),
        (b"y,p\n1,2\n", "not a pickle"),
        (b"clossmith.core.state\nState\n.", "Only models"),
    ],
    ids=["cut", "empty", "text", "state"],
)
def test_another_file_is_refused(content, message, tmp_path):
    (path := tmp_path / "model.pickle").write_bytes(content)
    with refuses(message):
        ls.load_pickle(path)


def test_every_field_of_a_stored_report_is_still_written():
    command = "score examples/diabetes.csv --truth progression --pred linear --by sex --format json"
    root = Path(__file__).resolve().parents[2]
    new = json.loads(
        subprocess.check_output([sys.executable, "-m", "lossmith", *command.split()], cwd=root)
    )
    old = json.loads((STORED / "report.json").read_text(encoding="utf-8"))
    assert old.keys() <= new.keys()
    for was, now in zip(old["rows"], new["rows"], strict=True):
        assert all(type(now[key]) is type(value) for key, value in was.items())
        assert all(now[key] == was[key] for key in ("model", "group", "metric", "n"))
        assert now["value"] == pytest.approx(was["value"], rel=1e-12)
