"""Each model's scores less the first model's, with their intervals and tests."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lossmith.engine.graph import Node
from lossmith.inputs.columns import Array
from lossmith.scoring import influence
from lossmith.summaries.moments import Term
from lossmith.uncertainty import families, intervals, pairwise
from lossmith.uncertainty.estimates import Estimates
from lossmith.uncertainty.intervals import Error

_ROUNDING = 1e-14
_FEW_CLUSTERS = 25  # that differ; with more, the t test holds its level
_RUN = 4096  # a dot product this short stays in the cache, and BLAS does not share it among threads

Test = tuple[Any, Any, Any]  # the ends of the interval, and the p-value


class Differences:
    """Results are arrays with a line for each of `targets` and a place for each segment."""

    def __init__(self, estimates: Estimates, level: float) -> None:
        self.estimates, self.scheme, self.level = estimates, estimates.scheme, level
        self._count = len(self.scheme.request.metrics)
        self.targets = range(self._count, len(self.scheme.targets))
        self._of_gaps: dict[Node, tuple[Any, Any, Test]] = {}
        found = np.array([self.between(t, t % self._count) for t in self.targets])
        self.changes, self.lows, self.highs, self.p_values = found.transpose(1, 0, 2)

    def holm(self) -> Array:
        return families.holm(self.p_values.ravel()).reshape(self.p_values.shape)

    def adjusted(self) -> Array:
        """With each hypothesis counted once and, overall, by the correlation of their tests."""
        hypotheses = [self.scheme.gaps.get(t, t) for t in self.targets]
        distinct = list(dict.fromkeys(hypotheses))
        places = [distinct.index(x) for x in hypotheses]
        p_values = np.full((len(distinct), len(self.estimates.keys)), np.nan)
        for place, own in zip(places, self.p_values, strict=True):
            p_values[place] = np.fmin(p_values[place], own)
        if not self.estimates.keys.columns and len(distinct) > 1:
            found = families.max_t(p_values.ravel(), self._covariance(distinct))
        else:
            found = families.holm(p_values.ravel())
        return np.maximum(found.reshape(p_values.shape)[places], self.p_values)

    def _covariance(self, hypotheses: list[Node | int]) -> Array:
        """Of the overall estimates, as far as the state knows it, and 0 elsewhere."""
        estimates, covariance = self.estimates, np.zeros((len(hypotheses),) * 2)
        if gaps := [gap for own in zip(*self.scheme.crossed.values(), strict=True) for gap in own]:
            at = list(map(hypotheses.index, gaps))
            covariance[np.ix_(at, at)] = pairwise.between_gaps(estimates)
        each = {j: x for j, h in enumerate(hypotheses) if (x := self._parts(h)) is not None}
        if len(each) > 1:
            parts = np.array(list(each.values()))
            if estimates.time_ordered:
                parts = intervals.in_waves(parts[:, estimates.state.totals.weight > 0])
            covariance[np.ix_(list(each), list(each))] = _products(parts)
        return covariance

    def _parts(self, hypothesis: Node | int) -> Array | None:
        if isinstance(hypothesis, Node):
            return self.estimates.parts({hypothesis: 1.0}) if self.estimates.is_clustered else None
        if not self.estimates.is_clustered and len(self.scheme.recipes) < 3:  # it is alone
            return None
        mine, theirs = self.parts_of(hypothesis), self.parts_of(hypothesis % self._count)
        return None if mine is None or theirs is None else mine - theirs

    def parts_of(self, target: int) -> Array | None:
        """What each row of a summary adds to its error or, if there are any, each cluster."""
        found, clusters = self.estimates.summarised[target], self.estimates.state.cells.cluster
        if not found or (parts := found.parts) is None:
            return None
        return parts if clusters is None else np.bincount(found.units, parts, len(clusters))

    def between(self, target: int, baseline: int) -> tuple[Array, ...]:
        """A difference, its interval and its p-value. Of means of independent rows, the state
        knows these only against the first model.
        """
        estimates = self.estimates
        change = estimates.values[target] - estimates.values[baseline]
        if self.scheme.smooth[target]:
            found: Any = self._of_smooth(target, baseline, change)
        else:
            a, b = estimates.summarised[target], estimates.summarised[baseline]
            found = a.difference(b, self.level) if a and b else [np.nan] * 3
        exists = np.isfinite(change) & estimates.has_moments(target, baseline)
        low, high, p = (np.where(exists, x, np.nan) for x in found)
        allowed = self.scheme.targets[target].metric.range
        widest = allowed.high - allowed.low
        return change, low.clip(-widest, widest), high.clip(-widest, widest), p

    def _of_smooth(self, target: int, baseline: int, change: Array) -> Test:
        estimates, metric = self.estimates, self.scheme.targets[target].metric
        mine, theirs = estimates.slopes(target), estimates.slopes(baseline)
        size = np.abs(estimates.values[target]) + metric.greater_is_better
        if target % self._count not in self.scheme.deciding:
            low, high, p = self.paired(change, self._unmasked(mine, theirs), size)
            if metric.definition.best == "zero":
                # Two values are equally far from 0 if their difference or their sum is 0.
                total = estimates.values[target] + estimates.values[baseline]
                error = self._error(mine, {x: -slope for x, slope in theirs.items()})
                skews = [estimates.error(x, skewed=True).skew for x in (mine, theirs)]
                error = error._replace(skew=sum(skews) / 2)  # exact if the errors move together
                p = np.maximum(p, self.paired(total, error, size)[2])
            return low, high, p
        # The scores differ just where one mean does, so the test of that mean is theirs.
        ((a, b),) = influence.differing(mine, theirs)
        gap = a.with_args([a.args[0] - b.args[0]])
        if gap not in self._of_gaps:
            self._of_gaps[gap] = self._of_gap(gap, a, b)
        step, skew, (*ends, p) = self._of_gaps[gap]
        slope = np.where(step == 0, np.nan_to_num(mine[a], posinf=0), change / step)
        near = np.sort([slope * end for end in ends], axis=0)
        p = np.where(change == 0, 1 + 0 * p, p)
        if len(mine) == 1 and np.all(mine[a] == theirs[b]):
            return near[0], near[1], p
        error = self._error(mine, theirs)._replace(skew=skew * np.sign(slope))
        low, high, _ = self.paired(change, error, size)
        # On the border the two can disagree, and the interval must say what the test does.
        agrees = (low * high > 0) == (p < 1 - self.level)
        low = np.where(agrees | (change < 0), low, near[0])
        return low, np.where(agrees | (change > 0), high, near[1]), p

    def _of_gap(self, gap: Node, mine: Node, theirs: Node) -> tuple[Any, Any, Test]:
        """The difference of two means, the skew of its error, and its test."""
        estimates = self.estimates
        step = estimates.statistics[mine] - estimates.statistics[theirs]
        error = estimates.error(self._kept({gap: 1.0}) or {mine: 1.0, theirs: -1.0}, skewed=True)
        found = self.paired(step, error, np.abs(estimates.statistics[mine]))
        is_count = estimates.are_binary(mine, theirs) & (error.freedom > 0)
        if is_count.any():
            share, differing, are_few = self._discordant(gap, mine, theirs)
            exact = intervals.of_signs(step, share, differing, self.level)
            if are_few is not None:
                is_count &= are_few & (exact[2] > found[2])
            low, high, p = np.where(is_count, exact, found)
            found = low, high, p
        return step, error.skew, found

    def _discordant(self, gap: Node, mine: Node, theirs: Node) -> tuple[Any, Any, Any]:
        """For losses of 0 or 1: the mean size of the differences, and the effective number of
        rows or clusters that have one. For clusters, also whether those are few.
        """
        state, whole = self.estimates.state, self.estimates.segments.totals
        if state.cells.cluster is None:
            moments = self.scheme.moments
            at = moments.variables.index(gap.args[0])
            raw = moments.moved_one(whole.moments, at, whole.centres[at])
            sizes, squares = (raw[moments.slots[Term(k, ((at, 2),))]] for k in (1, 2))
            return sizes / whole.weight, sizes * sizes / squares, None
        a, b = (state.totals.sums[self.scheme.addends.index(x.args[0])] for x in (mine, theirs))
        steps = np.abs(a - b)
        sizes, squares, differing, clusters = (
            np.bincount(state.cells.segment, x, len(whole.weight))
            for x in (steps, steps**2, steps > 0, None)
        )
        are_few = differing < np.minimum(_FEW_CLUSTERS, clusters / 2)
        return sizes / whole.weight, sizes * sizes / squares, are_few

    def _error(self, mine: Mapping[Node, Any], theirs: Mapping[Node, Any]) -> Error:
        plain = {x: mine.get(x, 0) - theirs.get(x, 0) for x in {**mine, **theirs}}
        slopes = self._kept(influence.difference(mine, theirs)) or plain
        return self.estimates.error(slopes, skewed=False)

    def _unmasked(self, mine: Mapping[Node, Any], theirs: Mapping[Node, Any]) -> Error:
        """A large row is in the truth's statistics too, and in a ratio that would hide its luck."""
        error, shared = self._error(mine, theirs), [x for x in mine if x in theirs]
        if not shared:
            return error
        own = ({x: 0 * k if x in shared else k for x, k in s.items()} for s in (mine, theirs))
        error = error._replace(size=np.maximum(error.size, self._error(*own).size))
        if all(len(x.args) == 1 for x in mine):
            return error
        # It also tilts a correlation's line, so only the rows behind the truth's variance count.
        variance = self.estimates.statistics[shared[0]]
        rows = (variance / self.estimates.error({shared[0]: 1.0}, skewed=False).size) ** 2
        return error._replace(freedom=np.minimum(error.freedom, np.fmax(rows, 2)))

    def _kept(self, slopes: dict[Node, Any]) -> dict[Node, Any] | None:
        """The slopes, if the state has moments for them, as it has against the first model."""
        return slopes if all(x.args[0] in self.scheme.moments.variables for x in slopes) else None

    def paired(self, change: Array, error: Error, size: Any) -> Test:
        """Rounding must not tell two models apart, so it is the least that the error can be."""
        least = np.maximum(error.size, np.where(change == 0, 0, _ROUNDING * size))
        skew = np.where(least > error.size, 0, error.skew)
        return intervals.paired(change, Error(least, error.freedom, skew), self.level)


def _products(lines: Array) -> Array:
    """``lines @ lines.T``, with the same bits however many threads there are."""
    count, whole = len(lines), lines.shape[1] // _RUN * _RUN
    runs = lines[:, :whole].reshape(count, whole // _RUN, _RUN)
    rest, found = lines[:, whole:], np.empty((count, count))
    for j in range(count):
        sums = np.vecdot(runs[j], runs[j:]).sum(axis=1) + np.vecdot(rest[j], rest[j:])
        found[j, j:] = found[j:, j] = sums
    return found
