import csv
import io
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lossmith as ls
from support import close, refuses

N = 4000
random = np.random.default_rng(5)
FRAME = pd.DataFrame(
    {
        "region": random.choice(["north", "south", "east", "west"], N),
        "age": random.integers(20, 30, N),
        "income": np.where(random.random(N) < 0.1, np.nan, random.random(N)),
        "member": random.random(N) < 0.5,
        "day": pd.Timestamp("2024-03-01") + pd.to_timedelta(random.integers(20, size=N), "D"),
    }
)
Y, NOISE, OTHER = random.normal(size=(3, N)) * [[9], [1], [1]]
EAST = (FRAME.region == "east").to_numpy()


def off(mask, times=4):
    return Y + NOISE * np.where(mask, times, 1)


def found(*arguments, features=FRAME, **options):
    rows = ls.find_segments(*arguments, features=features, **options).rows
    return [(row.conditions, row.n) for row in rows]


IN_EAST = [("region is 'east'", EAST.sum())]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("region is in ('east', 'west')", "region in ('east', 'west')"),
        ("region is not 'east'", "region != 'east'"),
        ("23 <= age < 26", "23 <= age < 26"),
        ("age is 24", "age == 24"),
        ("income >= 0.8", "income >= 0.8"),
        ("income is missing", "income != income"),
        ("day < 2024-03-05", "day < '2024-03-05'"),
        (
            "region is 'east' and age >= 25 and member is True",
            "region == 'east' & age > 24 & member",
        ),
    ],
)
def test_it_names_the_planted_rows_once(text, query):
    mask = FRAME.eval(query).to_numpy()
    assert found(Y, Y + np.abs(NOISE) + 6 * mask, "mae") == [(text, mask.sum())]


def test_separate_segments_come_strongest_first():
    young = ((FRAME.age == 20) & ~EAST).to_numpy()
    rows = found(Y, Y + np.abs(NOISE) + 4 * EAST + 2 * young, "mae")
    assert [text for text, _ in rows] == ["region is 'east'", "age is 20"]


@pytest.mark.parametrize(
    ("metric", "inside", "outside"),
    [("mae", 3, 1), ("mse", 9, 1), ("rmse", 3, 1), ("r2", 1 - 9 / Y.var(), 1 - 1 / Y.var())],
)
def test_the_figures_are_in_the_units_of_the_metric(metric, inside, outside):
    (row,) = ls.find_segments(Y, Y + 1 + 2 * EAST, metric, features=FRAME).rows
    assert (row.value, row.reference) == close((inside, outside), 1e-9)
    assert row.low < row.difference == close(inside - outside, 1e-9)
    assert row.difference < row.high
    assert row.low * row.high > 0


def test_classes_and_reading_options():
    labels, logits = np.where(Y > 0, "yes", "no"), np.where(EAST, NOISE, Y + NOISE)
    for metric in ("accuracy", "log_loss"):
        assert found(labels, -logits, metric, raw=True, pos_label="no") == IN_EAST


def test_a_users_objective_with_a_column_and_one_with_outputs():
    @ls.objective(columns=["price"])
    def cost(y, p, price):
        return price * (y - p) ** 2

    assert found(Y, Y + NOISE, cost, columns={"price": 1 + 9 * EAST}) == IN_EAST
    assert found(Y, np.c_[off(EAST), np.ones(N)], "normal_nll") == IN_EAST
    assert found(np.c_[Y, Y], np.c_[Y + OTHER, off(EAST)], "mae") == IN_EAST


def test_two_models_show_only_where_the_new_one_is_worse():
    old = Y + 2 * OTHER
    assert found(Y, {"old": old, "new": off(EAST)}, "mae") == IN_EAST
    assert found(Y, {"old": old, "new": off(EAST, 1.7)}, "mae") == []  # better, though less so
    assert found(Y, {"old": Y + OTHER / 2, "new": Y + NOISE}, "mae") == []  # worse everywhere


