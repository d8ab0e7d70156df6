"""Ten times as much of each thing, to show that none falls off a cliff."""

import tracemalloc
import warnings
from dataclasses import replace
from functools import partial

import numpy as np

import lossmith as ls
from benchmarks.drawn import in_python
from benchmarks.grid import Case
from benchmarks.harness import OURS, Check, Timing, duration, quick_race, race, section

ROWS, MOST = 20_000, 15  # ten times the work, and a little for sorting and the caches
REPORT = {"interface": "evaluate", "intervals": True}
GROWING = {  # the usual cases
    "rows": [Case(name, 10 * ROWS, **REPORT) for name in ("r2", "roc_auc", "miscalibration")],
    "groups": [
        Case(name, 5 * ROWS, role=role, groups=1000, **REPORT)
        for name in ("mae", "f1", "roc_auc")
        for role in ("by", "per", "cluster")
    ],
    "columns": [
        *(Case(name, 5 * ROWS, width=10, **REPORT) for name in ("log_loss", "f1", "roc_auc")),
        *(Case(name, 5 * ROWS, width=10, **REPORT) for name in ("r2", "spearman", "ndcg")),
        Case("ensemble_crps", 5 * ROWS, width=50, **REPORT),
        Case("quantile_loss", 5 * ROWS, width=9, **REPORT),
        Case("quantile_loss", 5 * ROWS, "gradient_hessian", width=9),
    ],
}


def tenfold(case):
    return replace(case, values=10 * case.values, width=10 * case.width, groups=10 * case.groups)


def peak(call):
    call()
    tracemalloc.start()
    call()
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return megabytes


def judged(work, usual, large):
    with warnings.catch_warnings(action="ignore"):
        before, after = (max(peak(call), 1) for call in (usual, large))
        seconds = quick_race({"usual": usual, "large": large})
    ratios = seconds["large"] / seconds["usual"], after / before
    measured = f"{ratios[0]:.1f}× the time ({duration(seconds['large'])})"
    measured += f", {ratios[1]:.1f}× the memory ({after:.0f} MB)"
    return Check(work, measured, f"at most {MOST}×", max(ratios) <= MOST)


@section
def growth(settings):
    """Ten times the rows and groups, the columns, or the models. Under 1 MB counts as 1 MB."""
    for what, cases in GROWING.items():
        for case in cases:
            calls = (in_python(x, x.arrays()) for x in (case, tenfold(case)))
            yield judged(f"{what}: {case}", *calls)
    y, p = Case("log_loss", ROWS).arrays().values()
    models = list(enumerate((p + np.random.default_rng(1).random((100, ROWS))) / 2))
    for function in (ls.evaluate, ls.compare):
        for name in ("log_loss", "roc_auc"):
            calls = (partial(function, y, dict(models[:count]), name) for count in (10, 100))
            yield judged(f"models: `{function.__name__}` of 10 by `{name}`", *calls)


@section
def columns(settings):
    """One column more than a power of two, in 256 rows."""
    rng, fewer = np.random.default_rng(0), "4,096 columns"
    for metric in (ls.mse, ls.r2):
        widths = {OURS: 4097, fewer: 4096}
        calls = {k: partial(metric, *rng.random((2, 256, x))) for k, x in widths.items()}
        seconds = race(calls, settings.rounds, unlike=[fewer])
        yield Timing(f"`{metric}` of 4,097 columns", seconds, within={fewer: 1.5})
