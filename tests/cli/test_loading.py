"""A user's own metrics on the command line."""

import json
import sys
from pathlib import Path

import pytest

HEAD = "import numpy as np\nimport lossmith as ls\n"
LOSSES = f'''{HEAD}
@ls.objective
def shortage(y, p, *, under=3.0):
    """Running short costs more than a surplus."""
    return np.where(y > p, under, 1.0) * (y - p) ** 2

@ls.metric(greater_is_better=True)
def hit_rate(y, p):
    return np.mean(np.abs(y - p) <= 1)

blend = 0.8 * ls.mae + 0.2 * ls.mse
LIMIT = 3

def plain(y, p):
    return y - p

if __name__ == "__main__":
    raise RuntimeError("run as a script")
'''
SCORE = ["score", "test.csv", "--truth=y", "--pred=p"]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("test.csv").write_text("y,p\n3,2\n5,5\n2,4\n8,7\n")  # y - p is 1, 0, -2 and 1
    Path("losses.py").write_text(LOSSES)


def values(result):
    assert result.status == 0, result.err
    return [row["value"] for row in json.loads(result.out)["rows"]]


def assert_refused(result, words):
    assert (result.status, result.out) == (2, "")
    assert result.err.startswith("Error: ")
    assert result.err.count("Error: ") == 1 + sum("Error: " in word for word in words)
    assert [word for word in words if word not in result.err] == []


def test_own_metrics_score_beside_built_in_ones(score):
    own = ["shortage", "shortage(under=5)", "hit_rate", "blend"]
    options = " ".join(f"-m losses.py:{name}" for name in own)
    scores = score("test.csv", f"--truth y --pred p -m mae {options}")
    assert list(scores)[:4] == ["mae", *own[:3]]
    assert list(scores.values()) == pytest.approx([1, 10 / 4, 14 / 4, 3 / 4, 0.8 + 0.2 * 1.5])


def test_an_own_metric_is_described(run):
    out = run("metrics", "losses.py:shortage(under=5)").out
    for words in ("shortage: Running short", "under=5", "identity", "lower is better"):
        assert words in out
    out = run("metrics", "losses.py:hit_rate").out
    assert out.startswith("hit_rate\n")
    assert "higher is better" in out
    assert "evaluation only" in out


@pytest.mark.parametrize("name", ["my losses (1).py", "a:b/losses.py", "numpy.py"])
def test_files_as_people_save_them(run, name):
    path = Path(name).absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_text(LOSSES + "# coût\n", encoding="utf-8-sig", newline="\r\n")
    assert values(run(*SCORE, "--format=json", "-m", f"{path}:shortage(under=5)")) == [3.5]


def test_a_file_runs_once_imports_its_neighbours_and_prints_to_standard_error(run, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("shop").mkdir()
    Path("shop/shop_prices.py").write_text("PRICE = 10\n")
    Path("shop/costs.py").write_text(
        f"from __future__ import annotations\n{HEAD}"
        "from dataclasses import dataclass\nfrom shop_prices import PRICE\n"
        "@dataclass\nclass Item:\n    price: float\n"
        "print('loading')\n"
        "@ls.metric\ndef cost(y, p, *, times=1):\n"
        "    print('scoring')\n"
        "    return times * Item(PRICE).price * np.abs(y - p).sum()\n"
    )
    metrics = ["-m", "shop/costs.py:cost", "-m", "shop/../shop/costs.py:cost(times=2)"]
    result = run(*SCORE, "--format=json", *metrics)
    assert values(result) == [40, 80]
    assert result.err.count("loading") == 1
    assert "scoring" in result.err


@pytest.mark.parametrize("command", [[*SCORE, "-m"], ["metrics"]], ids=["score", "metrics"])
@pytest.mark.parametrize(
    ("reference", "words"),
    [
        ("loses.py:shortage", ["no file 'loses.py'", "Did you mean 'losses.py'"]),
        ("nowhere/losses.py:shortage", ["no file", "nowhere"]),
        ("~$losses.py:shortage", ["no file '~$losses.py'"]),
        ("test.csv/losses.py:shortage", ["test.csv"]),
        ("losses.py:shortge", ["losses.py has no metric", "Did you mean 'shortage'"]),
        ("losses.py:zzz", ["It has: shortage, hit_rate, blend."]),
        ("losses.py", ["losses.py:NAME", "shortage"]),
        ("losses.py:plain", ["plain function", "@ls.objective", "@ls.metric"]),
        ("losses.py:LIMIT", ["type int"]),
        ("losses.py:shortage(undr=5)", ["Did you mean 'under'"]),
        ("losses.py:shortage(5)", ["parameter by name"]),
    ],
)
def test_a_bad_reference_gets_one_message(run, command, reference, words):
    assert_refused(run(*command, reference), words)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def f(y, p)\n    return y", ["bad.py, line 3", "SyntaxError: expected ':'"]),
        ("\0", ["bad.py", "SyntaxError: ", "null bytes"]),
        ("import no_such_module", ["bad.py, line 3", "ModuleNotFoundError: ", "no_such_module"]),
        ("raise SystemExit(0)", ["bad.py, line 3", "SystemExit"]),
        ("", ["no function marked with @ls.objective"]),
        ("@ls.objective\ndef f(y, p):\n    return y - q", ["bad.py, line 5", "NameError: ", "'q'"]),
        ("@ls.objective\ndef f(y, p):\n    return y if y > p else p", ["line 5", "np.where"]),
        (
            "@ls.objective\ndef f(y, p, *, k=1):\n    return (y - p) ** 2 * (1 / (k - 2))",
            ["bad.py, line 5", "ZeroDivisionError: "],
        ),
        (
            "@ls.metric\ndef f(y, p, *, k=1):\n    raise ValueError('y_true is odd')",
            ["bad.py, line 5", "ValueError: y_true is odd"],
        ),
        ("@ls.metric\ndef f(y, p, *, k=1):\n    return 'good'", ["number"]),
    ],
)
def test_a_fault_in_the_file_gets_one_message(run, source, words):
    Path("bad.py").write_text(f"{HEAD}{source}\n")
    assert_refused(run(*SCORE, "-m", "bad.py:f(k=2)"), words)


def test_weights_are_refused_in_the_terms_of_the_function(run):
    result = run(*SCORE, "--weight=y", "-m", "losses.py:hit_rate")
    assert_refused(result, ["hit_rate", "parameter sample_weight"])


def test_bad_data_is_not_blamed_on_the_file(run):
    result = run("score", "test.csv", "--truth=y", "--pred=q", "-m", "losses.py:shortage")
    assert_refused(result, ["'q'"])
    assert "losses.py" not in result.err