def test_weights_and_omitted_rows():
    is_old = (FRAME.age > 26).to_numpy()
    p = off(EAST | is_old)
    expected = [("region is 'east'", (EAST & ~is_old).sum())]
    assert found(Y, p, "mae", sample_weight=~is_old * random.uniform(1, 2, N)) == expected
    assert found(Y, np.where(is_old, np.nan, p), "mae", nan_policy="omit") == expected
    with refuses("missing"):
        found(Y, np.where(is_old, np.nan, p), "mae")


def test_what_clusters_share_by_chance_is_no_finding():
    counts = np.zeros(2)
    for seed in range(10):
        rng, cluster = np.random.default_rng(seed), np.arange(1200) // 30
        errors = rng.lognormal(size=40)[cluster] * rng.random(1200)
        features = {"size": rng.random(40)[cluster]}
        counts += [
            bool(found(0 * errors, errors, "mae", features=features, **options))
            for options in ({}, {"cluster": cluster}, {"time": cluster})[:: 1 + seed % 2][:2]
        ]
    assert counts[0] >= 9
    assert counts[1] <= 1
    assert found(Y, off(EAST), "mae", cluster=np.arange(N) // 20) == IN_EAST


def test_noise_is_seldom_reported_and_intervals_cover():
    features, reports, covers = FRAME[["region", "age"]][:800], 0, 0
    for seed in range(40):
        errors = np.random.default_rng(seed).exponential(size=800)
        reports += bool(found(0 * errors, errors, "mae", features=features))
        errors *= 1 + 2 * EAST[:800]
        row = ls.find_segments(0 * errors, errors, "mae", features=features[["region"]]).rows[0]
        covers += row.low < 2 < row.high
    assert reports <= 3
    assert covers >= 35


def test_the_seed_alone_decides_the_split():
    a, b, c = (ls.find_segments(Y, off(EAST), "mae", features=FRAME, seed=k) for k in (1, 1, 2))
    assert a == b == pickle.loads(pickle.dumps(a))
    assert a.rows[0].difference != c.rows[0].difference


def test_every_kind_of_table_gives_the_same(tmp_path):
    p = off(EAST & (FRAME.day > "2024-03-10") | FRAME.income.isna())
    expected, names = ls.find_segments(Y, {"p": p}, "mae", features=FRAME).rows, list(FRAME)
    assert len(expected) == 2
    whole = FRAME.assign(y=Y, p=p)
    whole[:1000].to_csv(tmp_path / "a.csv", index=False)
    whole[1000:].to_csv(tmp_path / "b.csv", index=False)
    for data in (whole, pl.from_pandas(whole).lazy(), pa.table(whole), tmp_path / "*.csv"):
        assert ls.find_segments("y", "p", "mae", features=names, data=data).rows == expected
    assert ls.evaluate(Y, {"p": p}, ["max_error", "mae"], search=FRAME).segments.rows == expected


@pytest.mark.parametrize("rows", [1, 2, 9])
def test_a_few_rows_or_constant_columns_give_nothing(rows):
    features = {"same": np.ones(rows), "none": np.full(rows, np.nan), "text": ["a"] * rows}
    result = ls.find_segments(Y[:rows], NOISE[:rows], "mae", features=features)
    assert result.rows == []
    assert "too few rows" in str(result)
    assert found(Y, Y, "mae") == []


def test_refusals_name_the_cause():
    for metric, reason in {
        "median_absolute_error": "mean of a loss for each row",
        "explained_variance": "mean of a loss for each row",
        "bias": "neither higher nor lower",
    }.items():
        with refuses(metric, reason):
            found(Y, NOISE, metric)
    with refuses("each output"):
        found(np.c_[Y, Y], np.c_[NOISE, OTHER], "rmse")
    with refuses("infinite in 1 row"):
        found([0, 1], [1.0, 0.5], "log_loss", features={"x": [1, 2]})
    with refuses("Feature 'region'", "unequal lengths"):
        found(Y[:9], NOISE[:9], "mae")
    with refuses("indexes"):
        found(pd.Series(Y), NOISE, "mae", features=FRAME[::-1])
    for day in ("02/04/2024", "4/2/2024", "02.04.2024"):
        with refuses("Feature 'day'", "ISO"):
            found([1], [2], "mae", features={"day": [day]})
    with refuses("need data="):
        found(Y, NOISE, "mae", features=["region"])
    with refuses("per="):
        ls.evaluate(Y, NOISE, "mae", per=FRAME.age, search=FRAME)


def test_conditions_stay_text():
    label = "<b>|\x1b[2J\n"
    features = {"=cmd": np.where(EAST, label, "plain")}
    report = ls.evaluate(Y, {"=p": off(EAST)}, "mae", search=features)
    text = f"'=cmd' is {label!r}"
    assert json.loads(report.to_json())["segments"]["rows"][0]["conditions"] == text
    assert text in str(report)
    assert r"&lt;b>\|" in report.to_markdown()
    for table in (report, report.segments):
        last = list(csv.DictReader(io.StringIO(table.to_csv())))[-1]
        assert (last["conditions"], last["model"]) == (text, "'=p")


def test_ready_made_scores_in_a_long_table():
    marks = {"old": NOISE, "new": OTHER + 1 - 3 * EAST}
    assert found(None, marks, "mean_score") == IN_EAST
    long = pd.concat(FRAME.assign(name=k, mark=x, id=range(N)) for k, x in marks.items())
    options = {"data": long, "model": "name", "item": "id", "search": ["region", "age"]}
    result = ls.compare(None, "mark", "mean_score", by="region", side_by_side=True, **options)
    assert [(x.conditions, x.baseline) for x in result.segments.rows] == [(IN_EAST[0][0], "old")]
    assert result.gaps.rows[1].lowest == "east"


def test_times_with_a_zone_are_shown_in_utc():
    times = FRAME.day.dt.tz_localize("UTC").dt.tz_convert("America/Lima")
    is_early = FRAME.day < "2024-03-05"
    expected = [("t < 2024-03-05", is_early.sum())]
    for column in (times, pl.from_pandas(times), pa.array(times)):
        assert found(Y, off(is_early, 9), "mae", features={"t": column}) == expected


def test_numbers_stay_numbers_beside_an_infinite_one():
    ratio = np.where(EAST, np.inf, FRAME.age)
    assert found(Y, off(ratio > 27, 9), "mae", features={"x": ratio})[0][0] == "x >= 28"
    assert found(Y, off(EAST), "mae", features={"x": ratio})[0][0] == "x is inf"


def test_a_long_table_is_searched_model_by_model():
    topic = np.tile(["law", "maths"], 200)
    passes = {"old": np.arange(400) % 5 > 0, "new": topic == "law"}
    table = pd.DataFrame(passes).assign(topic=topic).reset_index().melt(["index", "topic"])
    long = {"data": table, "model": "variable", "item": "index"}
    (row,) = ls.find_segments(None, "value", "mean_score", features=["topic"], **long).rows
    assert (row.model, row.conditions, row.n) == ("new", "topic is 'maths'", 200)
    assert (repr(row.value), row.reference) == ("0.0", 1)


def test_a_model_that_wins_on_most_rows_of_a_segment_and_loses_more_on_a_few_is_found():
    random, n = np.random.default_rng(0), 60_000
    claims, area = random.poisson(0.07, n), random.integers(20, size=n)
    new = np.where(area == 3, 0.015, 0.07) * random.lognormal(0, 0.1, n)
    models = {"old": np.full(n, 0.07), "new": new}
    found = ls.find_segments(claims, models, "poisson_deviance", features={"area": area})
    assert [row.conditions for row in found.rows] == ["area is 3"]
