"""The work for Dask or Spark: fold each partition, and merge the results."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from lossmith.engine.threads import at_most
from lossmith.errors import InputError
from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.named_columns import NamedColumns
from lossmith.sources.chunk import Chunk, rows_from
from lossmith.sources.names import find_columns

FAN_IN = 16  # parts that one task merges


@dataclass(frozen=True)
class Part:
    """What came of some consecutive partitions.

    An input error travels as a value. If it were raised, Spark would try the task again and then
    wrap the error in its own, and which error the user saw would depend on timing.
    """

    running: Accumulator | None = None
    error: InputError | None = None


class PartitionJob:
    """All that a worker needs to be sent."""

    def __init__(self, running: Accumulator, selection: NamedColumns) -> None:
        self.blank = running.emptied(details=running.has_details)
        self.selection, self.names = selection, list(selection.roles)

    def fold(self, partition: int, pieces: Iterable[list[Any]], threads: int = 1) -> Part:
        """Fold a partition. Each piece of it is a list of columns, in the order of `names`."""
        source, start = f"partition {partition}", 0
        parts: list[Part] = []
        with at_most(threads):
            for columns in pieces:
                if rows := len(columns[0]):
                    named = dict(zip(self.names, columns, strict=True))
                    parts = [merge([*parts, self._fold(Chunk(named, rows_from(start, source)))])]
                    start += rows
        part = merge(parts)
        if part.error and source not in str(part.error):
            return replace(part, error=type(part.error)(f"In {source}: {part.error}"))
        return part

    def _fold(self, chunk: Chunk) -> Part:
        running = copy(self.blank)
        try:
            self.selection.feed(running, chunk, chunk)
        except InputError as error:
            return Part(None, error.with_traceback(None))
        return Part(running)


def positions(names: Sequence[str], frame: Any) -> list[int]:
    """Where each name stands among a frame's columns."""
    found = find_columns(names, list(map(str, frame.columns)), "the data")
    return [found[name] for name in names]


def merge(parts: Iterable[Part]) -> Part:
    """The parts as one, with the first error if any has one. A task may run twice: none changes."""
    parts = list(parts)
    error = next((part.error for part in parts if part.error), None)
    found = [part.running for part in parts if part.running]
    if error or not found:
        return Part(None, error)
    try:
        while len(found) > 1:  # in pairs, so that no state is copied once for every other
            pairs = zip(found[::2], found[1::2], strict=False)
            found = [copy(a).merge(b) for a, b in pairs] + found[len(found) // 2 * 2 :]
    except InputError as clash:
        return Part(None, InputError(f"The partitions disagree. {clash}"))
    return Part(found[0])
