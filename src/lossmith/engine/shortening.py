"""Fewer operations for a framework, in which each may be a pass over whole arrays.

Derivatives are taken before this step, so these forms need only give exact values, and only where
the inputs are within their bounds.
"""

import math
from collections.abc import Mapping
from functools import cache
from itertools import product

import numpy as np

from lossmith.engine.backends.arrays import ArrayFunction, compile_graph
from lossmith.engine.graph import ZERO, Node, apply, source, transform, walk, where
from lossmith.engine.operations import OPERATIONS

Bounds = tuple[float, float]  # the least and the most of a number that is never NaN

LARGEST = float(np.finfo(np.float32).max)  # which stands for the largest number of any precision
# These are monotonic in each argument on either side of 0, so their extremes lie at corners.
_MONOTONIC = frozenset(
    {"add", "sub", "mul", "times", "div", "neg", "abs", "max", "min", "floored", "sqrt", "pow"}
    | {"exp", "expm1", "log", "log1p", "expit", "softplus", "tanh", "sign"}
)


def shortened(root: Node, known: Mapping[Node, Bounds], *, is_eager: bool, is_finite: bool) -> Node:
    """With `is_finite`, the largest number takes the place of infinity."""
    for_framework = _for_eager if is_eager else _for_compiler
    (short,) = transform(
        [unguarded(root, known, is_eager=is_eager)],
        lambda x: _signs(x) or _kink(x) or for_framework(x),
    )
    may_overflow = is_finite and not _is_finite(_all_bounds(root, known).get(root))
    return apply("finite", short) if may_overflow else short


def unguarded(root: Node, known: Mapping[Node, Bounds], *, is_eager: bool = False) -> Node:
    """A factor of `times` needs a test for 0 only if it can be 0 while the other is not finite."""
    bounds, done = _all_bounds(root, known), dict[Node, Node]()
    for node in walk([root]):
        done[node] = node.with_args(done[arg] for arg in node.args)
        if node.op == "times":
            done[node] = _product(done[node], [bounds.get(x) for x in node.args], is_eager)
    return done[root]


def bounds_where(mask: Node) -> dict[Node, Bounds]:
    """What a mask says of the numbers in it, wherever it holds."""
    match mask:
        case Node("and" | "or" as op, args):
            a, b = map(bounds_where, args)
            low, high = (max, min) if op == "and" else (min, max)
            both = {x: (low(a[x][0], b[x][0]), high(a[x][1], b[x][1])) for x in a if x in b}
            return a | b | both if op == "and" else both
        case Node("lt", (Node("abs", (x,)), Node("const", _, math.inf))):
            return {x: (-LARGEST, LARGEST)}
        case Node("eq", (x, Node("const", _, c))):
            return {x: (c, c)}
        case Node("lt" | "le" as op, (Node("const", _, c), x)):
            return {x: (max(c, -LARGEST) if op == "lt" else c, math.inf)}
        case Node("lt" | "le" as op, (x, Node("const", _, c))):
            return {x: (-math.inf, min(c, LARGEST) if op == "lt" else c)}
    return {}


def _all_bounds(root: Node, known: Mapping[Node, Bounds]) -> dict[Node, Bounds]:
    bounds = dict(known)
    for node in walk([root]):
        if found := _bounds(node, bounds):
            bounds[node] = found
    return bounds


def _bounds(node: Node, bounds: Mapping[Node, Bounds]) -> Bounds | None:
    args = node.args[node.op == "where" :]
    if node.op == "const":
        values = [node.value]
    elif not all(arg in bounds for arg in args):
        return None
    elif node.op == "where":
        values = [end for arg in args for end in bounds[arg]]
    elif node.op in _MONOTONIC and (node.op != "pow" or args[1].op == "const"):
        corners = np.array([*product(*(_corners(*bounds[arg]) for arg in args))]).T
        with np.errstate(all="ignore"):
            (values,) = _function(node.op, len(args))(dict(zip("ab", corners, strict=False)))
    else:
        return None
    with np.errstate(all="ignore"):
        rounded = np.array(values, np.float32)
    return None if np.isnan(rounded).any() else (float(rounded.min()), float(rounded.max()))


def _corners(low: float, high: float) -> list[float]:
    return [low, high, -0.0, 0.0] if low <= 0 <= high else [low, high]


@cache
def _function(op: str, count: int) -> ArrayFunction:
    return compile_graph([apply(op, *map(source, "ab"[:count]))])


def _is_finite(bounds: Bounds | None) -> bool:
    return bounds is not None and all(map(math.isfinite, bounds))


def _product(node: Node, bounds: list[Bounds | None], is_eager: bool) -> Node:
    a, b = node.args
    tested = [
        x
        for x, own, other in zip(node.args, bounds, bounds[::-1], strict=True)
        if (not own or own[0] <= 0 <= own[1]) and not _is_finite(other)
    ]
    if not tested:
        return a * b
    if is_eager and all(bounds):
        return apply("nan_to_zero", a * b)
    return where(apply("ne", tested[0], 0), a * b, 0) if len(tested) == 1 else node


def _signs(node: Node) -> Node | None:
    """Move minus signs outwards until they cancel, or join a constant or a difference."""
    match node.op, node.args:
        case "neg", (Node("neg", (x,)),):
            return x
        case "neg", (Node("sub", (a, b)),):
            return b - a
        case "neg", (Node("mul", (Node("const", _, k), x)),):
            return apply("mul", -k, x)
        case "neg", (Node("where", (m, Node("const", _, a), Node("const", _, b))),):
            return where(m, -a, -b)
        case "mul", (Node("const", _, 1), x):
            return x
        case "mul", (Node("const", _, k), Node("neg", (x,))):
            return apply("mul", -k, x)
        case "mul", (Node("const", _, k), Node("mul", (Node("const", _, c), x))):
            return k * c * x if 1 / LARGEST < abs(k * c) < LARGEST else None
        case "mul", (Node("neg", (a,)), b) | (a, Node("neg", (b,))):
            return -(a * b)
        case "mul", (x, Node("const") as k) if x.op != "const":
            return k * x
        case "nan_to_zero", (Node("neg", (x,)),):
            return -node.with_args([x])
        case "add", (a, Node("neg", (b,))) | (Node("neg", (b,)), a):
            return a - b
        case "sub", (a, Node("neg", (b,))):
            return a + b
        case "sub", (Node("neg", (a,)), b):
            return -(a + b)
    return None


def _kink(node: Node) -> Node | None:
    """Its slope from a sign needs no masks, which a compiler would keep for the backward pass."""
    match node.op, node.args:
        case "where", (
            Node("lt", (a, b)),
            Node("const", _, first),
            Node("where", (other, Node("const", _, second), Node("const", _, midway))),
        ) if other is (b < a) and midway == (first + second) / 2:
            side = apply("side", b if a is ZERO else -a if b is ZERO else b - a)
            if not midway:
                return apply("mul", first, side)
            return apply("clip", (first - second) * side + midway, *sorted([first, second]))
    return None


def _for_eager(node: Node) -> Node | None:
    match node.op, node.args:
        case "max", (x, Node("const") as limit) | (Node("const") as limit, x):
            return apply("clip", x, limit, math.inf)
        case "min", (x, Node("const") as limit) | (Node("const") as limit, x):
            return apply("clip", x, -math.inf, limit)
        case "floored", (x,):
            return apply("max", x, 0)
    return None


def _for_compiler(node: Node) -> Node | None:
    """Spelt out, these share one exponential for both signs of a logit."""
    spelling = OPERATIONS[node.op].spelling if node.op in ("expit", "softplus") else None
    return spelling(*node.args) if spelling else None
