"""Scores of distributions and forecasts, against scoringrules and utilsforecast."""

from functools import partial

import numpy as np
import polars as pl

import lossmith as ls
from benchmarks.harness import OURS, Timing, race, section

UTILSFORECAST = "utilsforecast on Polars"
HISTORY, HORIZON, SEASON = 56, 14, 7


def against_the_fastest(work, calls, rounds, target):
    seconds = race(calls, rounds)
    ours = seconds.pop(OURS)
    peer = f"scoringrules, {min(seconds, key=seconds.get)}"
    return Timing(work, {OURS: ours, peer: min(seconds.values())}, faster={peer: target})


def mean_of(score, *arrays, **options):
    return lambda: float(score(*arrays, **options).mean())


@section
def normal_crps(settings):
    """The CRPS of a normal distribution."""
    import scoringrules

    for rows, target in ((5_000_000, 10), (100, 2)):
        random = np.random.default_rng(0)
        y, mean, sd = *random.normal(size=(2, rows)), random.uniform(0.5, 2, rows)
        calls = {OURS: partial(ls.normal_crps, y, np.c_[mean, sd])}
        for backend in ("numpy", "numba"):
            calls[backend] = mean_of(scoringrules.crps_normal, y, mean, sd, backend=backend)
        yield against_the_fastest(f"`normal_crps`, {rows:,} rows", calls, settings.rounds, target)


@section
def ensemble_crps(settings):
    """The CRPS of an ensemble. The peer's other estimators take time in the members' square."""
    import scoringrules

    for rows, members, target in ((200_000, 50, 3), (20_000, 500, None), (100, 50, 2)):
        random = np.random.default_rng(0)
        y, x = random.normal(size=rows), random.normal(size=(rows, members))
        for fair, estimator in ((False, "qd"), (True, "pwm")):
            calls = {OURS: partial(ls.ensemble_crps, y, x, fair=fair)}
            for backend in ("numpy", "numba"):
                options = {"estimator": estimator, "backend": backend}
                calls[f"{estimator} on {backend}"] = mean_of(
                    scoringrules.crps_ensemble, y, x, **options
                )
            work = f"`ensemble_crps(fair={fair})`, {rows:,} × {members}"
            yield against_the_fastest(work, calls, settings.rounds, target)


def panels(series, named):
    random, ids = np.random.default_rng(0), pl.Series(np.arange(series))
    ids = "series " + ids.cast(pl.String) if named else ids
    for periods in (HISTORY, HORIZON):
        y, p = random.gamma(2, 10, (2, series * periods))
        yield pl.DataFrame({"unique_id": ids[np.arange(series).repeat(periods)], "y": y, "p": p})


def our_mase(train, test):
    scales = ls.naive_scale(train["y"], per=train["unique_id"], season=SEASON)
    series = test["unique_id"]
    return ls.mase(test["y"], test["p"], scale=scales[series], per=series)


@section
def mase(settings):
    """MASE from a history of 56 periods and a horizon of 14, the scales included."""
    from utilsforecast import losses

    def theirs(train, test):
        return losses.mase(test, ["p"], SEASON, train)["p"].mean()

    for series, named in ((100_000, False), (100_000, True), (7, False)):
        frames = list(panels(series, named))
        calls = {OURS: partial(our_mase, *frames), UTILSFORECAST: partial(theirs, *frames)}
        work = f"`mase`, {series:,} series with {'names' if named else 'numbers'}"
        yield Timing(work, race(calls, settings.rounds), faster={UTILSFORECAST: 2})
