"""Scoring arrays in memory. lossmith's times always include its input checks."""

import tracemalloc
from functools import partial

import numpy as np

import lossmith as ls
from benchmarks.harness import OURS, TORCHMETRICS, Check, Timing, race, section
from benchmarks.peers import JAX, SKLEARN, SKLEARN_HAS, peers

DOT = "`np.dot`"
SIX = ["mse", "mae", "rmse", "max_error", "r2", "msle"]


def regression_data(rows):
    rng = np.random.default_rng(0)
    y = rng.gamma(4, 10, rows)
    return y, y * rng.lognormal(0, 0.2, rows)


def binary_data(rows):
    rng = np.random.default_rng(0)
    p = rng.uniform(0.001, 0.999, rows)
    return (rng.random(rows) < p).astype(float), p


def contenders(name, y, p):
    known = peers(name, y, p, None)
    shown = {peer: known[peer] for peer in (SKLEARN, JAX, TORCHMETRICS) if peer in known}
    return {OURS: partial(ls.get(name), y, p), **shown}


def race_at_memory_speed(calls, y, p, settings):
    return race({**calls, DOT: partial(np.dot, y, p)}, settings.rounds, unlike=[DOT])


@section
def regression(settings):
    """One regression metric, {rows} float64 rows."""
    y, p = regression_data(settings.rows)
    for name in SIX:
        seconds = race_at_memory_speed(contenders(name, y, p), y, p, settings)
        yield Timing(f"`{name}`", seconds, within={} if name == "msle" else {DOT: 1.3})


@section
def row_losses(settings):
    """Every regression loss of a row, {rows} float64 rows."""
    y, p = regression_data(settings.rows)
    for loss in ls.metrics():
        if loss.task.name == "regression" and type(loss) is ls.Objective:
            seconds = race_at_memory_speed({OURS: partial(loss, y, p)}, y, p, settings)
            yield Timing(f"`{loss}`", seconds, within={DOT: 2})


@section
def fused(settings):
    """Six regression metrics at once, {rows} float64 rows."""
    y, p = regression_data(settings.rows)
    each = [peers(name, y, p, None)[JAX] for name in SIX]  # faster than one function for all six
    calls = {
        OURS: lambda: [row.value for row in ls.evaluate(y, p, SIX, ci=None).rows],
        SKLEARN: lambda: [SKLEARN_HAS[name](y, p) for name in SIX],
        JAX: lambda: [call() for call in each],
    }
    seconds = race_at_memory_speed(calls, y, p, settings)
    yield Timing("`evaluate`", seconds, within={DOT: 1.5}, faster={SKLEARN: 20})


@section
def log_loss(settings):
    """Binary log loss, {rows} float64 rows."""
    y, p = binary_data(settings.rows)
    seconds = race_at_memory_speed(contenders("log_loss", y, p), y, p, settings)
    yield Timing("`log_loss`", seconds, faster={JAX: 2.5, SKLEARN: 60})


@section
def memory(settings):
    """Extra memory at the peak of a call, {rows} rows."""
    y, p = regression_data(settings.rows)
    labels, proba = binary_data(settings.rows)
    six = partial(ls.evaluate, metrics=SIX, ci=None)
    for dtype in ("float64", "float32", "int64", "int16"):
        yield _peak(f"six metrics, {dtype}", six, y.astype(dtype), p.astype(dtype))
    yield _peak("six metrics, reversed views", six, y[::-1], p[::-1])
    yield _peak("six metrics, weighted", partial(six, sample_weight=proba), y, p)
    proba = proba.astype("float32")
    for dtype in ("int64", "bool"):
        yield _peak(f"`log_loss`, {dtype} and float32", ls.log_loss, labels.astype(dtype), proba)


def _peak(work, function, y, p):
    function(y, p)  # Compiling is paid once, and does not grow with the input.
    tracemalloc.start()  # NumPy reports its arrays to it, and kernels allocate nothing.
    function(y, p)
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return Check(work, f"{megabytes:.1f} MB", "under 50 MB", megabytes < 50)
