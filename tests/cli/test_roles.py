"""Columns, outputs, tags, padding and units, through the command."""

import math

import pytest

from support import close


@pytest.fixture
def sales(tmp_path):
    path = tmp_path / "sales.csv"
    path.write_text("y,p,sd,cost,shop,a,b\n3,2,1,4,n,1,0\n5,5,2,9,n,1,1\n2,4,1,2,s,0,1\n")
    return path


def test_a_column_by_its_own_name_or_another(score, run, sales, tmp_path):
    code = tmp_path / "losses.py"
    code.write_text(
        "import lossmith as ls\n"
        "@ls.objective(columns=['price'])\n"
        "def dear(y, p, price): return price * abs(y - p)"
    )
    options = f"--truth y --pred p -m {code}:dear"
    assert score(sales, f"{options} --column price=cost") == close({"dear": 8 / 3})
    refused = run("score", sales, *options.split())
    assert (refused.status, "'price'" in refused.err) == (2, True)


def test_outputs(score, sales):
    expected = (math.log(2) + 2.5) / 3 + math.log(2 * math.pi) / 2
    assert score(sales, "--truth y --pred p,sd -m normal_nll") == close({"normal_nll": expected})


def test_units_and_padding(score, sales):
    assert score(sales, "--truth y --pred p -m mae --per shop") == {"mae": (0.5 + 2) / 2}
    assert score(sales, "--truth y --pred p -m mae --ignore-index 2") == {"mae": 0.5}


def test_tags(score, sales):
    assert score(sales, "--truth a,b --pred p,sd -m accuracy --multilabel --raw") == close(
        {"accuracy": 1 / 3}
    )
