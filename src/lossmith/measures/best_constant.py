"""The best constant prediction for an objective: where boosting and gradient descent start."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lossmith.engine.graph import ONE, Node, parameter, source, substitute, walk
from lossmith.engine.program import Program, to_host
from lossmith.errors import InputError
from lossmith.formula.definition import column_input
from lossmith.formula.links import Link, OutputLinks
from lossmith.formula.raw import RawLoss
from lossmith.formula.readers import Reader
from lossmith.inputs.columns import Array, Column, as_column
from lossmith.inputs.labels import in_order
from lossmith.measures.line_search import lowest
from lossmith.measures.metric import Metric
from lossmith.scoring.rowwise import map_rows
from lossmith.scoring.scheme import Request, Target
from lossmith.summaries.rows import Sample
from lossmith.summaries.sorting import distinct
from lossmith.summaries.tally import Tally

Cost = Callable[[Any], tuple[float, Any]]

_MOST_SWEEPS = 100
_KINKS = {"abs", "sign", "max", "min", "lt", "le"}
_ROUNDING = 1e-12  # of the sum of the slopes' sizes


class _Rows(NamedTuple):
    """The truth as formulas see it, the weights, and the columns by their names in a graph."""

    y: Array
    w: Array
    columns: dict[str, Array]


def best_raw_constant(
    objective: Metric, y_true: Any, sample_weight: Any, columns: Any, offset: Array | None = None
) -> Any:
    """`objective` takes raw scores, unless the truth is a distribution that is not in logits.

    Each row's `offset` is added to the constant.
    """
    check_has_best_constant(objective)
    return best_for_rows(objective, *_read(objective, y_true, sample_weight, columns, offset))


def check_has_best_constant(objective: Metric) -> None:
    if objective.task.has_images:
        raise InputError(f"{objective} scores whole images, so no constant is best for all cells.")


def best_for_rows(objective: Metric, y: Array, w: Array, columns: dict[str, Array]) -> Any:
    """The same, for rows that have been read and checked."""
    rows = _Rows(y, w, columns)
    if objective.task.has_outcomes:
        if not objective.option("raw"):
            objective, rows = objective.with_params(raw=True), rows._replace(y=objective.link(y))
        typical = np.average(objective.link.inverse(rows.y), axis=0, weights=rows.w)
        return _descended(_cost(objective, rows), typical)
    if isinstance(objective.link, OutputLinks):
        return _for_outputs(objective, list(objective.link.each.values()), rows)
    if rows.y.ndim == 1:
        return _for_column(objective, rows)
    if objective.task.has_classes and not objective.reader.multilabel:
        return _for_classes(objective, rows)
    return np.array([_for_column(objective, rows._replace(y=y)) for y in rows.y.T])


def _read(objective: Metric, y_true: Any, sample_weight: Any, columns: Any, offset: Any) -> _Rows:
    """Checked as for any score."""
    truth, reader = as_column(y_true, "y_true"), objective.reader
    shape, labels = truth.shape, reader.labels
    if objective.outputs:
        shape += (len(objective.outputs),)
    elif objective.task.has_classes and _is_labels(truth, reader):
        is_binary = truth.labels is None and truth.values.max(initial=0) <= 1
        found = () if is_binary else in_order(truth.categorised().labels or ())
        seen = labels or tuple(label for label in found if label != reader.ignore_index)
        has_many = len(seen) > 2 and not any(isinstance(label, float) for label in seen)
        if reader.pos_label is None and (labels or has_many):
            objective = objective.with_params(labels=seen, class_axis=-1)
            shape += (len(seen),)
    scale = objective.domain.prediction if objective.link == "identity" else None
    inside = 0.0 if scale is None or 0 in scale else float(np.nextafter(scale.low, scale.high))
    guess = y_true if objective.task.has_outcomes else np.broadcast_to(inside, shape)
    batch = objective.batch(truth, guess, sample_weight, columns=columns)
    request = Request((objective,))
    (w,) = map_rows(request, _one, batch).arrays
    (y,) = map_rows(request, _truth, replace(batch, weight=None)).arrays
    others = {column_input(name): to_host(x.values)[w > 0] for name, x in batch.columns.items()}
    others |= {} if offset is None else {"offset": offset[w > 0]}
    return _Rows(y[w > 0], w[w > 0] / w.max(), others)


def _is_labels(truth: Column, reader: Reader) -> bool:
    return not reader.multilabel and reader.axes(truth, truth).rows == truth.shape


def _one(target: Target) -> Sequence[Node]:
    return [ONE]


def _truth(target: Target) -> Sequence[Node]:
    return [target.truth]


def _for_column(objective: Metric, rows: _Rows) -> float:
    y, w, columns = rows
    level = None if "offset" in columns else objective.known_constant
    if level == "mean":
        return float(objective.link(np.average(y, weights=w)))
    if level is not None:
        return float(objective.link(Tally.of(Sample([y], w)).quantile(level)[0]))
    if not columns:  # equal targets then have equal losses
        tally = distinct(Sample([y], w), 1)
        rows = _Rows(tally.arrays[0], tally.all_weights(), {})
    return _lowest(objective, _cost(objective, rows), objective.link, _typical(rows), True)


def _for_outputs(objective: Metric, links: Sequence[Link], rows: _Rows) -> Array:
    """One output at a time, until none moves. That needs no common scale for them."""
    if callable(declared := objective.definition.best_constant):
        return _quantiles(declared(**objective.params), links[0], rows)
    # Left to rounding, the side of a kink or the end of a flat stretch would vary with the units.
    graph = RawLoss.of(objective, source("y"), source("z", len(links))).graph
    has_kinks = any(node.op in _KINKS for node in walk([graph]))
    cost, typical = _cost(objective, rows, has_kinks), _typical(rows)
    typical = np.r_[typical, rows.y.std()]  # which an output that is a spread will be near
    z = np.array([typical[0] * (link == "identity") for link in links])
    for _ in range(_MOST_SWEEPS):
        before = cost(z)[0]
        for j, link in enumerate(links):

            def along(score: float, j: int = j) -> tuple[float, float]:
                value, gradient = cost(np.r_[z[:j], score, z[j + 1 :]])
                return value, np.ravel(gradient)[j]

            z[j] = _lowest(objective, along, link, np.r_[typical, link.inverse(z[j])], has_kinks)
        if not (before - cost(z)[0] > 1e-15 * abs(cost(z)[0]) and np.isfinite(z).all()):
            break
        typical = typical[:0]
    return z


def _quantiles(levels: Sequence[float], link: Link, rows: _Rows) -> Array:
    y, w, columns = rows
    if "offset" not in columns:
        tallies = [Tally.of(Sample([y], w))] * len(levels)
    elif link == "log":
        tallies = [Tally.of(Sample([y / x], w * x)) for x in np.exp(columns["offset"].T)]
    else:
        tallies = [Tally.of(Sample([y - x], w)) for x in columns["offset"].T]
    found = np.array([x.quantile(level)[0] for x, level in zip(tallies, levels, strict=True)])
    if link == "log":  # which cannot reach 0, so it stops far below any target above that
        y = y / np.exp(columns["offset"].max(axis=1)) if "offset" in columns else y
        found = found.clip(1e-3 * y.min(where=y > 0, initial=abs(y).max() or 1))
    return link(found)


def _typical(rows: _Rows) -> Array:
    """The mean target, and some from the lowest to the highest."""
    spread = np.sort(rows.y)[np.linspace(0, len(rows.y) - 1, 33, dtype=int)]
    return np.r_[np.average(rows.y, weights=rows.w), spread]  # type: ignore[no-any-return]


def _lowest(objective: Metric, cost: Cost, link: Link, typical: Array, centred: bool) -> float:
    guesses = np.r_[typical, link.inverse(0.0)][:, None]
    (found,) = lowest(cost, link, guesses, centred=centred)
    if link == "identity" and np.isinf(found):
        raise InputError(f"{objective} has no best constant: it keeps falling, or never changes.")
    return float(found)


def _for_classes(objective: Metric, rows: _Rows) -> Array:
    shares = np.average(rows.y, axis=0, weights=rows.w)
    if objective.definition.best_constant == "mean" and "offset" not in rows.columns:
        return objective.link(shares[None, :])[0]  # type: ignore[no-any-return]
    is_hard = np.isin(rows.y, (0, 1)).all() and not rows.columns
    cost = _cost(objective, _Rows(np.eye(len(shares)), shares, {}) if is_hard else rows)
    return _descended(cost, shares)


def _descended(cost: Cost, shares: Array) -> Array:
    """The logits of least cost, starting from those of the shares."""
    from scipy.optimize import minimize

    smooth = minimize(cost, np.log(shares.clip(1e-12)), jac=True, method="BFGS", tol=1e-12)
    # Kinks stall a gradient method, so the result is polished without one.
    best = min(smooth.x, np.zeros(len(shares)), key=lambda z: cost(z)[0])
    polished = minimize(lambda z: cost(z)[0], best, method="Powell", tol=1e-12)
    found: Array = polished.x if polished.fun < cost(best)[0] - 1e-12 else best
    return found - found.mean()  # type: ignore[no-any-return]


def _cost(objective: Metric, rows: _Rows, cancels: bool = False) -> Cost:
    """The mean loss and its gradient, as a function of one raw score for all the rows.

    With `cancels`, slopes that cancel but for rounding add up to 0.
    """
    y, w, columns = rows
    classes = y.shape[1] if y.ndim == 2 else 0
    width = objective.width or classes
    raw = RawLoss.of(objective, source("y", classes), source("z", width))
    z = parameter("z", width) + (source("offset", width) if "offset" in columns else 0)
    terms = substitute([raw.graph, raw.derivatives[0]], {raw.z: z})
    program = Program([source("w") * term for term in [*terms, *[abs(terms[1])] * cancels]])
    values = {"y": y[w > 0], "w": w[w > 0] / w.sum(), **columns}

    def cost(raw: Any) -> tuple[float, Any]:
        value, gradient, *size = program(
            values | {"z": np.reshape(raw, (-1, 1) if width else 1)}, len(values["y"])
        )
        if size:
            gradient = np.where(abs(gradient) < _ROUNDING * size[0], 0, gradient)
        return float(value) if value == value else np.inf, np.ravel(gradient) if width else gradient

    return cost
