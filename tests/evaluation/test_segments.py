"""``by=`` against pandas and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import lossmith as ls
from support import close

REGRESSION = {"mae": sk.mean_absolute_error, "rmse": sk.root_mean_squared_error, "r2": sk.r2_score}
CLASSES = {"log_loss": sk.log_loss, "roc_auc": sk.roc_auc_score}


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    y, noise = rng.normal(size=(2, 600))
    shop, kind = rng.integers(-1, 3, 600), rng.choice(["a", "b", None], 600)
    columns = {"y": y, "p": y + noise, "w": rng.uniform(0.1, 2, 600), "shop": shop, "kind": kind}
    return pd.DataFrame(columns)


def expected(frame, by, references):
    parts = [(None, frame), *frame.fillna({"kind": "none"}).groupby(by)]
    return {
        (group, name, len(part)): close(function(part.y, part.p, sample_weight=part.w), 1e-9)
        for group, part in parts
        for name, function in references.items()
    }


def values(report):
    def plain(group):
        if isinstance(group, tuple):
            return tuple(map(plain, group))
        return "none" if group is ls.MISSING else group

    return {(plain(row.group), row.metric, row.n): row.value for row in report.rows}


@pytest.mark.parametrize("by", ["shop", "kind", ["shop", "kind"]])
def test_each_group_and_the_whole(back_end, frame, by):
    report = ls.evaluate("y", "p", list(REGRESSION), data=frame, sample_weight="w", by=by)
    assert values(report) == expected(frame, by, REGRESSION)


def test_classes(frame):
    frame = frame.assign(y=frame.y > 0, p=1 / (1 + np.exp(-frame.p)))
    report = ls.evaluate("y", "p", list(CLASSES), data=frame, sample_weight="w", by="kind")
    assert values(report) == expected(frame, "kind", CLASSES)


@pytest.mark.parametrize("shift", [0, 1e9])
def test_batches_of_far_apart_groups_score_as_each_group_alone(back_end, frame, shift):
    frame = frame.assign(y=frame.y + shift * frame.shop, p=frame.p + shift * frame.shop)
    frame = frame.sort_values("shop")
    halves = [ls.Accumulator(list(REGRESSION)) for _ in range(2)]
    for k in range(6):
        part = frame[100 * k : 100 * k + 100]
        halves[k % 2].update(part.y, part.p, sample_weight=part.w, by=part.shop)
    report = halves[1].merge(halves[0]).result()
    assert values(report) == expected(frame, "shop", REGRESSION)
    for shop, part in frame.groupby("shop"):
        y, p = part.y - shift * shop, part.p - shift * shop
        alone = ls.evaluate(y, p, list(REGRESSION), sample_weight=part.w)
        ends = [x for row in report.rows if row.group == shop for x in (row.low, row.high)]
        assert ends == close([x for row in alone.rows for x in (row.low, row.high)], 1e-6)


@pytest.mark.parametrize("constant", [0.1, 1e9 + 0.1])
def test_an_undefined_group_harms_no_other(back_end, frame, constant):
    frame.loc[frame.shop == 1, "y"] = constant
    report = ls.evaluate("y", "p", list(REGRESSION), data=frame, sample_weight="w", by="shop")
    found, wanted = values(report), expected(frame, "shop", REGRESSION)
    undefined = (1, "r2", (frame.shop == 1).sum())
    assert np.isnan(found.pop(undefined))
    del wanted[undefined]
    assert found == wanted
    assert [note.partition(":")[0] for note in report.notes] == ["r2 is undefined in 1 group (1)"]


@pytest.mark.parametrize(
    "by",
    [
        [1.5, np.nan, 1.5, np.nan],
        pd.array([1, None, 1, None], "Int64"),
        pd.Categorical(["a", None, "a", None], ["unused", "a"]),
        pd.to_datetime(["2024-01-01", None, "2024-01-01", None]),
        np.ma.array([1, 1, 1, 1], mask=[0, 1, 0, 1]),
    ],
)
def test_a_missing_label_is_a_group(by):
    rows = ls.evaluate([0] * 4, [1, 2, 3, 6], "mae", by=by, nan_policy="omit").rows
    assert [row.value for row in rows] == [3, 2, 4]
    assert rows[-1].group is ls.MISSING


def test_a_group_with_one_class_or_an_infinite_loss_harms_no_other():
    y, p, by = [0, 1, 1, 1], [0.2, 0.6, 0.0, 0.5], ["a", "a", "b", "b"]
    report = ls.evaluate(y, p, list(CLASSES), by=by)
    wanted = [-np.log(0.8 * 0.6) / 2, 1, np.inf, np.nan]
    np.testing.assert_allclose([row.value for row in report.rows[2:]], wanted)
    assert any("roc_auc is undefined in 1 group" in note for note in report.notes)


def test_large_identifiers_stay_apart_beside_a_missing_one():
    rows = ls.evaluate([1, 2, 3], [1, 1, 1], ["mae"], by=[2**60, 2**60 + 1, None]).rows
    assert [row.group for row in rows] == [None, 2**60, 2**60 + 1, ls.MISSING]


def test_several_outputs_by_group_with_totals_that_metrics_share():
    y, p = np.random.default_rng(0).normal(size=(2, 300, 2))
    groups = np.arange(300) % 3
    for _ in range(20):  # a total that is freed twice spoils a later call
        found = {(row.group, row.metric): row.value for row in ls.evaluate(y, p, by=groups).rows}
    assert found[1, "r2"] == close(sk.r2_score(y[1::3], p[1::3]))
