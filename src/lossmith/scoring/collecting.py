"""Hand the rows of a checked batch to the summaries that need them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from lossmith.engine.algebra import simplify
from lossmith.engine.graph import ONE, TRUE, ZERO, Node, equal, where
from lossmith.engine.program import to_host
from lossmith.formula.definition import column_input
from lossmith.formula.readers import Reading
from lossmith.inputs.batch import Batch
from lossmith.inputs.columns import Array
from lossmith.inputs.labels import Labels
from lossmith.inputs.rules import rows_where
from lossmith.scoring import arena
from lossmith.scoring.layout import Inputs
from lossmith.scoring.scheme import Scheme, input_position
from lossmith.summaries.confusion import Confusion
from lossmith.summaries.rows import Rows, Sample

_PAIRS = np.divmod(np.arange(4), 2)


class Collector:
    def __init__(self, scheme: Scheme, inputs: Inputs) -> None:
        self.summaries, self.counts = scheme.summaries, inputs.counts
        self.inputs, self.kept = inputs, scheme.keeps_rows
        # Each argument of a summary is an input, by name, or is computed in the pass.
        self._given: dict[Node, str] = {}
        self._computed: dict[Node, Node] = {}
        for x in (x for _, args in self.summaries for x in args):
            (node,) = simplify([inputs.concrete(x)])
            if node.width and node.op == "where" and node.args[1:] == (ONE, ZERO):
                node = node.args[0]  # as a mask, a row of classes takes an eighth of the memory
            if node.op == "input":
                self._given[x] = node.value
            else:
                self._computed[x] = node
        self.stores = list(self._computed.values())

    def buffers(self, rows: int) -> list[Array]:
        """For a pass to fill with the `stores`."""
        return [
            arena.empty((rows, x.width), bool if node.is_mask else float)
            if x.width
            else np.empty(rows)
            for x, node in self._computed.items()
        ]

    def __call__(
        self,
        batch: Batch,
        values: dict[str, Any],
        stored: Sequence[Array],
        readings: Sequence[Reading],
        places: Array | None,
        size: int,
    ) -> list[Rows]:
        """`places` holds each row's cell, of which there are `size`."""
        counts = None if self.counts is TRUE else rows_where(self.counts, values, len(batch))
        chosen = None if counts is None or counts.all() else np.flatnonzero(counts)

        def own(x: Array, dtype: Any = None, *, is_new: bool = False) -> Array:
            """An accumulator's caller may fill the same arrays with the next batch."""
            if chosen is not None or is_new or (dtype and x.dtype != dtype):
                return np.asarray(x if chosen is None else x[chosen], dtype)
            if not (batch.is_steady and x.flags.forc):
                return arena.copied(x)
            lent = x.view()
            lent.setflags(write=False)
            return lent

        arrays = {x: own(to_host(values[name])) for x, name in self._given.items()}
        for x, array in zip(self._computed, stored, strict=True):
            arrays[x] = own(array, is_new=True)
        weights = own(to_host(values["w"]), float) if "w" in values else None
        cells = None if places is None else own(places, np.int32)
        samples = (Sample([arrays[x] for x in args], weights, cells) for _, args in self.summaries)
        return self._collected(samples, size, readings, batch.labels)

    def _collected(
        self,
        samples: Iterable[Sample],
        size: int,
        readings: Sequence[Reading],
        of_columns: Any = None,
    ) -> list[Rows]:
        return [
            kind.collect(
                sample, size, [_labels(x, readings, of_columns) for x in args], kept=self.kept
            )
            for (kind, args), sample in zip(self.summaries, samples, strict=True)
        ]

    def needs_only_sums(self, readings: Sequence[Reading]) -> bool:
        """Whether all are confusions of two classes, whose four cells need no array of classes."""
        return not self.kept and all(
            kind is Confusion and len(_labels(args[0], readings) or ()) == 2
            for kind, args in self.summaries
        )

    @cached_property
    def cell_sums(self) -> list[Node]:
        """The weight of each of those cells, and the sum of its squared weights."""
        inputs = self.inputs
        return [
            where(inputs.concrete(equal(y, i) & equal(p, j)), inputs.weighted(ONE, power), 0)
            for _, (y, p) in self.summaries
            for i, j, power in product((0, 1), (0, 1), (1, 2))
        ]

    def from_sums(
        self, sums: Sequence[Any], scale: float, readings: Sequence[Reading]
    ) -> list[Rows]:
        samples = (
            Sample(_PAIRS, weights / scale, None, np.sqrt(squares) / scale).take(weights > 0)
            for weights, squares in np.reshape(sums, (-1, 4, 2)).swapaxes(1, 2)
        )
        return self._collected(samples, 1, readings)


def _labels(x: Node, readings: Sequence[Reading], of_columns: Any = None) -> Labels | None:
    if x.op != "input":
        return None
    if x.value.startswith(column_input("")):
        return (of_columns or {}).get(x.value)
    reader, position = input_position(x.value)
    return readings[reader].labels[position] if readings[reader].labels else None
