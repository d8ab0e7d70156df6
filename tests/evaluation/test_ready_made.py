import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import lossmith as ls

RANDOM = np.random.default_rng(0)
MARKS = {"a": RANDOM.normal(3, 1, 120), "b": RANDOM.normal(3.6, 1, 120)}
WIDE = pd.DataFrame({"item": np.arange(120), "topic": np.arange(120) % 10, **MARKS})
LONG = WIDE.melt(["item", "topic"], var_name="model", value_name="mark")
NAMES = {"a": "a", "b": "b"}


def of_long(frame, function=ls.compare, **options):
    return function(None, "mark", ["mean_score"], data=frame, model="model", item="item", **options)


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.to_pandas(), expected.to_pandas(), check_dtype=False)


@pytest.mark.parametrize("metric", [ls.mean_score, ls.mean_loss])
def test_a_direct_call(metric):
    a, w = MARKS["a"], np.arange(120)
    assert metric(a) == metric(None, a) == pytest.approx(a.mean())
    assert metric(a, sample_weight=w) == pytest.approx(np.average(a, weights=w))
    assert metric([1, 0, 0], per=[1, 2, 2]) == 0.5


def test_the_direction_is_the_metrics():
    found = ls.compare(None, MARKS, ["mean_score", "mean_loss"])
    assert list(map(found.verdict, found.rows)) == ["better", "worse"]
    assert (found.best("mean_score"), found.best("mean_loss")) == (["b"], ["a"])
    assert found.rows[0].p_value == pytest.approx(stats.ttest_rel(*MARKS.values()).pvalue)
    found.require("mean_score not worse", "mean_score>3")
    with pytest.raises(ls.RequirementError):
        found.require("mean_loss not worse")
    assert found.to_html()


