"""The state of a score: all that is kept of some rows. States merge, and give results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple, cast

import numpy as np

from lossmith.errors import InfiniteLossWarning, InputError, SuspectRowsWarning, count_of
from lossmith.inputs.columns import Array
from lossmith.inputs.decisions import Seen
from lossmith.inputs.groups import WHOLE, Cells, distinct, joined
from lossmith.inputs.labels import Labels, check_same_order, listed
from lossmith.inputs.rules import check_has_weight
from lossmith.scoring.contrasts import rescaled
from lossmith.scoring.scheme import Scheme
from lossmith.scoring.totals import Totals
from lossmith.summaries.outcomes import Outcome
from lossmith.summaries.rows import Rows

_HEAVIEST = 1e307  # Summaries hold the weights unscaled, and may add a few totals together.

Noted = dict[tuple[int, str], int]  # rows, by model and by the wording of the note on them


class Score(NamedTuple):
    """One target's results, with a last axis for the cells."""

    values: Array
    undefined: Sequence[tuple[Any, str]]  # masks of cells that may be NaN, each with its reason
    outcome: Outcome | None = None  # if it is made from a summary

    @property
    def stakes(self) -> Array | None:
        return self.outcome.stakes if self.outcome else None


@dataclass(slots=True)
class State:
    """Never changed once made, so a failure cannot leave one half updated."""

    scheme: Scheme
    totals: Totals
    rows: int  # all that were seen, whether or not they count
    omitted: int = 0
    scale: float = 1.0  # a power of two that the weights were multiplied by, to stay in range
    cells: Cells = WHOLE
    summaries: Sequence[Rows] = ()
    infinite: Counter[int] | None = None  # how many rows made each target infinite
    seen: tuple[Seen, ...] = ()  # by reader
    headers: Labels | None = None  # the names of the outputs, if they have any
    contrasts: Array | None = None  # of the scheme's contrasted means, over all the cells
    orders: tuple[Labels, ...] = ()  # of each column of the segments, if it has its own
    noted: Noted = field(default_factory=dict)

    def after(self, earlier: State) -> State:
        """With what earlier rows showed of the labels and columns, if the two can be merged."""
        _check_alike(earlier, self)
        for mine, theirs in zip(self.summaries, earlier.summaries, strict=True):
            theirs.check_alike(mine)
        if (self.seen, self.headers, self.orders) == (
            earlier.seen,
            earlier.headers,
            earlier.orders,
        ):
            return self
        return replace(
            self,
            seen=tuple(map(Seen.merge, earlier.seen, self.seen, self._positive_labels)),
            headers=earlier.headers or self.headers,
            orders=tuple(map(_longer, earlier.orders, self.orders)),
        )

    @np.errstate(all="ignore")
    def merge(*states: State) -> State:
        """The state of all their rows. Each must come `after` the one before."""
        scheme, last = states[0].scheme, states[-1]
        if len(states) == 1:
            return last
        scales = {s.scale for s in states}
        if len(scales) > 1:
            scales = {s.scale for s in states if s.totals.counted.any()}
        scale = min(scales, default=1.0)
        totals = Totals.beside(*(s.totals.rescaled(scheme, scale / s.scale) for s in states))
        cells, places = WHOLE, np.zeros(len(states), np.intp)
        if any(s.cells is not WHOLE for s in states):
            cells, places = distinct(joined([s.cells for s in states]))
        size, summaries = len(cells.segment), zip(*(s.summaries for s in states), strict=True)
        merged = replace(
            last,
            scheme=scheme,
            totals=totals.pooled(scheme, places, size),
            rows=sum(s.rows for s in states),
            omitted=sum(s.omitted for s in states),
            scale=scale,
            cells=cells,
            summaries=[_merged(each, places, size) for each in summaries],
            noted={key: sum(s.noted.get(key, 0) for s in states) for key in last.noted},
            infinite=sum((s.infinite for s in states if s.infinite), Counter()),
        )
        if scheme.contrasted:
            each = [rescaled(cast(Array, s.contrasts), min(scale / s.scale, 1)) for s in states]
            merged.contrasts = np.sum(each, axis=0)
        if not merged.infinite and not all(np.isfinite(x).all() for x in merged.totals.sums):
            raise InputError("A sum over the rows overflows float64. Change the values' units.")
        return merged

    def levels(self) -> list[State]:
        """What a report is made from: all the segments as one, and then any segments."""
        self.check_has_rows()
        return [self.overall(), self] if self.cells.keys.columns else [self]

    def overall(self) -> State:
        """With all the segments as one."""
        return self._regrouped(self.cells._replace(keys=WHOLE.keys, segment=0 * self.cells.segment))

    def by_segment(self) -> State:
        """With one cell for each segment, in the order of the keys."""
        return self._regrouped(self.cells._replace(cluster=None, within=None))

    def _regrouped(self, cells: Cells) -> State:
        cells, places = distinct(cells)
        size = len(cells.segment)
        if size == len(places):  # no two cells meet
            totals = self.totals.take(places.argsort())
        else:
            totals = self.totals.pooled(self.scheme, places, size)
        summaries = [summary.pooled(places, size) for summary in self.summaries]
        return replace(self, totals=totals, cells=cells, summaries=summaries)

    @property
    def _positive_labels(self) -> list[Hashable]:
        return [reader.pos_label for reader in self.scheme.request.readers]

    def check_has_rows(self) -> None:
        """What can be refused only once all the rows are in."""
        for seen, pos_label in zip(self.seen, self._positive_labels, strict=False):
            seen.check_are_labels(pos_label)
        check_has_rows(self.rows, self.omitted, self.totals.counted)

    def known(self) -> dict[str, Any]:
        """The totals, by the names that the scheme's functions use."""
        totals = (*self.totals.moments, *self.totals.sums, *self.totals.maxima)
        return dict(zip(self.scheme.total_names, totals, strict=True), scale=self.scale)

    def scores(self) -> list[Score]:
        """Each target's score in each cell. The caller silences NumPy."""
        scheme, known = self.scheme, self.known()
        if scheme.recipes and self.scale < 1 and self.totals.weight.sum() > _HEAVIEST * self.scale:
            raise InputError("The sum of the weights is too large for float64. Scale them down.")
        outcomes = [x.value.finish(self.summary_for(x), *x.value.options) for x in scheme.recipes]
        known |= {f"outcome{j}": outcome.values for j, outcome in enumerate(outcomes)}
        results = scheme.finish(known)
        scores = []
        for position, target in enumerate(scheme.targets):
            outcome = next((outcomes[j] for j in scheme.outcomes[position]), None)
            undefined = [x for x in outcome.undefined if np.count_nonzero(x[0])] if outcome else []
            for guard, slot in scheme.guards[position]:
                if np.count_nonzero(results[slot]):
                    if guard.op == "refuse_if":
                        raise InputError(f"{target.metric} cannot be computed: {guard.value}.")
                    undefined.append((np.atleast_2d(results[slot]).any(axis=0), guard.value))
            scores.append(Score(results[position], undefined[::-1], outcome))
        return scores

    def summary_for(self, recipe: Any) -> Rows:
        return self.summaries[self.scheme.summaries.index((recipe.value.kind, recipe.args))]


