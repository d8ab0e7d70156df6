import csv
import json

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def path(tmp_path):
    old, new = np.random.default_rng(0).normal(size=(2, 900))
    shop = np.tile(["a", "b", "c"], 300)
    frame = pd.DataFrame({"y": 0, "old": old, "new": new * np.where(shop == "b", 5, 1)})
    frame.assign(shop=shop, size=np.arange(900) % 7).to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


@pytest.mark.parametrize("command", ["score", "compare"])
@pytest.mark.parametrize("form", ["table", "markdown", "csv", "json"])
def test_findings_are_in_every_format(run, path, command, form):
    options = f"--truth y --pred old --pred new -m mae --search shop,size --format {form}"
    result = run(command, path, *options.split())
    assert result.status == 0
    assert "shop is 'b'" in result.out
    if form == "json":
        (row,) = json.loads(result.out)["segments"]["rows"]
        baseline = "old" if command == "compare" else None
        assert (row["model"], row["baseline"], row["n"]) == ("new", baseline, 300)


def test_an_unknown_column_is_named(run, path):
    result = run("score", path, "--truth", "y", "--pred", "old", "--search", "shops")
    assert result.status == 2
    assert "'shops'" in result.err


def test_columns_side_by_side(run, path):
    options = "--truth y --pred old --pred new -m mae --by shop,size --side-by-side --format json"
    result = run("compare", path, *options.split(), "--require", "not worse")
    gaps = json.loads(result.out)["gaps"]["rows"]
    assert [(x["model"], x["column"], x["highest"]) for x in gaps if x["low"]] == [
        ("new", "shop", "b")
    ]
    assert (result.status, "shop / b" in result.err) == (1, True)


def test_the_winner_is_searched_on_its_own(run, tmp_path):
    errors = np.random.default_rng(0).normal(size=(3, 900))
    shop = np.tile(["a", "b", "c"], 300)
    table = {"y": 0, "shop": shop, "good": errors[0] * np.where(shop == "b", 3, 1)}
    pd.DataFrame(table | {"p": 9 * errors[1], "q": 9 * errors[2]}).to_csv(tmp_path / "rows.csv")
    command = "compare", tmp_path / "rows.csv", "--truth", "y", "-m", "mae", "--search", "shop"
    first = run(*command, "--pred", "good", "--pred", "p", "--pred", "q").out
    assert "Take care: good is weak where shop is 'b'" in first
    assert "of good is worse than that of the other rows" in first
    last = run(*command, "--pred", "p", "--pred", "q", "--pred", "good").out
    assert "Take care: good is weak where shop is 'b'" in last
    assert (
        "no weak segment of good against p." in run(*command, "--pred", "p", "--pred", "good").out
    )


def test_in_csv_an_interval_stands_beside_its_own_figure(run, path):
    command = "score", path, "--truth", "y", "--pred", "new", "-m", "mae", "--search", "shop"
    (score, segment) = csv.DictReader(run(*command, "--format", "csv").out.splitlines())
    assert float(score["low"]) < float(score["value"]) < float(score["high"])
    assert segment["low"] == segment["high"] == ""
    low, change, high = (float(segment[f"difference{end}"]) for end in ("_low", "", "_high"))
    assert low < change < high
