"""The error of the naive forecast in each series' history, by which `mase` and its kin divide."""

import math
import warnings
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lossmith.engine.graph import equal, source, where
from lossmith.engine.program import Program, to_host
from lossmith.errors import InputError, UndefinedMetricWarning, count_of
from lossmith.inputs.batch import Batch, check_paired
from lossmith.inputs.columns import Array, Column, as_column, as_labels
from lossmith.inputs.labels import listed


class Scales(Mapping[Hashable, float]):
    """Each series' scale. Index it with the rows' series, for an array that lines up with them."""

    def __init__(self, scales: dict[Hashable, float]) -> None:
        self._scales = scales

    def __getitem__(self, series: Any) -> Any:
        if isinstance(series, str | bytes) or not hasattr(series, "__len__"):
            return self._scales[series]
        runs, lengths = _runs(series, "The series")
        labels = runs.labels or ()
        found = np.fromiter((self._scales.get(label, -1) for label in labels), float, len(labels))
        if (found[runs.values] < 0).any():
            unknown = [labels[k] for k in np.unique(runs.values) if found[k] < 0]
            raise InputError(f"There is no history of the series {listed(unknown)}.")
        return found[runs.values].repeat(lengths)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._scales)

    def __len__(self) -> int:
        return len(self._scales)

    def __repr__(self) -> str:
        return f"<the scales of {len(self):,} series>"

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise TypeError("it has one scale a series. For one a row, write scales[series]")


def naive_scale(history: Any, *, per: Any = None, season: int = 1, rms: bool = False) -> Any:
    """The mean absolute error, in the history, of repeating the value from one season before.

    Args:
        history: The values before the forecast, in time order within each series, with a row
            for every period. Where one is missing (NaN), the errors that need it are skipped.
        per: The series of each row. The result then maps series to scales, and
            ``scales[series]`` gives a scale for each of the rows to be scored.
        season: The periods in a season, such as 7 for daily data.
        rms: Take the root mean square in place of the mean, as `rmsse` needs.

    >>> import lossmith as ls
    >>> scales = ls.naive_scale([1, 3, 2, 10, 30], per=["a", "a", "a", "b", "b"])
    >>> scales[["b", "b", "a"]]
    array([20. , 20. ,  1.5])
    """
    if isinstance(season, bool) or not isinstance(season, int | np.integer) or season < 1:
        raise InputError(f"season must be a whole number of 1 or more, not {season!r}.")
    column = as_column(history, "history")
    values = to_host(Batch(column, []).numbers(column).values)
    if values.ndim > 1 or not len(values):
        raise InputError("history must be one value a row. Tell the series apart with per=.")
    runs, lengths = _runs(np.zeros(len(values), bool) if per is None else per, "per")
    if lengths.sum() != len(values):
        raise InputError(f"history has {count_of(len(values))}, but per has {lengths.sum():,}.")
    check_paired([column, runs])
    labels = runs.labels or ()
    codes = runs.values.astype(np.int32).repeat(lengths)
    if np.bincount(runs.values).max() > 1:  # the rows of some series lie apart
        order = np.argsort(codes, kind="stable")
        values, codes = values[order], codes[order]
    total, count, infinite = np.zeros((3, len(labels)))
    if len(values) > season:
        pairs = {"now": values[season:], "then": values[:-season]}
        pairs |= {"series": codes[season:], "earlier series": codes[:-season]}
        total, count, infinite = _SUMS[bool(rms)].by_group(pairs, codes[season:], len(labels))
    if infinite.any() or np.isinf(total).any():
        raise InputError("history has an infinite value, or one too large for float64 to sum.")
    is_used = np.bincount(runs.values, minlength=len(labels)) > 0
    if short := np.count_nonzero(is_used & (count == 0)):
        problem = f"{short:,} series with no two values one season apart"
        warnings.warn(f"The scale is NaN for {problem}.", UndefinedMetricWarning, stacklevel=2)
    scales = (total / np.where(count > 0, count, np.nan)) ** (0.5 if rms else 1)
    return scales.item() if per is None else Scales(dict(zip(labels, scales.tolist(), strict=True)))


def _runs(series: Any, name: str) -> tuple[Column, Array]:
    """The series of each stretch of like rows, and its length. Only those need looking up."""
    if hasattr(series, "rle"):  # Polars finds them without encoding every row's text
        counts, firsts = series.rle().struct.unnest()
        runs, lengths = as_labels(firsts, name), counts.to_numpy().astype(np.intp)
    else:
        column = as_labels(series, name)
        if (values := to_host(column.values)).ndim > 1:
            raise InputError(f"{name} must be one label a row.")
        starts = np.r_[0, np.flatnonzero(values[1:] != values[:-1]) + 1][: len(values)]
        runs, lengths = replace(column, values=values[starts]), np.diff(starts, append=len(values))
    runs = runs.categorised()
    if (runs.values < 0).any():
        raise InputError(f"{name} has no label in row {lengths[: runs.values.argmin()].sum()}.")
    return runs, lengths


def _sums(power: int) -> Program:
    now, then = source("now"), source("then")
    counts = equal(source("series"), source("earlier series")) & equal(now, now) & equal(then, then)
    is_infinite = equal(abs(now), math.inf) | equal(abs(then), math.inf)
    return Program([where(counts, abs(now - then) ** power, 0), counts, is_infinite])


_SUMS = _sums(1), _sums(2)
