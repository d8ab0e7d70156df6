"""The array back end: a graph, printed as a Python function of whole arrays.

Rows lie along the last axis, so a node with columns has shape ``(width, rows)`` and broadcasts
against one without.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import Any

import numpy as np

from lossmith.engine.graph import ROW_REDUCTIONS, Node, walk
from lossmith.engine.lowering import lower
from lossmith.engine.operations import OPERATIONS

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


def _polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


@cache
def _library(xp: Any) -> dict[str, Callable[..., Any]]:
    """The graph's operations in NumPy, torch or ``jax.numpy``."""

    def log_sum(a: Any, x: Any) -> Any:
        """``log(a + x)`` for a of 0 or 1. The second term restores what the sum rounds off."""
        total = a + x
        return xp.log(total) + xp.where(total < math.inf, x - (total - a), 0) / total.clip(0.5)

    alike = ("where", "abs", "sqrt", "exp", "expm1", "log", "log1p", "pow", "floor")
    own = {name: op.own.get(xp.__name__) for name, op in OPERATIONS.items()}
    return {
        **{name: getattr(xp, name) for name in alike},
        **{k: partial(f, xp) if callable(f) else attrgetter(f)(xp) for k, f in own.items() if f},
        "not": xp.logical_not,
        "max": xp.maximum,
        "min": xp.minimum,
        "log_sum": log_sum,
        "polynomial": _polynomial,
        "libm": lambda x, name: getattr(xp, name)(x),
        "row_sum": np.add.reduce if xp is np else lambda x: x.sum(0),
        "row_max": np.maximum.reduce if xp is np else lambda x: xp.amax(x, 0),
    }


def compile_graph(
    outputs: Sequence[Node], xp: Any = np, own: Mapping[str, Callable[..., Any]] | None = None
) -> ArrayFunction:
    """A function from the inputs and parameters, by name, to the outputs.

    A library other than NumPy needs ``values["number"]``, a function that makes its constants.
    `own` has functions for further operations. Each gets the node's value too, if it has one.
    """
    outputs = lower(outputs, xp.__name__)
    nodes = walk(outputs)
    last_reader = {arg: node for node in nodes for arg in node.args}
    # In a framework, making an array of a constant is an operation too.
    arrays = {*outputs, *(x for node in nodes for x in node.args if not _takes_plain(node, x))}
    library = {**_library(xp), **(own or {})}
    scope: dict[str, Any] = {f"_{op}": function for op, function in library.items()}
    names: dict[Node, str] = {}
    spare: list[str] = []  # reusing a name frees its array, which keeps the work in cache
    lines = ["def run(values):"]
    for index, node in enumerate(nodes):
        if node.op in ("const", "per_column"):
            names[node] = f"c{index}"
            shape = "[:, None]" if node.width else ""
            if xp is np:
                scope[names[node]] = (
                    np.array(node.value)[:, None] if shape else np.array(node.value)
                )
            elif node not in arrays:
                scope[names[node]] = node.value
            else:
                scope[f"k{index}"] = node.value
                lines.append(f"    c{index} = values['number'](k{index}){shape}")
            continue
        args = [names[arg] for arg in node.args]
        if args and node.value is not None and node.op not in ROW_REDUCTIONS:
            scope[f"k{index}"] = node.value
            args.append(f"k{index}")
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


def _takes_plain(node: Node, x: Node) -> bool:
    """Whether a Python number can stand for this argument, in any precision."""
    if x.op != "const" or 1e38 < abs(x.value) < math.inf:
        return False
    if node.op in ("div", "clip"):
        return node.args[0].op != "const"
    is_arithmetic = node.op in ("add", "sub", "mul", "lt", "le", "eq", "ne")
    return is_arithmetic and any(arg.op != "const" for arg in node.args)


def constant_value(node: Node) -> float:
    """The value of a graph that has no inputs."""
    value: float = compile_graph([node])({})[0].item()
    return value
