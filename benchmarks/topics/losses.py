"""Custom losses, derivatives, ranking and class columns. lossmith's times include its checks."""

import tempfile
from functools import partial
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import polars as pl
import rapidstats.metrics
import torch
from sklearn._loss import HalfBinomialLoss
from sklearn.metrics import roc_auc_score

import lossmith as ls
from benchmarks.harness import OURS, Check, Timing, fresh_process, race, section
from benchmarks.peers import JAX, SKLEARN, jitted
from benchmarks.topics.scoring import binary_data, regression_data
from lossmith.engine.threads import thread_count

NUMPY, RAPIDSTATS, TORCH = "NumPy", "rapidstats", "torch"
SKLEARN_IMPORT = "importing `sklearn.metrics`"


def shortage(y, p):
    error = y - p
    return np.where(error > 0, 3.0, 1.0) * error**2


def mean_shortage(y, p, xp):
    """JAX is ten times faster without the `where`."""
    if xp is np:
        return shortage(y, p).mean()
    return ((y - p) ** 2 + 2 * jnp.maximum(y - p, 0) ** 2).mean()


def shortage_derivatives(y, p, xp=np):
    """By hand, and with no more passes over the data than it needs."""
    excess = p - y
    hessian = xp.where(excess < 0, 6.0, 2.0)
    excess *= hessian
    return excess, hessian


@section
def custom(settings):
    """A custom asymmetric squared loss, {rows} float64 rows."""
    y, p = regression_data(settings.rows)
    ours = ls.objective(shortage)
    works = {
        "value": (ours, mean_shortage),
        "gradient and Hessian": (ours.gradient_hessian, shortage_derivatives),
    }
    for work, (function, by_hand) in works.items():
        calls = {
            OURS: partial(function, y, p),
            NUMPY: partial(by_hand, y, p, np),
            JAX: jitted(partial(by_hand, xp=jnp), y, p),
        }
        yield Timing(work, race(calls, settings.rounds), faster={NUMPY: 5, JAX: 1})


@section
def logistic_gradient(settings):
    """Logistic gradient and Hessian into buffers, {rows} float64 rows."""
    y, p = binary_data(settings.rows)
    raw, threads = np.log(p / (1 - p)), thread_count()
    # Buffers of their own, or the check that the answers agree would compare one with itself.
    ours, theirs = ((np.empty_like(raw), np.empty_like(raw)) for _ in range(2))
    calls = {
        OURS: partial(ls.log_loss.gradient_hessian, y, raw, out=ours),
        SKLEARN: partial(HalfBinomialLoss().gradient_hessian, y, raw, None, *theirs, threads),
    }
    yield Timing(f"{threads} threads", race(calls, settings.rounds), faster={SKLEARN: 2.5})


@section
def roc_auc(settings):
    """ROC AUC, {rows} float64 scores."""
    y, p = binary_data(settings.rows)
    y = y.astype(bool)
    calls = {
        OURS: partial(ls.roc_auc, y, p),
        SKLEARN: partial(roc_auc_score, y, p),
        RAPIDSTATS: partial(rapidstats.metrics.roc_auc, pl.Series(y), pl.Series(p)),
    }
    yield Timing("`roc_auc`", race(calls, settings.rounds), faster={SKLEARN: 8, RAPIDSTATS: 2})


@section
def multiclass(settings):
    """Log loss of 10 classes, {rows} float64 logits in all."""
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (settings.rows // 10, 10))
    y = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    tensors = torch.from_numpy(logits), torch.from_numpy(y)
    calls = {
        OURS: partial(ls.log_loss, y, logits, raw=True),
        TORCH: lambda: torch.nn.functional.cross_entropy(*tensors).item(),
    }
    yield Timing(f"{len(y):,} × 10", race(calls, settings.rounds), faster={TORCH: 2})


TIMED = """
import time
import numpy as np
{setup}
start = time.perf_counter()
{work}
print(time.perf_counter() - start)
"""
IMPORT = TIMED.format(setup="", work="import sklearn.metrics")
FIRST_CALL = TIMED.format(
    setup="import lossmith as ls; y, p = np.random.default_rng(0).random((2, 100_000))",
    work="ls.objective(lambda y, p: np.where(y > p, 3.0, 1.0) * (y - p) ** 2)(y, p)",
)


@section
def compiling(settings):
    """The first large call of a new formula, in a new process."""
    cold, warm, imports, reused = [], [], [], True
    for _ in range(settings.rounds):
        with tempfile.TemporaryDirectory() as cache:
            cold.append(float(fresh_process(FIRST_CALL, LOSSMITH_CACHE_DIR=cache)))
            written = _files(cache)
            warm.append(float(fresh_process(FIRST_CALL, LOSSMITH_CACHE_DIR=cache)))
            reused &= bool(written) and _files(cache) == written
        imports.append(float(fresh_process(IMPORT)))
    peer = {SKLEARN_IMPORT: min(imports)}
    yield Timing("empty cache", {OURS: min(cold), **peer}, within={SKLEARN_IMPORT: 3})
    yield Timing("a later process", {OURS: min(warm), **peer})
    yield Check("a later process loads from the cache", "yes" if reused else "no", "yes", reused)


def _files(folder):
    """A process that compiled again would add or rewrite some of these."""
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*") if path.is_file()}