def test_passes_and_fails_are_proportions():
    old, new = np.arange(60) < 40, (np.arange(60) > 1) & (np.arange(60) < 49)
    found = ls.compare(None, {"old": old, "new": new}, ["mean_score"], by=np.arange(60) // 30)
    assert found.rows[0].p_value == pytest.approx(stats.binomtest(2, 11).pvalue)
    for row in found.scores.rows:  # one is of 30 passes in 30
        expected = proportion_confint(round(row.value * row.n), row.n, method="wilson")
        slack = 0.01 if row.n * (1 - row.value) == pytest.approx(2) else 1e-6  # for Poisson's bound
        assert (row.low, row.high) == pytest.approx(expected, abs=slack)


def test_marks_that_are_all_1_in_a_segment_are_no_proportion():
    report = ls.evaluate(None, [1] * 10 + [2, 5] * 5, ["mean_score"], by=[0] * 10 + [1] * 10)
    assert report.rows[1].low is None


def test_a_few_ruined_passes_fail_the_gate():
    old = np.arange(400) % 50 != 49
    new, by = old & (np.arange(400) > 3), np.arange(400) > 3
    with pytest.raises(ls.RequirementError, match="far worse"):
        ls.compare(None, {"old": old, "new": new}, ["mean_score"], by=by).require("not worse")


def test_batches_files_and_frames_agree(tmp_path):
    expected = ls.compare(None, MARKS, ["mean_score"], cluster=WIDE.topic.to_numpy())
    running = ls.Accumulator(["mean_score"])
    for part in (WIDE[:50], WIDE[50:]):
        running.update(None, {"a": part.a, "b": part.b}, cluster=part.topic)
    assert_same(running.compare(), expected)
    WIDE.to_csv(tmp_path / "wide.csv")
    for data in (WIDE, tmp_path / "wide.csv"):
        assert_same(ls.compare(None, NAMES, ["mean_score"], data=data, cluster="topic"), expected)


def test_many_small_batches():
    running = ls.Accumulator(["mean_loss"])
    for part in np.split(MARKS["a"], 12):
        running.update(None, part)
    running.load_state_dict(running.state_dict())
    assert running.result()["mean_loss"] == pytest.approx(MARKS["a"].mean())


@pytest.mark.parametrize(
    ("y", "p", "metrics", "cause"),
    [
        (None, [1, 2], None, "name the metric mean_score"),
        (None, [1, 2], ["mae"], "Give y_true"),
        (None, [1, 2], ["mae", "mean_score"], "mae needs y_true"),
        ([1, 2], [1, 2], ["mean_score"], "takes no y_true"),
        (None, [[1, 2], [3, 4]], ["mean_score"], "one score a row"),
        (None, [1, np.nan], ["mean_score"], "y_pred.*missing"),
    ],
)
def test_refusals(y, p, metrics, cause):
    with pytest.raises(ls.InputError, match=cause):
        ls.evaluate(y, p, metrics)


class TestLongTables:
    def test_they_give_what_the_wide_table_does(self, tmp_path):
        import polars as pl

        expected = ls.compare(None, NAMES, ["mean_score"], data=WIDE, cluster="topic", baseline="b")
        shuffled = LONG.sample(frac=1, random_state=0)
        shuffled.to_parquet(path := tmp_path / "long.parquet")
        for data in (shuffled, path, pl.scan_parquet(path)):
            assert_same(of_long(data, cluster="topic", baseline="b"), expected)
        wide = ls.evaluate(None, NAMES, ["mean_score"], data=WIDE, by="topic")
        assert_same(of_long(LONG, ls.evaluate, by="topic"), wide)

    def test_with_a_truth_that_must_agree(self):
        frame, roles = LONG.assign(y=LONG.item / 40), {"model": "model", "item": ["topic", "item"]}
        found = ls.compare("y", "mark", ["mae"], data=frame, **roles)
        assert_same(found, ls.compare(np.arange(120) / 40, MARKS, ["mae"]))
        assert found.to_html()
        frame.loc[125, "y"] = 0
        with pytest.raises(ls.InputError, match=r"'y' must be the same.*item 5 / 5.*row 5 and"):
            ls.compare("y", "mark", ["mae"], data=frame, **roles)

    def test_lacking_items_are_counted(self):
        frame = LONG.drop([3, 4, 130])
        with pytest.raises(ls.InputError, match=r"'a' lacks 2 of 120 items.*'b' lacks 1 of"):
            of_long(frame)
        found = of_long(frame, nan_policy="omit")
        assert found.rows[0].n == 117 and "Left out 3 items" in str(found)
        with pytest.raises(ls.InputError, match="needs every row"):
            found.require("not worse")

    def test_a_search_for_weak_segments(self):
        found = of_long(LONG[::-1], search="topic", baseline="a")
        expected = ls.compare(None, NAMES, ["mean_score"], data=WIDE[::-1], search="topic")
        assert found.segments.to_dict() == expected.segments.to_dict()

    def test_duplicates_are_named(self):
        with pytest.raises(ls.InputError, match="item 7 of model 'b', on row 127 and row 240"):
            of_long(pd.concat([LONG, LONG[127:128]]))

    def test_a_missing_score_is_named_by_model_and_item(self):
        with pytest.raises(ls.InputError, match=r"of model 'b' has 1 row.*item 7"):
            of_long(LONG.assign(mark=LONG.mark.where(LONG.index != 127)))

    def test_columns_side_by_side(self):
        options = {"by": ["topic", "half"], "side_by_side": True}
        found = of_long(LONG.assign(half=LONG.item // 60), **options)
        wide = WIDE.assign(half=WIDE.item // 60)
        assert_same(found, ls.compare(None, NAMES, ["mean_score"], data=wide, **options))
        found.require("not worse")

    def test_an_item_needs_a_label(self):
        with pytest.raises(ls.InputError, match="'item' has no label on row 0"):
            of_long(LONG.assign(item=LONG.item.where(LONG.item > 0)))
