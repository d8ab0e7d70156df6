"""The gradient and curvature that a booster needs, which are not always the true ones.

A booster's leaf moves by -Σg / (Σh + λ). That goes nowhere if the Hessian is 0, and astray if it is
negative or far too small. Such a loss keeps its gradient, and so its optimum, and gets a made-up
curvature. Both are then scaled to the size of a built-in objective's, so that λ and the least leaf
weight mean what they usually do, whatever the units of the loss and of the target.

Only a loss that levels off has its gradient changed. Boosting starts from a constant, and would
never reach the rows that are far from it, so they keep some slope.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lossmith.engine.derivatives import directional
from lossmith.engine.graph import (
    Node,
    apply,
    parameter,
    source,
    substitute,
    times,
    where,
)
from lossmith.engine.program import Program
from lossmith.errors import InputError
from lossmith.formula.raw import training_loss
from lossmith.inputs.columns import Array
from lossmith.measures.objective import Objective
from lossmith.models.boosting.rows import Anchors, RowArrays, sample_of, taken
from lossmith.models.linear.rows import evaluated, row_loss
from lossmith.models.objectives import check_has_gradient

_Y, _W, _ANCHOR = source("y"), source("w"), source("anchor")
_FLOOR = 0.35  # of the median miss, or of a margin: nearer rows count as this far away
_OWN_SIDE = 0.65  # halves would bound the loss from above, but a far quantile would then creep
_STRIDE = 1.25  # made-up curvature errs on the high side, so its steps are lengthened
_QUICKENING = 1.2  # of a slope's growth, from one doubling of the miss to the next
_LATER_MISS, _LATER_FLOOR = 0.1, 0.25  # of the first round's
_KEPT = 0.3  # of its steepest slope, by a loss that levels off
_NEARER = 1 / 4, 1 / 16, 1 / 64, 1 / 256  # shares of the miss. Rows yet further off are let go.
_PAST_KINK = 1e-11  # in logs: rounding must not choose the side of a row that is at the start
_RESTING = 1e-6  # the curvature of a row that is past its margin
_LONGEST_STEP = 2.0  # in logits, for one row
_OUTPUT_STEP = 1.0  # in logs or logits, for one row of an output such as a spread


class Calibration(NamedTuple):
    """What depends on all the rows: the factor of both derivatives, and the least miss."""

    scale: float
    floor: float = 1.0


class _Traits(NamedTuple):
    is_true: bool  # Newton's step is safe
    is_poisson: bool  # the Hessian is Poisson's
    unit: float  # the usual scale
    fades: bool = False  # the slope falls away as the miss grows


class Curvature:
    """Programs over ``y``, ``w``, the columns, and the raw scores ``z``, plus ``start``.

    For classes, y is a position. Whether the true Hessian will do is found by probing the formula,
    which for one with columns needs some real rows as `examples`.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, objective: Objective, classes: int, examples: RowArrays, is_output: bool = False
    ) -> None:
        self.objective, self.classes, self._z = objective, classes, source("z", classes)
        self.is_regression, self._is_output = not objective.task.has_classes, is_output
        raw = training_loss(objective, classes, soft=True)
        self._loss, (self._g, self._h) = raw.graph, raw.derivatives
        self._kinds = len(examples["y"]) if examples else 1
        self._examples, self._anchors = examples, Anchors(objective)
        self.is_true, self.is_poisson, self.unit, fades = (
            self._probe_numbers() if self.is_regression else self._probe_classes()
        )
        is_plain = objective.link == "identity"
        # A spread or a shape has no one best value for a row, to measure a miss from.
        is_floored = is_output and not is_plain and not row_loss(objective, 0).switches
        self.is_true |= is_floored
        self.is_spread = is_floored and not self._anchors.are_targets(examples)
        self.follows_rows = self.is_regression and (is_output or is_plain or not self.is_true)
        self._is_anchored = self.is_regression and bool(examples) and not self.is_true
        self._miss = self._distance() if self.is_regression else self._z
        if fades and is_plain and not is_output:
            self._g = self._unfaded()
        if is_floored:
            curvature = _larger(self._h, abs(self._g) / _OUTPUT_STEP)
        elif self.is_true:
            curvature = self._h
        elif self.is_regression:
            curvature = self._secant()
        elif objective.task.is_margin:
            curvature = _larger(self._h, self._parabola() + _RESTING / self.unit)
        else:
            curvature = _larger(self._h, abs(self._g) / _LONGEST_STEP)
        stride = _STRIDE if self.is_regression and not self.is_true else 1.0
        start = parameter("start", classes)
        if self.is_regression and not (self.is_true or is_plain):
            start = start + _PAST_KINK
        shift = {self._z: self._z + start}
        full = directional(self._g, self._z, source("v", classes)) if classes else self._h
        self._gradient, self._curvature, self._miss, self._full = substitute(
            [stride * self._g, curvature, self._miss, full], shift
        )

    # What the formula is like

    def _probe_numbers(self) -> _Traits:
        link, domain = self.objective.link, self.objective.domain.truth
        is_plain = link == "identity"
        targets = [y for y in (1.0, 0.25, 30.0, -1.0) if y in domain and np.isfinite(link(y))]
        sizes = np.geomspace(1e-3, 1e12, 31) if is_plain else np.geomspace(1e-3, 20, 15)
        y = np.array(targets or [(domain.low + domain.high) / 2])
        rows = {"y": y.repeat(self._kinds)}
        rows = _cycled(self._examples, len(rows["y"])) | rows
        rows = self._examples if self._is_output else rows
        best = self._anchors.of(rows) if self._examples else link(y)
        miss = np.r_[-sizes, sizes][:, None]
        z = best + miss
        g, h = (x.reshape(z.shape) for x in self._true(rows, z.ravel()))
        is_short = (np.abs(g) <= 4 * h * np.abs(miss)).reshape(2, -1).all(axis=1)
        # Under a link the deviances flatten on one side, and boosters take that as it is.
        # Without one, an exponential side makes Newton creep: by the same step, however far off.
        is_safe = is_short.all() and np.isfinite(h).all() if is_plain else is_short.any()
        is_true = bool((h > 0).all() and is_safe)
        is_poisson = (
            is_true and link == "log" and np.allclose(h / np.exp(z) / h[0, 0], np.exp(-z[0, 0]))
        )
        first = taken(rows, slice(len(rows["y"]) // len(y) or 1))
        around = best[: len(first["y"])] + np.array([[-1.0], [1.0]]) * is_plain
        near = self._true(first, around.ravel())[1]
        usual = 0.25 if link == "logit" else 1.0
        slopes = np.abs(g).reshape(2, len(sizes), -1)[:, :-6]  # further out, rounding would show
        fades = not is_true and (slopes < _KEPT * np.fmax.accumulate(slopes, axis=1)).any()
        return _Traits(is_true, bool(is_poisson), _ratio(usual, near.mean()), bool(fades))

    def _probe_classes(self) -> _Traits:
        count = self.classes or 2
        scores = np.random.default_rng(0).uniform(-8, 8, (200, self.classes or 1))
        rows = _cycled(self._examples, 200) | {"y": np.arange(200.0) % count}
        h = self._true(rows, scores if self.classes else scores[:, 0])[1]
        is_true = bool((h > 0).all())
        size = count * self._kinds
        rows = _cycled(self._examples, size) | {"y": np.arange(size) * count // size}
        slope = np.abs(
            self._true(rows, np.zeros((size, count) if self.classes else size))[0]
        ).mean()
        usual = 2 * (count - 1) / count**2  # log loss's, and half that of the binary hinge
        usual *= 2 if self.objective.task.is_margin else 1
        return _Traits(is_true, False, _ratio(usual, slope))

    def _true(self, rows: RowArrays, z: Array) -> list[Array]:
        return evaluated((self._g, self._h), _cycled(rows, len(z)) | {"z": z})

    # Made-up curvature

    def _distance(self) -> Node:
        """How far the raw score is from that of a perfect prediction."""
        link = self.objective.link
        if self._is_anchored or link == "identity":
            return self._z - (_ANCHOR if self._is_anchored else _Y)
        anchor = apply("log", _Y + link.offset)
        if link == "logit":
            anchor = anchor - apply("log1p", -_Y)
        return where(abs(anchor) < np.inf, self._z - anchor, 1)

    def _unfaded(self) -> Node:
        """The gradient, but with at least a share of the slope that a smaller miss would have."""
        outward = where(self._miss > 0, 1, -1)
        slope = outward * self._g
        for share in _NEARER:
            (there,) = substitute([self._g], {self._z: self._z - (1 - share) * self._miss})
            slope = _larger(_KEPT * outward * there, slope)
        return outward * slope

    def _secant(self) -> Node:
        """The slope over the miss, blended with that of an equal miss on the other side.

        The other side counts for no more than it does at the floor, or than the row's own. An
        exponential wall would otherwise hold still the rows that are farthest from it.
        """
        floor = parameter("floor")
        reach = apply("max", abs(self._miss), floor)
        outward = where(self._miss > 0, 1, -1)

        def slope(side: Node, span: Node) -> Node:
            span = span if self.objective.link == "identity" else apply("min", span, 1)
            return side * substitute([self._g], {self._z: self._z - self._miss + side * span})[0]

        own, other = slope(outward, reach), slope(-outward, reach)
        most = _larger(slope(-outward, floor), own)
        blend = _OWN_SIDE * own + (1 - _OWN_SIDE) * where(other < most, other, most)
        return _larger(blend, abs(self._g) / 2) / reach

    def _before_wall(self, rows: RowArrays, perfect: Array, floor: float) -> float:
        """The floor, halved until the slope out there grows no faster than a power of the miss."""
        spans = floor / 2.0 ** np.arange(16)
        z = (perfect + np.multiply.outer(spans, [-1, 1])[:, :, None]).ravel()
        (g,) = evaluated((self._g,), _cycled(rows, len(z)) | {"z": z})
        slopes = np.abs(g).reshape(len(spans), -1).mean(axis=1)
        growth = slopes[:-1] / slopes[1:]
        is_wall = (growth[:-1] > _QUICKENING * growth[1:]) | np.isinf(slopes[:-2])
        return float(spans[is_wall.argmin()])

    def _parabola(self) -> Node:
        """The curvature of the parabola with this value and slope and a minimum of 0, clipped.

        A row that is nearly past its margin then asks for a short step. Whole steps would swing
        its leaf to and fro, and fit the noise in the last few rows that have any loss.
        """
        slope = abs(self._g)
        bend = _larger(slope * slope / (2 * self._loss), slope)
        return apply("min", bend, slope / parameter("floor"))

    # For a round of boosting

    def anchored(self, rows: RowArrays) -> RowArrays:
        """The rows, with what the methods below need beside them."""
        return rows | {"anchor": self._anchors.of(rows)} if self._is_anchored else rows

    @np.errstate(all="ignore")
    def calibrate(self, rows: RowArrays, z: Array, start: Any) -> Calibration:
        """Scale the curvature to a mean of 1. A sample of the rows is enough."""
        if not self.follows_rows:
            return Calibration(self.unit, _FLOOR)
        rows = taken(rows | {"z": z}, sample_of(len(z)))
        values, floor = rows | {"start": _cell(start)}, 1.0
        weights = rows["w"] if "w" in rows and rows["w"].any() else np.ones(len(rows["y"]))
        if not self.is_true:
            (signed,) = evaluated((self._miss,), values)
            misses = np.abs(signed)[weights > 0]
            # Rows that the model has exactly right, as when most targets are 0, say nothing.
            misses = misses[misses > 1e-6 * misses.mean()]
            floor = _FLOOR * float(np.median(misses)) if len(misses) else 1.0
            few = sample_of(len(signed), 16)
            floor = self._before_wall(taken(rows, few), (rows["z"] + start - signed)[few], floor)
        (h,) = evaluated((self._curvature,), values | {"floor": _cell(floor)})
        return Calibration(_ratio(1, np.average(h, weights=weights)), floor)

    @np.errstate(all="ignore")
    def calibrate_once(self, rows: RowArrays, z: Array, start: Any) -> Calibration:
        """For a whole fit, so it must also suit the smaller misses of later rounds."""
        scale, floor = self.calibrate(rows, z, start)
        (miss,) = evaluated((self._miss,), rows | {"z": z, "start": _cell(start)})
        later = self.calibrate(rows, z + (_LATER_MISS - 1) * miss, start).scale
        return Calibration(max(scale, later), floor * _LATER_FLOOR)

    @np.errstate(all="ignore")
    def fill(
        self,
        out: tuple[Array, Array],
        rows: RowArrays,
        z: Array,
        start: Any,
        calibration: Calibration,
        damping: float = 1.0,
    ) -> None:
        """Write the weighted gradient and curvature, in one pass. `damping` shortens the steps."""
        values = rows | {"z": z, "start": _cell(start), "damping": _cell(damping)}
        values |= {name: _cell(x) for name, x in calibration._asdict().items()}
        (total,) = _kernel(self._gradient, self._curvature, "w" in rows)(values, len(z), out)
        if not np.isfinite(total).all():
            raise InputError(
                f"The derivatives of {self.objective} are NaN or infinite in some rows. Check the "
                "targets, or give it a link that keeps the predictions where it is defined."
            )

    @np.errstate(all="ignore")
    def matrix(self, row: RowArrays, z: Array, start: Any) -> Array:
        """The true Hessian of one row, between each pair of classes."""
        count = self.classes
        values = {"z": np.tile(z, (count, 1)), "v": np.eye(count), "start": _cell(start)}
        return evaluated((self._full,), _cycled(row, count) | values)[0]


@lru_cache(maxsize=64)
def curvature_of(objective: Objective, classes: int) -> Curvature:
    """For an objective with no columns and no outputs."""
    check_has_gradient(objective, classes)
    return Curvature(objective, classes, {})


@lru_cache(maxsize=128)
def _kernel(gradient: Node, curvature: Node, is_weighted: bool) -> Program:
    factor = parameter("scale") * _W if is_weighted else parameter("scale")
    g, h = times(factor, gradient), times(factor * parameter("damping"), curvature)
    return Program([g + h], stores=[g, h])


def _cycled(rows: RowArrays, count: int) -> RowArrays:
    return {name: np.resize(x, count) for name, x in rows.items()}


def _larger(doubtful: Node, sure: Node) -> Node:
    """The maximum, or `sure` where the other is NaN."""
    return where(doubtful > sure, doubtful, sure)


def _ratio(wanted: float, found: Any) -> float:
    return wanted / float(found) if 0 < found < np.inf else 1.0


def _cell(value: Any) -> Array:
    return np.asarray(value, float)[..., None]
