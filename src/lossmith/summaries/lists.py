"""Ranked lists of items. Those of one length are the rows of a matrix, and are scored at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from lossmith.engine.backends.lookups import mapped
from lossmith.engine.threads import run_all
from lossmith.errors import InputError
from lossmith.inputs.columns import Array
from lossmith.inputs.labels import Labels
from lossmith.summaries.linear import Linear
from lossmith.summaries.outcomes import Outcome
from lossmith.summaries.rows import Rows, Sample
from lossmith.summaries.sorting import by_cell, changes
from lossmith.summaries.spans import ROWS_WORTH_A_THREAD, Spans

BLOCK = 1 << 16  # items that stay in the cache while they are worked on
_NO_RELEVANT = "no item is relevant"
_ONE_QUERY = "its rows are the items of one query. Name each row's query with per="


class Judged(Rows):
    """Of a relevance, a score and perhaps a name that breaks ties. The numbers keep their types."""

    @classmethod
    def collect(
        cls, sample: Sample, size: int, labels: Sequence[Labels | None], *, kept: bool = False
    ) -> Self:
        if len(sample.arrays) > 2:  # as bytes, in which trec_eval compares even numbers
            *numbers, items = sample.arrays
            names = np.array([str(name).encode() for name in labels[2] or ()], bytes)
            sample = sample._replace(arrays=[*numbers, names[items.astype(np.intp)]])
        return cls.of(sample, size, kept=kept)


class Block(NamedTuple):
    """Queries of one length, with a row for each."""

    relevance: Array
    scores: Array
    tiebreak: Array | None = None


class Lists:
    """A row for each query, with its items from the highest score down, as far as k needs."""

    def __init__(self, block: Block, k: int | None = None) -> None:
        relevance, scores, tiebreak = self._block = block
        if tiebreak is None:
            order, self._scores = _from_the_top(scores, k)
        else:
            order, self._scores = _taken(scores, np.lexsort([tiebreak, scores])[:, ::-1])
        self.length, self._k = order.shape[1], k
        self.relevance = relevance.take(order).astype(float, copy=False)
        # Where each run of tied items starts, if any are tied.
        is_new = changes(self._scores.ravel())
        if tiebreak is not None:
            is_new |= changes(tiebreak.take(order).ravel())
        is_new[:: self.length] = True
        self._firsts = None if is_new.all() else np.flatnonzero(is_new)
        self._sizes: Any = (
            None if self._firsts is None else np.diff(self._firsts, append=order.size)
        )
        self.places = np.arange(1.0, self.length + 1)
        self.hits = self.retrieved(self.relevance > 0)

    @property
    def is_retrieved(self) -> Array:
        return self._scores > -np.inf

    def retrieved(self, x: Array) -> Array:
        return x if self._scores[:, -1].min() > -np.inf else x * self.is_retrieved

    @property
    def relevant(self) -> Array:
        """The number in each query, retrieved or not."""
        return _row_sums(self._block.relevance > 0)

    def total(self, x: Array, by_place: Array | None = None) -> Array:
        """For each query, the sum over its first k places, each of which may have a factor."""
        return _row_sums(x[:, : self._k], None if by_place is None else by_place[: self._k])

    def shared(self, x: Array) -> Array:
        """At each place, the mean over the items that tie for it."""
        if self._firsts is None:
            return x
        return self._spread(np.add.reduceat(x.ravel(), self._firsts, dtype=float) / self._sizes)

    @property
    def ties(self) -> tuple[Any, Any, Array, Array]:
        """For each place: how many items score higher, and how many tie for it, itself included.
        Then the same of the relevant items.
        """
        hits = self.hits.astype(float)
        before = hits.cumsum(axis=1) - hits
        if self._firsts is None:
            return self.places - 1, 1.0, before, hits
        found = np.add.reduceat(hits.ravel(), self._firsts)
        runs = self._firsts % self.length, self._sizes, before.ravel()[self._firsts], found
        a, b, c, d = map(self._spread, runs)
        return a, b, c, d

    def _spread(self, of_runs: Array) -> Array:
        return of_runs.repeat(self._sizes).reshape(-1, self.length)


def _row_sums(x: Array, factors: Array | None = None) -> Array:
    return np.asarray(np.einsum("ij,j->i", x, np.ones(x.shape[1]) if factors is None else factors))


def _taken(table: Array, columns: Array) -> tuple[Array, Array]:
    """The flat positions of some columns of each row, and the values there."""
    order = columns + np.arange(0, table.size, table.shape[1])[:, None]
    return order, table.take(order)


def _from_the_top(scores: Array, k: int | None) -> tuple[Array, Array]:
    """Each row's scores `_taken` as they fall: only the first k, if no tie crosses that cut.

    `sort` is far quicker than `argsort`, so each score's last bits give way to its column.
    """
    length = scores.shape[1]
    columns = (1 << length.bit_length()) - 1
    keys = np.maximum(scores, -np.finfo(float).max, dtype=float, order="C")
    bits = keys.view(np.int64)
    bits &= ~columns
    bits |= np.arange(length)
    keys.sort()
    bits = bits[:, ::-1]
    if k and k < length:
        last, beyond = ((bits[:, j] & ~columns).view(float) for j in (k - 1, k))
        bits = bits[:, :k] if (last > beyond).all() else bits
    order, ordered = _taken(scores, bits & columns)
    if (ordered[:, 1:] > ordered[:, :-1]).any():  # two differ only in those bits
        return _taken(scores, scores.argsort()[:, ::-1])
    return order, ordered


Score = Callable[..., Array]  # of a block and options; NaN for a query with nothing to find


def over_queries(rows: Judged, score: Score, if_empty: float | str, *options: Any) -> Outcome:
    """Each cell is a query, unless each row is one. Either way, a weight is a query's."""
    relevance, scores, *_ = rows.whole.arrays

    def finished(values: Array) -> Array:
        return values if if_empty == "omit" else np.where(values == values, values, if_empty)

    if scores.ndim == 1:
        values, stakes = _of_cells(rows, lambda block: finished(score(block, *options)))
        basis = Linear(rows, lambda: np.zeros(len(scores)), withheld=_ONE_QUERY)
        return Outcome(values, [(np.isnan(values), _NO_RELEVANT)], basis, stakes=stakes)

    @np.errstate(all="ignore")
    def of_block(start: int) -> Array:
        return score(Block(relevance[start:][:step], scores[start:][:step]), *options)

    step, threads = BLOCK // scores.shape[1] + 1, scores.size // ROWS_WORTH_A_THREAD
    each = finished(np.concatenate([[], *run_all(of_block, range(0, len(scores), step), threads)]))
    counts = each == each
    weights, each = rows.weights * counts, np.where(counts, each, 0)
    total = rows.sum(weights)
    values = rows.sum(weights * each) / total
    basis = Linear(rows, lambda: counts * (each - rows.each(values)) / rows.each(total))
    return Outcome(values, [(total == 0, _NO_RELEVANT)], basis)


