"""How much each row moves a score that is a smooth function of means and variances.

To first order, the score's error is the weighted mean of each row's influence: a polynomial in the
centred variables, whose coefficients are the score's slopes. So the variance and the skew of the
error follow from moments, which are taken in the same pass as the score, and merge.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import Any

from lossmith.engine.algebra import simplify
from lossmith.engine.backends.arrays import compile_graph
from lossmith.engine.derivatives import gradient_and_hessian
from lossmith.engine.graph import Node, parameter, substitute, walk
from lossmith.engine.tracing import Tracer
from lossmith.formula.statistics import STATISTICS, unguarded
from lossmith.summaries.moments import Term

Powers = tuple[tuple[int, int], ...]
Polynomial = dict[Powers, Any]


class Smooth:
    """A score, with its slope in each of the statistics that it is made of."""

    def __init__(self, graph: Node, statistics: Sequence[Node]) -> None:
        self.statistics = statistics
        leaves = {node: parameter(f"s{j}", node.width) for j, node in enumerate(statistics)}
        self.varying = [node for node in statistics if node.op != "count"]
        self._leaves, varying = list(leaves.values()), [leaves[node] for node in self.varying]
        self._graphs = _with_slopes(*substitute([graph], leaves), *varying)

    @classmethod
    def of(cls, graph: Node) -> Smooth | None:
        """None if the score rests on anything else, such as a maximum or ranks."""
        bare = unguarded(graph)
        statistics = [node for node in walk([bare]) if node.op in STATISTICS]
        is_smooth = all(node.op in ("mean", "variance", "count") for node in statistics)
        return cls(bare, statistics) if is_smooth else None

    @property
    def single_mean(self) -> Node | None:
        """The one mean that the score is a function of, if that is all."""
        only = self.statistics[0]
        return only if len(self.statistics) == 1 and only.op == "mean" and not only.width else None

    def evaluate(self, values: Mapping[Node, Any]) -> tuple[Any, dict[Node, Any]]:
        """The score and its slopes, given the value of each statistic."""
        given = {leaf: values[x] for leaf, x in zip(self._leaves, self.statistics, strict=True)}
        if isinstance(values[self.statistics[0]], Tracer):
            nodes = {leaf: x.node for leaf, x in given.items()}
            value, *slopes = map(Tracer, substitute(self._graphs, nodes))
        else:
            value, *slopes = _compiled(self._graphs)({k.value: x for k, x in given.items()})
        return value, dict(zip(self.varying, slopes, strict=True))


@lru_cache(maxsize=1024)
def _with_slopes(graph: Node, *leaves: Node) -> tuple[Node, ...]:
    """Cached, as every model's score is the same function of its own statistics."""
    (value,) = simplify([graph])
    return value, *(gradient_and_hessian(value, leaf)[0] for leaf in leaves)


_compiled = lru_cache(maxsize=1024)(compile_graph)


def difference(model: Mapping[Node, Any], baseline: Mapping[Node, Any]) -> dict[Node, Any]:
    """The slopes of one model's score less another's, from the slopes of each.

    ``a·mean(x) - b·mean(x')`` becomes ``a·mean(x - x') + (a - b)·mean(x')``, which loses no digits
    when the two models are nearly the same.
    """
    slopes: dict[Node, Any] = {}
    for (mine, a), (theirs, b) in zip(model.items(), baseline.items(), strict=True):
        if mine.op == "mean" and mine is not theirs:
            mine, b = mine.with_args([mine.args[0] - theirs.args[0]]), b - a
        slopes[mine] = slopes.get(mine, 0) + a
        slopes[theirs] = slopes.get(theirs, 0) - b
    return slopes


def differing(model: Iterable[Node], baseline: Iterable[Node]) -> list[tuple[Node, Node]]:
    """The pairs of two models' statistics, less those that are of the truth alone."""
    return [(a, b) for a, b in zip(model, baseline, strict=True) if a is not b]


def gap(model: Smooth, baseline: Smooth) -> Node | None:
    """The mean of a difference, if two scores are equal just where that is 0.

    So it is for `mse`, `rmse` and `r2`, which all have the same gap.
    """
    match differing(model.varying, baseline.varying):
        case [(a, b)] if a.op == "mean" and not a.width:
            return a.with_args([a.args[0] - b.args[0]])
    return None


def polynomial(
    slopes: Mapping[Node, Any], variables: Sequence[Node], values: Mapping[Node, Any]
) -> Polynomial:
    """A row's influence, in powers of the variables less their means."""
    terms: Polynomial = {}
    for statistic, slope in slopes.items():
        variable = variables.index(statistic.args[0])
        parts: Polynomial = {((variable, 1),): slope}
        if statistic.op == "variance":
            both = _added(((variable, 1),), ((variables.index(statistic.args[-1]), 1),))
            parts = {both: slope, (): -slope * values.get(statistic, 1)}
        for powers, coefficient in parts.items():
            terms[powers] = terms.get(powers, 0) + coefficient
    return terms


def raised(base: Polynomial, power: int) -> Polynomial:
    return reduce(_product, [base] * power)


def terms_for(
    statistics: Iterable[Node], variables: Sequence[Node], powers: Iterable[int]
) -> list[Term]:
    """The moments behind the sums of ``(weight · influence) ** power``."""
    base = polynomial(dict.fromkeys(statistics, 1), variables, {})
    return [Term(power, powers_of) for power in powers for powers_of in raised(base, power)]


@lru_cache(maxsize=4096)
def _added(a: Powers, b: Powers) -> Powers:
    return tuple(sorted((Counter(dict(a)) + Counter(dict(b))).items()))


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    result: Polynomial = {}
    for mine, x in a.items():
        for theirs, y in b.items():
            powers = _added(mine, theirs)
            result[powers] = result.get(powers, 0) + x * y
    return result
