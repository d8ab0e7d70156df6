"""Scaled errors over many series, against utilsforecast."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from utilsforecast import losses

import lossmith as ls
from support import close, refuses


def panel(seed, fewest):
    """Series of uneven length and size, whose rows are interleaved."""
    rng = np.random.default_rng(seed)
    ids = rng.permutation(np.arange(30).repeat(rng.integers(fewest, 2 * fewest, 30)))
    y, *q = rng.gamma(2, 1 + ids, (4, len(ids)))
    low, p, high = np.sort(q, axis=0)
    columns = {"unique_id": [f"s{k}" for k in ids], "y": y, "low": low, "p": p, "high": high}
    return pd.DataFrame(columns)


TRAIN, TEST = panel(0, 20), panel(1, 4)


@pytest.mark.parametrize("holder", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_scaled_errors_match_utilsforecast(holder, is_sorted):
    ordered = TRAIN.sort_values("unique_id", kind="stable")
    train, test = holder(ordered if is_sorted else TRAIN), holder(TEST)
    columns = {
        name: ls.naive_scale(train["y"], per=train["unique_id"], season=7, rms=rms)[
            test["unique_id"]
        ]
        for name, rms in (("scale", False), ("rms_scale", True))
    }
    beside = {"per": test["unique_id"], "columns": columns}
    report = ls.evaluate(test["y"], test["p"], ["mase", "rmsse"], **beside)
    for name in ("mase", "rmsse"):
        assert report[name] == close(getattr(losses, name)(TEST, ["p"], 7, ordered)["p"].mean())

    names, levels = ["low", "p", "high"], np.array([0.1, 0.5, 0.8])
    theirs = losses.scaled_mqloss(TEST, {"q": names}, levels, 7, ordered)["q"].mean()
    beside = {"levels": levels, "scale": columns["scale"], "per": test["unique_id"]}
    assert ls.scaled_quantile_loss(test["y"], test[names], **beside) == close(theirs)


def test_the_scales_are_a_mapping():
    scales = ls.naive_scale([1, 4, np.nan, 9, 5, 7], per=[8, 8, 8, 8, 3, 3])
    assert dict(scales) == {8: 3, 3: 2}
    assert pd.Series([3, 8]).map(scales).tolist() == [2, 3]
    with refuses("no history", "5"):
        scales[[3, 5]]
    with refuses(r"scales\[series\]"):
        ls.mase([1, 2], [1, 2], scale=scales)


def test_a_constant_history_is_left_out_and_counted():
    scales, series = ls.naive_scale([5, 5, 1, 3], per=list("aabb")), list("ab")
    with pytest.warns(ls.UndefinedMetricWarning, match="1 unit.*scale is 0"):
        assert ls.mase([5, 4], [6, 1], scale=scales[series], per=series) == 1.5


def test_a_history_too_short_for_its_season():
    with pytest.warns(ls.UndefinedMetricWarning, match="1 series"):
        scales = ls.naive_scale([5, 6, 1, 3, 4], per=list("aabbb"), season=2)
    assert scales[["a", "b"]] == close([np.nan, 3])


@pytest.mark.parametrize(
    ("history", "options", "cause"),
    [
        ([1, 2], {"season": 0}, "season"),
        ([1, 2], {"season": 1.5}, "season"),
        ([1, np.inf], {}, "infinite"),
        ([], {}, "history"),
        (["a", "b"], {}, "history"),
        ([[1, 2], [3, 4]], {}, "per="),
        ([1, 2], {"per": ["a"]}, "2 rows"),
        ([1, 2, 3], {"per": pl.Series(["a", "a", None])}, "row 2"),
        (pd.Series([1, 2]), {"per": pd.Series(["a", "b"], [1, 0])}, "index"),
    ],
)
def test_bad_input(history, options, cause):
    with refuses(cause):
        ls.naive_scale(history, **options)


def test_the_wrong_kind_of_scale_is_not_taken():
    with refuses("rms_scale"):
        ls.rmsse([1], [2], scale=[3])
