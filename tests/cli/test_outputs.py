"""Intervals, segments and comparisons on the command line, in every format."""

import csv
import io
import json
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt
from scipy import stats

import lossmith as ls

ODD = ["<script>", "[bold]", "$x$", "a|b", "\x1b[2J", "=1+1", "*a* _b_ `c` &amp; \\"]
MODELS = ["--truth=y", "--pred=old", "--pred=new", "-m", "mae"]


@pytest.fixture
def frame():
    y, a, b = np.random.default_rng(0).normal(size=(3, 140))
    k = np.arange(140)
    return pl.DataFrame({"y": y, "old": y + 3 * a, "new": y + b, "shop": k % 2, "day": k // 7})


@pytest.fixture
def path(frame, tmp_path):
    frame.write_csv(tmp_path / "test.csv")
    return tmp_path / "test.csv"


def test_compare_gives_a_paired_test_and_says_what_it_means(run, path, frame):
    found = json.loads(run("compare", path, *MODELS, "--ci=0.9", "--format=json").out)
    test = stats.ttest_rel(*((frame[m] - frame["y"]).abs() for m in ("new", "old")))
    (row,) = found["rows"]
    expected = [*test.confidence_interval(0.9), test.pvalue]
    assert [row["low"], row["high"], row["p_value"]] == pytest.approx(expected, rel=1e-9, abs=0)
    assert found["conclusions"] == ["mae: new is better than old (p < 0.0001)."]
    assert run("compare", path, *MODELS).out.startswith(found["answer"][0])


def test_a_page_takes_a_title(run, path, tmp_path):
    assert run("score", path, *MODELS, "--html", tmp_path / "a.html", "--title=Q3 <b>").status == 0
    assert "<h1>Q3 &lt;b&gt;</h1>" in (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "Give --html too" in run("score", path, *MODELS, "--title=Q3").err


@pytest.mark.parametrize(
    ("command", "flags", "options"),
    [
        ("score", "--by=shop --by=day --ci=none", {"by": ["shop", "day"], "ci": None}),
        ("score", "--cluster=day --ci=0.8", {"cluster": "day", "ci": 0.8}),
        ("compare", "--time=day", {"time": "day"}),
        ("compare", "--time-ordered --by=shop", {"time_ordered": True, "by": "shop"}),
    ],
)
def test_flags_reach_the_library(run, path, command, flags, options):
    function = ls.evaluate if command == "score" else ls.compare
    result = function("y", {"old": "old", "new": "new"}, "mae", data=path, **options)
    arguments = [command, path, *MODELS, *flags.split()]
    assert run(*arguments).out == f"{result}\n"
    assert run(*arguments, "--format=csv").out == result.to_csv()
    assert run(*arguments, "--format=markdown").out == result.to_markdown()


@pytest.mark.parametrize("flags", ["--ci=95", "--ci=none", "--cluster=day --time-ordered"])
def test_bad_options_are_named_as_flags(run, path, flags):
    result = run("compare", path, *MODELS, *flags.split())
    assert (result.status, flags.partition("=")[0] in result.err) == (2, True)


@pytest.mark.parametrize("command", ["score", "compare"])
@pytest.mark.parametrize("name", ODD)
def test_text_stays_text(run, frame, tmp_path, command, name):
    path = tmp_path / "odd.parquet"
    frame.rename({"new": name}).with_columns(shop=pl.lit(name)).write_parquet(path)
    arguments = [command, path, "--truth=y", "--pred=old", f"--pred={name}", "--by=shop"]
    table, markdown, rows, exact = (
        run(*arguments, "-m", "mae", "--format", form).out
        for form in ("table", "markdown", "csv", "json")
    )
    shown = name.replace("\x1b", r"\x1b")
    assert shown in table
    assert "\x1b" not in table + markdown + rows + exact
    tokens = MarkdownIt().enable("table").parse(markdown)
    parts = [part for token in tokens for part in token.children or ()]
    assert {part.type for part in parts} == {"text"}
    assert [part.content for part in parts].count(shown) >= 2
    assert "$x$" not in markdown
    *_, last = csv.DictReader(io.StringIO(rows))
    assert last["model"] == last["group"] == ("'=1+1" if name == "=1+1" else shown)
    last = json.loads(exact)["rows"][-1]
    assert last["model"] == last["group"] == name


def test_fit_in_csv_and_markdown(run, path):
    arguments = ["fit", path, "--target=y", "--features=new", "-m", "mae", "--format"]
    rows = csv.DictReader(io.StringIO(run(*arguments, "csv").out))
    exact = json.loads(run(*arguments, "json").out)["rows"]
    assert [float(row["value"]) for row in rows] == [row["value"] for row in exact]
    assert MarkdownIt().enable("table").render(run(*arguments, "markdown").out).count("<table") == 2


@pytest.mark.parametrize("command", ["score", "compare"])
def test_the_page_is_written_but_never_over_an_input(run, path, tmp_path, command):
    code, link, page = (tmp_path / name for name in ("own.py", "link.html", "page.html"))
    code.write_text("from lossmith import mse\n")
    link.hardlink_to(path)
    before = path.read_bytes(), code.read_bytes()
    arguments = [command, path, *MODELS, f"--require={code}:mse<0", "--html"]
    for target in (path, link, code, tmp_path, tmp_path / "none" / "page.html"):
        assert run(*arguments, target).status == 2
    assert (path.read_bytes(), code.read_bytes()) == before
    assert run(*arguments, page).status == 1
    assert "<svg" in page.read_text(encoding="utf-8")


def test_a_part_of_an_input_folder_is_not_overwritten(run, frame, tmp_path):
    frame.write_parquet(tmp_path / "0.parquet")
    result = run("score", tmp_path, *MODELS, "--html", tmp_path / "0.parquet")
    assert (result.status, "is an input" in result.err) == (2, True)


DAYS = [date(2024, 1, 1), date(2024, 1, 2)]
TIMES = [datetime(2024, 1, 1, 9), datetime(2024, 1, 1, 10)]


@pytest.mark.parametrize(
    ("by", "groups", "in_json"),
    [
        ([1, 2**60 + 1], [1, 2**60 + 1], [1, 2**60 + 1]),
        ([False, True], [False, True], [False, True]),
        ([1, None], [1, ls.MISSING], [1, "(missing)"]),
        (["(missing)", None], ["(missing)", ls.MISSING], ["'(missing)'", "(missing)"]),
        (DAYS, DAYS, ["2024-01-01", "2024-01-02"]),
        (np.array(TIMES, "datetime64[ns]"), TIMES, ["2024-01-01T09:00:00", "2024-01-01T10:00:00"]),
        ([[1, 2], ["a", None]], [(1, "a"), (2, ls.MISSING)], [[1, "a"], [2, "(missing)"]]),
    ],
)
@pytest.mark.parametrize("function", [ls.evaluate, ls.compare])
def test_every_kind_of_group_is_exported(function, by, groups, in_json):
    result = function([1, 2], {"a": [1, 3], "b": [2, 2]}, "mae", by=by)
    step = len(result.rows) // 3
    assert [row["group"] for row in json.loads(result.to_json())["rows"]][::step] == [
        None,
        *in_json,
    ]
    in_pandas = result.to_pandas()["group"].tolist()[::step]
    assert repr(in_pandas) == repr([None, *groups])
    assert repr(result.to_polars()["group"].to_list()[::step]) == repr([None, *groups])


def test_several_columns_of_one_type_are_a_list_in_polars():
    report = ls.evaluate([1, 2], [1, 3], "mae", by=[["a", "b"], ["c", None]])
    assert report.to_polars()["group"].to_list() == [None, ["a", "c"], ["b", "(missing)"]]


def test_repr_is_short_and_str_is_whole():
    report = ls.evaluate(range(500), range(500), "mae", by=range(500))
    assert len(repr(report).splitlines()) < 70 < 500 < len(str(report).splitlines())
