import json

import numpy as np
import pandas as pd
import pytest

RANDOM = np.random.default_rng(0)
WIDE = pd.DataFrame({"id": np.arange(80), "y": 0.0, "old": RANDOM.normal(size=80)})
WIDE["new"] = 3 * WIDE.old


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    WIDE.to_csv("wide.csv", index=False)


def test_a_long_table_of_passes(run):
    rows = [(m, q, q < n) for m, n in {"a": 20, "b": 38, "c": 37}.items() for q in range(40)]
    pd.DataFrame(rows, columns=["llm", "q", "ok"])[:-1].to_csv("long.csv", index=False)
    command = [
        "compare",
        "long.csv",
        "--pred",
        "ok",
        "--model",
        "llm",
        "--item",
        "q",
        "-m",
        "mean_score",
    ]
    refused = run(*command)
    assert refused.status == 2 and "'c' lacks 1 of 40" in refused.err
    assert "--nan-policy omit" in refused.err
    found = json.loads(run(*command, "--nan-policy", "omit", "--format", "json").out)
    assert [x["model"] for x in found["ranking"] if x["is_best"]] == ["b", "c"]


def test_no_truth_needs_a_direction(run):
    result = run("score", "wide.csv", "--pred", "old")
    assert result.status == 2 and "Give --truth" in result.err
    assert run("score", "wide.csv", "--pred", "old", "--require", "mean_loss<1").status == 0


@pytest.mark.parametrize("scoring", ["--truth y -m mae", "-m mean_loss"])
def test_each_model_has_its_own_file(run, scoring):
    for name in ("old", "new"):
        own = WIDE[["id", name]].rename(columns={name: "p"})
        own.sample(frac=1, random_state=len(name)).to_csv(f"{name}.csv", index=False)
    WIDE[["id", "y"]].to_csv("truth.csv", index=False)
    joined = "--pred-file old=old.csv --pred-file new=new.csv --on id --pred p"
    command = f"compare truth.csv {scoring} {joined}".split()
    expected = run(*f"compare wide.csv {scoring} --pred old --pred new".split())
    assert (expected.status, run(*command).out) == (0, expected.out)
    assert run(*command, "--html", "new.csv").status == 2
    own[1:].to_csv("new.csv", index=False)
    assert "of new.csv: 1 id with no prediction" in run(*command).err


def test_against_a_saved_report(run, tmp_path):
    command = ["score", "wide.csv", "--truth", "y", "-m", "mae", "--pred"]
    (tmp_path / "then.json").write_text(run(*command, "old", "--format", "json").out)
    gate = "--against", "then.json", "--require", "not worse"
    assert run(*command, "old", *gate, "--html", "page.html").status == 0
    worse = run(*command, "new", *gate)
    assert worse.status == 1 and "worse than old (saved)" in worse.err
    assert run(*command, "old", *gate, "--html", "then.json").status == 2
    assert "Cannot read 'none.json'" in run(*command, "old", "--against", "none.json").err


def test_the_saved_metrics_are_the_default(run, tmp_path):
    WIDE.assign(y=WIDE.old > 0, p=WIDE.old > 0.3).to_csv("classes.csv", index=False)
    command = ["score", "classes.csv", "--truth", "y", "--pred", "p", "--format", "json"]
    then = run(*command, "-m", "fbeta(beta=2, average=None)", "-m", "mcc").out
    (tmp_path / "then.json").write_text(then)
    names = [row["metric"] for row in json.loads(then)["rows"]]
    for rule in ("not worse", f"{names[0]} not worse"):
        now = run(*command, "--against", "then.json", "--require", rule)
        assert (now.status, [row["metric"] for row in json.loads(now.out)["rows"]]) == (0, names)
    assert "Only the saved report has" in run(*command, "--against", "then.json", "-m", "mcc").out
    (tmp_path / "own.py").write_text("open('ran', 'w')")
    (tmp_path / "then.json").write_text(then.replace('"mcc"', '"own.py:mcc"'))
    assert "not in the catalogue" in run(*command, "--against", "then.json").err
    assert not (tmp_path / "ran").exists()


def test_a_long_table_counts_items_and_its_csv_has_the_answer(run):
    WIDE.melt("id", ["y", "old", "new"]).to_csv("long.csv", index=False)
    command = "compare long.csv --pred value --model variable --item id -m mean_score"
    shown = run(*command.split(), "--by", "id").out
    assert "\n80 items\n" in shown and " items " in shown and " rows " not in shown
    assert run(*command.split(), "--format", "csv").err.startswith("Of the 3 models")


def test_many_failures_are_counted(run):
    rule = "mean_loss>99 in every segment"
    lines = run("score", "wide.csv", "--pred", "old", "--by", "id", "--require", rule).err
    assert len(lines.splitlines()) == 21 and "61 more failures" in lines
