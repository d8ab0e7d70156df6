"""The best constant prediction for an objective: where boosting and gradient descent start."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lossmith.engine.graph import ONE, Node, parameter, source, substitute
from lossmith.engine.program import Program
from lossmith.errors import InputError
from lossmith.formula.raw import RawLoss
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array, as_column
from lossmith.inputs.labels import in_order
from lossmith.measures.metric import Metric
from lossmith.scoring.rowwise import map_rows
from lossmith.scoring.scheme import Request, Target
from lossmith.summaries.rows import Sample
from lossmith.summaries.sorting import distinct
from lossmith.summaries.tally import Tally

_FARTHEST_LOGIT = 745.0  # beyond it, exp is 0 or infinite


def best_raw_constant(objective: Metric, y_true: Any, sample_weight: Any) -> Any:
    """`objective` must take raw scores."""
    y, w = _read(objective, y_true, sample_weight)
    if y.ndim == 2 and objective.task.has_classes:
        return _for_classes(objective, y, w)
    found = [_for_column(objective, column, w) for column in (y.T if y.ndim == 2 else [y])]
    return np.array(found) if y.ndim == 2 else found[0]


def _read(objective: Metric, y_true: Any, sample_weight: Any) -> tuple[Array, Array]:
    """The truth as formulas see it and the weights, checked as for any score."""
    truth = as_column(y_true, "y_true")
    width, labels = truth.width, objective.reader.labels
    if objective.task.has_classes and not width and objective.reader.pos_label is None:
        is_binary = truth.labels is None and truth.values.max(initial=0) <= 1
        seen = labels or (() if is_binary else in_order(truth.categorised().labels or ()))
        if labels or (len(seen) > 2 and not any(isinstance(label, float) for label in seen)):
            objective, width = objective.with_params(labels=seen), len(seen)
    scale = objective.domain.prediction if objective.link == "identity" else None
    inside = 0.0 if scale is None or 0 in scale else float(np.nextafter(scale.low, scale.high))
    rows = len(truth.values)
    batch = objective.batch(truth, np.broadcast_to(inside, (rows, width or 1)), sample_weight)
    request = Request((objective,))
    (w,) = map_rows(request, _one, batch).arrays
    (y,) = map_rows(request, _truth, Batch(batch.truth, batch.predictions)).arrays
    return y[w > 0], w[w > 0] / w.max()


def _one(target: Target) -> Sequence[Node]:
    return [ONE]


def _truth(target: Target) -> Sequence[Node]:
    return [target.truth]


def _for_column(objective: Metric, y: Array, w: Array) -> float:
    best = objective.definition.best_constant
    level = best(**objective.params) if callable(best) else best
    if level == "mean":
        return float(objective.link(np.average(y, weights=w)))
    if level is not None:
        return float(objective.link(Tally.of(Sample([y], w)).quantile(level)[0]))

    tally = distinct(Sample([y], w), 1)
    (values,) = tally.arrays
    cost = _cost(objective, values, tally.all_weights())
    # The loss may have several dips, so look around before going downhill.
    tried = objective.link(values[np.linspace(0, len(values) - 1, 33, dtype=int)])
    guesses = np.unique([0.0, objective.link(np.average(y, weights=w)), *tried])
    guesses = guesses[np.isfinite(guesses)]
    start = float(guesses[np.argmin([cost(z)[0] for z in guesses])])
    reach = float(np.ptp(guesses)) or 1.0
    limit = 1e300 if objective.link == "identity" else _FARTHEST_LOGIT

    def ends(is_past: Callable[[float], bool]) -> float:
        return _first_past(is_past, start, reach * 2.0**-20, limit)

    def slope(z: float) -> float:
        value, gradient = cost(z)
        return float(gradient) if value < np.inf else z - start  # outside the domain is uphill

    # The minimum may be a whole interval, as for the median of an even number of rows.
    low, high = ends(lambda z: slope(z) >= 0), ends(lambda z: slope(z) > 0)
    finite = [z for z in (low, high) if abs(z) < limit]
    if not finite and objective.link == "identity":
        raise InputError(f"{objective} has no best constant: it keeps falling, or never changes.")
    found = float(np.mean(finite)) if finite else np.sign(low) * np.inf
    return found if cost(found)[0] <= cost(start)[0] * (1 + 1e-12) or not finite else start


def _first_past(is_past: Callable[[float], bool], start: float, step: float, limit: float) -> float:
    """The nearest point to `start` at which a test turns true, to the last digit."""
    was_past = is_past(start)
    near = far = start
    while is_past(far) == was_past:
        if abs(far) >= limit:
            return far
        near, step = far, step * 4
        far = float(np.clip(start - step if was_past else start + step, -limit, limit))
    before, past = (far, near) if was_past else (near, far)
    for _ in range(80):
        middle = before / 2 + past / 2
        if middle in (before, past):
            break
        before, past = (before, middle) if is_past(middle) else (middle, past)
    return past


def _for_classes(objective: Metric, y: Array, w: Array) -> Array:
    shares = np.average(y, axis=0, weights=w)
    if objective.definition.best_constant == "mean":
        return objective.link(shares[None, :])[0]  # type: ignore[no-any-return]

    from scipy.optimize import minimize

    is_hard = np.isin(y, (0, 1)).all()
    cost = _cost(objective, *((np.eye(len(shares)), shares) if is_hard else (y, w)))
    smooth = minimize(cost, np.log(shares.clip(1e-12)), jac=True, method="BFGS", tol=1e-12)
    # Kinks stall a gradient method, so the result is polished without one.
    best = min(smooth.x, np.zeros(len(shares)), key=lambda z: cost(z)[0])
    polished = minimize(lambda z: cost(z)[0], best, method="Powell", tol=1e-12)
    found: Array = polished.x if polished.fun < cost(best)[0] - 1e-12 else best
    return found - found.mean()  # type: ignore[no-any-return]


def _cost(objective: Metric, y: Array, w: Array) -> Callable[[Any], tuple[float, Any]]:
    """The mean loss and its gradient, as a function of one raw score for all the rows."""
    width = y.shape[1] if y.ndim == 2 else 0
    raw = RawLoss.of(objective, source("y", width), source("z", width))
    terms = substitute([raw.graph, raw.derivatives[0]], {raw.z: parameter("z", width)})
    program = Program([source("w") * term for term in terms])
    y, w = y[w > 0], w[w > 0] / w.sum()

    def cost(raw: Any) -> tuple[float, Any]:
        value, gradient = program({"y": y, "w": w, "z": np.array(raw)[..., None]}, len(y))
        return float(value) if value == value else np.inf, np.ravel(gradient) if width else gradient

    return cost
