"""A seeded bootstrap, for values that have no closed form. The order of the rows plays no part."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.summaries.rows import effective_rows
from lossmith.uncertainty import intervals
from lossmith.uncertainty.series import freedom_in

_ROUNDS, _FEWEST_ROUNDS = 499, 39
_ROWS_A_ROUND, _UNITS_A_ROUND = 10_000, 30  # a round draws enough for both, if there are so many
_ROWS_IN_ALL = 20_000_000
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_ORDER = (
    "its value changes when the rows are shuffled, as it does if the function takes a column "
    "from outside its arguments"
)


class Resampled(NamedTuple):
    """One model's rows, and how to score a choice of them."""

    arrays: Sequence[Array]
    weights: Array | None
    score: Callable[[Sequence[Array], Array | None], float]

    def of_rows(self, rows: Array) -> float:
        weights = None if self.weights is None else self.weights[rows]
        try:
            return self.score([x[rows] for x in self.arrays], weights)
        except Exception:  # a user's function may refuse a resample, such as one with one class
            return np.nan

    def depends_on_order(self) -> bool:
        """By more than rounding, which is at its worst in float32 and in sums that cancel."""
        rows, random = np.arange(len(self.arrays[0])), np.random.default_rng(1)
        with warnings.catch_warnings(action="ignore"):
            value, shuffled = self.of_rows(rows), self.of_rows(random.permutation(rows))
            if abs(shuffled - value) <= 1e-6 * abs(value):
                return False
            resampled = self.of_rows(random.choice(rows, len(rows)))
        return not abs(shuffled - value) <= 1e-4 * abs(resampled - value)


class Replicates(NamedTuple):
    """Percentiles are widened as a t interval widens a normal one (Hesterberg, 2015)."""

    value: float
    values: Array
    units: float  # effective rows or clusters

    @property
    def surrounds_value(self) -> bool:
        return bool(self.values.min() < self.value < self.values.max())

    @property
    def _widening(self) -> float:
        return float(np.sqrt(self.units / (self.units - 1)))

    def interval(self, level: float) -> tuple[float, float]:
        from scipy.special import ndtr

        if (1 - level) * (len(self.values) + 1) < 2 - 1e-9:  # too few rounds reach so far out
            return np.nan, np.nan
        tail = ndtr(-intervals.critical(level, self.units - 1) * self._widening)
        low, high = np.quantile(self.values, [tail, 1 - tail], method="weibull")
        return low, high

    def p_value(self) -> float:
        """Of the true value being 0."""
        from scipy.special import ndtri, stdtr

        beyond = min((self.values <= 0).sum(), (self.values >= 0).sum())
        z = -ndtri(min((beyond + 1) / (len(self.values) + 1), 0.5))
        if not beyond:  # further out than the rounds can count
            z = max(z, np.abs(self.value) / self.values.std())
        return float(2 * stdtr(self.units - 1, -z / self._widening))


def bootstrap(
    models: Sequence[Resampled], value: float, clusters: Array | None, time_ordered: bool
) -> Replicates | str:
    """Of one model's value, or of the first's less the second's. Where it is not valid, the reason.

    Of many rows, a round draws only some, and its deviation is scaled by the root of their share.
    """
    order, starts = _units(models, clusters, time_ordered)
    sizes, weights = np.diff(starts, append=len(order)), models[0].weights
    units = effective_rows(sizes if weights is None else np.add.reduceat(weights[order], starts))
    if not units > intervals.FEWEST - 1e-9:
        return f"it rests on fewer than {intervals.FEWEST} independent rows or groups of them"
    if any(model.depends_on_order() for model in models):
        return _ORDER
    drawn = min(len(sizes), max(_UNITS_A_ROUND, len(sizes) * _ROWS_A_ROUND // len(order)))
    rounds = np.clip(_ROWS_IN_ALL // (drawn * sizes.mean()), _FEWEST_ROUNDS, _ROUNDS)
    random = np.random.default_rng(0)

    def replicate() -> float:
        rows = random.integers(len(sizes), size=drawn)
        if clusters is not None:
            lengths, ends = sizes[rows], sizes[rows].cumsum()
            rows = np.repeat(starts[rows] + lengths - ends, lengths) + np.arange(ends[-1])
        first, *others = (model.of_rows(order[rows]) for model in models)
        return first - sum(others)

    with warnings.catch_warnings(action="ignore"):
        deviations = np.array([replicate() for _ in range(int(rounds))]) - value
    deviations = deviations[np.isfinite(deviations)]
    if len(deviations) < 0.95 * rounds:
        return "its function fails on resampled rows"
    # Fewer rows stand for all only if the value does not grow with their number, as a sum does.
    if drawn < len(sizes) and abs(deviations.mean()) > deviations.std():
        return "its value grows with the number of rows"
    return Replicates(value, value + deviations * np.sqrt(drawn / len(sizes)), units)


def _units(
    models: Sequence[Resampled], clusters: Array | None, time_ordered: bool
) -> tuple[Array, Array]:
    """An order of the rows, and where in it each row, cluster or stretch of time starts."""
    # A sum, so that the draws are the same whichever model is the baseline.
    digests = np.sum([digests_of(model.arrays) for model in models], axis=0)
    # Weights only break ties, so that their scale does not change the draws.
    order = np.lexsort([x for x in (models[0].weights, digests, clusters) if x is not None])
    if clusters is None:
        return order, np.arange(len(order))
    starts = np.unique(clusters[order], return_index=True)[1]
    if time_ordered:
        count = int(freedom_in(len(starts))) + 1
        starts = starts[np.arange(count) * len(starts) // count]
    return order, starts


def digests_of(arrays: Sequence[Array]) -> Array:
    """A number for each row that depends on its contents alone."""
    digests = np.zeros(len(arrays[0]), np.uint64)
    for array in arrays:
        for column in array.reshape(len(array), -1).T:
            is_numeric = column.dtype.kind in "fiub"
            numbers = (
                column if is_numeric else np.unique(column.astype(str), return_inverse=True)[1]
            )
            digests = (digests + numbers.astype(float).view(np.uint64)) * _MIXER
            digests ^= digests >> np.uint64(32)
    return digests
