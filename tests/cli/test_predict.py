"""``lossmith fit --save`` and ``lossmith predict``."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import lossmith as ls
from lossmith.sources import chunk
from saved_models import AMOUNT, JOBS, PRICE, STORED, TWO, X

ROWS = X.assign(id=[f"{j:04}" for j in range(120)], amount=AMOUNT, years=PRICE, answer=TWO)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("rows.csv", index=False)
    return tmp_path


@pytest.fixture
def fit(run):
    def fit(options, features="size,zone"):
        words = f"fit rows.csv --save model --cv 2 --features {features} {options}"
        assert run(*words.split()).status == 0

    return fit


@pytest.fixture
def predict(run):
    def predict(model, options="", file="rows.csv"):
        result = run("predict", model, file, *options.split())
        assert result.status == 0, result.err
        return pd.read_csv(io.StringIO(result.out), dtype={"id": str})

    return predict


def sample(name):
    return STORED / "format_1" / f"{name}.lossmith"


def test_an_exposure_is_used_again_and_an_id_is_kept(fit, predict, run):
    fit("--target amount --objective poisson_deviance --exposure years", "size,zone")
    peer = smf.poisson("amount ~ size + zone", ROWS, exposure=PRICE).fit(disp=0)
    ROWS.drop(columns="amount").iloc[:, ::-1].to_csv("new.csv", sep=";", decimal=",", index=False)
    found = predict("model", "--keep id", "new.csv")
    assert list(found) == ["id", "prediction"]
    assert found["id"].tolist() == ROWS["id"].tolist()
    np.testing.assert_allclose(found["prediction"], peer.predict(), rtol=1e-6)
    ROWS.drop(columns="years").assign(one=1).to_csv("new.csv", index=False)
    assert "no column 'years'" in run("predict", "model", "new.csv").err
    yearly = predict("model", "--exposure one", "new.csv")["prediction"]
    np.testing.assert_allclose(yearly * PRICE, peer.predict(), rtol=1e-6)


def test_classes_and_outputs_have_named_columns(fit, predict):
    fit("--target answer", "size,years --categorical years")
    found = predict("model")
    peer = smf.logit("yes ~ size + C(years)", ROWS.assign(yes=1 * (TWO == "yes"))).fit(disp=0)
    assert list(found) == ["prediction", "p_no", "p_yes"]
    np.testing.assert_allclose(found["p_yes"], peer.predict(), rtol=1e-6)
    assert ((found["prediction"] == "yes") == (peer.predict() > 0.5)).all()
    fit("--target amount --objective normal_nll")
    found = predict("model", "--quantiles 0.9")
    assert list(found) == ["mean", "sd", "q0.9"]
    np.testing.assert_allclose(found["q0.9"], stats.norm.ppf(0.9, found["mean"], found["sd"]))


@pytest.mark.parametrize("name", [name for name in JOBS if name != "exposure"])
def test_predicts_what_each_kind_of_model_does_in_python(name, predict, monkeypatch):
    monkeypatch.setattr(chunk, "BATCH_CELLS", 100)
    ROWS[::-1].to_csv("new.csv", index=False)
    model, found = ls.load(sample(name)), predict(sample(name), file="new.csv")[::-1]
    method = next(
        filter(lambda x: hasattr(model, x), ["predict_proba", "decision_function", "fit"])
    )
    if method != "fit":
        assert found.pop("prediction").tolist() == model.predict(X).tolist()
    expected = getattr(model, method.replace("fit", "predict"))(X)
    np.testing.assert_allclose(found, expected.reshape(120, -1), rtol=1e-12)


def test_a_model_from_python_is_told_its_columns(predict, run):
    assert "--offset or --exposure" in run("predict", sample("exposure"), "rows.csv").err
    assert (
        "needs a log link" in run("predict", sample("linear"), "rows.csv", "--exposure=years").err
    )
    ls.LinearRegressor().fit([[0, 0], [1, 0], [0, 1]], [1, 3, 0]).save("model")
    assert "--features" in run("predict", "model", "rows.csv").err
    found = predict("model", "--features years,size")["prediction"]
    np.testing.assert_allclose(found, 1 + 2 * PRICE - X["size"])


def test_bins_match_as_a_file_spells_them(predict):
    frame = pd.DataFrame({"bin": pd.cut(PRICE, [0, 3, 9])})
    ls.LinearRegressor().fit(frame, AMOUNT).save("model")
    frame.to_csv("new.csv")
    means = pd.Series(AMOUNT).groupby(PRICE > 3).transform("mean")
    np.testing.assert_allclose(predict("model", file="new.csv")["prediction"], means)


@pytest.mark.parametrize("name", ["linear", "lightgbm", "xgboost", "catboost"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("size,zone\n1,n\n2,west\n", "'zone' has 'west' on line 3 of new.csv, a category that"),
        ("size,zones\n1,n\n", "no column 'zone' in new.csv"),
        ("size,zone\nbig,n\n", "'size' has 'big' on line 2 of new.csv"),
    ],
)
def test_a_fault_is_named_and_no_file_is_left(name, text, cause, run, folder):
    (folder / "new.csv").write_text(text)
    result = run("predict", sample(name), "new.csv", "--output", "out.csv")
    assert (result.status, result.out) == (2, "")
    assert cause in result.err
    assert sorted(path.name for path in folder.iterdir()) == ["new.csv", "rows.csv"]


def test_a_missing_value_stops_it_or_leaves_its_row_empty(run, predict, folder):
    (folder / "new.csv").write_text("size,zone\n,n\n1,n\n2,\n")
    result = run("predict", sample("linear"), "new.csv")
    assert "line 2 of new.csv. To go on, pass --nan-policy omit" in result.err
    found = predict(sample("linear"), "--nan-policy omit", "new.csv")
    assert found["prediction"].isna().tolist() == [True, False, True]
    assert predict(sample("lightgbm"), file="new.csv").notna().all(axis=None)
    (folder / "new.csv").write_text("size,zone\n,n\n")
    result = run("predict", sample("two_classes"), "new.csv", "--nan-policy=omit")
    assert result.out == "prediction,p_no,p_yes\n,,\n"
    assert "No prediction for 1 row" in result.err


def test_every_format_has_the_same_rows(run, predict, folder, monkeypatch):
    monkeypatch.setattr(chunk, "BATCH_CELLS", 100)
    expected = predict(sample("two_classes"), "--keep id")
    for name in ("out.parquet", "out.json", "out.md"):
        assert run("predict", sample("two_classes"), "rows.csv", "--id=id", "-o", name).status == 0
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected)
    records = json.loads((folder / "out.json").read_text())
    pd.testing.assert_frame_equal(pd.DataFrame(records), expected)
    assert len((folder / "out.md").read_text().splitlines()) == 122
    assert run("predict", sample("linear"), "rows.csv", "--format=table").out.count("\n") == 121


def test_text_stays_text(run, folder):
    (folder / "new.csv").write_text('=id,x\n=1+1,1\n"a,""b""",2\n-5,3\n\x1b[2J,4\n')
    frame = pd.DataFrame({"x": [0, 1, 2, 3]})
    ls.LinearClassifier("hinge", l2=0.1).fit(frame, ["+a", "+a", "@b", "@b"]).save("model")
    lines = run("predict", "model", "new.csv", "--keep==id").out.splitlines()
    starts = [line.rpartition(",")[0] for line in lines]
    assert starts == ["'=id,prediction", "'=1+1,'+a", '"a,""b""",\'@b', "-5,'@b", "\\x1b[2J,'@b"]


def test_never_writes_over_an_input(run, fit, folder):
    fit("--target amount")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for words in (
        "predict model rows.csv -o ./rows.csv",
        "predict model rows.csv -o model",
        "fit rows.csv --target amount --save rows.csv",
        "fit rows.csv --target amount --save out --predictions ./out",
    ):
        assert run(*words.split()).status == 2
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
