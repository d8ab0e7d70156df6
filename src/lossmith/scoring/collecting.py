"""Hand the rows of a checked batch to the summaries that need them, segment by segment."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice, product
from typing import Any

import numpy as np

from lossmith.engine.algebra import simplify
from lossmith.engine.graph import ONE, TRUE, Node, equal, walk, where
from lossmith.engine.program import Program, to_host
from lossmith.formula.readers import Reading
from lossmith.inputs.columns import Array
from lossmith.inputs.groups import Cells, Key
from lossmith.inputs.labels import Labels
from lossmith.inputs.rules import rows_where
from lossmith.scoring.layout import Inputs
from lossmith.scoring.scheme import Scheme, input_position
from lossmith.summaries.kinds import Confusion, Sample


class Collector:
    def __init__(self, scheme: Scheme, inputs: Inputs) -> None:
        self.summaries, self.counts = scheme.summaries, inputs.counts
        self.inputs = inputs
        self.sources: dict[Node, str | Program] = {}
        for x in (x for _, args in self.summaries for x in args):
            (node,) = simplify([inputs.concrete(x)])
            # Equal rows must tie, and the two back ends can differ in the last bit of a softmax.
            is_exact = not any(part.op == "log1p" for part in walk([node]))
            self.sources[x] = (
                node.value if node.op == "input" else Program(stores=[node], compiled=is_exact)
            )

    def __call__(
        self,
        values: dict[str, Any],
        rows: int,
        readings: Sequence[Reading],
        cells: Cells,
        places: Array | None,
    ) -> dict[Key, list[Any]]:
        arrays = {x: self._array(x, values, rows) for x in self.sources}
        weights = np.asarray(to_host(values["w"]), float) if "w" in values else None
        clusters = None if cells.cluster is None else cells.cluster[places]

        def collect(chosen: Any) -> list[Any]:
            some = {x: array[chosen] for x, array in arrays.items()}
            shared = (None if x is None else x[chosen] for x in (weights, clusters))
            w, c = shared
            return [
                kind.collect(
                    Sample([some[x] for x in args], w, [_labels(x, readings) for x in args], c)
                )
                for kind, args in self.summaries
            ]

        counts = np.True_ if self.counts is TRUE else rows_where(self.counts, values, rows)
        kept = None if counts.all() else np.flatnonzero(counts)
        if places is None:
            return {(): collect(slice(None) if kept is None else kept)}
        kept = np.arange(rows) if kept is None else kept
        segments = cells.segment.astype(np.min_scalar_type(len(cells.keys)))[places[kept]]
        parts = np.split(kept[segments.argsort(kind="stable")], np.bincount(segments).cumsum()[:-1])
        return {
            key: collect(part) for key, part in zip(cells.keys, parts, strict=False) if len(part)
        }

    def needs_only_sums(self, readings: Sequence[Reading]) -> bool:
        """Whether all are confusions of two classes, whose four cells need no array of classes."""
        return all(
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
    ) -> dict[Key, list[Any]]:
        confusions, rest = [], map(float, sums)
        for _, args in self.summaries:
            confusion = Confusion(_labels(args[0], readings) or (), {}, {})
            for pair in product(confusion.classes, confusion.classes):
                weight, squares = islice(rest, 2)
                if weight:
                    confusion.cells[pair] = weight / scale
                    confusion.norms[pair] = squares**0.5 / scale
            confusions.append(confusion)
        return {(): confusions}

    def _array(self, x: Node, values: dict[str, Any], rows: int) -> Array:
        source = self.sources[x]
        if isinstance(source, str):
            return to_host(values[source])
        array = np.empty((rows, x.width) if x.width else rows)
        source(values, rows, [array])
        return array


def _labels(x: Node, readings: Sequence[Reading]) -> Labels | None:
    if x.op != "input":
        return None
    reader, position = input_position(x.value)
    return readings[reader].labels[position] if readings[reader].labels else None
