"""`time=`: the period is the unit."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import lossmith as ls
from support import close

RNG = np.random.default_rng(0)
DAY = RNG.permutation(np.arange(300) % 60)
Y, A, B = RNG.normal(size=(3, 300)) + RNG.normal(size=(3, 60))[:, DAY]
MODELS = {"a": Y + A, "b": Y + B}
DATES = np.datetime64("1969-12-10") + DAY


def expected_p():
    """The equal-weighted cosine test of the days' mean differences."""
    gaps = np.bincount(DAY, np.abs(B) - np.abs(A)) / 5
    waves = np.sqrt(2 / 60) * np.cos(np.pi * np.outer(np.arange(1, 7), np.arange(60) + 0.5) / 60)
    return 2 * stats.t.sf(abs(gaps.mean()) / np.sqrt(np.mean((waves @ gaps) ** 2) / 60), 6)


TIMES = {
    "integers": DAY - 30,
    "floats": DAY / 7 - 3,
    "digits": DAY.astype(str),
    "numpy": DATES,
    "dates": DATES.tolist(),
    "text": DATES.astype(str),
    "months": (np.datetime64("2020-01") + DAY).astype(str),
    "zoned": pd.Series(DATES).dt.tz_localize("Asia/Tokyo"),
    "periods": pd.Series(DATES).dt.to_period("D"),
    "polars": pl.Series(DATES),
    "arrow": pl.Series(DATES).to_arrow(),
}


@pytest.mark.parametrize("time", TIMES.values(), ids=TIMES)
def test_periods_are_summed_and_put_in_order(time):
    assert ls.compare(Y, MODELS, "mae", time=time).rows[0].p_value == close(expected_p(), 1e-9)


@pytest.mark.parametrize("source", ["csv", "parquet", "dask"])
def test_a_period_may_span_files_and_partitions(tmp_path, source):
    frame = pl.DataFrame({"y": Y, **MODELS, "day": DATES})
    if source == "dask":
        data = pytest.importorskip("dask.dataframe").from_pandas(frame.to_pandas(), npartitions=3)
    else:
        data = [tmp_path / f"{k}.{source}" for k in range(3)]
        for path, part in zip(data, frame.iter_slices(100), strict=True):
            getattr(part, f"write_{source}")(path)
    (row,) = ls.compare("y", {"a": "a", "b": "b"}, "mae", data=data, time="day").rows
    assert row.p_value == close(expected_p(), 1e-9)


@pytest.mark.parametrize("form", ["%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%B %d, %Y"])
def test_dates_with_one_reading_need_not_be_iso(form):
    texts = [day.strftime(form) for day in DATES.astype("datetime64[D]").tolist()]
    (row,) = ls.compare(Y, MODELS, "mae", time=texts).rows
    assert row.p_value == close(expected_p(), 1e-9)


def test_batches_may_come_in_any_order():
    metrics = ["mse", "median_absolute_error"]
    running = ls.Accumulator(metrics)
    running.update(Y[100:], A[100:], time=DATES[100:].astype(str))
    running.update(Y[:100], A[:100], time=DATES[:100])
    whole = ls.evaluate(Y, A, metrics, time=DAY)
    assert [r.high for r in running.result().rows] == close([r.high for r in whole.rows], 1e-9)
    with pytest.raises(ls.InputError, match="only some"):
        running.update(Y, A, cluster=DAY)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": ["03/04/2024"] * 300}, "'03/04/2024', whose place in time"),
        ({"time": np.where(DAY == 3, np.datetime64("NaT"), DATES)}, "no time in 5 of"),
        ({"time": DAY, "cluster": DAY}, "not both"),
        ({"time": DAY, "time_ordered": True}, "not both"),
    ],
)
def test_bad_times_are_refused(options, message):
    with pytest.raises(ls.InputError, match=message):
        ls.compare(Y, MODELS, "mae", **options)


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 1, 3, 2)], ids=["by day", "by series"])
def test_time_ordered_allows_for_several_series(axes):
    random = np.random.default_rng(1)
    errors = random.normal(size=(2, 300, 60, 1)) + random.normal(size=(2, 300, 60, 20))
    a, b = errors.transpose(axes).reshape(2, -1)
    by = np.arange(300).repeat(1200)
    rows = ls.compare(0 * a, {"a": a, "b": b}, "mae", by=by, time_ordered=True).rows
    assert np.mean([row.p_value < 0.05 for row in rows]) < 0.08
