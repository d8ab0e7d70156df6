"""Real predictions, most from tidymodels' yardstick, give the values published for them."""

import json

import pandas as pd
import pytest

import lossmith as ls
from support import SHARED

DATA = SHARED / "data" / "yardstick"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the yardstick data is absent")


def test_solubility(score):
    values = score(DATA / "solubility_test.csv", "--truth solubility --pred prediction")
    assert (round(values["rmse"], 3), round(values["mae"], 3)) == (0.722, 0.545)
    assert round(values["r2"], 6) == 0.878914


def test_weighted_solubility(score):
    options = "--truth solubility --pred prediction --weight test_weight -m rmse -m mae -m r2"
    expected = {"rmse": 0.7538961785445598, "mae": 0.5682938341166234, "r2": 0.87379334808769}
    assert score(DATA / "solubility_test.csv", options) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("file", "options", "expected"),
    [
        ("two_class_example", "--truth truth --pred Class1 --pos-label Class1", 0.3283096498853139),
        ("two_class_example", "--truth truth --pred Class1,Class2", 0.3283096498853139),
        ("hpc_cv", "--truth obs --pred VF,F,M,L", 0.8021881671805489),
        ("hpc_cv", "--truth obs --pred L,M,F,VF --labels L,M,F,VF", 0.8021881671805489),
    ],
)
def test_unclipped_log_loss(score, file, options, expected):
    values = score(DATA / f"{file}.csv", f"{options} -m log_loss")
    assert values["log_loss"] == pytest.approx(expected, rel=1e-12)


@pytest.mark.skipif(not (SHARED / "data" / "forecasts").is_dir(), reason="the data is absent")
def test_the_weighted_interval_scores_of_a_forecast_hub(run):
    (path,) = (SHARED / "data" / "forecasts").glob("*.csv")
    frame = pd.read_csv(path)
    names = [name for name in frame if name.startswith("q0")]
    metric = ls.weighted_interval_score.with_params(levels=[float(name[1:]) for name in names])
    options = ["--pred", ",".join(names[::-1]), "-m", str(metric), "--format", "json"]
    result = run(
        "score", path, "--truth", "observed", "--by", "target_type", "--by", "model", *options
    )
    found = {tuple(row["group"] or ()): row["value"] for row in json.loads(result.out)["rows"]}
    for model, expected in {
        "EuroCOVIDhub-ensemble": 41.422493,
        "EuroCOVIDhub-baseline": 159.403869,
        "UMass-MechBayes": 52.651946,
    }.items():
        rows = frame[(frame.model == model) & (frame.target_type == "Deaths")]
        assert round(found["Deaths", model], 6) == expected
        assert round(metric(rows.observed, rows[names]), 6) == expected
