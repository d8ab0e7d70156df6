"""The columns that are searched, and the conditions that can be put on each."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import cache
from typing import Any

import numpy as np

from lossmith.engine.program import to_host
from lossmith.errors import InputError
from lossmith.inputs.columns import Array, Column, as_column, as_labels, index_of, type_of
from lossmith.inputs.periods import instant
from lossmith.inputs.roles import headers_of, several

# Of a range, its first bin and the one after its last. Of categories, their bins.
Choice = tuple[int, ...]
Options = tuple[Array, Array, Array]  # the two sums of each condition, and its cost
Features = dict[str, tuple[Column, bool]]  # each one's values, and whether they are microseconds

_MOST_FEATURES = 10_000
_SHARES = np.sort(np.r_[0:1:81j, 0.001, 0.004, 0.996, 0.999])  # a cut lies between each two
_FEW_VALUES = 128  # of which each has a bin to itself
_MOST_LISTED = 4  # categories in one condition
_COST_OF_AN_END = 1.5
_TIME_STEPS = 86_400e6, 3600e6, 60e6, 1e6, 1e3, 1  # in microseconds
# ISO text is read. Other dates are refused, since as labels they would hide every range.
_YEAR, _MONTH = r"(19|20)\d\d", r"(0?[1-9]|1[0-2])"
_DATE = re.compile(
    rf"{_YEAR}-(0[1-9]|1[0-2])$|{_YEAR}[-/.]{_MONTH}[-/.]\d\d?(T|\b)"
    rf"|(\d\d?[-/. ](\d\d?|[A-Za-z]+)|[A-Za-z]+ \d\d?,)[-/. ]{_YEAR}\b"
)


def named(columns: Any, option: str) -> dict[str, Any]:
    """The columns of a frame, a dict or an array, by name."""
    parts = several(columns)
    if isinstance(columns, Mapping) or hasattr(columns, "columns"):
        names = headers_of(columns)
    else:
        names = [getattr(x, "name", None) or f"x{k}" for k, x in enumerate(parts)]
    found = dict(zip(map(str, names), parts, strict=True))
    if not found or len(found) < len(parts):
        raise InputError(f"{option} needs at least one column, and distinct names.")
    return found


def read_features(columns: Mapping[str, Any]) -> Features:
    if len(columns) > _MOST_FEATURES:
        raise InputError(f"A search takes up to {_MOST_FEATURES:,} features, not {len(columns):,}.")
    return {name: _read(data, f"Feature {name!r}") for name, data in columns.items()}


def _read(data: Any, name: str) -> tuple[Column, bool]:
    dtype = type_of(data)
    if dtype.startswith(("date", "timestamp")):
        with suppress(TypeError, ValueError):  # the labels below take longer, and any kind of time
            stamps = np.asarray(data, "datetime64[us]")
            times = (stamps - np.datetime64(0, "us")) / np.timedelta64(1, "us")
            return Column(name, times, index=index_of(data)), True
    try:
        column = as_column(data, name)
    except InputError:  # such as durations
        column = as_labels(data, name)
    labels = column.labels or ()
    if labels and all(isinstance(x, date) or _DATE.match(str(x)) for x in labels):
        return column.recoded([instant(x, name) for x in labels]), True
    return column.categorised() if column.is_categorical else column, False


def feature_of(name: str, column: Column, is_time: bool, searched: Array) -> Feature:
    values = to_host(column.values)
    if column.labels is None:
        return Ranges(_shown(name), values, searched, is_time)
    return Categories(_shown(name), values, searched, column.labels)


class Categories:
    """A condition names a few categories, or all but a few. Bin 0 is for missing values."""

    def __init__(self, name: str, codes: Array, searched: Array, labels: Sequence[Any]) -> None:
        self.name, self.values, self.labels = name, codes, labels
        self.bins, self.size = codes[searched].astype(np.int32) + 1, len(labels) + 1

    def options(self, sums: Array, spreads: Array) -> Options:
        order, counts = self._ranked(sums, spreads)
        listed = np.minimum(counts, len(order) - counts)
        ends = (x[order].cumsum()[counts - 1] for x in (sums, spreads))
        return next(ends), next(ends), listed * math.log(max(len(order), 2))

    def choice(self, sums: Array, spreads: Array, option: int) -> Choice:
        order, counts = self._ranked(sums, spreads)
        count = counts[option]
        if count <= min(_MOST_LISTED, len(order) - count + 1):
            return tuple(sorted(order[:count].tolist()))
        return tuple(sorted((~order[count:]).tolist()))  # those left out, as negative numbers

    def _ranked(self, sums: Array, spreads: Array) -> tuple[Array, Array]:
        """The bins that have rows, worst first, and how many of them a condition may take."""
        used = np.flatnonzero(spreads)
        counts = np.arange(1, len(used))
        is_short = np.minimum(counts, len(used) - counts) <= _MOST_LISTED
        return used[np.argsort(-sums[used] / np.sqrt(spreads[used]))], counts[is_short]

    def holds(self, choice: Choice, bins: Array) -> Array:
        table = np.full(self.size, choice[0] < 0)
        table[[max(x, ~x) for x in choice]] = choice[0] >= 0
        return table.take(bins)

    def mask(self, choice: Choice) -> Array:
        return self.holds(choice, np.add(self.values, 1, dtype=np.intp))

    def text(self, choice: Choice) -> str:
        bins, no = [max(x, ~x) for x in choice], "not " * (choice[0] < 0)
        labels = [self.labels[k - 1] for k in bins if k]
        shown = sorted(repr(x) if isinstance(x, str) else str(x) for x in labels)
        shown += ["missing"] * (0 in bins)
        if len(shown) > 1:
            return f"{self.name} is {no}in ({', '.join(shown)})"
        return f"{self.name} is {no}{shown[0]}"


class Ranges:
    """A condition is a range between round numbers. The last bin is for missing values."""

    def __init__(self, name: str, values: Array, searched: Array, is_time: bool) -> None:
        self.name, self.values, self.is_time = name, values, is_time
        own = values[searched].astype(float)
        self.cuts = _cuts(np.sort(own[~np.isnan(own)]), is_time)
        self.size = len(self.cuts) + 2
        self.bins = np.append(self.cuts, np.nan).searchsorted(own, "right").astype(np.int16)

    def options(self, sums: Array, spreads: Array) -> Options:
        starts, stops, costs = _ranges(self.size)
        totals = (np.append(0, x.cumsum()) for x in (sums, spreads))
        a, b = (x[stops] - x[starts] for x in totals)
        return a, b, costs

    def choice(self, sums: Array, spreads: Array, option: int) -> Choice:
        return tuple(int(x[option]) for x in _ranges(self.size)[:2])

    def holds(self, choice: Choice, bins: Array) -> Array:
        return (bins >= choice[0]) & (bins < choice[1])

    def _ends(self, choice: Choice) -> list[Any]:
        return [[None, *self.cuts, None, None][k] for k in choice]

    def mask(self, choice: Choice) -> Array:
        (low, high), x = self._ends(choice), self.values
        if choice[1] == self.size:
            return np.isnan(x)
        return (x >= (-np.inf if low is None else low)) & (high is None or x < high)

    def text(self, choice: Choice) -> str:
        low, high = self._ends(choice)
        if low is None and high is None:
            return f"{self.name} is {'not ' * (choice[1] < self.size)}missing"
        inside = self.values[self.mask(choice)]
        if inside.min() == inside.max():
            return f"{self.name} is {self._number(inside[0])}"
        if low is None:
            return f"{self.name} < {self._number(high)}"
        if high is None:
            return f"{self.name} >= {self._number(low)}"
        return f"{self._number(low)} <= {self.name} < {self._number(high)}"

    def _number(self, x: Any) -> str:
        if self.is_time:
            return str(np.datetime_as_string(np.datetime64(int(x), "us"), "auto"))
        return str(x + 0).removesuffix(".0")


Feature = Categories | Ranges


@cache
def _ranges(size: int) -> tuple[Array, Array, Array]:
    """Each run of bins with values, and then the missing ones. An open end costs nothing."""
    starts, stops = np.triu_indices(size, 1)
    ends = (starts > 0) * 1 + (stops < size - 1)
    costs = np.append(ends * min(_COST_OF_AN_END, math.log(size)), 0)
    return np.append(starts, size - 1), np.append(stops, size), costs


def _cuts(ordered: Array, is_time: bool) -> Array:
    """The roundest number between each two quantiles. A frequent value gets a bin of its own."""
    edges = np.unique(ordered)
    if len(edges) > _FEW_VALUES:
        marks = ordered[(_SHARES * (len(ordered) - 1)).astype(int)]
        frequent = edges.searchsorted(marks[1:][marks[1:] == marks[:-1]])
        edges = np.union1d(marks, edges.take([frequent - 1, frequent + 1], mode="clip"))
    pairs = zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)
    return np.array([_roundest(low, high, is_time) for low, high in pairs])


def _roundest(low: float, high: float, is_time: bool) -> float:
    """Above `low`, and at most `high`."""
    if math.isinf(low - high):
        return high
    if is_time:
        found = (high // step * step for step in _TIME_STEPS)
    else:
        first = -math.ceil(math.log10(max(-low, high))) - 1
        found = (round(x, k) for k in range(first, first + 17) for x in (low / 2 + high / 2, high))
    return next((x for x in found if low < x <= high), high)


def _shown(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else repr(name)
