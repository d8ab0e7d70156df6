"""What a set of metrics needs to know about the rows, and how their values follow from it."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, Literal, NamedTuple, cast

from lossmith.engine.algebra import simplify
from lossmith.engine.backends.arrays import ArrayFunction, compile_graph
from lossmith.engine.graph import (
    ONE,
    ZERO,
    Node,
    apply,
    parameter,
    source,
    substitute,
    transform,
    walk,
    where,
)
from lossmith.formula.bound import BoundFormula
from lossmith.formula.readers import Reader, Shape
from lossmith.formula.statistics import GUARDS, STATISTICS
from lossmith.scoring.growth import Growth, growth_of
from lossmith.scoring.influence import Smooth, difference, differing, gap, terms_for
from lossmith.summaries.moments import COUNT, WEIGHT, Moments, Term

Independent = Literal["rows", "clusters", "periods"]
Means = tuple[Node, ...]  # the same mean, for each model

_ROUT = 10  # times the other model's miss in a row
_LARGEST_SIZE = 1e100  # so that the sum of the squares is finite


@dataclass(frozen=True)
class Request:
    """What is asked for."""

    metrics: tuple[BoundFormula, ...]
    models: int = 1
    summed: bool = False  # sums of the row losses in place of means
    # What the intervals take as independent: rows, clusters, or periods that lie far apart.
    units: Independent | None = None  # None for no intervals
    paired: bool = False  # each model is also to be compared with the first
    # With per=, each unit is scored alone, and this is what the units' own intervals will take.
    per: Independent | None = None

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Request, tuple(getattr(self, x.name) for x in fields(self))  # but no hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.metrics, self.models, self.summed))

    @property
    def is_clustered(self) -> bool:
        return self.units in ("clusters", "periods")

    @cached_property
    def readers(self) -> tuple[Reader, ...]:
        return tuple(dict.fromkeys(metric.reader for metric in self.metrics))


class Target(NamedTuple):
    """One number to report: one metric of one model."""

    metric: BoundFormula
    model: int
    truth: Node
    prediction: Node
    graph: Node

    @property
    def amount(self) -> Node | None:
        """The truth, if it is a number such as a price."""
        task = self.metric.task
        is_other = task.has_classes or task.has_outcomes or task.has_images
        return self.truth if task.has_truth and not is_other else None

    def growth(self, statistic: Node) -> Growth:
        return growth_of(statistic, self.amount)


class Scheme:
    """The sums and maxima that answer a request, whatever form the rows come in."""

    def __init__(self, request: Request, shapes: tuple[Shape, ...]) -> None:
        self.request, self.shapes = request, shapes
        self.targets = []
        for model in range(request.models):
            for metric in request.metrics:
                reader = request.readers.index(metric.reader)
                shape = shapes[reader]
                y = source(input_name(reader, 0), shape.width)
                p = source(input_name(reader, model + 1), shape.outputs or shape.width)
                graph = metric.trace_score(y, p, shape.classes, request.summed)
                self.targets.append(Target(metric, model, y, p, graph))

        graphs = [target.graph for target in self.targets]
        self.smooth = [Smooth.of(graph) if request.units else None for graph in graphs]
        self.amounts, self.routs = self._amounts(), self._routs()
        wanted = chain(graphs, *self.amounts.values(), *self.routs.values())
        self.statistics = [node for node in walk(wanted) if node.op in STATISTICS]
        self.gaps = self._gaps()
        self.deciding, self.crossed, self.contrasted = self._across_models()
        self.moments = self._moments()
        self.addends = self._arguments("mean", "total")
        self.maxima = self._arguments("largest")
        self.recipes = [node for node in self.statistics if node.op == "summary"]
        # Metrics that finish the same summary in different ways share it.
        self.summaries = list(dict.fromkeys((node.value.kind, node.args) for node in self.recipes))
        self.keeps_rows = request.paired or request.is_clustered
        kinds = {"moment": self.moments.slots, "sum": self.addends, "maximum": self.maxima}
        self.total_names = [f"{kind}{j}" for kind, x in kinds.items() for j in range(len(x))]

        values = substitute(graphs, {node: self._from_totals(node) for node in self.statistics})
        places = {node: j for j, node in enumerate(self.recipes)}
        self.outcomes = [
            sorted(places[x] for x in walk([graph]) if x in places) for graph in graphs
        ]
        guards = [node for node in walk(values) if node.op in GUARDS]
        # Each target's guards, and where their conditions stand among the results of `finish`.
        self.guards = [
            [(node, len(values) + guards.index(node)) for node in walk([value]) if node in guards]
            for value in values
        ]
        conditions = [guard.args[0] for guard in guards]
        self.finished = simplify(transform([*values, *conditions], _unguarded))

    @cached_property
    def finish(self) -> ArrayFunction:
        """From the totals, each target's value and then the guards' conditions."""
        return compile_graph(self.finished)

    def __reduce__(self) -> tuple[Any, ...]:
        return scheme_for, (self.request, self.shapes)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for schemes that compute the same thing, in any process."""
        nodes = {node: j for j, node in enumerate(walk(target.graph for target in self.targets))}
        lines = [(n.op, str(n.value), n.width, [nodes[arg] for arg in n.args]) for n in nodes]
        names = [str(metric) for metric in self.request.metrics]
        return hashlib.sha256(
            repr((lines, names, self.request.units, self.request.paired, self.request.per)).encode()
        ).hexdigest()

    def _amounts(self) -> dict[Node | None, list[Node]]:
        """The mean size of each amount and its mean signed square, which hint at a heavy tail."""
        amounts: dict[Node | None, list[Node]] = {}
        for target, smooth in zip(self.targets, self.smooth, strict=True):
            if smooth and (y := target.amount) and not y.width:
                size = apply("min", abs(y), _LARGEST_SIZE)
                amounts[y] = [apply("mean", x) for x in (size, size * where(y < 0, -size, size))]
        return amounts

    def _routs(self) -> dict[Node, list[Node]]:
        """For each mean, variance or median of a model's losses, the share of the rows in which it
        misses by many times as much as the baseline, and the share in which the baseline does so.
        """
        count, routs = len(self.request.metrics), {}
        for t in range(count, len(self.targets) if self.request.paired else 0):
            own, mine, theirs = self.targets[t], self.smooth[t], self.smooth[t % count]
            pairs = differing(mine.varying, theirs.varying) if mine and theirs else []
            if own.amount and own.graph.op == "summary":
                pairs = [(own.graph, self.targets[t % count].graph)]
            for a, b in pairs:
                if len(a.args) == 1 and not self.is_proportion(a):
                    ratio = _ROUT ** (own.growth(a).near if a.op == "mean" else 1)
                    x, y = abs(a.args[0]), abs(b.args[0])
                    masks = x > ratio * y, y > ratio * x
                    routs[a] = [apply("mean", where(mask, 1, 0)) for mask in masks]
        return routs

    def _gaps(self) -> dict[int, Node]:
        """For each target whose test against the baseline is that of one mean, that mean."""
        count, gaps = len(self.request.metrics), {}
        for t in range(count, len(self.targets) if self.request.paired else 0):
            mine, theirs = self.smooth[t], self.smooth[t % count]
            is_directed = self.targets[t].metric.definition.best != "zero"
            if mine and theirs and is_directed and (found := gap(mine, theirs)):
                gaps[t] = found
        return gaps

    def _across_models(self) -> tuple[dict[int, Means], dict[Means, list[Node]], list[Means]]:
        """The one mean that decides each metric with a gap; the gaps of those means, whose products
        are kept; and the means that are contrasted between each two models.

        Clusters need neither products nor contrasts, since their own sums are kept.
        """
        count, deciding, contrasted = len(self.request.metrics), {}, []
        for j in range(count if self.request.paired and self.request.models > 1 else 0):
            each = zip(*(x.varying if x else () for x in self.smooth[j::count]), strict=True)
            own = [means for means in each if means[0].op == "mean" and means[0] is not means[1]]
            contrasted += own
            if j + count in self.gaps:
                deciding[j] = own[0]
        if self.request.is_clustered:
            return deciding, {}, []
        crossed = {
            means: [self.gaps[t] for t in range(j + count, len(self.targets), count)]
            for j, means in deciding.items()
        }
        return deciding, crossed, list(dict.fromkeys(contrasted)) * (self.request.models > 2)

    def _moments(self) -> Moments:
        """Those that the variances need, and the intervals of the scores and their differences."""
        needs = [(smooth.varying, [2, 3]) for smooth in self.smooth if smooth]
        count = len(self.request.metrics)
        for position, smooth in enumerate(self.smooth[count:] if self.request.paired else ()):
            if smooth and (baseline := self.smooth[position % count]):
                slopes = (dict.fromkeys(s.varying, 1) for s in (smooth, baseline))
                needs.append((list(difference(*slopes)), [2]))
        needs += [([mean], [3]) for mean in self.gaps.values()]
        needs += [(list(gaps), [2]) for gaps in zip(*self.crossed.values(), strict=True)]
        spread = (node.args[0] for statistics, _ in needs for node in statistics)
        variables = list(dict.fromkeys([*self._arguments("variance"), *spread]))
        pairs = [node for node in self.statistics if node.op == "variance" and node.args[1:]]
        products = terms_for(pairs, variables, [1]) if pairs else []
        if self.request.is_clustered:  # a cluster's own sums are all that is needed
            return Moments(variables, products)
        terms = [t for s, powers in needs for t in terms_for(s, variables, powers)]
        return Moments(variables, [*terms, Term(4), *products] if terms else products)

    def statistic_values(self, known: Mapping[str, Any]) -> dict[Node, Any]:
        """The means, variances and count, from a state's totals."""
        return dict(zip(self.statistic_graphs, self._statistic_function(known), strict=True))

    @cached_property
    def statistic_graphs(self) -> dict[Node, Node]:
        """Each of those, as a graph over the totals."""
        nodes = (node for node in self.statistics if node.op in ("mean", "variance", "count"))
        return {node: self._from_totals(node) for node in nodes}

    @cached_property
    def _statistic_function(self) -> ArrayFunction:
        return compile_graph(list(self.statistic_graphs.values()))

    @staticmethod
    def is_proportion(mean: Node) -> bool:
        return mean.args[0].op == "where" and mean.args[0].args[1:] == (ONE, ZERO)

    def _arguments(self, *ops: str) -> list[Node]:
        return list(dict.fromkeys(node.args[0] for node in self.statistics if node.op in ops))

    def _from_totals(self, statistic: Node) -> Node:
        def total(slot: int, kind: str = "moment") -> Node:
            return parameter(f"{kind}{slot}", statistic.width)

        if statistic.op == "summary":
            return parameter(f"outcome{self.recipes.index(statistic)}", statistic.width)
        if statistic.op == "count":
            return total(self.moments.slots[COUNT])
        x, *other = statistic.args
        if other:
            at, with_ = map(self.moments.variables.index, statistic.args)
            return cast(Node, self.moments.covariance(at, with_, total))
        if statistic.op == "largest":
            return total(self.maxima.index(x), "maximum")
        if statistic.op == "variance":
            at = self.moments.variables.index(x)
            return cast(Node, self.moments.offset_and_variance(at, total)[1])
        is_mean = statistic.op == "mean"
        divisor = total(self.moments.slots[WEIGHT]) if is_mean else parameter("scale")
        return total(self.addends.index(x), "sum") / divisor


@lru_cache(maxsize=256)
def scheme_for(request: Request, shapes: tuple[Shape, ...]) -> Scheme:
    return Scheme(request, shapes)


def input_name(reader: int, position: int) -> str:
    """The name of the truth (position 0) or a model's predictions, as one reader gives them."""
    return f"x{reader}_{position}"


def input_position(name: str) -> tuple[int, int]:
    reader, position = name[1:].split("_")
    return int(reader), int(position)


def model_of(graph: Node) -> int:
    """The last model whose predictions a graph reads, or -1."""
    names = (x.value for x in walk([graph]) if x.op == "input" and x.value.startswith("x"))
    return max((input_position(name)[1] for name in names), default=0) - 1


def _unguarded(node: Node) -> Node | None:
    if node.op == "undefined_if":
        return where(node.args[0], math.nan, node.args[1])
    return node.args[1] if node.op == "refuse_if" else None
