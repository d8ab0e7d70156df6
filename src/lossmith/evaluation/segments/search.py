"""Propose the segments whose losses stand out. Nothing here is a test: other rows give that."""

from collections.abc import Callable, Iterator, Sequence
from heapq import merge

import numpy as np

from lossmith.evaluation.segments.features import Choice, Feature
from lossmith.inputs.columns import Array

Rule = tuple[tuple[int, Choice], ...]  # a condition on each of some features, in their order

MOST_CONDITIONS = 3
_BEAM, _POLISHED = 12, 6
_FEWEST_PROPOSED, _MOST_PROPOSED = 2, 10
_OWN = 0.2
_CLIPPED = 0.99  # the quantile beyond which a loss counts for no more
_HEAVY = 0.5  # a tail is heavy if clipping leaves less than this share of the variance


def propose(
    features: Sequence[Feature],
    losses: Array,
    weights: Array,
    clusters: Array | None,
    is_paired: bool,
) -> list[Rule]:
    """Rules whose losses are above those of the other rows and, if paired, above 0. Best first."""
    least = 0 if is_paired else -np.inf

    def found(tamed: Callable[[Array, Array], Array], fewest: int) -> Iterator[tuple[float, Rule]]:
        """The best rule, the best for the rows that it leaves, and so on."""
        left = np.ones(len(losses), bool)
        for count in range(_MOST_PROPOSED):
            if not left.any() or not np.ptp(losses[left]):
                return
            values, stakes = tamed(losses, left), weights * left
            mean = np.average(values, weights=stakes)
            search = _Search(features, (values - mean) * stakes, stakes, clusters)
            starts = search.beam()
            if mean < least:  # the way to such a segment leads through larger ones below it
                search = _Search(features, (values - least) * stakes, stakes, clusters)
            gain, rule = max(map(search.polished, starts), default=(-np.inf, ()))
            if gain <= (0 if count >= fewest else -np.inf):
                return
            yield gain, rule
            left[search.rows(rule)] = False

    rules = list(found(_clipped, _FEWEST_PROPOSED))
    # A model may win a little on most rows and lose more on a few, as one that underprices claims
    # does. Clipped, it would seem the better one.
    if is_paired and rules and _clipped(losses, weights > 0).var() < _HEAVY * losses.var():
        rules = list(merge(rules, found(lambda x, _: x, 1), reverse=True))
    return list(dict.fromkeys(rule for _, rule in rules))


def _clipped(losses: Array, left: Array) -> Array:
    """So that a few huge losses do not lead the search. Rare ones among equal ones are spared."""
    middle = np.median(losses[left])
    sizes = np.abs(losses[left] - middle)
    reach = np.quantile(sizes[sizes > 0], _CLIPPED)
    return losses.clip(middle - reach, middle + reach)


class _Search:
    """A rule's gain is half its squared z-score, less the log of how many rules are like it."""

    def __init__(
        self, features: Sequence[Feature], excess: Array, stakes: Array, clusters: Array | None
    ) -> None:
        excess = excess / np.abs(excess).max()
        if clusters is not None:
            excess = _decorrelated(excess, stakes > 0, clusters)
        # A row's spread is partly its own, which no outlier can fool, and partly the usual one.
        usual = stakes**2 * ((excess**2).sum() / (stakes**2).sum())
        self.features, self.excess, self.spreads = (
            features,
            excess,
            usual + _OWN * (excess**2 - usual),
        )
        self.whole, self.cost = self.spreads.sum(), np.log(2 * len(features))
        self._rows: dict[Rule, Array] = {(): np.flatnonzero(stakes)}
        self._longer: dict[Rule, list[tuple[float, Rule]]] = {}
        self._costs: dict[tuple[int, Choice], float] = {}

    def rows(self, rule: Rule) -> Array:
        if rule not in self._rows:
            rows, (at, choice) = self.rows(rule[:-1]), rule[-1]
            feature = self.features[at]
            self._rows[rule] = rows.compress(feature.holds(choice, feature.bins.take(rows)))
        return self._rows[rule]

    def beam(self) -> list[Rule]:
        """The best few of the rules that grow from the best few with a condition less."""
        front: list[Rule] = [()]
        seen: list[tuple[float, Rule]] = []
        for _ in range(MOST_CONDITIONS):
            ranked = sorted(x for rule in front for x in self.longer(rule))
            best = {tuple(at for at, _ in rule): (gain, rule) for gain, rule in ranked}
            kept = sorted(best.values())[-_BEAM:]
            front, seen = [rule for _, rule in kept], seen + kept
        return [rule for _, rule in sorted(seen)[-_POLISHED:]]

    def polished(self, rule: Rule) -> tuple[float, Rule]:
        """Add, drop or replace one condition at a time, for as long as that gains."""
        best = -np.inf, rule
        while True:
            shorter = [rule[:k] + rule[k + 1 :] for k in range(len(rule))]
            near = [x for base in (rule, *shorter) for x in self.longer(base)]
            near += [(self._gain_of(x), x) for x in shorter if x]
            found = max(near, default=best)
            if found[0] <= best[0] + 1e-9:
                return best
            best, rule = found, found[1]

    def longer(self, rule: Rule) -> list[tuple[float, Rule]]:
        """With the best further condition on each other feature."""
        if rule in self._longer or len(rule) == MOST_CONDITIONS:
            return self._longer.get(rule, [])
        rows, found = self.rows(rule), self._longer.setdefault(rule, [])
        values = self.excess.take(rows), self.spreads.take(rows)
        for at, feature in enumerate(self.features):
            if at in dict(rule):
                continue
            bins = feature.bins.take(rows).astype(np.intp)
            sums, spreads = (np.bincount(bins, x, feature.size) for x in values)
            totals, variances, costs = feature.options(sums, spreads)
            gains = self._gains(totals, variances) - costs
            if len(gains) and gains[option := int(gains.argmax())] > -np.inf:
                new = at, feature.choice(sums, spreads, option)
                self._costs.setdefault(new, costs[option])
                gain = gains[option] - self.cost - self._cost_of(rule)
                found.append((gain, tuple(sorted([*rule, new]))))
        return found

    def _gains(self, totals: Array, spreads: Array) -> Array:
        variances = spreads * (2 - spreads * (2 / self.whole))
        return np.where(variances > 1e-9 * self.whole, totals * np.abs(totals) / variances, -np.inf)

    def _gain_of(self, rule: Rule) -> float:
        sums = (x.take(self.rows(rule)).sum() for x in (self.excess, self.spreads))
        return float(self._gains(*sums)) - self._cost_of(rule)

    def _cost_of(self, rule: Rule) -> float:
        return float(sum(self.cost + self._costs.get(x, self.cost) for x in rule))


def _decorrelated(excess: Array, counts: Array, clusters: Array) -> Array:
    """Less as much of each cluster's mean as leaves rows that could be independent."""
    sizes, sums = np.bincount(clusters, counts), np.bincount(clusters, excess)
    means, squares = sums / sizes.clip(1), (excess**2).sum()
    shared = ((sums**2).sum() - squares) / max((sizes * (sizes - 1)).sum(), 1)
    correlation = np.clip(shared * sizes.sum() / squares, 0, 0.99)
    kept = np.sqrt((1 - correlation) / (1 - correlation + sizes * correlation))
    return excess - ((1 - kept) * means)[clusters] * counts  # type: ignore[no-any-return]
