"""An objective's cost on rows that were kept: of their predictions, or of any others."""

from __future__ import annotations

from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from lossmith.engine.graph import ONE, source
from lossmith.engine.program import Program
from lossmith.formula.definition import column_input
from lossmith.formula.estimand import estimand_of
from lossmith.formula.raw import RawLoss
from lossmith.inputs.columns import Array
from lossmith.measures.best_constant import best_for_rows
from lossmith.measures.line_search import lowest
from lossmith.measures.metric import Metric
from lossmith.scoring.influence import Smooth
from lossmith.summaries.isotonic import Functional
from lossmith.summaries.linear import Estimate, mean_of
from lossmith.summaries.rows import Rows, columns_of
from lossmith.summaries.sorting import rows_by_cell
from lossmith.summaries.tally import Tally

_FARTHEST = 700.0  # a raw score whose exponential is still a number


class _Compiled:
    def __init__(self, loss: Metric, truth: int, prediction: int) -> None:
        smooth = Smooth.of(loss.trace_score(source("y", truth), source("p", prediction), None))
        assert smooth and smooth.single_mean
        self.smooth, self.mean = smooth, smooth.single_mean
        (row,) = self.mean.args
        self.rows, self.plain = Program(stores=[row]), Program([row, ONE])
        self.weighted = Program([source("w") * row, source("w")])


_compiled = lru_cache(maxsize=256)(_Compiled)


class Cost:
    """Of some predictions, in each cell. The rows hold the truth, and after the model's own
    predictions, the loss's columns.
    """

    def __init__(self, loss: Metric, rows: Rows, p: Array) -> None:
        y, _, *columns = rows.whole.arrays
        names = map(column_input, loss.definition.columns)
        self._rows, self._run = rows, _compiled(loss, sum(y.shape[1:]), sum(p.shape[1:]))
        self._inputs = {"y": y, "p": p, **dict(zip(names, columns, strict=True))}

    @classmethod
    def of_fit(cls, loss: Metric, rows: Rows, fitted: Array) -> Cost:
        """A fit may reach the edge of the domain, as 0 for counts that are all 0. There the loss is
        its limit, whether or not the formula knows that.
        """
        if loss.task.has_outcomes and loss.option("raw"):
            return cls(loss, rows, np.broadcast_to(loss.link(fitted), rows.whole.arrays[0].shape))
        loss, allowed = loss.with_params(raw=False), loss.domain.prediction

        def cost(x: Array) -> Cost:
            return cls(loss, rows, np.broadcast_to(x, (rows.whole.length, *x.shape[1:])))

        found = cost(fitted := fitted.clip(allowed.low, allowed.high))
        if np.isfinite(found.values[rows.effective() > 0]).all():
            return found
        is_top = (fitted == 1) | (fitted == allowed.high)
        return cost(np.nextafter(fitted, np.where(is_top, -np.inf, np.inf)) + 1e-300)

    @cached_property
    def values(self) -> Array:
        rows, run, inputs = self._rows, self._run.plain, self._inputs
        if rows.whole.weights is not None:
            run, inputs = self._run.weighted, inputs | {"w": rows.weights}
        if not rows.whole.length:
            return np.full(rows.size, np.nan)
        cells = rows.whole.cells
        total, weight = (
            run(inputs, rows.whole.length)
            if cells is None
            else run.by_group(inputs, cells, rows.size)
        )
        return self._finished(np.atleast_1d(total / weight))[0]

    @cached_property
    def losses(self) -> Array:
        losses = np.empty(self._rows.whole.length)
        if len(losses):
            self._run.rows(self._inputs, len(losses), [losses])
        return losses

    def less(self, other: Cost) -> Estimate:
        return Estimate(self.values - other.values, self.slopes - other.slopes)

    @cached_property
    def slopes(self) -> Array:
        means, slopes = mean_of(self._rows, self.losses)
        return slopes * self._rows.each(self._finished(means)[1] + 0 * means)

    def _finished(self, means: Array) -> tuple[Array, Any]:
        """The cost, which may be the root of the mean loss, and its slope in that mean."""
        values, slopes = self._run.smooth.evaluate({self._run.mean: means})
        return values, slopes[self._run.mean]


def cost_of_best_constant(loss: Metric, rows: Rows) -> Cost:
    """The constant is each cell's own. At a minimum, its luck adds nothing to the cost's error."""
    y = rows.whole.arrays[0]
    if (functional := _functional(loss, y)) is not None:
        each = [functional.constant(rows, x) for x in columns_of(y)]
        constants = np.transpose(each) if y.ndim == 2 else each[0]
    else:
        raw = _searched(loss, rows)
        constants = loss.link.inverse(raw.ravel() if loss.reader.multilabel else raw)
        constants = constants.reshape(raw.shape)
    return Cost.of_fit(loss, rows, rows.each(constants))


def _searched(loss: Metric, rows: Rows) -> Array:
    """The raw scores of those constants."""
    y, p, *others = rows.whole.arrays
    columns = dict(zip(map(column_input, loss.definition.columns), others, strict=True))
    if p.ndim == 1 and rows.size > 1 and not rows.is_empty:
        return _in_cells(loss, rows, columns)
    found = np.zeros((rows.size, *p.shape[1:]))
    raw = loss if loss.task.has_outcomes else loss.with_params(raw=True)
    for cell, at in enumerate(rows_by_cell(rows)):
        if len(at):
            own = {name: x[at] for name, x in columns.items()}
            found[cell] = best_for_rows(raw, y[at], rows.weights[at], own)
    return found


def _in_cells(loss: Metric, rows: Rows, columns: dict[str, Array]) -> Array:
    """For all the cells at once. It is NaN where the cost keeps falling."""
    y, cells = rows.whole.arrays[0], rows.whole.all_cells()
    program, inputs = _with_slope(loss), {"y": y, "w": rows.weights, **columns}
    tally = Tally.of(rows.whole._replace(arrays=[y]), rows.size)
    found = lowest(
        lambda z: program.by_group(inputs | {"z": z[cells]}, cells, rows.size),
        loss.link,
        np.array([tally.quantile(level) for level in np.linspace(0, 1, 17)]),
        centred=False,
    )
    if loss.link == "identity":
        return np.where(np.isinf(found), np.nan, found)
    return found.clip(-_FARTHEST, _FARTHEST)


@lru_cache(maxsize=64)
def _with_slope(loss: Metric) -> Program:
    raw = RawLoss.of(loss, source("y"), source("z"))
    return Program([source("w") * x for x in (raw.graph, raw.derivatives[0])])


def _functional(loss: Metric, y: Array) -> Functional | None:
    """The summary that the best constant is, if one is known that all cells can take at once."""
    if loss.known_constant == "mean":
        return Functional()
    estimand = estimand_of(loss) if y.ndim == 1 else None
    return estimand.functional if estimand and not estimand.needs_hard_labels else None
