"""Dask and Spark frames give what the same rows give in memory."""

import dataclasses
import os
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import lossmith as ls
from lossmith.engine.threads import thread_count
from support import close, refuses

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*pandas:FutureWarning:pyspark"),
    pytest.mark.filterwarnings("ignore::ResourceWarning"),  # PySpark leaves sockets to be collected
]

CLASSES = ["cat", "dog", "eel"]


@pytest.fixture
def rows():
    rng, n = np.random.default_rng(0), 600
    y = rng.gamma(4, 10, n)
    columns = {
        "y": y,
        "old": y + rng.normal(0, 5, n),
        "new.v2": y + rng.normal(0, 4, n),
        "w": rng.uniform(0.5, 2, n),
        "region": rng.choice(["NA", "007", "south"], n),
        "shop": rng.integers(0, 40, n),
        "animal": np.sort(rng.choice(CLASSES, n)),  # so most partitions lack a class
    }
    return pd.DataFrame(columns | dict(zip(CLASSES, rng.dirichlet([1, 1, 1], n).T, strict=True)))


def cut(rows, edges=(0, 0, 1, 100, 350, 600)):
    return [rows[start:stop] for start, stop in pairwise(edges)]


def assert_same(found, expected):
    assert len(found.rows) == len(expected.rows)
    for mine, theirs in zip(found.rows, expected.rows, strict=True):
        for field in dataclasses.fields(mine):
            a, b = getattr(mine, field.name), getattr(theirs, field.name)
            assert a == (close(b, abs=1e-13) if isinstance(b, float) else b), (field.name, mine)


def test_the_default_preset_by_group_with_weights(spread, rows):
    options = {"sample_weight": "w", "by": "region"}
    report = ls.evaluate("Y", "new.v2", data=spread(cut(rows)), **options)
    assert_same(report, ls.evaluate("y", "new.v2", data=rows, **options))
    assert report["r2"] == close(sk.r2_score(rows.y, rows["new.v2"], sample_weight=rows.w))


def test_curves_matrices_and_each_class(spread, rows):
    rows = rows.assign(is_cat=(rows.animal == "cat").astype(int))
    data, w = spread(cut(rows)), {"sample_weight": rows.w}
    table = ls.curve("is_cat", "cat", ["recall"], data=data, sample_weight="w")
    assert table["recall"] == close(sk.precision_recall_curve(rows.is_cat, rows.cat, **w)[1])
    picked = rows[CLASSES].idxmax(axis=1)
    matrix = ls.confusion_matrix("animal", CLASSES, data=data, sample_weight="w")
    assert matrix == close(sk.confusion_matrix(rows.animal, picked, **w))
    arguments = "animal", CLASSES, ["f1(average=None)", "mcc", "roc_auc_ovo"]
    assert_same(ls.evaluate(*arguments, data=data), ls.evaluate(*arguments, data=rows))


def test_a_long_table_and_a_search(spread, rows):
    rows = rows.assign(old=rows.old + 30 * (rows.region == "007"), id=rows.index)
    table = rows.melt(["y", "id", "region"], ["old", "new.v2"], "name", "p")
    data = spread(cut(table, (0, 450, 1200)))
    found = ls.evaluate("y", "p", "mae", data=data, model="name", item="id", search="region")
    assert [row.value for row in found.rows] == close(
        [sk.mean_absolute_error(rows.y, rows[name]) for name in ("old", "new.v2")]
    )
    assert [(x.model, x.conditions) for x in found.segments.rows] == [("old", "region is '007'")]


def test_a_comparison_with_clusters_and_a_custom_loss(spread, rows):
    cost = 3.0

    @ls.objective
    def shortfall(y, p):
        return np.maximum(cost * (y - p), p - y)

    arguments = "y", {"old": "old", "new": "new.v2"}, [shortfall, "rmse"]
    found = ls.compare(*arguments, data=spread(cut(rows)), cluster="shop")
    assert_same(found, ls.compare(*arguments, data=rows, cluster="shop"))
    error = rows.y - rows.old
    assert found.scores.rows[0].value == close(np.maximum(cost * error, -error).mean())


def test_a_leaderboard_of_ready_made_scores(spread, rows):
    arguments = None, {name: name for name in CLASSES}, ["mean_score"]
    found = ls.compare(*arguments, data=spread(cut(rows)), sample_weight="w")
    expected = ls.compare(*arguments, data=rows, sample_weight="w")
    assert_same(found, expected)
    assert [x.p_value for x in found.ranking()] == close([x.p_value for x in expected.ranking()])
    assert found.scores["cat", "mean_score"] == close(np.average(rows.cat, weights=rows.w))


def test_a_period_may_span_partitions(spread, rows):
    rows["day"] = pd.Timestamp("2024-02-10") + pd.to_timedelta(rows.shop, "D")
    rows["day"] = rows["day"].dt.as_unit("us")  # Spark has no nanoseconds
    arguments = "y", {"old": "old", "new": "new.v2"}, ["mae", "rmse"]
    found = ls.compare(*arguments, data=spread(cut(rows)), time="day")
    assert_same(found, ls.compare(*arguments, data=rows, time="shop"))


