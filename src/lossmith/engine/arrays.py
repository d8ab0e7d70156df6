"""The array back end: a lowered graph, printed as a Python function of whole arrays.

Rows lie along the last axis, so a node with columns has shape ``(width, rows)`` and broadcasts
against one without.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lossmith.engine.graph import Node, walk

ArrayFunction = Callable[[Mapping[str, Any]], tuple[Any, ...]]

_OPERATORS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "neg": "-{}",
    "lt": "{} < {}",
    "le": "{} <= {}",
    "eq": "{} == {}",
    "ne": "{} != {}",
    "is_column": "{} == {}",
    "and": "{} & {}",
    "or": "{} | {}",
}


def _log_sum(a: Any, x: Any) -> Any:
    """``log(a + x)``, where each a is 0 or 1. The second term restores what the sum rounds off."""
    total = a + x
    return np.log(total) + np.where(total < np.inf, x - (total - a), 0) / np.maximum(total, 0.5)


NUMPY: dict[str, Callable[..., Any]] = {
    "const": np.asarray,
    "per_column": lambda numbers: np.array(numbers)[:, None],
    "where": np.where,
    "not": np.logical_not,
    "abs": np.abs,
    "max": np.maximum,
    "min": np.minimum,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "log_sum": _log_sum,
    "pow": np.power,
    "row_sum": np.add.reduce,
    "row_max": np.maximum.reduce,
}


def compile_graph(
    outputs: Sequence[Node], library: Mapping[str, Callable[..., Any]] = NUMPY
) -> ArrayFunction:
    """A function from the inputs and parameters, by name, to the outputs."""
    nodes = walk(outputs)
    last_reader = {arg: node for node in nodes for arg in node.args}
    scope: dict[str, Any] = {f"_{op}": function for op, function in library.items()}
    names: dict[Node, str] = {}
    spare: list[str] = []  # reusing a name frees its array, which keeps the work in cache
    lines = ["def run(values):"]
    for index, node in enumerate(nodes):
        if node.op in ("const", "per_column"):
            names[node] = f"c{index}"
            scope[names[node]] = library[node.op](node.value)
            continue
        args = [names[arg] for arg in node.args]
        if node.op in _OPERATORS:
            code = _OPERATORS[node.op].format(*args)
        else:
            code = f"_{node.op}({', '.join(args)})" if args else f"values[{node.value!r}]"
        spare += [
            names[arg]
            for arg in dict.fromkeys(node.args)
            if arg.args and last_reader[arg] is node and arg not in outputs
        ]
        names[node] = spare.pop() if spare else f"v{index}"
        lines.append(f"    {names[node]} = {code}")
    lines.append(f"    return ({''.join(f'{names[node]}, ' for node in outputs)})")
    exec("\n".join(lines), scope)
    run: ArrayFunction = scope["run"]
    return run


def constant_value(node: Node) -> float:
    """The value of a lowered graph that has no inputs."""
    value: float = compile_graph([node])({})[0].item()
    return value
