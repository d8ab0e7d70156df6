"""The model confidence set: the models that the data cannot separate from the best.

It is Hansen, Lunde and Nason's (2011), with their range statistic. Each model is tested against the
better one that beats it most clearly, and the weakest leave in turn while their test stands out
among those of all the pairs that are left. Nothing here depends on the order of the models.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lossmith.engine.graph import Node
from lossmith.formula.definition import shortfall
from lossmith.inputs.columns import Array
from lossmith.scoring import contrasts
from lossmith.uncertainty import families, intervals, pairwise
from lossmith.uncertainty.differences import Differences
from lossmith.uncertainty.intervals import Error
from lossmith.uncertainty.series import freedom_in

_DRAWS = 8192  # which give a p-value of 0.05 to within 0.005
_FEWEST_DRAWS = 20  # beyond a statistic; further out, the pairs are counted as separate tests


class ConfidenceSet:
    """Of one metric. Arrays have a place for each model, from the best to the worst."""

    def __init__(self, tests: Differences, metric: int, names: Sequence[str]) -> None:
        self.tests, self.estimates, scheme = tests, tests.estimates, tests.scheme
        targets = np.arange(metric, len(scheme.targets), len(scheme.request.metrics))
        self._best = scheme.targets[metric].metric.definition.best
        costs = shortfall(np.ravel(self.estimates.values)[targets], self._best)
        self.order = np.lexsort([np.array(names), costs])
        self._costs, self._targets = costs[self.order], targets[self.order].tolist()
        self._means = scheme.deciding.get(metric)
        self._by_moments = bool(scheme.smooth[metric]) and not self.estimates.is_clustered
        self._steps, self._squares = self._differences(targets.tolist())
        self._strengths = np.abs(self._steps) / np.sqrt(self._squares)

    def p_values(self) -> Array:
        """The least level at which each model leaves the set, or NaN if it has no test."""
        costs, count = self._costs, len(self._costs)
        is_behind = costs[:, None] > costs
        rivals = np.where(is_behind, np.nan_to_num(self._strengths), -1).argmax(axis=1)
        behind = np.flatnonzero(is_behind[:, 0] & (costs < np.inf))
        own = np.where(costs == costs[0], 1, np.where(costs == np.inf, 0, np.nan))
        own[behind] = self._tested(behind, rivals[behind])
        # The last to leave come first, so each model is judged among those before it.
        order = np.lexsort([np.arange(count), -np.nan_to_num(own, nan=1)])
        adjusted = own[order] * self._tests_among(order, own[order])
        found = np.empty(count)
        found[order] = np.fmax.accumulate(adjusted[::-1])[::-1].clip(max=1) + 0 * adjusted
        return found

    def strengths(self) -> Array:
        """How many standard errors each model is behind the first. NaN where that is not known."""
        return np.asarray(self._strengths[0])

    def _differences(self, targets: list[int]) -> tuple[Array, Array]:
        """For each two models, a difference that is 0 if they are equal, and about its variance."""
        estimates, ranked = self.estimates, np.ix_(self.order, self.order)
        own = self._costs
        if self._means:
            own = np.ravel([estimates.statistics[mean] for mean in self._means])[self.order]
        steps = own[:, None] - own
        if self._by_moments and self._means:
            self._sums = pairwise.steps_of(estimates, self._means)
            return steps, self._sums.squares[0][ranked]
        if self._by_moments:
            return steps, pairwise.most_error(estimates, targets)[ranked] ** 2
        each = [self._parts(j) for j in range(len(targets))]
        if any(x is None for x in each):
            return steps, np.nan * steps
        parts = np.array(each)
        if estimates.time_ordered:
            parts = intervals.in_waves((parts - parts[0])[:, estimates.state.totals.weight > 0])
            parts = parts / np.sqrt(parts.shape[1])
        return steps, contrasts.between(parts)[0] if parts.size else np.nan * steps

    def _parts(self, place: int) -> Array | None:
        """What each cluster adds to a model's error or, where the rows are kept, each row."""
        estimates, target = self.estimates, self._targets[place]
        if not estimates.scheme.smooth[target]:
            return self.tests.parts_of(target)
        slopes: dict[Node, Any] = (
            {self._means[self.order[place]]: 1.0} if self._means else estimates.slopes(target)
        )
        return np.asarray(np.atleast_2d(estimates.parts(slopes)).sum(axis=0))

    def _tested(self, mine: Array, theirs: Array) -> Array:
        """The p-values of some pairs, each as if it were the only one."""
        estimates, targets, level = self.estimates, self._targets, self.tests.level
        pairs = [(targets[a], targets[b]) for a, b in zip(mine, theirs, strict=True)]
        if not self._by_moments:
            return np.ravel([self.tests.between(a, b)[3] for a, b in pairs])
        exists = np.ravel([estimates.has_moments(a, b) for a, b in pairs]).astype(bool)
        step, squares = self._steps[mine, theirs], self._squares[mine, theirs]
        if not self._means:
            size = np.abs(self._costs[mine]) + (self._best == "higher")
            error = Error(np.sqrt(squares), estimates.freedom)
            if self._best == "zero":  # values on either side of 0 are equal if their sum is 0
                error = error._replace(size=self._of_distances(mine, theirs, error.size))
            return np.where(exists, self.tests.paired(step, error, size)[2], np.nan)
        first, second, rows = self.order[mine], self.order[theirs], estimates.effective_rows
        error = Error.of(squares, self._sums.cubes[0][first, second], rows)
        size = np.abs(np.ravel([estimates.statistics[self._means[j]] for j in first]))
        p = self.tests.paired(step, error._replace(freedom=estimates.freedom), size)[2]
        # Many pairs reach further into the tail than one, and there even a mild skew counts. Where
        # it opposes the difference, this is Edgeworth's first correction at three standard errors.
        lean = np.where(error.skew * step < 0, np.abs(error.skew), 0)
        wider = Error(error.size * (1 + lean), estimates.freedom)
        p = np.maximum(p, self.tests.paired(step, wider, size)[2])
        if np.all(estimates.are_binary(*self._means) & (estimates.freedom > 0)):
            share = self._sums.raw[0][first, second] * rows
            p = intervals.of_signs(step, share, share * rows, level)[2]
        return np.where(exists, p, np.nan)

    def _of_distances(self, first: Array, second: Array, apart: Array) -> Array:
        """An error by which the gap in distance from 0 is as clear as the less clear of two values'
        difference and their sum.
        """
        estimates = self.estimates
        values = np.ravel(estimates.values)[self._targets]
        errors = (estimates.error(estimates.slopes(t), skewed=False) for t in self._targets)
        sizes = np.hstack([error.size for error in errors])
        a, b, mine, theirs = values[first], values[second], sizes[first], sizes[second]
        together = np.sqrt(np.maximum(2 * (mine**2 + theirs**2) - apart**2, 0))
        if estimates.scheme.smooth[self._targets[0]].single_mean is None:
            together = mine + theirs  # since `apart` is only a bound
        weaker = np.fmax(apart / np.abs(a - b), together / np.abs(a + b))
        return np.asarray((np.abs(a) - np.abs(b)) * weaker)

    def _tests_among(self, order: Array, p_values: Array) -> Array:
        """For each model in this order, how many separate tests the pairs up to it amount to."""
        from scipy.special import ndtri

        count = len(order)
        pairs = np.maximum(np.arange(count) * np.arange(1, count + 1) / 2, 1)
        is_needed = (p_values * pairs * _DRAWS > _FEWEST_DRAWS) & (p_values < 1) & (pairs > 1)
        last = max(np.flatnonzero(is_needed), default=0) + 1
        squares = self._squares[np.ix_(order[:last], order[:last])]
        is_bound = self._best == "zero" or (self._by_moments and not self._means)
        if last < 3 or is_bound or not np.isfinite(squares).all():
            return pairs
        z = -ndtri(p_values[:last] / 2)
        beyond = (_ranges(squares) >= z[:, None]).sum(axis=1)
        counts = np.clip(
            np.maximum(beyond, _FEWEST_DRAWS) / _DRAWS / p_values[:last], 1, pairs[:last]
        )
        # Each pair's variance has its own luck, so with few units the tests are more separate.
        luck = np.minimum(2 * z * z / (z * z + self._freedom()), 1)
        counts += np.nan_to_num(luck, nan=1) * (pairs[:last] - counts)
        return np.where(is_needed, np.append(counts, pairs[last:]), pairs)

    def _freedom(self) -> Any:
        weights = self.estimates.state.totals.weight
        if self.estimates.time_ordered:
            return freedom_in(int(np.count_nonzero(weights)))
        if self.estimates.is_clustered:
            return weights.sum() ** 2 / np.sum(weights**2)
        return self.estimates.freedom if self._by_moments else self.estimates.counts


def _ranges(squares: Array) -> Array:
    """For the first so many of equally good models, draws of the largest statistic of any two.

    `squares` has the variance of each difference.
    """
    covariance = pairwise.covariance_from(squares)
    root = families.root_of(families.correlation_of(covariance).round(9))
    root *= np.sqrt(covariance.diagonal())[:, None]
    draws, largest = families.draws_from(root, _DRAWS), np.zeros((len(root), _DRAWS))
    for j in range(1, len(root)):
        sizes = np.linalg.norm(root[:j] - root[j], axis=1)
        rivals = np.flatnonzero((squares[j, :j] > 0) & (sizes > 0)).tolist()
        largest[j] = largest[j - 1]
        for k in rivals:  # a line at a time, which stays in the cache
            own = draws[k] - draws[j]
            own *= 1 / sizes[k]
            np.maximum(largest[j], np.abs(own, out=own), out=largest[j])
    return largest
