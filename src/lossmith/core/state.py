"""The state of a score: all that is kept of some rows. States merge, and give results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lossmith.core.labels import Labels, check_negatives, check_same_order, listed
from lossmith.core.scheme import Scheme
from lossmith.errors import InfiniteLossWarning, InputError, UndefinedMetricWarning, count_of


class Score(NamedTuple):
    value: Any  # a float, or an array with one for each output
    warning: Warning | None = None


@dataclass(slots=True)
class State:
    """Never changed once made, so a failure cannot leave one half updated."""

    scheme: Scheme
    totals: list[Any]
    centres: list[Any]
    rows: int  # all that were seen, whether or not they count
    omitted: int = 0
    scale: float = 1.0  # a power of two that the weights were multiplied by, to stay in range
    infinite: Counter[int] | None = None  # how many rows made each target infinite
    negatives: frozenset[tuple[int, Hashable]] = frozenset()  # by reader
    summaries: Sequence[Any] = ()  # none if no row counts
    headers: Labels | None = None  # the names of the outputs, if they have any

    @property
    def count(self) -> int:
        """The rows that count: those not omitted, and of some weight."""
        return int(self.totals[0])

    def _check_labels(self) -> None:
        for position, reader in enumerate(self.scheme.request.readers):
            labels = [label for owner, label in self.negatives if owner == position]
            check_negatives(labels, reader.pos_label, "The truth")

    @np.errstate(all="ignore")
    def merge(self, other: State) -> State:
        """The state of this one's rows and the other's."""
        _check_alike(self.scheme, other.scheme)
        moments, sums = self.scheme.moments, len(self.scheme.weight_powers)
        scale = min((s.scale for s in (self, other) if s.count), default=1.0)
        a, b = self._rescaled(scale), other._rescaled(scale)
        share = np.nan_to_num(b[1] / (a[1] + b[1]))
        mine, theirs = moments.means(self.centres, a), moments.means(other.centres, b)
        centres = [
            np.where(share == 1, y, x + share * (y - x))[()]
            for x, y in zip(mine, theirs, strict=True)
        ]
        a, b = moments.moved(a, self.centres, centres), moments.moved(b, other.centres, centres)
        merged = State(
            self.scheme,
            [*map(np.add, a[:sums], b[:sums]), *map(np.maximum, a[sums:], b[sums:])],
            centres,
            self.rows + other.rows,
            self.omitted + other.omitted,
            scale,
            (self.infinite or Counter()) + (other.infinite or Counter()),
            self.negatives | other.negatives,
            [x.merge(y) for x, y in zip(self.summaries, other.summaries, strict=False)]
            or self.summaries
            or other.summaries,
            self.headers or other.headers,
        )
        check_same_order("Earlier rows", self.headers, "later ones", other.headers)
        if not merged.infinite and not all(
            np.isfinite(x).all() for x in merged.totals[len(moments.slots) : sums]
        ):
            raise InputError(
                "A sum over the rows overflows float64. Change the units of the values."
            )
        merged._check_labels()
        return merged

    def _rescaled(self, scale: float) -> list[Any]:
        totals, ratio = list(self.totals), np.float64(scale) / self.scale
        if ratio != 1 and self.count:
            for slot, power in enumerate(self.scheme.weight_powers):
                totals[slot] = totals[slot] * ratio**power
        return totals

    def check_has_rows(self) -> None:
        if self.omitted == self.rows:
            raise InputError(f"No rows are left: all {self.rows:,} have a missing value.")
        if not self.totals[0]:
            raise InputError("The weights sum to zero: sample_weight must be above 0 in some row.")

    def scores(self) -> list[Score]:
        """A score for each target. The caller silences NumPy's floating-point warnings."""
        self.check_has_rows()
        scheme = self.scheme
        known = dict(zip(scheme.total_names, self.totals, strict=True), scale=self.scale)
        outcomes = [
            node.value.finish(
                self.summaries[scheme.summaries.index((node.value.kind, node.args))],
                *node.value.options,
            )
            for node in scheme.recipes
        ]
        for j, outcome in enumerate(outcomes):
            known[f"outcome{j}"] = np.array(outcome.value, float).reshape(-1, 1)
        results = scheme.finish(known)
        scores = []
        for position, target in enumerate(scheme.targets):
            result = results[position]
            value = np.ravel(result) if target.metric.has_several_values else result.item()
            reasons = [outcomes[j].undefined for j in scheme.outcomes[position]]
            for guard, slot in scheme.guards[position]:
                if not results[slot].any():
                    continue
                if guard.op == "refuse_if":
                    raise InputError(f"{target.metric} cannot be computed: {guard.value}.")
                reasons.append(guard.value)
            warning: Warning | None = None
            if any(reasons) and np.isnan(value).any():
                reason = [*filter(None, reasons)][-1]
                warning = UndefinedMetricWarning(f"{target.metric} is undefined: {reason}.")
            if self.infinite and self.infinite[position]:
                warning = infinite_loss(str(target.metric), self.infinite[position])
            scores.append(Score(value, warning))
        return scores


def infinite_loss(metric: str, rows: int) -> Warning:
    return InfiniteLossWarning(f"{metric} is infinite in {count_of(rows)}.")


def _check_alike(a: Scheme, b: Scheme) -> None:
    if a is b:
        return
    for mine, theirs in zip(a.shapes, b.shapes, strict=False):
        if mine != theirs:
            first, second = (
                listed(s.classes) if s.classes else s.width or 1 for s in (mine, theirs)
            )
            raise InputError(f"Cannot combine rows whose columns differ: {first}, and {second}.")
    if a.fingerprint != b.fingerprint:
        raise InputError("Cannot combine the scores of different metrics, formulas or options.")
