"""Formulas of the four confusion counts. One graph serves arrays, derivatives and kernels."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import add, mul
from typing import Any

import numpy as np

from lossmith.engine.algebra import simplify
from lossmith.engine.backends.arrays import ArrayFunction, compile_graph
from lossmith.engine.derivatives import gradient_and_hessian
from lossmith.engine.graph import Node, constant, source, substitute, walk, where
from lossmith.engine.tracing import Tracer, number
from lossmith.errors import FormulaError

NAMES = "tp", "fp", "fn", "tn"
COUNTS, THRESHOLD = tuple(map(source, NAMES)), source("threshold")
PAIRS = (1, 1), (0, 1), (1, 0), (0, 0)  # the true and the predicted class behind each count

_PROBES = np.array([[3.0, 5, 7, 11], [50, 1, 2, 400], [2, 30, 1, 0.5]]).T


@dataclass(frozen=True)
class CountFormula:
    """Call it with the four counts: as nodes, as arrays, or as arrays with a complex step."""

    graph: Node
    threshold: float = 0.5

    @classmethod
    def traced(cls, function: Callable[..., Any], params: Mapping[str, Any]) -> "CountFormula":
        """A threshold stays an input of the graph, so that a curve can vary it."""
        varied = {"threshold": Tracer(THRESHOLD)} if "threshold" in params else {}
        graph = number(function(*map(Tracer, COUNTS), **{**params, **varied}))
        found = cls(graph, params.get("threshold", 0.5))
        with np.errstate(all="ignore"):
            if not np.allclose(found(*_PROBES), found(*_PROBES * 8), 1e-9, 1e-12, equal_nan=True):
                raise FormulaError(
                    f"{function.__name__} changes when all the counts are multiplied by one "
                    "number, so it would measure the amount of data or the unit of the weights. "
                    "Make it a ratio, such as a cost divided by (tp + fp + fn + tn)."
                )
        return found

    def filled(self, stand_in: float | None) -> "CountFormula":
        """With any stand-in wherever it has no finite value."""
        if stand_in is None:
            return self
        return CountFormula(where(abs(self.graph) < math.inf, self.graph, stand_in), self.threshold)

    @property
    def reads_all_four(self) -> bool:
        return _reads_all_four(self.graph)

    def __call__(self, *counts: Any) -> Any:
        if isinstance(counts[0], Node):
            return substitute([self.graph], dict(zip(COUNTS, counts, strict=True)))[0]
        known = dict(zip(NAMES, (x.real for x in counts), strict=True), threshold=self.threshold)
        value = _compiled(self.graph)(known)[0] + np.zeros(counts[0].shape)
        if counts[0].dtype.kind != "c":
            return value
        steps = zip(_slopes(self.graph)(known), counts, strict=True)
        return value + 1j * sum(np.where(x.imag == 0, 0, slope * x.imag) for slope, x in steps)


def of_two_classes(score: Node, y: Node, p: Node) -> Node | None:
    """A score of decisions as a graph over `COUNTS` and `THRESHOLD`, if it has such a form."""
    if score.op == "summary":
        found: Node | None = score.value.of_two_classes
        return found
    if score.op != "mean":
        return None
    pairs = ({y: constant(i), p: constant(j)} for i, j in PAIRS)
    return mean_of_pairs(substitute(score.args, pair)[0] for pair in pairs)


def mean_of_pairs(values: Iterable[Any]) -> Node:
    """The mean over the rows, of a value for each of the `PAIRS`."""
    return simplify([reduce(add, map(mul, COUNTS, values)) / reduce(add, COUNTS)])[0]


@lru_cache(maxsize=256)
def _reads_all_four(graph: Node) -> bool:
    return set(COUNTS) <= set(walk([graph]))


@lru_cache(maxsize=256)
def _compiled(graph: Node) -> ArrayFunction:
    return compile_graph([graph])


@lru_cache(maxsize=256)
def _slopes(graph: Node) -> ArrayFunction:
    return compile_graph([gradient_and_hessian(graph, x)[0] for x in COUNTS])
