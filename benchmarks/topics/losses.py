"""Custom losses, derivatives, ranking and class columns. lossmith's times include its checks."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import polars as pl
import rapidstats.metrics
import torch
from sklearn._loss import HalfBinomialLoss
from sklearn.metrics import roc_auc_score

import lossmith as ls
from benchmarks.harness import OURS, Timing, race, section
from benchmarks.peers import JAX, NUMPY, SKLEARN, jitted
from benchmarks.topics.scoring import binary_data, regression_data
from lossmith.engine.threads import thread_count

RAPIDSTATS, TORCH = "rapidstats", "torch"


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


@section
def logits(settings):
    """Log loss of float32 logits. lossmith computes in float64, and torch in float32."""
    rng = np.random.default_rng(0)
    for rows, classes in ((256, 1000), (4096, 1000), (256, 50_257)):
        y, z = rng.integers(classes, size=rows), rng.standard_normal((rows, classes), np.float32)
        tensors = torch.from_numpy(z), torch.from_numpy(y)
        calls = {
            OURS: partial(ls.log_loss, y, z, raw=True),
            TORCH: lambda tensors=tensors: torch.nn.functional.cross_entropy(*tensors).item(),
        }
        yield Timing(f"{rows:,} × {classes:,}", race(calls, settings.rounds), faster={TORCH: 1})
