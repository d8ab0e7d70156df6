"""Distinct values in order, with their weights: the exact state behind ranks and quantiles."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lossmith.inputs.columns import Array

_MANY_ROWS = 1 << 14  # with fewer, a plain sort is as quick as anything
_SAMPLE, _MARGIN = 4096, 0.04  # the margin is five standard errors of a sample's median


class Run(NamedTuple):
    values: Array
    weights: Array
    # The root sum of squares of each value's weights, which cannot overflow as the sum could.
    norms: Array | None  # None if the rows have no weights

    def all_norms(self) -> Array:
        return np.sqrt(self.weights) if self.norms is None else self.norms

    def quantile(self, level: float) -> float:
        weights, last = self.weights, len(self.weights) - 1
        if (total := weights.sum()) < 1e-290:  # where the slack below would round away
            weights, total = weights * 2.0**200, total * 2.0**200
        wanted = level * total
        # A long running sum drifts, so it only finds the neighbourhood.
        start, stop = weights.cumsum().searchsorted([wanted * (1 - 1e-6), wanted * (1 + 1e-6)])
        below = weights[:start].sum() + weights[start : stop + 1].cumsum(dtype=np.longdouble)
        # The slack keeps weights of 0.1 and of 1 in agreement about an exact tie.
        ends = start + below.searchsorted([wanted * (1 - 1e-14), wanted * (1 + 1e-14)])
        low, high = (float(self.values[min(end, last)]) for end in ends)
        return low / 2 + high / 2 if low != high else low


class Tally:
    """A few sorted runs, each under half as long as the one before.

    Merging many batches so takes n log n time.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = runs

    @staticmethod
    def of(values: Array, weights: Array | None) -> Tally:
        """It may hold on to the arrays."""
        if len(values) < _MANY_ROWS:
            return Tally([distinct(values, weights, weights)])
        return _Unsorted(values, weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tally, (self._runs,)

    def merge(self, other: Tally) -> Tally:
        runs = sorted([*self._runs, *other._runs], key=lambda run: -len(run[0]))
        for at in range(len(runs) - 1, 0, -1):
            if 2 * len(runs[at][0]) >= len(runs[at - 1][0]):
                runs[at - 1 : at + 1] = [_joined(runs[at - 1 : at + 1])]
        return Tally(runs)

    @cached_property
    def _whole(self) -> Run:
        self._runs = [_joined(self._runs) if len(self._runs) > 1 else self._runs[0]]
        return self._runs[0]

    @property
    def values(self) -> Array:
        return self._whole.values

    @property
    def weights(self) -> Array:
        return self._whole.weights

    @property
    def norms(self) -> Array:
        return self._whole.all_norms()

    def quantile(self, level: float) -> float:
        """What minimises the pinball loss: the midpoint, where a whole interval does."""
        return self._whole.quantile(level)


class _Unsorted(Tally):
    """One batch's rows, which are sorted only if more than a quantile is wanted of them."""

    def __init__(self, values: Array, weights: Array | None) -> None:
        self._rows = values, weights

    @cached_property
    def _runs(self) -> Sequence[Run]:  # type: ignore[override]
        values, weights = self._rows
        return [distinct(values, weights, weights)]

    def quantile(self, level: float) -> float:
        """Sorts the rows near a sample's quantile, and lumps the rest at the two infinities."""
        values, weights = self._rows

        def some(rows: Any) -> Run:
            return distinct(values[rows], None if weights is None else weights[rows], None)

        sample = some(slice(None, None, len(values) // _SAMPLE))
        under = values < np.float64(sample.quantile(level - _MARGIN))
        over = values > np.float64(sample.quantile(level + _MARGIN))
        near = some(np.flatnonzero(under == over))
        lumps = [
            np.count_nonzero(m) if weights is None else (weights * m).sum() for m in (under, over)
        ]
        ends = np.r_[-np.inf, near.values, np.inf], np.r_[lumps[0], near.weights, lumps[1]]
        found = Run(*ends, None).quantile(level)
        return found if math.isfinite(found) else super().quantile(level)


def distinct(
    values: Array, weights: Array | None, norms: Array | None, *, in_runs: bool = False
) -> Run:
    """`in_runs` says that the values are a few sorted runs, end to end."""
    if weights is None:
        values = np.sort(values)
    else:
        order = values.argsort(kind="stable") if in_runs else _order(values)
        is_one_row_each = norms is weights
        values, weights = values[order], weights[order]
        norms = None if norms is None else weights if is_one_row_each else norms[order]
    is_new = values[1:] != values[:-1]
    if is_new.all():
        return Run(values, np.broadcast_to(1.0, len(values)) if weights is None else weights, norms)
    edges = np.flatnonzero(np.concatenate([[True], is_new, [True]]))
    starts = edges[:-1]
    if weights is None:
        return Run(values[starts], (edges[1:] - starts).astype(float), None)
    norms = None if norms is None else np.hypot.reduceat(norms, starts)
    return Run(values[starts], np.add.reduceat(weights, starts), norms)


def _order(values: Array) -> Array:
    """`argsort`, by way of NumPy's far quicker `sort`: each key's last bits give way to its row."""
    if len(values) < _MANY_ROWS or values.dtype.kind != "f" or values.itemsize > 8:
        return values.argsort()
    rows = (1 << len(values).bit_length()) - 1
    keys = values.astype(float).view(np.int64)
    keys ^= (keys >> 63) & (2**63 - 1)  # so that the bits of negative numbers rise with them
    keys &= ~rows
    keys |= np.arange(len(values))
    keys.sort()
    order = keys & rows
    if values.itemsize == 8 or rows >> 29:  # digits were lost, so look again at keys that tie
        ties = (keys[1:] ^ keys[:-1]).view(np.uint64) <= rows
        tied = np.flatnonzero(np.r_[ties, False] | np.r_[False, ties])
        order[tied] = order[tied[values[order[tied]].argsort(kind="stable")]]
    return order


def _joined(runs: Sequence[Run]) -> Run:
    values = np.concatenate([run.values for run in runs])
    weights = np.concatenate([run.weights for run in runs])
    if all(run.norms is None for run in runs):
        norms = None
    elif all(run.norms is run.weights for run in runs):
        norms = weights
    else:
        norms = np.concatenate([run.all_norms() for run in runs])
    return distinct(values, weights, norms, in_runs=True)
