"""Whether predictions can be taken at their word, and what they would be worth if they could."""

import math
from typing import Any

import numpy as np

from lossmith.catalog.classification import PROBABILITIES
from lossmith.catalog.of_loss import DEFAULT_LOSS, OfLoss, of_rows, with_its_cost
from lossmith.catalog.registry import get_objective, register
from lossmith.engine.graph import apply, is_column, row_max, row_sum, where
from lossmith.engine.tracing import Tracer
from lossmith.errors import InputError
from lossmith.formula.links import columns_in, top_column
from lossmith.formula.statistics import Value, summary
from lossmith.inputs.domains import EXTENDED_REAL, UNIT, Interval
from lossmith.measures.costs import Cost, cost_of_best_constant
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective
from lossmith.measures.recalibration import Recalibration, checked_estimand
from lossmith.summaries.bins import gap_in_bins
from lossmith.summaries.linear import Linear
from lossmith.summaries.ordered import Paired
from lossmith.summaries.outcomes import Outcome
from lossmith.summaries.rows import Rows

_GAIN = Interval(0, EXTENDED_REAL.high, includes_low=True, includes_high=True)
_ROUNDING = 2.0**-49


def _flat(y: Value, p: Value, loss: Objective) -> tuple[Value, Value]:
    """Of two classes' columns, the second."""
    checked_estimand(loss)
    if not (loss.task.has_classes and y.node.width):
        return y, p
    if y.node.width > 2 or loss.reader.multilabel:
        raise InputError(
            "Recalibration needs one probability a row. Score each class or tag against the rest, "
            "with its own column, or use calibration_error."
        )
    first, second = map(Tracer, columns_in(p.node))
    return Tracer(columns_in(y.node)[1]), second - first if loss.option("raw") else second


def _gain(fit: Recalibration, before: Cost) -> Outcome:
    """What recalibration saves. It is 0 where the two costs differ only by their rounding."""
    basis = Linear(
        fit.rows,
        lambda: before.less(fit.fitted).slopes,
        held_out=lambda half: before.less(fit.held_out(half)),
    )
    gain = before.values - fit.fitted.values
    return Outcome(np.where(gain < _ROUNDING * abs(before.values), 0, gain), (), basis)


def _miscalibration(rows: Paired, loss: Objective) -> Outcome:
    return _gain(fit := Recalibration(rows, loss), fit.own)


def _discrimination(rows: Paired, loss: Objective) -> Outcome:
    return _gain(fit := Recalibration(rows, loss), fit.constant)


@register(
    OfLoss,
    equation="cost - the cost after isotonic recalibration",
    advice="To see how much of a loss is due to predictions that are too high or too low, with no "
    "bins. ls.decompose gives all the parts, and the reliability curve.",
    range=_GAIN,
    train_with="use its loss, such as {loss}",
)
def miscalibration(y: Value, p: Value, *, loss: Any = DEFAULT_LOSS) -> Value:
    """The part of a loss that a rising function of the predictions would remove.

    The loss must estimate a mean, a quantile or an expectile.

    >>> ls.miscalibration([0, 0, 1, 1], [0.25, 0.25, 0.75, 0.75], loss="brier")
    0.0625
    """
    return with_its_cost(y, p, loss, of_rows(_miscalibration, *_flat(y, p, loss), loss))


@register(
    OfLoss,
    equation="the best constant's cost - the cost after isotonic recalibration",
    advice="To compare what models could give if each were calibrated, in the units of a loss.",
    best="higher",
    train_with="use its loss, such as {loss}",
)
def discrimination(y: Value, p: Value, *, loss: Any = DEFAULT_LOSS) -> Value:
    """How far recalibrated predictions beat the best constant. Only their order matters.

    >>> ls.discrimination([0, 0, 1, 1], [0.25, 0.25, 0.75, 0.75], loss="brier")
    0.25
    """
    return of_rows(_discrimination, *_flat(y, p, loss), loss)


def _baseline(rows: Paired, loss: Objective) -> Outcome:
    cost = cost_of_best_constant(loss, rows)
    return Outcome(cost.values, (), Linear(rows, lambda: cost.slopes, (loss.range.low, math.inf)))


@register(
    OfLoss,
    equation="the best constant's cost",
    advice="To see how hard the rows are, as in each group. It is the same for every model.",
    aliases=("uncertainty",),
    range=lambda loss: get_objective(loss).range,
    train_with="use its loss, such as {loss}",
)
def baseline_loss(y: Value, p: Value, *, loss: Any = DEFAULT_LOSS) -> Value:
    """The cost of the best constant prediction, for any objective: a score's uncertainty.

    >>> ls.baseline_loss([0, 0, 1, 1], [0.25, 0.25, 0.75, 0.75], loss="brier")
    0.25
    """
    return of_rows(_baseline, y, p, loss)


@register(
    Metric,
    equation="Σ share of the rows · |mean y - mean p|, over bins of p",
    advice="To match published figures. It depends on its bins and is biased upwards, so prefer "
    "miscalibration.",
    aliases=("ece", "expected_calibration_error"),
    range=UNIT,
    allowed={"n_bins": range(1, 10_001), "norm": ("l2", "max")},
    train_with="use log_loss or brier",
    **PROBABILITIES | {"class_columns": "as given"},
)
def calibration_error(y: Value, p: Value, *, n_bins: int = 15, norm: str = "l1") -> Value:
    """The expected calibration error, in bins of equal width.

    With a column for each class, it is that of the top class's probability. ``norm="l2"`` gives the
    root mean square of the bins' gaps, and ``"max"`` the largest.

    >>> ls.calibration_error([0, 1, 1, 1], [0.25, 0.25, 0.75, 0.75], n_bins=2)
    0.25
    """
    if width := y.node.width:
        y = Tracer(row_sum(where(is_column(top_column(p.node), width), y.node, 0)))
        p = Tracer(row_max(p.node))
    return summary(Rows, gap_in_bins, (y - p, _bin_of(p, n_bins)), n_bins + 1, norm)


def _bin_of(p: Value, count: int) -> Value:
    """As in TorchMetrics: a bin holds its lower edge, 1 has a bin of its own, and an edge is
    rounded from the nearer end, so that 0.3 lies under the edge 3 · 0.1.
    """
    nearest, step = Tracer(apply("floor", p.node * count + 0.5)), 1 / count
    edge = np.where(nearest < (count + 1) // 2, nearest * step, 1 - (count - nearest) * step)
    return np.where(p < edge, nearest - 1, nearest)
