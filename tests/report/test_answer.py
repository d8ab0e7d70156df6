"""The sentences that open a comparison, and the notes that close it."""

import numpy as np
import pytest

import lossmith as ls
from lossmith.report.notes import condensed

Y, A, B, C = np.random.default_rng(0).normal(size=(4, 2000))
SHOP = np.arange(2000) % 10


def test_two_models_get_one_verdict_for_all_the_metrics():
    comparison = ls.compare(Y, {"old": Y + A, "new": Y + A / 2}, ["mse", "rmse", "r2"])
    verdict, worry = comparison.answer
    assert verdict.startswith("new is better than old: its mse is 75% lower (")
    assert "No segments were examined" in worry
    assert str(comparison).startswith(f"{verdict}\n{worry}\n\nmetric")
    assert str(comparison).count("better than") == 1
    assert len(comparison.conclusions) == 3
    assert comparison.to_dict()["answer"] == comparison.answer


def test_metrics_that_disagree_and_groups_that_got_worse_are_named():
    spiky = Y + np.where(SHOP == 7, 5 * B, 0)
    comparison = ls.compare(Y, {"old": Y + A, "new": spiky}, ["mae", "mse"], by=SHOP)
    assert comparison.answer[0].startswith("new is better than old")
    assert comparison.answer[1:] == [
        "But new is worse by mse.",
        "Take care: new is worse than old in the group 7.",
    ]


def test_many_models_get_a_winner_and_a_ranking_that_is_not_repeated():
    models = {f"m{k}": Y + A * (5 - k) for k in range(5)}
    comparison = ls.compare(Y, models, ["mae", "mse"])
    assert comparison.answer[0].startswith("Of the 5 models, m4 is the best: its mae is ")
    _, ranking, others, *_ = str(comparison).split("\n\n")
    assert [line.split()[1] for line in ranking.split("\n")[1:]] == list(models)[::-1]
    assert [line.split()[:2] for line in others.split("\n")[1:]] == [["mse", x] for x in models]


def test_models_that_cannot_be_separated_are_named():
    answer = ls.compare(Y, {"poor": Y + 3 * C, "a": Y + A, "b": Y + B}, ["mae"]).answer
    assert answer[0].endswith(("cannot separate it from a.", "cannot separate it from b."))
    assert "rows like these would settle" in answer[1]


def test_a_saved_report_is_named_with_the_model_that_got_worse():
    then = ls.evaluate(Y, {"a": Y + A, "b": Y + B}, ["mae"])
    now = ls.evaluate(Y, {"a": Y + C, "b": Y + 2 * C}, ["mae"])
    comparison = ls.compare_reports(then, now)
    assert comparison.answer[0].startswith("b is worse than b (saved)")
    assert comparison.answer[0] in comparison.to_html().replace("&lt;", "<")


def test_a_long_list_of_levels_is_not_spelled_out():
    levels = [0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9]
    quantiles = np.tile(levels, (len(Y), 1))
    comparison = ls.compare(Y, {"a": quantiles, "b": 2 * quantiles}, f"wis(levels={levels})")
    assert "levels" not in str(comparison) + comparison.to_html()
    assert "levels" in comparison.rows[0].metric


@pytest.mark.parametrize(
    ("notes", "expected"),
    [
        (["a: f1 is undefined.", "b: f1 is undefined."], "a, b: f1 is undefined."),
        ([f"{x}: f1 is undefined." for x in "abc"], "f1 is undefined."),
        (["a: It is in 1 row.", "c: It is in 1,200 rows."], "It is in 1 row (a), 1,200 rows (c)."),
        (["No interval for f1: why.", "No test of f1: why."], "No interval or test for f1: why."),
        ([f"No test of {x}: why." for x in "xyz"], "No interval or test for some scores: why."),
    ],
)
def test_a_note_is_said_once(notes, expected):
    assert condensed(notes, ["a", "b", "c"]) == [expected]
