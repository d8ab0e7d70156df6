"""Intervals for smooth functions of means, from the moments of independent rows.

Every step is elementwise over the segments. So this code runs on arrays, and also on stand-ins,
from which one kernel is made that serves every model and segment.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lossmith.engine.graph import Node, walk
from lossmith.scoring import influence
from lossmith.scoring.scheme import Scheme
from lossmith.summaries.moments import Term
from lossmith.uncertainty import intervals
from lossmith.uncertainty.intervals import Error, larger

_HIDDEN = 0.15  # how much of a tail on one side is allowed for on the other
_LARGE_MISS, _HEAVY_MISS = 5, 16  # times the usual one
_ENOUGH = 40  # effective rows, for losses to show their own tail
_SMALLEST, _LARGEST = 1e-100, 1e100  # row losses whose cubes float64 can hold


class MeanEstimates:
    scheme: Scheme
    values: Sequence[Any]  # of the targets
    statistics: Mapping[Node, Any]
    moments: Sequence[Any]  # of the segments, about their centres
    is_clustered = False

    def bounded(self, target: int, low: Any, high: Any) -> tuple[Any, Any]:
        """Ends that hold the value and lie in the metric's range, or NaN."""
        value, allowed = self.values[target], self.scheme.targets[target].metric.range
        exists = (np.abs(value) < np.inf) & (low + high < np.inf) & self.has_moments(target)
        low = np.maximum(np.minimum(low, value), allowed.low)
        high = np.minimum(np.maximum(high, value), allowed.high)
        return np.where(exists, low, np.nan), np.where(exists, high, np.nan)

    def has_moments(self, *targets: int) -> Any:
        """Moments that underflow would show no spread, and so make any difference significant."""
        size = 0 * self.moments[0]
        for smooth in filter(None, (self.scheme.smooth[t] for t in targets)):
            for statistic in smooth.varying:
                x = np.abs(self.statistics[statistic])
                size = np.maximum(size, x.max(axis=0) if statistic.width else x)
        return (size == 0) | ((size > _SMALLEST) & (size < _LARGEST))

    def slopes(self, target: int) -> dict[Node, Any]:
        smooth = self.scheme.smooth[target]
        assert smooth
        return smooth.evaluate(self.statistics)[1]

    def are_binary(self, *means: Node) -> Any:
        """For each segment, whether all the rows of these means are 0 or 1."""
        if all(map(self.scheme.is_proportion, means)):
            return np.True_
        moments, fits, varies = self.scheme.moments, np.True_, np.False_
        for mean in means:
            share, at = self.statistics[mean], moments.variables.index(mean.args[0])
            most = share * (1 - share)
            variance = moments.offset_and_variance(at, self.moments.__getitem__)[1]
            fits = np.logical_and(fits, np.abs(variance - most) <= 1e-9 * most)
            varies = np.logical_or(varies, most > 0)
        return fits & varies

    def of_smooth(self, target: int, level: float) -> tuple[Any, Any]:
        smooth, value = self.scheme.smooth[target], self.values[target]
        assert smooth
        mean = smooth.single_mean
        if mean is None:
            below, above = self._arms(target, level)
            return self.bounded(target, value - below, value + above)
        # An interval for the mean carries over to any monotone function of it, such as its root.
        low, high = (smooth.evaluate({mean: x})[0] for x in self._of_mean(mean, target, level))
        return self.bounded(target, np.where((low != low) & (high == high), -np.inf, low), high)

    def _of_mean(self, mean: Node, target: int, level: float) -> list[Any]:
        centre, is_loss = self.statistics[mean], self._has_floor(target)
        error = self._floored(self._error_of(mean), centre, target)
        # Among values of either sign, a little skew is luck.
        other, sure = (0, 1) if is_loss else (_HIDDEN, np.clip(error.unit_skew - 2, 0, 1))
        growth = self.scheme.targets[target].growth(mean)
        tail = sure * error.tail(growth.most)
        tails = [np.where(side * error.skew > 0, tail, other * tail) for side in (-1, 1)]
        t = self.critical(level, error)
        arms = intervals.arms(error, level, t, tails, is_loss)
        if is_loss and growth.far > 1.5:
            # Squares are skewed even if a few rows do not show it, and a mean of them that is too
            # high has a large error too. Left as it is, the lower arm would all but never miss.
            t = (t + intervals.normal_critical(level)) / 2
            arms[0] = intervals.arms(_as_gamma(error, centre), level, t, tails, True)[0]
        large, heavy = self._unseen(mean, target, level)
        rooms = {"lower": (0, large + heavy), "higher": (large + heavy, 0), "zero": (heavy, heavy)}
        best = self.scheme.targets[target].metric.definition.best
        below, above = map(_longer, arms, rooms.get(best, (0, 0)))
        pairs = zip(
            self._wilson(centre, error, level), (centre - below, centre + above), strict=True
        )
        return [np.where(self.are_binary(mean), *pair) for pair in pairs]

    def _arms(self, target: int, level: float) -> list[Any]:
        """Of a function of several statistics, each of whose tails lengthens the arm it acts on.

        A tail counts as far as its statistic makes the error. One of the truth alone counts less
        if the losses rise with it and so cancel it, as where errors grow with the amounts. For the
        same reason an unseen row counts for little.
        """
        slopes, own = self.slopes(target), self.scheme.targets[target]
        error = self.error(slopes, skewed=True)
        tails: list[Any] = [0.0, 0.0]
        pulls, rooms = tails.copy(), tails.copy()
        for statistic, slope in slopes.items():
            is_loss = own.prediction in walk([statistic])
            large, heavy = self._unseen(statistic, target, level)
            room = slope * (0.5 * large * is_loss + 0.06 * heavy)
            if statistic.width:
                part, room = self.error({statistic: slope}, skewed=True), room.sum(0)
            else:
                size, freedom, skew = self._error_of(statistic)
                part = Error(size * np.abs(slope), freedom, skew * np.sign(slope))
            ratio, tail = part.size / error.size, part.tail(own.growth(statistic).most)
            share = np.minimum(ratio, 1 if is_loss else 1 / ratio) ** 2
            for k, side in enumerate((-1, 1)):
                pull = np.where(side * part.skew > 0, share, 0)
                tails[k], pulls[k] = larger(pull * tail, tails[k]), larger(pull, pulls[k])
                rooms[k] = larger(side * room, rooms[k])
        skew = error.skew * np.where(error.skew < 0, *pulls)
        error = self._floored(error._replace(skew=skew), self.values[target], target)
        tails = [np.maximum(mine, _HIDDEN * other) for mine, other in (tails, tails[::-1])]
        one_sided, t = self._has_floor(target) and self.is_clustered, self.critical(level, error)
        arms = intervals.arms(error, level, t, tails, one_sided)
        if np.isfinite(perfect := self._perfect(target)) and not one_sided:
            # The arm towards a perfect score is taken nearly on the scale of the log distance.
            reach = 0.8 * t * error.size / np.abs(self.values[target] - perfect)
            towards = int(own.metric.greater_is_better)
            arms[towards] = arms[towards] * -np.expm1(-reach) / reach
        return list(map(_longer, arms, rooms))

    def _unseen(self, statistic: Node, target: int, level: float) -> tuple[Any, Any]:
        """What one more row with a large miss would add, and how much more one of a heavy tail.

        A few dozen rows often show no sign of that tail in their losses. The truth gives it away,
        by having one sign and a spread like its mean, as prices and claims do. Both fade as more
        rows carry the loss.
        """
        own, loss = self.scheme.targets[target], self.statistics[statistic]
        if not own.amount:
            return 0 * loss, 0 * loss
        rows, growth = self._rows_behind(statistic), own.growth(statistic)
        power = (growth.near + growth.far) / 2
        spread = self._error_of(statistic).size * np.sqrt(rows)
        # Without a floor, only its spread shows the size of a loss.
        loss = np.minimum(loss, 2 * spread) if np.isfinite(self._perfect(target)) else spread
        carrying = rows / (1 + (spread / loss) ** 2)
        step = loss / rows / (1 + (carrying / _ENOUGH) ** 4)
        step = step * (intervals.normal_critical(level) / 1.96) ** 2
        further: Any = 0.0
        if own.amount in self.scheme.amounts:
            size, square = (self.statistics[x] for x in self.scheme.amounts[own.amount])
            hint = np.sqrt(np.abs(square) / size / size - 1)  # NaN if the signs cancel
            miss = larger(_HEAVY_MISS * np.minimum(hint, hint**0.75), _LARGE_MISS)
            further = miss**power - _LARGE_MISS**power
        return step * (_LARGE_MISS**power - 1), step * further

    def _rows_behind(self, statistic: Node) -> Any:
        """How many independent rows it is worth. An unseen one may have any weight."""
        return np.sqrt(self.moments[0] * self.effective_rows)

    def _perfect(self, target: int) -> float:
        own, smooth = self.scheme.targets[target], self.scheme.smooth[target]
        if own.metric.greater_is_better:
            return own.metric.range.high
        is_from_0 = smooth and own.graph is smooth.single_mean and own.growth(own.graph).is_from_0
        return max(own.metric.range.low, 0) if is_from_0 else own.metric.range.low

    def _has_floor(self, target: int) -> bool:
        metric = self.scheme.targets[target].metric
        return not metric.greater_is_better and self._perfect(target) >= 0

    def _floored(self, error: Error, value: Any, target: int) -> Error:
        """The skew of clusters is mostly the luck of the large ones."""
        return _as_gamma(error, value) if self.is_clustered and self._has_floor(target) else error

    def _wilson(self, share: Any, error: Error, level: float) -> tuple[Any, Any]:
        return intervals.wilson(
            share, np.where(error.freedom > 0, self.effective_rows, np.nan), level
        )

    def critical(self, level: float, error: Error) -> Any:
        return intervals.critical(level, error.freedom)

    @cached_property
    def _errors(self) -> dict[Node, Error]:
        return {}

    def _error_of(self, statistic: Node) -> Error:
        if statistic not in self._errors:
            self._errors[statistic] = self.error({statistic: 1.0}, skewed=True)
        return self._errors[statistic]

    def error(self, slopes: Mapping[Node, Any], *, skewed: bool) -> Error:
        """Of a function of the statistics that has these slopes."""
        error = Error.of(
            self.parts(slopes, 2), self.parts(slopes, 3) if skewed else 0, self.effective_rows
        )
        return error._replace(freedom=self.freedom)

    @cached_property
    def effective_rows(self) -> Any:
        """Kish's effective number."""
        return self.moments[1] ** 2 / self.moments[self.scheme.moments.slots[Term(2)]]

    @cached_property
    def freedom(self) -> Any:
        """The variance rests on the heaviest rows even more than the mean does (Satterthwaite)."""
        squares, fourths = (self.moments[self.scheme.moments.slots[Term(k)]] for k in (2, 4))
        steady = np.maximum(squares * squares / fourths, 2)
        return np.minimum(intervals.freedom_of(self.effective_rows), steady)

    def parts(self, slopes: Mapping[Node, Any], power: int = 1) -> Any:
        """The sum of (weight · influence) ** power over each cell's rows."""
        moments = self.scheme.moments
        base = influence.polynomial(slopes, moments.variables, self.statistics)
        base = {key: self._in_cells(c / self.moments[1]) for key, c in base.items()}
        terms = influence.raised(base, power).items()
        return sum(c * self.central_sums[moments.slots[Term(power, powers)]] for powers, c in terms)

    def product(self, *means: Node) -> Any:
        """The sum over each cell's rows of their squared share of the weight, times the product of
        these means' variables, each less its mean.
        """
        moments, term = self.scheme.moments, Term(2)
        for at in (moments.variables.index(mean.args[0]) for mean in means):
            term = term.with_power(at, term.power_of(at) + 1)
        return self.central_sums[moments.slots[term]] / self.moments[1] ** 2

    def _in_cells(self, x: Any) -> Any:
        """For each cell, its segment's number."""
        return x

    @cached_property
    def _offsets(self) -> list[Any]:
        """From each segment's centres to its means, which may need more digits than a float has."""
        moments = self.scheme.moments
        at = self.moments.__getitem__
        return [moments.offset_and_variance(v, at)[0] for v in range(len(moments.variables))]

    @cached_property
    def central_sums(self) -> list[Any]:
        """Each cell's moments about the means of its segment."""
        return self.scheme.moments.moved(self.moments, [0] * len(self._offsets), self._offsets)


def _longer(arm: Any, room: Any) -> Any:
    """The two added in squares."""
    return arm * np.sqrt(1 + (room / arm) ** 2)


def _as_gamma(error: Error, mean: Any) -> Error:
    """With at least the skew of a gamma variable of that spread, as befits a loss from 0 up."""
    return error._replace(skew=larger(error.skew, np.minimum(2 * error.size / mean, 1)))
