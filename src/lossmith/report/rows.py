"""The rows of a report."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any


class _Missing(str):
    """Equal to itself alone, so that it is never taken for a label that is spelt the same."""

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Missing)

    def __ne__(self, other: object) -> bool:
        return not self == other


MISSING = _Missing("(missing)")
"""The group of the rows that have no label."""

OPTIONAL = ("low", "high", "p_value", "p_holm", "p_adjusted")  # None in a row, NaN in a column


def called(name: str, known: Collection[str]) -> list[str]:
    """That very metric, or else all that have the name with some parameters."""
    return [name] if name in known else [x for x in known if x.partition("(")[0] == name]


@dataclass
class Record(Mapping[str, Any]):
    """Fields that read as attributes or as keys."""

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


@dataclass
class Row(Record):
    """One metric of one model. `group` is None for the overall row."""

    model: str
    group: Any
    metric: str
    value: float
    low: float | None
    high: float | None
    n: int


@dataclass
class Difference(Record):
    """A model's value less the baseline's.

    `p_adjusted` allows for the other overall tests or, in a segment, for all those of segments.
    `p_holm` does so too, but counts tests that are nearly or wholly the same as separate ones.
    """

    model: str
    baseline: str
    group: Any
    metric: str
    difference: float
    low: float | None
    high: float | None
    p_value: float | None
    p_holm: float | None
    n: int
    p_adjusted: float | None

    @property
    def value(self) -> float:
        return self.difference
