"""A model's predictions, recalibrated by isotonic regression for what a loss estimates."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from lossmith.errors import InputError
from lossmith.formula.estimand import Estimand, estimand_of
from lossmith.inputs.columns import Array
from lossmith.measures.costs import Cost, cost_of_best_constant
from lossmith.measures.metric import Metric
from lossmith.summaries.ordered import Order, Paired
from lossmith.summaries.rows import Rows


def checked_estimand(loss: Metric) -> Estimand:
    if found := estimand_of(loss):
        return found
    problem = "By its formula, it estimates no mean, quantile or expectile of the truth"
    fix = "Use one that does, such as mse, brier, log_loss, a deviance, pinball or expectile."
    if loss.outputs:
        problem, fix = "It scores several outputs", "Split the score of each, as with pinball."
    elif loss.definition.columns:
        problem = f"What it estimates may vary with its column {loss.definition.columns[0]}"
        fix = "If that column only weights the rows, give it as sample_weight."
    raise InputError(
        f"{loss} cannot be split into miscalibration and discrimination. {problem}, so nothing "
        f"says what calibrated predictions would be. {fix}"
    )


class Recalibration:
    """Within each cell."""

    def __init__(self, rows: Paired, loss: Metric) -> None:
        self.rows, self.loss, y = rows, loss, rows.whole.arrays[0]
        self.functional, needs_hard_labels = checked_estimand(loss)
        if needs_hard_labels and (y % 1).any():
            raise InputError(f"{loss} estimates a probability only from labels of 0 and 1.")

    @cached_property
    def at_steps(self) -> Array:
        """The fit at each distinct prediction."""
        rows, functional = self.rows, self.functional
        if functional not in rows.fits:
            rows.fits[functional] = functional.rising(rows.by_prediction, rows.whole.arrays[0])
        return rows.fits[functional]

    def natural(self, p: Array) -> Array:
        return self.loss.link.inverse(p) if self.loss.option("raw") else p

    @cached_property
    def own(self) -> Cost:
        return Cost(self.loss, self.rows, self.rows.whole.arrays[1])

    @cached_property
    def fitted(self) -> Cost:
        return Cost.of_fit(self.loss, self.rows, self.rows.by_prediction.of_rows(self.at_steps))

    @cached_property
    def constant(self) -> Cost:
        return cost_of_best_constant(self.loss, self.rows)

    def held_out(self, half: Array) -> Cost:
        """With each half of the rows recalibrated by the other.

        No rising function beats the best one, so this errs high where `fitted` errs low.
        """
        rows, p = self.rows, self.natural(self.rows.whole.arrays[1])
        found = np.where(half, self._fit_to(~half), self._fit_to(half))
        # A little of the model's own prediction keeps a fit of 0 or 1 from an infinite loss.
        own = rows.each(rows.effective() ** -0.5)
        return Cost.of_fit(self.loss, rows, np.where(found == found, found + own * (p - found), p))

    def _fit_to(self, chosen: Array) -> Array:
        """For each row, the fit at the nearest chosen row of its cell, or NaN if there is none."""
        rows, order = self.rows, self.rows.by_prediction
        some = Rows.of(rows.whole.take(chosen), rows.size)
        y, p = some.whole.arrays
        own = Order(some, p)
        fitted = np.append(self.functional.rising(own, y), np.nan)
        has_rows = order.add(chosen[order.order].astype(np.intp)) > 0
        first, last = (order.spans.each(x) for x in (own.spans.starts, own.spans.edges[1:] - 1))
        nearest = np.where(first <= last, np.maximum(has_rows.cumsum() - 1, first), -1)
        return order.of_rows(fitted[nearest])