def test_partitions_that_lack_a_class_or_every_label(spread, rows):
    classes = ["1", "2", "4+"]  # which only a truth of text shows to be text
    names = dict(zip(CLASSES, classes, strict=True))
    rows = rows.rename(columns=names).replace({"animal": names})
    rows.loc[:99, "animal"] = None
    report = ls.evaluate("animal", classes, data=spread(cut(rows)), nan_policy="omit")
    kept = rows[100:]
    assert any("100 rows" in note for note in report.notes)
    assert_same(report, ls.evaluate("animal", classes, data=kept))
    assert report["log_loss"] == close(sk.log_loss(kept.animal, kept[classes].to_numpy()))


def test_the_first_bad_row_is_named_with_its_partition(spread, rows):
    rows.loc[[107, 500], "old"] = np.inf
    with refuses("'old'", "row 7 of partition 3"):
        ls.evaluate("y", "old", data=spread(cut(rows)))


@pytest.mark.parametrize("details", [True, False])
def test_the_page_names_the_worst_row(spread, rows, details, tmp_path):
    rows.loc[355, "old"] = 1e4
    report = ls.evaluate("y", "old", "mae", data=spread(cut(rows, (0, 350, 600))), details=details)
    report.to_html(tmp_path / "page.html")
    assert "row 5 of partition 1" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_what_cannot_be_scored_is_refused(spread, rows):
    frame = spread(cut(rows, (0, 0)))
    with refuses("no rows"):
        ls.evaluate("y", "old", data=frame)
    with refuses("no column 'olde'", "Did you mean 'old'"):
        ls.evaluate("y", "olde", data=frame)
    with refuses("time_ordered", "time="):
        ls.compare("y", {"a": "old", "b": "w"}, data=frame, time_ordered=True)


def test_spark_vectors_and_decimals(session):
    from pyspark.ml.linalg import Vectors

    rows = [
        (0.0, Vectors.dense(0.5, 0.25, 0.25), Decimal("1.5")),
        (2.0, Vectors.sparse(3, {0: 0.2, 2: 0.8}), Decimal("0.5")),
    ]
    frame = session.createDataFrame(rows, ["label", "probability", "w"])
    report = ls.evaluate("label", "probability", "log_loss", data=frame, sample_weight="w", ci=None)
    assert report["log_loss"] == close(-(1.5 * np.log(0.5) + 0.5 * np.log(0.8)) / 2)


def test_spark_counts_rows_across_the_pieces_of_a_partition(session):
    numbers = session.range(700_000, numPartitions=1)
    frame = numbers.selectExpr("id as y", "nullif(id, 690000) as p")
    with refuses("row 690000 of partition 0"):
        ls.evaluate("y", "p", "mae", data=frame, ci=None)


def test_spark_merges_in_a_tree(session):
    frame = session.range(100, numPartitions=18).selectExpr("id as y", "0 as p")
    assert ls.evaluate("y", "p", "mae", data=frame)["mae"] == close(49.5)


def test_the_preset_is_that_of_the_whole_column(client):
    import dask.dataframe as dd

    parts = [
        pd.DataFrame({"y": [np.nan, np.nan], "p": [0.3, 0.6]}),
        pd.DataFrame({"y": [True, False, True, False], "p": [0.9, 0.2, 0.4, 0.45]}),
    ]
    frame = dd.from_map(lambda k: parts[k], range(2), meta=parts[1][:0], enforce_metadata=False)
    report = ls.evaluate("y", "p", data=frame, nan_policy="omit", ci=None)
    assert report["roc_auc"] == 0.75


def test_a_task_keeps_to_one_thread(rows):
    dask, dd = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    from lossmith.evaluation.distributed.job import PartitionJob

    seen, before, fold = set(), thread_count(), PartitionJob._fold
    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="threads"):
        patch.setattr(PartitionJob, "_fold", lambda *args: seen.add(thread_count()) or fold(*args))
        ls.evaluate("y", "old", data=dd.from_pandas(rows, npartitions=4))
    assert (seen, thread_count()) == ({1}, before)


def test_a_dask_worker_that_stops_in_mid_run_changes_nothing(dask, rows, tmp_path):
    stopped, driver = tmp_path / "stopped", os.getpid()

    def stop_once(part):
        if 450 in part.index and not stopped.exists() and os.getpid() != driver:
            stopped.touch()
            os._exit(1)
        return part

    frame = dask(cut(rows, range(0, 601, 15))).map_partitions(stop_once, meta=rows[:0])
    arguments = "y", "old", ["regression", "median_absolute_error"]
    assert_same(ls.evaluate(*arguments, data=frame), ls.evaluate(*arguments, data=rows))
    assert stopped.exists()


def test_columns_outputs_and_units_that_span_partitions(spread, rows):
    @ls.objective(outputs={"mean": "identity", "sd": "log"}, columns=["price"])
    def dear(y, mean, sd, *, price):
        return price * (np.log(sd) + ((y - mean) / sd) ** 2 / 2)

    options = {"columns": {"price": "cat"}, "per": "shop", "by": "region"}
    report = ls.evaluate("y", ["old", "w"], dear, data=spread(cut(rows)), **options)
    losses = rows["cat"] * (np.log(rows.w) + ((rows.y - rows.old) / rows.w) ** 2 / 2)
    assert report["dear"] == close(losses.groupby(rows.shop).mean().mean())
    assert_same(report, ls.evaluate("y", ["old", "w"], dear, data=rows, **options))
