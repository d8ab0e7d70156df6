"""The loss of each training row as a function of its raw scores, with nothing checked again."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from lossmith.engine.algebra import simplify
from lossmith.engine.derivatives import directional
from lossmith.engine.graph import (
    ZERO,
    Node,
    apply,
    parameter,
    row_max,
    row_sum,
    source,
    substitute,
    times,
    walk,
)
from lossmith.engine.program import Program, storing
from lossmith.formula.links import LOG, Link
from lossmith.formula.raw import RawLoss, training_loss
from lossmith.inputs.columns import Array
from lossmith.measures.metric import Metric

Y, W, ANCHOR = source("y"), source("w"), source("anchor")
_PROBED = 64  # rows


class RowLoss(RawLoss):
    """Programs over the arrays ``y``, ``w`` and ``z``. Its traits are read off its graph."""

    def __init__(self, graph: Node, classes: int) -> None:
        super().__init__(graph, source("z", classes))
        self.classes = classes  # or outputs
        self._total = Program([times(W, self.graph)])

    @property
    def gradient(self) -> Node:
        return self.derivatives[0]

    @property
    def hessian(self) -> Node:
        return self.derivatives[1]

    @cached_property
    def _slopes(self) -> list[Node]:
        return [times(W, x) for x in self.derivatives]

    def total(self, values: dict[str, Any]) -> float:
        """The weighted sum. Where the loss does not exist, it counts as infinite."""
        total = float(self._total(values, len(values["y"]))[0])
        return total if total == total else np.inf

    def rows(self, nodes: Sequence[Node], values: dict[str, Any]) -> list[Array]:
        """Each graph's value in each row, as an array with a column for each raw score."""
        count = len(values["y"])
        out = [np.empty((count, self.classes or 1)) for _ in nodes]
        storing(*nodes)(values, count, out if self.classes else [x[:, 0] for x in out])
        return out

    def slopes(self, values: dict[str, Any]) -> list[Array]:
        """The weighted gradients and diagonal Hessians."""
        return self.rows(self._slopes, values)

    @cached_property
    def hessian_product(self) -> Node:
        """Each row's full, weighted Hessian times its row of the array ``v``."""
        return times(W, directional(self.gradient, self.z, source("v", self.classes)))

    def follows_z(self, node: Node) -> bool:
        return self.z in walk([node])

    @cached_property
    def switches(self) -> list[Node]:
        """Expressions that cross 0 where the formula changes branch."""
        found = []
        for node in walk([self.graph]):
            if node.op in ("abs", "sign"):
                found.append(node.args[0])
            elif node.op in ("max", "min", "lt", "le"):
                found.append(node.args[0] - node.args[1])
        return [node for node in dict.fromkeys(simplify(found)) if self.follows_z(node)]

    @np.errstate(all="ignore")
    def target_scores(self, link: Link, rows: dict[str, Any]) -> Array:
        """Each target as a raw score, or 0 if it has none.

        A formula with no link may still take its score for a logarithm, as ``exp(p) - y * p`` does.
        """
        if link == "identity" and not self.is_quadratic:
            some = np.flatnonzero(rows["y"] > 0)
            few = {name: x[some[:: len(some) // _PROBED + 1]] for name, x in rows.items()}
            y = few["y"]
            below, at_log, at_y = (
                evaluated((self.graph,), few | {"z": z})[0]
                for z in (2 * np.log(y) - y, np.log(y), y)
            )
            is_dip = np.isfinite(at_log) & ~(below <= at_log) & ~(at_y <= at_log)
            link = LOG if is_dip.sum() > len(y) / 2 else link
        scores = link(rows["y"])
        return np.where(np.isfinite(scores), scores, 0)

    @cached_property
    def is_quadratic(self) -> bool:
        is_curved = not self.classes and self.hessian is not ZERO
        return is_curved and not self.follows_z(self.hessian) and not self.switches

    @cached_property
    def stretched(self) -> RowLoss:
        """The same shape, wider about each row's ``anchor`` by the factor ``stretch``."""
        stretch = parameter("stretch")
        (graph,) = substitute([self.graph], {self.z: ANCHOR + (self.z - ANCHOR) / stretch})
        return RowLoss(stretch * graph, self.classes)

    @cached_property
    def rounded(self) -> RowLoss:
        """With each corner rounded over the width ``mu``. For a score for each class."""
        mu = parameter("mu")
        done: dict[Node, Node] = {}
        for node in walk([self.graph], stop=lambda node: node.is_mask):
            done[node] = node if node.is_mask else node.with_args(done[arg] for arg in node.args)
            if node.op in ("abs", "max", "min", "row_max") and self.follows_z(node):
                done[node] = _rounded(done[node], mu)
        return self if done[self.graph] is self.graph else RowLoss(done[self.graph], self.classes)


def evaluated(nodes: tuple[Node, ...], values: dict[str, Any], shape: Any = None) -> list[Array]:
    """Each graph's value in each row, with no kernel: for a few rows, or a few times."""
    out = [np.empty(shape or values["z"].shape) for _ in nodes]
    storing(*nodes, compiled=False)(values, len(out[0]), out)
    return out


def _rounded(node: Node, mu: Node) -> Node:
    if node.op == "row_max":
        (x,) = node.args
        return row_max(x) + mu * apply("log", row_sum(apply("exp", (x - row_max(x)) / mu)))
    a, b = (node.args[0], -node.args[0]) if node.op == "abs" else node.args
    step = -mu if node.op == "min" else mu
    return b + step * apply("softplus", (a - b) / step)


@lru_cache(maxsize=64)
def row_loss(objective: Metric, classes: int) -> RowLoss:
    """For y as a target, as 0 or 1, or as the position of a class."""
    return RowLoss(training_loss(objective, classes).graph, classes)
