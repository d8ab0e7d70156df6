"""Sketches of a truth that is a number: predicted as one, or as quantiles or a distribution."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from lossmith.formula.estimand import estimand_of
from lossmith.formula.links import LOG
from lossmith.formula.readers import Numbers, Outputs
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective
from lossmith.report.sketches import Coverage, Histogram, Ordered
from lossmith.report.sketching.slices import Sketcher, Sketches, Slice
from lossmith.summaries.isotonic import Functional

_LEVELS = np.array([0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95])  # few, as some take long to find
_MOST_MEMBERS = 19


def of_numbers(batch: Batch, metrics: Sequence[Metric]) -> Sketcher | None:
    own = [metric for metric in metrics if metric.task.is_numeric]
    if not own and all(c.labels is None and not c.width for c in (batch.truth, *batch.predictions)):
        own = [x for x in metrics if x.task.is_opaque and x.definition.needs is None]
    if not own:
        return None
    return Sketcher(Numbers(), Numbers().read(batch), _Points(own).sketch)


def _ignores_scale(metric: Metric) -> bool:
    """As a correlation does. A score of skill, such as r2, has no floor."""
    has_floor = metric.greater_is_better and metric.range.low > -math.inf
    return metric.definition.needs == "scores" or (has_floor and metric.definition.is_built_in)


def _aim(metric: Metric) -> Functional:
    loss = getattr(metric, "loss", metric)
    found = estimand_of(loss) if isinstance(loss, Objective) else None
    return found.functional if found else Functional()


class _Points:
    """What the metrics say of predictions that are single numbers."""

    def __init__(self, metrics: Sequence[Metric]) -> None:
        self.link = metrics[0].link if metrics[0].option("raw") else None
        # A column of the user's own, such as an exposure, may put the two on different scales.
        known = [x for x in metrics if x.definition.is_built_in or not x.definition.columns]
        on_scale = [x for x in known if not _ignores_scale(x)]
        aims = list(map(_aim, on_scale))
        self.is_on_scale = bool(on_scale)
        self.is_central = any(aim.level == 0.5 for aim in aims)
        self.is_amount = self.is_central and any(x.link == LOG for x in on_scale)
        self.is_in_order = any(not x.definition.columns for x in metrics)
        self.levels = sorted({x.level for x in aims if x.is_quantile and x.level != 0.5})

    def sketch(self, rows: Slice) -> Sketches:
        """Several outputs are drawn together, and a row is shown by its worst."""
        predictions = self.link.inverse(rows.p) if self.link else rows.p
        y, p = (x.reshape(len(x), -1) for x in (rows.y, predictions))
        residuals, w = y - p, np.repeat(rows.w, y.shape[1])
        outputs = rows.batch.truth.headers or range(y.shape[1])

        def cells(k: int) -> dict[str, Any]:
            j = abs(residuals[k]).argmax()
            output = {"Output": outputs[j]} if len(outputs) > 1 else {}
            return output | {"Actual": y[k, j], "Predicted": p[k, j]}

        errors = "absolute error", abs(residuals).sum(axis=1)
        found = rows.worst(cells, errors if self.is_on_scale else None)
        is_amount = len(outputs) == 1 and y.min() >= 0
        if self.is_central and not (self.is_amount and len(outputs) == 1):
            found["scatter"] = Histogram.of(np.stack([y, p], axis=-1).view(complex).ravel(), w)
            found["residuals"] = Histogram.of(residuals.ravel(), w)
        if is_amount and (self.is_central or (self.is_in_order and not self.is_on_scale)):
            found["amounts" if self.is_central else "order"] = Ordered.of_rows(y[:, 0], p[:, 0], w)
        if len(self.levels) == 1:
            found["quantiles"] = _coverage(np.array(self.levels), y.ravel(), p.reshape(-1, 1), w)
        return found


def _coverage(levels: Array, y: Array, quantiles: Array, w: Array) -> Coverage:
    covered = w @ (y[:, None] < quantiles), w @ (y[:, None] <= quantiles)
    return Coverage(levels, np.array(covered), float(w.sum()))


def of_spreads(batch: Batch, metrics: Sequence[Metric]) -> Sketcher | None:
    own = [metric for metric in metrics if isinstance(metric.reader, Outputs)]
    if not own:
        return None
    metric, sketch = own[0], partial(_of_quantiles, own[0])
    if metric.task.is_interval:
        levels = {x.params.get("level") for x in own} - {None}
        sketch = partial(_of_bounds, levels.pop() if len(levels) == 1 else None)
    return Sketcher(metric.reader, metric.reader.read(batch), sketch)


def _of_bounds(level: float | None, rows: Slice) -> Sketches:
    y, (lower, upper) = rows.y, rows.p.T
    found = rows.worst(
        lambda k: {"Actual": y[k], "Lower": lower[k], "Upper": upper[k]},
        ("distance from the intervals", np.maximum(np.maximum(lower - y, y - upper), 0)),
    )
    if level:
        inside = np.full((2, 1), rows.w @ ((lower <= y) & (y <= upper)))
        found["intervals"] = Coverage(np.array([level]), inside, float(rows.w.sum()))
    return found


def _of_quantiles(metric: Metric, rows: Slice) -> Sketches:
    p = metric.link.inverse(rows.p) if metric.option("raw") else rows.p
    p = p.reshape(len(p), -1)
    if held := metric.task.quantiles_in(p, metric.link, _MOST_MEMBERS):
        levels, quantiles = held
    elif metric.definition.quantile and not metric.definition.columns:  # such as censored
        given: Any = metric.definition.quantile(_LEVELS, *p.T[..., None], **metric.params)
        levels, quantiles = _LEVELS, given
    else:
        names = metric.outputs
        return rows.worst(
            lambda k: {"Actual": rows.y[k], **dict(zip(names, p[k], strict=False))}, None
        )
    shown = {
        f"{100 * levels[j]:.3g}% quantile": j
        for j in (abs(levels - x).argmin() for x in (0.05, 0.5, 0.95))
    }
    found = rows.worst(
        lambda k: {"Actual": rows.y[k], **{name: quantiles[k, j] for name, j in shown.items()}},
        None,
    )
    return found | {"quantiles": _coverage(levels, rows.y, quantiles, rows.w)}
