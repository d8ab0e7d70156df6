import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind
from sklearn.metrics import recall_score
from statsmodels.stats.proportion import proportion_confint

import lossmith as ls
from support import close, refuses

N = 3000
random = np.random.default_rng(8)
BY = pd.DataFrame(
    {"sex": random.choice(["f", "m"], N), "band": random.choice([1, 2, 3, np.nan], N)}
)
Y = random.integers(2, size=N)
OLD = np.where(random.random(N) < 0.8, Y, 1 - Y)
NEW = np.where(random.random(N) < np.where(BY.sex == "f", 0.6, 0.85), Y, 1 - Y)
MODELS = {"old": OLD, "new": NEW}


@pytest.mark.parametrize("call", [ls.evaluate, ls.compare])
def test_each_column_has_the_rows_that_it_would_have_alone(call):
    rows = call(Y, MODELS, ["recall", "accuracy"], by=BY, side_by_side=True).rows
    expected = []
    for name in BY:
        alone = call(Y, MODELS, ["recall", "accuracy"], by=BY[name]).rows
        expected += [(x.group and (name, x.group), x) for x in alone if x.group or not expected]
    assert [x.group for x in rows] == [group for group, _ in expected]
    assert [(x.value, x.low, x.n) for x in rows] == [(x.value, x.low, x.n) for _, x in expected]
    if call is ls.compare:
        shared = [min(x.p_adjusted * (2 if x.group else 1), 1) for _, x in expected]
        assert [x.p_adjusted for x in rows] == shared
    assert ("f", 1) in [x.group for x in call(Y, MODELS, "recall", by=BY).rows]


def test_the_gap_in_a_rate():
    sex, band = ls.evaluate(Y, NEW, "recall", by=BY, side_by_side=True).gaps.rows
    parts = [NEW[(BY.sex == x) & (Y == 1)] for x in "mf"]
    high, low = (recall_score(np.ones(len(x)), x) for x in parts)
    m, f = (proportion_confint(x.sum(), len(x), method="beta") for x in parts)
    assert (sex.column, sex.highest, sex.lowest, sex.groups) == ("sex", "m", "f", 2)
    assert sex.difference == close(high - low)
    assert sex.low == close(high - low - np.hypot(high - m[0], f[1] - low), 1e-3)
    assert sex.high == close(high - low + np.hypot(m[1] - high, low - f[0]), 1e-3)
    assert sex.p_adjusted < 1e-9
    assert (band.groups, band.low) == (4, 0)
    assert band.p_value > 0.05


def test_two_means_get_about_welchs_test():
    errors = 10 + np.random.default_rng(1).normal(size=N) + 0.08 * (BY.sex == "f")
    (gap,) = ls.evaluate(0 * Y, errors, "mae", by=BY.sex, side_by_side=True).gaps.rows
    welch = ttest_ind(*(errors[BY.sex == x] for x in "fm"), equal_var=False)
    assert gap.p_value == close(welch.pvalue, 0.15)
    assert (gap.low > 0) == (gap.p_value < 0.05)


@pytest.mark.parametrize("metric", ["recall", "mse"])
def test_many_small_groups_beside_a_large_one_show_no_gap(metric):
    by, alarms = np.r_[np.zeros(1500, int), np.arange(1500) // 20 + 1], 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        p = rng.standard_t(3, N) if metric == "mse" else (rng.random(N) < 0.97) * 1
        alarms += ls.evaluate(Y, p, metric, by=by, side_by_side=True).gaps.rows[0].p_value < 0.05
    assert alarms <= 2


def test_groups_without_an_interval_are_left_out_and_counted():
    by = {"sex": np.where(np.arange(N) < 2, "x", BY.sex), "same": np.ones(N)}
    gaps = ls.evaluate(Y, NEW, "accuracy", by=by, side_by_side=True).gaps
    assert [(x.column, x.groups) for x in gaps.rows] == [("sex", 2)]
    assert "leaves out 1 group" in gaps.notes[0]
    assert "No test of accuracy by same" in gaps.notes[1]
    with refuses("by="):
        ls.evaluate(Y, NEW, side_by_side=True)


def test_clusters_and_units_widen_the_interval():
    twice = np.arange(N).repeat(2)
    once, clustered, per = (
        ls.evaluate(Y[at], NEW[at], "mae", by=BY.sex.values[at], side_by_side=True, **more).gaps
        for at, more in [(slice(None), {}), (twice, {"cluster": twice}), (twice, {"per": twice})]
    )
    assert clustered.rows[0].low == close(once.rows[0].low, 0.02)
    assert per.rows[0].low == close(once.rows[0].low, 0.02)


def test_files_partitions_and_every_format(tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    frame = BY.assign(y=Y, p=NEW, band=BY.band.map({1: "=1+1", 2: "b", 3: "c"}))
    frame[:1000].to_csv(tmp_path / "a.csv")
    frame[1000:].to_csv(tmp_path / "b.csv")
    expected, *others = (
        ls.evaluate("y", "p", "accuracy", data=data, by=list(BY), side_by_side=True)
        for data in (frame, tmp_path / "*.csv", dd.from_pandas(frame, 3))
    )
    for report in others:
        assert str(report) == str(expected)
    assert json.loads(expected.to_json())["gaps"]["rows"][0]["lowest"] == "f"
    assert "| sex | p | accuracy | m | f |" in expected.to_markdown()
    lines = list(csv.DictReader(io.StringIO(expected.to_csv())))
    assert [x["group"] for x in lines if x["finding"] == "gap"] == ["sex", "band"]
    assert not any(cell.startswith("=") for line in lines for cell in line.values())
    assert "sex / f" in others[0].to_html()
