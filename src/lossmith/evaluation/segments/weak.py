"""Search some of the rows for weak segments, and confirm them on the others."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lossmith.errors import InputError, count_of
from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.scored_input import Input
from lossmith.evaluation.segments.confirming import HeldOut
from lossmith.evaluation.segments.features import Feature, feature_of
from lossmith.evaluation.segments.losses import Losses, losses_of
from lossmith.evaluation.segments.search import Rule, propose
from lossmith.evaluation.selection import names_of
from lossmith.formula.arranging import batch_for
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array
from lossmith.inputs.groups import cells_of
from lossmith.report.listings import Segment, Segments
from lossmith.uncertainty.families import holm
from lossmith.uncertainty.intervals import FEWEST

_MOST_SEARCHED = 200_000  # rows; any more add less to the search than to the tests
_FEWEST_BLOCKS = 40  # of consecutive periods
_OWN_STREAM = 0x5E6  # or the split could repeat a column that was drawn with the same seed


def fed(source: Input, running: Accumulator, features: Any) -> Segments | None:
    """Feed the input, and search any features."""
    if features is not None:
        return weak_segments(source, running, features)
    source.feed(running)
    return None


@np.errstate(all="ignore")
def weak_segments(source: Input, running: Accumulator, wanted: Any, seed: int = 0) -> Segments:
    """Feed all the rows at once, and search them. Models are set against any baseline."""
    given, models, locate, columns = source.whole(running, wanted)
    if given.per:
        raise InputError("A search is among rows, so it cannot go with per=.")
    running.add(given, models, locate)
    batch = batch_for(running.metrics, replace(given, by=[x for x, _ in columns.values()]))
    losses = losses_of(running.state, batch, running.nan_policy)
    clusters = _clusters(batch, running.time_ordered)
    searched, held = _split(losses.weights > 0, clusters, seed)
    features = [
        feature_of(name, column, is_time, searched)
        for (name, (_, is_time)), column in zip(columns.items(), batch.by, strict=True)
    ]
    name, level = names_of(running.metrics)[losses.metric], running.ci or 0.95
    search = _Finder(features, losses, clusters, searched, held, level)
    baseline = running.baseline
    asked = [(k, baseline) for k, model in enumerate(models) if model != baseline]
    if baseline is not None and running.paired and len(models) > 2:
        # The winner of a ranking may beat the baseline everywhere, or be it, and still be weak.
        leader = int(np.argmin([(x * losses.weights).sum() for x in losses.of_models]))
        asked = [(k, None) for k in dict.fromkeys([leader, 0])] + asked
    rows = [row for k, other in asked for row in search.findings(k, models[k], other, name)]
    adjusted = holm(np.array([row.p_value for row in rows])).tolist()
    confirmed = [replace(row, p_value=p) for row, p in zip(rows, adjusted, strict=True)]
    notes = [
        f"The search saw {count_of(len(searched))}. Its figures are from the other {len(held):,}."
    ]
    if len(held if clusters is None else np.unique(clusters[held])) < 2 * FEWEST:
        notes.append(f"There are too few {'rows' if clusters is None else 'clusters'} to search.")
    if losses.holds_truth_fixed:
        notes.append(f"In a segment, {name} is scaled by the truth of all the rows.")
    kept = [row for row in confirmed if row.p_value < 1 - level]
    return Segments(kept, notes, level, name, baseline)


class _Finder(NamedTuple):
    features: Sequence[Feature]
    losses: Losses
    clusters: Array | None
    searched: Array
    held: Array
    level: float

    def _part(self, values: Array, rows: Array) -> tuple[Array, Array, Array | None]:
        clusters = None if self.clusters is None else self.clusters[rows]
        return values[rows], self.losses.weights[rows], clusters

    def _mask(self, rule: Rule) -> Array:
        masks = [self.features[at].mask(choice) for at, choice in rule]
        return np.logical_and.reduce([*masks, self.losses.weights > 0])  # type: ignore[no-any-return]

    def findings(self, at: int, model: str, baseline: str | None, metric: str) -> Iterator[Segment]:
        """Each proposal for the model at a place, unless it lies mostly within stronger ones."""
        own, first = self.losses.of_models[at], self.losses.of_models[0]
        is_paired = baseline is not None
        values = own - first if is_paired else own
        values = values / (np.abs(values).max() or 1)  # so that no cube leaves float64
        test = HeldOut(*self._part(values, self.held), is_paired, self.level)
        taken = np.zeros(len(self.held), bool)
        for rule in propose(self.features, *self._part(values, self.searched), is_paired):
            mask = self._mask(rule)
            inside = mask[self.held]
            if 2 * np.count_nonzero(inside & taken) > np.count_nonzero(inside):
                continue
            size, *ends, p_value = test.excess(inside, np.ones_like(taken))
            if taken.any():  # it must not owe its excess to those
                p_value = max(p_value, test.excess(inside, ~taken).p_value)
            if p_value < 1 - self.level:
                taken |= inside
            other = (first, inside) if is_paired else (own, ~inside)
            value, reference = (
                self.losses.score(test.mean(x[self.held], rows))
                for x, rows in ((own, inside), other)
            )
            low, high = sorted(float(np.float64(x) / size * (value - reference)) for x in ends)
            conditions = " and ".join(self.features[k].text(x) for k, x in rule)
            figures = value - reference, low, high, p_value, value, reference
            yield Segment(
                conditions, int(np.count_nonzero(mask)), *figures, model, baseline, metric
            )


def _clusters(batch: Batch, time_ordered: bool) -> Array | None:
    """Each row's, counted from 0. Periods are taken in blocks, as neighbours may be correlated."""
    if not (batch.cluster or time_ordered):
        return None
    places = np.arange(len(batch)) if time_ordered else cells_of(replace(batch, by=()))[1]
    if not (batch.is_timed or time_ordered):
        return places.astype(np.intp)
    periods = int(places.max()) + 1
    return places.astype(np.intp) * max(_FEWEST_BLOCKS, math.isqrt(periods)) // periods


def _split(counts: Array, clusters: Array | None, seed: int) -> tuple[Array, Array]:
    """The rows to search, and the others. A cluster stays whole."""
    rows, rng = np.flatnonzero(counts), np.random.default_rng([seed, _OWN_STREAM])
    share = min(0.5, _MOST_SEARCHED / len(rows))
    if clusters is None:
        is_searched = rng.random(len(rows)) < share
    else:
        used = np.flatnonzero(np.bincount(clusters[rows]))
        count = max(int(share * len(used)), min(len(used) // 2, 1000))
        is_searched = np.isin(clusters[rows], rng.permutation(used)[:count])
    return rows[is_searched], rows[~is_searched]
