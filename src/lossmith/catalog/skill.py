"""How far predictions beat a constant: by any loss, by their order, or by correlation."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from lossmith.catalog.of_loss import DEFAULT_LOSS, OfLoss, by_output, of_rows, with_its_cost
from lossmith.catalog.registry import alias, get_objective, register
from lossmith.catalog.regression import mse
from lossmith.catalog.regression_scores import AT_MOST_ONE, bias, r2
from lossmith.formula.estimand import Estimand, estimand_of
from lossmith.formula.statistics import Value, covariance, summary, undefined_if, variance
from lossmith.inputs.columns import Array
from lossmith.inputs.domains import NON_NEGATIVE, REAL, Domain, Interval
from lossmith.measures.costs import Cost, cost_of_best_constant
from lossmith.measures.metric import Metric
from lossmith.measures.objective import Objective
from lossmith.summaries.isotonic import Functional
from lossmith.summaries.linear import Linear, mean_of
from lossmith.summaries.ordered import Order, Paired
from lossmith.summaries.outcomes import Outcome
from lossmith.summaries.tally import Tally

_FEW = 64  # rows
_CORRELATION: dict[str, Any] = {
    "best": "higher",
    "range": Interval(-1, 1, includes_low=True, includes_high=True),
    "train_with": "use mse, whose best predictions also correlate best",
}


def _skill(rows: Paired, loss: Objective) -> Outcome:
    own, constant = Cost(loss, rows, rows.whole.arrays[1]), cost_of_best_constant(loss, rows)
    is_undefined = ~((constant.values > 0) & (constant.values < np.inf))
    ratio = np.where(is_undefined, np.nan, own.values / constant.values)

    def slopes() -> Array:
        return (rows.each(ratio) * constant.slopes - own.slopes) / rows.each(constant.values)  # type: ignore[no-any-return]

    reason = "the best constant's cost is not above 0 and finite, as when y_true is constant"
    basis = Linear(
        rows, slopes, (-math.inf, 1), own_slopes=lambda: -own.slopes / rows.each(constant.values)
    )
    return Outcome(1 - ratio, [(is_undefined, reason)], basis)


class _Skill(OfLoss):
    """A plain call needs no copy of its rows, if the best constant is their mean."""

    @cached_property
    def _shortcut(self) -> Callable[..., float | None]:
        if self.loss == mse:
            return r2._shortcut
        is_of_mean = estimand_of(self.loss) == Estimand(Functional())
        is_plain = self.loss.task.is_numeric and not self.reading_options
        return self._from_mean if is_of_mean and is_plain else lambda *_: None

    def _from_mean(self, y: Any, p: Any, w: Any, columns: Any) -> float | None:
        own = self.loss._shortcut(y, p, w, columns)
        if own is None or y.ndim > 1:
            return None
        first = y[:_FEW] if w is None else y[:_FEW][w[:_FEW] > 0]
        centre = bias._shortcut(np.broadcast_to(0.0, len(y)), y, w, None)
        if centre is None or not (abs(first - centre) > 1e-9 * abs(centre)).any():
            return None  # the truth may be constant, which the whole path can tell
        constant = self.loss._shortcut(y, np.broadcast_to(centre, len(y)), w, None)
        return 1 - own / constant if constant and constant > 0 else None


@register(
    _Skill,
    equation="1 - cost / the best constant's cost",
    advice="To say how much of any loss the model removes, free of units. For mse it is r2.",
    best="higher",
    range=lambda loss: AT_MOST_ONE if get_objective(loss).range.low >= 0 else REAL,
    train_with="use its loss, such as {loss}, whose minimum is the maximum of d2",
)
def d2(y: Value, p: Value, *, loss: Any = DEFAULT_LOSS) -> Value:
    """D²: the share of a loss that is removed, against the best constant prediction.

    The loss is any objective or its name. Its parameters and columns may follow.

    >>> ls.d2([1, 2, 3, 7], [1, 2, 4, 6], loss="mae")
    0.714...
    >>> ls.d2([1, 3], [1, 2], loss="pinball", alpha=0.5)
    0.5
    """
    if loss.definition is mse.definition:  # which then keeps no rows
        return r2.definition.formula(y, p)
    return with_its_cost(y, p, loss, of_rows(_skill, y, p, loss))


for _name, _loss in {
    "absolute_error": "mae",
    "pinball": "pinball",
    "tweedie": "tweedie_deviance(power=0)",
    "log_loss": "log_loss",
    "brier": "brier",
}.items():
    alias(f"d2_{_name}_score", d2.with_params(loss=_loss))


class _Concord:
    """The covariance of a number for each row with the rows' ranks in an order."""

    def __init__(self, order: Order, centred: Array) -> None:
        self.order, self.centred, self.totals = order, centred, order.total(centred)
        self.values = order.spans.sum_of(np.multiply, [self.totals, order.ranks]) / order.weight

    def through_ranks(self) -> Array:
        """What a row adds by moving the ranks of the others."""
        order = self.order
        return order.of_rows(-order.balance(self.totals) / order.spans.each(order.weight))

    def slopes(self) -> Array:
        rows, own = self.order.rows, self.centred * self.order.of_rows(self.order.ranks)
        return mean_of(rows, own + self.through_ranks()).slopes