def _of_cells(rows: Rows, score: Callable[[Block], Array]) -> tuple[Array, Array | None]:
    """Each cell's value, and its weight."""
    (relevance, scores, *others), weights, cells, _ = rows.whole
    tiebreak = others[0] if others else None
    arrays = [relevance, scores, tiebreak, weights]
    if cells is None:
        spans = Spans(np.array([0, len(scores)]))
    elif len(cells) and (cells[1:] >= cells[:-1]).all():
        lasts, edges = (
            np.flatnonzero(np.append(cells[1:] != cells[:-1], True)),
            np.zeros(rows.size + 1, np.intp),
        )
        edges[cells[lasts] + 1] = lasts + 1
        spans = Spans(np.maximum.accumulate(edges))
    else:
        order, spans = by_cell(np.arange(len(cells)), cells, rows.size)
        arrays = [x if x is None else mapped(x, order) for x in arrays]
    values = np.full(rows.size, np.nan)

    @np.errstate(all="ignore")
    def of_block(block: Array) -> None:
        starts, length = spans.starts[block], spans.lengths[block[0]]
        at: Any = slice(starts[0], starts[-1] + length)
        if at.stop - at.start > len(block) * length:
            at = starts[:, None] + np.arange(length)
        parts: Any = (x if x is None else x[at].reshape(-1, length) for x in arrays[:3])
        values[block] = score(Block(*parts))

    run_all(of_block, list(_blocks(spans.lengths)), len(scores) // ROWS_WORTH_A_THREAD)
    return values, None if arrays[3] is None else _weights_of_queries(arrays[3], spans)


def _blocks(lengths: Array) -> Iterator[Array]:
    """Queries of one length, in order."""
    order = lengths.astype(np.min_scalar_type(lengths.max())).argsort(kind="stable")
    for first, last in pairwise(np.flatnonzero(np.diff(lengths[order], prepend=0, append=0))):
        step = BLOCK // lengths[order[first]] + 1
        yield from (order[start:last][:step] for start in range(first, last, step))


def _weights_of_queries(weights: Array, spans: Spans) -> Array:
    found = np.append(weights, 0)[spans.starts]
    if (weights != spans.each(found)).any():
        raise InputError(
            "In a ranking, sample_weight is the weight of a query, so it must be the same in all "
            "of the query's rows. To make an item count for more, raise its relevance."
        )
    return found
