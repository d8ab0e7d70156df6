"""A loss's graph as steps. Each names an operation and the earlier steps that it takes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from lossmith.engine.graph import ROW_REDUCTIONS, Node, apply, constant, polynomial, walk
from lossmith.engine.tracing import Tracer, mask, number
from lossmith.models.saving.archive import expect
from lossmith.models.saving.values import from_json, to_json

MOST_STEPS = 10_000  # with its constants, a formula of the most operations has fewer

_TAKING = {
    1: "neg abs floor sign sqrt exp expm1 log log1p expit softplus tanh cosh log_cosh hyperbola "
    "softsign gammaln digamma trigamma tetragamma gauss erf erfc normal_pdf ndtr log_ndtr "
    "normal_hazard normal_excess arctan sin cos in_range not row_sum row_max",
    2: "add sub mul div pow max min times over lt le eq ne leads and or refined log1p_ratio "
    "relative_entropy",
    3: "where squared_log_ratio tweedie_divergence",
}
# The format's operations, and how many arguments each takes. None may ever be taken out.
ARITIES = {name: count for count, names in _TAKING.items() for name in names.split()}
_MASKS_TAKEN = {"not": 1, "and": 2, "or": 2, "where": 1}


def to_steps(graph: Node) -> list[list[Any]]:
    """The last step is the loss."""
    places: dict[Node, int] = {}
    steps: list[list[Any]] = []
    for node in walk([graph]):
        places[node] = len(steps)
        if node.op == "input":
            steps.append(["input", node.value])
        elif node.op == "const":
            steps.append(["constant", to_json(node.value)])
        elif node.op == "polynomial":
            steps.append([node.op, places[node.args[0]], *node.value])
        else:
            expect(node.op in ARITIES, f"the format lacks the operation {node.op}")
            steps.append([node.op, *(places[arg] for arg in node.args)])
    return steps


def from_steps(steps: Sequence[Sequence[Any]], inputs: Mapping[str, Node]) -> Node:
    expect(len(steps) <= MOST_STEPS, f"a loss can have up to {MOST_STEPS:,} steps")
    width, done = max(node.width for node in inputs.values()), dict[int, Tracer]()
    for op, *args in steps:
        if op == "input":
            node = inputs[args[0]]
        elif op == "constant":
            node = constant(from_json(args[0]))
        elif op == "polynomial":
            expect(2 < len(args) < 100 and all(map(math.isfinite, args)), "a polynomial is wrong")
            node = polynomial(number(done[args[0]]), args[1:])
        else:
            expect(len(args) == ARITIES[op], f"{op} has the wrong number of arguments")
            masks = _MASKS_TAKEN.get(op, 0)
            nodes = [(mask if j < masks else number)(done[at]) for j, at in enumerate(args)]
            expect(op not in ROW_REDUCTIONS or nodes[0].width, f"{op} has no classes to go over")
            node = apply(op, *nodes, value=width if op in ROW_REDUCTIONS else None)
        done[len(done)] = Tracer(node)  # which refuses one that is too deep
    return done[len(done) - 1].node
