"""One value from the ranks in each class's or tag's column."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from lossmith.catalog.averaging import reasons
from lossmith.engine.backends.lookups import mapped
from lossmith.errors import InputError
from lossmith.inputs.columns import Array
from lossmith.inputs.decisions import OneClass
from lossmith.inputs.labels import Labels
from lossmith.summaries.linear import mean_of
from lossmith.summaries.ordered import Order
from lossmith.summaries.orderings import OfClass, area, effective_rows_of
from lossmith.summaries.outcomes import FromInfluence, Influence, Outcome, Terms, spread_of
from lossmith.summaries.ranks import Ranks, Steps
from lossmith.summaries.rows import Sample, columns_of

_ROUNDING = 1e-13
_ROUGHNESS = 0.05  # from simulations of a dozen positive rows
_ONE_CLASS = "only one class is in y_true"


def over_columns(
    ranks: Ranks, average: Any, classes: Labels | None, find: Callable[..., OfClass], *params: Any
) -> Outcome:
    """``find(steps, *params)`` gives the value of one column."""

    def score(steps: Steps) -> OfClass:
        return find(steps, *params)

    if classes and average in ("micro", "samples"):
        return (_all_together if average == "micro" else _within_rows)(ranks, score)
    if classes and isinstance(average, OneClass):
        place = classes.index(average.label)
        columns = ranks.whole._replace(arrays=[x[:, place] for x in ranks.whole.arrays])
        return _mean(Ranks.of(columns, ranks.size, kept=ranks.kept), score, "macro", None)
    return _mean(ranks, score, average, classes)


def _mean(
    ranks: Ranks,
    score: Callable[[Steps], OfClass],
    average: Any,
    classes: Labels | None,
    stakes: Array | None = None,
) -> Outcome:
    each = [score(steps) for steps in ranks.steps]
    if len(each) == 1:  # those of many classes would take too much memory to keep
        each = [each[0]._replace(slopes=cache(each[0].slopes))]
    values = np.array([x.values for x in each])
    support = np.array([steps.totals[1] for steps in ranks.steps])
    weights = np.ones(values.shape) if stakes is None else stakes
    if average == "weighted" and classes:
        weights = support
    undefined = _why(np.isnan(values) & (weights > 0), support, classes)
    if average is None:
        return Outcome(values, undefined)
    mean = np.where(weights > 0, values * weights, 0).sum(axis=0) / weights.sum(axis=0)
    undefined.append((~weights.any(axis=0), _ONE_CLASS))
    return Outcome(
        mean, undefined, _MeanOverClasses(ranks, each, mean, weights, weights is support)
    )


def _why(lacking: Array, support: Array, classes: Labels | None) -> list[tuple[Any, str]]:
    has_several = np.count_nonzero(support, axis=0) > 1
    undefined = [(lacking.any(axis=0) & ~has_several, _ONE_CLASS)]
    for chosen, lack in ((support == 0, "is not in"), (support > 0, "is in every row of")):
        if classes and (found := lacking & has_several & chosen).any():
            named = [f"class {label!r} {lack} y_true" for label in classes]
            column, cell = np.nonzero(found)
            undefined += reasons(cell, column, support.shape[1], named.__getitem__)
    return undefined


def _all_together(ranks: Ranks, score: Callable[[Steps], OfClass]) -> Outcome:
    """Each cell of the table is ranked against all the others, but a row's cells err together."""
    arrays, *others = ranks.whole
    width = arrays[0].shape[1]
    cells = Sample(
        [x.ravel() for x in arrays], *(x if x is None else x.repeat(width) for x in others)
    )
    flat = Ranks.of(cells, ranks.size, kept=ranks.kept)
    values, undefined, basis, *_ = _mean(flat, score, "macro", None)
    assert basis

    def influence() -> Influence:
        slopes, rests_on = basis.influence()
        parts = (slopes * flat.weights).reshape(-1, width).sum(axis=1)
        return Influence(parts / ranks.weights, rests_on.reshape(-1, width).any(axis=1))

    def terms() -> Terms | None:
        found = basis.terms()
        assert found
        places, rows = found.members()
        return found._replace(members=lambda: (places, rows // width))

    return Outcome(values, undefined, FromInfluence(ranks, influence, terms))


def _within_rows(ranks: Ranks, score: Callable[[Steps], OfClass]) -> Outcome:
    """The mean over the rows, each of which ranks its own tags."""
    rows, width = ranks.whole.arrays[0].shape
    cells = Sample([x.ravel() for x in ranks.whole.arrays], None, np.arange(rows).repeat(width))
    each = score(Ranks.of(cells, rows).steps[0]).values if rows else np.zeros(0)
    mean, slopes = mean_of(ranks, each)
    basis = FromInfluence(ranks, lambda: Influence(slopes, True))
    return Outcome(mean, [(np.isnan(mean), "a row has none of the tags, or all of them")], basis)


def one_against_one(ranks: Ranks, average: str, classes: Labels) -> Outcome:
    """The mean area over each class's column against each other class (Hand and Till, 2001).

    A class with no rows is in no pair.
    """
    (truth, scores), size, count = ranks.whole.arrays, ranks.size, len(classes)
    own, weights = truth.argmax(axis=1), ranks.weights
    if np.count_nonzero(truth) > len(own) or not truth[np.arange(len(own)), own].all():
        raise InputError('multi_class="ovo" takes one class a row, but y_true has tags.')
    slots = ranks.whole.all_cells() * np.int64(count) + own

    def by_class(x: Array) -> Array:
        return np.bincount(slots, x * weights, size * count).reshape(size, count)

    support = by_class(np.ones(1))
    stakes = support if average == "weighted" else 1.0 * (support > 0)
    # Arrays of pairs go by cell, the class whose column it is, and the class set against it.
    is_pair = (stakes[:, :, None] * stakes[:, None] > 0) & ~np.eye(count, dtype=bool)
    shares = (stakes[:, :, None] + stakes[:, None]) * is_pair
    total = shares.sum(axis=(1, 2))
    shares /= total[:, None, None]
    orders = [Order(ranks, np.ascontiguousarray(x)) for x in scores.T]

    def outscored(j: int) -> Array:
        """For each row, the share of class j that scores higher in its own column."""
        return np.asarray(1 - _below(orders[j], weights * (own == j)) / ranks.each(support[:, j]))

    areas = np.stack([by_class(outscored(j)) / support for j in range(count)], axis=1)
    areas = np.where(is_pair, areas, 0)
    mean = 1 - np.maximum(((1 - areas) * shares).sum(axis=(1, 2)), 0)

    def influence() -> Influence:
        slopes, mine = np.zeros(len(own)), support.ravel()[slots]
        for j in range(count):
            share = shares[:, j].ravel()[slots]
            against = np.where(share > 0, share * (outscored(j) - areas[:, j].ravel()[slots]), 0)
            usual = ranks.each((areas * shares)[:, j].sum(1))
            won = _below(orders[j], weights * share / mine) - usual
            slopes += np.where(own == j, won, against) / mine
        if average == "weighted":  # a row also adds to the share of each pair that it is in
            gaps = (areas - mean[:, None, None]) * is_pair / total[:, None, None]
            slopes += (gaps.sum(axis=1) + gaps.sum(axis=2)).ravel()[slots]
        # Perfect models must show no spread, or rounding would pass for evidence.
        return Influence(slopes * (np.abs(slopes * mine) > _ROUNDING), True)

    def terms() -> Terms | None:
        """A scarce class leaves as much in doubt as it does against all the rest."""
        basis = _mean(ranks, area, average, classes, stakes.T).basis
        return basis.terms() if basis else None

    return Outcome(mean, [(np.isnan(mean), _ONE_CLASS)], FromInfluence(ranks, influence, terms))


def _below(order: Order, x: Array) -> Array:
    """For each row, the sum of x over its cell's rows that score lower, with ties as half."""
    sums = order.add(mapped(x, order.order))
    return order.of_rows(order.spans.running(sums) - sums / 2)


def _squared_gap(x: Array, weight: Array, centre: Array) -> Any:
    return (x - centre) ** 2 * weight


@dataclass(frozen=True)
class _MeanOverClasses:
    """The delta method for a mean of the classes' values."""

    ranks: Ranks
    each: list[OfClass]
    mean: Array
    weights: Array
    by_support: bool  # the weights are the classes' own, and so vary with the rows

    def spread(self) -> tuple[Array, Array]:
        if len(self.each) > 1:
            return spread_of(self.ranks, self.influence())
        return self._variances[0], self._rows[0]

    def terms(self) -> Terms:
        counts = self.weights > 0
        first = self.each[0]
        # What a maximum over the thresholds owes to luck shrinks as rows ** (-2 / 3).
        luck = first.is_maximum * np.maximum(self._rows, 1) ** (-2 / 3)
        biases = np.sqrt(self._variances * np.sqrt(luck))
        if len(self.each) > 1:  # one class's is small beside its spread
            biases += [np.atleast_1d(found.biases()) for found in self.each]
        values, shares = [found.values for found in self.each], self.weights / self.weights.sum(0)
        fields = shares, values, self._variances, self._rows, biases
        a, b, c, d, e = (np.asarray(x)[counts] for x in fields)

        def members() -> tuple[Array, Array]:
            column, row = np.nonzero(columns_of(self.ranks.whole.arrays[0]))
            places = counts.cumsum().reshape(counts.shape) - 1
            return places[column, self.ranks.whole.all_cells()[row]], row

        def arms(z: Array) -> Array:
            return np.stack([x.arms(z) for x in self.each if x.arms], axis=1)[:, counts]

        cells = np.nonzero(counts)[1]
        others = first.reach, arms if first.arms else None, _ROUGHNESS * luck[counts] ** 2
        return Terms(cells, a, b, c, d, e, members, *others)

    @cached_property
    def _variances(self) -> Array:
        def variance(steps: Steps, found: OfClass) -> Any:
            return sum(
                scale**2 * steps.spans.sum_of(_squared_gap, [x, w], centre)
                for (x, centre, scale), w in zip(found.slopes(), steps.squares, strict=True)
            )

        return np.array(list(map(variance, self.ranks.steps, self.each)))

    @cached_property
    def _rows(self) -> Array:
        used = np.array([[self.each[0].negatives], [1]])
        return np.array([(effective_rows_of(x) * used).min(axis=0) for x in self.ranks.steps])

    def _of_rows(self, column: int) -> Array:
        return self.ranks.of_rows(column, *self.each[column].slopes())

    def influence(self) -> Influence:
        ranks, total = self.ranks, self.weights.sum(axis=0)
        truths = columns_of(ranks.whole.arrays[0])
        if len(truths) == 1:
            negatives, positives = effective_rows_of(ranks.steps[0])
            slopes = self._of_rows(0)
            return Influence(slopes, truths[0] == ranks.each(positives < negatives))
        slopes = np.zeros(ranks.whole.length)
        for k, (found, weight) in enumerate(zip(self.each, self.weights, strict=True)):
            own = self._of_rows(k) * ranks.each(weight / total)
            if self.by_support:
                own += truths[k] * ranks.each((found.values - self.mean) / total)
            slopes += np.where(ranks.each(weight > 0), own, 0)
        return Influence(slopes, True)
