"""``per=`` against a loop over the units with scikit-learn, and SciPy's tests on their values."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics as sk

import lossmith as ls
from support import close, only_row, refuses

RNG = np.random.default_rng(0)
ROWS = 1200
USER, REGION = RNG.integers(0, 60, ROWS), RNG.integers(0, 2, ROWS)
Y, W = RNG.integers(0, 2, ROWS), RNG.uniform(0.5, 2, ROWS)
OLD, NEW = (
    np.clip(0.5 + (Y - 0.5) * x + RNG.normal(0, 0.2, ROWS), 0.01, 0.99) for x in (0.1, 0.12)
)
PEERS = {
    "rmse": sk.root_mean_squared_error,
    "r2": sk.r2_score,
    "roc_auc": sk.roc_auc_score,
    "f1": lambda y, p, **w: sk.f1_score(y, p > 0.5, **w),
}


def each_unit(name, p, y=Y, rows=True, w=None):
    masks = [(user == USER) & rows for user in range(60)]
    return np.array(
        [
            PEERS[name](y[m], p[m], sample_weight=None if w is None else w[m])
            for m in masks
            if len(set(y[m])) == 2 or (name == "rmse" and m.any())
        ]
    )


@pytest.mark.parametrize("name", PEERS)
def test_the_plain_mean_of_the_units_however_they_arrive(name):
    expected = close(each_unit(name, OLD, w=W).mean())
    assert ls.get(name)(Y, OLD, per=USER, sample_weight=W) == expected
    running = ls.Accumulator(name)
    for rows in np.array_split(np.arange(ROWS), 3):
        users = [f"user {x}" for x in USER[rows]]
        running.update(Y[rows], OLD[rows], per=users, sample_weight=W[rows])
    assert (only_row(running.result()).value, only_row(running.result()).n) == (expected, 60)


def test_the_units_are_the_sample():
    old, new = each_unit("roc_auc", OLD), each_unit("roc_auc", NEW)
    found = ls.compare(Y, {"old": OLD, "new": NEW}, ["roc_auc"], per=USER)
    assert only_row(found).p_value == close(stats.ttest_rel(new, old).pvalue, 0.1)
    expected = stats.ttest_1samp(old, 0).confidence_interval()
    assert (found.scores.rows[0].low, found.scores.rows[0].high) == close(tuple(expected), 0.02)
    assert "60 units" in str(found)


def test_undefined_units_are_left_out_of_their_own_metric_and_counted():
    y = np.where(USER < 7, 0, Y)
    with pytest.warns(ls.UndefinedMetricWarning, match="7 units"):
        assert ls.roc_auc(y, OLD, per=USER) == close(each_unit("roc_auc", OLD, y).mean())
    found = ls.compare(y, {"old": OLD, "new": NEW}, ["roc_auc", "rmse"], per=USER)
    for row in found.scores.rows[:2]:
        values = each_unit(row.metric, OLD, y)
        assert (row.value, row.n) == (close(values.mean()), len(values))
    assert [(row.metric, row.n) for row in found.rows] == [("roc_auc", 53), ("rmse", 60)]
    assert "Left out 7 units where roc_auc is undefined" in found.notes[0]


def test_a_model_cannot_pass_a_gate_by_having_no_value_in_many_units():
    silent = np.where(USER < 20, 0.1, OLD)  # which predicts no positive, and so has no precision
    found = ls.compare(Y, {"old": OLD, "new": silent}, "precision", per=USER)
    with refuses("undefined in 20 units", error=ls.RequirementError):
        found.require("not worse")
    ls.compare(Y, {"old": silent, "new": OLD}, "precision", per=USER).require("not worse")


def test_no_unit_is_defined():
    report = ls.evaluate([0, 0, 1], [0.1, 0.2, 0.3], ["roc_auc", "mae"], per=[1, 1, 2])
    assert (report["roc_auc"], report["mae"]) == close((np.nan, 0.425))


def test_a_unit_may_span_segments():
    found = {row.group: row.value for row in ls.evaluate(Y, OLD, "rmse", per=USER, by=REGION).rows}
    expected = {group: each_unit("rmse", OLD, rows=group == REGION).mean() for group in (0, 1)}
    assert found == close({None: each_unit("rmse", OLD).mean(), **expected})


def test_units_may_lie_in_clusters():
    values = each_unit("rmse", OLD)
    expected = only_row(ls.evaluate(0 * values, values, "mae", cluster=np.arange(60) // 3))
    row = only_row(ls.evaluate(Y, OLD, "rmse", per=USER, cluster=USER // 3))
    assert (row.low, row.high) == close((expected.low, expected.high), 1e-9)
    with refuses("within one cluster"):
        ls.evaluate(Y, OLD, "rmse", per=USER, cluster=REGION)


def test_each_image_as_a_unit():
    y, p = RNG.normal(size=(2, 5, 3, 4))
    assert ls.rmse(y, p, per=np.arange(5)) == close(np.sqrt(((y - p) ** 2).mean((1, 2))).mean())


def test_a_unit_that_is_missing_or_only_sometimes_given():
    with refuses("per", "no unit"):
        ls.mae([1, 2], [1, 2], per=["a", None])
    running = ls.Accumulator("mae")
    running.update([1], [2], per=[1])
    with refuses("per="):
        running.update([1], [2], cluster=[1])


@pytest.mark.parametrize("library", [pd, pl])
def test_ordered_categories_keep_their_order(library):
    sizes = ["small", "medium", "large"]
    kind = pd.CategoricalDtype(sizes, ordered=True) if library is pd else pl.Enum(sizes)
    running = ls.Accumulator("mae")
    for batch in (["large", "small"], ["medium", "large"]):
        running.update([1, 2], [2, 4], by=library.Series(batch, dtype=kind))
    assert [row.group for row in running.result().rows] == [None, *sizes]