def _of_a_perfect_order(rows: Paired, centred: Array) -> tuple[Array, Array]:
    """Its covariance, and whether the truth is constant. Without weights, a sort is enough."""
    if rows.whole.weights is not None or rows.is_empty:
        return _Concord(rows.by_truth, centred).values, rows.by_truth.spans.lengths < 2
    ordered, spans, _ = Tally.of(rows.whole._replace(arrays=[centred]), rows.size).ordered
    places, counts = np.arange(0.5, len(ordered)), spans.lengths
    found = spans.sum_of(_by_place, [ordered, places], spans.starts + counts / 2) / counts / counts
    return found, ordered.take(spans.starts, mode="clip") == ordered[spans.edges[1:] - 1]


def _by_place(x: Array, place: Array, middle: Array) -> Array:
    return x * (place - middle)  # type: ignore[no-any-return]


def _gini(rows: Paired, normalize: bool) -> Outcome:
    y = rows.whole.arrays[0]
    centre = rows.sum(rows.weighted(y)) / rows.by_prediction.weight
    found = _Concord(rows.by_prediction, centred := y - rows.each(centre))
    if normalize:
        unit, is_flat = _of_a_perfect_order(rows, centred)
    else:
        unit, is_flat = centre / 2, centre == 0
    values = np.where(is_flat, np.nan, found.values / unit).clip(-1, 1)

    def slopes() -> Array:
        of_unit = (
            _Concord(rows.by_truth, centred).slopes() if normalize else mean_of(rows, y / 2)[1]
        )
        return (found.slopes() - rows.each(values) * of_unit) / rows.each(unit)  # type: ignore[no-any-return]

    reason = "y_true is constant" if normalize else "y_true is all zero"
    return Outcome(values, [(is_flat, reason)], Linear(rows, slopes, (-1, 1)))


@register(
    Metric,
    equation="(1 - 2 · the area under the Lorenz curve) / the same for a perfect order",
    advice="The order of amounts matters, as in pricing risks. Give rates, with the exposure as "
    "sample_weight. For labels of 0 and 1 it is 2 · roc_auc - 1.",
    aliases=("normalized_gini",),
    allowed={"normalize": (False,)},
    domain=lambda normalize: Domain(REAL if normalize else NON_NEGATIVE),
    needs="scores",
    **_CORRELATION | {"train_with": "use a loss that estimates the mean, such as tweedie_deviance"},
)
def gini(y: Value, p: Value, *, normalize: bool = True) -> Value:
    """The Gini index of the Lorenz curve, with the rows in the order of their predictions.

    It is 1 for a perfect order. With ``normalize=False`` it is not divided by that order's index.

    >>> ls.gini([0, 0, 1, 3], [1, 3, 2, 4]), ls.gini([0, 0, 1, 3], [1, 3, 2, 4], normalize=False)
    (0.8, 0.5)
    """
    return summary(Paired, by_output, (y, p), _gini, normalize)


@register(
    Metric,
    equation="cov(y, p) / √(var y · var p)",
    advice="Only a straight-line relation matters. Unlike r2, it forgives any shift and scale.",
    aliases=("pearsonr", "pearson_corrcoef"),
    **_CORRELATION,
)
def pearson(y: Value, p: Value) -> Value:
    """Pearson's correlation.

    >>> round(ls.pearson([1, 2, 3], [10, 30, 20]), 9)
    0.5
    """
    found = np.clip(covariance(y, p) / np.sqrt(variance(y)) / np.sqrt(variance(p)), -1, 1)
    found = undefined_if(variance(p) <= 0, "y_pred is constant", found)
    return undefined_if(variance(y) <= 0, "y_true is constant", found)


def _spearman(rows: Paired) -> Outcome:
    a, b = orders = rows.by_truth, rows.by_prediction
    found = _Concord(b, ranks := a.of_rows(a.ranks))
    first, second = (x.rank_variance for x in orders)
    is_flat = [x.spans.lengths < 2 for x in orders]
    values = np.where(is_flat[0] | is_flat[1], np.nan, found.values / np.sqrt(first * second))

    def slopes() -> Array:
        others = b.of_rows(b.ranks)
        both = ranks * others + found.through_ranks() + _Concord(a, others).through_ranks()
        spread = partial(_spread_of_ranks, rows)
        shrunk = rows.each(values / 2) * (spread(a, ranks, first) + spread(b, others, second))
        return mean_of(rows, both / rows.each(np.sqrt(first * second)) - shrunk).slopes

    undefined = list(zip(is_flat, ("y_true is constant", "y_pred is constant"), strict=True))
    return Outcome(values.clip(-1, 1), undefined, Linear(rows, slopes, (-1, 1)))


def _spread_of_ranks(rows: Paired, order: Order, ranks: Array, spread: Array) -> Array:
    """What a row adds to the logarithm of the ranks' variance, which only ties can change."""
    return (ranks**2 + 2 * _Concord(order, ranks).through_ranks()) / rows.each(spread)  # type: ignore[no-any-return]


@register(
    Metric,
    equation="pearson of the ranks; tied rows share their mean rank",
    advice="Only the order matters, of the truth as well as of the predictions.",
    aliases=("spearmanr", "spearman_corrcoef"),
    needs="scores",
    **_CORRELATION,
)
def spearman(y: Value, p: Value) -> Value:
    """Spearman's rank correlation. Weights act as repeated rows.

    >>> round(ls.spearman([1, 2, 3], [10, 3000, 20]), 9)
    0.5
    """
    return summary(Paired, by_output, (y, p), _spearman)
