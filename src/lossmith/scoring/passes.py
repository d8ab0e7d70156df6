"""`Pass`: named totals over the rows. However many models there are, two kernels take them."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, NamedTuple

from lossmith.engine.graph import Node, parameter, source, substitute, walk
from lossmith.engine.program import Program
from lossmith.inputs.columns import Array
from lossmith.scoring.scheme import model_of


class Results(NamedTuple):
    """What a pass takes, as graphs, or what it found. All but the maxima are sums."""

    moments: Sequence[Any] = ()
    sums: Sequence[Any] = ()  # behind each mean
    others: Sequence[Any] = ()
    doubtful: Sequence[Any] = ()  # rows that may break a rule
    omitted: Sequence[Any] = ()
    noted: Sequence[Any] = ()  # rows that are worth a note
    maxima: Sequence[Any] = ()

    def like(self, items: Sequence[Any]) -> "Results":
        """Other items under the same names."""
        ends = list(accumulate(map(len, self)))
        return Results(*map(items.__getitem__, map(slice, [0, *ends], ends)))


class _Part(NamedTuple):
    program: Program
    names: list[tuple[str, str]]  # what the program calls each input, and what the pass does
    places: list[int]  # of its totals, among the pass's
    stores: list[int]  # likewise


class Pass:
    def __init__(self, wanted: Results, stores: Sequence[Node] = ()) -> None:
        nodes = list(chain(*wanted))
        summed = len(nodes) - len(wanted.maxima)
        # The first two models share a loop, which spares a comparison a second read of the rows.
        places: dict[int, tuple[list[int], list[int]]] = {}
        for side, graphs in enumerate((nodes, stores)):
            for at, node in enumerate(graphs):
                places.setdefault(max(model_of(node), 1), ([], []))[side].append(at)
        self._parts = [
            _Part(
                *_renamed(
                    [nodes[at] for at in own],
                    sum(at < summed for at in own),
                    [stores[at] for at in stored],
                ),
                own,
                stored,
            )
            for own, stored in places.values()
        ]
        as_found = [at for part in self._parts for at in part.places]
        self._order = sorted(range(len(nodes)), key=as_found.__getitem__)
        ends = list(accumulate(map(len, wanted)))
        self._slices = list(map(slice, [0, *ends], ends))

    def __call__(self, values: Mapping[str, Any], rows: int, out: Sequence[Array] = ()) -> Results:
        return self._run(values, lambda program, own, at: program(own, rows, [out[j] for j in at]))

    def by_group(self, values: Mapping[str, Any], groups: Array, size: int) -> Results:
        return self._run(values, lambda program, own, _: program.by_group(own, groups, size))

    def _run(self, values: Mapping[str, Any], run: Callable[..., list[Any]]) -> Results:
        found: list[Any] = []
        for program, names, _, stores in self._parts:
            found += run(program, {own: values[name] for own, name in names}, stores)
        if len(self._parts) > 1:
            found = [found[at] for at in self._order]
        return Results(*map(found.__getitem__, self._slices))


def _renamed(
    totals: list[Node], summed: int, stores: list[Node]
) -> tuple[Program, list[tuple[str, str]]]:
    """With its inputs named by number, one model's graph is the same as the next one's."""
    kinds = {"input": source, "parameter": parameter}
    leaves = [node for node in walk([*totals, *stores]) if node.op in kinds]
    renamed = {x: kinds[x.op](f"a{j}", x.width) for j, x in enumerate(leaves)}
    nodes = tuple(substitute([*totals, *stores], renamed))
    program = _program(nodes[:summed], nodes[summed : len(totals)], nodes[len(totals) :])
    return program, [(new.value, old.value) for old, new in renamed.items()]


_program = lru_cache(maxsize=256)(Program)
