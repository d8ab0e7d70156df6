"""Many groups, units and labels, and the cost of an interval for ranks."""

from functools import partial

import numpy as np
import polars as pl

import lossmith as ls
from benchmarks.harness import OURS, Timing, race, section
from benchmarks.peers import IN_POLARS

ROWS = 2_000_000
COUNTS = 10, 1000, 100_000
WITH_INTERVALS = "lossmith, with intervals"


def draw(metric):
    random = np.random.default_rng(7)
    y = random.normal(size=ROWS)
    p = y + random.normal(size=ROWS)
    return ((y > 0) * 1, 1 / (1 + np.exp(-p))) if metric == "roc_auc" else (y, p)


def against_polars(metric, role, settings, *, text=False, faster=1):
    """Each gives a frame in the order of the labels. Polars computes no overall value."""
    y, p = draw(metric)
    for count in COUNTS:
        labels = np.random.default_rng(count).integers(count, size=ROWS)
        if text:
            labels = pl.Series([f"shop {k}" for k in range(count)]).gather(labels)
        frame = pl.LazyFrame({"y": y, "p": p, "label": labels})
        query = frame.group_by("label").agg(value=IN_POLARS[metric])
        if role == "by":
            query = query.sort("label")
        else:
            query = query.select(pl.col("value").drop_nans().mean())

        def ours(ci, labels=labels):
            found = ls.evaluate(y, p, metric, ci=ci, **{role: labels}).to_polars()["value"]
            return found[role == "by" :]

        calls = {
            OURS: partial(ours, None),
            "Polars": lambda query=query: query.collect()["value"],
            WITH_INTERVALS: partial(ours, 0.95),
        }
        work = f"`{metric}`, `{role}=` {count:,} {'text labels' if text else 'integers'}"
        yield Timing(work, race(calls, settings.rounds), faster={"Polars": faster})


@section
def group_means(settings):
    """Means of 2,000,000 rows by group, to a Polars frame."""
    yield from against_polars("mae", "by", settings)
    yield from against_polars("mae", "by", settings, text=True)


@section
def group_medians(settings):
    """Medians of 2,000,000 rows by group, to a Polars frame."""
    yield from against_polars("median_absolute_error", "by", settings)


@section
def group_ranks(settings):
    """AUC of 2,000,000 rows by group and by unit. Polars takes it from ranks."""
    for role in ("by", "per"):
        yield from against_polars("roc_auc", role, settings, faster=2)


@section
def rank_intervals(settings):
    """What an interval and a paired test add to the AUC of 2,000,000 rows."""
    (y, p), value = draw("roc_auc"), "the value alone"
    models = {"old": p, "new": (p + np.random.default_rng(8).random(ROWS)) / 2}
    cases = [
        ("`evaluate`", lambda: ls.evaluate(y, p, "roc_auc")["roc_auc"], 1.5),
        ("`compare` of two", lambda: ls.compare(y, models, "roc_auc").scores["old", "roc_auc"], 4),
    ]
    for work, call, limit in cases:
        seconds = race({OURS: call, value: partial(ls.roc_auc, y, p)}, settings.rounds)
        yield Timing(work, seconds, within={value: limit})


@section
def group_streams(settings):
    """Groups and units that arrive in batches."""
    y, p = draw("mae")

    def stream(batches, rows, role, labels):
        running = ls.Accumulator("rmse")
        for start in range(0, batches * rows, rows):
            some = slice(start, start + rows)
            running.update(y[some], p[some], **{role: labels[some]})
        return running.result()["rmse"]

    new, fewer = np.arange(ROWS) // 10, "500 updates"
    calls = {k: partial(stream, n, 100, "by", new) for k, n in {OURS: 5000, fewer: 500}.items()}
    seconds = race(calls, settings.rounds, unlike=[fewer])
    yield Timing("5,000 updates that each bring 10 new groups", seconds, within={fewer: 12})

    units = np.random.default_rng(9).permutation(ROWS) // 2
    calls = {
        name: partial(stream, batches, ROWS // batches, "per", units)
        for name, batches in {OURS: 20, "one batch": 1}.items()
    }
    yield Timing("A million units of `per=` in 20 batches", race(calls, settings.rounds))
