"""An objective's loss in the raw score: the one graph behind every way to train on it."""

from __future__ import annotations

from functools import cached_property, lru_cache

from lossmith.engine.algebra import simplify
from lossmith.engine.derivatives import gradient_and_hessian
from lossmith.engine.graph import Node, apply, equal, is_column, source, substitute, walk, where
from lossmith.formula.bound import BoundFormula
from lossmith.formula.links import columns_in, side_by_side

Y = source("y")
_MOST_OUTPUTS = 100


class RawLoss:
    """One row's loss, and its first and second derivatives in each column of the score `z`."""

    def __init__(self, graph: Node, z: Node) -> None:
        (self.graph,), self.z = simplify([graph]), z

    @classmethod
    def of(cls, objective: BoundFormula, truth: Node, z: Node) -> RawLoss:
        return cls(objective.with_params(raw=True).trace_formula(truth, z), z)

    @cached_property
    def derivatives(self) -> tuple[Node, Node]:
        # A formula of outputs reads `z` one column at a time, and so is differentiated.
        apart = {x: source(f"output {j}") for j, x in enumerate(self._outputs)}
        (graph,) = substitute([self.graph], apart)
        if not apart or self.z in walk([graph]):
            return gradient_and_hessian(self.graph, self.z)
        each = zip(*(gradient_and_hessian(graph, x) for x in apart.values()), strict=True)
        gradient, hessian = substitute(map(side_by_side, each), {b: a for a, b in apart.items()})
        return gradient, hessian

    @property
    def _outputs(self) -> list[Node]:
        return simplify(columns_in(self.z)) if 0 < self.z.width <= _MOST_OUTPUTS else []


@lru_cache(maxsize=128)
def training_loss(objective: BoundFormula, classes: int, *, soft: bool = False) -> RawLoss:
    """Over the inputs ``z`` and ``y``: a target, a class's position, or a label of two classes.

    Such a label is 1 for the positive class. With `soft`, it may be that class's probability.
    """
    truth = Y
    if objective.outputs:
        classes = objective.width
    elif classes:
        truth = where(is_column(Y, classes), 1, 0)
    elif objective.task.has_classes:
        truth = apply("max", Y, 0) if soft else where(equal(Y, 1), 1, 0)
    return RawLoss.of(objective, truth, source("z", classes))
