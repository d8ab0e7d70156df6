"""Say so when a booster learned nothing, or stalled far from the optimum."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import _safe_indexing, indexable

from lossmith.inputs.columns import Array
from lossmith.models.boosting.curvature import curvature_of, sample_of
from lossmith.models.boosting.job import Job

_ENOUGH_PACE = 4.0  # rate × rounds, which takes least squares 98% of the way
_BANDS = 8
_STRETCHES = (0, 0.5, 1, 1.5, 2, 3, 5, 10, 30, 100, 1e3, 1e4)


def check_progress(job: Job, raw: Callable[[Any], Array], pace: float) -> None:
    """A sample of the training rows clears most fits. Only all of them can fault one."""
    X, y, weights = job.training
    w, rows = np.ones(len(y)) if weights is None else weights, sample_of(len(y))
    if not isinstance(rows, slice):
        sample = _safe_indexing(indexable(X)[0], rows)
        if not _fault(job, y[rows], raw(sample), w[rows], pace):
            return
    if fault := _fault(job, y, raw(X), w, pace):
        message = (
            f"The booster {fault} Look at the features, the number of rows, and the settings that "
            "limit its steps, such as the rate, the penalties and the least size of a leaf."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


@np.errstate(all="ignore")
def _fault(job: Job, y: Array, z: Array, w: Array, pace: float) -> str | None:
    """Stretches what was learned, in each band of scores, to see how much was left undone."""
    y, z, w = y[w > 0].astype(float), z[w > 0], w[w > 0] / w.sum()
    if (z == z[:1]).all():
        return "learned nothing: it predicts the same for every training row."
    curvature, start = curvature_of(job.objective, z.shape[1] if z.ndim == 2 else 0), job.constant
    order = np.argsort(z.reshape(len(z), -1)[:, 0])
    bands = np.empty(len(z), int)
    bands[order] = np.arange(len(z)) * _BANDS // len(z)
    costs = np.array(
        [np.bincount(bands, w * curvature.losses(y, start + t * (z - start))) for t in _STRETCHES]
    )
    first, last = costs[0].sum(), costs[_STRETCHES.index(1)].sum()
    least = np.fmin.reduce(costs).sum()
    if not last < first:
        return (
            f"learned nothing: {job.objective} is {last:.4g} on the training rows, and "
            f"{first:.4g} for a constant."
        )
    if pace >= _ENOUGH_PACE and last - least > max(abs(last) / 4, (first - least) / 10):
        return (
            f"stalled: {job.objective} is {last:.4g} on the training rows, and merely rescaling "
            f"its scores would give {least:.4g}."
        )
    return None
