"""Intervals, segments and comparisons."""

from functools import partial

import numpy as np
import polars as pl
import rapidstats
from scipy import stats

import lossmith as ls
from benchmarks.harness import OURS, Timing, race, section
from benchmarks.topics.scoring import DOT, race_at_memory_speed, regression_data


@section
def intervals(settings):
    """The regression preset with intervals, {rows} float64 rows."""
    y, p = regression_data(settings.rows)
    seconds = race_at_memory_speed({OURS: lambda: ls.evaluate(y, p)["r2"]}, y, p, settings)
    yield Timing("`evaluate`", seconds, within={DOT: 3})


@section
def segments(settings):
    """The same by 1,000 integer groups. Polars computes the values alone."""
    y, p = regression_data(settings.rows)
    group = np.random.default_rng(1).integers(0, 1000, settings.rows)
    error = pl.col("y") - pl.col("p")
    query = (
        pl.LazyFrame({"y": y, "p": p, "group": group})
        .group_by("group")
        .agg(
            mae=error.abs().mean(),
            mse=(error * error).mean(),
            worst=error.abs().max(),
            spread=pl.col("y").var(0),
        )
        .with_columns(rmse=pl.col("mse").sqrt(), r2=1 - pl.col("mse") / pl.col("spread"))
        .sort("group")
    )
    peer = "Polars, streaming"
    calls = {
        OURS: lambda: [row.value for row in ls.evaluate(y, p, by=group).rows[9::5]],
        peer: lambda: query.collect(engine="streaming")["r2"].to_numpy(),
    }
    yield Timing("`evaluate(by=)`", race(calls, settings.rounds), faster={peer: 2})


@section
def comparison(settings):
    """Two models' MSE, 100,000 rows. The peers take 1,000 bootstrap rounds."""
    y, old = regression_data(100_000)
    new = y * np.random.default_rng(1).lognormal(0, 0.19, len(y))

    def differences():
        return (y - new) ** 2 - (y - old) ** 2

    bootstrap = rapidstats.Bootstrap(iterations=1000, method="percentile", seed=0)
    by_scipy = partial(stats.bootstrap, n_resamples=1000, batch=50, method="percentile", rng=0)
    calls = {
        OURS: lambda: ls.compare(y, {"old": old, "new": new}, ["mse"]).rows[0].low,
        "rapidstats": lambda: bootstrap.mean(differences())[0],
        "`scipy.stats.bootstrap`": lambda: by_scipy([differences()], np.mean),
    }
    seconds = race(calls, settings.rounds, unlike=list(calls)[1:])
    yield Timing("`compare`", seconds, faster={"rapidstats": 100})
