import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep

import lossmith as ls
from damage import damaged_copies

STORED = Path(__file__).parent / "stored"
DIABETES = Path(__file__).parents[2] / "examples/diabetes.csv"


def week(seed, spread=1.0, rows=600, metrics=("mae", "rmse"), **options):
    y, errors = np.random.default_rng(seed).normal(size=(2, rows))
    return ls.evaluate(y, y + errors * spread, metrics, **options)


def test_means_get_about_welchs_test():
    old, new = np.random.default_rng(0).normal([[0], [0.08]], size=(2, 2000))
    reports = (ls.evaluate(None, x, ["mean_loss"]) for x in (old, new[:1500]))
    (row,) = ls.compare_reports(*reports).rows
    expected = stats.ttest_ind(new[:1500], old, equal_var=False)
    assert (row.low, row.high) == pytest.approx(expected.confidence_interval(), abs=0.002)
    assert row.p_value == pytest.approx(expected.pvalue, rel=0.3)


def test_proportions_get_newcombes_interval():
    old = ls.evaluate(None, np.arange(80) < 70, ["mean_score"])
    new = ls.evaluate(None, np.arange(50) < 50, ["mean_score"])
    (row,) = ls.compare_reports(old, new).rows
    expected = confint_proportions_2indep(50, 50, 70, 80, method="newcomb")
    assert (row.low, row.high) == pytest.approx(expected)


def test_the_rules_of_a_comparison():
    ls.compare_reports(week(0), week(1)).require("not worse", "mae not worse by 20%", "mae<1")
    for rule, spread in (("not worse", 1.3), ("mae not worse by 1%", 1.0)):
        with pytest.raises(ls.RequirementError):
            ls.compare_reports(week(0), week(1, spread)).require(rule)


def test_a_few_ruinous_rows_fail():
    found = ls.compare_reports(week(0), week(1, np.where(np.arange(600) < 2, 1e4, 1)))
    for rule in ("mae not worse", "rmse not worse"):
        with pytest.raises(ls.RequirementError):
            found.require(rule)


def test_segments_are_matched_by_label():
    by = np.arange(600) % 3
    old, new = week(0, by=by.astype(str)), week(1, np.where(by == 0, 2, 1), by=by + 1)
    found = ls.compare_reports(old, new)
    assert {x.group for x in found.rows if found.verdict(x) == "worse"} == {None, 1}
    assert "lacks 1 group ('3')" in str(found) and "has 1 group ('0')" in str(found)
    assert found.to_html()


def test_a_metric_that_was_not_saved_cannot_pass():
    found = ls.compare_reports(week(0, metrics=["mae"]), week(1))
    found.require("mae not worse")
    with pytest.raises(ls.RequirementError, match="cannot be compared"):
        found.require("rmse not worse")
    with pytest.raises(ls.InputError, match="none of these metrics"):
        ls.compare_reports(week(0, metrics=["r2"]), week(1))


def test_its_own_json_serves_the_next_week(tmp_path):
    (path := tmp_path / "saved.json").write_text(ls.compare_reports(week(0), week(1)).to_json())
    assert ls.compare_reports(path, week(2)).rows == ls.compare_reports(week(1), week(2)).rows


def test_the_saved_level_is_allowed_for():
    (a, _), (b, _) = (ls.compare_reports(week(0, ci=x), week(1)).rows for x in (0.8, 0.95))
    assert (a.low, a.high) == pytest.approx((b.low, b.high), abs=0.002)


def test_one_of_several_saved_models():
    y = np.arange(50.0)
    old = ls.compare(y, {"a": y + y % 3, "b": y + y % 5}, ["mae"])
    same, other = (ls.evaluate(y, {name: y + y % 5}, ["mae"]) for name in "bc")
    assert ls.compare_reports(old, same)["mae"] == 0
    assert ls.compare_reports(old, other, baseline="a")["mae"] == pytest.approx(2 - 49 / 50)
    with pytest.raises(ls.InputError, match="no model 'c'"):
        ls.compare_reports(old, other)


@pytest.mark.parametrize("name", ["report-0.1.json", "report-1.json"])
def test_stored_reports_are_read(name):
    today = ls.evaluate("progression", "linear", data=DIABETES, by="sex")
    found = ls.compare_reports(STORED / name, today)
    assert [row.difference for row in found.rows] == pytest.approx([0] * 15, abs=1e-9)
    found.require("not worse")
    assert json.loads((STORED / "report-1.json").read_text()).keys() == today.to_dict().keys()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 2}', "later lossmith"),
        ("[]", "not the JSON"),
        ("a,b", "not the JSON"),
        ('{"rows": [{"model": "a"}]}', "it has no 'low'"),
    ],
)
def test_other_files_are_refused(tmp_path, text, cause):
    (path := tmp_path / "other.json").write_text(text)
    with pytest.raises(ls.InputError, match=cause):
        ls.compare_reports(path, week(0))


def test_a_limit_on_every_segment():
    report = ls.evaluate([0] * 4, [1, 1, 1, 5], ["mae"], by=list("aaab"))
    report.require("mae<3", "mae<=5 in every segment")
    with pytest.raises(ls.RequirementError, match=r"is 5\.0 in group b"):
        report.require("mae<3 in every segment")
    with pytest.raises(ls.InputError, match="needs segments"):
        week(0).require("mae<3 in every segment")


def test_a_damaged_report_is_read_or_refused():
    today, refused = week(0, by=np.arange(600) % 2), 0
    for saved in damaged_copies(today.to_dict(), 300):
        try:
            found = ls.compare_reports(saved, today)
        except ls.InputError:
            refused += 1
        else:
            assert found.answer[0] in str(found) and json.loads(found.to_json())["rows"]
    assert 50 < refused < 300


def test_saved_groups_that_go_untested_are_noted():
    found = ls.compare_reports(week(0, by=np.arange(600) % 2), week(1))
    assert "Only the saved report has 2 groups ('0', '1')." in found.notes
