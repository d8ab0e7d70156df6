"""The rows of a report."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class Record(Mapping[str, Any]):
    """Fields that read as attributes or as keys."""

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return (field.name for field in fields(self))

    def __len__(self) -> int:
        return len(fields(self))


@dataclass(frozen=True)
class Row(Record):
    """One metric of one model. `group` is None for the overall row."""

    model: str
    group: Any
    metric: str
    value: float
    low: float | None
    high: float | None
    n: int
