"""Say so when a booster learned nothing, or stalled far from the optimum."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lossmith.formula.raw import training_loss
from lossmith.inputs.columns import Array
from lossmith.models.boosting.assignment import Assignment
from lossmith.models.boosting.rows import rows_of, sample_of, taken
from lossmith.models.linear.rows import evaluated
from lossmith.models.samples import Samples

_ENOUGH_PACE = 4.0  # rate × rounds, which takes least squares 98% of the way
_FIRST_LOOK = 1024  # rows
_BAND_ROWS, _MOST_BANDS = 64, 64
_STRETCHES = (0, 1, 0.5, 1.5, 2, 3, 5, 10, 30, 100, 1e3, 1e4)


def check_progress(asked: Assignment, raw: Callable[[Any], Array], pace: float) -> None:
    """A sample of the training rows clears most fits. Only all of them can fault one."""
    rows, some = asked.training, sample_of(len(asked.training.y), _FIRST_LOOK)
    if not (isinstance(some, slice) or _fault(asked, rows.take(some), raw, pace)):
        return
    if fault := _fault(asked, rows, raw, pace):
        message = (
            f"The booster {fault} Look at the features, the number of rows, and the settings that "
            "limit its steps, such as the rate, the penalties and the least size of a leaf."
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


@np.errstate(all="ignore")
def _fault(
    asked: Assignment, samples: Samples, raw: Callable[[Any], Array], pace: float
) -> str | None:
    """In each band of scores, tries other scales and constants, to see what was left undone."""
    rows, z = rows_of(samples), raw(samples.X)
    w = rows.get("w", np.ones(len(z)))
    rows, z, w = taken(rows, w > 0), z[w > 0], w[w > 0] / w.sum()
    if (z == z[:1]).all():
        return "learned nothing: it predicts the same for every training row."
    loss = training_loss(asked.objective, z.shape[1] if z.ndim == 2 else 0, soft=True).graph
    start, offset = asked.constant, rows.get("offset", 0)
    order, bands = np.argsort(z.reshape(len(z), -1)[:, 0]), np.empty(len(z), int)
    bands[order] = np.arange(len(z)) * min(len(z) // _BAND_ROWS, _MOST_BANDS) // len(z)
    lines = [(start, t) for t in _STRETCHES]
    if not (asked.classes or asked.objective.width):
        lines += [
            (x, 0) for x in asked.objective.link(np.quantile(rows["y"], np.linspace(0, 1, 17)))
        ]
    tried = (rows | {"z": offset + x + t * (z - start)} for x, t in lines)
    costs = np.array([np.bincount(bands, w * evaluated((loss,), x, len(z))[0]) for x in tried])
    first, last = costs[:2].sum(axis=1)
    least = np.fmin.reduce(costs).sum()
    if not last < first:
        return (
            f"learned nothing: {asked.objective} is {last:.4g} on the training rows, and "
            f"{first:.4g} for a constant."
        )
    if pace >= _ENOUGH_PACE and last - least > max(abs(last), first - least) / 4:
        return (
            f"stalled: {asked.objective} is {last:.4g} on the training rows, and merely "
            f"recalibrating its scores would give {least:.4g}."
        )
    return None
