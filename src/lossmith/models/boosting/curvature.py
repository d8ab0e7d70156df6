"""The gradient and curvature that a booster needs, which are not always the true ones.

A booster's leaf moves by -Σg / (Σh + λ). That goes nowhere if the Hessian is 0, and astray if it is
negative or far too small. Such a loss keeps its gradient, and so its optimum, and gets a made-up
curvature. Both are then scaled to the size of a built-in objective's, so that λ and the least leaf
weight mean what they usually do, whatever the units of the loss and of the target.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from lossmith.adapters.matching import check_has_gradient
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
from lossmith.formula import tasks
from lossmith.formula.raw import training_loss
from lossmith.inputs.columns import Array
from lossmith.measures.objective import Objective

_Y, _W = source("y"), source("w")
_FLOOR = 0.35  # of the median miss, or of a margin: nearer rows count as this far away
_OWN_SIDE = 0.65  # halves would bound the loss from above, but a far quantile would then creep
_STRIDE = 1.25  # made-up curvature errs on the high side, so its steps are lengthened
_QUICKENING = 1.2  # of a slope's growth, from one doubling of the miss to the next
_LATER_MISS = 0.1  # of the first round's
_RESTING = 1e-6  # the curvature of a row that is past its margin
_LONGEST_STEP = 2.0  # in logits, for one row


class Calibration(NamedTuple):
    """What depends on all the rows: the factor of both derivatives, and the least miss."""

    scale: float
    floor: float = 1.0


class Curvature:
    """Programs over ``y``, ``w``, and the raw scores ``z``, to which ``start`` is added.

    For classes, y is a position. Whether the true Hessian will do is found by probing the formula.
    """

    @np.errstate(all="ignore")
    def __init__(self, objective: Objective, classes: int) -> None:
        self.objective, self.classes, self._z = objective, classes, source("z", classes)
        self.is_regression = not objective.task.has_classes
        raw = training_loss(objective, classes, soft=True)
        self._loss, (self._g, self._h) = raw.graph, raw.derivatives
        self._programs: dict[tuple[Node, ...], Program] = {}
        self.is_true, self.is_poisson, self.unit = (
            self._probe_numbers() if self.is_regression else self._probe_classes()
        )
        self.follows_rows = self.is_regression and (
            not self.is_true or objective.link == "identity"
        )
        self._miss = self._distance() if self.is_regression else self._z
        if self.is_true:
            curvature = self._h
        elif self.is_regression:
            curvature = self._secant()
        elif objective.task == tasks.MARGIN:
            curvature = _larger(self._h, self._parabola() + _RESTING / self.unit)
        else:
            curvature = _larger(self._h, abs(self._g) / _LONGEST_STEP)
        stride = _STRIDE if self.is_regression and not self.is_true else 1.0
        shift = {self._z: self._z + parameter("start", classes)}
        full = directional(self._g, self._z, source("v", classes)) if classes else self._h
        self._gradient, self._curvature, self._miss, self._full = substitute(
            [stride * self._g, curvature, self._miss, full], shift
        )

    # What the formula is like

    def _probe_numbers(self) -> tuple[bool, bool, float]:
        """Whether Newton's step is safe, whether the Hessian is Poisson's, and the usual scale."""
        link, domain = self.objective.link, self.objective.domain.truth
        is_plain = link == "identity"
        targets = [y for y in (1.0, 0.25, 30.0, -1.0) if y in domain and np.isfinite(link(y))]
        sizes = np.geomspace(1e-3, 1e12, 31) if is_plain else np.geomspace(1e-3, 20, 15)
        y, miss = np.meshgrid(targets or [(domain.low + domain.high) / 2], [*-sizes, *sizes])
        z = link(y.ravel()).reshape(y.shape) + miss
        g, h = (x.reshape(y.shape) for x in self._true(y.ravel(), z.ravel()))
        is_short = (np.abs(g) <= 4 * h * np.abs(miss)).reshape(2, -1).all(axis=1)
        # Under a link the deviances flatten on one side, and boosters take that as it is.
        # Without one, an exponential side makes Newton creep: by the same step, however far off.
        is_safe = is_short.all() and np.isfinite(h).all() if is_plain else is_short.any()
        is_true = bool((h > 0).all() and is_safe)
        is_poisson = (
            is_true and link == "log" and np.allclose(h / np.exp(z) / h[0, 0], np.exp(-z[0, 0]))
        )
        near = self._true(y[0, :1].repeat(2), link(y[0, 0]) + np.array([-1.0, 1.0]) * is_plain)[1]
        usual = 0.25 if link == "logit" else 1.0
        return is_true, bool(is_poisson), _ratio(usual, near.mean())

    def _probe_classes(self) -> tuple[bool, bool, float]:
        count = self.classes or 2
        scores = np.random.default_rng(0).uniform(-8, 8, (200, self.classes or 1))
        h = self._true(np.arange(200.0) % count, scores if self.classes else scores[:, 0])[1]
        is_true = bool((h > 0).all())
        zeros = np.zeros((count, count) if self.classes else count)
        slope = np.abs(self._true(np.arange(count, dtype=float), zeros)[0]).mean()
        usual = 2 * (count - 1) / count**2  # log loss's, and half that of the binary hinge
        return (
            is_true,
            False,
            _ratio(usual * (2 if self.objective.task == tasks.MARGIN else 1), slope),
        )

    def _true(self, y: Array, z: Array) -> list[Array]:
        return self._rows((self._g, self._h), {"y": y, "z": z})

    def _rows(
        self, nodes: tuple[Node, ...], values: dict[str, Any], shape: Any = None
    ) -> list[Array]:
        if nodes not in self._programs:
            self._programs[nodes] = Program(stores=nodes, compiled=False)
        out = [np.empty(shape or values["z"].shape) for _ in nodes]
        self._programs[nodes](values, len(out[0]), out)
        return out

    # Made-up curvature

    def _distance(self) -> Node:
        """How far the raw score is from that of a perfect prediction."""
        link = self.objective.link
        if link == "identity":
            return self._z - _Y
        anchor = apply("log", _Y + link.offset)
        if link == "logit":
            anchor = anchor - apply("log1p", -_Y)
        return where(abs(anchor) < np.inf, self._z - anchor, 1)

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

    def _before_wall(self, y: Array, perfect: Array, floor: float) -> float:
        """The floor, halved until the slope out there grows no faster than a power of the miss."""
        spans = floor / 2.0 ** np.arange(16)
        z = perfect[:, None] + np.multiply.outer(spans, [-1, 1])[:, None]
        (g,) = self._rows((self._g,), {"y": np.resize(y.repeat(2), z.size), "z": z.ravel()})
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

    @np.errstate(all="ignore")
    def calibrate(self, y: Array, z: Array, w: Array | None, start: Any) -> Calibration:
        """Scale the curvature to a mean of 1. A sample of the rows is enough."""
        if not self.follows_rows:
            return Calibration(self.unit, _FLOOR)
        rows = sample_of(len(y))
        values = {"y": y[rows], "z": z[rows], "start": _cell(start), "floor": _cell(1.0)}
        weights = np.ones(len(values["y"])) if w is None or not w[rows].any() else w[rows]
        floor = 1.0
        if not self.is_true:
            (signed,) = self._rows((self._miss,), values)
            misses = np.abs(signed)[weights > 0]
            # Rows that the model has exactly right, as when most targets are 0, say nothing.
            misses = misses[misses > 1e-6 * misses.mean()]
            floor = _FLOOR * float(np.median(misses)) if len(misses) else 1.0
            few = sample_of(len(signed), 16)
            floor = self._before_wall(y[rows][few], (z[rows] + start - signed)[few], floor)
        (h,) = self._rows((self._curvature,), values | {"floor": _cell(floor)})
        return Calibration(_ratio(1, np.average(h, weights=weights)), floor)

    @np.errstate(all="ignore")
    def calibrate_once(self, y: Array, w: Array | None, start: Any) -> Calibration:
        """For a whole fit, so it must also suit the smaller misses of later rounds."""
        z = np.zeros(len(y))
        scale, floor = self.calibrate(y, z, w, start)
        (miss,) = self._rows((self._miss,), {"y": y, "z": z, "start": _cell(start)})
        later = self.calibrate(y, (_LATER_MISS - 1) * miss, w, start).scale
        return Calibration(max(scale, later), floor * _LATER_MISS)

    @np.errstate(all="ignore")
    def fill(
        self,
        out: tuple[Array, Array],
        y: Array,
        z: Array,
        w: Array | None,
        start: Any,
        calibration: Calibration,
        damping: float = 1.0,
    ) -> None:
        """Write the weighted gradient and curvature, in one pass. `damping` shortens the steps."""
        values = {"y": y, "z": z, "w": w, "start": _cell(start), "damping": _cell(damping)}
        values |= {name: _cell(x) for name, x in calibration._asdict().items()}
        (total,) = _kernel(self, w is not None)(values, len(y), out)
        if not np.isfinite(total).all():
            raise InputError(
                f"The derivatives of {self.objective} are NaN or infinite in some rows. Check the "
                "targets, or give it a link that keeps the predictions where it is defined."
            )

    @np.errstate(all="ignore")
    def losses(self, y: Array, z: Array) -> Array:
        """Each row's, at raw scores that include the start."""
        return self._rows((self._loss,), {"y": y, "z": z}, y.shape)[0]

    @np.errstate(all="ignore")
    def matrix(self, y: float, z: Array, start: Any) -> Array:
        """The true Hessian of one row, between each pair of classes."""
        count = self.classes
        values = {"y": np.full(count, y), "z": np.tile(z, (count, 1)), "v": np.eye(count)}
        return self._rows((self._full,), values | {"start": _cell(start)})[0]


@lru_cache(maxsize=64)
def curvature_of(objective: Objective, classes: int) -> Curvature:
    check_has_gradient(objective, classes)
    return Curvature(objective, classes)


@lru_cache(maxsize=128)
def _kernel(of: Curvature, is_weighted: bool) -> Program:
    factor = parameter("scale") * _W if is_weighted else parameter("scale")
    g, h = times(factor, of._gradient), times(factor * parameter("damping"), of._curvature)
    return Program([g + h], stores=[g, h])


@lru_cache(maxsize=8)
def sample_of(rows: int, most: int = 4096) -> Array | slice:
    """At random, since every nth row could fall in step with a pattern in the data."""
    if rows <= most:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def _larger(doubtful: Node, sure: Node) -> Node:
    """The maximum, or `sure` where the other is NaN."""
    return where(doubtful > sure, doubtful, sure)


def _ratio(wanted: float, found: Any) -> float:
    return wanted / float(found) if 0 < found < np.inf else 1.0


def _cell(value: Any) -> Array:
    return np.asarray(value, float)[..., None]
