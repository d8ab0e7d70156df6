"""``--require``."""

import json

import numpy as np
import pytest
from scipy import stats

from support import SHARED

# The absolute errors of old are 2 and 3 in turn, and those of new 1 and 0.
ROWS = [f"{k},{k},{k + 2 + k % 2},{k + 1 - k % 2},7,1" for k in range(40)]


def save(folder, rows=ROWS):
    path = folder / "test.csv"
    path.write_text("\n".join(["id,y,old,new,flat,w", *rows]) + "\n")
    return path


@pytest.mark.parametrize(
    ("rules", "status"),
    [
        (["mae<0.5"], 1),
        (["mae <= .5"], 0),
        (["mae>5e-1"], 1),
        (["mean_absolute_error>=0.5", "r2>-1", "huber(delta=2)<0.26"], 0),
        (["huber(delta=2)<0.25", "mae<1"], 1),
    ],
)
@pytest.mark.parametrize("shown", [[], ["-m", "mse"]])
def test_limits_hold_whether_or_not_the_metric_is_named(run, tmp_path, rules, status, shown):
    rules = [f"--require={rule}" for rule in rules]
    result = run("score", save(tmp_path), "--truth=y", "--pred=new", *shown, *rules)
    assert (result.status, bool(result.err)) == (status, bool(status))


def test_a_failure_names_the_rule_and_the_model(run, tmp_path):
    options = "--truth=y --pred=old --pred=new --require=mae<1 --require=mse<9 --format=json"
    result = run("score", save(tmp_path), *options.split())
    assert (result.status, result.err) == (1, "Requirement failed: mae<1: mae of old is 2.5.\n")
    assert [r["passed"] for r in json.loads(result.out)["requirements"]] == [False, True]


@pytest.mark.parametrize("rule", ["r2<1", "r2>=1"])
def test_nan_fails(run, tmp_path, rule):
    result = run("score", save(tmp_path), "--truth=flat", "--pred=new", "--require", rule)
    assert (result.status, "is nan" in result.err) == (1, True)


@pytest.mark.parametrize("command", ["score", "compare"])
@pytest.mark.parametrize("policy", ["raise", "omit"])
@pytest.mark.parametrize("place", [0, 20, 40])
@pytest.mark.parametrize(
    "row", ["9,9,9,,7,1", "9,9,9,NA,7,1", "9,,9,99,7,1", "9,9,9,99,7,", "9,9,,,,"]
)
def test_blanking_a_row_never_passes(run, tmp_path, command, policy, place, row):
    path = save(tmp_path, [*ROWS[:place], row, *ROWS[place:]])
    options = f"--truth=y --pred=old --pred=new --weight=w --require=mae<9 --nan-policy={policy}"
    result = run(command, path, *options.split())
    assert (result.status, result.out) == (2, "")
    assert f"line {place + 2} of" in result.err
    assert "--nan-policy" not in result.err


@pytest.mark.parametrize(
    "rule",
    ["mae", "mae<", "<1", "mae==1", "mae<nan", "mae<1e999", "0<mae<1", "mae<1 or True", "maee<1",
     "regression<1", "not worse", "open('ran','w')<1", "huber(delta=open('ran','w'))<1"],
)  # fmt: skip
def test_rules_are_parsed_and_never_run(run, tmp_path, monkeypatch, rule):
    monkeypatch.chdir(tmp_path)
    result = run("score", save(tmp_path), "--truth=y", "--pred=new", "--require", rule)
    assert (result.status, result.out, (tmp_path / "ran").exists()) == (2, "", False)


@pytest.mark.parametrize(
    ("models", "rule", "status"),
    [
        ("old new", "not worse", 0),
        ("new old", "not worse", 1),
        ("y y", "not worse", 2),
        ("y id", "mae not worse", 0),
        ("new old", "mae not-worse", 1),
        ("new old", "max_error not worse", 1),
        ("old new", "mae<1", 0),
        ("new old", "mae<1", 1),
    ],
)
def test_compare(run, tmp_path, models, rule, status):
    models = [f"--pred={model}" for model in models.split()]
    assert run("compare", save(tmp_path), "--truth=y", *models, "--require", rule).status == status


