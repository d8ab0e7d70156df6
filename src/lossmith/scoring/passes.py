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


class Pass:
    def __init__(self, wanted: Results, stores: Sequence[Node] = ()) -> None:
        self._wanted, nodes = wanted, list(chain(*wanted))
        self._count, summed = len(nodes), len(nodes) - len(wanted.maxima)
        # The first two models share a loop, which spares a comparison a second read of the rows.
        places: dict[int, list[int]] = {1: []}
        for at, node in enumerate(nodes):
            places.setdefault(max(model_of(node), 1), []).append(at)
        self._parts = [
            _part([nodes[at] for at in own], sum(at < summed for at in own), stores, own)
            for own in places.values()
        ]

    def __call__(self, values: Mapping[str, Any], rows: int, out: Sequence[Array] = ()) -> Results:
        return self._run(values, lambda program, own: program(own, rows, out))

    def by_group(self, values: Mapping[str, Any], groups: Array, size: int) -> Results:
        return self._run(values, lambda program, own: program.by_group(own, groups, size))

    def _run(self, values: Mapping[str, Any], run: Callable[..., list[Any]]) -> Results:
        found = [None] * self._count
        for program, names, places in self._parts:
            totals = run(program, {own: values[name] for own, name in names})
            for at, total in zip(places, totals, strict=True):
                found[at] = total
        return self._wanted.like(found)


def _part(totals: list[Node], summed: int, stores: Sequence[Node], places: list[int]) -> _Part:
    """With its inputs named by number, one model's graph is the same as the next one's."""
    kinds = {"input": source, "parameter": parameter}
    leaves = [node for node in walk([*totals, *stores]) if node.op in kinds]
    renamed = {x: kinds[x.op](f"a{j}", x.width) for j, x in enumerate(leaves)}
    nodes = tuple(substitute([*totals, *stores], renamed))
    program = _program(nodes[:summed], nodes[summed : len(totals)], nodes[len(totals) :])
    return _Part(program, [(new.value, old.value) for old, new in renamed.items()], places)


_program = lru_cache(maxsize=256)(Program)
