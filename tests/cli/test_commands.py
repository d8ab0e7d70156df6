"""The commands as a person uses them."""

import math
import os
import subprocess
import sys
from importlib.metadata import version

import pytest

import lossmith as ls
from lossmith.cli.wording import with_flags

TABLE = """\
y,old,new,gap,kind,code,p,q,logit
1,2,1,1,spam,2,0.5,0.5,0
2,4,2,NA,ham,5,0.25,0.75,0
6,3,7,8,spam,2,0.8,0.2,0
"""
LOG_LOSS = -math.log(0.5 * 0.75 * 0.8) / 3


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "test.csv"
    path.write_text(TABLE)
    return path


def test_the_table_has_a_column_for_each_model(run, table):
    result = run("score", table, "--truth=y", "--pred=old", "--pred=new", "-m", "mae", "-m", "mse")
    assert (result.status, result.err) == (0, "")
    note = "Note: No interval for mae, mse: it rests on fewer than 5 rows."
    assert [line.split() for line in result.out.splitlines()] == [
        ["metric", "old", "new"],
        ["mae", "2.00000", "0.333333"],
        ["mse", "4.66667", "0.333333"],
        [],
        ["3", "rows"],
        note.split(),
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--truth y --pred old --weight y -m mae", 23 / 9),
        ("--truth y --pred gap --nan-policy omit -m mae", 1),
        ("--truth y,code --pred old,new -m mae", (1 + 2 + 3 + 1 + 3 + 5) / 6),
        ("--truth kind --pred p --pos-label spam -m log_loss", LOG_LOSS),
        ("--truth code --pred p --pos-label 2 -m log_loss", LOG_LOSS),
        ("--truth kind --pred p,q --labels spam,ham -m log_loss", LOG_LOSS),
        ("--truth code --pred p,q --labels 2,5 -m log_loss", LOG_LOSS),
        ("--truth kind --pred logit --pos-label ham --raw -m log_loss", math.log(2)),
    ],
)
def test_options(score, table, options, expected):
    assert list(score(table, options).values()) == [pytest.approx(expected, rel=1e-12)]


def test_a_requirement_may_name_one_class(run, table):
    options = "--truth=kind", "--pred=p", "--pos-label=spam", "--metric=recall(average=None)"
    assert run("score", table, *options, "--require=recall[ham]>0.9").status == 0
    assert run("score", table, *options, "--require=recall[spam]>0.9").status == 1


def test_omitted_rows_are_noted(run, table):
    result = run("score", table, "--truth=y", "--pred=gap", "--nan-policy=omit")
    assert "2 rows\nNote: " in result.out
    assert result.err == ""


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--truth y --pred nwe", ["Did you mean 'new'"]),
        ("--truth y --pred new -m rmsee", ["Did you mean 'rmse'"]),
        ("--truth y --pred kind", ["'kind'", "'spam'", "line 2 of"]),
        ("--truth y --pred gap", ["'gap'", "line 3 of", "--nan-policy omit"]),
        ("--truth kind --pred p -m log_loss", ["--pos-label"]),
        ("--truth kind --pred p,q -m log_loss", ["--labels"]),
        ("--truth kind --pred y --pos-label ham -m log_loss", ["--raw"]),
        ("--truth y --pred old,", ["--pred takes a name"]),
        ("--truth y --pred old --format xml", ["--format", "'xml'"]),
        ("--truth y --pred old,old", ["--pred names a column twice"]),
        ("--truth y --pred old --truth code --pred new", ["--truth once"]),
        ("--truth y", ["--pred"]),
    ],
)
def test_bad_input_gets_one_message(run, table, options, words):
    result = run("score", table, *options.split())
    assert (result.status, result.out) == (2, "")
    assert result.err.startswith("Error: ")
    assert result.err.count("\n") == 1
    assert [word for word in words if word not in result.err] == []


def test_names_stay_text_and_numbers_stay_whole(run, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "10")
    name = "[/bold]:smile:, \x1b[2J"
    path = tmp_path / "odd.csv"
    path.write_text(f'y,"{name}"\n0,123456789012\n')
    result = run("score", path, "--truth=y", f'--pred="{name}"', "-m", "mae")
    assert r"[/bold]:smile:, \x1b[2J" in result.out
    assert " 123456789012\n" in result.out
    assert r"\x1b[2J.csv" in run("score", "\x1b[2J.csv", "--truth=y", "--pred=p").err


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ('Pass nan_policy="omit".', "Pass --nan-policy omit."),
        ("Pass pos_label='a b' or labels=.", "Pass --pos-label 'a b' or --labels."),
        ("hinge(raw=True) in y_pred.csv", "hinge(raw=True) in y_pred.csv"),
        ("The model's labels=[0, 1.5] isn't it.", "The model's --labels 0,1.5 isn't it."),
        ("No column 'raw=True' or 'sample_weight'.", "No column 'raw=True' or 'sample_weight'."),
    ],
)
def test_messages_show_flags(message, expected):
    assert with_flags(message) == expected


def test_the_catalogue_lists_every_metric(run):
    listed = {line.split()[0] for line in run("metrics").out.splitlines() if line}
    assert {metric.name for metric in ls.metrics()} <= listed


def test_one_metric_in_full(run):
    out = run("metrics", "r2").out
    for words in (ls.r2.equation, "higher is better", "evaluation only", "mse", "When to choose"):
        assert words in out
    assert "offset=1" in run("metrics", "msle").out
    assert run("metrics", "rmsee").status == 2


@pytest.mark.parametrize("arguments", [["nothing"], ["metrics", "--nothing"], ["predict"]])
def test_a_mistake_in_usage_is_one_line(run, arguments):
    done = run(*arguments)
    assert done.status == 2
    assert done.err.endswith("(Use --help to list the options.)\n")
    assert "Traceback" not in done.err


def test_version(run):
    assert run("--version").out == f"lossmith {version('lossmith')}\n"


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        command = [sys.executable, "-m", "lossmith", "metrics"]
        result = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE, check=False)
    assert (result.returncode, result.stderr) == (0, b"")