@pytest.mark.parametrize("more", ["", "-m regression -m wape", "--require=max_error<99"])
def test_other_metrics_do_not_loosen_a_requirement(run, tmp_path, more):
    errors = np.tile([1, 3, 4, 2, 3], 7)
    assert 0.025 < stats.ttest_1samp(errors - 2.2, 0).pvalue < 0.05
    path = save(tmp_path, [f"{k},{k},{k + 2.2},{k + e},7,1" for k, e in enumerate(errors)])
    options = ["--truth=y", "--pred=old", "--pred=new", "--require=mae not worse", *more.split()]
    result = run("compare", path, *options)
    assert (result.status, "mae of new is significantly worse" in result.err) == (1, True)


def test_too_few_rows_to_test_do_not_pass(run, tmp_path):
    options = ["--truth=y", "--pred=new", "--pred=old", "--require=not worse"]
    result = run("compare", save(tmp_path, ROWS[:3]), *options)
    assert (result.status, "no valid test" in result.err) == (1, True)


def test_a_segment_that_got_worse_fails(run, tmp_path):
    path = save(tmp_path, [*ROWS, *(f"0,0,0,{2 + k % 2},8,1" for k in range(10))])
    options = ["--truth=y", "--pred=old", "--pred=new", "--require=mae not worse"]
    assert run("compare", path, *options).status == 0
    result = run("compare", path, *options, "--by=flat")
    assert (result.status, "in group 8" in result.err) == (1, True)


@pytest.mark.parametrize("metric", ["mae", "mse", "r2", ""])
@pytest.mark.parametrize(
    ("name", "by", "said"),
    [("three_blow_ups", [], "far worse"), ("small_group_worse", ["--by=g"], "in group b")],
)
def test_a_few_ruinous_rows_fail(run, name, by, said, metric):
    path = SHARED / "failing" / f"{name}.csv"
    if not path.exists():
        pytest.skip("The sample files are not here.")
    options = ["--truth=y", "--pred=old", "--pred=new", f"--require={metric} not worse", *by]
    result = run("compare", path, *options)
    assert (result.status, said in result.err) == (1, True)


@pytest.mark.parametrize(("margin", "status"), [("2.25", 1), ("2.3", 0), ("450%", 1), ("460%", 0)])
def test_a_margin(run, tmp_path, margin, status):
    """The differences are 1 and 3 in turn, so the bound is 2 + 1.685 / √39 = 2.27."""
    options = ["--truth=y", "--pred=new", "--pred=old", f"--require=mae not worse by {margin}"]
    assert run("compare", save(tmp_path), *options).status == status


@pytest.mark.parametrize("fault", [MemoryError, RuntimeError, EOFError, BaseException, SystemExit])
def test_no_error_looks_like_a_failed_requirement(run, tmp_path, monkeypatch, fault):
    def fail(*_, **__):
        raise fault(1)

    monkeypatch.setattr("lossmith.cli.score.evaluate", fail)
    result = run("score", save(tmp_path), "--truth=y", "--pred=new", "--require=mae<1")
    assert (result.status, result.out, "Error: " in result.err) == (2, "", True)


@pytest.mark.parametrize("rule", ["gap<0.4", "own.py:gap<0.4"])
def test_a_metric_of_ones_own(run, tmp_path, monkeypatch, rule):
    monkeypatch.chdir(tmp_path)
    code = "import lossmith as ls\n@ls.objective\ndef gap(y, p):\n    return abs(y - p)\n"
    (tmp_path / "own.py").write_text(code)
    options = ["--truth=y", "--pred=new", "-m", "own.py:gap", "--require", rule]
    result = run("score", save(tmp_path), *options)
    assert (result.status, "gap of new is 0.5" in result.err) == (1, True)