def check_has_rows(rows: int, omitted: int, counted: Any) -> None:
    if omitted == rows:
        raise InputError(f"No rows are left: all {rows:,} have a missing value.")
    check_has_weight(counted)


def suspect_rows(noted: Noted, models: Sequence[str] = ()) -> list[Warning]:
    return [
        SuspectRowsWarning((f"{models[k]}: " if len(models) > 1 else "") + text.format(count_of(n)))
        for (k, text), n in noted.items()
        if n
    ]


def infinite_loss(metric: str, rows: int) -> Warning:
    return InfiniteLossWarning(f"{metric} is infinite in {count_of(rows)}.")


def _merged(summaries: Sequence[Rows], places: Array, size: int) -> Rows:
    own = np.split(places, np.cumsum([summary.size for summary in summaries[:-1]]))
    first, *others = (x.pooled(at, size) for x, at in zip(summaries, own, strict=True))
    same = np.tile(np.arange(size), 2)
    return reduce(lambda a, b: a.merged(b, same, size), others, first)


def _longer(a: Labels, b: Labels) -> Labels:
    return a if a == b else tuple(dict.fromkeys([*max(a, b, key=len), *a, *b]))


def _check_alike(a: State, b: State) -> None:
    check_same_order("Earlier rows", a.headers, "later ones", b.headers)
    if (
        len(
            {
                (len(s.cells.keys.columns), s.scheme.request.units, s.scheme.request.per)
                for s in (a, b)
            }
        )
        > 1
    ):
        raise InputError(
            "Cannot combine rows of which only some have the same by= or cluster= or time= or per=."
        )
    if a.scheme is b.scheme:
        return
    if a.scheme.request == b.scheme.request and not any(
        reader.has_fixed_width for reader in a.scheme.request.readers
    ):
        return
    for mine, theirs in zip(a.scheme.shapes, b.scheme.shapes, strict=False):
        if mine != theirs:
            first, second = (
                listed(s.classes) if s.classes else s.width or 1 for s in (mine, theirs)
            )
            raise InputError(f"Cannot combine rows whose columns differ: {first}, and {second}.")
    if a.scheme.fingerprint != b.scheme.fingerprint:
        raise InputError("Cannot combine the scores of different metrics, formulas or options.")
